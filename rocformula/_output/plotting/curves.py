"""Plots of ROC curves and of estimates against a covariate, with confidence intervals."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._output.plotting.style import (
    BAND_ALPHA,
    LINESTYLES,
    NO_PROPERTIES,
    PALETTE,
    REFERENCE_LINE_COLOR,
    LineProperties,
    add_legend,
    count_series,
    create_band_handles,
    create_line_handle,
    draw_band,
    draw_series,
    escape_label,
    get_axes,
    get_size_inches,
    resize_figure,
)

_MAX_RUG_TICKS = 2000
_RUG_ROW_HEIGHT = 0.045  # fraction of the axes
MAX_CURVES = len(PALETTE) * len(LINESTYLES)
_LEVEL_SHIFT = 0.1  # between the series of successive calls, in levels
_ROC_AXES_SIZE = 4.4  # inches
_LEGEND_MARGIN = 0.02  # fraction of the axes


class CurveData(NamedTuple):
    """One curve: a frame with an ``estimate`` column, and a frame with its interval bounds."""

    label: str
    points: pd.DataFrame
    bounds: pd.DataFrame | None = None


class IntervalBand(NamedTuple):
    """The column names of an interval's bounds, and its legend label."""

    lower: str
    upper: str
    label: str


def _add_curve_legend(
    ax: Axes, band: IntervalBand | None, has_extrapolation: bool = False, **options: Any
) -> None:
    handles = [create_line_handle("Outside a group's range", "--")] if has_extrapolation else []
    handles += create_band_handles(band.label if band else None)
    add_legend(ax, handles, **options)


