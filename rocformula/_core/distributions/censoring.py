"""Detection limits: finding them, and the error distribution of a marker that they censor."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rocformula._core.design.sample import NO_LIMITS
from rocformula._core.distributions.errors import EmpiricalDistribution
from rocformula._core.typing import Bools, Floats, Ints

_MIN_LIMIT_PROPORTION = 0.05
_MIN_LIMIT_ROWS = 5
_MIN_LIMIT_COUNT_RATIO = 2
_MIN_DISTINCT_POOLED = 4
_MIN_DISTINCT_BY_CLASS = 10
# Unresolved mass is located this many sample ranges beyond the extreme value.
_UNRESOLVED_OFFSET = 100


def find_detection_limits(
    marker: Floats, class_indices: Sequence[Ints] = ()
) -> tuple[float, float]:
    """Return the marker's minimum and maximum where they are point masses, else -inf and inf.

    A point mass has at least 5% of the rows, at least five, and more than twice as many as any
    interior value. The pooled rows are checked if there are at least four distinct values, and each
    class if there are ten; on a shorter scale, frequent extremes do not indicate censoring.
    """
    extremes = np.array([marker.min(), marker.max()])
    is_limit = np.zeros(2, dtype=bool)
    max_extreme_count = (marker == extremes[:, None]).sum(axis=1).max()
    min_class_size = min(map(len, class_indices), default=len(marker))
    if max_extreme_count >= max(_MIN_LIMIT_ROWS, _MIN_LIMIT_PROPORTION * min_class_size):
        values, value_codes = np.unique(marker, return_inverse=True)
        subsets = []
        if len(values) >= _MIN_DISTINCT_POOLED:
            subsets.append(value_codes)
        if len(values) >= _MIN_DISTINCT_BY_CLASS:
            subsets += [value_codes[rows] for rows in class_indices]
        for codes in subsets:
            counts = np.bincount(codes, minlength=len(values))
            extreme_counts = counts[[0, -1]]
            is_frequent = extreme_counts >= max(_MIN_LIMIT_ROWS, _MIN_LIMIT_PROPORTION * len(codes))
            is_limit |= is_frequent & (extreme_counts > _MIN_LIMIT_COUNT_RATIO * counts[1:-1].max())
    lower, upper = np.where(is_limit, extremes, NO_LIMITS).tolist()
    return lower, upper


class _ProductLimit:
    """The Kaplan-Meier estimate over ``n_values`` ordered values, with left truncation.

    A row is at risk from index ``entry`` to ``exit``, inclusive, and ``is_event`` marks the rows
    that are observed at their exit. The last value receives the remaining mass.
    """

    def __init__(
        self, entry: Ints, exit: Ints, is_event: Bools, weights: Floats, n_values: int
    ) -> None:
        self._weights = weights * (entry <= exit)
        self._entry = np.clip(entry, 0, n_values - 1)
        self._exit = np.clip(exit, 0, n_values - 1)
        self._is_event = is_event
        entries = np.bincount(self._entry, self._weights, n_values)
        exits = np.bincount(self._exit, self._weights, n_values)
        at_risk = np.cumsum(entries - exits) + exits
        self._at_risk = np.where(at_risk > 1e-9 * weights.min(), at_risk, np.inf)
        events = np.bincount(self._exit, self._weights * is_event, n_values)
        self._hazard = np.minimum(events / self._at_risk, 1)
        self._hazard[-1] = 1
        self._survival = np.concatenate([[1], np.cumprod(1 - self._hazard)])
        self.mass = self._survival[:-1] * self._hazard

    def compute_influence(self, function: Floats) -> Floats:
        """Return each row's influence on the means of ``function``, shape (m, rows)."""
        weighted = function * self.mass
        tail_sums = np.cumsum(weighted[:, ::-1], axis=1)[:, ::-1] - weighted
        survival = self._survival[1:]
        tail_means = np.where(survival > 1e-12, tail_sums / np.maximum(survival, 1e-12), function)
        event_effects = self._survival[:-1] * (function - tail_means) / self._at_risk
        increments = event_effects * self._hazard
        compensator = np.cumsum(increments, axis=1)
        exposure = compensator[:, self._exit] - (compensator - increments)[:, self._entry]
        return (event_effects[:, self._exit] * self._is_event - exposure) * self._weights


