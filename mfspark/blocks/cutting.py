"""Cutting chunks into user blocks and item blocks, with the routes between them.

With users a, b | c and items x | y, z in two blocks each, and the ratings ax, ay, by, cz:

    user block 0 holds a: x y, b: y      and sends a to item block 0; a, b to item block 1
    user block 1 holds c: z              and sends c to item block 1
    item block 0 holds x: a              and sends x to user block 0
    item block 1 holds y: a b, z: c      and sends y to user block 0; z to user block 1

A block's columns number the vectors that it receives, in order of sender. User blocks are cut
first; each then sends every item block a tile, the ratings that the two share.

A row with too many neighbours is *split*: its ratings stay with the neighbours, as their *guest*,
and each of their blocks sends its part of the row's equation in place of the vectors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks import ids, stamps
from mfspark.blocks.census import Census
from mfspark.blocks.chunks import CHUNK, HELD_OUT, STORED, TRAINING, VIEWED, Chunk
from mfspark.blocks.duplicates import merge_duplicates, renewed
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import COUNT, TALLIES, Ratings, side_by_side, starts_of
from mfspark.blocks.values import Values
from mfspark.kernels.entries import take, totals

TILE, RATINGS, ROWS, MEMBERS, PLACES = "tile", "ratings", "rows", "members", "places"
USERS, ITEMS = SIDES = 0, 1


@dataclass(frozen=True)
class Layout:
    user_blocks: int
    item_blocks: int
    longest_user: float = np.inf  # a user with more ratings is split
    longest_item: float = np.inf  # an item is split in each user block where it has more

    @property
    def blocks(self) -> int:
        return max(self.user_blocks, self.item_blocks)


@dataclass(frozen=True)
class Rows:
    """A block's rows and their links to the other side's blocks, which key the dictionaries."""

    tallies: NDArray  # over all of a row's ratings, split or not
    incoming: dict[int, int] = field(default_factory=dict)  # how many vectors arrive
    routes: dict[int, NDArray] = field(default_factory=dict)  # whose vectors go there
    split: dict[int, NDArray] = field(default_factory=dict)  # whose equation gets a part
    guests: dict[int, Ratings] = field(default_factory=dict)  # over this block's rows


class Entries(NamedTuple):
    """A block's matrices, whose columns number the vectors that it receives."""

    training: Ratings
    held_out: Ratings | None = None
    touched: Ratings | None = None  # rated or viewed, if there is a table of views

    @property
    def history(self) -> Ratings:
        return self.training if self.touched is None else self.touched


class Places(NamedTuple):
    """An item block's answer to a tile: where its items are, and their tallies over all users."""

    rows: NDArray
    tallies: NDArray
    baselines: NDArray | None = None  # in a fold-in, where the tallies cover only some users


@dataclass(frozen=True)
class Members:
    """Who the rows are. Half-steps do not need this, so it does not travel with them."""

    ids: pa.Array
    unsplit: Ratings | None = None  # all ratings of a user block that has split rows

    def whole(self, entries: Entries) -> Ratings:
        """All of a user block's ratings, over the items of its Places in order of sender."""
        return entries.training if self.unsplit is None else self.unsplit


@dataclass(frozen=True)
class Tile:
    items: pa.Array
    tallies: NDArray
    ratings: Ratings  # these items over the users that the sender will route here
    users: int
    split: NDArray  # items that the sender keeps as guests
    wanted: NDArray  # items whose vectors the sender needs
    guests: Ratings | None  # the sender's split users over these items


