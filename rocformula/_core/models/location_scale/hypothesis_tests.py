"""Tests of a fit's assumptions, and of whether accuracy depends on the covariates."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
lazy from scipy import sparse

from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest, compute_wald_test
from rocformula._core.linalg import compute_row_products, compute_varying_axes
from rocformula._core.models.location_scale.fit import LocationScaleFit
from rocformula._core.models.location_scale.scores import compute_quantile_scores
from rocformula._core.sparse import Matrix, center_on_class_medians, compute_gram
from rocformula._core.typing import Floats

# Quantile levels in three regions: the lower tail, the center and the upper tail.
_REGION_LEVELS = np.array([[0.08, 0.15, 0.25], [0.4, 0.5, 0.6], [0.75, 0.85, 0.92]])
_LEVELS_PER_REGION = _REGION_LEVELS.shape[1]
_RANK_TOLERANCE = 1e-10
_MIN_COLUMN_DENSITY = 0.05


def _center_rows(matrix: Floats) -> Floats:
    """Center each row, and zero those that vary by numerical error only."""
    centered = matrix - matrix.mean(axis=1, keepdims=True)
    magnitude = np.abs(matrix).max(axis=1, keepdims=True)
    return centered * (np.abs(centered).max(axis=1, keepdims=True) > 1e-13 * magnitude)


def _compute_orthonormal_basis(matrix: Floats) -> Floats:
    """Return orthonormal rows that span the centered rows of ``matrix``."""
    centered = _center_rows(matrix)
    return compute_varying_axes(centered @ centered.T, _RANK_TOLERANCE) @ centered


def _sum_by_region(values: Floats) -> Floats:
    return values.reshape(*_REGION_LEVELS.shape, *values.shape[1:]).sum(axis=1)


def _select_test_covariates(fit: LocationScaleFit, class_index: int) -> Floats:
    """Return a class's gradient, shape (q, rows); of a sparse one, only the fuller columns."""
    rows = fit.sample.class_indices[class_index]
    if not sparse.issparse(fit.gradient):
        return fit.compute_centered_gradient(class_index, rows)
    gradient: Matrix = fit.gradient[rows]
    is_full = gradient.count_nonzero(axis=0) >= _MIN_COLUMN_DENSITY * len(rows)
    return gradient[:, is_full].toarray().T


def compute_quantile_slope_test(fit: LocationScaleFit, scale_only: bool) -> ChiSquaredTest:
    """Return a rank-score test that the slopes are equal in the errors' tails and center.

    With ``scale_only`` it contrasts the two tails; otherwise all three regions, except for the
    contrast that a scale model has already fitted. Each contrast is zero for a common shift, so
    the estimation error of the slopes does not affect it.
    """
    sample = fit.sample
    terms = []
    for class_index, rows in enumerate(sample.class_indices):
        scores = compute_quantile_scores(
            fit.get_residual_distribution(class_index),
            _REGION_LEVELS.ravel(),
            fit.get_class_bounds(class_index),
        )
        active = np.broadcast_to(scores.active, (_REGION_LEVELS.size, len(rows)))
        densities = _sum_by_region(active * scores.mean_slope[:, None])
        weights = sample.compute_normalized_weights(class_index) * (densities > 0).all(axis=0)
        if np.count_nonzero(weights) < _REGION_LEVELS.size:
            continue
        # Dividing by the density converts a region's scores into a shift of its quantiles.
        densities = np.repeat(np.maximum(densities, 1e-300), _LEVELS_PER_REGION, axis=0)
        shift_weights = active * weights / densities
        if sample.scale_exog is None:
            contrasts = np.array([[-1.0, 0, 1], [1, -2, 1]][: 1 if scale_only else 2])
            covariates = _select_test_covariates(fit, class_index)
        else:
            weighted_quantiles = _sum_by_region(scores.intercepts * scores.mean_slope)
            region_quantiles = weighted_quantiles / _sum_by_region(scores.mean_slope)
            contrasts = np.cross(np.ones(3), region_quantiles)[None]
            covariates = np.vstack([fit.gradient[rows].T, sample.scale_exog[rows].T])
        basis = _compute_orthonormal_basis(covariates)
        basis_means = basis @ shift_weights.T / np.maximum(shift_weights.sum(axis=1), 1e-300)
        shifts = shift_weights * scores.value[:, scores.pattern_codes]
        for contrast in np.repeat(contrasts, _LEVELS_PER_REGION, axis=1):
            term = np.zeros((len(basis), len(sample.marker)))
            term[:, rows] = basis * (contrast @ shifts) - (basis_means * contrast) @ shifts
            terms.append(term)
    if not terms:
        return ChiSquaredTest(0.0, 0)
    cluster_totals = sample.sum_by_unit(np.vstack(terms))
    return compute_wald_test(cluster_totals.sum(axis=1), cluster_totals @ cluster_totals.T)


