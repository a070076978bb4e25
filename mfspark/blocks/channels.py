"""Moving a matrix with one row for each user or item: to its next step, and along the routes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.cutting import Rows
from mfspark.blocks.messages import Inbox, Message
from mfspark.blocks.vectors import Vectors
from mfspark.kernels.entries import copy_rows
from mfspark.kernels.simd import aligned_zeros, padded

Spread = Callable[[Callable, Iterable], Iterable]  # `map`, or the same on threads
ROWS_AT_ONCE = 2048


@dataclass(frozen=True)
class Channel:
    """A block's matrix also serves its twin, the other side's block with the same number.

    So with a twin it is sent once, under a shared topic, together with the twin's route.
    """

    name: str
    lanes: int

    @property
    def kept(self) -> tuple[str, str]:
        """The topics that `own` reads."""
        return f"own {self.name}", f"shared {self.name}"

    @property
    def arriving(self) -> tuple[str, str]:
        """The topics that `receive` reads."""
        return self.name, self.kept[1]

    def send(self, block: int, rows: Rows, matrix: NDArray, routed: bool) -> Iterator[Message]:
        vectors, (own, shared) = Vectors(matrix, self.lanes), self.kept
        if block in rows.routes:
            yield Message(block, shared, (vectors, rows.routes[block]))
        else:
            yield Message(block, own, vectors)
        for destination, route in rows.routes.items() if routed else ():
            if destination != block:
                yield Message(destination, self.name, replace(vectors, rows=route))

    def own(self, block: int, rows: Rows, inbox: Inbox, turn: NDArray | None = None) -> NDArray:
        """A copy of what this block sent."""
        own, shared = self.kept
        vectors = inbox.one(shared)[0] if block in rows.routes else inbox.one(own)
        return unpacked(vectors, turn)

    def receive(
        self,
        block: int,
        rows: Rows,
        inbox: Inbox,
        turn: NDArray | None = None,
        spread: Spread = map,
    ) -> NDArray:
        """The other side's rows that this block's columns number."""
        spans = incoming_spans(rows)
        matrix = aligned_zeros(sum(rows.incoming.values()), padded(self.lanes))
        turn = _padded_turn(turn, matrix.shape[1])

        def arrivals() -> Iterator[Message]:
            yield from inbox.each(self.name)
            for twin, route in inbox.by_sender(self.kept[1]).values():
                yield Message(block, self.name, replace(twin, rows=route), block)

        def place(message: Message) -> int:
            _unpack(message.body, turn, matrix[spans[message.sender]])
            return message.sender

        if missing := set(spans) - set(spread(place, arrivals())):
            raise LookupError(f"no {self.name} arrived from blocks {missing}")
        return matrix


def incoming_spans(rows: Rows) -> dict[int, slice]:
    """Which of a block's columns belong to each block of the other side."""
    ends = np.cumsum(list(rows.incoming.values())).tolist()
    sizes = rows.incoming.items()
    return {home: slice(end - size, end) for (home, size), end in zip(sizes, ends, strict=True)}


def unpacked(vectors: Vectors, turn: NDArray | None = None) -> NDArray:
    """A padded copy, turned."""
    matrix = aligned_zeros(len(vectors.picked()), padded(vectors.lanes))
    _unpack(vectors, _padded_turn(turn, matrix.shape[1]), matrix)
    return matrix


def _padded_turn(turn: NDArray | None, width: int) -> NDArray | None:
    if turn is None:
        return None
    whole = np.eye(width, dtype=np.float32)
    whole[: len(turn), : len(turn)] = turn
    return whole


def _unpack(vectors: Vectors, turn: NDArray | None, target: NDArray) -> None:
    """Copy and turn a few rows at a time, while they are in cache."""
    rows = vectors.picked()
    if turn is None:
        return copy_rows(vectors.matrix, rows, target)
    buffer = aligned_zeros(min(len(rows), ROWS_AT_ONCE), target.shape[1])
    for first in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[first : first + ROWS_AT_ONCE]
        copy_rows(vectors.matrix, some, buffer)
        np.matmul(buffer[: len(some)], turn, out=target[first : first + len(some)])
