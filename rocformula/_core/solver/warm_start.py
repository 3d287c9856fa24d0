"""Newton's method on ranked residuals, as a warm start for the active-set method.

It stops near enough to the optimum that only a narrow *band* of ranks around each intercept holds
residuals that may still change sign.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rocformula._core.ranks import compute_approximate_order
from rocformula._core.solver.arrays import compute_prefix_sums, multiply_blockwise
from rocformula._core.solver.problem import Problem
from rocformula._core.typing import Floats, Ints

MAX_DIRECT_PAIRS = 5000  # pivoting over this many pairs is faster than reducing them
_MAX_DIRECT_PAIRS_PER_SLOPE = 120  # with fewer pairs, a band would hold most of the rows
_HESSIAN_SHRINKAGE = 0.2  # toward the covariance of all rows, from that of rows near the intercepts
_BAND_SAFETY_FACTOR = 6  # the band's half-width over a typical row's predicted change of rank


@dataclass(frozen=True)
class Ranking:
    """The order of the residuals within each class, which determines intercepts and gradient."""

    slopes: Floats
    order: Ints  # (n,)
    quantile_ranks: Ints  # (C,) indices into ``order``; later rows lie above the intercept
    quantile_rows: Ints  # (C,) the rows at those ranks
    intercept_costs: Floats  # (C,) the weighted costs, minus the terms of the pairs above
    slope_costs: Floats  # (q,) likewise
    loss: float  # at the optimal intercepts, up to a constant
    gradient: Floats  # (q,)


def rank_residuals(problem: Problem, slopes: Floats, dither: Floats | None = None) -> Ranking:
    """Rank the residuals at ``slopes``, after adding ``dither`` to them."""
    residuals = problem.compute_residuals(slopes)
    if dither is not None:
        residuals += dither
    order = compute_approximate_order(residuals, problem.class_offsets)
    if problem.weights is None:
        n_above = np.minimum(problem.intercept_costs.astype(np.intp), problem.row_counts - 1)
        intercept_costs = problem.intercept_costs - n_above
    else:
        n_above, intercept_costs = _locate_weighted_quantiles(problem, problem.weights, order)
    intercept_costs *= problem.intercept_weights
    quantile_ranks = problem.row_stops - 1 - n_above
    segment_starts, segment_lengths = problem.split_ranks(quantile_ranks)
    is_above = (quantile_ranks < segment_starts) & (segment_starts < problem.row_stops)
    scores = np.empty(len(order))  # a row's weight times that of the intercepts below it
    scores[order] = (is_above @ problem.intercept_weights).repeat(segment_lengths)
    if problem.weights is not None:
        scores *= problem.weights
    slope_costs = problem.slope_costs - multiply_blockwise(problem.z, scores)
    quantile_rows = order[quantile_ranks]
    gradient = slope_costs - problem.z[:, quantile_rows] @ intercept_costs
    y = problem.y if dither is None else problem.y + dither
    return Ranking(
        slopes=slopes,
        order=order,
        quantile_ranks=quantile_ranks,
        quantile_rows=quantile_rows,
        intercept_costs=intercept_costs,
        slope_costs=slope_costs,
        loss=float(gradient @ slopes + scores @ y + intercept_costs @ y[quantile_rows]),
        gradient=gradient,
    )


def _locate_weighted_quantiles(
    problem: Problem, weights: Floats, order: Ints
) -> tuple[Ints, Floats]:
    """Return the number of rows above each intercept, and its cost minus their total weight."""
    costs = problem.intercept_costs.copy()
    n_above = np.empty(len(costs), dtype=np.intp)
    for class_index, (start, stop) in enumerate(pairwise(problem.class_offsets)):
        in_class = problem.intercept_classes == class_index
        reversed_weights = weights.take(order[start:stop][::-1])
        n_above[in_class] = reversed_weights[:-1].cumsum().searchsorted(costs[in_class], "right")
        costs[in_class] -= compute_prefix_sums(reversed_weights, n_above[in_class])
    return n_above, costs


def estimate_initial_slopes(problem: Problem) -> Floats:
    """Return the better of the least-squares fits to the raw and to the winsorized marker.

    Winsorizing helps with gross errors, but harms where the covariates explain the extremes.
    """
    scale = problem.marker_scale
    markers = np.array([problem.y, problem.y.clip(-6 * scale, 6 * scale)])
    if problem.weights is not None:
        markers *= problem.weights
    class_sums = np.add.reduceat(markers, problem.class_offsets[:-1], axis=1)
    cross_products = np.array([problem.z @ y for y in markers]) - class_sums @ problem.class_means
    _, whitener = problem.correlation_axes
    candidates = cross_products @ whitener.T @ whitener
    subsample = slice(None, None, 1 + len(problem.y) // 500)
    errors = np.abs(problem.y[subsample] - candidates @ problem.z[:, subsample])
    return candidates[errors.clip(max=100 * scale).sum(axis=1).argmin()]


def compute_pair_budget(problem: Problem) -> int:
    """Return the number of pairs at which pivoting costs about as much as one Newton step."""
    n_slopes, n_rows = problem.z.shape
    return 1000 + 30 * n_slopes + 10 * len(problem.intercept_costs) + n_rows // 25


def is_within_budget(problem: Problem, half_widths: Ints) -> bool:
    """Return whether a band with ``half_widths`` is small enough to solve without reduction."""
    band_size = np.minimum(2 * half_widths, problem.row_counts).sum()
    max_band_size = max(compute_pair_budget(problem), MAX_DIRECT_PAIRS)
    return _should_solve_directly(problem) or band_size <= max_band_size


def _should_solve_directly(problem: Problem) -> bool:
    """Return whether pivoting over all pairs is faster than using a band."""
    return problem.n_pairs <= max(
        compute_pair_budget(problem), MAX_DIRECT_PAIRS, _MAX_DIRECT_PAIRS_PER_SLOPE * len(problem.z)
    )


def run_newton_warm_start(
    problem: Problem, start: Floats, dither: Floats | None = None, max_stalled_steps: int = 6
) -> tuple[Ranking, Ints]:
    """Step until the band is within budget, or ``max_stalled_steps`` steps fail to shrink it.

    Returns the ranking with the narrowest band, and that band's half-width, in ranks, at each
    intercept.
    """
    ranking = rank_residuals(problem, start, dither)
    if _should_solve_directly(problem):
        return ranking, problem.row_counts
    n_rows = len(problem.y)
    pair_budget = compute_pair_budget(problem)
    hessian = _LocalHessian(problem, ranking, dither)
    step, half_widths = hessian.compute_step(ranking.gradient)
    best_ranking = ranking
    best_half_widths = half_widths
    step_multiplier = 1.0
    n_stalled_steps = 0
    while (
        2 * best_half_widths.sum() > pair_budget
        and n_stalled_steps < max_stalled_steps
        and step.any()
    ):
        trial = rank_residuals(problem, ranking.slopes + step, dither)
        descent_rate = -float(ranking.gradient @ step)
        trial_derivative = float(trial.gradient @ step)
        if trial_derivative > 0.7 * descent_rate > 0:  # far past the minimum along the line
            # Backtrack to the nearer of the tangents' intersection and the secant's root.
            intersection = ranking.loss - trial.loss + trial_derivative
            step *= max(min(intersection, descent_rate) / (descent_rate + trial_derivative), 0.05)
            n_stalled_steps += 1
            continue
        # Where the loss is nearly linear, the rows near the intercepts overstate its curvature.
        step_multiplier = 4 * step_multiplier if trial_derivative < -0.7 * descent_rate else 1.0
        # The Hessian can be reused after one short step.
        if hessian.ranking is not ranking or half_widths.sum() > n_rows:
            hessian = _LocalHessian(problem, trial, dither)
        ranking = trial
        step, half_widths = hessian.compute_step(step_multiplier * ranking.gradient)
        if half_widths.sum() > 0.7 * best_half_widths.sum():
            n_stalled_steps += 1
        if half_widths.sum() < best_half_widths.sum() or best_half_widths.sum() > n_rows:
            best_ranking = ranking
            best_half_widths = half_widths
    return best_ranking, best_half_widths


class _LocalHessian:
    """The Hessian of the smoothed loss, estimated from a window of ranks around each intercept."""

    def __init__(self, problem: Problem, ranking: Ranking, dither: Floats | None) -> None:
        self.ranking = ranking
        self._problem = problem
        n_slopes, n_rows = problem.z.shape
        n_intercepts = len(ranking.quantile_ranks)
        half_window = max(min(n_rows // 8, 2000 + 100 * n_slopes) // (2 * n_intercepts), 4)
        unclipped_ranks = ranking.quantile_ranks[:, None] + np.arange(-half_window, half_window + 1)
        ranks = np.minimum(
            np.maximum(unclipped_ranks, problem.row_starts[:, None]), problem.row_stops[:, None] - 1
        )
        rows = ranking.order[ranks]
        window_design = problem.z.take(rows, axis=1)
        self._design = window_design.reshape(n_slopes, -1)  # a view, which is centered below
        residuals = problem.y[rows] - (ranking.slopes @ self._design).reshape(rows.shape)
        if dither is not None:
            residuals += dither[rows]
        bandwidths = np.abs(residuals[:, -1] - residuals[:, 0])
        self._inverse = None
        if bandwidths.min() <= 1e-12 * problem.marker_scale:  # a tied window has no finite density
            return
        densities = problem.get_weights(rows) * (ranks == unclipped_ranks)
        densities *= (problem.intercept_weights / bandwidths)[:, None]
        window_design -= window_design.sum(axis=2, keepdims=True) / rows.shape[1]
        hessian = (self._design * densities.ravel()) @ self._design.T
        class_densities = np.bincount(
            problem.intercept_classes, densities.sum(axis=1), minlength=len(problem.class_means)
        )
        pooled_hessian = class_densities @ problem.class_covariances.swapaxes(0, 1)
        hessian += _HESSIAN_SHRINKAGE * (pooled_hessian - hessian)
        hessian.flat[:: n_slopes + 1] *= 1 + 1e-13  # it may be numerically singular
        self._inverse = np.linalg.inv(hessian)
        self._crossing_rates = (ranks[:, -1] - ranks[:, 0]) / bandwidths / rows.shape[1]

    def compute_step(self, gradient: Floats) -> tuple[Floats, Ints]:
        """Return the Newton step, and the half-widths of the band whose signs it may change."""
        row_counts = self._problem.row_counts
        if self._inverse is None:
            return np.zeros(len(gradient)), row_counts
        step = -self._inverse @ gradient
        n_intercepts = len(row_counts)
        displacements = np.abs(step @ self._design).reshape(n_intercepts, -1).sum(axis=1)
        rank_changes = displacements * self._crossing_rates
        min_half_width = 5 + 4 * len(step) / n_intercepts
        half_widths = np.minimum(_BAND_SAFETY_FACTOR * rank_changes + min_half_width, row_counts)
        return step, half_widths.astype(np.intp)
