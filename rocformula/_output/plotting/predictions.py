"""Calibration plots, decision curves and precision-recall curves."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._core.typing import Floats
from rocformula._output.plotting.style import (
    LINESTYLES,
    REFERENCE_LINE_COLOR,
    LineProperties,
    add_legend,
    count_series,
    create_band_handles,
    create_line_handle,
    draw_band,
    draw_series,
    get_axes,
    read_line_properties,
)

_MARKER_STYLES = "osD^v"
_N_HISTOGRAM_BINS = 50
_HISTOGRAM_HEIGHT = 0.08  # fraction of the axes
_MAX_BAND_POINTS = 2000


class CalibrationSeries(NamedTuple):
    """A smooth curve and bins, each with ``predicted``, ``estimate`` and interval columns."""

    label: str
    curve: pd.DataFrame
    bins: pd.DataFrame


class PrecisionSeries(NamedTuple):
    """A curve with ``recall``, ``precision`` and interval columns, and its chance level."""

    label: str
    points: pd.DataFrame
    prevalence: float


def _draw_curve(
    ax: Axes, x: Any, y: Any, label: str, properties: LineProperties, **defaults: Any
) -> Any:
    """Draw the next series, and return its color."""
    linestyle = LINESTYLES[count_series(ax) % 4]
    return draw_series(ax, x, y, label, properties, linestyle=linestyle, **defaults).get_color()


def _draw_interval_columns(
    ax: Axes, x: Any, table: pd.DataFrame, color: Any, **options: Any
) -> None:
    draw_band(ax, x, table["ci_lower"], table["ci_upper"], color, **options)


def plot_calibration(
    series: Sequence[CalibrationSeries],
    risks: Floats | None,
    band_label: str | None,
    xlabel: str,
    ax: Axes | None,
    properties: LineProperties,
) -> Axes:
    """Draw observed against predicted probabilities, above a histogram of any `risks`."""
    properties = read_line_properties(properties)
    ax = get_axes(ax, figsize=(5.2, 5))
    has_series = count_series(ax) > 0
    limit = ax.get_xlim()[1] / 1.02 if has_series else 0.0
    for label, curve, bins in series:
        marker = _MARKER_STYLES[count_series(ax) % len(_MARKER_STYLES)]
        color = _draw_curve(ax, curve["predicted"], curve["estimate"], label, properties)
        if band_label:
            _draw_interval_columns(ax, curve["predicted"], curve, color)
        if len(series) == 1:
            ax.vlines(bins["predicted"], bins["ci_lower"], bins["ci_upper"], color, alpha=0.4)
        ax.plot(bins["predicted"], bins["estimate"], marker, color=color, markersize=4)
        extents = curve["predicted"].max(), curve["estimate"].max(), bins["estimate"].max()
        limit = min(max(limit, 1.1 * np.nanmax(extents), 1e-6), 1)
    if not has_series:
        ax.plot([0, 1], [0, 1], color=REFERENCE_LINE_COLOR, linestyle=":", zorder=0)
    if risks is not None:
        counts, edges = np.histogram(risks, _N_HISTOGRAM_BINS, (0, limit))
        heights = _HISTOGRAM_HEIGHT * counts / counts.max()
        ax.stairs(
            heights, edges, fill=True, color=color, alpha=0.35, transform=ax.get_xaxis_transform()
        )
    margin = 0.02 + _HISTOGRAM_HEIGHT * 1.1 * (risks is not None)
    ax.set(xlim=(-0.02 * limit, 1.02 * limit), ylim=(-margin * limit, 1.02 * limit))
    ax.set(xlabel=xlabel, ylabel="Observed proportion", aspect="equal")
    handles = [
        create_line_handle("Bins", "none", marker="o", markersize=4),
        create_line_handle("Perfect calibration", ":"),
        *create_band_handles(band_label),
    ]
    add_legend(ax, handles, loc="upper left")
    return ax


def plot_decision_curves(
    curves: Mapping[str, pd.DataFrame],
    band_label: str | None,
    ax: Axes | None,
    properties: LineProperties,
) -> Axes:
    """Draw each labeled table's ``estimate`` and ``treat_all`` against its ``threshold``."""
    properties = read_line_properties(properties)
    ax = get_axes(ax, figsize=(6, 4.2))
    has_series = count_series(ax) > 0
    top = ax.get_ylim()[1] if has_series else 1e-6
    for label, table in curves.items():
        thresholds = table["threshold"]
        marker = {"marker": "o"} if len(table) == 1 else {}
        color = _draw_curve(ax, thresholds, table["estimate"], label, properties, **marker)
        if band_label:
            _draw_interval_columns(ax, thresholds, table, color)
        ax.plot(
            thresholds,
            table["treat_all"],
            color=color if len(curves) > 1 else "0.3",
            linewidth=0.8,
            zorder=1,
        )
        highest = table[["ci_upper" if band_label else "estimate", "treat_all"]].to_numpy().max()
        top = max(top, 1.08 * highest)
    if not has_series:
        ax.axhline(0, color="0.3", linestyle=":", linewidth=1.2, zorder=1)
    # Treating all has an unbounded loss at high thresholds, so the axis ends just below 0.
    ax.set(ylim=(-0.2 * top, top), xlabel="Threshold probability", ylabel="Net benefit")
    ax.margins(x=0)
    treat_all = create_line_handle("Treat all", "-")
    treat_all.set(linewidth=0.8)
    handles = [treat_all, create_line_handle("Treat none", ":"), *create_band_handles(band_label)]
    add_legend(ax, handles, loc="upper right")
    return ax


def plot_precision_recall(
    series: Sequence[PrecisionSeries],
    band_label: str | None,
    ax: Axes | None,
    properties: LineProperties,
) -> Axes:
    """Draw step curves, whose areas are the average precisions."""
    properties = read_line_properties(properties)
    ax = get_axes(ax, figsize=(5, 5))
    for label, points, prevalence in series:
        steps = points[points["recall"].diff().fillna(points["recall"]) > 0]
        steps = pd.concat([steps[:1].assign(recall=0.0), steps])
        color = _draw_curve(
            ax, steps["recall"], steps["precision"], label, properties, drawstyle="steps-pre"
        )
        if band_label:
            band = steps[:: -(len(steps) // _MAX_BAND_POINTS + 1)][::-1]
            _draw_interval_columns(ax, band["recall"], band, color, step="pre")
        ax.axhline(prevalence, color=color, linestyle=":", linewidth=0.8, zorder=1)
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    ax.set(xlabel="Recall (sensitivity)", ylabel="Precision (positive predictive value)")
    handles = [create_line_handle("Prevalence", ":"), *create_band_handles(band_label)]
    add_legend(ax, handles, loc="best")
    return ax
