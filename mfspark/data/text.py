"""Delimited text: its separator and header are told from the first lines, then Spark reads it."""

import csv
import functools
import operator
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.errors import IllegalArgumentException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.data.columns import column, is_usual
from mfspark.errors import InputError
from mfspark.settings import Source

SAMPLE_LINES = 500
_UNIT = "\x1f"  # stands in for a separator of several characters, which `csv` cannot take
SEPARATORS = [_UNIT, "\t", ";", "|", ",", " "]
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")
_OVERFLOW = "_mfspark_overflow"


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    header: list[str] | None
    preamble: list[list[str]]  # the records above the data, the header among them
    quoted: bool


def read_text(
    spark: SparkSession, path: str, source: Source, named: Sequence[str]
) -> tuple[DataFrame, Dialect]:
    """All columns as text. Without a header they are "1", "2" and so on."""
    # Spark cuts lines at the byte \n, which is sound only in encodings that extend ASCII.
    wide = bool(re.match(r"utf-?(16|32)", source.encoding, re.IGNORECASE))
    options: dict[str, Any] = {
        "encoding": source.encoding,
        "multiLine": wide,
        "maxColumns": 100_000,
    }
    try:
        sample = spark.read.options(**options, sep=_UNIT, quote="").schema("line string").csv(path)
        lines = [row.line for row in sample.limit(SAMPLE_LINES).collect() if row.line]
    except IllegalArgumentException:
        raise InputError(
            f"Spark cannot read the encoding {source.encoding!r}. Use UTF-8, UTF-16 or "
            "ISO-8859-1, or convert the file."
        ) from None
    if any("\0" in line for line in lines):
        raise _not_decodable(path, source.encoding)
    dialect = detect_dialect(path, lines, source, named)

    numbers = [str(number) for number in range(1, dialect.width + 1)]
    options |= {
        "sep": dialect.separator,
        "escape": '"',
        "multiLine": wide or dialect.quoted,  # a quoted field may hold a line break
        "ignoreLeadingWhiteSpace": True,
        "ignoreTrailingWhiteSpace": True,
    }
    schema = ", ".join(f"`{name}` string" for name in [*numbers, _OVERFLOW])
    frame = spark.read.options(**options).schema(schema).csv(path)
    blank: list[str] = []
    for record in [blank, *dialect.preamble]:  # by content: each file of a folder has its header
        frame = frame.where(~_equals([*numbers, _OVERFLOW], record))
    names = _unique(dialect.header) if dialect.header else numbers
    return frame.toDF(*names, _OVERFLOW), dialect


def check_records(
    frame: DataFrame, dialect: Dialect, ids: Sequence[str], path: str, source: Source
) -> DataFrame:
    """Stop at a record that would be misread: too many fields, an open quote, a garbled id."""
    garbled = F.concat_ws("", *map(column, ids or field_names(frame))).contains("\ufffd")
    fault = F.when(garbled, "encoding").when(F.col(_OVERFLOW).isNotNull(), "fields")
    if dialect.quoted:
        # Five lines in a row with as many separators as a record are records, not prose.
        mark = re.escape(dialect.separator)
        field = f"[^{mark}\n]*+"
        records = f"(\n{field}({mark}{field}){{{dialect.width - 1}}}(?=\n|$)){{5}}"
        text = F.concat_ws("", *map(column, frame.columns))
        fault = F.when(text.contains("\n") & text.rlike(records), "quote").otherwise(fault)
    for *fields, kind in frame.select("*", fault).where(fault.isNotNull()).limit(1).collect():
        start = [field and field[:40] for field in fields]
        if kind == "encoding":
            raise _not_decodable(path, source.encoding)
        if kind == "quote":
            raise InputError(
                f"A quote in {path} is never closed, and swallows the records after {start}. "
                "Close it or remove it."
            )
        remedy = "Quote fields that hold the separator, or set separator (--separator)."
        if any(re.search("[\r\n]", field or "") for field in fields):
            remedy += " If the file mixes kinds of line end, save it with one kind."
        raise InputError(
            f"A record in {path} has more than {dialect.width} fields; it starts {start}. {remedy}"
        )
    return frame.drop(_OVERFLOW)


