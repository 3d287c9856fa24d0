"""The composite check loss, with or without censoring, minimized over the intercepts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rocformula._core.design.sample import take_rows
from rocformula._core.solver.arrays import compute_prefix_sums, sort_with_weights, subsample_evenly
from rocformula._core.solver.problem import EPS, Problem, find_class_indices
from rocformula._core.typing import Floats, Ints

_LOSS_RTOL = 1e-12  # relative to the total weight times the residuals' interquartile range
_MIN_COARSE_SEARCH_SIZE = 1000


@dataclass(frozen=True)
class QuantileFit:
    """A minimizer of the composite check loss.

    Attributes
    ----------
    slopes : ndarray of shape (q,)
    intercepts : ndarray of shape (M, K)
    resid : ndarray of shape (n,)
        The marker minus the mean function, in input order; intercepts are not subtracted.
    objective : float
        The weighted sum of check losses.
    """

    slopes: Floats
    intercepts: Floats
    resid: Floats
    objective: float


@dataclass(frozen=True)
class LimitDistances:
    """The distance from each marker value to its detection limits; None if a limit is absent."""

    to_lower: Floats | None  # marker - lower
    to_upper: Floats | None  # upper - marker

    @classmethod
    def from_limits(
        cls, marker: Floats, lower: Floats | float | None, upper: Floats | float | None
    ) -> LimitDistances | None:
        """Return the distances for a ``marker`` clipped to its limits, or None without limits."""
        if lower is None and upper is None:
            return None
        return cls(
            to_lower=None if lower is None else np.maximum(marker - lower, 0.0),
            to_upper=None if upper is None else np.maximum(upper - marker, 0.0),
        )


@dataclass(frozen=True)
class CheckLoss:
    """The composite check loss; with ``limit_distances``, Powell's censored version of it.

    ``quantile_weights`` (M, K) multiply the check losses, and are 1 by default.
    """

    class_codes: Ints
    quantiles: Floats
    weights: Floats | None
    limit_distances: LimitDistances | None = None
    quantile_weights: Floats | None = None

    @cached_property
    def class_indices(self) -> list[Ints]:
        """The indices of each class's rows with positive weight."""
        return find_class_indices(self.class_codes, self.weights)

    @cached_property
    def loss_weights(self) -> Floats:
        """The weight of each class's check loss at each quantile, shape (M, K)."""
        if self.quantile_weights is None:
            return np.ones((len(self.class_indices), len(self.quantiles)))
        return self.quantile_weights

    def fit_intercepts(self, slopes: Floats, resid: Floats) -> QuantileFit:
        """Return the fit with the optimal intercepts for ``resid``, the residuals at ``slopes``."""
        class_fits = [self._fit_class(resid.take(rows), rows) for rows in self.class_indices]
        intercepts, losses = zip(*class_fits)
        objective = float(np.sum(self.loss_weights * losses))
        return QuantileFit(slopes, np.array(intercepts), resid, objective)

    def fit_linear_intercepts(self, problem: Problem, slopes: Floats) -> QuantileFit:
        """Apply `fit_intercepts` to the residuals of ``problem`` at ``slopes``."""
        return self.fit_intercepts(slopes, problem.marker - problem.design @ slopes)

    def _fit_class(self, resid: Floats, rows: Ints) -> tuple[Floats, Floats]:
        weights = take_rows(self.weights, rows)
        if self.limit_distances is None:
            return _fit_quantiles(resid, weights, self.quantiles)
        distances = LimitDistances(
            to_lower=take_rows(self.limit_distances.to_lower, rows),
            to_upper=take_rows(self.limit_distances.to_upper, rows),
        )
        return _CensoredInterceptLoss(resid, weights, distances, self.quantiles).find_minimum()


