"""Exact top-k by inner product.

Candidates are scanned in order of falling norm, a tile of them against 16 queries at a time.
A query leaves the scan once ‖query‖·‖candidate‖ cannot reach its k-th best score.
"""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import helper, kernel
from mfspark.kernels.simd import (
    LANES,
    TILE_ROWS,
    add_outer,
    aligned_zeros,
    load,
    reaching,
    store,
    zero,
)

QUERIES = 256  # scanned together, so that a stretch of candidates is read from memory once
STRETCH = 512  # candidates between two looks at which queries are finished
SLACK = 1.0001  # keeps the bound on the safe side of float32 rounding


class Candidates:
    """Vectors laid out for the scan. Ties go to the candidate with the lower `precedence`."""

    def __init__(self, vectors: NDArray, precedence: NDArray) -> None:
        norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
        self._order = np.argsort(-norms, kind="stable")
        self._norms, self._precedence = norms[self._order], precedence[self._order]
        self._place = np.argsort(self._order)
        count, self._width = vectors.shape
        self._tiles = aligned_zeros(-(-count // TILE_ROWS) * self._width, TILE_ROWS)
        by_tile = self._tiles.reshape(-1, self._width, TILE_ROWS)
        for slot in range(TILE_ROWS):
            members = self._order[slot::TILE_ROWS]
            by_tile[: len(members), :, slot] = vectors[members]

    def best(
        self, queries: NDArray, k: int, starts: NDArray, stops: NDArray, excluded: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Each query's best candidates and their scores, best first; -1 fills a short list.

        Query q may not get the candidates excluded[starts[q]:stops[q]].
        """
        shape = len(queries), min(k, len(self._order))
        scores, places = np.full(shape, -np.inf, np.float32), np.full(shape, -1)
        reach = SLACK * np.sqrt(np.einsum("ij,ij->i", queries, queries, dtype=np.float64))
        barred = np.zeros((len(self._order), QUERIES // 8), np.uint8)
        _scan(
            queries, reach, starts, stops, excluded, self._place, self._tiles, self._norms,
            self._precedence, barred, aligned_zeros(self._width + 1, QUERIES),
            aligned_zeros(1, TILE_ROWS * LANES), scores, places,
        )  # fmt: skip
        return np.where(places < 0, -1, self._order[places]), scores


@helper
def _beats(score: float, place: int, other: float, other_place: int, precedence: NDArray) -> bool:
    if score != other:
        return score > other
    return place >= 0 and precedence[place] < precedence[other_place]


@helper
def _sink(
    scores: NDArray,
    places: NDArray,
    query: int,
    size: int,
    score: float,
    place: int,
    precedence: NDArray,
) -> None:
    """Replace the root of the query's heap, which holds the worst of its best."""
    slot = 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size and _beats(
            scores[query, child], places[query, child],
            scores[query, child + 1], places[query, child + 1], precedence,
        ):  # fmt: skip
            child += 1
        if not _beats(score, place, scores[query, child], places[query, child], precedence):
            break
        scores[query, slot], places[query, slot] = scores[query, child], places[query, child]
        slot = child
    scores[query, slot], places[query, slot] = score, place


@kernel
def _scan(
    queries: NDArray,
    reach: NDArray,
    starts: NDArray,
    stops: NDArray,
    excluded: NDArray,
    place_of: NDArray,
    tiles: NDArray,
    norms: NDArray,
    precedence: NDArray,
    barred: NDArray,  # a bit for each candidate and query of the batch
    panel: NDArray,  # the active queries as columns, above a row of their k-th best scores
    products: NDArray,
    scores: NDArray,
    places: NDArray,
) -> None:
    width, k = queries.shape[1], scores.shape[1]
    active = np.empty(QUERIES, np.int64)
    for first in range(0, len(queries), QUERIES):
        count = min(QUERIES, len(queries) - first)
        for member in range(count):
            active[member] = -1
            for entry in range(starts[first + member], stops[first + member]):
                barred[place_of[excluded[entry]], member >> 3] |= 1 << (member & 7)

        for stretch in range(0, len(norms), STRETCH):
            live = 0
            for query in range(first, first + count):
                if reach[query] * norms[stretch] >= scores[query, 0]:
                    if active[live] != query:
                        active[live] = query
                        for lane in range(width):
                            panel[lane, live] = queries[query, lane]
                    panel[width, live] = scores[query, 0]
                    live += 1
            if live == 0:
                break
            for top in range(stretch, min(stretch + STRETCH, len(norms)), TILE_ROWS):
                base = top // TILE_ROWS * width
                for left in range(0, live, LANES):
                    tile = zero(TILE_ROWS)
                    for lane in range(width):
                        tile = add_outer(tile, tiles, base + lane, 0, load(panel, lane, left, 1))
                    hits = reaching(tile, load(panel, width, left, 1))
                    if hits == 0:
                        continue
                    store(products, 0, 0, tile)
                    for lane in range(min(LANES, live - left)):
                        if not hits >> lane & 1:
                            continue
                        query = active[left + lane]
                        member = query - first
                        for place in range(top, min(top + TILE_ROWS, len(norms))):
                            score = products[0, (place - top) * LANES + lane]
                            if score < scores[query, 0]:
                                continue
                            if barred[place, member >> 3] >> (member & 7) & 1:
                                continue
                            if _beats(score, place, scores[query, 0], places[query, 0], precedence):
                                _sink(scores, places, query, k, score, place, precedence)
                        panel[width, left + lane] = scores[query, 0]

        for query in range(first, first + count):
            for entry in range(starts[query], stops[query]):
                barred[place_of[excluded[entry]], (query - first) >> 3] = 0
            for size in range(k - 1, 0, -1):  # heapsort: the worst goes to the back
                score, place = scores[query, size], places[query, size]
                scores[query, size], places[query, size] = scores[query, 0], places[query, 0]
                _sink(scores, places, query, size, score, place, precedence)
