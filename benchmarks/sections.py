"""The speed of plain ALS. A section yields one table's rows; a case's first row is its peer."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import pyspark
from pyspark.sql import DataFrame

import mfspark
from benchmarks.bench import ITERATIONS, MATCHING, PLAIN_REG, RANK, REG, Bench
from benchmarks.contenders import fit_mllib, fit_ours, mllib_factors, our_factors
from benchmarks.measuring import Row, drain, measure, timed
from benchmarks.peers import PEERS, run_peer
from mfspark.blocks.cutting import Layout
from mfspark.engines.planning import IDLE_WORKER_BYTES, MB
from mfspark.evaluation import evaluate

# Workload, rank and iterations; fewer where MLlib would take the better part of an hour.
OFF_THE_PATH = [
    ("large", 10, 10),
    ("large", 50, 3),
    ("medium", 128, 3),
    ("medium", 256, 2),
    ("large-strings", 32, 3),
    ("sparse", 32, 3),
]


def _score(call: Callable[..., DataFrame], *arguments: Any) -> None:
    drain(call(*arguments))


def cluster(bench: Bench) -> Iterator[Row]:
    ratings, table = bench.read("large"), pq.read_table(bench.path("large"))
    fit_mllib(bench.read("small"), rank=RANK, maxIter=2)
    fit_ours(ratings, **MATCHING, engine="cluster", reg=REG, iterations=2)
    for case, implicit in ("implicit", True), ("explicit", False):
        row, peer, _ = fit_mllib(ratings, rank=RANK, regParam=REG, implicitPrefs=implicit)
        objective = mllib_factors(peer, {}).objective(table, implicit, REG, by_count=True)
        yield {"case": case, "contender": "MLlib", **row, "objective": objective}
        for name, solver, repeats in ("mfspark", "cg", 3), ("mfspark, exact", "exact", 1):
            settings = MATCHING | {"implicit": implicit, "reg": REG, "solver": solver}
            row, model = fit_ours(ratings, repeats, engine="cluster", **settings)
            objective = our_factors(model).objective(table, implicit, REG, by_count=True)
            yield {"case": case, "contender": name, **row, "objective": objective}
        if implicit:
            row, _ = measure(bench.spark, partial(_score, peer.recommendForAllUsers, 10))
            yield {"case": "top 10", "contender": "MLlib, no filter", **row, "worker MB": None}
            row, _ = measure(bench.spark, partial(_score, model.recommend, 10), 3)
            yield {"case": "top 10", "contender": "mfspark, seen filter", **row}


def memory(bench: Bench) -> Iterator[Row]:
    table, rows = pq.read_table(bench.path("large")), []
    for name in PEERS:
        row, factors = run_peer(name, bench.path("large"), RANK, PLAIN_REG, ITERATIONS)
        objective = factors.objective(table, True, PLAIN_REG, by_count=False)
        rows.append({"case": "fit", "contender": name, **row, "objective": objective})
    their_top = rows[0].pop("top 10")
    yield from sorted(rows, key=lambda row: row["seconds"])
    settings = MATCHING | {"implicit": True, "reg": PLAIN_REG, "reg_scaling": "none"}
    row, model = fit_ours(bench.read("large"), 3, engine="memory", **settings)
    objective = our_factors(model).objective(table, True, PLAIN_REG, by_count=False)
    yield {"case": "fit", "contender": "mfspark", **row, "objective": objective}
    yield {"case": "top 10", "contender": "implicit", "seconds": their_top}
    row, _ = measure(bench.spark, lambda: drain(model.recommend(10)), 3)
    yield {"case": "top 10", "contender": "mfspark", **row}


def defaults(bench: Bench) -> Iterator[Row]:
    """Away from the tuned path, with each side's default settings but for rank and iterations."""
    cases = [
        (f"{name}, rank {rank}, {iterations} iterations", bench.read(name), rank, iterations)
        for name, rank, iterations in OFF_THE_PATH
    ]
    public = os.environ.get("MFSPARK_DATA")
    for name, file in [("ml-100k", "u.data"), ("ml-1m", "ratings.dat")] if public else []:
        rows = mfspark.read_interactions(bench.spark, Path(str(public), name, file))
        rows = rows.selectExpr("int(user_id)", "int(item_id)", "float(value)")
        rows.write.mode("overwrite").parquet(path := str(bench.folder / name))
        cases.append(
            (f"{name}, rank 32, 10 iterations", bench.spark.read.parquet(path), 32, ITERATIONS)
        )
    for case, ratings, rank, iterations in cases:
        held_out = "pmod(xxhash64(user_id, item_id), 20) = 0"
        training, test = ratings.where(f"NOT {held_out}"), ratings.where(held_out).toArrow()
        row, peer, numbers = fit_mllib(training, rank=rank, maxIter=iterations)
        rmse = mllib_factors(peer, numbers).rmse(test)
        yield {"case": case, "contender": "MLlib", **row, "held-out RMSE": rmse}
        row, model = fit_ours(training, 3 if "ml-" in case else 1, rank=rank, iterations=iterations)
        name, rmse = f"mfspark ({model.info.engine})", our_factors(model).rmse(test)
        yield {"case": case, "contender": name, **row, "held-out RMSE": rmse}


