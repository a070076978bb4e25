"""Removing users from a stored model: each version that has them gives way to a copy without them.

The log is written first and the rows go afterwards, so a rerun finishes what a dead job began.
"""

import time
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark.data.selecting import ids_in, with_ids
from mfspark.engines.holding import hold, temporary
from mfspark.errors import StoreError
from mfspark.store.ledger import (
    FORMAT_VERSION,
    REMOVED,
    REVISION,
    Entry,
    Version,
    described,
    new_version,
    stem,
)
from mfspark.store.retention import remove, strays
from mfspark.store.versions import ModelStore
from mfspark.tables import Tables
from mfspark.training.progress import announce


def forget(spark: SparkSession, location: Any, users: DataFrame) -> dict[str, int]:
    """Remove these users from every version, and return how many each changed one lost."""
    store = ModelStore(spark, location)
    ledger = store.ledger()
    latest = store.find(ledger, next(reversed(ledger.versions), None))
    with temporary():
        ids = hold(ids_in(users, "user", latest.info.names).dropna().distinct(), eager=True).frame
        lost, given = _replace_versions(store, ids), ids.count()
    announce(f"of {given:,} users to forget, a version had up to {max(lost.values(), default=0):,}")
    return lost


def _replace_versions(store: ModelStore, ids: DataFrame) -> dict[str, int]:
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
    remove(store, ledger, strays(store, ledger))
    store.checkpoints.clear(lambda name: True)
    for name, problem in damaged.items():
        raise StoreError(
            f"The users have left every version but {', '.join(damaged)}. Remove such a version "
            f"with  prune --version {name} , or run this again once it can be read. {problem}"
        )
    return lost


def _without(tables: Tables, ids: DataFrame) -> tuple[Tables, int]:
    """And how many users that takes away."""
    history, counts = tables.history, tables.info.counts
    if not (gone := with_ids(tables.user_factors, ids).count()):
        return tables, 0
    counts = replace(counts, users=counts.users - gone)
    if history is not None:
        theirs = with_ids(history, ids).agg(F.sum(F.size("items"))).collect()[0][0]
        counts = replace(counts, ratings=counts.ratings - theirs)
        history = with_ids(history, ids, "left_anti")
    users = with_ids(tables.user_factors, ids, "left_anti")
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
