"""Immutable model versions, made current by one last entry in a log. See docs/storage.md."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from mfspark.data.locations import as_text, require_delta
from mfspark.data.parsing import type_of
from mfspark.errors import SettingError, StoreError
from mfspark.settings import FORMATS
from mfspark.store.layouts import HISTORY, ITEMS, LOG, USERS, Layout
from mfspark.tables import HISTORY_COLUMNS, Info, Tables

FORMAT_VERSION = 2
CREATED, PUBLISHED, WITHDRAWN = "created", "published", "withdrawn"
_LOG_COLUMNS = {"sequence", "event", "time", "format_version", "info", "version"}


class ModelStore:
    def __init__(self, spark: SparkSession, location: Any) -> None:
        self._spark, self._location = spark, as_text(location)
        self._layout = Layout.of(spark, self._location)

    def check_writable(self, format: str | None, id_types: list[str]) -> tuple[str, list[Row]]:
        """Refuse what `save` would refuse, before the time for training is spent.

        Returns the format to write, and the log so far.
        """
        if format not in (*FORMATS, None):
            raise SettingError(f"format cannot be {format!r}. Set it to 'delta' or 'parquet'.")
        held = self._layout.format()
        if held is None and (strangers := self._layout.strangers()):
            held = self._layout.format()  # another first save may have begun meanwhile
            if held is None:
                raise self._foreign(strangers[0])
        if held and format and held != format:
            raise StoreError(
                f"{self._location} holds {held} tables, not {format}. "
                "Keep that format, or choose another location."
            )
        format = held or format or "delta"
        if format == "delta":
            require_delta(self._spark)
        log = self._log(format) if held else []
        for entry in log:
            self._check_format_version(entry)
            if entry.event == CREATED and (kept := json.loads(entry.info)["id_types"]) != id_types:
                raise StoreError(
                    f"{self._location} holds user and item ids of types {kept}, not {id_types}. "
                    "Cast the ids, or choose another location."
                )
        return format, log

    def save(self, tables: Tables, format: str | None) -> str:
        frames = {USERS: tables.user_factors, ITEMS: tables.item_factors}
        id_types = [type_of(frame, "id").simpleString() for frame in frames.values()]
        if tables.history is not None:
            frames[HISTORY] = tables.history
        format, log = self.check_writable(format, id_types)
        version = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        if not log:  # marks the location as ours, so that a save that dies can be run again
            self._record(format, 0, (CREATED, version, json.dumps({"id_types": id_types})))
        with ThreadPoolExecutor() as pool:  # one table's commit overlaps another's files
            list(pool.map(lambda t: self._layout.append(t, format, version, frames[t]), frames))
        sequence = 1 + max(entry.sequence for entry in self._log(format))
        self._record(format, sequence, (PUBLISHED, version, tables.info.to_json()))
        return version

    def publish_again(self, saved: Row, sequence: int, withdrawn: str | None) -> None:
        """In the format that it was saved in, so that the release that saved it still opens it."""
        events = [(WITHDRAWN, withdrawn, "{}")] if withdrawn else []
        events.append((PUBLISHED, saved.version, saved.info))
        self._record(self.format(), sequence, *events, format_version=saved.format_version)

    def entries(self) -> list[Row]:
        """The log, if this release can read all of it."""
        if (format := self.format()) == "delta":
            require_delta(self._spark)
        log = self._log(format)
        for entry in log:
            self._check_format_version(entry)
        return log

    def format(self) -> str:
        held = self._layout.format()
        if held is None:
            raise StoreError(f"There is no model at {self._location}. Check it, or train first.")
        return held

    def load(self, version: str | None) -> tuple[Tables, str]:
        format = self.format()
        if format == "delta":
            require_delta(self._spark)
        published = [entry for entry in self._log(format) if entry.event == PUBLISHED]
        matching = [entry for entry in published if version in (None, entry.version)]
        if not published:
            raise StoreError(f"No save to {self._location} has finished. Train and save again.")
        if not matching:
            raise StoreError(
                f"{self._location} has no version {version!r}. "
                f"Its latest are {sorted({entry.version for entry in published})[-5:]}."
            )
        entry = matching[-1]
        self._check_format_version(entry)
        info = Info.from_json(entry.info)
        # Other versions at the location may have added columns.
        users, items = (
            self._read(table, format, entry.version, info.columns(users=table == USERS))
            for table in (USERS, ITEMS)
        )
        kept = info.settings["keep_history"]
        history = self._read(HISTORY, format, entry.version, HISTORY_COLUMNS) if kept else None
        return Tables(users, items, history, info), entry.version

    def _read(self, table: str, format: str, version: str, columns: list[str]) -> DataFrame:
        try:
            rows = self._layout.read(table, format, version).select(*columns)
            rows.schema  # noqa: B018  (Connect looks for the table only now)
        except AnalysisException:
            raise StoreError(
                f"The table {table} of version {version} is missing from {self._location}. "
                "Load another version, or train again."
            ) from None
        return rows

    def _log(self, format: str) -> list[Row]:
        """Oldest first. Saves that finish at once share a sequence; their names break the tie."""
        log = self._layout.read(LOG, format) if format in FORMATS else None
        if log is None or not set(log.columns) >= _LOG_COLUMNS:
            raise self._foreign(f"another kind of {LOG} table")
        return sorted(log.collect(), key=lambda entry: (entry.sequence, entry.version))

    def _record(
        self,
        format: str,
        sequence: int,
        *events: tuple[str, str, str],
        format_version: int = FORMAT_VERSION,
    ) -> None:
        """Each is an event, a version and its info. They are one file, so all appear at once."""
        names = "event", "version", "info"
        rows = (
            F.struct(*(F.lit(v).alias(n) for v, n in zip(e, names, strict=True))) for e in events
        )
        entries = (
            self._spark.range(0, 1, 1, 1)
            .select(F.inline(F.array(*rows)))
            .select(
                F.lit(sequence).cast("long").alias("sequence"),
                "event",
                F.current_timestamp().alias("time"),
                F.lit(format_version).alias("format_version"),
                "info",
                "version",
            )
        )
        self._layout.append(LOG, format, None, entries)

    def _check_format_version(self, entry: Row) -> None:
        if entry.format_version > FORMAT_VERSION:
            raise StoreError(
                f"Version {entry.version} at {self._location} is in format {entry.format_version}, "
                f"and this mfspark reads up to format {FORMAT_VERSION}. Upgrade mfspark."
            )

    def _foreign(self, example: str) -> StoreError:
        return StoreError(
            f"{self._location} holds something that is not an mfspark model ({example}). "
            "It was left as it is; choose an empty or a new location."
        )
