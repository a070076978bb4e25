"""Seeded synthetic ratings for the benchmarks, written once as Parquet."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

PLANTED_RANK = 8
TASTES = 16
FILE_ROWS = 2_500_000
USERS_AT_ONCE = 150_000


@dataclass(frozen=True)
class Workload:
    """Log-normal user activity, power-law item popularity and ratings of planted low rank."""

    name: str
    users: int
    items: int
    draws_per_user: float  # repeats are dropped, so a user ends with fewer ratings
    string_ids: bool = False
    shared_item: bool = False  # every user also rates item 0

    def path(self, folder: Path) -> Path:
        """The Parquet folder, generated if it is not there yet."""
        target = folder / self.name
        if not (target / "_SUCCESS").exists():
            target.mkdir(parents=True, exist_ok=True)
            self._write(target)
            (target / "_SUCCESS").touch()
        return target

    def _write(self, target: Path) -> None:
        random = np.random.default_rng(0)
        item_vectors = random.normal(size=(self.items, PLANTED_RANK + 1)).astype(np.float32)
        tastes = random.normal(size=(TASTES, PLANTED_RANK)).astype(np.float32)
        popularity = random.permutation((np.arange(self.items) + 30.0) ** -1.1)
        appeal = np.cumsum(popularity * np.exp(0.3 * tastes @ item_vectors[:, :-1].T), axis=1)
        for first in range(0, self.users, USERS_AT_ONCE):
            count = min(USERS_AT_ONCE, self.users - first)
            taste = random.integers(TASTES, size=count)
            user, item = self._pairs(random, taste, appeal)
            user_vectors = np.c_[
                tastes[taste] + 0.7 * random.normal(size=(count, PLANTED_RANK)), np.full(count, 3)
            ].astype(np.float32)
            affinity = np.einsum("ij,ij->i", user_vectors[user], item_vectors[item])
            stars = 3.5 + random.normal(0, 0.4, count)[user] + 0.15 * affinity
            stars = np.clip(np.round(2 * random.normal(stars, 0.6)) / 2, 0.5, 5)
            table = pa.table(
                {
                    "user_id": self._ids(first, count).take(user),
                    "item_id": self._ids(0, self.items).take(item),
                    "value": stars.astype(np.float32),
                }
            )
            for row in range(0, len(table), FILE_ROWS):
                pq.write_table(table.slice(row, FILE_ROWS), target / f"{first}-{row}.parquet")

    def _pairs(
        self, random: np.random.Generator, taste: NDArray, appeal: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Distinct pairs in random order, so that no reader gains from sorted input."""
        activity = random.lognormal(np.log(self.draws_per_user) - 0.5, 1, len(taste))
        user = np.repeat(np.arange(len(taste)), np.ceil(activity).astype(int))
        item = np.empty_like(user)
        for group, odds in enumerate(appeal):
            members = np.flatnonzero(taste[user] == group)
            item[members] = np.searchsorted(odds, odds[-1] * random.random(len(members)))
        pairs = user * self.items + item
        if self.shared_item:
            pairs = np.r_[pairs, np.arange(len(taste)) * self.items]
        pairs.sort()
        return np.divmod(random.permutation(pairs[np.diff(pairs, prepend=-1) > 0]), self.items)

    def _ids(self, first: int, count: int) -> pa.Array:
        numbers = range(first, first + count)
        if self.string_ids:
            return pa.array([str(uuid.uuid5(uuid.NAMESPACE_OID, str(n))) for n in numbers])
        return pa.array(numbers, pa.int32())


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("small", 2_000, 500, 40),
        Workload("medium", 20_000, 5_000, 140),
        Workload("large", 138_000, 27_000, 152),
        Workload("large-strings", 138_000, 27_000, 152, string_ids=True),
        Workload("sparse", 2_000_000, 500_000, 9.7),
        Workload("huge", 1_380_000, 27_000, 152),
        Workload("thin", 5_000_000, 27_000, 4),
        Workload("skewed", 5_000_000, 27_000, 3, shared_item=True),
    )
}
