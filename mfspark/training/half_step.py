"""The block functions of ALS: solve one side's rows, and send them to the other side."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import Spread
from mfspark.blocks.cutting import ITEMS, RATINGS, ROWS, USERS, Entries, Rows
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training import baseline, temporal
from mfspark.training.equations import Solver, Unknowns
from mfspark.training.history import MEANS, Regression
from mfspark.training.moments import Moments
from mfspark.training.neighbours import Neighbours, Part
from mfspark.training.objective import Objective
from mfspark.training.regularisation import Guide

PARTS, STATIC = "parts", "static"


@dataclass(frozen=True)
class Sums:
    """What a half-step tells the driver, for one block or added over all."""

    moments: Moments
    # The loss over the data plus this side's penalty; Σ a; and any evidence on time effects.
    totals: NDArray
    held_out_squares: float = 0.0
    held_out_weight: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*map(operator.add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class HalfStep:
    objective: Objective
    side: int
    guide: Guide
    fixed_rows: int
    threads: int  # for one block
    warm: bool  # whether the rows' last vectors arrive too
    last: bool = False  # nothing will be solved against the result
    regression: Regression | None = None  # if these rows have a history
    strengths: NDArray | None = None  # of the time effects' shrinkage, if there are any

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows, entries = inbox.one(ROWS), inbox.one(RATINGS)
        unknowns = self._unknowns(block, rows, inbox)
        with ThreadPoolExecutor(self.threads) as pool:
            spread = pool.map if self.threads > 1 else map
            yield from self._solve(block, rows, entries, unknowns, inbox, spread)
        solved, means = unknowns.solved, unknowns.means
        if self.regression and means is not None:
            yield Message(block, MEANS, Vectors(means, self.objective.settings.unknowns))
            if not self.last:
                yield from self.regression.departures(block, rows, entries, solved, means)
        yield from send(self.objective, self.side, block, rows, unknowns, not self.last)

    def _unknowns(self, block: int, rows: Rows, inbox: Inbox) -> Unknowns:
        objective, side, count = self.objective, self.side, len(rows.tallies)
        channel, static, over_time = objective.channel(side), None, None
        solved = aligned_zeros(count, padded(channel.lanes))
        if self.warm:
            solved = channel.own(block, rows, inbox, self.guide.own_turn)
        if objective.settings.biases == "static":
            solved[:, objective.settings.rank] = 0
            static = (
                inbox.one(STATIC)
                if side == USERS
                else baseline.damped_means(objective, rows.tallies)
            )
        if objective.settings.temporal:
            channel = temporal.channel(objective, side)
            over_time = aligned_zeros(count, padded(channel.lanes))
            if self.warm:
                turn = self.guide.own_turn if side == USERS else None
                over_time = channel.own(block, rows, inbox, turn)
        means = self.regression.means(count, inbox) if self.regression else None
        supports = objective.supports(rows.tallies, self.fixed_rows)
        return Unknowns(supports, solved, means, static, over_time, np.arange(count))

    def _solve(
        self, block: int, rows: Rows, entries: Entries, unknowns: Unknowns, inbox: Inbox,
        spread: Spread,
    ) -> Iterator[Message]:  # fmt: skip
        """Fills in `unknowns`. The neighbours' vectors are freed when it ends."""
        (ratings, held_out, _), solved, added = entries, unknowns.solved, None
        neighbours = self._neighbours(block, rows, inbox, spread)
        solver, done = self._solver(neighbours, block, rows, entries, unknowns, inbox), 0
        for row, part in sorted(self._parts(rows, inbox, neighbours.width).items()):
            solver.solve(ratings.rows(done, row), unknowns[done:row], spread)
            done = row + 1
            solver.solve_split(ratings.rows(row, done), part, unknowns[row:done])
        solver.solve(ratings.rows(done, len(ratings)), unknowns[done:], spread)
        moments = self.guide.moments(solved, weighted(unknowns.supports, rows), unknowns.means)
        if unknowns.static_biases is not None:
            solved[:, self.objective.settings.rank] = unknowns.static_biases
        if isinstance(solver, temporal.UserSolver):
            assert isinstance(neighbours, temporal.BinnedItems)
            assert unknowns.over_time is not None
            if held_out is not None:
                added = temporal.effects(neighbours, held_out, unknowns.over_time, solver.diary)
            if self.last:
                yield Message(block, temporal.DIARY, solver.diary)
            else:
                yield from temporal.BIN_SUMS.emit_sums(rows, solver.bin_sums())
        errors = () if held_out is None else neighbours.held_out_error(held_out, solved, added)
        yield report(Sums(moments, solver.totals, *errors))

    def _neighbours(self, block: int, rows: Rows, inbox: Inbox, spread: Spread) -> Neighbours:
        objective, side, turn = self.objective, 1 - self.side, self.guide.fixed_turn
        vectors, over_time = objective.channel(side).receive(block, rows, inbox, turn, spread), None
        if objective.settings.temporal:
            over_time = temporal.routed_channel(side).receive(block, rows, inbox)
        return as_neighbours(objective, side, vectors, over_time)

    def _solver(
        self,
        neighbours: Neighbours,
        block: int,
        rows: Rows,
        entries: Entries,
        unknowns: Unknowns,
        inbox: Inbox,
    ) -> Solver:
        given = neighbours, self.guide, self.last or self.objective.settings.solver == "exact"
        if self.strengths is None or unknowns.over_time is None:
            return Solver(*given)
        if self.side == USERS:
            diary = self.last or entries.held_out is not None
            return temporal.UserSolver(*given, self.strengths, entries.training, diary)
        solver, sums = (
            temporal.ItemSolver(*given),
            temporal.BIN_SUMS.collect(block, rows, None, inbox),
        )
        solver.renew_bins(unknowns.over_time, sums, float(self.strengths[temporal.BIN]))
        return solver

    def _parts(self, rows: Rows, inbox: Inbox, width: int) -> dict[int, Part]:
        totals: defaultdict[int, Part] = defaultdict(lambda: Part.zero(width))
        for sender, parts in inbox.by_sender(PARTS).items():
            for row, part in zip(rows.split[sender].tolist(), parts, strict=True):
                totals[row] += part
        if self.guide.fixed_turn is not None:
            for part in totals.values():
                part.turn(self.guide.fixed_turn)
        return totals


