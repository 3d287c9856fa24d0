"""The distribution of one class's errors."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import special
lazy from scipy.optimize import isotonic_regression

from rocformula._core.distributions.sorted_values import SortedValues
from rocformula._core.ranks import find_tie_starts, sort_with_order
from rocformula._core.typing import Bools, Floats, Ints

# Proportions are ratios of rounded sums, so 5/50 must be allowed to equal 0.1.
PROPORTION_NOISE = 1e-12
_SMOOTH_MASS = np.full(128, 1 / 128)
_SMOOTH_LEVELS = _SMOOTH_MASS.cumsum() - _SMOOTH_MASS / 2
_NORMAL_NODES = np.linspace(-8, 8, 801)
_HALL_SHEATHER_FACTOR = (1.5 * 1.959964**2) ** (1 / 3)


def compute_bandwidth(levels: Floats, size: float) -> Floats:
    """Return Hall and Sheather's half-width, in probability, for the density at a quantile."""
    z = special.ndtri(levels)
    cubed = np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1) / size
    return _HALL_SHEATHER_FACTOR * cubed ** (1 / 3)


def project_to_cdf(cumulative: Floats) -> Floats:
    """Return the nearest nondecreasing sequence from 0 to 1, to correct for negative weights."""
    return np.r_[0, isotonic_regression(cumulative[1:-1]).x.clip(0, 1), 1]


