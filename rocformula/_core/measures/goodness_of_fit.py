"""Goodness of fit of a model's conditional distributions, in its sample or in new rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from rocformula._core.basis import Term, describe_covariates
from rocformula._core.design.sample import NO_LIMITS
from rocformula._core.distributions.conditional import Conditional, compute_rank_bounds
from rocformula._core.distributions.normal import compute_normal_moments
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest, compute_wald_test
from rocformula._core.inference.model import MarkerModel
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats, Ints


def compute_rank_scores(marker: Conditional, points: Floats, sides: Floats) -> Floats:
    """Return each point's normal score, its centered square, and a cubic in its rank, shape (3, n).

    They measure the location, the scale and the skewness. Each is a mean over the point's ranks:
    those of the values that it ties with, of half a subject on either side, and of all that lies
    beyond it on the side, -1 or 1, on which it is censored.
    """
    above, at_or_above = (tail[:, 0] for tail in marker.sf(points[:, None]))
    low, high = ranks = compute_rank_bounds(
        np.where(sides > 0, 0, above), np.where(sides < 0, 1, at_or_above)
    )
    means, mean_squares = compute_normal_moments(*special.ndtri(ranks))
    # Legendre's cubic contrasts the center with the tails; Hermite's weights only the tails.
    squares = (2 * ranks - 1) ** 2
    integrals = squares * (5 * squares - 6) / 8
    return np.array([means, mean_squares - 1, (integrals[1] - integrals[0]) / (high - low)])


def get_censoring_sides(model: MarkerModel, rows: Ints) -> Floats:
    """Return the side on which each row's oriented marker is censored, or 0."""
    censoring = model.sample.censoring
    return np.zeros(len(rows)) if censoring is None else model.sign * censoring[rows].astype(float)


class ShapeTests(NamedTuple):
    """Tests of constant scale, constant skewness and the mean, named as in ``tests()``."""

    spread: ChiSquaredTest
    shape: ChiSquaredTest
    mean: ChiSquaredTest


def compute_shape_tests(model: MarkerModel, terms: Sequence[Term]) -> ShapeTests:
    """Test for residual trends in the subjects' normal scores, and in their powers.

    Each trend is first made orthogonal to the effect of an error in the fitted coefficients.
    """
    sample = model.sample
    scale_blocks, shape_blocks, mean_blocks, fitted_blocks = [], [], [], []
    scores = np.zeros((3, len(sample)))
    for position, code in enumerate(model.classes):
        rows = sample.get_class_design_rows(code)
        weights = sample.compute_normalized_weights(code)
        indices = sample.class_indices[code]
        marker = model.get_conditional(position, rows)
        points = model.sign * sample.marker[indices]
        sides = get_censoring_sides(model, indices)
        class_scores = compute_rank_scores(marker, points, sides)
        step = marker.robust_std[:, 0] * len(indices) ** -0.2
        shift = np.ones(len(indices))
        if marker.has_parametric_support:
            raised, lowered = (
                compute_rank_scores(marker, points + offset, sides) for offset in (step, -step)
            )
            slope, *others = (raised - lowered) @ weights
            # Under skewed errors a shift moves the higher powers too.
            class_scores[1:] -= np.outer(others, class_scores[0]) / max(slope, 1e-9)
            shift *= slope / step * _compute_uncensored_probability(marker)
        scores[:, indices] = class_scores - (class_scores @ weights)[:, None]
        exog = rows.exog[code]
        polynomials = []
        trend_columns = []
        mean_columns = [exog[:, :0]]
        for covariate in describe_covariates(exog, weights, terms):
            mean_columns.append(linear := covariate.compute_linear_basis(exog))
            if covariate.kind == "numeric":
                polynomials.append(covariate.compute_polynomial_basis(exog))
            elif covariate.kind in ("factor", "spline"):
                trend_columns.append(linear)
        trends = np.hstack([exog[:, :0], *(basis[:, :1] for basis in polynomials), *trend_columns])
        shape_blocks.append(trends := _center_columns(trends, weights))
        scale_blocks.append(_remove_modeled_scale(trends, rows.scale_exog, weights, polynomials))
        mean_columns += [basis[:, 1:3] for basis in polynomials]
        mean_blocks.append(_center_columns(np.hstack(mean_columns), weights))
        fitted_blocks.append(_center_columns(exog - exog[0], weights) * shift[:, None])
    return ShapeTests(
        _compute_score_test(model, scores[1], scale_blocks),
        _compute_score_test(model, scores[2], shape_blocks),
        _compute_score_test(model, scores[0], mean_blocks, fitted_blocks),
    )


def _compute_uncensored_probability(marker: Conditional) -> Floats:
    """Return each row's probability of lying within the detection limits."""
    if marker.detection_limits == NO_LIMITS:
        return np.ones(1)
    lower, upper = (
        np.full((1, 1), limit) for limit in np.clip(marker.detection_limits, -1e300, 1e300)
    )
    return (marker.sf(lower)[0] - marker.sf(upper)[1])[:, 0]


def _center_columns(columns: Floats, weights: Floats) -> Floats:
    return columns - weights @ columns


def _remove_modeled_scale(
    trends: Floats, scale_exog: Floats | None, weights: Floats, polynomials: list[Floats]
) -> Floats:
    """Return the trends in scale that are not in the span of any ``scale_exog``."""
    if scale_exog is None:
        return trends
    quadratics = (basis[:, 1:2] for basis in polynomials)
    trends = _center_columns(np.hstack([trends, *quadratics]), weights)
    return _residualize_columns(trends, _center_columns(scale_exog, weights), weights)


def _residualize_columns(columns: Floats, regressors: Floats, weights: Floats) -> Floats:
    """Return the residuals of ``columns`` on ``regressors``, omitting those near zero."""
    axes = regressors @ compute_varying_axes(regressors.T * weights @ regressors, 1e-10).T
    residuals = columns - axes @ (axes.T * weights @ columns)
    return residuals[:, weights @ residuals**2 > 0.05 * (weights @ columns**2)]


def _compute_score_test(
    model: MarkerModel, scores: Floats, blocks: list[Floats], fitted: list[Floats] | None = None
) -> ChiSquaredTest:
    """Test that each class's scores are uncorrelated with its block of columns."""
    sample = model.sample
    rows = np.concatenate([sample.class_indices[code] for code in model.classes])
    weights = np.concatenate(
        [
            sample.compute_normalized_weights(code) * sample.compute_effective_size(code)
            for code in model.classes
        ]
    )
    columns, scores = block_diag(*blocks), scores[rows]
    if fitted:
        columns = _residualize_columns(columns, np.vstack(fitted), weights)
    effects = columns.T * (weights * scores)
    if sample.is_iid_uncensored:
        code = sample.class_codes[rows]
        variances = np.bincount(code, scores**2) / (np.bincount(code) - 1)
        return compute_wald_test(effects.sum(axis=1), columns.T * variances[code] @ columns)
    effects = sample.sum_by_unit(effects, rows)
    return compute_wald_test(effects.sum(axis=1), effects @ effects.T)


def compute_crps(marker: Conditional, points: Floats, grid: Floats, widths: Floats) -> Floats:
    """Return the CRPS of each point: the squared error of ``sf``, summed over a grid's cells."""
    is_above = points[:, None] > grid + compute_rounding_noise(np.abs(grid))
    return (marker.sf(grid[None])[0] - is_above) ** 2 @ widths
