"""Cleveland's lowess of binary outcomes, with weights, and without robustness iterations.

With equal weights it equals R's ``lowess(x, y, iter = 0)``, whose constants these are.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rocformula._core.ranks import compute_dense_ranks
from rocformula._core.typing import Floats, Ints

_SPAN = 2 / 3
_ANCHOR_SPACING = 0.01  # fraction of the range of the points
_MIN_STD_FOR_SLOPE = 0.001  # the same
_KERNEL_FLAT_RADIUS = 0.001  # fraction of the bandwidth
_KERNEL_SUPPORT_RADIUS = 0.999  # the same


@dataclass(frozen=True, eq=False)
class Lowess:
    """Local lines at the `anchors`, between which the curve is interpolated.

    Attributes
    ----------
    points : ndarray, shape (K,)
        The distinct values of x, ascending.
    point_indices : ndarray, shape (n,)
        The index in ``points`` of each row.
    total_weights, event_weights : ndarray, shape (K,)
        The weight at each point, and the part of it with an outcome of 1.
    """

    points: Floats
    point_indices: Ints
    total_weights: Floats
    event_weights: Floats

    @classmethod
    def fit(cls, x: Floats, outcomes: Floats, weights: Floats) -> Self:
        """Aggregate the rows. ``weights`` sum to 1."""
        point_indices, points = compute_dense_ranks(x)
        return cls(
            points,
            point_indices,
            np.bincount(point_indices, weights).clip(0),
            np.bincount(point_indices, weights * outcomes),
        )

    @cached_property
    def anchors(self) -> Floats:
        """The points at which a line is fitted."""
        points = self.points
        spacing = _ANCHOR_SPACING * (points[-1] - points[0])
        indices = [0]
        while (last := indices[-1]) < len(points) - 1:
            farthest = int(points.searchsorted(points[last] + spacing, "right")) - 1
            indices.append(max(farthest, last + 1))
        return points[indices]

    @cached_property
    def _bandwidths(self) -> Floats:
        """The smallest radius around each anchor that contains `_SPAN` of the weight."""
        points = self.points
        n_rows = len(self.point_indices)
        cumulative = np.cumulative_sum(self.total_weights, include_initial=True)
        window_weight = (max(int(_SPAN * n_rows + 1e-7), 2) - 1e-3) / n_rows * cumulative[-1]
        last_indices = cumulative.searchsorted(cumulative[:-1] + window_weight) - 1
        upper_ends = points[last_indices[last_indices < len(points)]]
        lower_ends = points[: len(upper_ends)]
        nearest = (lower_ends + upper_ends).searchsorted(2 * self.anchors)
        candidates = np.clip([nearest - 1, nearest], 0, len(upper_ends) - 1)
        radii = np.maximum(
            self.anchors - lower_ends[candidates], upper_ends[candidates] - self.anchors
        )
        return radii.min(axis=0)

    @cached_property
    def _window_edges(self) -> list[list[int]]:
        """For each anchor: the kernel's first point, its flat part's range, and its end."""
        radii = np.outer([_KERNEL_SUPPORT_RADIUS, _KERNEL_FLAT_RADIUS], self._bandwidths)
        starts = self.points.searchsorted(self.anchors - radii)
        stops = self.points.searchsorted(self.anchors + radii[::-1], "right")
        return np.vstack([starts, stops]).T.tolist()

    def _compute_tricube(self, anchor_index: int) -> tuple[slice, Floats]:
        """Return the points within an anchor's bandwidth, and their kernel weights."""
        start, flat_start, flat_stop, stop = self._window_edges[anchor_index]
        kernel = self.points[start:stop] - self.anchors[anchor_index]
        np.abs(kernel, out=kernel)
        kernel *= 1 / (self._bandwidths[anchor_index] or 1.0)
        kernel *= kernel * kernel
        np.subtract(1, kernel, out=kernel)
        kernel *= kernel * kernel
        kernel[flat_start - start : flat_stop - start] = 1
        return slice(start, stop), kernel

    def _rescale(self, x: Floats) -> Floats:
        """Map the range of the points to [0, 1]."""
        return (x - self.points[0]) / (self.points[-1] - self.points[0] or 1.0)

    @cached_property
    def _local_fits(self) -> tuple[Floats, Floats]:
        """At each anchor, the fitted value, and the line that multiplies its kernel, (2, A)."""
        x = self._rescale(self.points)
        weights = self.total_weights
        terms = np.array([weights, weights * x, weights * x**2, *(self.event_weights * [x**0, x])])
        kernels = map(self._compute_tricube, range(len(self.anchors)))
        sums = np.array([terms[:, window] @ kernel for window, kernel in kernels]).T
        totals = np.maximum(sums[0], 1e-300)
        means = sums[1] / totals
        variances = sums[2] / totals - means**2
        variances[variances <= _MIN_STD_FOR_SLOPE**2] = np.inf
        slopes = (self._rescale(self.anchors) - means) / variances
        lines = np.array([1 - slopes * means, slopes]) / totals
        return (lines * sums[3:]).sum(axis=0), lines

    def compute_equivalent_kernel(self, anchor_index: int) -> Floats:
        """Return the derivative of the curve at an anchor in each of ``event_weights``."""
        window, tricube = self._compute_tricube(anchor_index)
        intercept, slope = self._local_fits[1][:, anchor_index]
        kernel = np.zeros(len(self.points))
        kernel[window] = tricube * (intercept + slope * self._rescale(self.points[window]))
        return kernel

    def predict(self, x: Floats) -> Floats:
        """Return the curve at values within the range of the points."""
        return np.interp(x, self.anchors, self._local_fits[0])
