"""The range of each input in the training data, and a warning for new values far outside it."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import special

from rocformula._core.preprocessing import fill_medians, winsorize_outliers
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.outcomes import PACKAGE_DIRECTORY

# The margin beyond a range is this fraction of its width, or in a small sample what it takes to
# reach that many standard deviations of a normal marker.
_MIN_MARGIN = 0.5
_NORMAL_LIMIT = 7.0
# The upper limit of a positive marker is also at least this far out on the log scale.
_LOG_MARGIN = 0.25
_MAX_LIMIT_RATIO = 4.0
_MAX_NAMED_COLUMNS = 5


def compute_ranges(values: Floats) -> Floats:
    """Return each column's minimum and maximum, shape (2, p), without its extreme outliers.

    They are rounded outward to three digits of the width, so as not to disclose a subject's value.
    """
    values = fill_medians(values)
    inliers = np.where(winsorize_outliers(values) == values, values, np.nan)
    low, high = np.fmin.reduce(inliers), np.fmax.reduce(inliers)
    steps = 10 ** (np.floor(np.log10(np.where(high > low, high - low, 1))) - 2)
    rounded = steps * np.array([np.floor(low / steps + 1e-6), np.ceil(high / steps - 1e-6)])
    return np.where(high > low, rounded, low)


def describe_extreme_values(
    values: Floats, ranges: Floats, n_rows: int, names: Sequence[str]
) -> str:
    """Describe the ``values`` (n, p) far outside the ``ranges`` of ``n_rows``, if any."""
    low, high = ranges
    normal_width = -2 * special.ndtri(0.6 / (n_rows + 1))
    margins = max(_NORMAL_LIMIT / normal_width - 0.5, _MIN_MARGIN) * (high - low)
    ratios = np.divide(high, low, out=np.ones(len(low)), where=low > 0)
    upper = np.maximum(high + margins, high * np.minimum(ratios**_LOG_MARGIN, _MAX_LIMIT_RATIO))
    is_extreme = ((values < low - margins) | (values > upper)) & (high > low)
    parts = []
    for j in np.flatnonzero(is_extreme.any(axis=0)).tolist():
        extremes = values[is_extreme[:, j], j]
        farthest = extremes[np.abs(extremes - low[j]).argmax()]
        parts.append(
            f"{names[j]!r} is far outside its training range of {low[j]:.7g} to {high[j]:.7g} in "
            f"{messages.format_row_count(len(extremes))} (such as {farthest:.7g})"
        )
    if (n_others := len(parts) - _MAX_NAMED_COLUMNS) > 0:
        parts[_MAX_NAMED_COLUMNS:] = [f"so are {n_others:,} more"]
    if not parts:
        return ""
    return f"{'; '.join(parts)}. Check the units, and set missing-value codes to NaN."


def warn_extreme_values(values: Floats, ranges: Floats, n_rows: int, names: Sequence[str]) -> None:
    """Warn if `describe_extreme_values` finds any."""
    if message := describe_extreme_values(values, ranges, n_rows, names):
        warnings.warn(message, RuntimeWarning, skip_file_prefixes=(PACKAGE_DIRECTORY,))
