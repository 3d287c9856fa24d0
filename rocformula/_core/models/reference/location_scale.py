"""A continuous marker's shifted logarithm, and the linear location and log scale of that."""

from typing import NamedTuple

import numpy as np
from scipy import special

from rocformula._core.models.reference.least_squares import LeastSquares
from rocformula._core.typing import Bools, Floats

# A shifted logarithm has its pole `tail_distance / curvature` from the median.
_CURVATURES = 0.1, 0.25, 0.45, 0.6, 0.72, 0.82, 0.9, 0.95, 0.98
_MIN_SKEWNESS_Z = 2.0
_MIN_DEVIANCE = 8.0
_HETEROSCEDASTICITY_ALPHA = 0.01
_OUTLIER_DISTANCE = 5.0  # times the range between the outer deciles, beyond them
_N_SCORING_STEPS, _MAX_LOG_RATIO = 8, 3.0
_MIN_JARQUE_BERA, _N_ROBUST_STEPS, _MIN_LOSS_CURVATURE = 9.2, 5, 0.2
_NEGLIGIBLE = 1e-7


class LocationScale(NamedTuple):
    """The fields of `Adjustment` that have these names."""

    center: Floats
    tail_distance: Floats
    curvature: Floats
    location: Floats
    log_scale: Floats
    noise: Floats
    loss_scale: Floats


