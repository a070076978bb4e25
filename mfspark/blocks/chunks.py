"""The first pass over the input: check it, pack it, and address it to user blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mfspark.blocks import ids
from mfspark.blocks.messages import Message, report
from mfspark.blocks.stamps import DAYS, SECONDS_IN_DAY
from mfspark.blocks.values import Values
from mfspark.errors import EXAMPLES
from mfspark.kernels.entries import group, take
from mfspark.kernels.hashing import sum_of_hashes
from mfspark.settings import MAX_ID_BYTES

CHUNK = "chunk"
TRAINING, HELD_OUT, VIEWED, STORED = KINDS = range(4)  # the last is a saved model's history
CHUNK_BYTES = 64 << 20
CHUNK_ROWS = 2 << 20
LARGEST_VALUE = 1e12  # its square still fits float32, with room for sums
BOUNDS = {
    "value": (-LARGEST_VALUE, LARGEST_VALUE),
    "weight": (0, LARGEST_VALUE),
    "time": (0, DAYS * SECONDS_IN_DAY - 1),
}


@dataclass(frozen=True)
class Chunk:
    """Ratings in input order; `user` and `item` index the distinct ids `users` and `items`."""

    users: pa.Array
    items: pa.Array
    user: NDArray
    item: NDArray
    values: Values
    kind: int

    def scatter(self, blocks: int) -> Iterator[Message]:
        """A smaller chunk for each user block."""
        home = take(ids.blocks_of(ids.hash_ids(self.users), blocks), self.user)
        entries = np.arange(len(home), dtype=np.uint32)
        starts, user, entries = group(home, blocks, self.user, entries)
        for block in np.flatnonzero(np.diff(starts)):
            own = slice(starts[block], starts[block + 1])
            users, own_user = ids.compact(user[own], len(self.users))
            items, own_item = ids.compact(take(self.item, entries[own]), len(self.items))
            values = self.values[entries[own]]
            piece = Chunk(
                self.users.take(users),
                self.items.take(items),
                own_user,
                own_item,
                values,
                self.kind,
            )
            yield Message(int(block), CHUNK, piece)


@dataclass(frozen=True)
class Survey:
    """What the first pass learned; its size does not depend on the data's."""

    ratings: int = 0
    held_out: int = 0
    viewed: int = 0
    stored: int = 0
    digest: int = 0  # of the rows that are not stored ones, whatever their order
    skipped: int = 0
    packed_bytes: int = 0
    id_bytes: float = 0  # the mean length of an id, on the side and in the chunk where it is most
    entry_bytes: int = 1  # the widest code for a value and its weight
    user_sketch: NDArray = field(default_factory=ids.sketch)
    item_sketch: NDArray = field(default_factory=ids.sketch)
    faults: dict[str, list[str]] = field(default_factory=dict)  # column → examples

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.ratings + other.ratings,
            self.held_out + other.held_out,
            self.viewed + other.viewed,
            self.stored + other.stored,
            (self.digest + other.digest) % 2**64,
            self.skipped + other.skipped,
            self.packed_bytes + other.packed_bytes,
            max(self.id_bytes, other.id_bytes),
            max(self.entry_bytes, other.entry_bytes),
            ids.sketch(self.user_sketch, other.user_sketch),
            ids.sketch(self.item_sketch, other.item_sketch),
            other.faults | self.faults,
        )

    @property
    def users(self) -> int:
        return ids.distinct_count(self.user_sketch)

    @property
    def items(self) -> int:
        return ids.distinct_count(self.item_sketch)


def pack(
    batches: Iterable[pa.RecordBatch], blocks: int, kind: int, dated: bool = False
) -> Iterator[Message]:
    """Chunks for any user blocks, then a survey. Columns: user, item, value[, weight][, time].

    If `dated`, every row must have a time that a stamp can hold.
    """
    survey = Survey()
    for table in tables_of(batches):
        complete = complete_rows(table)
        survey += Survey(skipped=len(table) - len(complete), faults=_faults(complete, dated))
        if len(complete) and not survey.faults:
            chunk = _chunk(complete, kind)
            survey += _survey(chunk)
            yield from chunk.scatter(blocks) if blocks else ()
    yield report(survey)


def rescatter(blocks: int, message: Message) -> Iterator[Message]:
    return message.body.scatter(blocks)


def tables_of(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting, rows, size = [], 0, 0
    for batch in batches:
        waiting.append(batch)
        rows, size = rows + len(batch), size + batch.get_total_buffer_size()
        if rows >= CHUNK_ROWS or size >= CHUNK_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(waiting)


def complete_rows(table: pa.Table) -> pa.Table:
    """Drop rows with an empty id, value or weight."""
    for name in table.column_names:
        column = table[name]
        if name == "time":
            continue
        if column.null_count:
            table = table.filter(column.is_valid())
        if name in ("user", "item") and not pa.types.is_integer(column.type):
            blank = pc.or_(pc.equal(table[name], ""), pc.ascii_is_space(table[name]))
            if pc.any(blank).as_py():
                table = table.filter(pc.invert(blank))
    return table


def _faults(table: pa.Table, dated: bool) -> dict[str, list[str]]:
    faults = {}
    for name, (least, most) in BOUNDS.items():
        if name in table.column_names and (dated or name != "time"):
            numbers = table[name].to_numpy()
            bad = np.flatnonzero(~((numbers >= least) & (numbers <= most)))[:EXAMPLES]
            if len(bad):
                rows = zip(numbers[bad], table.take(bad).to_pylist(), strict=True)
                faults[name] = [f"{n:g} (user {r['user']}, item {r['item']})" for n, r in rows]
    for name in "user", "item":
        if not pa.types.is_integer(table[name].type):
            long = table[name].filter(pc.greater(pc.binary_length(table[name]), MAX_ID_BYTES))
            if len(long):
                faults[name] = [repr(text[:40] + "…") for text in long[:EXAMPLES].to_pylist()]
    return faults


def _chunk(table: pa.Table, kind: int) -> Chunk:
    (users, user), (items, item) = ids.encode(table["user"]), ids.encode(table["item"])
    weights = table["weight"].to_numpy() if "weight" in table.column_names else 1.0
    times = None
    if "time" in table.column_names:
        times = table["time"].fill_null(-np.inf).to_numpy()  # an undated rating is the oldest
    values = Values.of(table["value"].to_numpy(), weights)
    return Chunk(users, items, user, item, values.dated(times), kind)


def _survey(chunk: Chunk) -> Survey:
    count, entry_bytes = len(chunk.user), chunk.values.codes.itemsize
    row_bytes = 8 + entry_bytes + (0 if chunk.values.times is None else 8)
    users, items, times = ids.hash_ids(chunk.users), ids.hash_ids(chunk.items), chunk.values.times
    times = np.empty(0, np.uint64) if times is None else times.view(np.uint64)
    digest = sum_of_hashes(users, chunk.user, items, chunk.item, chunk.values.packed(), times)
    return Survey(
        stored=count * (chunk.kind == STORED),
        digest=int(digest) * (2 * chunk.kind + 1) * (chunk.kind != STORED) % 2**64,
        ratings=count * (chunk.kind == TRAINING),
        held_out=count * (chunk.kind == HELD_OUT),
        viewed=count * (chunk.kind == VIEWED),
        packed_bytes=count * row_bytes + chunk.users.nbytes + chunk.items.nbytes,
        id_bytes=max(side.nbytes / len(side) for side in (chunk.users, chunk.items)),
        entry_bytes=entry_bytes,
        user_sketch=ids.sketch(users),
        item_sketch=ids.sketch(items),
    )
