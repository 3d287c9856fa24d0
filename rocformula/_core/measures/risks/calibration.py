"""Observed against predicted probabilities: in bins, as a smooth curve, and their distance."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.design.expansion import get_subject_rows
from rocformula._core.inference.intervals import (
    Estimate,
    compute_rate_interval,
    compute_wilson_limit,
)
from rocformula._core.measures.risks.lowess import Lowess
from rocformula._core.measures.risks.sample import RiskSample
from rocformula._core.typing import Floats, Ints

_MAX_BATCH_CELLS = 300_000
_ERROR_QUANTILE_LEVEL = 0.9
_MAX_SIZE_RATIO = 1.25


class CalibrationBins(NamedTuple):
    """Each bin's number of subjects, mean predicted probability, and observed proportion."""

    sizes: Ints
    predicted: Floats
    observed: Estimate


def _compute_effective_sizes(risks: RiskSample, row_weights: Floats) -> Floats:
    """Return Kish's number of units behind weighted means, shape (k,) from (k, rows)."""
    unit_weights = risks.sample.sum_by_unit(row_weights)
    with np.errstate(divide="ignore"):
        return 1 / np.vecdot(unit_weights, unit_weights)


def bin_risks(risks: RiskSample, n_bins: int, z: Floats) -> CalibrationBins:
    """Divide the subjects at quantiles of their risks. The intervals are Wilson's."""
    rounded = risks.event.risks.round(9)
    edges = np.quantile(rounded, np.arange(1, n_bins) / n_bins)
    subject_bins = np.unique(edges.searchsorted(rounded), return_inverse=True)[1]
    bin_sizes = np.bincount(subject_bins)
    row_bins = subject_bins[get_subject_rows(risks.sample)]
    row_weights = (np.arange(len(bin_sizes))[:, None] == row_bins) * risks.weights
    bin_weights = row_weights.sum(axis=1)
    bin_weights[bin_weights <= 0] = np.nan  # no outcome in the bin is known
    row_weights /= bin_weights[:, None]
    observed = row_weights @ risks.outcomes
    terms = (row_weights != 0) * (risks.outcomes - observed[:, None]) / bin_weights[:, None]
    std_err = risks.linearize_means(terms).std_err
    observed = observed.clip(0, 1)
    binomial_variance = observed * (1 - observed)
    sizes = _compute_effective_sizes(risks, row_weights)
    if risks.event.prevalence is None:
        # A design effect that is estimated within one bin is too noisy to narrow its interval.
        std_err = np.maximum(std_err, np.sqrt(binomial_variance / bin_sizes))
        if risks.sample.design.is_iid:
            std_err = np.sqrt(binomial_variance / bin_sizes)
    std_err = np.where(binomial_variance < 1e-12, 0, std_err)
    risk_totals = np.bincount(subject_bins, risks.subject_weights * risks.event.risks)
    with np.errstate(invalid="ignore"):
        predicted = risk_totals / np.bincount(subject_bins, risks.subject_weights)
    return CalibrationBins(bin_sizes, predicted, compute_rate_interval(observed, std_err, sizes, z))


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """The probability of the event given its predicted probability, by lowess."""

    risks: RiskSample

    @cached_property
    def smoother(self) -> Lowess:
        """The fit."""
        return Lowess.fit(self.risks.risks, self.risks.outcomes, self.risks.weights)

    def compute_errors(self) -> tuple[float, float]:
        """Return the mean (ICI) and the 90th percentile (E90) of |curve - risk|."""
        smoother = self.smoother
        errors = np.abs(smoother.predict(smoother.points) - smoother.points)
        weights = smoother.total_weights / smoother.total_weights.sum()
        order = errors.argsort()
        # The mean of the quantile function over one row's weight. With equal weights that is the
        # default quantile of R and NumPy.
        n_rows = len(self.risks.risks)
        levels = (_ERROR_QUANTILE_LEVEL * (n_rows - 1) + np.arange(2)) / n_rows
        cumulative = np.cumulative_sum(weights[order], include_initial=True)
        quantile = errors[order] @ np.diff(cumulative.clip(*levels)) * n_rows
        return float(weights @ errors), float(quantile)

    def estimate(self, points: Floats, z: Floats) -> Estimate:
        """Return the curve at ``points`` within the range of the risks, with Wilson's intervals."""
        risks = self.risks
        smoother = self.smoother
        anchors = smoother.anchors
        fitted = smoother.predict(smoother.points).clip(0, 1)[smoother.point_indices]
        residuals = risks.outcomes - fitted

        compute_kernel = lru_cache(maxsize=2)(smoother.compute_equivalent_kernel)

        def interpolate_kernel(position: float) -> Floats:
            index = int(position)
            fraction = position - index
            kernel = compute_kernel(index)
            if fraction:
                kernel = (1 - fraction) * kernel + fraction * compute_kernel(index + 1)
            return kernel[smoother.point_indices]

        positions = np.interp(points, anchors, np.arange(len(anchors)))
        std_err = np.empty(len(points))
        sizes = np.empty(len(points))
        row_counts = np.empty(len(points))
        for batch in split_batches(len(points), _MAX_BATCH_CELLS // len(residuals)):
            kernels = np.array(list(map(interpolate_kernel, positions[batch])))
            std_err[batch] = risks.linearize_means(kernels * residuals).std_err
            sizes[batch] = _compute_effective_sizes(risks, kernels * risks.weights)
            row_counts[batch] = 1 / ((kernels**2) @ risks.weights**2 + 1e-300)
        estimate = smoother.predict(points).clip(0, 1)
        # A local line can reach 0 or 1 although its error does not vanish there.
        margin = np.minimum(z * std_err, 0.5)
        interior = estimate.clip(margin, 1 - margin)
        implied_sizes = interior * (1 - interior) / np.maximum(std_err, 1e-100) ** 2
        if risks.event.prevalence is None:
            # Where outcomes are rare, the residuals can understate the binomial variance.
            implied_sizes = np.minimum(implied_sizes, _MAX_SIZE_RATIO * row_counts)
        sizes = np.where(std_err > 1e-12, implied_sizes, sizes)
        lower, upper = (compute_wilson_limit(estimate, sizes, sign * z) for sign in (-1, 1))
        return Estimate.from_limits(estimate, std_err, lower, upper)
