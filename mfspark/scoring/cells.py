"""Top-k within one cell: a block of queries against a group of candidates. No Spark here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mfspark.blocks.ids import places
from mfspark.kernels.topk import Candidates
from mfspark.scoring.truth import Truth, by_query, needed

QUERY, CANDIDATE, HISTORY, PAIR, RELEVANT = range(5)  # the kinds of row in a cell
_COLUMNS = {
    QUERY: ["query", "factors", "bias", "code"],
    CANDIDATE: ["candidate", "factors", "bias", "popularity", "code"],
    HISTORY: ["query", "candidate", "items"],
    PAIR: ["query", "candidate"],
    RELEVANT: ["query", "relevant"],
}
RESULTS_IN_BATCH = 1 << 18
# Sources that only evaluation asks for. A SEEN row counts, as n, the relevant pairs left out.
BASELINE, SEEN = "baseline", "seen"


@dataclass(frozen=True)
class Ranker:
    k: int
    rank: int
    users_ask: bool  # users are the queries and items the candidates
    cosine: bool = False  # and then no query is its own result
    biased: bool = False
    merged: bool = False  # with the lists of other cells, afterwards
    baseline: bool = False  # also list by popularity for every query, as the source "baseline"
    offset: float = 0.0
    scale: tuple[float, float] = (-np.inf, np.inf)

    @staticmethod
    def by_cosine(k: int, rank: int) -> "Ranker":
        return Ranker(k, rank, users_ask=False, cosine=True, scale=(-1, 1))

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for cell in _sort_rows(batches):
            if QUERY in cell and CANDIDATE in cell:
                yield from self.lists(cell)

    def lists(self, cell: dict[int, pa.Table]) -> Iterator[pa.RecordBatch]:
        """Empties the cell, which holds a table for each kind of row."""
        query_ids = cell[QUERY]["query"].combine_chunks()
        ids = cell[CANDIDATE]["candidate"].combine_chunks()
        starts, excluded = self._exclusions(cell, query_ids, ids)
        truth = Truth(cell.pop(RELEVANT), query_ids, ids) if RELEVANT in cell else None
        if truth:
            nothing = np.zeros(1, np.float32)
            seen = {"hit": np.zeros(1, np.int32), "n": [truth.among(starts, excluded)]}
            yield _results(query_ids[:1], ids[:1], nothing, nothing, nothing, SEEN, seen)
        queries, candidates = cell.pop(QUERY), cell.pop(CANDIDATE)
        precedence = np.argsort(pc.sort_indices(ids).to_numpy())
        asking = self._vectors(queries, np.ones(len(queries)))
        own_biases = queries["bias"].fill_null(0).to_numpy() * self.biased
        # Without biases a zero vector, such as that of a user who liked nothing, ranks nothing.
        known = queries["factors"].is_valid().to_numpy() & asking.any(axis=1)

        fallback = "bias" if self.biased else "popularity"
        lists = [("model", np.flatnonzero(known)), (fallback, np.flatnonzero(~known))]
        for source, rows in lists + [(BASELINE, np.arange(len(known)))] * self.baseline:
            if not len(rows):
                continue
            if source == "model":
                offered = self._vectors(candidates, candidates["bias"].to_numpy())
            else:
                merit_column = "popularity" if source == BASELINE else source
                offered = candidates[merit_column].to_numpy()[:, None]
                asking = np.ones((len(queries), 1), np.float32)
            index = Candidates(offered, precedence)
            step = max(1, RESULTS_IN_BATCH // min(self.k, len(ids)))
            for batch in np.split(rows, range(step, len(rows), step)):
                best, merits = index.best(
                    asking[batch], self.k, starts[batch], starts[batch + 1], excluded
                )
                row, place = np.nonzero(best >= 0)
                merit = score = merits[row, place]
                if source in ("model", "bias"):
                    score = np.clip(merit + own_biases[batch[row]] + self.offset, *self.scale)
                pairs = query_ids.take(batch[row]), ids.take(best[row, place])
                marks = truth.marks(batch, best) if truth else {}
                results = _results(*pairs, place, score, merit, source, marks)
                if truth and not self.merged:
                    results = results.filter(needed(marks, best[row, place], place, len(ids)))
                yield results

    def _vectors(self, table: pa.Table, last_lane: NDArray) -> NDArray[np.float32]:
        vectors, first = np.zeros((len(table), self.rank + self.biased), np.float32), 0
        for chunk in table["factors"].chunks:
            rows = first + np.flatnonzero(chunk.is_valid().to_numpy(zero_copy_only=False))
            vectors[rows, : self.rank] = chunk.flatten().to_numpy().reshape(-1, self.rank)
            first += len(chunk)
        if self.biased:
            vectors[:, -1] = last_lane
        if self.cosine:
            norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
            vectors /= np.where(norms > 0, norms, 1)[:, None]
        return vectors

    def _exclusions(
        self, cell: dict[int, pa.Table], queries: pa.Array, candidates: pa.Array
    ) -> tuple[NDArray, NDArray]:
        """For each query, the places of the candidates that it may not get."""
        none = np.empty(0, np.int32)
        pairs = [(none, none)]
        if self.cosine:
            pairs.append((np.arange(len(queries), dtype=np.int32), places(queries, candidates)))
        if (listed := cell.pop(PAIR, None)) is not None:
            pairs.append(
                (places(listed["query"], queries), places(listed["candidate"], candidates))
            )
        if (history := cell.pop(HISTORY, None)) is not None:
            owner, users = ("query", queries) if self.users_ask else ("candidate", candidates)
            codes = cell[CANDIDATE if self.users_ask else QUERY]["code"].combine_chunks()
            lengths = pc.list_value_length(history["items"]).to_numpy()
            user = np.repeat(places(history[owner], users), lengths)
            item = places(pc.list_flatten(history["items"]), codes)
            pairs.append((user, item) if self.users_ask else (item, user))
        query, candidate = (np.concatenate(side) for side in zip(*pairs, strict=True))
        del pairs
        return by_query(query, candidate, len(queries))


def _results(
    queries: pa.Array,
    candidates: pa.Array,
    place: NDArray,
    score: NDArray,
    merit: NDArray,
    source: str,
    marks: dict,
) -> pa.RecordBatch:
    columns = {"query": queries, "candidate": candidates, "rank": place.astype(np.int32) + 1}
    columns |= {"score": score.astype(np.float32), "source": pa.repeat(source, len(queries))}
    return pa.RecordBatch.from_pydict(columns | {"merit": merit} | marks)


def _sort_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[dict[int, pa.Table]]:
    """For each cell in the partition, its rows by kind."""
    cells: defaultdict[int, defaultdict[int, list]] = defaultdict(lambda: defaultdict(list))
    for batch in batches:
        labels = (
            batch["cell"].to_numpy().astype(np.int64) * len(_COLUMNS) + batch["kind"].to_numpy()
        )
        for label in np.unique(labels).tolist():
            cell, kind = divmod(label, len(_COLUMNS))
            rows, own = batch.select(_COLUMNS[kind]), labels == label
            cells[cell][kind].append(rows if own.all() else rows.filter(own))
    while cells:
        kinds = cells.popitem()[1]
        yield {kind: pa.Table.from_batches(kinds.pop(kind)) for kind in list(kinds)}