def plot_curves(
    curves: Sequence[CurveData],
    references: Sequence[CurveData],
    band: IntervalBand | None,
    ax: Axes | None,
    legend_title: str | None = None,
    cutoffs: Sequence[pd.DataFrame | None] = (),
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Draw ROC `curves` in color, and `references` in gray.

    `cutoffs` has, for each curve, the ``fpr``, ``sensitivity`` and ``text`` of any points to mark.
    """
    is_new_figure = ax is None
    ax = get_axes(ax, figsize=(5, 5))
    ax.plot([0, 1], [0, 1], color=REFERENCE_LINE_COLOR, linewidth=0.8, linestyle=":")
    for (label, points, bounds), marked_points in zip_longest(curves, cutoffs):
        index = count_series(ax)
        linestyle = LINESTYLES[(index % 4 + index // len(PALETTE)) % len(LINESTYLES)]
        x, y = points["fpr"], points["estimate"]
        color = draw_series(ax, x, y, label, properties, linestyle=linestyle).get_color()
        if marked_points is not None:
            _mark_cutoffs(ax, marked_points, color)
        if band and bounds is not None:
            draw_band(ax, bounds["fpr"], bounds[band.lower], bounds[band.upper], color)
    for (label, points, _), gray in zip(references, ("0.0", "0.45"), strict=False):
        ax.plot(
            points["fpr"], points["estimate"], color=gray, linewidth=1, label=escape_label(label)
        )
    ax.set(xlim=(-0.01, 1.01), ylim=(-0.01, 1.01), aspect="equal")
    ax.set(xlabel="False positive rate (1 \N{MINUS SIGN} specificity)", ylabel="Sensitivity")
    _add_roc_legend(
        ax, [*curves, *references], band, is_new_figure, title=legend_title, alignment="left"
    )
    return ax


def _mark_cutoffs(ax: Axes, cutoffs: pd.DataFrame, color: Any) -> None:
    x, y = cutoffs["fpr"], cutoffs["sensitivity"]
    ax.scatter(x, y, s=40, color=color, edgecolors="white", zorder=4, clip_on=False)
    for fpr, sensitivity, text in zip(x, y, cutoffs["text"]):
        is_left = fpr > 0.85  # elsewhere there is room under the curve, to the right
        ax.annotate(
            escape_label(text),
            (fpr, sensitivity),
            (-4 if is_left else 4, -5 if sensitivity > 0.05 else 12),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="top",
            color=color,
            size="small",
            bbox={"facecolor": ax.get_facecolor(), "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        )


def _add_roc_legend(
    ax: Axes,
    curves: Sequence[CurveData],
    band: IntervalBand | None,
    is_new_figure: bool,
    **options: Any,
) -> None:
    """Add the legend in the lower right corner, or outside the axes if it would cover a curve.

    The caller's figure is never resized, so there the legend stays inside whenever it fits.
    """
    _add_curve_legend(ax, band, loc="lower right", **options)
    if (legend := ax.get_legend()) is None:
        return
    axes_size = (_ROC_AXES_SIZE, _ROC_AXES_SIZE) if is_new_figure else get_size_inches(ax, ax)
    width, height = get_size_inches(ax, legend) / np.array(axes_size) + _LEGEND_MARGIN
    covers_curve = any(
        np.interp(1 - width, curve.points["fpr"], curve.points["estimate"]) < height
        for curve in curves
    )
    if max(width, height) < 1 and not (is_new_figure and covers_curve):
        return
    options |= {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
    _add_curve_legend(ax, band, ncols=2 if height > 1 else 1, handlelength=3, **options)
    if is_new_figure:
        size = _ROC_AXES_SIZE * np.clip(height / 2, 1, 1.4)
        ax.set_anchor("NW")
        resize_figure(ax, size, size)


def plot_by_covariate(
    curves: Sequence[CurveData],
    rugs: Mapping[str, np.ndarray],
    xlabel: str,
    ylabel: str,
    band: IntervalBand | None,
    ax: Axes | None,
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Draw estimates against ``x``, dashed where ``outside``, above a rug plot for each class."""
    ax = get_axes(ax, figsize=(6, 4))
    earlier_limits = ax.get_ylim() if count_series(ax) else None
    colors = []
    for label, points, _ in curves:
        x, estimates, is_outside = points["x"], points["estimate"], points["outside"]
        (dashed,) = ax.plot(x, estimates, color=REFERENCE_LINE_COLOR, linestyle="--")
        line = draw_series(ax, x, estimates.mask(is_outside), label, properties)
        colors.append(line.get_color())
        dashed.set(color=line.get_color(), linewidth=0.75 * line.get_linewidth())
        if line.get_linestyle() != "-":  # the dashes would fill its gaps
            is_near_outside = is_outside.rolling(3, min_periods=1, center=True).max() > 0
            dashed.set_ydata(estimates.where(is_near_outside))
    y_columns = ["estimate", band.lower, band.upper] if band else ["estimate"]
    values = np.concatenate([curve.points[y_columns].to_numpy().ravel() for curve in curves])
    finite = values[np.isfinite(values)]
    y_min, y_max = finite.min(), finite.max()
    span = y_max - y_min or abs(y_max) or 1
    n_rug_rows = max(len(rugs), 2)
    limits = [y_min - (0.06 + 0.07 * n_rug_rows) * span, y_max + 0.08 * span]
    limits += earlier_limits or ()
    bottom, top = ax.set_ylim(min(limits), max(limits))
    if band:
        for color, (_, points, _) in zip(colors, curves):
            lower = points[band.lower].clip(bottom, top)
            upper = points[band.upper].clip(bottom, top)
            draw_band(ax, points["x"], lower, upper, color)
    if earlier_limits is None:
        _draw_rugs(ax, rugs)
    ax.set(xlabel=escape_label(xlabel), ylabel=escape_label(ylabel))
    rug_height = 0.01 + _RUG_ROW_HEIGHT * n_rug_rows
    has_extrapolation = any(curve.points["outside"].any() for curve in curves)
    legend_bbox = (0, rug_height, 1, 1 - rug_height)
    _add_curve_legend(ax, band, has_extrapolation, loc="best", bbox_to_anchor=legend_bbox)
    return ax


def _draw_rugs(ax: Axes, rugs: Mapping[str, np.ndarray]) -> None:
    for row, (name, values) in enumerate(rugs.items()):
        ticks = np.unique(values)
        ticks = ticks[:: 1 + len(ticks) // _MAX_RUG_TICKS]
        bottom = 0.012 + _RUG_ROW_HEIGHT * row
        ax.vlines(
            ticks, bottom, bottom + 0.03, "0.25", linewidth=0.6, transform=ax.get_xaxis_transform()
        )
        ax.text(
            1.008,
            bottom + 0.015,
            escape_label(name),
            size="x-small",
            va="center",
            transform=ax.transAxes,
        )


def plot_by_level(
    curves: Sequence[CurveData],
    xlabel: str,
    ylabel: str,
    band: IntervalBand | None,
    ax: Axes | None,
    properties: LineProperties = NO_PROPERTIES,
) -> Axes:
    """Draw an estimate and its interval for each factor level in ``x``."""
    ax = get_axes(ax, figsize=(6, 4))
    levels = curves[0].points["x"]
    bar_style: dict[str, Any] = {"linewidth": 8, "alpha": 2 * BAND_ALPHA, "solid_capstyle": "butt"}
    shift = _LEVEL_SHIFT * count_series(ax) / len(curves)
    for index, (label, points, _) in enumerate(curves):
        x = np.arange(len(levels)) + shift + 0.5 * (index - (len(curves) - 1) / 2) / len(curves)
        y = points["estimate"]
        color = draw_series(ax, x, y, label, properties, marker="o", linestyle="none").get_color()
        if band:
            bounds = points[[band.lower, band.upper]].to_numpy().T
            finite = np.append(bounds[np.isfinite(bounds)], points["estimate"])
            # loc="best" avoids lines, but not a LineCollection.
            ax.plot([x, x], bounds.clip(finite.min(), finite.max()), color=color, **bar_style)
    ax.autoscale(axis="y")  # an earlier plot may have fixed the limits
    ax.set_xticks(range(len(levels)), [escape_label(level) for level in levels])
    ax.set(xlim=(-0.5, len(levels) - 0.5), xlabel=escape_label(xlabel), ylabel=escape_label(ylabel))
    _add_curve_legend(ax, band, loc="best")
    return ax


def add_chance_line(ax: Axes, chance_level: float = 0.5) -> Axes:
    """Add the reference line of an uninformative marker, and end the y-axis at 1."""
    ax.axhline(chance_level, color=REFERENCE_LINE_COLOR, linewidth=0.8, linestyle=":", zorder=0)
    ax.set_ylim(min(ax.get_ylim()[0], chance_level - 0.08), 1.005)
    return ax
