"""One warm implicit fit in this process: `SESSION ENGINE PATH`. Prints JSON."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.bench import MATCHING, REG
from benchmarks.measuring import drain, timed
from mfspark import ALS, Model
from mfspark.cli.session import embedded_session
from mfspark.engines.holding import tidy


def session(kind: str, warehouse: str) -> SparkSession:
    if kind == "classic":
        return embedded_session(delta=False)
    options: dict[str, Any] = {"spark.driver.memory": "8g", "spark.ui.enabled": "false"}
    options["spark.connect.grpc.binding.address"] = "127.0.0.1"
    if kind == "serverless":  # where new tables are Delta
        from benchmarks import serverless

        profile = (Path(__file__).parents[1] / "conf/spark-local.conf").read_text().splitlines()
        options |= dict(
            line.split() for line in profile if line.startswith("spark") and "delta" in line
        )
        options |= {"spark.sql.sources.default": "delta", "spark.sql.warehouse.dir": warehouse}
    spark = SparkSession.builder.remote("local[*]").config(map=options).getOrCreate()
    if kind == "serverless":
        serverless.impose()
    return spark


def main(spark: SparkSession, engine: str, path: str) -> None:
    def fit(iterations: int) -> Model:
        als = ALS(**MATCHING, implicit=True, reg=REG, engine=engine, iterations=iterations)
        model = als.fit(spark.read.parquet(path))
        drain(model.user_factors, model.item_factors)
        return model

    drain(fit(2).recommend(10))
    seconds, model = timed(lambda: fit(10))
    iteration = statistics.median(entry.seconds for entry in model.info.log[:-1])
    top, _ = timed(lambda: drain(model.recommend(10)))
    figures = {"seconds": seconds, "per iteration": iteration, "top 10": top}
    print(json.dumps({"engine": model.info.engine, **figures}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tidy():
        main(session(sys.argv[1], folder), *sys.argv[2:])
