"""Cut-offs for a target specificity, and the accuracy of any cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self, override

import numpy as np
from scipy import special

from rocformula._core.distributions.conditional import (
    NO_GRADIENT,
    Conditional,
    compute_tail_indicator,
)
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.distributions.normal import compute_probit_slope
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.curve_intervals import (
    compute_binomial_level,
    compute_level_window,
    widen_boundary_limits,
)
from rocformula._core.inference.discordance import SubjectSteps
from rocformula._core.inference.engine import Measure
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.intervals import Estimate, compute_rate_interval
from rocformula._core.inference.model import MarkerModel, TailTerm, get_effective_sizes
from rocformula._core.measures.class_pair import ClassPair
from rocformula._core.typing import Floats, Ints


def compute_cutoff_above(markers: Sequence[Conditional], value: Floats) -> Floats:
    """Return a point between ``value`` and the next atom, so rounding cannot change a class."""
    controls, *_, cases = markers
    next_value = reduce(np.minimum, (marker.find_next_above(value) for marker in markers))
    upper_limit = cases.detection_limits[1]
    next_value = np.minimum(next_value, np.where(value < upper_limit, upper_limit, np.inf))
    noise = controls.compute_tolerance(value) + cases.compute_tolerance(np.zeros(1))
    nearby_value = value + np.maximum(controls.robust_std / 500, 4 * noise)
    if controls.has_parametric_support or cases.has_parametric_support:
        # Which atom is next depends on the covariates, so the cut-off would not be smooth in them.
        next_value = np.minimum(next_value, nearby_value)
    return (value + np.where(np.isfinite(next_value), next_value, nearby_value)) / 2


def _shift_probit(rate: Floats, shift: Floats) -> Floats:
    """Add ``shift`` to a rate, on the probit scale."""
    probit = special.ndtri(rate)
    return special.ndtr(probit + shift * compute_probit_slope(probit))


@dataclass(frozen=True)
class Cutoff(Measure):
    """The lowest cut-off whose false positive rate is at most ``fpr``."""

    fpr: Floats

    is_dense = False

    @property
    @override
    def n_columns(self) -> int:
        return len(self.fpr)

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        pair = ClassPair.from_model(model, self.at)
        return compute_cutoff_above(pair, pair.controls.isf(self.fpr + 2 * PROPORTION_NOISE))

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Use order statistics of the controls; beyond their range, a limit is infinite."""
        estimate = self.compute_value(model)
        controls = model.get_conditional(0, self.at)
        if controls.is_discrete:
            return self._compute_discrete_interval(model, controls, estimate, z)
        smoothed = controls.smoothed
        n_controls = get_effective_sizes(model)[0]
        fpr = np.clip(self.fpr, 0.5 / n_controls, 1 - 0.5 / n_controls)
        low, high = compute_level_window(fpr, n_controls)
        sparsity = (smoothed.isf(low) - smoothed.isf(high)) / (high - low)
        term = TailTerm(controls, sparsity, fpr, fpr * (1 - fpr))
        error = model.compute_tail_error([term], controls.compute_support_gradient(estimate))
        shift_controls = smoothed.perturb(error.parameter_shift)

        def compute_limit(z: Floats) -> Floats:
            level = compute_binomial_level(self.fpr, error.sizes[0], -z * error.tail_shifts[0])
            if controls.is_interpolated:  # the rate's error is then a model's, and not a count's
                shift = -z * error.tail_shifts[0] / np.sqrt(error.sizes[0])
                level = _shift_probit(fpr, shift * np.sqrt(fpr * (1 - fpr)))
            level = np.where((self.fpr * n_controls < 1) & (z > 0), 0, level)
            value = shift_controls(z).isf(level)
            return np.where(level <= 0, np.inf, np.where(level >= 1, -np.inf, value))

        return Estimate.from_limits(estimate, error.std_err, compute_limit(-z), compute_limit(z))

    def _compute_discrete_interval(
        self, model: MarkerModel, controls: Conditional, estimate: Floats, z: Floats
    ) -> Estimate:
        """Shift the rate on the probit scale, and extend the upper limit to the next atom."""
        fpr = self.fpr.clip(0.5 / len(model.sample), 1 - 0.5 / len(model.sample))
        term = TailTerm(controls, 1.0, fpr, fpr * (1 - fpr))
        error = model.compute_tail_error([term], NO_GRADIENT)

        def compute_quantile(z: Floats | float) -> Floats:
            return controls.isf(_shift_probit(fpr, z * error.std_err))

        std_err = (np.maximum(compute_quantile(-2), estimate) - compute_quantile(2)) / 4
        upper = controls.find_next_above(compute_quantile(-z))
        return Estimate.from_limits(estimate, std_err, compute_quantile(z), upper)


