"""Grid or random search over blocks that are cut once."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame

from mfspark.compat import from_arrow
from mfspark.engines.holding import temporary
from mfspark.errors import InputError, SettingError, TrainingError
from mfspark.evaluation.metrics import ERRORS, RANKING, evaluate, usual_metric
from mfspark.evaluation.spaces import candidates
from mfspark.evaluation.splits import split
from mfspark.model import Model
from mfspark.settings import Columns, TrainingSettings, algorithm_of
from mfspark.training.progress import announce


@dataclass(frozen=True)
class Tuned:
    best: Any  # the estimator with the best settings, to be fitted on all the data
    score: float
    trials: DataFrame  # trial, the searched settings, metric, score, seconds, error

    @property
    def toml(self) -> str:
        """For `mfspark train --conf`: the rank, and the settings that are not defaults."""
        defaults = vars(type(self.best)()) | {"rank": None}
        changed = {
            name: value for name, value in vars(self.best).items() if value != defaults[name]
        }
        named = {"algorithm": algorithm_of(self.best)} | changed
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in named.items())


def tune(
    estimator: Any,
    ratings: DataFrame,
    space: Mapping[str, Any],
    *,
    validation: DataFrame | None = None,
    views: DataFrame | None = None,
    trials: int | None = None,
    metric: str | None = None,
    **columns: str | None,
) -> Tuned:
    """Try changes to an ALS or an SGD, such as {"rank": [16, 32], "reg": (0.01, 1.0)}.

    Without `validation`, a fifth of the pairs is held out by hash.
    """
    if not isinstance(estimator, TrainingSettings):
        raise SettingError(f"tune takes an estimator first, such as ALS(), not {estimator!r}.")
    changes = candidates(estimator, space, trials)
    metric = _checked_metric(metric, estimator.model.implicit)
    if validation is None:  # a seed apart from a default split's, whose training rows these may be
        ratings, validation = split(ratings, seed=estimator.seed ^ 0x5EED, **columns)
    tried = [replace(estimator, **own) for own in changes]
    rows: list[dict[str, Any]] = []
    with _covering(tried).prepare(ratings, validation, views, Columns(**columns)) as prepared:
        for number, (own, settings) in enumerate(zip(changes, tried, strict=True), 1):
            started, score, problem = time.perf_counter(), None, None
            try:
                with temporary():
                    model = prepared.fit(replace(settings, progress=False))
                    score = _score(model, validation, metric, columns)
            except TrainingError as error:
                problem = str(error)
            seconds = time.perf_counter() - started
            outcome = {"metric": metric, "score": score, "seconds": seconds, "error": problem}
            rows.append({"trial": number} | own | outcome)
            shown = problem or f"{metric} {score:.4f}"
            announce(f"trial {number}/{len(tried)} {own}: {shown}", estimator.progress)
    scored = [row for row in rows if row["score"] is not None]
    if not scored:
        raise TrainingError(f"No trial gave a model. {rows[-1]['error']}")
    best = (min if metric in ERRORS else max)(scored, key=lambda row: row["score"])
    table = from_arrow(ratings.sparkSession, _table(rows))
    return Tuned(tried[best["trial"] - 1], best["score"], table)


def _covering(tried: list[Any]) -> Any:
    """Settings that need at least as much memory as any of these."""
    largest = max(tried, key=lambda settings: settings.lanes)
    if any(settings.model.history_sides for settings in tried):
        return replace(largest, history="both")
    return largest


def _checked_metric(metric: str | None, implicit: bool) -> str:
    metric = metric or usual_metric(implicit)
    errors = () if implicit else ERRORS
    if metric not in errors and not re.fullmatch(rf"({'|'.join(RANKING)})@[1-9]\d*", metric):
        known = ", ".join([*errors, *(f"{name}@k" for name in RANKING)])
        raise SettingError(f"metric cannot be {metric!r}. Use one of: {known}.")
    return metric


def _score(model: Model, validation: DataFrame, metric: str, columns: dict[str, Any]) -> float:
    if metric == "rmse":  # training has measured it
        score = model.info.log[model.info.kept_iteration - 1].validation_rmse
    else:
        k, kept = int(metric.partition("@")[2] or 1), model.tables.history is not None
        options = {"ranking": metric not in ERRORS, "k": k, "exclude_seen": kept, **columns}
        score = evaluate(model, validation, baseline=False, **options)[metric]
    if score is None:
        raise InputError(f"No held-out row counts towards {metric}. Check the validation data.")
    return score


def _table(rows: list[dict[str, Any]]) -> pa.Table:
    """A setting that was tried with both numbers and words becomes text."""
    columns = {}
    for name in rows[0]:
        values = [row[name] for row in rows]
        if len({type(value) for value in values} - {type(None)}) != 1:
            values = pa.array([None if v is None else str(v) for v in values], pa.string())
        columns[name] = values
    return pa.table(columns)
