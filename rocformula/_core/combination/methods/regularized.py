"""The default combination: ridge ordinal regression, refined on the smoothed criterion."""

import numpy as np
from scipy import special
lazy from scipy import optimize

from rocformula._core.combination.markers import (
    GROSS_OUTLIER_FENCE,
    OUTLIER_FENCE,
    Markers,
    clip_outliers,
)
from rocformula._core.combination.methods.ordinal import compute_trend_contrast, fit_averaged_ridge
from rocformula._core.combination.methods.smoothing import SmoothedCriterion
from rocformula._core.combination.methods.stepwise import fit_best_marker
from rocformula._core.combination.objective import Objective
from rocformula._core.design.sample import take_rows
from rocformula._core.linalg import normalize_rows
from rocformula._core.typing import Floats, Ints

# These were tuned by held-out HUM on public data sets, and checked on others.
_PENALTY_FACTOR = 0.7
_BANDWIDTH_FACTOR = 1.4
_SMALL_CLASS_SIZE = 25
# Past this squared step length the penalty is logarithmic, so a strong signal can outweigh it.
_PENALTY_SCALE = 0.12
_MAX_BEST_MARKER_WEIGHT = 0.5
_IMPROVEMENT_SCALE = 0.2


def fit_regularized(markers: Markers, objective: Objective) -> Floats:
    """Average two penalized ordinal fits, then take a penalized step on the smoothed criterion.

    One fit has larger prior variances for markers with a strong univariate trend. The other has
    equal ones and is robust to outliers. Neither prior suits every panel.
    """
    class_codes = objective.class_codes
    weights = objective.likelihood_weights
    # One data-entry error would otherwise dominate its marker's variance.
    values, inliers = clip_outliers(markers.values, [GROSS_OUTLIER_FENCE, OUTLIER_FENCE])
    center, scale = _standardize_in_place(values, weights)
    _, inlier_scale = _standardize_in_place(inliers, weights)
    fits = (
        _fit_adaptive_ridge(values, class_codes, weights),
        fit_averaged_ridge(inliers, class_codes, weights) * scale / inlier_scale,
    )
    anchor = np.sum([slopes / ((values @ slopes).std() + 1e-6) for slopes in fits], axis=0)
    best_marker = fit_best_marker(markers, objective)
    if (values @ anchor).std() < 1e-3:  # no marker has a trend over the classes
        anchor = best_marker
    points = (markers.values - center) / inlier_scale
    inlier_anchor = anchor * inlier_scale / scale
    coefficients = _maximize_penalized(inlier_anchor, points, inliers, objective) / inlier_scale
    coefficients /= (values @ (coefficients * scale)).std() + 1e-12
    best_marker_weight = _compute_best_marker_weight(coefficients, best_marker, markers, objective)
    return coefficients + best_marker_weight * best_marker / scale


def _compute_harmonic_class_size(objective: Objective) -> float:
    return float(1 / np.mean(1 / objective.effective_sizes))


def _standardize_in_place(columns: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Standardize ``columns``, and return their original means and standard deviations."""
    center = np.average(columns, axis=0, weights=weights)
    columns -= center
    weighted = columns if weights is None else columns * (weights / weights.mean())[:, None]
    scale = np.sqrt(np.einsum("ij,ij->j", columns, weighted) / len(columns))
    scale[scale == 0] = 1
    columns /= scale
    return center, scale


def _fit_adaptive_ridge(values: Floats, class_codes: Ints, weights: Floats | None) -> Floats:
    """Fit with prior variances that grow with each marker's squared correlation with the class."""
    effective_size = len(class_codes) if weights is None else weights.sum()
    correlations = compute_trend_contrast(class_codes, weights) @ values
    prior_stds = np.sqrt(correlations**2 + 1 / effective_size)
    return prior_stds * fit_averaged_ridge(values * prior_stds, class_codes, weights)


def _compute_covariance(values: Floats, weights: Floats | None) -> Floats:
    """Return the covariance matrix of the columns, for row ``weights`` with mean 1."""
    centered = values - np.average(values, axis=0, weights=weights)
    if weights is not None:
        centered = centered * np.sqrt(weights)[:, None]
    return centered.T @ centered / len(centered)


def _maximize_penalized(
    anchor: Floats, points: Floats, inliers: Floats, objective: Objective
) -> Floats:
    """Maximize the smoothed criterion minus a penalty on the distance from ``anchor``.

    The penalty is proportional to markers per subject, so a small or wide sample stays near the
    anchor. The AUCs of nonadjacent classes reduce a small sample's variance. Both terms vanish
    as the sample grows, so the fit converges to the criterion's maximizer.
    """
    class_size = _compute_harmonic_class_size(objective)
    penalty = _PENALTY_FACTOR * len(anchor) / class_size
    bandwidth = _BANDWIDTH_FACTOR * class_size**-0.2

    class_covariances = (
        _compute_covariance(inliers[rows], take_rows(objective.weights, rows))
        for rows in objective.class_indices
    )
    covariance = sum(class_covariances) / objective.n_classes + 1e-6 * np.eye(len(anchor))
    # Shrinking the metric toward its diagonal penalizes contrasts of highly correlated markers.
    cholesky_factor = np.linalg.cholesky(0.3 * covariance + 0.7 * np.diag(np.diag(covariance)))
    whitener = np.linalg.inv(cholesky_factor).T
    start = anchor @ cholesky_factor / np.sqrt(anchor @ covariance @ anchor)
    nonadjacent_weight = 2 / (1 + class_size / _SMALL_CLASS_SIZE)
    criterion = SmoothedCriterion(points @ whitener, objective, nonadjacent_weight)

    def compute_loss(step: Floats) -> tuple[float, Floats]:
        value, gradient = criterion((start + step) / bandwidth)
        log_argument = 1 + step @ step / _PENALTY_SCALE
        return (
            float(penalty * _PENALTY_SCALE * np.log(log_argument) - value),
            2 * penalty * step / log_argument - gradient / bandwidth,
        )

    result = optimize.minimize(
        compute_loss,
        np.zeros(len(anchor)),
        jac=True,
        method="L-BFGS-B",
        options={"maxfun": 15, "gtol": 3e-4},
    )
    return whitener @ (start + result.x)


def _compute_best_marker_weight(
    coefficients: Floats, best_marker: Floats, markers: Markers, objective: Objective
) -> float:
    """Return a weight for the best marker that decays with the combination's gain over it."""
    values = objective.evaluate_coefficients(
        np.array([normalize_rows(coefficients), best_marker]), markers.values.T, markers.noise
    )
    combined_probit, single_probit = special.ndtri(np.clip(values, 1e-12, 0.995))
    gain = max(combined_probit - single_probit, 0)
    improvement = gain * _compute_harmonic_class_size(objective) / len(coefficients)
    return float(_MAX_BEST_MARKER_WEIGHT * np.exp(-improvement / _IMPROVEMENT_SCALE))
