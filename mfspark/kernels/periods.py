"""Shrunken residual means over the periods of each row: a user's days, or an item's bins."""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import kernel


@kernel
def period_terms(
    starts: NDArray, periods: NDArray, weights: NDArray, residuals: NDArray, strength: float
) -> tuple[NDArray, float, float]:
    """Each entry's term, then Σ term² over periods and their degrees of freedom.

    A period is a run of entries, and `residuals` are already weighted. A row's terms t minimise
    Σ weight·(residual − level − t)² + strength·Σ t² at the best level, and are then shifted to a
    weighted mean of zero, which leaves the level to the row's bias.
    """
    terms = np.empty(len(periods), np.float32)
    run_weights, run_sums = np.empty(len(periods)), np.empty(len(periods))
    squares = freedom = 0.0
    for row in range(len(starts) - 1):
        begin, end, runs = starts[row], starts[row + 1], 0
        for entry in range(begin, end):
            if entry == begin or periods[entry] != periods[entry - 1]:
                run_weights[runs] = run_sums[runs] = 0
                runs += 1
            run_weights[runs - 1] += weights[entry]
            run_sums[runs - 1] += residuals[entry]
        level = trust = trust_squares = weight = shift = 0.0
        for run in range(runs):
            inverse = 1 / (run_weights[run] + strength)
            level += run_sums[run] * inverse
            trust += run_weights[run] * inverse
            trust_squares += (run_weights[run] * inverse) ** 2
            weight += run_weights[run]
        if not weight:
            terms[begin:end] = 0
            continue
        freedom += trust - trust_squares / trust
        for run in range(runs):
            run_sums[run] -= run_weights[run] * level / trust
            run_sums[run] /= run_weights[run] + strength
            squares += run_sums[run] ** 2
            shift += run_weights[run] * run_sums[run] / weight
        run = -1
        for entry in range(begin, end):
            run += entry == begin or periods[entry] != periods[entry - 1]
            terms[entry] = run_sums[run] - shift
    return terms, squares, freedom
