"""Beside MLlib where users run it: behind its interface, and in other kinds of session."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pyspark.ml import recommendation
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.sql import DataFrame

from benchmarks.bench import RANK, REG, Bench
from benchmarks.contenders import fit_mllib
from benchmarks.measuring import Row, drain, timed
from mfspark import ml

OLDEST = Path(__file__).parents[1] / "build/oldest/bin/python"
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "OPENBLAS_CORETYPE": "Haswell",
}


def program(bench: Bench) -> Iterator[Row]:
    for name, module in ("pyspark.ml", recommendation), ("mfspark.ml", ml):
        _program(module, bench.read("small"))
        yield {"case": "program", "contender": name, **_program(module, bench.read("large"))}


def _program(module: Any, ratings: DataFrame) -> Row:
    train, test = ratings.randomSplit([0.8, 0.2], seed=0)
    names = {"userCol": "user_id", "itemCol": "item_id", "ratingCol": "value"}
    als = module.ALS(rank=RANK, regParam=REG, coldStartStrategy="drop", **names)
    fit, model = timed(lambda: als.fit(train))
    judge, rmse = timed(
        lambda: RegressionEvaluator(labelCol="value").evaluate(model.transform(test))
    )
    top, _ = timed(lambda: drain(model.recommendForAllUsers(10)))
    return {
        "seconds": fit + judge + top,
        "fit": fit,
        "evaluate": judge,
        "top 10": top,
        "RMSE": rmse,
    }


def variants(bench: Bench) -> Iterator[Row]:
    """The same fit in processes that are set up differently."""
    if not OLDEST.exists():
        raise SystemExit("Run  make test-platforms  first: it installs the oldest versions.")
    java_17 = {"JAVA_HOME": os.environ["JAVA_17_HOME"]}
    fit_mllib(bench.read("small"), rank=RANK, maxIter=2)
    row = fit_mllib(bench.read("large"), rank=RANK, regParam=REG, implicitPrefs=True)[0]
    yield {"case": "fit", "contender": "MLlib", "seconds": row["seconds"]}
    cases: list[tuple[str, Any, str, str, dict[str, str]]] = [
        ("AVX2 only", sys.executable, "classic", "memory", AVX2),
        ("oldest versions", OLDEST, "classic", "cluster", java_17),
        ("oldest versions, by default", OLDEST, "classic", "auto", java_17),
        ("Spark Connect", sys.executable, "connect", "cluster", {}),
        ("serverless limits", sys.executable, "serverless", "cluster", {}),
        ("serverless limits, by default", sys.executable, "serverless", "auto", {}),
    ]
    for name, python, session, engine, variables in cases:
        command = [python, "-m", "benchmarks.variant", session, engine, str(bench.path("large"))]
        own = {"PYSPARK_PYTHON": str(python), "PYTHONPATH": str(Path(__file__).parents[1])}
        printed = subprocess.check_output(command, env=os.environ | own | variables, text=True)
        yield {
            "case": "fit",
            "contender": f"mfspark, {name}",
            **json.loads(printed.splitlines()[-1]),
        }
