"""Errors and ranking figures on held-out rows, each beside a baseline's."""

import math
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from mfspark.checked import refuse_unknown
from mfspark.data.columns import missing_column
from mfspark.data.parsing import common_id_type, type_of, typed
from mfspark.engines import platform
from mfspark.errors import InputError
from mfspark.model import Model
from mfspark.scoring.cells import BASELINE
from mfspark.settings import Columns, Judging

Figures = dict[str, Any]
ERRORS = "rmse", "mae"
RANKING = "precision", "recall", "ndcg", "map", "mrr", "hit_rate", "coverage"


def evaluate(
    model: Model, test: DataFrame, *, baseline: bool = True, ranking: bool = True, **options: Any
) -> Figures:
    """Figures by name, with the baseline's under "baseline"; docs/evaluation.md defines them.

    `options` are k, relevant_from and exclude_seen, and the names of columns.
    """
    refuse_unknown(options, [*Judging.names(), *Columns.names()])
    how, rows = Judging.pick(options), _rows(model, test, Columns.pick(options))
    held = [platform.checkpoint(rows, eager=False)]  # read once, so that all figures agree
    try:
        rows = held[0].frame
        complete = rows.dropna(subset=["user", "item", "value"])
        ours, theirs, counts = _errors(model, rows, baseline)
        if ranking:
            held.append(platform.checkpoint(_relevant(model, complete, how), eager=False))
            truth = held[1].frame
            lists = model.lists_to_judge(how.k, truth.select("user"), how.exclude_seen, baseline)
            ranked, popular, user_counts = _ranking(model, lists, truth, how.k)
            ours, theirs, counts = ours | ranked, theirs | popular, counts | user_counts
    finally:
        for checkpoint in held:
            checkpoint.free()
    return ours | ({"baseline": theirs} if baseline else {}) | counts


def _rows(model: Model, test: DataFrame, columns: Columns) -> DataFrame:
    """user, item, value and, for a temporal model, any time. Blank ids become null."""
    names = model.columns_in(
        test, columns, ["user", "item", "value"] + ["time"] * model.info.temporal
    )
    if "value" not in names and not model.info.implicit:
        raise missing_column(test.columns, "value")
    fields = {"value": F.lit(1.0)} | typed(test, names, columns.time_format)
    for role, known in ("user", model.tables.user_factors), ("item", model.tables.item_factors):
        kind = common_id_type(type_of(test, names[role]), type_of(known, "id"))
        fields[role] = fields[role].cast(kind)
        if type_of(test, names[role]).typeName() == "string":
            fields[role] = F.when(F.trim(fields[role]) != "", fields[role])
    return test.select(*(field.alias(role) for role, field in fields.items()))


def _errors(model: Model, rows: DataFrame, baseline: bool) -> tuple[Figures, Figures, Figures]:
    """The model's, the baseline's, and counts of rows."""
    names: dict[str, Any] = {"user_col": "user", "item_col": "item"}
    scored = model.predict(rows, **names, time_col="time" if "time" in rows.columns else "")
    predictions = [] if model.info.implicit else ["prediction"]
    if predictions and baseline:
        scored = _bias_only(model).predict(scored, **names, prediction_col="bias", source_col="_")
        predictions.append("bias")
    complete = F.expr("user IS NOT NULL AND item IS NOT NULL AND value IS NOT NULL")
    errors = [F.when(complete, F.col(name).cast("double") - F.col("value")) for name in predictions]
    count, skipped, cold, unusable, *figures = scored.agg(
        F.count_if(complete),
        F.count_if(~complete),
        F.count_if(complete & (F.col("source") != "model")),
        F.count_if(F.abs("value") >= math.inf),  # to Spark, NaN is the greatest of all
        *(figure for e in errors for figure in (F.sqrt(F.avg(e * e)), F.avg(F.abs(e)))),
    ).collect()[0]
    if unusable:
        raise InputError(
            f"{unusable:,} held-out values are not finite. Correct or drop those rows."
        )
    if not count:
        raise InputError("The held-out data has no complete row. Check it and its columns.")
    ours, theirs = (dict(zip(ERRORS, figures[first:], strict=False)) for first in (0, 2))
    return ours, theirs, {"rows": count, "cold_rows": cold, "skipped_rows": skipped}


