"""The two stages of ROC-GLM: placement values among the controls, then a binary regression."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import take_rows
from rocformula._core.distributions.conditional import compute_tail_indicator
from rocformula._core.distributions.errors import PROPORTION_NOISE, EmpiricalDistribution
from rocformula._core.inference.curve_intervals import compute_level_window
from rocformula._core.inference.influence import Influence
from rocformula._core.models.cumulative_link.links import Link
from rocformula._core.models.roc_glm.binary import BinaryRegression
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Bools, Floats
from rocformula.exceptions import SolverError

_MIN_RATE_SLOPE = 1e-3
_MAX_CONDITION_NUMBER = 1e12


def _standardize_columns(columns: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the rows of ``columns`` (q, n) as z-scores, their means and their deviations."""
    means = columns @ weights
    centered = columns - means[:, None]
    scales = np.sqrt(centered**2 @ weights)
    if not (scales > compute_rounding_noise(np.abs(means))).all():
        raise SolverError("A covariate is constant among the cases or among the controls.")
    return centered / scales[:, None], means, scales


@dataclass(frozen=True, eq=False)
class GLMFit:
    """ROC(f | x) = G(a + b G^-1(f) + x beta), where the controls' marker is x gamma plus an error.

    It is a `ParameterError` of ``params``, which are a, b, beta and gamma.

    Attributes
    ----------
    sign : int
        -1 where low markers mean disease. Gamma describes the marker itself.
    is_roc_column : ndarray of bool
        Whether each column of ``sample.exog`` belongs to beta, and not to gamma.
    fpr : ndarray, shape (K,)
        The rates at which the curve is fitted.
    """

    sample: Sample
    sign: int
    is_roc_column: Bools
    link: Link
    fpr: Floats
    params: Floats

    @classmethod
    def fit(cls, sample: Sample, sign: int, is_roc_column: Bools, link: Link, fpr: Floats) -> Self:
        """Estimate the parameters."""
        fit = cls(sample, sign, is_roc_column, link, fpr, np.zeros(2 + len(is_roc_column)))
        # The curve's parameters are filled in last, since nothing that is cached depends on them.
        if len(fit.control_slopes):
            controls = sample.marker[sample.class_indices[0]]
            fit.control_slopes[:] = fit.control_projection @ (controls - controls.mean())
        standardized = fit.regression.fit()
        if standardized is None or standardized[0] < _MIN_RATE_SLOPE:
            raise SolverError(
                f"The ROC curve has no finite fit between the false positive rates {fpr[0]:.3g} "
                f"and {fpr[-1]:.3g}: the cases, or those at some values of roc=, are all "
                "positive or all negative there, or the curve is flat. Extend fpr= toward 0 and "
                "1, merge rare levels, or use CQR."
            )
        fit.params[: fit.n_roc_params] = fit.unscaling_matrix @ standardized
        return fit

    def refit(self, sample: Sample) -> Floats:
        """Return the parameters of the same model in another sample."""
        return self.fit(sample, self.sign, self.is_roc_column, self.link, self.fpr).params

    def with_params(self, sample: Sample, params: Floats) -> Self:
        """Return the fit of another sample whose parameters are known."""
        return replace(self, sample=sample, params=params)

    @property
    def n_roc_params(self) -> int:
        """The number of parameters before gamma."""
        return 2 + int(self.is_roc_column.sum())

    @property
    def control_slopes(self) -> Floats:
        """Gamma."""
        return self.params[self.n_roc_params :]

    def _get_columns(self, class_code: int, is_selected: Bools) -> Floats:
        """Return some columns of a class's design rows, shape (columns, rows)."""
        return self.sample.exog.T[is_selected].take(self.sample.class_indices[class_code], axis=1)

    @cached_property
    def control_projection(self) -> Floats:
        """The map from the controls' markers to their least-squares slopes, (slopes, controls)."""
        weights = self.sample.compute_normalized_weights(0)
        design, _, scales = _standardize_columns(self._get_columns(0, ~self.is_roc_column), weights)
        moments = design * weights @ design.T
        if len(moments) and np.linalg.cond(moments) > _MAX_CONDITION_NUMBER:
            raise SolverError("The covariates are collinear among the controls.")
        return np.linalg.inv(moments) / scales[:, None] @ (design * weights)

    @cached_property
    def _control_means(self) -> Floats:
        return self._get_columns(0, ~self.is_roc_column) @ self.sample.compute_normalized_weights(0)

    def center_covariates(self, exog: Floats) -> Floats:
        """Return gamma's columns minus their means, where its error does not move the controls."""
        return exog[:, ~self.is_roc_column] - self._control_means

    @cached_property
    def _residuals(self) -> Floats:
        """Each row's marker minus the controls' linear term at its covariates."""
        return self.sample.marker - self.center_covariates(self.sample.exog) @ self.control_slopes

    @cached_property
    def noise(self) -> float:
        """The rounding noise in a residual."""
        if not len(self.control_slopes):
            return 0.0
        terms = np.abs(self.sample.exog[:, ~self.is_roc_column]) @ np.abs(self.control_slopes)
        magnitude = np.abs(self.sample.marker[self.sample.class_indices[0]]).mean() + terms.max()
        return float(compute_rounding_noise(16 * magnitude))

    def build_control_errors(self, sign: int) -> EmpiricalDistribution:
        """Return the distribution of ``sign`` times the controls' residuals."""
        rows = self.sample.class_indices[0]
        weights = take_rows(self.sample.weights, rows)
        return EmpiricalDistribution(sign * self._residuals[rows], weights, self.noise)

    @cached_property
    def control_errors(self) -> EmpiricalDistribution:
        """That distribution, oriented so that larger values mean disease."""
        return self.build_control_errors(self.sign)

    def _compute_responses(self) -> Floats:
        """Return whether each case's placement value is at most each rate, shape (K, cases).

        A placement value counts a tied control as above the case, as in Alonzo and Pepe. Further
        tied controls give fractional credit, or else a coarse marker's curve would be too low.
        """
        residuals = self.sign * self._residuals[self.sample.class_indices[1]]
        noise = self.noise + compute_rounding_noise(np.abs(residuals))
        above, at_or_above = self.control_errors.sf(residuals, noise)
        responses = (at_or_above <= self.fpr[:, None] + PROPORTION_NOISE).astype(float)
        start = above + 1 / self.control_errors.size
        (tied,) = (at_or_above > start + PROPORTION_NOISE).nonzero()
        credit = (self.fpr[:, None] - start[tied]) / (at_or_above - start)[tied]
        responses[:, tied] = credit.clip(0, 1)
        return responses

    @cached_property
    def _case_design(self) -> tuple[Floats, Floats, Floats]:
        weights = self.sample.compute_normalized_weights(1)
        return _standardize_columns(self._get_columns(1, self.is_roc_column), weights)

    @cached_property
    def regression(self) -> BinaryRegression:
        """The second stage."""
        weights = self.sample.compute_normalized_weights(1)
        design = np.vstack([np.ones(len(weights)), self._case_design[0]])
        rate_scores = self.link.compute_quantile(self.fpr, 1)
        return BinaryRegression(self.link, rate_scores, design, self._compute_responses(), weights)

    @cached_property
    def unscaling_matrix(self) -> Floats:
        """The map from the parameters of `regression` to a, b and beta."""
        _, means, scales = self._case_design
        matrix = np.zeros((self.n_roc_params,) * 2)
        matrix[0, 1] = matrix[1, 0] = 1
        matrix[0, 2:] = -means / scales
        matrix[2:, 2:] = np.diag(1 / scales)
        return matrix

    @cached_property
    def _row_influence(self) -> Influence:
        regression = self.regression
        n_params = self.n_roc_params
        params = np.linalg.solve(self.unscaling_matrix, self.params[:n_params])
        case_covariates = self._get_columns(1, ~self.is_roc_column)
        density, local_means = self._describe_control_quantiles()
        # The rate of a quantile moves the link of that rate by this factor.
        link_slopes = params[0] / np.exp(self.link.compute_log_density(regression.rate_scores))
        information = np.zeros((n_params, n_params))
        rate_gradient = np.zeros((n_params, len(self.fpr)))
        slope_gradient = np.zeros((n_params, len(case_covariates)))
        case_scores = np.empty((n_params, len(regression.weights)))
        for cases in regression.split_cases():
            cells = regression.differentiate_cells(params, cases)
            case_scores[:, cases] = regression.sum_scores(cells.score, cases)
            information += regression.sum_information(cells.curvature, cases)
            rate_slopes = cells.rate_slope * link_slopes[:, None]
            rate_gradient[0] += regression.rate_scores * rate_slopes.sum(axis=1)
            rate_gradient[1:] += regression.design[:, cases] @ rate_slopes.T
            shifts = regression.sum_scores(rate_slopes * density[:, None], cases)
            slope_gradient += shifts @ case_covariates[:, cases].T
        slope_gradient -= rate_gradient * density @ local_means.T

        # A control above a quantile raises the placement values there, and so does a slope that
        # raises a case's expected marker more than that of the controls at the quantile.
        errors = self.control_errors
        control_residuals = self._residuals[self.sample.class_indices[0]]
        slope_effects = self.control_projection * (
            control_residuals - control_residuals @ errors.normalized_weights
        )
        tail_terms = rate_gradient @ compute_tail_indicator(errors.mass, self.fpr)
        control_scores = errors.compute_influence(tail_terms)
        control_scores += self.sign * slope_gradient @ slope_effects
        # The scores are residuals of all the parameters, and `Influence` corrects for only one.
        n_cases = self.sample.class_unit_counts[1]
        case_scores *= np.sqrt((n_cases - 1) / max(n_cases - n_params + 1, 1))
        inverse = self.unscaling_matrix @ np.linalg.inv(information)
        no_effects = np.zeros((len(slope_effects), case_scores.shape[1]))
        by_class = {
            0: np.vstack([-inverse @ control_scores, slope_effects]),
            1: np.vstack([inverse @ case_scores, no_effects]),
        }
        return Influence(self.sample, by_class)

    def _describe_control_quantiles(self) -> tuple[Floats, Floats]:
        """Return the residuals' density at each rate, and the mean covariates there, (q, K)."""
        covariates = self._get_columns(0, ~self.is_roc_column)
        if not len(covariates):
            return np.zeros(len(self.fpr)), np.zeros((0, len(self.fpr)))
        errors = self.control_errors
        low, high = compute_level_window(self.fpr, self.sample.unit_weights.sizes[0])
        density = (high - low) / (errors.smoothed.isf(low) - errors.smoothed.isf(high))
        tail_levels = 1 - errors.cumulative[::-1]
        means = []
        for column in covariates:
            atom_totals = np.bincount(errors.atom_indices, column * errors.normalized_weights)
            tail_totals = np.cumulative_sum(atom_totals[::-1], include_initial=True)
            window_totals = np.diff(np.interp([low, high], tail_levels, tail_totals), axis=0)[0]
            means.append(window_totals / (high - low))
        return density, np.array(means)

    @property
    def influence(self) -> Floats:
        """As in `ParameterError`."""
        return self._row_influence.direct_effects

    @cached_property
    def regression_covariance(self) -> Floats:
        """As in `ParameterError`."""
        return self.influence @ self.influence.T

    def compute_covariance(self) -> Floats:
        """Return the same with the variance that dominant units conceal."""
        return self._row_influence.compute_covariance()

    def compute_intercepts(self, case_exog: Floats) -> tuple[Floats, Floats]:
        """Return a + x beta at these design rows, shape (m, 1), and its gradient, shape (m, p)."""
        gradient = np.zeros((len(case_exog), len(self.params)))
        gradient[:, 0] = 1
        gradient[:, 2 : self.n_roc_params] = case_exog[:, self.is_roc_column]
        return gradient @ self.params[:, None], gradient
