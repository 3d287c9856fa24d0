"""A local minimum of Powell's censored loss, by majorization-minimization.

The loss of a pair is the check loss minus a convex function with a kink where the fitted quantile
meets a limit. Replacing that function by a tangent gives a *majorizer*: a linear problem whose loss
bounds Powell's from above and equals it at the current fit. In it, a pair's quantile level is 0
below the lower limit and 1 above the upper limit.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rocformula._core.linalg import RankError
from rocformula._core.solver.arrays import subsample_evenly
from rocformula._core.solver.fixed_effects import minimize_problem
from rocformula._core.solver.loss import CheckLoss, QuantileFit
from rocformula._core.solver.problem import EPS, Problem
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

type Minimizer = Callable[[Problem, Floats], Floats]

_MAX_STEPS = 200
_OVERRELAXATION = 0.7  # a majorizer has about twice the curvature of the loss, so steps are short
_LIMIT_RTOL = 1e-9  # relative to the marker's scale
_N_PERTURBATIONS = 4
_UNIDENTIFIED_MESSAGE = (
    "Too few values lie inside the detection limits to identify the slopes: for some class or "
    "factor level, nearly every fitted quantile is censored. Remove the terms that involve it, use "
    "more extreme quantiles, or pass limits=None."
)


def minimize_censored_loss(
    problem: Problem, loss: CheckLoss, start: Floats, minimizer: Minimizer = minimize_problem
) -> QuantileFit:
    """Descend from ``start`` until no majorizer at the current fit lowers the loss."""
    fit = loss.fit_linear_intercepts(problem, start)
    previous_step = np.zeros(len(start))
    for _ in range(_MAX_STEPS):
        for candidate in _generate_candidates(problem, loss, fit, minimizer):
            step = candidate - fit.slopes
            # Overrelax only while successive steps agree in direction.
            products = step * problem.column_scatter * previous_step
            is_aligned = products.sum() >= -1e-9 * np.abs(products).sum()
            trials = [candidate + _OVERRELAXATION * step, candidate] if is_aligned else [candidate]
            trial_fits = (loss.fit_linear_intercepts(problem, slopes) for slopes in trials)
            threshold = fit.objective * (1 - 8 * EPS)
            improved_fits = (trial for trial in trial_fits if trial.objective < threshold)
            if improved_fit := next(improved_fits, None):
                fit = improved_fit
                previous_step = step
                break
        else:
            return fit
    raise SolverError(
        f"The censored fit did not converge to a local minimum in {_MAX_STEPS} steps. Remove "
        "terms from the mean, or pass limits=None."
    )


def _generate_candidates(
    problem: Problem, loss: CheckLoss, fit: QuantileFit, minimizer: Minimizer
) -> Iterator[Floats]:
    """Yield the optimal slopes of each majorizer at ``fit``, if they differ from ``fit.slopes``."""
    for majorizer in _generate_majorizers(problem, loss, fit):
        try:
            slopes = minimizer(majorizer, fit.slopes)
        except SolverError as error:  # the majorizer is constant along an unbounded edge
            raise RankError(_UNIDENTIFIED_MESSAGE) from error
        step_length = np.abs((slopes - fit.slopes) * _compute_column_stds(problem)).max()
        if step_length > 1e-12 * problem.marker_scale:
            yield slopes


def _compute_column_stds(problem: Problem) -> Floats:
    return np.sqrt(problem.column_scatter / problem.total_weight)


def _generate_majorizers(problem: Problem, loss: CheckLoss, fit: QuantileFit) -> Iterator[Problem]:
    """Yield the majorizers at ``fit``; a quantile equal to a limit may count as censored or not."""
    n_slopes = len(fit.slopes)
    margin = _LIMIT_RTOL * problem.marker_scale
    majorizer, max_censored = _build_majorizer(problem, loss, fit, margin)
    yield majorizer
    majorizer, min_censored = _build_majorizer(problem, loss, fit, -margin)
    n_on_limit = max_censored - min_censored
    if n_on_limit:
        yield majorizer
    if n_on_limit > n_slopes + len(majorizer.intercept_costs):
        # With more such pairs than a basis holds, perturbed slopes give other partitions of them.
        column_stds = _compute_column_stds(problem)
        directions = np.random.default_rng(0).normal(size=(_N_PERTURBATIONS, n_slopes))
        perturbations = 100 * margin * directions / column_stds
        for slopes in fit.slopes + np.vstack([perturbations, -perturbations]):
            perturbed_fit = loss.fit_linear_intercepts(problem, slopes)
            yield _build_majorizer(problem, loss, perturbed_fit, margin)[0]


def _build_majorizer(
    problem: Problem, loss: CheckLoss, fit: QuantileFit, margin: float
) -> tuple[Problem, int]:
    """Return a majorizer at ``fit``, and the number of pairs that it treats as censored.

    A quantile up to ``margin`` inside a limit counts as censored. Infinite intercepts add only a
    constant to the loss, and are omitted.
    """
    assert loss.limit_distances is not None
    loss_weights = loss.loss_weights
    is_finite = np.isfinite(fit.intercepts) & (loss_weights > 0)
    intercept_costs = np.zeros(is_finite.shape)
    intercept_costs[loss_weights > 0] = problem.intercept_costs
    class_sizes = np.diff(problem.class_offsets)
    # The weighted sums of 1 - level.
    row_costs = (is_finite * loss_weights @ (1 - loss.quantiles)).repeat(class_sizes)
    uncensored_counts = is_finite.sum(axis=1).repeat(class_sizes)
    for distances, sign, cost_changes in (
        (loss.limit_distances.to_lower, 1, loss.quantiles),
        (loss.limit_distances.to_upper, -1, loss.quantiles - 1),
    ):
        if distances is None:
            continue
        thresholds = (sign * fit.resid - distances).take(problem.input_rows)
        for class_index, intercepts in enumerate(sign * fit.intercepts):
            # A row is censored at a prefix of the intercepts, sorted inward from the limit.
            rows = slice(problem.class_offsets[class_index], problem.class_offsets[class_index + 1])
            finite_indices = np.flatnonzero(is_finite[class_index])
            order = finite_indices[np.argsort(intercepts[finite_indices])]
            censored_counts = _count_at_or_below(intercepts[order] - margin, thresholds[rows])
            uncensored_counts[rows] -= censored_counts
            weighted_changes = cost_changes[order] * loss_weights[class_index, order]
            row_costs[rows] += np.append(0.0, weighted_changes.cumsum()).take(censored_counts)
            weights = None if problem.weights is None else problem.weights[rows]
            histogram = np.bincount(censored_counts, weights, minlength=len(order) + 1)
            censored_weights = histogram[:0:-1].cumsum()[::-1]
            intercept_costs[class_index, order] += cost_changes[order] * censored_weights
    if not _is_identified_by(problem, np.flatnonzero(uncensored_counts > 0)):
        raise RankError(_UNIDENTIFIED_MESSAGE)
    if problem.weights is not None:
        row_costs = row_costs * problem.weights
    majorizer = replace(
        problem.replace_row_costs(row_costs),
        intercept_classes=is_finite.nonzero()[0],
        intercept_weights=loss_weights[is_finite],
        intercept_costs=intercept_costs[is_finite],
    )
    return majorizer, majorizer.n_pairs - int(uncensored_counts.sum())


def _is_identified_by(problem: Problem, rows: Ints) -> bool:
    """Return whether ``rows`` identify the slopes, testing a subsample first for speed."""
    return len(rows) > 0 and (
        problem.is_identified_by(subsample_evenly(rows, 50 * problem.design.shape[1]))
        or problem.is_identified_by(rows)
    )


def _count_at_or_below(intercepts: Floats, values: Floats) -> Ints:
    """Count the ``intercepts`` at or below each value; with few, faster than a binary search."""
    counts = np.zeros(len(values), dtype=np.min_scalar_type(len(intercepts)))
    for intercept in intercepts:
        counts += (values >= intercept).view(np.uint8)
    return counts.astype(np.intp)
