"""Sets of rows that count only once they are whole: checkpoints, and copies of results."""

from collections.abc import Callable
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark.data.columns import column
from mfspark.store.layouts import Layout
from mfspark.store.ledger import new_version

CHECKPOINTS = "checkpoints"


class Shelf:
    """Each set is a version of one table. A version of a second, written later, holds its size."""

    def __init__(self, layout: Layout, table: str) -> None:
        self._layout, self._rows, self._done = layout, table, f"{table}_done"

    def put(self, rows: DataFrame, label: str, spare: int) -> DataFrame:
        """Returns the rows as stored. Of earlier sets with this label, `spare` whole ones stay."""
        layout, version = self._layout, f"{new_version()}-{label}"
        layout.append(self._rows, self._format, version, rows)
        stored = layout.read(self._rows, self._format, version).select(*map(column, rows.columns))
        size = layout.spark.range(0, 1, 1, 1).select(
            F.lit(stored.count()).cast("long").alias("rows")
        )
        layout.append(self._done, self._format, version, size)
        earlier = [name for name in self._whole(label) if name < version]
        oldest = [version, *reversed(earlier)][: spare + 1][-1]
        self.clear(lambda name: name.endswith(f"-{label}") and name < oldest)
        return stored

    def latest(self, label: str) -> DataFrame | None:
        """None also if it has lost rows."""
        for version in self._whole(label)[-1:]:
            sizes = self._layout.read(self._done, self._format, version).collect()
            if version in self._layout.versions(self._rows, self._format):
                rows = self._layout.read(self._rows, self._format, version)
                return rows if [rows.count()] == [size.rows for size in sizes] else None
        return None

    def clear(self, chosen: Callable[[str], bool]) -> None:
        for table in self._done, self._rows:
            doomed = filter(chosen, self._layout.versions(table, self._format, unfinished=True))
            self._layout.remove(table, self._format, list(doomed))

    def vacuum(self) -> None:
        for table in self._done, self._rows:
            self._layout.vacuum(table, self._format)

    def _whole(self, label: str) -> list[str]:
        versions = self._layout.versions(self._done, self._format)
        return [name for name in versions if name.endswith(f"-{label}")]

    @cached_property
    def _format(self) -> str:
        return self._layout.plainest_format(self._rows)
