"""Columns of any type as ids, numbers and times. Text that cannot be read stops the job."""

import contextlib
import datetime
import numbers
import re
from collections.abc import Mapping

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark.blocks.stamps import DAYS_IN_1970, SECONDS_IN_DAY
from mfspark.compat import is_frame, try_cast
from mfspark.data.columns import column
from mfspark.errors import EXAMPLES, InputError, SettingError

_MILLISECONDS_FROM = 1e11  # as seconds, this is the year 5138
_CLOCKS = ("", " H:mm", " H:mm:ss", " h:mm a", " h:mm:ss a")
_FIELDS = (
    dict.fromkeys(["d", "M", "H", "h"], r"\d\d?")
    | dict.fromkeys(["mm", "ss"], r"\d\d")
    | {"yyyy": r"\d{4}", "MMM": "[A-Za-z]{3}", "MMMM": "([A-Za-z]{4,}|May)", "a": "[AaPp][Mm]"}
)
_DATES = ("yyyy/M/d", "d.M.yyyy", "d/M/yyyy", "M/d/yyyy", "d-M-yyyy", "M-d-yyyy", "d MMM yyyy",
          "d-MMM-yyyy", "MMM d, yyyy", "d MMMM yyyy", "MMMM d, yyyy")  # fmt: skip


def type_of(frame: DataFrame, name: str) -> T.DataType:
    return frame.schema[name].dataType


def check_frame(frame: object) -> None:
    if not is_frame(frame):
        raise InputError(
            f"Expected a Spark DataFrame, not {type(frame).__module__}.{type(frame).__name__}. "
            "Make one with mfspark.read_interactions or spark.createDataFrame."
        )


def check_id_type(frame: DataFrame, name: str) -> None:
    kind = type_of(frame, name)
    whole = isinstance(kind, T.IntegralType) or (isinstance(kind, T.DecimalType) and not kind.scale)
    if not whole and not isinstance(kind, T.StringType):
        raise InputError(
            f"Column {name!r} holds {kind.simpleString()}, but ids must be whole numbers or text. "
            "Cast it to long or string."
        )


def common_id_type(first: T.DataType, second: T.DataType) -> T.DataType:
    """A type that holds the ids of both without merging any."""
    if first == second:
        return first
    if isinstance(first, T.IntegralType) and isinstance(second, T.IntegralType):
        widths = [T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()]
        return max(first, second, key=widths.index)
    return T.StringType()


def as_id_type(ids: Column, given: T.DataType, wanted: T.DataType) -> Column:
    """Null where no id of the wanted type could match, as with "007" among integers."""
    if given == wanted:
        return ids
    common, own = common_id_type(wanted, given), try_cast(ids, wanted)
    return F.when(own.cast(common) == ids.cast(common), own)


def typed(frame: DataFrame, names: Mapping[str, str], time_format: str | None) -> dict[str, Column]:
    """Each role's column: ids as they are, values and weights as numbers, times as timestamps.

    Only text is scanned here. Numbers are checked when training reads them.
    """
    columns, texts = {}, {}
    for role, name in names.items():
        kind, columns[role] = type_of(frame, name), column(name)
        if role in ("user", "item"):
            check_id_type(frame, name)
        elif isinstance(kind, T.StringType):
            texts[role] = F.nullif(F.trim(column(name)), F.lit(""))
            columns[role] = (
                _time(texts[role], time_format) if role == "time" else _number(texts[role])
            )
        elif role == "time" and isinstance(kind, T.DateType | T.TimestampType | T.TimestampNTZType):
            columns[role] = column(name).cast("timestamp")
        elif role == "time" and isinstance(kind, T.NumericType):
            columns[role] = _from_epoch(column(name).cast("double"))
        elif role != "time" and isinstance(kind, T.NumericType | T.BooleanType):
            columns[role] = column(name).cast("float" if kind == T.FloatType() else "double")
        else:
            raise InputError(
                f"Column {name!r} holds {kind.simpleString()}, which cannot be a {role}. "
                f"Cast it, or name another with {role}_col (--{role}-col)."
            )

    while unreadable := _unreadable(frame, {role: (texts[role], columns[role]) for role in texts}):
        role, examples = unreadable
        if role != "time" or time_format:
            raise _unreadable_error(names[role], role, examples)
        columns[role] = _spelled_time(frame, names[role], texts.pop(role), examples)
    return columns


