"""Sums over one side's vectors, and the change of axes that they suggest.

Turning users by T and items by T⁻ᵀ changes no score. The T that makes both sides' second moments
the same diagonal matrix minimises the penalty, which plain ALS approaches only slowly, and it
makes each row's equation nearly diagonal, so that preconditioned steps converge quickly.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import ROWS_AT_ONCE

RIDGE = 1e-6  # of the mean eigenvalue; bounds the turn where factors have died out


@dataclass(frozen=True)
class Moments:
    """The weighted sums count each row by its support: what its regularisation is scaled by."""

    support: float
    gramian: NDArray
    weighted_gramian: NDArray
    departure: NDArray  # from the prior means, weighted as in the penalty
    # Of the posteriors, where regularisation is learned.
    variance: NDArray
    weighted_variance: NDArray
    log_variance: float = 0.0

    @staticmethod
    def of(vectors: NDArray, supports: NDArray, lanes: int, plain: bool) -> "Moments":
        """The unweighted Gramian is summed only if `plain`."""
        gramian, weighted = np.zeros((2, lanes, lanes))
        for first in range(0, len(vectors), ROWS_AT_ONCE):
            rows = vectors[first : first + ROWS_AT_ONCE, :lanes]
            scaled = rows * np.sqrt(supports[first : first + ROWS_AT_ONCE, None])
            weighted += scaled.T @ scaled
            if plain:
                gramian += rows.T @ rows
        support = supports.sum(dtype=np.float64)
        return Moments(support, gramian, weighted, weighted, *np.zeros((2, lanes)))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*map(np.add, vars(self).values(), vars(other).values()))

    def turned(self, turn: NDArray) -> "Moments":
        return replace(
            self,
            gramian=turn.T @ self.gramian @ turn,
            weighted_gramian=turn.T @ self.weighted_gramian @ turn,
            departure=turn.T @ self.departure @ turn,
            variance=self.variance @ turn**2,
            weighted_variance=self.weighted_variance @ turn**2,
        )


def balancing_turns(first: NDArray, second: NDArray, rank: int, mixing: bool) -> list[NDArray]:
    """A turn for each of two sides, given their second moments. Biases stay as they are.

    Without `mixing` each factor is only scaled, which keeps its sign.
    """
    turns = [np.eye(len(first)), np.eye(len(first))]
    moments = [matrix[:rank, :rank] for matrix in (first, second)]
    if min(map(np.trace, moments)) < 1e-20:
        return turns
    if not mixing:
        squares = [np.diag(matrix) + RIDGE * np.diag(matrix).mean() for matrix in moments]
        for turn, own, other in zip(turns, squares, squares[::-1], strict=True):
            turn[:rank, :rank] = np.diag((other / own) ** 0.25)
        return turns
    roots = []
    for matrix in moments:
        values, vectors = np.linalg.eigh(matrix)
        roots.append(vectors * np.sqrt(values.clip(0) + RIDGE * values.mean()))
    left, sizes, right = np.linalg.svd(roots[0].T @ roots[1])
    factors = roots[1] @ right.T / sizes**0.5, roots[0] @ left / sizes**0.5
    # Signs are arbitrary; tying them to the old axes keeps runs comparable.
    signs = np.sign(factors[0][abs(factors[0]).argmax(axis=0), np.arange(rank)])
    for turn, part in zip(turns, factors, strict=True):
        turn[:rank, :rank] = part * signs
    return turns
