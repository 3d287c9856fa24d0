"""A fitted location-scale model: an estimator with its residuals and its covariance."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rocformula._core.design.sample import Sample, take_rows
from rocformula._core.distributions.errors import FittedDistribution, NormalDistribution
from rocformula._core.inference.replicates import Replicates
from rocformula._core.models.location_scale.estimators import CompositeQuantile, Estimator
from rocformula._core.models.location_scale.mean import Coefficients, Mean
from rocformula._core.models.location_scale.quantile_weights import estimate_optimal_weights
from rocformula._core.models.location_scale.residuals import Residuals, standardize_limits
from rocformula._core.models.location_scale.rounding import dequantize_marker
from rocformula._core.models.location_scale.sandwich import Sandwich
from rocformula._core.models.location_scale.scale import fit_with_scale
from rocformula._core.models.location_scale.sparse_sandwich import SparseSandwich
from rocformula._core.typing import Floats
from rocformula.exceptions import SolverError


@dataclass(frozen=True)
class LocationScaleFit(Residuals):
    """A fitted model.

    With `is_binormal`, the curves assume normal errors. With `has_iid_errors`, the covariance is
    that of Duan and Zhou's Theorem 1.
    """

    estimator: Estimator
    objective: float
    is_binormal: bool = False
    has_iid_errors: bool = False

    @cached_property
    def sandwich(self) -> Sandwich:
        """The sampling error of the coefficients."""
        sandwich_type = SparseSandwich if self.has_sparse_gradient else Sandwich
        return sandwich_type(self, self.estimator, self.has_iid_errors)

    @cached_property
    def dequantized_fit(self) -> LocationScaleFit | None:
        """The fit to the dequantized marker, if rounding can bias these coefficients."""
        if isinstance(self.estimator, CompositeQuantile) and (sample := dequantize_marker(self)):
            with suppress(SolverError):
                return self.refit(sample)
        return None

    def compute_covariance(self, replicates: Replicates | None) -> Floats:
        """Return the covariance of `Coefficients.flatten`, plus the square of any rounding bias.

        Resamples share that bias, and often a single value, so they are then not used.
        """
        if (dequantized := self.dequantized_fit) is None:
            return (replicates or self.sandwich).compute_covariance()
        bias = self._compute_rounding_bias(dequantized)
        return dequantized.sandwich.compute_covariance() + np.outer(bias, bias)

    def compute_regression_covariance(self, replicates: Replicates | None) -> Floats:
        """As `compute_covariance`, for the regression parameters of `Sandwich`."""
        if (dequantized := self.dequantized_fit) is not None:
            bias = self._select_regression_params(self._compute_rounding_bias(dequantized)[None])
            return dequantized.sandwich.regression_covariance + bias.T @ bias
        if replicates is None:
            return self.sandwich.regression_covariance
        values = self._select_regression_params(replicates.coefficients[replicates.is_fitted])
        return np.atleast_2d(np.cov(values, rowvar=False))

    def _compute_rounding_bias(self, dequantized: LocationScaleFit) -> Floats:
        pair = np.array([self.coefficients.flatten(), dequantized.coefficients.flatten()])
        return np.subtract(*np.where(np.isfinite(pair).all(axis=0), pair, 0))

    def _select_regression_params(self, values: Floats) -> Floats:
        """Convert rows of flattened coefficients to the regression parameters."""
        n_slopes = len(self.coefficients.slopes)
        slopes = values[:, :n_slopes]
        scale_model = values[:, n_slopes + self.coefficients.intercepts.size :]
        if self.has_scale_model:
            scale_model[:, : self.sample.n_classes] += slopes @ self.mean_gradient.T
        return np.hstack([slopes, scale_model])

    def refit(self, sample: Sample) -> LocationScaleFit:
        """Fit the same model to other rows, starting from these coefficients."""
        start = self.coefficients.slopes
        return fit_location_scale(
            sample, self.mean, self.estimator, self.is_binormal, self.has_iid_errors, start
        )

    def refit_with_optimal_weights(self) -> LocationScaleFit:
        """Refit a composite quantile regression with the weights that its residuals suggest."""
        assert isinstance(self.estimator, CompositeQuantile)
        levels = self.estimator.quantiles
        weights = estimate_optimal_weights(self.dequantized_fit or self, levels)
        return replace(self, estimator=CompositeQuantile(levels, weights)).refit(self.sample)

    def get_error_distribution(self, class_code: int, sign: int) -> FittedDistribution:
        """Return the distribution of ``sign * errors`` that the curves use."""
        if not self.is_binormal:
            return self.get_residual_distribution(class_code, sign)
        rows = self.sample.class_indices[class_code]
        weights = take_rows(self.sample.weights, rows)
        return NormalDistribution(
            sign * self.errors[rows], weights, self.class_model_df[class_code]
        )


def fit_location_scale(
    sample: Sample,
    mean: Mean,
    estimator: Estimator,
    is_binormal: bool = False,
    has_iid_errors: bool = False,
    start: Floats | None = None,
) -> LocationScaleFit:
    """Fit a model, starting from the slopes in ``start`` if they are given."""
    slopes, intercepts, objective = estimator.solve(sample, mean, standardize_limits(sample), start)
    coefficients = Coefficients.from_location(slopes, intercepts)
    if sample.scale_exog is not None:
        coefficients, objective = fit_with_scale(sample, mean, estimator, slopes)
    return LocationScaleFit(
        sample, mean, coefficients, estimator, objective, is_binormal, has_iid_errors
    )
