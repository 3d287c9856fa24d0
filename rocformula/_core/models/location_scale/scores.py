"""Estimating functions of the residuals, from which covariances and tests are built."""

from dataclasses import dataclass

import numpy as np

from rocformula._core.distributions.errors import EmpiricalDistribution, compute_bandwidth
from rocformula._core.typing import Floats, Ints

# Summing over quantiles reduces the densities' variance, which allows a smaller bandwidth.
_MAX_POOLED_QUANTILES = 8


@dataclass(frozen=True)
class Scores:
    """K estimating functions of one class's errors, each with a separate intercept.

    Rows with identical scores share one of P *patterns*.

    Attributes
    ----------
    value, slope : ndarray, shape (K, P)
        Each function and its (smoothed) derivative. A single column of slopes applies to all
        patterns.
    pattern_codes : ndarray, shape (n,)
        The pattern of each row.
    mean_slope : ndarray, shape (K,)
        The expected derivative; for a quantile, the density there.
    covariance : ndarray, shape (K, K)
        The functions' covariance when the errors are identically distributed.
    intercepts : ndarray, shape (K,)
        The intercepts.
    active : ndarray, shape (K, P) or (K, 1)
        0 where a row's quantile is beyond a detection limit, and otherwise 1.
    """

    value: Floats
    slope: Floats
    pattern_codes: Ints
    mean_slope: Floats
    covariance: Floats
    intercepts: Floats
    active: Floats

    def concatenate(self, other: Scores, normalized_weights: Floats) -> Scores:
        """Return both sets of functions, with their observed covariance."""
        both = self, other
        values = np.vstack([scores.value[:, scores.pattern_codes] for scores in both])
        slopes = np.vstack(
            [scores.slope.take(scores.pattern_codes, axis=1, mode="clip") for scores in both]
        )
        return Scores(
            value=values,
            slope=slopes,
            pattern_codes=np.arange(len(normalized_weights)),
            mean_slope=np.concatenate([self.mean_slope, other.mean_slope]),
            covariance=(values * normalized_weights) @ values.T,
            intercepts=np.concatenate([self.intercepts, other.intercepts]),
            active=np.ones((len(values), 1)),
        )


def compute_quantile_covariance(levels: Floats) -> Floats:
    """Return the covariance of the indicators that an error is below each quantile."""
    return np.minimum(levels, levels[:, None]) - levels * levels[:, None]


def compute_quantile_scores(
    distribution: EmpiricalDistribution,
    levels: Floats,
    bounds: tuple[Floats, Floats] | None,
    fitted_intercepts: Floats | None = None,
    n_pooled: float | None = None,
) -> Scores:
    """Return the derivatives of the check losses, with Powell's kernel for their slopes.

    A tied or censored row is distributed uniformly over its interval of ranks, so a rounded marker
    has a finite density. ``bounds`` are the rows' detection limits. ``n_pooled`` is the effective
    number of levels whose densities will be summed; by default, all of them.
    """
    pooled_size = distribution.size * min(n_pooled or len(levels), _MAX_POOLED_QUANTILES)
    bandwidth = compute_bandwidth(levels, pooled_size)
    min_level, max_level = distribution.resolved_levels
    clipped_levels = np.minimum(np.maximum(levels, min_level), max_level)
    window_start = np.maximum(clipped_levels - bandwidth, min_level)
    window_stop = np.minimum(clipped_levels + bandwidth, max_level)
    breakpoints = np.array([window_start, levels, window_stop])
    quantiles = distribution.smoothed.isf(1 - np.array([window_start, clipped_levels, window_stop]))
    window_width = np.maximum(quantiles[2] - quantiles[0], 1e-100)

    if bounds is None:
        # Rows between the same breakpoints have equal scores, so there are few patterns.
        atoms = distribution.cumulative[1:-1].searchsorted(breakpoints.ravel())
        edges = np.array(
            sorted({0, len(distribution.values), *atoms.tolist(), *(atoms + 1).tolist()})
        )
        pattern_codes = distribution.label_rows(edges)
        edge_levels = distribution.cumulative[edges]
        low, high = edge_levels[:-1], edge_levels[1:]
        active = np.ones((len(levels), 1))
    else:
        pattern_codes = np.arange(distribution.size)
        low, high = distribution.compute_rank_intervals()
        intercepts = distribution.isf(1 - levels)[:, None]
        if fitted_intercepts is not None:
            intercepts[: len(fitted_intercepts), 0] = fitted_intercepts
        lower, upper = bounds[0] + distribution.noise, bounds[1] - distribution.noise
        active = ((lower < intercepts) & (intercepts < upper)).astype(float)
    proportion_below = ((breakpoints[..., None] - low) / np.maximum(high - low, 1e-100)).clip(0, 1)
    return Scores(
        value=levels[:, None] - proportion_below[1],
        slope=(proportion_below[2] - proportion_below[0]) / window_width[:, None],
        pattern_codes=pattern_codes,
        mean_slope=(window_stop - window_start) / window_width,
        covariance=compute_quantile_covariance(levels),
        intercepts=quantiles[1],
        active=active,
    )


def compute_mean_scores(errors: Floats, normalized_weights: Floats, model_df: float) -> Scores:
    """Return the estimating function of least squares."""
    intercept = normalized_weights @ errors
    centered = errors - intercept
    variance = normalized_weights @ centered**2 / (1 - model_df / len(errors))
    return Scores(
        value=centered[None],
        slope=np.ones((1, 1)),
        pattern_codes=np.arange(len(errors)),
        mean_slope=np.ones(1),
        covariance=np.array([[variance]]),
        intercepts=np.array([intercept]),
        active=np.ones((1, 1)),
    )