def compute_scales(design: Floats, log_scale: Floats) -> Floats:
    """Return each row's scale, with its ratio to the typical one bounded."""
    ratios = (design[:, 1:] @ log_scale[1:]).clip(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    return np.exp(log_scale[0] + ratios)


def apply_shifted_log(centered: Floats, tail_distance: Floats, curvature: Floats) -> Floats:
    """Apply the h of `Adjustment`, in place."""
    if (is_log := curvature > 0).any():
        tail_distance, curvature = tail_distance[is_log], curvature[is_log]
        scaled = centered[:, is_log] / tail_distance
        inner = np.maximum(scaled, -1)
        centered[:, is_log] = tail_distance * (
            np.log1p(curvature * inner) / curvature + (scaled - inner) / (1 - curvature)
        )
    return centered


def clip_outliers(values: Floats) -> tuple[Floats, Floats]:
    """Return the values with outliers winsorized and the median for NaN, and the medians."""
    is_missing = np.isnan(values)
    ranks = np.outer([0.1, 0.25, 0.5, 0.75, 0.9], len(values) - 1 - is_missing.sum(axis=0))
    ordered = np.sort(values, axis=0)
    ends = (np.take_along_axis(ordered, f(ranks).astype(int), 0) for f in (np.floor, np.ceil))
    low, first, median, third, high = np.nan_to_num(np.mean(list(ends), axis=0))
    # A marker that is mostly one value has its information in the tail, and is not clipped.
    width = np.where(third > first, _OUTLIER_DISTANCE * (high - low), np.inf)
    return np.where(is_missing, median, values.clip(low - width, high + width)), median


def fit_location_scale(values: Floats, design: Floats, weights: Floats | None) -> LocationScale:
    """Fit each column of ``values`` where it is not NaN."""
    fit = LeastSquares.from_values(values, design, weights)
    scaled, center = clip_outliers(values)
    scaled -= center
    width = np.abs(scaled).max(axis=0)
    width[width == 0] = 1
    scaled /= width  # which keeps powers in range
    tail_distance, curvature = _select_shifted_log(scaled, np.isnan(values), fit)
    location = fit.solve(apply_shifted_log(scaled, tail_distance, curvature))
    residuals = scaled - design @ location
    loss_scale = _select_loss_scale(residuals, fit)
    if (is_robust := loss_scale > 0).any():
        selected = residuals[:, is_robust]
        for _ in range(_N_ROBUST_STEPS):
            step = fit[is_robust].solve(
                compute_robust_residuals(selected, loss_scale[is_robust], fit[is_robust])
            )
            location[:, is_robust] += step
            selected -= design @ step
        residuals[:, is_robust] = selected
    log_scale = _fit_scale(residuals, fit)
    log_scale[0] += np.log(width)
    return LocationScale(
        center,
        tail_distance * width,
        curvature,
        location * width,
        log_scale,
        _NEGLIGIBLE * width,
        loss_scale * width,
    )


def _select_loss_scale(residuals: Floats, fit: LeastSquares) -> Floats:
    """Return the scale of a robust loss for skewed or heavy-tailed residuals, and otherwise 0."""
    squares = residuals * residuals
    variance = fit.compute_mean(squares) + _NEGLIGIBLE**2
    skewness = fit.compute_mean(squares * residuals) / variance**1.5
    excess_kurtosis = np.maximum(fit.compute_mean(squares * squares) / variance**2 - 3, 0)
    jarque_bera = fit.effective_size * (skewness**2 + excess_kurtosis**2 / 4) / 6
    return fit.compute_mean(np.abs(residuals)) * (jarque_bera > _MIN_JARQUE_BERA)


def compute_robust_residuals(residuals: Floats, loss_scale: Floats, fit: LeastSquares) -> Floats:
    """Return the values whose least-squares fit is a Newton step for the log-cosh loss."""
    scores = np.tanh(residuals / loss_scale)
    return loss_scale * scores / np.maximum(1 - fit.compute_mean(scores**2), _MIN_LOSS_CURVATURE)


def _select_shifted_log(
    centered: Floats, is_missing: Bools, fit: LeastSquares
) -> tuple[Floats, Floats]:
    """Return the most likely shifted log of a skewed marker, if the covariates act on that scale.

    Where they add to a skewed error, a logarithm would make the marker more normal, but its scale
    less constant and the covariates less informative.
    """
    residuals = fit.compute_residuals(centered)
    squares = residuals * residuals
    variance = fit.compute_mean(squares) + _NEGLIGIBLE**2
    skew = fit.compute_mean(squares * residuals) / variance**1.5 * np.sqrt(fit.effective_size / 6)
    tail_distance = -np.where(skew > 0, centered.min(axis=0), centered.max(axis=0))
    is_skewed = (np.abs(skew) > _MIN_SKEWNESS_Z) & (np.abs(tail_distance) > _NEGLIGIBLE)
    curvature = np.zeros(len(tail_distance))
    if is_skewed.any():
        fit = fit[is_skewed]
        scaled = centered[:, is_skewed] / tail_distance[is_skewed]
        deviances = []
        raw_variance = variance[is_skewed] / tail_distance[is_skewed] ** 2
        for candidate in _CURVATURES:
            logs = np.log1p(candidate * scaled)
            log_variance = (
                fit.compute_mean(fit.compute_residuals(logs) ** 2) / candidate**2 + _NEGLIGIBLE**2
            )
            deviances.append(
                fit.effective_size
                * (np.log(raw_variance / log_variance) - 2 * fit.compute_mean(logs))
            )
        best = np.take(_CURVATURES, np.argmax(deviances, axis=0))
        logs, is_absent = np.log1p(best * scaled) / best, is_missing[:, is_skewed]
        before, after = fit.compute_residuals(scaled), fit.compute_residuals(logs)
        information = _estimate_entropy(logs, is_absent) - _estimate_entropy(after, is_absent)
        information -= _estimate_entropy(scaled, is_absent) - _estimate_entropy(before, is_absent)
        is_better = (
            fit.compute_glejser_statistic(after) < fit.compute_glejser_statistic(before)
        ) & (fit.effective_size * information > 1)
        curvature[is_skewed] = best * (is_better & (np.max(deviances, axis=0) > _MIN_DEVIANCE))
    return tail_distance, curvature


def _estimate_entropy(values: Floats, is_missing: Bools) -> Floats:
    """Estimate each column's entropy from its spacings, up to a constant for its size."""
    ordered = np.sort(np.where(is_missing, np.nan, values), axis=0)
    counts = (~is_missing).sum(axis=0)
    ends = np.arange(len(values))[:, None] + np.maximum(np.sqrt(counts) // 2, 1).astype(int)
    spacings = np.take_along_axis(ordered, np.minimum(ends, len(values) - 1), axis=0) - ordered
    return np.log(spacings + _NEGLIGIBLE).mean(axis=0, where=ends < counts)


def _fit_scale(residuals: Floats, fit: LeastSquares) -> Floats:
    """Return a constant log scale, or a linear one under significant heteroscedasticity."""
    log_scale = np.zeros((fit.design.shape[1], residuals.shape[1]))
    deviation = np.sqrt(fit.compute_mean(residuals**2))
    has_variance = deviation > _NEGLIGIBLE
    log_scale[0] = np.log(np.where(has_variance, deviation, 1))
    is_heteroscedastic = has_variance & (
        fit.compute_glejser_statistic(residuals)
        > special.chdtri(len(log_scale) - 1, _HETEROSCEDASTICITY_ALPHA)
    )
    if is_heteroscedastic.any():
        fit = fit[is_heteroscedastic]
        sizes = np.abs(residuals[:, is_heteroscedastic])
        selected = log_scale[:, is_heteroscedastic]
        for _ in range(_N_SCORING_STEPS):
            selected += fit.solve(sizes / compute_scales(fit.design, selected) - 1).clip(-1, 1)
        selected[0] += (
            np.log(fit.compute_mean((sizes / compute_scales(fit.design, selected)) ** 2)) / 2
        )
        log_scale[:, is_heteroscedastic] = selected
    return log_scale
