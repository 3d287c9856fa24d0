"""The power of each test and the width of each interval, given the true value and class sizes.

``tail_probability`` is the one-sided significance level. Each power is a pair: the probabilities
of rejecting toward a smaller value than the null one, and toward a larger value.
"""

from dataclasses import dataclass, replace
from typing import Protocol, override

import numpy as np
from scipy import special

from rocformula._core.inference.intervals import compute_welch_df, compute_wilson_limit
from rocformula._core.planning.measures import PlannedHUM, PlannedMeasure
from rocformula._core.typing import Floats

_ESTIMATE_GRID = special.ndtr(np.linspace(-6, 4.5, 1051))
_DIFFERENCE_CONTRAST = np.array([1.0, -1.0])
_LOGIT_STEP = 1e-3  # for finite differences
_MAX_OPTIMISM = 0.025


class Study(Protocol):
    """A test of the null hypothesis that a measure equals `null`."""

    @property
    def null(self) -> float:
        """The value under the null hypothesis."""

    def compute_power(self, value: float, sizes: Floats, tail_probability: float) -> Floats:
        """Return the probability of rejecting on each side."""

    def compute_width(self, value: float, sizes: Floats, tail_probability: float) -> float:
        """Return the width of a typical sample's confidence interval."""


@dataclass(frozen=True)
class IntervalStudy:
    """One estimate, whose test rejects when its confidence interval excludes ``null``."""

    measure: PlannedMeasure
    null: float

    def _compute_critical_values(self, sizes: Floats, tail_probability: float) -> Floats:
        """Return the estimates below and above which the test rejects."""
        intervals = self.measure.compute_interval(_ESTIMATE_GRID, sizes, tail_probability)
        lower = np.maximum.accumulate(intervals.ci_lower)
        upper = np.minimum.accumulate(intervals.ci_upper[::-1])[::-1]
        return np.array(
            [np.interp(self.null, limits, _ESTIMATE_GRID, 0, 1) for limits in (upper, lower)]
        )

    def _compute_moments(self, value: float, sizes: Floats) -> tuple[float, float]:
        """Return the mean and the variance of the test statistic."""
        return value, self.measure.compute_variance(value, sizes)

    def compute_power(self, value: float, sizes: Floats, tail_probability: float) -> Floats:
        """Approximate the estimate by a beta distribution, which has its skewness near 0 and 1."""
        low, high = self._compute_critical_values(sizes, tail_probability).clip(0, 1)
        mean, variance = self._compute_moments(value, sizes)
        concentration = max(mean * (1 - mean) / variance - 1, 1e-3)
        a, b = concentration * mean, concentration * (1 - mean)
        return np.array([special.betainc(a, b, low), special.betaincc(a, b, high)])

    def compute_width(self, value: float, sizes: Floats, tail_probability: float) -> float:
        """Return the interval's width at the true value."""
        interval = self.measure.compute_interval(np.array([value]), sizes, tail_probability)
        return (interval.ci_upper - interval.ci_lower).item()


@dataclass(frozen=True)
class RateStudy:
    """The sensitivity or specificity of a fixed cut-off, by Wilson's interval and score test."""

    class_code: int
    null: float

    def compute_power(self, value: float, sizes: Floats, tail_probability: float) -> Floats:
        """Interpolate the binomial tails, which averages the exact power's sawtooth in the size."""
        size = sizes[self.class_code]
        margin = -special.ndtri(tail_probability) * np.sqrt(size * self.null * (1 - self.null))
        critical_counts = size * np.array([1 - self.null, self.null]) + margin
        other_counts = (size - critical_counts).clip(0)
        tails = special.betainc(critical_counts + 0.5, other_counts + 0.5, [1 - value, value])
        return np.where(other_counts > 0, tails, 0)

    def compute_width(self, value: float, sizes: Floats, tail_probability: float) -> float:
        """Return the interval's width at the true value."""
        z = special.ndtri([tail_probability, 1 - tail_probability])
        return float(np.ptp(compute_wilson_limit(value, sizes[self.class_code], z)))


