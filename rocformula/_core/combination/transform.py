"""Monotone, piecewise linear transforms of the markers, and the values that impute missing ones."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import Sample
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Bools, Floats, Ints

# These were tuned by held-out HUM on public data sets, and checked on others.
_KNOT_LEVELS = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])
_NORMAL_SCORES = special.ndtri(_KNOT_LEVELS.clip(0.02, 0.98))
# A marker is linear up to the first Jarque-Bera statistic, and fully transformed from the second.
_NONNORMALITY_RANGE = 5.0, 13.0
# The cap on that statistic's sample size, so that a slight skew stays linear in any sample.
_MAX_TEST_SIZE = 300
# The prior standard deviation of each segment's relative change in slope.
_SLOPE_PRIOR_STD = 1.2
_MIN_SLOPE_FACTOR = 0.1
_CELLS_PER_BATCH = 100_000
_LEVEL_TOLERANCE = 1e-9
# Levels this many times the largest weight on either side of a knot fall on different subjects.
_KNOT_OFFSET = 0.5003


@dataclass(frozen=True)
class MarkerTransform:
    """For each marker, an increasing function that is linear between knots and flat beyond them.

    Attributes
    ----------
    knots, knot_values : ndarray, shape (p, K)
        Both are nondecreasing, and equal at the ends. Equal knots have equal values.
    """

    knots: Floats
    knot_values: Floats

    @classmethod
    def fit(cls, sample: Sample, is_ordered: bool) -> MarkerTransform:
        """Fit each marker where it is not NaN. Unless ``is_ordered``, class order is ignored."""
        weights = np.zeros(len(sample))
        for code, rows in enumerate(sample.class_indices):
            weights[rows] = sample.compute_normalized_weights(code)
        fits = [
            _fit_markers(sample.values.T[batch], sample.class_codes, weights, is_ordered)
            for batch in split_batches(sample.values.shape[1], _CELLS_PER_BATCH // len(sample))
        ]
        return cls(*map(np.concatenate, zip(*fits)))

    def __getitem__(self, markers: Ints | slice) -> MarkerTransform:
        return MarkerTransform(self.knots[markers], self.knot_values[markers])

    @property
    def is_linear(self) -> Bools:
        """Whether each marker is only clipped to its training range."""
        return np.asarray((self.knots == self.knot_values).all(axis=1))

    def get_distinct_knots(self, marker: int) -> tuple[Floats, Floats]:
        """Return the fewest knots that define one marker's transform, and its values there."""
        knots, values = self.knots[marker], self.knot_values[marker]
        indices = np.array([0, -1] if (knots == values).all() else range(len(knots)))
        distinct, first = np.unique(knots[indices], return_index=True)
        return distinct, values[indices[first]]

    def apply(self, markers: Floats) -> Floats:
        """Transform ``markers`` of shape (n, p). NaN stays NaN."""
        values = np.clip(markers, self.knots[:, 0], self.knots[:, -1], order="F")
        for j in np.flatnonzero(~self.is_linear):
            values[:, j] = np.interp(values[:, j], self.knots[j], self.knot_values[j])
        return values


def compute_fill_values(sample: Sample) -> Floats:
    """Return each marker's weighted median, which ignores the classes; 0 if it has no value."""
    weights = sample.design.row_weights
    markers = sample.values.T
    order = markers.argsort(axis=1)
    levels = np.tile(0.5 + _LEVEL_TOLERANCE * np.array([-1, 1]), (len(markers), 1))
    ranks = _find_quantile_ranks(order, _mask_weights(markers, weights), levels)
    return _average_order_statistics(markers, order, ranks)[:, 0]


def _mask_weights(markers: Floats, weights: Floats) -> Floats:
    """Return weights of shape (p, n) that are 0 for NaN, and sum to 1 for each marker."""
    masked = np.where(np.isnan(markers), 0, weights)
    return masked / np.maximum(masked.sum(axis=1, keepdims=True), 1e-300)


def _find_quantile_ranks(order: Ints, weights: Floats, levels: Floats) -> Ints:
    """Return the rank of each marker's weighted quantiles, at ``levels`` of shape (p, k)."""
    cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    return np.array(list(map(np.searchsorted, cumulative, levels)))


