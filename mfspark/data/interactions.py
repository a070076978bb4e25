"""A user's DataFrames in the form that training reads."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from mfspark.blocks.chunks import LARGEST_VALUE, Survey
from mfspark.data.columns import ROLES, find_columns, missing_column
from mfspark.data.parsing import check_frame, common_id_type, type_of, typed
from mfspark.errors import InputError
from mfspark.settings import ALSSettings, Columns

SIDES = ("user", "item")


@dataclass(frozen=True)
class Interactions:
    training: DataFrame  # user, item[, value][, weight][, time]
    held_out: DataFrame | None
    names: dict[str, str]  # role → the user's column
    id_types: tuple[T.DataType, ...]  # as the user gave them
    settings: ALSSettings  # resolved

    @staticmethod
    def prepare(
        ratings: DataFrame, validation: DataFrame | None, columns: Columns, settings: ALSSettings
    ) -> "Interactions":
        roles = roles_used(settings)
        names = _find(ratings, columns, roles, settings)
        frames = [(ratings, names)]
        if validation is not None:
            frames.append((validation, _find(validation, columns, roles - {"time"}, settings)))
        id_types = tuple(type_of(ratings, names[side]) for side in SIDES)
        last, last_names = frames[-1]
        packed_types = {
            side: _packed_type(common_id_type(kind, type_of(last, last_names[side])))
            for side, kind in zip(SIDES, id_types, strict=True)
        }
        training, *held_out = (
            _select(frame, own_names, columns.time_format, packed_types)
            for frame, own_names in frames
        )
        settings = settings.resolved(has_times="time" in names)
        return Interactions(training, next(iter(held_out), None), names, id_types, settings)

    @property
    def description(self) -> str:
        return ", ".join(f"{role} {self.names[role]!r}" for role in ROLES if role in self.names)

    @property
    def arrow_id_types(self) -> list[pa.DataType]:
        return [to_arrow_type(type_of(self.training, side)) for side in SIDES]

    def with_original_ids(self, table: DataFrame, side: str) -> DataFrame:
        return table.withColumn("id", F.col("id").cast(self.id_types[SIDES.index(side)]))

    def check(self, survey: Survey) -> None:
        """Stop on what the first pass over the data found."""
        for role, examples in survey.faults.items():
            least = 0 if role == "weight" else -LARGEST_VALUE
            raise InputError(
                f"Column {self.names.get(role, role)!r} has entries that are not finite numbers "
                f"from {least:g} to {LARGEST_VALUE:g}, such as {', '.join(examples)}. "
                "Correct those rows, or filter them out."
            )
        if not survey.ratings:
            why = "every row has an empty id, value or weight" if survey.skipped else "it is empty"
            raise InputError(
                f"There is nothing to train on: {why}. Check the input and its columns "
                f"({self.description})."
            )
        if self.held_out is not None and not survey.held_out:
            raise InputError("The validation data has no complete row. Check it, or leave it out.")


def roles_used(settings: ALSSettings) -> set[str]:
    """Times serve only to find the latest of a pair's ratings."""
    by_time = settings.resolved(has_times=True).duplicates == "latest"
    return set(ROLES) - (set() if by_time else {"time"})


def _find(
    frame: DataFrame, columns: Columns, roles: set[str], settings: ALSSettings
) -> dict[str, str]:
    check_frame(frame)
    names = find_columns(frame.columns, columns, roles)
    if "value" not in names and not settings.implicit:
        raise missing_column(frame.columns, "value", " If each row is an event, set implicit.")
    return names


def _packed_type(kind: T.DataType) -> T.DataType:
    return kind if isinstance(kind, T.IntegralType) else T.StringType()


def _select(
    frame: DataFrame,
    names: dict[str, str],
    time_format: str | None,
    id_types: dict[str, T.DataType],
) -> DataFrame:
    columns = {"value": F.lit(1.0).cast("float")} | typed(frame, names, time_format)
    casts: dict[str, T.DataType] = id_types | {"time": T.DoubleType()}
    return frame.select(
        *((c.cast(casts[role]) if role in casts else c).alias(role) for role, c in columns.items())
    )
