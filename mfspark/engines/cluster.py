"""The cluster engine: a Spark task for each block, and Spark's shuffle for the messages.

A step's messages are shuffled to their blocks' partitions and checkpointed there. All checkpoints
are partitioned alike, so a later step reads their union in place and ratings never move again.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Self

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from mfspark import compat
from mfspark.blocks.messages import REPORT, BlockFunction, Message, report, summed
from mfspark.compat import union
from mfspark.engines import platform, tasks, wire
from mfspark.engines.base import Mail, TableFunction
from mfspark.engines.holding import Held, hold, on_executors

Sender = Callable[[tasks.Batches], Iterable[Message]]
DIRECT_REPORTS = 64  # more are first added up on the executors
_WIRE = from_arrow_schema(wire.SCHEMA)


class ClusterEngine:
    """Use it in a `with` block, at whose end it frees all mail."""

    threads = 1

    def __init__(self, partitions: int) -> None:
        self.partitions = partitions
        self._held: list[Held] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        while self._held:
            self._held.pop().free()

    def ingest(self, sources: Sequence[tuple[DataFrame, Sender]]) -> Mail:
        """Read a few DataFrames, once. The messages stay where they were made."""
        sent = [
            self._map(frame, partial(tasks.send, sender, number, self.partitions))
            for number, (frame, sender) in enumerate(sources)
        ]
        with platform.configured(sent[0].sparkSession, {platform.BATCH_BYTES: platform.UNMEASURED}):
            return self._hold(union(sent))

    def forward(self, function: Callable[[Message], Iterable[Message]], mail: Mail) -> Mail:
        """Replace each message where it lies, and deliver the results."""
        task = partial(tasks.send, partial(_forwarded, function), 0, self.partitions)
        return self.mail_of(self._map(_chosen(mail), task))

    def download(self, mail: Mail) -> Iterable[Message]:
        with _large_rows(rows := _chosen(mail)):
            return wire.decode(compat.to_arrow(rows).to_batches())

    def run(self, function: BlockFunction, *inputs: Mail) -> Mail:
        sent = self._map(self._deliver(inputs), partial(tasks.exchange, function, self.partitions))
        return self.mail_of(sent)

    def tabulate(self, function: TableFunction, schema: pa.Schema, *inputs: Mail) -> DataFrame:
        task = partial(tasks.tabulate, function)
        rows = self._map(self._deliver(inputs), task, from_arrow_schema(schema))
        with _large_rows(rows):
            return hold(rows, eager=True).frame

    def rows_of(self, mail: Mail) -> DataFrame:
        return _chosen(mail)

    def mail_of(self, rows: DataFrame) -> Mail:
        with _large_rows(rows):  # a table would forget the shuffle
            return self._hold(self._by_block(rows) if on_executors(rows.sparkSession) else rows)

    def narrow(self, mail: Mail) -> Mail:
        if not on_executors(mail.held.frame.sparkSession):  # a table's other topics are not read
            return mail
        self._held.append(hold(_chosen(mail), eager=True))
        kept = Mail(self._held[-1], mail.total)
        self.release(mail)
        return kept

    def release(self, mail: Mail) -> None:
        self._held = [held for held in self._held if held is not mail.held]
        mail.held.free()

    def _map(self, frame: DataFrame, task: Callable, schema: StructType = _WIRE) -> DataFrame:
        return frame.mapInArrow(tasks.in_worker(task), schema)

    def _by_block(self, frame: DataFrame) -> DataFrame:
        return frame.repartition(self.partitions, "key")

    def _deliver(self, inputs: Iterable[Mail]) -> DataFrame:
        # Spark drops this shuffle where it can see that the union is already partitioned.
        return self._by_block(union(map(_chosen, inputs)))

    def _hold(self, sent: DataFrame) -> Mail:
        """One job both fills the checkpoint and fetches the reports."""
        held = hold(sent, eager=False, filtered_by="topic")
        self._held.append(held)
        reports = held.frame.where(f"topic = '{REPORT}'")
        if self.partitions > DIRECT_REPORTS:
            groups = reports.repartition(math.isqrt(self.partitions), F.expr(wire.SENDER))
            reports = self._map(groups, partial(tasks.send, _subtotal, 0, 1))
        pieces = pa.RecordBatch.from_pylist([r.asDict() for r in reports.collect()], wire.SCHEMA)
        return Mail(held, summed(wire.decode([pieces])))


def _large_rows(frame: DataFrame) -> AbstractContextManager:
    return platform.configured(frame.sparkSession, compat.FOR_LARGE_ROWS)


def _subtotal(batches: tasks.Batches) -> Iterable[Message]:
    if (total := summed(wire.decode(batches))) is not None:
        yield report(total)


def _chosen(mail: Mail) -> DataFrame:
    """In SQL, because each call on a Column costs milliseconds, and a step makes many."""
    listed = ", ".join(f"'{topic}'" for topic in mail.topics)
    return mail.held.frame.where(f"topic IN ({listed})" if listed else f"topic != '{REPORT}'")


def _forwarded(
    function: Callable[[Message], Iterable[Message]], batches: tasks.Batches
) -> Iterable[Message]:
    for message in wire.decode(batches):
        yield from function(message)
