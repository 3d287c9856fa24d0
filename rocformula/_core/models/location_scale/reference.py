"""Refitting a location-scale model so that the controls' slopes depend on the controls alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
lazy from scipy import sparse

from rocformula._core.design.sample import DesignRows
from rocformula._core.models.class_specific_design import (
    ClassSpecificDesign,
    find_independent_columns,
)
from rocformula._core.models.location_scale.fit import LocationScaleFit, fit_location_scale
from rocformula._core.models.location_scale.mean import LinearMean, NonlinearMean
from rocformula._core.typing import Floats


@dataclass(frozen=True)
class _ControlMean:
    """``mean`` with only ``free_indices`` varying, times the indicator in the last column."""

    mean: NonlinearMean
    slopes: Floats
    free_indices: list[int]

    def _expand_slopes(self, free_slopes: Floats) -> Floats:
        slopes = self.slopes.copy()
        slopes[self.free_indices] = free_slopes
        return slopes

    def evaluate(self, free_slopes: Floats, exog: Floats) -> Floats:
        values = self.mean.evaluate(self._expand_slopes(free_slopes), exog[:, :-1])
        return np.where(exog[:, -1], values, 0)

    def compute_gradient(self, free_slopes: Floats, exog: Floats) -> Floats:
        gradient = self.mean.compute_gradient(self._expand_slopes(free_slopes), exog[:, :-1])
        return np.where(exog[:, -1:], gradient[:, self.free_indices], 0)


def _append_control_indicator(control_class: int, at: DesignRows) -> DesignRows:
    designs = [
        np.hstack([exog, np.full((len(at), 1), class_index == control_class)])
        for class_index, exog in enumerate(at.exog)
    ]
    return replace(at, exog=designs)


def fit_separate_classes(
    fit: LocationScaleFit, classes: Sequence[int]
) -> tuple[LocationScaleFit, Callable[[DesignRows], DesignRows]]:
    """Refit with separate slopes for ``classes``, controls first, and none for other classes.

    Returns the new fit, and a function that converts design rows to its design.
    """
    sample = fit.sample
    if sparse.issparse(sample.exog):
        ranks = [len(find_independent_columns(sample.exog[rows])) for rows in sample.class_indices]
    else:
        ranks = list(map(len, fit.class_axes))
    if sum(ranks) == len(fit.coefficients.slopes):
        return fit, lambda at: at
    if isinstance(fit.mean, LinearMean):
        design = ClassSpecificDesign.from_sample(sample, classes)
        sample = design.transform_sample(sample)
        refit = fit_location_scale(
            sample, fit.mean, fit.estimator, fit.is_binormal, fit.has_iid_errors
        )
        return refit, design.transform_rows
    control_class = classes[0]
    gradient = fit.gradient[sample.class_indices[control_class]]
    # The numerical derivative of a constant varies by rounding only.
    gradient[:, np.ptp(gradient, axis=0) <= 1e-7 * np.abs(gradient).max(axis=0)] = 0
    free_indices = find_independent_columns(gradient)
    control_mean = _ControlMean(fit.mean, fit.coefficients.slopes, free_indices)
    start = fit.coefficients.slopes[free_indices]
    mean = NonlinearMean(control_mean.evaluate, start, control_mean.compute_gradient)
    is_control = sample.class_codes == control_class
    sample = replace(sample, exog=np.column_stack([sample.exog, is_control]))
    refit = fit_location_scale(
        sample, mean, fit.estimator, fit.is_binormal, fit.has_iid_errors, start
    )
    return refit, partial(_append_control_indicator, control_class)
