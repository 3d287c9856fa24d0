"""Markers as z-scores against a reference class of the same sample, with the error of that fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rocformula._core.design.expansion import expand_sample, get_subjects
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import take_rows
from rocformula._core.distributions.normal import (
    NORMAL_IQR,
    compute_interval_quantiles,
    compute_normal_density,
)
from rocformula._core.inference.influence import Influence
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.models.reference.steps import compute_tie_fractions
from rocformula._core.ranks import sort_with_order
from rocformula._core.typing import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class AdjustedScores:
    """A `ScoreError`: the markers of ``source`` given its covariates.

    ``known_adjustment`` replaces the fit. With ``is_batched``, results have an axis for markers.
    """

    source: Sample
    reference: int
    known_adjustment: Adjustment | None = None
    is_batched: bool = False

    @cached_property
    def _observed(self) -> Sample:
        """The rows that the model is fitted to: imputed classes can have negative weights."""
        subjects = get_subjects(self.source)
        if len(self._reference_rows) == len(self.source.class_indices[self.reference]):
            return self.source
        return expand_sample(subjects, observed_only=True)

    @cached_property
    def _reference_rows(self) -> Ints:
        return self.source.design.select_observed(self.source.class_indices[self.reference])

    @cached_property
    def _reference_weights(self) -> Floats | None:
        return take_rows(self._observed.weights, self._observed.class_indices[self.reference])

    @cached_property
    def adjustment(self) -> Adjustment:
        """The model of each marker in the reference class."""
        source, rows = self.source, self._reference_rows
        if self.known_adjustment is not None:
            return self.known_adjustment
        return Adjustment.fit(source.values[rows], source.exog[rows], self._reference_weights)

    @cached_property
    def sample(self) -> Sample:
        """The rows with z-scores for their markers. Ties are spread over their intervals."""
        source = self.source
        scores = self.adjustment.apply(source.values, source.exog)
        if (is_tied := self.adjustment.is_tied).any():
            low, high = self._intervals
            scores[:, is_tied] = compute_interval_quantiles(low, high, self._fractions)
        return replace(source, values=scores)

    @cached_property
    def _intervals(self) -> Floats:
        return self.adjustment.compute_tied_intervals(self.source.values, self.source.exog)

    @cached_property
    def _fractions(self) -> Floats:
        source, adjustment = self.source, self.adjustment
        locations = adjustment.build_design(source.exog) @ adjustment.location
        weights = source.design.row_weights
        is_tied = adjustment.is_tied
        return compute_tie_fractions(
            source.values[:, is_tied], locations[:, is_tied], source.class_codes, weights
        )

    @property
    def is_tied(self) -> Bools:
        """As in `ScoreError`."""
        return self.adjustment.is_tied

    def _average_ties(self, by_row: Floats, class_code: int) -> Floats:
        """Average a function of one class's scores over each interval that a tie stands for."""
        rows = self.source.class_indices[class_code]
        averages = by_row.reshape(-1, self.source.values.shape[1], len(rows)).copy()
        for index, marker in enumerate(self.adjustment.is_tied.nonzero()[0]):
            order, scores = sort_with_order(self.sample.values[rows, marker])
            low, high = self._intervals[:, rows, index]
            start, stop = scores.searchsorted(low), scores.searchsorted(high, "right")
            sums = np.cumulative_sum(averages[:, marker, order], axis=1, include_initial=True)
            averages[:, marker] = (sums[:, stop] - sums[:, start]) / (stop - start)
        return averages.reshape(by_row.shape)

    def _average_effects(self, influence: Influence) -> Influence:
        """Remove from the effects what depends on where in its interval a tie was put."""
        by_class = {}
        for code, effects in influence.by_class.items():
            weights = self.source.compute_normalized_weights(code)
            averages = self._average_ties(effects / weights, code)
            by_class[code] = (averages - (averages @ weights)[:, None]) * weights
        return replace(influence, by_class=by_class)

    @cached_property
    def _location_slopes(self) -> Floats:
        """How far a shift of the location moves each score (p, n); less for a wide interval."""
        slopes = np.ones(self.source.values.shape)
        is_tied = self.adjustment.is_tied
        low, high = compute_normal_density(self._intervals)
        density = compute_normal_density(self.sample.values[:, is_tied])
        slopes[:, is_tied] = (low + self._fractions * (high - low) + 1e-300) / (density + 1e-300)
        return slopes.T

    @cached_property
    def step(self) -> Floats:
        """As in `ScoreError`."""
        scores = self.sample.values.T if self.is_batched else self.sample.marker
        reference_scores = scores.take(self._reference_rows, axis=-1)
        iqr = np.ptp(np.quantile(reference_scores, [0.25, 0.75], axis=-1, keepdims=True), axis=0)
        scale = np.where(iqr > 1e-6, iqr / NORMAL_IQR, 1)
        return np.sqrt(2) * scale * self.source.unit_weights.sizes.min() ** (-1 / 3)

    def add_score_gradient(self, influence: Influence, gradient: Floats) -> Influence:
        """As in `ScoreError`."""
        source, observed = self.source, self._observed
        if self.adjustment.is_tied.any():
            influence = self._average_effects(influence)
            gradient = gradient * self._location_slopes
        effects = np.vstack(
            [
                self.adjustment.compute_influence(
                    source.values,
                    source.exog,
                    self._reference_weights,
                    self._reference_rows,
                    np.atleast_2d(slopes).T,
                ).T
                for slopes in gradient
            ]
        )
        if observed is source:
            return influence.add_class_effects(self.reference, effects)
        rows = observed.class_indices[self.reference]
        return replace(influence, unit_effects=observed.design.aggregate_influence(effects, rows))

    def add_error(self, influence: Influence) -> Influence:
        """As in `ScoreError`.

        A row's effect over its weight is a function of its score, whose slope is the gradient.
        """
        sample = self.sample
        scores, steps = sample.values.T, np.reshape(self.step, -1)
        n_estimates = len(next(iter(influence.by_class.values()))) // len(scores)
        gradient = np.zeros((n_estimates, *scores.shape))
        for code, effects in influence.by_class.items():
            rows, weights = sample.class_indices[code], sample.compute_normalized_weights(code)
            function = (effects / weights).reshape(n_estimates, len(scores), -1)
            for marker, (values, step) in enumerate(zip(scores[:, rows], steps)):
                order = values.argsort()
                above, below = (
                    order.take(values[order].searchsorted(values + shift), mode="clip")
                    for shift in (step, -step)
                )
                change = function[:, marker, above] - function[:, marker, below]
                gradient[:, marker, rows] = change * weights / (2 * step)
        # Measuring each shift against the reference class's mean makes the gradient sum to 0.
        weights = sample.compute_normalized_weights(self.reference)
        rows = sample.class_indices[self.reference]
        gradient[..., rows] -= gradient.sum(axis=-1, keepdims=True) * weights
        return self.add_score_gradient(influence, gradient)
