"""Kaplan-Meier and Cox models of the censoring time, with their exact derivatives in the weights.

Every sum over a risk set is a cumulative sum, so a fit takes one sort and linear memory.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from rocformula._core.design.study_design import sum_by_code
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.ranks import find_tie_starts, sort_with_order
from rocformula._core.typing import Bools, Floats, Ints

# This is negligible in a regular fit, and gives a monotone likelihood a finite optimum.
_RIDGE = 1e-6
_MAX_STEPS = 50
_MAX_STEP_HALVINGS = 40


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The K distinct censoring times, and the rows that are at risk at each.

    Attributes
    ----------
    times : ndarray, shape (K,)
    prior_counts : ndarray, shape (n,)
        How many of the times are strictly before each row's own.
    risk_counts : ndarray, shape (n,)
        At how many of the times each row is at risk.
    censored_rows, time_indices : ndarray, shape (d,)
        The censored rows by ascending time, and the index of each one's time.
    """

    times: Floats
    prior_counts: Ints
    risk_counts: Ints
    censored_rows: Ints
    time_indices: Ints

    @classmethod
    def from_times(
        cls, times: Floats, is_censored: Bools, end_time: float, keeps_tied_events: bool = False
    ) -> Self:
        """Use the censoring times up to ``end_time``.

        An event precedes a censoring at the same time, unless ``keeps_tied_events`` at risk.
        """
        rows = np.flatnonzero(times <= end_time)
        order, sorted_times = sort_with_order(times[rows])
        rows = rows[order]
        starts = find_tie_starts(sorted_times)
        blocks = np.zeros(len(rows), dtype=np.intp)
        blocks[starts[1:]] = 1
        blocks = blocks.cumsum()
        positions = np.flatnonzero(is_censored[rows])
        has_censoring = np.zeros(len(starts), dtype=bool)
        has_censoring[blocks[positions]] = True
        counts = np.cumulative_sum(has_censoring, include_initial=True)
        prior_counts = np.full(len(times), counts[-1])
        prior_counts[rows] = counts[blocks]
        censored_rows = rows[positions]
        risk_counts = prior_counts.copy()
        risk_counts[rows[has_censoring[blocks]] if keeps_tied_events else censored_rows] += 1
        censoring_times = sorted_times[starts.compress(has_censoring)]
        time_indices = counts[blocks[positions]]
        return cls(censoring_times, prior_counts, risk_counts, censored_rows, time_indices)

    def sum_by_time(self, terms: Floats) -> Floats:
        """Sum the censored rows' ``terms`` (k, d) at each time, shape (k, K)."""
        return sum_by_code(terms, self.time_indices, len(self.times))

    def sum_beyond(self, terms: Floats, counts: Ints) -> Floats:
        """At each time, sum the ``terms`` (k, n) of the rows whose ``counts`` include that time."""
        return sum_by_code(terms, counts, len(self.times) + 1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    @cached_property
    def tie_counts(self) -> Ints:
        """For each censored row, the number of rows that are censored at its time."""
        return np.bincount(self.time_indices)[self.time_indices]

    @cached_property
    def _efron_fractions(self) -> Floats:
        """0, 1/c, ..., (c - 1)/c for the c rows that are censored at one time."""
        indices = self.time_indices
        return (np.arange(len(indices)) - indices.searchsorted(indices)) / self.tie_counts

    def sum_at_risk(self, terms: Floats) -> Floats:
        """Sum ``terms`` (k, n) over Efron's risk set of each censored row, shape (k, d)."""
        at_risk = self.sum_beyond(terms, self.risk_counts).take(self.time_indices, axis=1)
        tied = self.sum_by_time(terms.take(self.censored_rows, axis=1))
        return at_risk - self._efron_fractions * tied.take(self.time_indices, axis=1)

    def accumulate(self, terms: Floats) -> Floats:
        """Apply the transpose of `sum_at_risk` to ``terms`` (k, d), shape (k, n)."""
        totals = sum_first(self.sum_by_time(terms), self.risk_counts)
        excess = self.sum_by_time(terms * self._efron_fractions)
        totals[:, self.censored_rows] -= excess.take(self.time_indices, axis=1)
        return totals


def sum_first(terms: Floats, counts: Ints) -> Floats:
    """Return the sums of the first ``counts`` of ``terms``, along the last axis."""
    return np.cumulative_sum(terms, axis=-1, include_initial=True).take(counts, axis=-1)


class CensoringHazard(Protocol):
    """G, each row's probability of being uncensored just before its time, or at the horizon."""

    @property
    def cumulative_hazard(self) -> Floats:
        """-log G, shape (n,)."""

    def compute_row_effects(self, gradient: Floats) -> Floats:
        """Turn a ``gradient`` (k, n) in `cumulative_hazard` into one in the rows' log weights."""


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """A `CensoringHazard` with no covariate. Some row must outlast the ``risk_sets``' times."""

    risk_sets: RiskSets
    weights: Floats

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        """At each time, the weight that is censored and the weight that remains."""
        sets = self.risk_sets
        censored = sets.sum_by_time(self.weights[None, sets.censored_rows])[0]
        return censored, sets.sum_beyond(self.weights[None], sets.prior_counts)[0]

    @cached_property
    def cumulative_hazard(self) -> Floats:
        """As in `CensoringHazard`."""
        censored, remaining = self._totals
        return sum_first(np.log1p(censored / remaining), self.risk_sets.prior_counts)

    def compute_row_effects(self, gradient: Floats) -> Floats:
        """As in `CensoringHazard`."""
        sets = self.risk_sets
        censored, remaining = self._totals
        by_censored = sets.sum_beyond(gradient, sets.prior_counts) / (censored + remaining)
        effects = sum_first(by_censored * (-censored / remaining), sets.prior_counts)
        effects[:, sets.censored_rows] += by_censored.take(sets.time_indices, axis=1)
        effects *= self.weights
        return effects


@dataclass(frozen=True, eq=False)
class CoxModel:
    """A `CensoringHazard` by Efron's partial likelihood and baseline hazard, as in R's ``coxph``.

    Attributes
    ----------
    weights : ndarray, shape (n,)
        Their mean is 1.
    design : ndarray, shape (p, n)
        Standardized covariates.
    """

    risk_sets: RiskSets
    weights: Floats
    horizon: float
    design: Floats
    coefficients: Floats

    @classmethod
    def create_null(
        cls, risk_sets: RiskSets, weights: Floats, horizon: float, exog: Floats
    ) -> Self:
        """Return the model of ``exog`` (n, p) with all coefficients 0."""
        weights = weights / weights.mean()
        design = (exog - exog[0]).T.copy()  # so that a constant column becomes exactly 0
        design -= (design @ weights / len(weights))[:, None]
        scale = np.sqrt(design**2 @ weights / len(weights))
        design /= np.where(scale > 0, scale, 1)[:, None]
        return cls(risk_sets, weights, horizon, design, np.zeros(len(design)))

    def fit(self, columns: Ints) -> CoxModel:
        """Maximize the partial likelihood of these ``columns`` of `design`, by Newton's method."""
        design = self.design[columns]
        covariance = design * self.weights @ design.T / len(self.weights)
        design = compute_varying_axes(covariance, 1e-12) @ design

        def build_model(coefficients: Floats) -> CoxModel:
            return CoxModel(self.risk_sets, self.weights, self.horizon, design, coefficients)

        model = build_model(np.zeros(len(design)))
        for _ in range(_MAX_STEPS):
            step = np.linalg.solve(model.information, model.score)
            if step @ model.score < 1e-11 * (1 + abs(model.log_likelihood)):
                return build_model(model.coefficients + step)
            for _ in range(_MAX_STEP_HALVINGS):
                trial = build_model(model.coefficients + step)
                if model.log_likelihood <= trial.log_likelihood < np.inf:
                    break
                step /= 2
            else:
                break
            model = trial
        return model

    @cached_property
    def _log_risks(self) -> Floats:
        predictor = self.coefficients @ self.design
        return predictor - predictor.max()

    @cached_property
    def _weighted_risks(self) -> Floats:
        return self.weights * np.exp(self._log_risks)

    @cached_property
    def _denominators(self) -> Floats:
        return self.risk_sets.sum_at_risk(self._weighted_risks[None])[0]

    @cached_property
    def _censored_weights(self) -> Floats:
        return self.weights[self.risk_sets.censored_rows]

    def _average_ties(self, terms: Floats) -> Floats:
        sets = self.risk_sets
        return sets.sum_by_time(terms).take(sets.time_indices, axis=1) / sets.tie_counts

    @cached_property
    def _tie_weights(self) -> Floats:
        """The mean weight of the rows that are censored at the same time."""
        return self._average_ties(self._censored_weights[None])[0]

    @cached_property
    def _increments(self) -> Floats:
        """Each censored row's term of the baseline hazard."""
        return self._tie_weights / self._denominators

    @cached_property
    def log_likelihood(self) -> float:
        """The penalized log partial likelihood; infinite if a risk set's total underflows."""
        if self._denominators.min() < 1e-140:
            return np.inf
        return float(
            self._censored_weights @ self._log_risks[self.risk_sets.censored_rows]
            - self._tie_weights @ np.log(self._denominators)
            - _RIDGE / 2 * self.coefficients @ self.coefficients
        )

    @cached_property
    def _expected_counts(self) -> Floats:
        return self._weighted_risks * self.risk_sets.accumulate(self._increments[None])[0]

    @cached_property
    def _risk_set_means(self) -> Floats:
        return self.risk_sets.sum_at_risk(self.design * self._weighted_risks) / self._denominators

    @cached_property
    def score(self) -> Floats:
        """The gradient of `log_likelihood`."""
        observed = self.design[:, self.risk_sets.censored_rows] @ self._censored_weights
        return observed - self.design @ self._expected_counts - _RIDGE * self.coefficients

    @cached_property
    def information(self) -> Floats:
        """Minus the Hessian of `log_likelihood`."""
        means = self._risk_set_means
        second_moments = self.design * self._expected_counts @ self.design.T
        return second_moments - means * self._tie_weights @ means.T + _RIDGE * np.eye(len(means))

    @cached_property
    def coefficient_influence(self) -> Floats:
        """Each row's effect on the coefficients, shape (p, n)."""
        rows = self.risk_sets.censored_rows
        means = self._risk_set_means
        residuals = self.risk_sets.accumulate(means * self._increments) * self._weighted_risks
        residuals -= self.design * self._expected_counts
        deviations = self.design[:, rows] - self._average_ties(means)
        residuals[:, rows] += self._censored_weights * deviations
        return np.linalg.inv(self.information) @ residuals

    @cached_property
    def _horizon_counts(self) -> Ints:
        """How many of the censoring times enter each row's G."""
        sets = self.risk_sets
        return np.minimum(sets.prior_counts, sets.times.searchsorted(self.horizon, "right"))

    @cached_property
    def cumulative_hazard(self) -> Floats:
        """As in `CensoringHazard`."""
        baseline = self.risk_sets.sum_by_time(self._increments[None])[0]
        return np.exp(self._log_risks) * sum_first(baseline, self._horizon_counts)

    def compute_row_effects(self, gradient: Floats) -> Floats:
        """As in `CensoringHazard`."""
        sets = self.risk_sets
        by_baseline = sets.sum_beyond(gradient * np.exp(self._log_risks), self._horizon_counts)
        by_increment = by_baseline.take(sets.time_indices, axis=1) / self._denominators
        effects = sets.accumulate(by_increment * self._increments) * -self._weighted_risks
        # A coefficient changes each row's own risk, and its term in every denominator.
        by_coefficient = (gradient * self.cumulative_hazard + effects) @ self.design.T
        effects[:, sets.censored_rows] += self._censored_weights * self._average_ties(by_increment)
        effects += by_coefficient @ self.coefficient_influence
        return effects
