"""The driver of the simplex kernel, and the optimality certificate of the vertex that it finds.

Everything here operates on a batch of B programs: one for a fit, many for a bootstrap.
"""

from dataclasses import dataclass

import numpy as np

from rocformula._core.solver.problem import EPS, Problem
from rocformula._core.solver.program.pairs import UNSET, Basis, LinearProgram, Pairs
from rocformula._core.typing import Bools, Floats, Ints
lazy from rocformula._core.solver.program import simplex, startup  # Numba is slow to import

_WORK_PER_CALL = 10**8  # multiplications, which take less than 0.1 s
_ROUNDING_ERROR = 2 * EPS
_CROSS_ERROR = 1 / 64  # the fraction of one slope's rounding error that refinement leaves in others
_MAX_RELATIVE_ERROR = 1e-10  # of the marker's scale; no larger residual is attributed to rounding


@dataclass(frozen=True)
class BasicSolution:
    """The slopes at a vertex, with bounds on their rounding error."""

    slopes: Floats  # (B, q)
    slope_errors: Floats  # (B, q)
    centering_error: Floats  # (B, 1) the error in every residual from centering the data

    def compute_residual_errors(self, problem: Problem, rows: Ints) -> Floats:
        """Return bounds on the rounding error in the residuals of ``rows``."""
        z = problem.z.take(rows, axis=1)
        errors = self.slope_errors @ np.abs(z, out=z)
        errors += _ROUNDING_ERROR * np.abs(problem.y[rows])
        errors += self.centering_error
        return errors


@dataclass(frozen=True)
class Vertex:
    """The result of pivoting. It is optimal for the program if primal and dual feasible."""

    solution: BasicSolution
    basis: Basis
    quantile_rows: Ints  # (B, C) the row that each intercept interpolates
    is_dual_feasible: Bools  # (B,) the dual values for the assumed signs are within their bounds
    is_unique: Bools  # (B,) those that affect the slopes are strictly within their bounds
    is_primal_feasible: Bools  # (B,) every residual of the program has its assumed sign


def find_vertex(
    problem: Problem,
    program: LinearProgram,
    residuals: Floats,
    lexicographic_sign: int,
    initial_basis: Basis | None = None,
) -> Vertex:
    """Pivot from the point with the given ``residuals``, and verify the result.

    ``residuals`` may be perturbed to break ties: they only guide the choice of basis, and the
    vertex and its certificate are recomputed from the data. Among tied optima,
    ``lexicographic_sign`` selects the largest slopes (1) or the smallest (-1).
    """
    signs, basis, is_converged = _run_simplex(program, residuals, lexicographic_sign, initial_basis)
    pairs = program.pairs
    intercept_pairs, slope_pairs = basis
    n_slopes = len(problem.z)

    batch_indices = np.arange(len(signs))[:, None]
    slope_pair_intercepts = pairs.intercept_indices[slope_pairs]
    reference_pairs = intercept_pairs[batch_indices, slope_pair_intercepts]
    basis_matrix = pairs.get_design(slope_pairs) - pairs.get_design(reference_pairs)
    is_converged &= np.linalg.slogdet(basis_matrix)[0] != 0
    basis_matrix[~is_converged] = np.eye(n_slopes)
    inverse = np.asarray(np.linalg.inv(basis_matrix), dtype=np.float64)

    # The dual values are the weights of the basic pairs that make the gradient zero.
    intercept_gradient, slope_gradient = program.compute_gradients(signs)
    intercept_design = pairs.get_design(intercept_pairs)
    reduced_gradient = slope_gradient[:, None] - intercept_gradient[:, None] @ intercept_design
    indicators = slope_pair_intercepts[:, :, None] == np.arange(intercept_pairs.shape[1])
    edges = np.concatenate([inverse, -inverse @ indicators], axis=2)
    duals = (reduced_gradient @ edges)[:, 0]
    duals[:, n_slopes:] += intercept_gradient
    basic_pairs = np.concatenate([slope_pairs, intercept_pairs], axis=1)
    dual_slacks = np.minimum(duals, program.weights[batch_indices, basic_pairs] - duals)
    edge_norms = np.sqrt((edges * edges).sum(axis=1))
    tolerances = 2 * program.dual_tolerance * (1 + edge_norms)

    inverse /= problem.column_scales[:, None]
    tied_rows = pairs.get_rows(np.array([slope_pairs, reference_pairs]))
    solution = _compute_basic_solution(problem, tied_rows, inverse)
    row_residuals = problem.y[pairs.rows] - solution.slopes * problem.column_scales @ pairs.x
    exact_residuals = row_residuals.take(pairs.row_indices, axis=1)
    exact_residuals -= exact_residuals[batch_indices, intercept_pairs].repeat(pairs.counts, axis=1)
    errors = solution.compute_residual_errors(problem, pairs.rows).take(pairs.row_indices, axis=1)
    errors += errors[batch_indices, intercept_pairs].repeat(pairs.counts, axis=1)
    return Vertex(
        solution=solution,
        basis=basis,
        quantile_rows=pairs.get_rows(intercept_pairs),
        is_dual_feasible=is_converged & (dual_slacks >= -tolerances).all(axis=1),
        is_unique=((dual_slacks > tolerances) | (edge_norms == 0)).all(axis=1),
        is_primal_feasible=(signs * exact_residuals + errors).min(axis=1) >= 0,
    )