def _average_order_statistics(markers: Floats, order: Ints, ranks: Ints) -> Floats:
    """Return the midpoints of the values at the first and the second half of the ``ranks``."""
    last_ranks = np.maximum(np.count_nonzero(~np.isnan(markers), axis=1, keepdims=True) - 1, 0)
    rows = np.take_along_axis(order, ranks.clip(0, last_ranks), axis=1)
    values = np.take_along_axis(markers, rows, axis=1)
    lower, upper = np.hsplit(np.where(np.isnan(values), 0, values), 2)
    return lower / 2 + upper / 2


def _compute_knots(markers: Floats, weights: Floats) -> Floats:
    """Return quantiles that lie midway between two subjects, and so disclose no single value."""
    order = markers.argsort(axis=1)
    offsets = _KNOT_OFFSET * weights.max(axis=1, keepdims=True)
    levels = np.hstack([_KNOT_LEVELS - offsets, _KNOT_LEVELS + offsets])
    ranks = _find_quantile_ranks(order, weights, levels)
    last_ranks = np.count_nonzero(~np.isnan(markers), axis=1) - 1
    n_knots = len(_KNOT_LEVELS)
    inner_rank = (last_ranks > 1).astype(np.intp)  # two subjects have only one midpoint
    ranks[:, 0], ranks[:, n_knots] = 0, inner_rank
    ranks[:, -1], ranks[:, n_knots - 1] = last_ranks, last_ranks - inner_rank
    knots = _average_order_statistics(markers, order, ranks)
    knots = knots.clip(knots[:, :1], knots[:, -1:])
    noise = compute_rounding_noise(np.abs(knots).max(axis=1))
    for k in range(1, n_knots):  # a step between near-ties would break them
        knots[:, k] = np.where(knots[:, k] - knots[:, k - 1] > noise, knots[:, k], knots[:, k - 1])
    return knots


def _fit_markers(
    markers: Floats, class_codes: Ints, row_weights: Floats, is_ordered: bool
) -> tuple[Floats, Floats]:
    """Return the knots and their values, for ``markers`` of shape (p, n)."""
    markers = np.ascontiguousarray(markers)
    weights = _mask_weights(markers, row_weights)
    knots = _compute_knots(markers, weights)
    ranges = knots[:, -1:] - knots[:, :1]
    units = np.where(ranges > 0, ranges, 1)
    unit_markers = np.nan_to_num((markers - knots[:, :1]) / units, copy=False).clip(0, 1)
    strengths = _compute_strengths(unit_markers, class_codes, weights)
    knot_values = knots.copy()
    is_curved = (strengths > 0) & (np.count_nonzero(np.diff(knots), axis=1) > 1)
    if is_curved.any():
        unit_knots = ((knots - knots[:, :1]) / units)[is_curved]
        segments = _Segments(unit_markers[is_curved], unit_knots, weights[is_curved])
        increments = segments.blend_with_ranks(strengths[is_curved])
        if is_ordered:
            increments *= segments.fit_slope_factors(increments, class_codes, strengths[is_curved])
        fractions = np.cumulative_sum(increments, axis=1, include_initial=True)
        knot_values[is_curved] = (
            knots[is_curved, :1] + ranges[is_curved] * fractions / fractions[:, -1:]
        )
    return knots, knot_values


def _compute_strengths(markers: Floats, class_codes: Ints, weights: Floats) -> Floats:
    """Return 0 for a marker that looks normal within the classes, and 1 for one that does not."""
    indicators = np.eye(class_codes.max() + 1)[class_codes]
    means = (markers * weights) @ indicators / np.maximum(weights @ indicators, 1e-300)
    residuals = markers - means[:, class_codes]
    squares = residuals * residuals
    weighted_squares = squares * weights
    variances = weighted_squares.sum(axis=1) + 1e-30
    skewness = np.vecdot(weighted_squares, residuals) / variances**1.5
    excess_kurtosis = np.maximum(np.vecdot(weighted_squares, squares) / variances**2 - 3, 0)
    sizes = 1 / np.maximum(np.vecdot(weights, weights), 1 / _MAX_TEST_SIZE)
    statistics = sizes * (skewness**2 / 6 + excess_kurtosis**2 / 24)
    return np.interp(statistics, _NONNORMALITY_RANGE, [0.0, 1.0])


