"""Time, memory and shuffled bytes of one piece of work. Memory figures need Linux."""

import contextlib
import gc
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from pyspark.sql import DataFrame, SparkSession

Row = dict[str, Any]


def peak_megabytes(pid: int | str = "self") -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def drain(*frames: DataFrame) -> None:
    """Compute every row, and keep none."""
    for frame in frames:
        frame.write.format("noop").mode("overwrite").save()


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def measure(spark: SparkSession, work: Callable[[], Any], repeats: int = 1) -> tuple[Row, Any]:
    """The run of median time, and what the last run returned."""
    runs, result = [], None
    for _ in range(repeats):
        result = None
        row, result = _measure_once(spark, work)
        runs.append(row)
    runs.sort(key=lambda run: run["seconds"])
    spread = f"{runs[0]['seconds']:.1f}–{runs[-1]['seconds']:.1f}" if repeats > 1 else None
    return runs[len(runs) // 2] | {"range": spread}, result


def _measure_once(spark: SparkSession, work: Callable[[], Any]) -> tuple[Row, Any]:
    jvm: Any = spark._jvm
    gc.collect()
    jvm.System.gc()  # lets Spark drop what earlier runs left
    pools = jvm.java.lang.management.ManagementFactory.getMemoryPoolMXBeans()
    (old_generation,) = (pool for pool in pools if "Old" in pool.getName())
    old_generation.resetPeakUsage()
    for process in [psutil.Process(), *_workers()]:
        with contextlib.suppress(OSError):
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the peak
    shuffled, resting = _shuffled_bytes(spark), peak_megabytes()
    seconds, result = timed(work)
    return {
        "seconds": seconds,
        "shuffled MB": (_shuffled_bytes(spark) - shuffled) / 2**20,
        "JVM MB": old_generation.getPeakUsage().getUsed() / 2**20,
        "worker MB": max((peak_megabytes(worker.pid) for worker in _workers()), default=None),
        "driver MB": max(peak_megabytes() - resting, 0),
    }, result


def _workers() -> list[psutil.Process]:
    children = psutil.Process().children(recursive=True)
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "pyspark.daemon" in child.cmdline()]


def _shuffled_bytes(spark: SparkSession) -> int:
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    return context.statusStore().executorSummary("driver").totalShuffleWrite()
