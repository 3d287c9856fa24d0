"""The schema of a fitted ROC regression."""

from typing import Any, NamedTuple

import numpy as np

from rocformula._api.accuracy.curve_types import CURVE_TYPES
from rocformula._api.regression.cqr import CQR
from rocformula._api.regression.curve_selection import CurveSelection
from rocformula._api.regression.fit import Estimates, FitOptions, RegressionFit
from rocformula._api.regression.glm import ROCGLM
from rocformula._api.regression.glm_results import ROCGLMResults
from rocformula._api.regression.location_scale import LocationScale
from rocformula._api.regression.results import ROCResults
from rocformula._api.regression.specification import Specification
from rocformula._api.regression.transformation import TransformationModel
from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.replicates import Replicates
from rocformula._core.models.cumulative_link.newton import LinkParameters
from rocformula._core.models.location_scale.mean import Coefficients
from rocformula._core.typing import Floats, Ints
from rocformula._schemas.data import NAMESPACE, REGRESSION_DATA
from rocformula._schemas.scores import BOOTSTRAP_OPTIONS
from rocformula._serialization.records import Field, Schema, State, define_record

_MODEL_CLASSES: dict[str, Any] = {"cqr": CQR, "transformation": TransformationModel, "glm": ROCGLM}


class _SavedReplicates(NamedTuple):
    coefficients: Floats
    strata: Ints


class _SavedRegression(NamedTuple):
    specification: Specification
    options: FitOptions
    estimates: Estimates
    covariance: Floats
    level_df: Floats | None
    use_t: bool
    pair: tuple[int, int] | None
    curve_selection: CurveSelection | None
    link_parameters: LinkParameters | None
    replicates: _SavedReplicates | None


_CURVE_TYPE = Schema(lambda curve_type: curve_type.key, CURVE_TYPES.__getitem__)
_COEFFICIENTS = define_record(Coefficients, "slopes", "intercepts", "centers", "log_scale")
_SAVED_REGRESSION = define_record(
    _SavedRegression,
    "covariance",
    "level_df",
    "use_t",
    "pair",
    specification=define_record(
        Specification,
        "formula",
        "direction",
        "start",
        "scale_origin",
        "row_limits",
        "reference",
        limits=Field("detection_limits"),
        limits_found=Field("has_detected_limits"),
        stretched=Field("has_class_scale"),
        data=REGRESSION_DATA,
        functions=NAMESPACE,
        omit=["pair"],
    ),
    options=define_record(
        FitOptions,
        "method",
        "cov_type",
        "quantiles",
        "quantile_weights",
        "link",
        shared=Field("has_shared_baseline"),
        curve=_CURVE_TYPE,
        bootstrap=BOOTSTRAP_OPTIONS,
    ),
    estimates=define_record(
        Estimates,
        "objective",
        "df_inference",
        "n_bootstrap_failures",
        "n_cuts",
        "quantile_weights",
        # A transformation model's coefficients are one array.
        coefficients=Schema(
            lambda value: value if isinstance(value, np.ndarray) else _COEFFICIENTS.dump(value),
            lambda state: state if isinstance(state, np.ndarray) else _COEFFICIENTS.load(state),
        ),
    ),
    curve_selection=define_record(CurveSelection, "reason", curve=Field("curve_type", _CURVE_TYPE)),
    link_parameters=define_record(LinkParameters, "cuts", "coefficients", "precision"),
    replicates=define_record(_SavedReplicates, "coefficients", "strata"),
)


def _dump_regression(fit: RegressionFit) -> State:
    full_fit = fit.full_fit
    replicates = full_fit.stored_inference.replicates if full_fit.stored_inference else None
    saved = _SavedRegression(
        full_fit.specification,
        full_fit.options,
        full_fit.estimates,
        full_fit.parameters.full_covariance,
        full_fit.parameters.level_df,
        fit.parameters.use_t,
        fit.specification.pair,
        full_fit.curve_selection,
        full_fit.link_parameters,
        _SavedReplicates(replicates.coefficients, replicates.bootstrap.strata)
        if replicates
        else None,
    )
    return _SAVED_REGRESSION.dump(saved)


def _load_regression(state: State) -> ROCResults:
    saved: _SavedRegression = _SAVED_REGRESSION.load(state)
    specification = saved.specification
    options = saved.options
    model_class = _MODEL_CLASSES.get(options.method, LocationScale)
    fit_class = model_class.__fit_class__
    inference = None
    if specification.data.has_rows:
        sample = specification.sample
        replicates = None
        if saved.replicates and options.bootstrap:
            bootstrap = Bootstrap(sample, options.bootstrap, saved.replicates.strata)
            replicates = Replicates(sample, bootstrap, saved.replicates.coefficients)
        marker_model = fit_class.restore_model(
            specification, options, saved.estimates, saved.link_parameters
        )
        inference = Inference(marker_model, replicates)
    fit = fit_class(
        specification, options, saved.estimates, inference, saved.covariance, saved.level_df
    )
    fit.parameters.use_t = saved.use_t
    if saved.curve_selection:
        fit.curve_selection = saved.curve_selection
    model = model_class.__from_specification__(specification, options)
    results_class = ROCGLMResults if model_class is ROCGLM else ROCResults
    return results_class(model, fit.select_pair(*saved.pair) if saved.pair else fit)


REGRESSION = Schema(_dump_regression, _load_regression)
