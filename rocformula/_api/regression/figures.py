"""The figures of a ROC regression."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.curves import AreaRange, tabulate_areas
from rocformula._api.accuracy.figures import join_labels, label_rows, read_shading
from rocformula._api.accuracy.thresholds import CutoffRule, tabulate_thresholds
from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.indices import get_chance_level
from rocformula._api.regression.location_scale_fit import LocationScaleRegressionFit
from rocformula._core.inference.model import get_conditionals
from rocformula._core.measures.goodness_of_fit import compute_rank_scores, get_censoring_sides
from rocformula._data.validation import validate_rates
from rocformula._output.plotting import curves as curve_plots
from rocformula._output.plotting.residuals import ClassResiduals, plot_quantiles, plot_residuals
from rocformula._output.plotting.style import NO_PROPERTIES, LineProperties, read_line_properties

_N_AXIS_POINTS = 100


def _build_grids(fit: RegressionFit, covariate: str, at: Any) -> list[tuple[str, pd.DataFrame]]:
    """Return a labeled grid over ``covariate`` for each combination of the other covariates."""
    _ = fit.inference  # raises if the data were removed
    frame = fit.covariates.build_axis_grid(covariate, at, _N_AXIS_POINTS)
    other_columns = frame.drop(columns=covariate)
    starts = [0] if other_columns.empty else other_columns.drop_duplicates().index.tolist()
    grids = [
        frame.iloc[start:stop].reset_index(drop=True)
        for start, stop in pairwise([*starts, len(frame)])
    ]
    return list(zip(label_rows(other_columns.iloc[starts]), grids, strict=True))


def _plot_estimates(
    fit: RegressionFit,
    covariate: str,
    tables: list[tuple[str, pd.DataFrame, pd.DataFrame]],
    ylabel: str,
    shading: curve_plots.IntervalBand | None,
    ax: Axes | None,
    prefix: str | None,
    properties: LineProperties,
) -> Axes:
    """Plot each (label, grid, estimates) in ``tables`` against ``covariate``."""
    properties = read_line_properties(properties)
    series = []
    for label, grid, table in tables:
        is_outside = fit.flag_extrapolation(grid).get_mask()[:, 0]
        line = table.assign(x=grid[covariate], outside=np.broadcast_to(is_outside, len(grid)))
        series.append(curve_plots.CurveData(join_labels(prefix, label), line, line))
    data = fit.data
    if covariate in data.levels:
        return curve_plots.plot_by_level(series, covariate, ylabel, shading, ax, properties)
    values = data.covariates[covariate].to_numpy()
    rugs = {
        title: values[data.sample.class_indices[code]]
        for title, code in zip(fit.class_titles, fit.classes, strict=True)
    }
    if covariate in data.case_only_variables:
        del rugs["controls"]
    return curve_plots.plot_by_covariate(series, rugs, covariate, ylabel, shading, ax, properties)


def plot_auc(
    fit: RegressionFit,
    covariate: str,
    at: Any,
    area_range: AreaRange,
    interval: str | None,
    alpha: float,
    ax: Axes | None,
    label: str | None = None,
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Plot the full or partial AUC against a covariate."""
    shading = read_shading(interval, alpha)
    is_band = interval == "simultaneous"
    fit.check_binary()
    tables = [
        (name, grid, tabulate_areas(fit.get_estimand(grid), alpha, area_range, is_band))
        for name, grid in _build_grids(fit, covariate, at)
    ]
    if area_range.bounds is None:
        ylabel = fit.area_name.replace("latent", "Latent")
        ax = _plot_estimates(fit, covariate, tables, ylabel, shading, ax, label, properties)
        return curve_plots.add_chance_line(ax)
    rate_name = "sensitivity" if area_range.is_mirrored else "false positive rate"
    low, high = area_range.bounds
    ylabel = f"Partial {fit.area_name} ({rate_name} {low:g} to {high:g})"
    return _plot_estimates(fit, covariate, tables, ylabel, shading, ax, label, properties)


