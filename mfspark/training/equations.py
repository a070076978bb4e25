"""Solving a block's row equations against the other side's vectors."""

import contextlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mfspark.blocks.channels import Spread
from mfspark.blocks.ratings import BATCH_ENTRIES, Ratings
from mfspark.kernels import cholesky
from mfspark.kernels.conjugate import conjugate_gradients
from mfspark.kernels.simd import aligned_zeros
from mfspark.training.neighbours import Neighbours, Part, Terms
from mfspark.training.regularisation import Guide

RANK_CUTOFF = 1e-6  # eigenvalues below this share of the largest are float32 noise
STRIPE_BYTES = 4 << 20
ONE_STRIPE = 1 << 40
STRIPED_ENTRIES = 1 << 22  # in a batch, at most
SWEEPS, EXACT_SWEEPS = 6, 300  # of coordinate descent, for non-negative factors


@dataclass(frozen=True)
class Unknowns:
    """What a solver reads and writes for each row."""

    supports: NDArray
    solved: NDArray
    means: NDArray | None = None  # of the priors, if not zero
    static_biases: NDArray | None = None
    over_time: NDArray | None = None  # a user's drift, or an item's bins
    numbers: NDArray | None = None  # of the rows in their block

    def __getitem__(self, rows: slice) -> "Unknowns":
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        return Unknowns(**{name: array[rows] for name, array in arrays.items()})


class Common(NamedTuple):
    """The terms that a batch's rows share, as the kernels name them."""

    shared: NDArray
    pull: NDArray
    lanes: NDArray
    stripe: int = ONE_STRIPE


class Solver:
    """Solves rows in place, and adds up their loss, regularisation included."""

    def __init__(self, neighbours: Neighbours, guide: Guide, exact: bool) -> None:
        self.totals = np.zeros(2)  # the loss, and Σ a
        self._neighbours, self._guide, self._exact = neighbours, guide, exact
        self._settings, width = neighbours.objective.settings, neighbours.width
        used, gramian_weight = slice(self._settings.unknowns), neighbours.objective.gramian_weight
        shared, lanes = aligned_zeros(0, width), aligned_zeros(4, width)
        curvature = guide.curvature + RANK_CUTOFF * guide.curvature.mean()
        lanes[0, used], lanes[1, used], lanes[3, used] = guide.base, guide.slope, curvature
        if guide.gramian is not None:
            shared = aligned_zeros(width, width)
            shared[used, used] = gramian_weight * guide.gramian
            lanes[2] = np.diag(shared)
        lanes[2, used.stop :] = np.inf  # no step then moves the padding, or a static bias's lane
        self.common = Common(shared, aligned_zeros(1, width), lanes)

    def solve(self, ratings: Ratings, unknowns: Unknowns, spread: Spread) -> None:
        stripe, size = self._batching(ratings)
        common = self.common._replace(stripe=stripe)

        def solve_batch(batch: tuple[slice, Ratings]) -> NDArray:
            rows, own = batch
            return self._solve_batch(own, common, unknowns[rows])

        self.totals += sum(spread(solve_batch, ratings.batches(size)))

    def solve_split(self, row: Ratings, part: Part, unknowns: Unknowns) -> None:
        """Solve one row, part of whose equation was summed elsewhere."""
        if unknowns.static_biases is not None:
            part.pin(self._settings.rank, float(unknowns.static_biases[0]))
        shared, lanes = self.common.shared, self.common.lanes.copy()
        lanes[2] += part.weight * lanes[3]
        shared = (part.matrix + shared if len(shared) else part.matrix).astype(np.float32)
        common = Common(shared, part.right[None].astype(np.float32), lanes)
        self.totals += self._solve_batch(row, common, unknowns)
        self.totals[:2] += part.constant, part.weight

    def _batching(self, ratings: Ratings) -> tuple[int, int]:
        """Vectors in a stripe and entries in a batch. Stripes pay where rows are long."""
        fixed = self._neighbours.vectors
        stripes = fixed.nbytes // STRIPE_BYTES
        if self._exact or stripes < 4 or len(ratings.columns) < 16 * stripes * len(ratings):
            return ONE_STRIPE, BATCH_ENTRIES
        return len(fixed) // stripes + 1, min(12 * len(fixed), STRIPED_ENTRIES)

    def _solve_batch(self, batch: Ratings, common: Common, unknowns: Unknowns) -> NDArray:
        terms = self._neighbours.terms(batch)
        if unknowns.static_biases is not None:
            terms = terms.less(np.repeat(unknowns.static_biases, batch.lengths))
        return np.array([self.solve_terms(terms, common, unknowns), terms.a.sum()])

    def solve_terms(self, terms: Terms, common: Common, unknowns: Unknowns) -> float:
        """Returns the rows' loss."""
        settings, supports, solved = self._settings, unknowns.supports, unknowns.solved
        (shared, pull, by_lane, stripe), lanes = common, settings.unknowns
        constant, width = terms.constant, terms.fixed.shape[1]
        if unknowns.means is not None:
            means, pull = unknowns.means[:, :lanes], np.repeat(pull, len(solved), axis=0)
            towards = self._guide.precisions(supports) * means
            pull[:, :lanes] += towards
            constant += (towards * means).sum(dtype=np.float64)
        equation = *terms[:5], shared, pull, supports, by_lane
        formed = self._exact or settings.nonnegative
        if formed:
            bounds = settings.rank * settings.nonnegative, EXACT_SWEEPS if self._exact else SWEEPS
            cholesky.solve_rows(*equation, lanes, *bounds, solved, *cholesky.workspace(width))
        energy = np.empty(len(solved))
        steps = 0 if formed else settings.cg_steps  # no step still gives the energy
        conjugate_gradients(width)(*equation, steps, stripe, solved, energy)
        for row in map(int, np.flatnonzero(~np.isfinite(energy))):
            penalty = (by_lane[0] + supports[row] * by_lane[1])[:lanes]
            matrix = np.diag(penalty.astype(np.float64))
            if len(shared):
                matrix += shared[:lanes, :lanes]
            right = pull[min(row, len(pull) - 1), :lanes].astype(np.float64)
            solution = _solve_in_float64(matrix, right, terms, row, penalty.all())
            if settings.nonnegative:
                solution[: settings.rank] = solution[: settings.rank].clip(0)
            solved[row] = 0
            solved[row, :lanes], energy[row] = solution, solution @ (matrix @ solution - 2 * right)
        return constant + energy.sum()


def _solve_in_float64(
    matrix: NDArray, right: NDArray, terms: Terms, row: int, regularised: bool
) -> NDArray:
    """For a row that is singular or too ill-conditioned for float32: the shortest solution.

    Adds the row's terms to `matrix` and `right`.
    """
    begin, end = terms.starts[row : row + 2]
    for first in range(begin, end, BATCH_ENTRIES):
        stretch = slice(first, min(first + BATCH_ENTRIES, end))
        design = terms.fixed[terms.columns[stretch], : len(right)].astype(np.float64)
        matrix += (design.T * terms.a[stretch]) @ design
        right += terms.b[stretch] @ design
    if regularised:
        with contextlib.suppress(np.linalg.LinAlgError):  # λ may not register beside the data
            return np.linalg.solve(matrix, right)
    return np.linalg.lstsq(matrix, right, rcond=RANK_CUTOFF)[0]
