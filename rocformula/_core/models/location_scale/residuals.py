"""The residuals of a mean function and its coefficients in a sample."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import Sample, take_rows
from rocformula._core.distributions.censoring import CensoredDistribution
from rocformula._core.distributions.errors import EmpiricalDistribution
from rocformula._core.linalg import compute_whitener
from rocformula._core.models.location_scale.mean import Coefficients, LinearMean, Mean
from rocformula._core.models.projection import Projection, compute_residual_df
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.sparse import Matrix, compress_if_sparse
from rocformula._core.typing import Floats, Ints

type Bounds = tuple[Floats, Floats] | None

# The slopes' numerical error, as a multiple of the rounding noise in the range of the means.
_LINEAR_ERROR_FACTOR = 1000
_NONLINEAR_ERROR_FACTOR = 100_000  # an iterative fit stops before the last digits converge


def standardize_limits(
    sample: Sample, location: Floats | float = 0.0, scale: Floats | float = 1.0
) -> Bounds:
    """Return each row's detection limits on the scale of ``(marker - location) / scale``."""
    if not sample.is_censored:
        return None
    lower, upper = (np.full(len(sample), limit) - location for limit in sample.detection_limits)
    return lower / scale, upper / scale


@dataclass(frozen=True)
class Residuals:
    """A sample, a mean function and its coefficients."""

    sample: Sample
    mean: Mean
    coefficients: Coefficients
    _distributions: dict[tuple[int, int], EmpiricalDistribution] = field(
        init=False, default_factory=dict
    )

    def compute_location(self, exog: Floats, class_codes: Ints | int) -> Floats:
        """Return the mean function plus the class's center."""
        value = self.mean.evaluate(self.coefficients.slopes, exog)
        return value + self.coefficients.centers[class_codes] if self.has_scale_model else value

    @property
    def has_scale_model(self) -> bool:
        """Whether the scale depends on covariates."""
        return self.sample.scale_exog is not None

    @cached_property
    def has_parametric_support(self) -> bool:
        """Whether the marker depends on the covariates."""
        return self.has_scale_model or bool(self.coefficients.slopes.any())

    @cached_property
    def row_location(self) -> Floats:
        """The location of each row."""
        return self.compute_location(
            self.sample.exog, self.sample.class_codes if self.has_scale_model else 0
        )

    @cached_property
    def row_scale(self) -> Floats:
        """The scale of each row; a single 1 without a scale model."""
        class_codes = self.sample.class_codes if self.has_scale_model else 0
        return self.coefficients.compute_scale(self.sample.scale_exog, class_codes)

    @cached_property
    def errors(self) -> Floats:
        """The standardized residuals."""
        resid = self.sample.marker - self.row_location
        return resid / self.row_scale if self.has_scale_model else resid

    @property
    def error_intercepts(self) -> Floats:
        """The intercepts on the scale of `errors`, shape (M, K)."""
        return self.coefficients.intercepts - self.coefficients.centers[:, None]

    @cached_property
    def noise(self) -> float:
        """The rounding noise in a residual."""
        slopes, intercepts = self.coefficients.slopes, self.coefficients.intercepts
        if not (len(slopes) or self.has_scale_model):
            return 0.0
        if isinstance(self.mean, LinearMean):
            abs_means = np.abs(self.mean_gradient) @ np.abs(slopes)
            error_factor = _LINEAR_ERROR_FACTOR
        else:
            abs_means = np.abs(self.row_location)
            error_factor = _NONLINEAR_ERROR_FACTOR
        abs_intercepts = np.abs(intercepts[np.isfinite(intercepts)])
        magnitude = abs_means.max() + abs_intercepts.sum() / max(abs_intercepts.size, 1)
        # A slope determined by two close rows amplifies their rounding over the covariate's range.
        class_locations = map(self.row_location.take, self.sample.class_indices)
        max_range = max(locations.max() - locations.min() for locations in class_locations)
        return float(compute_rounding_noise(magnitude + error_factor * max_range))

    @cached_property
    def gradient(self) -> Floats:
        """The derivative of each row's mean, shape (n, q)."""
        return self.mean.compute_gradient(self.coefficients.slopes, self.sample.exog)

    @cached_property
    def _compressed_gradient(self) -> Matrix:
        return compress_if_sparse(self.gradient)

    @property
    def has_sparse_gradient(self) -> bool:
        """Whether `compute_centered_gradient` is mostly a constant, as for a wide factor."""
        return not self.has_scale_model and sparse.issparse(self._compressed_gradient)

    @cached_property
    def projection(self) -> Projection:
        """The least-squares projection on `gradient`, ignoring any scale model."""
        return Projection(self.sample, self._compressed_gradient)

    @cached_property
    def _gradient_columns(self) -> Floats:
        return np.ascontiguousarray(self.gradient.T)

    @cached_property
    def mean_gradient(self) -> Floats:
        """Each class's mean of `gradient`, shape (M, q)."""
        if not self.gradient.size:
            return np.empty((self.sample.n_classes, 0))
        return self.sample.compute_class_means(self.gradient)

    def compute_centered_gradient(self, class_code: int, rows: Ints) -> Floats:
        """Return these rows' `gradient` minus its class mean, over their scale, shape (q, n)."""
        columns = self._gradient_columns.take(rows, axis=1)
        columns -= self.mean_gradient[class_code][:, None]
        return columns / self.row_scale[rows] if self.has_scale_model else columns

    def compute_location_scale_gradients(
        self, class_code: int, slope_gradient: Floats, scale_exog: Floats | None
    ) -> Floats:
        """Return the gradients of the standardized location and any log scale, (1 or 2, m, p).

        ``slope_gradient`` (m, q) is the part of the first that belongs to the slopes.
        """
        if scale_exog is None:
            return slope_gradient[None]
        n_rows, n_slopes = slope_gradient.shape
        n_scale_slopes = scale_exog.shape[1]
        scale = self.coefficients.compute_scale(scale_exog, class_code)
        location_gradient, log_scale_gradient = gradients = np.zeros(
            (2, n_rows, self.n_regression_params)
        )
        location_gradient[:, :n_slopes] = slope_gradient
        location_gradient[:, n_slopes + class_code] = 1 / scale
        start = n_slopes + self.sample.n_classes + class_code * n_scale_slopes
        log_scale_gradient[:, start : start + n_scale_slopes] = scale_exog
        return gradients

    @cached_property
    def location_scale_gradients(self) -> list[Floats]:
        """`compute_location_scale_gradients` at each class's rows."""
        return [
            self.compute_location_scale_gradients(
                code,
                self.compute_centered_gradient(code, rows).T,
                take_rows(self.sample.scale_exog, rows),
            )
            for code, rows in enumerate(self.sample.class_indices)
        ]

    @cached_property
    def mean_location_scale_gradients(self) -> list[Floats]:
        """Each class's mean of `location_scale_gradients`."""
        return [
            self.sample.compute_normalized_weights(code)[None] @ gradients
            for code, gradients in enumerate(self.location_scale_gradients)
        ]

    @property
    def batch_size(self) -> int:
        """The number of rows whose gradients fit in the CPU cache."""
        return max(1024, 100_000 // (len(self.coefficients.slopes) + 1))

    @cached_property
    def _class_grams(self) -> Floats:
        """Each class's weighted Gram matrix of `compute_centered_gradient`, shape (M, q, q)."""
        n_slopes = len(self.coefficients.slopes)
        grams = np.zeros((self.sample.n_classes, n_slopes, n_slopes))
        for code, rows in enumerate(self.sample.class_indices):
            for batch in split_batches(len(rows), self.batch_size):
                columns = self.compute_centered_gradient(code, rows[batch])
                if self.sample.weights is not None:
                    columns *= np.sqrt(self.sample.weights[rows[batch]])
                grams[code] += columns @ columns.T
        return grams

    @cached_property
    def whitener(self) -> Floats:
        """The matrix that makes `compute_centered_gradient` orthonormal."""
        return compute_whitener(self._class_grams.sum(axis=0))

    @cached_property
    def _information_axes(self) -> tuple[Floats, Floats]:
        """Each class's proportion of the information on its whitened principal axes, and those."""
        return np.linalg.eigh(self.whitener @ self._class_grams @ self.whitener.T)

    @cached_property
    def class_axes(self) -> list[Floats]:
        """The whitened directions, as rows, in which each class's gradient varies.

        With interactions between class and covariates they are half of all, which saves work.
        """
        return [
            axes.T[proportions > 1e-9]
            for proportions, axes in zip(*self._information_axes, strict=True)
        ]

    @cached_property
    def class_model_df(self) -> Floats:
        """The degrees of freedom that the fit uses in each class, capped below the class's size."""
        if self.has_sparse_gradient:
            df = np.bincount(self.sample.class_codes, self.projection.row_leverage)
        else:
            df = 1 + self._information_axes[0].sum(axis=1)
        return np.minimum(df, [len(rows) - 0.5 for rows in self.sample.class_indices])

    @cached_property
    def _bounds(self) -> Bounds:
        return standardize_limits(self.sample, self.row_location, self.row_scale)

    def get_class_bounds(self, class_code: int) -> Bounds:
        """Return the detection limits of a class's rows on the scale of `errors`."""
        if self._bounds is None:
            return None
        lower, upper = self._bounds
        rows = self.sample.class_indices[class_code]
        return lower[rows], upper[rows]

    @property
    def n_regression_params(self) -> int:
        """The number of slopes, plus the centers and log-scale slopes of any scale model."""
        n_centers = self.sample.n_classes if self.has_scale_model else 0
        return len(self.coefficients.slopes) + n_centers + self.coefficients.log_scale.size

    @cached_property
    def degrees_of_freedom(self) -> int:
        """The number of units, minus those that the parameters use."""
        return compute_residual_df(self.sample, self.gradient, self.n_regression_params)

    def get_residual_distribution(self, class_code: int, sign: int = 1) -> EmpiricalDistribution:
        """Return the nonparametric distribution of ``sign * errors`` in a class."""
        key = class_code, sign
        if key not in self._distributions:
            self._distributions[key] = self._fit_residual_distribution(class_code, sign)
        return self._distributions[key]

    def _fit_residual_distribution(self, class_code: int, sign: int) -> EmpiricalDistribution:
        rows = self.sample.class_indices[class_code]
        errors = self.errors.take(rows)
        errors = errors if sign > 0 else -errors
        weights = take_rows(self.sample.weights, rows)
        noise = self.noise / self.row_scale.min()
        bounds = self.get_class_bounds(class_code)
        if bounds is None or np.ptp(errors) <= 2 * noise:
            return EmpiricalDistribution(errors, weights, noise)
        lower, upper = bounds[::sign]
        return CensoredDistribution(errors, weights, noise, sign * lower, sign * upper)
