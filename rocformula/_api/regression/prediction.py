"""Predictions of the marker for new rows, with confidence intervals."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.regression.covariates import NewRows
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.rare_levels import MIN_DF
from rocformula._api.regression.transformation_fit import TransformationRegressionFit
from rocformula._core.batches import split_batches
from rocformula._core.design.sample import DesignRows, take_rows
from rocformula._core.inference.intervals import Estimate, compute_critical_value
from rocformula._core.linalg import compute_row_products
from rocformula._core.measures.rates import Cutoff
from rocformula._core.sparse import convert_to_dense
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.columns import read_numbers
from rocformula._data.formula.design import DesignSpec
from rocformula._data.tables import get_column
from rocformula._data.validation import check_unused, validate_flag

_GRADIENT_CELLS_PER_BATCH = 1_000_000

# Maps alpha to the estimates with their confidence limits.
type _IntervalFunction = Callable[[float], Estimate]


class Prediction:
    """A prediction for each row, with the attribute names of statsmodels.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The mean or the quantile, and its standard error; also ``predicted`` and ``se``.
    row_labels : Index
        The index of the rows.
    """

    def __init__(self, rows: NewRows, compute_intervals: _IntervalFunction) -> None:
        self._is_complete = rows.is_complete
        self._compute_intervals = compute_intervals
        self.row_labels = rows.index
        table = self.summary_frame()
        self.predicted = self.predicted_mean = table["mean"].to_numpy()
        self.se = self.se_mean = table["mean_se"].to_numpy()

    def conf_int(self, *, alpha: float = 0.05) -> Floats:
        """Compute the confidence interval of each prediction.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        ndarray, shape (n, 2)
            The lower and upper limits.
        """
        return self.summary_frame(alpha).iloc[:, 2:].to_numpy()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the predictions with their confidence intervals.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper`` for each row.
        """
        intervals = self._compute_intervals(alpha)
        table = pd.DataFrame(
            {
                "mean": intervals.estimate,
                "mean_se": intervals.std_err,
                "mean_ci_lower": intervals.ci_lower,
                "mean_ci_upper": intervals.ci_upper,
            }
        )
        table.loc[~self._is_complete] = np.nan
        return table.set_axis(self.row_labels)


def read_prediction_rows(
    fit: RegressionFit, exog: Any, transform: bool, status: Any, scale: Any
) -> NewRows:
    """Return the design of the rows in ``exog``, or by default that of the fit."""
    is_design = not validate_flag(transform, "transform") and fit.specification.formula is not None
    if exog is not None and is_design:
        return _read_design_rows(fit, exog, status, scale)
    if exog is not None:
        return fit.covariates.read_new_rows(exog, status, scale)
    if status is not None or scale is not None:
        raise ValueError("status= and scale= describe new rows, so they need exog.")
    sample = fit.sample
    is_complete = np.ones(len(sample), dtype=bool)
    return NewRows(sample.exog, sample.class_codes, sample.scale_exog, fit.data.index, is_complete)


def _read_design_rows(fit: RegressionFit, exog: Any, status: Any, scale: Any) -> NewRows:
    """Read rows that already have the columns of the model's design matrices."""
    data = fit.data
    if status is None and scale is None and np.array_equal(exog, data.sample.exog):
        return read_prediction_rows(fit, None, True, None, None)
    if status is None or (scale is None) != (data.scale_design is None):
        needed = "status= and no scale=" if data.scale_design is None else "status= and scale="
        columns = messages.format_values(data.design.names)
        raise ValueError(
            f"With transform=False, exog has the columns {columns}, and this model needs {needed} "
            "for its rows."
        )
    frame, matrix = _read_design_matrix(exog, data.design)
    codes = fit.covariates.read_class_codes(status, frame.index)
    is_complete = (codes >= 0) & np.isfinite(matrix).all(axis=1)
    scale_exog = None
    if data.scale_design is not None:
        _, scale_matrix = _read_design_matrix(scale, data.scale_design)
        if len(scale_matrix) != len(frame):
            raise ValueError(f"scale= needs a row for each of the {len(frame)} new rows.")
        is_complete &= np.isfinite(scale_matrix).all(axis=1)
        origin = np.asarray(fit.specification.scale_origin)
        scale_exog = np.where(is_complete[:, None], scale_matrix - origin, 0)
    matrix = np.where(is_complete[:, None], matrix, 1)
    return NewRows(matrix, codes.clip(0), scale_exog, frame.index, is_complete)


def _read_design_matrix(values: Any, design: DesignSpec) -> tuple[pd.DataFrame, Floats]:
    """Return a matrix as a frame and as numbers. Named columns are matched by name."""
    frame = DesignSpec.from_matrix(design.names).as_frame(values)
    hint = "With transform=False, the columns are those of the design matrix."
    columns = [read_numbers(get_column(frame, name, hint), name) for name in design.names]
    return frame, np.reshape(columns, (len(columns), len(frame))).T


