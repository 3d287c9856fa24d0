"""Covariate-adjusted curves at given case-only covariates, and placement values."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rocformula._api.accuracy.fit import CurveEstimand, Grid
from rocformula._api.regression.fit import RegressionFit
from rocformula._core.measures.adjusted import compute_placement_intervals
from rocformula._core.measures.averages import AverageAUC, AverageSensitivity
from rocformula._data import messages
from rocformula._data.grid import build_covariate_grid
from rocformula._data.regression import read_new_rows
from rocformula._data.tables import as_frame
from rocformula._data.validation import check_unused


def iter_adjusted_estimands(
    fit: RegressionFit, at: Any, as_controls: Any
) -> Iterator[CurveEstimand]:
    """Yield the adjusted curve for each row of ``at``, whose values are assigned to every case."""
    if at is None:
        yield fit.get_adjusted_estimand(as_controls)
        return
    check_unused("together with at=", as_controls=as_controls)
    covariates = fit.covariates
    names = fit.data.case_only_variables
    requested = covariates.list_specified_variables(at, names)
    if not requested or (isinstance(at, dict) and len(at) > len(requested)):
        raise ValueError(
            "An adjusted curve averages over the covariates. Its at= takes only those that "
            "apply to the cases alone, as stage does in 'T ~ age + stage:D'. "
            f"This model has {messages.format_values(names) or 'none'}."
        )
    inference, transform_rows = fit.get_reference_fit(with_cases=True)
    frame = build_covariate_grid(at, requested)
    for index in range(len(frame)):
        values = frame.iloc[index : index + 1]
        subjects = fit.data.covariates.assign(**{name: values[name].iloc[0] for name in requested})
        rows = transform_rows(
            covariates.impute_unmatched_levels(subjects, covariates.build_design_rows(subjects))
        )
        yield CurveEstimand(
            fit, inference, Grid(values, rows), AverageAUC(rows), AverageAUC, AverageSensitivity
        )


def compute_placement_values(
    fit: RegressionFit, data: Any, missing: str | None, as_controls: Any
) -> pd.Series:
    """Return the placement values of the rows of ``data``, or by default of the fit."""
    inference, transform_rows = fit.get_reference_fit()
    covariates = fit.covariates
    if data is None:
        check_unused("without new rows", missing=missing)
        at = fit.get_placement_rows(as_controls)
        marker = fit.sample.marker
        index = fit.data.index
    elif as_controls is not None or not fit.specification.has_design_per_class:
        raise ValueError(
            "Placing new rows needs a model built with from_formula, and no as_controls=."
        )
    else:
        table = covariates.fill_case_only_variables(as_frame(data, "The new data"))
        marker, frame = read_new_rows(fit.data, table, missing or "raise")
        at = covariates.impute_unmatched_levels(frame, covariates.build_design_rows(frame))
        marker = marker.clip(*fit.specification.detection_limits)
        index = frame.index
    low, high = compute_placement_intervals(inference.model, transform_rows(at), marker)
    return pd.Series((low + high) / 2, index, name="placement_value")
