"""The test of no association: a trend in ranks, with its variance under the null hypothesis.

For two classes this is the Mann-Whitney test with its correction for ties, and for more it is
Cuzick's. A subject's *midrank* is the proportion of all subjects below it, minus 1/2.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import factorial

import numpy as np
from scipy import special

from rocformula._core.design.sample import Sample
from rocformula._core.inference.influence import Influence
from rocformula._core.linalg import compute_row_products, compute_varying_axes
from rocformula._core.rank_kernel.ranking import Ranking
from rocformula._core.typing import Bools, Floats

_MIN_VARIANCE = 1e-20
_MIN_SKEWNESS = 1e-3
_MIN_WITHIN_VARIANCE = 1e-6
_MAX_LEVERAGE = 0.9
# The normal approximation is liberal on so coarse a lattice: it rejects 10% at three a class.
_MAX_EXACT_CLASS_SIZE = 9
_MAX_EXACT_SIZE = 40


@dataclass(frozen=True)
class TrendTest:
    """Statistics, positive if the score increases with the class, and two-sided p-values.

    Both are NaN for a constant score.
    """

    statistic: Floats
    pvalue: Floats

    @classmethod
    def from_moments(
        cls,
        trend: Floats,
        variance: Floats,
        df: Floats | None = None,
        skewness: Floats | None = None,
    ) -> TrendTest:
        """Test ``trend`` against the normal distribution, or Student's if ``df`` is given."""
        z = trend / np.sqrt(np.where(variance > _MIN_VARIANCE, variance, np.nan))
        pvalue = 2 * (special.ndtr(-np.abs(z)) if df is None else special.stdtr(df, -np.abs(z)))
        if skewness is not None and (is_long_tail := np.sign(z) * skewness > _MIN_SKEWNESS).any():
            # A few nonzero values in a small class give one long tail, like a gamma distribution's.
            shape = 4 / skewness[is_long_tail] ** 2
            tail = special.gammaincc(shape, shape + np.abs(z[is_long_tail]) * np.sqrt(shape))
            pvalue[is_long_tail] = np.maximum(pvalue[is_long_tail], tail)
        return cls(z, pvalue)

    def adjust_for_order_search(self, n_classes: int) -> TrendTest:
        """Adjust for a selected order, by the smaller of Bonferroni's and Scheffé's bounds."""
        bonferroni = self.pvalue * factorial(n_classes) / 2
        scheffe = special.chdtrc(n_classes - 1, special.chdtri(1, self.pvalue))
        return TrendTest(self.statistic, np.minimum(bonferroni, scheffe))


def compute_permutation_trend_test(ranking: Ranking) -> TrendTest:
    """Test exchangeable subjects, by their permutation distribution or by its moments."""
    sizes = ranking.sizes
    sums, squares, cubes = ranking.compute_rank_moments()
    n = float(sizes.sum())
    centered_codes = np.arange(len(sizes)) - np.arange(len(sizes)) @ sizes / n
    variance = squares * (sizes @ centered_codes**2) / (n - 1)
    third_moment = cubes * (sizes @ centered_codes**3) * n / ((n - 1) * max(n - 2, 1))
    skewness = third_moment / (variance + _MIN_VARIANCE) ** 1.5
    test = TrendTest.from_moments(centered_codes @ sums, variance, skewness=skewness)
    if len(sizes) > 2 or sizes.min() > _MAX_EXACT_CLASS_SIZE or n > _MAX_EXACT_SIZE:
        return test
    patterns, pattern_codes = np.unique(ranking.tie_patterns, axis=0, return_inverse=True)
    tails = np.array([_compute_exact_tails(pattern, int(sizes.min())) for pattern in patterns])
    pvalue = tails[pattern_codes, np.abs(2 * sums[1]).round().astype(np.intp)]
    return TrendTest(test.statistic, np.where(np.isnan(test.pvalue), np.nan, pvalue))


def _compute_exact_tails(is_block_start: Bools, class_size: int) -> Floats:
    """Return P(|S| ≥ s) by s, where S is twice the centered rank sum of a random class."""
    n = len(is_block_start)
    starts = np.flatnonzero(is_block_start)
    lengths = np.diff(starts, append=n)
    # Row k counts the subsets of k subjects by their doubled rank sum.
    counts = np.zeros((class_size + 1, 2 * n * class_size + 1))
    counts[0, 0] = 1
    for rank in (2 * starts + lengths).repeat(lengths):
        counts[1:, rank:] += counts[:-1, :-rank].copy()
    distances = np.abs(np.arange(counts.shape[1]) - n * class_size)
    tails = np.bincount(distances, counts[-1])[::-1].cumsum()[::-1]
    return tails / tails[0]


