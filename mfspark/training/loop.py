"""Alternating least squares: one loop for every objective and engine."""

import functools
import math
import operator
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from mfspark.blocks.chunks import CHUNK
from mfspark.blocks.cutting import (
    MEMBERS,
    RATINGS,
    ROWS,
    TILE,
    Census,
    Layout,
    cut_items,
    cut_users,
)
from mfspark.engines.base import Engine, Mail
from mfspark.errors import InputError
from mfspark.settings import ALSSettings
from mfspark.tables import Iteration
from mfspark.training.half_step import OWN, PARTS, VECTORS, HalfStep, Sums, start
from mfspark.training.objective import Objective


@dataclass(frozen=True)
class Cut:
    """The ratings in blocks. Training only reads it, so it can serve several fits."""

    users: Mail
    items: Mail

    @property
    def user_census(self) -> Census:
        return total(self.users)

    @property
    def item_census(self) -> Census:
        return total(self.items)


@dataclass(frozen=True)
class Trained:
    objective: Objective
    users: Mail
    items: Mail
    log: list[Iteration]
    kept: int  # the iteration whose item vectors these are


def total(mail: Mail) -> Any:
    return functools.reduce(operator.add, mail.reports.values())


def cut(engine: Engine, chunks: Mail, layout: Layout, settings: ALSSettings) -> Cut:
    """Takes `chunks` over."""
    users = engine.run(partial(cut_users, layout, str(settings.duplicates)), chunks.only(CHUNK))
    engine.release(chunks)
    items = engine.run(cut_items, users.only(TILE))
    return Cut(engine.narrow(users.only(ROWS, RATINGS, MEMBERS)), items)


def train(
    engine: Engine, blocks: Cut, settings: ALSSettings, observe: Callable[[Iteration], None]
) -> Trained:
    census = blocks.user_census
    if not census.weight:
        raise InputError("Every row has weight 0, so there is nothing to learn. Check weight_col.")
    objective = Objective(settings, census.total / census.weight, (census.lowest, census.highest))
    user_count, item_count = census.trained, blocks.item_census.trained

    def half_step(side: Mail, fixed: Mail, previous: Mail | None, last: bool = False) -> Mail:
        exact = last or settings.solver == "exact"
        own = [] if exact or previous is None else [previous.only(OWN)]
        fixed_rows = item_count if side is blocks.users else user_count
        step = HalfStep(objective, total(fixed).gramian, fixed_rows, exact, bool(own), last)
        return engine.run(step, side.only(ROWS, RATINGS), *own, fixed.only(VECTORS, PARTS))

    log: list[Iteration] = []
    users = engine.run(partial(start, objective), blocks.users.only(ROWS, MEMBERS))
    items: Mail | None = None
    best, kept = users, 0
    pairs = objective.gramian_weight * user_count * item_count
    for number in range(1, settings.iterations + 1):
        started, old_users, old_items, old_best = time.perf_counter(), users, items, best
        items = half_step(blocks.items, old_users, old_items)
        users = half_step(
            blocks.users, items, old_users if log else None, last=number == settings.iterations
        )
        log.append(_measure(number, total(users), total(items), pairs, started))
        observe(log[-1])
        if not settings.patience or number == _best_iteration(log):
            best, kept = items, number
        for mail in {id(mail): mail for mail in (old_users, old_items, old_best)}.values():
            if mail is not None and mail is not best:
                engine.release(mail)
        if _should_stop(log, kept, settings):
            break
    if kept != settings.iterations:
        engine.release(users)
        users = half_step(blocks.users, best, None, last=True)
    return Trained(objective, users, best, log, kept)


def _measure(number: int, users: Sums, items: Sums, pairs: float, started: float) -> Iteration:
    held_out = None
    if users.held_out_weight:
        held_out = math.sqrt(users.held_out_squares / users.held_out_weight)
    return Iteration(
        iteration=number,
        objective=max(float(users.loss + items.penalty), 0.0),
        rmse=math.sqrt(max(users.loss - users.penalty, 0) / (users.weight + pairs)),
        validation_rmse=held_out,
        seconds=time.perf_counter() - started,
    )


def _best_iteration(log: list[Iteration]) -> int:
    return min(log, key=lambda entry: entry.validation_rmse or 0).iteration


def _should_stop(log: list[Iteration], kept: int, settings: ALSSettings) -> bool:
    if settings.patience and len(log) - kept >= settings.patience:
        return True
    if not settings.tolerance or len(log) < 2:
        return False
    return log[-2].objective - log[-1].objective < settings.tolerance * log[-2].objective
