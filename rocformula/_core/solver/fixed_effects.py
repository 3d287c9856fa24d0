"""A linear problem with a factor of many levels, solved by exchanging levels and intercepts.

The solver's cost is cubic in the slopes but linear in the intercepts. So each pair of row and
intercept becomes one row of a *stacked* problem, whose classes are the factor's levels. Each level
has one intercept there, and the original intercepts are the slopes of indicator columns.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, override

import numpy as np
lazy from scipy import sparse

from rocformula._core.linalg import normalize_rows
from rocformula._core.ranks import compute_approximate_order
from rocformula._core.solver.active_set import minimize_exactly
from rocformula._core.solver.arrays import multiply_blockwise
from rocformula._core.solver.factor import FactorColumns, find_factor
from rocformula._core.solver.problem import (
    EPS,
    RANK_TOLERANCE,
    Problem,
    build_problem,
    describe_columns,
    estimate_marker_scale,
)
from rocformula._core.solver.warm_start import estimate_initial_slopes
from rocformula._core.sparse import Matrix, compress_if_sparse
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_MAX_SIZE_RATIO = 3  # of the stacked design to the dense one
_MAX_STACKED_CELLS = 500_000_000  # 4 GB


@dataclass(frozen=True)
class FixedEffectsProblem(Problem):
    """A `Problem` whose ``z`` omits a factor's columns. ``design`` and the slopes include them."""

    factor: FactorColumns
    row_costs: Floats  # (n,) the cost of each row's fitted mean

    @cached_property
    def level_codes(self) -> Ints:
        """The level of each row."""
        return self.factor.level_codes[self.input_rows]

    @cached_property
    @override
    def column_scatter(self) -> Floats:
        level_weights = np.bincount(self.level_codes, self.weights, self.factor.n_levels)
        return self.merge_slopes(self.gram.diagonal(), level_weights @ abs(self.factor.coding))

    def merge_slopes(self, other_values: Floats, factor_values: Floats) -> Floats:
        """Return a value for each column of ``design``, from those of ``z`` and of the factor."""
        values = np.empty(self.design.shape[1])
        values[self.factor.indices] = factor_values
        values[np.delete(np.arange(len(values)), self.factor.indices)] = other_values
        return values

    @override
    def replace_row_costs(self, row_costs: Floats) -> Self:
        return replace(self, row_costs=row_costs)

    @override
    def is_identified(self) -> bool:
        return self.is_identified_by(np.arange(len(self.y)))

    @override
    def is_identified_by(self, rows: Ints) -> bool:
        levels = self.level_codes[rows]
        representatives = np.full(self.factor.n_levels, -1)
        representatives[levels] = np.arange(len(rows))
        if representatives.min() < 0:
            return False
        columns = np.vstack([self.z.take(rows, axis=1), rows >= self.class_offsets[1:-1, None]])
        contrasts = normalize_rows(columns - columns.take(representatives[levels], axis=1))
        return bool(np.linalg.matrix_rank(contrasts.T, tol=RANK_TOLERANCE) == len(columns))


def build_design_problem(
    marker: Floats,
    design: Matrix,
    class_codes: Ints,
    quantiles: Floats,
    weights: Floats | None,
    quantile_weights: Floats | None,
) -> Problem:
    """Return a `FixedEffectsProblem` if that is faster to solve, and otherwise a `Problem`."""
    n_rows, n_slopes = design.shape
    n_classes = int(class_codes.max()) + 1
    compressed = compress_if_sparse(design)
    factor = find_factor(compressed) if sparse.issparse(compressed) else None
    n_stacked_columns = n_slopes - (factor.n_levels if factor else 0) + n_classes * len(quantiles)
    stacked_row_size = len(quantiles) * n_stacked_columns
    is_stacked = factor is not None and stacked_row_size <= _MAX_SIZE_RATIO * n_slopes
    if sparse.issparse(design):
        _check_size(n_rows * (stacked_row_size if is_stacked else _MAX_SIZE_RATIO * n_slopes))
    if factor is None or not is_stacked:
        dense = design.toarray(order="F") if sparse.issparse(design) else design
        return build_problem(marker, dense, class_codes, quantiles, weights, quantile_weights)
    other_design = compressed[:, np.delete(np.arange(n_slopes), factor.indices)].toarray(order="F")
    problem = build_problem(marker, other_design, class_codes, quantiles, weights, quantile_weights)
    if quantile_weights is None:
        quantile_weights = np.ones((n_classes, len(quantiles)))
    row_costs = (quantile_weights @ (1 - quantiles)).repeat(np.diff(problem.class_offsets))
    if problem.weights is not None:
        row_costs *= problem.weights
    fields = vars(problem) | {"design": compressed}
    return FixedEffectsProblem(**fields, factor=factor, row_costs=row_costs)


def _check_size(n_cells: int) -> None:
    if n_cells > _MAX_STACKED_CELLS:
        raise SolverError(
            f"This fit would need about {8 * n_cells / 1e9:.0f} GB; the limit is "
            f"{8 * _MAX_STACKED_CELLS / 1e9:.0f} GB. Only one factor with many levels, and its "
            "interactions with other factors, is stored compactly. Use fewer other terms, or "
            "fewer quantiles."
        )


