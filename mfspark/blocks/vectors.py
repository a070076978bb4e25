"""Factor vectors on their way between blocks, and the vectors that training starts from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.ids import hash_ids
from mfspark.kernels.entries import copy_rows
from mfspark.kernels.hashing import fill_uniform
from mfspark.kernels.simd import aligned_zeros, padded


@dataclass(frozen=True)
class Vectors:
    """Chosen rows of a matrix. They are copied out only if the message leaves the process."""

    matrix: NDArray[np.float32]
    lanes: int  # the columns beyond these are padding
    rows: NDArray | None = None

    def picked(self) -> NDArray:
        return np.arange(len(self.matrix), dtype=np.uint32) if self.rows is None else self.rows

    def __reduce__(self) -> tuple[Any, ...]:
        rows, packed = self.picked(), self.matrix
        if (len(rows), self.lanes) != packed.shape or (np.diff(rows) != 1).any():
            packed = np.empty((len(rows), self.lanes), np.float32)
            copy_rows(self.matrix, rows, packed)
        return Vectors, (packed, self.lanes)


def start_vectors(ids: pa.Array, seed: int, rank: int, lanes: int, norm: float) -> NDArray:
    """Random vectors of about this norm, which depend on the seed and the id alone."""
    matrix = aligned_zeros(len(ids), padded(lanes))
    fill_uniform(hash_ids(ids), seed, rank, matrix)
    matrix *= np.float32(norm * np.sqrt(3 / rank))
    return matrix
