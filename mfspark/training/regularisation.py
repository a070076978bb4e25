"""A row's penalty is base + support·slope, for each lane. The driver sets both from sums.

With a fixed λ, base is 0 and slope is λ. With reg="auto" they are learned by variational EM. Each
unknown then has a Gaussian posterior, whose variance is taken from its row's weight n alone, as
noise / (base + n·curvature), so that learning needs only sums and adds no traffic:

    base = noise / prior variance        slope = the neighbours' mean posterior variance
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.census import Census
from mfspark.blocks.cutting import ITEMS, SIDES, USERS
from mfspark.tables import Priors
from mfspark.training.moments import Moments, balancing_turns
from mfspark.training.objective import FLOOR, Objective


@dataclass(frozen=True)
class Guide:
    """What the driver tells one half-step's blocks."""

    base: NDArray
    slope: NDArray
    curvature: NDArray  # a neighbour's mean square in each lane
    gramian: NDArray | None  # of the fixed side, if the objective uses it
    fixed_turn: NDArray | None  # to apply to the vectors that arrive
    own_turn: NDArray | None  # and to the rows' last vectors
    noise: float | None = None

    @staticmethod
    def stored(priors: Priors, side: int, gramian: NDArray | None = None) -> "Guide":
        lanes = (np.array(rows[side]) for rows in (priors.base, priors.slope, priors.curvature))
        return Guide(next(lanes), next(lanes), next(lanes), gramian, None, None, priors.noise)

    def precisions(self, supports: NDArray) -> NDArray[np.float32]:
        """The part of each row's penalty that pulls towards its prior mean, not towards zero."""
        learned = self.noise is not None
        return (self.base if learned else supports[:, None] * self.slope).astype(np.float32)

    def moments(self, solved: NDArray, supports: NDArray, means: NDArray | None) -> Moments:
        learned, lanes = self.noise is not None, len(self.base)
        moments = Moments.of(solved, supports, lanes, learned or self.gramian is not None)
        departure = moments.gramian if learned else moments.weighted_gramian
        if means is not None:
            weights = np.sign(supports) if learned else supports
            departure = Moments.of(solved - means, weights, lanes, plain=False).weighted_gramian
        moments = replace(moments, departure=departure)
        if self.noise is None:
            return moments
        # Weights that agree to three digits share a variance, which keeps this table small.
        logs, counts = np.unique(np.log(supports[supports > 0]).round(3), return_counts=True)
        levels = np.exp(logs.astype(np.float64))
        variances = self.noise / (self.base + levels[:, None] * self.curvature)
        return replace(
            moments,
            variance=counts @ variances,
            weighted_variance=counts * levels @ variances,
            log_variance=float(counts @ np.log(variances).sum(axis=1)),
        )

    def penalty(self, moments: Moments) -> float:
        if self.noise is None:
            return float(self.slope @ np.diag(moments.departure))
        doubt = self.slope @ np.diag(moments.weighted_gramian)
        return float(self.base @ np.diag(moments.departure) + doubt)


def priors_of(guides: list[Guide], objective: Objective, strengths: NDArray | None) -> Priors:
    """From each side's last guide. Seven digits are all that float32 kernels use."""
    base, slope, curvature = (
        [[float(f"{lane:.7g}") for lane in getattr(guide, name)] for guide in guides]
        for name in ("base", "slope", "curvature")
    )
    listed = None if strengths is None else strengths.tolist()
    return Priors(base, slope, curvature, guides[USERS].noise, objective.mean_weight, listed)


