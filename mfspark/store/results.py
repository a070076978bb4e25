"""Writing a table of results, in place of an earlier one and of nothing else."""

from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from mfspark.data.locations import as_text, files_at, is_catalog_name, is_delta, require_delta
from mfspark.engines.holding import hold, temporary
from mfspark.errors import StoreError
from mfspark.store.layouts import (
    AtPath,
    InCatalog,
    check_format,
    require_schema,
    suffixed,
    table_format,
)
from mfspark.store.shelves import Shelf

VERSION_COLUMN = "model_version"
_LABEL = "lists"


def write_lists(rows: DataFrame, location: Any, format: str | None, default: str) -> None:
    """Parquet cannot be replaced in one step, so a whole copy is shelved beside it first."""
    plan_results(rows, location, format, default, shelved=True)()


def read_lists(spark: SparkSession, location: Any) -> DataFrame:
    """The latest whole lists that were written there, even while others are being written."""
    location = as_text(location)
    in_catalog = is_catalog_name(location)
    if in_catalog and spark.catalog.tableExists(location):
        if table_format(spark, location) == "delta":
            return spark.table(location)
    elif not in_catalog and is_delta(spark, location):
        return spark.read.format("delta").load(location)
    if (rows := _copies(spark, location).latest(_LABEL)) is None:
        raise StoreError(f"No lists have been written to {location}. Check it, or recommend first.")
    return rows


def _copies(spark: SparkSession, location: str) -> Shelf:
    kind = InCatalog if is_catalog_name(location) else AtPath
    return Shelf(kind(spark, suffixed(location, "copies")), "rows")


def write_results(rows: DataFrame, location: Any, format: str | None, default: str) -> None:
    plan_results(rows, location, format, default)()


def plan_results(
    rows: DataFrame,
    location: Any,
    format: str | None,
    default: str,
    overwrite: bool = True,
    shelved: bool = False,
) -> Callable[[], None]:
    """Check the location, and return what writes there.

    The format is the given one, else what the location holds, else the default.
    """
    spark, location = rows.sparkSession, as_text(location)
    check_format(format)
    in_catalog, held = is_catalog_name(location), None
    if in_catalog:
        require_schema(spark, location)
        held = table_format(spark, location) if spark.catalog.tableExists(location) else None
    elif is_delta(spark, location):
        held = "delta"
    elif files := files_at(spark, location):
        flat = len({name.rpartition("/")[0] for name in files}) == 1
        parts = all("/part-" in name and name.endswith(".parquet") for name in files)
        held = "parquet" if flat and parts else "other"
    format = format or held or ("parquet" if location.endswith(".parquet") else default)
    if format == "delta":
        require_delta(spark)
    if held and not overwrite:
        raise StoreError(f"{location} is not empty. Choose a new location, or pass --overwrite.")
    if held:
        replaceable = held == format and format in ("delta", "parquet")
        reader = spark.read.table if in_catalog else spark.read.format(format).load
        if (
            not replaceable
            or reader(location).drop(VERSION_COLUMN).columns != rows.drop(VERSION_COLUMN).columns
        ):
            raise StoreError(
                f"{location} holds something other than earlier results of this kind and format. "
                "It was left as it is; choose a new location, or remove it."
            )

    @temporary()
    def write() -> None:
        ready = rows
        if shelved and format == "parquet":
            ready = _copies(spark, location).put(rows, _LABEL, spare=1)
        elif held == "parquet":  # Spark deletes the old files first, so have the new rows in hand
            ready = hold(rows, eager=True).frame
        _replace(ready, location, format)

    return write


def _replace(rows: DataFrame, location: str, format: str) -> None:
    writer = rows.write.format(format).mode("overwrite").option("overwriteSchema", True)
    (writer.saveAsTable if is_catalog_name(location) else writer.save)(location)