def cut_users(
    layout: Layout, duplicates: str, adding: bool, dated: bool, block: int, inbox: Inbox
) -> Iterator[Message]:
    users, items, (everything, held_out, touched) = _gather(inbox, duplicates, adding, dated)
    long_users = everything.lengths > layout.longest_user
    own = everything.emptied(long_users)
    touched = touched and touched.emptied(touched.lengths > layout.longest_user)
    used = [totals(part.columns, len(items)) for part in (own, held_out, touched) if part]
    wanted = np.sum(used, axis=0) > 0
    column = (np.cumsum(wanted) - 1).astype(ids.index_type(int(wanted.sum())))

    rows = Rows(everything.tallies())
    by_item = everything.transposed(len(items))
    guests = everything.select(long_users).transposed(len(items)) if long_users.any() else None
    homes = ids.blocks_of(ids.hash_ids(items), layout.item_blocks)
    for home in map(int, np.unique(homes)):
        first, stop = map(int, np.searchsorted(homes, [home, home + 1]))
        shared = by_item.rows(first, stop)
        long_items = shared.lengths > layout.longest_item
        rows.routes[home], ratings = shared.emptied(long_items).compacted(len(users))
        rows.incoming[home] = int(wanted[first:stop].sum())
        if long_items.any():
            rows.guests[home] = shared.select(long_items)
        if guests is not None:
            rows.split[home] = np.flatnonzero(long_users)
        tile = Tile(
            items=items.take(np.arange(first, stop)),  # a slice would pickle all the items
            tallies=shared.tallies(),
            ratings=ratings,
            users=len(rows.routes[home]),
            split=np.flatnonzero(long_items),
            wanted=np.flatnonzero(wanted[first:stop]),
            guests=guests and guests.rows(first, stop).transposed(int(long_users.sum())),
        )
        yield Message(home, TILE, tile)

    def renumbered(part: Ratings) -> Ratings:
        return replace(part, columns=take(column, part.columns))

    own = renumbered(own)
    held_out, touched = (part and renumbered(part) for part in (held_out, touched))
    whole = wanted.all() and not long_users.any()
    viewing = int((touched.lengths[rows.tallies[:, COUNT] == 0] > 0).sum()) if touched else 0
    yield Message(block, ROWS, rows)
    yield Message(block, RATINGS, Entries(own, held_out, touched))
    yield Message(block, MEMBERS, Members(users, None if whole else everything))
    census = Census.of(block, rows.tallies, everything.values)
    judged = len(held_out.columns) if held_out else 0
    yield report(replace(census, held_out=judged, only_viewing=viewing))


def cut_items(block: int, inbox: Inbox) -> Iterator[Message]:
    tiles: dict[int, Tile] = inbox.by_sender(TILE)
    items, places = ids.merge([tile.items for tile in tiles.values()])
    rows = Rows(np.zeros((len(items), len(TALLIES)), np.float32))
    for (sender, tile), place in zip(tiles.items(), places, strict=True):
        rows.tallies[place] += tile.tallies
        rows.incoming[sender], rows.routes[sender] = tile.users, place[tile.wanted]
        if len(tile.split):
            rows.split[sender] = place[tile.split]
        if tile.guests is not None:
            rows.guests[sender] = replace(tile.guests, columns=place[tile.guests.columns])
    for sender, place in zip(tiles, places, strict=True):
        yield Message(sender, PLACES, Places(place, rows.tallies[place]))
    parts = [tile.ratings for tile in tiles.values()]
    ratings = side_by_side(parts, places, list(rows.incoming.values()), len(items))
    yield Message(block, ROWS, rows)
    yield Message(block, RATINGS, Entries(ratings))
    yield Message(block, MEMBERS, Members(items))
    yield report(Census.of(block, rows.tallies))


def _gather(
    inbox: Inbox, duplicates: str, adding: bool, dated: bool
) -> tuple[pa.Array, pa.Array, Entries]:
    """A user block's users and items, and its matrices over them."""
    chunks: list[Chunk] = [message.body for message in inbox.each(CHUNK)]
    users, user_places = ids.merge([chunk.users for chunk in chunks])
    items, item_places = ids.merge([chunk.items for chunk in chunks])

    def matrix(policy: str, *kinds: int) -> Ratings:
        own = [number for number, chunk in enumerate(chunks) if chunk.kind in kinds]
        if not own:
            nothing = Values.of(np.empty(0), 1).dated(np.empty(0))
            return Ratings(starts_of(np.zeros(len(users))), np.empty(0, np.uint32), nothing)
        ratings = Ratings.grouped(
            np.concatenate([take(item_places[n], chunks[n].item) for n in own]),
            len(items),
            np.concatenate([take(user_places[n], chunks[n].user) for n in own]),
            Values.joined([chunks[n].values for n in own]),
        ).transposed(len(users))
        return merge_duplicates(ratings, policy)

    kinds = {chunk.kind for chunk in chunks}
    training = matrix(duplicates, TRAINING)
    if STORED in kinds:
        training = renewed(matrix("keep", STORED), training, len(items), duplicates, adding)
    held_out = matrix("keep", HELD_OUT) if HELD_OUT in kinds else None
    touched = matrix("max", TRAINING, VIEWED, STORED) if VIEWED in kinds else None
    stamp = stamps.stamper(training) if dated else stamps.undated
    return users, items, Entries(stamp(training), held_out and stamp(held_out), touched)
