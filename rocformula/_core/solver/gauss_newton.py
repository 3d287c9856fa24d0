"""A local minimum for a nonlinear mean, by exact Gauss-Newton steps within a trust region."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rocformula._core.linalg import RankError
from rocformula._core.solver.active_set import minimize_exactly, solve_active_set
from rocformula._core.solver.censored import minimize_censored_loss
from rocformula._core.solver.loss import CheckLoss, QuantileFit
from rocformula._core.solver.problem import EPS, Problem, build_problem
from rocformula._core.solver.warm_start import MAX_DIRECT_PAIRS, compute_pair_budget, rank_residuals
from rocformula._core.typing import Floats
from rocformula.exceptions import SolverError

type ParameterFunction = Callable[[Floats], Floats]

_STEP_RTOL = 1e-10  # relative to the marker's scale
_GRADIENT_TOLERANCE = 1e-6  # the decrease in loss per unit of weight and of step length


@dataclass(frozen=True)
class NonlinearModel:
    """A marker, its mean function and Jacobian, and the loss."""

    marker: Floats
    mean: ParameterFunction
    jacobian: ParameterFunction
    loss: CheckLoss

    def fit_intercepts(self, slopes: Floats) -> QuantileFit | None:
        """Return the fit at ``slopes``, or None if the mean is not finite there."""
        resid = self.marker - self.mean(slopes)
        return self.loss.fit_intercepts(slopes, resid) if np.isfinite(resid @ resid) else None

    def linearize(self, fit: QuantileFit) -> Problem:
        """Return the linear problem that agrees with the model to first order at ``fit``."""
        design = self.jacobian(fit.slopes)
        if not np.isfinite(design).all():
            raise SolverError(
                f"The Jacobian of the mean is not finite at the parameters {fit.slopes}. Pass "
                "other values in start=."
            )
        linear_mean = design @ fit.slopes
        # Where the mean is linear, the marker is preserved bit for bit.
        is_linear = self.marker - linear_mean == fit.resid
        marker = np.where(is_linear, self.marker, fit.resid + linear_mean)
        loss = self.loss
        return build_problem(
            marker, design, loss.class_codes, loss.quantiles, loss.weights, loss.quantile_weights
        )


def find_local_minimum(model: NonlinearModel, start: Floats, max_steps: int) -> QuantileFit:
    """Descend from ``start`` until no step lowers the loss of the linearized problem."""
    fit = model.fit_intercepts(start)
    if fit is None:
        raise SolverError(
            f"The mean is not finite at the start values {start}. Pass other values in start=."
        )
    problem = model.linearize(fit)
    radius = np.inf
    for _ in range(max_steps):
        if radius == np.inf and not problem.is_identified():
            radius = problem.marker_scale
        slopes = _solve_subproblem(problem, model.loss, fit.slopes, radius)
        step_length = np.abs((slopes - fit.slopes) * problem.column_scales).max()
        step_error = 16 * EPS * np.abs(fit.slopes * problem.column_scales).sum()
        step_tolerance = _STEP_RTOL * problem.marker_scale + step_error
        trial = model.fit_intercepts(slopes) if step_length else fit
        if trial and step_length <= step_tolerance and step_length < radius / 2:
            _check_jacobian_rank(problem)
            return trial

        residual_error = step_error + EPS * problem.marker_scale
        loss_error = 16 * EPS * fit.objective + problem.total_weight * residual_error
        actual_decrease = fit.objective - trial.objective if trial else -np.inf
        if trial and radius == np.inf and actual_decrease > loss_error:
            fit = trial
            problem = model.linearize(fit)
            continue
        predicted_loss = model.loss.fit_linear_intercepts(problem, slopes).objective
        predicted_decrease = fit.objective - predicted_loss
        if predicted_decrease <= 100 * loss_error:
            # The curvature of the mean can put the optimum away from any vertex.
            max_decrease = _GRADIENT_TOLERANCE * problem.total_weight * step_length + loss_error
            if predicted_decrease > max_decrease:
                break
            _check_jacobian_rank(problem)
            return trial if trial and actual_decrease >= -loss_error else fit
        if radius == np.inf and (
            backtracked := _backtrack_step(model, fit, slopes, predicted_decrease)
        ):
            fit = backtracked
            problem = model.linearize(fit)
            continue
        if actual_decrease < predicted_decrease / 4:
            radius = step_length / 4
        elif actual_decrease > predicted_decrease * 3 / 4:
            radius = 2 * radius if step_length > 0.99 * radius else np.inf
        if trial and actual_decrease > 0:
            fit = trial
            problem = model.linearize(fit)
    raise SolverError(
        "The nonlinear fit did not reach a local minimum. A parameter may be diverging to "
        "infinity, or the mean may not be smooth. Pass other values in start=, or simplify the "
        "mean."
    )


def _check_jacobian_rank(problem: Problem) -> None:
    """Raise `RankError` if the design of the linearized ``problem`` is rank-deficient."""
    if not problem.is_identified():
        raise RankError(
            "The Jacobian is rank-deficient given the intercepts: a parameter only shifts the "
            "mean of a class, has no effect, or is collinear with others. Remove that parameter."
        )


def _backtrack_step(
    model: NonlinearModel, fit: QuantileFit, slopes: Floats, predicted_decrease: float
) -> QuantileFit | None:
    """Search toward ``slopes`` for a sufficient decrease; cheaper than a trust-region step."""
    for fraction in (1 / 2, 1 / 4, 1 / 8):
        trial = model.fit_intercepts(fit.slopes + fraction * (slopes - fit.slopes))
        if trial and fit.objective - trial.objective > fraction * predicted_decrease / 2:
            return trial
    return None


def _solve_subproblem(problem: Problem, loss: CheckLoss, slopes: Floats, radius: float) -> Floats:
    """Minimize the linearized ``problem`` within ``radius`` of ``slopes``, in standard units."""
    box_minimizer = partial(_minimize_in_box, center=slopes, radii=radius / problem.column_scales)
    minimizer = minimize_exactly if radius == np.inf else box_minimizer
    if loss.limit_distances is None:
        return minimizer(problem, slopes)
    return minimize_censored_loss(problem, loss, slopes, minimizer).slopes


def _minimize_in_box(problem: Problem, start: Floats, center: Floats, radii: Floats) -> Floats:
    """Return the optimal slopes subject to ``abs(slopes - center) <= radii``.

    The design may be rank-deficient: a slope that has no effect stays at ``center``.
    """
    # The unconstrained optimum is cheap at any distance, but the band below must grow to reach it.
    if len(problem.y) > MAX_DIRECT_PAIRS and problem.is_identified():
        with suppress(SolverError):
            step = minimize_exactly(problem, start) - center
            start = center + step / max(1, np.abs(step / radii).max())
    penalized = _add_box_penalty(problem, center, radii)
    half_width = compute_pair_budget(problem) // (2 * len(problem.intercept_costs))
    half_widths = np.full(len(penalized.intercept_costs), half_width)
    result = solve_active_set(penalized, rank_residuals(penalized, start), half_widths)
    if not result.is_verified:
        raise SolverError(
            "A trust-region step of the nonlinear fit could not be verified. Pass other values "
            "in start=, or simplify the mean."
        )
    return result.slopes


def _add_box_penalty(problem: Problem, center: Floats, radii: Floats) -> Problem:
    """Append a class of rows whose loss is an exact penalty for leaving the box.

    Its single intercept equals its largest residual. Inside the box, that belongs to a row of
    zeros; outside, to one of the two rows that bound each slope.
    """
    n_slopes = len(center)
    scales = np.diag(problem.column_scales)
    constraints = np.hstack([scales, -scales, np.zeros((n_slopes, 1))])
    y = np.concatenate([problem.y, center @ constraints - radii @ np.abs(constraints)])
    z = np.hstack([problem.z, constraints])
    penalty = 4.0 * problem.total_weight * n_slopes
    weights = problem.get_weights(np.arange(len(problem.y)))
    return replace(
        problem,
        marker=y,
        design=z.T,
        input_rows=np.arange(len(y)),
        class_offsets=np.append(problem.class_offsets, len(y)),
        y=y,
        z=z,
        weights=np.append(weights, np.full(constraints.shape[1], 2 * penalty)),
        intercept_classes=np.append(problem.intercept_classes, len(problem.class_offsets) - 1),
        intercept_weights=np.append(problem.intercept_weights, 1.0),
        intercept_costs=np.append(problem.intercept_costs, penalty),
        total_weight=problem.total_weight + penalty,
    )
