"""An initial simplex basis for a program with many slopes, from an interior-point method.

A cold simplex start takes ten or more pivots per slope, and each reads the whole design.
Mehrotra's predictor-corrector method needs about fifteen matrix products instead. It only chooses
the initial basis, so its rounding errors affect the run time but never the solution.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import linalg, sparse

from rocformula._core.solver.program.pairs import UNSET, Basis, LinearProgram, Pairs
from rocformula._core.typing import Floats

_MAX_STEPS = 60
_INITIAL_BARRIER = 0.3  # relative to a typical residual
_MIN_RELATIVE_WEIGHT = 1e-6
_FRACTION_TO_BOUNDARY = 0.99
_DUAL_TOLERANCE = 3e-3  # a normalized dual value this near a bound marks its pair as nonbasic
_MAX_INTERIOR_RATIO = 1.1  # interior duals per basic pair at which pivots become faster than steps
_RIDGE = 1e-12  # the Hessian is singular if the optimum is not unique
_MIN_FLOAT32_PIVOT = 1e-4  # relative to the diagonal; a smaller Cholesky pivot needs float64
_MIN_LU_PIVOT = 1e-8  # in standard units; a smaller pivot is rounding error
_MAX_SPARSE_DENSITY = 0.05  # below this proportion of nonzeros, sparse products are faster


class UnboundedError(Exception):
    """The program's objective is unbounded below."""


class _Iterate(NamedTuple):
    """Positive primal and dual variables, or a step in them. Both arrays have shape (2, m)."""

    primal: Floats  # the positive and negative parts of each residual
    dual: Floats  # their complementary variables, divided by the pair's weight; they sum to 1

    def take_step(self, step: _Iterate, fraction: float) -> tuple[_Iterate, float]:
        """Move at most ``fraction`` of the way to the boundary; also return the dual step size."""
        primal_size = fraction / max(fraction, -(step.primal / self.primal).min())
        dual_size = fraction / max(fraction, -(step.dual / self.dual).min())
        primal = self.primal + primal_size * step.primal
        dual = self.dual + dual_size * step.dual
        return _Iterate(primal, dual), dual_size


def should_use_interior_point(n_slopes: int, n_pairs: int) -> bool:
    """Return whether an interior-point start is faster than a cold simplex start."""
    return n_slopes >= 20 and n_slopes**2 * n_pairs > 3e6


def find_initial_basis(
    program: LinearProgram, residuals: Floats, marker_scale: float
) -> tuple[Basis, Floats]:
    """Return a nearly optimal basis for a batch of one program, and the change in ``residuals``.

    Raises `UnboundedError` if it detects that there is no optimum.
    """
    system = _NewtonSystem(program)
    # Start on the central path at the current slopes, which is robust to outliers.
    # On that path, each pair's ``primal * dual`` is inversely proportional to its weight.
    relative_weights = np.maximum(system.weights / system.weights.mean(), _MIN_RELATIVE_WEIGHT)
    barrier = _INITIAL_BARRIER * np.abs(residuals).clip(max=marker_scale).mean() / relative_weights
    primal = barrier + (np.hypot(residuals, 2 * barrier) + np.array([residuals, -residuals])) / 2
    iterate = _Iterate(primal, barrier / primal)
    dual_infeasibility = 1.0  # relative to its initial value
    max_interior = _MAX_INTERIOR_RATIO * (program.intercept_costs.size + program.slope_costs.size)
    for _ in range(_MAX_STEPS):
        n_interior = np.count_nonzero(iterate.dual.min(axis=0) > _DUAL_TOLERANCE)
        is_converged = n_interior <= max_interior and dual_infeasibility < _DUAL_TOLERANCE
        if is_converged or not system.factorize_hessian(iterate):
            break
        products = iterate.primal * iterate.dual
        predictor = system.compute_step(iterate, -products)
        predicted, _ = iterate.take_step(predictor, 1.0)
        duality_gap = (products @ relative_weights).mean()
        predicted_gap = ((predicted.primal * predicted.dual) @ relative_weights).mean()
        centering = min(predicted_gap / duality_gap, 1.0) ** 3
        target_products = duality_gap / len(residuals) * centering / relative_weights
        corrector = system.compute_step(
            iterate, target_products - products - predictor.primal * predictor.dual
        )
        iterate, dual_step_size = iterate.take_step(corrector, _FRACTION_TO_BOUNDARY)
        dual_infeasibility *= 1 - dual_step_size
    basis = _select_basis(program.pairs, iterate.dual.min(axis=0))
    return basis, iterate.primal[0] - iterate.primal[1] - residuals


