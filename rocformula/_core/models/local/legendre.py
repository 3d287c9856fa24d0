"""Legendre polynomials of a subject's rank, averaged over the ranks that it ties with."""

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.typing import Floats

_MIN_RANK_WIDTH = 1e-7
_RANKS_IN_CACHE = 4096


def integrate_legendre(ranks: Floats, n_degrees: int) -> Floats:
    """Return the integrals from 0 of the orthonormal Legendre polynomials of degree 1 and up.

    The degrees are a new first axis.
    """
    x = 2 * ranks - 1
    integrals = np.empty((n_degrees, *x.shape))
    previous, current = np.ones_like(x), x
    for k in range(1, n_degrees + 1):
        following = (2 * k + 1) / (k + 1) * x * current - k / (k + 1) * previous
        integrals[k - 1] = (following - previous) / (2 * np.sqrt(2 * k + 1))
        previous, current = current, following
    return integrals


def compute_legendre_scores(low: Floats, high: Floats, n_degrees: int) -> Floats:
    """Return each polynomial's mean between two ranks, shape (degrees, subjects)."""
    high = np.maximum(high, low + _MIN_RANK_WIDTH)
    scores = np.empty((n_degrees, len(low)))
    for batch in split_batches(len(low), _RANKS_IN_CACHE):
        integrals = integrate_legendre(np.array([low[batch], high[batch]]), n_degrees)
        np.divide(integrals[:, 1] - integrals[:, 0], high[batch] - low[batch], out=scores[:, batch])
    return scores
