"""What a location's log says about its versions. No Spark here. See docs/storage.md."""

import json
import re
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from mfspark.tables import Info

FORMAT_VERSION = 4
CREATED, PUBLISHED, WITHDRAWN, REMOVED = "created", "published", "withdrawn", "removed"
SAVED, REFUSED, BACKFILL = UNPUBLISHED = "saved", "refused", "backfill"
REVISION = "-r"  # after this, a name tells the copies that forgetting users made of one version
VERSION_NAME = re.compile(r"\d{8}T\d{6}(\d{6})?Z-[\w-]+")
_STAMP = "%Y%m%dT%H%M%S"


class Entry(NamedTuple):
    sequence: int
    version: str
    time: float  # in seconds since 1970
    event: str
    format_version: int = FORMAT_VERSION
    info: str = "{}"


@dataclass(frozen=True)
class Version:
    """By its latest entry that describes it."""

    entry: Entry
    saved: float

    @property
    def name(self) -> str:
        return self.entry.version

    @cached_property
    def info(self) -> Info:
        return Info.from_json(self.entry.info)

    def logged(self, event: str, sequence: int, reason: str | None = None) -> Entry:
        """In the format that it was saved in, so that the release that saved it still opens it."""
        entry = self.entry._replace(sequence=sequence, time=time.time(), event=event)
        if reason == self.run["reason"]:
            return entry
        run = {"run": self.run | {"reason": reason}}
        return entry._replace(info=json.dumps(json.loads(entry.info) | run))

    @cached_property
    def run(self) -> dict[str, Any]:
        """Its `id`, its `data_time` and the `reason` for which it was last held back, if any."""
        return {"id": None, "data_time": None, "reason": None} | json.loads(self.entry.info).get(
            "run", {}
        )


def new_version() -> str:
    """Names sort by time."""
    return f"{datetime.now(UTC):{_STAMP}%f}Z-{secrets.token_hex(4)}"


def time_of(version: str) -> float:
    """When the rows under this name began to be written."""
    stamp = re.findall(r"\d{8}T\d{6}", version)[-1]
    return datetime.strptime(stamp, _STAMP).replace(tzinfo=UTC).timestamp()


def stem(version: str) -> str:
    return version.partition(REVISION)[0]


def described(info: Info, run: dict[str, Any]) -> str:
    return json.dumps(json.loads(info.to_json()) | {"run": run})


class Ledger:
    def __init__(self, entries: Iterable[Entry]) -> None:
        # Saves that finish at once share a sequence; their names break the tie.
        self.entries = sorted(entries)
        self.next_sequence = 1 + max((entry.sequence for entry in self.entries), default=-1)
        self.replaced: dict[str, float] = {}  # when each version last ceased to be current
        versions: dict[str, Version] = {}
        standing: dict[str, None] = {}  # not withdrawn, in order of when they were last current
        current = None
        for entry in self.entries:
            name = entry.version
            if entry.event in (PUBLISHED, *UNPUBLISHED):
                versions[name] = Version(
                    entry, versions.get(name, Version(entry, entry.time)).saved
                )
            if entry.event in (PUBLISHED, WITHDRAWN, REFUSED):
                standing.pop(name, None)
            if entry.event == PUBLISHED:
                # A copy without some users does not replace its original: it takes its place.
                if current and stem(current) != stem(name):
                    self.replaced.pop(current, None)
                    self.replaced[current] = entry.time
                current, standing[name] = name, None
        self.removed = {entry.version for entry in self.entries if entry.event == REMOVED}
        kept = (v for v in versions.values() if v.name not in self.removed or v.name == current)
        self.versions = {version.name: version for version in sorted(kept, key=lambda v: v.saved)}
        self.standing = [self.versions[name] for name in standing if name in self.versions]
        self.current = self.versions[current] if current else None

    def status(self, version: Version) -> str:
        if version is self.current:
            return "current"
        if version in self.standing:
            return "kept"
        return WITHDRAWN if version.entry.event == PUBLISHED else version.entry.event

    def find(self, name: str) -> Version | None:
        """By its name, by the name that it had before users were forgotten, or by its run id."""
        latest_first = sorted(
            self.versions.values(), key=lambda v: (v.name in self.removed, -v.saved)
        )
        return next(
            (v for v in latest_first if stem(v.name) == stem(name) or v.run["id"] == name), None
        )

    @property
    def data_time(self) -> str | None:
        """Of what is being served."""
        return next(filter(None, (v.run["data_time"] for v in reversed(self.standing))), None)
