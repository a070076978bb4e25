"""What runs in Spark's Python workers."""

import functools
import gc
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from mfspark.blocks.messages import BlockFunction, Inbox, Message
from mfspark.engines import wire
from mfspark.engines.base import TableFunction

Batches = Iterable[pa.RecordBatch]
SOURCES = 4  # DataFrames that one step may read


def exchange(function: BlockFunction, partitions: int, batches: Batches) -> Batches:
    for block, inbox in _inboxes(batches):
        yield from wire.encode(function(block, inbox), block, partitions)


def tabulate(function: TableFunction, batches: Batches) -> Batches:
    for block, inbox in _inboxes(batches):
        yield from function(block, inbox)


def send(
    function: Callable[[Batches], Iterable[Message]], first: int, partitions: int, batches: Batches
) -> Batches:
    """Messages from a partition of any rows. Senders are numbered first, first + SOURCES, ..."""
    context = TaskContext.get()
    assert context is not None
    yield from wire.encode(function(batches), first + SOURCES * context.partitionId(), partitions)


def in_worker(task: Callable[[Batches], Batches]) -> Callable[[Any], Any]:
    """Wrap a task for mapInArrow."""

    def mfspark_task(batches: Batches) -> Batches:
        yield from task(batches)
        _freeze_imports()

    return mfspark_task


@functools.cache
def _freeze_imports() -> None:
    """A reused worker collects garbage after each task; walking numba's objects takes 0.1 s."""
    gc.collect()
    gc.freeze()


def _inboxes(batches: Batches) -> Iterator[tuple[int, Inbox]]:
    """A partition holds one block, which is streamed. Any others wait their turn."""
    stream = wire.decode(batches)
    while (first := next(stream, None)) is not None:
        later: list[Message] = []
        block, own = first.to, _addressed(first.to, itertools.chain([first], stream), later)
        yield block, Inbox(own)
        for _ in own:
            pass
        stream = iter(later)


def _addressed(block: int, messages: Iterable[Message], others: list[Message]) -> Iterator[Message]:
    for message in messages:
        if message.to == block:
            yield message
        else:
            others.append(message)
