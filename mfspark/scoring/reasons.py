"""Splitting scores among a user's past items, in a user block. No Spark here.

A user's vector solves A x = Σ s_j, with one source s_j for each past item: b_j·y_j, and with a
history also that item's pull on the prior mean. So item i scores y_i·x = Σ (A⁻¹ y_i)·s_j.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.chunks import tables_of
from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS
from mfspark.blocks.known import KNOWN
from mfspark.blocks.messages import Inbox
from mfspark.training.equations import RANK_CUTOFF
from mfspark.training.history import Regression
from mfspark.training.neighbours import Neighbours
from mfspark.training.objective import Objective
from mfspark.training.regularisation import Guide

PAIRS_AT_ONCE = 256


@dataclass(frozen=True)
class Reasons:
    """The pairs to explain are the block's held-out entries."""

    objective: Objective
    guide: Guide
    items: int  # in the model
    regression: Regression | None
    count: int
    user_type: pa.DataType

    @property
    def schema(self) -> pa.Schema:
        lists = {"past": pa.list_(pa.int32()), "shares": pa.list_(pa.float64())}
        return pa.schema({"user": self.user_type, "code": pa.int32(), **lists, "all": pa.float64()})

    def __call__(self, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
        objective, rows, (ratings, pairs, _) = self.objective, inbox.one(ROWS), inbox.one(RATINGS)
        settings, users, known = objective.settings, inbox.one(MEMBERS).ids, inbox.one(KNOWN)
        items = Neighbours(objective, objective.channel(ITEMS).receive(block, rows, inbox))
        weights = self.regression.direction.receive(block, rows, inbox) if self.regression else None
        codes = np.concatenate([place.rows for place in inbox.by_sender(PLACES).values()])
        supports, lanes = objective.supports(rows.tallies, self.items), settings.unknowns
        free, static = np.ones((len(users), lanes), np.float32), np.zeros(len(users), np.float32)
        if settings.nonnegative:  # a factor that is held at zero drops out of the equation
            known.fill("factors", free[:, : settings.rank])
        if settings.biases == "static":
            known.fill("bias", static)
        for row in np.flatnonzero(ratings.lengths * pairs.lengths).tolist() if pairs else ():
            terms = items.terms(ratings.rows(row, row + 1))
            past = items.vectors[terms.columns, :lanes].astype(np.float64)
            sources = (terms.b - terms.a * static[row])[:, None] * past
            if weights is not None:
                pull = self.guide.precisions(supports[row : row + 1]) / np.sqrt(len(past))
                sources += pull * weights[terms.columns, :lanes]
            effects = self._solved(past, terms.a, supports[row], sources, free[row] > 0)
            asked = pairs.rows(row, row + 1).columns
            for some in np.split(asked, range(PAIRS_AT_ONCE, len(asked), PAIRS_AT_ONCE)):
                shares = items.vectors[some, :lanes] @ effects
                best = np.argsort(-shares, axis=1, kind="stable")[:, : self.count]
                starts = np.arange(len(some) + 1, dtype=np.int32) * best.shape[1]
                named = codes[terms.columns][best], np.take_along_axis(shares, best, axis=1)
                lists = (pa.ListArray.from_arrays(starts, part.ravel()) for part in named)
                columns = [
                    pa.repeat(users[row], len(some)),
                    codes[some],
                    *lists,
                    shares.sum(axis=1),
                ]
                yield pa.record_batch(columns, schema=self.schema)

    def _solved(
        self, past: NDArray, a: NDArray, support: float, sources: NDArray, free: NDArray
    ) -> NDArray:
        """A⁻¹ s_j, as columns."""
        penalty = self.guide.base + support * self.guide.slope
        matrix = (past.T * a) @ past + np.diag(penalty)
        if self.guide.gramian is not None:
            matrix += self.objective.gramian_weight * self.guide.gramian
        matrix, effects = matrix[np.ix_(free, free)], np.zeros(sources.T.shape)
        if penalty.all():
            effects[free] = np.linalg.solve(matrix, sources.T[free])
        else:
            effects[free] = np.linalg.lstsq(matrix, sources.T[free], rcond=RANK_CUTOFF)[0]
        return effects


def combined(reasons: Reasons, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
    """In batches of many users, since each batch costs Spark more than a user's sums."""
    for table in tables_of(reasons(block, inbox)):
        yield from table.combine_chunks().to_batches()
