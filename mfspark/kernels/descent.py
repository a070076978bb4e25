"""Stochastic gradient steps over a sparse matrix, row by row.

A user's vector is (factors, bias, 1) and an item's (factors, 1, bias). Each lane has a step size
of its own, so a step of zero holds a constant, a static bias or a factor whose turn has not come.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import kernel
from mfspark.kernels.simd import LANES, axpy, dot, load, multiply, prefetch, store

LOOK_AHEAD = np.uint64(6)


@functools.cache
def gradient_steps(width: int) -> Callable[..., float]:
    """The kernel for vectors of this padded width, which it keeps in registers."""
    vectors = width // LANES

    def descend(
        starts: NDArray,
        columns: NDArray,
        codes: NDArray,
        terms: NDArray,  # for each code: weight, weight, target
        users: NDArray,
        items: NDArray,
        user_shares: NDArray,  # 1 / the row's weight
        item_shares: NDArray,
        user_lanes: NDArray,  # step; step·slope; step·base
        item_lanes: NDArray,
        limits: NDArray,  # on a step's weight, and on its weighted error
    ) -> float:
        """Returns Σ weight·error², each error as it was before its step."""
        squares, last = 0.0, np.uint64(len(columns) - 1)
        for row in range(len(starts) - 1):
            x = load(users, row, 0, vectors)
            user_decay = axpy(
                user_shares[row], load(user_lanes, 2, 0, vectors), load(user_lanes, 1, 0, vectors)
            )
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                prefetch(items, columns[min(entry + LOOK_AHEAD, last)], 0, vectors)
                item, code = columns[entry], codes[entry]
                y = load(items, item, 0, vectors)
                error = terms[code, 2] - dot(x, y)
                squares += terms[code, 0] * error * error
                weight = min(terms[code, 0], limits[0])
                push = max(-limits[1], min(weight * error, limits[1]))
                item_decay = axpy(
                    item_shares[item],
                    load(item_lanes, 2, 0, vectors),
                    load(item_lanes, 1, 0, vectors),
                )
                shrunk = axpy(-weight, multiply(item_decay, y), y)
                store(
                    items, item, 0, axpy(push, multiply(load(item_lanes, 0, 0, vectors), x), shrunk)
                )
                shrunk = axpy(-weight, multiply(user_decay, x), x)
                x = axpy(push, multiply(load(user_lanes, 0, 0, vectors), y), shrunk)
            store(users, row, 0, x)
        return squares

    return kernel(descend)
