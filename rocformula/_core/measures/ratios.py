"""Likelihood ratios, predictive values and Youden's index from a cut-off's positive rates."""

from functools import partial

import numpy as np

from rocformula._core.inference.intervals import Estimate, compute_difference_margin
from rocformula._core.typing import Floats

_OPTIMISM_FACTOR = 0.5  # calibrated by simulation


def _split_rates(rates: Estimate) -> tuple[Estimate, Estimate]:
    """Return the false and the true positive rates, which are the halves of the last axis."""
    n_cutoffs = rates.estimate.shape[-1] // 2
    return rates[..., :n_cutoffs], rates[..., n_cutoffs:]


def _compute_complement(rate: Estimate) -> Estimate:
    return Estimate(1 - rate.estimate, rate.std_err, 1 - rate.ci_upper, 1 - rate.ci_lower)


def to_correct_rates(rates: Estimate) -> Estimate:
    """Convert one cut-off's false and true positive rates to its specificity and sensitivity."""
    fpr, tpr = _split_rates(rates)
    return Estimate.stack([_compute_complement(fpr)[0], tpr[0]])


def _compute_ratio_lower_limit(
    numerator: Estimate, denominator: Estimate, correlation: Floats
) -> Floats:
    """Solve Fieller's equation, with variances recovered from the limits (Donner and Zou)."""
    lower_margin = numerator.estimate - numerator.ci_lower
    upper_margin = denominator.ci_upper - denominator.estimate
    quadratic = denominator.estimate**2 - upper_margin**2
    linear = numerator.estimate * denominator.estimate - correlation * lower_margin * upper_margin
    constant = numerator.estimate**2 - lower_margin**2
    root = np.sqrt(np.maximum(linear**2 - quadratic * constant, 0))
    return np.where(constant > 0, constant / (linear + root), 0)


def _compute_ratio(numerator: Estimate, denominator: Estimate, correlation: Floats) -> Estimate:
    ratio = numerator.estimate / denominator.estimate
    variance = numerator.std_err**2 + (ratio * denominator.std_err) ** 2
    variance -= 2 * correlation * ratio * numerator.std_err * denominator.std_err
    std_err = np.where(
        denominator.estimate > 0, np.sqrt(np.maximum(variance, 0)) / denominator.estimate, np.inf
    )
    lower = _compute_ratio_lower_limit(numerator, denominator, correlation)
    upper = 1 / _compute_ratio_lower_limit(denominator, numerator, correlation)
    return Estimate(ratio, std_err, lower, upper)


def _compute_posterior_probability(
    ratio: Estimate, prior_odds: Estimate, correlation: Floats | float
) -> Estimate:
    """Apply Bayes' rule. The limits combine those of the two factors on the log scale."""
    odds = ratio.estimate * prior_odds.estimate
    has_finite_log = np.isfinite(np.log(ratio.estimate))

    def combine_errors(first: Floats, second: Floats) -> Floats:
        return np.hypot(first + correlation * second, np.sqrt(1 - correlation**2) * second)

    def compute_odds_limit(ratio_limit: Floats, prior_limit: Floats, sign: int) -> Floats:
        margin = combine_errors(
            np.log(ratio_limit / ratio.estimate), np.log(prior_limit / prior_odds.estimate)
        )
        return np.where(has_finite_log, odds * np.exp(sign * margin), ratio_limit * prior_limit)

    lower_odds = compute_odds_limit(ratio.ci_lower, prior_odds.ci_lower, -1)
    upper_odds = compute_odds_limit(ratio.ci_upper, prior_odds.ci_upper, 1)
    estimate, lower, upper = (1 / (1 + 1 / value) for value in (odds, lower_odds, upper_odds))
    odds_std_err = combine_errors(
        prior_odds.estimate * ratio.std_err, ratio.estimate * prior_odds.std_err
    )
    std_err = np.where(np.isinf(ratio.estimate), 0, (1 - estimate) ** 2 * odds_std_err)
    return Estimate(estimate, std_err, lower, upper)


def compute_cutoff_measures(
    rates: Estimate,
    correlation: Floats,
    prior_odds: Estimate | None,
    prior_correlations: tuple[Floats | float, Floats | float] = (0.0, 0.0),
) -> dict[str, Estimate]:
    """Return sensitivity, specificity and likelihood ratios from estimated `PositiveRates`.

    With the ``prior_odds`` of disease, also return the predictive values.
    ``prior_correlations`` are those of the two likelihood ratios with the odds.
    """
    fpr, tpr = _split_rates(rates)
    specificity = _compute_complement(fpr)
    measures = {"sensitivity": tpr, "specificity": specificity}
    # An empty cell makes a ratio infinite, and two make it undefined.
    with np.errstate(divide="ignore", invalid="ignore"):
        lr_positive = _compute_ratio(tpr, fpr, correlation)
        lr_negative = _compute_ratio(_compute_complement(tpr), specificity, correlation)
        measures |= {"lr_positive": lr_positive, "lr_negative": lr_negative}
        if prior_odds is not None:
            measures["ppv"] = _compute_posterior_probability(
                lr_positive, prior_odds, prior_correlations[0]
            )
            false_omission_rate = _compute_posterior_probability(
                lr_negative, prior_odds, prior_correlations[1]
            )
            measures["npv"] = _compute_complement(false_omission_rate)
    return measures


def compute_youden_index(rates: Estimate, correlation: Floats, sizes: Floats) -> Estimate:
    """Return Youden's index at a cut-off that was selected to maximize it.

    The limits combine those of the two rates (Donner and Zou), minus the optimism of the selection,
    which is of order n^(-2/3) in the classes' effective ``sizes``.
    """
    fpr, tpr = _split_rates(rates)
    combine_margins = partial(compute_difference_margin, correlation=correlation)
    index = tpr.estimate - fpr.estimate
    optimism = _OPTIMISM_FACTOR * (1 - index**2) * (1 / sizes).sum() ** (2 / 3)
    lower_margin = combine_margins(tpr.estimate - tpr.ci_lower, fpr.ci_upper - fpr.estimate)
    upper_margin = combine_margins(tpr.ci_upper - tpr.estimate, fpr.estimate - fpr.ci_lower)
    lower = index - lower_margin - optimism
    # The upper limit allows for less optimism, as with a sharp maximum or a coarse marker.
    upper = index + upper_margin - optimism / 4
    std_err = combine_margins(tpr.std_err, fpr.std_err)
    return Estimate.from_limits(index, std_err, lower.clip(0), upper)
