"""Exact totals over the ratings, taken after duplicates are merged."""

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.ratings import COUNT, WEIGHT
from mfspark.blocks.stamps import DAYS, days_of
from mfspark.blocks.values import Values
from mfspark.kernels.entries import totals


@dataclass(frozen=True)
class Census:
    sizes: tuple[tuple[int, int], ...]  # (block, rows), with rows that are only held out
    trained: int  # rows with a rating
    weighted: int  # rows with a rating that carries weight
    # Only user blocks count the rest.
    ratings: int = 0
    weight: float = 0.0
    total: float = 0.0  # Σ weight·value
    squares: float = 0.0  # Σ weight·value²
    lowest: float = np.inf
    highest: float = -np.inf
    first_day: int = DAYS
    last_day: int = 0
    uneven: int = 0  # ratings whose weight is not 1
    held_out: int = 0
    only_viewing: int = 0  # users with views and no rating

    @staticmethod
    def of(block: int, tallies: NDArray, coded: Values | None = None) -> "Census":
        rows = Census(
            ((block, len(tallies)),),
            *(int(np.count_nonzero(tallies[:, c])) for c in (COUNT, WEIGHT)),
        )
        if coded is None:
            return rows
        if coded.times is not None and len(days := days_of(coded.times)):
            rows = replace(rows, first_day=int(days.min()), last_day=int(days.max()))
        codes, values, weights = coded.table()
        counts = totals(codes, len(values))
        rows = replace(rows, uneven=int(counts[weights != 1].sum()))
        weights = counts * weights.astype(np.float64)
        return replace(
            rows,
            ratings=len(codes),
            weight=float(weights.sum()),
            total=float(weights @ values),
            squares=float((weights * values) @ values),
            lowest=float(values.min(where=weights > 0, initial=np.inf)),
            highest=float(values.max(where=weights > 0, initial=-np.inf)),
        )

    def __add__(self, other: "Census") -> "Census":
        merge: dict[str, Any] = {"lowest": min, "first_day": min, "highest": max, "last_day": max}
        pairs = {name: (own, getattr(other, name)) for name, own in vars(self).items()}
        return Census(**{name: merge.get(name, operator.add)(*pairs[name]) for name in pairs})
