"""Plots of a score for ordered classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import MaxNLocator

from rocformula._core.ranks import compute_low_discrepancy_sequence
from rocformula._core.typing import Floats
from rocformula._output.plotting.style import (
    REFERENCE_LINE_COLOR,
    add_legend,
    escape_label,
    get_axes,
    get_color,
)

_MAX_POINTS = 600
_MIN_TAIL_RATIO = 6
_MIN_LOG_SCALE_VALUES = 15


def plot_scores(
    frame: pd.DataFrame, cutoffs: Floats, class_column: str, score_name: str, ax: Axes | None
) -> Axes:
    """Draw a strip plot and a box plot of ``score`` by ``category``, and lines at `cutoffs`.

    The box plots are weighted if `frame` has a ``weight`` column.
    """
    ax = get_axes(ax)
    tick_labels = []
    for class_index, (label, rows) in enumerate(frame.groupby("category", observed=True)):
        scores = np.sort(rows["score"].to_numpy())
        tick_labels.append(f"{escape_label(label)}\nn = {len(scores):,}")
        sample = scores[np.linspace(0, len(scores) - 1, min(len(scores), _MAX_POINTS), dtype=int)]
        # Jitter by rank separates neighboring points and is independent of the row order.
        jitter = 0.4 * (compute_low_discrepancy_sequence(np.arange(len(sample))) - 0.5)
        color = get_color(class_index)
        ax.scatter(class_index + jitter, sample, s=12, color=color, alpha=0.6, linewidths=0)
        if "weight" in rows:
            levels = np.linspace(0, 1, 1001)
            weights = rows["weight"].to_numpy()
            scores = np.quantile(rows["score"], levels, weights=weights, method="inverted_cdf")
        median_style = {"color": "black", "linewidth": 1.5}
        ax.boxplot(
            scores, positions=[class_index], widths=0.55, showfliers=False, medianprops=median_style
        )
    for index, cutoff in enumerate(np.unique(cutoffs[np.isfinite(cutoffs)])):
        legend_label = "Cut-offs" if index == 0 else None
        ax.axhline(cutoff, color="0.4", linestyle="--", label=legend_label, zorder=0)
    _set_score_scale(ax, frame["score"].to_numpy())
    ax.set_xticks(range(len(tick_labels)), tick_labels)
    ax.set(xlabel=escape_label(class_column), ylabel=escape_label(score_name))
    add_legend(ax, loc="upper left")
    return ax


def _set_score_scale(ax: Axes, scores: Floats) -> None:
    """Use a logarithmic axis if a long upper tail would compress the other nonnegative scores."""
    low, median, high = np.quantile(scores, [0.025, 0.5, 0.975])
    is_skewed = high - median > _MIN_TAIL_RATIO * (median - low)
    if not is_skewed or scores.min() < 0 or len(np.unique(scores)) < _MIN_LOG_SCALE_VALUES:
        return
    if scores.min() > 0:
        ax.set_yscale("log")
        return
    linear_range = 10 ** np.ceil(np.log10(np.quantile(scores[scores > 0], 0.05)))
    ax.set_yscale("symlog", linthresh=linear_range)
    ax.set_ylim(-linear_range / 4, 1.5 * scores.max())


def plot_surface(
    rates: tuple[Floats, Floats, Floats],
    class_labels: Sequence[Any],
    volume_label: str,
    ax: Axes | None,
) -> Axes:
    """Draw the correct classification rate of the middle class against those of the outer two."""
    axes: Any = get_axes(ax, figsize=(6, 5.5), projection="3d")
    lowest, middle, highest = rates
    axes.plot_surface(
        lowest,
        highest,
        middle,
        cmap="viridis",
        vmin=0,
        vmax=1,
        rstride=1,
        cstride=1,
        antialiased=False,
    )
    xlabel, zlabel, ylabel = (f"Correct in {escape_label(label)}" for label in class_labels)
    axes.set(xlabel=xlabel, ylabel=ylabel, zlabel=zlabel, xlim=(0, 1), ylim=(0, 1), zlim=(0, 1))
    axes.set_title(f"ROC surface ({volume_label})")
    axes.view_init(elev=22, azim=40)
    axes.set_box_aspect((1, 1, 0.9), zoom=0.88)
    return axes


def plot_sizes(
    table: pd.DataFrame, index_name: str, chance_level: float, fitted_size: int, ax: Axes | None
) -> Axes:
    """Draw ``estimate`` and its interval against the panel ``size``, and mark `fitted_size`."""
    ax = get_axes(ax, figsize=(5.6, 4))
    color = get_color(0)
    ax.fill_between(
        table["size"], table["ci_lower"], table["ci_upper"], color=color, alpha=0.18, linewidth=0
    )
    ax.plot(table["size"], table["estimate"], color=color, marker="o")
    ax.axhline(chance_level, color=REFERENCE_LINE_COLOR, linestyle=":", label="Chance")
    if table["size"].min() <= fitted_size <= table["size"].max():
        ax.axvline(fitted_size, color="0.4", linestyle="--", label="This panel", zorder=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Markers in the panel", ylabel=f"Validated {index_name}")
    add_legend(ax, loc="best")
    return ax
