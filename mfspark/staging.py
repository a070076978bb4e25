"""A model's tables on their way into blocks, and out of them again."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.blocks.chunks import pack
from mfspark.blocks.known import offer
from mfspark.compat import to_arrow
from mfspark.data.interactions import Interactions
from mfspark.data.parsing import as_id_type, type_of
from mfspark.engines import platform
from mfspark.engines.base import Engine, Mail
from mfspark.engines.cluster import ClusterEngine, Sender
from mfspark.engines.memory import MemoryEngine
from mfspark.tables import Info, Tables

RESTORED = {"factors", "bias", "code", "baseline", "history_weights", "drift", "bias_drift",
             "span", "bin_biases"}  # fmt: skip

Sources = Sequence[tuple[DataFrame, Sender]]


def packing(frames: dict[int, DataFrame], blocks: int, dated: bool) -> Sources:
    return [
        (frame, partial(pack, blocks=blocks, kind=kind, dated=dated))
        for kind, frame in frames.items()
    ]


def offering(factors: DataFrame, like: DataFrame, side: str, blocks: int, gramian: bool) -> Sources:
    """A factor table, for the blocks that are cut from a frame `like` this."""
    ids = as_id_type(F.col("id"), type_of(factors, "id"), type_of(like, side)).alias("id")
    rows = factors.select(ids, *(name for name in factors.columns if name in RESTORED))
    return [(rows.dropna(subset="id"), partial(offer, blocks=blocks, gramian=gramian))]


def ingest(engine: Engine, *groups: Sources) -> list[Mail]:
    """One mail for each group. The memory engine fetches the rows, so they must be few enough."""
    if isinstance(engine, ClusterEngine):
        return list(map(engine.ingest, groups))

    def sent(frame: DataFrame, sender: Sender) -> list:
        return list(sender(to_arrow(frame).to_batches()))

    with ThreadPoolExecutor(sum(map(len, groups))) as pool:
        running = [[pool.submit(sent, *source) for source in group] for group in groups]
        return [MemoryEngine.post(m for one in group for m in one.result()) for group in running]


def as_frame(spark: SparkSession, rows: Any) -> DataFrame:
    """An engine's tables are DataFrames or, from the memory engine, Arrow tables."""
    return platform.upload(spark, rows) if isinstance(rows, pa.Table) else rows


def as_tables(data: Interactions, users: Any, items: Any, info: Info) -> Tables:
    """From what `export` gives."""
    parts = [(users.select(info.contents.factors(users=True)), "user"), (items, "item")]
    if info.settings["keep_history"]:
        parts.append((users.select(info.contents.history), "user"))
    users, items, *history = (
        data.with_original_ids(as_frame(data.spark, rows), side) for rows, side in parts
    )
    return Tables(users, items, next(iter(history), None), info)
