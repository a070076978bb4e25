"""The adapter beside MLlib itself."""

from functools import partial

import numpy as np
import pytest
from chispa import assert_approx_df_equality, assert_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml import recommendation as mllib
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import functions as F

import mfspark
from mfspark import InputError, SettingError, StoreError, ml
from mfspark.compat import from_arrow
from tests.support import planted

RMSE = partial(RegressionEvaluator, labelCol="rating")
pytestmark = pytest.mark.platform


@pytest.fixture(scope="module")
def rows(spark):
    table = planted(noise=0.3, users=60, items=40, count=1800)
    return from_arrow(spark, table).toDF("user", "item", "rating").cache()


@pytest.fixture(scope="module")
def pairs(spark):
    return spark.createDataFrame([(1, 2), (3, 4), (999, 2), (1, 999)], "user int, item long")


@pytest.fixture(scope="module")
def both(rows):
    settings = {"rank": 5, "maxIter": 8, "regParam": 0.02, "seed": 1}
    train = rows.where("hash(user, item) % 5 != 0")
    return [kind.ALS(**settings).setNumBlocks(2).fit(train) for kind in (mllib, ml)]


def outputs(model, pairs):
    return {
        "users": model.userFactors,
        "items": model.itemFactors,
        "scores": model.transform(pairs),
        "dropped": model.transform(pairs, {model.coldStartStrategy: "drop"}),
        "for users": model.recommendForAllUsers(3),
        "for items": model.recommendForAllItems(100),
        "for some users": model.recommendForUserSubset(pairs, 3),
        "for some items": model.recommendForItemSubset(pairs, 3),
    }


def assert_same_answers(ours, theirs, pairs):
    scores = (model.transform(pairs).sort("user", "item") for model in (ours, theirs))
    assert_approx_df_equality(*scores, 1e-4, allow_nan_equality=True)
    for call in "recommendForAllUsers", "recommendForAllItems":
        found, expected = (sorted(getattr(model, call)(3).collect()) for model in (ours, theirs))
        np.testing.assert_allclose([r[1] for r in found], [r[1] for r in expected], atol=1e-4)


def test_every_parameter_and_method_is_there(both):
    for theirs, ours in (mllib.ALS(), ml.ALS()), both:
        assert {name for name in dir(theirs) if name[0] != "_"} <= set(dir(ours))
        given, found = ({p.name: v for p, v in m.extractParamMap().items()} for m in (theirs, ours))
        assert found | {"seed": 0} == given | {"seed": 0}


def test_the_same_schemas_rows_and_quality(both, rows, pairs):
    theirs, ours = (outputs(model, pairs) for model in both)
    for name, expected in theirs.items():
        assert (ours[name].schema, ours[name].count()) == (expected.schema, expected.count()), name
    test = rows.where("hash(user, item) % 5 = 0")
    peer, own = (RMSE().evaluate(model.transform(test)) for model in both)
    assert own < 1.01 * peer


def test_each_opens_the_other_s_models(spark, tmp_path, both, pairs):
    theirs, ours = both
    theirs.save(str(tmp_path / "theirs"))
    assert_same_answers(ml.ALSModel.load(str(tmp_path / "theirs")), theirs, pairs)
    ml.export_model(ours, tmp_path / "ours")
    assert_same_answers(ours, mllib.ALSModel.load(str(tmp_path / "ours")), pairs)

    imported = ml.import_model(spark, tmp_path / "theirs", implicit=False)
    assert "Data and settings" not in mfspark.report.html(imported, real_users=True)
    imported.save(tmp_path / "kept", "parquet")
    found = mfspark.load(spark, tmp_path / "kept").predict(pairs).sort("user", "item").collect()
    expected = theirs.transform(pairs).sort("user", "item").collect()
    for own, peer in zip(found, expected, strict=True):
        cold = np.isnan(peer.prediction)
        assert own.prediction == pytest.approx(
            3 if cold else peer.prediction, abs=1 if cold else 1e-4
        )


def test_biases_are_exported_as_factors(tmp_path, explicit_model, ratings):
    ratings = ratings.selectExpr("int(user_id)", "int(item_id)", "value")
    ml.export_model(explicit_model, tmp_path)
    found = mllib.ALSModel.load(str(tmp_path)).transform(ratings)
    found = found.withColumn("prediction", F.expr("least(5F, greatest(1F, prediction))"))
    frames = (
        f.sort("user_id", "item_id")
        for f in (found, explicit_model.predict(ratings).drop("source"))
    )
    assert_approx_df_equality(*frames, 1e-4, ignore_nullable=True)


def test_text_and_long_ids_and_no_ratings(tmp_path, rows):
    wide = rows.selectExpr("concat('u', user) AS `the user`", "item + 1099511627776 AS item")
    model = ml.ALS(userCol="the user", ratingCol="", implicitPrefs=True, rank=2, seed=-5).fit(wide)
    assert model.recommendForAllUsers(1).dtypes == [
        ("the user", "string"),
        ("recommendations", "array<struct<item:bigint,rating:float>>"),
    ]
    assert 0.3 < model.transform(wide).agg(F.avg("prediction")).first()[0] < 1
    with pytest.raises(InputError, match="32-bit integers, and this model has 'u"):
        ml.export_model(model, tmp_path)
    with pytest.raises(Exception, match="must hold whole numbers, not"):
        ml.ALS().fit(rows.withColumn("item", F.col("item") / 2))
    with pytest.raises(SettingError, match="Did you mean 'maxIter'"):
        ml.ALS(maxiter=2)
    with pytest.raises(SettingError, match="'nan' or 'drop'"):
        ml.ALS(coldStartStrategy="zero").fit(rows)


def test_a_pipeline_is_saved_and_loaded(tmp_path, rows):
    indexer = StringIndexer(inputCol="user", outputCol="number")
    Pipeline(stages=[indexer, ml.ALS(userCol="number", rank=2)]).save(str(tmp_path / "plan"))
    fitted = Pipeline.load(str(tmp_path / "plan")).fit(rows)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    assert_df_equality(loaded.transform(rows), fitted.transform(rows), ignore_row_order=True)

    path = str(tmp_path / "model")
    loaded.stages[1].save(path)
    model = ml.ALSModel.load(path)
    with pytest.raises(StoreError, match="not empty"):
        model.save(path)
    model.write().overwrite().save(path)
    assert model.userFactors.count() == ml.ALSModel.load(path).userFactors.count() == 60
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/v1.metadata.json").write_text("{}")  # as in an Iceberg table
    with pytest.raises(StoreError, match="something other"):
        model.write().overwrite().save(str(tmp_path))


@pytest.mark.parametrize(
    ("search", "more"), [(CrossValidator, {"numFolds": 2}), (TrainValidationSplit, {})]
)
def test_mllib_s_searches_find_the_rank(tmp_path, rows, search, more):
    als = ml.ALS(coldStartStrategy="drop", regParam=0.03)
    grid = ParamGridBuilder().addGrid(als.rank, [1, 5]).build()
    found = search(
        estimator=als, estimatorParamMaps=grid, evaluator=RMSE(), parallelism=2, **more
    ).fit(rows)
    found.save(str(tmp_path / "found"))
    assert type(found).load(str(tmp_path / "found")).bestModel.rank == found.bestModel.rank == 5