def compute_pair_weights(sizes: Floats) -> Floats:
    """Return the weight in Cuzick's statistic of each class's AUC over each lower one, (M, M)."""
    class_ranks = np.arange(len(sizes))
    weights = np.tril(np.subtract.outer(class_ranks, class_ranks)) * np.outer(sizes, sizes)
    return weights / weights.sum()


def compute_null_variance(sizes: Floats) -> float:
    """Return the variance of Cuzick's weighted mean AUC, for identical classes without ties."""
    class_ranks = np.arange(len(sizes))
    n_rows = sizes.sum()
    sum_of_squares = sizes @ (class_ranks - class_ranks @ sizes / n_rows) ** 2
    total_weight = sizes @ np.abs(np.subtract.outer(class_ranks, class_ranks)) @ sizes / 2
    return float(n_rows * (n_rows + 1) / 12 * sum_of_squares / total_weight**2)


@dataclass(frozen=True)
class MannWhitneyStudy(IntervalStudy):
    """An AUC against the chance level, by the Mann-Whitney test.

    Ties, clusters and weights multiply its null variance by ``null_inflation``.
    """

    null_inflation: float = 1.0

    @override
    def _compute_critical_values(self, sizes: Floats, tail_probability: float) -> Floats:
        std_err = np.sqrt(self.null_inflation * compute_null_variance(sizes))
        df = self.measure.compute_max_df(sizes)
        return 0.5 + special.stdtrit(df, [tail_probability, 1 - tail_probability]) * std_err


@dataclass(frozen=True)
class TrendStudy(MannWhitneyStudy):
    """A HUM against the chance level, by Cuzick's test on a weighted mean of all pairwise AUCs.

    `pilot_estimates` is a pilot's HUM and its AUC of each class over each lower one. Their
    deviation from the normal model applies fully from that HUM onward, and shrinks to zero at the
    chance level.
    """

    measure: PlannedHUM
    pilot_estimates: tuple[float, Floats] | None = None

    def compute_pair_variances(self, value: float, sizes: Floats) -> Floats:
        """Return the first-order variance of each class's AUC over each other class."""
        _, covariances = self.measure.score_model.compute_pairwise_moments(value)
        class_variances = covariances.diagonal(axis1=1, axis2=2) / sizes[:, None]
        return class_variances + class_variances.T

    @override
    def _compute_moments(self, value: float, sizes: Floats) -> tuple[float, float]:
        model = self.measure.score_model
        aucs, covariances = model.compute_pairwise_moments(value)
        weights = compute_pair_weights(sizes)
        signed_weights = weights - weights.T
        variance = np.einsum("gh,ghk,gk,g", signed_weights, covariances, signed_weights, 1 / sizes)
        second_order = aucs * (1 - aucs) - self.compute_pair_variances(value, np.ones_like(sizes))
        variance += np.sum(weights**2 * second_order / np.outer(sizes, sizes))
        if self.pilot_estimates is not None:
            pilot_hum, pilot_aucs = self.pilot_estimates
            expected_aucs, _ = model.compute_pairwise_moments(pilot_hum)
            shrinkage = np.clip((value - self.null) / (pilot_hum - self.null or 1), 0, 1)
            probits, pilot_probits, expected_probits = special.ndtri(
                np.clip([aucs, pilot_aucs, expected_aucs], 1e-4, 1 - 1e-4)
            )
            aucs = special.ndtr(probits + shrinkage * (pilot_probits - expected_probits))
        return np.sum(weights * aucs), max(variance * self.measure.inflation, 1e-30)


@dataclass(frozen=True)
class ObuchowskiStudy(MannWhitneyStudy):
    """An AUC against the chance level, by formulas 2 and 3 of Obuchowski et al. (2004)."""

    @override
    def compute_power(self, value: float, sizes: Floats, tail_probability: float) -> Floats:
        """Use the normal approximation, capped because it overstates the power of small classes."""

        def compute_std_err(auc: float) -> float:
            a_squared = (1.414 * special.ndtri(auc)) ** 2  # rounded as in the source
            class_terms = np.array([a_squared + 8, 5 * a_squared + 8])
            return np.sqrt(0.0099 * np.exp(-a_squared / 2) * (class_terms / sizes).sum())

        effects = np.array([-1, 1]) * (value - self.null)
        margins = effects + special.ndtri(tail_probability) * compute_std_err(self.null)
        max_power = super().compute_power(value, sizes, tail_probability) + _MAX_OPTIMISM
        return np.minimum(special.ndtr(margins / compute_std_err(value)), max_power)


