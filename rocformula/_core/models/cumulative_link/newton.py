"""Newton's method for the likelihood, under normal priors whose variances can be estimated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from rocformula._core.models.cumulative_link.likelihood import (
    ClassLikelihood,
    ClassRows,
    Information,
)
from rocformula._core.models.cumulative_link.links import Link
from rocformula._core.typing import Bools, Floats, Ints

_MAX_EVALUATIONS = 200
_MIN_STEP_SIZE = 2.0**-50
# Tolerances on the squared Newton decrement, which is twice the remaining gain in log-likelihood.
# Within the loose one, a single further step reaches the maximum.
_LOOSE_TOLERANCE = 1e-4
_STRICT_TOLERANCE = 1e-10
_N_TUNING_STEPS = 3
_PRECISION_UPDATES_PER_STEP = 6
# With this hyperprior, a block of coefficients without signal retains a tenth of its variance.
_HYPERPRIOR_SUM_OF_SQUARES = 0.02
_HYPERPRIOR_DF = 0.2


@dataclass(frozen=True)
class Prior:
    """Each coefficient's prior precision, and its block's code, or -1 if the precision is fixed."""

    precision: Floats
    block_codes: Ints

    def update_precision(
        self, precision: Floats, coefficients: Floats, gradient: Floats, information: Floats
    ) -> Floats:
        """Rescale each block by Fellner and Schall's update, on the quadratic approximation.

        ``precision`` is returned if the update makes the penalized ``information`` indefinite.
        """
        linear_term = gradient + information @ coefficients
        bins = self.block_codes + 1
        updated = precision
        covariance = _invert_penalized_information(information, precision)
        for _ in range(_PRECISION_UPDATES_PER_STEP):
            squares = np.bincount(bins, (covariance @ linear_term) ** 2 * self.precision)
            df = np.bincount(bins, 1 - covariance.diagonal() * updated).clip(0)
            factors = (df + _HYPERPRIOR_DF) / (squares + _HYPERPRIOR_SUM_OF_SQUARES)
            updated = self.precision * np.append(1, factors[1:])[bins]
            covariance = _invert_penalized_information(information, updated)
        return precision if np.isnan(covariance).any() else updated


@dataclass(frozen=True)
class LinkParameters:
    """The model's parameters, with the coefficients' prior precision."""

    cuts: Floats
    coefficients: Floats
    precision: Floats


def _invert_penalized_information(information: Floats, precision: Floats) -> Floats:
    """Return the inverse (..., p, p), which is NaN unless the matrix is positive definite."""
    inverse_factors = information + np.diag(precision)
    for fit in np.ndindex(information.shape[:-2]) if len(precision) else ():
        factor, is_indefinite = lapack.dpotrf(inverse_factors[fit], lower=True)
        inverse_factors[fit] = np.nan if is_indefinite else lapack.dtrtri(factor, lower=True)[0]
    return inverse_factors.mT @ inverse_factors


def compute_information(
    evaluations: Sequence[ClassLikelihood], n_cuts: int, precision: Floats
) -> tuple[Information, Floats]:
    """Return the information, and the inverse of the penalized profile information or NaN.

    With a scale model, the Hessian can be indefinite far from the maximum. The Gauss-Newton
    approximation is then used.
    """

    def compute(is_exact: Bools) -> tuple[Information, Floats]:
        information = Information(evaluations, n_cuts, len(precision), is_exact)
        covariance = _invert_penalized_information(information.profile_information, precision)
        return information, covariance

    information, covariance = compute(np.ones(evaluations[0].z.shape[1:-1], dtype=bool))
    is_definite = np.asarray(np.isfinite(covariance).all(axis=(-2, -1)))
    return (information, covariance) if is_definite.all() else compute(is_definite)


def maximize_likelihoods(
    class_rows: Sequence[ClassRows], link: Link, start: LinkParameters, prior: Prior | None = None
) -> LinkParameters:
    """Maximize the penalized likelihood of each of several fits; NaN where there is no maximum.

    The cuts and the coefficients have a row for each fit. With one fit and a ``prior``, the
    precisions are estimated too.
    """
    search = _Search(start, prior)
    fits = np.arange(len(start.cuts))
    for _ in range(_MAX_EVALUATIONS):
        trial = search.get_trial(fits)
        evaluations = [
            rows.evaluate_likelihood(link, trial.cuts, trial.coefficients) for rows in class_rows
        ]
        is_accepted = _compute_objectives(evaluations, trial) >= search.min_objectives[fits]
        search.step_sizes[fits[~is_accepted]] /= 2
        if is_accepted.all():
            search.plan_steps(fits, trial, evaluations)
        elif is_accepted.any():
            evaluations = [evaluation.select_fits(is_accepted) for evaluation in evaluations]
            search.plan_steps(fits[is_accepted], search.get_trial(fits[is_accepted]), evaluations)
        is_active = search.step_sizes[fits] > _MIN_STEP_SIZE
        if not is_active.any():
            break
        if not is_active.all():
            class_rows = [rows.select_fits(is_active) for rows in class_rows]
            fits = fits[is_active]
    return search.split(search.maxima)


class _Search:
    """The state of each fit's line search. A point is the cuts, and then the coefficients.

    A fit has ended once its step size is 0, and has converged if its row of ``maxima`` is set.
    """

    def __init__(self, start: LinkParameters, prior: Prior | None) -> None:
        n_fits, self._n_cuts = start.cuts.shape
        self._prior = prior
        self._precision = start.precision
        self._tuning_steps_left = _N_TUNING_STEPS if prior else 0
        self._points = np.hstack([start.cuts, start.coefficients])
        self._steps = np.zeros_like(self._points)
        self._rescalings = np.ones(n_fits)
        self.step_sizes = np.ones(n_fits)
        self.min_objectives = np.full(n_fits, -np.inf)
        self.maxima = np.full_like(self._points, np.nan)

    def split(self, points: Floats) -> LinkParameters:
        n_cuts = self._n_cuts
        return LinkParameters(points[:, :n_cuts], points[:, n_cuts:], self._precision)

    def get_trial(self, fits: Ints) -> LinkParameters:
        sizes = self.step_sizes[fits, None]
        points = self._points[fits] + sizes * self._steps[fits]
        return self.split(points * np.where(sizes == 1, self._rescalings[fits, None], 1))

    def plan_steps(
        self, fits: Ints, params: LinkParameters, evaluations: Sequence[ClassLikelihood]
    ) -> None:
        """Move these fits to ``params``, and end them or compute their next steps."""
        information, covariance = compute_information(evaluations, self._n_cuts, self._precision)
        is_tuning = self._tuning_steps_left > 0
        if self._prior and is_tuning:
            profile = information.profile_information
            self._precision = self._prior.update_precision(
                self._precision, params.coefficients[0], information.profile_gradient[0], profile[0]
            )
            covariance = _invert_penalized_information(profile, self._precision)
            params = LinkParameters(params.cuts, params.coefficients, self._precision)
        gradient = information.profile_gradient - self._precision * params.coefficients
        step = np.matvec(covariance, gradient)
        conditional_cut_step = information.solve(information.cut_gradient[..., None])[..., 0]
        cut_step = conditional_cut_step - np.matvec(information.cut_sensitivity, step)
        gains = np.vecdot(gradient, step)
        decrements = gains + np.vecdot(information.cut_gradient, conditional_cut_step)
        self._tuning_steps_left -= bool(decrements[0] < 10 + len(self._precision))

        self._points[fits] = np.hstack([params.cuts, params.coefficients])
        self._steps[fits] = np.hstack([cut_step, step])
        objectives = _compute_objectives(evaluations, params)
        self.min_objectives[fits] = objectives - (1e-11 * np.abs(objectives) + 1e-9)
        # The first step is least squares on the scores, so it is rescaled to unit error variance.
        total_weights = sum(evaluation.rows.weights.sum(axis=1) for evaluation in evaluations)
        r_squared = np.minimum(gains / total_weights, 0.9) * ~params.coefficients.any(axis=1)
        self._rescalings[fits] = (1 - r_squared) ** -0.5

        has_ended = ~np.isfinite(decrements)
        if not is_tuning and (is_close := decrements < _LOOSE_TOLERANCE).any():
            is_stationary = decrements < _STRICT_TOLERANCE
            changes = _compute_max_predictor_changes(evaluations, step)
            is_converged = is_close & (changes < np.where(is_stationary, 0.01, 1e-4))
            converged = fits[is_converged]
            self.maxima[converged] = self._points[converged] + self._steps[converged]
            # When the parameters diverge, the decrement vanishes but the step does not.
            has_ended |= is_converged | is_stationary
        self.step_sizes[fits] = np.where(has_ended, 0, _limit_step_sizes(params.cuts, cut_step))


def _limit_step_sizes(cuts: Floats, steps: Floats) -> Floats:
    """Return the largest powers of two, up to 1, that keep each row of ``cuts`` increasing."""
    with np.errstate(invalid="ignore", divide="ignore"):  # from infinite cuts
        shrinkage = np.fmax.reduce(-np.diff(steps) / np.diff(cuts), axis=1, initial=0.5)
    return 0.5 ** np.frexp(shrinkage.clip(max=1e300))[1]


def _compute_objectives(evaluations: Sequence[ClassLikelihood], params: LinkParameters) -> Floats:
    """Return each fit's penalized log-likelihood."""
    total = sum(np.vecdot(part.rows.weights, part.log_likelihood) for part in evaluations)
    return total - params.coefficients**2 @ params.precision / 2


def _compute_max_predictor_changes(evaluations: Sequence[ClassLikelihood], step: Floats) -> Floats:
    """Return the largest change that each fit's ``step`` makes to a row's location or log scale."""
    changes = [
        (np.abs(change) * (evaluation.rows.weights > 0)).max(axis=1)
        for evaluation in evaluations
        for change in evaluation.rows.compute_predictors(step)
    ]
    return np.max(changes, axis=0)
