from dataclasses import replace

import numpy as np
import pytest
from pyspark.sql import functions as F

import mfspark
from mfspark import ALS, InputError, Model, SettingError
from tests.support import Side, frame_of, planted

EVENTS = "user_id long, item_id long, value double"


def history(model, user):
    items = {row.code: row.id for row in model.tables.item_factors.collect()}
    (row,) = model.tables.history.where(F.col("id") == user).collect()
    return dict(zip(map(items.get, row["items"]), row["values"], strict=True))


def implicit_solution(others, values, reg=0.1):
    """The row equation at the default confidence, densely."""
    counts = np.array([values.get(one, 0.0) for one in others.ids])
    confidence, y = 1 + np.log1p(abs(counts)), others.factors
    matrix = (y.T * confidence) @ y + reg * (counts > 0).sum() * np.eye(y.shape[1])
    return np.linalg.solve(matrix, y.T @ (confidence * (counts > 0)))


@pytest.mark.parametrize(
    ("stored", "engine"), [("merge", "memory"), ("add", "cluster"), ("drop", "memory")]
)
def test_new_events_of_a_known_user_and_a_new_item(spark, implicit_model, stored, engine):
    before = history(implicit_model, 0)
    few, many, disliked = [item for item, count in before.items() if count > 1][:3]
    unseen = min(set(range(30)) - set(before))
    fresh = {few: 1.0, many: 9.0, disliked: -1.0, unseen: 2.0, 500: 1.0}
    rows = [(0, *event) for event in fresh.items()] + [(99, 500, 3.0), (99, 1, 1.0)]
    folded = implicit_model.fold_in(
        spark.createDataFrame(rows, EVENTS), stored=stored, engine=engine
    )

    expected = {
        "merge": before | fresh | {few: before[few]},
        "add": before | {item: before.get(item, 0) + count for item, count in fresh.items()},
        "drop": fresh,
    }[stored]
    assert history(folded, 0) == expected
    users, items = Side.of(folded.user_factors), Side.of(folded.item_factors)
    np.testing.assert_allclose(users.factors[0], implicit_solution(items, expected), atol=1e-4)
    np.testing.assert_array_equal(items.factors[:-1], Side.of(implicit_model.item_factors).factors)
    wanted = implicit_solution(users, {0: 1.0, 99: 3.0})
    assert np.linalg.norm(items.factors[-1] - wanted) < 0.5 * np.linalg.norm(wanted)
    counts = folded.info.counts
    assert (counts.users, counts.items) == (len(users.ids), len(items.ids)) == (41, 31)
    assert counts.ratings == 500 - len(before) + len(expected) + 2
    listed = folded.recommend(40, users=spark.createDataFrame([(99,)], "id long")).collect()
    assert {row.item_id for row in listed} == set(range(30)) - {1}


@pytest.mark.parametrize("settings", [{}, {"history": "both"}, {"biases": "static"}])
def test_users_and_items_that_were_left_out_are_predicted_well(spark, tmp_path, settings):
    rows = frame_of(spark, planted(noise=0.1))
    test, new = F.expr("pmod(hash(user_id, item_id), 8) = 0"), F.expr("user_id < 12 OR item_id < 8")
    model = ALS(rank=3, progress=False, **settings).fit(rows.where(~new))
    model.fold_in(rows.where(new & ~test)).save(tmp_path, "parquet")
    figures = mfspark.evaluation.evaluate(
        mfspark.load(spark, tmp_path), rows.where(new & test), ranking=False
    )
    assert figures["cold_rows"] == 0
    assert figures["rmse"] < figures["baseline"]["rmse"] / (2 if "biases" in settings else 4)


def test_a_rating_replaces_the_stored_one_and_weights_are_kept(spark, explicit_model):
    item = min(history(explicit_model, 0))
    events = spark.createDataFrame(
        [("0", str(item), 1.5, 4.0)], ["user", "item", "value", "weight"]
    )
    once = explicit_model.fold_in(events)
    assert history(once, 0) == history(explicit_model, 0) | {item: 1.5}
    other = max(history(once, 0).items())
    again = once.fold_in(spark.createDataFrame([(0, *other)], EVENTS))
    Side.of(again.user_factors).assert_close(Side.of(once.user_factors), 1e-5)
    assert again.user_factors.schema["id"] == explicit_model.user_factors.schema["id"]


def test_refusals(spark, ratings, explicit_model):
    assert (
        explicit_model.fold_in(ratings.withColumn("value", F.lit(None).cast("float")))
        is explicit_model
    )
    with pytest.raises(InputError, match="bigint, which cannot hold '007'"):
        explicit_model.fold_in(ratings.withColumn("user_id", F.lit("007")))
    with pytest.raises(InputError, match="finite"):
        explicit_model.fold_in(ratings.withColumn("value", F.lit(float("inf"))))
    with pytest.raises(SettingError, match="sum or keep"):
        explicit_model.fold_in(ratings, stored="add")
    tables, info = explicit_model.tables, explicit_model.info
    with pytest.raises(SettingError, match="Train it again"):
        Model(replace(tables, info=replace(info, priors=None))).fold_in(ratings)
    private = replace(info, settings=info.settings | {"keep_history": False})
    forgetful = Model(replace(tables, history=None, info=private))
    with pytest.raises(InputError, match="40 of these users are known"):
        forgetful.fold_in(ratings)
    assert forgetful.fold_in(ratings, stored="drop").info.counts == info.counts
    with pytest.raises(SettingError, match="no past items"):
        forgetful.explain(ratings)


def test_an_implicit_explanation_is_the_textbook_s(spark, implicit_model):
    items, past = Side.of(implicit_model.item_factors), history(implicit_model, 5)
    y, confidence = items.factors, 1 + np.log1p([past.get(one, 0) for one in items.ids])
    inverse = np.linalg.inv((y.T * confidence) @ y + 0.1 * len(past) * np.eye(4))
    expected = {item: y[7] @ inverse @ y[item] * confidence[item] for item in past}
    pairs = spark.createDataFrame([("5", "7"), ("new", "7")], ["user", "item"])
    parts = implicit_model.explain(pairs, reasons=3).where("abs(contribution) > 1e-5").collect()
    best = sorted(expected, key=expected.get, reverse=True)
    found = {(row.user_id, row.past_item_id or row.part): row.contribution for row in parts}
    wanted = {("5", item or "item"): expected[item] for item in best[:3]}
    wanted["5", "other items"] = sum(map(expected.get, best[3:]))
    wanted["new", "base"] = implicit_model.tables.item_factors.where("id = 7").first().popularity
    assert found == pytest.approx(wanted, abs=1e-5)
    assert implicit_model.explain(pairs.where("user = 'new'")).first().part == "base"
