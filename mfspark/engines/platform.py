"""What differs between Spark sessions: classic or Connect, local or a cluster."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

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
    "spark.sql.execution.arrow.maxRecordsPerBatch": "10000",
    # Rows uploaded from the driver would otherwise be copied into every query plan.
    "spark.sql.execution.arrow.localRelationThreshold": "0",
}


def is_classic(spark: SparkSession) -> bool:
    return not type(spark).__module__.startswith("pyspark.sql.connect")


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
def setting(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    """A speed-up for one step, where the platform allows it."""
    before = _changed(spark, {key: value})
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


@dataclass(frozen=True)
class Checkpoint:
    """A DataFrame cut from its lineage and held by the executors."""

    frame: DataFrame
    free: Callable[[], None]


def checkpoint(frame: DataFrame, eager: bool) -> Checkpoint:
    """On a cluster each partition is held twice, so that losing one executor loses nothing."""
    spark = frame.sparkSession
    level = StorageLevel(True, True, False, True, 1 if is_local(spark) else 2)
    held = frame.localCheckpoint(eager, level)
    if not is_classic(spark):  # the server frees it once the DataFrame is dropped
        return Checkpoint(held, lambda: None)

    def free() -> None:
        # Left alone, blocks and shuffle files would wait for a garbage collection in the driver.
        spark.sparkContext._jsc.sc().unpersistRDD(held._jdf.logicalPlan().rdd().id(), False)
        frame._jdf.queryExecution().toRdd().cleanShuffleDependencies(False)

    return Checkpoint(held, free)


def upload(spark: SparkSession, table: pa.Table) -> DataFrame:
    """A DataFrame of the table's rows, held by the driver's JVM. Each batch becomes a task."""
    if not len(table):
        return spark.createDataFrame([], from_arrow_schema(table.schema))
    rows = max(1, len(table) * UPLOAD_BYTES // table.nbytes)
    batches = [table.slice(first, rows).combine_chunks() for first in range(0, len(table), rows)]
    return spark.createDataFrame(pa.concat_tables(batches)).coalesce(core_count(spark))
