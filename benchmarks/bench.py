"""What every section is given."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

import mfspark
from benchmarks.workloads import WORKLOADS
from mfspark.engines.planning import Shape

RANK, ITERATIONS, REG, PLAIN_REG = 64, 10, 0.05, 10.0
MATCHING: dict[str, Any] = {"rank": RANK, "biases": "none", "confidence": "linear"}


@dataclass(frozen=True)
class Bench:
    spark: SparkSession
    folder: Path
    docs: Path
    large: str = "large"  # the workload of the headline figures

    def path(self, workload: str) -> Path:
        return WORKLOADS[self.large if workload == "large" else workload].path(self.folder)

    def read(self, workload: str) -> DataFrame:
        return self.spark.read.parquet(str(self.path(workload)))

    def shape(self, model: mfspark.Model) -> Shape:
        counts = model.info.counts
        return Shape(counts.ratings, counts.users, counts.items, RANK)
