"""The baseline transformation h: a step function with a step at each distinct marker value."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import special

from rocformula._core.design.sample import Sample
from rocformula._core.distributions.sorted_values import SortedValues
from rocformula._core.ranks import compute_rounding_noise, find_tie_starts
from rocformula._core.typing import Floats, Ints

# A larger class has its marker quantized.
MAX_EXACT_CLASS_SIZE = 2000
_GRID_SIZE_FACTOR = 6  # grid points per square root of the class size


@dataclass(frozen=True)
class Baseline:
    """Each class's distinct marker ``values``, and the span of its *cuts* among all cuts.

    K values lie between K + 1 cuts, of which the first and the last are infinite. ``limits`` is
    the widest interval within which every class's marker is resolved.
    """

    values: list[Floats]
    spans: list[slice]
    limits: tuple[float, float]

    @classmethod
    def from_sample(cls, sample: Sample, is_shared: bool) -> Baseline:
        """Find the steps of each class, or of the pooled classes if ``is_shared``."""
        strata = [np.concatenate(sample.class_indices)] if is_shared else sample.class_indices
        supports, lower_limits, upper_limits = zip(
            *(_find_support(sample, rows) for rows in strata)
        )
        edges = np.cumsum([0, *(len(support) + 1 for support in supports)]).tolist()
        spans = [slice(start, stop) for start, stop in pairwise(edges)]
        n_copies = sample.n_classes // len(strata)
        limits = max(lower_limits), min(upper_limits)
        return cls(list(supports) * n_copies, spans * n_copies, limits)

    @property
    def size(self) -> int:
        """The number of cuts."""
        return self.spans[-1].stop

    def find_cut_indices(self, sample: Sample, class_index: int) -> Ints:
        """Return each row's lower and upper cut, as indices (2, n) within its class's span."""
        rows = sample.class_indices[class_index]
        values = self.values[class_index]
        marker = sample.marker[rows]
        noise = compute_rounding_noise(np.abs(marker))
        n_below, is_tied = SortedValues(values).locate_points(marker, noise)
        # Chained ties can assign a row to a step that is more than `noise` below it.
        cut_indices = n_below + is_tied + np.array([[-1], [0]])
        if sample.censoring is not None:
            censoring = sample.censoring[rows]
            is_right_censored = censoring > 0
            cut_indices[0, censoring < 0] = 0
            cut_indices[0, is_right_censored] = n_below[is_right_censored]
            cut_indices[1, is_right_censored] = len(values)
        return cut_indices


def _find_support(sample: Sample, rows: Ints) -> tuple[Floats, float, float]:
    """Return the distinct values, and the outermost limits that no uncensored value exceeds."""
    marker = sample.marker[rows]
    limits = [-np.inf, np.inf]
    if sample.censoring is not None:
        censoring = sample.censoring[rows]
        uncensored = marker[censoring == 0]
        lowest = marker[censoring < 0].min(initial=np.inf)
        if lowest < uncensored.min(initial=np.inf):
            limits[0] = lowest
        highest = marker[censoring > 0].max(initial=-np.inf)
        if highest > uncensored.max(initial=-np.inf):
            limits[1] = highest
        marker = np.append(uncensored, np.compress(np.isfinite(limits), limits))
    sorted_marker = np.sort(marker)
    return sorted_marker[find_tie_starts(sorted_marker)], limits[0], limits[1]


def quantize_marker(sample: Sample) -> Sample:
    """Round a large sample's marker, by rank, to a grid with far fewer values than rows.

    The grid is uniform in each class's normal scores, so the tails retain every value. Its size
    grows as sqrt(n), which keeps the rounding error small relative to the sampling error.
    """
    if max(map(len, sample.class_indices)) <= MAX_EXACT_CLASS_SIZE:
        return sample
    class_grids = []
    for rows in sample.class_indices:
        values = np.sort(sample.marker[rows])
        if (n_rows := len(rows)) > MAX_EXACT_CLASS_SIZE:
            grid_size = max(MAX_EXACT_CLASS_SIZE // 2, int(_GRID_SIZE_FACTOR * np.sqrt(n_rows)))
            normal_scores = np.linspace(-1, 1, grid_size) * special.ndtri(0.1 / n_rows)
            values = values[np.rint(special.ndtr(normal_scores) * (n_rows - 1)).astype(np.intp)]
        class_grids.append(values)
    grid = np.unique(np.concatenate(class_grids))
    pooled = np.sort(sample.marker)
    midranks = (pooled.searchsorted(grid[:-1], "right") + pooled.searchsorted(grid[1:])) // 2
    return replace(sample, values=grid[pooled[midranks].searchsorted(sample.values, "right")])
