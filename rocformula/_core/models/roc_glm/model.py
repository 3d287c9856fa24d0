"""A ROC-GLM as marker models: one for its smooth curves, and one for cut-offs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, override

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.distributions.errors import ErrorDistribution, FittedDistribution
from rocformula._core.distributions.location_scale import LocationScaleConditional
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.model import OrientedModel, PointError, TailTerm
from rocformula._core.models.cumulative_link.latent import LinkErrors, ParametricModel
from rocformula._core.models.cumulative_link.links import Link
from rocformula._core.models.residual_model import ResidualModel
from rocformula._core.models.roc_glm.fit import GLMFit
from rocformula._core.typing import Floats

_REFITS_PER_TASK = 50


@dataclass(frozen=True)
class _ResampledModel(OrientedModel[GLMFit]):
    """The bootstrap of both stages."""

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        """As in `MarkerModel`."""
        uncached_fit = replace(self.fit)  # so that cached arrays are not sent to the workers
        n_params = len(self.fit.params)
        return bootstrap.map_resamples(uncached_fit.refit, self.sample, n_params, _REFITS_PER_TASK)

    def build_replicate(self, sample: Sample, coefficients: Floats) -> Self:
        """As in `MarkerModel`."""
        return replace(self, fit=self.fit.with_params(sample, coefficients))


@dataclass(frozen=True)
class CurveModel(ParametricModel, _ResampledModel):
    """A latent marker with the fitted curve: G in the controls, and shifted and scaled in cases."""

    @cached_property
    def _errors(self) -> LinkErrors:
        return LinkErrors(self.fit.link, 1)

    def get_conditional(self, position: int, rows: DesignRows) -> LocationScaleConditional:
        """As in `MarkerModel`."""
        fit = self.fit
        location = np.zeros((len(rows), 1))
        scale = np.ones((len(rows), 1))
        gradients = np.zeros((2, len(rows), len(fit.params)))
        if self.classes[position] == 1:
            intercepts, gradient = fit.compute_intercepts(rows.exog[1])
            scale /= fit.params[1]
            location = self.sign * fit.sign * intercepts * scale
            gradients[0] = self.sign * fit.sign * gradient * scale
            gradients[:, :, 1] = -location[:, 0] * scale[:, 0], -scale[:, 0]
        noise = np.zeros_like(location)
        return LocationScaleConditional(
            position, self._errors, location, scale, noise, lambda: gradients, is_continuous=True
        )

    def compute_tail_size(self, position: int, level: Floats) -> Floats:
        """As in `MarkerModel`."""
        return np.full_like(level, self.sample.unit_weights.sizes[self.classes[position]])


@dataclass(frozen=True, eq=False)
class _CaseErrors(ErrorDistribution):
    """The cases' residuals at m rows: their tail probability is the curve at the ``controls``'.

    That curve is G(``intercepts`` + ``slope`` G^-1(f)). The ``gradient`` of the intercepts in the
    parameters has shape (m, p).
    """

    controls: Any
    link: Link
    intercepts: Floats
    slope: float
    gradient: Floats

    def _compute_curve(self, fpr: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            rate_scores = self.link.compute_quantile(fpr.clip(0, 1), 1)
        return self.link.compute_tail(self.intercepts + self.slope * rate_scores, 1)

    def invert_curve(self, tpr: Floats) -> Floats:
        """Return the controls' tail probability where the cases' is ``tpr``."""
        scores = self.link.compute_quantile(np.clip(tpr, 0, 1), 1)
        return self.link.compute_tail((scores - self.intercepts) / self.slope, 1)

    def differentiate_curve(self, fpr: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the curve's derivatives in ``fpr``, in its intercept and in its slope."""
        is_interior = (fpr > 1e-12) & (fpr < 1 - 1e-12)
        rate_scores = self.link.compute_quantile(np.where(is_interior, fpr, 0.5), 1)
        log_density = self.link.compute_log_density(self.intercepts + self.slope * rate_scores)
        density = np.exp(log_density) * is_interior
        rate_slope = self.slope * density / np.exp(self.link.compute_log_density(rate_scores))
        return rate_slope, density, density * rate_scores

    def combine_gradients(self, by_intercept: Floats, by_slope: Floats) -> Floats:
        """Convert derivatives (m, T) in the intercept and the slope to a gradient (m, T, p)."""
        gradient = by_intercept[..., None] * self.gradient[:, None]
        gradient[..., 1] = by_slope
        return gradient

    @property
    def values(self) -> Floats:  # type: ignore[override]
        return self.controls.values

    @cached_property
    def mass(self) -> Floats:  # type: ignore[override]
        return -np.diff(self._compute_curve(1 - self.controls.cumulative), axis=1)

    @property
    def robust_std(self) -> float:
        return self.controls.robust_std

    @property
    def smoothed(self) -> Self:
        return replace(self, controls=self.controls.smoothed)

    def find_next_above(self, points: Floats) -> Floats:
        return self.controls.find_next_above(points)

    @override
    def sf(self, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
        above, at_or_above = self.controls.sf(points, noise)
        return self._compute_curve(above), self._compute_curve(at_or_above)

    @override
    def isf(self, probability: Floats) -> Floats:
        return self.controls.isf(self.invert_curve(probability))


@dataclass(frozen=True)
class CutoffModel(ResidualModel[GLMFit], _ResampledModel):
    """The marker as measured. Both classes have the controls' residuals as their atoms."""

    @cached_property
    @override
    def error_distributions(self) -> list[FittedDistribution]:
        """Both classes' errors are functions of the controls' distribution."""
        fit = self.fit
        is_mirrored = self.sign != fit.sign
        return [fit.build_control_errors(self.sign) if is_mirrored else fit.control_errors] * 2

    @property
    @override
    def has_independent_errors(self) -> bool:
        return False

    @property
    @override
    def parameter_error(self) -> GLMFit:
        return self.fit

    def get_conditional(self, position: int, rows: DesignRows) -> LocationScaleConditional:
        """As in `MarkerModel`."""
        fit = self.fit
        errors: Any = self.error_distributions[position]
        if self.classes[position] == 1:
            intercepts, gradient = fit.compute_intercepts(rows.exog[1])
            side = self.sign * fit.sign
            errors = _CaseErrors(
                errors, fit.link, side * intercepts, fit.params[1], side * gradient
            )
        gradients = np.zeros((1, len(rows), len(fit.params)))
        gradients[0, :, fit.n_roc_params :] = self.sign * fit.center_covariates(rows.exog[0])
        return LocationScaleConditional(
            position,
            errors,
            gradients[0] @ fit.params[:, None],
            np.ones((1, 1)),
            np.full((1, 1), fit.noise),
            lambda: gradients,
            has_parametric_support=len(fit.control_slopes) > 0,
        )

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Any],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        """As in `MarkerModel`. The slopes shift both classes equally, which changes no rank."""
        return np.zeros((*statistic(*markers).shape, len(self.fit.params)))

    @override
    def compute_influence(
        self, mass_gradients: Sequence[tuple[Any, Floats]], gradient: Floats
    ) -> Influence:
        control_slopes: Any = 0.0
        for marker, slopes in mass_gradients:
            by_atom = slopes[:, None] if slopes.ndim == 2 else slopes
            if isinstance(errors := marker.errors, _CaseErrors):
                # A mean over the cases is a sum of its increments times their tail probabilities.
                increments = np.diff(by_atom, prepend=0)
                by_rate, by_intercept, by_slope = (
                    increments * derivative[:, None]
                    for derivative in errors.differentiate_curve(
                        1 - errors.controls.cumulative[:-1]
                    )
                )
                gradient = gradient + errors.combine_gradients(
                    by_intercept.sum(axis=-1), by_slope.sum(axis=-1)
                )
                by_atom = by_rate.cumsum(axis=-1)
            control_slopes = control_slopes + by_atom
        return self._linearize({0: control_slopes}, gradient)

    @override
    def _linearize(self, by_position: Mapping[int, Floats], gradient: Floats) -> Influence:
        (slopes,) = by_position.values()
        influence = super()._linearize({self.classes.index(0): slopes}, gradient)
        no_effects = np.zeros((len(influence.gradient), len(self.sample.class_indices[1])))
        return influence.add_class_effects(1, no_effects)

    @override
    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        control_terms = list(terms)
        for position, term in enumerate(terms):
            if isinstance(errors := getattr(term.marker, "errors", None), _CaseErrors):
                fpr = errors.invert_curve(term.level)
                by_rate, by_intercept, by_slope = (
                    term.slope * derivative for derivative in errors.differentiate_curve(fpr)
                )
                gradient = gradient + errors.combine_gradients(by_intercept, by_slope)
                control_terms[position] = TailTerm(term.marker, by_rate, fpr, fpr * (1 - fpr))
        error = super().compute_tail_error(control_terms, gradient)
        if len(terms) != 1 or control_terms[0] is terms[0]:
            return error
        # All the error of a quantile of the cases is attributed to its tail probability.
        size = terms[0].slope ** 2 * terms[0].variance / np.maximum(error.std_err, 1e-100) ** 2
        shift = np.zeros_like(error.parameter_shift)
        return PointError(error.std_err, [np.maximum(size, 1)], [np.ones_like(size)], shift)
