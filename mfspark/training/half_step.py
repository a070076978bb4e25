"""The block functions of training: solve one side's rows, and send them to the other side."""

import operator
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import MEMBERS, RATINGS, ROWS, Rows
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors, start_vectors
from mfspark.kernels.entries import copy_rows
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training.equations import Neighbours, Part, Solver, Spread
from mfspark.training.moments import ROWS_AT_ONCE, Moments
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
    threads: int  # for one block
    warm: bool  # whether the rows' last vectors arrive too
    last: bool = False  # nothing will be solved against the result

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows: Rows = inbox.one(ROWS)
        with ThreadPoolExecutor(self.threads) as pool:
            solved, sums = self._solve(block, rows, inbox, pool.map if self.threads > 1 else map)
        yield _keep(self.objective, self.side, block, rows, solved)
        if not self.last:
            yield from _send(self.objective, block, rows, solved)
        yield report(sums)

    def _solve(self, block: int, rows: Rows, inbox: Inbox, spread: Spread) -> tuple[NDArray, Sums]:
        supports = self.objective.supports(rows.tallies, self.fixed_rows)
        settings, (ratings, held_out) = self.objective.settings, inbox.one(RATINGS)
        width = padded(settings.lanes)
        solved = aligned_zeros(len(ratings), width)
        if self.warm:
            _Unpacker(self.guide.own_turn, width)(
                own_vectors(self.side, block, rows, inbox), solved
            )
        fixed = self._receive_vectors(block, rows, inbox, spread)
        parts = _receive_parts(rows, inbox, width)
        if self.guide.fixed_turn is not None:
            for part in parts.values():
                part.turn(self.guide.fixed_turn)

        neighbours = Neighbours(self.objective, fixed)
        solver = Solver(neighbours, self.guide, self.last or settings.solver == "exact")
        done = 0
        for row, part in sorted(parts.items()):
            solver.solve(ratings.rows(done, row), supports[done:row], solved[done:row], spread)
            done = row + 1
            solver.solve_split(ratings.rows(row, done), part, supports[row:done], solved[row:done])
        solver.solve(ratings.rows(done, len(ratings)), supports[done:], solved[done:], spread)
        weighted = rows.tallies[:, WEIGHT] > 0
        loss, weight = solver.totals
        errors = (0.0, 0.0) if held_out is None else neighbours.held_out_error(held_out, solved)
        return solved, Sums(self.guide.moments(solved, supports * weighted), loss, weight, *errors)

    def _receive_vectors(self, block: int, rows: Rows, inbox: Inbox, spread: Spread) -> NDArray:
        ends = dict(zip(rows.incoming, np.cumsum(list(rows.incoming.values())), strict=True))
        vectors = aligned_zeros(sum(rows.incoming.values()), padded(self.objective.settings.lanes))
        unpack = _Unpacker(self.guide.fixed_turn, vectors.shape[1])

        def arrivals() -> Iterator[Message]:
            yield from inbox.each(VECTORS)
            for twin, route in inbox.by_sender(SHARED[1 - self.side]).values():
                yield Message(block, VECTORS, replace(twin, rows=route), block)

        def place(message: Message) -> int:
            end = ends[message.sender]
            target = vectors[end - rows.incoming[message.sender] : end]
            unpack(message.body, target)
            return message.sender

        if missing := set(ends) - set(spread(place, arrivals())):
            raise LookupError(f"no vectors arrived from blocks {missing}")
        return vectors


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


class _Unpacker:
    """Copies and turns a few rows at a time, while they are in cache."""

    def __init__(self, turn: NDArray | None, width: int) -> None:
        self._turn = None
        if turn is not None:
            self._turn = np.eye(width, dtype=np.float32)
            self._turn[: len(turn), : len(turn)] = turn

    def __call__(self, vectors: Vectors, target: NDArray) -> None:
        rows = vectors.picked()
        if self._turn is None:
            return copy_rows(vectors.matrix, rows, target)
        buffer = aligned_zeros(min(len(rows), ROWS_AT_ONCE), target.shape[1])
        for first in range(0, len(rows), ROWS_AT_ONCE):
            some = rows[first : first + ROWS_AT_ONCE]
            copy_rows(vectors.matrix, some, buffer)
            np.matmul(buffer[: len(some)], self._turn, out=target[first : first + len(some)])


def _receive_parts(rows: Rows, inbox: Inbox, width: int) -> dict[int, Part]:
    totals: defaultdict[int, Part] = defaultdict(lambda: Part.zero(width))
    for sender, parts in inbox.by_sender(PARTS).items():
        for row, part in zip(rows.split[sender].tolist(), parts, strict=True):
            totals[row] += part
    return totals
