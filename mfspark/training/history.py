"""SVD++: a row's prior mean is Σ w_j / √n over the n neighbours in its history.

With N for that sum as a matrix, the weights W are a ridge regression of the rows' vectors X:

    minimise  Σ_rows c·‖x − (N W)_row‖² + Σ_j ρ_j·‖w_j‖²

c and ρ are 1 with learned regularisation, and otherwise what λ is scaled by. W lives with the
neighbours, and takes one exact line-search step before each of the rows' half-steps:

    half-step   sends each neighbour's block its share of the gradient, Nᵀ c (X − M)
    aim         adds up the shares, and routes a direction D back
    probe       computes N D, whose size gives the step's length; then M becomes M + length·N D
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import Channel, incoming_spans, unpacked
from mfspark.blocks.cutting import RATINGS, ROWS, Rows
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors
from mfspark.kernels import products
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training.objective import Objective

GRADIENT, MEANS, WEIGHTS, MOVE = "gradient", "means", "weights", "move"


@dataclass(frozen=True)
class Regression:
    """One step's block functions. The lengths are for each lane."""

    objective: Objective
    row_counts: tuple[int, int]  # of the rows, and of their neighbours
    turn: NDArray | None = None  # of the rows' vectors, since their last half-step
    last_lengths: NDArray | None = None  # of the step before
    lengths: NDArray | None = None  # of this one, once it is known

    @property
    def directions(self) -> Channel:
        return Channel("directions", self.objective.settings.unknowns)

    def means(self, count: int, inbox: Inbox) -> NDArray:
        """M after this step."""
        lanes = self.directions.lanes
        means = aligned_zeros(count, padded(self.objective.settings.lanes))
        for message in inbox.each(MEANS):
            means[:, :lanes] = unpacked(message.body, self.turn)[:, :lanes]
        if self.lengths is not None:
            means[:, :lanes] += self.lengths * inbox.one(MOVE).matrix[:, :lanes]
        return means

    def gradients(
        self, rows: Rows, history: Ratings, solved: NDArray, means: NDArray
    ) -> Iterator[Message]:
        """With one more lane for the diagonal of Nᵀ c N."""
        lanes, scales = self.directions.lanes, _scales(history)
        shares = aligned_zeros(len(solved), padded(lanes + 1))
        shares[:, :lanes], shares[:, lanes] = solved[:, :lanes] - means[:, :lanes], scales
        shares *= (self._trust(rows) * scales)[:, None]
        sums = aligned_zeros(sum(rows.incoming.values()), shares.shape[1])
        products.scatter(history.starts, history.columns, shares, sums)
        for home, span in incoming_spans(rows).items():
            yield Message(home, GRADIENT, Vectors(sums[span], lanes + 1))

    def aim(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows, lanes = inbox.one(ROWS), self.directions.lanes
        sums = np.zeros((len(rows.tallies), lanes + 1), np.float32)
        for sender, share in inbox.by_sender(GRADIENT).items():
            sums[rows.routes[sender]] += share.matrix[:, : lanes + 1]
        turn = (np.eye(lanes) if self.turn is None else self.turn).astype(np.float32)
        weights = np.zeros((len(sums), lanes), np.float32)
        if self.last_lengths is not None:
            last_step = self.last_lengths * self.directions.own(block, rows, inbox)[:, :lanes]
            weights = (inbox.one(WEIGHTS) + last_step) @ turn
        ridge = self._scaling(rows, self.row_counts[0])[:, None]
        descent = sums[:, :lanes] @ turn - ridge * weights
        direction = descent / (ridge + sums[:, lanes:])
        yield Message(block, WEIGHTS, weights)
        yield from self.directions.send(block, rows, direction, routed=True)
        both = np.sqrt(ridge) * np.hstack([weights, direction])
        slopes = np.einsum("ij,ij->j", descent, direction, dtype=np.float64)
        yield report(np.vstack([both.T @ both, np.tile(slopes, 2)]))

    def probe(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows, history = inbox.one(ROWS), inbox.one(RATINGS).history
        directions = self.directions.receive(block, rows, inbox)
        move, lanes = aligned_zeros(len(history), directions.shape[1]), self.directions.lanes
        products.gather(history.starts, history.columns, _scales(history), directions, move)
        yield Message(block, MOVE, Vectors(move, lanes))
        yield report((self._trust(rows) @ np.square(move[:, :lanes])).astype(np.float64))

    def _scaling(self, rows: Rows, other_rows: int) -> NDArray:
        if self.objective.settings.reg == "auto":
            return np.ones(len(rows.tallies), np.float32)
        return self.objective.supports(rows.tallies, other_rows)

    def _trust(self, rows: Rows) -> NDArray:
        """c. A row without ratings only follows its mean."""
        return self._scaling(rows, self.row_counts[1]) * (rows.tallies[:, WEIGHT] > 0)


def step_lengths(aimed: NDArray, probed: NDArray) -> tuple[NDArray, NDArray]:
    """From the two reports: the best lengths, and Σ ρ w wᵀ after the step."""
    lanes, gramian = len(probed), aimed[:-1]
    curvature = probed + np.diag(gramian)[lanes:]
    lengths = aimed[-1, :lanes] / np.where(curvature > 0, curvature, 1)
    mix = np.vstack([np.eye(lanes), np.diag(lengths)])
    return lengths.astype(np.float32), mix.T @ gramian @ mix


def _scales(history: Ratings) -> NDArray[np.float32]:
    return (history.lengths.clip(1) ** -0.5).astype(np.float32)
