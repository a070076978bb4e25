"""A cell's held-out items, so that its lists are judged where they are made. No Spark here."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mfspark.blocks.ids import places
from mfspark.kernels.entries import group, shared_entries


def needed(marks: dict[str, NDArray], items: NDArray, place: NDArray, count: int) -> NDArray:
    """Which entries of final lists the figures need: hits, first places, and each item once."""
    chosen, example = (marks["hit"] > 0) | (place == 0), np.full(count, -1)
    example[items] = np.arange(len(items))
    chosen[example[example >= 0]] = True
    return chosen


def by_query(query: NDArray, candidate: NDArray, queries: int) -> tuple[NDArray, NDArray]:
    """Pairs of places as a sparse matrix, without those that are not in the cell."""
    here = (query >= 0) & (candidate >= 0)
    if not here.all():
        query, candidate = query[here], candidate[here]
    candidate = candidate.view(np.uint32)
    starts, columns, _ = group(query.view(np.uint32), queries, candidate, candidate)
    return starts, columns


class Truth:
    def __init__(self, rows: pa.Table, queries: pa.Array, candidates: pa.Array) -> None:
        owners = places(rows["query"], queries)
        lengths = pc.list_value_length(rows["relevant"]).to_numpy()
        self._counts, self._width = np.zeros(len(queries), np.int64), len(candidates)
        self._counts[owners] = lengths
        items = places(pc.list_flatten(rows["relevant"]), candidates)
        self._starts, self._items = by_query(np.repeat(owners, lengths), items, len(queries))

    def among(self, starts: NDArray, candidates: NDArray) -> int:
        """How many relevant pairs are in this matrix."""
        rows = np.arange(len(self._counts))
        return int(
            shared_entries(self._starts, self._items, rows, starts, candidates, self._width).sum()
        )

    def marks(self, queries: NDArray, best: NDArray) -> dict[str, NDArray]:
        """For each place in the lists: which hit of its list it is, or 0; and n, all relevant."""
        listed = best >= 0
        lengths, hits = listed.sum(axis=1), np.zeros(best.shape, bool)
        starts, flat = np.r_[0, np.cumsum(lengths)], best[listed].astype(np.uint32)
        hits[listed] = shared_entries(starts, flat, queries, self._starts, self._items, self._width)
        ordinals = (hits * hits.cumsum(axis=1))[listed].astype(np.int32)
        return {"hit": ordinals, "n": np.repeat(self._counts[queries], lengths)}
