"""Hashes that are the same in every process, and the random numbers drawn from them."""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import helper, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@helper
def _mix(state: np.uint64) -> np.uint64:
    """The SplitMix64 step: each input bit changes about half of the output bits."""
    state += _GOLDEN
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


@kernel
def hash_integers(values: NDArray) -> NDArray:
    hashes = np.empty(len(values), np.uint64)
    for index, value in enumerate(values):
        hashes[index] = _mix(np.uint64(value))
    return hashes


@kernel
def hash_texts(offsets: NDArray, text: NDArray) -> NDArray:
    """FNV-1a over each text's bytes, then mixed."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for index in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for byte in text[offsets[index] : offsets[index + 1]]:
            state = (state ^ np.uint64(byte)) * np.uint64(0x100000001B3)
        hashes[index] = _mix(state)
    return hashes


@kernel
def sum_of_hashes(
    users: NDArray, user: NDArray, items: NDArray, item: NDArray, values: NDArray, times: NDArray
) -> np.uint64:
    """Of each rating's two ids, its value and, unless `times` is empty, its time."""
    total = np.uint64(0)
    for entry, value in enumerate(values):
        state = _mix(_mix(users[user[entry]] ^ value) + items[item[entry]])
        total += _mix(state ^ times[entry]) if len(times) else state
    return total


@kernel
def fill_uniform(hashes: NDArray, seed: int, lanes: int, matrix: NDArray) -> None:
    """Fill each row's first lanes from [-1, 1), as a function of its hash and the seed alone."""
    salt = _mix(np.uint64(seed))
    for row, key in enumerate(hashes):
        state = _mix(key ^ salt)
        for lane in range(lanes):
            bits = _mix(state + np.uint64(lane) * _GOLDEN) >> np.uint64(40)
            matrix[row, lane] = np.float32(np.int32(bits)) * np.float32(2.0**-23) - np.float32(1)
