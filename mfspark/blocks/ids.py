"""Ids of any type: their hashes, their blocks and their block-local numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mfspark.kernels.entries import take, totals
from mfspark.kernels.hashing import hash_integers, hash_texts

SKETCH_SIZE = 1024  # distinct counts come out within about 3%


def hash_ids(ids: pa.Array) -> NDArray[np.uint64]:
    if pa.types.is_integer(ids.type):
        return hash_integers(ids.to_numpy().astype(np.int64))
    texts = ids.cast(pa.large_binary())
    _, offsets, text = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    return hash_texts(bounds, np.frombuffer(text or b"", np.uint8))


def blocks_of(hashes: NDArray[np.uint64], blocks: int) -> NDArray[np.uint32]:
    """A block is a range of hashes, so ids in order of hash are also in order of block."""
    half = np.uint64(32)
    return ((hashes >> half) * np.uint64(blocks) >> half).astype(np.uint32)


def encode(ids: pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.uint32]]:
    """The distinct ids, and each id's place among them."""
    pieces = ids.dictionary_encode().chunks
    numbers = np.concatenate([piece.indices.to_numpy() for piece in pieces])
    return pieces[-1].dictionary, numbers.view(np.uint32)


def merge(lists: Sequence[pa.Array]) -> tuple[pa.Array, list[NDArray[np.uint32]]]:
    """All distinct ids in order of hash, and for each list its ids' places among them."""
    distinct, numbers = encode(pa.chunked_array(lists))
    order = np.argsort(hash_ids(distinct))
    position = np.empty(len(order), np.uint32)
    position[order] = np.arange(len(order))
    cuts = np.cumsum([len(ids) for ids in lists[:-1]], dtype=int)
    return distinct.take(order), np.split(take(position, numbers), cuts)


def places(wanted: pa.Array | pa.ChunkedArray, among: pa.Array) -> NDArray[np.int32]:
    """-1 for an id that is not there."""
    return np.asarray(pc.index_in(wanted, among).fill_null(-1))


def index_type(size: int) -> type[np.unsignedinteger]:
    return np.uint16 if size <= 1 << 16 else np.uint32


def compact(indices: NDArray, size: int) -> tuple[NDArray[np.uint32], NDArray]:
    """Which of range(size) occur, and the indices renumbered over just those."""
    if size > 16 * len(indices):  # with many blocks, a pass over the range would dominate
        used, renumbered = np.unique(indices, return_inverse=True)
        return used.astype(np.uint32), renumbered.astype(index_type(len(used)))
    occurs = totals(indices, size) > 0
    used = np.flatnonzero(occurs).astype(np.uint32)
    return used, take((np.cumsum(occurs) - 1).astype(index_type(len(used))), indices)


def sketch(*hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The smallest distinct hashes. Sketches merge by the same call."""
    smallest = [np.sort(part)[:SKETCH_SIZE] for part in hashes]
    return np.unique(np.concatenate([np.empty(0, np.uint64), *smallest]))[:SKETCH_SIZE]


def distinct_count(smallest: NDArray[np.uint64]) -> int:
    """Estimate how many ids a sketch has seen, from how closely its hashes lie."""
    if len(smallest) < SKETCH_SIZE:
        return len(smallest)
    return round((SKETCH_SIZE - 1) * 2.0**64 / float(smallest[-1]))
