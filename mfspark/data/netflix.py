"""The Netflix Prize form: a line `movie:`, then `user,rating,date` for each of its ratings."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from mfspark.errors import InputError

HEADING = r"^(\d+):$"
_RECORD = r"^[^,]*,[^,]*(,[^,]*)?$"


def read_netflix(spark: SparkSession, path: str) -> DataFrame:
    """One task follows the headings through each file."""
    lines = spark.read.text(path).select(
        F.regexp_replace("value", "^[\\s\ufeff]+|\\s+$", "").alias("line"),
        F.col("_metadata.file_path").alias("file"),
        F.struct("_metadata.file_block_start", F.monotonically_increasing_id()).alias("place"),
    )
    line = F.col("line")
    lines = lines.where(line != "")
    for row in lines.where(~line.rlike(HEADING) & ~line.rlike(_RECORD)).head(1):
        raise InputError(
            f"{path} has the line {row.line[:80]!r}, which is neither 'movie:' nor "
            "'user,rating,date'. Correct it, or give another input_format (--input-format)."
        )
    so_far = Window.partitionBy("file").orderBy("place").rowsBetween(Window.unboundedPreceding, 0)
    movie = F.last(F.nullif(F.regexp_extract(line, HEADING, 1), F.lit("")), True).over(so_far)
    user, value, time = (F.trim(F.get(F.split(line, ","), place)) for place in range(3))
    records = lines.withColumn("movie", movie).where(~line.rlike(HEADING))
    return records.select(user, "movie", value, time).toDF("user", "movie", "rating", "date")
