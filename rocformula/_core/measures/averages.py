"""Covariate-specific measures averaged over the cases' covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import override

import numpy as np
from scipy import special

from rocformula._core.batches import split_batches
from rocformula._core.design.units import compute_canonical_order
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.intervals import Estimate
from rocformula._core.inference.model import MarkerModel, get_conditionals, get_effective_sizes
from rocformula._core.measures.auc import AUC
from rocformula._core.measures.sensitivity import Sensitivity
from rocformula._core.measures.volumes import HUM
from rocformula._core.typing import Floats

_MAX_TOTAL_CELLS = 5_000_000
_CELLS_PER_BATCH = 1_000_000
_MIN_STRATA = 50


class _CaseAverage:
    """The mean of a measure over the cases: all subjects outside the ``reference`` position.

    The cases are stratified by their covariates, and each stratum is evaluated at its median row.
    A small sample has a stratum for each case. ``measure.at`` has every row of the sample.
    """

    def __init__(self, model: MarkerModel, measure: Comparable, reference: int = 0) -> None:
        self._model = model
        self._measure = measure
        self._case_classes = [
            code for position, code in enumerate(model.classes) if position != reference
        ]
        sample = model.sample
        cases = np.concatenate([sample.class_indices[code] for code in self._case_classes])
        n_cases = len(cases)
        weights = sample.design.row_weights[cases]
        self._case_weights = weights / weights.sum()
        rows = measure.at[cases if sample.source_rows is None else sample.source_rows[cases]]
        accuracy = approximate_accuracy(get_conditionals(model, rows))
        order = compute_canonical_order(accuracy, *rows.columns.T)
        max_strata = max(_MAX_TOTAL_CELLS // (len(sample) * measure.n_columns), _MIN_STRATA)
        n_strata = min(n_cases, max_strata)
        self._stratum_codes = order.argsort() * n_strata // n_cases
        self._stratum_weights = np.bincount(self._stratum_codes, self._case_weights, n_strata)
        self._stratum_rows = rows[order[(2 * np.arange(n_strata) + 1) * n_cases // (2 * n_strata)]]

    def compute_value(self) -> Floats:
        values = replace(self._measure, at=self._stratum_rows).compute_value(self._model)
        return self._stratum_weights[None] @ values

    def linearize(self) -> tuple[Floats, Influence]:
        sample = self._model.sample
        measure = replace(self._measure, at=self._stratum_rows)
        values, total = linearize_weighted_sum(measure, self._model, self._stratum_weights)
        mean = self._stratum_weights @ values
        case_effects = (values - mean)[self._stratum_codes].T * self._case_weights
        edges = np.cumsum([len(sample.class_indices[code]) for code in self._case_classes])
        for code, effects in zip(self._case_classes, np.split(case_effects, edges[:-1], axis=1)):
            total = total.add_class_effects(code, effects)
        return mean[None], total


def linearize_weighted_sum(
    measure: Comparable, model: MarkerModel, weights: Floats
) -> tuple[Floats, Influence]:
    """Return the measure at each row, and the error of its sum over the rows with ``weights``."""
    n_columns = measure.n_columns
    batch_values = []
    total = None
    for batch in split_batches(len(weights), _CELLS_PER_BATCH // (len(model.sample) * n_columns)):
        value, influence = measure.select_rows(batch).linearize(model)
        batch_values.append(value)
        term = influence.combine_estimates(np.kron(weights[batch], np.eye(n_columns)).astype(float))
        total = term if total is None else total + term
    assert total is not None
    return np.concatenate(batch_values), total


def approximate_accuracy(markers: Sequence[Conditional]) -> Floats:
    """Return a fast proxy for the AUC or the HUM, from each median's rank in adjacent classes."""
    medians = [marker.isf(np.full(1, 0.5)) for marker in markers]
    product = np.ones((1, 1))
    for (low, high), (low_median, high_median) in zip(pairwise(markers), pairwise(medians)):
        product = product * (1 - low.sf(high_median)[0] + high.sf(low_median)[0])
    return product[:, 0].round(9)


@dataclass(frozen=True)
class AverageAUC(AUC):
    """The mean over the cases of the covariate-specific area."""

    is_averaged = True

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return _CaseAverage(model, AUC(self.at, self.fpr_range)).compute_value()

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        return _CaseAverage(model, AUC(self.at, self.fpr_range)).linearize()


@dataclass(frozen=True)
class AverageSensitivity(Sensitivity):
    """The mean over the cases of the covariate-specific curve."""

    is_averaged = True

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return _CaseAverage(model, Sensitivity(self.at, self.fpr)).compute_value().clip(0, 1)

    @override
    def linearize_interior(self, model: MarkerModel) -> tuple[Floats, Influence]:
        return _CaseAverage(model, Sensitivity(self.at, self.fpr)).linearize()

    @override
    def compute_interior_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        estimate, influence = self.linearize_interior(model)
        interval = influence.compute_components(estimate.clip(0, 1)).compute_interval(
            special.ndtr(-z), get_effective_sizes(model)[1], is_rare=self.fpr < 0.5
        )
        return replace(interval, std_err=interval.std_err * ((self.fpr > 0) & (self.fpr < 1)))


@dataclass(frozen=True)
class AverageHUM(HUM):
    """The mean HUM over the subjects outside the class at position ``reference``."""

    reference: int

    is_averaged = True

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return _CaseAverage(model, HUM(self.at), self.reference).compute_value()

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        return _CaseAverage(model, HUM(self.at), self.reference).linearize()
