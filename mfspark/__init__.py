"""Matrix-factorization recommenders for Spark.

Names are imported on first use, so that `import mfspark` needs neither pyspark nor numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from mfspark.errors import InputError, MfsparkError, SettingError, SetupError, StoreError, require

if TYPE_CHECKING:
    from mfspark.als import ALS
    from mfspark.data.reading import read_interactions
    from mfspark.model import Model, load

__all__ = [
    "ALS",
    "InputError",
    "MfsparkError",
    "Model",
    "SettingError",
    "SetupError",
    "StoreError",
    "load",
    "read_interactions",
]
_HOMES = {"ALS": "als", "Model": "model", "load": "model", "read_interactions": "data.reading"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mfspark' has no attribute {name!r}")
    require("pyspark", "pandas")
    return getattr(importlib.import_module(f"mfspark.{_HOMES[name]}"), name)
