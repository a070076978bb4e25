"""The driver's side of ALS: a sweep solves the items, then the users."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, SIDES, USERS
from mfspark.engines.base import Mail, Scope
from mfspark.settings import ALSSettings
from mfspark.tables import Iteration
from mfspark.training import temporal
from mfspark.training.cut import Cut, State
from mfspark.training.half_step import PARTS, STATIC, HalfStep, Sums, fix_user_biases, start
from mfspark.training.history import MEANS, MOVE, WEIGHTS, Regression, step_lengths
from mfspark.training.regularisation import FixedPenalty, LearnedPenalty


class Sweeps:
    """A state's notes are the half-steps that made each side."""

    def __init__(self, scope: Scope, blocks: Cut, settings: ALSSettings) -> None:
        self.objective, self.rounds = blocks.objective(settings), settings.passes
        self._scope, self._blocks, self._settings = scope, blocks, settings
        censuses = blocks.user_census, blocks.item_census
        self._rows = [census.trained for census in censuses]
        self._threads = [max(1, scope.engine.threads // len(census.sizes)) for census in censuses]
        self._penalty = (
            LearnedPenalty(self.objective, *censuses)
            if settings.reg == "auto"
            else FixedPenalty(self.objective)
        )
        self._strengths = temporal.FIRST_STRENGTHS * self.objective.mean_weight

    def start(self) -> State:
        users, mail = self._blocks.users, {}
        if self._settings.biases == "static":
            inputs = users.only(ROWS, MEMBERS, RATINGS), self._blocks.items.only(PLACES)
            mail[STATIC] = self._scope.run(partial(fix_user_biases, self.objective), *inputs)
        function = partial(start, self.objective, self._penalty.start_norm, self._rows[ITEMS])
        started = self._scope.run(function, users.only(ROWS, MEMBERS), *mail.values())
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
        regression = step.regression and replace(step.regression, turn=None, lengths=None)
        guide = replace(step.guide, own_turn=None)
        step = replace(step, guide=guide, warm=True, last=True, regression=regression)
        return replace(state, mail=state.mail | {USERS: self._run(step, state)})

    def _half_step(self, side: int, state: State) -> float:
        """Updates the state, and returns the solved side's penalty."""
        settings, guide = self._settings, self._penalty.guide(side)
        last = side == USERS and state.number == self.rounds
        iterative = (settings.solver == "cg" and not last) or settings.nonnegative
        warm = state.number > 1 and (iterative or settings.temporal)
        regression, spent, moves = None, np.zeros(()), []
        if side in settings.history_sides:
            regression = Regression(self.objective, side, tuple(self._rows))
            if state.number > 1:
                regression = replace(regression, turn=guide.own_turn)
                regression, spent, move = self._regress(side, regression, state)
                moves = [move.only(MOVE)]
        step = state.notes[side] = HalfStep(
            self.objective, side, guide, self._rows[1 - side], self._threads[side], warm, last,
            regression, self._strengths if settings.temporal else None,
        )  # fmt: skip
        state.mail[side] = self._run(step, state, *moves)
        moments = state.mail[side].total.moments
        if guide.noise is None:  # a fixed λ also weighs the history weights
            moments = replace(moments, departure=moments.departure + spent)
        self._penalty.moments[side] = moments
        return guide.penalty(moments)

    def _regress(
        self, side: int, regression: Regression, state: State
    ) -> tuple[Regression, NDArray, Mail]:
        """One step of the history weights: its lengths, their penalty's sums, the means' move."""
        regression = replace(regression, last_lengths=state.notes[side].regression.lengths)
        blocks = self._blocks.users.only(ROWS, RATINGS), self._blocks.items.only(ROWS)
        inputs = [blocks[1 - side], state.mail[side].only(*regression.gradient.arriving)]
        if regression.last_lengths is not None:
            inputs.append(state.mail[WEIGHTS, side].only(WEIGHTS))
        aimed = state.mail[WEIGHTS, side] = self._scope.run(regression.aim, *inputs)
        direction = aimed.only(*regression.direction.arriving)
        move = self._scope.run(regression.probe, blocks[side], direction)
        lengths, spent = step_lengths(aimed.total, move.total)
        return replace(regression, lengths=lengths), spent, move

    def _run(self, step: HalfStep, state: State, *more: Mail) -> Mail:
        side = step.side
        own, other = (self.objective.channel(which) for which in (side, 1 - side))
        kept, arriving = [*own.kept], [*other.arriving, PARTS]
        if self._settings.temporal:
            kept += temporal.channel(self.objective, side).kept
            arriving += *temporal.routed_channel(1 - side).arriving, temporal.BIN_SUMS.name
        kept = kept * step.warm + [MEANS] * (step.regression is not None)
        inputs = [self._blocks[side].only(ROWS, RATINGS), *more]
        if side == USERS and STATIC in state.mail:
            inputs.append(state.mail[STATIC])
        if kept and side in state.mail:
            inputs.append(state.mail[side].only(*kept))
        return self._scope.run(step, *inputs, state.mail[1 - side].only(*arriving))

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
