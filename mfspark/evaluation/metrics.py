"""Errors and ranking figures on held-out rows, each beside a baseline's."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from mfspark.checked import refuse_unknown
from mfspark.data.columns import missing_column
from mfspark.data.parsing import common_id_type, type_of, typed
from mfspark.engines.holding import hold, temporary
from mfspark.errors import InputError, SettingError
from mfspark.model import Model
from mfspark.scoring.cells import BASELINE, SEEN
from mfspark.settings import Columns, Judging

Figures = dict[str, Any]
_NEEDED = ["user", "item", "value", "weight"]
ERRORS = "rmse", "mae"
RANKING = "precision", "recall", "ndcg", "map", "mrr", "hit_rate", "coverage"


def evaluate(
    model: Model, test: DataFrame, *, baseline: bool = True, ranking: bool = True, **options: Any
) -> Figures:
    """Figures by name, with the baseline's under "baseline"; docs/evaluation.md defines them.

    `options` are k, relevant_from and exclude_seen, and the names of columns.
    """
    if not isinstance(model, Model):
        raise SettingError(f"evaluate takes a fitted model first, not a {type(model).__name__}.")
    refuse_unknown(options, [*Judging.names(), *Columns.names()])
    how, rows = Judging.pick(options), _rows(model, test, Columns.pick(options))
    with temporary():
        rows = hold(rows, eager=False).frame  # read once, so that all figures agree
        complete = rows.dropna(subset=_NEEDED).where("weight > 0")
        ours, theirs, counts = _errors(model, rows, baseline)
        if ranking:
            truth = hold(_relevant(model, complete, how), eager=False).frame
            lists = model.judged_lists(how.k, truth, how.exclude_seen, baseline)
            ranked, popular, user_counts = _ranking(model, lists, truth.count(), how.k)
            ours, theirs, counts = ours | ranked, theirs | popular, counts | user_counts
    return ours | ({"baseline": theirs} if baseline else {}) | counts


def usual_metric(implicit: bool) -> str:
    return "ndcg@10" if implicit else "rmse"


def _rows(model: Model, test: DataFrame, columns: Columns) -> DataFrame:
    """user, item, value, weight and, for a temporal model, any time. Blank ids become null."""
    names = model.columns_in(test, columns, _NEEDED + ["time"] * model.info.temporal)
    if "value" not in names and not model.info.implicit:
        raise missing_column(test.columns, "value")
    fields = {"value": F.lit(1.0), "weight": F.lit(1.0)} | typed(test, names, columns.time_format)
    for role, known in ("user", model.tables.user_factors), ("item", model.tables.item_factors):
        kind = common_id_type(type_of(test, names[role]), type_of(known, "id"))
        fields[role] = fields[role].cast(kind)
        if type_of(test, names[role]).typeName() == "string":
            fields[role] = F.when(F.trim(fields[role]) != "", fields[role])
    return test.select(*(field.alias(role) for role, field in fields.items()))


def _errors(model: Model, rows: DataFrame, baseline: bool) -> tuple[Figures, Figures, Figures]:
    """The model's, the baseline's, and counts of rows."""
    names: dict[str, Any] = {"user_col": "user", "item_col": "item"}
    if model.info.implicit:  # only to find the cold rows
        scored, predictions = _bias_only(model).predict(rows, **names), []
    else:
        time = "time" if "time" in rows.columns else ""
        scored, predictions = model.predict(rows, **names, time_col=time), ["prediction"]
        if baseline:
            scored = _bias_only(model).predict(
                scored, **names, prediction_col="bias", source_col="_"
            )
            predictions.append("bias")
    complete = F.expr(" AND ".join(f"{name} IS NOT NULL" for name in _NEEDED))

    def mean(term: Column) -> Column:
        return F.try_divide(F.sum(F.col("weight") * term), F.sum(F.when(complete, F.col("weight"))))

    errors = [F.when(complete, F.col(name).cast("double") - F.col("value")) for name in predictions]
    count, skipped, cold, unusable, *figures = scored.agg(
        F.count_if(complete & (F.col("weight") > 0)),
        F.count_if(~complete),
        F.count_if(complete & (F.col("source") != "model")),
        F.count_if(
            (F.abs("value") + F.col("weight") >= math.inf) | (F.col("weight") < 0)
        ),  # to Spark, NaN is the greatest of all
        *(figure for e in errors for figure in (F.sqrt(mean(e * e)), mean(F.abs(e)))),
    ).collect()[0]
    if unusable:
        raise InputError(
            f"{unusable:,} held-out rows have a value or weight that is not finite, or a negative "
            "weight. Correct or drop those rows."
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
    return (
        rows.where(chosen)
        .groupBy(F.col("user").alias("id"))
        .agg(F.collect_set("item").alias("relevant"))
    )


def _ranking(
    model: Model, lists: DataFrame, users: int, k: int
) -> tuple[Figures, Figures, Figures]:
    """The model's, popularity's, and counts of users."""
    rank, hit, n = F.col("rank"), F.col("hit"), F.col("n")
    reachable = F.least(n, F.lit(k))
    ranks = F.sequence(F.lit(1), reachable)
    ideal = F.aggregate(ranks, F.lit(0.0), lambda total, place: total + 1 / F.log2(place + 1))
    terms = {
        "precision": F.when(hit > 0, 1 / k),
        "recall": F.when(hit > 0, 1 / n),
        "ndcg": F.when(hit > 0, 1 / F.log2(rank + 1) / ideal),
        "map": F.when(hit > 0, hit / rank / reachable),
        "mrr": F.when(hit == 1, 1 / rank),
        "hit_rate": F.when(hit == 1, 1),
        "served": F.when(rank == 1, 1),
        "cold": F.when((rank == 1) & (F.col("source") != "model"), 1),
        "n": n,
    }
    kind = F.when(F.col("source").isin(BASELINE, SEEN), F.col("source")).otherwise("model")
    by_item = lists.groupBy(kind.alias("kind"), "candidate").agg(
        *(F.sum(term).alias(name) for name, term in terms.items())
    )
    sums = (F.coalesce(F.sum(name), F.lit(0)).alias(name) for name in terms)
    rows = by_item.groupBy("kind").agg(F.count("*").alias("coverage"), *sums).collect()
    totals: defaultdict[str, Counter] = defaultdict(Counter)
    totals.update({row.kind: Counter(row.asDict()) for row in rows})

    def figures(sums: Counter) -> Figures:
        sizes = dict.fromkeys(RANKING, users) | {"coverage": model.info.counts.items}
        return {f"{name}@{k}": sums[name] / sizes[name] if users else None for name in sizes}

    counts = {
        "users": users,
        "cold_users": totals["model"]["cold"],
        "users_without_recommendations": users - totals["model"]["served"],
        "seen_pairs": totals[SEEN]["n"],
    }
    return figures(totals["model"]), figures(totals[BASELINE]), counts
