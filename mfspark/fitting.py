"""From DataFrames to blocks on an engine, and from trained blocks to a model."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark import __version__, staging
from mfspark.blocks.chunks import HELD_OUT, TRAINING, Survey, rescatter
from mfspark.blocks.cutting import SIDES
from mfspark.data.interactions import Interactions
from mfspark.engines import platform
from mfspark.engines.base import Engine, Mail
from mfspark.engines.cluster import ClusterEngine
from mfspark.engines.holding import hold, temporary
from mfspark.engines.memory import MemoryEngine
from mfspark.engines.planning import Plan, Resources, Shape, choose
from mfspark.engines.resources import survey_resources
from mfspark.engines.tasks import plain_setup_errors
from mfspark.errors import InputError, SettingError
from mfspark.evaluation.metrics import evaluate
from mfspark.model import Model
from mfspark.resuming import Checkpoints
from mfspark.settings import ALGORITHMS, Columns, SGDSettings, TrainingSettings, algorithm_of
from mfspark.store.shelves import Shelf
from mfspark.tables import Counts, Info, Tables, fingerprint
from mfspark.training import loop
from mfspark.training.cut import Cut, Stored, cut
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
    started = time.perf_counter()
    data = Interactions.prepare(ratings, validation, views, columns, settings.model)
    resolved, resources = _resolved(settings, data), survey_resources(ratings.sparkSession)
    model, guess = resolved.model, settings.blocks or resources.cluster_cores  # saves a pass
    with (
        platform.tuned(ratings.sparkSession),
        plain_setup_errors(),
        ClusterEngine(guess) as cluster,
    ):
        chunks = cluster.ingest(staging.packing(data.frames, guess, model.temporal))
        survey: Survey = chunks.total or Survey()
        data.check(survey)
        plan = choose(Shape.of(survey, model), survey.packed_bytes, model, resources)
        if isinstance(resolved, SGDSettings):  # its strata need a square
            side = plan.layout.blocks
            plan = replace(plan, layout=replace(plan.layout, user_blocks=side, item_blocks=side))
        _introduce(data, survey, plan, settings.progress)
        engine, chunks = _hand_over(cluster, chunks, plan, resources)
        read = time.perf_counter()
        blocks = cut(engine, chunks, plan.layout, model)
        seconds = {"read": read - started, "cut": time.perf_counter() - read}
        yield Prepared(data, survey, plan, engine, blocks, seconds)


def survey_input(
    settings: TrainingSettings,
    ratings: DataFrame,
    validation: DataFrame | None,
    views: DataFrame | None,
    columns: Columns,
) -> Survey:
    """Read the input as training would, and refuse what it would, but keep nothing."""
    data = Interactions.prepare(ratings, validation, views, columns, settings.model)
    with platform.tuned(ratings.sparkSession), ClusterEngine(1) as cluster:
        survey = cluster.ingest(staging.packing(data.frames, 0, settings.model.temporal)).total
    data.check(survey or Survey())
    return survey


@dataclass(frozen=True)
class Prepared:
    data: Interactions
    survey: Survey
    plan: Plan
    engine: Engine
    blocks: Cut
    seconds: dict[str, float]

    def fit(
        self,
        settings: TrainingSettings,
        warm_start: Model | None = None,
        checkpoints: tuple[Shelf, float] | None = None,
    ) -> Model:
        """`checkpoints` says where they go, and how many minutes apart."""
        started, settings, keeper = time.perf_counter(), _resolved(settings, self.data), None
        if checkpoints:
            start = warm_start and warm_start.info.to_json()
            how = fingerprint(repr(self.plan.layout), self.plan.engine, start, __version__)
            label = f"{self._fingerprint(settings)}-{how}"
            keeper = Checkpoints(
                self.data.spark, checkpoints[0], label, checkpoints[1], self.engine
            )

        def ndcg(judged: DataFrame, trained: loop.Trained) -> float:
            with temporary():
                figures = evaluate(
                    Model(self._tables(settings, trained)), judged, baseline=False,
                    exclude_seen=settings.keep_history,
                    user_col="user", item_col="item", value_col="value",
                )  # fmt: skip
            return figures["ndcg@10"] or 0.0

        by_rank = settings.patience and settings.model.implicit
        judge = partial(ndcg, self._judged()) if by_rank else None
        warm = self._matched(warm_start.tables, settings.progress) if warm_start else None
        with loop.train(self.engine, self.blocks, settings, judge, warm, keeper) as trained:
            done = time.perf_counter()
            tables = self._tables(settings, trained)
        seconds = self.seconds | {"train": done - started, "export": time.perf_counter() - done}
        return Model(replace(tables, info=replace(tables.info, seconds=seconds)))

    def _matched(self, tables: Tables, shown: bool) -> Stored:
        like, layout = self.data.frames[TRAINING], self.plan.layout
        offers = staging.ingest(
            self.engine,
            staging.offering(tables.user_factors, like, "user", layout.user_blocks, False),
            staging.offering(tables.item_factors, like, "item", layout.item_blocks, False),
        )
        stored = Stored.matched(self.engine, self.blocks, offers, tables.info.priors)
        users, items = (mail.total for mail in stored.known)
        if not users or not items:
            raise InputError(
                f"The data shares {users:,} users and {items:,} items with the model to start "
                "from. Check the id columns, or train without a warm start."
            )
        announce(f"starting from the stored vectors of {users:,} users and {items:,} items", shown)
        return stored

    def _fingerprint(self, settings: TrainingSettings) -> str:
        return fingerprint(self.survey.digest, settings.essential)

    def _judged(self) -> DataFrame:
        held_out = self.data.frames[HELD_OUT]
        every = max(1, held_out.select("user").distinct().count() // JUDGED_USERS)
        sample = held_out.where(F.pmod(F.hash(F.col("user").cast("string")), F.lit(every)) == 0)
        return hold(sample, eager=True).frame

    def _tables(self, settings: TrainingSettings, trained: loop.Trained) -> Tables:
        info = self._describe(settings, trained)
        rows = [self.blocks[side].total.trained for side in SIDES]
        exported = export(
            self.engine, self.blocks, trained.objective, trained.state, self.data.arrow_id_types,
            info.contents, rows,
        )  # fmt: skip
        return staging.as_tables(self.data, *exported, info)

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
            kept_iteration=trained.state.number,
            engine=self.plan.engine,
            user_blocks=self.plan.layout.user_blocks,
            item_blocks=self.plan.layout.item_blocks,
            algorithm=algorithm_of(settings),
            value_col=names.get("value"),
            time_col=names.get("time"),
            has_baseline=not model.implicit,
            first_day=census.first_day if model.temporal else None,
            last_day=census.last_day if model.temporal else None,
            weight_col=names.get("weight"),
            weighted=bool(census.uneven),
            priors=trained.priors,
            fingerprint=self._fingerprint(settings),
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
