"""The default curves of a location-scale fit, and the sentence that describes them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rocformula._api.accuracy.curve_types import CHECKED, EMPIRICAL, LOCAL, SUBGROUP, CurveType
from rocformula._api.regression.specification import Specification
from rocformula._core.inference.model import MarkerModel
from rocformula._core.models.local.selection import LocalFit, fit_local_model
from rocformula._core.models.location_scale.fit import LocationScaleFit
from rocformula._core.models.location_scale.model import LocationScaleModel
from rocformula._core.models.subgroups import SubgroupFit, SubgroupModel

# Where the formula does not give each subgroup a parameter, each needs this many units.
_MIN_SUBGROUP_SIZE = 20

EMPIRICAL_DESCRIPTION = "Duan and Zhou's empirical curves, from each group's residuals"
_BASE_DESCRIPTIONS = frozendict(
    location="the fitted location model",
    transformation="a probit transformation model of each group",
    spline="a location model with cubic splines in each group",
)


class CurveSelection(NamedTuple):
    """The kind of curves in use, and a sentence on how they were made."""

    curve_type: CurveType
    reason: str


class DefaultCurves(NamedTuple):
    """The selection with its model. ``has_fitted_base`` if it is built on the reported fit."""

    selection: CurveSelection
    model: MarkerModel
    has_fitted_base: bool


def fit_default_curves(specification: Specification, fit: LocationScaleFit) -> DefaultCurves:
    """Return each subgroup's own curves, or else the fit's, corrected where the data differ."""
    sign = specification.sign
    if not specification.has_covariates or sparse.issparse(fit.sample.exog):
        cause = "there is no covariate"
        if specification.has_covariates:
            cause = "a factor has too many levels to correct them"
        selection = CurveSelection(EMPIRICAL, f"{EMPIRICAL_DESCRIPTION}, since {cause}.")
        return DefaultCurves(selection, LocationScaleModel(fit, sign), True)
    if subgroups := _find_subgroups(specification):
        reason = "Each subgroup's own empirical curves, since every covariate is a factor."
        selection = CurveSelection(SUBGROUP, reason)
        return DefaultCurves(selection, SubgroupModel(subgroups, sign), False)
    terms = specification.data.design.covariate_terms
    local = fit_local_model(fit, terms, specification.is_coarse)
    curve_type = LOCAL if local.model.is_corrected else CHECKED
    selection = CurveSelection(curve_type, _describe_local_fit(specification, local))
    return DefaultCurves(selection, local.model.orient(sign), local.base_kind == "location")


def _find_subgroups(specification: Specification) -> SubgroupFit | None:
    """Return the subgroups, if the mean crosses factors with the status and has nothing else."""
    data = specification.data
    covariates = data.covariates
    if specification.start is not None or not all(
        name in data.levels or max(column[:99].nunique(), 2) == 2 == column.nunique()
        for name, column in covariates.items()
    ):
        return None
    sample = specification.sample
    subgroups = SubgroupFit.from_sample(sample)
    scale_variables = data.scale_design.variables if data.scale_design else []
    has_separate_slopes = sum(subgroups.class_ranks) == sample.exog.shape[1]
    if not (has_separate_slopes and set(scale_variables) <= set(data.design.variables)):
        return None
    counts = list(map(len, subgroups.class_designs))
    if np.array_equal(counts, np.add(subgroups.class_ranks, 1)):
        return subgroups
    combinations = [math.prod(covariates.iloc[rows].nunique()) for rows in sample.class_indices]
    is_large = min(subgroups.regrouped.class_unit_counts) >= _MIN_SUBGROUP_SIZE
    return subgroups if is_large and counts == combinations else None


def _format_bayes_factor(log_factor: float) -> str:
    return "over 1,000" if log_factor > math.log(1000) else f"{math.exp(log_factor):.3g}"


def _describe_local_fit(specification: Specification, local: LocalFit) -> str:
    if not local.model.is_corrected:
        factor = _format_bayes_factor(-local.log_evidence)
        return (
            f"{EMPIRICAL_DESCRIPTION}, whose ranks show no trend in the covariates (Bayes factor "
            f"{factor} for none). The intervals allow for one that was missed."
        )
    factor = _format_bayes_factor(local.log_evidence)
    verb = "have" if local.log_evidence > math.log(10) else "may have"
    cause = f"the residuals' ranks {verb} a trend in the covariates (Bayes factor {factor})"
    if specification.is_coarse:
        cause = f"the marker has only {len(np.unique(specification.sample.marker))} distinct values"
    return (
        f"Locally corrected curves, since {cause}: {_BASE_DESCRIPTIONS[local.base_kind]}, "
        "corrected by a Bayesian smooth of the subjects' ranks in it. The intervals include the "
        "error of both."
    )
