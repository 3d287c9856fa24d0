"""Subsampling, sorting and accurate summation of long arrays."""

import numpy as np

from rocformula._core.typing import Floats, Ints

_SUM_BLOCK_SIZE = 1024


def subsample_evenly(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return at most ``max_count`` of ``values``, taken at a constant stride."""
    return values[:: -(-len(values) // max_count)]


def multiply_blockwise(matrix: Floats, vector: Floats) -> Floats:
    """Return ``matrix @ vector``, summed in blocks so that rounding error does not grow with n."""
    n_blocks = len(vector) // _SUM_BLOCK_SIZE
    if n_blocks < 2:
        return matrix @ vector
    stop = n_blocks * _SUM_BLOCK_SIZE
    blocks = matrix[:, :stop].reshape(len(matrix), n_blocks, _SUM_BLOCK_SIZE).swapaxes(0, 1)
    block_sums = blocks @ vector[:stop].reshape(n_blocks, _SUM_BLOCK_SIZE, 1)
    remainder = matrix[:, stop:] @ vector[stop:]
    return np.ascontiguousarray(block_sums[:, :, 0].T).sum(axis=1) + remainder


def compute_prefix_sums(values: Floats, lengths: Ints) -> Floats:
    """Return ``values[:length].sum()`` for each length, more accurately than ``cumsum``."""
    offsets = np.array(sorted({0, *lengths.tolist()}))
    sums = np.zeros(len(offsets))
    if offsets[-1]:
        np.add.reduceat(values[: offsets[-1]], offsets[:-1]).cumsum(out=sums[1:])
    return sums[offsets.searchsorted(lengths)]


def sort_with_weights(values: Floats, weights: Floats | None) -> tuple[Floats, Floats | None]:
    """Return ``values`` in ascending order, and ``weights`` in the same order."""
    if weights is None:
        return np.sort(values), None
    order = values.argsort()
    return values.take(order), weights.take(order)
