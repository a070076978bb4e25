"""Reading and writing a location's log and its immutable versions. See docs/storage.md."""

import contextlib
import json
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType

from mfspark.data.locations import as_text, require_delta
from mfspark.errors import MfsparkError, StoreError
from mfspark.settings import FORMATS
from mfspark.store.layouts import HISTORY, ITEMS, LOG, USERS, Layout, check_format
from mfspark.store.ledger import CREATED, FORMAT_VERSION, Entry, Ledger, Version, new_version, stem
from mfspark.store.shelves import CHECKPOINTS, Shelf
from mfspark.tables import Tables

_LOG_TYPES = {"sequence": "long", "event": "string", "time": "timestamp", "format_version": "int",
              "info": "string", "version": "string"}  # fmt: skip


class ModelStore:
    def __init__(self, spark: SparkSession, location: Any) -> None:
        self.spark, self.location = spark, as_text(location)
        self.layout = Layout.of(spark, self.location)
        self.checkpoints = Shelf(self.layout, CHECKPOINTS)

    @cached_property
    def format(self) -> str:
        if (held := self.layout.format()) is None:
            raise StoreError(f"There is no model at {self.location}. Check it, or train first.")
        if held == "delta":
            require_delta(self.spark)
        return held

    def held_format(self) -> str | None:
        """None for an unused location. One that holds something else is refused."""
        held = self.layout.format()
        if held is None and (strangers := self.layout.strangers()):
            held = self.layout.format()  # another first save may have begun meanwhile
            if held is None:
                raise self._foreign(strangers[0])
        return held

    def check_writable(self, format: str | None, id_types: Sequence[DataType]) -> Ledger:
        """Refuse what a save would refuse, and settle the format."""
        check_format(format)
        held = self.held_format()
        if held and format and held != format:
            raise StoreError(
                f"{self.location} holds {held} tables, not {format}. "
                "Keep that format, or choose another location."
            )
        self.format = held or format or "delta"
        if self.format == "delta":
            require_delta(self.spark)
        ledger, given = self.ledger() if held else Ledger([]), _spelled(id_types)
        for entry in ledger.entries:
            if entry.event == CREATED and (kept := json.loads(entry.info)["id_types"]) != given:
                raise StoreError(
                    f"{self.location} holds user and item ids of types {kept}, not {given}. "
                    "Cast the ids, or choose another location."
                )
        return ledger

    def claim(self, format: str | None, id_types: Sequence[DataType]) -> Ledger:
        """Mark a new location as ours, so that a save that dies can be run again."""
        if not (ledger := self.check_writable(format, id_types)).entries:
            types = json.dumps({"id_types": _spelled(id_types)})
            self.record(Entry(0, new_version(), time.time(), CREATED, info=types))
        return ledger

    def ledger(self, every_format: bool = False) -> Ledger:
        """Unless `every_format`, only if this release understands all of it."""
        if self.format not in FORMATS:
            raise self._foreign(f"another kind of {LOG} table")
        with self._naming_damage(f"The table {LOG}", "Restore it from a backup"):
            log = self.layout.read(LOG, self.format)
            if not set(log.columns) >= _LOG_TYPES.keys():
                raise self._foreign(f"another kind of {LOG} table")
            rows = log.withColumn("time", F.col("time").cast("double")).select(*Entry._fields)
            ledger = Ledger(Entry(*row) for row in rows.collect())
        for entry in () if every_format else ledger.entries:
            self._check_format_version(entry)
        return ledger

    def record(self, *entries: Entry) -> None:
        """They are one file, so all appear at once."""
        rows = (
            F.struct(*(F.lit(getattr(e, n)).cast(t).alias(n) for n, t in _LOG_TYPES.items()))
            for e in entries
        )
        table = self.spark.range(0, 1, 1, 1).select(F.inline(F.array(*rows)))
        self.layout.append(LOG, self.format, None, table)

    def write(self, tables: Tables, version: str) -> None:
        frames = frames_of(tables)
        with ThreadPoolExecutor() as pool:  # one table's commit overlaps another's files
            list(pool.map(lambda t: self.layout.append(t, self.format, version, frames[t]), frames))

    def find(self, ledger: Ledger, name: str | None) -> Version:
        """By default, the current version."""
        if found := ledger.current if name is None else ledger.find(name):
            self._check_format_version(found.entry)
            return found
        if not ledger.versions:
            raise StoreError(f"No save to {self.location} has finished. Train and save again.")
        problem = "no current version yet" if name is None else f"no version {name!r}"
        if name and stem(name) in ledger.removed:
            problem += " any more: it was pruned"
        raise StoreError(
            f"{self.location} has {problem}. Its latest are {[*ledger.versions][-5:]}."
        )

    def open(self, version: Version) -> Tables:
        """The version's tables, each checked to have all its rows."""
        info, name = version.info, version.name
        # Other versions at the location may have added columns.
        wanted = {table: info.contents.factors(users=table == USERS) for table in (USERS, ITEMS)}
        wanted |= {HISTORY: info.contents.history} if info.settings["keep_history"] else {}

        def read(table: str) -> DataFrame:
            subject, remedy = (
                f"The table {table} of version {name}",
                "Use another version, or train",
            )
            with self._naming_damage(subject, remedy):
                rows = self.layout.read(table, self.format, name).select(*wanted[table])
                expected = info.counts.items if table == ITEMS else info.counts.users
                # Counting ids opens every file; Delta would count rows from its own log.
                found = rows.agg(F.count("id")).collect()[0][0]
            if found != expected:
                raise StoreError(
                    f"{subject} at {self.location} has {'lost' if found < expected else 'gained'} "
                    f"rows: it has {found:,}, not {expected:,}. {remedy}."
                )
            return self._guarded(rows, name) if table == ITEMS else rows

        with ThreadPoolExecutor() as pool:
            users, items, *history = pool.map(read, wanted)
        return Tables(users, items, next(iter(history), None), info)

    def remove(self, names: Sequence[str]) -> None:
        """Items go first, since a reader notices their absence."""
        for table in ITEMS, HISTORY, USERS:
            held = self.layout.versions(table, self.format, unfinished=True)
            self.layout.remove(table, self.format, [name for name in names if name in held])

    def _guarded(self, items: DataFrame, version: str) -> DataFrame:
        """Spark looks for files in each query, so a removed version would merely be empty."""
        if self.layout.remembers_files(self.format):
            return items
        gone, message = F.col("rows") == 0, f"Version {version} was removed. Load the model again."
        errors = (
            F.when(gone, F.raise_error(F.lit(message)).cast(field.dataType)).alias(field.name)
            for field in items.schema
        )
        return items.union(items.agg(F.count("*").alias("rows")).where(gone).select(*errors))

    @contextlib.contextmanager
    def _naming_damage(self, subject: str, remedy: str) -> Iterator[None]:
        try:
            yield
        except MfsparkError:
            raise
        except Exception as error:  # its class differs between classic Spark and Connect
            lines = str(error).splitlines() or [type(error).__name__]
            cause = next((line for line in lines if "] " in line), lines[0])[:400]
            raise StoreError(
                f"{subject} at {self.location} is missing, damaged or out of reach. {remedy}. "
                f"Spark says: {cause}"
            ) from error

    def _check_format_version(self, entry: Entry) -> None:
        if entry.format_version > FORMAT_VERSION:
            raise StoreError(
                f"Version {entry.version} at {self.location} is in format {entry.format_version}, "
                f"and this mfspark reads up to format {FORMAT_VERSION}. Upgrade mfspark."
            )

    def _foreign(self, example: str) -> StoreError:
        return StoreError(
            f"{self.location} holds something that is not an mfspark model ({example}). "
            "It was left as it is; choose an empty or a new location."
        )


def _spelled(types: Sequence[DataType]) -> list[str]:
    return [kind.simpleString() for kind in types]


def frames_of(tables: Tables) -> dict[str, DataFrame]:
    frames = {USERS: tables.user_factors, ITEMS: tables.item_factors}
    return frames | ({} if tables.history is None else {HISTORY: tables.history})
