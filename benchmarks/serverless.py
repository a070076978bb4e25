"""The limits of Databricks serverless, imposed on this process's Connect client."""

import sys
from collections.abc import Callable
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql.connect.catalog import Catalog
from pyspark.sql.connect.conf import RuntimeConf
from pyspark.sql.connect.dataframe import DataFrame

SETTABLE = {
    "spark.sql.ansi.enabled",
    "spark.sql.session.timeZone",
    "spark.sql.shuffle.partitions",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.legacy.timeParserPolicy",
    "spark.databricks.execution.timeout",
}


def impose() -> None:
    def unsupported(*_: Any, **__: Any) -> None:
        raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] It is not supported here.")

    def limited(method: Callable) -> Callable:
        def call(conf: RuntimeConf, key: str, *more: Any, **named: Any) -> Any:
            pysparks_own = sys._getframe(1).f_globals["__name__"].startswith("pyspark.")
            if key not in SETTABLE and not pysparks_own:
                raise AnalysisException(f"[CONFIG_NOT_AVAILABLE] {key} is not available.")
            return method(conf, key, *more, **named)

        return call

    for name in "cache", "persist", "unpersist", "checkpoint", "localCheckpoint":
        setattr(DataFrame, name, unsupported)
    for name in "cacheTable", "uncacheTable", "clearCache", "refreshTable":
        setattr(Catalog, name, unsupported)
    for name in "get", "set", "unset":
        setattr(RuntimeConf, name, limited(getattr(RuntimeConf, name)))
