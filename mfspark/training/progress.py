"""Telling the user how training goes: a bar on a terminal, log lines elsewhere."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

from mfspark.tables import Iteration

log = logging.getLogger("mfspark")


def announce(text: str, shown: bool = True) -> None:
    """Through the program's logging if that would show it, else straight to standard error."""
    if log.isEnabledFor(logging.INFO) and log.hasHandlers():
        log.log(logging.INFO if shown else logging.DEBUG, text)
    elif shown:
        print(f"mfspark: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def watch(iterations: int, done: int, shown: bool) -> Iterator[Callable[[Iteration], None]]:
    on_terminal = shown and sys.stderr.isatty()
    with tqdm(
        total=iterations, initial=done, desc="training", unit="sweep", disable=not on_terminal
    ) as bar:

        def observe(entry: Iteration) -> None:
            figures = f"objective {entry.objective:.6g}, RMSE {entry.rmse:.4f}"
            if entry.validation_ndcg is not None:
                figures += f", held-out NDCG@10 {entry.validation_ndcg:.4f}"
            elif entry.validation_rmse is not None:
                figures += f", held-out RMSE {entry.validation_rmse:.4f}"
            bar.set_postfix_str(figures, refresh=False)
            bar.update()
            line = f"iteration {entry.iteration}/{iterations}: {figures} ({entry.seconds:.1f} s)"
            announce(line, shown and not on_terminal)

        yield observe
