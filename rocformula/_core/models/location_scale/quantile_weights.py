"""The weights of the check losses that minimize the variance of the slopes.

With weights w, that variance is proportional to ``w @ covariance @ w / (w @ densities) ** 2``,
where ``densities`` are the errors' at the quantiles, and ``covariance`` is that of the indicators
of lying below them. A class's scale enters through its densities, so it also weights the classes.
"""

import numpy as np
from scipy import special
lazy from scipy import optimize

from rocformula._core.distributions.errors import EmpiricalDistribution
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.models.location_scale.residuals import Residuals
from rocformula._core.models.location_scale.scale import SCALE_LEVELS
from rocformula._core.models.location_scale.scores import compute_quantile_scores
from rocformula._core.typing import Floats

_RANK_TOLERANCE = 1e-10
_RIDGE = 1e-10  # the covariance is singular if the levels include those of the scale
_MIN_TAIL_ROWS = 5  # a more extreme sample quantile is far from its asymptotic distribution
_MAX_SPACINGS = 20
_MIN_ROWS_PER_SPACING = 4
_MIN_SPACINGS = 4
_MIN_SQUARED_Z = 3.0  # a shape coefficient with a smaller squared z statistic is set to 0
_EQUAL_WEIGHT_ROWS = 20  # a class of this size gets the average of optimal and equal weights


def estimate_optimal_weights(pilot: Residuals, levels: Floats) -> Floats:
    """Return nonnegative weights of shape (M, K) with mean 1, from a fit with equal weights."""
    sample = pilot.sample
    all_levels = np.append(levels, SCALE_LEVELS) if pilot.has_scale_model else levels
    weights = np.zeros((sample.n_classes, len(levels)))
    for code in range(sample.n_classes):
        distribution = pilot.get_residual_distribution(code)
        size = sample.compute_effective_size(code)
        scores = compute_quantile_scores(
            distribution, all_levels, pilot.get_class_bounds(code), pilot.error_intercepts[code]
        )
        # A row is informative only at the quantiles that lie inside its detection limits.
        overlap = scores.active @ scores.active.T / scores.active.shape[1]
        is_used = overlap.diagonal()[: len(levels)] > 0
        if len(distribution.values) == 1 or not is_used.any():  # there is no density
            return np.ones_like(weights)
        densities = _estimate_densities(distribution, all_levels, size) * overlap.diagonal()
        loadings = np.eye(len(levels), len(all_levels))
        if pilot.has_scale_model:
            loadings[:, len(levels) :] = _compute_scale_loadings(
                pilot, code, densities * scores.intercepts
            )
        loadings = loadings[is_used]
        covariance = loadings @ (scores.covariance * overlap) @ loadings.T
        tail_sizes = size * np.minimum(levels, 1 - levels)[is_used]
        is_regular = tail_sizes >= min(_MIN_TAIL_ROWS, tail_sizes.max()) - 1e-9
        optimal = np.zeros(len(loadings))
        optimal[is_regular] = _minimize_variance(
            covariance[np.ix_(is_regular, is_regular)], loadings[is_regular] @ densities
        )
        equal = abs((loadings @ densities).sum()) / covariance.sum()
        weights[code, is_used] = optimal + (equal - optimal) / (1 + size / _EQUAL_WEIGHT_ROWS)
    return weights / weights.mean()


def _compute_scale_loadings(pilot: Residuals, class_code: int, scale_effects: Floats) -> Floats:
    """Return how each quantile's score inherits the scores of an estimated scale, shape (K, 6).

    ``scale_effects`` are all the scores' derivatives in the log scale. They matter in proportion
    to the R-squared of the mean's covariates on those of the scale.
    """
    assert pilot.sample.scale_exog is not None
    rows = pilot.sample.class_indices[class_code]
    scale_columns = pilot.sample.scale_exog[rows].T
    mean_basis, scale_basis = (
        compute_varying_axes(columns @ columns.T, _RANK_TOLERANCE) @ columns
        for columns in (
            pilot.compute_centered_gradient(class_code, rows),
            scale_columns - scale_columns.mean(axis=1, keepdims=True),
        )
    )
    r_squared = np.square(mean_basis @ scale_basis.T).sum() / max(len(mean_basis), 1)
    signs = np.sign(SCALE_LEVELS - 0.5)
    quantile_effects, level_effects = np.split(scale_effects, [-len(signs)])
    return -r_squared * np.outer(quantile_effects, signs) / max(signs @ level_effects, 1e-100)


def _estimate_densities(distribution: EmpiricalDistribution, levels: Floats, size: float) -> Floats:
    """Return the density at each quantile, from a regression of the log spacings of quantiles.

    The log derivative of the quantile in its normal score z is modeled as a quadratic in z. It is
    constant for normal errors, and linear for lognormal ones.
    """
    n_spacings = int(np.clip(size / _MIN_ROWS_PER_SPACING, _MIN_SPACINGS, _MAX_SPACINGS))
    margin = np.clip(min(levels[0], 1 - levels[-1]) / 2, min(2 / size, 0.05), 0.05)
    grid = np.linspace(margin, 1 - margin, n_spacings + 1)
    grid = np.interp(grid, [0, 1], distribution.resolved_levels)
    grid_scores = special.ndtri(grid)
    spacings = np.diff(distribution.smoothed.isf(1 - grid))
    log_derivatives = np.log(np.maximum(spacings, 1e-9 * spacings.sum()) / np.diff(grid_scores))
    midpoints = (grid_scores[1:] + grid_scores[:-1]) / 2
    basis, triangle = np.linalg.qr(np.vander(midpoints, 3, increasing=True))
    coefficients = log_derivatives @ basis
    # A spacing of m rows has a log with variance 1 / m, as does each orthonormal coefficient.
    variance = 1 / (size * (grid[1] - grid[0]))
    squares = np.maximum(coefficients[1:] ** 2, _MIN_SQUARED_Z * variance)
    coefficients[1:] *= 1 - _MIN_SQUARED_Z * variance / squares
    z = special.ndtri(levels)
    powers = np.vander(z.clip(grid_scores[0], grid_scores[-1]), 3, increasing=True)
    return np.exp(-(z**2) / 2 - powers @ np.linalg.solve(triangle, coefficients))


def _minimize_variance(covariance: Floats, densities: Floats) -> Floats:
    """Minimize ``w @ covariance @ w / 2 - w @ densities``; w >= 0 keeps the loss convex."""
    root = np.linalg.cholesky(covariance + _RIDGE * np.eye(len(covariance)))
    scale = np.abs(densities).max()
    return scale * optimize.nnls(root.T, np.linalg.solve(root, densities / scale))[0]
