"""A tied marker as a step function of a latent one, which is normal given the covariates.

A tie then stands for an interval of latent values. A point in its place would let the covariates
rank the tied subjects, however small their effect.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rocformula._core.distributions.normal import compute_normal_density, compute_normal_moments
from rocformula._core.models.reference.least_squares import LeastSquares
from rocformula._core.ranks import compute_low_discrepancy_sequence, compute_rounding_noise
from rocformula._core.typing import Bools, Floats, Ints

# A tie of this much of the reference class always needs the latent model.
_LARGE_TIE = 0.1
# Smaller ties need it if they could bias an AUC by this many times 1 / sqrt(n), unless the
# covariates shift the marker by more than a tie's width, which is about this many standard
# deviations for each unit of the probability of a tie.
_MAX_TIE_BIAS, _TIE_WIDTH = 0.1, 3.5
_MIN_KNOTS, _MAX_KNOTS = 16, 512
_N_LOCATION_NODES = 16
_MAX_ITERATIONS, _TOLERANCE = 60, 1e-3
_PRIOR_SLOPE_STD = 3.0


def find_tied_markers(values: Floats, effect_sizes: Floats) -> Bools:
    """Return which columns need the latent model. ``effect_sizes`` are in residual SDs."""
    ordered = np.sort(values, axis=0)
    is_repeat = np.diff(ordered, axis=0) <= compute_rounding_noise(np.abs(ordered[1:]))
    is_tied = is_repeat.any(axis=0)
    totals = is_repeat[:, is_tied].cumsum(axis=0)
    # Each row counts the earlier rows that it ties with.
    runs = totals - np.maximum.accumulate(np.where(is_repeat[:, is_tied], 0, totals), axis=0)
    sizes = np.count_nonzero(~np.isnan(values[:, is_tied]), axis=0)
    probability = 2 * runs.sum(axis=0) / sizes**2
    is_biased = probability / 4 > _MAX_TIE_BIAS / np.sqrt(sizes)
    is_large = runs.max(axis=0, initial=0) > np.maximum(_LARGE_TIE * sizes, 2)
    is_tied[is_tied] = is_large | is_biased & (effect_sizes[is_tied] < _TIE_WIDTH * probability)
    # A constant has no slope, so its ties stay whole.
    return is_tied & (np.diff(ordered, axis=0) > 0).any(axis=0)


def _compute_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return each column's weighted quantiles. The weights sum to 1, and are 0 for NaN."""
    order = values.argsort(axis=0)
    cumulative = np.take_along_axis(weights, order, axis=0).cumsum(axis=0)
    levels = levels.clip(1e-9, 1 - 1e-9)
    ranks = np.transpose([column.searchsorted(levels) for column in cumulative.T])
    return np.take_along_axis(values, np.take_along_axis(order, ranks, axis=0), axis=0)


@dataclass(frozen=True)
class _KnotPositions:
    """The knot at or below each value, whether they tie, and how far it lies toward the next."""

    knots: Ints
    is_tied: Bools
    fractions: Floats

    @classmethod
    def from_values(cls, knots: Floats, values: Floats) -> Self:
        noise = compute_rounding_noise(np.abs(values))
        columns = zip(knots.T, (values + noise).T)
        counts = [column.searchsorted(points, "right") for column, points in columns]
        indices = (np.transpose(counts) - 1).clip(0)
        below = np.take_along_axis(knots, indices, axis=0)
        above = np.take_along_axis(knots, np.minimum(indices + 1, len(knots) - 1), axis=0)
        # Beyond the knots, their whole range counts as one latent standard deviation.
        is_inside = (values > below) & (above > below)
        spacings = np.where(is_inside, above - below, np.ptp(knots, axis=0))
        fractions = (values - below) / np.where(spacings > 0, spacings, 1)
        return cls(indices, np.abs(values - below) <= noise, fractions)

    def compute_intervals(self, cuts: Floats) -> Floats:
        """Return the latent limits (2, n, p), from those of the knots (2, knots, p)."""
        lower, upper = np.take_along_axis(cuts, self.knots[None], axis=1)
        is_last = self.knots == cuts.shape[1] - 1
        following = np.take_along_axis(cuts[0], np.where(is_last, 0, self.knots + 1), axis=0)
        points = upper + self.fractions * np.where(is_last, 1, following - upper)
        points = np.where(self.fractions < 0, lower + self.fractions, points)
        return np.where(self.is_tied, [lower, upper], points)


