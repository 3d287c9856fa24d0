"""ROC curves and surfaces of any fit."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.curves import compute_areas, tabulate_roc, tabulate_vertices
from rocformula._api.accuracy.evaluation import evaluate_cutoffs
from rocformula._api.accuracy.fit import CurveEstimand, MarkerFit
from rocformula._api.accuracy.thresholds import CutoffRule, tabulate_thresholds
from rocformula._core.measures.class_pair import FINE_FPR
from rocformula._core.measures.volumes import compute_roc_surface
from rocformula._data import messages
from rocformula._data.validation import validate_choice
from rocformula._output.formatting import format_number
from rocformula._output.plotting import curves, scores
from rocformula._output.plotting.style import (
    NO_PROPERTIES,
    LineProperties,
    escape_label,
    read_line_properties,
)

_MAX_SERIES = 24
_MAX_NAMED_COVARIATES = 4
_MAX_ROWS_FOR_FINE_GRID = 10_000


def format_covariate(value: Any) -> str:
    """Return a covariate's value as short text."""
    if not isinstance(value, float):
        return str(value)
    exact = f"{value:.15g}"
    return exact if len(exact) <= 6 or value.is_integer() else format_number(value)


def format_covariates(values: Mapping[Any, Any]) -> str:
    """Return text such as "age = 50, sex = F"."""
    return ", ".join(f"{name} = {format_covariate(value)}" for name, value in values.items())


def join_labels(*labels: str | None) -> str:
    """Join the labels that are not empty."""
    return ", ".join(filter(None, labels))


def check_complete(frame: pd.DataFrame) -> None:
    """Raise for missing covariates in a figure, which cannot show NaN."""
    if names := frame.columns[frame.isna().any()].tolist():
        raise ValueError(
            f"at= lacks values of {messages.format_values(names)}, so they cannot be drawn. Fill "
            "them in, or drop those rows."
        )


def label_rows(frame: pd.DataFrame) -> list[str]:
    """Name each row by its covariates; with several rows, by those that differ."""
    if len(frame) > _MAX_SERIES:
        raise ValueError(f"at= asks for {len(frame)} curves; a figure holds {_MAX_SERIES}.")
    names = [name for name in frame if len(frame) == 1 or frame[name].nunique() > 1]
    ellipsis = "\N{HORIZONTAL ELLIPSIS}" if len(names) > _MAX_NAMED_COVARIATES else None
    columns = [
        [f"{name} = {format_covariate(value)}" for value in frame[name].tolist()]
        for name in names[:_MAX_NAMED_COVARIATES]
    ]
    return [
        join_labels(*(column[row] for column in columns), ellipsis) for row in range(len(frame))
    ]


def read_shading(interval: str | None, alpha: float) -> curves.IntervalBand | None:
    """Read ``interval=``."""
    if interval is None:
        return None
    level = f"{100 * (1 - alpha):.4g}%"
    if validate_choice(interval, "interval", ("pointwise", "simultaneous")) == "pointwise":
        return curves.IntervalBand("ci_lower", "ci_upper", f"{level} pointwise interval")
    return curves.IntervalBand("band_lower", "band_upper", f"{level} simultaneous band")


def split_adjacent_pairs[Fit: MarkerFit](fit: Fit) -> list[tuple[str, Fit]]:
    """Return the fit of each class against the next, with a name if there are several."""
    if not fit.is_multiclass:
        return [("", fit)]
    pairs = (fit.select_pair(*pair) for pair in pairwise(fit.classes))
    return [(" vs ".join(pair.class_titles), pair) for pair in pairs]


def build_series(
    estimand: CurveEstimand, label: str | None, interval: str | None, alpha: float, area_name: str
) -> list[curves.CurveData]:
    """Return a line for each row of the estimand, with its area in its label."""
    frame = estimand.grid.frame
    check_complete(frame)
    labels = [join_labels(label, row_label) for row_label in label_rows(frame)]
    lines = tabulate_vertices(estimand)
    limits: list[pd.DataFrame | None] = [None] * len(frame)
    if interval is not None:
        # An adjusted curve's interval costs a pass over all the subjects for each rate.
        is_large = len(estimand.inference.model.sample) > _MAX_ROWS_FOR_FINE_GRID
        is_band = interval == "simultaneous"
        is_coarse = is_band or (is_large and estimand.point_type.is_averaged)
        table = tabulate_roc(estimand, None if is_coarse else FINE_FPR, alpha, is_band)
        size = len(table) // len(frame)
        limits = [table.iloc[start : start + size] for start in range(0, len(table), size)]
    areas = [f"{area_name} {area:.2f}" for area in compute_areas(estimand)]
    labels = [f"{name} ({area})" if name else area for name, area in zip(labels, areas)]
    return list(map(curves.CurveData, labels, lines, limits))


