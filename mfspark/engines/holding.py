"""Computing a DataFrame once and holding its rows.

The executors hold them where Spark allows it. Databricks serverless does not, nor does Connect
before Spark 4; there they go to a scratch table.
"""

import atexit
import contextlib
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

from pyspark import StorageLevel
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession

from mfspark import compat
from mfspark.engines.platform import is_local
from mfspark.errors import SetupError

SCRATCH = "MFSPARK_SCRATCH"  # names the schema for scratch tables; by default, the current one
ABANDONED_SECONDS = 7 * 86_400
_NAME = re.compile(r"mfspark_scratch_(\d+)_[0-9a-f]{8}")
_on_executors: WeakKeyDictionary[SparkSession, bool] = WeakKeyDictionary()
_tables: dict[str, SparkSession] = {}
_temporary: ContextVar[contextlib.ExitStack | None] = ContextVar("temporary", default=None)
_chosen_schema: ContextVar[str | None] = ContextVar("schema", default=None)


@dataclass(frozen=True)
class Held:
    """A DataFrame that is cut from its lineage."""

    frame: DataFrame
    free: Callable[[], None]


def on_executors(spark: SparkSession) -> bool:
    if spark not in _on_executors:
        try:
            spark.range(0).localCheckpoint(eager=False)
            _on_executors[spark] = True
        except PySparkException:
            _drop_abandoned(spark)
            _on_executors[spark] = False
    return _on_executors[spark]


def hold(frame: DataFrame, eager: bool, filtered_by: str | None = None) -> Held:
    in_place = on_executors(frame.sparkSession)
    held = _checkpointed(frame, eager) if in_place else _in_table(frame, filtered_by)
    if (block := _temporary.get()) is not None:
        block.callback(held.free)
    return held


@contextlib.contextmanager
def temporary() -> Iterator[None]:
    """Frees what this thread holds within it."""
    with contextlib.ExitStack() as block:
        block.callback(_temporary.reset, _temporary.set(block))
        yield


def _checkpointed(frame: DataFrame, eager: bool) -> Held:
    """On a cluster each partition is held twice, so that losing one executor loses nothing."""
    spark = frame.sparkSession
    level = StorageLevel(True, True, False, True, 1 if is_local(spark) else 2)
    held = compat.local_checkpoint(frame, eager, level)
    if not compat.is_classic(spark):  # the server frees it once the DataFrame is dropped
        return Held(held, lambda: None)

    def free() -> None:
        # Left alone, blocks and shuffle files would wait for a garbage collection in the driver.
        spark.sparkContext._jsc.sc().unpersistRDD(held._jdf.logicalPlan().rdd().id(), False)
        frame._jdf.queryExecution().toRdd().cleanShuffleDependencies(False)

    return Held(held, free)


@contextlib.contextmanager
def tidy(schema: str | None = None) -> Iterator[None]:
    """Drops the scratch tables that are made within it. Others go when the process ends."""
    before, chosen = set(_tables), _chosen_schema.set(schema)
    try:
        yield
    finally:
        _chosen_schema.reset(chosen)
        _drop_all(before)


def _in_table(frame: DataFrame, filtered_by: str | None) -> Held:
    """A table takes fewer kinds of name than a DataFrame does, so its columns are numbered."""
    spark, schema = frame.sparkSession, _schema(frame.sparkSession)
    name = f"{schema}.mfspark_scratch_{int(time.time())}_{secrets.token_hex(4)}"
    numbered = {own: f"c{number}" for number, own in enumerate(frame.columns)}
    writer = frame.toDF(*numbered.values()).write
    if filtered_by:  # such rows are packed already
        writer = writer.partitionBy(numbered[filtered_by]).option("compression", "none")
    _tables[name] = spark
    try:
        writer.saveAsTable(name)
    except AnalysisException as error:
        _drop(name)
        raise _no_scratch(schema, error) from error
    return Held(spark.table(name).select(*numbered.values()).toDF(*numbered), partial(_drop, name))


def _schema(spark: SparkSession) -> str:
    return _chosen_schema.get() or os.environ.get(SCRATCH) or f"`{spark.catalog.currentDatabase()}`"


def _no_scratch(schema: str, error: Exception) -> SetupError:
    return SetupError(
        f"This session has no checkpoints, so mfspark needs scratch tables, but cannot make one in "
        f"{schema}. Name a schema that you may write to in {SCRATCH} (--scratch). Spark says: "
        + str(error).splitlines()[0]
    )


def _drop(name: str) -> None:
    if spark := _tables.pop(name, None):
        spark.sql(f"DROP TABLE IF EXISTS {name}")


@atexit.register
def _drop_all(kept: set[str] | None = None) -> None:
    for name in _tables.keys() - (kept or set()):
        if not getattr(_tables[name], "is_stopped", False):
            with contextlib.suppress(PySparkException, RuntimeError):  # a later job sweeps it up
                _drop(name)


def _drop_abandoned(spark: SparkSession) -> None:
    schema = _schema(spark)
    try:
        listed = spark.sql(f"SHOW TABLES IN {schema} LIKE 'mfspark_scratch_*'").collect()
    except AnalysisException as error:
        raise _no_scratch(schema, error) from error
    for found in filter(None, (_NAME.fullmatch(row.tableName) for row in listed)):
        if int(found[1]) < time.time() - ABANDONED_SECONDS:
            with contextlib.suppress(PySparkException):  # it may be someone else's
                spark.sql(f"DROP TABLE IF EXISTS {schema}.{found[0]}")
