"""Standard errors and confidence intervals from influence functions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rocformula._core.design.sample import Sample
from rocformula._core.inference.intervals import (
    Estimate,
    compute_boundary_margin,
    compute_logit_interval,
    compute_welch_df,
    invert_boundary_margin,
)
from rocformula._core.linalg import compute_row_products
from rocformula._core.typing import Floats, Ints


def compute_class_variance(effects: Floats, size: int, other: Floats | None = None) -> Floats:
    """Return the variance, or covariance, that a class of ``size`` units adds to k estimates.

    Each row has the units' centered effects on one estimate. As in DeLong's method, Bessel's
    correction applies.
    """
    products = compute_row_products(effects, effects if other is None else other)
    return products * size / max(size - 1, 1)


@dataclass(frozen=True)
class VarianceComponents:
    """Estimates, the variance that each class adds (a last axis), and the effective class sizes.

    ``sizes`` count independent units, and give the degrees of freedom. ``subject_sizes`` are as in
    `UnitWeights.marker_sizes`, or None if they are the same.
    """

    values: Floats
    class_variances: Floats
    sizes: Ints | Floats
    max_df: float = np.inf
    subject_sizes: Floats | None = None

    @classmethod
    def from_std_err(
        cls, values: Floats, std_err: Floats, sizes: Ints | Floats, max_df: float = np.inf
    ) -> Self:
        """Divide variances of unknown origin among the classes, inversely to their sizes."""
        return cls(values, std_err[..., None] ** 2 / sizes / (1 / sizes).sum(), sizes, max_df)

    @property
    def effective_sizes(self) -> Ints | Floats:
        """The number of independent subjects that each class is worth, shape (..., classes)."""
        return self.sizes if self.subject_sizes is None else self.subject_sizes

    @property
    def std_err(self) -> Floats:
        """The standard errors."""
        return np.sqrt(self.class_variances.sum(axis=-1))

    @property
    def df(self) -> Floats:
        """Welch's degrees of freedom; `max_df` where the variance is zero."""
        variance = np.maximum(self.class_variances.sum(axis=-1, keepdims=True), 1e-300)
        welch_df = compute_welch_df(self.class_variances / variance, np.maximum(self.sizes - 1, 1))
        return np.minimum(welch_df, self.max_df)

    def compute_chance_pvalue(self) -> Floats:
        """Return the level at which `compute_interval` reaches 1/2, for dependent rows."""
        values = np.maximum(self.values, 1 - self.values).clip(max=1 - 1e-15)
        std_err = self.std_err
        has_variance = std_err > 1e-12
        statistic = special.logit(values) * values * (1 - values) / np.maximum(std_err, 1e-12)
        margin = (values - 0.5) / np.where(has_variance, _taper_margin(values), 1)
        z = invert_boundary_margin(values, self.effective_sizes.min(axis=-1), margin)
        return 2 * np.maximum(special.stdtr(self.df, -statistic) * has_variance, special.ndtr(-z))

    def compute_interval(
        self,
        tail_probability: Floats | float,
        min_class_size: ArrayLike,
        max_df: float = np.inf,
        is_rare: ArrayLike = False,
    ) -> Estimate:
        """Return t intervals for probabilities, with error rate ``tail_probability`` on each side.

        A probability that ``is_rare`` is small under the null hypothesis, like a HUM, so a value
        near 0 does not indicate separated classes.
        """
        values = self.values
        std_err = self.std_err
        z = special.ndtri(tail_probability)
        critical = -special.stdtrit(np.minimum(self.df, max_df), tail_probability)
        lower_margin = compute_boundary_margin(values, min_class_size, z)
        upper_margin = compute_boundary_margin(1 - values, min_class_size, z)
        has_variance = (std_err > 1e-12) & (values > 1e-12)
        if np.isfinite(self.max_df):
            lower_margin = lower_margin * np.where(has_variance, _taper_margin(values), 1)
            upper_margin = upper_margin * np.where(has_variance, _taper_margin(1 - values), 1)
        upper_margin = np.where(np.logical_and(is_rare, has_variance), 0, upper_margin)
        return compute_logit_interval(values, std_err, critical, lower_margin, upper_margin)


def _taper_margin(values: Floats) -> Floats:
    """Return the part of a boundary margin that applies to dependent rows: all of it from 0.9.

    Nearer to chance the classes are not separated, and Student's t allows for the few clusters.
    """
    return np.clip(2.5 * (values - 0.5), 0.1, 1)


class ParameterError(Protocol):
    """The sampling error of a model's p parameters."""

    @property
    def regression_covariance(self) -> Floats:
        """Their covariance, shape (p, p)."""

    @property
    def influence(self) -> Floats:
        """Each sampling unit's effect on them, shape (p, units)."""


