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


def renewed(stored: Ratings, fresh: Ratings, width: int, policy: str, adding: bool) -> Ratings:
    """Stored ratings with fresh ones over them. Both have the same rows, sorted and merged.

    Unless `adding`, a fresh pair replaces the stored one, so doing it twice changes nothing.
    A count stays where it is the greater, since a day's plays do not undo a year's.
    """
    parts = stored, fresh
    keys = [part.owners.astype(np.int64) * width + part.columns for part in parts]
    kept = [np.ones(len(own), bool) for own in keys]
    if not adding and policy != "max":
        kept[0] = ~np.isin(*keys)
        if policy == "sum":
            _, old, new = np.intersect1d(*keys, return_indices=True)
            before, now = stored.values.decoded()[0][old], fresh.values.decoded()[0][new]
            greater = (before * now > 0) & (abs(before) > abs(now))
            kept[0][old[greater]], kept[1][new[greater]] = True, False
    every = np.concatenate([own[chosen] for own, chosen in zip(keys, kept, strict=True)])
    values = Values.joined([part.values[chosen] for part, chosen in zip(parts, kept, strict=True)])
    order = np.argsort(every, kind="stable")
    rows, columns = np.divmod(every[order], width)
    starts = np.searchsorted(rows, np.arange(len(stored) + 1))
    return merge_duplicates(Ratings(starts, columns.astype(np.uint32), values[order]), policy)
