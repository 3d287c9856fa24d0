"""Sorting and tie detection; values that differ only by rounding error are tied."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from rocformula._core.typing import Floats, Ints

_TIE_RTOL = 8 * float(np.finfo(np.float64).eps)
_MIN_PACKED_SORT_SIZE = 2_000
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def compute_rounding_noise(magnitude: Floats) -> Floats:
    """Return the maximum difference that rounding causes between equal values of ``magnitude``."""
    return _TIE_RTOL * magnitude


def compute_low_discrepancy_sequence(indices: Ints, start: float = 0.5) -> Floats:
    """Return points in [0, 1), which are evenly spread for any run of consecutive ``indices``."""
    return (start + _INVERSE_GOLDEN_RATIO * indices) % 1


def compute_approximate_order(values: Floats, segment_offsets: Iterable[int]) -> Ints:
    """Argsort each segment of finite ``values``, ignoring low-order bits; overwrites ``values``.

    The row index is packed into those bits, because ``sort`` is three times as fast as ``argsort``.
    """
    index_mask = (1 << len(values).bit_length()) - 1
    values[values == 0] = 1e-300  # some processors sort subnormal numbers as zeros
    keys = values.view(np.int64)
    keys &= ~index_mask
    keys |= np.arange(len(keys), dtype=np.min_scalar_type(-len(keys)))
    for start, stop in pairwise(segment_offsets):
        keys[start:stop].view(np.float64).sort()
    keys &= index_mask
    return keys


def sort_with_order(values: Floats) -> tuple[Ints, Floats]:
    """Return the indices that sort ``values`` exactly, and the sorted values."""
    if len(values) < _MIN_PACKED_SORT_SIZE or not np.isfinite(values).all():
        order = values.argsort()
        return order, values.take(order)
    order = compute_approximate_order(values.copy(), [0, len(values)])
    nearly_sorted = values.take(order)
    n_inversions = np.count_nonzero(nearly_sorted[1:] < nearly_sorted[:-1])
    if not n_inversions:
        return order, nearly_sorted
    # A merge sort is fast when few adjacent values are inverted.
    correction = nearly_sorted.argsort(kind="stable" if n_inversions < len(values) // 20 else None)
    return order.take(correction), nearly_sorted.take(correction)


def find_tie_starts(sorted_values: Floats, atol: float = 0.0) -> Ints:
    """Return the start index of each block of ties in ``sorted_values``.

    ``atol`` is the rounding error left by cancellation of larger terms, as in a residual.
    """
    is_start = np.empty(len(sorted_values), dtype=bool)
    is_start[:1] = True
    successors = sorted_values[1:]
    np.greater(
        successors - sorted_values[:-1],
        atol + compute_rounding_noise(np.abs(successors)),
        out=is_start[1:],
    )
    return is_start.nonzero()[0]


def compute_dense_ranks(values: Floats, atol: float = 0.0) -> tuple[Ints, Floats]:
    """Return each value's index among the ascending blocks of ties, and each block's minimum."""
    order, sorted_values = sort_with_order(values)
    starts = find_tie_starts(sorted_values, atol)
    ranks = np.empty(len(values), dtype=np.intp)
    ranks[order] = np.arange(len(starts)).repeat(np.diff(starts, append=len(values)))
    return ranks, sorted_values[starts]


def merge_ties(values: Floats, atol: float) -> Floats:
    """Return ``values`` with each block of ties replaced by its minimum."""
    ranks, minima = compute_dense_ranks(values, atol)
    return minima[ranks]
