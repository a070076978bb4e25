"""What every model must do, on real Spark."""

import numpy as np
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.sql import functions as F

import mfspark
from mfspark import ALS, SGD, InputError, SettingError
from mfspark.compat import to_arrow
from tests.reference import predicting
from tests.support import Side, dated, extended, frame_of, table_of

TABLE = dated(30, 20, 400)[0]
TRAINING = TABLE[:340]
ODD = [(77, 1, 5.0, 1.56e9), (1, 77, 1.0, 1.56e9), (78, 78, 2.0, 1.56e9), (2, 2, 3.0, 4e9)]
HELD_OUT = pa.concat_tables([TABLE[340:], table_of(ODD, "time")])
VIEWS = pa.table({"user": [1, 2, 50, 50], "item": [60, 3, 3, 60]})
MODELS = {
    "static, non-negative": (ALS, {"biases": "static", "nonnegative": True, "reg": 0.05}),
    "views": (ALS, {"history": "both", "reg": 0.05}),
    "temporal": (ALS, {"temporal": True}),
    "sgd": (SGD, {}),
    "funk": (SGD, {"schedule": "funk", "start": 0.1, "biases": "static", "iterations": 1}),
    "plain": (ALS, {}),
}


@pytest.fixture(scope="module", params=[extended(n) if n == "funk" else n for n in MODELS])
def fit(request, spark):
    kind, settings = MODELS[request.param]
    frames = frame_of(spark, TRAINING), frame_of(spark, HELD_OUT)
    views = frame_of(spark, VIEWS) if request.param == "views" else None
    settings = {"rank": 2, "iterations": 2, "blocks": 2, "progress": False} | settings
    return lambda engine: kind(engine=engine, **settings).fit(*frames, views=views)


@pytest.fixture(scope="module")
def model(fit):
    return fit("memory")


@pytest.fixture(scope="module")
def location(tmp_path_factory):
    return tmp_path_factory.mktemp("every kind")


def reference(model, pairs):
    info, tables = model.info, (model.tables.user_factors, model.tables.item_factors)
    days = (
        (info.first_day, info.last_day) if "time" in pairs.column_names and info.temporal else None
    )
    scores = predicting.scores(*(to_arrow(frame) for frame in tables), pairs, days)
    return np.clip(info.offset + scores, info.lowest, info.highest)


def test_both_engines_agree(fit, model):
    other = fit("cluster")
    for name in "user_factors", "item_factors":
        Side.of(getattr(other, name)).assert_close(Side.of(getattr(model, name)), 1e-4)
    assert other.info.counts == model.info.counts
    assert model.info.counts.users == model.user_factors.count()


def test_it_is_saved_whole(spark, model, location):
    model.save(location, "parquet")
    loaded = mfspark.load(spark, location)
    assert loaded.info == model.info
    for name in "user_factors", "item_factors", "history":
        pair = (getattr(one.tables, name) for one in (loaded, model))
        assert_df_equality(*pair, ignore_row_order=True, ignore_nullable=True)


def test_predictions_follow_from_the_tables_and_match_the_log(spark, model):
    scored = model.predict(frame_of(spark, HELD_OUT))
    scored = to_arrow(scored.withColumnsRenamed({"user_id": "user", "item_id": "item"}))
    np.testing.assert_allclose(scored["prediction"], reference(model, scored), atol=1e-5)
    rmse = np.sqrt(np.mean((scored["prediction"].to_numpy() - scored["value"].to_numpy()) ** 2))
    assert rmse == pytest.approx(model.info.log[-1].validation_rmse, rel=1e-4)


def test_recommendations_are_the_best_unseen_predictions(model):
    for seconds in [None, TRAINING["time"][0].as_py()][: 1 + model.info.temporal]:
        listed = to_arrow(model.recommend(20, as_of=seconds)).sort_by(
            [("user_id", "ascending"), ("rank", "ascending")]
        )
        pairs = pa.table({"user": listed["user_id"], "item": listed["item_id"]})
        assert len(pairs) == 20 * model.info.counts.users - len(TRAINING)
        assert not len(pairs.join(TRAINING, ["user", "item"], join_type="inner"))
        if seconds:
            pairs = pairs.append_column("time", pa.array([seconds] * len(pairs)))
        np.testing.assert_allclose(listed["score"], reference(model, pairs), atol=1e-5)
        assert (np.diff(listed["score"])[np.diff(listed["user_id"]) == 0] <= 0).all()


