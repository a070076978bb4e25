"""The estimators: settings that can be fitted to a DataFrame."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from mfspark.data.parsing import check_frame
from mfspark.errors import SettingError
from mfspark.fitting import Prepared, prepare
from mfspark.model import Model
from mfspark.settings import ALSSettings, Columns, Resuming, SGDSettings, TrainingSettings
from mfspark.store.versions import ModelStore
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
        warm_start: Model | None = None,
        checkpoint_at: Any = None,
        checkpoint_minutes: float = Resuming.checkpoint_minutes,
        **columns: str | None,
    ) -> Model:
        """Train on `ratings`, and measure each iteration on `validation`.

        `views` holds further pairs for the users' histories. Columns with unusual names are given
        as user_col, item_col, value_col, time_col and weight_col. `warm_start` is a model to go on
        from. `checkpoint_at` is the location where the model will be saved; a fit that finds its
        own checkpoint there resumes from it.
        """
        minutes, checkpoints = (
            Resuming(checkpoint_minutes=checkpoint_minutes).checkpoint_minutes,
            None,
        )
        if warm_start is not None:
            self._check_start(warm_start)
        if checkpoint_at is not None:
            check_frame(ratings)
            store = ModelStore(ratings.sparkSession, checkpoint_at)
            store.held_format()
            checkpoints = store.checkpoints, minutes
        restarts = RESTARTS
        while True:
            try:
                with self.prepare(ratings, validation, views, Columns(**columns)) as prepared:
                    return prepared.fit(self, warm_start, checkpoints)
            except Exception as error:  # its class differs between classic Spark and Connect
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

    def _check_start(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise SettingError(
                f"warm_start cannot be {model!r}. Give a model, as mfspark.load does."
            )
        own, info = self.resolved(has_times=True).model, model.info
        for name, ours, theirs in (
            ("rank", own.rank, info.settings["rank"]),
            ("implicit", own.implicit, info.implicit),
            ("biases", own.biases != "none", info.has_biases),
        ):
            if ours != theirs:
                raise SettingError(
                    f"The model to start from has {name} {info.settings.get(name, False)!r}, not "
                    f"{getattr(own, name)!r}. Match it, or train once without a warm start."
                )


@dataclass(frozen=True, kw_only=True)
class ALS(ALSSettings, Estimator):
    """Alternating least squares, for ratings or for implicit feedback. See docs/training.md."""


@dataclass(frozen=True, kw_only=True)
class SGD(SGDSettings, Estimator):
    """Stratified stochastic gradient descent, for ratings. See docs/models.md."""
