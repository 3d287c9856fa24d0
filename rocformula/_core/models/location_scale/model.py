"""The `MarkerModel` of a location-scale fit, with the delta method of Duan and Zhou's Theorem 2."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, override

import numpy as np

from rocformula._core import solver
from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.distributions.censoring import CensoredDistribution
from rocformula._core.distributions.conditional import (
    NO_GRADIENT,
    compute_tail_indicator,
    compute_weight_below,
)
from rocformula._core.distributions.errors import PROPORTION_NOISE, FittedDistribution
from rocformula._core.distributions.location_scale import (
    ErrorLimits,
    LocationScaleConditional,
    differentiate_by_location_scale,
)
from rocformula._core.inference.influence import Influence
from rocformula._core.models.location_scale.estimators import CompositeQuantile
from rocformula._core.models.location_scale.fit import LocationScaleFit
from rocformula._core.models.location_scale.mean import LinearMean
from rocformula._core.models.location_scale.sandwich import Sandwich
from rocformula._core.models.residual_model import ResidualModel
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats

_BATCHED_REFITS_PER_TASK = 250
_REFITS_PER_TASK = 20


@dataclass(frozen=True)
class LocationScaleModel(ResidualModel[LocationScaleFit]):
    """A `CovariateModel`; that protocol documents the public methods."""

    @cached_property
    @override
    def error_distributions(self) -> list[FittedDistribution]:
        return [self.fit.get_error_distribution(code, self.sign) for code in self.classes]

    @cached_property
    @override
    def has_independent_errors(self) -> bool:
        return self.sample.is_iid_uncensored and not (
            self.fit.has_scale_model or self.fit.is_binormal
        )

    @property
    @override
    def parameter_error(self) -> Sandwich:
        return self.fit.sandwich

    def get_conditional(self, position: int, rows: DesignRows) -> LocationScaleConditional:
        fit = self.fit
        sign = self.sign
        code = self.classes[position]
        location = sign * fit.compute_location(rows.exog[code], code)[:, None]
        lower, upper = fit.sample.detection_limits[::sign]
        get_error_limits = partial(self._get_error_limits, code) if fit.sample.is_censored else None
        return LocationScaleConditional(
            position,
            self.error_distributions[position],
            location,
            fit.coefficients.compute_scale(rows.scale_exog, code)[:, None],
            fit.noise + compute_rounding_noise(np.abs(location)),
            partial(self._compute_parameter_gradients, code, rows),
            detection_limits=(sign * lower, sign * upper),
            get_error_limits=get_error_limits,
            is_continuous=fit.is_binormal,
            has_parametric_support=fit.has_parametric_support,
        )

    def _get_error_limits(self, class_code: int) -> ErrorLimits:
        bounds = self.fit.get_class_bounds(class_code)
        assert bounds is not None
        lower, upper = bounds[:: self.sign]
        weights = self.sample.compute_normalized_weights(class_code)
        return ErrorLimits(weights, self.sign * lower, self.sign * upper)

    def _compute_parameter_gradients(self, class_code: int, rows: DesignRows) -> Floats:
        """Return the gradients of a class's location and any log scale, shape (1 or 2, m, p).

        A parameter shifts the residuals in the opposite direction, so the class's mean gradient is
        subtracted. This is m1 - m0 in Theorem 2.
        """
        fit = self.fit
        gradient = fit.mean.compute_gradient(fit.coefficients.slopes, rows.exog[class_code])
        gradient = gradient - fit.mean_gradient[class_code]
        if rows.scale_exog is None:
            return self.sign * gradient[None]
        scale = fit.coefficients.compute_scale(rows.scale_exog, class_code)[:, None]
        location_gradient, log_scale_gradient = (
            fit.compute_location_scale_gradients(class_code, gradient / scale, rows.scale_exog)
            - fit.mean_location_scale_gradients[class_code]
        )
        return np.array([self.sign * scale * location_gradient, log_scale_gradient])

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Any],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        if not self.fit.n_regression_params:
            return NO_GRADIENT
        return differentiate_by_location_scale(statistic, markers, get_step(), relative_step)

    @override
    def _linearize(self, by_position: Mapping[int, Floats], gradient: Floats) -> Influence:
        influence = super()._linearize(by_position, gradient)
        gradients = [
            self._compute_censoring_gradient(errors, code, influence.by_class[code])
            for errors, code in zip(self.error_distributions, self.classes)
            if code in influence.by_class and isinstance(errors, CensoredDistribution)
        ]
        if not gradients:
            return influence
        unit_effects = np.sum(gradients, axis=0) @ self.fit.sandwich.influence
        return replace(influence, unit_effects=unit_effects)

    def _compute_censoring_gradient(
        self, errors: CensoredDistribution, class_code: int, effects: Floats
    ) -> Floats:
        """Return the correction (k, p) to `_compute_parameter_gradients` for censored errors.

        Only rows whose mean is far from a limit are informative about the errors on that side.
        Their mean gradient differs from the class's, so each quantile shifts by a different amount.
        """
        location_scores, log_scale_scores = errors.location_scale_scores
        if self.fit.has_sparse_gradient:
            weights = -self.sign * effects * location_scores
            products = weights @ self.fit.gradient[self.sample.class_indices[class_code]]
            return products - np.outer(weights.sum(axis=1), self.fit.mean_gradient[class_code])
        gradients = (
            self.fit.location_scale_gradients[class_code]
            - self.fit.mean_location_scale_gradients[class_code]
        )
        terms = zip((self.sign * location_scores, log_scale_scores), gradients, strict=False)
        return -np.sum([(effects * scores) @ gradient for scores, gradient in terms], axis=0)

    def compute_placement_influence(
        self, marker: Any, low: Floats, high: Floats, weights: Floats, gradient: Floats
    ) -> Influence:
        # An error has the same rank at all covariate values, so the rows can be pooled.
        above, at_or_above = marker.errors.sf(marker.errors.values, np.zeros(1))
        mass_gradient = -compute_weight_below(low, high, weights, (above + at_or_above) / 2)
        return self.compute_influence([(marker, mass_gradient)], gradient)

    def compute_quantile_influence(self, marker: Any, levels: Floats, weights: Floats) -> Influence:
        errors: FittedDistribution = marker.errors
        low, level, high = levels
        min_level, max_level = errors.resolved_levels
        upper, quantile, lower = errors.smoothed.isf(1 - np.clip(1 - levels, min_level, max_level))
        density = ((high - low) / np.where(upper > lower, upper - lower, np.inf))[:, None]
        gradients = marker.compute_parameter_gradients()
        gradient = weights @ (gradients[0] / marker.scale)
        if len(gradients) > 1:
            gradient += quantile[:, None] * (weights @ gradients[1])
        mass_gradient = weights.sum(axis=1)[:, None] * compute_tail_indicator(errors.mass, level)
        return self.compute_influence([(marker, mass_gradient)], density * gradient)

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        fit = self.fit
        is_batchable = (
            isinstance(fit.mean, LinearMean)
            and isinstance(fit.estimator, CompositeQuantile)
            and not (fit.has_scale_model or fit.sample.is_censored)
            # Estimating the weights can fail in a resample, which a batch cannot report.
            and not fit.sample.design.has_estimated_weights
        )
        if is_batchable:
            return bootstrap.run(
                lambda counts, _: _refit_batch(fit, counts), _BATCHED_REFITS_PER_TASK
            )
        n_params = len(fit.coefficients.flatten())
        return bootstrap.map_resamples(
            self._refit_coefficients, fit.sample, n_params, _REFITS_PER_TASK
        )

    def _refit_coefficients(self, sample: Sample) -> Floats:
        return self.fit.refit(sample).coefficients.flatten()

    def build_replicate(self, sample: Sample, coefficients: Floats) -> LocationScaleModel:
        fit = self.fit
        unflattened = fit.coefficients.unflatten(coefficients)
        refit = LocationScaleFit(
            sample, fit.mean, unflattened, fit.estimator, np.nan, fit.is_binormal
        )
        return LocationScaleModel(refit, self.sign, self.classes)


def _refit_batch(fit: LocationScaleFit, counts: Floats) -> Floats:
    """Return the flattened coefficients under each row of ``counts``."""
    assert isinstance(fit.estimator, CompositeQuantile)
    sample = fit.sample
    quantiles = fit.estimator.quantiles
    weights = sample.design.compute_replicate_weights(counts)
    slopes = solver.solve_replicates(
        sample.marker,
        sample.exog,
        sample.class_codes,
        quantiles,
        weights,
        fit.coefficients.slopes,
        fit.estimator.quantile_weights,
    )
    resid = sample.marker - np.nan_to_num(slopes) @ sample.exog.T
    intercepts = [
        _compute_weighted_quantiles(resid[:, rows], weights[:, rows], quantiles)
        for rows in sample.class_indices
    ]
    return np.hstack([slopes, *intercepts])


def _compute_weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return each row's weighted quantiles, taking the midpoint where one is not unique."""
    order = values.argsort(axis=1)
    sorted_values = np.take_along_axis(values, order, axis=1).ravel()
    cumulative = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    # Offsetting each row by its index allows one search for all rows.
    offsets = np.arange(len(values))[:, None]
    keys = (cumulative / cumulative[:, -1:] + offsets).ravel()
    low = keys.searchsorted(levels + offsets - PROPORTION_NOISE)
    high = keys.searchsorted(levels + offsets + PROPORTION_NOISE)
    return (sorted_values[low] + sorted_values[high]) / 2
