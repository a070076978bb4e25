"""Warm-started conjugate gradients on the row equation, which is never formed:

(shared + Σ a_j y_j y_jᵀ + diag(lanes[0] + support·lanes[1])) x = Σ b_j y_j + pull

lanes[2] + Σa·lanes[3] is a guess at the first two terms' diagonal, to precondition the steps.

Where the fixed vectors outgrow the cache, all the rows step together, one stripe of those vectors
at a time, so that a vector comes from memory once for all the rows that need it.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import kernel
from mfspark.kernels.simd import LANES, axpy, divide, dot, load, multiply, prefetch, store

LOOK_AHEAD = np.uint64(16)  # neighbours between a prefetch and its use
CACHE_BYTES = 1 << 19  # a longer row has left the core's cache before its next pass
SETTLED = np.float32(1e-12)  # a squared residual that has fallen this far is rounding noise


@functools.cache
def conjugate_gradients(width: int) -> Callable[..., None]:
    """The kernel for vectors of this padded width, which it keeps in registers."""
    vectors = width // LANES

    def improve_rows(
        starts: NDArray,
        columns: NDArray,  # best sorted within each row
        a: NDArray,
        b: NDArray,
        fixed: NDArray,
        shared: NDArray,  # may have no rows, which stands for zero
        pull: NDArray,  # one row for all, or one for each
        support: NDArray,
        lanes: NDArray,
        steps: int,
        stripe: int,  # vectors in a stripe; with a single stripe, rows go one by one
        solved: NDArray,  # in: the start; out: the result
        energy: NDArray,  # out: xᵀAx − 2xᵀ(right side), what the steps minimise
    ) -> None:
        together = max(len(energy) if stripe < len(fixed) else 1, 1)
        # For each row, on cache lines: a direction, the matrix times it, and the gradient.
        raw = np.empty((3 * together * vectors + 1) * LANES, np.float32)
        skip = -np.int64(raw.ctypes.data) % 64 // 4
        state = raw[skip : skip + len(raw) - LANES].reshape(3 * together, vectors * LANES)
        cursors = np.empty(together, np.uint64)
        weights, sizes = np.empty(together, np.float32), np.empty(together, np.float32)
        floors = np.empty(together, np.float32)
        last = np.uint64(len(columns) - 1)
        for first in range(0, len(energy), together):
            outgrows_cache = (starts[first + together] - starts[first]) * width * 4 > CACHE_BYTES
            # Pass 0 multiplies the start by the matrix, and each later one a direction.
            for step in range(steps + 1):
                for slot in range(together):
                    row, at = first + slot, 3 * slot
                    cursors[slot] = starts[row]
                    if step == 0:
                        store(state, at, 0, load(solved, row, 0, vectors))
                    elif sizes[slot] <= floors[slot]:
                        cursors[slot] = starts[row + 1]
                        continue
                    diagonal = axpy(
                        support[row], load(lanes, 1, 0, vectors), load(lanes, 0, 0, vectors)
                    )
                    direction = load(state, at, 0, vectors)
                    image = multiply(diagonal, direction)
                    for lane in range(len(shared)):
                        image = axpy(state[at, lane], load(shared, lane, 0, vectors), image)
                    if step == 0:
                        right = load(pull, min(row, len(pull) - 1), 0, vectors)
                        energy[row] = np.float64(dot(direction, image))
                        energy[row] -= 2.0 * dot(direction, right)
                        image, weights[slot] = axpy(-1.0, right, image), 0
                    store(state, at + 1, 0, image)

                for edge in range(stripe, len(fixed) + stripe, stripe):
                    for slot in range(together):
                        row, at = first + slot, 3 * slot
                        entry, end = cursors[slot], np.uint64(starts[row + 1])
                        if entry == end or columns[entry] >= edge:
                            continue
                        direction = load(state, at, 0, vectors)
                        image = load(state, at + 1, 0, vectors)
                        if step == 0:
                            level, weight = 0.0, np.float32(0)
                            while entry < end and columns[entry] < edge:
                                prefetch(fixed, columns[min(entry + LOOK_AHEAD, last)], 0, vectors)
                                y = load(fixed, columns[entry], 0, vectors)
                                score = dot(y, direction)
                                image = axpy(a[entry] * score - b[entry], y, image)
                                level += score * (np.float64(a[entry]) * score - 2.0 * b[entry])
                                weight += a[entry]
                                entry += np.uint64(1)
                            energy[row] += level
                            weights[slot] += weight
                        else:
                            while entry < end and columns[entry] < edge:
                                if outgrows_cache:
                                    ahead = min(entry + LOOK_AHEAD, last)
                                    prefetch(fixed, columns[ahead], 0, vectors)
                                y = load(fixed, columns[entry], 0, vectors)
                                image = axpy(a[entry] * dot(y, direction), y, image)
                                entry += np.uint64(1)
                        cursors[slot] = entry
                        store(state, at + 1, 0, image)

                for slot in range(together):
                    row, at = first + slot, 3 * slot
                    if step and sizes[slot] <= floors[slot]:
                        continue
                    direction = load(state, at, 0, vectors)
                    image = load(state, at + 1, 0, vectors)
                    gradient = image
                    if step:
                        curvature = dot(direction, image)
                        length = sizes[slot] / curvature
                        x = axpy(-length, direction, load(solved, row, 0, vectors))
                        store(solved, row, 0, x)
                        gradient = axpy(-length, image, load(state, at + 2, 0, vectors))
                        energy[row] -= length * length * curvature
                    guess = axpy(1.0, load(lanes, 0, 0, vectors), load(lanes, 2, 0, vectors))
                    guess = axpy(support[row], load(lanes, 1, 0, vectors), guess)
                    guess = axpy(weights[slot], load(lanes, 3, 0, vectors), guess)
                    ascent = divide(gradient, guess)
                    size = dot(gradient, ascent)
                    if step:
                        ascent = axpy(size / sizes[slot], direction, ascent)
                    else:
                        floors[slot] = SETTLED * size
                    sizes[slot] = size
                    store(state, at, 0, ascent)
                    store(state, at + 2, 0, gradient)
                    if not size < np.inf:  # overflow must show where the caller looks for it
                        energy[row] = np.nan

    return kernel(improve_rows)
