"""Alternating least squares: one loop for every objective and engine."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from mfspark.blocks.census import Census
from mfspark.blocks.chunks import CHUNK
from mfspark.blocks.cutting import (
    MEMBERS,
    RATINGS,
    ROWS,
    TILE,
    Layout,
    cut_items,
    cut_users,
)
from mfspark.engines.base import Engine, Mail
from mfspark.errors import InputError
from mfspark.settings import ALSSettings
from mfspark.tables import Iteration
from mfspark.training.half_step import OWN, PARTS, SHARED, VECTORS, HalfStep, Sums, start
from mfspark.training.objective import Objective
from mfspark.training.regularisation import ITEMS, USERS, FixedPenalty, LearnedPenalty


@dataclass(frozen=True)
class Cut:
    """The ratings in blocks. Training only reads it, so it can serve several fits."""

    users: Mail
    items: Mail

    @property
    def user_census(self) -> Census:
        return self.users.total

    @property
    def item_census(self) -> Census:
        return self.items.total


@dataclass(frozen=True)
class Trained:
    objective: Objective
    users: Mail
    items: Mail
    log: list[Iteration]
    kept: int  # the iteration whose item vectors these are


def cut(engine: Engine, chunks: Mail, layout: Layout, settings: ALSSettings) -> Cut:
    """Takes `chunks` over."""
    users = engine.run(partial(cut_users, layout, str(settings.duplicates)), chunks.only(CHUNK))
    engine.release(chunks)
    items = engine.run(cut_items, users.only(TILE))
    return Cut(engine.narrow(users.only(ROWS, RATINGS, MEMBERS)), items)


def train(
    engine: Engine, blocks: Cut, settings: ALSSettings, observe: Callable[[Iteration], None]
) -> Trained:
    sweeps = _Sweeps(engine, blocks, settings)
    log: list[Iteration] = []
    best = current = sweeps.start()
    for number in range(1, settings.iterations + 1):
        previous, earlier_best = current, best
        current, entry = sweeps.sweep(previous, last=number == settings.iterations)
        log.append(entry)
        observe(entry)
        if not settings.patience or number == _best_iteration(log):
            best = current
        engine.release(previous.users)
        for state in {state.number: state for state in (previous, earlier_best)}.values():
            if state.items is not None and state is not best:
                engine.release(state.items)
        if _should_stop(log, best.number, settings):
            break
    assert best.items is not None
    assert best.user_step is not None
    users = current.users
    if best.number != settings.iterations:
        engine.release(users)
        exact = replace(best.user_step, warm=False, last=True)
        users = sweeps.run(exact, best.items, None)
    return Trained(sweeps.objective, users, best.items, log, best.number)


@dataclass(frozen=True)
class _State:
    """Both sides' vectors after an iteration, and the step that made the users'."""

    number: int
    users: Mail
    items: Mail | None = None
    user_step: HalfStep | None = None


class _Sweeps:
    def __init__(self, engine: Engine, blocks: Cut, settings: ALSSettings) -> None:
        users, items = blocks.user_census, blocks.item_census
        if not users.weight:
            raise InputError(
                "Every row has weight 0, so there is nothing to learn. Check weight_col."
            )
        self.objective = Objective(
            settings, users.total / users.weight, (users.lowest, users.highest)
        )
        self._engine, self._blocks = engine, blocks
        self._rows = {USERS: users.trained, ITEMS: items.trained}
        self._threads = [max(1, engine.threads // len(side.sizes)) for side in (users, items)]
        learned = settings.reg == "auto"
        self._penalty = (
            LearnedPenalty(self.objective, users, items)
            if learned
            else FixedPenalty(self.objective)
        )

    def start(self) -> _State:
        function = partial(start, self.objective, self._penalty.start_norm, self._rows[ITEMS])
        users = self._engine.run(function, self._blocks.users.only(ROWS, MEMBERS))
        self._penalty.moments[USERS] = users.total.moments
        return _State(0, users)

    def sweep(self, state: _State, last: bool) -> tuple[_State, Iteration]:
        started = time.perf_counter()
        warm = state.number > 0 and self.objective.settings.solver == "cg"
        _, items, item_penalty = self._half_step(ITEMS, state.users, state.items, warm, False)
        step, users, user_penalty = self._half_step(
            USERS, items, state.users, warm and not last, last
        )

        sums: Sums = users.total
        squared_error = max(float(sums.loss - user_penalty), 0.0)
        objective = self._penalty.finish_iteration(squared_error, user_penalty + item_penalty)
        every_pair = self.objective.gramian_weight * self._rows[USERS] * self._rows[ITEMS]
        rmse = math.sqrt(squared_error / (sums.weight + every_pair))
        held_out = None
        if sums.held_out_weight:
            held_out = math.sqrt(sums.held_out_squares / sums.held_out_weight)
        entry = Iteration(
            state.number + 1, objective, rmse, held_out, time.perf_counter() - started
        )
        return _State(entry.iteration, users, items, step), entry

    def run(self, step: HalfStep, fixed: Mail, previous: Mail | None) -> Mail:
        ratings = self._blocks.users if step.side == USERS else self._blocks.items
        own = [previous.only(OWN, SHARED[step.side])] if previous and step.warm else []
        arriving = fixed.only(VECTORS, PARTS, SHARED[1 - step.side])
        return self._engine.run(step, ratings.only(ROWS, RATINGS), *own, arriving)

    def _half_step(
        self, side: int, fixed: Mail, previous: Mail | None, warm: bool, last: bool
    ) -> tuple[HalfStep, Mail, float]:
        """The step, what it sent, and the solved side's penalty."""
        guide = self._penalty.guide(side)
        step = HalfStep(
            self.objective, side, guide, self._rows[1 - side], self._threads[side], warm, last
        )
        solved = self.run(step, fixed, previous)
        moments = self._penalty.moments[side] = solved.total.moments
        return step, solved, guide.penalty(moments)


def _best_iteration(log: list[Iteration]) -> int:
    return min(log, key=lambda entry: entry.validation_rmse or 0).iteration


def _should_stop(log: list[Iteration], kept: int, settings: ALSSettings) -> bool:
    if settings.patience and len(log) - kept >= settings.patience:
        return True
    if not settings.tolerance or len(log) < 2:
        return False
    return log[-2].objective - log[-1].objective < settings.tolerance * log[-2].objective
