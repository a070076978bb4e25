"""The driver's side of SGD: step sizes, penalties and the order of shifts."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, SIDES, USERS
from mfspark.engines.base import Mail, Scope
from mfspark.errors import TrainingError
from mfspark.kernels.simd import padded
from mfspark.settings import SGDSettings
from mfspark.tables import Iteration, Priors
from mfspark.training.cut import Cut, Stored
from mfspark.training.regularisation import Guide, priors_of
from mfspark.training.strata import (
    PARCELS,
    Shift,
    Start,
    stratum_topic,
    unwrap_items,
    unwrap_users,
)
from mfspark.training.trainer import State

# The automatic settings, for ratings of variance 1 and weights of mean 1.
FACTOR_STEP, BIAS_STEP = 0.05, 0.01  # at first; they fall evenly towards zero
FACTOR_BASE, FACTOR_SLOPE = 6.0, 0.036
USUAL_NOISE = 0.7  # below this training RMSE, that penalty falls with its square
START_NORM = 0.15
LIMIT = 6.0  # on a step's weight and on its weighted error, so that outliers cannot throw it
DIVERGED = 3.0  # times the error of the start
STRATA, SHIFT = "strata", "shift"


class Epochs:
    """A round is an epoch or, on Funk's schedule, all the epochs of one factor."""

    def __init__(
        self, scope: Scope, blocks: Cut, settings: SGDSettings, warm: Stored | None
    ) -> None:
        self.objective = blocks.objective(settings.model)
        self._scope, self._blocks, self._settings, self._warm = scope, blocks, settings, warm
        self._funk, self._count = settings.schedule == "funk", blocks.layout.blocks
        self.rounds = settings.rank if self._funk else settings.passes
        self._deviation = math.sqrt(self.objective.spread)
        self.learned = self._deviation  # the last training RMSE

    def start(self) -> State:
        blocks, norm = self._blocks, START_NORM * math.sqrt(self._deviation)
        start = Start(self.objective, self._count, norm, self._settings.start)
        inputs = blocks.users.only(ROWS, MEMBERS, RATINGS), blocks.items.only(PLACES)
        known = [[self._warm.known[side]] if self._warm else [] for side in SIDES]
        users = self._scope.run(start.users, *inputs, *known[USERS])
        items = self._scope.run(start.items, blocks.items.only(ROWS, MEMBERS), *known[ITEMS])
        return State(0, {STRATA: users, PARCELS[USERS]: users, PARCELS[ITEMS]: items})

    def advance(self, state: State) -> tuple[State, Iteration]:
        strata, number = state.mail[STRATA], state.number + 1
        parcels = [state.mail[topic].only(topic) for topic in PARCELS]
        for epoch in range(self._settings.passes) if self._funk else [state.number]:
            shift, totals = self._shift(epoch, state.number), np.zeros(2)
            for turn in range(self._count):
                ratings = strata.only(stratum_topic(turn))
                sent = self._scope.run(replace(shift, number=turn), *parcels, ratings)
                parcels, totals = [sent], totals + sent.total
                self._scope.keep_only(strata, sent)
            self.learned = self._checked_rmse(*totals)
        state = State(number, {STRATA: strata, **dict.fromkeys(PARCELS, sent)}, {SHIFT: shift})
        held_out = None
        if self._blocks.user_census.held_out:
            state = self._unwrapped(state, measure=True)
            squares, weight = state.mail[USERS].total
            held_out = math.sqrt(squares / weight) if weight else None
        return state, Iteration(number, float(totals.sum()), self.learned, held_out)

    def finish(self, state: State) -> State:
        return state if USERS in state.mail else self._unwrapped(state, measure=False)

    def priors(self, state: State) -> Priors:
        """The last epoch's penalty, with which a row equation has SGD's own minimum."""
        shift, settings, guides = state.notes[SHIFT], self._settings, []
        for side in SIDES:
            lanes = [*range(settings.rank), settings.rank + side][: settings.unknowns]
            base, slope = shift.bases[side, lanes], shift.slopes[side, lanes]
            guides.append(Guide(base, slope, np.ones(len(lanes)), None, None, None))
        return priors_of(guides, self.objective, None)

    def _unwrapped(self, state: State, measure: bool) -> State:
        blocks, objective = self._blocks, self.objective
        parcels = [state.mail[topic].only(topic) for topic in PARCELS]
        function = partial(unwrap_items, objective, measure)
        items = self._scope.run(function, blocks.items.only(ROWS), parcels[ITEMS])
        inputs: list[Mail] = [blocks.users.only(ROWS), parcels[USERS]]
        if measure:
            inputs += [blocks.users.only(RATINGS), items.only(*objective.channel(ITEMS).arriving)]
        users = self._scope.run(partial(unwrap_users, objective, measure), *inputs)
        return replace(state, mail=state.mail | {USERS: users, ITEMS: items})

    def _shift(self, epoch: int, factor: int) -> Shift:
        settings, weight, deviation = self._settings, self.objective.mean_weight, self._deviation
        if isinstance(rate := settings.learning_rate, str):
            rate = (1 - epoch / settings.passes) / weight
            steps = self._by_lane(rate * FACTOR_STEP / deviation, rate * BIAS_STEP)
            limits = LIMIT * weight * np.array([1, deviation])
        else:
            steps, limits = self._by_lane(rate, rate), np.full(2, np.inf)
        if self._funk:
            steps[:, : settings.rank] *= np.arange(settings.rank) == factor
        if settings.reg == "auto":
            unit = deviation * min(1, (self.learned / deviation / USUAL_NOISE) ** 2)
            slopes = self._by_lane(FACTOR_SLOPE * unit, 0)
            bases = weight * self._by_lane(FACTOR_BASE * unit, settings.damping)
        else:
            reg = self._by_lane(float(settings.reg or 0), float(settings.reg or 0))
            slopes, bases = (reg * (settings.reg_scaling == kind) for kind in ("count", "none"))
        return Shift(
            self.objective, self._count, 0, steps, slopes, bases, limits.astype(np.float32)
        )

    def _by_lane(self, factors: float, bias: float) -> NDArray:
        """For each side, zero in the lanes that are not trained."""
        rank = self._settings.rank
        lanes = np.zeros((len(SIDES), padded(rank + 2 * self.objective.has_biases)))
        lanes[:, :rank] = factors
        if self._settings.biases == "learned":
            lanes[USERS, rank + USERS] = lanes[ITEMS, rank + ITEMS] = bias
        return lanes

    def _checked_rmse(self, squares: float, penalty: float) -> float:
        rmse = math.sqrt(squares / self._blocks.user_census.weight)
        at_start = self._deviation + self._settings.rank * (self._settings.start or 0) ** 2
        if not (rmse <= DIVERGED * at_start and math.isfinite(penalty)):
            automatic = self._settings.learning_rate == "auto"
            remedy = "Lower reg" if automatic else "Lower learning_rate, or leave it at 'auto'"
            raise TrainingError(f"SGD diverged: its training RMSE reached {rmse:.3g}. {remedy}.")
        return rmse
