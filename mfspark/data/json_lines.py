"""JSON Lines, or one JSON array of records. Numbers are read as text, so long ids stay whole."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.data.columns import column
from mfspark.errors import InputError

_BROKEN = "_mfspark_broken"


def read_json(spark: SparkSession, path: str, encoding: str, array: bool) -> DataFrame:
    options: dict[str, Any] = {"primitivesAsString": True, "columnNameOfCorruptRecord": _BROKEN}
    if encoding.upper().replace("-", "") != "UTF8":  # naming UTF-8 would let bad bytes through
        options |= {"encoding": encoding, "lineSep": "\n"}
    frame = spark.read.options(**options, multiLine=array).json(path)
    if _BROKEN not in frame.columns:
        return frame
    example = ""
    if len(frame.columns) > 1:  # Spark refuses to read that column alone
        rows = frame.where(F.col(_BROKEN).isNotNull()).select(*map(column, frame.columns)).head(1)
        example = "".join(f", such as {row[_BROKEN][:80]!r}" for row in rows)
    raise InputError(
        f"{path} has records that are not JSON in {encoding}{example}. Put one whole object on "
        "each line, or give the encoding (--encoding)."
    )
