"""Trained blocks as the rows of factor tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, USERS
from mfspark.blocks.messages import Inbox
from mfspark.blocks.ratings import COUNT, LIKED
from mfspark.blocks.stamps import DAYS
from mfspark.engines.base import Engine
from mfspark.kernels.entries import take
from mfspark.tables import BINS, HISTORY_COLUMNS, factor_columns
from mfspark.training import baseline, temporal
from mfspark.training.cut import Cut
from mfspark.training.loop import Trained
from mfspark.training.objective import Objective

BATCH_NUMBERS = 1 << 18
_TYPES = (
    dict.fromkeys(["bias", "popularity", "baseline", "bias_drift"], pa.float32())
    | dict.fromkeys(
        ["factors", "values", "drift", "day_biases", "bin_biases"], pa.list_(pa.float32())
    )
    | dict.fromkeys(["items", "span", "days"], pa.list_(pa.int32()))
    | {"code": pa.int32()}
)


def export(
    engine: Engine, blocks: Cut, trained: Trained, user_type: pa.DataType, item_type: pa.DataType
) -> tuple[Any, Any]:
    """The user table, with histories if they are kept, and the item table."""
    objective, sizes = trained.objective, dict(sorted(blocks.item_census.sizes))
    settings = objective.settings
    first_codes = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))

    def table(side: int, id_type: pa.DataType, vectors: Any, *more: Any) -> Any:
        names = factor_columns(side == USERS, not settings.implicit, settings.temporal)
        names += HISTORY_COLUMNS[1:] if side == USERS and settings.keep_history else []
        schema = pa.schema((name, _TYPES.get(name, id_type)) for name in names)
        exporter = _Exporter(objective, schema, blocks[1 - side].total.trained, first_codes)
        topics = *objective.channel(side).kept, *temporal.channel(objective, side).kept
        return engine.tabulate(
            exporter.user_rows if side == USERS else exporter.item_rows, schema,
            blocks[side].only(ROWS, MEMBERS), vectors.only(*topics, temporal.DIARY), *more,
        )  # fmt: skip

    ratings = blocks.users.only(RATINGS), blocks.items.only(PLACES)
    return table(USERS, user_type, trained.users, *ratings), table(ITEMS, item_type, trained.items)


@dataclass(frozen=True)
class _Exporter:
    """An item's code is its row in its block, counted on from the blocks before.

    A temporal model's factors and biases are those at the end of the training data.
    """

    objective: Objective
    schema: pa.Schema
    other_rows: int
    first_codes: dict[int, int]

    def item_rows(self, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
        objective, rows, ids = self.objective, inbox.one(ROWS), inbox.one(MEMBERS).ids
        vectors = objective.channel(ITEMS).own(block, rows, inbox)
        columns = {
            "id": ids,
            "code": np.arange(len(ids), dtype=np.int32) + self.first_codes[block],
            "baseline": baseline.damped_means(objective, rows.tallies),
        }
        if objective.settings.temporal:
            bins = temporal.channel(objective, ITEMS).own(block, rows, inbox)[:, :BINS]
            latest = bins[:, temporal.bins_of(objective, np.array(objective.days))[1]]
            vectors[:, objective.settings.rank] += latest
            columns["bin_biases"] = bins - latest[:, None]
        columns |= self._shared(rows.tallies, vectors)
        step = BATCH_NUMBERS // objective.settings.rank
        for some in (slice(first, first + step) for first in range(0, len(ids), step)):
            yield self._batch(columns, some, rows.tallies[some, COUNT] > 0)

    def user_rows(self, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
        objective, rows, members = self.objective, inbox.one(ROWS), inbox.one(MEMBERS)
        settings, vectors = objective.settings, objective.channel(USERS).own(block, rows, inbox)
        entries, places = inbox.one(RATINGS), inbox.by_sender(PLACES)
        whole, columns, diary = members.whole(entries), {"id": members.ids}, None
        if not settings.implicit:
            columns["baseline"] = baseline.user_means(
                objective, rows.tallies, whole, places.values()
            )
        if settings.temporal:
            diary = inbox.one(temporal.DIARY)
            drift = temporal.channel(objective, USERS).own(block, rows, inbox)
            vectors += temporal.deviations(diary.spans[:, 2] - diary.spans[:, 1])[:, None] * drift
            columns["drift"], columns["span"] = drift[:, : settings.rank], diary.spans
            columns["bias_drift"] = drift[:, settings.rank]
        columns |= self._shared(rows.tallies, vectors)
        codes = np.concatenate(
            [self.first_codes[home] + place.rows.astype(np.int32) for home, place in places.items()]
        )
        listed = rows.tallies[:, COUNT] > 0
        if settings.history_sides:  # views alone give a user a vector too
            listed |= entries.history.lengths > 0
        for some, batch in whole.batches(BATCH_NUMBERS // 4):
            lists = {}
            if settings.keep_history:
                lists["items"] = _lists(batch.starts, take(codes, batch.columns))
                lists["values"] = _lists(batch.starts, batch.values.decoded()[0])
            if diary is not None:
                starts = np.searchsorted(diary.keys, np.arange(some.start, some.stop + 1) * DAYS)
                own, starts = slice(starts[0], starts[-1]), starts - starts[0]
                lists["days"] = _lists(starts, (diary.keys[own] % DAYS).astype(np.int32))
                lists["day_biases"] = _lists(starts, diary.terms[own])
            yield self._batch(columns, some, listed[some], **lists)

    def _shared(self, tallies: NDArray, vectors: NDArray) -> dict[str, NDArray]:
        settings, rank = self.objective.settings, self.objective.settings.rank
        popularity = tallies[:, LIKED if settings.implicit else COUNT] / self.other_rows
        biases = vectors[:, rank] if settings.lanes > rank else np.zeros(len(vectors), np.float32)
        return {"factors": vectors[:, :rank], "bias": biases, "popularity": popularity}

    def _batch(
        self, columns: dict[str, Any], rows: slice, listed: NDArray, **lists: pa.Array
    ) -> pa.RecordBatch:
        for name, column in columns.items():
            part = lists[name] = column[rows]
            if isinstance(part, np.ndarray) and part.ndim == 2:
                lists[name] = _lists(np.arange(len(part) + 1) * part.shape[1], part.ravel())
        batch = pa.RecordBatch.from_pydict(lists, self.schema)
        return batch if listed.all() else batch.filter(listed)


def _lists(starts: NDArray, flat: NDArray) -> pa.Array:
    return pa.ListArray.from_arrays(starts.astype(np.int32), flat)
