"""How many cores and how much memory the cluster and this process have."""

import os
import re
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from mfspark.engines import platform
from mfspark.engines.planning import Resources

# A container's limit and use: cgroup v2, then v1.
_CGROUP_FILES = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)


def free_memory() -> int:
    free = psutil.virtual_memory().available
    for names in _CGROUP_FILES:
        limit, used = (Path("/sys/fs/cgroup", name) for name in names)
        if limit.exists() and used.exists() and limit.read_text().strip().isdigit():
            free = min(free, int(limit.read_text()) - int(used.read_text()))
    return free


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def survey_resources(spark: SparkSession) -> Resources:
    cluster_cores, driver_cores = platform.core_count(spark), usable_cores()
    if platform.is_local(spark):  # local[2] is also a limit on us
        driver_cores = min(driver_cores, cluster_cores)
    spare = free_memory() / 2
    if platform.option(spark, "spark.submit.deployMode", "client") == "cluster":
        spare = 0  # a cluster manager kills a driver whose Python outgrows its small allowance
    heap = _bytes(platform.option(spark, "spark.driver.memory", "1g"))
    results = _bytes(platform.option(spark, "spark.driver.maxResultSize", "1g")) or heap
    return Resources(cluster_cores, driver_cores, spare, min(heap / 8, results * 0.75))


def _bytes(size: str) -> int:
    """Spark's sizes, such as 512m or 4g; a bare number is megabytes."""
    digits, unit = re.findall(r"(\d+)([bkmgtp]?)", size.lower())[0]
    return int(digits) << 10 * "bkmgtp".index(unit or "m")