def _fit_quantiles(
    resid: Floats, weights: Floats | None, quantiles: Floats
) -> tuple[Floats, Floats]:
    """Return one class's sample quantiles (midpoints, if not unique) and their check losses."""
    values, weights = sort_with_weights(resid, weights)
    cumulative_weights = np.arange(1.0, len(values) + 1) if weights is None else weights.cumsum()
    total_weight = cumulative_weights[-1]
    tolerance = EPS * (len(values) + 256)
    low_ranks = cumulative_weights[:-1].searchsorted((quantiles - tolerance) * total_weight)
    high_ranks = cumulative_weights[:-1].searchsorted((quantiles + tolerance) * total_weight)
    intercepts = (values[low_ranks] + values[high_ranks]) / 2

    values -= values[len(values) // 2]  # centering avoids cancellation in the sums
    low_values = values[low_ranks]
    if weights is not None:
        values *= weights
    negative_sums = (
        compute_prefix_sums(values, low_ranks + 1) - low_values * cumulative_weights[low_ranks]
    )
    losses = quantiles * (values.sum() - low_values * total_weight) - negative_sums
    return intercepts, losses


class _HingeSum:
    """The function ``b -> sum(weights * (max(b - knots, 0) - max(-knots, 0)))``.

    A knot is infinite for a row without a limit.
    """

    def __init__(self, knots: Floats, weights: Floats | None) -> None:
        self.knots, weights = sort_with_weights(knots, weights)
        self.cumulative_weights = np.arange(len(knots) + 1.0)
        if weights is not None:
            weights.cumsum(out=self.cumulative_weights[1:])
        # Summing outward from zero keeps an outlier's rounding error out of the central sums.
        moments = self.knots if weights is None else self.knots * weights
        zero_index = self.knots.searchsorted(0.0)
        self.cumulative_moments = np.zeros(len(knots) + 1)
        moments[zero_index:].cumsum(out=self.cumulative_moments[zero_index + 1 :])
        self.cumulative_moments[:zero_index] = -moments[:zero_index][::-1].cumsum()[::-1]

    def __call__(self, intercepts: Floats) -> Floats:
        ranks = self.knots.searchsorted(intercepts)
        return intercepts * self.cumulative_weights[ranks] - self.cumulative_moments[ranks]


class _CensoredInterceptLoss:
    """Powell's loss for one class as a function of the intercept, both relative to ``center``.

    It has a convex kink at each residual, and a concave kink where a fitted quantile meets a limit.
    """

    def __init__(
        self, resid: Floats, weights: Floats | None, distances: LimitDistances, quantiles: Floats
    ) -> None:
        subsample = np.sort(subsample_evenly(resid, 101))
        self.center = subsample[len(subsample) // 2]
        self.quantiles = quantiles[:, None]
        resid = resid - self.center
        to_lower = distances.to_lower
        to_upper = distances.to_upper
        self.resid_hinges = _HingeSum(resid, weights)
        self.lower_hinges = None if to_lower is None else _HingeSum(resid - to_lower, weights)
        self.upper_hinges = None if to_upper is None else _HingeSum(resid + to_upper, weights)
        self.total_weight = self.resid_hinges.cumulative_weights[-1]
        iqr = subsample[-1 - len(subsample) // 4] - subsample[len(subsample) // 4]
        self.tolerance = _LOSS_RTOL * self.total_weight * iqr
        clipped = resid.clip(None if to_upper is None else -to_upper, to_lower)
        if weights is not None:
            clipped *= weights
        self.losses_at_center = quantiles * clipped.sum() - np.minimum(clipped, 0).sum()

    def __call__(self, intercepts: Floats) -> Floats:
        """Return the loss at ``intercepts``, with one row for each quantile."""
        if self.lower_hinges:
            lower_term = self.lower_hinges(intercepts)
        else:
            lower_term = self.total_weight * intercepts
        losses = self.resid_hinges(intercepts) - self.quantiles * lower_term
        if self.upper_hinges:
            return losses - (1 - self.quantiles) * self.upper_hinges(intercepts)
        return losses

    def find_minimum(self) -> tuple[Floats, Floats]:
        """Return each quantile's globally optimal intercept, and its loss there."""
        candidates = self._find_candidates()
        losses = self(candidates)
        min_losses = losses.min(axis=1)
        thresholds = min_losses + self.tolerance
        is_optimal = losses <= thresholds[:, None]
        lowest = candidates[is_optimal.argmax(axis=1)]
        highest = candidates[::-1][is_optimal[:, ::-1].argmax(axis=1)]
        midpoints = (lowest + highest) / 2
        is_midpoint_optimal = self(midpoints[:, None])[:, 0] <= thresholds
        intercepts = self.center + np.where(is_midpoint_optimal, midpoints, lowest)
        # Beyond the outermost limit the loss is constant, so the intercept is not identified.
        for hinges, end_index, infinity in (
            (self.upper_hinges, -1, np.inf),
            (self.lower_hinges, 0, -np.inf),
        ):
            if hinges and np.isfinite(hinges.knots[end_index]):
                tail_losses = self(hinges.knots[[end_index]])[:, 0]
                intercepts[tail_losses <= thresholds] = infinity
                min_losses = np.minimum(min_losses, tail_losses)
        return intercepts, self.losses_at_center + min_losses

    def _find_candidates(self) -> Floats:
        """Return the residuals in the intervals that a coarse grid search cannot exclude."""
        knots = self.resid_hinges.knots
        if len(knots) < _MIN_COARSE_SEARCH_SIZE:
            return knots
        stride = int(np.sqrt(len(knots)) / 4)
        grid = np.append(np.arange(0, len(knots) - 1, stride), len(knots) - 1)
        losses = self(knots[grid])
        # Within an interval, the loss lies at most this far below its chord.
        max_drops = np.diff(self.resid_hinges.cumulative_weights[grid]) * np.diff(knots[grid]) / 4
        lower_bounds = np.minimum(losses[:, :-1], losses[:, 1:]) - max_drops - self.tolerance
        starts = grid[:-1][(lower_bounds <= losses.min(axis=1, keepdims=True)).any(axis=0)]
        return knots.take(starts[:, None] + np.arange(stride + 1), mode="clip").ravel()
