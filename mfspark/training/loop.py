"""One loop for every model and engine: advance, watch, stop, and keep the best."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mfspark.blocks.cutting import ITEMS, USERS
from mfspark.engines.base import Engine, Mail, Scope
from mfspark.settings import SGDSettings, TrainingSettings
from mfspark.tables import Iteration
from mfspark.training.cut import Cut, State, Trainer
from mfspark.training.epochs import Epochs
from mfspark.training.objective import Objective
from mfspark.training.progress import watch
from mfspark.training.sweeps import Sweeps


@dataclass(frozen=True)
class Trained:
    objective: Objective
    users: Mail
    items: Mail
    log: list[Iteration]
    kept: int  # the iteration whose item vectors these are


Judge = Callable[[Trained], float]  # held-out NDCG


@contextlib.contextmanager
def train(
    engine: Engine, blocks: Cut, settings: TrainingSettings, judge: Judge | None = None
) -> Iterator[Trained]:
    """The vectors are freed at the end of the `with` block."""
    scope, log = Scope(engine), list[Iteration]()
    trainer: Trainer = (
        Epochs(scope, blocks, settings)
        if isinstance(settings, SGDSettings)
        else Sweeps(scope, blocks, settings.model)
    )

    def trained(state: State) -> Trained:
        return Trained(trainer.objective, state.mail[USERS], state.mail[ITEMS], log, state.number)

    best = current = trainer.start()
    with watch(trainer.rounds, settings.progress) as observe:
        while current.number < trainer.rounds and not _should_stop(log, best.number, settings):
            started = time.perf_counter()
            current, entry = trainer.advance(current)
            ndcg = judge(trained(current)) if judge else None
            log.append(replace(entry, validation_ndcg=ndcg, seconds=time.perf_counter() - started))
            observe(log[-1])
            if not settings.patience or log[-1] is min(log, key=_held_out_loss):
                best = current
            if settings.patience:
                scope.protected = list(best.mail.values())
            scope.keep_only(*current.mail.values())
    final = trainer.finish(best)
    scope.protected = []
    scope.keep_only(final.mail[USERS], final.mail[ITEMS])
    yield trained(final)
    scope.keep_only()


def _held_out_loss(entry: Iteration) -> float:
    if entry.validation_ndcg is not None:
        return -entry.validation_ndcg
    return entry.validation_rmse or 0


def _should_stop(log: list[Iteration], kept: int, settings: TrainingSettings) -> bool:
    if settings.patience and len(log) - kept >= settings.patience:
        return True
    if not settings.tolerance or len(log) < 2:
        return False
    return abs(log[-2].objective - log[-1].objective) < settings.tolerance * log[-2].objective
