"""A fitted `ROCGLM`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NoReturn, Self, override

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curve_types import DIRECT, EMPIRICAL
from rocformula._api.accuracy.fit import Grid
from rocformula._api.regression.curve_selection import CurveSelection
from rocformula._api.regression.fit import Estimates, FitOptions, ReferenceFit, RegressionFit
from rocformula._api.regression.location_scale_fit import LocationScaleRegressionFit
from rocformula._api.regression.rare_levels import compute_mean_df
from rocformula._api.regression.specification import Specification
from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest, compute_wald_test
from rocformula._core.inference.model import MarkerModel
from rocformula._core.models.cumulative_link.links import LINKS
from rocformula._core.models.roc_glm.fit import GLMFit
from rocformula._core.models.roc_glm.model import CurveModel, CutoffModel
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data import messages
from rocformula._data.formula.design import DesignSpec
from rocformula._output.blocks import Table
from rocformula._output.formatting import format_number

#: The intercept, and the coefficient of the false positive rate.
N_BASELINE_PARAMS = 2


def get_roc_mask(design: DesignSpec) -> Bools:
    """Return which columns come from ``roc=``; the design has them multiplied by the status."""
    return np.array(design.depends_on_class, dtype=bool)


def _list_model_arguments(specification: Specification, options: FitOptions) -> tuple[Any, ...]:
    is_roc_column = get_roc_mask(specification.data.design)
    link = LINKS[str(options.link)]
    return specification.sample, specification.sign, is_roc_column, link, options.quantiles


class GLMRegressionFit(RegressionFit):
    """The reported coefficients are those of the curve. ``options.quantiles`` are its rates."""

    @classmethod
    @override
    def fit(cls, specification: Specification, options: FitOptions, start: Any = None) -> Self:
        fit = GLMFit.fit(*_list_model_arguments(specification, options))
        inference = cls._create_inference(CutoffModel(fit, specification.sign), options)
        sample = specification.sample
        df = min(sample.class_unit_counts[1] - fit.n_roc_params + 1, sample.design.max_df)
        estimates = Estimates(
            fit.params,
            objective=np.nan,
            df_inference=max(int(df), 1),
            n_bootstrap_failures=inference.n_failures,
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
        arguments = *_list_model_arguments(specification, options), estimates.coefficients
        return CutoffModel(GLMFit(*arguments), specification.sign)

    @property
    def model_fit(self) -> GLMFit:
        """The two stages."""
        model: Any = self.inference.model
        return model.fit

    @cached_property
    def control_design(self) -> DesignSpec:
        """The design of the controls' mean."""
        return self.data.design.drop_columns(get_roc_mask(self.data.design).nonzero()[0].tolist())

    @cached_property
    def roc_design(self) -> DesignSpec:
        """The design of the curve, whose names start with the status."""
        is_roc_column = get_roc_mask(self.data.design)
        return self.data.design.drop_columns((~is_roc_column).nonzero()[0].tolist())

    def _strip_status(self, name: str) -> str:
        return name.removeprefix(f"{messages.quote_column_name(self.data.labels.name)}:")

    @property
    def term_slices(self) -> dict[str, slice]:
        """The parameters of each term of ``roc=``."""
        return {
            self._strip_status(name): slice(
                columns.start + N_BASELINE_PARAMS, columns.stop + N_BASELINE_PARAMS
            )
            for name, columns in self.roc_design.term_slices.items()
        }

    @property
    def control_slopes(self) -> Floats:
        """The least-squares slopes of the controls' marker."""
        return self.estimates.coefficients[N_BASELINE_PARAMS + len(self.roc_design.names) :]

    def build_control_blocks(self) -> list[Table]:
        """Return the summary's table of `control_slopes`, if there are any."""
        cells = pd.DataFrame(
            {"coef": list(map(format_number, self.control_slopes))}, self.control_design.names
        )
        return [Table(cells, "Least-squares slopes of the controls' marker")] if len(cells) else []

    @override
    def _list_coefficients(self) -> tuple[list[str], Floats]:
        slope_names = map(self._strip_status, self.roc_design.names)
        names = ["Intercept", f"{self.options.link}_fpr", *slope_names]
        return names, self.estimates.coefficients[: len(names)]

    @override
    def get_slopes_and_log_scale(self) -> tuple[Floats, Floats]:
        return np.zeros(len(self.data.design.names)), np.empty((2, 0))

    @override
    def _compute_covariance(self) -> Floats:
        replicates = self.inference.replicates
        reported = slice(self.model_fit.n_roc_params)
        return (replicates or self.model_fit).compute_covariance()[reported, reported]

    @override
    def _compute_level_df(self) -> Floats:
        slopes = self.get_slopes_and_log_scale()[0]
        slope_df, _, shift_df = compute_mean_df(self.specification, slopes)
        return np.r_[shift_df, np.inf, slope_df[get_roc_mask(self.data.design)]]

    @override
    def compute_difference_df(self, at: DesignRows, versus: DesignRows) -> Floats:
        is_different = (at.exog[1] != versus.exog[1])[:, get_roc_mask(self.data.design)]
        return self.parameters.compute_df(np.pad(is_different, ((0, 0), (N_BASELINE_PARAMS, 0))))

    @override
    def _select_curve(self) -> CurveSelection:
        link = self.options.link
        return CurveSelection(
            DIRECT, f"Smooth curves, linear in the covariates on the {link} scale."
        )

    @cached_property
    def _curve_inference(self) -> Inference:
        model = CurveModel(self.model_fit, self.sign, self.classes)
        return Inference(model, self.inference.replicates)

    @property
    @override
    def curve_inference(self) -> Inference:
        self.check_level_sizes(controls_only=True)
        return self._curve_inference

    @override
    def read_curve_grid(self, at: Any) -> Grid:
        """``at`` may omit the covariates of the controls alone, on which no curve depends."""
        unused = [name for name in self.variables if name not in self.roc_design.variables]
        return self.covariates.read_grid_with_defaults(at, unused)[0]

    @property
    @override
    def smooths_cutoffs(self) -> bool:
        return False

    @override
    def _fit_separately(self, classes: Sequence[int]) -> ReferenceFit:
        options = replace(self.options, method="ls", curve=EMPIRICAL, quantiles=None, link=None)
        least_squares = LocationScaleRegressionFit.fit(self.specification, options)
        return least_squares.get_reference_fit(with_cases=len(classes) > 1)

    @override
    def _test_constant_accuracy(self) -> ChiSquaredTest:
        slopes = slice(N_BASELINE_PARAMS, None)
        parameters = self.parameters
        if not len(parameters.values[slopes]):
            return ChiSquaredTest(0.0, 0)
        return compute_wald_test(
            parameters.values[slopes], parameters.full_covariance[slopes, slopes]
        )

    @override
    def test_assumptions(self) -> dict[str, tuple[ChiSquaredTest, float]]:
        return {}

    @override
    def predict(
        self, exog: Floats, class_codes: Ints, scale_exog: Floats | None, index: Any
    ) -> NoReturn:
        self.compute_centers()

    @override
    def compute_centers(self) -> NoReturn:
        raise TypeError("ROCGLM models the ROC curve, and not the cases' marker. Use CQR for that.")
