"""Paths and catalog names, examined through Spark alone so that object stores work too."""

import os
import re
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from mfspark.errors import SettingError, SetupError

_CATALOG_NAME = re.compile(r"(\w+|`[^`]+`)(\.(\w+|`[^`]+`)){1,2}")
_NOWHERE = "file:/dev/null/mfspark"
_EXTENSIONS = {"csv", "tsv", "txt", "dat", "data", "gz", "bz2", "parquet", "delta", "json"}


def as_text(location: Any) -> str:
    """A path object is always a path, however it is spelled."""
    if isinstance(location, os.PathLike):
        return os.path.abspath(location)
    if not isinstance(location, str) or not location.strip("/ "):
        raise SettingError(f"A location cannot be {location!r}. Give a path or a catalog name.")
    return os.path.expanduser(location)


def is_catalog_name(location: str) -> bool:
    """schema.name or catalog.schema.name, unless it ends like a file."""
    extension = location.rpartition(".")[2].lower()
    return bool(_CATALOG_NAME.fullmatch(location)) and extension not in _EXTENSIONS


def files_at(spark: SparkSession, path: str) -> list[str]:
    """The files under a path or a glob, except those that Spark takes for hidden."""
    try:
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        # Given one path that is missing, Spark logs a stack trace; given two, it only raises.
        return sorted(set(reader.load([path, path]).inputFiles()))
    except AnalysisException as error:
        if "PATH_NOT_FOUND" not in str(error):
            raise
        return []


def empty_folder(spark: SparkSession, path: str) -> None:
    """Spark deletes only by overwriting, and with partitions no rows make no file."""
    nothing = spark.range(0).selectExpr("id", "id AS part").write.partitionBy("part")
    nothing.mode("overwrite").option("partitionOverwriteMode", "static").parquet(path)


def is_delta(spark: SparkSession, path: str) -> bool:
    return bool(files_at(spark, f"{path}/_delta_log/*.json"))


def has_delta(spark: SparkSession) -> bool:
    try:
        spark.read.format("delta").load(_NOWHERE).schema  # noqa: B018  (fails, but tells how)
    except Exception as error:  # its class differs between classic Spark and Connect
        return not re.search("DATA_SOURCE_NOT_FOUND|DELTA_CONFIGURE_SPARK_SESSION", str(error))
    return True


def require_delta(spark: SparkSession) -> None:
    if not has_delta(spark):
        raise SetupError(
            "This Spark session has no Delta Lake. Start it with Delta's package and its two "
            "settings, as conf/spark-local.conf does, or use format 'parquet'."
        )
