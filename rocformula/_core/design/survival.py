"""The outcome of a cohort that is followed over time: an event by a horizon, under censoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, override

import numpy as np
from scipy import special

from rocformula._core.design.censoring_hazard import (
    CensoringHazard,
    CoxModel,
    KaplanMeier,
    RiskSets,
)
from rocformula._core.design.outcome import UNKNOWN_CLASS, Outcome
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.ranks import find_tie_starts, sort_with_order
from rocformula._core.typing import Floats, Ints

#: The codes of `CensoredOutcome.causes`.
CENSORED, EVENT, COMPETING_EVENT = range(3)
#: The default model has at most one covariate for this many censored subjects.
CENSORED_PER_COVARIATE = 10


def classify_at_horizon(times: Floats, causes: Ints, horizon: float) -> Ints:
    """Return 1 for an event by ``horizon``, `UNKNOWN_CLASS` for a censoring by then, or else 0."""
    return np.array([UNKNOWN_CLASS, 1, 0])[causes] * (times <= horizon)


@dataclass(frozen=True, eq=False)
class CensoredOutcome(Outcome):
    """Cumulative cases and dynamic controls, weighted by their inverse probability of censoring.

    Attributes
    ----------
    times, causes : ndarray, shape (n,)
        When each subject's follow-up ended, and why.
    exog, ranked_exog : ndarray, shape (n, q) and (n, r)
        The covariates of the censoring model. The second enter as their normal scores.
    is_default_model : bool
        If not, the model is that of R's ``coxph`` for the user's formula.
    adds_marker : bool
        Whether the sample's marker, which was not known when this was read, joins `ranked_exog`.
    keywords : dict
        The arguments with which another cohort's outcome is read in the same way.
    """

    times: Floats
    causes: Ints
    horizon: float
    exog: Floats
    ranked_exog: Floats
    is_default_model: bool
    adds_marker: bool
    keywords: Mapping[str, Any]

    needs_model = True
    row_fields = ("class_codes", "times", "causes", "exog", "ranked_exog")
    unknown_label = "censored"

    @property
    @override
    def uses_marker(self) -> bool:
        return self.adds_marker

    @property
    @override
    def cohort_keywords(self) -> Mapping[str, Any]:
        return self.keywords

    @override
    def fit(self, design: StudyDesign, marker: Floats, covariates: Floats) -> CensoringFit:
        weights = design.row_weights
        ranked = [*self.ranked_exog.T, *(marker.T if self.adds_marker else ())]
        n_covariates = len(ranked) + self.exog.shape[1]
        n_censored = np.count_nonzero(self.class_codes == UNKNOWN_CLASS) / design.n_repeats
        if self.is_default_model or not n_censored:
            n_covariates = min(n_covariates, int(n_censored / CENSORED_PER_COVARIATE))
        if not n_covariates:
            return CensoringFit(self, weights, self.fit_kaplan_meier(weights), 0)

        is_censored = self.causes == CENSORED
        if self.is_default_model:
            # Later censoring, such as that at the end of the study, would dilute the coefficients.
            risk_sets = RiskSets.from_times(self.times, is_censored, self.horizon)
        else:
            risk_sets = RiskSets.from_times(self.times, is_censored, np.inf, keeps_tied_events=True)
        normal_scores = (compute_normal_scores(values, weights) for values in ranked)
        exog = np.column_stack([*normal_scores, self.exog])
        null_model = CoxModel.create_null(risk_sets, weights, self.horizon, exog)
        columns = np.arange(n_covariates)
        if n_covariates < exog.shape[1]:
            columns = np.argsort(-np.abs(null_model.score))[:n_covariates]
        return CensoringFit(self, weights, null_model.fit(columns), n_covariates)

    def fit_kaplan_meier(self, weights: Floats) -> KaplanMeier:
        """Estimate the censoring distribution up to the horizon, without covariates."""
        risk_sets = RiskSets.from_times(self.times, self.causes == CENSORED, self.horizon)
        return KaplanMeier(risk_sets, weights)


def compute_normal_scores(values: Floats, weights: Floats) -> Floats:
    """Return the normal quantile of each value's weighted midrank; 0 for a missing value."""
    rows = np.flatnonzero(~np.isnan(values))
    order, sorted_values = sort_with_order(values[rows])
    rows = rows[order]
    starts = find_tie_starts(sorted_values)
    masses = np.add.reduceat(weights[rows], starts)
    levels = (masses.cumsum() - masses / 2) / masses.sum()
    scores = np.zeros(len(values))
    scores[rows] = special.ndtri(levels.clip(max=1 - 1e-15)).repeat(
        np.diff(starts, append=len(rows))
    )
    return scores


@dataclass(frozen=True, eq=False)
class CensoringFit:
    """An `OutcomeFit` in which a subject of known class has its sampling weight over G."""

    outcome: CensoredOutcome
    sampling_weights: Floats
    hazard: CensoringHazard
    n_covariates: int

    @property
    def observed_only(self) -> Self:
        """As in `OutcomeFit`."""
        return self

    @cached_property
    def censoring_weights(self) -> Floats:
        """1 / G, or 0 for a subject who was censored by the horizon."""
        is_known = self.outcome.class_codes != UNKNOWN_CLASS
        return np.exp(self.hazard.cumulative_hazard * is_known) * is_known

    @cached_property
    def class_weights(self) -> Floats:
        """As in `OutcomeFit`."""
        return self.outcome.class_indicators * (self.censoring_weights * self.sampling_weights)

    def propagate_influence(self, gradient: Floats) -> Floats:
        """As in `OutcomeFit`."""
        effects = np.einsum("gkn,gn->kn", gradient, self.class_weights)
        return effects + self.hazard.compute_row_effects(effects)
