"""The state of a fitted regression, from which its tables, tests and figures are computed."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self, override

import numpy as np
import pandas as pd
from scipy import sparse

from rocformula._api.accuracy.curve_types import BINORMAL, EMPIRICAL, FLEXIBLE, SUBGROUP, CurveType
from rocformula._api.accuracy.figures import format_covariates
from rocformula._api.accuracy.fit import ONE_ROW, CurveEstimand, Grid, MarkerFit
from rocformula._api.regression.covariates import Covariates
from rocformula._api.regression.curve_selection import CurveSelection
from rocformula._api.regression.parameters import Parameters
from rocformula._api.regression.rare_levels import find_rare_values
from rocformula._api.regression.specification import Specification
from rocformula._core.design.bootstrap import Bootstrap, BootstrapOptions
from rocformula._core.design.sample import NO_LIMITS, DesignRows, Sample
from rocformula._core.design.units import compute_canonical_order
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.adjusted import AdjustedAUC, AdjustedSensitivity
from rocformula._core.measures.auc import AUC
from rocformula._core.measures.averages import AverageHUM
from rocformula._core.measures.volumes import HUM, AdjacentAdjustedAUCs, AdjacentAUCs
from rocformula._core.models.cumulative_link.fit import fit_formula
from rocformula._core.models.cumulative_link.model import CumulativeLinkModel
from rocformula._core.models.cumulative_link.newton import LinkParameters
from rocformula._core.models.empirical import EmpiricalFit, EmpiricalModel
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data.formula.response import Response
from rocformula._output.notes import Notes
from rocformula.exceptions import DataRemovedError, SmallSetsError

# Each level adds a parameter, which shrinks its rows' residuals and biases a curve upward.
_MIN_LEVELS_FOR_BIAS = 10
_MIN_ROWS_PER_LEVEL = 10


@dataclass(frozen=True)
class FitOptions:
    """The estimator and its options. ``curve`` is None if it is selected from the data."""

    method: str
    curve: CurveType | None
    cov_type: str
    quantiles: Floats | None = None
    link: str | None = None
    has_shared_baseline: bool = False
    bootstrap: BootstrapOptions | None = None
    quantile_weights: Literal["optimal"] | Floats | None = None

    @property
    def has_location_scale_curve(self) -> bool:
        """Whether the user requested the location-scale model's curves, whatever the data."""
        return self.curve is not None and self.curve.is_location_scale


@dataclass(frozen=True)
class Estimates:
    """The estimates that persist, with the covariance, after the data are removed."""

    coefficients: Any
    objective: float
    df_inference: int
    n_bootstrap_failures: int
    n_cuts: int = 0
    quantile_weights: Floats | None = None


class ReferenceFit(NamedTuple):
    """An inference whose controls are fitted separately, and the map into its design."""

    inference: Inference
    transform_rows: Callable[[DesignRows], DesignRows]


