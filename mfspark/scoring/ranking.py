"""Exact top-k on Spark.

Queries are cut into blocks and candidates into groups; each pair of them is a cell, small enough
for one worker. With more than one group, a query's lists are merged afterwards.
"""

import functools
import math
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark.checked import check_whole
from mfspark.data.parsing import as_id_type, common_id_type, type_of
from mfspark.engines import platform, tasks
from mfspark.engines.holding import hold
from mfspark.engines.planning import IDLE_WORKER_BYTES, MB
from mfspark.engines.wire import partition_keys
from mfspark.errors import SettingError
from mfspark.scoring.cells import BASELINE, CANDIDATE, HISTORY, PAIR, QUERY, RELEVANT, SEEN, Ranker
from mfspark.settings import MAX_LIST

SMALLEST_CELL = 20_000_000  # pairs to score; a smaller cell is not worth a task
SMALLEST_BLOCK = 256  # queries
BROADCAST_IDS = 500_000
HISTORY_BYTES = 32  # for each entry, while it is turned into an exclusion
ROW_BYTES = 200  # besides the vector: id, order, norm, exclusion bits
RANKED_BY = "id", "factors", "bias", "popularity", "code"


@dataclass(frozen=True)
class Side:
    factors: DataFrame
    count: int  # rows in `factors`
    chosen: DataFrame | None = None  # the ids to use, in a column `id`; by default, all
    history: DataFrame | None = None
    history_entries: int = 0
    judged: bool = False  # `chosen` is distinct, is held, and has an array of `relevant` candidates


def broadcast_if_few(ids: DataFrame, count: int) -> DataFrame:
    """It spares the other side of a join its shuffle."""
    return ids.hint("broadcast") if count < BROADCAST_IDS else ids


def top_k(
    ranker: Ranker, queries: Side, candidates: Side, exclude: DataFrame | None, worker_mb: int
) -> DataFrame:
    """Columns query, candidate, rank, score and source. `exclude` has the first two.

    Judged queries add the columns of `Truth.marks`.
    """
    check_whole("k", ranker.k, least=1)
    asking, offered = _Chosen(queries, "query"), _Chosen(candidates, "candidate")
    if min(ranker.k, offered.count) > MAX_LIST:
        raise SettingError(
            f"A list holds at most {MAX_LIST:,}. Lower k, or use predict to score chosen pairs."
        )
    asking.history_entries += 0 if exclude is None else exclude.count()
    blocks, groups = _grid(asking, offered, ranker.rank, worker_mb)
    block, group = asking.home(blocks), offered.home(groups)
    row_of_cells = F.explode(F.sequence(block * groups, block * groups + (groups - 1)))
    column_of_cells = F.explode(F.sequence(group, group + (blocks - 1) * groups, F.lit(groups)))

    parts = [(QUERY, asking.rows, row_of_cells), (CANDIDATE, offered.rows, column_of_cells)]
    for side, cells in (asking, row_of_cells), (offered, column_of_cells):
        if side.history is not None:
            parts.append((HISTORY, side.history, cells))
    if exclude is not None:
        pairs = exclude.select(asking.recast(exclude), offered.recast(exclude)).dropna()
        parts.append((PAIR, pairs, block * groups + group))
    if queries.judged and queries.chosen is not None:
        relevant = F.col("relevant")
        if type_of(queries.chosen, "relevant").elementType != offered.id_type:  # type: ignore[attr-defined]
            relevant = F.transform(
                relevant, lambda item: as_id_type(item, T.StringType(), offered.id_type)
            )
        truth = queries.chosen.select(F.col("id").alias("query"), relevant.alias("relevant"))
        parts.append((RELEVANT, truth, row_of_cells))
    rows = functools.reduce(
        lambda left, right: left.unionByName(right, allowMissingColumns=True),
        (
            frame.withColumn("cell", cell).withColumn("kind", F.lit(kind))
            for kind, frame, cell in parts
        ),
    )
    for name, kind in ("code", "int"), ("items", "array<int>"):
        if name not in rows.columns:
            rows = rows.withColumn(name, F.lit(None).cast(kind))

    keys = F.split(F.lit(",".join(map(str, partition_keys(blocks * groups)))), ",")
    rows = rows.repartition(blocks * groups, keys.cast("array<int>")[F.col("cell")])
    schema = (
        f"query {asking.id_type.simpleString()}, candidate {offered.id_type.simpleString()}, "
        "rank int, score float, source string, merit float"
    )
    ranked = rows.mapInArrow(
        tasks.in_worker(replace(ranker, merged=groups > 1)),
        schema + ", hit int, n long" * queries.judged,
    )
    if groups > 1:
        source = F.col("source")
        lists = Window.partitionBy("query", source == BASELINE, source == SEEN)
        order = lists.orderBy(F.desc("merit"), "candidate")
        merged = {"rank": F.row_number().over(order)}
        if queries.judged:
            hit = (F.col("hit") > 0).cast("int")
            merged["hit"] = hit * F.sum(hit).over(order)
        ranked = ranked.withColumns(merged).where(
            (F.col("rank") <= int(ranker.k)) | (source == SEEN)
        )
    return ranked.drop("merit")


