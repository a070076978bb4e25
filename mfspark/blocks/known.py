"""The rows of a stored factor table, matched by id to the rows of blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mfspark.blocks import ids
from mfspark.blocks.chunks import tables_of
from mfspark.blocks.cutting import MEMBERS
from mfspark.blocks.messages import Inbox, Message, report

OFFERED, KNOWN = "offered", "known"


@dataclass(frozen=True)
class Overview:
    """Of a whole stored table."""

    gramian: NDArray  # of the factors, if it was asked for
    next_code: int = 0

    def __add__(self, other: "Overview") -> "Overview":
        return Overview(self.gramian + other.gramian, max(self.next_code, other.next_code))


@dataclass(frozen=True)
class Known:
    """The stored columns of some of a block's rows. Lists are the rows of matrices."""

    rows: NDArray
    columns: dict[str, NDArray]

    def fill(self, name: str, target: NDArray) -> None:
        """Of two matrices, only the lanes that both have."""
        if (column := self.columns.get(name)) is not None and column.ndim == 1:
            target[self.rows] = column
        elif column is not None:
            target[self.rows, : column.shape[1]] = column[:, : target.shape[1]]

    def others(self, count: int) -> NDArray[np.bool_]:
        others = np.ones(count, bool)
        others[self.rows] = False
        return others


def offer(batches: Iterable[pa.RecordBatch], blocks: int, gramian: bool) -> Iterator[Message]:
    """Send each row to the block that its id would be in. With no blocks, only report."""
    for table in tables_of(batches):
        names = table["id"].combine_chunks()
        columns = {name: numbers_of(table[name]) for name in table.column_names if name != "id"}
        factors = columns["factors"].astype(np.float64) if gramian else np.zeros((0, 1))
        next_code = int(columns["code"].max()) + 1 if "code" in columns else 0
        yield report(Overview(factors.T @ factors, next_code))
        homes = ids.blocks_of(ids.hash_ids(names), blocks) if blocks else np.empty(0, int)
        order = np.argsort(homes, kind="stable")
        present, firsts = np.unique(homes[order], return_index=True)
        for home, own in zip(present.tolist(), np.split(order, firsts[1:]), strict=False):
            picked = {name: column[own] for name, column in columns.items()}
            yield Message(home, OFFERED, (names.take(own), picked))


def match(block: int, inbox: Inbox) -> Iterator[Message]:
    """Reports how many rows are known. A block with no rows may still be offered some."""
    for members in inbox.each(MEMBERS):
        offers, known = (
            [message.body for message in inbox.each(OFFERED)],
            Known(np.empty(0, int), {}),
        )
        if offers:
            offered = pa.concat_arrays([names for names, _ in offers])
            places = ids.places(members.body.ids, offered)
            rows = np.flatnonzero(places >= 0)
            joined = {name: np.concatenate([o[1][name] for o in offers]) for name in offers[0][1]}
            known = Known(rows, {name: column[places[rows]] for name, column in joined.items()})
        yield Message(block, KNOWN, known)
        yield report(len(known.rows))


def numbers_of(column: pa.ChunkedArray) -> NDArray:
    if pa.types.is_list(column.type):
        return pc.list_flatten(column).to_numpy().reshape(len(column), -1)
    return column.to_numpy()
