"""A few weighted rows that represent the covariate distribution of many."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rocformula._core.typing import Floats, Ints

_EDGE_TOLERANCE = 1e-7  # so that rounding does not decide the stratum of a row on an edge


class Representatives(NamedTuple):
    """The selected rows' ``indices``, and the ``codes`` of the one that replaces each row."""

    indices: Ints
    codes: Ints

    def sum_weights(self, weights: Floats) -> Floats:
        """Return the total weight of the rows that each selected row replaces."""
        return np.bincount(self.codes, weights, len(self.indices)).astype(float)


def standardize_columns(values: Floats, weights: Floats) -> Floats:
    """Return the columns with weighted mean 0 and variance 1; ``weights`` sum to 1."""
    centered = values - weights @ values
    return centered / np.where(np.ptp(values, axis=0) > 0, np.sqrt(weights @ centered**2), np.inf)


def find_distinct_rows(values: Floats, weights: Floats) -> Representatives:
    """Return the distinct rows, in an order that depends on neither row order nor units."""
    # With incommensurable loadings, one sort replaces a lexicographic one. Summing column by
    # column, unlike a matrix product, gives equal rows exactly equal keys.
    keys = np.zeros(len(values))
    for j, column in enumerate(standardize_columns(values, weights).T):
        keys += column * np.exp(np.sin(j) / 2)
    order = keys.argsort()
    is_first = np.append(True, np.diff(keys[order]) > 0)
    codes = np.empty(len(order), dtype=np.intp)
    codes[order] = is_first.cumsum() - 1
    return Representatives(order[is_first], codes)


def select_systematic_rows(weights: Floats, count: int) -> Representatives:
    """Split rows into up to ``count`` runs of equal weight, and select each run's median."""
    if len(weights) <= count:
        return Representatives(np.arange(len(weights)), np.arange(len(weights)))
    cumulative = weights.cumsum()
    strata = np.floor((cumulative - weights / 2) * count + _EDGE_TOLERANCE).clip(max=count - 1)
    is_first = np.append(True, np.diff(strata) > 0)
    edges = np.append((cumulative - weights)[is_first], cumulative[-1])
    medians = edges[:-1] + np.diff(edges) * (0.5 - _EDGE_TOLERANCE)
    return Representatives(cumulative.searchsorted(medians), is_first.cumsum() - 1)


def select_balanced_rows(
    sort_key: Floats, features: Floats, weights: Floats, count: int
) -> Representatives:
    """Stratify rows by ``sort_key``, and select one of each stratum to match the features' means.

    Each selection greedily offsets the error of the earlier ones, as in kernel herding.
    """
    order = sort_key.argsort(kind="stable")
    sorted_codes = select_systematic_rows(weights[order], count).codes
    starts = np.flatnonzero(np.diff(sorted_codes, prepend=-1))
    sorted_features = standardize_columns(features, weights)[order]
    totals = np.add.reduceat(sorted_features * weights[order, None], starts)
    stratum_weights = np.add.reduceat(weights[order], starts)
    indices = starts.copy()
    shortfall = np.zeros(features.shape[1])
    for stratum, (start, stop) in enumerate(pairwise([*starts, len(order)])):
        if stop == start + 1:
            continue
        errors = (
            shortfall + totals[stratum] - stratum_weights[stratum] * sorted_features[start:stop]
        )
        distances = np.vecdot(errors, errors)
        best = (distances <= distances.min() * (1 + _EDGE_TOLERANCE)).argmax()
        indices[stratum] += best
        shortfall = errors[best]
    codes = np.empty_like(sorted_codes)
    codes[order] = sorted_codes
    return Representatives(order[indices], codes)
