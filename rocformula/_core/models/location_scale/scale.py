"""Fitting a log-linear scale for each class, alternating with the fit of the mean."""

from dataclasses import replace

import numpy as np

from rocformula._core import solver
from rocformula._core.design.sample import Sample
from rocformula._core.models.location_scale.estimators import Estimator, build_bound_keywords
from rocformula._core.models.location_scale.mean import Coefficients, LinearMean, Mean
from rocformula._core.models.location_scale.residuals import standardize_limits
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_UPPER_LEVELS = np.array([0.75, 0.85, 0.95])
#: The levels of the error quantiles whose distances from the center determine the scale.
SCALE_LEVELS = np.concatenate([1 - _UPPER_LEVELS[::-1], _UPPER_LEVELS])
_N_ITERATIONS = 3
_MIN_RELATIVE_DISTANCE = 0.01  # as a multiple of the median distance from the center


def fit_with_scale(
    sample: Sample, mean: Mean, estimator: Estimator, slopes: Floats
) -> tuple[Coefficients, float]:
    """Refine ``slopes`` by fitting the centers, the scales, then the standardized marker's mean."""
    class_codes = sample.class_codes
    scale = np.ones(len(sample.marker))
    for _ in range(_N_ITERATIONS):
        fitted = mean.evaluate(slopes, sample.exog)
        resid = sample.marker - fitted
        centers = estimator.estimate_centers(
            sample, resid, scale, standardize_limits(sample, fitted)
        )
        if not np.isfinite(centers).all():
            raise SolverError(
                "scale= cannot be estimated: at least half of one class is at a detection limit at "
                "every covariate value. Remove scale=."
            )
        location = fitted + centers[class_codes]
        log_scale = np.array(
            [_fit_log_scale(sample, rows, location, scale) for rows in sample.class_indices]
        )
        coefficients = Coefficients(slopes, np.empty(0), centers, log_scale)
        scale = coefficients.compute_scale(sample.scale_exog, class_codes)

        # The mean is centered within each class, so that new slopes do not shift its location.
        class_locations = sample.compute_class_means(fitted) + centers
        offsets = class_locations[class_codes]
        standardized_sample, standardized_mean = _standardize_model(sample, mean, offsets, scale)
        bounds = standardize_limits(sample, offsets, scale)
        solution = estimator.solve(standardized_sample, standardized_mean, bounds, slopes)
        slopes = solution.slopes
    centers = class_locations - sample.compute_class_means(mean.evaluate(slopes, sample.exog))
    intercepts = solution.intercepts + centers[:, None]
    return Coefficients(slopes, intercepts, centers, log_scale), solution.objective


def _standardize_model(
    sample: Sample, mean: Mean, offsets: Floats, scale: Floats
) -> tuple[Sample, Mean]:
    """Return the model of ``(marker - offsets) / scale``, with its mean centered by class."""

    def standardize_columns(columns: Floats) -> Floats:
        return ((columns - sample.compute_class_means(columns)[sample.class_codes]).T / scale).T

    values = ((sample.marker - offsets) / scale)[:, None]
    if isinstance(mean, LinearMean):
        exog = np.asfortranarray(standardize_columns(sample.exog))
        return replace(sample, values=values, exog=exog), mean
    return replace(sample, values=values), replace(
        mean,
        function=lambda slopes, exog: standardize_columns(mean.evaluate(slopes, exog)),
        jacobian=lambda slopes, exog: standardize_columns(mean.compute_gradient(slopes, exog)),
    )


def _fit_log_scale(sample: Sample, rows: Ints, location: Floats, scale: Floats) -> Floats:
    """Regress the upper quantiles of the log distances above and below ``location``.

    Each row appears once for each side. The sides have separate intercepts, which allows skewness.
    """
    assert sample.scale_exog is not None
    stacked_rows = np.tile(rows, 2)
    is_upper = np.arange(len(stacked_rows)) < len(rows)
    signs = np.where(is_upper, 1.0, -1.0)
    distances = signs * (sample.marker - location)[stacked_rows]
    is_uncensored = ~np.isin(sample.marker[stacked_rows], sample.detection_limits)
    is_nonzero = np.abs(distances) > compute_rounding_noise(64 * np.abs(location).max())
    abs_errors = (np.abs(distances) / scale[stacked_rows])[is_uncensored & is_nonzero]
    if not abs_errors.size:
        raise SolverError(
            "scale= cannot be estimated: one class's residuals are all equal. Remove scale=."
        )
    # A row on the opposite side is floored, so it counts only as being below every quantile.
    floor = _MIN_RELATIVE_DISTANCE * scale[stacked_rows] * np.median(abs_errors)
    bounds = None
    is_used = np.ones(len(stacked_rows), dtype=bool)
    if sample.is_censored:
        limit_distances = np.subtract.outer(sample.detection_limits, location[stacked_rows])
        lower, upper = np.sort(signs * limit_distances, axis=0)
        is_used = upper > floor
        log_lower = np.where(lower > floor, np.log(np.maximum(lower, floor)), -np.inf)
        bounds = log_lower[is_used], np.log(upper[is_used])
    return solver.solve_linear(
        np.log(np.maximum(distances, floor))[is_used],
        np.asfortranarray(sample.scale_exog[stacked_rows[is_used]]),
        is_upper[is_used].astype(np.intp),
        _UPPER_LEVELS,
        weights=None if sample.weights is None else sample.weights[stacked_rows[is_used]],
        **build_bound_keywords(bounds),
    ).slopes