@dataclass(frozen=True)
class DifferenceStudy:
    """One AUC or HUM against another whose value is ``versus``, by DeLong's test.

    ``correlation`` is that of the two normal scores within a class, or None for two independent
    samples of the same sizes. Under the null hypothesis the first exceeds the second by ``margin``.
    """

    first: PlannedHUM
    second: PlannedHUM
    versus: float
    correlation: float | None
    margin: float = 0.0

    @property
    def null(self) -> float:
        """The first measure's value under the null hypothesis."""
        return self.versus + self.margin

    def _compute_covariance(self, value: float, sizes: Floats, is_reported: bool) -> Floats:
        """Return the two estimates' covariance, or if ``is_reported`` DeLong's estimate of it."""
        second_order_factor = 2 if is_reported else 1
        component_stds = np.sqrt(
            [
                [
                    *measure.compute_class_variances(hum, sizes),
                    second_order_factor * measure.compute_second_order_variance(hum, sizes),
                ]
                for measure, hum in ((self.first, value), (self.second, self.versus))
            ]
        )
        correlations = np.zeros(component_stds.shape[1])
        if rho := self.correlation:
            model = self.first.score_model
            correlations[:-1] = model.compute_placement_correlations(value, self.versus, rho)
            # The second-order terms' correlation is approximated by its value at the chance level.
            correlations[-1] = (np.arcsin(rho) - 2 * np.arcsin(rho / 2)) * 6 / np.pi
        first_variance, second_variance = (component_stds**2).sum(axis=1)
        covariance = component_stds.prod(axis=0) @ correlations
        return np.array([[first_variance, covariance], [covariance, second_variance]])

    def compute_std_err(self, value: float, sizes: Floats) -> float:
        """Return the standard error of the difference that a typical sample reports."""
        covariance = self._compute_covariance(value, sizes, is_reported=True)
        variance = _DIFFERENCE_CONTRAST @ covariance @ _DIFFERENCE_CONTRAST
        return float(np.sqrt(np.maximum(variance, 1e-30)))

    def _compute_critical_t(self, value: float, sizes: Floats, tail_probability: float) -> float:
        max_dfs = [measure.compute_max_df(sizes) for measure in (self.first, self.second)]
        if self.correlation is not None:
            return -special.stdtrit(min(max_dfs), tail_probability)
        variances = self._compute_covariance(value, sizes, is_reported=True).diagonal()
        df = compute_welch_df(variances / variances.sum(), np.minimum(max_dfs, sizes.sum() - 1))
        return -special.stdtrit(float(df), tail_probability)

    def compute_power(self, value: float, sizes: Floats, tail_probability: float) -> Floats:
        """Use the delta method, since the standard error depends on the two estimates."""
        std_err = self.compute_std_err(value, sizes)
        critical_t = self._compute_critical_t(value, sizes, tail_probability)
        steps = _LOGIT_STEP * np.array([value * (1 - value), self.versus * (1 - self.versus)])
        perturbed = [
            self.compute_std_err(value + steps[0], sizes),
            replace(self, versus=self.versus + steps[1]).compute_std_err(value, sizes),
        ]
        signs = np.array([-1, 1])
        threshold_gradient = critical_t * (np.array(perturbed) - std_err) / steps
        gradients = np.outer(signs, _DIFFERENCE_CONTRAST) - threshold_gradient
        covariance = self._compute_covariance(value, sizes, is_reported=False)
        variances = np.vecdot(gradients @ covariance, gradients)
        distances = signs * (value - self.null) - critical_t * std_err
        return special.ndtr(distances / np.sqrt(np.maximum(variances, 1e-30)))

    def compute_width(self, value: float, sizes: Floats, tail_probability: float) -> float:
        """Return the width of the Wald interval."""
        critical_t = self._compute_critical_t(value, sizes, tail_probability)
        return 2 * critical_t * self.compute_std_err(value, sizes)
