"""The Spark session: the platform's if there is one, else an embedded one on loopback."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from importlib.metadata import version
from itertools import accumulate, chain
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from mfspark.data.locations import as_text, is_catalog_name
from mfspark.engines.platform import BATCH_BYTES, UNMEASURED
from mfspark.engines.resources import free_memory, usable_cores
from mfspark.errors import SettingError, SetupError, require

OLDEST_JAVA = 17
SMALL_BYTES = 16 << 20
_LOCATIONS = ("input", "validation", "views", "model", "output", "train", "test", "users", "items",
              "among", "exclude", "titles", "held_out")  # fmt: skip
# A job on little data ends before the JVM's optimising compiler has repaid its cost.
SHORT_JOB = {
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
}
_PLATFORM_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")


def on_platform() -> bool:
    """Whether spark-submit, Connect, Databricks or the calling program provides the session."""
    return bool(SparkSession.getActiveSession()) or any(map(os.environ.get, _PLATFORM_VARIABLES))


def get_session(settings: dict[str, str] | None = None) -> SparkSession:
    return SparkSession.builder.getOrCreate() if on_platform() else embedded_session(True, settings)


def session_for(values: Mapping[str, Any], writes_delta: bool) -> SparkSession:
    """For a command with these settings."""
    if on_platform():
        return get_session()
    for name in ("model", "output", "train", "test"):
        if is_catalog_name(location := values.get(name) or ""):
            raise SettingError(
                f"{location} reads as a catalog name, but embedded Spark keeps no catalog. Write "
                f"./{location} if you mean a path, or run by spark-submit or Spark Connect."
            )
    # Delta's jars are a download, so a job on local Parquet and text does without them.
    paths = [as_text(values[name]) for name in _LOCATIONS if values.get(name)]
    logs = (Path(path, folder, "_delta_log") for path in paths for folder in ("", "versions"))
    remote = any("://" in path for path in paths)
    delta = writes_delta or remote or any(map(Path.exists, logs))
    return embedded_session(
        delta, SHORT_JOB if _is_small(values.get("input") or values["model"]) else None
    )


def _is_small(location: str) -> bool:
    path = Path(as_text(location))
    sizes = accumulate(file.stat().st_size for file in chain([path], path.rglob("*")))
    return path.exists() and all(size < SMALL_BYTES for size in sizes)


def embedded_session(delta: bool = True, settings: dict[str, str] | None = None) -> SparkSession:
    """Without `delta` it skips Delta's jars, and so needs no download."""
    check_java()
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    cores = usable_cores()
    defaults: dict[str, Any] = {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{max(1024, free_memory() // 3 >> 20)}m",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.python.sql.dataFrameDebugging.enabled": "false",  # it slows each call on a Column
        BATCH_BYTES: UNMEASURED,  # scoring is lazy, so it cannot set this for itself
        "spark.sql.shuffle.partitions": str(4 * cores),
    }
    builder = SparkSession.builder.appName("mfspark").config(map=defaults | (settings or {}))
    return _start_with_delta(builder) if delta else builder.getOrCreate()


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=home and os.path.join(home, "bin"))
    shown = (
        subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    )
    found = re.search(r'version "(\d+)', shown)
    if not found or int(found[1]) < OLDEST_JAVA:
        place = f"JAVA_HOME ({home})" if home else "the PATH"
        raise SetupError(
            f"Spark needs Java {OLDEST_JAVA} or newer, and {place} has "
            f"{'an older one' if found else 'none'}. Install it, for example with  apt install "
            "openjdk-17-jre-headless  or  brew install openjdk@17 , and set JAVA_HOME if need be."
        )


def _start_with_delta(builder: SparkSession.Builder) -> SparkSession:
    """Maven resolution takes seconds and prints a page, so the jars' paths are remembered."""
    require("delta")
    builder.config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
    builder.config(
        "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog"
    )
    builder.config("spark.databricks.delta.snapshotPartitions", "1")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mfspark")
    listing = cache / f"delta-{version('delta-spark')}-spark-{version('pyspark')}.txt"
    jars = listing.read_text().splitlines() if listing.exists() else []
    if jars and all(map(os.path.exists, jars)):
        return builder.config("spark.jars", ",".join(jars)).getOrCreate()

    from delta import configure_spark_with_delta_pip
    from filelock import FileLock

    try:
        with contextlib.ExitStack() as turn:
            with contextlib.suppress(OSError):  # two fetches at once spoil each other's files
                turn.enter_context(FileLock(cache / "fetching.lock"))
            spark = configure_spark_with_delta_pip(builder).getOrCreate()
    except PySparkRuntimeError:
        raise SetupError(
            "Spark did not start; most likely it could not fetch Delta's jars from Maven Central "
            "(see above). Put them in your local Maven repository, or use --format parquet."
        ) from None
    with contextlib.suppress(OSError):
        urls = str(spark.conf.get("spark.jars")).split(",")
        listing.write_text("\n".join(url2pathname(urlparse(url).path) for url in urls))
    return spark
