"""Removing old versions, and removing users from those that stay.

The log is written first and the rows go afterwards, so a rerun finishes what a dead job began.
"""

import time
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.data.parsing import as_id_type, type_of
from mfspark.engines.holding import hold
from mfspark.settings import Retention
from mfspark.store.layouts import HISTORY, ITEMS, USERS, new_version, time_of
from mfspark.store.ledger import (
    FORMAT_VERSION,
    REMOVED,
    REVISION,
    Entry,
    Ledger,
    Version,
    described,
    stem,
)
from mfspark.store.versions import ModelStore

LEAST_GRACE_HOURS = 24  # for rows that the log does not name: a save may still be writing them


def prune(spark: SparkSession, location: Any, **settings: Any) -> list[str]:
    """Remove old versions and what dead jobs left, and return the versions' names.

    These stay: the current version, the one before it, the latest `keep`, and any that was saved
    or current within `grace_hours`.
    """
    how, store = Retention(**settings), ModelStore(spark, location)
    ledger, now = store.ledger(), time.time()
    kept = {version.name for version in ledger.standing[-2:]}
    kept |= {*[*reversed(ledger.versions)][: how.keep], *[*reversed(ledger.replaced)][:1]}
    doomed = [
        name
        for name, version in ledger.versions.items()
        if name not in kept
        and max(version.saved, ledger.replaced.get(name, 0)) < now - 3600 * how.grace_hours
    ]

    def abandoned(name: str) -> bool:
        return time_of(name) < now - 3600 * max(how.grace_hours, LEAST_GRACE_HOURS)

    strays = list(filter(abandoned, _strays(store, ledger, ITEMS, USERS, HISTORY)))
    _remove(store, ledger, doomed + strays)
    store.checkpoints.clear(abandoned)
    for table in ITEMS, USERS, HISTORY:
        store.layout.vacuum(table, store.format)
    store.checkpoints.vacuum()
    return doomed


def forget(store: ModelStore, users: DataFrame) -> dict[str, int]:
    """Replace each version that has any of these ids by a copy without them.

    Returns each copy's name, and how many users it lost.
    """
    ledger, lost = store.ledger(), {}
    ids = hold(users.toDF("id").dropna().distinct(), eager=True).frame

    def parted(rows: DataFrame, how: str) -> DataFrame:
        own = as_id_type(F.col("id"), type_of(ids, "id"), type_of(rows, "id"))
        return rows.join(ids.select(own.alias("id")), "id", how)

    def holding(version: str, table: str) -> DataFrame:
        return parted(store.layout.read(table, store.format, version), "left_semi")

    for version in ledger.versions.values():
        tables = store.open(version)
        if not (gone := parted(tables.user_factors, "left_semi").count()):
            continue
        history, counts = tables.history, version.info.counts
        counts = replace(counts, users=counts.users - gone)
        if history is not None:
            theirs = parted(history, "left_semi").agg(F.sum(F.size("items"))).collect()[0][0]
            counts, history = (
                replace(counts, ratings=counts.ratings - theirs),
                parted(history, "left_anti"),
            )
        name = stem(version.name) + REVISION + new_version()
        remaining = parted(tables.user_factors, "left_anti")
        store.write(replace(tables, user_factors=remaining, history=history), name)
        info = described(replace(version.info, counts=counts), version.run)
        _succeed(store, version, name, info)
        lost[name] = gone
    ledger = store.ledger()
    strays = {
        n for t in (USERS, HISTORY) for n in _strays(store, ledger, t) if holding(n, t).head()
    }
    _remove(store, ledger, sorted(strays))
    store.checkpoints.clear(lambda name: True)
    return lost


def _succeed(store: ModelStore, old: Version, name: str, info: str) -> None:
    """The copy takes the old version's place: it repeats its entries, and its name sorts next."""

    def copied(entry: Entry) -> Entry:
        own = info if entry.info != "{}" else entry.info
        return entry._replace(version=name, format_version=FORMAT_VERSION, info=own)

    store.open(Version(copied(old.entry), old.saved))
    ledger = store.ledger()
    entries = [copied(entry) for entry in ledger.entries if entry.version == old.name]
    store.record(*entries, Entry(ledger.next_sequence, old.name, time.time(), REMOVED))


def _strays(store: ModelStore, ledger: Ledger, *tables: str) -> list[str]:
    held = {name for table in tables for name in store.layout.versions(table, store.format)}
    return sorted(held - ledger.versions.keys() - ledger.removed)


def _remove(store: ModelStore, ledger: Ledger, names: list[str]) -> None:
    """Also whatever the log has as removed already."""
    if names:
        store.record(*(Entry(ledger.next_sequence, name, time.time(), REMOVED) for name in names))
        ledger = store.ledger()  # one of them may have been promoted meanwhile
    store.remove(sorted(ledger.removed - ledger.versions.keys()))
