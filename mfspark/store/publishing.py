"""Saving a version, and deciding whether it becomes current. See docs/operations.md."""

import contextlib
import logging
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from mfspark.data.parsing import type_of
from mfspark.errors import GateError, SettingError, StoreError
from mfspark.settings import Gating, Saving
from mfspark.store import gate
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
    new_version,
    stem,
)
from mfspark.store.versions import ModelStore
from mfspark.tables import Info, Tables

# The reasons to refuse a version's tables, given the current version.
Trial = Callable[[Tables, Version | None], list[str]]
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?")
log = logging.getLogger("mfspark")


def save(store: ModelStore, tables: Tables, format: str | None, how: Saving, gating: Gating) -> str:
    info, run = tables.info, {"id": how.run_id or None, "data_time": data_time(how)}
    frames = tables.user_factors, tables.item_factors
    ledger = store.claim(format, [type_of(frame, "id") for frame in frames])
    if base := ledger.find(info.folded_into or ""):  # as old as the training that it rests on
        run["data_time"] = base.run["data_time"]

    def earlier_attempt(ledger: Ledger) -> Version | None:
        """A refused one does not count, since this one may have had another start."""
        for found in reversed(ledger.versions.values()) if how.run_id and info.fingerprint else ():
            if found.run["id"] == how.run_id and _is_fold_in(found.info) == _is_fold_in(info):
                same = found.info.fingerprint == info.fingerprint
                return found if same and ledger.status(found) != REFUSED else None
        return None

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
            record(store, ledger, version, SAVED)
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
        reasons.append(
            f"it was folded into {base}, but {current.name} is current (load it, and fold in again)"
        )
    elif own and served and own < served:
        reason = f"its data time, {own}, is before the current one, {served}"
        record(store, ledger, version, BACKFILL, reason)
        log.warning(f"Version {version.name} is kept as a backfill: {reason}.")
        return
    if gating.gate:
        reasons += gate.falls(version, current, gating.max_fall) if current else []
        reasons += gate.not_finite(tables)
        reasons += trial(tables, current) if trial and not reasons else []
    if reasons:
        record(store, ledger, version, REFUSED, "; ".join(reasons))
        raise GateError(
            f"Version {version.name} was saved, but not made current: {'; '.join(reasons)}. Check "
            f"the input and run again or, to overrule the gate:  mfspark promote --model "
            f"{store.location} --version {version.name}"
        )
    _settle(store, ledger, record(store, ledger, version, PUBLISHED), version)


def data_time(how: Saving) -> str | None:
    """In UTC, and in a form that sorts."""
    in_name = _DATE.search(how.run_id or "")
    with contextlib.suppress(ValueError):
        given = datetime.fromisoformat(how.data_time or (in_name[0] if in_name else ""))
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC).isoformat()
    if how.data_time:
        raise SettingError(f"data_time cannot be {how.data_time!r}. Write it as 2024-01-31T18:00.")
    return None


def record(
    store: ModelStore,
    ledger: Ledger,
    version: Version,
    event: str,
    reason: str | None = None,
    also: Sequence[Entry] = (),
) -> Ledger:
    """Returns the log as it is afterwards."""
    store.record(version.logged(event, ledger.next_sequence, reason), *also)
    after = store.ledger()
    if version.name in after.removed:
        sound = [other for other in after.standing if other.name not in after.removed]
        if sound and sound[-1] is not after.current:
            store.record(sound[-1].logged(PUBLISHED, after.next_sequence))
        raise StoreError(f"Another job removed version {version.name} meanwhile. Run this again.")
    if version.name not in after.versions:
        raise StoreError(f"Another job disturbed the log of {store.location}. Run this again.")
    return after


def _is_fold_in(info: Info) -> bool:
    return info.folded_into is not None


def _settle(store: ModelStore, before: Ledger, after: Ledger, version: Version) -> None:
    """Of two that publish at once, one sees the other here, and puts the right one last."""
    seen = {(stem(entry.version), entry.sequence) for entry in before.entries}
    contenders = [v for v in after.standing if (stem(v.name), v.entry.sequence) not in seen]

    def claim(one: Version) -> tuple:
        folded = _is_fold_in(one.info)
        return not folded, one.run["data_time"] or "", folded and one.name != version.name

    winner = max(reversed(contenders), key=claim, default=version)
    reason, entries = f"another job published {winner.name} meanwhile", []
    if contenders and winner is not after.current:
        entries.append(winner.logged(PUBLISHED, after.next_sequence))
    if lost := _is_fold_in(version.info) and winner.name != version.name:
        entries.append(version.logged(REFUSED, after.next_sequence, reason))
    if entries:
        store.record(*entries)
    if lost:
        raise GateError(f"Version {version.name} is not current: {reason}; fold in again.")