def locate_cutoffs(
    fit: MarkerFit, at: Any, cutoff: Any, n_curves: int
) -> list[pd.DataFrame | None]:
    """Return the points of fixed cut-offs, or of ``"youden"``, for each row of ``at``."""
    if cutoff is None:
        return [None] * n_curves
    if isinstance(cutoff, str) and cutoff == "youden":
        table = tabulate_thresholds(fit, at, CutoffRule(criterion="youden"), alpha=0.05)
        if "level" in table:
            texts = [
                None if pd.isna(level) else format_covariate(level) for level in table["level"]
            ]
        else:
            texts = [f"{value:.4g}" for value in table["estimate"]]
        sensitivity, specificity = table["sensitivity"], table["specificity"]
    else:
        rates = evaluate_cutoffs(fit, cutoff, at, prevalence=None, inclusive=True, alpha=0.05)
        table = rates[rates["measure"] == "sensitivity"]
        texts = list(map(format_covariate, table["cutoff"].tolist()))
        sensitivity = table["estimate"]
        specificity = rates.loc[rates["measure"] == "specificity", "estimate"]
    symbols = table["inequality"].map({">=": "≥", "<=": "≤"})
    labels = [
        "no level is positive" if text is None else f"{symbol} {text}"
        for symbol, text in zip(symbols, texts)
    ]
    points = pd.DataFrame(
        {
            "fpr": 1 - specificity.to_numpy(),
            "sensitivity": sensitivity.to_numpy(),
            "text": labels,
        }
    )
    return [points.iloc[rows] for rows in np.split(np.arange(len(points)), n_curves)]


def plot_roc(
    fit: MarkerFit,
    at: Any,
    interval: str | None,
    label: str | None,
    references: list[str],
    alpha: float,
    ax: Axes | None,
    cutoff: Any = None,
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Draw each class against the next, beside any "Pooled" and "Adjusted" ``references``."""
    properties = read_line_properties(properties)
    shading = read_shading(interval, alpha)
    if min(fit.data.class_unit_counts) < 2:
        shading = interval = None
    series = []
    cutoffs = []
    reference_series = []
    for name, pair in split_adjacent_pairs(fit):
        pair_series = build_series(
            pair.get_estimand(at), join_labels(label, name), interval, alpha, fit.area_name
        )
        series += pair_series
        cutoffs += locate_cutoffs(pair, at, cutoff, len(pair_series))
        for kind in references:
            is_pooled = kind == "Pooled"
            estimand = pair.get_pooled_estimand() if is_pooled else pair.get_averaged_estimand()
            reference_series += build_series(estimand, join_labels(kind, name), None, alpha, "AUC")
    return curves.plot_curves(series, reference_series, shading, ax, None, cutoffs, properties)


def plot_surface(fit: MarkerFit, at: Any, ax: Axes | None) -> Axes:
    """Draw three classes' correct rates at one set of covariate values."""
    if (count := len(fit.classes)) != 3:
        raise ValueError(f"A ROC surface needs three categories, not {count}. Use plot_roc().")
    fit.data.check_has_rows("A plot")
    frame, rows = fit.read_grid(at)
    check_complete(frame)
    if len(frame) != 1:
        raise ValueError(f"A figure holds one surface, but at= asks for {len(frame)}.")
    estimand = fit.get_estimand(at)
    volume = f"{fit.area_name.replace('AUC', 'HUM')} {compute_areas(estimand).item():.3f}"
    title = escape_label(join_labels(*label_rows(frame), volume))
    surface = compute_roc_surface(estimand.inference.model, rows)
    return scores.plot_surface(surface, fit.class_titles, title, ax)
