"""The driver's side of ALS: a sweep solves the items, then the users."""

import math
from dataclasses import replace

import numpy as np

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, ROWS, SIDES, USERS
from mfspark.engines.base import Mail, Scope
from mfspark.settings import ALSSettings
from mfspark.tables import Iteration, Priors
from mfspark.training import temporal
from mfspark.training.cut import Cut, Stored
from mfspark.training.half_step import STATIC, HalfStep, Sums
from mfspark.training.history import Regression
from mfspark.training.regularisation import FixedPenalty, Guide, LearnedPenalty, priors_of
from mfspark.training.starts import Start
from mfspark.training.steps import Steps
from mfspark.training.trainer import State

NEWCOMER_NORM = 0.05  # of the usual start, so that new users barely disturb a warm one


class Sweeps:
    """A state's notes are the half-steps that made each side."""

    def __init__(
        self, scope: Scope, blocks: Cut, settings: ALSSettings, warm: Stored | None
    ) -> None:
        self.objective, self.rounds = blocks.objective(settings), settings.passes
        self._scope, self._blocks, self._settings, self._warm = scope, blocks, settings, warm
        self._steps = Steps(scope, blocks, self.objective)
        censuses = blocks.user_census, blocks.item_census
        self._rows = [census.trained for census in censuses]
        self._penalty = (
            LearnedPenalty(self.objective, *censuses)
            if settings.reg == "auto"
            else FixedPenalty(self.objective)
        )
        self._strengths = temporal.FIRST_STRENGTHS * self.objective.mean_weight

    @property
    def learned(self) -> tuple:
        return self._penalty, self._strengths

    @learned.setter
    def learned(self, learned: tuple) -> None:
        self._penalty, self._strengths = learned

    def start(self) -> State:
        blocks, warm = self._blocks, self._warm
        mail: dict[object, Mail] = {}
        if self._settings.biases == "static":
            mail[STATIC] = self._steps.static_biases(blocks.items.only(PLACES))
        start = Start(self.objective, USERS, self._penalty.start_norm, self._rows[ITEMS])
        inputs = [blocks.users.only(ROWS, MEMBERS), *mail.values()]
        if warm:
            start = replace(start, norm=NEWCOMER_NORM * start.norm, guide=self._adopt(warm.priors))
            inputs.append(warm.known[USERS])
            items = Start(self.objective, ITEMS, 0.0, self._rows[USERS])
            mail[ITEMS] = self._scope.run(
                items, blocks.items.only(ROWS, MEMBERS), warm.known[ITEMS]
            )
        started = self._scope.run(start, *inputs)
        self._penalty.moments[USERS] = started.total
        return State(0, {USERS: started, **mail})

    def advance(self, state: State) -> tuple[State, Iteration]:
        state = State(state.number + 1, dict(state.mail), dict(state.notes))
        penalties = {side: self._half_step(side, state) for side in (ITEMS, USERS)}
        sums: Sums = state.mail[USERS].total
        loss, weight = map(float, sums.totals[:2])
        squared_error = max(loss - state.notes[USERS].guide.penalty(sums.moments), 0.0)
        doubt = self._learn_strengths(state, squared_error) if self._settings.temporal else 0.0
        objective = self._penalty.finish_iteration(squared_error + doubt, sum(penalties.values()))
        every_pair = self.objective.gramian_weight * self._rows[USERS] * self._rows[ITEMS]
        rmse, held_out = math.sqrt(squared_error / (weight + every_pair)), None
        if sums.held_out_weight:
            held_out = math.sqrt(sums.held_out_squares / sums.held_out_weight)
        return state, Iteration(state.number, float(objective), rmse, held_out)

    def finish(self, state: State) -> State:
        """Users are solved exactly at the end, so after an early stop they are solved again."""
        step: HalfStep = state.notes[USERS]
        if step.last:
            return state
        regression = step.regression and Regression(self.objective, USERS, tuple(self._rows))
        guide = replace(step.guide, own_turn=None)
        step = replace(step, guide=guide, warm=True, last=True, regression=regression)
        return replace(state, mail=state.mail | {USERS: self._steps.solve(step, state)})

    def priors(self, state: State) -> Priors:
        guides = [state.notes[side].guide for side in SIDES]
        return priors_of(guides, self.objective, state.notes[USERS].strengths)

    def _adopt(self, priors: Priors | None) -> Guide | None:
        """Go on from what a stored model had learned, if this one learns the same."""
        if priors and priors.strengths:
            self._strengths = np.array(priors.strengths)
        return self._penalty.adopt(priors) if priors else None

    def _half_step(self, side: int, state: State) -> float:
        """Updates the state, and returns the solved side's penalty."""
        settings, guide = self._settings, self._penalty.guide(side)
        last = side == USERS and state.number == self.rounds
        iterative = (settings.solver == "cg" and not last) or settings.nonnegative
        warm = (state.number > 1 or self._warm is not None) and (iterative or settings.temporal)
        regression, spent, moves = None, np.zeros(()), []
        if side in settings.history_sides:
            regression = Regression(self.objective, side, tuple(self._rows))
            if state.number > 1 or self._warm:
                known = self._warm.known[1 - side] if self._warm and state.number == 1 else None
                regression = replace(regression, turn=guide.own_turn)
                regression, spent, move = self._steps.regress(regression, state, known)
                moves = [move]
        step = state.notes[side] = HalfStep(
            self.objective, side, guide, self._rows[1 - side], self._steps.threads[side], warm,
            last, regression, self._strengths if settings.temporal else None,
        )  # fmt: skip
        state.mail[side] = self._steps.solve(step, state, *moves)
        moments = state.mail[side].total.moments
        if guide.noise is None:  # a fixed λ also weighs the history weights
            moments = replace(moments, departure=moments.departure + spent)
        self._penalty.moments[side] = moments
        return guide.penalty(moments)

    def _learn_strengths(self, state: State, squared_error: float) -> float:
        """Returns what doubt about the time effects adds to the expected squared error."""
        evidence = np.add(*(state.mail[side].total.totals[2:] for side in SIDES)).reshape(-1, 2)
        noise = state.notes[USERS].guide.noise
        if state.number > 2:  # until then the residuals are mostly the random start's
            self._strengths = temporal.learned_strengths(
                self._strengths,
                evidence,
                noise or squared_error / self._blocks.user_census.ratings,
                self.objective.mean_weight,
            )
        return (noise or 0.0) * evidence[:, 1].sum()
