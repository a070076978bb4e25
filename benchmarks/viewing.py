"""The report beside the training that it shows."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import mfspark
from benchmarks.bench import RANK, Bench
from benchmarks.contenders import fit_ours
from benchmarks.measuring import Row, timed
from mfspark import report


def reporting(bench: Bench) -> Iterator[Row]:
    for workload in "small", "large":
        ratings = bench.read(workload)
        titles = ratings.select("item_id").distinct().selectExpr("item_id", "item_id AS title")
        for kind, settings in ("implicit", {"implicit": True}), ("ratings", {}):
            with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
                row, model = fit_ours(ratings, rank=RANK, engine="cluster", **settings)
                model.save(f"{folder}/model")
                titles.write.parquet(f"{folder}/titles")
                stored, file = mfspark.load(bench.spark, f"{folder}/model"), Path(folder, "r.html")
                write = partial(
                    report.write, stored, file, bench.spark.read.parquet(f"{folder}/titles")
                )
                own = {
                    name: statistics.median(
                        timed(partial(write, real_users=real))[0] for _ in range(3)
                    )
                    for name, real in (("report", False), ("with real users", True))
                }
                yield {
                    "case": f"{workload}, {kind}",
                    "training": row["seconds"],
                    **own,
                    "share of training, %": 100 * max(own.values()) / row["seconds"],
                    "page, megabytes": file.stat().st_size / 1e6,
                }
