"""Differences in one marker's accuracy between covariate values."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._api.accuracy.evaluation import orient_cutoffs
from rocformula._api.accuracy.thresholds import get_inequality
from rocformula._api.comparison.differences import ComparisonRequest
from rocformula._api.regression.averaging import (
    EstimandFunction,
    Population,
    list_row_values,
    read_partial_grid,
)
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.location_scale_fit import LocationScaleRegressionFit
from rocformula._core.inference.comparison import Estimand, compute_contrast
from rocformula._core.inference.hypothesis_tests import DifferenceTest, compute_difference_test
from rocformula._core.inference.intervals import fill_undefined_df
from rocformula._core.measures.rates import SensitivityAtCutoff
from rocformula._core.measures.subject_average import SubjectAverage
from rocformula._core.models.location_scale.hypothesis_tests import compute_distance_statistic
from rocformula._core.typing import Floats
from rocformula._output.notes import RARE_LEVEL
from rocformula._output.tables import build_result_frame, check_result_size

_RATE_NAMES = np.array(["sensitivity", "specificity"], dtype=object)


class _RateAtCutoff(SensitivityAtCutoff):
    """Near 0 or 1, a difference of rates needs the skewness of their Wilson intervals."""

    has_asymmetric_errors = True


class Difference(NamedTuple):
    """A test with a row for each pair of covariate values. NaN ``df`` means too few subjects."""

    test: DifferenceTest
    df: Floats


def tabulate_contrast(
    fit: RegressionFit,
    at: Any,
    versus: Any,
    request: ComparisonRequest,
    population: Population | None,
) -> pd.DataFrame:
    """Tabulate the accuracy at ``at`` minus that at ``versus``, over any ``population``."""
    has_cutoffs = request.cutoffs is not None
    if population is None:
        read_grid = fit.read_grid if has_cutoffs else fit.read_curve_grid
        frame, versus_frame = read_grid(at).frame, read_grid(versus).frame
    else:
        frame, versus_frame = read_partial_grid(fit, at), read_partial_grid(fit, versus)
    n_rows = len(frame)
    if (n_versus := len(versus_frame)) not in (1, n_rows):
        raise ValueError(f"versus= has {n_versus} rows; it needs one, or the {n_rows} of at=.")
    versus_frame = versus_frame.iloc[np.arange(n_rows) % n_versus].reset_index(drop=True)
    columns, selectors = _list_selectors(fit, request)
    width = request.width * len(selectors)
    check_result_size(n_rows, width)

    def subtract(select: EstimandFunction) -> Difference:
        if population is None:
            return _subtract_at_rows(fit, select, at, versus, request)
        pairs = zip(list_row_values(frame), list_row_values(versus_frame), strict=True)
        rows = [subtract_averages(fit, population, select, *pair, request) for pair in pairs]
        return concatenate_differences(rows, axis=0)

    test, df = concatenate_differences(list(map(subtract, selectors)), axis=1)
    notes = fit.collect_notes(frame, for_cutoffs=has_cutoffs)
    notes = notes.add("latent", fit.curve_type.is_latent and not has_cutoffs)
    is_outside = fit.flag_extrapolation(versus_frame).get_mask()
    notes = notes.add("versus= is outside a group's range", is_outside)
    is_rare = np.isnan(df) | fit.find_rare_levels(versus_frame, has_cutoffs)[:, None]
    notes = request.flag_difference(notes.add(RARE_LEVEL, is_rare), test)
    frame = frame.assign(
        **{f"versus_{name}": values.array for name, values in versus_frame.items()}
    )
    return build_result_frame(frame, width, columns | vars(test), notes)


def select_curve_measure(fit: RegressionFit, request: ComparisonRequest, at: Any) -> Estimand:
    """Return the area, index or sensitivities that ``request`` names, at these covariate values."""
    return request.select_estimand(fit.get_estimand(at, request.overall_index))


def _list_selectors(
    fit: RegressionFit, request: ComparisonRequest
) -> tuple[dict[str, Any], list[EstimandFunction]]:
    """Return the columns that name the compared quantities, and the function of each."""
    if request.cutoffs is None:
        return request.get_columns(), [partial(select_curve_measure, fit, request)]
    fit.check_binary()

    def select_rate(cutoff: float, is_sensitivity: bool, at: Any) -> Estimand:
        inference = fit.cutoff_inference
        rows = fit.read_grid(at).at
        if is_sensitivity:
            return Estimand(inference, _RateAtCutoff(rows, cutoff, request.inclusive))
        return Estimand(inference.mirror, _RateAtCutoff(rows, -cutoff, not request.inclusive))

    cutoffs = orient_cutoffs(fit, request.cutoffs).tolist()
    columns = {
        "cutoff": np.repeat(request.cutoffs, 2),
        "inequality": get_inequality(fit, request.inclusive),
        "measure": np.tile(_RATE_NAMES, len(cutoffs)),
    }
    return columns, [
        partial(select_rate, cutoff, is_sensitivity)
        for cutoff in cutoffs
        for is_sensitivity in (True, False)
    ]


def _subtract_at_rows(
    fit: RegressionFit, select: EstimandFunction, at: Any, versus: Any, request: ComparisonRequest
) -> Difference:
    (inference, first), (_, second) = select(at), select(versus)
    df = _compute_df(fit, request, first.at, second.at)[:, None]
    equivalent_statistic = None
    is_shift = isinstance(fit, LocationScaleRegressionFit) and not fit.curve_type.is_adaptive
    if is_shift and request.cutoffs is None:
        assert isinstance(fit, LocationScaleRegressionFit)
        equivalent_statistic = compute_distance_statistic(
            fit.model_fit, fit.classes, first.at, second.at, fit.regression_covariance
        )
    test = compute_contrast(
        inference,
        first,
        second,
        request.alpha,
        fill_undefined_df(df),
        equivalent_statistic,
        request.hypothesis,
    )
    return Difference(test, np.broadcast_to(df, test.estimate.shape))


def _compute_df(fit: RegressionFit, request: ComparisonRequest, first: Any, second: Any) -> Floats:
    if request.cutoffs is not None:
        return np.full(len(first), fit.parameters.df, dtype=float)
    return fit.compute_difference_df(first, second)


def subtract_averages(
    fit: RegressionFit,
    population: Population,
    select: EstimandFunction,
    first: Mapping[str, Any],
    second: Mapping[str, Any],
    request: ComparisonRequest,
) -> Difference:
    """Test one difference between covariate values, averaged over the covariates that they omit."""
    if len(first) == len(second) == len(fit.variables):
        return _subtract_at_rows(fit, select, first, second, request)
    return estimate_average_change(fit, population.subtract(select, first, second), request)


def estimate_average_change(
    fit: RegressionFit, change: Estimand, request: ComparisonRequest, max_difference: float = 1.0
) -> Difference:
    """Return Wald's test of an average difference or slope."""
    inference, measure = change
    assert isinstance(measure, SubjectAverage)
    estimate = measure.estimate(inference, request.alpha)
    (first, _), (second, _) = measure.error_stencil.terms
    df = np.full(estimate.estimate.shape, _compute_df(fit, request, first.at, second.at).min())
    test = compute_difference_test(
        estimate.estimate,
        estimate.std_err,
        request.alpha,
        fill_undefined_df(df),
        hypothesis=request.hypothesis,
        max_difference=max_difference,
    )
    return Difference(test, df)


def concatenate_differences(differences: Sequence[Difference], axis: int) -> Difference:
    """Join differences by rows (``axis=0``) or by columns."""
    tests, dfs = zip(*differences, strict=True)
    return Difference(DifferenceTest.stack(tests, axis), np.concatenate(dfs, axis))
