"""Splits that depend on each row's content alone, never on order or partitioning."""

from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from mfspark.checked import check_whole, refuse_unknown
from mfspark.compat import to_arrow
from mfspark.data.columns import find_columns, missing_column
from mfspark.data.parsing import check_frame, moment, typed
from mfspark.errors import InputError
from mfspark.settings import Columns, Splitting

Parts = tuple[DataFrame, DataFrame]
_HELD_OUT = "_mfspark_held_out"
_BUCKETS = 1 << 40
_SAMPLE, _WIDEST_GAP = 5000, 30  # in mean gaps; chance leaves one so wide once in 10⁹ times
_TIME_UNITS = 86_400 * 10**6, 10**6, 1  # days, seconds and microseconds


def split(ratings: DataFrame, **options: Any) -> Parts:
    """Training rows and test rows, with all their columns.

    `options` are by ("hash", "time" or "last"), test_share, cutoff, last and seed, and the names
    of columns.
    """
    refuse_unknown(options, [*Splitting.names(), *Columns.names()])
    cutoff = options.get("cutoff")  # any kind of time, where the setting takes text
    how = Splitting.pick(options | {"cutoff": None if cutoff is None else str(cutoff)})
    columns = Columns.pick(options)
    fields = _fields(ratings, columns, dated=how.by != "hash")
    if how.by == "hash":
        held_out = _fresh_draw(ratings, fields, how.seed) < how.test_share
    elif how.by == "last":
        held_out = _among_last(fields, how)
    elif cutoff is not None:
        held_out = fields["time"] >= moment(
            ratings.sparkSession, cutoff, "cutoff", columns.time_format
        )
    else:
        micros = F.unix_micros(fields["time"])
        held_out = micros >= _first_held_out(ratings.select(micros.alias("at")), how.test_share)
    parts = _parts(ratings, held_out)
    for name, part in zip(("training", "test"), parts, strict=True):
        if part.isEmpty():
            raise InputError(
                f"This split by {how.by} leaves no {name} rows. Check the data and its times, or "
                "change test_share, cutoff or last."
            )
    return parts


def folds(ratings: DataFrame, k: int = 5, *, seed: int = 0, **columns: str | None) -> list[Parts]:
    """k splits by hash, whose test rows are together all the rows."""
    check_whole("k", k, least=2)
    fields = _fields(ratings, Columns(**columns), dated=False)
    draw = _fresh_draw(ratings, fields, Splitting(seed=seed).seed)
    return [_parts(ratings, F.floor(draw * int(k)) == fold) for fold in range(k)]


def _fields(ratings: DataFrame, columns: Columns, dated: bool) -> dict[str, Column]:
    check_frame(ratings)
    names = find_columns(ratings.columns, columns, ["user", "item"] + ["time"] * dated)
    if dated and "time" not in names:
        raise missing_column(ratings.columns, "time", " Or split by hash.")
    return typed(ratings, names, columns.time_format)


def _draw(fields: dict[str, Column], seed: int) -> Column:
    """A number in [0, 1) for each pair, the same whether its ids are numbers or text."""
    ids = (fields[role].cast("string") for role in ("user", "item"))
    return F.pmod(F.xxhash64(F.lit(seed).cast("long"), *ids), F.lit(_BUCKETS)) / _BUCKETS


def _fresh_draw(ratings: DataFrame, fields: dict[str, Column], seed: int) -> Column:
    """One part of an earlier split with this seed lacks a stretch of the numbers."""
    draw = _draw(fields, seed)
    sample = np.unique(to_arrow(ratings.select(draw).limit(_SAMPLE))[0])
    if np.diff(np.r_[0, sample, 1]).max() * len(sample) > _WIDEST_GAP:
        raise InputError(
            f"These rows are one part of a split with seed {seed}, so that seed would part them "
            "unevenly. Give another seed."
        )
    return draw


def _among_last(fields: dict[str, Column], how: Splitting) -> Column:
    """Undated rows are the oldest. A user with too few rows keeps them all."""
    user = Window.partitionBy(fields["user"])
    latest_first = user.orderBy(fields["time"].desc_nulls_last(), _draw(fields, how.seed))
    rows, so_far = F.count("*").over(user), F.count("*").over(latest_first)  # ties count together
    recent = (F.rank().over(latest_first) <= how.last) & fields["time"].isNotNull()
    return recent & (rows > how.last) & (so_far < rows)


def _first_held_out(times: DataFrame, share: float) -> int:
    """The exact quantile, by histograms that narrow; a sketch would vary with partitioning."""
    times, wanted, found = times.dropna(), None, 0
    for unit in _TIME_UNITS:
        period = F.expr(f"(at - pmod(at, {unit})) div {unit}")
        counted = to_arrow(times.groupBy(period.alias("period")).count())
        if not len(counted):
            raise InputError("No row has a time. Check time_col (--time-col), or split by hash.")
        counted = counted.sort_by([("period", "descending")])
        totals = np.cumsum(counted["count"].to_numpy())
        wanted = max(1, round(share * totals[-1])) if wanted is None else wanted
        place = int(np.searchsorted(totals, wanted))
        wanted -= totals[place - 1] if place else 0
        found = counted["period"][place].as_py()
        times = times.where(period == found)
    return found


def _parts(ratings: DataFrame, held_out: Column) -> Parts:
    marked = ratings.withColumn(_HELD_OUT, F.coalesce(held_out, F.lit(False)))
    train, test = (marked.where(F.col(_HELD_OUT) == flag).drop(_HELD_OUT) for flag in (False, True))
    return train, test
