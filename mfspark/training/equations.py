"""Solving a block's row equations against the other side's vectors."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.ratings import BATCH_ENTRIES, Ratings
from mfspark.kernels import cholesky, entries
from mfspark.kernels.conjugate import conjugate_gradients
from mfspark.kernels.simd import aligned_zeros
from mfspark.training.objective import Objective
from mfspark.training.regularisation import Guide

Spread = Callable[[Callable, Iterable], Iterable]  # `map`, or the same on threads
RANK_CUTOFF = 1e-6  # eigenvalues below this share of the largest are float32 noise
STRIPE_BYTES = 4 << 20
ONE_STRIPE = 1 << 40
STRIPED_ENTRIES = 1 << 22  # in a batch, at most


@dataclass
class Part:
    """Some neighbours' share of a split row's equation."""

    matrix: NDArray[np.float64]
    right: NDArray[np.float64]
    constant: float = 0.0
    weight: float = 0.0

    def __iadd__(self, other: "Part") -> Self:
        self.matrix += other.matrix
        self.right += other.right
        self.constant += other.constant
        self.weight += other.weight
        return self

    def turn(self, turn: NDArray) -> None:
        """As if the neighbours had been turned before they were summed."""
        lanes = slice(len(turn))
        self.matrix[lanes, lanes] = turn.T @ self.matrix[lanes, lanes] @ turn
        self.right[lanes] = self.right[lanes] @ turn

    @staticmethod
    def zero(width: int) -> "Part":
        return Part(np.zeros((width, width)), np.zeros(width))


class Neighbours:
    """The fixed side's vectors, and the equations that ratings over them give."""

    def __init__(self, objective: Objective, vectors: NDArray[np.float32]) -> None:
        """Takes `vectors` over: their biases become offsets, and the constant 1 takes the lane."""
        self.objective, self.vectors = objective, vectors
        self.offsets = np.empty(0, np.float32)
        if objective.has_biases:
            self.offsets = vectors[:, objective.settings.rank].copy()
            vectors[:, objective.settings.rank] = 1
        self.width = vectors.shape[1]
        self._last_terms: tuple[NDArray | None, NDArray] = None, np.empty(0)

    def coefficients(self, ratings: Ratings) -> tuple[NDArray, NDArray, NDArray, float]:
        """Columns, a and b for each entry, and the constant part of their loss."""
        codes, values, weights = ratings.values.table()
        levels, terms = self._last_terms
        if levels is None or levels is not ratings.values.levels:
            terms = self.objective.terms(values, weights)
            self._last_terms = ratings.values.levels, terms
        columns = ratings.columns.astype(np.uint32, copy=False)
        a, b = np.empty((2, len(columns)), np.float32)
        return columns, a, b, entries.coefficients(columns, codes, terms, self.offsets, a, b)

    def part(self, row: Ratings) -> Part:
        """One row's sums, taken in float32 over stretches and in float64 across them."""
        total, buffers = Part.zero(self.width), cholesky.workspace(self.width)
        matrix, sides = buffers[:2]
        for first in range(0, len(row.columns), BATCH_ENTRIES):
            stretch = slice(first, first + BATCH_ENTRIES)
            piece = Ratings(row.starts, row.columns[stretch], row.values[stretch])
            columns, a, b, constant = self.coefficients(piece)
            matrix[:], sides[:] = 0, 0
            cholesky.accumulate(columns, a, b, self.vectors, *buffers)
            total += Part(np.triu(matrix) + np.triu(matrix, 1).T, sides[0], constant, a.sum())
        return total

    def held_out_error(self, ratings: Ratings, solved: NDArray) -> tuple[float, float]:
        """Σ weight·error² and Σ weight."""
        squares = total = 0.0
        for rows, batch in ratings.batches():
            columns = batch.columns.astype(np.uint32)
            scores = entries.scores(batch.starts, columns, solved[rows], self.vectors)
            values, weights = batch.values.decoded()
            offsets = self.offsets[columns] if len(self.offsets) else 0.0
            errors = self.objective.errors(scores, offsets, values).astype(np.float64)
            squares += float((weights * errors**2).sum())
            total += float(weights.sum(dtype=np.float64))
        return squares, total


class _Common(NamedTuple):
    """The terms that a batch's rows share, as the kernels name them."""

    shared: NDArray
    pull: NDArray
    lanes: NDArray


