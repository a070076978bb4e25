"""The estimators: settings that can be fitted to a DataFrame."""

import re
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pyspark.sql import DataFrame

from mfspark.errors import SetupError
from mfspark.fitting import Prepared, prepare
from mfspark.model import Model
from mfspark.settings import ALSSettings, Columns, SGDSettings, TrainingSettings
from mfspark.training.progress import announce

RESTARTS = 2
_LOST_CHECKPOINT = "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND"


class Estimator(TrainingSettings):
    def fit(
        self,
        ratings: DataFrame,
        validation: DataFrame | None = None,
        *,
        views: DataFrame | None = None,
        **columns: str | None,
    ) -> Model:
        """Train on `ratings`, and measure each iteration on `validation`.

        `views` holds further pairs for the users' histories. Columns with unusual names are given
        as user_col, item_col, value_col, time_col and weight_col.
        """
        restarts = RESTARTS
        while True:
            try:
                with self.prepare(ratings, validation, views, Columns(**columns)) as prepared:
                    return prepared.fit(self)
            except Exception as error:  # its class differs between classic Spark and Connect
                _explain_missing_module(error)
                if not restarts or _LOST_CHECKPOINT not in str(error):
                    raise
            announce("Executors that held both copies of a block died; starting again.")
            restarts -= 1

    def prepare(
        self,
        ratings: DataFrame,
        validation: DataFrame | None,
        views: DataFrame | None,
        columns: Columns,
    ) -> AbstractContextManager[Prepared]:
        """Cut blocks once, for several fits that are no larger than this one."""
        return prepare(self, ratings, validation, views, columns)


@dataclass(frozen=True, kw_only=True)
class ALS(ALSSettings, Estimator):
    """Alternating least squares, for ratings or for implicit feedback. See docs/training.md."""


@dataclass(frozen=True, kw_only=True)
class SGD(SGDSettings, Estimator):
    """Stratified stochastic gradient descent, for ratings. See docs/models.md."""


def _explain_missing_module(error: Exception) -> None:
    if missing := re.search(r"ModuleNotFoundError: No module named '(\w+)", str(error)):
        raise SetupError(
            f"Spark's Python workers cannot import {missing[1]}. Install mfspark on every "
            "executor, and point PYSPARK_PYTHON at that Python before Spark starts."
        ) from None
