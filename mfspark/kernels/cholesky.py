"""The row equation, formed, and solved exactly or for non-negative factors:

(shared + Σ a_j y_j y_jᵀ + diag(lanes[0] + support·lanes[1])) x = Σ b_j y_j + pull

Only the upper triangle is kept, in tiles, so the code is the same for every width.
"""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import helper, kernel
from mfspark.kernels.simd import (
    LANES,
    TILE_ROWS,
    add_outer,
    add_tile,
    aligned_zeros,
    axpy,
    dot,
    load,
    prefetch,
    scale,
    store,
    zero,
)

GATHERED = 48  # neighbours copied together, so that the tiles read them from the nearest cache
# Below this share of its diagonal entry, a float32 pivot has too few digits left.
SMALLEST_PIVOT = np.float32(2e-3)
SETTLED = np.float32(1e-11)  # a sweep's squared move, as a share of the vector's


def workspace(width: int) -> tuple[NDArray, ...]:
    """Buffers for the kernels below: the matrix, two vectors, and gathered neighbours twice."""
    return tuple(aligned_zeros(rows, width) for rows in (width, 2, GATHERED, GATHERED))


@helper
def _add_products(
    matrix: NDArray, top: int, left: NDArray, right: NDArray, depth: int, sign: np.float32
) -> None:
    """One band of tiles of matrix += sign·leftᵀ·right, over the first `depth` rows of both."""
    for column in range(top - top % LANES, matrix.shape[1], LANES):
        tile = zero(TILE_ROWS)
        for row in range(depth):
            tile = add_outer(tile, left, row, top, load(right, row, column, 1))
        add_tile(matrix, top, column, scale(sign, tile))


