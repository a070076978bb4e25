"""The block functions of training: solve one side's rows, and send them to the other side."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import MEMBERS, RATINGS, ROWS, Rows
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors, start_vectors
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training.equations import Neighbours, Part, Solver
from mfspark.training.moments import Moments, turn_rows
from mfspark.training.objective import Objective
from mfspark.training.regularisation import USERS, Guide

VECTORS, PARTS, OWN = "vectors", "parts", "own"
# A block's own vectors also serve its twin, the other side's block with the same number, so with
# a twin they go under one of these topics, by side, together with the twin's route.
SHARED = "shared users", "shared items"


@dataclass(frozen=True)
class Sums:
    """What a half-step tells the driver, for one block or added over all."""

    moments: Moments
    loss: float = 0.0  # over the data, plus this side's penalty
    weight: float = 0.0  # Σ a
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
    warm: bool  # whether the rows' last vectors arrive too
    last: bool = False  # nothing will be solved against the result

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows: Rows = inbox.one(ROWS)
        solved, sums = self._solve(block, rows, inbox)
        yield _keep(self.objective, self.side, block, rows, solved)
        if not self.last:
            yield from _send(self.objective, block, rows, solved)
        yield report(sums)

    def _solve(self, block: int, rows: Rows, inbox: Inbox) -> tuple[NDArray, Sums]:
        supports = self.objective.supports(rows.tallies, self.fixed_rows)
        settings, (ratings, held_out) = self.objective.settings, inbox.one(RATINGS)
        width = padded(settings.lanes)
        solved = aligned_zeros(len(ratings), width)
        if self.warm:
            own_vectors(self.side, block, rows, inbox).copy_into(solved)
        fixed = _receive_vectors(1 - self.side, block, rows, inbox, width)
        parts = _receive_parts(rows, inbox, width)
        if self.guide.own_turn is not None and self.warm:
            turn_rows(solved, self.guide.own_turn)
        if self.guide.fixed_turn is not None:
            turn_rows(fixed, self.guide.fixed_turn)
            for part in parts.values():
                part.turn(self.guide.fixed_turn)

        neighbours = Neighbours(self.objective, fixed)
        solver = Solver(neighbours, self.guide, self.last or settings.solver == "exact")
        done = 0
        for row, part in sorted(parts.items()):
            solver.solve(ratings.rows(done, row), supports[done:row], solved[done:row])
            done = row + 1
            solver.solve_split(ratings.rows(row, done), part, supports[row:done], solved[row:done])
        solver.solve(ratings.rows(done, len(ratings)), supports[done:], solved[done:])
        weighted = rows.tallies[:, WEIGHT] > 0
        errors = (0.0, 0.0) if held_out is None else neighbours.held_out_error(held_out, solved)
        return solved, Sums(
            self.guide.moments(solved, supports * weighted), solver.loss, solver.weight, *errors
        )


def start(
    objective: Objective, norm: float, fixed_rows: int, block: int, inbox: Inbox
) -> Iterator[Message]:
    """Give a block's rows their random vectors."""
    settings, rows = objective.settings, inbox.one(ROWS)
    ids = inbox.one(MEMBERS).ids
    vectors = start_vectors(ids, settings.seed, settings.rank, settings.lanes, norm)
    weighted = rows.tallies[:, WEIGHT] > 0
    vectors[~weighted] = 0
    yield _keep(objective, USERS, block, rows, vectors)
    yield from _send(objective, block, rows, vectors)
    supports = objective.supports(rows.tallies, fixed_rows) * weighted
    yield report(Sums(Moments.of(vectors, supports, settings.lanes, plain=settings.implicit)))


def own_vectors(side: int, block: int, rows: Rows, inbox: Inbox) -> Vectors:
    return inbox.one(SHARED[side])[0] if block in rows.routes else inbox.one(OWN)


def _keep(objective: Objective, side: int, block: int, rows: Rows, solved: NDArray) -> Message:
    vectors = Vectors(solved, objective.settings.lanes)
    if block in rows.routes:
        return Message(block, SHARED[side], (vectors, rows.routes[block]))
    return Message(block, OWN, vectors)


def _send(objective: Objective, block: int, rows: Rows, solved: NDArray) -> Iterator[Message]:
    for destination, route in rows.routes.items():
        if destination != block:
            yield Message(destination, VECTORS, Vectors(solved, objective.settings.lanes, route))
    if rows.guests:
        hosts = Neighbours(objective, solved.copy())
        for destination, guests in rows.guests.items():
            yield Message(destination, PARTS, _parts(hosts, guests))


def _parts(hosts: Neighbours, guests: Ratings) -> list[Part]:
    return [hosts.part(guests.rows(row, row + 1)) for row in range(len(guests))]


def _receive_vectors(side: int, block: int, rows: Rows, inbox: Inbox, width: int) -> NDArray:
    ends = dict(zip(rows.incoming, np.cumsum(list(rows.incoming.values())), strict=True))
    vectors = aligned_zeros(sum(rows.incoming.values()), width)

    def place(sender: int, arrived: Vectors) -> None:
        end = ends.pop(sender)
        arrived.copy_into(vectors[end - rows.incoming[sender] : end])

    for message in inbox.each(VECTORS):
        place(message.sender, message.body)
    for twin, route in inbox.by_sender(SHARED[side]).values():
        place(block, replace(twin, rows=route))
    if ends:
        raise LookupError(f"no vectors arrived from blocks {list(ends)}")
    return vectors


def _receive_parts(rows: Rows, inbox: Inbox, width: int) -> dict[int, Part]:
    totals: defaultdict[int, Part] = defaultdict(lambda: Part.zero(width))
    for sender, parts in inbox.by_sender(PARTS).items():
        for row, part in zip(rows.split[sender].tolist(), parts, strict=True):
            totals[row] += part
    return totals
