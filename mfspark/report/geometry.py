"""Projecting a few factor tables' rows to three dimensions, and ranking them in this process."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.known import numbers_of
from mfspark.scoring.cells import CANDIDATE, HISTORY, QUERY, Ranker

AXES = 3


def directions(rows: pa.Table) -> NDArray:
    """Unit vectors, since length mostly tells popularity. They have at least three lanes."""
    vectors = numbers_of(rows["factors"]).astype(np.float64)
    vectors = np.pad(vectors, [(0, 0), (0, max(0, AXES - vectors.shape[1]))])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)


def fame(items: pa.Table) -> NDArray:
    """Popularity as a positive share of the greatest. An imported model's can be negative."""
    popularity = items["popularity"].to_numpy().astype(np.float64).clip(1e-12)
    return popularity / popularity.max()


def project(
    items: pa.Table, users: pa.Table | None, before: NDArray | None = None
) -> tuple[NDArray, NDArray]:
    """Points for the items and then the users, and each axis's share of the items' variance.

    The axes are the principal components, with each item weighing by its fame. Given the first
    items' points `before` a sweep, they are those that move them least: nothing flips, and each
    call is a step of the power method.
    """
    own, weights = directions(items), fame(items)[:, None]
    centre = (weights * own).sum(axis=0) / weights.sum()
    own -= centre
    weighted = weights * own
    if before is None:
        axes = np.linalg.eigh(weighted.T @ own)[1][:, : -AXES - 1 : -1]
    else:
        left, _, right = np.linalg.svd(weighted[: len(before)].T @ before, full_matrices=False)
        axes = left @ right
    points = own @ axes
    shares = (weights * points**2).sum(axis=0) / max((weighted * own).sum(), 1e-30)
    if users:
        points = np.vstack([points, (directions(users) - centre) @ axes])
    return points, shares


def ranked(
    ranker: Ranker, queries: pa.Table, items: pa.Table
) -> dict[Any, list[tuple[Any, float]]]:
    """For each query's id, the ids and scores of its best items, without any in its `items`."""
    cell = {
        QUERY: queries.append_column("query", queries["id"]),
        CANDIDATE: items.append_column("candidate", items["id"]),
    }
    if "items" in queries.column_names:
        cell[HISTORY] = cell[QUERY]
    lists = defaultdict(list)
    for batch in ranker.lists(cell):
        for row in batch.to_pylist():
            if row["source"] == "model":
                lists[row["query"]].append((row["candidate"], row["score"]))
    return lists


def neighbours(items: pa.Table, k: int) -> dict[int, list[tuple[int, float]]]:
    """By row number, each item's nearest others and their cosines."""
    rows = items.drop_columns("id").append_column("id", pa.array(range(len(items))))
    return ranked(Ranker.by_cosine(k, len(items["factors"][0])), rows, rows)
