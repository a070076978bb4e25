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
from mfspark.errors import StoreError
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
from mfspark.tables import Tables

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
        _remove(store, ledger, [named.name])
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

    strays = list(filter(abandoned, _strays(store, ledger)))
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
    ids = hold(users.toDF("id").dropna().distinct(), eager=True).frame
    clean: dict[str, str] = {}  # for each version that was dealt with, the one that stands for it
    lost: dict[str, int] = {}
    damaged: dict[str, StoreError] = {}
    while True:  # other jobs may save or publish meanwhile
        ledger = store.ledger()
        done = (clean.keys() | damaged.keys() | lost.keys()) - ledger.removed
        if not (left := [one for name, one in ledger.versions.items() if name not in done]):
            break
        for version in left:
            try:
                tables = store.open(version)
            except StoreError as error:
                if version.name in ledger.removed:
                    raise
                damaged[version.name] = error
                continue
            remaining, gone = _without(tables, ids)
            base, name = version.info.folded_into, version.name
            if gone or (base and clean.get(base, base) != base):
                info = replace(remaining.info, folded_into=clean.get(base or "", base))
                name = _succeed(store, version, replace(remaining, info=info))
                lost[name] = gone
            clean[version.name] = name
    _remove(store, ledger, _strays(store, ledger))
    store.checkpoints.clear(lambda name: True)
    for name, problem in damaged.items():
        raise StoreError(
            f"The users have left every version but {', '.join(damaged)}. Remove such a version "
            f"with  prune --version {name} , or run this again once it can be read. {problem}"
        )
    return lost


def _without(tables: Tables, ids: DataFrame) -> tuple[Tables, int]:
    """And how many users that takes away."""
    own = as_id_type(F.col("id"), type_of(ids, "id"), type_of(tables.user_factors, "id"))
    ids, history, counts = ids.select(own.alias("id")), tables.history, tables.info.counts
    if not (gone := tables.user_factors.join(ids, "id", "left_semi").count()):
        return tables, 0
    counts = replace(counts, users=counts.users - gone)
    if history is not None:
        theirs = history.join(ids, "id", "left_semi").agg(F.sum(F.size("items"))).collect()[0][0]
        counts = replace(counts, ratings=counts.ratings - theirs)
        history = history.join(ids, "id", "left_anti")
    users = tables.user_factors.join(ids, "id", "left_anti")
    return Tables(users, tables.item_factors, history, replace(tables.info, counts=counts)), gone


def _succeed(store: ModelStore, old: Version, tables: Tables) -> str:
    """The copy takes the old version's place: it repeats its entries, and its name sorts next."""
    name, info = stem(old.name) + REVISION + new_version(), described(tables.info, old.run)

    def copied(entry: Entry) -> Entry:
        own = info if entry.info != "{}" else entry.info
        return entry._replace(version=name, format_version=FORMAT_VERSION, info=own)

    store.write(tables, name)
    store.open(Version(copied(old.entry), old.saved))
    ledger = store.ledger()
    entries = [copied(e) for e in ledger.entries if e.version == old.name and e.event != REMOVED]
    store.record(*entries, Entry(ledger.next_sequence, old.name, time.time(), REMOVED))
    return name


def _strays(store: ModelStore, ledger: Ledger) -> list[str]:
    listed = (
        store.layout.versions(t, store.format, unfinished=True) for t in (ITEMS, USERS, HISTORY)
    )
    return sorted(set().union(*listed) - ledger.versions.keys() - ledger.removed)


def _remove(store: ModelStore, ledger: Ledger, names: list[str]) -> None:
    """Also whatever the log has as removed already."""
    if names:
        store.record(*(Entry(ledger.next_sequence, name, time.time(), REMOVED) for name in names))
        ledger = store.ledger()  # one of them may have been promoted meanwhile
    store.remove(sorted(ledger.removed - ledger.versions.keys()))
