"""A sparse matrix of ratings, row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.ids import compact, index_type
from mfspark.blocks.values import Values
from mfspark.kernels.entries import group, row_sums

BATCH_ENTRIES = 1 << 17  # small enough for a batch's coefficients to stay in cache
COUNT, WEIGHT, LIKED, TOTAL = TALLIES = range(4)  # the columns of `Ratings.tallies`


@dataclass(frozen=True)
class Ratings:
    """Row r holds the entries starts[r]:starts[r + 1] of `columns` and `values`."""

    starts: NDArray[np.int64]
    columns: NDArray
    values: Values

    @staticmethod
    def grouped(rows: NDArray, height: int, columns: NDArray, values: Values) -> "Ratings":
        """From entries in any order, which each row keeps."""
        starts, columns, codes = group(rows, height, columns, values.codes)
        times = None if values.times is None else group(rows, height, values.times, values.codes)[1]
        return Ratings(starts, columns, Values(codes, values.levels, times))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    @property
    def owners(self) -> NDArray[np.uint32]:
        """Each entry's row."""
        return np.repeat(np.arange(len(self), dtype=np.uint32), self.lengths)

    def rows(self, first: int, stop: int) -> "Ratings":
        entries = slice(self.starts[first], self.starts[stop])
        starts = self.starts[first : stop + 1] - entries.start
        return Ratings(starts, self.columns[entries], self.values[entries])

    def batches(self, entries: int = BATCH_ENTRIES) -> Iterator[tuple[slice, "Ratings"]]:
        """Runs of whole rows with about so many entries."""
        marks = np.searchsorted(self.starts, np.arange(entries, self.starts[-1], entries))
        for first, stop in pairwise(np.unique([0, *marks, len(self)])):
            yield slice(first, stop), self.rows(first, stop)

    def select(self, chosen: NDArray[np.bool_]) -> "Ratings":
        """Just the chosen rows."""
        kept = self.emptied(~chosen)
        return replace(kept, starts=starts_of(kept.lengths[chosen]))

    def emptied(self, chosen: NDArray[np.bool_]) -> "Ratings":
        """The same rows, the chosen ones without their entries."""
        if not chosen.any():
            return self
        kept = np.repeat(~chosen, self.lengths)
        return Ratings(starts_of(self.lengths * ~chosen), self.columns[kept], self.values[kept])

    def transposed(self, width: int) -> "Ratings":
        """Columns as rows, each sorted."""
        return Ratings.grouped(self.columns, width, self.owners, self.values)

    def compacted(self, width: int) -> tuple[NDArray[np.uint32], "Ratings"]:
        """The columns in use, and the ratings over just those."""
        used, columns = compact(self.columns, width)
        return used, replace(self, columns=columns)

    def tallies(self) -> NDArray[np.float32]:
        """For each row: its entries, their weight, that of positive ones, and Σ weight·value."""
        codes, values, weights = self.values.table()
        sums = [
            self.lengths if (table == 1).all() else row_sums(self.starts, codes, table)
            for table in (weights, weights * (values > 0), weights * values)
        ]
        return np.column_stack([self.lengths, *sums]).astype(np.float32)


def starts_of(lengths: NDArray) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def side_by_side(
    parts: Sequence[Ratings], rows: Sequence[NDArray], widths: Sequence[int], height: int
) -> Ratings:
    """Join matrices over different columns; row r of part p becomes part of row rows[p][r]."""
    lengths = np.zeros(height, np.int64)
    for part, targets in zip(parts, rows, strict=True):
        lengths[targets] += part.lengths
    starts, values = starts_of(lengths), Values.on_common_levels([p.values for p in parts])
    columns = np.empty(starts[-1], index_type(sum(widths)))
    codes = np.empty(starts[-1], values[0].codes.dtype)
    times = None if values[0].times is None else np.empty(starts[-1], values[0].times.dtype)
    free, offsets = starts[:-1].copy(), starts_of(np.array(widths))
    for part, targets, part_values, offset in zip(parts, rows, values, offsets, strict=False):
        places = np.repeat(free[targets] - part.starts[:-1], part.lengths)
        places += np.arange(len(places))
        columns[places] = np.add(part.columns, int(offset), dtype=np.uint32)
        codes[places] = part_values.codes
        if times is not None:
            times[places] = part_values.times
        free[targets] += part.lengths
    return Ratings(starts, columns, Values(codes, values[0].levels, times))
