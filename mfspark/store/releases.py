"""Listing a location's versions, and choosing the current one."""

from typing import Any

from pyspark.sql import DataFrame, Row, SparkSession

from mfspark.errors import StoreError
from mfspark.store.versions import PUBLISHED, WITHDRAWN, ModelStore
from mfspark.tables import Info

_LISTING = (
    "version string, status string, saved timestamp, algorithm string, rank int, users long, "
    "items long, ratings long"
)


def versions(spark: SparkSession, location: Any) -> DataFrame:
    """One row for each saved version, oldest first. Its status is current, kept or withdrawn."""
    log, rows = ModelStore(spark, location).entries(), {}
    standing = _standing(log)
    statuses = dict.fromkeys(standing, "kept") | dict.fromkeys(standing[-1:], "current")
    for entry in log:
        if entry.event == PUBLISHED and entry.version not in rows:
            info, status = Info.from_json(entry.info), statuses.get(entry.version, WITHDRAWN)
            counts = info.counts.users, info.counts.items, info.counts.ratings
            model = info.algorithm, info.settings["rank"]
            rows[entry.version] = entry.version, status, entry.time, *model, *counts
    return spark.createDataFrame(list(rows.values()), _LISTING)


def promote(spark: SparkSession, location: Any, version: str) -> str:
    """Make a saved version current, even a withdrawn one."""
    store = ModelStore(spark, location)
    return _switch(store, store.entries(), version, withdrawn=None)


def rollback(spark: SparkSession, location: Any) -> str:
    """Withdraw the current version, and return the one before it, which becomes current."""
    store = ModelStore(spark, location)
    log = store.entries()
    standing = _standing(log)
    if len(standing) < 2:
        raise StoreError(
            f"{location} has no earlier version to go back to. Promote a withdrawn one, or train."
        )
    return _switch(store, log, standing[-2], withdrawn=standing[-1])


def _standing(log: list[Row]) -> list[str]:
    """The versions that are not withdrawn, in the order in which they were last current."""
    standing: dict[str, None] = {}
    for entry in log:
        standing.pop(entry.version, None)
        if entry.event == PUBLISHED:
            standing[entry.version] = None
    return list(standing)


def _switch(store: ModelStore, log: list[Row], version: str, withdrawn: str | None) -> str:
    tables, version = store.load(version)
    counts = tables.info.counts
    if (tables.user_factors.count(), tables.item_factors.count()) != (counts.users, counts.items):
        raise StoreError(
            f"Version {version} has lost rows of its factor tables, so it was not made current. "
            "Promote another, or train again."
        )
    saved = next(entry for entry in log if (entry.event, entry.version) == (PUBLISHED, version))
    store.publish_again(saved, 1 + log[-1].sequence, withdrawn)
    if (current := _standing(store.entries())[-1]) != version:
        raise StoreError(
            f"Another job made {current} current meanwhile. Check the versions, and try again."
        )
    return version
