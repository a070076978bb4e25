"""Logging a training to MLflow."""

import importlib.util
import math
import time
from collections.abc import Mapping
from typing import Any

from mfspark.data.locations import as_text
from mfspark.errors import SetupError
from mfspark.model import Model

CURVES = "objective", "rmse", "validation_rmse", "validation_ndcg", "seconds"


def require_mlflow() -> None:
    if importlib.util.find_spec("mlflow") is None:
        raise SetupError(
            "MLflow is not installed. Run  pip install mlflow-skinny , or log nothing."
        )


def log_to_mlflow(
    model: Model,
    location: Any = None,
    version: str | None = None,
    figures: Mapping[str, Any] | None = None,
) -> str:
    """Log settings, counts, curves, any figures from `evaluate`, and where the model is saved.

    They go to the active run, or else to a new one. Returns its id. No rows or vectors are sent.
    """
    require_mlflow()
    import mlflow
    from mlflow.entities import Metric, Param, RunTag

    info, now, figures = model.info, int(1000 * time.time()), figures or {}
    numbers = [(name, getattr(e, name), e.iteration) for e in info.log for name in CURVES]
    numbers += [(name, count, 0) for name, count in vars(info.counts).items()]
    for prefix, own in ("test_", figures), ("baseline_", figures.get("baseline", {})):
        numbers += [(prefix + name.replace("@", "_at_"), value, 0) for name, value in own.items()]
    metrics = [
        Metric(name, value, now, step)
        for name, value, step in numbers
        if isinstance(value, int | float) and math.isfinite(value)
    ]
    settings = {"algorithm": info.algorithm} | info.settings
    place = {"location": location and as_text(location), "version": version or model.version}
    tags = [RunTag(f"mfspark.{name}", value) for name, value in place.items() if value]
    active = mlflow.active_run()
    run_id = (active or mlflow.start_run()).info.run_id
    try:
        params = [Param(name, str(value)) for name, value in settings.items()]
        mlflow.MlflowClient().log_batch(run_id, metrics, params, tags)
    finally:
        if not active:
            mlflow.end_run()
    return run_id
