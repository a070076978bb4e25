"""Fold-in: solving some users, and the items that are new, against a stored model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, ROWS, USERS, Places
from mfspark.blocks.known import KNOWN
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import COUNT
from mfspark.engines.base import Mail, Scope
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.tables import BINS, Counts
from mfspark.training import baseline
from mfspark.training.cut import Cut, Stored
from mfspark.training.equations import Unknowns
from mfspark.training.export import CODES
from mfspark.training.half_step import STATIC, HalfStep, send
from mfspark.training.history import Regression
from mfspark.training.objective import Objective
from mfspark.training.regularisation import Guide
from mfspark.training.starts import Start, restore
from mfspark.training.steps import Steps
from mfspark.training.trainer import State

TEMPORAL_PASSES = 10  # a pass solves a user's vector, drift and day terms in turn


@dataclass(frozen=True)
class Catalogue:
    """Sends the stored items out. Others keep the vectors that they were just given, or zeros."""

    objective: Objective
    solved: bool = False

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        """Reports each block's count of new items or, once they are solved, their Gramian."""
        objective, rows, known = self.objective, inbox.one(ROWS), inbox.one(KNOWN)
        count, rank, bins = len(rows.tallies), objective.settings.rank, None
        vectors = aligned_zeros(count, padded(objective.settings.lanes))
        if self.solved:
            vectors = objective.channel(ITEMS).own(block, rows, inbox)
        if objective.settings.temporal:
            bins = aligned_zeros(count, padded(BINS))
        restore(objective, ITEMS, known, vectors, bins)
        new = vectors[known.others(count) & (rows.tallies[:, COUNT] > 0), :rank].astype(np.float64)
        yield report(new.T @ new if self.solved else ((block, len(new)),))
        unknowns = Unknowns(np.empty(0), vectors, over_time=bins)
        yield from send(objective, ITEMS, block, rows, unknowns, routed=True)


@dataclass(frozen=True)
class Numbering:
    """Tells user blocks their items' codes and baselines in the stored model. No row is split."""

    objective: Objective
    first_codes: dict[int, int]  # of each block's new items

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows, known = inbox.one(ROWS), inbox.one(KNOWN)
        new = known.others(len(rows.tallies)) & (rows.tallies[:, COUNT] > 0)
        codes = np.where(new, self.first_codes[block] + np.cumsum(new) - 1, -1).astype(np.int32)
        yield Message(block, CODES, codes.copy())
        baselines = baseline.damped_means(self.objective, rows.tallies)
        known.fill("code", codes)
        known.fill("baseline", baselines)
        for home, route in rows.routes.items():
            yield Message(home, PLACES, Places(codes[route], rows.tallies[route], baselines[route]))


def routed_items(
    scope: Scope, blocks: Cut, objective: Objective, stored: Stored
) -> dict[Any, Mail]:
    """The stored ITEMS and their PLACES, for the user blocks. The total counts the new items."""
    inputs = blocks.items.only(ROWS), stored.known[ITEMS]
    items = scope.run(Catalogue(objective), *inputs)
    sizes = dict(sorted(items.total))
    firsts = accumulate(sizes.values(), initial=stored.items.next_code)
    places = scope.run(Numbering(objective, dict(zip(sizes, firsts, strict=False))), *inputs)
    return {ITEMS: replace(items, total=sum(sizes.values())), PLACES: places}


class Folding:
    """`counts` are the stored model's. The objective's solver must be the exact one."""

    def __init__(
        self, scope: Scope, blocks: Cut, objective: Objective, stored: Stored, counts: Counts
    ) -> None:
        assert stored.priors is not None
        self._scope, self._blocks, self._objective, self._stored = scope, blocks, objective, stored
        self._steps, self._priors = Steps(scope, blocks, objective), stored.priors
        self.state = State(0, routed_items(scope, blocks, objective, stored))
        self.new_items, census = self.state.mail[ITEMS].total, blocks.user_census
        users = counts.users + census.trained + census.only_viewing - stored.known[USERS].total
        self.rows = users, counts.items + self.new_items

    def run(self, user_gramian: Callable[[], NDArray]) -> State:
        """The Gramian of all stored users is asked for only if an implicit model has new items."""
        objective, mail, gramian = self._objective, self.state.mail, self._stored.items.gramian
        if objective.settings.biases == "static":
            mail[STATIC] = self._steps.static_biases(mail[PLACES].only(PLACES))
        users = self._blocks.users.only(ROWS, MEMBERS), self._stored.known[USERS]
        mail[USERS] = self._scope.run(Start(objective, USERS, 0.0, self.rows[ITEMS]), *users)
        if self.new_items:
            before = mail[USERS].total.gramian
            self._solve(USERS, gramian, last=False)
            moved = mail[USERS].total.moments.gramian - before
            self._solve(ITEMS, user_gramian() + moved if objective.gramian_weight else None, True)
            own = mail[ITEMS].only(*objective.channel(ITEMS).kept)
            items = self._blocks.items.only(ROWS), self._stored.known[ITEMS]
            mail[ITEMS] = self._scope.run(Catalogue(objective, solved=True), *items, own)
            gramian = gramian + mail[ITEMS].total
        elif ITEMS in objective.settings.history_sides:  # the export needs the users' weights
            self._steps.regress(Regression(objective, ITEMS, self.rows), self.state, users[1])
        self._solve(USERS, gramian, last=True)
        return self.state

    def _solve(self, side: int, gramian: NDArray | None, last: bool) -> None:
        objective, state, regression, moves = self._objective, self.state, None, []
        if side in objective.settings.history_sides:
            regression, _, move = self._steps.regress(
                Regression(objective, side, self.rows), state, self._stored.known[1 - side]
            )
            moves = [move]
        guide = Guide.stored(self._priors, side, gramian if objective.gramian_weight else None)
        strengths = np.array(self._priors.strengths) if objective.settings.temporal else None
        step = HalfStep(
            objective, side, guide, self.rows[1 - side], self._steps.threads[side],
            warm=True, regression=regression, strengths=strengths,
        )  # fmt: skip
        passes = TEMPORAL_PASSES if objective.settings.temporal and side == USERS else 1
        for left in reversed(range(passes)):
            state.mail[side] = self._steps.solve(
                replace(step, last=last and not left), state, *moves
            )
            self._scope.keep_only(*state.mail.values(), *moves)