@dataclass(frozen=True)
class PositiveRates(Measure):
    """The false positive rates at the cut-offs, then the true positive rates, shape (m, 2 T).

    ``cutoff`` has shape (m, T). With `is_inclusive`, a marker that equals it is positive.
    """

    cutoff: Floats
    is_inclusive: bool = True

    is_dense = False

    @property
    @override
    def n_columns(self) -> int:
        return 2 * self.cutoff.shape[1]

    @override
    def select_rows(self, rows: slice | Ints) -> Self:
        return replace(self, at=self.at[rows], cutoff=self.cutoff[rows])

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        pair = ClassPair.from_model(model, self.at)
        return np.hstack([marker.sf(self.cutoff)[self.is_inclusive] for marker in pair])

    def compute_gradient(self, marker: Conditional, class_size: float) -> Floats:
        """Return the gradient of one class's rates in the model's parameters."""
        step = 1.2 * class_size**-0.2 * marker.robust_std
        return marker.compute_sf_gradient(self.cutoff, step, self.is_inclusive)

    def _compute_std_errs(self, model: MarkerModel) -> tuple[Floats, Floats, Floats]:
        """Return the standard errors of the two rates and of their sum."""
        pair = ClassPair.from_model(model, self.at)
        terms, gradients = [], []
        for marker, class_size in zip(pair, get_effective_sizes(model), strict=True):
            rate = marker.sf(self.cutoff)[self.is_inclusive]
            terms.append(TailTerm(marker, 1.0, rate, rate * (1 - rate)))
            gradients.append(self.compute_gradient(marker, class_size))
        case_only_terms = [terms[0]._replace(slope=0.0), terms[1]]
        return (
            model.compute_tail_error(terms[:1], gradients[0]).std_err,
            model.compute_tail_error(case_only_terms, gradients[1]).std_err,
            model.compute_tail_error(terms, gradients[0] + gradients[1]).std_err,
        )

    def compute_correlation(self, model: MarkerModel) -> Floats:
        """Return the correlation between the two rates at each cut-off, shape (m, T)."""
        fpr_std_err, tpr_std_err, sum_std_err = self._compute_std_errs(model)
        cross_term = sum_std_err**2 - fpr_std_err**2 - tpr_std_err**2
        return np.clip(cross_term / np.maximum(2 * fpr_std_err * tpr_std_err, 1e-12), -1, 1)

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Return Wilson's intervals, for the sample size that the standard error implies."""
        std_err = np.hstack(self._compute_std_errs(model)[:2])
        sizes = self._get_column_sizes(model)
        return compute_rate_interval(self.compute_value(model), std_err, sizes, z)

    @override
    def compute_resampled_interval(
        self, model: MarkerModel, replicates: Floats, z: Floats
    ) -> Estimate:
        interval = super().compute_resampled_interval(model, replicates, z)
        lower, upper = widen_boundary_limits(interval, self._get_column_sizes(model), z)
        return Estimate.from_limits(interval.estimate, interval.std_err, lower, upper)

    @override
    def compute_interval_df(self, model: MarkerModel) -> Floats:
        class_df = [model.sample.unit_weights.compute_interval_df([code]) for code in model.classes]
        return np.repeat(class_df, self.cutoff.shape[1])

    def _get_column_sizes(self, model: MarkerModel) -> Floats:
        """Return the effective size of each column's class."""
        return np.repeat(get_effective_sizes(model), self.cutoff.shape[1]).astype(float)


@dataclass(frozen=True)
class SensitivityAtCutoff(Comparable):
    """The proportion of cases above one cut-off, or at or above it if ``is_inclusive``."""

    cutoff: float
    is_inclusive: bool

    @property
    def _rates(self) -> PositiveRates:
        return PositiveRates(self.at, np.full((len(self.at), 1), self.cutoff), self.is_inclusive)

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return self._rates.compute_value(model)[:, 1:]

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        return self._rates.compute_interval(model, z)[:, 1:]

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        cases = model.get_conditional(1, self.at)
        rate = self.compute_value(model)
        gradient = self._rates.compute_gradient(cases, get_effective_sizes(model)[1])
        mass_gradients = [(cases, compute_tail_indicator(cases.mass, rate))]
        return rate, model.compute_influence(mass_gradients, gradient)

    @override
    def compute_comparison_df(self, model: MarkerModel) -> float:
        return max(get_effective_sizes(model)[1] - 1, 1)

    @override
    def compute_interval_df(self, model: MarkerModel) -> float:
        return model.sample.unit_weights.compute_interval_df(model.classes[1:])

    @override
    def compute_subject_steps(self, model: MarkerModel) -> SubjectSteps:
        return SubjectSteps(1.0, get_effective_sizes(model)[1])

    @override
    def compute_continuity_variance(self, model: MarkerModel) -> float:
        """Add one subject for whom only this test is positive, as Bonett and Price do."""
        return (get_effective_sizes(model)[1] + 2) ** -2
