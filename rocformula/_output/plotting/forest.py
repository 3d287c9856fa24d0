"""Forest plots: one row for each estimate, with its label, interval and text columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
lazy from matplotlib import rcParams
lazy from matplotlib.axes import Axes

from rocformula._core.typing import Floats
from rocformula._output.plotting.style import (
    REFERENCE_LINE_COLOR,
    escape_label,
    get_axes,
    get_color,
    get_size_inches,
    resize_figure,
    wrap_label,
)

_AXES_WIDTH = 3.2  # inches
_COLUMN_SPACING = 0.16  # inches
_LINE_HEIGHT = 0.016  # inches per point of font size
_ROW_PADDING = 0.6  # lines
_POINTS_PER_INCH = 72


def plot_intervals(
    labels: Sequence[str],
    values: Floats,
    columns: Mapping[str, Sequence[str]],
    null_value: float | None,
    xlabel: str,
    ax: Axes | None,
) -> Axes:
    """Draw `values` (estimates, lower and upper bounds) from the top, beside text `columns`."""
    is_new_figure = ax is None
    ax = get_axes(ax)
    labels = list(map(wrap_label, labels))
    row_heights = np.array([label.count("\n") + 1 + _ROW_PADDING for label in labels])
    row_centers = row_heights.cumsum() - row_heights / 2
    total_height = row_heights.sum()
    if null_value is not None:
        ax.axvline(null_value, color=REFERENCE_LINE_COLOR, linewidth=0.8, linestyle="--", zorder=1)
    for center, height in zip(row_centers[::2], row_heights[::2]):
        ax.axhspan(center - height / 2, center + height / 2, color="0.96", linewidth=0, zorder=0)
    _draw_intervals(ax, row_centers, values, null_value)
    ax.set_yticks(row_centers, list(map(escape_label, labels)), size="small")
    ax.tick_params(axis="y", length=0)
    ax.spines[["left", "top", "right"]].set_visible(False)
    ax.set(ylim=(total_height, 0), xlabel=escape_label(xlabel))
    _draw_text_columns(ax, row_centers, columns)
    if is_new_figure:
        resize_figure(ax, _AXES_WIDTH, _LINE_HEIGHT * rcParams["font.size"] * total_height)
    return ax


def _draw_intervals(
    ax: Axes, row_centers: Floats, values: Floats, null_value: float | None
) -> None:
    """Draw the estimates and intervals; an infinite bound is an arrow at the axis limit."""
    finite = np.append(values[np.isfinite(values)], [] if null_value is None else null_value)
    margin = 0.05 * (np.ptp(finite) or abs(finite[0]) or 1)
    left, right = finite.min() - margin, finite.max() + margin
    estimates, lower, upper = values
    color = get_color(0)
    ax.hlines(
        row_centers, lower.clip(left, right), upper.clip(left, right), color=color, linewidth=1.4
    )
    ax.plot(estimates, row_centers, "s", color=color, markersize=4.5)
    for bounds, x, marker in ((lower, left, "<"), (upper, right, ">")):
        if len(y := row_centers[np.isinf(bounds)]):
            ax.plot([x] * len(y), y, marker, color=color, clip_on=False)
    ax.set_xlim(left, right)


def _draw_text_columns(ax: Axes, row_centers: Floats, columns: Mapping[str, Sequence[str]]) -> None:
    style: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "annotation_clip": False}
    style |= {"xytext": (0, 0), "textcoords": "offset points", "ha": "right", "size": "small"}
    offset = 0.0
    for header, cells in columns.items():
        texts = [ax.annotate(header, (1, 0), va="bottom", weight="bold", **style)]
        texts += [
            ax.annotate(cell, (1, y), va="center", **style) for cell, y in zip(cells, row_centers)
        ]
        offset += _COLUMN_SPACING + max(get_size_inches(ax, text)[0] for text in texts)
        for text in texts:
            text.set_position((_POINTS_PER_INCH * offset, 0))
