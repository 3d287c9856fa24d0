"""Average precision, the area under the precision-recall curve."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, override

import numpy as np

from rocformula._core.design.study_design import take_rows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.inference.influence import Influence, VarianceComponents
from rocformula._core.inference.intervals import Estimate
from rocformula._core.inference.model import MarkerModel, get_effective_sizes
from rocformula._core.measures.auc import Probability, compute_pair_gradient
from rocformula._core.measures.class_pair import ClassPair
from rocformula._core.typing import Floats, Ints


class _Precision(NamedTuple):
    """At each case atom as the cut-off: the precision, and the two classes' positive rates."""

    value: Floats
    fpr: Floats
    tpr: Floats


@dataclass(frozen=True)
class AveragePrecision(Probability):
    """The mean, over the cases, of the precision with that case's marker as the cut-off.

    ``prior_odds`` of disease have shape (m, 1). If they are fitted, ``prior_effects`` has each
    unit's effect on their logs, shape (m, units).
    """

    prior_odds: Estimate
    prior_effects: Floats | None = None

    @override
    def select_rows(self, rows: slice | Ints) -> Self:
        return replace(
            self,
            at=self.at[rows],
            prior_odds=self.prior_odds[rows],
            prior_effects=take_rows(self.prior_effects, rows),
        )

    def _compute_precision(self, controls: Conditional, cases: Conditional) -> _Precision:
        fpr = cases.map_atoms(controls.sf)[1]
        tpr = np.maximum(cases.map_atoms(cases.sf)[1], 1e-100)
        true_positives = self.prior_odds.estimate * tpr
        return _Precision(true_positives / (true_positives + fpr), fpr, tpr)

    def _compute_area(self, controls: Conditional, cases: Conditional) -> Floats:
        return cases.compute_mean(self._compute_precision(controls, cases).value).clip(0, 1)

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return self._compute_area(*ClassPair.from_model(model, self.at))

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        controls, cases = pair = ClassPair.from_model(model, self.at)
        precision, _, tpr = self._compute_precision(controls, cases)
        masses = np.broadcast_to(cases.mass, precision.shape)
        # An atom is positive at every cut-off that does not exceed it.
        tpr_slopes = masses * precision * (1 - precision) / tpr
        fpr_slopes = -masses * precision**2 / (self.prior_odds.estimate * tpr)
        case_gradient = precision + _sum_up_to(tpr_slopes, cases, cases)
        control_gradient = _sum_up_to(fpr_slopes, cases, controls)
        gradient = compute_pair_gradient(model, pair, self._compute_area)
        mass_gradients = [(controls, control_gradient), (cases, case_gradient)]
        influence = model.compute_influence(mass_gradients, gradient)
        if self.prior_effects is not None:
            effects = cases.compute_mean(precision * (1 - precision)) * self.prior_effects
            if influence.unit_effects is not None:
                effects += influence.unit_effects
            influence = replace(influence, unit_effects=effects)
        return cases.compute_mean(precision).clip(0, 1), influence

    @override
    def compute_resampled_interval(
        self, model: MarkerModel, replicates: Floats, z: Floats
    ) -> Estimate:
        """Add the variance of the prior odds, which the replicates hold fixed."""
        controls, cases = ClassPair.from_model(model, self.at)
        precision = self._compute_precision(controls, cases).value
        slope = cases.compute_mean(precision * (1 - precision)) / self.prior_odds.estimate
        variance = replicates.var(axis=0, ddof=1)
        ratio = 1 + (slope * self.prior_odds.std_err) ** 2 / np.maximum(variance, 1e-20)
        return super().compute_resampled_interval(model, replicates * np.sqrt(ratio), z)

    @override
    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        controls, cases = ClassPair.from_model(model, self.at)
        interval = super().compute_logit_interval(model, components, z)
        if controls.is_continuous:
            return interval
        # If a control outweighs a case, as in case-control data, the cases above every control
        # bias the estimate upward. The lower limit then allows for up to half a control above all.
        odds = self.prior_odds.estimate
        _, fpr, tpr = self._compute_precision(controls, cases)
        n_controls, n_cases = get_effective_sizes(model)
        unobserved_fpr = np.maximum(1 / n_controls - odds / n_cases, 0) / 2
        lowered = cases.compute_mean(odds * tpr / (odds * tpr + fpr + unobserved_fpr))
        lowered_interval = super().compute_logit_interval(
            model, replace(components, values=lowered), z
        )
        return interval.span_intervals(lowered_interval)


def _sum_up_to(terms: Floats, cases: Conditional, marker: Conditional) -> Floats:
    """Sum ``terms`` (m, K) over the case atoms that do not exceed each atom of ``marker``."""
    masses = np.broadcast_to(cases.mass, terms.shape)
    tail_masses = np.cumulative_sum(masses[:, ::-1], axis=1, include_initial=True)
    tail_sums = np.cumulative_sum(terms[:, ::-1], axis=1, include_initial=True)
    mass_above = marker.map_atoms(cases.sf)[0]
    mass_above = np.broadcast_to(mass_above, (len(terms), mass_above.shape[1]))
    return tail_sums[:, -1:] - np.array(list(map(np.interp, mass_above, tail_masses, tail_sums)))