def moment(spark: SparkSession, time: object, name: str, time_format: str | None = None) -> Column:
    """A setting's time, in any form that a column of times may have, as a timestamp."""
    seconds = None
    if isinstance(time, str | numbers.Real | datetime.date) and not isinstance(time, bool):
        frame = spark.range(1).select(F.lit(time).alias(name))
        with contextlib.suppress(InputError):
            parsed = typed(frame, {"time": name}, time_format)["time"]
            seconds = frame.select(parsed.cast("double")).collect()[0][0]
    # As seconds, a number such as 20240131 falls in 1970.
    if seconds is None or (
        seconds < DAYS_IN_1970 * SECONDS_IN_DAY and not time_format and "-" not in str(time)
    ):
        raise SettingError(f"{name} cannot be {time!r}. Give a time such as '2024-01-31 18:00'.")
    return F.timestamp_seconds(F.lit(seconds))


def _number(text: Column) -> Column:
    """A decimal comma is read as one, unless it may as well part thousands, as in 1,234."""
    comma = text.rlike(r"^[+-]?\d+,\d+$") & ~text.rlike(r"^[+-]?[1-9]\d{0,2},\d{3}$")
    pointed = F.when(comma, F.translate(text, ",", "."))
    number = F.coalesce(try_cast(text, "double"), try_cast(pointed, "double"))
    return F.when(F.abs(number) < float("inf"), number)


def _from_epoch(number: Column) -> Column:
    seconds = F.when(F.abs(number) < _MILLISECONDS_FROM, number)
    for unit in (1e3, 1e6, 1e9):
        seconds = seconds.when(F.abs(number) < _MILLISECONDS_FROM * unit, number / unit)
    return F.timestamp_seconds(seconds)


def _time(text: Column, pattern: str | None) -> Column:
    if pattern:
        return F.try_to_timestamp(text, F.lit(pattern))
    # Failed casts are slow, so each kind of text goes to its own.
    iso = F.when(text.rlike(r"^\d{4}-\d"), try_cast(text, "timestamp"))
    return iso.otherwise(_from_epoch(_number(text)))


def _spelled_time(frame: DataFrame, name: str, text: Column, examples: list[str]) -> Column:
    """The one usual spelling of dates that reads the whole column."""
    by_date = {
        date: F.coalesce(*(_shaped(text, date + clock) for clock in _CLOCKS), _time(text, None))
        for date in _DATES
        if any(re.match(_shape(date + clock), examples[0]) for clock in _CLOCKS)
    }
    if not by_date:
        raise _unreadable_error(name, "time", examples)
    misses = frame.where(text.isNotNull()).agg(*(F.count_if(t.isNull()) for t in by_date.values()))
    fitting = [date for date, count in zip(by_date, misses.collect()[0], strict=True) if not count]
    if not fitting:
        raise _unreadable_error(name, "time", examples)
    if len(fitting) > 1 and "MMM" not in fitting[0]:
        raise InputError(
            f"Column {name!r} has dates such as {examples[0]!r}, which may be {fitting[0]} or "
            f"{fitting[1]}. Say which with time_format (--time-format)."
        )
    return by_date[fitting[0]]


def _shaped(text: Column, pattern: str) -> Column:
    """Spark raises on text that only its old parser would take, so the shape is checked first."""
    return F.try_to_timestamp(F.when(text.rlike(_shape(pattern)), text), F.lit(pattern))


def _shape(pattern: str) -> str:
    """A regular expression that Python and Java read alike."""
    shape = re.sub(r"([A-Za-z])\1*", lambda field: _FIELDS[field[0]], pattern.replace(".", r"\."))
    return f"^{shape}$"


def _unreadable(
    frame: DataFrame, readings: Mapping[str, tuple[Column, Column]]
) -> tuple[str, list[str]] | None:
    """A role whose text has no reading in some rows, with examples."""
    if not readings:
        return None
    failures = [F.when(read.isNull(), text).alias(role) for role, (text, read) in readings.items()]
    rows = frame.select(*failures).dropna(how="all").limit(100).collect()
    for role in readings:
        if examples := list(dict.fromkeys(row[role] for row in rows if row[role] is not None)):
            return role, examples[:EXAMPLES]
    return None


def _unreadable_error(name: str, role: str, examples: list[str]) -> InputError:
    if role == "time":
        kind, remedy = "times", "Give their pattern as time_format (--time-format)"
    else:
        kind, remedy = "finite numbers", "Correct or empty them (write 1234, not 1,234)"
    return InputError(
        f"Column {name!r} has entries that are not {kind}, such as {str(examples)[1:-1]}. "
        f"{remedy}, or name another column with {role}_col (--{role}-col)."
    )
