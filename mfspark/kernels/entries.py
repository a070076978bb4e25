"""Passes over the entries of a sparse matrix."""

import numpy as np
from numpy.typing import NDArray

from mfspark.kernels.jit import kernel


@kernel
def group(keys: NDArray, groups: int, first: NDArray, second: NDArray) -> tuple[NDArray, ...]:
    """A stable counting sort: where each key's entries start, and both payloads in that order."""
    starts = np.zeros(groups + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    for key in range(groups):
        starts[key + 2] += starts[key + 1]
    sorted_first, sorted_second = np.empty_like(first), np.empty_like(second)
    for entry, key in enumerate(keys):
        place = starts[key + 1]
        starts[key + 1] = place + 1
        sorted_first[place], sorted_second[place] = first[entry], second[entry]
    return starts[:-1], sorted_first, sorted_second


@kernel
def take(table: NDArray, indices: NDArray) -> NDArray:
    """table[indices], without NumPy's copy of the indices at 8 bytes each."""
    taken = np.empty(len(indices), table.dtype)
    for place, index in enumerate(indices):
        taken[place] = table[index]
    return taken


@kernel
def totals(keys: NDArray, groups: int) -> NDArray:
    """How often each key occurs."""
    counts = np.zeros(groups, np.int64)
    for key in keys:
        counts[key] += 1
    return counts


@kernel
def row_sums(starts: NDArray, codes: NDArray, table: NDArray) -> NDArray:
    """Σ table[code] for each row."""
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0
        for code in codes[starts[row] : starts[row + 1]]:
            total += table[code]
        sums[row] = total
    return sums


@kernel
def coefficients(
    columns: NDArray, codes: NDArray, terms: NDArray, offsets: NDArray, a: NDArray, b: NDArray
) -> float:
    """Fill in a and b from each level's (a, weight, target), less the neighbour's offset.

    Returns Σ weight·target², the part of the loss that no vector changes.
    """
    constant = 0.0
    for entry, code in enumerate(codes):
        target = terms[code, 2]
        if len(offsets):
            target -= offsets[columns[entry]]
        a[entry] = terms[code, 0]
        b[entry] = terms[code, 1] * target
        constant += np.float64(b[entry]) * target
    return constant


@kernel
def shifted(a: NDArray, b: NDArray, offsets: NDArray) -> tuple[NDArray, float]:
    """b for targets less these offsets, and what that adds to Σ a·target²."""
    moved, change = np.empty_like(b), 0.0
    for entry in range(len(b)):
        moved[entry] = b[entry] - a[entry] * offsets[entry]
        change -= np.float64(offsets[entry] * (b[entry] + moved[entry]))
    return moved, change


@kernel
def copy_rows(source: NDArray, picked: NDArray, target: NDArray) -> None:
    """target[i] = source[picked[i]], over the columns that both have."""
    width = min(source.shape[1], target.shape[1])
    for row, origin in enumerate(picked):
        for lane in range(width):
            target[row, lane] = source[origin, lane]


@kernel
def shared_entries(
    starts: NDArray,
    columns: NDArray,
    rows: NDArray,
    other_starts: NDArray,
    other_columns: NDArray,
    width: int,
) -> NDArray:
    """Whether each entry of row r is also in row rows[r] of the other matrix."""
    found, last_row = np.empty(len(columns), np.bool_), np.full(width, -1)
    for row, other in enumerate(rows):
        for column in other_columns[other_starts[other] : other_starts[other + 1]]:
            last_row[column] = row
        for entry in range(starts[row], starts[row + 1]):
            found[entry] = last_row[columns[entry]] == row
    return found
