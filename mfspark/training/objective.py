"""What each model puts into the row equation

    (g·YᵀY + Σ a_j y_j y_jᵀ + λ_row·I) x = Σ weight_j·target_j·y_j + λ_row·m

A learned bias is one more unknown, whose partner in every y_j is the constant 1. The prior
mean m is zero unless the row has a history.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import Channel
from mfspark.blocks.ratings import LIKED, WEIGHT
from mfspark.settings import ALSSettings

FLOOR = 1e-7  # of the ratings' variance: float32 cannot tell less noise than this
_STRENGTH_OF_FEEDBACK: dict[str, Callable[[NDArray], NDArray]] = {
    "linear": np.abs,
    "log": lambda v: np.log1p(np.abs(v)),
    "binary": np.sign,
}


@dataclass(frozen=True)
class Objective:
    settings: ALSSettings
    mean: float
    scale: tuple[float, float]  # the least and the greatest rating
    mean_weight: float
    mean_square: float
    days: tuple[int, int]  # the first and the last, in a temporal model

    def channel(self, side: int) -> Channel:
        return Channel(("user vectors", "item vectors")[side], self.settings.lanes)

    @property
    def spread(self) -> float:
        """The mean square of what is to be fitted."""
        return max(self.mean_square - self.centre**2, FLOOR * self.mean_square) or 1.0

    @property
    def has_biases(self) -> bool:
        return self.settings.biases != "none"

    @property
    def centre(self) -> float:
        """What a prediction adds to the biases and the dot product."""
        return self.mean if self.has_biases else 0.0

    @property
    def gramian_weight(self) -> float:
        """g, with which every pair's score is pulled to zero."""
        return (self.settings.unobserved_weight or 1.0) if self.settings.implicit else 0.0

    def terms(self, values: NDArray, weights: NDArray) -> NDArray[np.float32]:
        """Columns a, weight and target."""
        settings = self.settings
        if not settings.implicit:
            return np.stack([weights, weights, values - np.float32(self.centre)], axis=1)
        extra = (
            settings.alpha * weights * np.abs(_STRENGTH_OF_FEEDBACK[settings.confidence](values))
        )
        # Hu, Koren and Volinsky count an observed pair once, at confidence 1 + extra.
        # Rendle adds it on top of the pull to zero.
        weight = extra + (settings.unobserved_weight is None)
        return np.stack([extra, weight, (values > 0) & (weights > 0)], axis=1).astype(np.float32)

    def supports(self, tallies: NDArray, other_rows: int) -> NDArray[np.float32]:
        """What each row's regularisation is scaled by."""
        settings = self.settings
        support = tallies[:, LIKED if settings.implicit else WEIGHT]
        if settings.reg == "auto":
            return support.copy()
        if settings.reg_scaling == "none":
            support = np.ones_like(support)
        elif settings.reg_scaling == "frequency":
            support = (support + self.gramian_weight * other_rows) ** settings.reg_exponent
        # A row without support has the solution 0 whatever its λ, as long as there is one.
        return np.where(support > 0, support, 1).astype(np.float32)

    def errors(self, scores: NDArray, offsets: NDArray | float, values: NDArray) -> NDArray:
        """Prediction less truth, for held-out ratings."""
        if self.settings.implicit:
            return scores - (values > 0)
        predictions = self.centre + offsets + scores
        if not self.has_biases:  # only a user or item with no ratings has a zero vector
            predictions = np.where(scores == 0, self.mean, predictions)
        return np.clip(predictions, *self.scale) - values