class _Segments:
    """The moments of the ramps that rise from 0 to 1 between adjacent knots, for each marker.

    A transform is a sum of the ramps, whose coefficients are its *increments*, shape (p, K - 1).
    """

    def __init__(self, markers: Floats, knots: Floats, weights: Floats) -> None:
        self._knots = knots
        self._weights = weights
        self._widths = np.diff(knots)
        n_markers, n_segments = self._widths.shape
        segments = np.array(list(map(np.searchsorted, knots[:, 1:-1], markers)))
        self._cells = segments + n_segments * np.arange(n_markers)[:, None]
        self._heights = markers - knots[:, :-1].take(self._cells)
        self._heights /= np.where(self._widths > 0, self._widths, 1).take(self._cells)
        means = self._sum_ramps(weights)
        squares = means - self._sum_by_segment(weights * self._heights * (1 - self._heights))
        # A ramp is 1 wherever a later one is positive.
        indices = np.arange(n_segments)
        products = means[:, np.maximum.outer(indices, indices)]
        products[:, indices, indices] = squares
        self._covariances = products - means[:, :, None] * means[:, None]

    def _sum_by_segment(self, terms: Floats) -> Floats:
        sums = np.bincount(self._cells.ravel(), terms.ravel(), self._widths.size)
        return sums.reshape(self._widths.shape)

    def _sum_ramps(self, terms: Floats) -> Floats:
        """Return the sum of ``terms`` (p, n) times each ramp."""
        totals = self._sum_by_segment(terms)
        above = totals.sum(axis=1, keepdims=True) - totals.cumsum(axis=1)
        return above + self._sum_by_segment(terms * self._heights)

    def _standardize(self, increments: Floats) -> Floats:
        variances = np.vecdot(increments, np.matvec(self._covariances, increments))
        return increments / np.sqrt(np.maximum(variances, 1e-30))[:, None]

    def blend_with_ranks(self, strengths: Floats) -> Floats:
        """Return the increments of a standardized mixture of each marker and its normal score."""
        is_tied = self._knots[:, :, None] == self._knots[:, None]
        normal = self._standardize(np.diff(is_tied @ _NORMAL_SCORES / is_tied.sum(axis=2)))
        linear = self._standardize(self._widths)
        return self._standardize(linear + strengths[:, None] * (normal - linear))

    def fit_slope_factors(self, increments: Floats, class_codes: Ints, strengths: Floats) -> Floats:
        """Return the factors on standardized ``increments`` that best predict the class's rank.

        The prior scales with the marker's own trend, so a noise marker keeps its shape.
        """
        weights = self._weights
        centered_ranks = class_codes - (weights @ class_codes)[:, None]
        rank_covariances = increments * self._sum_ramps(weights * centered_ranks)
        covariances = self._covariances * increments[:, :, None] * increments[:, None]
        transform_covariances = covariances.sum(axis=2)
        slopes = rank_covariances.sum(axis=1, keepdims=True)
        residual_variances = np.vecdot(weights, centered_ranks**2) - slopes[:, 0] ** 2
        penalties = np.maximum(residual_variances, 1e-3) * np.vecdot(weights, weights)
        penalties /= _SLOPE_PRIOR_STD**2 * strengths
        # Ridge regression of the trend's residuals on the ramps' residuals, times the slope.
        covariances -= transform_covariances[:, :, None] * transform_covariances[:, None]
        gram = slopes[:, :, None] ** 2 * covariances
        gram += penalties[:, None, None] * np.eye(increments.shape[1])
        targets = slopes * (rank_covariances - slopes * transform_covariances)
        changes = np.linalg.solve(gram, targets[:, :, None])[:, :, 0]
        return np.maximum(1 + changes, _MIN_SLOPE_FACTOR)