@helper
def _accumulate(
    begin: int | np.int64,
    end: int,
    columns: NDArray,
    a: NDArray,
    b: NDArray,
    fixed: NDArray,
    matrix: NDArray,
    sides: NDArray,
    plain: NDArray,
    weighted: NDArray,
) -> None:
    """matrix += Σ a_j y_j y_jᵀ and sides[0] += Σ b_j y_j."""
    width = len(matrix)
    for first in range(begin, end, GATHERED):
        count = min(GATHERED, end - first)
        for slot in range(count):
            entry = first + slot
            ahead = columns[min(entry + GATHERED // 4, len(columns) - 1)]
            for column in range(0, width, LANES):
                prefetch(fixed, ahead, column, 1)
                y = load(fixed, columns[entry], column, 1)
                store(plain, slot, column, y)
                store(weighted, slot, column, scale(a[entry], y))
                store(sides, 0, column, axpy(b[entry], y, load(sides, 0, column, 1)))
        for top in range(0, width, TILE_ROWS):
            _add_products(matrix, top, plain, weighted, count, np.float32(1))


@helper
def _solve(matrix: NDArray, sides: NDArray, unknowns: int, solved: NDArray, row: int) -> bool:
    """Factor matrix = UᵀU in place and substitute twice. False if float32 cannot do it well."""
    width = len(matrix)
    for pivot in range(unknowns):
        sides[1, pivot] = matrix[pivot, pivot]
    for top in range(0, unknowns, TILE_ROWS):
        _add_products(matrix, top, matrix, matrix, top, np.float32(-1))
        bottom = min(top + TILE_ROWS, unknowns)
        for pivot in range(top, bottom):
            if not SMALLEST_PIVOT * sides[1, pivot] < matrix[pivot, pivot] < np.inf:
                return False
            inverse = np.float32(1) / np.sqrt(matrix[pivot, pivot])
            known = sides[0, pivot] * inverse
            for column in range(top - top % LANES, width, LANES):
                part = scale(inverse, load(matrix, pivot, column, 1))
                store(matrix, pivot, column, part)
                store(sides, 0, column, axpy(-known, part, load(sides, 0, column, 1)))
                for below in range(pivot + 1, bottom):
                    rest = load(matrix, below, column, 1)
                    store(matrix, below, column, axpy(-matrix[pivot, below], part, rest))
            solved[row, pivot] = known
            sides[1, pivot] = inverse
    for column in range(0, width, LANES):
        store(sides, 0, column, zero(1))
    for pivot in range(unknowns - 1, -1, -1):
        # Entries left of the diagonal hold leftovers, and meet the zeros still in sides[0].
        total = solved[row, pivot]
        for column in range(pivot - pivot % LANES, width, LANES):
            total -= dot(load(matrix, pivot, column, 1), load(sides, 0, column, 1))
        sides[0, pivot] = solved[row, pivot] = total * sides[1, pivot]
    return True


@helper
def _descend(
    matrix: NDArray,
    sides: NDArray,
    unknowns: int,
    bounded: int,
    sweeps: int,
    solved: NDArray,
    row: int,
) -> bool:
    """Coordinate descent from the row's last vector; the first `bounded` stay at or above 0."""
    width = len(matrix)
    for lane in range(unknowns):
        for other in range(lane):
            matrix[lane, other] = matrix[other, lane]
        sides[1, lane] = 1 / matrix[lane, lane] if matrix[lane, lane] > 0 else 0
    for sweep in range(-1, sweeps):  # the first turns sides[0] into the residual
        moved = size = np.float32(0)
        for lane in range(unknowns):
            change = value = solved[row, lane]
            if sweep >= 0:
                value += sides[0, lane] * sides[1, lane]
                value = max(value, np.float32(0)) if lane < bounded else value
                change, solved[row, lane] = value - change, value
            if change:
                for column in range(0, width, LANES):
                    part = load(matrix, lane, column, 1)
                    store(sides, 0, column, axpy(-change, part, load(sides, 0, column, 1)))
                moved += change * change * matrix[lane, lane]
            size += value * value * matrix[lane, lane]
        if sweep >= 0 and not moved > SETTLED * size:
            break
    return bool(size < np.inf)


@kernel
def solve_rows(
    starts: NDArray,
    columns: NDArray,
    a: NDArray,
    b: NDArray,
    fixed: NDArray,
    shared: NDArray,  # may have no rows, which stands for zero
    pull: NDArray,  # one row for all, or one for each
    support: NDArray,
    lanes: NDArray,
    unknowns: int,
    bounded: int,  # if not 0, so many lanes may not be negative
    sweeps: int,  # of coordinate descent, in that case
    solved: NDArray,  # out; a row that needs float64 starts with NaN
    matrix: NDArray,
    sides: NDArray,
    plain: NDArray,
    weighted: NDArray,
) -> None:
    for row in range(len(starts) - 1):
        for lane in range(len(matrix)):
            for column in range(lane - lane % LANES, len(matrix), LANES):
                part = load(shared, lane, column, 1) if lane < len(shared) else zero(1)
                store(matrix, lane, column, part)
            sides[0, lane] = pull[min(row, len(pull) - 1), lane]
        begin, end = starts[row], starts[row + 1]
        _accumulate(begin, end, columns, a, b, fixed, matrix, sides, plain, weighted)
        for lane in range(unknowns):
            matrix[lane, lane] += lanes[0, lane] + support[row] * lanes[1, lane]
        if not (
            _descend(matrix, sides, unknowns, bounded, sweeps, solved, row)
            if bounded
            else _solve(matrix, sides, unknowns, solved, row)
        ):
            solved[row, 0] = np.nan


@kernel
def accumulate(
    columns: NDArray,
    a: NDArray,
    b: NDArray,
    fixed: NDArray,
    matrix: NDArray,
    sides: NDArray,
    plain: NDArray,
    weighted: NDArray,
) -> None:
    """Add one row's sums to the upper triangle of `matrix` and to sides[0]."""
    _accumulate(np.int64(0), len(columns), columns, a, b, fixed, matrix, sides, plain, weighted)
