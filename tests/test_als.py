"""Training on real Spark."""

import logging
import random
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark import TaskContext
from pyspark.ml.recommendation import ALS as MLlibALS
from pyspark.sql import functions as F

import mfspark
from mfspark import ALS, InputError, SettingError
from mfspark.engines import cluster
from tests.reference.dense import DenseProblem
from tests.support import Side, fit_table, frame_of, planted

COLUMNS = "user_id long, item_id long, value double"


def sides(model):
    return Side.of(model.user_factors), Side.of(model.item_factors)


@pytest.mark.parametrize(
    ("engine", "blocks", "settings"),
    [
        ("cluster", 3, {}),
        ("cluster", None, {"implicit": True, "solver": "exact"}),
        ("memory", None, {"reg": 0.1}),
    ],
)
def test_engines_give_the_factors_of_the_tested_maths(spark, engine, blocks, settings):
    table, settings = planted(noise=0.5), settings | {"rank": 4, "iterations": 3}
    frames = frame_of(spark, table[:3500]).repartition(3), frame_of(spark, table[3500:])
    model = ALS(engine=engine, blocks=blocks, **settings).fit(*frames)
    expected = fit_table(table[:3500], table[3500:], **settings)
    for side, other in zip(sides(model), (expected.users, expected.items), strict=True):
        side.assert_close(other, 1e-3)
    assert model.info.engine == engine
    assert model.info.log[-1].validation_rmse == pytest.approx(
        expected.log[-1].validation_rmse, 1e-4
    )


@pytest.mark.parametrize("implicit", [False, True])
def test_the_objective_is_as_low_as_mllib_s(spark, implicit):
    table = planted(noise=0.5, users=400, items=300, count=20_000)
    frame = frame_of(spark, table)
    settings = {"rank": 8, "reg": 0.05, "biases": "none", "confidence": "linear"}
    ours = ALS(implicit=implicit, **settings).fit(frame)
    theirs = MLlibALS(
        rank=8, regParam=0.05, implicitPrefs=implicit, numUserBlocks=2, numItemBlocks=2, seed=0,
        userCol="user_id", itemCol="item_id", ratingCol="value",
    ).fit(frame)  # fmt: skip
    peer = (
        Side.of(factors.select("id", F.col("features").alias("factors"), F.lit(0.0).alias("bias")))
        for factors in (theirs.userFactors, theirs.itemFactors)
    )
    problem = DenseProblem(table, ALS(**ours.info.settings))
    assert problem.objective(*sides(ours)) <= 1.005 * problem.objective(*peer)


def test_more_blocks_than_ratings(spark):
    frame = spark.createDataFrame([(1, 1, 4.0), (2, 1, 2.0)], COLUMNS)
    model = ALS(rank=2, iterations=1, engine="cluster", blocks=5).fit(frame)
    assert [side.ids for side in sides(model)] == [[1, 2], [1]]


@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        ("long", [2**53, 2**53 + 1, 2**63 - 1, -1]),
        ("tinyint", [-128, 0, 127]),
        ("string", ["007", "7", "Aa", "BB", "'; DROP TABLE x; --"]),
        ("decimal(38,0)", [Decimal(10**30), Decimal(9), Decimal(10)]),
    ],
)
def test_ids_come_back_as_they_went_in(spark, kind, ids):
    rows = [(one, one, 1.0 + n) for n, one in enumerate(ids)]
    frame = spark.createDataFrame(rows, f"`the.user` {kind}, `an item` {kind}, `how`` much` double")
    names = {"user_col": "the.user", "item_col": "an item", "value_col": "how` much"}
    model = ALS(rank=2, iterations=2).fit(frame, **names)
    unseen = [(user, item) for user in ids for item in ids if user != item]
    assert_df_equality(
        model.recommend().select("user_id", "item_id"),
        spark.createDataFrame(unseen, f"user_id {kind}, item_id {kind}"),
        ignore_row_order=True,
    )
    assert {row.source for row in model.predict(frame).collect()} == {"model"}


def test_random_input_is_fixed_once_even_if_a_task_is_retried(spark, tmp_path):
    def draw(batches):
        for batch in batches:
            with open(tmp_path / "reads", "a") as log:
                log.write("read\n")
            items = [random.SystemRandom().randrange(50) for _ in range(len(batch))]
            yield pa.record_batch(
                [batch["id"], items, [1.0] * len(batch)], ["user_id", "item_id", "value"]
            )

        if TaskContext.get().attemptNumber() == 0:
            raise OSError("a first attempt fails")

    frame = spark.range(0, 200, 1, 2).mapInArrow(draw, COLUMNS)
    model = ALS(rank=2, iterations=2, implicit=True, engine="cluster").fit(frame)
    codes = model.tables.history.select(F.explode("items").alias("code"))
    assert codes.join(model.tables.item_factors, "code").count() == 200
    assert (tmp_path / "reads").read_text() == "read\n" * 4


