"""The block functions of training: solve one side's rows, and send them to the other side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import MEMBERS, RATINGS, ROWS, Rows
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors, start_vectors
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training.equations import Neighbours, Part, Solver
from mfspark.training.objective import Objective

OWN, VECTORS, PARTS = "own", "vectors", "parts"
START_NORM = 1.0


@dataclass(frozen=True)
class Sums:
    """What a half-step tells the driver, for one block or added over all."""

    gramian: NDArray | None = None
    loss: float = 0.0  # over the data, plus this side's penalty
    penalty: float = 0.0
    weight: float = 0.0  # Σ a
    held_out_squares: float = 0.0
    held_out_weight: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Sums(*(None if a is None else np.add(a, b, dtype=np.float64) for a, b in pairs))


@dataclass(frozen=True)
class HalfStep:
    objective: Objective
    gramian: NDArray | None  # of the fixed side
    fixed_rows: int
    exact: bool
    warm: bool  # whether the rows' last vectors arrive too
    last: bool = False  # nothing will be solved against the result

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        lanes = self.objective.settings.lanes
        rows: Rows = inbox.one(ROWS)
        ratings, held_out = inbox.one(RATINGS)
        solved = (
            inbox.one(OWN).padded() if self.warm else aligned_zeros(len(ratings), padded(lanes))
        )
        neighbours = Neighbours(self.objective, _receive_vectors(rows, inbox, padded(lanes)))
        strengths = self.objective.strengths(rows.tallies, self.fixed_rows)

        solver = Solver(neighbours, self.gramian, self.exact)
        done = 0
        for row, part in sorted(_receive_parts(rows, inbox, padded(lanes)).items()):
            solver.solve(ratings.rows(done, row), strengths[done:row], solved[done:row])
            done = row + 1
            solver.solve_split(ratings.rows(row, done), part, strengths[row:done], solved[row:done])
        solver.solve(ratings.rows(done, len(ratings)), strengths[done:], solved[done:])

        penalty = float(np.einsum("ij,ij->i", solved, solved).astype(np.float64) @ strengths)
        errors = neighbours.held_out_error(held_out, solved) if held_out is not None else (0, 0)
        loss, weight = solver.loss, solver.weight
        del neighbours, solver  # the largest thing that a worker holds
        yield Message(block, OWN, Vectors(solved, lanes))
        gramian = None
        if not self.last:
            gramian = _gramian(self.objective, solved)
            yield from _send(self.objective, rows, solved)
        yield report(Sums(gramian, loss, penalty, weight, *errors))


def start(objective: Objective, block: int, inbox: Inbox) -> Iterator[Message]:
    """Give a block's rows their random vectors."""
    settings, rows = objective.settings, inbox.one(ROWS)
    ids = inbox.one(MEMBERS).ids
    vectors = start_vectors(ids, settings.seed, settings.rank, settings.lanes, START_NORM)
    vectors[rows.tallies[:, WEIGHT] == 0] = 0
    yield from _send(objective, rows, vectors)
    yield report(Sums(_gramian(objective, vectors)))


def _gramian(objective: Objective, vectors: NDArray) -> NDArray | None:
    return vectors.T @ vectors if objective.gramian_weight else None


def _send(objective: Objective, rows: Rows, solved: NDArray) -> Iterator[Message]:
    for destination, route in rows.routes.items():
        yield Message(destination, VECTORS, Vectors(solved, objective.settings.lanes, route))
    if rows.guests:
        hosts = Neighbours(objective, solved.copy())
        for destination, guests in rows.guests.items():
            yield Message(destination, PARTS, _parts(hosts, guests))


def _parts(hosts: Neighbours, guests: Ratings) -> list[Part]:
    return [hosts.part(guests.rows(row, row + 1)) for row in range(len(guests))]


def _receive_vectors(rows: Rows, inbox: Inbox, width: int) -> NDArray:
    ends = dict(zip(rows.incoming, np.cumsum(list(rows.incoming.values())), strict=True))
    vectors = aligned_zeros(sum(rows.incoming.values()), width)
    for message in inbox.each(VECTORS):
        end = ends.pop(message.sender)
        message.body.copy_into(vectors[end - rows.incoming[message.sender] : end])
    if ends:
        raise LookupError(f"no vectors arrived from blocks {list(ends)}")
    return vectors


def _receive_parts(rows: Rows, inbox: Inbox, width: int) -> dict[int, Part]:
    totals: defaultdict[int, Part] = defaultdict(lambda: Part.zero(width))
    for sender, parts in inbox.by_sender(PARTS).items():
        for row, part in zip(rows.split[sender].tolist(), parts, strict=True):
            totals[row] += part
    return totals
