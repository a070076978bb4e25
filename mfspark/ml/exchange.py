"""MLlib's models as ours, and ours as MLlib's."""

import secrets
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark import compat
from mfspark.data.locations import as_text
from mfspark.data.parsing import as_id_type, type_of
from mfspark.engines.holding import hold
from mfspark.errors import InputError
from mfspark.ml import folders
from mfspark.model import Model
from mfspark.settings import ALSSettings
from mfspark.tables import Counts, Info, Tables

UNBOUNDED = float(np.finfo(np.float32).max)


def import_model(spark: SparkSession, path: Any, *, implicit: bool) -> Model:
    """A model that MLlib saved. It does not record whether it is `implicit`, so say.

    It has no histories, and no counts for unknown users. They get the average user's lists.
    """
    path = as_text(path)
    metadata = folders.read_metadata(spark, path, "ALSModel")
    model = plain_model(*folders.read_factors(spark, path), metadata["rank"], implicit)
    sides = model.tables.user_factors, model.tables.item_factors
    means = [_mean_vector(frame) for frame in sides]
    users, items = (
        frame.withColumn("popularity", compat.dot(spark, F.col("factors"), other).cast("float"))
        for frame, other in zip(
            sides, (F.lit(m).cast("array<float>") for m in means[::-1]), strict=True
        )
    )
    numbered = items.coalesce(1).withColumn("code", F.monotonically_increasing_id().cast("int"))
    names = metadata.get("defaultParamMap", {}) | metadata["paramMap"]
    info = replace(
        model.info,
        mean=float(np.dot(means[0], means[1])),
        user_col=names["userCol"],
        item_col=names["itemCol"],
    )
    return Model(Tables(users, hold(numbered, eager=True).frame, None, info))


def export_model(model: Any, path: Any, *, overwrite: bool = False) -> None:
    """Write a Model or an mfspark.ml.ALSModel for pyspark.ml's ALSModel.load.

    Biases become two more factors. MLlib does not clip, and knows neither time nor histories.
    """
    if isinstance(model, Model):
        info, params = model.info, {"userCol": model.info.user_col, "itemCol": model.info.item_col}
        sides = model.user_factors, model.item_factors
        rank, extras = info.settings["rank"], ["", ""]
        if info.has_biases:
            rank, extras = rank + 2, [f"float(bias + {info.offset!r}), 1F", "1F, bias"]
        factors = [
            side.select("id", F.expr(f"concat(factors, array({own}))" if own else "factors"))
            for side, own in zip(sides, extras, strict=True)
        ]
    else:
        params = {param.name: value for param, value in model.extractParamMap().items()}
        rank, factors = model.rank, [model.userFactors, model.itemFactors]
    narrow = []
    for frame in factors:
        ids = as_id_type(F.col("id"), type_of(frame, "id"), T.IntegerType())
        for row in frame.where(ids.isNull()).select("id").head(1):
            raise InputError(
                f"MLlib's ids are 32-bit integers, and this model has {row.id!r}. Number the ids "
                "before training, or keep the model in mfspark."
            )
        narrow.append(frame.toDF("id", "features").withColumn("id", ids))
    metadata = {
        "class": "org.apache.spark.ml.recommendation.ALSModel",
        "uid": f"ALS_{secrets.token_hex(6)}",
        "paramMap": params,
        "defaultParamMap": {"predictionCol": "prediction", "coldStartStrategy": "nan"},
        "rank": rank,
    }
    folders.write(narrow[0].sparkSession, as_text(path), metadata, tuple(narrow), overwrite)


def plain_model(users: DataFrame, items: DataFrame, rank: int, implicit: bool = False) -> Model:
    """From two tables of `id` and `features`: its scores are their dot products, unclipped."""
    settings = ALSSettings(rank=rank, implicit=implicit, biases="none", keep_history=False)
    info = Info(
        asdict(settings.resolved(has_times=False)), "user", "item",
        Counts(users.count(), items.count(), ratings=0, duplicates=0, skipped=0, held_out=0),
        mean=0.0, offset=0.0, lowest=-UNBOUNDED, highest=UNBOUNDED, log=[], kept_iteration=0,
        engine="MLlib", user_blocks=0, item_blocks=0,
    )  # fmt: skip
    columns = "id", "features AS factors", "0F AS bias", "0F AS popularity"
    return Model(Tables(users.selectExpr(*columns), items.selectExpr(*columns), None, info))


def _mean_vector(side: DataFrame) -> list[float]:
    lanes = side.select(F.posexplode("factors")).groupBy("pos").agg(F.avg("col"))
    return [mean for _, mean in sorted(lanes.collect())]
