"""Products of a sparse matrix's pattern with matrices of padded vectors."""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import helper, kernel
from mfspark.kernels.simd import LANES, axpy, dot, load, multiply, prefetch, store, zero

LOOK_AHEAD = 12  # entries between a prefetch and its use


@helper
def _fetch(matrix: NDArray, columns: NDArray, entry: int) -> None:
    ahead = columns[min(entry + LOOK_AHEAD, len(columns) - 1)]
    for lane in range(0, matrix.shape[1], LANES):
        prefetch(matrix, ahead, lane, 1)


@kernel
def scores(starts: NDArray, columns: NDArray, solved: NDArray, fixed: NDArray) -> NDArray:
    """The dot product at each entry."""
    products, ones = np.empty(len(columns), np.float32), np.ones((1, LANES), np.float32)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            _fetch(fixed, columns, entry)
            total = zero(1)
            for lane in range(0, solved.shape[1], LANES):
                part = multiply(load(solved, row, lane, 1), load(fixed, columns[entry], lane, 1))
                total = axpy(1.0, part, total)
            products[entry] = dot(total, load(ones, 0, 0, 1))
    return products


@kernel
def gather(
    starts: NDArray, columns: NDArray, scales: NDArray, fixed: NDArray, sums: NDArray
) -> None:
    """sums[row] += scales[row]·Σ fixed[column]"""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            _fetch(fixed, columns, entry)
            for lane in range(0, sums.shape[1], LANES):
                part = load(fixed, columns[entry], lane, 1)
                store(sums, row, lane, axpy(scales[row], part, load(sums, row, lane, 1)))


@kernel
def scatter(starts: NDArray, columns: NDArray, vectors: NDArray, sums: NDArray) -> None:
    """sums[column] += vectors[row], at each entry."""
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            _fetch(sums, columns, entry)
            column = columns[entry]
            for lane in range(0, sums.shape[1], LANES):
                part = load(vectors, row, lane, 1)
                store(sums, column, lane, axpy(1.0, part, load(sums, column, lane, 1)))


@kernel
def blend(columns: NDArray, shares: NDArray, first: NDArray, second: NDArray, out: NDArray) -> None:
    """out[entry] = first[column] + shares[entry]·second[column]"""
    for entry in range(len(columns)):
        _fetch(first, columns, entry)
        _fetch(second, columns, entry)
        column = columns[entry]
        for lane in range(0, out.shape[1], LANES):
            part = load(second, column, lane, 1)
            store(out, entry, lane, axpy(shares[entry], part, load(first, column, lane, 1)))
