"""The HUM over tuples of distinct subjects, where each subject has a weight in every class."""

from math import factorial

import numpy as np

from rocformula._core.typing import Floats, Ints


def compute_distinct_hum(weights: Floats, starts: Ints, has_fair_ties: bool) -> float:
    """Return the weighted proportion of tuples that are correctly ordered.

    Parameters
    ----------
    weights : ndarray, shape (M, n)
        Each subject's weight in each class, with the subjects sorted by score.
    starts : ndarray, shape (U,)
        The start index of each block of tied scores.
    has_fair_ties : bool
        Whether a run of r tied subjects earns a credit of 1 / r!.
    """
    n_classes, n_subjects = weights.shape
    weights = weights / weights.sum(axis=1, keepdims=True)
    block_weights = np.add.reduceat(weights, starts, axis=1)
    # Only subjects who tie can appear twice in a correctly ordered tuple.
    lengths = np.diff(starts, append=n_subjects)
    is_tie = has_fair_ties & (lengths > 1)
    (tie_blocks,) = is_tie.nonzero()
    tie_starts = lengths[tie_blocks].cumsum() - lengths[tie_blocks]
    run_weights = _sum_distinct_products(weights[:, np.repeat(is_tie, lengths)], tie_starts)
    # below[k]: the weight of the chains through classes 0 to k - 1 that end below each block.
    below = [np.ones(len(starts))]
    for last in range(n_classes):
        chain_weights = below[last] * block_weights[last]
        for first in range(last):
            run = run_weights[(2 << last) - (1 << first)]
            chain_weights[tie_blocks] += (
                below[first][tie_blocks] * run / factorial(last - first + 1)
            )
        below.append(np.append(0, chain_weights[:-1].cumsum()))
    total_weight = _sum_distinct_products(weights, np.zeros(1, dtype=np.intp))[-1, 0]
    return float(chain_weights.sum() / total_weight)


def _sum_distinct_products(weights: Floats, starts: Ints) -> Floats:
    """Sum the products of weights over distinct subjects of each block, shape (2^M, blocks).

    Row s has the classes whose bits are set in s. The sums follow by inclusion-exclusion from those
    in which one subject represents several classes, so the cost is linear in the subjects.
    """
    n_classes = len(weights)
    single_subject_sums = np.zeros((1 << n_classes, len(starts)))
    if not len(starts):
        return single_subject_sums

    def fill_supersets(subset: int, product: Floats) -> None:
        size = subset.bit_count()
        coefficient = (-1) ** (size - 1) * factorial(size - 1)
        single_subject_sums[subset] = coefficient * np.add.reduceat(product, starts)
        for k in range(subset.bit_length(), n_classes):
            fill_supersets(subset | 1 << k, product * weights[k])

    for k in range(n_classes):
        fill_supersets(1 << k, weights[k])
    sums = np.ones_like(single_subject_sums)
    subsets = np.arange(1 << n_classes)
    for subset in range(1, 1 << n_classes):
        # One subject represents the subset's highest class, and any of its others.
        highest = 1 << (subset.bit_length() - 1)
        others = subsets[:highest][subsets[:highest] & ~subset == 0]
        terms = single_subject_sums[others | highest] * sums[subset ^ highest ^ others]
        sums[subset] = terms.sum(axis=0)
    return sums