def scale(bench: Bench) -> Iterator[Row]:
    fit_ours(bench.read("large"), **MATCHING, engine="cluster", reg=REG, iterations=1)
    cases: list[tuple[str, int | None, int]] = [("large", blocks, 3) for blocks in (2, 8, 32)]
    cases += [(name, None, ITERATIONS) for name in ("large", "huge")]
    for name, blocks, iterations in [*cases, ("thin", None, 2), ("skewed", None, 2)]:
        settings = MATCHING | {"implicit": True, "reg": REG, "iterations": iterations}
        row, model = fit_ours(bench.read(name), 1, engine="cluster", blocks=blocks, **settings)
        shape, layout = bench.shape(model), Layout(model.info.user_blocks, model.info.item_blocks)
        need = (
            shape.user_block_bytes(layout.user_blocks),
            shape.item_block_bytes(layout.item_blocks),
        )
        cutting = shape.ratings * (16 + 4 * shape.entry_bytes)  # chunks, blocks and tiles, once
        yield {
            "case": f"{name}, {iterations} iterations",
            "blocks": f"{layout.user_blocks} × {layout.item_blocks}",
            **row,
            "ns per rating": 1e9 * row["seconds"] / shape.ratings,
            "modelled shuffle MB": (iterations * shape.traffic(layout) + cutting) / MB,
            "modelled worker MB": (IDLE_WORKER_BYTES + max(need)) / MB,
        }
        if name == "huge":
            row, _ = measure(bench.spark, partial(_score, model.recommend, 10))
            yield {"case": "huge, top 10", **row}
        del model


def operations(bench: Bench) -> Iterator[Row]:
    """Through each interface, on a model with default settings."""
    for name in "small", "large":
        with tempfile.TemporaryDirectory(dir=bench.folder) as scratch:
            yield from _operations(bench, name, Path(scratch))


def _operations(bench: Bench, name: str, scratch: Path) -> Iterator[Row]:
    ratings, location, pairs = bench.read(name), scratch / "model", scratch / "pairs"
    ratings.sample(fraction=0.1, seed=0).write.parquet(str(pairs))
    row, model = fit_ours(ratings)
    save, _ = timed(lambda: model.save(location))
    load, model = timed(lambda: mfspark.load(bench.spark, location))
    scored: dict[str, Callable[..., DataFrame]] = {
        "recommend": model.recommend,
        "similar": model.similar_items,
        "predict": lambda: model.predict(bench.spark.read.parquet(str(pairs))),
    }
    seconds = {verb: timed(partial(_score, call))[0] for verb, call in scored.items()}
    seconds["evaluate"] = timed(lambda: evaluate(model, bench.spark.read.parquet(str(pairs))))[0]
    page = scratch / "report.html"
    seconds["report"] = timed(lambda: mfspark.report.write(model, page))[0]
    yield {
        "case": f"{name}, Python",
        "train": row["seconds"],
        "save": save,
        "load": load,
        **seconds,
    }

    train = ["train", "--input", bench.path(name), "--model", location]
    commands = {"train": train} | {
        verb: [verb, "--model", location, "--output", scratch / verb] for verb in scored
    }
    commands["predict"] += ["--input", pairs]
    commands["evaluate"] = ["evaluate", "--model", location, "--input", pairs]
    commands["report"] = ["report", "--model", location, "--output", page]
    yield {"case": f"{name}, CLI"} | {verb: _command(call) for verb, call in commands.items()}
    submit = Path(pyspark.__file__).parent / "bin/spark-submit"
    launch = [submit, "--properties-file", "conf/spark-local.conf", "jobs/train.py", *train[1:]]
    seconds = {"train": _process(launch, SPARK_HOME=str(submit.parents[1]))}
    yield {"case": f"{name}, spark-submit", **seconds}
    if name == "small":
        cold = _command(train, NUMBA_CACHE_DIR=str(scratch / "cache"))
        yield {"case": "small, CLI, nothing compiled yet", "train": cold}


def _command(arguments: list[Any], **environment: str) -> float:
    return _process([sys.executable, "-m", "mfspark", *arguments], **environment)


def _process(arguments: list[Any], **environment: str) -> float:
    command, env = list(map(str, arguments)), os.environ | environment
    return timed(lambda: subprocess.run(command, env=env, check=True, capture_output=True))[0]