class Solver:
    """Solves rows in place, and adds up their loss, regularisation included."""

    def __init__(self, neighbours: Neighbours, guide: Guide, exact: bool) -> None:
        self.totals = np.zeros(2)  # the loss, and Σ a
        self._neighbours, self._exact = neighbours, exact
        self._settings, width = neighbours.objective.settings, neighbours.width
        used, gramian_weight = slice(self._settings.lanes), neighbours.objective.gramian_weight
        shared, lanes = aligned_zeros(0, width), aligned_zeros(4, width)
        lanes[0] = 1  # keeps the padding at zero
        curvature = guide.curvature + RANK_CUTOFF * guide.curvature.mean()
        lanes[0, used], lanes[1, used], lanes[3, used] = guide.base, guide.slope, curvature
        if guide.gramian is not None:
            shared = aligned_zeros(width, width)
            shared[used, used] = gramian_weight * guide.gramian
            lanes[2] = np.diag(shared)
        self._common = _Common(shared, aligned_zeros(1, width), lanes)

    def solve(self, ratings: Ratings, supports: NDArray, solved: NDArray, spread: Spread) -> None:
        stripe, size = self._stripes(ratings)

        def solve_batch(batch: tuple[slice, Ratings]) -> NDArray:
            rows, own = batch
            return self._solve(own, self._common, supports[rows], solved[rows], stripe)

        self.totals += sum(spread(solve_batch, ratings.batches(size)))

    def _stripes(self, ratings: Ratings) -> tuple[int, int]:
        """Vectors in a stripe and entries in a batch. Stripes pay where rows are long."""
        fixed = self._neighbours.vectors
        stripes = fixed.nbytes // STRIPE_BYTES
        if self._exact or stripes < 4 or len(ratings.columns) < 16 * stripes * len(ratings):
            return ONE_STRIPE, BATCH_ENTRIES
        return len(fixed) // stripes + 1, min(12 * len(fixed), STRIPED_ENTRIES)

    def solve_split(self, row: Ratings, part: Part, support: NDArray, solved: NDArray) -> None:
        """Solve one row, part of whose equation was summed elsewhere."""
        shared, lanes = self._common.shared, self._common.lanes.copy()
        lanes[2] += part.weight * lanes[3]
        shared = (part.matrix + shared if len(shared) else part.matrix).astype(np.float32)
        common = _Common(shared, part.right[None].astype(np.float32), lanes)
        self.totals += self._solve(row, common, support, solved) + np.r_[part.constant, part.weight]

    def _solve(
        self,
        batch: Ratings,
        common: _Common,
        supports: NDArray,
        solved: NDArray,
        stripe: int = ONE_STRIPE,
    ) -> NDArray:
        columns, a, b, constant = self._neighbours.coefficients(batch)
        fixed, lanes = self._neighbours.vectors, self._settings.lanes
        shared, pull, by_lane = common
        equation = batch.starts, columns, a, b, fixed, shared, pull, supports, by_lane
        if self._exact:
            cholesky.solve_rows(*equation, lanes, solved, *cholesky.workspace(fixed.shape[1]))
        energy = np.empty(len(batch))
        steps = 0 if self._exact else self._settings.cg_steps  # no step still gives the energy
        conjugate_gradients(fixed.shape[1])(*equation, steps, stripe, solved, energy)
        for row in np.flatnonzero(~np.isfinite(energy)):
            own = slice(batch.starts[row], batch.starts[row + 1])
            penalty = (by_lane[0] + supports[row] * by_lane[1])[:lanes]
            matrix = np.diag(penalty.astype(np.float64))
            if len(shared):
                matrix += shared[:lanes, :lanes]
            solved[row] = 0
            solved[row, :lanes], energy[row] = _solve_in_float64(
                matrix, pull[0, :lanes], fixed, columns[own], a[own], b[own], penalty.all()
            )
        return np.array([constant + energy.sum(), a.sum()])


def _solve_in_float64(
    matrix: NDArray,
    pull: NDArray,
    fixed: NDArray,
    columns: NDArray,
    a: NDArray,
    b: NDArray,
    regularised: bool,
) -> tuple[NDArray, float]:
    """For a row that is singular or too ill-conditioned for float32: the shortest solution."""
    right = pull.astype(np.float64)
    for first in range(0, len(columns), BATCH_ENTRIES):
        stretch = slice(first, first + BATCH_ENTRIES)
        design = fixed[columns[stretch], : len(right)].astype(np.float64)
        matrix += (design.T * a[stretch]) @ design
        right += b[stretch] @ design
    try:
        solution = np.linalg.solve(matrix, right) if regularised else None
    except np.linalg.LinAlgError:  # λ is too small to register beside the data
        solution = None
    if solution is None:
        solution = np.linalg.lstsq(matrix, right, rcond=RANK_CUTOFF)[0]
    return solution, -float(solution @ right)
