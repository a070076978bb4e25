"""The vectors that ALS starts from: random ones, or those of a stored model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, USERS
from mfspark.blocks.known import KNOWN, Known
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT
from mfspark.blocks.vectors import start_vectors
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.tables import BINS
from mfspark.training import baseline, temporal
from mfspark.training.equations import Unknowns
from mfspark.training.half_step import STATIC, send, weighted
from mfspark.training.moments import Moments
from mfspark.training.objective import Objective
from mfspark.training.regularisation import Guide


@dataclass(frozen=True)
class Start:
    objective: Objective
    side: int
    norm: float  # of a random vector
    fixed_rows: int
    guide: Guide | None = None  # with which the stored rows were solved

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        objective, settings, rows = self.objective, self.objective.settings, inbox.one(ROWS)
        ids, over_time = inbox.one(MEMBERS).ids, None
        vectors = start_vectors(ids, settings.seed, settings.rank, settings.lanes, self.norm)
        if settings.temporal:
            lanes = temporal.channel(objective, self.side).lanes
            over_time = aligned_zeros(len(ids), padded(lanes))
        for known in inbox.each(KNOWN):
            restore(objective, self.side, known.body, vectors, over_time)
        vectors[rows.tallies[:, WEIGHT] == 0] = 0
        if settings.nonnegative:
            vectors[:, : settings.rank] = np.abs(vectors[:, : settings.rank])
        supports = weighted(objective.supports(rows.tallies, self.fixed_rows), rows)
        yield report(
            self.guide.moments(vectors, supports, None)
            if self.guide
            else Moments.of(vectors, supports, settings.unknowns, plain=settings.implicit)
        )
        for static in inbox.each(STATIC):
            vectors[:, settings.rank] = static.body
        unknowns = Unknowns(supports, vectors, over_time=over_time)
        yield from send(objective, self.side, block, rows, unknowns, routed=self.side == USERS)


def restore(
    objective: Objective, side: int, known: Known, vectors: NDArray, over_time: NDArray | None
) -> None:
    """Undo the export, for the rows that are known."""
    rank = objective.settings.rank
    known.fill("factors", vectors[:, :rank])
    if objective.has_biases:
        known.fill("bias", vectors[:, rank])
    if over_time is not None and side == ITEMS:
        known.fill("bin_biases", over_time[:, :BINS])
    elif over_time is not None and (spans := known.columns.get("span")) is not None:
        known.fill("drift", over_time[:, :rank])
        known.fill("bias_drift", over_time[:, rank])
        shares = temporal.deviations(spans[:, 2] - spans[:, 1])
        vectors[known.rows] -= shares[:, None] * over_time[known.rows]


def fix_user_biases(objective: Objective, block: int, inbox: Inbox) -> Iterator[Message]:
    tallies, whole = inbox.one(ROWS).tallies, inbox.one(MEMBERS).whole(inbox.one(RATINGS))
    places = inbox.by_sender(PLACES).values()
    yield Message(block, STATIC, baseline.user_means(objective, tallies, whole, places))
