"""JSON Lines, or one JSON array of records. Numbers are read as text, so long ids stay whole."""

from typing import Any

from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark.data.columns import column
from mfspark.errors import InputError

_BROKEN = "_mfspark_broken"


def read_json(spark: SparkSession, path: str, encoding: str, array: bool) -> DataFrame:
    options: dict[str, Any] = {"multiLine": array, "columnNameOfCorruptRecord": _BROKEN}
    if encoding.upper().replace("-", "") != "UTF8":  # naming UTF-8 would let bad bytes through
        options |= {"encoding": encoding, "lineSep": "\n"}
    frame = spark.read.options(**options).json(path)
    if _BROKEN not in frame.columns:
        return _as_text(spark.read.options(**options), path, frame.schema)
    example = ""
    if len(frame.columns) > 1:  # Spark refuses to read that column alone
        rows = frame.where(F.col(_BROKEN).isNotNull()).select(*map(column, frame.columns)).head(1)
        example = "".join(f", such as {row[_BROKEN][:80]!r}" for row in rows)
    raise InputError(
        f"{path} has records that are not JSON in {encoding}{example}. Put one whole object on "
        "each line, or give the encoding (--encoding)."
    )


def _as_text(reader: DataFrameReader, path: str, found: T.StructType) -> DataFrame:
    """In JSON, 10.0 is the same number as 10, and so the same id."""
    numeric = {field.name for field in found if isinstance(field.dataType, T.NumericType)}
    schema = [T.StructField(f.name, T.StringType()) if f.name in numeric else f for f in found]
    whole = {name: F.regexp_replace(column(name), r"\.0+$", "") for name in numeric}
    rows = reader.schema(T.StructType(schema)).json(path)
    return rows.select(*(whole.get(name, column(name)).alias(name) for name in found.names))
