"""The block functions of SGD.

With B blocks on each side an epoch has B shifts. In shift s, user block b steps through its
ratings of item block (b + s) mod B, and then hands that block's vectors to user block b − 1. So no
two blocks share a row or a column, and after the epoch every item block is home again.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.blocks.channels import unpacked
from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, SIDES, USERS
from mfspark.blocks.ids import index_type
from mfspark.blocks.known import KNOWN
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors, start_vectors
from mfspark.kernels.descent import gradient_steps
from mfspark.kernels.entries import take
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training import baseline
from mfspark.training.neighbours import Neighbours
from mfspark.training.objective import Objective

PARCELS = "user parcel", "item parcel"


def stratum_topic(shift: int) -> str:
    return f"stratum {shift}"


@dataclass(frozen=True)
class Parcel:
    """A block's vectors, laid out as the kernel wants them, and its rows' weights."""

    vectors: Vectors
    weights: NDArray


@dataclass(frozen=True)
class Start:
    objective: Objective
    blocks: int
    norm: float  # of a random vector
    value: float | None  # of every factor, in place of random ones

    def users(self, block: int, inbox: Inbox) -> Iterator[Message]:
        """The block's parcel, and its ratings by shift."""
        tallies, members = inbox.one(ROWS).tallies, inbox.one(MEMBERS)
        whole, places = members.whole(inbox.one(RATINGS)), inbox.by_sender(PLACES)
        biases = baseline.user_means(self.objective, tallies, whole, places.values())
        yield self._parcel(USERS, block, members.ids, tallies, biases, inbox)
        sizes = [len(place.rows) for place in places.values()]
        homes = take(np.repeat(np.array(list(places), np.uint32), sizes), whole.columns)
        rows = np.concatenate([place.rows for place in places.values()])
        columns = take(rows.astype(index_type(int(rows.max()) + 1)), whole.columns)
        numbers = np.arange(len(columns), dtype=np.uint32)
        by_home = Ratings.grouped(homes, self.blocks, numbers, whole.values)
        for home in places:
            own = by_home.rows(home, home + 1)
            starts = np.searchsorted(own.columns, whole.starts.astype(np.uint32))
            stratum = Ratings(starts, take(columns, own.columns), own.values)
            yield Message(block, stratum_topic((home - block) % self.blocks), stratum)

    def items(self, block: int, inbox: Inbox) -> Iterator[Message]:
        tallies, ids = inbox.one(ROWS).tallies, inbox.one(MEMBERS).ids
        biases = baseline.damped_means(self.objective, tallies)
        yield self._parcel(ITEMS, block, ids, tallies, biases, inbox)

    def _parcel(
        self, side: int, block: int, ids: pa.Array, tallies: NDArray, biases: NDArray, inbox: Inbox
    ) -> Message:
        settings, weights = self.objective.settings, tallies[:, WEIGHT].copy()
        rank, lanes = settings.rank, settings.rank + 2 * self.objective.has_biases
        vectors = start_vectors(ids, settings.seed ^ side, rank, lanes, self.norm)
        if not self.objective.has_biases:  # the first factor starts out giving the mean
            vectors[:, 0] += (
                np.sqrt(abs(self.objective.mean)) * np.sign(self.objective.mean) ** side
            )
        if self.value is not None:
            vectors[:, :rank] = self.value
        for known in inbox.each(KNOWN):
            known.body.fill("factors", vectors[:, :rank])
            if settings.biases == "learned":
                known.body.fill("bias", biases)
        vectors[weights == 0] = 0
        if self.objective.has_biases:
            vectors[:, rank + side], vectors[:, rank + 1 - side] = biases, 1
        return Message(block, PARCELS[side], Parcel(Vectors(vectors, lanes), weights))


@dataclass(frozen=True)
class Shift:
    objective: Objective
    blocks: int
    number: int
    steps: NDArray  # for each side and lane
    slopes: NDArray  # a row's penalty is base + weight·slope
    bases: NDArray
    limits: NDArray

    def __call__(self, block: int, inbox: Inbox) -> Iterator[Message]:
        """Reports the squared error and, in an epoch's last shift, the penalty."""
        parcels: dict[int, Parcel] = {
            side: message.body
            for side, topic in enumerate(PARCELS)
            for message in inbox.each(topic)
        }
        vectors = {side: unpacked(parcel.vectors) for side, parcel in parcels.items()}
        squares = penalty = 0.0
        for message in inbox.each(stratum_topic(self.number)):
            squares = self._descend(message.body, vectors, parcels)
        for side, parcel in parcels.items():
            if self.number == self.blocks - 1:
                with np.errstate(all="ignore"):  # the driver reports divergence
                    squared = np.square(vectors[side])
                    penalty += float(squared.sum(axis=0) @ self.bases[side])
                    penalty += float(parcel.weights @ squared @ self.slopes[side])
            moved = Parcel(Vectors(vectors[side], parcel.vectors.lanes), parcel.weights)
            yield Message((block - side) % self.blocks, PARCELS[side], moved)
        yield report(np.array([squares, penalty]))

    def _descend(
        self, ratings: Ratings, vectors: dict[int, NDArray], parcels: dict[int, Parcel]
    ) -> float:
        codes, values, weights = ratings.values.table()
        shares = [1 / np.where(w > 0, w, np.inf) for w in (parcels[s].weights for s in SIDES)]
        lanes = aligned_zeros(6, self.steps.shape[1]).reshape(2, 3, -1)
        lanes[:] = np.stack([self.steps, self.steps * self.slopes, self.steps * self.bases], axis=1)
        return gradient_steps(lanes.shape[2])(
            ratings.starts, ratings.columns, codes, self.objective.terms(values, weights),
            vectors[USERS], vectors[ITEMS], *shares, *lanes, self.limits,
        )  # fmt: skip


def unwrap_items(objective: Objective, routed: bool, block: int, inbox: Inbox) -> Iterator[Message]:
    """From a parcel to the form in which ALS leaves its vectors."""
    rows, vectors = inbox.one(ROWS), _unwrapped(objective, ITEMS, inbox)
    yield from objective.channel(ITEMS).send(block, rows, vectors, routed)


def unwrap_users(
    objective: Objective, measure: bool, block: int, inbox: Inbox
) -> Iterator[Message]:
    rows, vectors = inbox.one(ROWS), _unwrapped(objective, USERS, inbox)
    yield from objective.channel(USERS).send(block, rows, vectors, routed=False)
    if measure and (held_out := inbox.one(RATINGS).held_out) is not None:
        items = Neighbours(objective, objective.channel(ITEMS).receive(block, rows, inbox))
        yield report(np.array(items.held_out_error(held_out, vectors)))


def _unwrapped(objective: Objective, side: int, inbox: Inbox) -> NDArray:
    settings, wrapped = objective.settings, inbox.one(PARCELS[side]).vectors.matrix
    vectors = aligned_zeros(len(wrapped), padded(settings.lanes))
    vectors[:, : settings.rank] = wrapped[:, : settings.rank]
    if objective.has_biases:
        vectors[:, settings.rank] = wrapped[:, settings.rank + side]
    return vectors