def predict_marker(fit: RegressionFit, rows: NewRows) -> Any:
    """Return every quantile, or the mean; NaN for an incomplete row."""
    values = fit.predict(rows.exog, rows.class_codes, rows.scale_exog, rows.index)
    values.iloc[~rows.is_complete] = np.nan
    return values


def get_prediction(fit: RegressionFit, rows: NewRows, quantile: float | None) -> Prediction:
    """Return one quantile, by default the median, or else the mean."""
    level = 0.5 if quantile is None else quantile
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"quantile= must be one number between 0 and 1, not {quantile!r}.")
    if isinstance(fit, TransformationRegressionFit):
        return Prediction(rows, _create_quantile_intervals(fit, rows, float(level)))
    if (levels := fit.options.quantiles) is None:
        check_unused("on a LocationScale, which predicts the mean", quantile=quantile)
        return Prediction(rows, _create_delta_method_intervals(fit, rows, 0))
    if not (matches := np.flatnonzero(np.abs(levels - level) < 1e-6)).size:
        raise ValueError(
            f"The fit has no quantile {level:g}. Pass one of model.quantiles as quantile=, or add "
            "it to the model's quantiles=."
        )
    return Prediction(rows, _create_delta_method_intervals(fit, rows, int(matches[0])))


def _create_delta_method_intervals(
    fit: RegressionFit, rows: NewRows, intercept_index: int
) -> _IntervalFunction:
    """Differentiate ``mean + center + scale * (intercept - center)`` in the coefficients."""
    mean = fit.specification.mean
    parameters = fit.parameters
    coefficients = fit.estimates.coefficients
    slopes = coefficients.slopes
    centers = coefficients.centers[rows.class_codes]
    scale = coefficients.compute_scale(rows.scale_exog, rows.class_codes)
    error = scale * (coefficients.intercepts[rows.class_codes, intercept_index] - centers)
    value = mean.evaluate(slopes, rows.exog) + centers + error
    is_finite = np.isfinite(error)

    n_classes, n_intercepts = coefficients.intercepts.shape
    indicators = np.eye(n_classes)[rows.class_codes]
    blocks = [mean.compute_gradient(slopes, rows.exog), indicators * scale[:, None]]
    intercept_indices = len(slopes) + intercept_index + n_intercepts * np.arange(n_classes)
    indices = [*range(len(slopes)), *intercept_indices]
    if rows.scale_exog is not None:
        scale_gradient = np.where(is_finite, error, 0)[:, None] * rows.scale_exog
        blocks.append(indicators * (1 - scale[:, None]))
        blocks += [indicator[:, None] * scale_gradient for indicator in indicators.T]
        indices += range(len(slopes) + n_classes * n_intercepts, len(parameters.full_covariance))
    covariance = parameters.full_covariance[np.ix_(indices, indices)]
    std_err, df = np.empty((2, len(value)))
    for batch in split_batches(len(value), _GRADIENT_CELLS_PER_BATCH // len(indices)):
        gradient = np.hstack([convert_to_dense(block[batch]) for block in blocks])
        std_err[batch] = np.sqrt(compute_row_products(gradient @ covariance, gradient).clip(0))
        df[batch] = parameters.compute_df(gradient != 0, indices)
    std_err[np.isnan(df) | ~is_finite] = np.nan
    limits = fit.specification.detection_limits

    def compute_intervals(alpha: float) -> Estimate:
        margin = compute_critical_value(alpha, df) * std_err
        estimate, lower, upper = np.clip([value, value - margin, value + margin], *limits)
        return Estimate(estimate, std_err, lower, upper)

    return compute_intervals


def _create_quantile_intervals(
    fit: TransformationRegressionFit, rows: NewRows, level: float
) -> _IntervalFunction:
    """Estimate a class's quantile as the cut-off with a given positive rate in that class."""
    inference = fit.full_fit.inference
    levels = np.full(1, level)
    value = fit.compute_quantiles(rows.exog, rows.class_codes, rows.scale_exog, levels)[:, 0]
    is_rare_column = fit.parameters.level_df[: rows.exog.shape[1]] < MIN_DF
    has_rare_level = (rows.exog[:, is_rare_column] != 0).any(axis=1)

    def compute_intervals(alpha: float) -> Estimate:
        std_err, lower, upper = np.empty((3, len(value)))
        for code in np.unique(rows.class_codes):
            pair_inference = inference.select_pair(code, int(not code))
            sign = pair_inference.model.sign
            indices = np.flatnonzero(rows.class_codes == code)
            at = DesignRows(
                [rows.exog[indices]] * len(inference.model.classes),
                take_rows(rows.scale_exog, indices),
            )
            cutoff = Cutoff(at, 1 - levels if sign > 0 else levels).estimate(pair_inference, alpha)
            limits = np.sort(sign * np.hstack([cutoff.ci_lower, cutoff.ci_upper]))
            std_err[indices] = cutoff.std_err[:, 0]
            lower[indices], upper[indices] = limits.T
        std_err[has_rare_level] = lower[has_rare_level] = upper[has_rare_level] = np.nan
        return Estimate.from_limits(value, std_err, lower, upper)

    return compute_intervals