def compute_latent_intervals(steps: Floats, values: Floats) -> Floats:
    """Return the latent limits (2, n, p) of ``values``, from the ``steps`` of `Adjustment`."""
    return _KnotPositions.from_values(steps[0], values).compute_intervals(steps[1:])


def linearize_latent_fit(intervals: Floats, fit: LeastSquares) -> tuple[LeastSquares, Floats]:
    """Return the weighted fit and the values of a Newton step, from the residuals' limits."""
    mean, square = compute_normal_moments(*np.nan_to_num(intervals))
    information = (1 + mean**2 - square).clip(1e-6, 1)
    ridge = 1 / (_PRIOR_SLOPE_STD**2 * fit.effective_size)
    newton_fit = LeastSquares.from_weights(fit.design, fit.weights * information, ridge)
    return newton_fit, mean / information


def fit_steps(values: Floats, design: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the ``steps`` and the ``location`` of `Adjustment`, by alternating between them."""
    fit = LeastSquares.from_values(values, design, weights)
    row_weights = np.broadcast_to(fit.weights, values.shape)
    n_knots = int(np.clip(2 * np.sqrt(len(values)), _MIN_KNOTS, _MAX_KNOTS))
    knots = _compute_quantiles(values, row_weights, np.linspace(0, 1, n_knots))
    positions = _KnotPositions.from_values(knots, values)
    # Even bins are the ties with each knot, and odd bins the values between it and the next.
    bins = 2 * positions.knots + ~positions.is_tied
    masses = np.transpose([np.bincount(b, w, 2 * n_knots) for b, w in zip(bins.T, row_weights.T)])
    levels = masses.cumsum(axis=0)[::2] - [masses[::2], np.zeros_like(knots)]
    margin = 0.1 / fit.effective_size
    target = special.ndtri(levels.clip(margin, 1 - margin))
    cuts = target.copy()
    location = np.zeros((design.shape[1], values.shape[1]))
    node_levels = (np.arange(_N_LOCATION_NODES) + 0.5) / _N_LOCATION_NODES
    for _ in range(_MAX_ITERATIONS):
        newton_fit, working = linearize_latent_fit(
            positions.compute_intervals(cuts) - design @ location, fit
        )
        penalty = location.T / _PRIOR_SLOPE_STD**2 / fit.effective_size[:, None]
        step = newton_fit.solve(working) - np.matvec(newton_fit.inverse_gram, penalty).T
        location[1:] += step[1:].clip(-1, 1)
        nodes = _match_moments(design @ location, row_weights, node_levels)
        for _ in range(2):  # Newton's method for the cuts that give the observed proportions
            z = cuts - nodes[:, None, None]
            probits = special.ndtri(special.ndtr(z).mean(axis=0).clip(1e-12, 1 - 1e-12))
            slopes = compute_normal_density(z).mean(axis=0) / compute_normal_density(probits)
            cuts += (target - probits) / np.maximum(slopes, 0.1)
        if np.abs(step[1:]).max(initial=0) < _TOLERANCE:
            break
    return np.array([knots, *cuts]), location


def _match_moments(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return quantiles of each column, rescaled to its mean and its variance."""
    nodes = _compute_quantiles(values, weights, levels)
    mean = (values * weights).sum(axis=0)
    std = np.sqrt(((values - mean) ** 2 * weights).sum(axis=0))
    return mean + (nodes - nodes.mean(axis=0)) * std / np.maximum(nodes.std(axis=0), 1e-12)


def compute_tie_fractions(
    values: Floats, locations: Floats, class_codes: Ints, weights: Floats
) -> Floats:
    """Return a fraction for each value (n, p), uniform on (0, 1) within each tie of each class.

    Within a tie, the fractions follow a low-discrepancy sequence along the ``locations``. Their
    mean is then 1/2 at any covariate value, with far less error than random ones would have.
    """
    fractions = np.empty(values.shape)
    for column, marker, location in zip(fractions.T, values.T, locations.T):
        order = np.lexsort([weights, location.round(9), marker, class_codes])
        is_start = np.r_[True, (np.diff(marker[order]) != 0) | (np.diff(class_codes[order]) != 0)]
        ties, starts = is_start.cumsum() - 1, is_start.nonzero()[0]
        positions = compute_low_discrepancy_sequence(np.arange(len(ties)) - starts[ties], start=0)
        order = order[np.argsort(ties + positions)]
        sizes = np.abs(weights[order])
        cumulative = sizes.cumsum() - sizes
        offsets = cumulative - cumulative[starts][ties] + sizes / 2
        column[order] = offsets / np.add.reduceat(sizes, starts)[ties]
    return fractions
