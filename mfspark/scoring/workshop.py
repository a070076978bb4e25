"""Blocks of some users' ratings, set up beside a stored model. Fold-in and explain work in them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark import staging
from mfspark.blocks.chunks import TRAINING, Survey
from mfspark.blocks.cutting import Layout
from mfspark.blocks.stamps import SECONDS_IN_DAY
from mfspark.engines import platform
from mfspark.engines.base import Engine, Scope
from mfspark.engines.cluster import ClusterEngine
from mfspark.engines.memory import MemoryEngine
from mfspark.engines.planning import Shape, choose
from mfspark.engines.resources import survey_resources
from mfspark.errors import SettingError
from mfspark.scoring.ranking import broadcast_if_few
from mfspark.settings import ALGORITHMS, ALSSettings
from mfspark.tables import Info, Tables
from mfspark.training.cut import Cut, Stored, cut
from mfspark.training.objective import Objective

ROW_BYTES = 100  # on its way through the driver, with text ids


@dataclass(frozen=True)
class Workshop:
    scope: Scope
    blocks: Cut
    stored: Stored
    objective: Objective
    survey: Survey


def equation_settings(info: Info, action: str, engine: str = "auto") -> ALSSettings:
    if info.priors is None:
        raise SettingError(
            f"This model lacks the priors that {action} needs, as those saved before mfspark 0.3 "
            "and those imported from MLlib do. Train it again; a warm start can begin from it."
        )
    settings = ALGORITHMS[info.algorithm](**info.settings).model
    return replace(settings, solver="exact", iterations=1, engine=engine, blocks=None)


def among(rows: DataFrame, ids: DataFrame, count: int, how: str = "left_semi") -> DataFrame:
    """The rows whose `id` is one of about `count` ids, or with "left_anti" the others."""
    return rows.join(broadcast_if_few(ids, count), "id", how)


def stored_rows(history: DataFrame) -> DataFrame:
    """A history as rows of user, code, value and, if it has them, weight and time."""
    lists = {"items": "code", "values": "value", "weights": "weight", "rated_on": "time"}
    held = [name for name in lists if name in history.columns]
    rows = history.select("id", F.inline(F.arrays_zip(*held))).toDF(
        "user", *(lists[name] for name in held)
    )
    if "rated_on" in held:
        rows = rows.withColumn("time", F.col("time").cast("double") * SECONDS_IN_DAY)
    return rows


def with_items(rows: DataFrame, tables: Tables) -> DataFrame:
    """With `item`, an id, in place of `code`."""
    items = tables.item_factors.select(F.col("id").alias("item"), "code")
    return rows.join(broadcast_if_few(items, tables.info.counts.items), "code").drop("code")


@contextlib.contextmanager
def workshop(
    tables: Tables,
    frames: dict[int, DataFrame],
    size: tuple[int, int],
    settings: ALSSettings,
    check: Callable[[Survey], None],
    adding: bool = False,
) -> Iterator[Workshop]:
    """`tables` holds just the users in `frames`; `size` counts those and the rows that are new."""
    info, (users, rows), spark = tables.info, size, tables.item_factors.sparkSession
    assert info.priors is not None
    counts, resources = info.counts, survey_resources(spark)
    ratings = rows + min(counts.ratings, 2 * users * counts.ratings // max(counts.users, 1))
    shape = Shape.of(Survey(ratings, entry_bytes=8, id_bytes=36), settings)
    shape = replace(shape, users=max(users, 1), items=counts.items + 1)
    plan = choose(shape, ROW_BYTES * ratings, settings, resources)
    layout = Layout(plan.layout.user_blocks, plan.layout.item_blocks)  # no row is split
    with platform.tuned(spark), ClusterEngine(layout.blocks) as cluster:
        engine: Engine = (
            MemoryEngine(resources.driver_cores) if plan.engine == "memory" else cluster
        )
        like = frames[TRAINING]
        chunks, *offers = staging.ingest(
            engine,
            staging.packing(frames, layout.user_blocks, settings.temporal),
            staging.offering(tables.user_factors, like, "user", layout.user_blocks, False),
            staging.offering(tables.item_factors, like, "item", layout.item_blocks, info.implicit),
        )
        check(survey := chunks.total or Survey())
        blocks = cut(engine, chunks, layout, settings, adding)
        objective = replace(
            blocks.objective(settings),
            mean=info.mean,
            scale=(info.lowest, info.highest),
            mean_weight=info.priors.mean_weight,
            days=(info.first_day or 0, info.last_day or 0),
        )
        stored = Stored.matched(engine, blocks, offers, info.priors)
        yield Workshop(Scope(engine), blocks, stored, objective, survey)