@dataclass(frozen=True)
class Influence:
    """The first-order error of k estimates.

    Attributes
    ----------
    by_class : dict of ndarray, shape (k, rows of the class)
        Each row's direct effect.
    gradient : ndarray, shape (k, p)
        It multiplies the error of the ``parameters``, if there are any.
    is_correlated_with_params : bool
        Whether the direct effects may be correlated with that error.
    unit_effects : ndarray, shape (k, units), or None
        Further direct effects, which are already aggregated.
    model_effects : ndarray, shape (k, q), or None
        The effects of q independent standard normal errors in the model's form.
    """

    sample: Sample
    by_class: Mapping[int, Floats]
    gradient: Floats = field(default_factory=partial(np.empty, (0, 0)))
    parameters: ParameterError | None = None
    is_correlated_with_params: bool = False
    unit_effects: Floats | None = None
    model_effects: Floats | None = None

    def __sub__(self, other: Influence) -> Influence:
        """Subtract ``other``, tiled to the number of these estimates."""

        def subtract_tiled(first: Any, second: Any) -> Any:
            if first is None or not first.size:
                return first
            return (first.reshape(-1, *second.shape) - second).reshape(first.shape)

        return replace(
            self,
            by_class={
                code: subtract_tiled(effects, other.by_class[code])
                for code, effects in self.by_class.items()
            },
            gradient=subtract_tiled(self.gradient, other.gradient),
            unit_effects=subtract_tiled(self.unit_effects, other.unit_effects),
            model_effects=subtract_tiled(self.model_effects, other.model_effects),
        )

    def __add__(self, other: Influence) -> Influence:
        """Add the errors of an equal number of estimates, which may depend on other classes."""
        first: Mapping[int, Any] = self.by_class
        second = other.by_class
        return replace(
            self,
            by_class={
                code: first.get(code, 0) + second.get(code, 0) for code in {**first, **second}
            },
            gradient=self.gradient + other.gradient,
            is_correlated_with_params=(
                self.is_correlated_with_params or other.is_correlated_with_params
            ),
            unit_effects=_add_optional(self.unit_effects, other.unit_effects),
            model_effects=_add_optional(self.model_effects, other.model_effects),
        )

    def combine_estimates(self, weights: Floats) -> Influence:
        """Return the error of the linear combinations in the rows of ``weights``."""
        return self._apply_linear_map(partial(np.matmul, weights))

    def scale_estimates(self, factors: Floats) -> Influence:
        """Return the error of each estimate times its factor, or of all times one."""
        return self._apply_linear_map(partial(np.multiply, factors[:, None]))

    def _apply_linear_map(self, linear_map: Callable[[Floats], Floats]) -> Influence:
        return replace(
            self,
            by_class={code: linear_map(effects) for code, effects in self.by_class.items()},
            gradient=linear_map(self.gradient) if self.gradient.size else np.empty((0, 0)),
            unit_effects=None if self.unit_effects is None else linear_map(self.unit_effects),
            model_effects=None if self.model_effects is None else linear_map(self.model_effects),
        )

    def add_class_effects(self, class_code: int, effects: Floats) -> Influence:
        """Add effects that depend on the rows' covariates as well as on their markers."""
        by_class = {**self.by_class, class_code: self.by_class.get(class_code, 0) + effects}
        return replace(self, by_class=by_class, is_correlated_with_params=True)

    @property
    def _n_estimates(self) -> int:
        return len(next(iter(self.by_class.values())))

    @cached_property
    def _class_effects(self) -> dict[int, Floats]:
        """Each class's effects by unit, or by its rows if those are independent."""
        design = self.sample.design
        if design.has_independent_rows:
            return dict(self.by_class)
        return {
            code: design.aggregate_influence(effects, self.sample.class_indices[code])
            for code, effects in self.by_class.items()
        }

    def _get_bessel_factor(self, class_code: int) -> float:
        return self.sample.design.get_bessel_factor(self.sample.class_unit_counts[class_code])

    @cached_property
    def direct_effects(self) -> Floats:
        """Each unit's direct effect, with Bessel's correction, shape (k, units)."""
        sample = self.sample
        design = sample.design
        shape = self._n_estimates, design.n_sampling_units
        if design.has_independent_rows:
            effects = np.empty(shape) if len(self.by_class) == sample.n_classes else np.zeros(shape)
            edges = np.cumsum([0, *sample.class_unit_counts])
            for code, row_effects in self.by_class.items():
                block = effects[:, edges[code] : edges[code + 1]]
                np.multiply(row_effects, math.sqrt(self._get_bessel_factor(code)), out=block)
            effects = effects.take(sample.class_sorted_positions, axis=1, mode="clip")
        else:
            effects = np.zeros(shape)
            for code, by_unit in self._class_effects.items():
                effects += by_unit * math.sqrt(self._get_bessel_factor(code))
        if self.unit_effects is not None:
            effects += self.unit_effects
        return effects

    @cached_property
    def total_effects(self) -> Floats:
        """Each unit's effect, directly and through the parameters, shape (k, units)."""
        if not (self.parameters and self.gradient.size):
            return self.direct_effects
        total = self.gradient @ self.parameters.influence
        total += self.direct_effects
        return total

    @cached_property
    def leverage_terms(self) -> Floats:
        """Further columns of effects, for the variance that high-leverage residuals miss."""
        if (weights := self.sample.unit_weights).has_dominant_units:
            return weights.compute_leverage_terms(self.total_effects)
        return np.empty((self._n_estimates, 0))

    @cached_property
    def class_variances(self) -> Floats:
        """The variance of each class's direct effects, shape (k, classes involved)."""
        variances = [
            compute_row_products(effects, effects) * self._get_bessel_factor(code)
            for code, effects in self._class_effects.items()
        ]
        return np.array(variances).T

    @property
    def has_independent_classes(self) -> bool:
        """Whether the direct variance is the sum of the `class_variances`."""
        return self.sample.design.has_independent_rows and self.unit_effects is None

    @cached_property
    def std_err(self) -> Floats:
        """The standard errors."""
        if self.has_independent_classes:
            variance = self.class_variances.sum(axis=1)
        else:
            variance = compute_row_products(self.direct_effects, self.direct_effects)
        if self.parameters and self.gradient.size:
            parameter_covariances = self.gradient @ self.parameters.regression_covariance
            if self.is_correlated_with_params:
                parameter_covariances += 2 * self.direct_effects @ self.parameters.influence.T
            variance += compute_row_products(parameter_covariances, self.gradient)
        if self.model_effects is not None:
            variance += np.vecdot(self.model_effects, self.model_effects)
        leverage_variance = np.vecdot(self.leverage_terms, self.leverage_terms)
        return np.sqrt(np.maximum(variance, 0) + leverage_variance)

    def compute_covariance(self) -> Floats:
        """Return the estimates' covariance, of which `std_err` computes only the diagonal."""
        covariance = (
            self.direct_effects @ self.direct_effects.T
            + self.leverage_terms @ self.leverage_terms.T
        )
        if self.parameters and self.gradient.size:
            covariance += self.gradient @ self.parameters.regression_covariance @ self.gradient.T
            if self.is_correlated_with_params:
                cross = self.direct_effects @ self.parameters.influence.T @ self.gradient.T
                covariance += cross + cross.T
        if self.model_effects is not None:
            covariance += self.model_effects @ self.model_effects.T
        return covariance

    def compute_components(self, values: Floats) -> VarianceComponents:
        """Divide the estimates' variances among the classes, in proportion to `class_variances`."""
        design = self.sample.design
        weights = self.sample.unit_weights
        sizes = weights.sizes[list(self.by_class)]
        max_df = min(design.max_df, weights.compute_interval_df(self.by_class))
        if design.has_estimated_weights:  # a subject may then affect every class
            std_err = self.std_err.reshape(values.shape)
            return VarianceComponents.from_std_err(values, std_err, sizes, max_df)
        proportions = self.class_variances + 1e-200 / sizes
        parts = proportions * (self.std_err**2 / proportions.sum(axis=1))[:, None]
        return VarianceComponents(values, parts.reshape(*values.shape, -1), sizes, max_df)

    def compute_correlation(self, other: Influence) -> Floats:
        """Return each estimate's correlation with its counterpart from the same units."""
        sides = self, other
        if self.leverage_terms.size and self.leverage_terms.shape == other.leverage_terms.shape:
            first, second = (np.hstack([side.total_effects, side.leverage_terms]) for side in sides)
            return compute_correlation(first, second)
        is_direct_only = all(
            side.has_independent_classes and not side.gradient.size for side in sides
        )
        if not (
            is_direct_only and np.array_equal(self.sample.class_codes, other.sample.class_codes)
        ):
            return compute_correlation(self.total_effects, other.total_effects)
        covariance = sum(
            compute_class_variance(effects, effects.shape[1], other.by_class[code])
            for code, effects in self.by_class.items()
            if code in other.by_class
        )
        first, second = (side.class_variances.sum(axis=1) for side in sides)
        return _normalize_covariance(covariance, first, second)


def _add_optional(first: Floats | None, second: Floats | None) -> Floats | None:
    return second if first is None else first if second is None else first + second


def compute_correlation(first: Floats, second: Floats) -> Floats:
    """Return the correlation of each pair of rows of unit effects; 0 where a row is all zero."""
    return _normalize_covariance(
        compute_row_products(first, second),
        compute_row_products(first, first),
        compute_row_products(second, second),
    )


def _normalize_covariance(
    covariance: Any, first_variance: Floats, second_variance: Floats
) -> Floats:
    correlation = covariance / np.maximum(np.sqrt(first_variance * second_variance), 1e-300)
    # Snap to 1, so that the difference of two equal influences has exactly zero variance.
    return np.where(correlation > 1 - 1e-14, 1.0, np.maximum(correlation, -1))
