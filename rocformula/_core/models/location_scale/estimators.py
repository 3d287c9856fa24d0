"""The estimators of the mean function: composite quantile regression and least squares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import optimize, sparse

from rocformula._core import solver
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.linalg import compute_whitener
from rocformula._core.models.location_scale.mean import LinearMean, Mean, NonlinearMean
from rocformula._core.models.location_scale.residuals import Bounds, Residuals
from rocformula._core.models.location_scale.scores import (
    Scores,
    compute_mean_scores,
    compute_quantile_scores,
)
from rocformula._core.models.projection import Projection
from rocformula._core.sparse import compress_if_sparse
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_N_EXTRA_STARTS = 7
_MEDIAN = np.array([0.5])
_QL_TOLERANCE = 1e-12
_MAX_QL_ITERATIONS = 500
_MAX_SCREENING_ROWS = 1000  # per class
_MAX_SCREENING_EVALUATIONS = 15

type _SlopeFunction = Callable[[Floats], Floats]


class Solution(NamedTuple):
    """The slopes, each class's intercepts, and the minimized loss."""

    slopes: Floats
    intercepts: Floats
    objective: float


def generate_starting_points(mean: NonlinearMean) -> Floats:
    """Return ``mean.start``, then a fixed set of rescaled and sign-flipped copies of it."""
    rng = np.random.default_rng(0)
    shape = (_N_EXTRA_STARTS, len(mean.start))
    factors = rng.lognormal(size=shape) * rng.choice([1, 1, -1], size=shape)
    return np.vstack([mean.start, mean.start * factors])


def build_bound_keywords(bounds: Bounds) -> dict[str, Any]:
    """Return the solver's ``lower`` and ``upper`` keywords, where finite for at least one row."""
    named_bounds = zip(("lower", "upper"), bounds or (), strict=False)
    return {name: bound for name, bound in named_bounds if np.isfinite(bound).any()}


@dataclass(frozen=True)
class CompositeQuantile:
    """Minimizes the check losses at ``quantiles``; a class's center is its median.

    ``quantile_weights`` has a row for each class, and multiplies the losses.
    """

    quantiles: Floats
    quantile_weights: Floats | None = None

    @property
    def n_intercepts(self) -> int:
        """The number of intercepts of each class."""
        return len(self.quantiles)

    @property
    def center_equation(self) -> int:
        """The index of the score whose intercept is zero in a scale model."""
        return len(self.quantiles)

    def solve(self, sample: Sample, mean: Mean, bounds: Bounds, start: Floats | None) -> Solution:
        """Fit the mean. If ``start`` is given, it is the only starting point."""
        options = {"weights": sample.weights, **build_bound_keywords(bounds)}
        options["quantile_weights"] = self.quantile_weights
        marker = sample.marker
        class_codes = sample.class_codes
        if isinstance(mean, LinearMean):
            result = solver.solve_linear(
                marker, sample.exog, class_codes, self.quantiles, start=start, **options
            )
        else:

            def bind_rows(rows: Ints | slice) -> tuple[_SlopeFunction, _SlopeFunction]:
                exog = np.asfortranarray(sample.exog[rows])
                return partial(mean.evaluate, exog=exog), partial(mean.compute_gradient, exog=exog)

            if start is None:
                options["restrict"] = bind_rows
            starts = generate_starting_points(mean) if start is None else start[None]
            function, jacobian = bind_rows(slice(None))
            result = solver.solve_nonlinear(
                marker, function, jacobian, starts, class_codes, self.quantiles, **options
            )
        return Solution(result.slopes, result.intercepts, result.objective)

    def estimate_centers(
        self, sample: Sample, resid: Floats, scale: Floats, bounds: Bounds
    ) -> Floats:
        """Return each class's median residual."""
        empty_design = np.empty((len(resid), 0))
        options = {"weights": sample.weights, **build_bound_keywords(bounds)}
        result = solver.solve_linear(resid, empty_design, sample.class_codes, _MEDIAN, **options)
        return result.intercepts[:, 0]

    def compute_scores(
        self, fit: Residuals, class_index: int, scale_levels: Floats | None
    ) -> Scores:
        """Return the scores of the quantiles, then any of the median and the scale."""
        levels = self.quantiles
        if scale_levels is not None:
            levels = np.concatenate([levels, _MEDIAN, scale_levels])
        n_pooled = None
        if self.quantile_weights is not None and np.ptp(self.quantile_weights[class_index]):
            weights = self.quantile_weights[class_index]
            # Weights that concentrate on few levels need a wider window for the density.
            n_pooled = weights.sum() / weights.max() / 2
        return compute_quantile_scores(
            fit.get_residual_distribution(class_index),
            levels,
            fit.get_class_bounds(class_index),
            fit.error_intercepts[class_index],
            n_pooled,
        )

    def compute_equation_weights(self, class_scores: Sequence[Scores]) -> Floats:
        """Return each class's weights of the scores in the slopes' estimating equations."""
        if self.quantile_weights is None:
            return np.ones((len(class_scores), self.n_intercepts))
        return self.quantile_weights


