"""Canonical ordering of raw markers, which may be NaN, and winsorization of extreme outliers."""

import numpy as np

from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats, Ints

# An extreme outlier is this many times as far from the median as the farthest inlier.
_OUTLIER_DISTANCE_RATIO = 100
_MAX_SUBSAMPLE_ROWS = 101


def fill_medians(raw_values: Floats) -> Floats:
    """Replace NaN by its column's median, or by 0; return ``raw_values`` itself if it has none."""
    is_missing = np.isnan(raw_values)
    if not is_missing.any():
        return raw_values
    counts = len(raw_values) - is_missing.sum(axis=0)
    middle = np.take_along_axis(np.sort(raw_values, axis=0), np.array([counts - 1, counts]) // 2, 0)
    return np.where(is_missing, np.nan_to_num(middle[0] / 2 + middle[1] / 2), raw_values)


def compute_marker_order(raw_values: Floats, class_codes: Ints) -> Ints:
    """Return a marker order that depends on the values alone, not on their units or labels.

    The markers are sorted by decreasing proportion of between-class variance.
    """
    n_rows, n_markers = raw_values.shape
    if n_markers == 1:
        return np.arange(1)
    raw_values = fill_medians(raw_values)
    values = np.subtract(raw_values, raw_values[0], order="F")
    values /= np.maximum(np.maximum(values.max(axis=0), -values.min(axis=0)), 1e-300)
    values -= values.mean(axis=0)
    total_squares = np.maximum(np.einsum("ij,ij->j", values, values), 1e-300)
    class_sizes = np.bincount(class_codes)
    class_sums = (np.arange(len(class_sizes))[:, None] == class_codes) @ values
    # Keys are rounded because their last digits depend on the units.
    keys = [-((1 / class_sizes) @ class_sums**2 / total_squares).round(6)]
    if len(set(keys[0])) < n_markers:
        # Discrete markers can tie. Break ties by each marker's association with the others.
        values *= np.sqrt(n_rows / total_squares)
        row_hashes = [np.sin(values + 1).sum(axis=1), class_sizes[class_codes] / n_rows]
        keys += list((np.cos(row_hashes) @ np.sin(values) / n_rows).round(5))
        keys.append((np.cos(row_hashes[0] + np.sqrt(2) * class_codes) @ values / n_rows).round(5))
    return np.lexsort(keys[::-1])


def winsorize_outliers(raw_values: Floats) -> Floats:
    """Clip extreme outliers such as 9999999; return ``raw_values`` itself if there are none.

    One such row would dominate its marker's variance, and the differences between all other rows
    would fall below the rounding noise.
    """
    filled = fill_medians(raw_values)
    subsample = np.sort(filled[:: 1 + len(filled) // _MAX_SUBSAMPLE_ROWS], axis=0)
    deviations = np.sort(np.abs(subsample - subsample[len(subsample) // 2]), axis=0)
    median_deviations = deviations[(len(subsample) - 1) // 2]
    is_candidate = np.ptp(filled, axis=0) > _OUTLIER_DISTANCE_RATIO / 4 * median_deviations
    winsorized = raw_values
    for column in np.flatnonzero(is_candidate):
        if (limits := _find_winsorizing_limits(filled[:, column])) is not None:
            if winsorized is raw_values:
                winsorized = raw_values.copy()
            lower, upper = limits
            winsorized[:, column] = raw_values[:, column].clip(lower, upper)
    return winsorized


def _find_winsorizing_limits(marker: Floats) -> tuple[float, float] | None:
    """Return the median ± twice the farthest inlier's distance, or None if there is no outlier."""
    median = np.median(marker)
    distances = np.abs(marker - median)
    distances = np.sort(distances[distances > compute_rounding_noise(np.abs(median))])
    for last_inlier in np.flatnonzero(distances[1:] / _OUTLIER_DISTANCE_RATIO > distances[:-1]):
        outliers = distances[last_inlier + 1 :]
        # Many distant values are a second mode, unless they all equal one sentinel value.
        is_rare = len(outliers) <= max(len(distances) // 10, 1)
        is_sentinel = outliers[0] == outliers[-1]
        if len(outliers) <= last_inlier + 1 and (is_rare or is_sentinel):
            return median - 2 * distances[last_inlier], median + 2 * distances[last_inlier]
    return None
