"""All that differs between the supported versions of Spark, from 3.5 on."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyspark
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

SPARK_3 = pyspark.__version__.startswith("3.")
BATCH_ROWS = "spark.sql.execution.arrow.maxRecordsPerBatch"
# Spark 3 bounds a batch by rows alone, so steps whose rows are large need a low bound.
FOR_LARGE_ROWS = {BATCH_ROWS: "8"} if SPARK_3 else {}
MLLIB_CASTS_IDS = not SPARK_3  # to int, in what ALSModel.transform returns


def is_frame(candidate: object) -> bool:
    """In Spark 3, Connect's DataFrame is no subclass of the classic one."""
    connect = type(candidate).__module__ == "pyspark.sql.connect.dataframe"
    return connect or isinstance(candidate, DataFrame)


def is_classic(spark: SparkSession) -> bool:
    return not type(spark).__module__.startswith("pyspark.sql.connect")


def to_arrow(frame: DataFrame) -> pa.Table:
    if not SPARK_3:
        return frame.toArrow()
    old: Any = frame
    if not is_classic(frame.sparkSession):
        return old._to_table()[0]
    batches = old._collect_as_arrow()
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))


def from_arrow(spark: SparkSession, table: pa.Table) -> DataFrame:
    """Each of the table's batches can become a task."""
    schema = from_arrow_schema(table.schema)
    if not len(table):
        return spark.createDataFrame([], schema)
    if not SPARK_3:
        return spark.createDataFrame(table)
    layout = table.schema

    def unpacked(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for blob in (blob for batch in batches for blob in batch[0]):
            yield pa.ipc.read_record_batch(pa.py_buffer(blob.as_py()), layout)

    # The way through pandas would convert each number of each list by itself.
    blobs = [(bytearray(batch.serialize()),) for batch in table.to_batches()]
    return spark.createDataFrame(blobs, "batch binary").mapInArrow(unpacked, schema)


def try_cast(column: Column, kind: T.DataType | str) -> Column:
    """In Spark 3 a plain cast gives null, unless the session has turned ANSI mode on."""
    return column.cast(kind) if SPARK_3 else column.try_cast(kind)


def local_checkpoint(frame: DataFrame, eager: bool, level: StorageLevel) -> DataFrame:
    """Spark 3 keeps one copy, whatever the level."""
    return frame.localCheckpoint(eager) if SPARK_3 else frame.localCheckpoint(eager, level)


def dot(spark: SparkSession, left: Column, right: Column) -> Column:
    """Never write the sum out term by term: the JVM refuses to compile so long a method."""
    if not SPARK_3 and spark.catalog.functionExists("vector_inner_product"):  # Spark 4.2
        return F.call_function("vector_inner_product", left, right)
    return F.aggregate(F.zip_with(left, right, lambda x, y: x * y), F.lit(0.0), lambda s, x: s + x)


def union(frames: Iterable[DataFrame]) -> DataFrame:
    """Not by DataFrame.union, which in Spark 3 is the classic class's method."""
    return functools.reduce(lambda left, right: left.union(right), frames)
