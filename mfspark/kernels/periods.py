"""Shrunken residual means over the periods of each row: a user's days, or an item's bins."""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import kernel


@kernel
def period_terms(
    starts: NDArray, periods: NDArray, weights: NDArray, residuals: NDArray, strength: float
) -> tuple[NDArray, float, float]:
    """Each entry's term, then Σ term² over periods and their degrees of freedom.

    The `residuals` are already weighted. A row's terms t minimise
    Σ weight·(residual − level − t)² + strength·Σ t² at the best level, and are then shifted to a
    weighted mean of zero, which leaves the level to the row's bias.
    """
    terms, slots = np.empty(len(periods), np.float32), np.full(1 << 16, -1, np.int32)
    room = min(len(periods), len(slots))
    seen, totals, sums = np.empty(room, np.uint16), np.empty(room), np.empty(room)
    squares = freedom = 0.0
    for row in range(len(starts) - 1):
        begin, end, count = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0
        for entry in range(begin, end):
            if slots[periods[entry]] < 0:
                slots[periods[entry]], seen[count] = count, periods[entry]
                totals[count] = sums[count] = 0
                count += 1
            slot = np.uint32(slots[periods[entry]])
            totals[slot] += weights[entry]
            sums[slot] += residuals[entry]
        level = trust = trust_squares = weight = shift = 0.0
        for period in range(count):
            inverse = 1 / (totals[period] + strength)
            level += sums[period] * inverse
            trust += totals[period] * inverse
            trust_squares += (totals[period] * inverse) ** 2
            weight += totals[period]
        if weight:
            freedom += trust - trust_squares / trust
            for period in range(count):
                sums[period] -= totals[period] * (level / trust)
                sums[period] /= totals[period] + strength
                squares += sums[period] ** 2
                shift += totals[period] * sums[period]
            shift /= weight
        for entry in range(begin, end):
            terms[entry] = sums[np.uint32(slots[periods[entry]])] - shift
        for period in range(count):
            slots[seen[period]] = -1
    return terms, squares, freedom


@kernel
def cells(table: NDArray, rows: NDArray, periods: NDArray) -> NDArray:
    """table[rows, periods], without NumPy's copies of the indices."""
    found = np.empty(len(rows), table.dtype)
    for entry in range(len(rows)):
        found[entry] = table[rows[entry], periods[entry]]
    return found


@kernel
def add_to_cells(table: NDArray, rows: NDArray, periods: NDArray, amounts: NDArray) -> None:
    for entry in range(len(rows)):
        table[rows[entry], periods[entry]] += amounts[entry]
