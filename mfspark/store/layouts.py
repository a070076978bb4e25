"""The tables of one model location. Rows come and go by whole versions, each a partition."""

import re
import time
import uuid
from abc import ABC, abstractmethod
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.data.locations import empty_folder, files_at, has_delta, is_catalog_name, is_delta
from mfspark.engines import platform
from mfspark.errors import SettingError, StoreError
from mfspark.settings import FORMATS
from mfspark.store.ledger import VERSION_NAME

LOG, USERS, ITEMS, HISTORY = TABLES = "versions", "user_factors", "item_factors", "history"
CREATION_ATTEMPTS = 4
_CREATION_RACE = re.compile(
    "DELTA_(PROTOCOL|METADATA)_CHANGED|ALREADY_EXISTS|DELTA_CREATE_TABLE_WITH_NON_EMPTY"
)
_LISTING_TASKS = "spark.sql.sources.parallelPartitionDiscovery.parallelism"


def check_format(format: str | None) -> None:
    if format not in (*FORMATS, None):
        raise SettingError(f"format cannot be {format!r}. Set it to 'delta' or 'parquet'.")


class Layout(ABC):
    def __init__(self, spark: SparkSession, location: str) -> None:
        self.spark, self.location = spark, location

    @staticmethod
    def of(spark: SparkSession, location: str) -> "Layout":
        return (InCatalog if is_catalog_name(location) else AtPath)(spark, location)

    @abstractmethod
    def format(self) -> str | None:
        """The format of the log, if there is one."""

    @abstractmethod
    def strangers(self) -> list[str]:
        """What the location holds, given that it has no log."""

    @abstractmethod
    def read(self, table: str, format: str, version: str | None = None) -> DataFrame: ...

    @abstractmethod
    def _write(self, table: str, format: str, version: str | None, rows: DataFrame) -> None: ...

    @abstractmethod
    def _in_sql(self, table: str) -> str | None:
        """How SQL names a catalog table or a Delta table, if it exists."""

    @abstractmethod
    def _remove_parquet(self, table: str, version: str) -> None: ...

    def _held(self, table: str, format: str) -> set[str]:
        if self._in_sql(table) is None:
            return set()
        return {row[0] for row in self.read(table, format).select("version").distinct().collect()}

    def plainest_format(self, table: str) -> str:
        """For a table that only mfspark reads."""
        return "parquet"

    def remembers_files(self, format: str) -> bool:
        """Whether a DataFrame fails once the files that it began with are gone."""
        return False

    def _unfinished(self, table: str, format: str) -> set[str]:
        """A vacuum clears such files from Delta, and the next write from a catalog's Parquet."""
        return set()

    def versions(self, table: str, format: str, unfinished: bool = False) -> list[str]:
        """Those with rows in the table, oldest first. Other names are not ours to touch.

        With `unfinished`, also those that have only the hidden files of a write that died.
        """
        names = self._held(table, format) | (
            self._unfinished(table, format) if unfinished else set()
        )
        return sorted(name for name in names if VERSION_NAME.fullmatch(name or ""))

    def remove(self, table: str, format: str, versions: list[str]) -> None:
        """Takes names that `versions` gave."""
        if format == "parquet":
            for version in versions:
                self._remove_parquet(table, version)
        elif versions:
            listed = ", ".join(f"'{version}'" for version in versions)
            self.spark.sql(f"DELETE FROM {self._in_sql(table)} WHERE version IN ({listed})")

    def vacuum(self, table: str, format: str) -> None:
        """Delta keeps the files of deleted rows for its retention period, a week by default."""
        if format == "delta" and (name := self._in_sql(table)):
            # By default it lists the few folders in 10,000 tasks.
            with platform.configured(
                self.spark, {_LISTING_TASKS: str(platform.core_count(self.spark))}
            ):
                self.spark.sql(f"VACUUM {name}")

    def append(self, table: str, format: str, version: str | None, rows: DataFrame) -> None:
        """The log's rows name their own versions."""
        for attempt in range(1, CREATION_ATTEMPTS + 1):
            try:
                return self._write(table, format, version, rows)
            except Exception as error:  # of two first saves, one loses the race to create a table
                if attempt == CREATION_ATTEMPTS or not _CREATION_RACE.search(str(error)):
                    raise
                time.sleep(attempt)


def _labelled(rows: DataFrame, version: str | None) -> DataFrame:
    return rows if version is None else rows.withColumn("version", F.lit(version))


def _of_version(rows: DataFrame, version: str | None) -> DataFrame:
    return rows if version is None else rows.where(F.col("version") == version).drop("version")