def minimize_problem(problem: Problem, start: Floats | None = None) -> Floats:
    """Return the optimal slopes of either kind of problem."""
    if not isinstance(problem, FixedEffectsProblem):
        return minimize_exactly(problem, start)
    stacked, level_centers, pair_intercepts = _stack_problem(problem)
    slopes = minimize_exactly(stacked, _estimate_start(stacked, pair_intercepts, problem))
    level_effects = level_centers + _find_intercept_midpoints(stacked, slopes)
    factor_slopes = problem.factor.compute_slopes(level_effects)
    magnitude = np.median(np.abs(level_effects)) + stacked.marker_scale
    factor_slopes[np.abs(factor_slopes) <= 64 * EPS * magnitude] = 0
    return problem.merge_slopes(slopes[: len(problem.z)], factor_slopes)


def _get_reference_intercept(problem: Problem) -> int:
    """Return the intercept that is fixed at 0: the middle one of the first class that has any."""
    return int(np.count_nonzero(problem.intercept_classes == problem.intercept_classes[0]) // 2)


def _stack_problem(problem: FixedEffectsProblem) -> tuple[Problem, Floats, Ints]:
    """Return the stacked problem, the marker's center in each level, and each pair's intercept."""
    n_levels = problem.factor.n_levels
    n_slopes = len(problem.z)
    levels = problem.level_codes
    order = np.lexsort([problem.y, levels])
    level_sizes = np.bincount(levels, minlength=n_levels)
    level_centers = problem.y[order[level_sizes.cumsum() - (level_sizes + 1) // 2]]
    is_paired = (problem.row_starts <= order[:, None]) & (order[:, None] < problem.row_stops)
    positions, pair_intercepts = np.divmod(np.flatnonzero(is_paired), is_paired.shape[1])
    rows = order[positions]
    class_offsets = levels[rows].searchsorted(np.arange(n_levels + 1))

    free_intercepts = np.delete(np.arange(is_paired.shape[1]), _get_reference_intercept(problem))
    z = np.empty((n_slopes + len(free_intercepts), len(rows)))
    problem.z.take(rows, axis=1, out=z[:n_slopes], mode="clip")
    np.equal(pair_intercepts, free_intercepts[:, None], out=z[n_slopes:])
    y = (problem.y - level_centers[levels])[rows]
    weights = None
    if problem.weights is not None or (problem.intercept_weights != 1).any():
        weights = problem.get_weights(rows) * problem.intercept_weights[pair_intercepts]
    _, means, covariances, gram, column_scales = describe_columns(z, weights, class_offsets)
    center_magnitudes = np.append(problem.center_magnitudes, np.zeros(len(free_intercepts)))
    center_magnitudes[0] += np.abs(level_centers).max()
    intercept_costs = problem.intercept_weights * problem.intercept_costs
    stacked = Problem(
        marker=y,
        design=z.T,
        input_rows=np.arange(len(rows)),
        class_offsets=class_offsets,
        y=y,
        z=z,
        weights=weights,
        center_magnitudes=center_magnitudes,
        marker_scale=estimate_marker_scale(y),
        class_means=means,
        class_covariances=covariances,
        gram=gram,
        column_scales=column_scales,
        intercept_classes=np.arange(n_levels),
        intercept_weights=np.ones(n_levels),
        intercept_costs=np.bincount(levels, problem.row_costs, n_levels),
        slope_costs=np.append(
            multiply_blockwise(problem.z, problem.row_costs), intercept_costs[free_intercepts]
        ),
        total_weight=problem.total_weight,
    )
    return stacked, level_centers, pair_intercepts


def _estimate_start(stacked: Problem, pair_intercepts: Ints, problem: Problem) -> Floats:
    """Return least-squares slopes, then intercepts at the quantiles of their residuals."""
    slopes = estimate_initial_slopes(stacked)
    residuals = stacked.compute_residuals(slopes)
    residuals += (stacked.class_means @ slopes).repeat(stacked.row_counts)
    class_weights = np.add.reduceat(
        problem.get_weights(np.arange(len(problem.y))), problem.class_offsets[:-1]
    )
    levels = 1 - problem.intercept_costs / class_weights[problem.intercept_classes]
    intercepts = np.empty(len(levels))
    for code, first in zip(*np.unique(problem.intercept_classes, return_index=True)):
        values = np.sort(residuals[pair_intercepts == first])
        in_class = problem.intercept_classes == code
        intercepts[in_class] = values[(levels[in_class] * (len(values) - 1)).astype(np.intp)]
    reference = _get_reference_intercept(problem)
    slopes[len(problem.z) :] += np.delete(intercepts - intercepts[reference], reference)
    return slopes


def _find_intercept_midpoints(stacked: Problem, slopes: Floats) -> Floats:
    """Return the midpoint of each level's interval of optimal intercepts at ``slopes``."""
    residuals = stacked.compute_residuals(slopes)
    order = compute_approximate_order(residuals.copy(), stacked.class_offsets)
    cumulative = np.append(0, stacked.get_weights(order).cumsum())
    targets = cumulative[stacked.row_stops] - stacked.intercept_costs
    tolerances = EPS * (stacked.row_counts + 256) * cumulative[-1]
    ranks = cumulative[1:].searchsorted([targets - tolerances, targets + tolerances])
    return residuals[order[ranks.clip(stacked.row_starts, stacked.row_stops - 1)]].mean(axis=0)
