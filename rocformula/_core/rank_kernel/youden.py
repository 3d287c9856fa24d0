"""The ordered cut-offs with the largest total gain, for any number of classes."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.rank_kernel.ranking import Ranking
from rocformula._core.typing import Bools, Floats, Ints


def find_last_true(mask: Bools) -> Ints:
    """Return the index of the last true entry along the last axis, with that axis retained."""
    return mask.shape[-1] - 1 - mask[..., ::-1].argmax(axis=-1, keepdims=True)


def find_best_cutoffs(gains: Sequence[Floats]) -> list[Ints]:
    """Return the nondecreasing indices that maximize the sum of each cut-off's gains (..., U).

    Among equally good indices it returns the highest, which is the most specific.
    """
    # totals[k][u]: the best gain from cut-offs 0 to k, when cut-off k is candidate u.
    totals = list(accumulate(gains, lambda total, gain: np.maximum.accumulate(total, -1) + gain))
    indices: list[Ints] = []
    for total in reversed(totals):
        if indices:
            total = np.where(np.arange(total.shape[-1]) <= indices[-1], total, -np.inf)
        is_optimal = total >= total.max(axis=-1, keepdims=True) - PROPORTION_NOISE
        indices.append(find_last_true(is_optimal))
    return indices[::-1]


def compute_candidate_cutoffs(values: Floats) -> Floats:
    """Return the midpoints of sorted ``values``, between -inf and inf."""
    return np.r_[-np.inf, values[:-1] / 2 + values[1:] / 2, np.inf]


def find_youden_cutoffs(ranking: Ranking) -> Floats:
    """Return the M - 1 ordered cut-offs that maximize the sum of correct classification rates.

    Each lies midway between two observed scores, or is infinite if it is optimal never to predict
    the first or the last class.
    """
    values, gains = _compute_gains(ranking)
    return compute_candidate_cutoffs(values)[np.concatenate(find_best_cutoffs(list(gains)))]


def has_tied_cutoffs(ranking: Ranking) -> bool:
    """Return whether cut-offs that classify differently have the same, maximal Youden index."""
    _, gains = _compute_gains(ranking)
    highest = np.concatenate(find_best_cutoffs(list(gains)))
    mirrored = np.concatenate(find_best_cutoffs(list(gains[::-1, ::-1])))
    return not np.array_equal(highest, gains.shape[1] - 1 - mirrored[::-1])


def _compute_gains(ranking: Ranking) -> tuple[Floats, Floats]:
    """Return the U distinct scores, and each cut-off's gain at each of the U + 1 candidates."""
    values, masses = ranking.compute_tie_blocks()
    cumulative = np.zeros((len(masses), len(values) + 1))
    np.cumsum(masses, axis=1, out=cumulative[:, 1:])
    return values, cumulative[:-1] - cumulative[1:]


def classify_scores(scores: Floats, cutoffs: Floats) -> Ints:
    """Return the class of each score: the number of cut-offs that it exceeds."""
    return np.searchsorted(cutoffs, scores)


def tabulate_classes(
    class_codes: Ints, predicted: Ints, n_classes: int, weights: Floats | None = None
) -> Ints | Floats:
    """Count subjects, or sum their weights, by true class (rows) and predicted class (columns)."""
    cells = np.bincount(class_codes * n_classes + predicted, weights, n_classes**2)
    return cells.reshape(n_classes, n_classes)
