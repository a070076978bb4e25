"""Damped means: the static biases, and the bias-only baseline that a model is judged against.

An item's is Σ weight·(rating − mean) / (Σ weight + damping); a user's is the same of what is left.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import Places
from mfspark.blocks.ratings import TOTAL, WEIGHT, Ratings
from mfspark.kernels.entries import row_sums, take
from mfspark.training.objective import Objective


def damped_means(objective: Objective, tallies: NDArray, explained: NDArray | float = 0) -> NDArray:
    weights = tallies[:, WEIGHT].astype(np.float64)
    damped = weights + objective.settings.damping * objective.mean_weight
    excess = tallies[:, TOTAL] - objective.mean * weights - explained
    return (excess / np.where(damped > 0, damped, 1)).astype(np.float32)


def user_means(
    objective: Objective, tallies: NDArray, whole: Ratings, places: Iterable[Places]
) -> NDArray:
    items = np.concatenate(
        [damped_means(objective, p.tallies) if p.baselines is None else p.baselines for p in places]
    )
    explained = np.empty(len(whole))
    for rows, batch in whole.batches():
        weighted = batch.values.decoded()[1] * take(items, batch.columns)
        explained[rows] = row_sums(
            batch.starts, np.arange(len(weighted), dtype=np.uint32), weighted
        )
    return damped_means(objective, tallies, explained)
