"""Keeping a model fresh: warm starts, fold-in, and the steps of a nightly run."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

import mfspark
from benchmarks import public
from benchmarks.bench import RANK, Bench
from benchmarks.contenders import fit_ours
from benchmarks.measuring import Row, drain, measure, timed

NIGHTS, SHARE_A_NIGHT = 10, 0.005
KINDS: dict[str, dict[str, Any]] = {
    "ratings": {},
    "ratings, reg 0.1": {"reg": 0.1},
    "history on both sides": {"history": "both"},
    "implicit": {"implicit": True},
}


def warm(bench: Bench) -> Iterator[Row]:
    """Each night starts from the warm model of the night before, so that any drift adds up."""
    rows = public.read(bench.spark, "ml-latest-small").withColumn("at", F.expr("double(time)"))
    ends = rows.approxQuantile("at", [1 - SHARE_A_NIGHT * n for n in range(NIGHTS, -1, -1)], 0)
    first, *nights = (rows.where(F.col("at") <= end) for end in ends)
    for case, settings in KINDS.items():
        estimator = partial(mfspark.ALS, progress=False, **settings)
        model, needed, gaps = estimator().fit(first), [], []
        for night in nights:
            cold = estimator().fit(night).info.log
            trial = estimator().fit(night, warm_start=model).info.log
            reached = [entry.iteration for entry in trial if entry.objective <= cold[-1].objective]
            model = estimator(iterations=len(cold) // 3).fit(night, warm_start=model)
            needed.append(str(reached[0]) if reached else "–")
            gaps.append(100 * (model.info.log[-1].objective / cold[-1].objective - 1))
        yield {
            "case": case,
            "cold iterations": str(len(cold)),
            "warm iterations, night by night": " ".join(needed),
            "worst gap after a third, %": f"{max(gaps):+.2f}",
        }


def nightly(bench: Bench) -> Iterator[Row]:
    ratings = bench.read("large")
    for case, settings in ("implicit", {"implicit": True}), ("ratings", {}):
        with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
            row, model = fit_ours(ratings, rank=RANK, engine="cluster", **settings)
            steps = {"train on the cluster engine": row["seconds"]}
            steps |= _nightly(bench, model, ratings, Path(scratch))
        yield from ({"case": f"{case}: {step}", "seconds": s} for step, s in steps.items())


def _nightly(bench: Bench, model: mfspark.Model, ratings: DataFrame, folder: Path) -> Row:
    spark, location, thousand = bench.spark, folder / "model", ratings.where("user_id < 1000")
    model.save(location)
    seconds = {"save and gate": timed(lambda: model.save(location))[0]}
    seconds["load"], stored = timed(lambda: mfspark.load(spark, location))
    events = {
        "fold in 1,000 new users": thousand.withColumn("user_id", F.col("user_id") + 10**6),
        "fold in events of 1,000 known users": ratings.where("user_id % 138 = 0").sample(0.1, 0),
        "fold in 1,000 new items": thousand.withColumn(
            "item_id", F.expr("item_id % 1000 + 1000000")
        ),
    }
    for number, (step, rows) in enumerate(events.items()):
        rows.write.parquet(path := str(folder / str(number)))
        row, folded = measure(spark, partial(stored.fold_in, spark.read.parquet(path)), 3)
        seconds[step] = row["seconds"]
    seconds["save a fold-in"] = timed(lambda: folded.save(location))[0]
    lists = stored.recommend(10, users=thousand.select("user_id"))
    seconds["list and explain 10 for 1,000 users"] = timed(lambda: drain(stored.explain(lists)))[0]
    seconds["prune"] = timed(lambda: mfspark.prune(spark, location, keep=0, grace_hours=0))[0]
    seconds["forget, in two versions"] = timed(
        lambda: mfspark.forget(spark, location, spark.range(9))
    )[0]
    return seconds
