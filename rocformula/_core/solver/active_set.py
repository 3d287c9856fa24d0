"""Exact minimization of a linear problem by an active-set method.

The linear program holds only the *active* pairs, initially a band of ranks around each intercept.
Every other pair is assumed to keep the sign of its residual, and is activated if it violates that
assumption. A pair's ID is ``intercept_index * n + rank``.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rocformula._core.ranks import compute_approximate_order
from rocformula._core.solver.arrays import subsample_evenly
from rocformula._core.solver.problem import Problem
from rocformula._core.solver.program.interior_point import (
    UnboundedError,
    find_initial_basis,
    should_use_interior_point,
)
from rocformula._core.solver.program.pairs import JITTER, Basis, LinearProgram, Pairs
from rocformula._core.solver.program.pivoting import Vertex, compute_midpoint, find_vertex
from rocformula._core.solver.warm_start import (
    Ranking,
    compute_pair_budget,
    estimate_initial_slopes,
    is_within_budget,
    rank_residuals,
    run_newton_warm_start,
)
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_MAX_ITERATIONS = 40
_MAX_DITHER_LEVELS = 10
_MIN_DUPLICATE_COUNT = 4  # the copies of a typical row at which merging saves time
_INTERIOR_POINT_JITTER = 1e-4  # larger jitter separates ties in fewer interior-point steps


class ActiveSetResult(NamedTuple):
    """The best slopes found, and the number of pairs that violate their assumed sign there."""

    slopes: Floats
    n_violations: int

    @property
    def is_verified(self) -> bool:
        """Whether the slopes are certified optimal."""
        return self.n_violations == 0


def minimize_exactly(problem: Problem, start: Floats | None = None) -> Floats:
    """Return the optimal slopes; if not unique, the midpoint of their lexicographic extremes."""
    if start is None:
        start = estimate_initial_slopes(problem)
    ranking, half_widths = run_newton_warm_start(problem, start, max_stalled_steps=1)
    if not is_within_budget(problem, half_widths):
        if merged_problem := _merge_duplicate_rows(problem):
            return minimize_exactly(merged_problem, ranking.slopes)
        result = _solve_with_dither(problem, ranking.slopes)
        if result.is_verified:
            return result.slopes
        ranking, half_widths = run_newton_warm_start(problem, result.slopes)
    result = solve_active_set(problem, ranking, half_widths)
    if not result.is_verified:
        raise SolverError(
            "The optimum could not be verified. The design is probably nearly rank-deficient: "
            "remove nearly collinear columns, and check for extreme values."
        )
    return result.slopes


def solve_active_set(
    problem: Problem, ranking: Ranking, half_widths: Ints, max_violations: float = np.inf
) -> ActiveSetResult:
    """Solve from the band of ``half_widths`` around the intercepts of ``ranking``.

    Returns an unverified result once an iteration has more than ``max_violations`` violations.
    """
    active_ids = _select_band(problem, ranking, half_widths)
    slopes = ranking.slopes
    quantile_rows = ranking.quantile_rows
    jitter = JITTER
    jitter_offset = 0.0
    largest_optimum = None  # lexicographically; once it is known, the smallest is sought
    initial_basis = None
    is_widened = False
    best_result = ActiveSetResult(slopes, problem.n_pairs)
    for _ in range(_MAX_ITERATIONS):
        program = _build_program(problem, ranking, active_ids)
        compute_residuals = partial(
            program.pairs.compute_jittered_residuals,
            problem,
            slopes,
            quantile_rows,
            jitter_keys=active_ids + jitter_offset,
        )
        lexicographic_sign = -1 if largest_optimum else 1
        vertex = _solve_program(
            problem, program, compute_residuals, jitter, lexicographic_sign, initial_basis
        )
        initial_basis = None
        if vertex:
            slopes = vertex.solution.slopes[0]
            quantile_rows = vertex.quantile_rows[0]
            violation_ids = _find_violations(problem, ranking, active_ids, vertex)
            n_violations = len(violation_ids)
            if 0 < n_violations < best_result.n_violations:
                best_result = ActiveSetResult(slopes, n_violations)
            if n_violations > max_violations:
                break
            if not vertex.is_primal_feasible[0]:
                jitter /= 100
                jitter_offset += 1 / _MAX_ITERATIONS
            elif not n_violations:
                if largest_optimum or vertex.is_unique[0]:
                    midpoint = compute_midpoint(largest_optimum or vertex.solution, vertex.solution)
                    return ActiveSetResult(midpoint[0], n_violations=0)
                largest_optimum = vertex.solution
                initial_basis = Basis(vertex.basis.intercept_pairs[0], vertex.basis.slope_pairs[0])
            if n_violations <= len(active_ids) or max_violations < np.inf:
                active_ids = np.sort(np.concatenate([active_ids, violation_ids]))
                # Violations tend to recur, so a program that is slow to solve is also widened.
                if not (n_violations and should_use_interior_point(len(slopes), len(active_ids))):
                    continue
        elif len(active_ids) == problem.n_pairs or len(active_ids) > 4 * max_violations:
            break
        # The band is too narrow, or omits the few rows that determine some slope.
        half_widths = np.minimum(2 * half_widths + 1, len(ranking.order))
        id_arrays = [active_ids, _select_band(problem, ranking, half_widths)]
        if not is_widened:
            id_arrays.append(_select_high_leverage_pairs(problem, ranking, len(active_ids)))
        active_ids = np.sort(np.concatenate(id_arrays))
        active_ids = active_ids[np.diff(active_ids, prepend=-1) > 0]
        is_widened = True
        jitter_offset += 1 / _MAX_ITERATIONS
    return best_result


def _select_band(problem: Problem, ranking: Ranking, half_widths: Ints) -> Ints:
    """Return the IDs of the pairs within ``half_widths`` ranks of their intercept."""
    start_ranks = np.maximum(ranking.quantile_ranks - half_widths, problem.row_starts)
    counts = np.minimum(ranking.quantile_ranks + half_widths + 1, problem.row_stops) - start_ranks
    start_ids = start_ranks + np.arange(len(counts)) * len(ranking.order)
    return np.arange(counts.sum()) + (start_ids - counts.cumsum() + counts).repeat(counts)


def _select_high_leverage_pairs(problem: Problem, ranking: Ranking, max_pairs: int) -> Ints:
    """Return the IDs of the pairs of high-leverage rows, up to roughly ``max_pairs``."""
    n_slopes, n_rows = problem.z.shape
    _, whitener = problem.correlation_axes
    blocks = np.array_split(problem.z, 1 + n_slopes * n_rows // 100_000, axis=1)
    leverage = np.concatenate([np.square(whitener @ block).sum(axis=0) for block in blocks])
    leverage = leverage[ranking.order]
    ranks = np.flatnonzero(leverage > 4 * leverage.mean())
    ranks = ranks[np.argsort(-leverage[ranks])[: 2 * max_pairs // len(problem.intercept_classes)]]
    class_codes = problem.class_offsets.searchsorted(ranks, side="right") - 1
    intercept_indices, rank_indices = np.nonzero(problem.intercept_classes[:, None] == class_codes)
    return intercept_indices * n_rows + ranks[rank_indices]


def _build_program(problem: Problem, ranking: Ranking, active_ids: Ints) -> LinearProgram:
    """Return the program over ``active_ids``; other pairs keep their sign in ``ranking``."""
    intercept_indices, ranks = np.divmod(active_ids, len(ranking.order))
    rows = ranking.order[ranks]
    weights = (problem.get_weights(rows) * problem.intercept_weights[intercept_indices])[None]
    pairs = Pairs.from_problem(problem, rows, intercept_indices)
    is_above = ranks > ranking.quantile_ranks[intercept_indices]
    intercept_sums, slope_sums = pairs.multiply_transposed(weights * is_above)
    return LinearProgram(
        pairs=pairs,
        weights=weights,
        intercept_costs=intercept_sums + ranking.intercept_costs,
        slope_costs=slope_sums + ranking.slope_costs / problem.column_scales,
        total_weight=problem.total_weight,
    )


def _solve_program(
    problem: Problem,
    program: LinearProgram,
    compute_residuals: Callable[[float], Floats],
    jitter: float,
    lexicographic_sign: int,
    initial_basis: Basis | None,
) -> Vertex | None:
    """Return a dual feasible vertex, or None; ``compute_residuals`` takes the jitter size."""
    residuals = compute_residuals(jitter)
    if initial_basis is None and should_use_interior_point(len(problem.z), len(residuals)):
        try:
            initial_basis, residual_changes = find_initial_basis(
                program, compute_residuals(_INTERIOR_POINT_JITTER), problem.marker_scale
            )
        except UnboundedError:
            return None
        residuals += residual_changes
    vertex = find_vertex(problem, program, residuals, lexicographic_sign, initial_basis)
    return vertex if vertex.is_dual_feasible[0] else None


def _find_violations(problem: Problem, ranking: Ranking, active_ids: Ints, vertex: Vertex) -> Ints:
    """Return the IDs of the inactive pairs whose sign at ``vertex`` contradicts ``ranking``."""
    if len(active_ids) == problem.n_pairs:
        return active_ids[:0]
    solution = vertex.solution
    slopes = solution.slopes[0]
    quantile_rows = vertex.quantile_rows[0]
    ranked_residuals = problem.compute_residuals(slopes).take(ranking.order)
    intercepts = problem.compute_residuals(slopes, quantile_rows)
    intercept_errors = solution.compute_residual_errors(problem, quantile_rows)[0]
    min_intercepts = intercepts - intercept_errors
    max_intercepts = intercepts + intercept_errors

    # The intercepts on either side of a segment of ranks bound its residuals.
    split_ranks = ranking.quantile_ranks + 1
    segment_starts, segment_lengths = problem.split_ranks(ranking.quantile_ranks)
    is_above = (split_ranks <= segment_starts) & (segment_starts < problem.row_stops)
    is_below = (problem.row_starts <= segment_starts) & (segment_starts < split_ranks)
    lower_bounds = np.where(is_above, min_intercepts, -np.inf).max(axis=1)
    upper_bounds = np.where(is_below, max_intercepts, np.inf).min(axis=1)
    is_out_of_bounds = ranked_residuals < lower_bounds.repeat(segment_lengths)
    is_out_of_bounds |= ranked_residuals > upper_bounds.repeat(segment_lengths)
    ranks = is_out_of_bounds.nonzero()[0]

    residuals = ranked_residuals[ranks]
    errors = solution.compute_residual_errors(problem, ranking.order[ranks])[0]
    has_wrong_sign = np.where(
        ranks < split_ranks[:, None],
        residuals - errors > max_intercepts[:, None],
        residuals + errors < min_intercepts[:, None],
    )
    in_class = (problem.row_starts[:, None] <= ranks) & (ranks < problem.row_stops[:, None])
    intercept_indices, rank_indices = (has_wrong_sign & in_class).nonzero()
    pair_ids = intercept_indices * len(problem.y) + ranks[rank_indices]
    return pair_ids[active_ids.take(active_ids.searchsorted(pair_ids), mode="clip") != pair_ids]


def _merge_duplicate_rows(problem: Problem) -> Problem | None:
    """Return an equivalent weighted problem without duplicate rows, or None if there are few."""
    n_slopes, n_rows = problem.z.shape
    rng = np.random.default_rng(0)
    # Sorting by a random projection makes duplicates adjacent; they are then compared exactly.
    direction = rng.normal(size=n_slopes) * problem.marker_scale / problem.column_scales
    keys = problem.compute_residuals(direction)
    subsample = keys[rng.choice(n_rows, min(8 * int(np.sqrt(n_rows)), n_rows), replace=False)]
    counts = np.unique(subsample, return_counts=True)[1]
    if counts @ (counts - 1) * n_rows < _MIN_DUPLICATE_COUNT * len(subsample) ** 2:
        return None

    order = compute_approximate_order(keys, problem.class_offsets)
    is_first = np.zeros(n_rows, dtype=bool)
    is_first[problem.class_offsets[:-1]] = True
    for column in (problem.y, *problem.z):
        sorted_column = column.take(order)
        is_first[1:] |= sorted_column[1:] != sorted_column[:-1]
    block_starts = np.flatnonzero(is_first)
    if 2 * len(block_starts) > n_rows:
        return None
    unique_rows = order[block_starts]
    return replace(
        problem,
        input_rows=problem.input_rows[unique_rows],
        class_offsets=block_starts.searchsorted(problem.class_offsets),
        y=problem.y[unique_rows],
        z=problem.z.take(unique_rows, axis=1),
        weights=np.add.reduceat(problem.get_weights(order), block_starts),
    )


def _solve_with_dither(problem: Problem, slopes: Floats) -> ActiveSetResult:
    """Run the active-set method on rankings with decreasing dither.

    Newton's method stalls on large blocks of tied residuals, which the band would have to contain.
    Dither splits a block between the two signs. Either sign is valid for a zero residual, so the
    dithered ranking suffices once it gives few other rows the wrong sign.
    """
    class_markers = np.split(problem.y, problem.class_offsets[1:-1])
    _, spacing = max(map(_measure_largest_tie, class_markers))
    dither_width = min(spacing, problem.marker_scale) / 2
    # A coarse marker often has its optimum at zero slopes, a kink where Newton converges slowly.
    # A start there needs little dither.
    zero_slopes = 0 * slopes
    if rank_residuals(problem, zero_slopes).loss <= rank_residuals(problem, slopes).loss:
        slopes = zero_slopes
        dither_width /= 100
    unit_dither = np.random.default_rng(0).random(len(problem.y))
    max_violations = compute_pair_budget(problem)
    best_result = ActiveSetResult(slopes, problem.n_pairs)
    for _ in range(_MAX_DITHER_LEVELS):
        ranking, half_widths = run_newton_warm_start(problem, slopes, dither_width * unit_dither)
        result = solve_active_set(problem, ranking, half_widths, max_violations)
        if result.is_verified or result.n_violations >= best_result.n_violations:
            break
        best_result = result
        # The violation count and the bias of the slopes are both proportional to the width.
        shrink_factor = np.clip(max_violations / result.n_violations / 2, 1 / 8, 1 / 3)
        dither_width *= shrink_factor
        slopes = result.slopes + shrink_factor * (ranking.slopes - result.slopes)
    return min(best_result, result, key=lambda candidate: candidate.n_violations)


def _measure_largest_tie(marker: Floats) -> tuple[float, float]:
    """Estimate the number of rows at the mode, and the median distance to as many nearest others.

    That distance is the resolution of a rounded marker, or the scale of a censored one.
    """
    subsample = subsample_evenly(marker, 1000)
    values, counts = np.unique(subsample, return_counts=True)
    max_count = counts.max()
    modes = values[counts == max_count]
    distances = np.sort(np.abs(subsample - modes[len(modes) // 2]))[max_count : 2 * max_count]
    spacing = np.median(distances) if len(distances) else np.inf
    return max_count * len(marker) / len(subsample), spacing