def test_folding_in_a_user_s_own_rows_gives_the_stored_vector(spark, model):
    """SGD and time effects stop short of the row equation's solution, so they are only near it."""
    own = frame_of(spark, TRAINING).where("user_id IN (3, 4)")
    twins = own.withColumn("user_id", F.col("user_id") + 1000)
    folded = model.fold_in(own.union(twins))
    found, stored = (Side.of(one.user_factors) for one in (folded, model))
    assert found.ids == [*stored.ids, 1003, 1004]
    assert folded.info.counts.ratings == len(TRAINING) + own.count()
    vectors, before = (np.c_[side.factors, side.biases] for side in (found, stored))
    exact = model.info.algorithm == "als" and not model.info.temporal
    np.testing.assert_allclose(vectors[:-2], before, atol=1e-4 if exact else 0.25)
    np.testing.assert_allclose(vectors[-2:], vectors[3:5], atol=1e-4 if exact else 0.03)


def test_contributions_add_up_to_the_prediction(spark, model):
    pairs = frame_of(spark, HELD_OUT).select("user_id", "item_id")
    parts = model.explain(pairs, reasons=2).toPandas()
    sums = parts.groupby(["user_id", "item_id"]).contribution.sum()
    expected = model.predict(pairs).toPandas().set_index(["user_id", "item_id"]).prediction
    np.testing.assert_allclose(sums, expected.sort_index(), atol=1e-6)
    named = parts[parts.part == "item"]
    assert named.groupby(["user_id", "item_id"]).size().eq(2).all()
    rated = set(zip(*TRAINING.select(["user", "item"]).to_pydict().values(), strict=True))
    assert set(zip(named.user_id, named.past_item_id, strict=True)) <= rated
    if model.info.algorithm == "als" and not model.info.temporal:
        unclipped = parts.score.between(model.info.lowest + 1e-5, model.info.highest - 1e-5)
        rest = parts[
            (parts.part == "rest") & unclipped & ~parts.user_id.isin(VIEWS["user"].to_pylist())
        ]
        assert rest.contribution.abs().max() < 1e-4


@pytest.fixture(scope="module")
def temporal(spark):
    return ALS(rank=2, iterations=3, temporal=True).fit(frame_of(spark, TRAINING))


def test_later_and_missing_times_give_the_end_of_the_data(spark, temporal):
    pairs = frame_of(spark, TRAINING[:20]).drop("time")
    expected = temporal.predict(pairs)
    for time in "2300-01-01", None:
        found = temporal.predict(pairs.withColumn("date", F.lit(time).cast("date"))).drop("date")
        assert_df_equality(found, expected, ignore_row_order=True)


@pytest.mark.parametrize(
    ("place", "format"), [extended("path", "delta"), ("default.kinds", "parquet")]
)
def test_kinds_with_other_columns_share_a_location(
    spark, tmp_path, temporal, implicit_model, place, format
):
    location = tmp_path if place == "path" else place
    models = [implicit_model, temporal, implicit_model]
    for saved, version in [(one, one.save(location, format, gate=False)) for one in models][1:]:
        found = mfspark.load(spark, location, version).tables.user_factors
        assert_df_equality(
            found, saved.tables.user_factors, ignore_row_order=True, ignore_nullable=True
        )


def test_bad_calls(spark, ratings, temporal, explicit_model):
    with pytest.raises(InputError, match="no time column.*temporal"):
        ALS(temporal=True).fit(ratings)
    with pytest.raises(InputError, match="'time'.*1970 to 2149.*nan"):
        ALS(temporal=True).fit(ratings.withColumn("time", F.lit(None).cast("timestamp")))
    with pytest.raises(SettingError, match="Use ALS with history"):
        ALS().fit(ratings, views=ratings)
    with pytest.raises(SettingError, match="as_of cannot be 'soon'"):
        temporal.recommend(as_of="soon")
    with pytest.raises(SettingError, match="trained with temporal"):
        explicit_model.recommend(as_of="2020-01-01")
