"""SVD++: a row's prior mean is Σ w_j / √n over the n neighbours in its history.

With N for that sum as a matrix, the weights W are a ridge regression of the rows' vectors X:

    minimise  Σ_rows c·‖x − (N W)_row‖² + Σ_j ρ_j·‖w_j‖²

c and ρ are 1 with learned regularisation, and otherwise what λ is scaled by. W lives with the
neighbours, and takes one exact line-search step before each of the rows' half-steps:

    half-step   sends out the rows' departures, which add up to the gradient Nᵀ c (X − M)
    aim         chooses a direction D, and sends it back
    probe       finds N D, whose size gives the step's length; then M becomes M + length·N D
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import unpacked
from mfspark.blocks.crossing import Crossing
from mfspark.blocks.cutting import RATINGS, ROWS, USERS, Entries, Rows
from mfspark.blocks.known import KNOWN
from mfspark.blocks.messages import Inbox, Message, report
from mfspark.blocks.ratings import COUNT, WEIGHT, Ratings
from mfspark.blocks.vectors import Vectors
from mfspark.kernels.simd import aligned_zeros, padded
from mfspark.training.objective import Objective

MEANS, WEIGHTS, MOVE = "means", "weights", "move"


@dataclass(frozen=True)
class Regression:
    """One step's block functions. The lengths are for each lane."""

    objective: Objective
    side: int  # of the rows
    row_counts: tuple[int, ...]  # of users and of items
    turn: NDArray | None = None  # of the rows' vectors, since their last half-step
    last_lengths: NDArray | None = None  # of the step before
    lengths: NDArray | None = None  # of this one, once it is known
    restoring: bool = False  # the step leads from zero to stored weights

    @property
    def gradient(self) -> Crossing:
        """With one more lane for the diagonal of Nᵀ c N."""
        return Crossing("gradient", self._lanes + 1)

    @property
    def direction(self) -> Crossing:
        return Crossing("direction", self._lanes)

    def means(self, count: int, inbox: Inbox) -> NDArray:
        """M after this step."""
        means = aligned_zeros(count, padded(self._lanes))
        for message in inbox.each(MEANS):
            means = unpacked(message.body, self.turn)
        if self.lengths is not None:
            means[:, : self._lanes] += self.lengths * inbox.one(MOVE).matrix[:, : self._lanes]
        return means

    def departures(
        self, block: int, rows: Rows, entries: Entries, solved: NDArray, means: NDArray
    ) -> Iterator[Message]:
        lanes, pattern = self._lanes, self._pattern(self.side, entries)
        shares, scales = aligned_zeros(len(solved), padded(lanes + 1)), _scales(rows, pattern)
        np.subtract(solved[:, :lanes], means[:, :lanes], out=shares[:, :lanes])
        shares[:, lanes] = scales
        shares *= (self._trust(rows) * scales)[:, None]
        return self.gradient.emit(block, rows, pattern, shares)

    def aim(self, block: int, inbox: Inbox) -> Iterator[Message]:
        """Reports the slope along D, and the ρ-weighted products of W and D."""
        lanes, (rows, pattern) = self._lanes, self._read(1 - self.side, inbox)
        sums = self.gradient.collect(block, rows, pattern, inbox)
        ridge = self._scaling(rows, 1 - self.side)
        turn = (np.eye(lanes) if self.turn is None else self.turn).astype(np.float32)
        weights = np.zeros((len(sums), lanes), np.float32)
        if self.last_lengths is not None:
            weights = weights_after(self.last_lengths, inbox) @ turn
        descent = sums[:, :lanes] @ turn - ridge[:, None] * weights
        direction = aligned_zeros(len(sums), padded(lanes))
        np.divide(descent, (ridge + sums[:, lanes])[:, None], out=direction[:, :lanes])
        slopes = np.einsum("ij,ij->j", descent, direction[:, :lanes])
        return self._announce(block, rows, pattern, weights, direction, slopes)

    def restore(self, block: int, inbox: Inbox) -> Iterator[Message]:
        """In place of `aim`: W is zero, and D is the stored weights."""
        lanes, (rows, pattern) = self._lanes, self._read(1 - self.side, inbox)
        direction = aligned_zeros(len(rows.tallies), padded(lanes))
        inbox.one(KNOWN).fill("history_weights", direction[:, :lanes])
        weights = np.zeros_like(direction[:, :lanes])
        return self._announce(block, rows, pattern, weights, direction, np.zeros(lanes))

    def _announce(
        self, block: int, rows: Rows, pattern: Ratings | None, weights: NDArray,
        padded_direction: NDArray, slopes: NDArray,
    ) -> Iterator[Message]:  # fmt: skip
        yield Message(block, WEIGHTS, (weights, Vectors(padded_direction, self._lanes)))
        yield from self.direction.emit(block, rows, pattern, padded_direction)
        ridge, direction = self._scaling(rows, 1 - self.side), padded_direction[:, : self._lanes]
        penalised = weights.T * ridge
        mixed = penalised @ direction
        squares = [[penalised @ weights, mixed], [mixed.T, (direction.T * ridge) @ direction]]
        yield report(np.block([*squares, [slopes, slopes]]).astype(np.float64))

    def probe(self, block: int, inbox: Inbox) -> Iterator[Message]:
        rows, pattern = self._read(self.side, inbox)
        move = self.direction.collect(block, rows, pattern, inbox)
        move *= _scales(rows, pattern)[:, None]
        yield Message(block, MOVE, Vectors(move, self._lanes))
        yield report((self._trust(rows) @ np.square(move))[: self._lanes].astype(np.float64))

    @property
    def _lanes(self) -> int:
        return self.objective.settings.unknowns

    def _read(self, side: int, inbox: Inbox) -> tuple[Rows, Ratings | None]:
        return inbox.one(ROWS), self._pattern(side, inbox.one(RATINGS)) if side == USERS else None

    def _pattern(self, side: int, entries: Entries) -> Ratings | None:
        """For a block of that side. Views join the users' histories alone."""
        if side != USERS:
            return None
        return entries.history if self.side == USERS else entries.training

    def _scaling(self, rows: Rows, side: int) -> NDArray:
        if self.objective.settings.reg == "auto":
            return np.ones(len(rows.tallies), np.float32)
        return self.objective.supports(rows.tallies, self.row_counts[1 - side])

    def _trust(self, rows: Rows) -> NDArray:
        """c. A row without ratings only follows its mean."""
        return self._scaling(rows, self.side) * (rows.tallies[:, WEIGHT] > 0)


def weights_after(lengths: NDArray, inbox: Inbox) -> NDArray:
    """W after the step that `aim` or `restore` began."""
    weights, direction = inbox.one(WEIGHTS)
    return weights + lengths * direction.matrix[:, : len(lengths)]


def best_lengths(aimed: NDArray, probed: NDArray) -> NDArray[np.float32]:
    """From the two reports."""
    lanes = len(probed)
    curvature = probed + np.diag(aimed[:-1])[lanes:]
    return (aimed[-1, :lanes] / np.where(curvature > 0, curvature, 1)).astype(np.float32)


def weight_penalty(aimed: NDArray, lengths: NDArray) -> NDArray:
    """Σ ρ w wᵀ after the step."""
    mix = np.vstack([np.eye(len(lengths)), np.diag(lengths)])
    return mix.T @ aimed[:-1] @ mix


def _scales(rows: Rows, pattern: Ratings | None) -> NDArray[np.float32]:
    counts = rows.tallies[:, COUNT] if pattern is None else pattern.lengths
    return (counts.clip(1) ** -0.5).astype(np.float32)
