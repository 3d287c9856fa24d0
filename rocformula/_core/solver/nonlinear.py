"""Composite quantile regression with a nonlinear mean, by multistart optimization.

A cheap approximate descent from every start selects the candidates for an exact descent.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rocformula._core.ranks import compute_approximate_order
from rocformula._core.solver.arrays import subsample_evenly
from rocformula._core.solver.gauss_newton import (
    NonlinearModel,
    ParameterFunction,
    find_local_minimum,
)
from rocformula._core.solver.loss import CheckLoss, LimitDistances, QuantileFit
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

type RowRestriction = Callable[[Ints], tuple[ParameterFunction, ParameterFunction]]

_MAX_STEPS = 200
_MAX_STEPS_AFTER_FIRST_FIT = 40  # a slower candidate is usually diverging
_MAX_SCREENING_STEPS = 20
_MAX_SCREENING_ROWS = 500  # per class
_MAX_CANDIDATES = 3
_NORMAL_DENSITY = 0.25  # the normal's mean density at its quantiles, times its mean deviation
# In units of the residuals' scale:
_SMOOTHING_BANDWIDTH = 1e-3  # for the sign of a residual
_DUPLICATE_TOLERANCE = 0.1  # the mean distance between the fitted values of equivalent fits
# In units of the residuals' scale, per pair of row and quantile:
_SCREENING_TOLERANCE = 1e-4  # a smaller decrease in loss ends a descent
_MAX_EXCESS_LOSS = 5e-3  # of a candidate over the best


def solve_nonlinear(
    marker: Floats,
    mean: ParameterFunction,
    jacobian: ParameterFunction,
    starts: Floats,
    class_codes: Ints,
    quantiles: Floats,
    *,
    weights: Floats | None = None,
    quantile_weights: Floats | None = None,
    lower: Floats | float | None = None,
    upper: Floats | float | None = None,
    restrict: RowRestriction | None = None,
) -> QuantileFit:
    """Return the best verified local minimum of the composite check loss.

    Parameters
    ----------
    marker, class_codes, quantiles, weights, quantile_weights, lower, upper
        As for a linear mean.
    mean, jacobian : callable
        Map q parameters to arrays of shape (n,) and (n, q). The mean need not be finite everywhere.
    starts : ndarray of shape (S, q)
        If several converge to the same fitted values, the first is used.
    restrict : callable, optional
        Maps row indices to the ``mean`` and ``jacobian`` of those rows. It affects only the run
        time of large samples, whose starts are screened on a subsample.

    Raises
    ------
    SolverError
        If no local minimum can be verified, or the Jacobian there is rank-deficient.
    """
    starts = np.asarray(starts, dtype=np.float64)
    loss = CheckLoss(class_codes, quantiles, weights, quantile_weights=quantile_weights)
    model = NonlinearModel(marker, mean, jacobian, loss)
    limit_distances = LimitDistances.from_limits(marker, lower, upper)
    errors = []
    with np.errstate(all="ignore"):  # trial steps may leave the mean's domain
        for candidates in _prioritize_starts(model, starts, restrict):
            fits: list[QuantileFit] = []
            for start in candidates:
                max_steps = _MAX_STEPS_AFTER_FIRST_FIT if fits else _MAX_STEPS
                try:
                    fits.append(_fit_from_start(model, limit_distances, start, max_steps))
                except SolverError as error:
                    errors.append(error)
            if fits:
                min_loss = min(fit.objective for fit in fits)
                threshold = min_loss + 1e-12 * abs(min_loss)
                return next(fit for fit in fits if fit.objective <= threshold)
    raise errors[0]


def _fit_from_start(
    model: NonlinearModel, limit_distances: LimitDistances | None, start: Floats, max_steps: int
) -> QuantileFit:
    """Minimize the uncensored loss and then the censored loss, as the linear fit does."""
    fit = find_local_minimum(model, start, max_steps)
    if limit_distances is None:
        return fit
    censored_loss = replace(model.loss, limit_distances=limit_distances)
    return find_local_minimum(replace(model, loss=censored_loss), fit.slopes, max_steps)


def _prioritize_starts(
    model: NonlinearModel, starts: Floats, restrict: RowRestriction | None
) -> list[list[Floats]]:
    """Return batches of starts for exact descent; a batch is a fallback for those before it."""
    subsampled_model = _subsample_model(model, restrict)
    candidates = screen_starts(subsampled_model, starts)
    if subsampled_model is model or len(candidates) < 2:
        return [candidates, [starts[0]]]
    # Exact descents are slow in a large sample, so try one at a time, by loss over all rows.
    fits = filter(None, map(model.fit_intercepts, candidates))
    return [*([fit.slopes] for fit in sorted(fits, key=lambda fit: fit.objective)), [starts[0]]]


def _subsample_model(model: NonlinearModel, restrict: RowRestriction | None) -> NonlinearModel:
    """Return ``model`` on a weighted systematic sample of each large class."""
    loss = model.loss
    if max(map(len, loss.class_indices)) <= _MAX_SCREENING_ROWS:
        return model
    subsamples = [_subsample_by_marker(rows, model.marker) for rows in loss.class_indices]
    rows = np.concatenate(subsamples)
    weights = np.concatenate(
        [
            np.full(len(subsample), len(class_rows) / len(subsample))
            for class_rows, subsample in zip(loss.class_indices, subsamples)
        ]
    )
    if loss.weights is not None:
        weights *= loss.weights[rows]
    mean, jacobian = (
        restrict(rows)
        if restrict
        else (lambda slopes: model.mean(slopes)[rows], lambda slopes: model.jacobian(slopes)[rows])
    )
    loss = replace(loss, class_codes=loss.class_codes[rows], weights=weights)
    return NonlinearModel(model.marker[rows], mean, jacobian, loss)


def _subsample_by_marker(rows: Ints, marker: Floats) -> Ints:
    """Return a subsample of ``rows``, equally spaced in the order of ``marker``."""
    order = compute_approximate_order(marker[rows], [0, len(rows)])
    return rows[subsample_evenly(order, _MAX_SCREENING_ROWS)]


class _Iterate(NamedTuple):
    """A point of an approximate descent."""

    fit: QuantileFit
    centered_resid: Floats  # the residuals minus their class's middle intercept
    resid_scale: float


def screen_starts(model: NonlinearModel, starts: Floats) -> list[Floats]:
    """Return the distinct end points of the best approximate descents, in ``starts`` order."""
    optimizer = _LevenbergMarquardt(model)
    results = [optimizer.minimize_loss(fit) for fit in map(model.fit_intercepts, starts) if fit]
    if not results:
        return []
    best = min(results, key=lambda result: result.fit.objective)
    threshold = best.fit.objective + _MAX_EXCESS_LOSS * best.resid_scale * optimizer.total_weight
    candidates: list[_Iterate] = []
    for result in results:
        if result.fit.objective <= threshold and not any(
            optimizer.is_duplicate(result, candidate) for candidate in candidates
        ):
            candidates.append(result)
    max_loss = sorted(candidate.fit.objective for candidate in candidates)[:_MAX_CANDIDATES][-1]
    return [candidate.fit.slopes for candidate in candidates if candidate.fit.objective <= max_loss]


class _LevenbergMarquardt:
    """Approximate descent with the loss's gradient and its Hessian under normal errors."""

    def __init__(self, model: NonlinearModel) -> None:
        loss = model.loss
        self.model = model
        self.weights = np.ones(len(model.marker)) if loss.weights is None else loss.weights
        self.class_codes = loss.class_codes.astype(np.intp)
        self.loss_weights = loss.loss_weights.T.take(self.class_codes, axis=1)
        self.total_weight = (self.loss_weights @ self.weights).sum()
        weights_by_class = np.eye(self.class_codes.max() + 1)[:, self.class_codes] * self.weights
        self.averaging_matrix = weights_by_class / weights_by_class.sum(axis=1, keepdims=True)

    def minimize_loss(self, fit: QuantileFit) -> _Iterate:
        """Step from ``fit`` until the loss decreases by less than the screening tolerance."""
        iterate = self._build_iterate(fit)
        damping = 1e-3
        negative_gradient, hessian = self._compute_derivatives(iterate)
        for _ in range(_MAX_SCREENING_STEPS):
            if not (np.isfinite(hessian).all() and iterate.resid_scale > 0):
                break
            ridge = np.diag(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
            unit_step = np.linalg.solve(hessian + damping * ridge, negative_gradient)
            step = iterate.resid_scale * unit_step
            tolerance = _SCREENING_TOLERANCE * iterate.resid_scale * self.total_weight
            trial = self.model.fit_intercepts(iterate.fit.slopes + step)
            if trial and (decrease := iterate.fit.objective - trial.objective) > 0:
                iterate = self._build_iterate(trial)
                damping = max(damping / 10, 1e-12)
                if decrease < tolerance:
                    break
                negative_gradient, hessian = self._compute_derivatives(iterate)
            elif step @ negative_gradient < tolerance:
                break
            else:
                damping = max(10 * damping, 1e-3)
        return iterate

    def is_duplicate(self, iterate: _Iterate, other: _Iterate) -> bool:
        """Return whether two iterates have nearly the same fitted values."""
        distances = np.abs(iterate.centered_resid - other.centered_resid)
        mean_distance = np.average(distances, weights=self.weights)
        return bool(mean_distance <= _DUPLICATE_TOLERANCE * iterate.resid_scale)

    def _build_iterate(self, fit: QuantileFit) -> _Iterate:
        middle_intercepts = fit.intercepts[:, fit.intercepts.shape[1] // 2]
        centered_resid = fit.resid - middle_intercepts.take(self.class_codes)
        magnitudes = np.abs(centered_resid)
        median_rank = len(magnitudes) // 2
        max_magnitude = 10 * np.partition(magnitudes, median_rank)[median_rank] or np.inf
        resid_scale = self.weights @ magnitudes.clip(max=max_magnitude) / self.weights.sum()
        return _Iterate(fit, centered_resid, float(resid_scale))

    def _compute_derivatives(self, iterate: _Iterate) -> tuple[Floats, Floats]:
        """Return the negative gradient of the loss, and its Hessian at unit residual scale."""
        design = self.model.jacobian(iterate.fit.slopes)
        design = design - (self.averaging_matrix @ design).take(self.class_codes, axis=0)
        weighted_design = design.T * self.weights
        intercepts = iterate.fit.intercepts.T
        # A start at a vertex has zero residuals, whose signs must not depend on rounding error.
        residuals = iterate.fit.resid - intercepts.take(self.class_codes, axis=1)
        bandwidth = _SMOOTHING_BANDWIDTH * iterate.resid_scale
        # The weight of the intercepts below each row, up to a constant that centering cancels.
        scores = ((residuals / bandwidth).clip(-0.5, 0.5) * self.loss_weights).sum(axis=0)
        hessian = weighted_design * self.loss_weights.sum(axis=0) @ design * _NORMAL_DENSITY
        return weighted_design @ scores, hessian
