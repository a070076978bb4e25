"""Products of a sparse matrix's pattern with matrices of padded vectors."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import kernel
from mfspark.kernels.simd import LANES, axpy, dot, load, prefetch, store, zero

LOOK_AHEAD = np.uint64(16)  # entries between a prefetch and its use


class Products(NamedTuple):
    scores: Callable[..., NDArray]
    gather: Callable[..., None]
    scatter: Callable[..., None]


@functools.cache
def products(width: int) -> Products:
    """The kernels for vectors of this padded width, which they keep in registers."""
    vectors = width // LANES

    def scores(starts: NDArray, columns: NDArray, solved: NDArray, fixed: NDArray) -> NDArray:
        """The dot product at each entry."""
        found, last = np.empty(len(columns), np.float32), np.uint64(len(columns) - 1)
        for row in range(len(starts) - 1):
            x = load(solved, row, 0, vectors)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                prefetch(fixed, columns[min(entry + LOOK_AHEAD, last)], 0, vectors)
                found[entry] = dot(x, load(fixed, columns[entry], 0, vectors))
        return found

    def gather(starts: NDArray, columns: NDArray, fixed: NDArray, sums: NDArray) -> None:
        """sums[row] = Σ fixed[column]"""
        last = np.uint64(len(columns) - 1)
        for row in range(len(starts) - 1):
            total = zero(vectors)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                prefetch(fixed, columns[min(entry + LOOK_AHEAD, last)], 0, vectors)
                total = axpy(1.0, load(fixed, columns[entry], 0, vectors), total)
            store(sums, row, 0, total)

    def scatter(starts: NDArray, columns: NDArray, rows: NDArray, sums: NDArray) -> None:
        """sums[column] += rows[row], at each entry."""
        last = np.uint64(len(columns) - 1)
        for row in range(len(starts) - 1):
            x = load(rows, row, 0, vectors)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                prefetch(sums, columns[min(entry + LOOK_AHEAD, last)], 0, vectors)
                column = columns[entry]
                store(sums, column, 0, axpy(1.0, x, load(sums, column, 0, vectors)))

    return Products(kernel(scores), kernel(gather), kernel(scatter))
