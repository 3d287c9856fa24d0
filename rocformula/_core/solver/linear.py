"""Composite quantile regression with a linear mean, for one weight vector or for many."""

from contextlib import suppress
from functools import partial

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.linalg import RankError
from rocformula._core.solver.censored import minimize_censored_loss
from rocformula._core.solver.fixed_effects import (
    FixedEffectsProblem,
    build_design_problem,
    minimize_problem,
)
from rocformula._core.solver.loss import CheckLoss, LimitDistances, QuantileFit
from rocformula._core.solver.problem import Problem
from rocformula._core.solver.program.interior_point import should_use_interior_point
from rocformula._core.solver.program.pairs import JITTER, LinearProgram, Pairs
from rocformula._core.solver.program.pivoting import Vertex, compute_midpoint, find_vertex
from rocformula._core.solver.warm_start import rank_residuals
from rocformula._core.typing import Bools, Floats, Ints

_MAX_BATCHED_PAIRS = 12_000  # above this, an active set for each replicate is faster
_CELLS_PER_BATCH = 100_000


def solve_linear(
    marker: Floats,
    design: Floats,
    class_codes: Ints,
    quantiles: Floats,
    *,
    weights: Floats | None = None,
    quantile_weights: Floats | None = None,
    lower: Floats | float | None = None,
    upper: Floats | float | None = None,
    start: Floats | None = None,
) -> QuantileFit:
    """Minimize the composite check loss exactly.

    Parameters
    ----------
    marker : ndarray of shape (n,)
    design : ndarray or sparse array of shape (n, q)
        Without intercepts, in any units; q may be 0.
    class_codes : ndarray of shape (n,)
        Numbered from 0. Each class has one intercept for each quantile.
    quantiles : ndarray of shape (K,)
        Increasing, inside (0, 1).
    weights : ndarray of shape (n,), optional
        Non-negative. Integer weights are equivalent to repeated rows.
    quantile_weights : ndarray of shape (M, K), optional
        Non-negative multipliers of the check losses, with a positive one for each class.
    lower, upper : float or ndarray of shape (n,), optional
        Detection limits, to which ``marker`` is already clipped. The loss is then Powell's, and
        the result a local minimum. A quantile censored for every row has an infinite intercept.
    start : ndarray of shape (q,), optional
        Initial slopes. They affect only the run time.

    Returns
    -------
    QuantileFit
        If the optimal slopes are not unique, the midpoint of their lexicographic extremes.

    Raises
    ------
    SolverError
        If the slopes are not identified, or the optimum cannot be verified.
    """
    limit_distances = LimitDistances.from_limits(marker, lower, upper)
    loss = CheckLoss(class_codes, quantiles, weights, limit_distances, quantile_weights)
    if not design.shape[1]:
        return loss.fit_intercepts(np.empty(0), marker)
    problem = build_design_problem(
        marker, design, class_codes, quantiles, weights, quantile_weights
    )
    problem.check_identified()
    slopes = minimize_problem(problem, start)
    if limit_distances is not None:
        return minimize_censored_loss(problem, loss, slopes)
    del problem  # frees its copy of the design, which lowers peak memory
    return loss.fit_intercepts(slopes, marker - design @ slopes)


def solve_replicates(
    marker: Floats,
    design: Floats,
    class_codes: Ints,
    quantiles: Floats,
    weights: Floats,
    start: Floats,
    quantile_weights: Floats | None = None,
) -> Floats:
    """Return the slopes that `solve_linear` gives for each row of ``weights``, as in a bootstrap.

    Parameters
    ----------
    marker, design, class_codes, quantiles, quantile_weights
        As for `solve_linear`.
    weights : ndarray of shape (B, n)
        Non-negative; many may be zero.
    start : ndarray of shape (q,)
        Initial slopes, normally those of the original fit.

    Returns
    -------
    ndarray of shape (B, q)
        NaN for a replicate whose rows with positive weight do not identify the slopes.
    """
    weights = np.asarray(weights, dtype=np.float64)
    slopes = np.full((len(weights), design.shape[1]), np.nan)
    n_pairs = len(marker) * len(quantiles)
    build_weighted_problem = partial(
        build_design_problem,
        marker,
        design,
        class_codes,
        quantiles,
        quantile_weights=quantile_weights,
    )
    if (
        slopes.size
        and n_pairs <= _MAX_BATCHED_PAIRS
        and not should_use_interior_point(len(start), n_pairs)
    ):
        with suppress(RankError):
            problem = build_weighted_problem(None)
            if not isinstance(problem, FixedEffectsProblem):
                slopes = _solve_in_batches(problem, weights[:, problem.input_rows], start)
    for replicate in np.flatnonzero(np.isnan(slopes).any(axis=1)):
        with suppress(RankError):
            problem = build_weighted_problem(weights[replicate])
            problem.check_identified()
            slopes[replicate] = minimize_problem(problem, start)
    return slopes