@dataclass(frozen=True)
class LeastSquares:
    """Minimizes squared residuals; quasi-likelihood weights classes by inverse variance."""

    is_quasi_likelihood: bool

    quantile_weights = None
    n_intercepts = 1
    center_equation = 0

    def solve(self, sample: Sample, mean: Mean, bounds: Bounds, start: Floats | None) -> Solution:
        """Fit the mean. If ``start`` is given, it is the only starting point."""
        starts = None if start is None else start[None]
        if isinstance(mean, NonlinearMean) and start is None:
            starts = generate_starting_points(mean)
        weights = sample.design.row_weights
        precisions = np.ones(sample.n_classes)
        for _ in range(_MAX_QL_ITERATIONS):
            row_weights = weights * precisions[sample.class_codes]
            slopes = _solve_least_squares(sample, mean, row_weights, starts)
            resid = sample.marker - mean.evaluate(slopes, sample.exog)
            intercepts = sample.compute_class_means(resid)
            squares = (resid - intercepts[sample.class_codes]) ** 2
            variances = sample.compute_class_means(squares)
            if not self.is_quasi_likelihood or not len(slopes):
                break
            if variances.min() <= 1e-24 * variances.max():
                raise SolverError(
                    'method="ql" weights each class by its inverse residual variance, but one '
                    f"class's residuals are all equal (variance {variances.min():.3g}). "
                    'Pass method="ls".'
                )
            previous_precisions = precisions
            precisions = variances[0] / variances
            starts = slopes[None]
            if np.abs(precisions / previous_precisions - 1).max() < _QL_TOLERANCE:
                break
        return Solution(slopes, intercepts[:, None], float(weights @ squares))

    def estimate_centers(
        self, sample: Sample, resid: Floats, scale: Floats, bounds: Bounds
    ) -> Floats:
        """Return the centers that give each class's standardized residuals a mean of zero."""
        return sample.compute_class_means(resid / scale) / sample.compute_class_means(1 / scale)

    def compute_scores(
        self, fit: Residuals, class_index: int, scale_levels: Floats | None
    ) -> Scores:
        """Return the score of the mean, then any of the scale."""
        errors = fit.errors[fit.sample.class_indices[class_index]]
        weights = fit.sample.compute_normalized_weights(class_index)
        mean_scores = compute_mean_scores(errors, weights, fit.class_model_df[class_index])
        if scale_levels is None:
            return mean_scores
        distribution = fit.get_residual_distribution(class_index)
        scale_scores = compute_quantile_scores(distribution, scale_levels, None)
        return mean_scores.concatenate(scale_scores, weights)

    def compute_equation_weights(self, class_scores: Sequence[Scores]) -> Floats:
        """Return each class's weight of the score in the slopes' estimating equations."""
        if not self.is_quasi_likelihood:
            return np.ones((len(class_scores), 1))
        variances = np.array([[np.mean(scores.value[0] ** 2)] for scores in class_scores])
        # As ratios the weights are dimensionless, so the bread's rows have similar magnitudes.
        return variances[0] / variances


type Estimator = CompositeQuantile | LeastSquares


def get_estimator(
    method: str, quantiles: Floats | None, quantile_weights: Floats | None = None
) -> Estimator:
    """Return composite quantile regression at ``quantiles``, or else ``method``, "ls" or "ql"."""
    if quantiles is None:
        return LeastSquares(method == "ql")
    return CompositeQuantile(quantiles, quantile_weights)


