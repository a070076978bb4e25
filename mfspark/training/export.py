"""Trained blocks as the rows of factor tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, USERS
from mfspark.blocks.messages import Inbox
from mfspark.blocks.ratings import COUNT, LIKED
from mfspark.blocks.stamps import DAYS, days_of
from mfspark.engines.base import Engine, Mail
from mfspark.kernels.entries import take
from mfspark.tables import BINS, Contents
from mfspark.training import baseline, temporal
from mfspark.training.cut import Cut
from mfspark.training.history import WEIGHTS, weights_after
from mfspark.training.objective import Objective
from mfspark.training.trainer import State

CODES = "codes"
BATCH_NUMBERS = 1 << 18
_TYPES = (
    dict.fromkeys(["bias", "popularity", "baseline", "bias_drift"], pa.float32())
    | dict.fromkeys(
        ["factors", "values", "weights", "drift", "day_biases", "bin_biases", "history_weights"],
        pa.list_(pa.float32()),
    )
    | dict.fromkeys(["items", "span", "days", "rated_on"], pa.list_(pa.int32()))
    | {"code": pa.int32()}
)


def export(
    engine: Engine,
    blocks: Cut,
    objective: Objective,
    state: State,
    id_types: Sequence[pa.DataType],
    contents: Contents,
    rows: Sequence[int],
) -> tuple[Any, Any]:
    """The user table, with histories if they are kept, and the item table.

    `rows` counts the model's users and items. A state with its own PLACES is a fold-in's: there
    items bring their codes, and only the new ones are listed.
    """
    sizes, folded = dict(sorted(blocks.item_census.sizes)), state.mail.get(PLACES)
    first_codes = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))

    def table(side: int, *more: Mail) -> Any:
        names, key = contents.factors(side == USERS), (WEIGHTS, 1 - side)
        names += contents.history[1:] if side == USERS and objective.settings.keep_history else []
        schema = pa.schema((name, _TYPES.get(name, id_types[side])) for name in names)
        offsets = dict.fromkeys(sizes, 0) if folded else first_codes
        exporter = _Exporter(objective, schema, rows[1 - side], offsets, state.notes.get(key))
        topics = *objective.channel(side).kept, *temporal.channel(objective, side).kept
        weights = [state.mail[key].only(WEIGHTS)] if key in state.mail else []
        return engine.tabulate(
            exporter.user_rows if side == USERS else exporter.item_rows, schema,
            blocks[side].only(ROWS, MEMBERS), state.mail[side].only(*topics, temporal.DIARY),
            *weights, *more,
        )  # fmt: skip

    users = table(USERS, blocks.users.only(RATINGS), (folded or blocks.items).only(PLACES))
    return users, table(ITEMS, *([folded.only(CODES)] if folded else []))


@dataclass(frozen=True)
class _Exporter:
    """An item's code is its row in its block, counted on from the blocks before.

    A temporal model's factors and biases are those at the end of the training data.
    """

    objective: Objective
    schema: pa.Schema
    other_rows: int
    first_codes: dict[int, int]
    lengths: NDArray | None  # of the last step of these rows' history weights

    def item_rows(self, block: int, inbox: Inbox) -> Iterator[pa.RecordBatch]:
        objective, rows, ids = self.objective, inbox.one(ROWS), inbox.one(MEMBERS).ids
        vectors = objective.channel(ITEMS).own(block, rows, inbox)
        own_codes = np.arange(len(ids), dtype=np.int32) + self.first_codes[block]
        codes = inbox.by_sender(CODES).get(block, own_codes)
        listed = (rows.tallies[:, COUNT] > 0) & (codes >= 0)
        columns = {
            "id": ids,
            "code": codes,
            "baseline": baseline.damped_means(objective, rows.tallies),
        }
        if objective.settings.temporal:
            bins = temporal.channel(objective, ITEMS).own(block, rows, inbox)[:, :BINS]
            latest = bins[:, temporal.bins_of(objective, np.array(objective.days))[1]]
            vectors[:, objective.settings.rank] += latest
            columns["bin_biases"] = bins - latest[:, None]
        columns |= self._shared(rows.tallies, vectors, inbox)
        step = BATCH_NUMBERS // objective.settings.rank
        for some in (slice(first, first + step) for first in range(0, len(ids), step)):
            yield self._batch(columns, some, listed[some])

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
        columns |= self._shared(rows.tallies, vectors, inbox)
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
                values, weights = batch.values.decoded()
                lists["values"] = _lists(batch.starts, values)
                if "weights" in self.schema.names:
                    lists["weights"] = _lists(batch.starts, weights)
                if settings.temporal:
                    days = days_of(batch.values.times).astype(np.int32)
                    lists["rated_on"] = _lists(batch.starts, days)
            if diary is not None:
                starts = np.searchsorted(diary.keys, np.arange(some.start, some.stop + 1) * DAYS)
                own, starts = slice(starts[0], starts[-1]), starts - starts[0]
                lists["days"] = _lists(starts, (diary.keys[own] % DAYS).astype(np.int32))
                lists["day_biases"] = _lists(starts, diary.terms[own])
            yield self._batch(columns, some, listed[some], **lists)

    def _shared(self, tallies: NDArray, vectors: NDArray, inbox: Inbox) -> dict[str, NDArray]:
        settings, rank = self.objective.settings, self.objective.settings.rank
        popularity = tallies[:, LIKED if settings.implicit else COUNT] / self.other_rows
        biases = vectors[:, rank] if settings.lanes > rank else np.zeros(len(vectors), np.float32)
        columns = {"factors": vectors[:, :rank], "bias": biases, "popularity": popularity}
        if self.lengths is not None:
            columns["history_weights"] = weights_after(self.lengths, inbox)
        elif "history_weights" in self.schema.names:  # they take no step in a first iteration
            columns["history_weights"] = np.zeros_like(vectors[:, : settings.unknowns])
        return columns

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
