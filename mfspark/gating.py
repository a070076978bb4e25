"""Publishing a saved version, after judging it on held-out data beside the current one."""

import functools
import operator
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.checked import refuse_unknown
from mfspark.data.columns import column
from mfspark.data.parsing import as_id_type, type_of
from mfspark.engines.holding import hold, temporary
from mfspark.evaluation.metrics import evaluate, usual_metric
from mfspark.model import Model
from mfspark.scoring.workshop import stored_rows, with_items
from mfspark.settings import Columns, Gating
from mfspark.store import gate
from mfspark.store.ledger import Version
from mfspark.store.publishing import release
from mfspark.store.versions import ModelStore
from mfspark.tables import Tables
from mfspark.training.progress import announce

MARGINS = {"rmse": 0.02, "ndcg@10": 0.1}


def publish(
    spark: SparkSession,
    location: Any,
    version: str,
    held_out: DataFrame | None = None,
    **options: Any,
) -> str:
    """Make a saved version current if it passes the gate, and return the current version.

    `version` may be a run id. `options` are gate, max_fall and margin, and the names of columns.
    """
    refuse_unknown(options, [*Gating.names(), *Columns.names()])
    store, gating = ModelStore(spark, location), Gating.pick(options)

    def trial(tables: Tables, current: Version | None) -> list[str]:
        assert held_out is not None
        rival = None
        if current and current.info.implicit == tables.info.implicit:
            rival = Model(store.open(current))
        with temporary():
            return _shortfalls(Model(tables), rival, held_out, Columns.pick(options), gating)

    saved = store.find(ledger := store.ledger(), version)
    release(store, ledger, saved, store.open(saved), gating, None if held_out is None else trial)
    return store.find(store.ledger(), None).name


def _shortfalls(
    model: Model, current: Model | None, held_out: DataFrame, columns: Columns, gating: Gating
) -> list[str]:
    implicit, rows = model.info.implicit, hold(held_out, eager=False).frame
    metric = usual_metric(implicit)
    margin = MARGINS[metric] if gating.margin is None else gating.margin
    names = model.columns_in(rows, columns, ("user", "item"))
    chosen = vars(replace(columns, user_col=names["user"], item_col=names["item"]))

    def figures(one: Model, test: DataFrame, baseline: bool) -> dict[str, Any]:
        seen = all(other.tables.history is not None for other in (model, current or model))
        return evaluate(one, test, baseline=baseline, ranking=implicit, exclude_seen=seen, **chosen)

    def worse(ours: float | None, theirs: float | None, whose: str) -> list[str]:
        if ours is None or theirs is None:
            return [f"no held-out row counts towards {metric}"]
        announce(f"held-out {metric} {ours:.4f}, against {whose} {theirs:.4f}")
        if ours >= (1 - margin) * theirs if implicit else ours <= (1 + margin) * theirs:
            return []
        return [f"held-out {metric} is {ours:.4f}, and {whose} is {theirs:.4f} (margin {margin:g})"]

    ours = figures(model, rows, baseline=True)
    reasons = worse(ours[metric], ours["baseline"][metric], "the baseline's")
    if current is None or reasons:
        return reasons
    # On pairs that it was trained on, the current model would look far better or far worse.
    needed = model.columns_in(rows, columns, ("user", "item", "value", "weight")).values()
    rows = rows.where(
        functools.reduce(operator.and_, (column(name).isNotNull() for name in needed))
    )
    unseen = hold(_unseen(current, rows, names), eager=False).frame
    if not (count := unseen.count()):
        announce("The current model was trained on all held-out pairs, so it is not compared.")
        return []
    if count < rows.count():
        ours = figures(model, unseen, baseline=False)
    theirs = figures(current, unseen, baseline=False)
    if implicit and ours["coverage@10"] is not None:
        listed = [
            round(f["coverage@10"] * m.info.counts.items)
            for f, m in ((theirs, current), (ours, model))
        ]
        reasons = gate.fall("the items in top-10 lists", listed[0], listed[1], gating.max_fall)
    return reasons + worse(ours[metric], theirs[metric], "the current model's")


def _unseen(model: Model, rows: DataFrame, names: dict[str, str]) -> DataFrame:
    if model.tables.history is None:
        return rows
    seen = with_items(stored_rows(model.tables.history), model.tables)
    seen = seen.select(*(F.col(side).alias(f"_mfspark_{side}") for side in names))
    same = [
        as_id_type(column(name), type_of(rows, name), type_of(seen, f"_mfspark_{side}"))
        == F.col(f"_mfspark_{side}")
        for side, name in names.items()
    ]
    return rows.join(seen, same, "left_anti")