class RegressionFit(MarkerFit):
    """A specification with its estimates.

    Without the data there is no ``inference``, and the ``covariance`` and the ``level_df`` of
    `Parameters` have to be given. ``parent`` is the fit of all the classes, if this is a pair.
    """

    multiclass_hint = "Choose two, as in res.pair({0!r}, {1!r}), or use hum(), pa() or pm()."

    def __init__(
        self,
        specification: Specification,
        options: FitOptions,
        estimates: Estimates,
        inference: Inference | None,
        covariance: Floats | None = None,
        level_df: Floats | None = None,
        parent: Self | None = None,
    ) -> None:
        self.specification = specification
        self.data = specification.data
        self.classes = specification.classes
        self.sign = specification.sign
        self.options = options
        self.estimates = estimates
        self.stored_inference = inference
        self.parent = parent
        names, values = self._list_coefficients()
        self.parameters = Parameters(
            names,
            values,
            self._compute_covariance if covariance is None else covariance.copy,
            estimates.df_inference,
            self._compute_level_df if level_df is None else level_df.copy,
        )
        self.covariates = Covariates(specification, *self.get_slopes_and_log_scale())

    @classmethod
    @abstractmethod
    def fit(cls, specification: Specification, options: FitOptions, start: Any = None) -> Self:
        """Fit the model, warm-starting from any ``start`` coefficients."""

    @staticmethod
    @abstractmethod
    def restore_model(
        specification: Specification,
        options: FitOptions,
        estimates: Estimates,
        link_parameters: LinkParameters | None,
    ) -> MarkerModel:
        """Return the model that has these saved estimates, without fitting it."""

    @property
    def link_parameters(self) -> LinkParameters | None:
        """The parameters that `restore_model` needs for a transformation model with data."""
        return None

    @abstractmethod
    def _list_coefficients(self) -> tuple[list[str], Floats]: ...

    @abstractmethod
    def get_slopes_and_log_scale(self) -> tuple[Floats, Floats]:
        """Return the coefficients of the mean, and each class's of the log scale."""

    @abstractmethod
    def _compute_covariance(self) -> Floats: ...

    @abstractmethod
    def _compute_level_df(self) -> Floats: ...

    @abstractmethod
    def _select_curve(self) -> CurveSelection: ...

    @abstractmethod
    def _fit_separately(self, classes: Sequence[int]) -> ReferenceFit: ...

    @abstractmethod
    def _test_constant_accuracy(self) -> ChiSquaredTest: ...

    @abstractmethod
    def test_assumptions(self) -> dict[str, tuple[ChiSquaredTest, float]]:
        """Return the tests of the model's assumptions, each with its denominator's df."""

    @abstractmethod
    def predict(
        self, exog: Floats, class_codes: Ints, scale_exog: Floats | None, index: Any
    ) -> Any:
        """Return the marker's quantiles, or its mean, at these design rows."""

    @abstractmethod
    def compute_centers(self) -> Floats:
        """Return each row's median, or mean, as if there were no detection limit."""

    @staticmethod
    def _create_inference(model: MarkerModel, options: FitOptions) -> Inference:
        if options.bootstrap is None:
            return Inference(model)
        return Inference.from_model(model, Bootstrap.from_sample(model.sample, options.bootstrap))

    @property
    def inference(self) -> Inference:
        """The inference for the model whose coefficients are reported."""
        if self.stored_inference is None:
            raise DataRemovedError(
                "This needs the subject-level data, which remove_data() has dropped. The "
                "coefficients and their tests still work."
            )
        return self.stored_inference

    @property
    @override
    def sample(self) -> Sample:
        return self.inference.model.sample

    @property
    def full_fit(self) -> Self:
        """The fit of all the classes."""
        return self.parent or self

    @cached_property
    def curve_selection(self) -> CurveSelection:
        """The curve type in use, and the reason for it."""
        return self.parent.curve_selection if self.parent else self._select_curve()

    @property
    @override
    def curve_type(self) -> CurveType:
        return self.curve_selection.curve_type

    @property
    @override
    def response(self) -> Response:
        return self.data.markers

    @property
    @override
    def cutoff_inference(self) -> Inference:
        if not self.options.has_location_scale_curve:
            self.check_level_sizes(controls_only=self.curve_type is FLEXIBLE)
        return self.inference

    @property
    def curve_inference(self) -> Inference:
        """The inference that gives the covariate-specific curves."""
        return self.cutoff_inference

    @override
    def select_pair(self, controls: int, cases: int) -> Self:
        if (controls, cases) == self.classes:
            return self
        full_fit = self.full_fit
        inference = full_fit.stored_inference and full_fit.stored_inference.select_pair(
            controls, cases
        )
        specification = replace(full_fit.specification, pair=(controls, cases))
        pair = type(self)(specification, self.options, self.estimates, inference, parent=full_fit)
        pair.parameters = copy.copy(full_fit.parameters)
        return pair

    def _restore_pair(self, full_fit: Self) -> Self:
        return (
            full_fit.select_pair(*self.specification.pair) if self.specification.pair else full_fit
        )

    @override
    def select_subjects(self, indices: Ints) -> Self:
        if np.array_equal(indices, np.arange(len(self.data.subjects.sample))):
            return self
        specification = self.full_fit.specification.select_subjects(indices)
        return self._restore_pair(
            self.fit(specification, self.options, self.estimates.coefficients)
        )

    def drop_rows(self) -> Self:
        """Return the fit without the subject-level data."""
        parameters = self.parameters
        stripped = type(self)(
            self.full_fit.specification.drop_rows(),
            self.options,
            self.estimates,
            None,
            parameters.full_covariance,
            parameters.level_df,
        )
        stripped.curve_selection = self.curve_selection
        stripped.parameters.use_t = parameters.use_t
        return self._restore_pair(stripped)

    @override
    def get_estimand(self, at: Any, index: str = "hum") -> CurveEstimand:
        inference = self.curve_inference
        grid = self.read_curve_grid(at)
        if not self.is_multiclass:
            area: Any = AUC(grid.at)
        else:
            area = (
                HUM(grid.at) if index == "hum" else AdjacentAUCs(grid.at, is_minimum=index == "pm")
            )
        return CurveEstimand(self, inference, grid, area, is_latent=self.curve_type.is_latent)

    @override
    def get_averaged_estimand(self, index: str = "hum") -> CurveEstimand:
        if not self.has_covariates:
            return self.get_estimand(None, index)
        if not self.is_multiclass:
            return self.get_adjusted_estimand()
        inference = self.curve_inference
        at = self.covariates.get_sample_rows()
        if index == "hum":
            area: Any = AverageHUM(at, self.specification.reference)
        else:
            area = AdjacentAdjustedAUCs(at, is_minimum=index == "pm")
        is_latent = self.curve_type.is_latent
        return CurveEstimand(self, inference, Grid(ONE_ROW, at), area, is_latent=is_latent)

    def get_adjusted_estimand(self, as_controls: Any = None) -> CurveEstimand:
        """Return the curve of all the cases, each against controls with the same covariates."""
        inference, transform_rows = self.get_reference_fit()
        at = transform_rows(self.get_placement_rows(as_controls))
        cases = self.data.covariates.iloc[self.data.sample.class_indices[self.classes[1]]]
        notes = Notes()
        for name, rows in self.covariates.find_unmatched_rows(cases).items():
            notes = notes.add(f"no controls have the {name} of {rows.sum():,} of the cases")
        return CurveEstimand(
            self,
            inference,
            Grid(ONE_ROW, at),
            full_area=AdjustedAUC(at),
            area_type=AdjustedAUC,
            point_type=AdjustedSensitivity,
            notes=notes,
        )

    def get_placement_rows(self, as_controls: Any) -> DesignRows:
        """Return the subjects' design rows for computing their placement values."""
        at = self.covariates.get_sample_rows(as_controls)
        if not self.data.levels:
            return at
        return self.covariates.impute_unmatched_levels(self.data.covariates, at)

    @override
    def get_pooled_estimand(self) -> CurveEstimand:
        self.check_binary()
        at = DesignRows.create_empty(self.data.sample.n_classes)
        return CurveEstimand(self, self._pooled_inference, Grid(ONE_ROW, at), AUC(at))

    @cached_property
    def _pooled_inference(self) -> Inference:
        sample = replace(self.sample.drop_covariates(), detection_limits=NO_LIMITS)
        model: MarkerModel
        if sample.censoring is not None:
            model = CumulativeLinkModel(fit_formula(sample, "probit"), self.sign, self.classes)
        else:
            fit = EmpiricalFit(sample, is_normal=self.options.curve is BINORMAL)
            model = EmpiricalModel(fit, self.sign, self.classes)
        # Unit numbers do not depend on covariates, so a fit without any has the same resamples.
        bootstrap = self.inference.bootstrap
        return Inference.from_model(model, replace(bootstrap, sample=sample) if bootstrap else None)

    @cached_property
    def _reference_fits(self) -> dict[bool, ReferenceFit]:
        return {}

    def get_reference_fit(self, with_cases: bool = False) -> ReferenceFit:
        """Return a fit of the controls alone, and if ``with_cases`` a separate one of the cases."""
        self.check_binary()
        self.check_level_sizes(controls_only=True)
        if with_cases not in self._reference_fits:
            self._reference_fits[with_cases] = self._fit_separately(self.classes[: 1 + with_cases])
        return self._reference_fits[with_cases]

    @property
    @override
    def has_covariates(self) -> bool:
        return self.specification.has_covariates

    @property
    @override
    def variables(self) -> list[str]:
        return self.data.variables

    @override
    def read_grid(self, at: Any) -> Grid:
        return self.covariates.read_grid(at)

    def read_curve_grid(self, at: Any) -> Grid:
        """Read ``at=`` for curves and areas, which may need fewer covariates than cut-offs."""
        return self.read_grid(at)

    @override
    def read_control_grid(self, at: Any) -> tuple[Grid, DesignRows, Notes]:
        """Typical values replace any case-only covariates that ``at`` omits."""
        covariates = self.covariates
        data = self.data
        if not data.case_only_variables:
            return super().read_control_grid(at)
        grid, defaults = covariates.read_grid_with_defaults(at, data.case_only_variables)
        text = format_covariates(defaults)
        return (
            grid,
            covariates.build_design_rows(covariates.fill_case_only_variables(grid.frame)),
            Notes().add(f"the sensitivity is for {text}", bool(defaults)),
        )

    @override
    def get_covariate_frame(self) -> pd.DataFrame:
        return self.data.covariates.drop(columns=self.data.case_only_variables)

    @override
    def fill_incomplete_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        return self.covariates.fill_incomplete_rows(frame)

    @property
    def _can_adjust_cutoffs(self) -> bool:
        """Whether cut-offs may be smoothed and clipped. Explicit location-scale ones are exact."""
        is_fixed = self.options.has_location_scale_curve or self.specification.start is not None
        return self.has_covariates and not is_fixed and self.curve_type is not SUBGROUP

    @property
    @override
    def has_strict_curves(self) -> bool:
        return self.options.curve is EMPIRICAL

    @property
    @override
    def smooths_cutoffs(self) -> bool:
        return self._can_adjust_cutoffs and not self.specification.is_coarse

    @property
    @override
    def cutoff_bounds(self) -> tuple[float, float]:
        if not self._can_adjust_cutoffs or self.response.levels:
            return NO_LIMITS
        lower, upper = self.specification.natural_bounds.tolist()
        return lower, upper

    @override
    def flag_extrapolation(self, frame: pd.DataFrame) -> Notes:
        return self.covariates.flag_extrapolation(frame)

    @override
    def find_rare_levels(self, frame: pd.DataFrame, for_cutoffs: bool) -> Bools:
        """The location-scale sandwich pools each class's variance, so no level is rare for it."""
        is_rare = np.zeros(len(frame), dtype=bool)
        if not frame.empty and (self.options.bootstrap or not self.curve_type.is_location_scale):
            for name, (is_by_class, values) in self._rare_values.items():
                if values and name in frame and (is_by_class or for_cutoffs):
                    is_rare |= frame[name].isin(values).to_numpy()
        return is_rare

    @cached_property
    def _rare_values(self) -> dict[str, tuple[bool, list[Any]]]:
        """For each covariate: whether its effect differs by class, and its rare levels."""
        scale_variables = self.data.scale_design.variables if self.data.scale_design else []
        rare_values = {}
        for name in self.data.variables if self.specification.has_design_per_class else ():
            is_by_class = self._interacts_with_status(name) or name in scale_variables
            rare_values[name] = is_by_class, find_rare_values(self.specification, name, is_by_class)
        return rare_values

    def _interacts_with_status(self, name: str) -> bool:
        design = self.data.design
        return any(design.depends_on_class[j] for j in design.get_variable_columns(name))

    def check_level_sizes(self, controls_only: bool) -> None:
        """Raise if a factor, such as the matched set, has levels so small as to bias the curves."""
        for name, levels in self.data.levels.items():
            # Levels that are the clusters absorb part of their rows' errors.
            is_nested = len(levels) >= self.sample.design.n_units
            unit_counts = list(self.data.class_counts if is_nested else self.data.class_unit_counts)
            sizes = [unit_counts[code] for code in self.classes]
            if name in self.data.case_only_variables:
                count = sizes[1]
            elif self._interacts_with_status(name) or (controls_only and self.is_multiclass):
                count = min(sizes)
            else:
                count = sizes[0] if controls_only else sum(unit_counts)
            if len(levels) >= _MIN_LEVELS_FOR_BIAS and count < _MIN_ROWS_PER_LEVEL * len(levels):
                subjects = dict(zip(sizes[::-1], self.class_plurals[::-1])).get(count, "subjects")
                raise SmallSetsError(
                    f"{name!r} has {len(levels)} levels for {count} {subjects}, under "
                    f"{_MIN_ROWS_PER_LEVEL} a level. A parameter for each would absorb part of "
                    "their errors, and bias the curves. For matched sets, put the matching "
                    f"variables, such as age and sex, in the formula and pass groups={name!r}. "
                    "Otherwise merge its levels."
                )

    def test_constant_accuracy(self) -> ChiSquaredTest:
        """Test that the curves in use are the same at all covariate values, where possible."""
        return (
            ChiSquaredTest(0.0, 0) if np.isnan(self.accuracy_df) else self._test_constant_accuracy()
        )

    @property
    def accuracy_df(self) -> float:
        """The denominator's degrees of freedom in `test_constant_accuracy`."""
        if self.parameters.level_df.min(initial=np.inf) >= self.estimates.df_inference:
            return self.parameters.df
        at = self.covariates.get_sample_rows()
        return float(self.compute_difference_df(at, at[:1]).min())

    def compute_difference_df(self, at: DesignRows, versus: DesignRows) -> Floats:
        """Return the degrees of freedom of differences in accuracy, or NaN if too few."""
        slopes, log_scale = self.get_slopes_and_log_scale()
        if sparse.issparse(at.exog[0]):  # the rows are many, so all get their minimum
            versus = versus[np.arange(len(at)) % len(versus)]
            control, *cases = (at.exog[code] - versus.exog[code] for code in self.classes)
            is_changed = np.any([abs(case - control).sum(axis=0) for case in cases], axis=0)
            return np.full(len(at), self.parameters.compute_df(is_changed, slice(len(slopes))))
        compute_gradient = partial(self.specification.mean.compute_gradient, slopes)
        control_gradient, *case_gradients = (
            compute_gradient(at.exog[code]) - compute_gradient(versus.exog[code])
            for code in self.classes
        )
        is_involved = np.zeros((len(at), len(self.parameters.level_df)), dtype=bool)
        is_involved[:, : len(slopes)] = ~np.isclose(
            control_gradient, case_gradients, rtol=1e-6, atol=0
        ).all(axis=0)
        if not (self.curve_type.is_location_scale or self.curve_type.is_latent):
            is_involved[:, : len(slopes)] |= np.any(case_gradients, axis=0)
        if log_scale.size:
            is_compared = np.isin(range(len(log_scale)), self.classes)
            is_involved[:, -log_scale.size :] = np.kron(
                is_compared, at.scale_exog != versus.scale_exog
            )
        return self.parameters.compute_df(is_involved)

    def select_representative_rows(self) -> DesignRows:
        """Return the design rows of a few subjects, evenly spaced over the covariates' values."""
        sample = self.sample
        at = self.covariates.get_sample_rows()
        order = compute_canonical_order(*replace(at, exog=at.exog[::-1]).columns.T)
        if self.data.case_only_variables:
            order = order[sample.class_codes[order] == 1]
        # Each row costs a pass over the sample, so a large one has fewer.
        count = min(
            max(40, 4 * sample.exog.shape[1]),
            max(4_000_000 // len(sample), 2 * sample.exog.shape[1]),
        )
        count = min(count, len(order))
        return at[order[(2 * np.arange(count) + 1) * len(order) // (2 * count)]]
