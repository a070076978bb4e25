"""Trained blocks as the rows of factor tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.cutting import MEMBERS, PLACES, RATINGS, ROWS, Members
from mfspark.blocks.messages import Inbox
from mfspark.blocks.ratings import COUNT, LIKED
from mfspark.engines.base import Engine
from mfspark.kernels.entries import take
from mfspark.settings import ALSSettings
from mfspark.training.half_step import OWN, SHARED, own_vectors
from mfspark.training.loop import Cut, Trained
from mfspark.training.regularisation import ITEMS, USERS

BATCH_NUMBERS = 1 << 18
_FACTORS = [
    ("factors", pa.list_(pa.float32())),
    ("bias", pa.float32()),
    ("popularity", pa.float32()),
]
_HISTORY = [("items", pa.list_(pa.int32())), ("values", pa.list_(pa.float32()))]


def export(
    engine: Engine, blocks: Cut, trained: Trained, user_type: pa.DataType, item_type: pa.DataType
) -> tuple[Any, Any]:
    """The user table, with histories if they are kept, and the item table."""
    settings, sizes = trained.objective.settings, dict(sorted(blocks.item_census.sizes))
    first_codes = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    users = _Exporter(settings, blocks.item_census.trained, first_codes)
    items = replace(users, other_rows=blocks.user_census.trained)

    inputs = [blocks.users.only(ROWS, MEMBERS), trained.users.only(OWN, SHARED[USERS])]
    fields = [("id", user_type), *_FACTORS]
    if settings.keep_history:
        inputs += [blocks.users.only(RATINGS), blocks.items.only(PLACES)]
        fields += _HISTORY
    item_schema = pa.schema([("id", item_type), *_FACTORS, ("code", pa.int32())])
    item_inputs = blocks.items.only(ROWS, MEMBERS), trained.items.only(OWN, SHARED[ITEMS])
    return (
        engine.tabulate(users.user_rows, pa.schema(fields), *inputs),
        engine.tabulate(items.item_rows, item_schema, *item_inputs),
    )


@dataclass(frozen=True)
class _Exporter:
    """An item's code is its row in its block, counted on from the blocks before."""

    settings: ALSSettings
    other_rows: int
    first_codes: dict[int, int]

    def item_rows(self, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
        members, tallies, vectors = self._receive(ITEMS, block, inbox)
        step = BATCH_NUMBERS // self.settings.rank
        for first in range(0, len(vectors), step):
            rows = slice(first, min(first + step, len(vectors)))
            codes = np.arange(rows.start, rows.stop, dtype=np.int32) + self.first_codes[block]
            yield self._batch(members.ids[rows], tallies[rows], vectors[rows], code=codes)

    def user_rows(self, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
        members, tallies, vectors = self._receive(USERS, block, inbox)
        if not self.settings.keep_history:
            step = BATCH_NUMBERS // self.settings.rank
            for rows in (slice(first, first + step) for first in range(0, len(vectors), step)):
                yield self._batch(members.ids[rows], tallies[rows], vectors[rows])
            return
        ratings = inbox.one(RATINGS)[0] if members.unsplit is None else members.unsplit
        places = inbox.by_sender(PLACES).items()
        codes = np.concatenate([self.first_codes[home] + p.astype(np.int32) for home, p in places])
        for rows, batch in ratings.batches(BATCH_NUMBERS // 4):
            yield self._batch(
                members.ids[rows], tallies[rows], vectors[rows],
                items=_lists(batch.starts, take(codes, batch.columns)),
                values=_lists(batch.starts, batch.values.decoded()[0]),
            )  # fmt: skip

    def _receive(self, side: int, block: int, inbox: Inbox) -> tuple[Members, NDArray, NDArray]:
        rows = inbox.one(ROWS)
        return inbox.one(MEMBERS), rows.tallies, own_vectors(side, block, rows, inbox).matrix

    def _batch(
        self, ids: pa.Array, tallies: NDArray, vectors: NDArray, **more: Any
    ) -> pa.RecordBatch:
        rank, implicit = self.settings.rank, self.settings.implicit
        biases = vectors[:, rank] if self.settings.lanes > rank else np.zeros(len(ids), np.float32)
        popularity = tallies[:, LIKED if implicit else COUNT] / self.other_rows
        columns = {
            "id": ids,
            "factors": _lists(np.arange(len(ids) + 1) * rank, vectors[:, :rank].ravel()),
            "bias": biases,
            "popularity": popularity.astype(np.float32),
        }
        batch, trained = pa.RecordBatch.from_pydict(columns | more), tallies[:, COUNT] > 0
        return batch if trained.all() else batch.filter(trained)


def _lists(starts: NDArray, flat: NDArray) -> pa.Array:
    return pa.ListArray.from_arrays(starts.astype(np.int32), flat)
