"""Matrix-factorization recommenders for Spark.

Names are imported on first use, so that `import mfspark` needs neither pyspark nor numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mfspark.errors import (
    GateError,
    InputError,
    MfsparkError,
    SettingError,
    SetupError,
    StoreError,
    TrainingError,
    require,
)

if TYPE_CHECKING:
    from mfspark import evaluation
    from mfspark import report as report  # needs an extra, so `import *` leaves it out
    from mfspark.data.events import weigh_events
    from mfspark.data.reading import read_interactions
    from mfspark.data.titles import with_titles
    from mfspark.estimators import ALS, SGD
    from mfspark.forgetting import forget
    from mfspark.gating import publish
    from mfspark.model import Model, load
    from mfspark.store.releases import promote, rollback, versions
    from mfspark.store.results import read_lists
    from mfspark.store.retention import prune
    from mfspark.tracking import log_to_mlflow

__version__ = "0.4.0"
__all__ = [
    "ALS",
    "SGD",
    "GateError",
    "InputError",
    "MfsparkError",
    "Model",
    "SettingError",
    "SetupError",
    "StoreError",
    "TrainingError",
    "evaluation",
    "forget",
    "load",
    "log_to_mlflow",
    "promote",
    "prune",
    "publish",
    "read_interactions",
    "read_lists",
    "rollback",
    "versions",
    "weigh_events",
    "with_titles",
]
_HOMES = {
    "ALS": "estimators",
    "SGD": "estimators",
    "Model": "model",
    "load": "model",
    "read_interactions": "data.reading",
    "weigh_events": "data.events",
    "with_titles": "data.titles",
    **dict.fromkeys(["promote", "rollback", "versions"], "store.releases"),
    "forget": "forgetting",
    "publish": "gating",
    "log_to_mlflow": "tracking",
    "prune": "store.retention",
    "read_lists": "store.results",
    "evaluation": "evaluation",
    "report": "report",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mfspark' has no attribute {name!r}")
    require("pyspark", "pandas")
    module = importlib.import_module(f"mfspark.{_HOMES[name]}")
    return module if name == _HOMES[name] else getattr(module, name)