def _solve_in_batches(problem: Problem, weights: Floats, start: Floats) -> Floats:
    """Solve the replicates over all pairs; those not verified at the first attempt are NaN."""
    n_rows = len(problem.y)
    class_codes = problem.class_offsets.searchsorted(np.arange(n_rows), side="right") - 1
    pair_ids = np.flatnonzero(problem.intercept_classes[:, None] == class_codes)
    intercept_indices, rows = np.divmod(pair_ids, n_rows)
    pairs = Pairs.from_problem(problem, rows, intercept_indices)
    quantile_rows = rank_residuals(problem, start).quantile_rows
    residuals = pairs.compute_jittered_residuals(
        problem, start, quantile_rows, jitter=JITTER, jitter_keys=np.arange(len(rows))
    )
    class_weights = np.add.reduceat(weights, problem.class_offsets[:-1], axis=1)
    unit_costs = problem.intercept_weights * problem.intercept_costs / problem.row_counts
    intercept_costs = class_weights[:, problem.intercept_classes] * unit_costs
    row_costs = np.bincount(problem.intercept_classes, unit_costs)[class_codes]
    slope_costs = row_costs * weights @ problem.z.T / problem.column_scales
    total_weight = (class_weights[:, problem.intercept_classes] @ problem.intercept_weights).max()
    pair_weights = problem.intercept_weights[intercept_indices]

    def find_extreme_vertex(replicates: Ints, lexicographic_sign: int) -> Vertex:
        program = LinearProgram(
            pairs=pairs,
            weights=weights[replicates].take(rows, axis=1) * pair_weights,
            intercept_costs=intercept_costs[replicates],
            slope_costs=slope_costs[replicates],
            total_weight=total_weight,
        )
        return find_vertex(problem, program, residuals, lexicographic_sign)

    slopes = np.full(slope_costs.shape, np.nan)
    well_conditioned = np.flatnonzero(_is_well_conditioned(problem, weights, class_weights))
    for batch in split_batches(len(well_conditioned), 1 + _CELLS_PER_BATCH // len(rows)):
        replicates = well_conditioned[batch]
        largest = find_extreme_vertex(replicates, lexicographic_sign=1)
        is_verified = largest.is_dual_feasible & largest.is_primal_feasible
        slopes[replicates[is_verified]] = largest.solution.slopes[is_verified]
        if (is_tied := is_verified & ~largest.is_unique).any():
            smallest = find_extreme_vertex(replicates[is_tied], lexicographic_sign=-1)
            midpoints = compute_midpoint(largest.solution, smallest.solution, is_tied)
            midpoints[~(smallest.is_dual_feasible & smallest.is_primal_feasible)] = np.nan
            slopes[replicates[is_tied]] = midpoints
    return slopes


def _is_well_conditioned(problem: Problem, weights: Floats, class_weights: Floats) -> Bools:
    """Return, for each row of ``weights``, whether the design is far from rank-deficient."""
    indicators = np.eye(class_weights.shape[1]).repeat(np.diff(problem.class_offsets), axis=1)
    columns = np.vstack([indicators, problem.z / problem.column_scales[:, None]])
    min_eigenvalues = [
        np.linalg.eigvalsh((columns * weights[batch, None]) @ columns.T)[:, 0]
        for batch in split_batches(len(weights), 1 + _CELLS_PER_BATCH // columns.size)
    ]
    return np.concatenate(min_eigenvalues) > 1e-10 * class_weights.sum(axis=1)