def compute_constant_accuracy_test(
    fit: LocationScaleFit, classes: Sequence[int], at: DesignRows, covariance: Floats
) -> ChiSquaredTest:
    """Test that the ROC curves between ``classes`` are the same at every row of ``at``.

    That holds if each class's standardized distance from the first, and the ratio of their scales,
    are constant. ``covariance`` is that of the regression parameters.
    """
    reference, *others = classes
    restrictions, jacobians = zip(
        *(_linearize_constant_accuracy(fit, at, reference, other) for other in others)
    )
    jacobian = np.vstack(jacobians)
    return compute_wald_test(np.concatenate(restrictions), jacobian @ covariance @ jacobian.T)


def _compute_row_space(matrix: Matrix) -> Floats:
    """Return a basis of the differences between the rows of a sparse ``matrix``."""
    centered, _ = center_on_class_medians(matrix, np.zeros(matrix.shape[0], dtype=np.intp))
    columns = np.flatnonzero(centered.count_nonzero(axis=0))
    sums = centered[:, columns].sum(axis=0)
    gram = compute_gram(centered[:, columns]) - np.outer(sums, sums) / matrix.shape[0]
    axes = compute_varying_axes(gram, _RANK_TOLERANCE)
    basis = np.zeros((len(axes), matrix.shape[1]))
    basis[:, columns] = axes @ gram
    return basis


def _linearize_constant_accuracy(
    fit: LocationScaleFit, at: DesignRows, control_class: int, case_class: int
) -> tuple[Floats, Floats]:
    """Return restrictions that are 0 if the ROC curve is constant, and their Jacobian."""
    slopes, log_scale = fit.coefficients.slopes, fit.coefficients.log_scale
    control_exog, case_exog = at.exog[control_class], at.exog[case_class]
    distance = fit.compute_location(case_exog, case_class) - fit.compute_location(
        control_exog, control_class
    )
    control_gradient = fit.mean.compute_gradient(slopes, control_exog).T
    case_gradient = fit.mean.compute_gradient(slopes, case_exog).T
    gradient = case_gradient - control_gradient
    if sparse.issparse(gradient):
        jacobian = _compute_row_space(gradient.T.tocsr())
        return jacobian @ slopes, jacobian
    # Numerical derivatives of a term common to both classes differ by rounding only.
    gradient[np.ptp(gradient, axis=1) <= 1e-7 * np.ptp(control_gradient, axis=1)] = 0
    if at.scale_exog is None:
        basis = _compute_orthonormal_basis(gradient)
        return basis @ (distance - distance.mean()), basis @ _center_rows(gradient).T

    scale_columns = at.scale_exog.T
    is_control, is_case = np.eye(len(log_scale))[[control_class, case_class]]
    contrast = is_case - is_control
    control_scale = fit.coefficients.compute_scale(at.scale_exog, control_class)
    basis = _compute_orthonormal_basis(np.vstack([gradient, scale_columns])) / control_scale
    centered_case = case_gradient.T - fit.mean_gradient[case_class]
    centered_control = control_gradient.T - fit.mean_gradient[control_class]
    # The Jacobians' columns are the slopes, the centers and the log-scale slopes.
    distance_jacobian = [
        basis @ (centered_case - centered_control),
        np.outer(basis.sum(axis=1), contrast),
        np.kron(is_control, -basis @ (scale_columns * distance).T),
    ]
    ratio_jacobian = [
        np.zeros((len(scale_columns), len(slopes) + len(contrast))),
        np.kron(contrast, np.eye(len(scale_columns))),
    ]
    restrictions = np.concatenate([basis @ distance, contrast @ log_scale])
    return restrictions, np.block([distance_jacobian, ratio_jacobian])


def compute_distance_statistic(
    fit: LocationScaleFit,
    classes: Sequence[int],
    first: DesignRows,
    second: DesignRows,
    covariance: Floats,
) -> Floats | None:
    """Return |t| for equal class distances at ``first`` and ``second``, shape (m, 1).

    For two classes without a scale model or censoring, this tests that the two curves are equal.
    In any other model it does not, and the result is None.
    """
    if fit.has_scale_model or fit.sample.is_censored or len(classes) > 2:
        return None
    control_class, case_class = classes

    def compute_contrast(function: Callable[[Floats, Floats], Floats]) -> Floats:
        evaluate = partial(function, fit.coefficients.slopes)
        first_distance, second_distance = (
            evaluate(at.exog[case_class]) - evaluate(at.exog[control_class])
            for at in (first, second)
        )
        return first_distance - second_distance

    gradient = compute_contrast(fit.mean.compute_gradient)
    variance = compute_row_products(gradient @ covariance, gradient)
    std_err = np.sqrt(np.maximum(variance, 1e-100))
    return (np.abs(compute_contrast(fit.mean.evaluate)) / std_err)[:, None]
