"""When a rating was given, in four bytes: its day, and the days from its user's centre.

Days count from 1970 in UTC. A user's centre is the mean day of their training ratings.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.ratings import Ratings
from mfspark.kernels.entries import group

DAYS, SECONDS_IN_DAY = 1 << 16, 86_400


def days_of(stamps: NDArray | None) -> NDArray[np.uint16]:
    assert stamps is not None
    return stamps.astype(np.uint16)


def lags_of(stamps: NDArray | None) -> NDArray[np.int16]:
    assert stamps is not None
    return (stamps >> 16).astype(np.int16)


def stamper(training: Ratings) -> Callable[[Ratings], Ratings]:
    """A function that turns seconds into stamps, for matrices with these users as rows.

    Lags stop at the user's first and last training day, so that drift is never extrapolated.
    """
    days, rated = _whole_days(training), training.lengths > 0
    first, centre, last = np.zeros((3, len(training)), np.int64)
    heads = training.starts[:-1][rated]
    first[rated], last[rated] = np.minimum.reduceat(days, heads), np.maximum.reduceat(days, heads)
    centre[rated] = np.add.reduceat(days, heads, dtype=np.int64) // training.lengths[rated]

    def stamp(ratings: Ratings) -> Ratings:
        stamps = np.empty(len(ratings.columns), np.uint32)
        for rows, batch in ratings.batches():
            day, user = _whole_days(batch), batch.owners + rows.start
            lag = (day.clip(first[user], last[user]) - centre[user]).clip(-32767, 32767)
            stamps[ratings.starts[rows.start] : ratings.starts[rows.stop]] = day | lag % DAYS << 16
        return replace(ratings, values=ratings.values.dated(stamps))

    return stamp


def undated(ratings: Ratings) -> Ratings:
    return replace(ratings, values=ratings.values.dated(None))


def in_order(ratings: Ratings) -> Ratings:
    """If there are stamps, each row sorted by day, so that a day or a bin is a run of entries."""
    if ratings.values.times is None:
        return ratings
    entries = np.arange(len(ratings.columns), dtype=np.uint32)
    _, owners, entries = group(days_of(ratings.values.times), DAYS, ratings.owners, entries)
    order = group(owners, len(ratings), entries, entries)[1]
    return Ratings(ratings.starts, ratings.columns[order], ratings.values[order])


def _whole_days(ratings: Ratings) -> NDArray[np.int32]:
    assert ratings.values.times is not None
    return (ratings.values.times / SECONDS_IN_DAY).astype(np.int32)