def compute_design_trend_test(
    midranks: Floats, sample: Sample, sizes: Floats, covariates: Floats
) -> TrendTest:
    """Test midranks (B, n) under weights and clusters, in classes of these effective ``sizes``.

    The trend is conditional on ``covariates``, so to first order the error of an adjustment for
    them does not affect it. Its variance is that of independent subjects times a design effect.
    """
    normalized_weights = np.empty(len(sample))
    for code, rows in enumerate(sample.class_indices):
        normalized_weights[rows] = sample.compute_normalized_weights(code)
    weights = normalized_weights * sizes[sample.class_codes]
    basis = _compute_orthonormal_basis(covariates, weights)
    code_resid = sample.class_codes - (sample.class_codes * weights) @ basis @ basis.T
    rank_resid = midranks - (midranks * weights) @ basis @ basis.T
    # If the covariates determine the class, its residuals are only rounding error.
    contrast = code_resid * weights * (np.abs(code_resid).max() > 1e-8)
    rank_variance = rank_resid**2 @ weights / max(weights.sum() - basis.shape[1], 1)
    third_moment = rank_resid**2 * rank_resid @ weights / weights.sum() * np.sum(contrast**3)
    variance = rank_variance * (contrast @ contrast)
    design_effect, df = _compute_design_effect(rank_resid, contrast, normalized_weights, sample)
    df = np.minimum(df, sample.unit_weights.compute_cluster_df(range(sample.n_classes)))
    skewness = third_moment / (variance + _MIN_VARIANCE) ** 1.5
    skewness *= np.sqrt(np.maximum(design_effect, 1))
    return TrendTest.from_moments(rank_resid @ contrast, variance * design_effect, df, skewness)


def _compute_orthonormal_basis(covariates: Floats, weights: Floats) -> Floats:
    """Return columns, orthonormal under ``weights``, that span an intercept and ``covariates``."""
    centered = covariates - weights @ covariates / weights.sum()
    axes = compute_varying_axes(centered.T * weights @ centered, 1e-12)
    return np.column_stack([np.full(len(weights), weights.sum() ** -0.5), centered @ axes.T])


def _compute_design_effect(
    midranks: Floats, contrast: Floats, normalized_weights: Floats, sample: Sample
) -> tuple[Floats, Floats]:
    """Return the ratio of the sandwich variance to that of independent subjects, and its df."""
    effects, iid_terms = np.empty_like(midranks), np.empty_like(midranks)
    design = sample.design
    for rows in sample.class_indices:
        class_midranks = midranks[:, rows]
        weights = normalized_weights[rows]
        units = design.unit_codes[rows]
        # The offset makes clusters whose residuals are all 0 count as one subject each.
        resid = class_midranks - (class_midranks @ weights)[:, None]
        resid += 1e-9 * np.sign(contrast[rows])
        leverage = np.bincount(units, weights)
        # A unit of high leverage has a residual with only this fraction of its variance.
        variance_fraction = np.maximum(1 - 2 * leverage[units] + leverage @ leverage, 1e-12)
        # Strata have their own small-sample factor.
        effects[:, rows] = (
            resid * contrast[rows] / np.sqrt(1 if design.strata else variance_fraction)
        )
        scale = contrast[rows] @ contrast[rows] / np.maximum(1 - weights @ weights, 1e-12)
        iid_terms[:, rows] = resid**2 * (weights * scale)
    unit_effects = (
        design.aggregate_influence(effects) if design.strata else design.sum_by_unit(effects)
    )
    sandwich_terms = unit_effects**2
    iid_terms = sample.sum_by_unit(iid_terms)
    sandwich_variance = sandwich_terms.sum(axis=1, keepdims=True) + 1e-300
    iid_variance = iid_terms.sum(axis=1, keepdims=True) + 1e-300
    # Satterthwaite's rule, from each unit's effect on the log of the ratio.
    ratio_effects = sandwich_terms / sandwich_variance - iid_terms / iid_variance
    df = 2 / (compute_row_products(ratio_effects, ratio_effects) + 1e-12)
    return (sandwich_variance / iid_variance)[:, 0], df


def compute_wald_trend_test(
    midranks: Floats, sample: Sample, add_score_error: Callable[[Influence], Influence]
) -> TrendTest:
    """Test midranks (B, n) under estimated weights.

    The variance is Wald's, with the variance within the classes raised to that of all midranks.
    """
    design = sample.design
    sizes = sample.unit_weights.sizes
    proportions = sizes / sizes.sum()
    centered_codes = np.arange(len(sizes)) - np.arange(len(sizes)) @ proportions
    contrast = centered_codes * proportions
    means = sample.compute_class_means(midranks.T)
    squares = sample.compute_class_means(midranks.T**2)
    by_class = {}
    leverage = np.zeros(design.n_sampling_units)
    for code, rows in enumerate(sample.class_indices):
        weights = sample.compute_normalized_weights(code)
        by_class[code] = contrast[code] * (midranks[:, rows] - means[code, :, None]) * weights
        unit_weights = np.bincount(design.sampling_unit_codes[rows], weights, len(leverage))
        leverage = np.maximum(leverage, unit_weights)
    # As in the jackknife, each unit's effect is inflated by its leverage.
    effects = add_score_error(Influence(sample, by_class)).total_effects
    terms = (effects / (1 - leverage.clip(0, _MAX_LEVERAGE))) ** 2
    variance = terms.sum(axis=1)
    within_variance = np.average(squares - means**2, axis=0, weights=contrast * centered_codes)
    # Where no midrank varies within its class, the subjects count as a simple random sample.
    iid_factor = contrast @ centered_codes / sizes.sum()
    factor = (variance + _MIN_WITHIN_VARIANCE * iid_factor) / (
        np.maximum(within_variance, 0) + _MIN_WITHIN_VARIANCE
    )
    satterthwaite_df = 1 / np.sum((terms / (variance[:, None] + 1e-300)) ** 2 + 1e-300, axis=1)
    null_variance = (
        proportions @ squares * (factor + np.sum(contrast**2 * design.unobserved_variance))
    )
    df = np.minimum(satterthwaite_df, sample.unit_weights.compute_cluster_df(range(len(sizes))))
    return TrendTest.from_moments(contrast @ means, null_variance, df)
