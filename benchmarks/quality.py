"""One judge for every contender's factors, in plain NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Side:
    ids: pa.Array
    vectors: NDArray
    biases: NDArray

    @staticmethod
    def of(table: pa.Table) -> "Side":
        """From columns id, factors and bias."""
        vectors = pc.list_flatten(table["factors"]).to_numpy().reshape(len(table), -1)
        return Side(table["id"].combine_chunks(), vectors, table["bias"].to_numpy())

    @staticmethod
    def numbered(vectors: NDArray) -> "Side":
        return Side(pa.array(np.arange(len(vectors), dtype=np.int32)), vectors, 0 * vectors[:, 0])

    def places(self, ids: pa.ChunkedArray) -> NDArray:
        return pc.index_in(ids, self.ids).fill_null(-1).to_numpy()


@dataclass(frozen=True)
class Factors:
    users: Side
    items: Side
    offset: float = 0.0

    def objective(self, ratings: pa.Table, implicit: bool, reg: float, by_count: bool) -> float:
        """Without biases; implicit values are positive, at confidence 1 + value."""
        user, item = self.users.places(ratings["user_id"]), self.items.places(ratings["item_id"])
        values, total = ratings["value"].to_numpy(), 0.0
        for rows, scores in self._products(user, item):
            errors = (values[rows] - scores) ** 2
            if implicit:  # the Gramians below count every pair as unobserved
                errors = (1 + values[rows]) * (1 - scores) ** 2 - scores**2
            total += errors.sum()
        x, y = (side.vectors.astype(np.float64) for side in (self.users, self.items))
        if implicit:
            total += ((x.T @ x) * (y.T @ y)).sum()
        for vectors, places in (x, user), (y, item):
            counts = np.bincount(places, minlength=len(vectors)) if by_count else 1
            total += reg * ((vectors**2).sum(axis=1) * counts).sum()
        return float(total)

    def rmse(self, ratings: pa.Table) -> float:
        """Over the pairs whose user and item were trained on, clipped to the scale."""
        user, item = self.users.places(ratings["user_id"]), self.items.places(ratings["item_id"])
        known = (user >= 0) & (item >= 0)
        user, item, values = user[known], item[known], ratings["value"].to_numpy()[known]
        scores = np.concatenate([scores for _, scores in self._products(user, item)])
        scores += self.offset + self.users.biases[user] + self.items.biases[item]
        return float(np.sqrt(np.mean((scores.clip(values.min(), values.max()) - values) ** 2)))

    def _products(self, user: NDArray, item: NDArray) -> Iterator[tuple[slice, NDArray]]:
        for first in range(0, len(user), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            pair = self.users.vectors.take(user[rows], 0), self.items.vectors.take(item[rows], 0)
            yield rows, np.einsum("ij,ij->i", *pair).astype(np.float64)