class _Chosen:
    """A side cut down to its chosen ids, with the id column named for its role."""

    def __init__(self, side: Side, role: str) -> None:
        self.role, self.count, self.id_type = role, side.count, type_of(side.factors, "id")
        used = [name for name in side.factors.columns if name in RANKED_BY]
        self.rows = side.factors.select(*used).withColumnRenamed("id", role)
        self.history = side.history and side.history.select(F.col("id").alias(role), "items")
        self.history_entries: float = side.history_entries if side.history else 0
        if side.chosen is None:
            return
        common = common_id_type(self.id_type, type_of(side.chosen, "id"))
        chosen = side.chosen.select(F.col("id").cast(common).alias(role))
        if not side.judged:
            # Read once: a sample that differed between the joins below would lose histories.
            chosen = hold(chosen.dropna().distinct(), eager=True).frame
        self.count = chosen.count()
        self.history_entries *= min(self.count, side.count) / side.count
        wanted = broadcast_if_few(chosen.withColumnRenamed(role, "chosen"), self.count)

        def narrowed(frame: DataFrame) -> DataFrame:
            return frame.join(wanted, F.col(role).cast(common) == F.col("chosen"), "left_semi")

        self.rows, self.history = narrowed(self.rows), self.history and narrowed(self.history)
        if role == "query":  # unknown queries stay, so their ids must fit the type
            self.id_type, widened = common, F.col(role).cast(common)
            known = self.rows.withColumn(role, widened)
            unknown = chosen.join(known.select(role), role, "left_anti")
            self.rows = known.unionByName(unknown, allowMissingColumns=True)
            self.history = self.history and self.history.withColumn(role, widened)

    def home(self, parts: int) -> Column:
        return F.pmod(F.xxhash64(self.role), F.lit(parts)).cast("int")

    def recast(self, pairs: DataFrame) -> Column:
        """This side's ids in `pairs`, in its own type; null where none of them could match."""
        own = as_id_type(F.col(self.role), type_of(pairs, self.role), self.id_type)
        return own.alias(self.role)

    def bytes(self, rank: int) -> float:
        return self.count * (12 * rank + ROW_BYTES) + self.history_entries * HISTORY_BYTES


def _grid(queries: _Chosen, candidates: _Chosen, rank: int, worker_mb: int) -> tuple[int, int]:
    """Blocks of queries and groups of candidates: few groups, since lists must then be merged."""
    room = worker_mb * MB - IDLE_WORKER_BYTES
    cores = platform.core_count(queries.rows.sparkSession)
    wanted = max(1, min(cores, queries.count * candidates.count // SMALLEST_CELL))
    groups = max(1, math.ceil(candidates.bytes(rank) / (0.7 * room)))
    blocks = max(1, math.ceil(queries.bytes(rank) / (room - candidates.bytes(rank) / groups)))
    if blocks * groups > cores:
        return math.ceil(blocks / cores) * cores if blocks > cores else blocks, groups
    blocks = max(blocks, min(wanted // groups, queries.count // SMALLEST_BLOCK))
    return blocks, max(groups, wanted // blocks)
