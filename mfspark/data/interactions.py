"""A user's DataFrames in the form that training reads."""

from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from mfspark.blocks.chunks import BOUNDS, HELD_OUT, TRAINING, VIEWED, Survey
from mfspark.data.columns import find_columns, missing_column
from mfspark.data.parsing import check_frame, common_id_type, type_of, typed
from mfspark.data.selecting import renamed
from mfspark.errors import InputError, SettingError
from mfspark.settings import MAX_ID_BYTES, ALSSettings, Columns
from mfspark.tables import ID_ROLES, ROLES

_WANTED = dict.fromkeys(ID_ROLES, f"ids of at most {MAX_ID_BYTES:,} bytes") | {
    "time": "times from 1970 to 2149, as a temporal model needs (in seconds; nan is empty)"
}
_HINTS = {"value": " If each row is an event, set implicit.", "time": " A temporal model needs it."}


@dataclass(frozen=True)
class Interactions:
    frames: dict[int, DataFrame]  # by kind of chunk: user, item, value[, weight][, time]
    names: dict[str, str]  # role → the user's column
    id_types: tuple[T.DataType, ...]  # as the user gave them

    @staticmethod
    def prepare(
        ratings: DataFrame,
        validation: DataFrame | None,
        views: DataFrame | None,
        columns: Columns,
        settings: ALSSettings,
    ) -> "Interactions":
        roles, needed = roles_used(settings), set(ID_ROLES)
        needed |= {"time"} if settings.temporal else set()
        needed |= set() if settings.implicit else {"value"}
        named = {TRAINING: (ratings, _find(ratings, columns, roles, needed))}
        if validation is not None:
            own_roles = roles - ({"time"} - needed)
            named[HELD_OUT] = validation, _find(validation, columns, own_roles, needed)
        if views is not None:
            if not settings.resolved(has_times=True).history_sides:
                raise SettingError("views feed the users' histories. Use ALS with history 'user'.")
            named[VIEWED] = views, _find(views, columns, set(ID_ROLES), set(ID_ROLES))

        def common_type(side: str) -> T.DataType:
            return reduce(common_id_type, (type_of(f, own[side]) for f, own in named.values()))

        packed = {side: packed_type(common_type(side)) for side in ID_ROLES}
        frames = {
            kind: _select(frame, own, columns.time_format, packed)
            for kind, (frame, own) in named.items()
        }
        names, viewers = named[TRAINING][1], None
        if views is not None:
            viewers = renamed(views, named[VIEWED][1], names)
        return Interactions(frames, names, id_types(ratings, viewers, names["user"], names["item"]))

    @property
    def spark(self) -> SparkSession:
        return self.frames[TRAINING].sparkSession

    @property
    def description(self) -> str:
        return ", ".join(f"{role} {self.names[role]!r}" for role in ROLES if role in self.names)

    @property
    def arrow_id_types(self) -> list[pa.DataType]:
        return [to_arrow_type(type_of(self.frames[TRAINING], side)) for side in ID_ROLES]

    def with_original_ids(self, table: DataFrame, side: str) -> DataFrame:
        return table.withColumn("id", F.col("id").cast(self.id_types[ID_ROLES.index(side)]))

    def recast(self, ids: dict[str, Column], types: tuple[T.DataType, ...]) -> "Interactions":
        """With these expressions, of these types, as each side's ids."""
        packed = {s: ids[s].cast(packed_type(t)) for s, t in zip(ID_ROLES, types, strict=True)}
        frames = {kind: frame.withColumns(packed) for kind, frame in self.frames.items()}
        return Interactions(frames, self.names, types)

    def check(self, survey: Survey) -> None:
        """Stop on what the first pass over the data found."""
        for role, examples in survey.faults.items():
            wanted = _WANTED.get(role) or "finite numbers from {:g} to {:g}".format(*BOUNDS[role])
            raise InputError(
                f"Column {self.names.get(role, role)!r} has entries that are not {wanted}, "
                f"such as {', '.join(examples)}. Correct those rows, or filter them out."
            )
        if not survey.ratings:
            why = "every row has an empty id, value or weight" if survey.skipped else "it is empty"
            raise InputError(
                f"There is nothing to train on: {why}. Check the input and its columns "
                f"({self.description})."
            )
        if HELD_OUT in self.frames and not survey.held_out:
            raise InputError("The validation data has no complete row. Check it, or leave it out.")
        if VIEWED in self.frames and not survey.viewed:
            raise InputError("The views have no complete row. Check them, or leave them out.")


def id_types(
    ratings: DataFrame, views: DataFrame | None, user_col: str, item_col: str
) -> tuple[T.DataType, T.DataType]:
    """Of a model that is trained on these. Views can bring users, but no items."""
    users = (type_of(frame, user_col) for frame in (ratings, views) if frame is not None)
    return reduce(common_id_type, users), type_of(ratings, item_col)


def roles_used(settings: ALSSettings) -> set[str]:
    """Unless the model is temporal, times serve only to find the latest of a pair's ratings."""
    by_time = settings.temporal or settings.resolved(has_times=True).duplicates == "latest"
    return set(ROLES) - (set() if by_time else {"time"})


def _find(frame: DataFrame, columns: Columns, roles: set[str], needed: set[str]) -> dict[str, str]:
    check_frame(frame)
    names = find_columns(frame.columns, columns, roles)
    for role, hint in _HINTS.items():
        if role in needed and role not in names:
            raise missing_column(frame.columns, role, hint)
    return names


def packed_type(kind: T.DataType) -> T.DataType:
    return kind if isinstance(kind, T.IntegralType) else T.StringType()


def _select(
    frame: DataFrame,
    names: dict[str, str],
    time_format: str | None,
    packed: dict[str, T.DataType],
) -> DataFrame:
    columns = {"value": F.lit(1.0).cast("float")} | typed(frame, names, time_format)
    casts: dict[str, T.DataType] = packed | {"time": T.DoubleType()}
    return frame.select(
        *((c.cast(casts[role]) if role in casts else c).alias(role) for role, c in columns.items())
    )
