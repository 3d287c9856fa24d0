"""A differentiable surrogate for the empirical criteria."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from rocformula._core.combination.objective import Objective
from rocformula._core.combination.partial_area import PartialArea
from rocformula._core.design.units import compute_canonical_order
from rocformula._core.typing import Floats, Ints

_MAX_BINS = 64
_SOFTMIN_TEMPERATURE = 0.01
_AREA_BANDWIDTH = 0.1  # as a proportion of the partial area's range


class _Linearization(NamedTuple):
    """A value whose derivative in link k's concordance matrix is ``outer(left[k], right[k])``."""

    value: float
    left: list[Floats]
    right: list[Floats]


class SmoothedCriterion:
    """The expected criterion when noise of a fixed variance is added to the coefficients.

    The noise in a score is proportional to the subject's distance from the center, so outliers
    have bounded influence, and coefficients with a larger norm give less smoothing. The HUM is
    raised to the power 1 / (M - 1), which puts it on the scale of an AUC.

    ``points`` (n, p) are the centered markers. The AUC of each pair of nonadjacent classes is added
    with ``nonadjacent_weight``, relative to the weight of an adjacent AUC in P_A.
    """

    def __init__(
        self, points: Floats, objective: Objective, nonadjacent_weight: float = 0.0
    ) -> None:
        self._points = points
        self._objective = objective
        self._nonadjacent_weight = nonadjacent_weight
        self._noise_variances = np.einsum("ij,ij->i", points, points) / points.shape[1] + 1e-12
        # A large class is summarized by bins of subjects with consecutive scores.
        bin_counts = np.minimum(objective.class_sizes, _MAX_BINS)
        class_edges = [
            np.arange(n_bins + 1) * class_size // n_bins
            for n_bins, class_size in zip(bin_counts, objective.class_sizes)
        ]
        self._bin_sizes = np.concatenate([np.diff(edges) for edges in class_edges])
        self._bin_starts = np.cumsum(self._bin_sizes) - self._bin_sizes
        self._bin_class_sizes = np.repeat(objective.class_sizes, bin_counts)
        self._class_slices = [
            slice(stop - n_bins, stop) for n_bins, stop in zip(bin_counts, np.cumsum(bin_counts))
        ]

    def _sort_rows(self, rows: Ints, scores: Floats) -> Ints:
        """Sort by score, and ties by weight, so that the bins do not depend on the row order."""
        if (weights := self._objective.weights) is None:
            return rows[scores[rows].argsort()]
        return rows[compute_canonical_order(scores[rows], weights[rows])]

    def __call__(self, coefficients: Floats) -> tuple[float, Floats]:
        """Return the value and its gradient."""
        scores = self._points @ coefficients
        order = np.concatenate(
            [self._sort_rows(rows, scores) for rows in self._objective.class_indices]
        )
        row_weights = self._objective.row_weights[order]
        bin_weights = np.add.reduceat(row_weights, self._bin_starts)

        def average_bins(values: Floats) -> Floats:
            return np.add.reduceat(values[order] * row_weights, self._bin_starts) / bin_weights

        value, bin_gradient = self._evaluate_bins(
            bin_weights / self._bin_class_sizes,
            average_bins(scores),
            average_bins(self._noise_variances),
        )
        score_gradient = np.empty(len(scores))
        score_gradient[order] = np.repeat(bin_gradient / bin_weights, self._bin_sizes) * row_weights
        return value, score_gradient @ self._points

    def _evaluate_bins(
        self, proportions: Floats, scores: Floats, noise_variances: Floats
    ) -> tuple[float, Floats]:
        """Return the value, and its derivative in each bin's score."""
        class_slices = self._class_slices
        gradient = np.zeros(len(scores))

        def compare_bins(lower: slice, upper: slice) -> tuple[Floats, Floats]:
            """Return each pair's concordance probability, and its slope in the score difference."""
            differences = scores[upper] - scores[lower, None]
            variances = noise_variances[upper] + noise_variances[lower, None]
            inverse = 1 / (variances + differences * differences)
            half_root = np.sqrt(inverse) / 2
            return 0.5 + differences * half_root, variances * inverse * half_root

        def add_gradient(
            lower: slice, upper: slice, slopes: Floats, left: Floats, right: Floats
        ) -> None:
            gradient[upper] += left @ slopes * right
            gradient[lower] -= slopes @ right * left

        concordances, link_slopes = zip(*map(compare_bins, class_slices, class_slices[1:]))
        class_proportions = [proportions[bins] for bins in class_slices]
        if area := self._objective.area:
            value, left, right = _linearize_partial_area(concordances[0], class_proportions, area)
        else:
            criterion = self._objective.criterion
            value, left, right = _linearize_criterion(concordances, class_proportions, criterion)
        for k, (lower, upper) in enumerate(pairwise(class_slices)):
            add_gradient(lower, upper, link_slopes[k], left[k], right[k])
        if self._nonadjacent_weight:
            for previous, upper in pairwise(class_slices[1:]):
                lower = slice(previous.start)
                concordance, slopes = compare_bins(lower, upper)
                weights = proportions[lower] * (self._nonadjacent_weight / len(concordances))
                value += float(weights @ concordance @ proportions[upper])
                add_gradient(lower, upper, slopes, weights, proportions[upper])
        return value, gradient


def _linearize_criterion(
    concordances: tuple[Floats, ...], proportions: list[Floats], criterion: str
) -> _Linearization:
    """Linearize P_A, a soft minimum for P_M, or the HUM's root in the adjacent concordances."""
    n_links = len(concordances)
    left, right = proportions[:-1], proportions[1:]
    if criterion == "hum":
        for k in range(1, n_links):
            left[k] = left[k] * (left[k - 1] @ concordances[k - 1])
            right[-k - 1] = right[-k - 1] * (concordances[-k] @ right[-k])
    totals = np.array([left[k] @ concordances[k] @ right[k] for k in range(n_links)])
    if criterion == "hum":
        hum = totals[0] + 1e-200
        value = hum ** (1 / n_links)
        factors = np.full(n_links, value / hum / n_links)
    elif criterion == "pm":
        value = -_SOFTMIN_TEMPERATURE * np.logaddexp.reduce(-totals / _SOFTMIN_TEMPERATURE)
        factors = np.exp((value - totals) / _SOFTMIN_TEMPERATURE)
    else:
        value = totals.sum() / n_links
        factors = np.full(n_links, 1 / n_links)
    left = [factor * vector for factor, vector in zip(factors, left)]
    return _Linearization(float(value), left, right)


def _linearize_partial_area(
    concordance: Floats, proportions: list[Floats], area: PartialArea
) -> _Linearization:
    """Linearize a partial area whose endpoints are smoothed by the softplus function."""
    placements = 1 - (
        concordance @ proportions[1] if area.bounded_class else proportions[0] @ concordance
    )
    bandwidth = _AREA_BANDWIDTH * area.width
    start, stop = (np.array(area.error_rates)[:, None] - placements) / bandwidth
    contributions = (np.logaddexp(0, stop) - np.logaddexp(0, start)) * _AREA_BANDWIDTH
    other = 1 - area.bounded_class
    value = proportions[other] @ contributions
    in_range = special.expit(stop) - special.expit(start)
    proportions[other] = proportions[other] * in_range / area.width
    return _Linearization(float(value), proportions[:1], proportions[1:])