def compute_midpoint(
    first: BasicSolution, second: BasicSolution, selection: Bools | slice = slice(None)
) -> Floats:
    """Average the slopes of ``first[selection]`` and ``second``; exactly 0 where they cancel."""
    sums = first.slopes[selection] + second.slopes
    errors = first.slope_errors[selection] + second.slope_errors
    return np.where(np.abs(sums) <= errors, 0.0, sums / 2)


def _compute_basic_solution(problem: Problem, tied_rows: Ints, inverse: Floats) -> BasicSolution:
    """Return the slopes at which ``tied_rows[0]`` and ``tied_rows[1]`` have equal residuals."""
    # Iterative refinement in extended precision, on the uncentered data, corrects the last bits.
    input_rows = problem.input_rows[tied_rows]
    marker = problem.marker[input_rows, None]
    design = problem.design[input_rows]
    marker_differences = np.subtract(marker[0], marker[1], dtype=np.longdouble)
    design_differences = np.subtract(design[0], design[1], dtype=np.longdouble)
    slope_columns = inverse @ marker_differences.astype(np.float64)
    for _ in range(2):
        residuals = marker_differences - design_differences @ slope_columns
        slope_columns += inverse @ residuals.astype(np.float64)
    slopes = slope_columns[:, :, 0]
    magnitudes = np.abs(slope_columns)

    scales = problem.column_scales
    max_error = _MAX_RELATIVE_ERROR * problem.marker_scale
    center_magnitude = problem.center_magnitudes[0] + problem.center_magnitudes[1:] @ magnitudes
    centering_error = np.minimum(_ROUNDING_ERROR * center_magnitude, max_error)
    terms = np.abs(problem.y[tied_rows, None]) + np.abs(problem.z.T[tied_rows]) @ magnitudes
    errors = np.abs(inverse) @ (_ROUNDING_ERROR * (terms[0] + terms[1]) + centering_error[:, None])
    errors += _ROUNDING_ERROR * _CROSS_ERROR * (scales @ magnitudes)[:, None] / scales[:, None]
    errors = np.minimum(errors[:, :, 0], max_error / scales)
    slopes[magnitudes[:, :, 0] <= errors] = 0.0
    return BasicSolution(slopes, errors + _ROUNDING_ERROR * magnitudes[:, :, 0], centering_error)


