"""MLlib's form on disk: a line of JSON, and for a model two tables of `id` and `features`.

Written as DataFrames, so that Spark Connect can do it too.
"""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.data.locations import empty_folder, files_at
from mfspark.engines.holding import hold
from mfspark.errors import StoreError

FACTORS = "userFactors", "itemFactors"


def write(
    spark: SparkSession,
    path: str,
    metadata: Mapping[str, Any],
    factors: tuple[DataFrame, ...],
    overwrite: bool,
    adopt: Callable[..., None] | None = None,
) -> None:
    """The factors may be read from what is overwritten, so their owner can first `adopt` copies."""
    if files_at(spark, path):
        if not overwrite:
            raise StoreError(f"{path} is not empty. Choose a new path, or overwrite it.")
        if not _is_saved(spark, path):
            raise StoreError(f"{path} holds something other than a saved model. Choose a new path.")
        factors = tuple(hold(frame, eager=True).frame for frame in factors)
        if adopt:
            adopt(*factors)
        empty_folder(spark, path)
    line = json.dumps(
        {"timestamp": int(1000 * time.time()), "sparkVersion": spark.version, **metadata}
    )
    spark.range(0, 1, 1, 1).select(F.lit(line)).write.text(f"{path}/metadata")
    for name, frame in zip(FACTORS, factors, strict=False):
        frame.write.parquet(f"{path}/{name}")


def _is_saved(spark: SparkSession, path: str) -> bool:
    """Other things have a folder `metadata` too, such as an Iceberg table."""
    return bool(files_at(spark, f"{path}/metadata/part-*"))


def read_metadata(spark: SparkSession, path: str, kind: str) -> dict[str, Any]:
    """Of an ALS or an ALSModel, whether MLlib saved it or we did."""
    if not _is_saved(spark, path):
        raise StoreError(f"There is no saved {kind} at {path}. Check the path.")
    metadata = json.loads(spark.read.text(f"{path}/metadata").collect()[0][0])
    if not metadata["class"].endswith(f".ml.recommendation.{kind}"):
        raise StoreError(
            f"{path} holds a {metadata['class']}, not an {kind}. Load it with that class; the "
            "stages of a pipeline are in its folder `stages`."
        )
    return metadata


def read_factors(spark: SparkSession, path: str) -> tuple[DataFrame, DataFrame]:
    users, items = (spark.read.parquet(f"{path}/{name}") for name in FACTORS)
    return users, items
