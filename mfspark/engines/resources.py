"""How many cores and how much memory the cluster and this process have."""

import math
import os
import re
from pathlib import Path

import psutil
from pyspark.sql import SparkSession

from mfspark.engines import platform
from mfspark.engines.planning import Resources

CGROUP = Path("/sys/fs/cgroup")
# A container's folder, limit, use, and page cache that it can drop: cgroup v2, then v1.
_MEMORY_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def free_memory(cgroup: Path = CGROUP) -> int:
    free = psutil.virtual_memory().available
    for folder, *names, cache in _MEMORY_FILES:
        limit, used, details = (_words(cgroup / folder / name) for name in (*names, "memory.stat"))
        if limit and used and limit[0].isdigit():
            dropped = int(details[details.index(cache) + 1]) if cache in details else 0
            free = min(free, int(limit[0]) - int(used[0]) + dropped)
    return free


def usable_cores(cgroup: Path = CGROUP) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _words(cgroup / "cpu.max")
    if quota and quota[0].isdigit():
        return min(cores or 1, math.ceil(int(quota[0]) / int(quota[1])))
    return cores or 1


def _words(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []


def survey_resources(spark: SparkSession) -> Resources:
    cluster_cores, driver_cores = platform.core_count(spark), usable_cores()
    if platform.is_local(spark):  # local[2] is also a limit on us
        driver_cores = min(driver_cores, cluster_cores)
    spare = free_memory() / 2
    if platform.option(spark, "spark.submit.deployMode", "client") == "cluster":
        spare = 0  # a cluster manager kills a driver whose Python outgrows its small allowance
    heap = _bytes(platform.option(spark, "spark.driver.memory", "1g"), bare="m")
    results = _bytes(platform.option(spark, "spark.driver.maxResultSize", "1g"), bare="b") or heap
    return Resources(cluster_cores, driver_cores, spare, min(heap / 8, results * 0.75))


def _bytes(size: str, bare: str) -> int:
    """Spark's sizes, such as 512m or 4g; a number alone is in the unit `bare`."""
    digits, unit = re.findall(r"(\d+)([bkmgtp]?)", size.lower())[0]
    return int(digits) << 10 * "bkmgtp".index(unit or bare)
