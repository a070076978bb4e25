"""Running the block functions of ALS, each with the mail that it needs."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import MEMBERS, RATINGS, ROWS, SIDES, USERS
from mfspark.engines.base import Mail, Scope
from mfspark.training import temporal
from mfspark.training.cut import Cut
from mfspark.training.half_step import PARTS, STATIC, HalfStep
from mfspark.training.history import MEANS, MOVE, WEIGHTS, Regression, best_lengths, weight_penalty
from mfspark.training.objective import Objective
from mfspark.training.starts import fix_user_biases
from mfspark.training.trainer import State


class Steps:
    def __init__(self, scope: Scope, blocks: Cut, objective: Objective) -> None:
        self._scope, self._blocks, self._objective = scope, blocks, objective
        self.threads = [max(1, scope.engine.threads // len(blocks[s].total.sizes)) for s in SIDES]

    def static_biases(self, places: Mail) -> Mail:
        users = self._blocks.users.only(ROWS, MEMBERS, RATINGS)
        return self._scope.run(partial(fix_user_biases, self._objective), users, places)

    def solve(self, step: HalfStep, state: State, *more: Mail) -> Mail:
        objective, side = self._objective, step.side
        own, other = (objective.channel(which) for which in (side, 1 - side))
        kept, arriving = [*own.kept], [*other.arriving, PARTS]
        if objective.settings.temporal:
            kept += temporal.channel(objective, side).kept
            arriving += *temporal.routed_channel(1 - side).arriving, temporal.BIN_SUMS.name
        moving = step.regression is not None and not step.regression.restoring
        kept = kept * step.warm + [MEANS] * moving
        inputs = [self._blocks[side].only(ROWS, RATINGS), *more]
        if side == USERS and STATIC in state.mail:
            inputs.append(state.mail[STATIC])
        if kept and side in state.mail:
            inputs.append(state.mail[side].only(*kept))
        return self._scope.run(step, *inputs, state.mail[1 - side].only(*arriving))

    def regress(
        self, regression: Regression, state: State, known: Mail | None
    ) -> tuple[Regression, NDArray, Mail]:
        """One step of the history weights: its lengths, their penalty's sums, the means' move.

        Given the neighbours' `known` rows, the step leads from zero to their stored weights.
        """
        side, key = regression.side, (WEIGHTS, regression.side)
        blocks = self._blocks.users.only(ROWS, RATINGS), self._blocks.items.only(ROWS)
        inputs = [blocks[1 - side], known or state.mail[side].only(*regression.gradient.arriving)]
        regression = replace(regression, restoring=known is not None)
        if not known and key in state.notes:
            regression = replace(regression, last_lengths=state.notes[key])
            inputs.append(state.mail[key].only(WEIGHTS))
        aimed = self._scope.run(regression.restore if known else regression.aim, *inputs)
        direction = aimed.only(*regression.direction.arriving)
        move = self._scope.run(regression.probe, blocks[side], direction)
        whole = np.ones(len(move.total), np.float32)
        lengths = whole if known else best_lengths(aimed.total, move.total)
        state.mail[key], state.notes[key] = aimed, lengths
        spent = weight_penalty(aimed.total, lengths)
        return replace(regression, lengths=lengths), spent, move.only(MOVE)
