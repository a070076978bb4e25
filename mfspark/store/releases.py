"""Listing a location's versions, and choosing the current one by hand."""

import time
from datetime import UTC, datetime
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from mfspark.errors import StoreError
from mfspark.store.ledger import PUBLISHED, WITHDRAWN, Entry, Ledger, Version
from mfspark.store.publishing import record
from mfspark.store.versions import ModelStore

_LISTING = (
    "version string, status string, saved timestamp, algorithm string, rank int, users long, "
    "items long, ratings long, run_id string, data_time string, reason string"
)


def versions(spark: SparkSession, location: Any) -> DataFrame:
    """One row for each saved version, oldest first. docs/operations.md explains the statuses."""
    ledger, rows = ModelStore(spark, location).ledger(), []
    for version in ledger.versions.values():
        info, saved = version.info, datetime.fromtimestamp(version.saved, UTC)
        model = info.algorithm, info.settings["rank"]
        counts = info.counts.users, info.counts.items, info.counts.ratings
        run = (version.run[name] for name in ("id", "data_time", "reason"))
        rows.append((version.name, ledger.status(version), saved, *model, *counts, *run))
    return spark.createDataFrame(rows, _LISTING)


def promote(spark: SparkSession, location: Any, version: str) -> str:
    """Make a saved version current, even a refused or a withdrawn one."""
    store = ModelStore(spark, location)
    ledger = store.ledger()
    return _switch(store, ledger, store.find(ledger, version), withdrawn=None)


def rollback(spark: SparkSession, location: Any, version: str | None = None) -> str:
    """Withdraw the current version, and return the one before it, which becomes current.

    Given a `version`, it does so only if that one is current, which makes it safe to retry.
    """
    store = ModelStore(spark, location)
    ledger = store.ledger()
    current = store.find(ledger, None)
    if store.find(ledger, version) is not current:
        return current.name
    if len(ledger.standing) < 2:
        raise StoreError(
            f"{location} has no earlier version to go back to. Promote a withdrawn one, or train."
        )
    return _switch(store, ledger, ledger.standing[-2], withdrawn=current.name)


def _switch(store: ModelStore, ledger: Ledger, version: Version, withdrawn: str | None) -> str:
    store.open(version)
    also = [Entry(ledger.next_sequence, withdrawn, time.time(), WITHDRAWN)] if withdrawn else []
    after = record(store, ledger, version, PUBLISHED, also=also)
    if (current := store.find(after, None).name) != version.name:
        raise StoreError(
            f"Another job made {current} current meanwhile. Check the versions, and try again."
        )
    return version.name
