"""Removing old versions.

The log is written first and the rows go afterwards, so a rerun finishes what a dead job began.
"""

import time
from typing import Any

from pyspark.sql import SparkSession

from mfspark.errors import StoreError
from mfspark.settings import Retention
from mfspark.store.layouts import HISTORY, ITEMS, USERS
from mfspark.store.ledger import (
    REMOVED,
    Entry,
    Ledger,
    time_of,
)
from mfspark.store.versions import ModelStore

LEAST_GRACE_HOURS = 24  # for rows that the log does not name: a save may still be writing them


def prune(
    spark: SparkSession, location: Any, version: str | None = None, **settings: Any
) -> list[str]:
    """Remove old versions and what dead jobs left, and return the versions' names.

    These stay: the current version, the one before it, the latest `keep`, and any that was saved
    or current within `grace_hours`. Given a `version`, it removes just that one.
    """
    how, store = Retention(**settings), ModelStore(spark, location)
    ledger, now = store.ledger(), time.time()
    if version is not None:
        if (named := store.find(ledger, version)) is ledger.current:
            raise StoreError(f"{named.name} is current. Roll back or promote another first.")
        remove(store, ledger, [named.name])
        return [named.name]
    kept = {one.name for one in ledger.standing[-2:]}
    kept |= {*[*reversed(ledger.versions)][: how.keep], *[*reversed(ledger.replaced)][:1]}
    doomed = [
        name
        for name, one in ledger.versions.items()
        if name not in kept
        and max(one.saved, ledger.replaced.get(name, 0)) < now - 3600 * how.grace_hours
    ]

    def abandoned(name: str) -> bool:
        return time_of(name) < now - 3600 * max(how.grace_hours, LEAST_GRACE_HOURS)

    remove(store, ledger, [*doomed, *filter(abandoned, strays(store, ledger))])
    store.checkpoints.clear(abandoned)
    for table in ITEMS, USERS, HISTORY:
        store.layout.vacuum(table, store.format)
    store.checkpoints.vacuum()
    return doomed


def strays(store: ModelStore, ledger: Ledger) -> list[str]:
    """The versions that have rows but are not in the log."""
    listed = (
        store.layout.versions(t, store.format, unfinished=True) for t in (ITEMS, USERS, HISTORY)
    )
    return sorted(set().union(*listed) - ledger.versions.keys() - ledger.removed)


def remove(store: ModelStore, ledger: Ledger, names: list[str]) -> None:
    """Also whatever the log has as removed already."""
    if names:
        store.record(*(Entry(ledger.next_sequence, name, time.time(), REMOVED) for name in names))
        ledger = store.ledger()  # one of them may have been promoted meanwhile
    store.remove(sorted(ledger.removed - ledger.versions.keys()))
