"""Reading interactions from Parquet, Delta, catalog tables and text."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.checked import refuse_unknown
from mfspark.data import text
from mfspark.data.columns import STANDARD_NAMES, as_options, find_columns
from mfspark.data.events import weigh_events
from mfspark.data.json_lines import read_json
from mfspark.data.locations import as_text, files_at, is_catalog_name, is_delta, require_delta
from mfspark.data.netflix import HEADING, read_netflix
from mfspark.errors import InputError
from mfspark.settings import Columns, Events, Source
from mfspark.tables import ROLES

_OPENINGS = {"parquet": "PAR1", "json": r'\{\s*("|$)|\[\s*(\{|$)', "netflix": HEADING}


def read_interactions(spark: SparkSession, location: Any, **options: Any) -> DataFrame:
    """Columns user_id, item_id and, where the input has them, value, time and weight.

    `options` name the columns (user_col, ...), describe the file (separator, header, encoding,
    input_format, time_format) or weigh events; see docs/input.md. Empty fields stay null for `fit`
    to count.
    """
    refuse_unknown(options, [*Columns.names(), *Source.names(), *Events.names()])
    columns = Columns.pick(options)
    frame, names = read_table(spark, location, columns, Source.pick(options))
    return weigh_events(frame, **vars(Events.pick(options)), **as_options(names, columns))


def read_table(
    spark: SparkSession,
    location: Any,
    columns: Columns,
    source: Source,
    roles: Collection[str] = ROLES,
    known: Mapping[str, str] | None = None,
) -> tuple[DataFrame, dict[str, str]]:
    """The input with all its columns, and the name of the column for each role.

    `known` are names to prefer to the usual ones.
    """
    location = as_text(location)
    kind = source.input_format or _format_of(spark, location)
    if kind == "table" and not spark.catalog.tableExists(location):
        raise InputError(f"There is no table {location}. Check the name.")
    if kind != "table" and not _exists(spark, location):
        raise InputError(f"There are no files at {location}. Check the path.")
    if kind == "text":
        return _read_delimited(spark, location, columns, source, roles, known)
    if kind == "json":
        array = _opening(spark, files_at(spark, location)[0]).startswith("[")
        frame = read_json(spark, location, source.encoding, array)
    elif kind == "netflix":
        frame = read_netflix(spark, location)
    else:
        frame = _read_stored(spark, location, kind)
    return frame, find_columns(frame.columns, _sole(frame.columns, columns, roles), roles, known)


def _read_stored(spark: SparkSession, location: str, kind: str) -> DataFrame:
    if kind == "delta":
        require_delta(spark)
    try:
        frame = spark.table(location) if kind == "table" else spark.read.format(kind).load(location)
        frame.schema  # noqa: B018  (Connect looks at the files only now)
    except Exception as error:  # its class differs between classic Spark and Connect
        cause = re.search(r"\[[A-Z_.]+\].*|$", str(error))
        raise InputError(
            f"{location} cannot be read as {kind}. Check that it is whole, or give input_format "
            f"(--input-format). {cause and cause[0]}"
        ) from error
    return frame


def _exists(spark: SparkSession, location: str) -> bool:
    return bool(files_at(spark, location)) or is_delta(spark, location)


def _format_of(spark: SparkSession, location: str) -> str:
    files = files_at(spark, location)
    if not files and (is_catalog_name(location) or location.isidentifier()):
        if spark.catalog.tableExists(location):
            return "table"
        raise InputError(f"There is no file, folder or table {location}. Check the name.")
    if is_delta(spark, location):
        return "delta"
    if not files or files[0].endswith(".parquet"):
        return "parquet"
    opening = _opening(spark, files[0])
    return next((kind for kind, shape in _OPENINGS.items() if re.match(shape, opening)), "text")


def _opening(spark: SparkSession, file: str) -> str:
    """The start of the first line that is not blank."""
    start = F.regexp_replace(F.substring("value", 1, 200), "^[\\s\ufeff]+|\\s+$", "").alias("start")
    lines = spark.read.text(file).select(start).where("start != ''").head(1)
    return lines[0].start if lines else ""


def _sole(names: list[str], columns: Columns, roles: Collection[str]) -> Columns:
    """A list of ids needs no particular column name."""
    if len(names) == len(roles) == 1:
        return Columns(**{f"{role}_col": names[0] for role in roles})
    return columns


def _read_delimited(
    spark: SparkSession,
    path: str,
    columns: Columns,
    source: Source,
    roles: Collection[str],
    known: Mapping[str, str] | None,
) -> tuple[DataFrame, dict[str, str]]:
    given = {role: getattr(columns, f"{role}_col") for role in ROLES if role in roles}
    frame, dialect = text.read_text(spark, path, source, [n for n in given.values() if n])
    fields, has_header = text.field_names(frame), dialect.header is not None
    if len(fields) == 1 and len(roles) > 1:
        raise InputError(
            f"{path} seems to have one column, but users and items need two. "
            "Give its separator (--separator) or its input_format (--input-format)."
        )
    if not has_header:
        places = zip((role for role in ROLES[:4] if role in roles), fields, strict=False)
        usual = {f"{r}_col": n for r, n in places if given[r] is None and n not in given.values()}
        columns = dataclasses.replace(columns, **usual)
    names = find_columns(fields, _sole(fields, columns, roles), roles, known)
    ids = [names[role] for role in ("user", "item") if role in names]
    frame = text.check_records(frame, dialect, ids, path, source)
    if has_header:
        return frame, names
    standard = {name: STANDARD_NAMES[role] for role, name in names.items()}
    return frame.withColumnsRenamed(standard), {role: STANDARD_NAMES[role] for role in names}
