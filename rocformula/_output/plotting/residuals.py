"""Plots of a regression's fitted quantiles and residuals."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes

from rocformula._output.plotting.style import (
    add_legend,
    create_line_handle,
    escape_label,
    get_axes,
    get_color,
)

_MAX_POINTS = 5000
_MIN_ROWS_PER_BIN = 20
_MAX_BINS = 10
_MARKER_STYLES = "o^sDvP"


class ClassResiduals(NamedTuple):
    """The residuals of one class.

    `points` has the fitted value ``x``, the residual ``y``, and ``censored``, which is -1 at a
    lower detection limit and 1 at an upper one. `quantiles` has the error quantiles by level.
    """

    points: pd.DataFrame
    quantiles: pd.Series


def _draw_points(ax: Axes, points: pd.DataFrame, class_index: int, **style: Any) -> None:
    """Draw the points of one class, subsampled evenly in ``x`` to at most `_MAX_POINTS`."""
    sample = points.sort_values(["x", "y"]).iloc[:: 1 + len(points) // _MAX_POINTS]
    style = {
        "s": 14,
        "marker": _MARKER_STYLES[class_index % len(_MARKER_STYLES)],
        "color": get_color(class_index),
        "linewidths": 0,
        **style,
    }
    ax.scatter(sample["x"], sample["y"], alpha=min(0.6, 15 / np.sqrt(1 + len(sample))), **style)


def _draw_quantile_lines(ax: Axes, lines: pd.DataFrame, class_index: int) -> None:
    for level, line in lines.items():
        linestyle = "-" if level == 0.5 else "--"
        ax.plot(line.index, line, color=get_color(class_index), linestyle=linestyle, linewidth=1.3)


def plot_quantiles(
    classes: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]],
    xlabel: str,
    ylabel: str,
    legend_title: str,
    ax: Axes | None,
) -> Axes:
    """Draw each class's points (``x``, ``y``) and lines (one column for each quantile level)."""
    ax = get_axes(ax, figsize=(6, 4))
    for class_index, (name, (points, lines)) in enumerate(classes.items()):
        _draw_points(ax, points, class_index, label=name)
        _draw_quantile_lines(ax, lines, class_index)
    levels: list[Any] = lines.columns.tolist()
    handles = [create_line_handle("median", "-")] if 0.5 in levels else []
    if percentages := [f"{100 * level:.4g}%" for level in levels if level != 0.5]:
        noun = "quantiles" if len(percentages) > 1 else "quantile"
        handles.append(create_line_handle(f"{', '.join(percentages)} {noun}", "--"))
    add_legend(ax, handles, title=escape_label(legend_title))
    ax.set(xlabel=escape_label(xlabel), ylabel=escape_label(ylabel))
    return ax


def _compute_binned_quartiles(points: pd.DataFrame) -> pd.DataFrame:
    """Return the quartiles of ``y`` in bins of ``x``, with NaN where they are censored."""
    n_bins = min(max(len(points) // _MIN_ROWS_PER_BIN, 1), _MAX_BINS)
    quartiles_by_x = {}
    for _, bin_points in points.groupby(np.ceil(points["x"].rank(pct=True) * n_bins)):
        y = bin_points["y"]
        censoring = bin_points["censored"]
        quartiles = y.quantile([0.25, 0.5, 0.75])
        is_censored = (quartiles <= y[censoring < 0].max()) | (quartiles >= y[censoring > 0].min())
        quartiles_by_x[bin_points["x"].median()] = quartiles.mask(is_censored)
    return pd.DataFrame(quartiles_by_x).T


def _draw_normal_qq(ax: Axes, quantiles: pd.Series, class_index: int) -> None:
    x = special.ndtri(quantiles.index.to_numpy())
    y = quantiles.to_numpy()
    _draw_points(ax, pd.DataFrame({"x": x, "y": y}), class_index)
    if len(y) > 2:
        quartile_indices = [len(y) // 4, -1 - len(y) // 4]
        line = np.polyval(np.polyfit(x[quartile_indices], y[quartile_indices], 1), x[[0, -1]])
        ax.plot(x[[0, -1]], line, color=get_color(class_index), linewidth=0.8)


def plot_residuals(
    classes: Mapping[str, ClassResiduals], xlabel: str, ylabel: str, ax: Any
) -> np.ndarray:
    """Draw residuals against fitted values, with binned quartiles, and a normal Q-Q plot."""
    if ax is None:
        ax = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained", sharey=True)[1]
    if np.size(ax) != 2:
        raise ValueError(
            f"ax= must be a pair of axes, such as plt.subplots(1, 2)[1], not {np.size(ax)} axes."
        )
    axes = np.ravel(ax)
    fitted_ax, qq_ax = axes
    for class_index, (name, (points, quantiles)) in enumerate(classes.items()):
        is_censored = points["censored"] != 0
        _draw_points(fitted_ax, points[~is_censored], class_index, label=name)
        _draw_points(fitted_ax, points[is_censored], class_index, facecolors="none", linewidths=0.6)
        _draw_quantile_lines(fitted_ax, _compute_binned_quartiles(points), class_index)
        _draw_normal_qq(qq_ax, quantiles, class_index)
    handles = [
        create_line_handle("running median", "-"),
        create_line_handle("running quartiles", "--"),
    ]
    if any(points["censored"].any() for points, _ in classes.values()):
        handles.append(
            create_line_handle("at a detection limit", "", marker="o", markersize=4, mfc="none")
        )
    add_legend(fitted_ax, handles)
    fitted_ax.set(xlabel=escape_label(xlabel), ylabel=ylabel)
    qq_ax.set(xlabel="Normal quantile", ylabel=ylabel)
    return axes
