"""The intraclass correlation of a marker's ranks, which says how much a cluster's rows add."""

import numpy as np
from scipy import special

from rocformula._core.design.study_design import sum_by_code
from rocformula._core.typing import Floats, Ints

_CONFIDENCE = 0.95


def compute_max_intraclass_correlation(values: Floats, cluster_codes: Ints) -> Floats:
    """Return an upper confidence limit in [0, 1] for each row of ``values`` (k, n).

    It is from the one-way analysis of variance of ranks, and is 1 if no cluster's values vary.
    """
    _, codes, counts = np.unique(cluster_codes, return_inverse=True, return_counts=True)
    n_rows = len(codes)
    between_df = len(counts) - 1
    within_df = n_rows - len(counts)
    if min(between_df, within_df) < 1:
        return np.ones(len(values))
    ranks = _compute_centered_ranks(values)
    between = sum_by_code(ranks, codes, len(counts)) ** 2 @ (1 / counts)
    within = np.maximum(np.vecdot(ranks, ranks) - between, 0) / within_df
    max_between = between / between_df * special.fdtri(within_df, between_df, _CONFIDENCE)
    mean_size = (n_rows - counts @ counts / n_rows) / between_df
    total = max_between + (mean_size - 1) * within
    ratio = np.divide(max_between - within, total, out=np.ones(len(values)), where=total > 0)
    return ratio.clip(0, 1)


def _compute_centered_ranks(values: Floats) -> Floats:
    """Return twice each value's midrank within its row, minus their mean."""
    n_columns = values.shape[1]
    order = values.argsort(axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    is_start = np.ones(values.shape, dtype=bool)
    is_start[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=values.size)
    by_rank = (2 * (starts % n_columns) + lengths - n_columns).repeat(lengths)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, by_rank.reshape(values.shape), axis=1)
    return ranks
