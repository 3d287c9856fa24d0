"""A fitted `TransformationModel`."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self, override

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curve_types import LATENT, TRANSFORMATION
from rocformula._api.regression.curve_selection import CurveSelection
from rocformula._api.regression.fit import Estimates, FitOptions, ReferenceFit, RegressionFit
from rocformula._api.regression.rare_levels import compute_mean_df, compute_scale_df
from rocformula._api.regression.specification import Specification
from rocformula._core.design.sample import DesignRows, take_rows
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest, compute_wald_test
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.goodness_of_fit import compute_shape_tests
from rocformula._core.measures.volumes import compute_accuracy_trend_test
from rocformula._core.models.class_specific_design import ClassSpecificDesign
from rocformula._core.models.cumulative_link.baseline import Baseline
from rocformula._core.models.cumulative_link.designs import FormulaDesign
from rocformula._core.models.cumulative_link.fit import CumulativeLinkFit, fit_formula
from rocformula._core.models.cumulative_link.latent import LatentModel
from rocformula._core.models.cumulative_link.links import LINKS
from rocformula._core.models.cumulative_link.model import CumulativeLinkModel
from rocformula._core.models.cumulative_link.newton import LinkParameters
from rocformula._core.models.projection import compute_residual_df
from rocformula._core.typing import Floats, Ints

_DECILES = np.arange(1, 10) / 10


class TransformationRegressionFit(RegressionFit):
    """The coefficients are on the latent scale, and exclude the baseline's cutpoints."""

    @classmethod
    @override
    def fit(cls, specification: Specification, options: FitOptions, start: Any = None) -> Self:
        sample = specification.sample
        fit = fit_formula(
            sample,
            str(options.link),
            options.has_shared_baseline,
            specification.has_class_scale,
            has_iid_errors=options.cov_type == "iid",
            reference=specification.reference,
        )
        inference = cls._create_inference(CumulativeLinkModel(fit, specification.sign), options)
        coefficients = _get_uncentering_matrix(fit) @ fit.params.coefficients
        estimates = Estimates(
            coefficients,
            -fit.log_likelihood,
            df_inference=compute_residual_df(sample, sample.exog, len(coefficients)),
            n_bootstrap_failures=inference.n_failures,
            n_cuts=int(np.isfinite(fit.params.cuts).sum()),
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
        sample = specification.sample
        is_shared = options.has_shared_baseline
        design = FormulaDesign.from_sample(
            sample, is_shared, specification.has_class_scale, specification.reference
        )
        link = LINKS[str(options.link)]
        baseline = Baseline.from_sample(sample, is_shared)
        fit = CumulativeLinkFit(
            sample,
            link,
            design,
            baseline,
            link_parameters,
            has_iid_errors=options.cov_type == "iid",
        )
        return CumulativeLinkModel(fit, specification.sign)

    @property
    @override
    def link_parameters(self) -> LinkParameters | None:
        return self.model_fit.params if self.stored_inference else None

    @property
    def model_fit(self) -> CumulativeLinkFit:
        """The cumulative link model."""
        model: Any = self.inference.model
        return model.fit

    @property
    def _scale_names(self) -> list[str]:
        return self.data.scale_design.names if self.data.scale_design else []

    @override
    def _list_coefficients(self) -> tuple[list[str], Floats]:
        status, levels = self.data.labels
        status_names = [status]
        if self.data.labels.is_multiclass:
            status_names = [f"{status}[T.{level}]" for level in levels]
            del status_names[self.specification.reference]
        names = list(self.specification.slope_names)
        if self.options.has_shared_baseline:
            names += status_names
        if self.specification.has_class_scale:
            names += [f"scale[{name}]" for name in status_names]
        names += [
            f"scale{code}[{name}]" for code in range(len(levels)) for name in self._scale_names
        ]
        return names, self.estimates.coefficients

    @override
    def get_slopes_and_log_scale(self) -> tuple[Floats, Floats]:
        values = self.estimates.coefficients
        shape = len(self.data.class_counts), len(self._scale_names)
        log_scale = values[len(values) - math.prod(shape) :].reshape(shape)
        return values[: len(self.specification.slope_names)], log_scale

    @override
    def _compute_covariance(self) -> Floats:
        transform = _get_uncentering_matrix(self.model_fit)
        replicates = self.inference.replicates
        if replicates is None or not len(transform):
            return transform @ self.model_fit.regression_covariance @ transform.T
        values = replicates.coefficients[replicates.is_fitted, : len(transform)]
        return np.atleast_2d(np.cov(transform @ values.T))

    @override
    def _compute_level_df(self) -> Floats:
        slopes = self.get_slopes_and_log_scale()[0]
        slope_df, _, shift_df = compute_mean_df(self.specification, slopes)
        blocks = [slope_df]
        if self.options.has_shared_baseline:
            blocks.append(shift_df)
        if self.specification.has_class_scale:
            blocks.append(np.full(len(shift_df), np.inf))
        return np.concatenate([*blocks, compute_scale_df(self.specification)])

    @override
    def _select_curve(self) -> CurveSelection:
        model = f"a {self.options.link} transformation model with"
        if self.options.has_shared_baseline:
            quantifier = "all" if self.data.labels.is_multiclass else "both"
            detail = (
                f"one baseline for {quantifier} groups; cut-offs describe the marker as measured"
            )
            return CurveSelection(
                LATENT, f"Smooth curves of the latent marker, from {model} {detail}."
            )
        return CurveSelection(
            TRANSFORMATION,
            f"Curves of the observed values, from {model} a baseline for each group.",
        )

    @cached_property
    def _latent_inference(self) -> Inference:
        model = LatentModel(self.model_fit, self.sign, self.classes)
        return Inference(model, self.inference.replicates)

    @property
    @override
    def curve_inference(self) -> Inference:
        observed_inference = self.cutoff_inference
        return self._latent_inference if self.options.has_shared_baseline else observed_inference

    @override
    def _fit_separately(self, classes: Sequence[int]) -> ReferenceFit:
        sample = self.sample
        design = ClassSpecificDesign.from_sample(sample, classes)
        fit = fit_formula(
            design.transform_sample(sample),
            str(self.options.link),
            has_iid_errors=self.model_fit.has_iid_errors,
        )
        model = CumulativeLinkModel(fit, self.sign, self.classes)
        return ReferenceFit(
            Inference.from_model(model, self.inference.bootstrap), design.transform_rows
        )

    @override
    def _test_constant_accuracy(self) -> ChiSquaredTest:
        if (
            self.specification.has_common_curve
            and self.options.has_shared_baseline
            and not self.specification.has_class_scale
        ):
            return ChiSquaredTest(0.0, 0)
        return compute_accuracy_trend_test(self.curve_inference, self.select_representative_rows())

    @override
    def test_assumptions(self) -> dict[str, tuple[ChiSquaredTest, float]]:
        if not self.specification.has_covariates:
            return {}
        shape_tests = compute_shape_tests(
            self.full_fit.inference.model, self.data.design.covariate_terms
        )
        tests = {name: (test, np.inf) for name, test in shape_tests._asdict().items()}
        if n_scale_params := self.get_slopes_and_log_scale()[1].size:
            covariance = self.parameters.full_covariance[-n_scale_params:, -n_scale_params:]
            tests["spread"] = (
                compute_wald_test(self.estimates.coefficients[-n_scale_params:], covariance),
                self.parameters.df,
            )
        return tests

    def compute_quantiles(
        self, exog: Floats, class_codes: Ints, scale_exog: Floats | None, levels: Floats
    ) -> Floats:
        """Return the marker's quantiles at these design rows, with a column for each level."""
        model = CumulativeLinkModel(self.model_fit, 1)
        values = np.empty((len(class_codes), len(levels)))
        for code in model.classes:
            rows = np.flatnonzero(class_codes == code)
            at = DesignRows([exog[rows]] * len(model.classes), take_rows(scale_exog, rows))
            values[rows] = model.get_conditional(code, at).isf(1 - levels)
        return values

    @override
    def predict(
        self, exog: Floats, class_codes: Ints, scale_exog: Floats | None, index: Any
    ) -> Any:
        values = self.compute_quantiles(exog, class_codes, scale_exog, _DECILES)
        return pd.DataFrame(values, index, pd.Index(_DECILES, name="quantile"))

    @override
    def compute_centers(self) -> Floats:
        sample = self.sample
        return self.compute_quantiles(
            sample.exog, sample.class_codes, sample.scale_exog, np.full(1, 0.5)
        )[:, 0]


def _get_uncentering_matrix(fit: CumulativeLinkFit) -> Floats:
    assert isinstance(fit.design, FormulaDesign)
    return fit.design.uncentering_matrix