def plot_hum(
    fit: RegressionFit,
    covariate: str,
    at: Any,
    interval: str | None,
    alpha: float,
    ax: Axes | None,
    label: str | None = None,
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Plot the HUM against a covariate."""
    shading = read_shading(interval, alpha)
    is_band = interval == "simultaneous"
    tables = [
        (name, grid, tabulate_areas(fit.get_estimand(grid), alpha, simultaneous=is_band))
        for name, grid in _build_grids(fit, covariate, at)
    ]
    ylabel = "Latent HUM" if fit.curve_type.is_latent else "HUM"
    ax = _plot_estimates(fit, covariate, tables, ylabel, shading, ax, label, properties)
    return curve_plots.add_chance_line(ax, get_chance_level(fit, "hum"))


def plot_threshold(
    fit: RegressionFit,
    covariate: str,
    at: Any,
    rule: CutoffRule,
    alpha: float,
    ax: Axes | None,
    label: str | None = None,
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Plot the cut-offs against a covariate."""
    properties = read_line_properties(properties)
    targets = {"specificity": rule.specificity, "sensitivity": rule.sensitivity}
    if any(np.size(rate) > 1 for rate in targets.values() if rate is not None):
        raise ValueError("A figure shows one rule: give one specificity or sensitivity.")
    boundaries = list(map(" | ".join, pairwise(fit.class_titles))) if fit.is_multiclass else [""]
    tables = []
    for name, grid in _build_grids(fit, covariate, at):
        table = tabulate_thresholds(fit, grid, rule, alpha)
        for index, boundary in enumerate(boundaries):
            cutoffs = table[index :: len(boundaries)].reset_index(drop=True)
            tables.append((join_labels(name, boundary), grid, cutoffs))
    rule_text = "of least cost" if rule.criterion == "cost" else "by Youden's index"
    for name, rate in targets.items():
        if rate is not None:
            rule_text = f"for {100 * np.ravel(rate)[0]:.4g}% {name}"
    ylabel = f"{fit.response.reported_name} cut-off {rule_text}"
    return _plot_estimates(
        fit, covariate, tables, ylabel, read_shading("pointwise", alpha), ax, label, properties
    )


def plot_quantile_curves(
    fit: RegressionFit, covariate: str, at: Any, levels: ArrayLike, ax: Axes | None
) -> Axes:
    """Plot the data with each class's fitted quantile curves."""
    (label, grid), *other_grids = _build_grids(fit, covariate, at)
    data = fit.data
    model = fit.cutoff_inference.model
    if covariate in data.case_only_variables:
        raise ValueError(f"The controls have no {covariate!r} to be drawn along.")
    if other_grids or covariate in data.levels:
        raise ValueError("plot_quantiles needs a numeric covariate, and one value for each other.")
    levels = validate_rates(levels, "levels")
    conditionals = get_conditionals(model, fit.read_grid(grid).at)
    tails = 1 - levels if model.sign > 0 else levels
    values = data.covariates[covariate].to_numpy()
    class_data = {}
    for title, code, conditional in zip(fit.class_titles, model.classes, conditionals, strict=True):
        rows = model.sample.class_indices[code]
        points = pd.DataFrame({"x": values[rows], "y": model.sample.marker[rows]})
        lines = pd.DataFrame(model.sign * conditional.isf(tails), grid[covariate], levels)
        class_data[title] = points, lines
    return plot_quantiles(class_data, covariate, fit.response.name, label, ax)


def plot_diagnostics(fit: RegressionFit, ax: Any) -> np.ndarray:
    """Plot each class's residuals on a pair of axes."""
    if not isinstance(fit, LocationScaleRegressionFit) or not fit.curve_type.is_location_scale:
        return _plot_normal_scores(fit.full_fit, ax)
    model_fit = fit.model_fit
    sample = model_fit.sample
    lower, upper = sample.detection_limits
    centers = fit.compute_centers()
    residuals = (sample.marker - centers) / model_fit.row_scale
    censoring = 1 * (sample.marker >= upper) - (sample.marker <= lower)
    points = pd.DataFrame({"x": centers, "y": residuals, "censored": censoring})
    class_residuals = {}
    for code, (title, rows) in enumerate(zip(fit.data.labels.titles, sample.class_indices)):
        distribution = model_fit.get_residual_distribution(code)
        error_center = model_fit.errors[rows[0]] - residuals[rows[0]]
        levels = (np.arange(len(rows)) + 0.5) / len(rows)
        levels = levels[
            (distribution.resolved_levels[0] < levels) & (levels < distribution.resolved_levels[1])
        ]
        quantiles = pd.Series(distribution.isf(1 - levels) - error_center, levels)
        class_residuals[title] = ClassResiduals(points.iloc[rows], quantiles)
    ylabel = "Scaled residual" if model_fit.has_scale_model else "Residual"
    return plot_residuals(class_residuals, f"Fitted {fit.response.name}", ylabel, ax)


def _plot_normal_scores(fit: RegressionFit, ax: Any) -> np.ndarray:
    """Plot the quantile residuals, which are standard normal under a correct model."""
    model = fit.cutoff_inference.model
    sample = model.sample
    class_residuals = {}
    for code, (title, rows) in enumerate(zip(fit.data.labels.titles, sample.class_indices)):
        conditional = model.get_conditional(code, sample.get_class_design_rows(code))
        marker = model.sign * sample.marker[rows]
        censoring = get_censoring_sides(model, rows)
        scores = model.sign * compute_rank_scores(conditional, marker, censoring)[0]
        medians = model.sign * conditional.isf(np.full(1, 0.5))[:, 0]
        points = pd.DataFrame({"x": medians, "y": scores, "censored": 0})
        levels = (np.arange(len(rows)) + 0.5) / len(rows)
        class_residuals[title] = ClassResiduals(points, pd.Series(np.sort(scores), levels))
    xlabel = f"Fitted median of {fit.response.name}"
    return plot_residuals(class_residuals, xlabel, "Normal score", ax)
