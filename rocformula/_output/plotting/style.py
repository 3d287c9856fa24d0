"""Colors, labels, legends and layout for all figures. Matplotlib is imported lazily."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakSet

lazy from matplotlib import pyplot, rcParams, rcParamsDefault
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.cbook import normalize_kwargs
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patches import Patch

# The colorblind-safe Okabe-Ito palette. Yellow has the lowest contrast, so it is last.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
REFERENCE_LINE_COLOR = "0.6"
BAND_ALPHA = 0.16
# Series differ in line style as well as color, so they remain distinct in grayscale.
LINESTYLES: tuple[Any, ...] = (
    "-",
    (0, (6, 1.5)),
    (0, (4, 1.2, 1, 1.2)),
    (0, (1.2, 1.2)),
    (0, (4, 1, 1, 1, 1, 1)),
)
_MAX_LABEL_WIDTH = 40  # characters
_SERIES_LINES: WeakSet[Artist] = WeakSet()

type LineProperties = Mapping[str, Any]
NO_PROPERTIES: LineProperties = frozendict()


def get_axes(
    ax: Axes | None = None,
    *,
    figsize: tuple[float, float] | None = None,
    projection: str | None = None,
) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    if ax is not None:
        if projection is not None and ax.name != projection:
            raise ValueError(
                f"ax= must be created with projection={projection!r}, not {ax.name!r}."
            )
        return ax
    return pyplot.figure(figsize=figsize, layout="constrained").add_subplot(projection=projection)


def get_color(index: int) -> Any:
    """Return the color of the series at `index`: from the active style, or else `PALETTE`."""
    colors = _get_cycle_colors(rcParams)
    if colors == _get_cycle_colors(rcParamsDefault):
        colors = list(PALETTE)
    return colors[index % len(colors)]


def _get_cycle_colors(parameters: Mapping[Any, Any]) -> list[Any]:
    return parameters["axes.prop_cycle"].by_key().get("color", [parameters["lines.color"]])


def read_line_properties(properties: LineProperties) -> dict[str, Any]:
    """Return keywords of ``Line2D`` under their full names, before anything is drawn."""
    normalized = normalize_kwargs(dict(properties), Line2D)
    if unknown := [name for name in normalized if not hasattr(Line2D, f"set_{name}")]:
        raise TypeError(
            f"{unknown[0]}= is neither a parameter of this plot nor a property of a matplotlib "
            "line, such as color=, linestyle= or linewidth=."
        )
    return normalized


def count_series(ax: Axes) -> int:
    """Return the number of lines on `ax` that `draw_series` has drawn."""
    return sum(line in _SERIES_LINES for line in ax.lines)


def draw_series(
    ax: Axes, x: Any, y: Any, label: str, properties: LineProperties, **defaults: Any
) -> Line2D:
    """Draw the next series. `properties` override the property cycle, and that the `defaults`."""
    index = count_series(ax)
    (line,) = ax.plot(x, y, label=escape_label(label), **properties)
    # Matplotlib has no public getter for the cycle of one axes, so it is inferred from the line.
    if "color" not in properties and line.get_color() in _get_cycle_colors(rcParamsDefault):
        line.set_color(get_color(index))
    styled = {*properties, *rcParams["axes.prop_cycle"].keys}
    if line.get_linestyle() != "-":
        styled.add("linestyle")
    line.set(**{name: value for name, value in defaults.items() if name not in styled})
    _SERIES_LINES.add(line)
    return line


def draw_band(ax: Axes, x: Any, lower: Any, upper: Any, color: Any, **options: Any) -> None:
    """Shade the interval of a series."""
    ax.fill_between(x, lower, upper, color=color, alpha=BAND_ALPHA, linewidth=0, **options)


def escape_label(text: object) -> str:
    """Escape mathtext, and a leading underscore, which would exclude the label from a legend."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def wrap_label(text: object) -> str:
    """Wrap a label without truncating it, since labels may differ only in their suffix."""
    return "\n".join(textwrap.wrap(str(text), _MAX_LABEL_WIDTH))


def get_size_inches(ax: Axes, artist: Artist) -> tuple[float, float]:
    """Return the width and height of an artist on `ax`."""
    bbox = artist.get_window_extent()
    return bbox.width / ax.figure.dpi, bbox.height / ax.figure.dpi


def resize_figure(ax: Axes, axes_width: float, axes_height: float) -> None:
    """Resize a figure to fit its only axes, at the given size in inches, and their labels."""
    figure: Any = ax.figure
    figure.set_size_inches(axes_width, axes_height)
    ax.set_position((0, 0, 1, 1))
    ax.set_in_layout(True)  # set_position disables it
    tight_bbox: Any = ax.get_tightbbox()
    figure.set_size_inches(tight_bbox.size / figure.dpi + 0.1)


def create_line_handle(label: str, linestyle: Any, **style: Any) -> Artist:
    """Create a gray legend handle for a style that lines of several colors share."""
    return Line2D([], [], color="0.3", linewidth=1.2, linestyle=linestyle, label=label, **style)


def create_band_handles(label: str | None) -> list[Artist]:
    """Create a gray legend handle for the intervals, or none if `label` is None."""
    return [] if label is None else [Patch(color="0.3", alpha=BAND_ALPHA, linewidth=0, label=label)]


def add_legend(ax: Axes, extra_handles: Sequence[Artist] = (), **options: Any) -> None:
    """Add a legend of the labeled artists followed by `extra_handles`, if there are any."""
    if handles := [*ax.get_legend_handles_labels()[0], *extra_handles]:
        style: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "framealpha": 0.85}
        ax.legend(handles=handles, edgecolor="none", **style, **options)
