"""The real solver on a small table in this process, a sweep at a time. No Spark here."""

import threading
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mfspark.blocks import ids
from mfspark.blocks.chunks import HELD_OUT, TRAINING, pack
from mfspark.blocks.cutting import SIDES, Layout
from mfspark.engines.base import Scope
from mfspark.engines.memory import MemoryEngine
from mfspark.engines.resources import usable_cores
from mfspark.errors import InputError
from mfspark.report.geometry import fame, project, ranked
from mfspark.report.scene import DRAWN_ITEMS, Entry, Focus, Scene, label
from mfspark.scoring.cells import Ranker
from mfspark.settings import ALSSettings
from mfspark.tables import Contents, Iteration
from mfspark.training.cut import cut
from mfspark.training.export import export
from mfspark.training.sweeps import Sweeps

HELD_OUT_SHARE, LISTED, OFFERED_USERS, MOST_SWEEPS = 0.2, 6, 100, 40


@dataclass(frozen=True)
class Playground:
    """Tables of user, item, value and so on, and each item's label and colour."""

    training: pa.Table
    held_out: pa.Table
    implicit: bool
    looks: dict[object, tuple[str, str | None]]

    @staticmethod
    def of(
        rows: pa.Table, implicit: bool, looks: dict[object, tuple[str, str | None]]
    ) -> "Playground":
        """A pair's rows stay together, so that none is both learned and tested."""
        (_, user), (items, item) = ids.encode(rows["user"]), ids.encode(rows["item"])
        pairs, pair = np.unique(user.astype(np.int64) * len(items) + item, return_inverse=True)
        held = (np.random.default_rng(0).random(len(pairs)) < HELD_OUT_SHARE)[pair]
        if held.all() or not held.any():
            raise InputError(f"{len(pairs)} pairs are too few to hold some out. Give more data.")
        return Playground(rows.filter(~held), rows.filter(held), implicit, looks)


@dataclass(frozen=True)
class Frame:
    log: list[Iteration]
    scene: Scene
    users: list[Focus]


class Run:
    """Frames are kept, so that any page may ask for any sweep."""

    def __init__(self, data: Playground, rank: int, reg: float | str) -> None:
        settings = ALSSettings(
            rank=rank, reg=reg, implicit=data.implicit, iterations=MOST_SWEEPS + 1
        )
        self._settings = settings = settings.resolved("time" in data.training.column_names)
        self._data, self._frames, self._lock = data, list[Frame](), threading.Lock()
        engine, parts = (
            MemoryEngine(usable_cores()),
            {TRAINING: data.training, HELD_OUT: data.held_out},
        )
        chunks = engine.post(m for kind in parts for m in pack(parts[kind].to_batches(), 2, kind))
        self._scope, self._blocks = Scope(engine), cut(engine, chunks, Layout(2, 2), settings)
        self._sweeps = Sweeps(self._scope, self._blocks, settings, None)
        self._state = self._sweeps.start()

    def frame(self, sweep: int) -> Frame:
        with self._lock:
            while len(self._frames) < sweep:
                self._state, entry = self._sweeps.advance(self._state)
                self._scope.keep_only(*self._state.mail.values())
                self._frames.append(self._drawn(entry))
            return self._frames[sweep - 1]

    def _drawn(self, entry: Iteration) -> Frame:
        before, looks = self._frames[-1] if self._frames else None, self._data.looks
        users, items = self._tables()
        lists = ranked(self._ranker(), users, items)
        listed = pa.array({item for best in lists.values() for item, _ in best}, items["id"].type)
        rest = items[DRAWN_ITEMS:]
        fixed = items[:DRAWN_ITEMS]
        drawn = pa.concat_tables([fixed, rest.filter(pc.is_in(rest["id"], listed))])
        points, shares = project(
            drawn, users, before.scene.points[: len(fixed)] if before else None
        )
        places = {item: place for place, item in enumerate(drawn["id"].to_pylist())}
        names, colours = map(list, zip(*(looks[item] for item in places), strict=True))
        scene = Scene(
            points, names + list(map(label, users["id"].to_pylist())),
            fame(drawn), colours if any(colours) else None, shares,
        )  # fmt: skip
        foci = [
            Focus(point, [Entry(places[item], f"{score:.2f}") for item, score in lists[user]])
            for point, user in enumerate(users["id"].to_pylist(), len(drawn))
        ]
        return Frame([*(before.log if before else []), entry], scene, foci)

    def _tables(self) -> tuple[pa.Table, pa.Table]:
        """The users on offer, and all items with the most popular first."""
        rows, blocks = self._data.training, self._blocks
        users, items = export(
            self._scope.engine, blocks, self._sweeps.objective, self._state,
            (rows["user"].type, rows["item"].type), Contents(False, False, 0, False, False),
            [blocks[side].total.trained for side in SIDES],
        )  # fmt: skip
        order = [("popularity", "descending"), ("id", "ascending")]
        return users.sort_by("id")[:OFFERED_USERS], items.sort_by(order)

    def _ranker(self) -> Ranker:
        ranker, objective = Ranker(LISTED, self._settings.rank, True), self._sweeps.objective
        if self._data.implicit:
            return ranker
        return replace(ranker, biased=True, offset=objective.centre, scale=objective.scale)
