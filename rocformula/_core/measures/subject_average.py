"""The mean over subjects of a measure, or of a change in it, at modified covariate values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple, override

import numpy as np

from rocformula._core.design.sample import Sample
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.influence import Influence, VarianceComponents
from rocformula._core.inference.intervals import Estimate, compute_wald_interval
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.auc import Probability
from rocformula._core.measures.averages import linearize_weighted_sum
from rocformula._core.measures.quadrature import compute_many_values
from rocformula._core.typing import Floats, Ints


class Stencil(NamedTuple):
    """A linear combination of measures for each of m representative subjects.

    Attributes
    ----------
    terms : sequence of (measure, coefficients)
        Each measure has m rows, and its coefficients have shape (m,).
    codes : ndarray of int
        The representative of each row of the sample, or -1 if the row is not averaged over.
    """

    terms: Sequence[tuple[Comparable, Floats]]
    codes: Ints

    def compute_values(self, model: MarkerModel) -> Floats:
        """Return each representative's combination, shape (m, T)."""
        products = (
            coefficients[:, None] * compute_many_values(measure, model)
            for measure, coefficients in self.terms
        )
        return reduce(add, products)

    def compute_weights(self, sample: Sample) -> Floats:
        """Return each representative's proportion of the sample, which may be a resample."""
        codes = self.codes if sample.source_rows is None else self.codes[sample.source_rows]
        totals = np.bincount(codes + 1, sample.weights, len(self.terms[0][1]) + 1)[1:]
        return totals / totals.sum()


@dataclass(frozen=True)
class SubjectAverage(Probability):
    """The weighted mean of a probability over the subjects. ``at`` is a placeholder.

    An influence costs a pass over the sample for each row, and needs less precision than an
    estimate. So it comes from ``error_stencil``, which has fewer representatives, as do the
    values in bootstrap resamples, of which only the variance is used.
    """

    stencil: Stencil
    error_stencil: Stencil

    is_averaged = True

    @property
    def _measure(self) -> Comparable:
        return self.stencil.terms[0][0]

    @property
    @override
    def n_columns(self) -> int:
        return self._measure.n_columns

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        stencil = self.stencil if model.sample.source_rows is None else self.error_stencil
        return stencil.compute_weights(model.sample)[None] @ stencil.compute_values(model)

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        """Add the sampling error of the subjects' covariates to that of the model."""
        sample = model.sample
        weights = self.error_stencil.compute_weights(sample)
        influences = (
            linearize_weighted_sum(measure, model, weights * coefficients)[1]
            for measure, coefficients in self.error_stencil.terms
        )
        influence = reduce(add, influences)
        values = self.stencil.compute_values(model)
        codes = self.stencil.codes
        if len(values) > 1:
            row_weights = (codes >= 0) * sample.design.row_weights
            row_weights /= row_weights.sum()
            for code, rows in enumerate(sample.class_indices):
                if (class_weights := row_weights[rows]).any():
                    class_values = values[codes[rows]]
                    deviations = class_values - np.average(class_values, 0, class_weights)
                    influence = influence.add_class_effects(code, deviations.T * class_weights)
        return self.stencil.compute_weights(sample)[None] @ values, influence

    @override
    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        assert isinstance(self._measure, Probability)
        return self._measure.compute_logit_interval(model, components, z)


@dataclass(frozen=True)
class AverageChange(SubjectAverage):
    """The weighted mean of a difference, or of a slope, with Wald's interval."""

    @override
    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        return compute_wald_interval(components.values, components.std_err, z)
