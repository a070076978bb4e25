"""Saving a version, and deciding whether it becomes current. See docs/operations.md."""

import contextlib
import logging
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from mfspark.data.parsing import type_of
from mfspark.errors import GateError, SettingError, StoreError
from mfspark.settings import Gating, Saving
from mfspark.store import gate
from mfspark.store.layouts import new_version
from mfspark.store.ledger import (
    BACKFILL,
    PUBLISHED,
    REFUSED,
    SAVED,
    UNPUBLISHED,
    Entry,
    Ledger,
    Version,
    described,
)
from mfspark.store.versions import ModelStore
from mfspark.tables import Tables

# The reasons to refuse a version's tables, given the current version.
Trial = Callable[[Tables, Version | None], list[str]]
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
log = logging.getLogger("mfspark")


def save(store: ModelStore, tables: Tables, format: str | None, how: Saving, gating: Gating) -> str:
    info, run = tables.info, {"id": how.run_id or None, "data_time": data_time(how)}
    frames = tables.user_factors, tables.item_factors
    ledger = store.claim(format, [type_of(frame, "id").simpleString() for frame in frames])
    if info.folded_into:  # it is as old as the training that it rests on
        base = ledger.find(info.folded_into)
        run["data_time"] = base.run["data_time"] if base else None

    def earlier_attempt(ledger: Ledger) -> Version | None:
        found = ledger.find(how.run_id) if how.run_id else None
        if not found or ledger.status(found) == REFUSED:  # this one may have had another start
            return None
        return found if info.fingerprint and found.info.fingerprint == info.fingerprint else None

    if (version := earlier_attempt(ledger)) is None:
        entry = Entry(0, new_version(), time.time(), SAVED, info=described(info, run))
        store.write(tables, entry.version)
        version = Version(entry, entry.time)
    written = store.open(version)
    version = earlier_attempt(ledger := store.ledger()) or version  # attempts can overlap
    refusal = None
    try:
        if how.publish:
            release(store, ledger, version, written, gating)
        elif version.name not in ledger.versions:
            _record(store, ledger, version, SAVED)
    except GateError as error:
        refusal = error
    store.checkpoints.clear(lambda name: f"-{info.fingerprint}-" in name)
    if refusal:
        raise refusal
    return version.name


def release(
    store: ModelStore,
    ledger: Ledger,
    version: Version,
    tables: Tables,
    gating: Gating,
    trial: Trial | None = None,
) -> None:
    """Make it current, unless it has been so before, is a backfill, or fails the gate."""
    if version.name in ledger.versions and ledger.status(version) not in UNPUBLISHED:
        log.warning(f"Version {version.name} was published before, so nothing changed.")
        return
    own, served, current = version.run["data_time"], ledger.data_time, ledger.current
    reasons, base = [], version.info.folded_into
    if current and base != current.name and any(e.version == base for e in ledger.entries):
        reasons.append(f"it was folded into {base}, but {current.name} is current (fold in again)")
    elif own and served and own < served:
        reason = f"its data time, {own}, is before the current one, {served}"
        _record(store, ledger, version, BACKFILL, reason)
        log.warning(f"Version {version.name} is kept as a backfill: {reason}.")
        return
    if gating.gate:
        reasons += gate.falls(version, current, gating.max_fall) if current else []
        reasons += gate.not_finite(tables)
        reasons += trial(tables, current) if trial and not reasons else []
    if reasons:
        _record(store, ledger, version, REFUSED, "; ".join(reasons))
        raise GateError(
            f"Version {version.name} was saved, but not made current: {'; '.join(reasons)}. Check "
            f"the input and run again or, to overrule the gate:  mfspark promote --model "
            f"{store.location} --version {version.name}"
        )
    _settle(store, ledger, _record(store, ledger, version, PUBLISHED), version)


def data_time(how: Saving) -> str | None:
    """In UTC, and in a form that sorts."""
    in_name = _DATE.search(how.run_id or "")
    with contextlib.suppress(ValueError):
        given = datetime.fromisoformat(how.data_time or (in_name[0] if in_name else ""))
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC).isoformat()
    if how.data_time:
        raise SettingError(f"data_time cannot be {how.data_time!r}. Write it as 2024-01-31T18:00.")
    return None


def _record(
    store: ModelStore, ledger: Ledger, version: Version, event: str, reason: str | None = None
) -> Ledger:
    """Returns the log as it is afterwards."""
    info = described(version.info, version.run | {"reason": reason})
    store.record(Entry(ledger.next_sequence, version.name, time.time(), event, info=info))
    if version.name not in (after := store.ledger()).versions:
        raise StoreError(
            f"Another job disturbed {store.location} while version {version.name} was being "
            "recorded. Run this one again."
        )
    return after


def _settle(store: ModelStore, before: Ledger, after: Ledger, version: Version) -> None:
    """Of two that publish at once, one sees the other here, and puts the right one last."""
    unseen = [e for e in after.entries if e.event == PUBLISHED and e not in before.entries]
    contenders = [after.versions[e.version] for e in unseen if e.version in after.versions]

    def claim(one: Version) -> tuple:
        folded = one.info.folded_into is not None
        return not folded, one.run["data_time"] or "", folded and one.name != version.name

    winner = max(reversed(contenders), key=claim)
    if winner is not after.current:
        store.record(winner.entry._replace(sequence=after.next_sequence, time=time.time()))
    if version.info.folded_into and winner.name != version.name:
        raise GateError(f"Another job published {winner.name} meanwhile. Fold in again.")
