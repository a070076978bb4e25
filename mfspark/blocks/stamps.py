"""When a rating was given, in four bytes: its day, and the days from its user's centre.

Days count from 1970 in UTC. A user's centre is the mean day of their training ratings.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.ratings import Ratings

DAYS, SECONDS_IN_DAY = 1 << 16, 86_400
DAYS_IN_1970 = 365  # where numbers that are not epoch seconds land
ALL_IN_1970 = (
    "Every time falls in 1970. Numbers are read as seconds since then, so turn spreadsheet "
    "serials, day counts or numbers such as 20240131 into dates first."
)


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
    first, centre, last = spans_of(training, _whole_days(training)).T.astype(np.int64)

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


def spans_of(ratings: Ratings, days: NDArray) -> NDArray[np.int32]:
    """Each row's first, centre and last day."""
    spans, rated = np.zeros((len(ratings), 3), np.int32), ratings.lengths > 0
    heads = ratings.starts[:-1][rated]
    centres = np.add.reduceat(days, heads, dtype=np.int64) // ratings.lengths[rated]
    spans[rated] = np.c_[
        np.minimum.reduceat(days, heads), centres, np.maximum.reduceat(days, heads)
    ]
    return spans


def _whole_days(ratings: Ratings) -> NDArray[np.int32]:
    assert ratings.values.times is not None
    return (ratings.values.times / SECONDS_IN_DAY).astype(np.int32)