def field_names(frame: DataFrame) -> list[str]:
    return frame.columns[:-1]


def detect_dialect(path: str, lines: list[str], source: Source, named: Sequence[str]) -> Dialect:
    if not lines:
        raise InputError(f"{path} is empty. Check the job that writes it.")
    lines = [lines[0].lstrip("\ufeff"), *lines[1:]]
    separator = (source.separator or _separator(path, lines)).replace("\\t", "\t")
    records = _records(lines, separator)
    width = _usual_width(records)
    header, data = _find_header(records, width, source.header, named)
    if header is not None:
        width = len(header)
    quoted = any('"' in line for line in lines)
    return Dialect(separator, width, header, records[:data], quoted)


def _separator(path: str, lines: list[str]) -> str:
    import clevercsv  # slow to import, and most jobs read no text

    sample = "\n".join(lines).replace("::", _UNIT)
    found = clevercsv.Detector().detect(sample, delimiters=SEPARATORS)
    if found is None:
        raise InputError(
            f"More than one separator fits {path}, which begins {lines[0][:80]!r}. "
            "Give the right one as separator (--separator)."
        )
    return (found.delimiter or ",").replace(_UNIT, "::")


def _records(lines: list[str], separator: str) -> list[list[str]]:
    if len(separator) > 1:
        lines, separator = [line.replace(separator, _UNIT) for line in lines], _UNIT
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records = ([field.strip() for field in record] for record in reader)
    return [record for record in records if any(record)]


def _usual_width(records: list[list[str]]) -> int:
    counts = Counter(map(len, records or [[""]]))
    return max(counts, key=lambda width: (counts[width], width))


def _find_header(
    records: list[list[str]], width: int, has_header: bool | None, named: Sequence[str]
) -> tuple[list[str] | None, int]:
    """The header if there is one, and the number of the first data record."""
    wanted = {name.lower() for name in named if not name.isdigit()}
    for number, record in enumerate(records[:20] if has_header is not False else []):
        if sum(is_usual(f) or f.lower() in wanted for f in record) >= min(2, width):
            if any(map(_NUMBER.fullmatch, record)) and not wanted & {f.lower() for f in record}:
                continue
            return record, number + 1

    # A title has fewer fields than the data, or, from a spreadsheet, only its first one filled.
    full = (n for n, r in enumerate(records) if len(r) >= width and (width == 1 or any(r[1:])))
    first = next(full, 0)
    top, body = records[first] if records else [], records[first + 1 :]
    if has_header is None:
        numeric = [
            place
            for place in range(min(width, len(top)))
            if (fields := [r[place] for r in body if len(r) > place and r[place]])
            and all(map(_NUMBER.fullmatch, fields))
        ]
        words = [top[place] and not _NUMBER.fullmatch(top[place]) for place in numeric]
        has_header = bool(words) and all(words)
    return (top, first + 1) if has_header else (None, first)


def _equals(names: list[str], record: list[str]) -> Column:
    fields = [*record, *[""] * len(names)]
    same = (
        F.coalesce(F.trim(column(name)), F.lit("")) == field
        for name, field in zip(names, fields, strict=False)
    )
    return functools.reduce(operator.and_, same)


def _unique(header: list[str]) -> list[str]:
    counts = Counter(name.lower() for name in header)
    return [
        name if name and counts[name.lower()] == 1 else f"{name}#{number}"
        for number, name in enumerate(header, 1)
    ]


def _not_decodable(path: str, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. If it is text, give its encoding (--encoding), such as "
        "ISO-8859-1 or UTF-16. If not, give input_format (--input-format)."
    )
