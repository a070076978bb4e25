"""Merging the ratings that one user gave one item."""

import numpy as np

from mfspark.blocks.ratings import Ratings
from mfspark.blocks.values import Values


def merge_duplicates(ratings: Ratings, policy: str) -> Ratings:
    """One entry for each pair. Columns must be sorted within each row.

    "latest" and "max" average the entries that tie, so that row order never matters. The merged
    weight is the mean weight, which makes "sum" keep Σ weight·value. The merged time is the latest.
    """
    if policy == "keep":
        return ratings
    repeats = np.zeros(len(ratings.columns) + 1, bool)
    repeats[1:-1] = ratings.columns[1:] == ratings.columns[:-1]
    repeats[ratings.starts] = False
    if not repeats.any():
        return ratings

    involved = np.flatnonzero(repeats[:-1] | repeats[1:])
    leads = ~repeats[involved]
    pair, firsts = np.cumsum(leads) - 1, np.flatnonzero(leads)
    values, weights = (part.astype(np.float64) for part in ratings.values[involved].decoded())
    counts, times = np.ones(len(involved), bool), ratings.values.times
    if policy in ("latest", "max"):
        merit = values if policy == "max" or times is None else times[involved]
        counts = merit == np.maximum.reduceat(merit, firsts)[pair]
    number = np.bincount(pair, counts)
    weight = np.bincount(pair, counts * weights)
    shares = counts * np.where(weight[pair] > 0, weights, 1)
    value = np.bincount(pair, shares * values) / np.bincount(pair, shares)
    merged = Values.of(value * number if policy == "sum" else value, weight / number)

    old, new = Values.on_common_levels([ratings.values, merged])
    codes = old.codes.copy()
    codes[involved[leads]] = new.codes
    if times is not None:
        times = times.copy()
        times[involved[leads]] = np.maximum.reduceat(times[involved], firsts)
    kept = ~repeats[:-1]
    starts = ratings.starts - np.searchsorted(involved[~leads], ratings.starts)
    return Ratings(starts, ratings.columns[kept], Values(codes, old.levels, times)[kept])