def _bias_only(model: Model) -> Model:
    """Damped means, which training leaves in the tables. In format 1, just the mean."""
    info, tables = model.info, model.tables
    bias = F.col("baseline") if info.has_baseline else F.lit(0.0)
    columns = {"factors": F.array(F.lit(0.0).cast("float")), "bias": bias}
    settings = {"rank": 1, "biases": "static"}
    return Model(
        replace(
            tables,
            user_factors=tables.user_factors.withColumns(columns),
            item_factors=tables.item_factors.withColumns(columns),
            info=replace(info, settings=settings, offset=info.mean),
        )
    )


def _relevant(model: Model, rows: DataFrame, how: Judging) -> DataFrame:
    """Each user with their relevant items."""
    value, least = F.col("value"), how.relevant_from
    if least is None:
        chosen = value > 0 if model.info.implicit else value >= model.info.mean
    else:
        chosen = value >= least
    return rows.where(chosen).groupBy("user").agg(F.collect_set("item").alias("relevant"))


def _ranking(
    model: Model, lists: DataFrame, truth: DataFrame, k: int
) -> tuple[Figures, Figures, Figures]:
    """The model's, popularity's, and counts of users."""
    users = truth.count()
    kind = truth.schema["relevant"].dataType.elementType  # type: ignore[attr-defined]
    held = platform.checkpoint(
        lists.withColumn("popular", F.col("source") == BASELINE), eager=False
    )
    try:
        listed = held.frame.groupBy("popular").agg(
            F.count_distinct("candidate").alias("coverage"),
            F.count_if(F.col("rank") == 1).alias("served"),
            F.count_if(F.expr("rank = 1 AND source != 'model'")).alias("cold"),
        )
        totals = {row.popular: row.asDict() for row in listed.collect()}
        hits = held.frame.join(truth.hint("shuffle_hash"), F.col("query") == F.col("user"))
        hits = hits.where(F.array_contains("relevant", F.col("candidate").cast(kind)))
        hits = hits.groupBy("user", "popular").agg(
            F.sort_array(F.collect_list("rank")).alias("ranks"),
            F.max(F.size("relevant")).alias("n"),
        )
        summed = (F.sum(figure).alias(name) for name, figure in _per_user(k).items())
        for row in hits.groupBy("popular").agg(*summed).collect():
            totals[row.popular] |= row.asDict()
    finally:
        held.free()

    def figures(sums: Figures) -> Figures:
        sizes = dict.fromkeys(RANKING, users) | {"coverage": model.info.counts.items}
        return {f"{name}@{k}": sums.get(name, 0) / sizes[name] if users else None for name in sizes}

    ours = totals.get(False, {})
    counts = {
        "users": users,
        "cold_users": ours.get("cold", 0),
        "users_without_recommendations": users - ours.get("served", 0),
    }
    return figures(ours), figures(totals.get(True, {})), counts


def _per_user(k: int) -> dict[str, Column]:
    """From the ranks of a user's hits, of which there is at least one, and n relevant items."""

    def total(array: Column) -> Column:
        return F.aggregate(array, F.lit(0.0), lambda sum_so_far, term: sum_so_far + term)

    def gain(ranks: Column) -> Column:
        return total(F.transform(ranks, lambda rank: 1 / F.log2(rank + 1)))

    ranks, reachable = F.col("ranks"), F.least("n", F.lit(k))
    return {
        "precision": F.size(ranks) / k,
        "recall": F.size(ranks) / F.col("n"),
        "ndcg": gain(ranks) / gain(F.sequence(F.lit(1), reachable)),
        "map": total(F.transform(ranks, lambda rank, place: (place + 1) / rank)) / reachable,
        "mrr": 1 / ranks[0],
        "hit_rate": F.lit(1),
    }
