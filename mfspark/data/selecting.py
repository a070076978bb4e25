"""Taking the columns of some roles from a frame that is given to a trained model."""

from collections.abc import Collection, Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark.data.columns import column, find_columns
from mfspark.data.parsing import as_id_type, check_frame, check_id_type, type_of
from mfspark.settings import Columns


def columns_in(
    frame: DataFrame, given: Columns, roles: Collection[str], trained_on: Mapping[str, str]
) -> dict[str, str]:
    """For each role the given column, else the one trained on, else a usual name."""
    check_frame(frame)
    names = find_columns(frame.columns, given, roles, trained_on)
    for role in {"user", "item"} & set(names):
        check_id_type(frame, names[role])
    return names


def ids_in(frame: DataFrame, role: str, trained_on: Mapping[str, str]) -> DataFrame:
    """The frame's users or items, as a column `id`."""
    check_frame(frame)
    only = frame.columns[0] if len(frame.columns) == 1 else None
    found = columns_in(frame, Columns(**{f"{role}_col": only}), [role], trained_on)
    return renamed(frame, found, {role: "id"})


def with_ids(rows: DataFrame, ids: DataFrame, how: str = "left_semi") -> DataFrame:
    """The rows whose `id` is among these, of whatever type; or with "left_anti" the others."""
    own = as_id_type(F.col("id"), type_of(ids, "id"), type_of(rows, "id"))
    return rows.join(ids.select(own.alias("id")), "id", how)


def renamed(frame: DataFrame, found: Mapping[str, str], wanted: Mapping[str, str]) -> DataFrame:
    """The columns of the roles that both name, in the order and under the names of `wanted`."""
    return frame.select(*(column(found[r]).alias(name) for r, name in wanted.items() if r in found))
