"""One loop for every model and engine: advance, watch, stop, and keep the best."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from mfspark.engines.base import Engine, Scope
from mfspark.settings import SGDSettings, TrainingSettings
from mfspark.tables import Iteration, Priors
from mfspark.training.cut import Cut, Stored
from mfspark.training.epochs import Epochs
from mfspark.training.objective import Objective
from mfspark.training.progress import announce, watch
from mfspark.training.snapshots import Keeper, Snapshot
from mfspark.training.sweeps import Sweeps
from mfspark.training.trainer import State, Trainer


@dataclass(frozen=True)
class Trained:
    objective: Objective
    state: State  # its number is the iteration that was kept
    log: list[Iteration]
    priors: Priors


Judge = Callable[[Trained], float]  # held-out NDCG


@contextlib.contextmanager
def train(
    engine: Engine,
    blocks: Cut,
    settings: TrainingSettings,
    judge: Judge | None = None,
    warm: Stored | None = None,
    keeper: Keeper | None = None,
) -> Iterator[Trained]:
    """The vectors are freed at the end of the `with` block."""
    scope, log = Scope(engine), list[Iteration]()
    trainer: Trainer = (
        Epochs(scope, blocks, settings, warm)
        if isinstance(settings, SGDSettings)
        else Sweeps(scope, blocks, settings.model, warm)
    )

    def trained(state: State) -> Trained:
        return Trained(trainer.objective, state, log, trainer.priors(state))

    first = best = current = trainer.start()
    if keeper and (found := keeper.take()):
        snapshot, mail = found
        best, current = snapshot.restored(first, list(map(scope.adopt, mail)))
        log, trainer.learned = snapshot.log, snapshot.learned
        announce(f"resuming after iteration {current.number}", settings.progress)
    with watch(trainer.rounds, current.number, settings.progress) as observe:
        while current.number < trainer.rounds and not _should_stop(log, best.number, settings):
            started = time.perf_counter()
            scope.protected = list(best.mail.values()) if settings.patience else []
            current, entry = trainer.advance(current)
            ndcg = judge(trained(current)) if judge else None
            log.append(replace(entry, validation_ndcg=ndcg, seconds=time.perf_counter() - started))
            if not settings.patience or log[-1] is min(log, key=attrgetter("held_out_loss")):
                best = current
                scope.protected = []
            scope.keep_only(*current.mail.values())
            if keeper and keeper.due():
                keeper.put(*Snapshot.of(log, trainer.learned, first, best, current))
            observe(log[-1])
    final = trainer.finish(best)
    scope.protected = []
    scope.keep_only(*final.mail.values())
    yield trained(final)
    scope.keep_only()


def _should_stop(log: list[Iteration], kept: int, settings: TrainingSettings) -> bool:
    if settings.patience and len(log) - kept >= settings.patience:
        return True
    if not settings.tolerance or len(log) < 2:
        return False
    return abs(log[-2].objective - log[-1].objective) < settings.tolerance * log[-2].objective
