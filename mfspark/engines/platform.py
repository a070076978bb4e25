"""What differs between Spark sessions: classic or Connect, local or a cluster."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.compat import BATCH_ROWS, from_arrow, is_classic

UPLOAD_BYTES = 4 << 20
BATCH_BYTES = "spark.sql.execution.arrow.maxBytesPerBatch"
# At any other limit Spark measures the batch after each row, which takes longer than writing it.
UNMEASURED = str(2**31 - 1)
# Speed-ups only: a platform that refuses them gives the same results.
TUNING = {
    # Adaptive plans forget how a checkpoint is partitioned, so ratings would be shuffled again.
    "spark.sql.adaptive.enabled": "false",
    # Small batches come from the JVM's buffer pool; large ones are mapped afresh each time.
    BATCH_BYTES: str(1 << 20),
    BATCH_ROWS: "10000",
    # Rows uploaded from the driver would otherwise be copied into every query plan.
    "spark.sql.execution.arrow.localRelationThreshold": "0",
}


def option(spark: SparkSession, key: str, default: str) -> str:
    try:
        return spark.conf.get(key, default) or default
    except PySparkException:
        return default


def is_local(spark: SparkSession) -> bool:
    return option(spark, "spark.master", "").split("[")[0] == "local"


def core_count(spark: SparkSession) -> int:
    """How many tasks the session runs at once."""
    if is_classic(spark):
        return spark.sparkContext.defaultParallelism
    partitions = spark.range(1 << 16).select(F.spark_partition_id().alias("number"))
    return partitions.agg(F.max("number")).collect()[0][0] + 1


@dataclass
class _Tuned:
    users: int = 0
    before: dict[str, str | None] = field(default_factory=dict)


_tuned: dict[int, _Tuned] = {}
_tuning_lock = threading.Lock()


@contextlib.contextmanager
def tuned(spark: SparkSession) -> Iterator[None]:
    """Apply TUNING, and put the user's values back when the last fit in the session ends."""
    with _tuning_lock:
        state = _tuned.setdefault(id(spark), _Tuned())
        state.users += 1
        if state.users == 1:
            state.before = _changed(spark, TUNING)
    try:
        yield
    finally:
        with _tuning_lock:
            state.users -= 1
            if not state.users:
                _restore(spark, _tuned.pop(id(spark)).before)


@contextlib.contextmanager
def configured(spark: SparkSession, settings: dict[str, str]) -> Iterator[None]:
    """Speed-ups for one step, where the platform allows them."""
    before = _changed(spark, settings)
    try:
        yield
    finally:
        _restore(spark, before)


def _changed(spark: SparkSession, settings: dict[str, str]) -> dict[str, str | None]:
    before = {}
    for key, value in settings.items():
        with contextlib.suppress(PySparkException):
            own = spark.conf.get(key, None)
            spark.conf.set(key, value)
            before[key] = own
    return before


def _restore(spark: SparkSession, before: dict[str, str | None]) -> None:
    for key, value in before.items():
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)


def upload(spark: SparkSession, table: pa.Table) -> DataFrame:
    """A DataFrame of the table's rows, held by the driver's JVM. Each batch becomes a task."""
    rows = max(1, len(table) * UPLOAD_BYTES // max(table.nbytes, 1))
    batches = [table.slice(first, rows).combine_chunks() for first in range(0, len(table), rows)]
    return from_arrow(spark, pa.concat_tables(batches or [table])).coalesce(core_count(spark))