class ErrorDistribution(ABC):
    """A univariate distribution. Expectations are sums over ``values``, weighted by ``mass``."""

    values: Floats
    mass: Floats

    @abstractmethod
    def sf(self, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """Return P(e > point) and P(e >= point), where values within ``noise`` are equal."""

    @abstractmethod
    def isf(self, probability: Floats) -> Floats:
        """Return inf{y : P(e > y) < probability}."""


class FittedDistribution(ErrorDistribution):
    """A distribution estimated from the rows of one class."""

    #: The range of levels whose quantiles are identified.
    resolved_levels = (0.0, 1.0)

    @abstractmethod
    def compute_influence(self, function: Floats) -> Floats:
        """Return each row's effect on the means of functions of the error.

        ``function`` has shape (m, len(values)), and the result has shape (m, rows).
        """

    @property
    @abstractmethod
    def smoothed(self) -> ErrorDistribution:
        """A continuous version, for densities and derivatives."""

    def find_next_above(self, points: Floats) -> Floats:
        """Return the smallest value in the support above each point, or infinity."""
        return points

    @cached_property
    def robust_std(self) -> float:
        """A robust standard deviation, which is positive even with ties."""
        levels = np.interp([0.25, 0.75], [0, 1], self.resolved_levels)
        quartiles = self.smoothed.isf(1 - levels)
        return float(np.ptp(quartiles) / np.ptp(special.ndtri(levels)))


class SmoothDistribution(ErrorDistribution):
    """A distribution whose CDF interpolates linearly between ``levels`` at ``knots``."""

    def __init__(self, knots: Floats, levels: Floats) -> None:
        self._knots = knots
        self._levels = levels
        self.mass = _SMOOTH_MASS
        self.values = np.interp(_SMOOTH_LEVELS, levels, knots)

    def sf(self, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
        above = 1 - np.interp(points, self._knots, self._levels)
        return above, above

    def isf(self, probability: Floats) -> Floats:
        return np.interp(1 - probability, self._levels, self._knots)


class EmpiricalDistribution(FittedDistribution):
    """The weighted empirical distribution of residuals, with near-ties merged.

    Parameters
    ----------
    resid : ndarray, shape (n,)
    weights : ndarray, shape (n,), or None
    noise : float
        The rounding noise in a residual.
    """

    def __init__(self, resid: Floats, weights: Floats | None, noise: float) -> None:
        self._order, sorted_resid = sort_with_order(resid)
        starts = find_tie_starts(sorted_resid, noise)
        self.noise = noise
        self._weights = weights
        self._tie_edges = np.concatenate([starts, [len(resid)]])
        self.values = sorted_resid[starts]
        if weights is None:
            self._set_cdf(self._tie_edges)
        else:
            totals = np.concatenate([[0], weights[self._order].cumsum()])[self._tie_edges]
            self._set_cdf(totals if weights.min() >= 0 else project_to_cdf(totals / totals[-1]))

    def _set_cdf(self, cumulative_weights: Floats | Ints) -> None:
        self.cumulative = cumulative_weights / cumulative_weights[-1]
        self.mass = self.cumulative[1:] - self.cumulative[:-1]

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self._order)

    def label_rows(self, edges: Ints) -> Ints:
        """Return, for each row, the j for which ``values[edges[j]:edges[j + 1]]`` contains it."""
        # NumPy sorts a small integer type in linear time.
        runs = np.arange(len(edges) - 1, dtype=np.int16 if len(edges) < 2**15 else np.intp)
        row_edges = self._tie_edges[edges]
        labels: Ints = np.empty(self.size, runs.dtype)
        labels[self._order] = runs.repeat(row_edges[1:] - row_edges[:-1])
        return labels

    @cached_property
    def atom_indices(self) -> Ints:
        """The index of each row's residual in ``values``."""
        return self.label_rows(np.arange(len(self.values) + 1)).astype(np.intp, copy=False)

    @cached_property
    def normalized_weights(self) -> Floats:
        """The rows' weights, scaled to sum to 1."""
        weights = np.ones(self.size) if self._weights is None else self._weights
        return weights / weights.sum()

    def compute_rank_intervals(self) -> tuple[Floats, Floats]:
        """Return the CDF just below each row's residual, and at it."""
        return self.cumulative[self.atom_indices], self.cumulative[self.atom_indices + 1]

    def sf(self, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
        n_below, is_tied = self.sorted_values.locate_points(points, noise)
        return self.compute_sf_by_rank(n_below, is_tied)

    def compute_sf_by_rank(self, n_below: Ints, is_tied: Bools) -> tuple[Floats, Floats]:
        """Return `sf` from the result of `SortedValues.locate_points`."""
        at_or_above = 1 - self.cumulative.take(n_below)
        above = 1 - self.cumulative.take(n_below + is_tied) if is_tied.any() else at_or_above
        return above, at_or_above

    @cached_property
    def sorted_values(self) -> SortedValues:
        """A search index over ``values``."""
        return SortedValues(self.values)

    def isf(self, probability: Floats) -> Floats:
        indices = self.cumulative[1:].searchsorted(1 - probability + PROPORTION_NOISE)
        return self.values.take(indices, mode="clip")

    def find_next_above(self, points: Floats) -> Floats:
        support = self.values[self.mass > 0]
        return np.append(support, np.inf)[support.searchsorted(points, "right")]

    def compute_influence(self, function: Floats) -> Floats:
        effects = function.take(self.atom_indices, axis=1, mode="clip")
        effects -= (function @ self.mass)[:, None]
        effects *= self.normalized_weights
        return effects

    @cached_property
    def smoothed(self) -> ErrorDistribution:
        knots, levels = self._compute_knots()
        return SmoothDistribution(knots, levels)

    def _compute_knots(self) -> tuple[Floats, Floats]:
        """Return the values and their midranks, which smooth a tie over its rounding interval."""
        support = slice(None) if self.mass.min() > 0 else self.mass > 0
        knots = self.values[support]
        levels = (self.cumulative[1:] - self.mass / 2)[support]
        if len(knots) > 1:
            lower_margin = (knots[1] - knots[0]) / 2
            upper_margin = (knots[-1] - knots[-2]) / 2
        else:
            lower_margin = upper_margin = max(self.noise, 1e-12 * abs(knots[0]), 1e-100)
        return (
            np.concatenate([[knots[0] - lower_margin], knots, [knots[-1] + upper_margin]]),
            np.concatenate([[0], levels, [1]]),
        )


class NormalDistribution(FittedDistribution):
    """The normal distribution with the residuals' mean and standard deviation.

    The variance's degrees of freedom are the total weight, or the number of rows if that is larger,
    minus ``model_df``.
    """

    def __init__(self, resid: Floats, weights: Floats | None, model_df: float) -> None:
        weights = np.ones(len(resid)) if weights is None else weights
        self._normalized_weights = weights / weights.sum()
        self._mean = self._normalized_weights @ resid
        uncorrected_std = np.sqrt(self._normalized_weights @ (resid - self._mean) ** 2)
        self._standardized = (resid - self._mean) / uncorrected_std
        self.std = uncorrected_std / np.sqrt(1 - model_df / max(weights.sum(), len(resid)))
        density = np.exp(-(_NORMAL_NODES**2) / 2)
        self.values = self._mean + self.std * _NORMAL_NODES
        self.mass = density / density.sum()

    def compute_log_density_slopes(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log density's negative slope at ``points``, and its gradient in ``mass``."""
        z = (points - self._mean) / self.std
        return z / self.std, z * _NORMAL_NODES + (z**2 - 1) * (_NORMAL_NODES**2 - 1) / 2

    def sf(self, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
        above = special.ndtr((self._mean - points) / self.std)
        return above, above

    def isf(self, probability: Floats) -> Floats:
        return self._mean - self.std * np.clip(special.ndtri(probability), -10, 10)

    def compute_influence(self, function: Floats) -> Floats:
        mean_gradient = function @ (self.mass * _NORMAL_NODES)
        variance_gradient = function @ (self.mass * (_NORMAL_NODES**2 - 1)) / 2
        effects = np.outer(mean_gradient, self._standardized)
        effects += np.outer(variance_gradient, self._standardized**2 - 1)
        return effects * self._normalized_weights

    @property
    def smoothed(self) -> ErrorDistribution:
        return self
