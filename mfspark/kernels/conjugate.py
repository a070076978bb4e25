"""Warm-started conjugate gradients on the row equation, which is never formed:

(shared + Σ a_j y_j y_jᵀ + diag(lanes[0] + support·lanes[1])) x = Σ b_j y_j + pull

lanes[2] + Σa·lanes[3] is a guess at the first two terms' diagonal, to precondition the steps.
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
        columns: NDArray,
        a: NDArray,
        b: NDArray,
        fixed: NDArray,
        shared: NDArray,  # may have no rows, which stands for zero
        pull: NDArray,
        support: NDArray,
        lanes: NDArray,
        steps: int,
        solved: NDArray,  # in: the start; out: the result
        energy: NDArray,  # out: xᵀAx − 2xᵀ(right side), what the steps minimise
    ) -> None:
        spilled = np.empty((1, vectors * LANES), np.float32)
        last = np.uint64(len(columns) - 1)
        for row in range(len(starts) - 1):
            begin, end = starts[row], starts[row + 1]
            x = load(solved, row, 0, vectors)
            diagonal = axpy(support[row], load(lanes, 1, 0, vectors), load(lanes, 0, 0, vectors))
            image = multiply(diagonal, x)
            for lane in range(len(shared)):
                image = axpy(solved[row, lane], load(shared, lane, 0, vectors), image)
            residual = axpy(-1.0, image, load(pull, 0, 0, vectors))
            level = np.float64(dot(x, image)) - 2.0 * dot(x, load(pull, 0, 0, vectors))
            weight = np.float32(0)
            for entry in range(np.uint64(begin), np.uint64(end)):
                weight += a[entry]
                prefetch(fixed, columns[min(entry + LOOK_AHEAD, last)], 0, vectors)
                y = load(fixed, columns[entry], 0, vectors)
                score = dot(y, x)
                residual = axpy(b[entry] - a[entry] * score, y, residual)
                level += score * (np.float64(a[entry]) * score - 2.0 * b[entry])

            guess = axpy(weight, load(lanes, 3, 0, vectors), load(lanes, 2, 0, vectors))
            guess = axpy(1.0, diagonal, guess)
            direction = divide(residual, guess)
            size = dot(residual, direction)
            floor = SETTLED * size
            outgrows_cache = (end - begin) * vectors * LANES * 4 > CACHE_BYTES
            for _ in range(steps):
                if size <= floor:
                    break
                store(spilled, 0, 0, direction)
                image = multiply(diagonal, direction)
                for lane in range(len(shared)):
                    image = axpy(spilled[0, lane], load(shared, lane, 0, vectors), image)
                for entry in range(np.uint64(begin), np.uint64(end)):
                    if outgrows_cache:
                        ahead = min(entry + LOOK_AHEAD, last)
                        prefetch(fixed, columns[ahead], 0, vectors)
                    y = load(fixed, columns[entry], 0, vectors)
                    image = axpy(a[entry] * dot(y, direction), y, image)
                curvature = dot(direction, image)
                step = size / curvature
                x = axpy(step, direction, x)
                residual = axpy(-step, image, residual)
                level -= step * step * curvature
                descent = divide(residual, guess)
                previous, size = size, dot(residual, descent)
                direction = axpy(size / previous, direction, descent)
            store(solved, row, 0, x)
            # Overflow anywhere must show in the energy, where the caller looks for it.
            energy[row] = level if size < np.inf else np.nan

    return kernel(improve_rows)