class AtPath(Layout):
    def _path(self, table: str) -> str:
        return f"{self.location.rstrip('/')}/{table}"

    def format(self) -> str | None:
        if is_delta(self.spark, self._path(LOG)):
            return "delta"
        return "parquet" if files_at(self.spark, f"{self._path(LOG)}/entry=*") else None

    def strangers(self) -> list[str]:
        if is_delta(self.spark, self.location):
            return ["a Delta table"]
        # A first save that died may have left checkpoints, or a file of the log without its commit.
        ours = rf"/({LOG}|checkpoints(_done)?/version=[^/]*)/part-[^/]*\.parquet$"
        return [name for name in files_at(self.spark, self.location) if not re.search(ours, name)]

    def remembers_files(self, format: str) -> bool:
        return format == "parquet"

    def _in_sql(self, table: str) -> str | None:
        for url in files_at(self.spark, f"{self._path(table)}/_delta_log/*.json")[:1]:
            return f"delta.`{unquote(url.rpartition('/_delta_log/')[0]).replace('`', '``')}`"
        return None

    def _held(self, table: str, format: str) -> set[str]:
        if format == "delta":
            return super()._held(table, format)
        return self._with_files(table, "")

    def _unfinished(self, table: str, format: str) -> set[str]:
        hidden = "/_temporary/*/{task_*,_temporary/attempt_*}"
        return self._with_files(table, hidden) if format == "parquet" else set()

    def _with_files(self, table: str, below: str) -> set[str]:
        files = files_at(self.spark, f"{self._path(table)}/version=*{below}")
        return {name.rpartition("/version=")[2].partition("/")[0] for name in files}

    def _remove_parquet(self, table: str, version: str) -> None:
        empty_folder(self.spark, f"{self._path(table)}/version={version}")

    def read(self, table: str, format: str, version: str | None = None) -> DataFrame:
        if format == "parquet" and version is not None:
            return self.spark.read.parquet(f"{self._path(table)}/version={version}")
        rows = self.spark.read.format(format).load(self._path(table))
        return _of_version(rows.drop("entry"), version)

    def _write(self, table: str, format: str, version: str | None, rows: DataFrame) -> None:
        labelled = _labelled(rows, version)
        if format == "delta":
            writer = labelled.write.format("delta").mode("append").option("mergeSchema", True)
            (writer if table == LOG else writer.partitionBy("version")).save(self._path(table))
        elif table == LOG:  # two writers to one folder would share its _temporary
            labelled.write.parquet(f"{self._path(table)}/entry=e{uuid.uuid4().hex}")
        else:
            rows.write.parquet(f"{self._path(table)}/version={version}")


class InCatalog(Layout):
    """catalog.schema.films stands for the tables catalog.schema.films_user_factors and so on."""

    def _name(self, table: str) -> str:
        return suffixed(self.location, table)

    def _in_sql(self, table: str) -> str | None:
        return self._name(table) if self.spark.catalog.tableExists(self._name(table)) else None

    def plainest_format(self, table: str) -> str:
        if name := self._in_sql(table):
            return table_format(self.spark, name)
        return "delta" if has_delta(self.spark) else "parquet"  # Unity Catalog manages no Parquet

    def _remove_parquet(self, table: str, version: str) -> None:
        self.spark.sql(f"ALTER TABLE {self._name(table)} DROP PARTITION (version = '{version}')")

    def format(self) -> str | None:
        require_schema(self.spark, self.location)
        if not self.spark.catalog.tableExists(self._name(LOG)):
            return None
        return table_format(self.spark, self._name(LOG))

    def strangers(self) -> list[str]:
        names = [self.location, *map(self._name, TABLES)]
        return [name for name in names if self.spark.catalog.tableExists(name)]

    def read(self, table: str, format: str, version: str | None = None) -> DataFrame:
        if format == "parquet":  # Spark remembers a table's files
            self.spark.catalog.refreshTable(self._name(table))
        return _of_version(self.spark.table(self._name(table)), version)

    def _write(self, table: str, format: str, version: str | None, rows: DataFrame) -> None:
        labelled = self._fitted(self._name(table), _labelled(rows, version))
        writer = labelled.write.format(format).mode("append")
        (writer if table == LOG else writer.partitionBy("version")).saveAsTable(self._name(table))
        # Two appends to a Parquet table share its _temporary, and one can lose files in silence.
        exposed = format == "parquet" and table != LOG
        if exposed and self.read(table, format, version).count() != rows.count():
            raise StoreError(
                f"Another save disturbed {self._name(table)}, so this one was not made "
                "current. Save again, or use Delta, which allows saves at the same time."
            )

    def _fitted(self, name: str, rows: DataFrame) -> DataFrame:
        """Kinds of model differ in their columns, and a table holds those of all its versions."""
        if not self.spark.catalog.tableExists(name):
            return rows
        held = self.spark.table(name)
        if new := [field for field in rows.schema if field.name not in held.columns]:
            listed = ", ".join(f"`{field.name}` {field.dataType.simpleString()}" for field in new)
            self.spark.sql(f"ALTER TABLE {name} ADD COLUMNS ({listed})")
        lacking = (field for field in held.schema if field.name not in rows.columns)
        return rows.select("*", *(F.lit(None).cast(f.dataType).alias(f.name) for f in lacking))


def suffixed(location: str, suffix: str) -> str:
    """The name of a table or a folder beside this one."""
    if is_catalog_name(location) and location.endswith("`"):
        return f"{location[:-1]}_{suffix}`"
    return f"{location.rstrip('/')}_{suffix}"


def require_schema(spark: SparkSession, name: str) -> None:
    schema = re.sub(r"\.(\w+|`[^`]+`)$", "", name)
    if not spark.catalog.databaseExists(schema):
        raise StoreError(
            f"{name} reads as a catalog name, but there is no schema {schema}. Create it, or "
            f"write ./{name} if you mean a path."
        )


def table_format(spark: SparkSession, name: str) -> str:
    assert is_catalog_name(name)  # so it holds nothing but identifiers
    details = spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
    return "".join(row.data_type.lower() for row in details if row.col_name == "Provider")
