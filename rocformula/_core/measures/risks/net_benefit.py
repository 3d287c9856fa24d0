"""The net benefit of treating the subjects whose risk is at least a threshold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self, override

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.intervals import (
    Estimate,
    compute_difference_margin,
    compute_rate_interval,
)
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.risks.sample import Event, RiskSample
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats, Ints

_MAX_BATCH_CELLS = 300_000


def compute_treat_all_benefit(event_rate: float, thresholds: Floats) -> Floats:
    """Return the net benefit of treating every subject."""
    return event_rate - (1 - event_rate) * thresholds / (1 - thresholds)


@dataclass(frozen=True)
class NetBenefit(Comparable):
    """P(true positive) - P(false positive) times the odds of each threshold."""

    event: Event
    thresholds: Floats

    max_difference = np.inf

    @property
    @override
    def n_columns(self) -> int:
        return len(self.thresholds)

    @override
    def select_columns(self, columns: slice) -> Self:
        return replace(self, thresholds=self.thresholds[columns])

    @property
    def _odds(self) -> Floats:
        return self.thresholds / (1 - self.thresholds)

    @property
    def _cutoffs(self) -> Floats:
        """The thresholds, lowered so that a risk that equals one after rounding is positive."""
        return self.thresholds - compute_rounding_noise(self.thresholds)

    def _sum_positive(self, risks: RiskSample, *row_values: Floats) -> list[Floats]:
        """Return each array's sum over the positive rows of each class, shape (M, T)."""
        order = self._cutoffs.argsort()
        n_bins = len(order) + 1
        n_classes = risks.sample.n_classes
        cells: Ints = self._cutoffs[order].searchsorted(risks.risks, "right")
        cells += n_bins * risks.sample.class_codes
        by_cell = (np.bincount(cells, values, n_classes * n_bins) for values in row_values)
        return [
            sums.reshape(n_classes, n_bins)[:, :0:-1].cumsum(axis=1)[:, -1 - order.argsort()]
            for sums in by_cell
        ]

    def _get_class_masks(self, n_classes: int) -> Floats:
        """Return the indicators of the classes with the event, and without it, shape (2, M)."""
        has_event = np.isin(range(n_classes), self.event.classes)
        return np.array([has_event, ~has_event], dtype=float)

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        risks = RiskSample(model.sample, self.event)
        (positive_weights,) = self._sum_positive(risks, risks.weights)
        true_rate, false_rate = self._get_class_masks(model.sample.n_classes) @ positive_weights
        return (true_rate - self._odds * false_rate)[None]

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        risks = RiskSample(model.sample, self.event)
        gains = np.where(risks.outcomes == 1, 1.0, -self._odds[:, None])
        gains *= risks.risks >= self._cutoffs[:, None]
        return (gains @ risks.weights)[None], risks.linearize_means(gains)

    @override
    def compute_continuity_variance(self, model: MarkerModel) -> float:
        """Add half a subject of each outcome whom only this rule treats."""
        risks = RiskSample(model.sample, self.event)
        true_weight, false_weight = _get_unit_weights(risks, risks.effective_row_count)
        return float(true_weight**2 + (self._odds.max() * false_weight) ** 2) / 2

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Combine Wilson's limits of the true and the false positives (Donner and Zou)."""
        risks = RiskSample(model.sample, self.event)
        masks = self._get_class_masks(model.sample.n_classes)
        weights = risks.weights
        positive_weights, positive_squares = self._sum_positive(risks, weights, weights**2)
        if model.sample.design.has_independent_rows and not (
            model.sample.unit_weights.has_dominant_units
        ):
            covariance = _compute_cell_covariance(risks, masks, positive_weights, positive_squares)
        else:
            covariance = self._compute_row_covariance(risks)
        # With a stated prevalence, a proportion is binomial within its classes.
        maxima = np.ones((2, 1))
        if self.event.prevalence is not None:
            maxima = (masks @ self.event.prevalence)[:, None]
        std_errs = np.sqrt(np.maximum([covariance[0, 0], covariance[1, 1]], 0))
        correlation = covariance[0, 1] / np.maximum(std_errs.prod(axis=0), 1e-12)
        rates = masks @ positive_weights
        wilson = compute_rate_interval(
            (rates / maxima).clip(0, 1).round(14),
            std_errs / maxima,
            maxima / _get_unit_weights(risks, risks.effective_size)[:, None],
            z,
        )
        scale = maxima * [np.ones(self.n_columns), self._odds]
        lower_margins = scale * (wilson.estimate - wilson.ci_lower)
        upper_margins = scale * (wilson.ci_upper - wilson.estimate)
        combine_margins = partial(compute_difference_margin, correlation=correlation)
        estimate = rates[0] - self._odds * rates[1]
        return Estimate(
            estimate,
            combine_margins(std_errs[0], self._odds * std_errs[1]),
            estimate - combine_margins(lower_margins[0], upper_margins[1]),
            estimate + combine_margins(upper_margins[0], lower_margins[1]),
        )[None]

    def _compute_row_covariance(self, risks: RiskSample) -> Floats:
        """Return the covariance of the true and false positives under any design, (2, 2, T)."""
        covariance = np.empty((2, 2, self.n_columns))
        for batch in split_batches(self.n_columns, _MAX_BATCH_CELLS // len(risks.risks)):
            is_positive = risks.risks >= self._cutoffs[batch, None]
            true = risks.linearize_means(is_positive * risks.outcomes)
            false = risks.linearize_means(is_positive * (1 - risks.outcomes))
            cross_term = true.compute_correlation(false) * true.std_err * false.std_err
            covariance[..., batch] = [[true.std_err**2, cross_term], [cross_term, false.std_err**2]]
        return covariance


def _get_unit_weights(risks: RiskSample, cohort_size: float) -> Floats:
    """Return the proportion of the population that one unit with, and without, the event has."""
    if risks.event.prevalence is None:
        return np.full(2, 1 / cohort_size)
    has_event = np.isin(range(risks.sample.n_classes), risks.event.classes)
    weights = risks.event.prevalence / risks.sample.unit_weights.sizes
    return np.array([weights[has_event].max(), weights[~has_event].max()])


def _compute_cell_covariance(
    risks: RiskSample, masks: Floats, positive_weights: Floats, positive_squares: Floats
) -> Floats:
    """Return `NetBenefit._compute_row_covariance` for independent rows, in one pass over them.

    A row's effect is its weight times a constant of its class and its test result.
    """
    sample = risks.sample
    if risks.event.prevalence is None:
        means = (masks @ positive_weights)[:, None]
    else:
        means = masks[..., None] * positive_weights / risks.event.prevalence[:, None]
    bessel_factors = list(map(sample.design.get_bessel_factor, sample.class_unit_counts))
    factors = (risks.bessel_ratios**2 * bessel_factors)[:, None]
    class_squares = np.bincount(sample.class_codes, risks.weights**2)[:, None]
    positive_effects = masks[..., None] - means
    positive_part = positive_effects[:, None] * positive_effects * positive_squares
    negative_part = means[:, None] * means * (class_squares - positive_squares)
    return ((positive_part + negative_part) * factors).sum(axis=2)
