"""Effective class sizes under unequal weights, and the variance that dominant units conceal."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rocformula._core.design.intraclass import compute_max_intraclass_correlation
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.typing import Floats, Ints

# A variance that is underestimated by less than this fraction is not corrected.
_TOLERATED_BIAS = 0.05
# The rows of a cluster can be more correlated in a tail than in their ranks.
_TAIL_SAFETY_FACTOR = 2
# From here, a normal 95% interval covers 93.5% or more.
_MIN_NORMAL_DF = 19
_MIN_CLUSTER_SIZE = 3
_MAX_RESCALED_LEVERAGE = 0.6
_MIN_RESAMPLED = round(1 / _TOLERATED_BIAS)


@dataclass(frozen=True, eq=False)
class UnitWeights:
    """The weight of each unit within each class: the sum over its observed rows.

    ``markers`` (rows, k) give the intraclass correlation, which is otherwise taken as 1.
    """

    design: StudyDesign
    class_indices: list[Ints]
    markers: Floats | None = None

    @cached_property
    def _observed_rows(self) -> list[Ints]:
        return list(map(self.design.select_observed, self.class_indices))

    @cached_property
    def counts(self) -> list[int]:
        """The number of units in each class."""
        if (clusters := self.design.cluster_codes) is None:
            return list(map(len, self._observed_rows))
        return [int(np.count_nonzero(np.bincount(clusters[rows]))) for rows in self._observed_rows]

    @cached_property
    def _proportions(self) -> Floats:
        """Each unit's proportion of each class's weight, shape (classes, units)."""
        design = self.design
        weights = design.row_weights
        return np.array(
            [
                np.bincount(
                    design.sampling_unit_codes[rows],
                    weights[rows] / weights[rows].sum(),
                    design.n_sampling_units,
                )
                for rows in self._observed_rows
            ]
        )

    @cached_property
    def sizes(self) -> Floats:
        """Kish's effective number of units in each class."""
        weights = self.design.weights
        if (weights is None or not np.ptp(weights)) and not self.has_dominant_units:
            return np.array(self.counts, dtype=float)
        return 1 / np.vecdot(self._proportions, self._proportions)

    @cached_property
    def _correlations(self) -> Floats:
        """The upper limit of the intraclass correlation, shape (k or 1, classes)."""
        clusters = self.design.cluster_codes
        if clusters is None or self.markers is None or not self.markers.size:
            return np.ones((1, len(self.class_indices)))
        return np.column_stack(
            [
                compute_max_intraclass_correlation(self.markers[rows].T, clusters[rows])
                for rows in self._observed_rows
            ]
        )

    @cached_property
    def _sampling_sizes(self) -> Floats:
        """`marker_sizes`, without the `unobserved_proportions`."""
        design = self.design
        if design.cluster_codes is None:
            return self.sizes[None]
        weights = design.row_weights
        class_weights = [weights[rows] for rows in self._observed_rows]
        row_sizes = np.array([part.sum() ** 2 / (part @ part) for part in class_weights])
        gain = np.maximum(1 - self.sizes * design.n_repeats / row_sizes, 0)
        return self.sizes / (1 - (1 - self._correlations) * gain)

    @cached_property
    def marker_sizes(self) -> Floats:
        """The number of independent subjects that each class is worth, shape (k or 1, classes).

        With clusters it is between the effective numbers of units and of rows.
        """
        # An unobserved subject would be ranked at random, so it lowers an area by half its weight.
        return _discount_sizes(self._sampling_sizes, self.design.unobserved_proportions / 2)

    @cached_property
    def rank_sizes(self) -> Floats:
        """The minimum `marker_sizes` of each class."""
        return self.sizes if self.design.is_iid else self.marker_sizes.min(axis=0)

    @cached_property
    def subject_sizes(self) -> Floats:
        """As `rank_sizes`, but for any measure, such as a rate in one tail."""
        design = self.design
        return (
            self.sizes
            if design.is_iid
            else _discount_sizes(self._tail_sizes, design.unobserved_proportions)
        )

    @property
    def _tail_sizes(self) -> Floats:
        return np.maximum(self._sampling_sizes.min(axis=0) / _TAIL_SAFETY_FACTOR, self.sizes)

    def compute_cluster_df(self, classes: Iterable[int]) -> float:
        """Return the df that clusters and strata leave to an estimate from these ``classes``.

        It is infinite for independent subjects. Otherwise it is the minimum of the design's, of
        Welch's over the classes, and of the effective number of units minus 1.
        """
        design = self.design.sampling_design
        if np.isinf(design.max_df) or (design.strata is None and design.n_units == design.n_rows):
            return np.inf
        classes = list(classes)
        sizes = self.sizes[classes]
        variances = 1 / sizes
        welch_df = variances.sum() ** 2 / np.sum(variances**2 / np.maximum(sizes - 1, 1))
        proportions = self._proportions[classes].mean(axis=0)
        unit_df = 1 / float(proportions @ proportions) - 1
        return float(max(min(self.design.max_df, welch_df, round(unit_df, 9)), 1))

    def compute_interval_df(self, classes: Iterable[int]) -> float:
        """As `compute_cluster_df`, but infinite where many unstratified clusters make it moot."""
        df = self.compute_cluster_df(classes)
        if np.isfinite(df) and self._proportions.max() >= _MAX_RESCALED_LEVERAGE:
            df = self.design.max_df  # the leverage terms already make the interval conservative
        return df if df < _MIN_NORMAL_DF or self.design.sampling_design.strata else np.inf

    @cached_property
    def leverage_variance(self) -> Floats:
        """The variance of each class mean that its residuals miss, if a unit's variance is 1.

        A unit of high leverage pulls the mean toward itself, so its residual is too small.
        """
        if self.design.is_iid:
            return np.zeros(len(self.class_indices))
        proportions = self._proportions
        counts = np.array(self.counts)
        variance = np.vecdot(proportions, proportions)
        estimated = variance + variance**2 - 2 * np.vecdot(proportions**2, proportions)
        estimated *= counts / np.maximum(counts - 1, 1)
        return np.maximum((1 - _TOLERATED_BIAS) * variance - estimated, 0)

    @cached_property
    def has_dominant_units(self) -> bool:
        """Whether the residuals miss some variance."""
        return bool(self._missed_variance.any())

    @property
    def has_biased_resamples(self) -> bool:
        """Whether units dominate, or are so few that the bootstrap's factor (n - 1)/n matters."""
        design = self.design.sampling_design
        is_clustered = design.strata is None and np.isfinite(design.max_df)
        return self.has_dominant_units or bool(is_clustered and min(self.counts) < _MIN_RESAMPLED)

    @cached_property
    def _missed_variance(self) -> Floats:
        return self.leverage_variance + self.design.unobserved_variance

    @property
    def missed_rate_variance(self) -> Floats:
        """The variance of each class mean that its residuals miss, if a row's variance is 1."""
        if not self.has_dominant_units:
            return self._missed_variance
        unit_variance = self.sizes / self._tail_sizes
        return self.leverage_variance * unit_variance + self.design.unobserved_variance

    def compute_leverage_terms(self, effects: Floats) -> Floats:
        """Return terms whose cross-products are the covariance that ``effects`` (k, units) miss.

        The unweighted variance over a class's units replaces the residuals of the dominant ones.
        Small clusters would overstate it, so a cluster's own residual is used if it is informative.
        """
        terms = [effects[:, :0]]
        design = self.design.sampling_design
        has_large_clusters = design.n_rows / design.n_repeats > _MIN_CLUSTER_SIZE * design.n_units
        is_rescaled = has_large_clusters & (self._proportions.max(axis=1) < _MAX_RESCALED_LEVERAGE)
        if classes := np.flatnonzero(self.leverage_variance * is_rescaled).tolist():
            inflation = np.max([*map(self._compute_residual_inflation, classes)], axis=0)
            terms.append(effects * np.sqrt(inflation))
        missed_variance = self.leverage_variance * ~is_rescaled + self.design.unobserved_variance
        for code in np.flatnonzero(missed_variance).tolist():
            (units,) = self._proportions[code].nonzero()
            unweighted = effects[:, units] / self._proportions[:, units].max(axis=0)
            unweighted -= unweighted.mean(axis=1, keepdims=True)
            variance = missed_variance[code] * self._compute_size_ratios(code, units)
            # The estimates of a batch are flattened with the markers on their last axis.
            variance = np.resize(variance, len(effects))[:, None]
            terms.append(unweighted * np.sqrt(variance / max(len(units) - 1, 1)))
        return np.hstack(terms)

    def _compute_residual_inflation(self, code: int) -> Floats:
        """Return the proportion to add to each unit's squared residual, beyond Bessel's factor."""
        proportions = self._proportions[code]
        variance = proportions @ proportions
        retained = (1 - 2 * proportions + variance) * self.counts[code] / (self.counts[code] - 1)
        missed = np.maximum(1 / retained - 1, 0)
        return missed * self.leverage_variance[code] / (proportions**2 @ (retained * missed))

    def _compute_size_ratios(self, code: int, units: Ints) -> Floats:
        """Return the variance of a dominant cluster's mean over that of an average cluster's."""
        row_units = self.design.sampling_unit_codes[self._observed_rows[code]]
        inverse_sizes = self.design.n_repeats / np.bincount(row_units)[units]
        dominant_inverse = np.average(inverse_sizes, weights=self._proportions[code, units] ** 3)
        correlations = self._correlations[:, code]
        return (correlations + (1 - correlations) * dominant_inverse) / (
            correlations + (1 - correlations) * inverse_sizes.mean()
        )


def _discount_sizes(sizes: Floats, proportions: Floats | float) -> Floats:
    """Return sizes whose reciprocals are those of ``sizes`` plus the unobserved ``proportions``."""
    return sizes / (1 + sizes * proportions)
