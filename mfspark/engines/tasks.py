"""What runs in Spark's Python workers."""

import contextlib
import functools
import gc
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext, cloudpickle

import mfspark
from mfspark.blocks.messages import BlockFunction, Inbox, Message
from mfspark.engines import wire
from mfspark.engines.base import TableFunction
from mfspark.errors import SetupError

Batches = Iterable[pa.RecordBatch]
SOURCES = 4  # DataFrames that one step may read
REMEDY = "Install mfspark and pandas there, or ship them with --archives, and set PYSPARK_PYTHON."
MISMATCH = "An executor's Python ({} on {}) has {}, but the driver has mfspark {}. " + REMEDY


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
    """Wrap a task for mapInArrow. The wrapper names nothing of ours, so it runs on any executor."""
    packed, wanted, mismatch = cloudpickle.dumps(partial(_run, task)), mfspark.__version__, MISMATCH

    def mfspark_task(batches: Any) -> Any:
        import importlib.util
        import pickle
        import socket
        import sys

        lacking = [name for name in ("mfspark", "numba") if not importlib.util.find_spec(name)]
        module = None if lacking else importlib.import_module("mfspark")
        found = getattr(module, "__version__", "of another version")
        if found != wanted:
            has = f"no {lacking[0]}" if lacking else f"mfspark {found}"
            raise ImportError(mismatch.format(sys.executable, socket.gethostname(), has, wanted))
        return pickle.loads(packed)(batches)

    return mfspark_task


@contextlib.contextmanager
def plain_setup_errors() -> Iterator[None]:
    """Lifts that message out of Spark's stack trace."""
    try:
        yield
    except Exception as error:  # its class differs between classic Spark and Connect
        if said := re.search(r"ImportError: (An executor's Python.*)", str(error)):
            raise SetupError(said[1]) from None
        # Spark needs these two before it gets to our task.
        if lacking := re.search(r"No module named '(pandas|pyarrow)'", str(error)):
            raise SetupError(
                f"An executor's Python has no {lacking[1]}, which mfspark needs. {REMEDY}"
            ) from None
        raise


def _run(task: Callable[[Batches], Batches], batches: Batches) -> Batches:
    yield from task(batches)
    _freeze_imports()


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