@np.errstate(divide="ignore", invalid="ignore")  # for the kernel under NUMBA_DISABLE_JIT
def _run_simplex(
    program: LinearProgram, residuals: Floats, lexicographic_sign: int, initial_basis: Basis | None
) -> tuple[Floats, Basis, Bools]:
    """Pivot each program to its optimum; return the signs, the bases and the convergence flags.

    ``initial_basis`` is shared by the batch, and may be partly unset.
    """
    pairs = program.pairs
    n_pairs = len(residuals)
    n_slopes = len(pairs.x)
    intercept_pairs = np.full(program.intercept_costs.shape, UNSET)
    slope_pairs = np.full(program.slope_costs.shape, UNSET)
    if initial_basis is None:
        edges = np.eye(n_slopes)
        signs = np.where(residuals > 0, 1.0, -1.0)
    else:
        intercept_pairs[:] = initial_basis.intercept_pairs
        slope_pairs[:] = initial_basis.slope_pairs
        edges, signs, residuals = _move_to_basis(pairs, initial_basis, residuals)
    signs = signs * (program.weights > 0)
    intercept_gradient, slope_gradient = program.compute_gradients(signs)

    workspace = np.empty((4, n_pairs + n_slopes))
    queue = np.empty(n_pairs + 2, dtype=np.intp)
    tolerance = program.dual_tolerance
    max_pivots = 1000 + 200 * (n_slopes + 1) * intercept_gradient.shape[1]
    # Compiled code does not handle KeyboardInterrupt, so the kernel returns periodically.
    work_per_pivot = pairs.x.size + 10 * n_pairs + 3 * n_slopes * n_slopes
    pivots_per_call = min(1 + _WORK_PER_CALL // work_per_pivot, max_pivots)

    is_converged = np.empty(len(signs), dtype=bool)
    for index in range(len(signs)):
        current_residuals = residuals.copy()
        current_edges = edges.copy()
        for _ in range(0, max_pivots, pivots_per_call):
            arrays = (
                pairs.x,
                pairs.row_indices,
                pairs.intercept_indices,
                pairs.offsets,
                program.weights[index],
                current_residuals,
                signs[index],
                intercept_gradient[index],
                slope_gradient[index],
                intercept_pairs[index],
                slope_pairs[index],
                current_edges,
                workspace,
                queue,
            )
            status = startup.KERNEL.run_pivots(
                arrays, pivots_per_call, work_per_pivot, tolerance, float(lexicographic_sign)
            )
            if status != simplex.PAUSED:
                break
        is_converged[index] = status == simplex.OPTIMAL
    return signs, Basis(intercept_pairs, slope_pairs), is_converged


def _move_to_basis(pairs: Pairs, basis: Basis, residuals: Floats) -> tuple[Floats, Floats, Floats]:
    """Move to the point where the basic residuals are zero; return its edges, signs, residuals."""
    intercept_pairs = basis.intercept_pairs
    is_set = basis.slope_pairs != UNSET
    slope_pairs = basis.slope_pairs[is_set]
    reference_pairs = intercept_pairs[pairs.intercept_indices[slope_pairs]]
    basis_matrix = np.eye(len(is_set))
    basis_matrix[is_set] = pairs.get_design(slope_pairs) - pairs.get_design(reference_pairs)
    edges = np.asarray(np.linalg.inv(basis_matrix.T), dtype=np.float64)
    slope_step = (residuals[slope_pairs] - residuals[reference_pairs]) @ edges[is_set]
    intercept_step = residuals[intercept_pairs] - pairs.get_design(intercept_pairs) @ slope_step
    intercept_step[intercept_pairs == UNSET] = 0
    residuals = residuals - pairs.compute_fitted(slope_step, intercept_step)
    signs = np.where(residuals > 0, 1.0, -1.0)
    basic_pairs = np.append(intercept_pairs[intercept_pairs != UNSET], slope_pairs)
    residuals[basic_pairs] = 0
    signs[basic_pairs] = 0
    return edges, signs, residuals
