"""Plots of an area under the curve against the horizon."""

from collections.abc import Mapping, Sequence
from typing import Any

lazy from matplotlib.axes import Axes

from rocformula._output.plotting.curves import CurveData, IntervalBand, add_chance_line
from rocformula._output.plotting.style import (
    add_legend,
    create_band_handles,
    draw_band,
    draw_series,
    escape_label,
    get_axes,
    read_line_properties,
)


def plot_over_time(
    curves: Sequence[CurveData],
    xlabel: str,
    ylabel: str,
    band: IntervalBand | None,
    ax: Axes | None,
    style: Mapping[str, Any],
) -> Axes:
    """Draw estimates against ``x``, with a marker at each horizon that was estimated."""
    ax = get_axes(ax, figsize=(6, 4))
    properties = read_line_properties(style)
    for label, points, _ in curves:
        x, y = points["x"], points["estimate"]
        line = draw_series(ax, x, y, label, properties, marker="o", markersize=4)
        if band:
            draw_band(ax, x, points[band.lower], points[band.upper], line.get_color())
    ax.set(xlabel=escape_label(xlabel), ylabel=escape_label(ylabel))
    add_legend(ax, create_band_handles(band.label if band else None), loc="best")
    ax.autoscale(axis="y")  # an earlier curve has fixed the limits
    return add_chance_line(ax)
