"""The cost model, and the block counts and the engine that it chooses. See docs/scaling.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from mfspark.blocks.chunks import Survey
from mfspark.blocks.cutting import Layout
from mfspark.errors import SettingError
from mfspark.kernels.simd import padded
from mfspark.settings import MAX_BLOCKS, ALSSettings
from mfspark.tables import BINS

MB = 1 << 20
IDLE_WORKER_BYTES = 350 * MB  # Python with pyarrow, pandas, numba and the compiled kernels
CUTTING_BYTES = 30  # for each rating of a user block, besides three copies of its value
SMALLEST_BLOCK = 250_000  # ratings; below this a further block costs more than it saves

# Seconds of one core, measured on the large workload. Only their ratios matter.
SECONDS_PER_PRODUCT = 2.2e-10  # a rating × a lane, in one half-step
SECONDS_PER_BYTE = 4e-9  # through a shuffle or to the driver
SECONDS_PER_JOB = 0.12


@dataclass(frozen=True)
class Shape:
    """The sizes that costs depend on."""

    ratings: int
    users: int
    items: int
    width: int  # padded lanes of a vector
    entry_bytes: int = 1
    id_bytes: float = 8
    # What a history and time effects add, in lanes: to a block's own rows, and to the items that
    # a user block receives.
    own_extra: int = 0
    item_extra: int = 0

    @classmethod
    def of(cls, survey: Survey, settings: ALSSettings) -> Self:
        width, history = padded(settings.lanes), bool(settings.history_sides)
        return cls(
            survey.ratings + survey.held_out + 2 * survey.viewed, survey.users, survey.items,
            width, survey.entry_bytes + 8 * settings.temporal, survey.id_bytes,
            own_extra=6 * width * history + (2 * width + 4 * BINS) * settings.temporal,
            item_extra=width * history + 3 * BINS * settings.temporal,
        )  # fmt: skip

    def neighbours(self, others: int, blocks: int) -> float:
        """How many of the other side's rows a block needs; uneven popularity makes it fewer."""
        return others * -math.expm1(-self.ratings / blocks / others)

    def traffic(self, layout: Layout) -> float:
        """Bytes shuffled in one iteration: routed vectors, and each row's own warm start."""
        routed = layout.user_blocks * self.neighbours(self.items, layout.user_blocks)
        twins = (
            min(layout.user_blocks, layout.item_blocks) / layout.user_blocks / layout.item_blocks
        )
        routed += layout.item_blocks * self.neighbours(self.users, layout.item_blocks)
        return 4 * self.width * (routed * (1 - twins) + self.users + self.items)

    def user_block_bytes(self, blocks: int) -> float:
        cutting = self.ratings / blocks * (CUTTING_BYTES + 3 * self.entry_bytes)
        cutting += self.neighbours(self.items, blocks) * self._id_cost
        return self._block_bytes(self.users, self.items, blocks, cutting, self.item_extra)

    def item_block_bytes(self, blocks: int) -> float:
        cutting = self.ratings / blocks * 2.5 * (4 + self.entry_bytes)
        return self._block_bytes(self.items, self.users, blocks, cutting, 0)

    def _block_bytes(
        self, rows: int, others: int, blocks: int, cutting: float, extra: int
    ) -> float:
        own, neighbours = rows / blocks, self.neighbours(others, blocks)
        solving = self.ratings / blocks * (4 + self.entry_bytes)
        solving += 4 * self.width * (1.25 * neighbours + 3.5 * own)
        solving += 4 * (extra * neighbours + self.own_extra * own)
        return max(solving, cutting + own * self._id_cost)

    @property
    def _id_cost(self) -> float:
        return 3 * self.id_bytes + 40


def plan_layout(shape: Shape, settings: ALSSettings, cores: int) -> Layout:
    """The fewest blocks that fill the cores and fit a worker, since traffic grows with blocks."""
    room = settings.worker_memory_mb * MB - IDLE_WORKER_BYTES
    least = max(1, min(cores, shape.ratings // SMALLEST_BLOCK))
    user_blocks = settings.blocks or _fewest(shape.user_block_bytes, room, least, cores)
    item_blocks = settings.blocks or _fewest(shape.item_block_bytes, room, least, cores)

    def longest(others: int, other_blocks: int, blocks: int) -> float:
        """The most neighbours that a whole row may have."""
        vectors = room / (4 * (shape.width + shape.item_extra))
        if others <= 0.6 * vectors:  # a block can hold them all
            return math.inf
        # A part of an equation is as large as 2·width vectors, so short rows gain nothing.
        return max(min(vectors / 8, shape.ratings / blocks / 4), 4 * shape.width * other_blocks)

    longest_user = longest(shape.items, item_blocks, user_blocks)
    longest_item = longest(shape.users, user_blocks, item_blocks) / user_blocks
    return Layout(user_blocks, item_blocks, longest_user, longest_item)


def _fewest(needs: Callable[[int], float], room: float, blocks: int, cores: int) -> int:
    while needs(blocks) > room:
        blocks = blocks + 1 if blocks < cores else (blocks // cores + 1) * cores  # whole waves
        if blocks > MAX_BLOCKS:
            raise SettingError(
                f"This data needs more than {MAX_BLOCKS:,} blocks. Raise worker_memory_mb."
            )
    return blocks


@dataclass(frozen=True)
class Resources:
    cluster_cores: int
    driver_cores: int
    driver_bytes: float  # what this process may safely take
    transfer_bytes: float  # what may pass through the driver's JVM


@dataclass(frozen=True)
class Plan:
    engine: str
    layout: Layout
    reason: str


def choose(shape: Shape, packed_bytes: int, settings: ALSSettings, resources: Resources) -> Plan:
    threads = resources.driver_cores
    local = plan_layout(shape, settings, threads)
    if shape.users >= shape.items and not settings.blocks:
        # Threads then share one copy of the users' vectors, and the cache that holds it.
        local = Layout(local.user_blocks, 1)
    spread = plan_layout(shape, settings, resources.cluster_cores)
    tables = 4 * (shape.width + shape.item_extra) * (shape.users + shape.items) + 8 * shape.ratings
    working = max(
        min(threads, local.user_blocks) * shape.user_block_bytes(local.user_blocks),
        min(threads, local.item_blocks) * shape.item_block_bytes(local.item_blocks),
    )
    needed = 2 * packed_bytes + 3 * tables + working
    transfer = max(packed_bytes, tables)

    if settings.engine != "auto":
        layout = local if settings.engine == "memory" else spread
        return Plan(settings.engine, layout, "as set")
    if needed > resources.driver_bytes:
        reason = f"the driver can spare {resources.driver_bytes / MB:,.0f} of {needed / MB:,.0f} MB"
        return Plan("cluster", spread, reason)
    if transfer > resources.transfer_bytes:
        return Plan("cluster", spread, f"{transfer / MB:,.0f} MB is too much for the driver's JVM")

    work = 2 * settings.passes * SECONDS_PER_PRODUCT * shape.ratings * shape.width
    in_memory = work / min(threads, local.blocks) + SECONDS_PER_BYTE * (packed_bytes + tables)
    moving = settings.passes * SECONDS_PER_BYTE * (shape.traffic(spread) + packed_bytes)
    on_cluster = (work + moving) / min(resources.cluster_cores, spread.blocks)
    on_cluster += SECONDS_PER_JOB * (2 * settings.passes + 6)
    if on_cluster < in_memory:
        return Plan("cluster", spread, f"its {resources.cluster_cores} cores should be faster")
    return Plan("memory", local, f"{needed / MB:,.0f} MB fits the driver, and it should be faster")
