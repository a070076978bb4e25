"""timeSVD++: an item's bias by bin, a user's bias by day, and a drift of the user's whole vector.

    rating = mean + b_item + bin(item, t) + day(user, t) + (x_user + dev(t)·drift_user)·(y_item, 1)

A row's vector, its drift and its period terms are solved in turn, the first two by the usual row
equation. Day terms and the drift of factors average about zero for each user, so items are solved
without them, and they stay in the user's block. Only there are residuals whole, so user blocks also
sum them by item and bin, and an item block takes its bin terms from those sums.

How far each kind of term is shrunk is learned, as noise·freedom / Σ term².
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import Channel
from mfspark.blocks.crossing import Crossing
from mfspark.blocks.cutting import USERS
from mfspark.blocks.ratings import BATCH_ENTRIES, Ratings
from mfspark.blocks.stamps import DAYS, days_of, lags_of, spans_of
from mfspark.kernels.entries import row_sums, take
from mfspark.kernels.periods import add_to_cells, cells, period_terms
from mfspark.kernels.products import products
from mfspark.kernels.simd import aligned_zeros
from mfspark.tables import BINS, DRIFT_DAYS, DRIFT_POWER
from mfspark.training.equations import ONE_STRIPE, Common, Solver, Unknowns
from mfspark.training.neighbours import Neighbours, Terms
from mfspark.training.objective import Objective
from mfspark.training.regularisation import Guide

DIARY = "diary"
BIN_SUMS = Crossing("bin sums", 2 * BINS)  # weights, then weighted residuals
DAY, BIN, FACTOR_DRIFT, BIAS_DRIFT = KINDS = range(4)
FIRST_STRENGTHS = np.array([10.0, 30.0, 100.0, 10.0])  # in ratings
# Training residuals understate an effect, since the factors have fitted some of it.
GREATEST_STRENGTHS = np.array([25.0, 100.0, 2000.0, 20.0])
_LAGS = np.arange(DAYS).astype(np.int16).astype(np.float64)
_DEVIATIONS = (np.sign(_LAGS) * (abs(_LAGS) / DRIFT_DAYS) ** DRIFT_POWER).astype(np.float32)


def deviations(lags: NDArray) -> NDArray[np.float32]:
    return take(_DEVIATIONS, lags.astype(np.uint16))


def channel(objective: Objective, side: int) -> Channel:
    return Channel("drift", objective.settings.lanes) if side == USERS else routed_channel(side)


def routed_channel(side: int) -> Channel:
    """What the other side's equations take from it."""
    return Channel("bias drift", 1) if side == USERS else Channel("bins", BINS)


def learned_strengths(
    strengths: NDArray, evidence: NDArray, noise: float, mean_weight: float
) -> NDArray:
    """`evidence` has a row for each kind of term: Σ term², and the degrees of freedom."""
    squares, freedom = evidence.T
    learned = np.divide(noise * freedom, squares, out=strengths.copy(), where=squares > 0)
    return learned.clip(0.05 * mean_weight, GREATEST_STRENGTHS * mean_weight)


@functools.lru_cache(maxsize=4)
def _bin_table(first: int, last: int) -> NDArray[np.uint16]:
    return ((np.arange(DAYS).clip(first, last) - first) * BINS // (last - first + 1)).astype(
        np.uint16
    )


def bins_of(objective: Objective, days: NDArray) -> NDArray[np.uint16]:
    return take(_bin_table(*objective.days), days)


class DriftingUsers(Neighbours):
    def __init__(self, objective: Objective, vectors: NDArray, bias_drift: NDArray) -> None:
        super().__init__(objective, vectors)
        self._bias_drift = bias_drift[:, 0].copy()

    def terms(self, ratings: Ratings) -> Terms:
        shares = deviations(lags_of(ratings.values.times))
        return super().terms(ratings).less(shares * take(self._bias_drift, ratings.columns))


class BinnedItems(Neighbours):
    def __init__(self, objective: Objective, vectors: NDArray, bins: NDArray) -> None:
        super().__init__(objective, vectors)
        self._bins = bins

    def terms(self, ratings: Ratings) -> Terms:
        return super().terms(ratings).less(self.bin_terms(ratings))

    def bin_terms(self, ratings: Ratings) -> NDArray:
        bins = bins_of(self.objective, days_of(ratings.values.times))
        return cells(self._bins, ratings.columns, bins)


@dataclass(frozen=True)
class Diary:
    """A user block's day terms, in order of user and day, and each user's span."""

    keys: NDArray  # user·DAYS + day
    terms: NDArray
    spans: NDArray  # the first, centre and last day

    def look_up(self, ratings: Ratings) -> NDArray:
        wanted = ratings.owners.astype(np.int64) * DAYS + days_of(ratings.values.times)
        places = np.searchsorted(self.keys, wanted)
        return np.where(np.r_[self.keys, -1][places] == wanted, np.r_[self.terms, 0][places], 0)


class ItemSolver(Solver):
    """In both solvers, `totals` goes on with the evidence for `learned_strengths`."""

    def renew_bins(self, bins: NDArray, sums: NDArray, strength: float) -> None:
        """The sums are of what was left after the present bins."""
        weights, evidence = sums[:, :BINS].ravel(), np.zeros((len(KINDS), 2))
        residuals = sums[:, BINS : 2 * BINS].ravel() + weights * bins[:, :BINS].ravel()
        periods = np.tile(np.arange(BINS, dtype=np.uint16), len(bins))
        starts = np.arange(len(bins) + 1) * BINS
        found, *evidence[BIN] = period_terms(starts, periods, weights, residuals, strength)
        bins[:, :BINS] = found.reshape(-1, BINS)
        self.totals = np.r_[self.totals, evidence.ravel()]

    def _solve_batch(self, batch: Ratings, common: Common, unknowns: Unknowns) -> NDArray:
        assert unknowns.over_time is not None
        terms = self._neighbours.terms(batch)
        periods = bins_of(self._neighbours.objective, days_of(batch.values.times))
        terms = terms.less(cells(unknowns.over_time, batch.owners, periods))
        return np.r_[self.solve_terms(terms, common, unknowns), terms.a.sum(), [0] * 2 * len(KINDS)]


