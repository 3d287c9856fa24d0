"""Preprocessing of the markers before a combination is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.linalg import (
    compute_leading_axes,
    compute_principal_axes,
    find_dependent_columns,
    get_cache_row_count,
)
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats

# A unit-norm combination of standardized markers with a smaller deviation is rounding noise.
MIN_AXIS_STD = 1e-5
# Multiples of the interdecile range. For a normal marker they clip at 2.6 and 14 deviations.
OUTLIER_FENCE = 0.5
GROSS_OUTLIER_FENCE = 5.0
# From this width the Gram matrix gives the axes, unless a deviation is too small to be accurate.
_MIN_GRAM_WIDTH = 128
_MIN_GRAM_STD = 1e-3


def standardize_markers(
    raw_values: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the standardized markers, and each one's center, scale and rounding noise."""
    n_rows = len(raw_values)
    values = np.empty(raw_values.shape, order="F")
    for rows in split_batches(n_rows, get_cache_row_count(raw_values)):
        values[rows] = raw_values[rows]
    low, high = values.min(axis=0), values.max(axis=0)
    noise = compute_rounding_noise(np.maximum(-low, high))
    is_varying = high - low > noise
    center = np.average(values, axis=0, weights=weights)
    ranges = np.where(is_varying, high - low, 1)
    values -= center
    values *= is_varying / ranges  # scaling before squaring avoids overflow
    weighted = values if weights is None else values * (weights / weights.mean())[:, None]
    stds = np.where(is_varying, np.sqrt(np.vecdot(values.T, weighted.T) / (n_rows - 1)), 1)
    values /= stds
    scale = ranges * stds
    return values, center, scale, is_varying * noise / scale


def clip_outliers(values: Floats, fences: Iterable[float]) -> list[Floats]:
    """Return a copy for each fence, clipped that many interdecile ranges past the outer deciles."""
    low, *quartiles, high = np.quantile(values, [0.1, 0.25, 0.75, 0.9], axis=0)
    # A mostly constant marker has all its information in the tails, so it is not clipped.
    ranges = np.where(quartiles[1] > quartiles[0], high - low, np.inf)
    return [np.clip(values, low - fence * ranges, high + fence * ranges) for fence in fences]


def _compute_axes(values: Floats) -> tuple[Floats, Floats]:
    if _MIN_GRAM_WIDTH <= values.shape[1] < len(values):
        axis_stds, axes = compute_leading_axes(values)
        if axis_stds[-1] > _MIN_GRAM_STD:
            return axis_stds, axes
    return compute_principal_axes(values)


@dataclass(frozen=True)
class Markers:
    """Standardized markers.

    Attributes
    ----------
    values : ndarray, shape (n, p)
        Mean 0 and standard deviation 1, or all 0 for a constant marker.
    center, scale : ndarray, shape (p,)
    basis : ndarray, shape (p, rank)
        Orthonormal principal axes that span the rows of ``values``.
    axis_stds : ndarray, shape (rank,)
        The standard deviation along each axis.
    noise : float
        A bound on the rounding error of a unit-norm combination.
    """

    values: Floats
    center: Floats
    scale: Floats
    basis: Floats
    axis_stds: Floats
    noise: float

    @classmethod
    def from_values(cls, raw_values: Floats, weights: Floats | None = None) -> Markers:
        """Standardize markers of shape (n, p)."""
        values, center, scale, marker_noise = standardize_markers(raw_values, weights)
        axis_stds, axes = _compute_axes(values)
        in_span = axis_stds > MIN_AXIS_STD
        max_residual = np.abs(values @ axes[~in_span].T).max(initial=0)
        # Above 1/n, ties would chain across a whole sample of distinct scores.
        noise = np.linalg.norm(marker_noise) + min(4 * max_residual, 1 / len(raw_values))
        return cls(values, center, scale, axes[in_span].T, axis_stds[in_span], float(noise))

    @property
    def rank(self) -> int:
        """The numerical rank of `values`."""
        return len(self.axis_stds)

    @cached_property
    def quantized(self) -> Markers:
        """The markers rounded to about 1/4000 of their interquartile range.

        A random search amplifies any difference in its input. Rounding removes the last digits,
        which depend on the markers' units, so the search follows the same path in any units.
        """
        upper, lower = np.quantile(self.values, [0.75, 0.25], axis=0)
        ranges = upper - lower
        resolution = 2.0 ** (np.round(np.log2(np.where(ranges > self.noise, ranges, 1))) - 12)
        values = np.round(self.values / resolution) * resolution
        axis_stds, axes = compute_principal_axes(values)
        return replace(
            self,
            values=values,
            basis=axes[: self.rank].T,
            axis_stds=np.maximum(axis_stds[: self.rank], MIN_AXIS_STD),
            noise=1e-13,
        )

    @cached_property
    def whitener(self) -> Floats:
        """The map (p, rank) from a direction in whitened coordinates to marker coefficients."""
        return self.basis / self.axis_stds

    @cached_property
    def whitened(self) -> Floats:
        """The values in uncorrelated coordinates of variance 1, shape (n, rank)."""
        return self.values @ self.whitener

    def whiten_coefficients(self, coefficients: Floats) -> Floats:
        """Return the whitened direction that gives the same score as ``coefficients``."""
        return coefficients @ (self.basis * self.axis_stds)

    def find_redundant(self) -> list[int]:
        """Return the markers that are constant, or linear combinations of earlier ones."""
        return list(find_dependent_columns((self.basis * self.axis_stds).T, MIN_AXIS_STD))
