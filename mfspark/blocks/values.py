"""The value and weight of each rating, as one narrow code where few pairs of them occur."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.kernels.entries import take

MOST_LEVELS = 1 << 16
SAMPLE = 8192


@dataclass(frozen=True)
class Values:
    """`codes` index `levels`, a table of (value, weight) pairs of float32, each seen as one
    uint64. Without `levels` the codes are those pairs themselves."""

    codes: NDArray
    levels: NDArray[np.uint64] | None
    times: NDArray | None = None  # seconds at first, and stamps once blocks are cut

    @staticmethod
    def of(values: NDArray, weights: NDArray | float) -> "Values":
        pairs = np.empty((len(values), 2), np.float32)
        pairs[:, 0], pairs[:, 1] = values, weights
        packed = pairs.view(np.uint64).ravel()
        if len(np.unique(packed[:SAMPLE])) < SAMPLE // 2:  # spare continuous values the attempt
            coded = pa.array(packed).dictionary_encode()
            if len(coded.dictionary) <= MOST_LEVELS:
                levels = coded.dictionary.to_numpy().copy()
                return Values(coded.indices.to_numpy().astype(_code_type(levels)), levels)
        return Values(packed, None)

    @staticmethod
    def on_common_levels(parts: Sequence["Values"]) -> list["Values"]:
        tables = [part.levels for part in parts if part.levels is not None]
        if len(tables) == len(parts):
            levels = np.unique(np.concatenate(tables))
            if len(levels) <= MOST_LEVELS:
                recodings = (np.searchsorted(levels, t).astype(_code_type(levels)) for t in tables)
                return [
                    replace(part, codes=take(recoding, part.codes), levels=levels)
                    for recoding, part in zip(recodings, parts, strict=True)
                ]
        return [Values(part.packed(), None, part.times) for part in parts]

    @staticmethod
    def joined(parts: Sequence["Values"]) -> "Values":
        parts = Values.on_common_levels(parts)
        codes, times = [p.codes for p in parts], [p.times for p in parts if p.times is not None]
        dated = len(times) == len(parts)
        return Values(
            np.concatenate(codes), parts[0].levels, np.concatenate(times) if dated else None
        )

    def __getitem__(self, entries: NDArray | slice) -> "Values":
        def pick(array: NDArray) -> NDArray:
            numbered = isinstance(entries, np.ndarray) and entries.dtype == np.uint32
            return take(array, entries) if numbered else array[entries]  # type: ignore[arg-type]

        return Values(
            pick(self.codes), self.levels, None if self.times is None else pick(self.times)
        )

    def dated(self, times: NDArray | None) -> "Values":
        return replace(self, times=times)

    def table(self) -> tuple[NDArray, NDArray, NDArray]:
        """Codes, and the values and the weights that they index."""
        if self.levels is None:
            return np.arange(len(self.codes), dtype=np.uint32), *_unpack(self.codes)
        return self.codes, *_unpack(self.levels)

    def decoded(self) -> tuple[NDArray, NDArray]:
        """Each entry's value and weight."""
        return _unpack(self.packed())

    def packed(self) -> NDArray[np.uint64]:
        return self.codes if self.levels is None else take(self.levels, self.codes)


def _unpack(packed: NDArray[np.uint64]) -> tuple[NDArray, NDArray]:
    floats = packed.view(np.float32)
    return floats[::2], floats[1::2]


def _code_type(levels: NDArray) -> type[np.unsignedinteger]:
    return np.uint8 if len(levels) <= 1 << 8 else np.uint16
