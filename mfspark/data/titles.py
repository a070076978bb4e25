"""Joining the items' titles to results."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark.data.columns import column, find_columns
from mfspark.data.parsing import check_frame, common_id_type, type_of
from mfspark.errors import InputError
from mfspark.settings import Titling

_TITLED = {"item_id": "title", "similar_item_id": "similar_title", "past_item_id": "past_title"}


def with_titles(rows: DataFrame, titles: DataFrame, **columns: str | None) -> DataFrame:
    """Add `title` beside item_id, and so too `similar_title` and `past_title`. No row is lost.

    Columns of `titles` with unusual names are given as key_col and title_col.
    """
    check_frame(rows)
    check_frame(titles)
    numbered = {"key": "1", "title": "2"}  # a text file without a header
    names = find_columns(titles.columns, Titling(**columns), list(numbered), numbered)
    if len(names) < 2:
        raise InputError(
            f"Found no item id and title among {titles.columns}. Name them with key_col "
            "(--key-col) and title_col (--title-col)."
        )
    if "item_id" not in rows.columns:
        raise InputError(f"Titles go beside a column item_id, which {rows.columns} lacks.")
    kind = common_id_type(type_of(rows, "item_id"), type_of(titles, names["key"]))
    key, title = column(names["key"]).cast(kind), column(names["title"]).cast("string")
    # pandas writes 7 as 7.0 in a column with gaps. A key that is spelt like the id comes first.
    whole = F.regexp_replace(key, r"^(-?\d+)\.0+$", "$1")
    spellings = F.array(key, whole) if kind == T.StringType() else F.array(key)
    keyed = titles.where(title.isNotNull()).select(F.posexplode(spellings), title.alias("title"))
    unique = keyed.groupBy("col").agg(F.min(F.struct("pos", "title"))["title"].alias("title"))
    for own in (name for name in _TITLED if name in rows.columns):
        named = unique.toDF("_mfspark_key", _TITLED[own])
        rows = rows.join(named, F.col(own).cast(kind) == F.col("_mfspark_key"), "left")
        rows = rows.drop("_mfspark_key")
    return rows