class CensoredDistribution(EmpiricalDistribution):
    """The distribution of residuals that are each censored at their ``lower`` and ``upper`` bound.

    The probability on each side of a pivot is estimated from the rows whose side is always
    observable. A product-limit estimate runs outward from the pivot in each direction, so with one
    limit this is the Kaplan-Meier estimate.
    """

    def __init__(
        self, resid: Floats, weights: Floats | None, noise: float, lower: Floats, upper: Floats
    ) -> None:
        super().__init__(resid, weights, noise)
        is_left, is_right = resid <= lower, resid >= upper
        self._resid = resid
        self._is_left_censored, self._is_right_censored = is_left, is_right
        n_values = len(self.values)
        row_weights = self.normalized_weights
        atom_indices = self.atom_indices
        # The indices of the first and the last value at which each row would be uncensored.
        first = np.where(
            is_left, atom_indices + 1, self.values.searchsorted(lower + noise, "right")
        )
        last = np.where(is_right, atom_indices, self.values.searchsorted(upper - noise)) - 1
        entries = np.bincount(first, row_weights, n_values + 2)
        exits = np.bincount(last + 2, row_weights, n_values + 2)
        informative_weight = np.cumsum(entries - exits)[1:n_values]
        pivot = 1 + int(np.argmax(informative_weight > informative_weight.max() - 1e-9))

        is_informative = (first <= pivot) & (pivot <= last + 1)
        self._pivot = pivot
        self._is_above_pivot = np.where(is_left, False, is_right | (atom_indices >= pivot))
        self._pivot_weights = row_weights * is_informative / (row_weights @ is_informative)
        self._upper_probability = float(self._pivot_weights @ self._is_above_pivot)
        is_uncensored = ~(is_left | is_right)
        self._upper_tail = _ProductLimit(
            entry=np.maximum(first - pivot, 0),
            exit=atom_indices - is_right - pivot,
            is_event=is_uncensored,
            weights=row_weights,
            n_values=n_values - pivot,
        )
        self._lower_tail = _ProductLimit(
            entry=np.maximum(pivot - 1 - last, 0),
            exit=pivot - 1 - atom_indices - is_left,
            is_event=is_uncensored,
            weights=row_weights,
            n_values=pivot,
        )
        lower_mass = (1 - self._upper_probability) * self._lower_tail.mass[::-1]
        upper_mass = self._upper_probability * self._upper_tail.mass
        self._set_cdf(np.cumsum(np.r_[0, lower_mass, upper_mass]))

        self._extremes = self.values[[0, -1]]
        is_unresolved = np.array(
            [is_left[atom_indices == 0].any(), is_right[atom_indices == n_values - 1].any()]
        )
        is_unresolved &= self.mass[[0, -1]] < 1
        self.resolved_levels = self.mass[0] * is_unresolved[0], 1 - self.mass[-1] * is_unresolved[1]
        # The offset keeps unresolved mass beyond the detection limit at every covariate value.
        self.values[[0, -1]] += (
            is_unresolved * [-1, 1] * _UNRESOLVED_OFFSET * np.ptp(self._extremes)
        )

    def _compute_knots(self) -> tuple[Floats, Floats]:
        knots, levels = super()._compute_knots()
        low, high = self.resolved_levels
        if low > 0:
            knots = np.r_[knots[:2], self._extremes[0], knots[2:]]
            levels = np.r_[0, low * (1 - 1e-9), low, levels[2:]]
        if high < 1:
            knots = np.r_[knots[:-2], self._extremes[1], knots[-2:]]
            levels = np.r_[levels[:-2], high, high + (1 - high) * 1e-9, 1]
        return knots, levels

    def compute_rank_intervals(self) -> tuple[Floats, Floats]:
        low, high = super().compute_rank_intervals()
        return np.where(self._is_left_censored, 0, low), np.where(self._is_right_censored, 1, high)

    @cached_property
    def location_scale_scores(self) -> tuple[Floats, Floats]:
        """The derivatives of each row's log-likelihood in the location and the log scale."""
        step = 2 * self.robust_std * self.size**-0.2
        no_noise = np.zeros(1)
        left_sf, sf, right_sf = (
            self.smoothed.sf(self._resid + offset, no_noise)[0] for offset in (-step, 0, step)
        )
        left_mass, right_mass = np.maximum(left_sf - sf, 1e-12), np.maximum(sf - right_sf, 1e-12)
        density = (left_mass + right_mass) / (2 * step)
        location_scores = np.select(
            [self._is_left_censored, self._is_right_censored],
            [-density / np.maximum(1 - sf, left_mass), density / np.maximum(sf, right_mass)],
            (left_mass - right_mass) / (step**2 * density),
        )
        is_uncensored = ~(self._is_left_censored | self._is_right_censored)
        return location_scores, location_scores * self._resid - is_uncensored

    def compute_influence(self, function: Floats) -> Floats:
        above, below = function[:, self._pivot :], function[:, self._pivot - 1 :: -1]
        mean_difference = above @ self._upper_tail.mass - below @ self._lower_tail.mass
        pivot_influence = self._pivot_weights * (self._is_above_pivot - self._upper_probability)
        return (
            np.outer(mean_difference, pivot_influence)
            + self._upper_probability * self._upper_tail.compute_influence(above)
            + (1 - self._upper_probability) * self._lower_tail.compute_influence(below)
        )
