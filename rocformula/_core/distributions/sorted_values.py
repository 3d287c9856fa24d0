"""Searching sorted values for many points, in constant time for most points."""

from functools import cached_property

import numpy as np

from rocformula._core.typing import Bools, Floats, Ints

# With fewer points or fewer values, binary search is faster than the bucket table.
_MIN_TABLE_SIZE = 2_000
_BUCKETS_PER_VALUE = 6


class SortedValues:
    """Increasing values, with a table of equal-width buckets over the central 98% of them."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        self._padded_values = np.concatenate([values, [np.nan]])

    def locate_points(self, points: Floats, noise: Floats) -> tuple[Ints, Bools]:
        """Return how many values are below each point, and whether the next is within ``noise``."""
        keys = points - noise
        if min(points.size, len(self._values)) < _MIN_TABLE_SIZE:
            n_below = self._values.searchsorted(keys)
            next_values = self._padded_values.take(n_below)
        else:
            buckets = self._find_buckets(keys)
            n_below = self._bucket_starts.take(buckets, mode="clip").astype(np.intp)
            n_below += self._padded_values.take(n_below, mode="clip") < keys
            next_values = self._padded_values.take(n_below, mode="clip")
            # Binary search resolves the keys that exceed several values in their bucket.
            (unresolved,) = (next_values < keys).ravel().nonzero()
            indices = self._values.searchsorted(keys.take(unresolved))
            n_below.put(unresolved, indices)
            next_values.put(unresolved, self._padded_values.take(indices))
        next_values -= points
        return n_below, next_values <= noise

    def _find_buckets(self, points: Floats) -> Ints:
        """Return each point's bucket index, which is monotone in the point despite rounding."""
        n_values = len(self._values)
        low, high = self._values[n_values // 100], self._values[-n_values // 100]
        offsets = points.clip(low, high)
        offsets -= low
        offsets *= _BUCKETS_PER_VALUE * n_values / max(high - low, 1e-290)
        return offsets.astype(np.intp)

    @cached_property
    def _bucket_starts(self) -> Ints:
        """The number of values before each bucket."""
        buckets = self._find_buckets(self._values)
        indices = np.arange(len(buckets), dtype=np.min_scalar_type(len(buckets)))
        return indices.repeat(np.diff(buckets, prepend=-1))
