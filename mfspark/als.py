"""The ALS estimator: from a DataFrame to a model."""

import dataclasses
import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from mfspark.blocks.chunks import Survey, pack, rescatter
from mfspark.data.interactions import Interactions
from mfspark.engines import platform
from mfspark.engines.base import Engine, Mail
from mfspark.engines.cluster import ClusterEngine
from mfspark.engines.memory import MemoryEngine
from mfspark.engines.planning import Plan, Resources, Shape, choose
from mfspark.engines.resources import survey_resources
from mfspark.errors import SettingError, SetupError
from mfspark.model import Model
from mfspark.settings import ALSSettings, Columns
from mfspark.tables import FACTOR_COLUMNS, HISTORY_COLUMNS, Counts, Info, Tables
from mfspark.training import loop
from mfspark.training.export import export
from mfspark.training.progress import announce, watch

RESTARTS = 2
_LOST_CHECKPOINT = "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND"


@dataclass(frozen=True, kw_only=True)
class ALS(ALSSettings):
    """Alternating least squares, for ratings or for implicit feedback. See docs/training.md."""

    def fit(
        self, ratings: DataFrame, validation: DataFrame | None = None, **columns: str | None
    ) -> Model:
        """Train on `ratings`, and measure each iteration on `validation`.

        Columns with unusual names are given as user_col, item_col, value_col, time_col and
        weight_col.
        """
        if self.patience and validation is None:
            raise SettingError("patience watches held-out RMSE. Give validation data too.")
        settings = ALSSettings(**dataclasses.asdict(self))  # workers need not import this module
        data = Interactions.prepare(ratings, validation, Columns(**columns), settings)
        with platform.tuned(ratings.sparkSession):
            return _fit_with_restarts(data, RESTARTS)


def _fit_with_restarts(data: Interactions, restarts: int) -> Model:
    try:
        return _fit(data)
    except Exception as error:  # its class differs between classic Spark and Connect
        if missing := re.search(r"ModuleNotFoundError: No module named '(\w+)", str(error)):
            raise SetupError(
                f"Spark's Python workers cannot import {missing[1]}. Install mfspark on every "
                "executor, and point PYSPARK_PYTHON at that Python before Spark starts."
            ) from None
        if not restarts or _LOST_CHECKPOINT not in str(error):
            raise
    announce("Executors that held both copies of a block died; starting again.")
    return _fit_with_restarts(data, restarts - 1)


def _fit(data: Interactions) -> Model:
    settings, resources = data.settings, survey_resources(data.training.sparkSession)
    guess = settings.blocks or resources.cluster_cores  # right for most data; saves a pass
    frames = {False: data.training} | ({True: data.held_out} if data.held_out else {})
    with ClusterEngine(guess) as cluster:
        chunks = cluster.ingest(
            [(frame, partial(pack, blocks=guess, held_out=flag)) for flag, frame in frames.items()]
        )
        survey: Survey = chunks.total or Survey()
        data.check(survey)
        plan = choose(Shape.of(survey, settings), survey.packed_bytes, settings, resources)
        _introduce(data, survey, plan)
        engine, chunks = _hand_over(cluster, chunks, plan, resources)

        blocks = loop.cut(engine, chunks, plan.layout, settings)
        with watch(settings.iterations, settings.progress) as observe:
            trained = loop.train(engine, blocks, settings, observe)
        users, items = export(engine, blocks, trained, *data.arrow_id_types)
    info = _describe(data, survey, plan, blocks, trained)
    return Model(_tables(data, users, items, info))


def _hand_over(
    cluster: ClusterEngine, chunks: Mail, plan: Plan, resources: Resources
) -> tuple[Engine, Mail]:
    """The planned engine, and the chunks addressed to its user blocks."""
    addressed = cluster.partitions == plan.layout.user_blocks
    readdress = partial(rescatter, plan.layout.user_blocks)
    engine: Engine = cluster
    if plan.engine == "memory":
        messages = cluster.download(chunks)
        if not addressed:
            messages = (piece for message in messages for piece in readdress(message))
        engine, moved = MemoryEngine(resources.driver_cores), MemoryEngine.post(messages)
    else:
        cluster.partitions = plan.layout.blocks
        if addressed and plan.layout.blocks == plan.layout.user_blocks:
            return cluster, chunks
        moved = cluster.forward(readdress, chunks)
    cluster.release(chunks)
    return engine, moved


def _introduce(data: Interactions, survey: Survey, plan: Plan) -> None:
    shown, layout = data.settings.progress, plan.layout
    announce(f"read {survey.ratings:,} rows ({data.description})", shown)
    if survey.skipped:
        announce(f"skipped {survey.skipped:,} rows with an empty id, value or weight", shown)
    blocks = f"{layout.user_blocks} × {layout.item_blocks} blocks"
    announce(f"{plan.engine} engine ({plan.reason}), {blocks}", shown)


def _describe(
    data: Interactions, survey: Survey, plan: Plan, blocks: loop.Cut, trained: loop.Trained
) -> Info:
    census, objective = blocks.user_census, trained.objective
    return Info(
        settings=dataclasses.asdict(data.settings),
        user_col=data.names["user"],
        item_col=data.names["item"],
        counts=Counts(
            users=census.trained,
            items=blocks.item_census.trained,
            ratings=census.ratings,
            duplicates=survey.ratings - census.ratings,
            skipped=survey.skipped,
            held_out=survey.held_out,
        ),
        mean=objective.mean,
        offset=objective.centre,
        lowest=objective.scale[0],
        highest=objective.scale[1],
        log=trained.log,
        kept_iteration=trained.kept,
        engine=plan.engine,
        user_blocks=plan.layout.user_blocks,
        item_blocks=plan.layout.item_blocks,
    )


def _tables(data: Interactions, users: Any, items: Any, info: Info) -> Tables:
    """From the exported tables, which are DataFrames or, from the memory engine, Arrow tables."""
    parts = [(users.select(FACTOR_COLUMNS), "user"), (items, "item")]
    if data.settings.keep_history:
        parts.append((users.select(HISTORY_COLUMNS), "user"))
    if info.engine == "memory":
        parts = [(platform.upload(data.training.sparkSession, rows), side) for rows, side in parts]
    users, items, *history = (data.with_original_ids(rows, side) for rows, side in parts)
    return Tables(users, items, next(iter(history), None), info)