def _center_and_weight(sample: Sample, root_weights: Floats, values: Floats) -> Floats:
    """Return ``values.T`` minus its class means, times ``root_weights``."""
    class_means = sample.compute_class_means(values).T
    return (values.T - class_means.take(sample.class_codes, axis=-1)) * root_weights


def _solve_least_squares(
    sample: Sample, mean: Mean, weights: Floats, starts: Floats | None
) -> Floats:
    """Return the slopes. ``weights`` may differ from the sample's by a factor for each class."""
    root_weights = np.sqrt(weights)
    if isinstance(mean, LinearMean) and sparse.issparse(exog := compress_if_sparse(sample.exog)):
        weighted_sample = replace(sample, design=StudyDesign(len(sample), weights))
        return Projection(weighted_sample, exog).compute_slopes(sample.marker)
    if isinstance(mean, LinearMean):
        design = _center_and_weight(sample, root_weights, sample.exog)
        response = _center_and_weight(sample, root_weights, sample.marker)
        whitener = compute_whitener(design @ design.T)
        slopes = whitener.T @ (whitener @ (design @ response))
        # One step of iterative refinement recovers the digits that the normal equations lose.
        return slopes + whitener.T @ (whitener @ (design @ (response - slopes @ design)))

    assert starts is not None
    for start in _screen_starts(sample, mean, root_weights, starts) if len(starts) > 1 else starts:
        result = _run_levenberg_marquardt(sample, mean, root_weights, start)
        if result is not None and result.success and _is_stationary(result.fun, result.jac):
            return result.x
    raise SolverError(
        "Nonlinear least squares did not reach a minimum; a parameter may be diverging to "
        "infinity. Pass other values in start=, or use a simpler mean function."
    )


def _is_stationary(resid: Floats, jacobian: Floats) -> bool:
    """Whether ``resid`` is orthogonal to each column; a zero column is a plateau, and fails."""
    norms = np.linalg.norm(jacobian, axis=0)
    tolerance = 1e-5 * np.linalg.norm(resid) + 1e-9
    return bool(np.all(np.isfinite(norms) & (np.abs(resid @ jacobian) < tolerance * norms)))


def _screen_starts(
    sample: Sample, mean: Mean, root_weights: Floats, starts: Floats
) -> list[Floats]:
    """Return up to two points that beat ``starts[0]`` in short runs on a subsample, then it."""
    rows = np.concatenate(
        [
            indices[sample.marker[indices].argsort()][:: 1 + len(indices) // _MAX_SCREENING_ROWS]
            for indices in sample.class_indices
        ]
    )
    subsample = sample.subset(rows)
    first, *others = (
        _run_levenberg_marquardt(subsample, mean, root_weights[rows], start, is_screening=True)
        for start in starts
    )
    max_cost = np.inf if first is None else first.cost * (1 - 1e-6)
    improvements = [result for result in others if result and result.cost < max_cost]
    improvements.sort(key=lambda result: result.cost)
    return [*(result.x for result in improvements[:2]), starts[0]]


def _run_levenberg_marquardt(
    sample: Sample, mean: Mean, root_weights: Floats, start: Floats, is_screening: bool = False
) -> Any:
    """Return SciPy's result, or None if the mean is not finite at ``start``."""
    response_scale = np.abs(_center_and_weight(sample, root_weights, sample.marker)).max() or 1
    root_weights = root_weights / response_scale

    def compute_residuals(slopes: Floats) -> Floats:
        resid = mean.evaluate(slopes, sample.exog) - sample.marker
        return _center_and_weight(sample, root_weights, resid)

    def compute_jacobian(slopes: Floats) -> Floats:
        gradient = mean.compute_gradient(slopes, sample.exog)
        return _center_and_weight(sample, root_weights, gradient).T

    options: dict[str, Any] = {"ftol": 1e-15, "xtol": 1e-14}
    if is_screening:
        options = {"ftol": 1e-7, "max_nfev": _MAX_SCREENING_EVALUATIONS}
    with np.errstate(all="ignore"):
        if not np.isfinite(compute_residuals(start)).all():
            return None
        return optimize.least_squares(
            compute_residuals, start, compute_jacobian, method="lm", x_scale="jac", **options
        )