class UserSolver(Solver):
    def __init__(
        self,
        neighbours: Neighbours,
        guide: Guide,
        exact: bool,
        strengths: NDArray,
        ratings: Ratings,
        diary: bool,
    ) -> None:
        super().__init__(neighbours, guide, exact)
        self.totals, self._day_strength = np.zeros(2 + 2 * len(KINDS)), float(strengths[DAY])
        self._ratings, self._residuals = ratings, np.empty(len(ratings.columns), np.float32)
        rank = self._settings.rank
        self._units = np.r_[np.full(rank, guide.curvature[:rank].mean() or 1), 1]
        self._drift_guide = replace(
            guide,
            base=self._units * strengths[[FACTOR_DRIFT] * rank + [BIAS_DRIFT]],
            slope=guide.slope * (guide.noise is not None),
        )
        self._drift_solver = Solver(neighbours, self._drift_guide, self._settings.solver == "exact")
        self._pages: list[tuple[NDArray, NDArray]] | None = [] if diary else None

    def _batching(self, ratings: Ratings) -> tuple[int, int]:
        return ONE_STRIPE, BATCH_ENTRIES // 4  # so that its many passes stay in cache

    def _solve_batch(self, batch: Ratings, common: Common, unknowns: Unknowns) -> NDArray:
        drift, evidence = unknowns.over_time, np.zeros((len(KINDS), 2))
        assert drift is not None
        terms, days = self._neighbours.terms(batch), days_of(batch.values.times)
        shares = deviations(lags_of(batch.values.times))
        moved = shares * terms.scores(drift)
        daily = self._day_terms(terms, days, terms.scores(unknowns.solved) + moved, evidence)
        loss = self.solve_terms(terms.less(moved + daily), common, unknowns)

        steady = terms.scores(unknowns.solved)
        loss -= terms.less(steady + moved + daily).constant
        left = terms.less(steady + daily)
        self._solve_drift(left._replace(a=left.a * shares**2, b=left.b * shares), drift, evidence)
        scores = steady + shares * terms.scores(drift)
        daily = self._day_terms(terms, days, scores, evidence)
        left = terms.less(scores + daily)
        assert unknowns.numbers is not None
        first = self._ratings.starts[unknowns.numbers[0]]
        loss, self._residuals[first : first + len(days)] = loss + left.constant, left.b
        if self._pages is not None:
            keys = np.repeat(unknowns.numbers, batch.lengths) * DAYS + days
            keys, firsts = np.unique(keys[daily != 0], return_index=True)
            self._pages.append((keys, daily[daily != 0][firsts]))
        return np.r_[loss, terms.a.sum(), evidence.ravel()]

    def _day_terms(
        self, terms: Terms, days: NDArray, scores: NDArray, evidence: NDArray
    ) -> NDArray:
        left = terms.b - terms.a * scores
        found, *evidence[DAY] = period_terms(terms.starts, days, terms.a, left, self._day_strength)
        return found

    def _solve_drift(self, terms: Terms, drift: NDArray, evidence: NDArray) -> None:
        entries = np.arange(len(terms.a), dtype=np.uint32)
        supports = row_sums(terms.starts, entries, terms.a).astype(np.float32)
        self._drift_solver.solve_terms(terms, self._drift_solver.common, Unknowns(supports, drift))
        guide, lanes = self._drift_guide, len(self._units)
        known = supports[:, None] * guide.curvature.astype(np.float32)
        squares = self._units * np.square(drift[:, :lanes]).sum(axis=0)
        freedom = (known / (guide.base + known)).sum(axis=0)
        by_lane = np.column_stack([squares, freedom])
        evidence[FACTOR_DRIFT], evidence[BIAS_DRIFT] = by_lane[:-1].sum(axis=0), by_lane[-1]

    def bin_sums(self) -> NDArray:
        sums, starts = aligned_zeros(len(self._neighbours.vectors), 2 * BINS), self._ratings.starts
        for rows, batch in self._ratings.batches():
            bins = bins_of(self._neighbours.objective, days_of(batch.values.times))
            add_to_cells(sums, batch.columns, bins, batch.values.decoded()[1])
            residuals = self._residuals[starts[rows.start] : starts[rows.stop]]
            add_to_cells(sums, batch.columns, bins + np.uint16(BINS), residuals)
        return sums

    @functools.cached_property
    def diary(self) -> Diary:
        """Once all rows are solved."""
        ratings = self._ratings
        pages = sorted((page for page in self._pages or () if len(page[0])), key=lambda p: p[0][0])
        empty = np.empty(0, np.int64), np.empty(0, np.float32)
        keys, terms = map(np.concatenate, zip(empty, *pages, strict=True))
        return Diary(keys, terms, spans_of(ratings, days_of(ratings.values.times)))


def effects(items: BinnedItems, ratings: Ratings, drift: NDArray, diary: Diary) -> NDArray:
    """What time adds to the score of each entry."""
    columns = ratings.columns.astype(np.uint32)
    moved = products(items.width).scores(ratings.starts, columns, drift, items.vectors)
    moved *= deviations(lags_of(ratings.values.times))
    return moved + items.bin_terms(ratings) + diary.look_up(ratings)