class _NewtonSystem:
    """The optimality conditions of one program, linearized at an iterate."""

    design: Any  # (r, q): a sparse array, or a dense float32 or float64 array

    def __init__(self, program: LinearProgram) -> None:
        self.weights = program.weights[0]
        self.intercept_costs = program.intercept_costs[0]
        self.slope_costs = program.slope_costs[0]
        self.pairs = program.pairs
        x = program.pairs.x
        if np.count_nonzero(x) < _MAX_SPARSE_DENSITY * x.size:  # a factor with many levels
            self.design = sparse.csr_array(x.T)
            self.pairs = replace(self.pairs, x=self.design.T)
        else:
            self.design = np.ascontiguousarray(x.T, dtype=np.float32)

    def factorize_hessian(self, iterate: _Iterate) -> bool:
        """Factorize the slopes' Hessian, with the intercepts eliminated; return True on success.

        Single precision takes half the time, and suffices until the Hessian is nearly singular.
        """
        pairs = self.pairs
        dtype = self.design.dtype
        self.ratios = iterate.primal / iterate.dual
        self.dual_rates = 1 / (self.ratios[0] + self.ratios[1])  # per unit change of the residual
        curvatures = self.weights * self.dual_rates
        self.intercept_curvatures = np.add.reduceat(curvatures, pairs.offsets[:-1])
        max_curvature = curvatures.max()
        proportions = (curvatures / self.intercept_curvatures.repeat(pairs.counts)).astype(dtype)
        averaging_matrix = sparse.csr_array((proportions, pairs.row_indices, pairs.offsets)).tocsc()
        self.means = _convert_to_dense(averaging_matrix @ self.design)
        row_scales = np.sqrt(np.bincount(pairs.row_indices, curvatures) / max_curvature)
        scaled_design = self.design * row_scales.astype(dtype)[:, None]
        hessian = max_curvature * _convert_to_dense(scaled_design.T @ scaled_design)
        diagonal = hessian.diagonal().copy()
        hessian -= (self.means.T * self.intercept_curvatures) @ self.means
        hessian.flat[:: len(hessian) + 1] += _RIDGE * diagonal
        self.cholesky, error_code = linalg.lapack.dpotrf(hessian.T, clean=False, overwrite_a=True)
        min_pivot = 0.0 if dtype == np.float64 else _MIN_FLOAT32_PIVOT
        if not error_code and (self.cholesky.diagonal() ** 2 > min_pivot * diagonal).all():
            return True
        if dtype == np.float64:
            return False
        self.design = np.ascontiguousarray(pairs.x.T)
        return self.factorize_hessian(iterate)

    def compute_step(self, iterate: _Iterate, product_changes: Floats) -> _Iterate:
        """Return the step to dual feasibility that adds ``product_changes`` to primal * dual."""
        primal_changes = product_changes / iterate.dual
        offsets = primal_changes[1] - primal_changes[0]
        intercept_sums, slope_sums = self.pairs.multiply_transposed(
            self.weights * (iterate.dual[1] + self.dual_rates * offsets)
        )
        intercept_rhs = intercept_sums - self.intercept_costs
        slope_rhs = slope_sums - self.slope_costs
        slope_step = linalg.lapack.dpotrs(self.cholesky, slope_rhs - intercept_rhs @ self.means)[0]
        intercept_step = intercept_rhs / self.intercept_curvatures - self.means @ slope_step
        fitted_step = self.pairs.compute_fitted(slope_step, intercept_step)
        asymptotic_derivative = (
            self.slope_costs @ slope_step
            + self.intercept_costs @ intercept_step
            - self.weights @ np.minimum(fitted_step, 0)
        )
        if asymptotic_derivative < -1e-6 * (self.weights @ np.abs(fitted_step)):
            raise UnboundedError
        dual_change = self.dual_rates * (offsets - fitted_step)
        dual_step = np.array([-dual_change, dual_change])
        return _Iterate(primal_changes - self.ratios * dual_step, dual_step)


def _convert_to_dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix.astype(np.float64, copy=False)


def _select_basis(pairs: Pairs, dual_slacks: Floats) -> Basis:
    """Return a maximal set of independent pairs among those with the largest ``dual_slacks``."""
    n_slopes = len(pairs.x)
    n_intercepts = len(pairs.counts)
    candidates = np.flatnonzero(dual_slacks > _DUAL_TOLERANCE)
    candidates = candidates[np.argsort(-dual_slacks[candidates])[: 2 * (n_slopes + n_intercepts)]]
    candidate_intercepts = pairs.intercept_indices[candidates]
    intercept_pairs = np.full(n_intercepts, UNSET)
    intercept_indices, first_indices = np.unique(candidate_intercepts, return_index=True)
    intercept_pairs[intercept_indices] = candidates[first_indices]
    reference_pairs = intercept_pairs[candidate_intercepts]
    contrasts = pairs.get_design(candidates) - pairs.get_design(reference_pairs)
    # Partial pivoting selects an identity row (an unset pair) only if no pair determines a slope.
    matrix = np.vstack(
        [contrasts * dual_slacks[candidates, None], _MIN_LU_PIVOT * np.eye(n_slopes)]
    )
    is_selected = linalg.lu(matrix, p_indices=True, check_finite=False)[0] < n_slopes
    slope_pairs = np.full(n_slopes, UNSET)
    slope_pairs[~is_selected[-n_slopes:]] = candidates[is_selected[:-n_slopes]]
    return Basis(intercept_pairs, slope_pairs)
