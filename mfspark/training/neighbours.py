"""The fixed side's vectors, and the terms that ratings over them put into row equations."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.ratings import BATCH_ENTRIES, Ratings
from mfspark.kernels import cholesky, entries
from mfspark.kernels.products import products
from mfspark.training.objective import Objective


class Terms(NamedTuple):
    """Some rows' Σ a y yᵀ and Σ b y, not yet summed, with y = fixed[column]."""

    starts: NDArray
    columns: NDArray
    a: NDArray
    b: NDArray
    fixed: NDArray
    constant: float  # the part of the loss that no vector changes

    def scores(self, solved: NDArray) -> NDArray:
        return products(solved.shape[1]).scores(self.starts, self.columns, solved, self.fixed)

    def less(self, offsets: NDArray) -> "Terms":
        """For ratings: with these taken from the targets."""
        b, change = entries.shifted(self.a, self.b, offsets)
        return self._replace(b=b, constant=self.constant + change)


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
        self.matrix[lanes] = turn.T @ self.matrix[lanes]
        self.matrix[:, lanes] = self.matrix[:, lanes] @ turn
        self.right[lanes] = self.right[lanes] @ turn

    def pin(self, lane: int, value: float) -> None:
        """Move a lane whose value is known to the right side."""
        self.constant += value * (value * self.matrix[lane, lane] - 2 * self.right[lane])
        self.right -= value * self.matrix[lane]

    @staticmethod
    def zero(width: int) -> "Part":
        return Part(np.zeros((width, width)), np.zeros(width))


class Neighbours:
    def __init__(self, objective: Objective, vectors: NDArray[np.float32]) -> None:
        """Takes `vectors` over: their biases become offsets, and the constant 1 takes the lane."""
        self.objective, self.vectors = objective, vectors
        self.offsets = np.empty(0, np.float32)
        if objective.has_biases:
            self.offsets = vectors[:, objective.settings.rank].copy()
            vectors[:, objective.settings.rank] = 1
        self.width = vectors.shape[1]
        self._last_table: tuple[NDArray | None, NDArray] = None, np.empty(0)

    def terms(self, ratings: Ratings) -> Terms:
        codes, values, weights = ratings.values.table()
        levels, table = self._last_table
        if levels is None or levels is not ratings.values.levels:
            table = self.objective.terms(values, weights)
            self._last_table = ratings.values.levels, table
        columns = ratings.columns.astype(np.uint32, copy=False)
        a, b = np.empty((2, len(columns)), np.float32)
        constant = entries.coefficients(columns, codes, table, self.offsets, a, b)
        return Terms(ratings.starts, columns, a, b, self.vectors, constant)

    def part(self, row: Ratings) -> Part:
        """One row's sums, taken in float32 over stretches and in float64 across them."""
        total, buffers = Part.zero(self.width), cholesky.workspace(self.width)
        matrix, sides = buffers[:2]
        for first in range(0, len(row.columns), BATCH_ENTRIES):
            stretch = slice(first, first + BATCH_ENTRIES)
            piece = Ratings(row.starts, row.columns[stretch], row.values[stretch])
            _, columns, a, b, fixed, constant = self.terms(piece)
            matrix[:], sides[:] = 0, 0
            cholesky.accumulate(columns, a, b, fixed, *buffers)
            total += Part(np.triu(matrix) + np.triu(matrix, 1).T, sides[0], constant, a.sum())
        return total

    def held_out_error(
        self, ratings: Ratings, solved: NDArray, added: NDArray | None = None
    ) -> tuple[float, float]:
        """Σ weight·error² and Σ weight. `added` joins each entry's score."""
        squares = total = 0.0
        for rows, batch in ratings.batches():
            columns = batch.columns.astype(np.uint32)
            scores = products(solved.shape[1]).scores(
                batch.starts, columns, solved[rows], self.vectors
            )
            if added is not None:
                scores += added[ratings.starts[rows.start] : ratings.starts[rows.stop]]
            values, weights = batch.values.decoded()
            offsets = self.offsets[columns] if len(self.offsets) else 0.0
            errors = self.objective.errors(scores, offsets, values).astype(np.float64)
            squares += float((weights * errors**2).sum())
            total += float(weights.sum(dtype=np.float64))
        return squares, total
