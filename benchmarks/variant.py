"""One warm implicit fit in this process: `memory PATH` or `connect PATH`. Prints JSON."""

import json
import statistics
import sys
from typing import Any

from pyspark.sql import SparkSession

from benchmarks.bench import REG
from benchmarks.measuring import drain, timed
from benchmarks.sections import MATCHING
from mfspark import ALS, Model
from mfspark.cli.session import embedded_session


def main(how: str, path: str) -> None:
    if how == "connect":
        options: dict[str, Any] = {"spark.driver.memory": "8g", "spark.ui.enabled": "false"}
        options["spark.connect.grpc.binding.address"] = "127.0.0.1"
        spark = SparkSession.builder.remote("local[*]").config(map=options).getOrCreate()
    else:
        spark = embedded_session(delta=False)

    def fit(iterations: int) -> Model:
        engine = "cluster" if how == "connect" else "memory"
        als = ALS(**MATCHING, implicit=True, reg=REG, engine=engine, iterations=iterations)
        model = als.fit(spark.read.parquet(path))
        drain(model.user_factors, model.item_factors)
        return model

    drain(fit(2).recommend(10))
    seconds, model = timed(lambda: fit(10))
    iteration = statistics.median(entry.seconds for entry in model.info.log[:-1])
    top, _ = timed(lambda: drain(model.recommend(10)))
    print(json.dumps({"seconds": seconds, "per iteration": iteration, "top 10": top}))


if __name__ == "__main__":
    main(*sys.argv[1:])
