"""The bootstrap of a score's cut-offs, and the pairs of cut-offs that rule out and rule in."""

from typing import NamedTuple

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap, BootstrapOptions, drop_failures
from rocformula._core.design.sample import Sample
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.rank_kernel.ranking import Ranking, Ties
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.rank_kernel.youden import compute_candidate_cutoffs, find_youden_cutoffs
from rocformula._core.typing import Floats

_REPLICATES_PER_TASK = 250


class GrayZone(NamedTuple):
    """Scores up to ``rule_out`` count as negative, and those above ``rule_in`` as positive.

    ``grey`` is the proportion in between. The field names are the columns of a public table.
    """

    rule_out: float
    rule_in: float
    sensitivity: float
    specificity: float
    grey: float


def bootstrap_cutoffs(sample: Sample, ties: Ties, options: BootstrapOptions) -> Floats:
    """Return the Youden cut-offs of resamples, shape (B, M - 1), clipped to the scores' range."""

    def find_cutoffs(resample: Sample) -> Floats:
        cutoffs = find_youden_cutoffs(RankStatistics(resample, ties).ranking)
        return cutoffs.clip(sample.marker.min(), sample.marker.max())

    bootstrap = Bootstrap.from_sample(sample, options)
    n_cutoffs = sample.n_classes - 1
    return drop_failures(
        bootstrap.map_resamples(find_cutoffs, sample, n_cutoffs, _REPLICATES_PER_TASK)
    )


def find_gray_zone(
    held_out: Sample, sizes: Floats, boundary: int, sensitivity: float, specificity: float
) -> GrayZone:
    """Return the narrowest zone that meets both targets, for the classes above ``boundary``.

    ``sizes`` counts the subjects of each class. If one cut-off meets both targets, the zone is
    empty, and lies midway among the cut-offs that do.
    """
    scores = held_out.marker
    binary_codes = (held_out.class_codes > boundary).astype(np.intp)
    ranking = Ranking(
        scores, binary_codes, np.bincount(binary_codes), "fair", weights=held_out.weights
    )
    values, masses = ranking.compute_tie_blocks()
    cutoffs = compute_candidate_cutoffs(values)
    specificities, false_negative_rates = np.cumulative_sum(masses, axis=1, include_initial=True)
    sensitivities = 1 - false_negative_rates
    # A cut-off that misclassifies k of n subjects has error rate (k + 1/2) / (n + 1) on new ones.
    targets = np.array([specificity, sensitivity])
    counts = np.array([sizes[: boundary + 1].sum(), sizes[boundary + 1 :].sum()])
    corrected_targets = np.minimum(targets + np.maximum(targets - 0.5, 0) / counts, 1)
    min_specificity, min_sensitivity = corrected_targets - PROPORTION_NOISE
    low = np.flatnonzero(sensitivities >= min_sensitivity)[-1]
    high = np.argmax(specificities >= min_specificity)
    if low >= high:
        low = high = (low + high + 1) // 2
    is_in_zone = (scores > cutoffs[low]) & (scores <= cutoffs[high])
    proportion = np.average(is_in_zone, weights=held_out.weights)
    return GrayZone(
        cutoffs[low], cutoffs[high], sensitivities[low], specificities[high], proportion
    )
