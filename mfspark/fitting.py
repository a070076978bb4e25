"""From DataFrames to blocks on an engine, and from trained blocks to a model."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark.blocks.chunks import HELD_OUT, Survey, pack, rescatter
from mfspark.data.interactions import Interactions
from mfspark.engines import platform
from mfspark.engines.base import Engine, Mail
from mfspark.engines.cluster import ClusterEngine
from mfspark.engines.memory import MemoryEngine
from mfspark.engines.planning import Plan, Resources, Shape, choose
from mfspark.engines.resources import survey_resources
from mfspark.errors import SettingError
from mfspark.evaluation.metrics import evaluate
from mfspark.model import Model
from mfspark.settings import ALGORITHMS, Columns, SGDSettings, TrainingSettings, algorithm_of
from mfspark.tables import HISTORY_COLUMNS, Counts, Info, Tables
from mfspark.training import loop
from mfspark.training.cut import Cut, cut
from mfspark.training.export import export
from mfspark.training.progress import announce

JUDGED_USERS = 20_000  # about so many decide when an implicit model stops


@contextlib.contextmanager
def prepare(
    settings: TrainingSettings,
    ratings: DataFrame,
    validation: DataFrame | None,
    views: DataFrame | None,
    columns: Columns,
) -> Iterator["Prepared"]:
    if settings.patience and validation is None:
        raise SettingError("patience watches held-out data. Give validation data too.")
    data = Interactions.prepare(ratings, validation, views, columns, settings.model)
    resolved, resources = _resolved(settings, data), survey_resources(ratings.sparkSession)
    model, guess = resolved.model, settings.blocks or resources.cluster_cores  # saves a pass
    with platform.tuned(ratings.sparkSession), ClusterEngine(guess) as cluster:
        chunks = cluster.ingest(
            [
                (frame, partial(pack, blocks=guess, kind=kind, dated=model.temporal))
                for kind, frame in data.frames.items()
            ]
        )
        survey: Survey = chunks.total or Survey()
        data.check(survey)
        plan = choose(Shape.of(survey, model), survey.packed_bytes, model, resources)
        if isinstance(resolved, SGDSettings):  # its strata need a square
            side = plan.layout.blocks
            plan = replace(plan, layout=replace(plan.layout, user_blocks=side, item_blocks=side))
        _introduce(data, survey, plan, settings.progress)
        engine, chunks = _hand_over(cluster, chunks, plan, resources)
        yield Prepared(data, survey, plan, engine, cut(engine, chunks, plan.layout, model))


@dataclass(frozen=True)
class Prepared:
    data: Interactions
    survey: Survey
    plan: Plan
    engine: Engine
    blocks: Cut

    def fit(self, settings: TrainingSettings) -> Model:
        settings = _resolved(settings, self.data)

        def ndcg(trained: loop.Trained) -> float:
            model = self._model(settings, trained)
            figures = evaluate(
                model, self._judged, exclude_seen=settings.keep_history, baseline=False,
                user_col="user", item_col="item", value_col="value",
            )  # fmt: skip
            return figures["ndcg@10"] or 0.0

        judge = ndcg if settings.patience and settings.model.implicit else None
        with loop.train(self.engine, self.blocks, settings, judge) as trained:
            return self._model(settings, trained)

    @cached_property
    def _judged(self) -> DataFrame:
        held_out = self.data.frames[HELD_OUT]
        every = max(1, held_out.select("user").distinct().count() // JUDGED_USERS)
        sample = held_out.where(F.pmod(F.hash(F.col("user").cast("string")), F.lit(every)) == 0)
        return platform.checkpoint(sample, eager=True).frame

    def _model(self, settings: TrainingSettings, trained: loop.Trained) -> Model:
        """The exported tables are DataFrames or, from the memory engine, Arrow tables."""
        data, info = self.data, self._describe(settings, trained)
        users, items = export(self.engine, self.blocks, trained, *data.arrow_id_types)
        parts = [(users.select(info.columns(users=True)), "user"), (items, "item")]
        if settings.keep_history:
            parts.append((users.select(HISTORY_COLUMNS), "user"))
        if info.engine == "memory":
            parts = [(platform.upload(data.spark, rows), side) for rows, side in parts]
        users, items, *history = (data.with_original_ids(rows, side) for rows, side in parts)
        return Model(Tables(users, items, next(iter(history), None), info))

    def _describe(self, settings: TrainingSettings, trained: loop.Trained) -> Info:
        census, objective, survey = self.blocks.user_census, trained.objective, self.survey
        names, model = self.data.names, settings.model
        return Info(
            settings=dataclasses.asdict(settings),
            user_col=names["user"],
            item_col=names["item"],
            counts=Counts(
                users=census.trained + census.only_viewing,
                items=self.blocks.item_census.trained,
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
            engine=self.plan.engine,
            user_blocks=self.plan.layout.user_blocks,
            item_blocks=self.plan.layout.item_blocks,
            algorithm=algorithm_of(settings),
            value_col=names.get("value"),
            time_col=names.get("time"),
            has_baseline=not model.implicit,
            first_day=census.first_day if model.temporal else None,
            last_day=census.last_day if model.temporal else None,
        )


def _resolved(settings: TrainingSettings, data: Interactions) -> TrainingSettings:
    """As plain settings, so that workers need not import the estimators."""
    plain = ALGORITHMS[algorithm_of(settings)](**dataclasses.asdict(settings))
    return plain.resolved(has_times="time" in data.names)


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


def _introduce(data: Interactions, survey: Survey, plan: Plan, shown: bool) -> None:
    layout = plan.layout
    announce(f"read {survey.ratings:,} rows ({data.description})", shown)
    if survey.skipped:
        announce(f"skipped {survey.skipped:,} rows with an empty id, value or weight", shown)
    blocks = f"{layout.user_blocks} × {layout.item_blocks} blocks"
    announce(f"{plan.engine} engine ({plan.reason}), {blocks}", shown)