class FixedPenalty:
    start_norm = 0.3

    def __init__(self, objective: Objective) -> None:
        self.moments: dict[int, Moments] = {}  # each side's latest, set by the loop
        self._objective, self._rank = objective, objective.settings.rank
        self._turns: dict[int, NDArray] = {}

    def adopt(self, priors: Priors) -> Guide | None:
        """Take over what a stored model learned. If it fits, returns its users' guide."""
        return None

    def guide(self, side: int) -> Guide:
        fixed, reg = self.moments[1 - side], self._objective.settings.reg
        curvature = np.diag(fixed.weighted_gramian) / (fixed.support or 1)
        curvature[self._rank :] = 1  # a bias's partner
        return Guide(
            base=np.zeros_like(curvature),
            slope=np.full_like(curvature, 0 if reg == "auto" else reg),
            curvature=curvature,
            gramian=fixed.gramian if self._objective.gramian_weight else None,
            fixed_turn=self._turns.get(USERS) if side == ITEMS else None,
            own_turn=self._turns.get(side),
        )

    def finish_iteration(self, squared_error: float, penalty: float) -> float:
        """Prepare the next iteration, and return this one's objective."""
        self._balance([self.moments[side].departure for side in SIDES])
        return squared_error + penalty

    def _balance(self, second_moments: list[NDArray]) -> None:
        users, items = second_moments
        turns = balancing_turns(users, items, self._rank, not self._objective.settings.nonnegative)
        self._turns = dict(zip(SIDES, turns, strict=True))
        self.moments = {side: self.moments[side].turned(self._turns[side]) for side in SIDES}


class LearnedPenalty(FixedPenalty):
    """The first iteration only leaves the random start, and teaches nothing."""

    def __init__(self, objective: Objective, users: Census, items: Census) -> None:
        super().__init__(objective)
        self._rows = {USERS: users.weighted, ITEMS: items.weighted}
        self._ratings, self._weight, self._iterations = users.ratings, users.weight, 0
        spread = objective.spread
        self._noise = spread * objective.mean_weight
        self._least_noise = FLOOR * self._noise
        variance = np.full(objective.settings.unknowns, spread / 5)
        variance[: self._rank] = 0.5 * np.sqrt(spread / self._rank)
        self._variances = {USERS: variance, ITEMS: variance}
        self.start_norm = float(np.sqrt(variance[: self._rank].sum()))

    def adopt(self, priors: Priors) -> Guide | None:
        if priors.noise is None or len(priors.base[USERS]) != len(self._variances[USERS]):
            return None
        self._noise, self._iterations = priors.noise, 2
        self._variances = {side: priors.noise / np.array(priors.base[side]) for side in SIDES}
        return Guide.stored(priors, USERS)

    def guide(self, side: int) -> Guide:
        guide = super().guide(side)
        slope = self.moments[1 - side].weighted_variance / self._weight
        slope[self._rank :] = 0
        if self._iterations < (2 if side == ITEMS else 1):  # it would be the start's variance
            slope[:] = 0
        if self._objective.settings.nonnegative:  # Gaussian doubt overstates that of a bound factor
            slope[:] = 0
        base, curvature = self._noise / self._variances[side], guide.curvature + slope
        return replace(guide, base=base, slope=slope, curvature=curvature, noise=self._noise)

    def finish_iteration(self, squared_error: float, penalty: float) -> float:
        """The objective is the variational bound, as the squared error that is as unlikely."""
        noise = max((squared_error + self._doubt()) / self._ratings, self._least_noise)
        second, complexity = [], 0.0
        for side in SIDES:
            moments, rows = self.moments[side], self._rows[side]
            second.append((moments.departure + np.diag(moments.variance)) / rows)
            complexity += rows * np.log(np.diag(second[side])).sum() - moments.log_variance
        if self._iterations:
            self._noise = noise
            self._balance(second)
            self._variances = {s: np.diag(t.T @ second[s] @ t) for s, t in self._turns.items()}
        self._iterations += 1
        return float(self._ratings * noise * np.exp(complexity / self._ratings))

    def _doubt(self) -> float:
        """What the posterior variances add to the expected squared error."""
        user, item = (self.moments[side] for side in SIDES)
        products = (
            np.diag(user.weighted_gramian) * item.weighted_variance
            + np.diag(item.weighted_gramian) * user.weighted_variance
            + user.weighted_variance * item.weighted_variance
        )
        biases = (user.weighted_variance + item.weighted_variance)[self._rank :]
        return products[: self._rank].sum() / self._weight + biases.sum()
