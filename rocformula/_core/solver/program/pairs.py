"""The linear program over the active pairs of row and intercept."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocformula._core.solver.problem import EPS, Problem
from rocformula._core.typing import Floats, Ints

UNSET = -1
JITTER = 1e-9  # relative to the marker's scale
_SUM_RTOL = 128 * EPS  # the relative rounding error of a sum over all pairs


@dataclass(frozen=True)
class Pairs:
    """The stacked design of m pairs, sorted by intercept. Each of its r rows is stored once."""

    rows: Ints  # (r,) indices of the problem's rows
    x: Floats  # (q, r) their design, divided by the problem's ``column_scales``
    row_indices: Ints  # (m,) indices into ``rows``
    intercept_indices: Ints  # (m,)
    offsets: Ints  # (C + 1,) the first pair of each intercept, then m

    @classmethod
    def from_problem(cls, problem: Problem, rows: Ints, intercept_indices: Ints) -> Pairs:
        """Pair each of ``rows`` with the corresponding element of ``intercept_indices``."""
        unique_rows, row_indices = np.unique(rows, return_inverse=True)
        x = problem.z.take(unique_rows, axis=1)
        x /= problem.column_scales[:, None]
        offsets = intercept_indices.searchsorted(np.arange(len(problem.intercept_costs) + 1))
        return cls(unique_rows, x, row_indices, intercept_indices, offsets)

    @cached_property
    def counts(self) -> Ints:
        """The number of pairs of each intercept."""
        return np.diff(self.offsets)

    def get_rows(self, pair_indices: Ints) -> Ints:
        """Return the problem's row for each of ``pair_indices``."""
        return self.rows[self.row_indices[pair_indices]]

    def get_design(self, pair_indices: Ints) -> Floats:
        """Return the design rows of ``pair_indices``, along a new last axis."""
        return self.x.T[self.row_indices[pair_indices]]

    def compute_fitted(self, slopes: Floats, intercepts: Floats) -> Floats:
        """Return each pair's fitted quantile."""
        return (slopes @ self.x).take(self.row_indices) + intercepts.repeat(self.counts)

    def compute_jittered_residuals(
        self,
        problem: Problem,
        slopes: Floats,
        quantile_rows: Ints,
        jitter: float,
        jitter_keys: np.ndarray,
    ) -> Floats:
        """Return the pairs' residuals, with the intercepts that interpolate ``quantile_rows``.

        Ties could make the simplex method cycle, so they are perturbed by a hash of
        ``jitter_keys``, which is faster than seeding a generator.
        """
        hashes = 1e3 * np.sqrt(jitter_keys + np.pi)
        intercepts = problem.compute_residuals(slopes, quantile_rows)
        fitted = self.compute_fitted(slopes * problem.column_scales, intercepts)
        residuals = problem.y[self.rows].take(self.row_indices) - fitted
        return residuals + jitter * problem.marker_scale * (hashes - np.floor(hashes))

    def multiply_transposed(self, values: Floats) -> tuple[Floats, Floats]:
        """Multiply (..., m) ``values`` by the stacked design's intercept and slope columns."""
        row_sums = [
            np.bincount(self.row_indices, vector)
            for vector in values.reshape(-1, len(self.row_indices))
        ]
        slope_sums = np.reshape(row_sums, (*values.shape[:-1], -1)) @ self.x.T
        return np.add.reduceat(values, self.offsets[:-1], axis=-1), slope_sums


@dataclass(frozen=True)
class LinearProgram:
    """A batch of B programs over the same pairs (one for a fit, many for a bootstrap)::

        minimize  sum(weights * max(residuals, 0))
                  + slope_costs @ slopes + intercept_costs @ intercepts

    A pair's residual is its marker value minus its fitted quantile.
    """

    pairs: Pairs
    weights: Floats  # (B, m)
    intercept_costs: Floats  # (B, C) including the terms of inactive pairs with positive residuals
    slope_costs: Floats  # (B, q) likewise, in the units of ``pairs.x``
    total_weight: float  # the magnitude of the sums in the costs

    @property
    def dual_tolerance(self) -> float:
        """The rounding error of a dual value."""
        return _SUM_RTOL * self.total_weight

    def compute_gradients(self, signs: Floats) -> tuple[Floats, Floats]:
        """Return the gradients in the intercepts and the slopes, given the residuals' ``signs``."""
        intercept_sums, slope_sums = self.pairs.multiply_transposed(self.weights * (signs > 0))
        return self.intercept_costs - intercept_sums, self.slope_costs - slope_sums


class Basis(NamedTuple):
    """The indices of the pairs with zero residual at a vertex; `UNSET` if not yet chosen.

    Each intercept pair determines its intercept. Each slope pair ties with the intercept pair of
    the same intercept, which determines one slope. While slope pair j is unset, slope j is fixed.
    """

    intercept_pairs: Ints  # (..., C)
    slope_pairs: Ints  # (..., q)
