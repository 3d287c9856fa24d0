"""Confidence intervals for the proportion of a class above an estimated cut-off."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from rocformula._core.distributions.errors import compute_bandwidth
from rocformula._core.distributions.normal import compute_normal_density
from rocformula._core.inference.intervals import Estimate, compute_wilson_limit
from rocformula._core.typing import Floats

_N_FIXED_POINT_ITERATIONS = 6


def pin_curve_ends(sensitivity: Floats, fpr: Floats, start: Floats | float = 0.0) -> Floats:
    """Make a curve start at (0, ``start``) and end at (1, 1)."""
    return np.where(fpr <= 0, start, np.where(fpr >= 1, 1.0, sensitivity))


def compute_level_window(level: Floats, size: float) -> tuple[Floats, Floats]:
    """Return the two levels for a finite-difference slope of a curve at ``level``."""
    half_width = compute_bandwidth(np.clip(level, 0.5 / size, 1 - 0.5 / size), size)
    return np.maximum(level - half_width, 1e-9), np.minimum(level + half_width, 1 - 1e-9)


def compute_binomial_level(level: Floats, size: Floats, z: Floats) -> Floats:
    """Return the Cornish-Fisher quantile at ``z`` of a binomial proportion with mean ``level``."""
    shift = z * np.sqrt(level * (1 - level) / size)
    skewness = (1 - 2 * level) / (6 * size)
    # The expansion is not monotone in z past its vertex, where the quantile is already 0 or 1.
    is_past_vertex = np.abs(shift) < -2 * np.sign(z) * z**2 * skewness
    return np.where(is_past_vertex, z > 0, np.clip(level + shift + (z**2 - 1) * skewness, 0, 1))


def floor_binomial_variance(proportion: Floats, variance: Floats, size: float) -> Floats:
    """Replace the variance of a proportion near 0 or 1 by that of ``1 / (size + 2)``."""
    min_proportion = 1 / (size + 2)
    is_extreme = (proportion < min_proportion) | (proportion > 1 - min_proportion)
    return np.where(is_extreme, min_proportion * (1 - min_proportion), variance)


def compute_tie_factor(variance: Floats, proportion: Floats) -> Floats:
    """Return the ratio of a proportion's standard error, given ties, to the binomial one."""
    return np.sqrt(np.minimum(variance / np.maximum(proportion * (1 - proportion), 1e-12), 1))


def compute_curve_interval(
    estimate: Floats,
    std_err: Floats,
    fpr: Floats,
    compute_shifted_tpr: Callable[[Floats], Floats],
    sizes: Sequence[Floats],
    case_loading: Floats,
    tie_factor: Floats | float,
    z: Floats,
) -> Estimate:
    """Return Wilson limits around ``compute_shifted_tpr(±z)``.

    That function shifts every source of error but the cases' binomial one, for which Wilson's
    formula uses ``case_loading * z``. ``sizes`` are the effective numbers of controls and cases.
    """
    n_controls, n_cases = sizes
    lower, upper = (
        compute_wilson_limit(
            compute_shifted_tpr(signed_z), n_cases, signed_z * case_loading * tie_factor
        )
        for signed_z in (-z, z)
    )
    # A marker that is bounded below can have a sensitivity of exactly 1, which Wilson excludes.
    z_without_cases = z / np.sqrt(np.maximum(1 - case_loading**2, 0.01))
    upper = np.where(compute_shifted_tpr(z_without_cases) >= 1, 1, upper)
    # A smaller count on one side of the cut-off is not significantly different from zero.
    min_count = z**2 / 4
    lower = np.where(np.minimum(fpr * n_controls, estimate * n_cases) < min_count, 0, lower)
    upper = np.where((1 - estimate) * n_cases < min_count, 1, upper)
    return Estimate(estimate, std_err, lower, upper)


def widen_boundary_limits(
    interval: Estimate, size: Floats | float, z: Floats
) -> tuple[Floats, Floats]:
    """Extend percentile limits to Wilson's where they touch 0 or 1, or coincide."""
    lower, upper = interval.ci_lower, interval.ci_upper
    is_degenerate = (lower <= 0) | (upper >= 1) | (lower == upper)
    wilson_lower = compute_wilson_limit(interval.estimate, size, -z)
    wilson_upper = compute_wilson_limit(interval.estimate, size, z)
    return (
        np.where(is_degenerate, np.minimum(lower, wilson_lower), lower),
        np.where(is_degenerate, np.maximum(upper, wilson_upper), upper),
    )


def compute_simultaneous_critical_value(alpha: float, angles: Floats) -> Floats:
    """Return, for each row, a z that bounds a sequence of normal scores simultaneously.

    ``angles`` has the arc cosines of the correlations between neighbors. The bound is
    Hunter's (1976), in the form of Efron's (1997) length formula.
    """
    z = np.full((len(angles), 1), -special.ndtri(alpha / 2))
    for _ in range(_N_FIXED_POINT_ITERATIONS):
        crossings = (special.ndtr(z * angles / 2) - 0.5).sum(axis=1, keepdims=True) * 2 / z
        hazard = compute_normal_density(z) / special.ndtr(-z)
        z = -special.ndtri(alpha / 2 / (1 + hazard * crossings))
    return z


def compute_curve_angles(fpr: Floats, sensitivity: Floats, n_cases: float) -> Floats:
    """Return the angles between neighboring points of ROC curves, shape (m, T - 1).

    Each class's error is a Brownian bridge. The slopes' error is smooth along a curve, so
    omitting it is conservative.
    """
    interior = np.flatnonzero((fpr > 0) & (fpr < 1))
    interior = interior[fpr[interior].argsort()]
    tpr = np.clip(sensitivity[:, interior], 0.5 / n_cases, 1 - 0.5 / n_cases)
    control_correlations, case_correlations = (
        np.exp(-np.abs(np.diff(special.logit(rates))) / 2) for rates in (fpr[interior], tpr)
    )
    return np.arccos((control_correlations + case_correlations) / 2)
