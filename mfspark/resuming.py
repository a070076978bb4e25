"""One fit's checkpoints, kept at a model's location."""

import time

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.blocks.messages import Message
from mfspark.compat import to_arrow, union
from mfspark.engines import wire
from mfspark.engines.base import Engine, Mail
from mfspark.engines.memory import MemoryEngine
from mfspark.staging import as_frame
from mfspark.store.shelves import Shelf
from mfspark.training.snapshots import Snapshot

_HEAD = -1  # the part that holds the snapshot itself


class Checkpoints:
    """`label` stands for all that a fit's result and its blocks depend on."""

    def __init__(
        self, spark: SparkSession, shelf: Shelf, label: str, minutes: float, engine: Engine
    ) -> None:
        self._spark, self._shelf, self._label, self._engine = spark, shelf, label, engine
        self._seconds, self._last = 60 * minutes, time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._last >= self._seconds

    def put(self, snapshot: Snapshot, mail: list[Mail]) -> None:
        head = wire.encode([Message(0, "snapshot", (snapshot, len(mail)))], 0, 1)
        parts = [pa.Table.from_batches(head), *map(self._engine.rows_of, mail)]
        numbered = (
            as_frame(self._spark, rows).withColumn("part", F.lit(number))
            for number, rows in enumerate(parts, _HEAD)
        )
        self._shelf.put(union(numbered), self._label, spare=0)
        self._last = time.monotonic()

    def take(self) -> tuple[Snapshot, list[Mail]] | None:
        if (rows := self._shelf.latest(self._label)) is None:
            return None

        def part(number: int) -> DataFrame:
            return rows.where(F.col("part") == number).select(*wire.SCHEMA.names)

        ((_, _, (snapshot, count), _),) = wire.decode(to_arrow(part(_HEAD)).to_batches())
        fetched = isinstance(self._engine, MemoryEngine)
        parts = (to_arrow(frame) if fetched else frame for frame in map(part, range(count)))
        return snapshot, list(map(self._engine.mail_of, parts))
