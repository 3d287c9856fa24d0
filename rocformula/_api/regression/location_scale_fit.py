"""A fitted `CQR` or `LocationScale`, with the model that gives its curves."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, Self, override

import numpy as np
import pandas as pd
from scipy import sparse

from rocformula._api.accuracy.curve_types import BINORMAL, EMPIRICAL, FLEXIBLE
from rocformula._api.regression.curve_selection import (
    EMPIRICAL_DESCRIPTION,
    CurveSelection,
    DefaultCurves,
    fit_default_curves,
)
from rocformula._api.regression.fit import Estimates, FitOptions, ReferenceFit, RegressionFit
from rocformula._api.regression.rare_levels import compute_mean_df, compute_scale_df
from rocformula._api.regression.specification import Specification
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest, compute_wald_test
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.goodness_of_fit import ShapeTests, compute_shape_tests
from rocformula._core.measures.volumes import compute_accuracy_trend_test
from rocformula._core.models.cumulative_link.fit import fit_flexible
from rocformula._core.models.cumulative_link.model import CumulativeLinkModel
from rocformula._core.models.location_scale.estimators import get_estimator
from rocformula._core.models.location_scale.fit import LocationScaleFit, fit_location_scale
from rocformula._core.models.location_scale.hypothesis_tests import (
    compute_constant_accuracy_test,
    compute_quantile_slope_test,
)
from rocformula._core.models.location_scale.model import LocationScaleModel
from rocformula._core.models.location_scale.reference import fit_separate_classes
from rocformula._core.typing import Floats, Ints

_CURVE_DESCRIPTIONS = {
    EMPIRICAL: f"{EMPIRICAL_DESCRIPTION}.",
    FLEXIBLE: (
        "Flexible curves, from a penalized probit transformation model of each group with a smooth "
        "location and scale."
    ),
    BINORMAL: "Binormal curves, from the mean and the variance of each group's residuals.",
}


@lru_cache(maxsize=64)
def _list_intercept_names(levels: tuple[float, ...], n_classes: int) -> tuple[str, ...]:
    suffixes = [f"[{level:.6g}]" for level in levels] or [""]
    return tuple(f"b{code}{suffix}" for code in range(n_classes) for suffix in suffixes)


class LocationScaleRegressionFit(RegressionFit):
    """The coefficients are always those of the location-scale model."""

    @classmethod
    @override
    def fit(cls, specification: Specification, options: FitOptions, start: Any = None) -> Self:
        weights = None if isinstance(options.quantile_weights, str) else options.quantile_weights
        fit = fit_location_scale(
            specification.sample,
            specification.mean,
            get_estimator(options.method, options.quantiles, weights),
            is_binormal=options.curve is BINORMAL,
            has_iid_errors=options.cov_type == "iid",
            start=start and start.slopes,
        )
        if isinstance(options.quantile_weights, str):
            fit = fit.refit_with_optimal_weights()
        inference = cls._create_inference(LocationScaleModel(fit, specification.sign), options)
        estimates = Estimates(
            fit.coefficients,
            float(fit.objective),
            fit.degrees_of_freedom,
            inference.n_failures,
            quantile_weights=fit.estimator.quantile_weights,
        )
        return cls(specification, options, estimates, inference)

    @staticmethod
    @override
    def restore_model(
        specification: Specification,
        options: FitOptions,
        estimates: Estimates,
        link_parameters: Any,
    ) -> MarkerModel:
        fit = LocationScaleFit(
            specification.sample,
            specification.mean,
            estimates.coefficients,
            get_estimator(options.method, options.quantiles, estimates.quantile_weights),
            estimates.objective,
            is_binormal=options.curve is BINORMAL,
            has_iid_errors=options.cov_type == "iid",
        )
        return LocationScaleModel(fit, specification.sign)

    @property
    def model_fit(self) -> LocationScaleFit:
        """The location-scale model."""
        model: Any = self.inference.model
        return model.fit

    @override
    def _list_coefficients(self) -> tuple[list[str], Floats]:
        levels = () if self.options.quantiles is None else tuple(self.options.quantiles.tolist())
        n_classes = len(self.data.class_counts)
        names = [*self.specification.slope_names, *_list_intercept_names(levels, n_classes)]
        if (design := self.data.scale_design) is not None:
            names += [f"center{code}" for code in range(n_classes)]
            names += [f"scale{code}[{name}]" for code in range(n_classes) for name in design.names]
        return names, self.estimates.coefficients.flatten()

    @override
    def get_slopes_and_log_scale(self) -> tuple[Floats, Floats]:
        return self.estimates.coefficients.slopes, self.estimates.coefficients.log_scale

    @override
    def _compute_covariance(self) -> Floats:
        return self.model_fit.compute_covariance(self.inference.replicates)

    @override
    def _compute_level_df(self) -> Floats:
        coefficients = self.estimates.coefficients
        slope_df, class_df, _ = compute_mean_df(self.specification, coefficients.slopes)
        scale_df = compute_scale_df(self.specification)
        center_df = class_df if scale_df.size else np.empty(0)
        intercept_df = class_df.repeat(coefficients.intercepts.shape[1])
        return np.concatenate([slope_df, intercept_df, center_df, scale_df])

    @cached_property
    def regression_covariance(self) -> Floats:
        """The covariance of the slopes, the centers and the log-scale slopes."""
        return self.model_fit.compute_regression_covariance(self.inference.replicates)

    @cached_property
    def shape_tests(self) -> ShapeTests:
        """The tests of the location-scale model, in all the classes."""
        if self.parent:
            return self.parent.shape_tests
        return compute_shape_tests(self.inference.model, self.data.design.covariate_terms)

    @cached_property
    def _default_curves(self) -> DefaultCurves:
        return fit_default_curves(self.specification, self.model_fit)

    @cached_property
    def adaptive_inference(self) -> Inference:
        """The inference for curves that `is_adaptive`."""
        if self.parent:
            return self.parent.adaptive_inference.select_pair(*self.classes)
        if self.curve_type is FLEXIBLE:
            fit = fit_flexible(self.sample, self.data.design.covariate_terms)
            return Inference.from_model(
                CumulativeLinkModel(fit, self.sign), self.inference.bootstrap
            )
        _, model, has_fitted_base = self._default_curves
        if has_fitted_base:
            return Inference(model, self.inference.replicates)
        return Inference.from_model(model, self.inference.bootstrap)

    @override
    def _select_curve(self) -> CurveSelection:
        if (curve := self.options.curve) is not None:
            return CurveSelection(curve, _CURVE_DESCRIPTIONS[curve])
        return self._default_curves.selection

    @property
    @override
    def cutoff_inference(self) -> Inference:
        inference = super().cutoff_inference
        return self.adaptive_inference if self.curve_type.is_adaptive else inference

    @override
    def _fit_separately(self, classes: Sequence[int]) -> ReferenceFit:
        if not self.curve_type.is_location_scale:
            return ReferenceFit(self.adaptive_inference, lambda at: at)
        fit, transform_rows = fit_separate_classes(self.model_fit, classes)
        if fit is self.model_fit:
            return ReferenceFit(self.inference, transform_rows)
        model = LocationScaleModel(fit, self.sign, self.classes)
        return ReferenceFit(Inference.from_model(model, self.inference.bootstrap), transform_rows)

    @override
    def _test_constant_accuracy(self) -> ChiSquaredTest:
        if not self.curve_type.is_adaptive:
            return compute_constant_accuracy_test(
                self.model_fit,
                self.classes,
                self.covariates.get_sample_rows(),
                self.regression_covariance,
            )
        if self.curve_type.is_location_scale and self.specification.has_common_curve:
            return ChiSquaredTest(0.0, 0)
        return compute_accuracy_trend_test(self.curve_inference, self.select_representative_rows())

    @override
    def test_assumptions(self) -> dict[str, tuple[ChiSquaredTest, float]]:
        fit = self.model_fit
        tests: dict[str, tuple[ChiSquaredTest, float]] = {}
        uses_shape_tests = (
            not self.options.has_location_scale_curve
            and self.specification.start is None
            and not sparse.issparse(self.sample.exog)
        )
        if n_scale_params := fit.coefficients.log_scale.size:
            covariance = self.regression_covariance[-n_scale_params:, -n_scale_params:]
            test = compute_wald_test(fit.coefficients.log_scale.ravel(), covariance)
            tests["spread"] = test, self.parameters.df
        elif fit.n_regression_params and uses_shape_tests:
            tests["spread"] = self.shape_tests.spread, np.inf
        elif fit.n_regression_params:
            tests["spread"] = compute_quantile_slope_test(fit, scale_only=True), np.inf
        if fit.n_regression_params and uses_shape_tests:
            tests["shape"] = self.shape_tests.shape, np.inf
            tests["mean"] = self.shape_tests.mean, np.inf
        if fit.n_regression_params:
            tests["slopes"] = compute_quantile_slope_test(fit, scale_only=False), np.inf
        return tests

    @override
    def predict(
        self, exog: Floats, class_codes: Ints, scale_exog: Floats | None, index: Any
    ) -> Any:
        specification = self.specification
        coefficients = self.estimates.coefficients
        centers = coefficients.centers[class_codes, None]
        location = specification.mean.evaluate(coefficients.slopes, exog)[:, None] + centers
        errors = coefficients.intercepts[class_codes] - centers
        scale = coefficients.compute_scale(scale_exog, class_codes)[:, None]
        values = (location + scale * errors).clip(*specification.detection_limits)
        if self.options.quantiles is None:
            return pd.Series(values[:, 0], index)
        return pd.DataFrame(values, index, pd.Index(self.options.quantiles, name="quantile"))

    @override
    def compute_centers(self) -> Floats:
        fit = self.model_fit
        class_centers = fit.error_intercepts[:, 0]
        if self.options.quantiles is not None:
            levels = 0.5 + np.array([-1e-9, 1e-9])
            distributions = map(fit.get_residual_distribution, range(fit.sample.n_classes))
            class_centers = np.array(
                [distribution.isf(levels).mean() for distribution in distributions]
            )
        return fit.row_location + fit.row_scale * class_centers[fit.sample.class_codes]
