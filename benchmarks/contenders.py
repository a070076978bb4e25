"""Fits on Spark, timed from Parquet to materialised factors."""

import statistics
from typing import Any

from pyspark.ml.recommendation import ALS as MLlibALS
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from benchmarks.measuring import Row, drain, measure
from benchmarks.quality import Factors, Side
from mfspark import ALS, Model
from mfspark.engines.platform import core_count


def fit_ours(
    ratings: DataFrame, repeats: int = 1, kind: Any = ALS, **settings: Any
) -> tuple[Row, Model]:
    def fit(frame: DataFrame, **changes: Any) -> Model:
        model = kind(**settings | changes, progress=False).fit(frame)
        drain(model.user_factors, model.item_factors)
        return model

    spark = ratings.sparkSession
    # Spark ends idle Python workers while a peer runs.
    fit(ratings.limit(5000).repartition(core_count(spark)), iterations=2, blocks=core_count(spark))
    row, model = measure(spark, lambda: fit(ratings), repeats)
    log = model.info.log[:-1] or model.info.log  # the last iteration solves users exactly
    return row | {"per iteration": statistics.median(entry.seconds for entry in log)}, model


def fit_mllib(ratings: DataFrame, **settings: Any) -> tuple[Row, Any, dict[str, DataFrame]]:
    """Also returns the tables that number string ids, which MLlib cannot take."""
    blocks, numbers = core_count(ratings.sparkSession), {}

    def fit() -> Any:
        frame = ratings
        for name in ("user_id", "item_id") if dict(ratings.dtypes)["user_id"] == "string" else ():
            ids = ratings.select(name).distinct().coalesce(1)
            numbers[name] = ids.withColumn("n", F.monotonically_increasing_id()).localCheckpoint()
            frame = frame.join(F.broadcast(numbers[name]), name).drop(name)
            frame = frame.withColumnRenamed("n", name)
        model = MLlibALS(
            userCol="user_id", itemCol="item_id", ratingCol="value", seed=0,
            numUserBlocks=blocks, numItemBlocks=blocks, **settings,
        ).fit(frame)  # fmt: skip
        drain(model.userFactors, model.itemFactors)
        return model

    row, model = measure(ratings.sparkSession, fit)
    return row | {"worker MB": None}, model, numbers


def our_factors(model: Model) -> Factors:
    users, items = (Side.of(side.toArrow()) for side in (model.user_factors, model.item_factors))
    return Factors(users, items, model.info.offset)


def mllib_factors(model: Any, numbers: dict[str, DataFrame]) -> Factors:
    sides = []
    for name, factors in ("user_id", model.userFactors), ("item_id", model.itemFactors):
        if name in numbers:
            factors = factors.join(numbers[name], F.expr("id = n")).withColumn("id", F.col(name))
        rows = factors.selectExpr("id", "features AS factors", "0F AS bias")
        sides.append(Side.of(rows.toArrow()))
    return Factors(sides[0], sides[1])