def test_training_starts_again_if_every_copy_of_a_block_is_lost(spark, ratings, table, caplog):
    def lose_blocks(record):
        if "iteration 1/" in record.getMessage() and "starting again" not in caplog.text:
            for number, blocks in spark.sparkContext._jsc.getPersistentRDDs().items():
                if number > newest:
                    blocks.unpersist(True)
        return True

    newest = spark.sparkContext.emptyRDD().id()
    with caplog.at_level(logging.INFO, "mfspark"), caplog.filtering(lose_blocks):
        model = ALS(rank=2, iterations=2, reg=0.1, engine="cluster", blocks=2).fit(ratings)
    assert "starting again" in caplog.text
    sides(model)[0].assert_close(fit_table(table, rank=2, iterations=2, reg=0.1).users)


def test_reports_of_many_blocks_are_added_up_on_the_executors(ratings, table, monkeypatch):
    monkeypatch.setattr(cluster, "DIRECT_REPORTS", 1)
    settings = {"rank": 200, "iterations": 1, "implicit": True}  # a report spans several rows
    model = ALS(engine="cluster", blocks=4, **settings).fit(ratings)
    sides(model)[0].assert_close(fit_table(table, **settings).users)


def test_training_leaves_only_the_model_behind(spark, ratings):
    def held():
        return set(spark.sparkContext._jsc.getPersistentRDDs())

    def shuffle_files():
        (blocks,) = Path(spark.conf.get("spark.local.dir")).glob("blockmgr-*")
        return set(blocks.rglob("shuffle*"))

    ratings.count()
    before, files, settings = held(), shuffle_files(), dict(spark.sql("SET").collect())
    model = ALS(rank=2, iterations=4, engine="cluster", blocks=2).fit(ratings)
    assert len(held() - before) == 2  # the model's user and item tables
    assert dict(spark.sql("SET").collect()) == settings
    assert model.user_factors.rdd.count() == 40
    assert shuffle_files() <= files


def test_empty_rows_and_duplicates_are_counted_and_reported(spark, caplog):
    rows = [("a", "x", 1.0), ("a", "x", 3.0), ("b", "y", 2.0), (None, "x", 1.0), ("", "x", 1.0)]
    rows += [("a", " ", 1.0), ("c", "z", None)]
    frame = spark.createDataFrame(rows, "user string, item string, rating double")
    with caplog.at_level(logging.INFO, "mfspark"):
        info = ALS(rank=1, iterations=2).fit(frame).info
    assert vars(info.counts) == dict(
        users=2, items=2, ratings=2, duplicates=1, skipped=4, held_out=0
    )
    assert "skipped 4 rows" in caplog.text
    assert "memory engine (" in caplog.text
    assert "iteration 2/2: objective" in caplog.text


def test_the_latest_rating_wins(spark):
    rows = [(1, 1, 5.0, "2020-01-02"), (1, 1, 2.0, "2021-01-01"), (1, 1, 4.0, None)]
    model = ALS(rank=1, iterations=1).fit(spark.createDataFrame(rows, COLUMNS + ", date string"))
    assert model.tables.history.first()["values"] == [2.0]


@pytest.mark.parametrize(
    ("rows", "schema", "message"),
    [
        ([(1, 2, np.nan), (3, 4, -np.inf)], COLUMNS, r"'value'.*not finite.*\(user \d, item \d\)"),
        ([(1, 2, 1e300)], COLUMNS, r"1e\+300"),
        ([(1, 2, 3.0, -1.0)], COLUMNS + ", weight double", "'weight'.*from 0"),
        ([(1, 2, "five")], "user long, item long, rating string", "'rating'.*'five'"),
        (
            [("x" * 4097, 2, 3.0)],
            "user string, item long, value double",
            "at most 4,096 bytes.*xx…",
        ),
        ([], COLUMNS, "it is empty"),
        ([(None, 2, 3.0)], COLUMNS, "every row has an empty"),
        ([(1.0, 2, 3.0)], "user double, item long, value double", "'user' holds double.*Cast"),
        ([(1, 2, 3.0)], "who long, item long, value double", "no user column.*'who'.*user_col"),
        ([(1, 2)], "user long, item long", "no value column.*implicit"),
        ([(1, 2, [3])], "user long, item long, value array<int>", "cannot be a value"),
    ],
)
def test_bad_input_names_the_column_and_the_remedy(spark, rows, schema, message):
    with pytest.raises(InputError, match=message):
        ALS().fit(spark.createDataFrame(rows, schema))


def test_bad_calls(ratings):
    with pytest.raises(InputError, match="Spark DataFrame"):
        ALS().fit(pd.DataFrame())
    with pytest.raises(InputError, match="validation data has no"):
        ALS().fit(ratings, ratings.limit(0))
    with pytest.raises(SettingError, match="validation"):
        ALS(patience=2).fit(ratings)
    with pytest.raises(SettingError, match="Did you mean 'user_col'"):
        ALS().fit(ratings, userCol="x")


def test_an_executor_with_another_version_says_so(ratings, explicit_model, monkeypatch):
    message = rf"has mfspark {mfspark.__version__}, but the driver has mfspark 9\.9\. Install"
    monkeypatch.setattr(mfspark, "__version__", "9.9")
    with pytest.raises(mfspark.SetupError, match=f"^An executor's Python .* {message}"):
        ALS().fit(ratings)
    with pytest.raises(Exception, match=message):
        explicit_model.recommend().collect()