def weighted(supports: NDArray, rows: Rows) -> NDArray:
    return supports * (rows.tallies[:, WEIGHT] > 0)


def as_neighbours(
    objective: Objective, side: int, vectors: NDArray, over_time: NDArray | None
) -> Neighbours:
    if over_time is None:
        return Neighbours(objective, vectors)
    kind = temporal.DriftingUsers if side == USERS else temporal.BinnedItems
    return kind(objective, vectors, over_time)


def send(
    objective: Objective, side: int, block: int, rows: Rows, unknowns: Unknowns, routed: bool
) -> Iterator[Message]:
    solved, over_time = unknowns.solved, unknowns.over_time
    yield from objective.channel(side).send(block, rows, solved, routed)
    if over_time is not None:
        yield from temporal.channel(objective, side).send(
            block, rows, over_time, routed and side == ITEMS
        )
        if side == USERS:
            over_time = over_time[:, objective.settings.rank, None].copy()
            yield from temporal.routed_channel(side).send(block, rows, over_time, routed)
    if routed and rows.guests:
        hosts = as_neighbours(objective, side, solved.copy(), over_time)
        for destination, guests in rows.guests.items():
            yield Message(destination, PARTS, _parts(hosts, guests))


def _parts(hosts: Neighbours, guests: Ratings) -> list[Part]:
    return [hosts.part(guests.rows(row, row + 1)) for row in range(len(guests))]
