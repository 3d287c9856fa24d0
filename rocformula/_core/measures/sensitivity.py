"""Points of a covariate-specific ROC curve."""

from dataclasses import dataclass, replace
from typing import Self, override

import numpy as np

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import compute_tail_indicator
from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.curve_intervals import (
    compute_binomial_level,
    compute_curve_angles,
    compute_curve_interval,
    compute_level_window,
    compute_simultaneous_critical_value,
    compute_tie_factor,
    floor_binomial_variance,
    pin_curve_ends,
    widen_boundary_limits,
)
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.intervals import Estimate, compute_critical_value
from rocformula._core.inference.model import MarkerModel, TailTerm, get_effective_sizes
from rocformula._core.measures.class_pair import ClassPair
from rocformula._core.typing import Floats


@dataclass(frozen=True)
class Sensitivity(Comparable):
    """The sensitivity at each false positive rate."""

    fpr: Floats

    is_dense = False
    has_asymmetric_errors = True

    @property
    @override
    def n_columns(self) -> int:
        return len(self.fpr)

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return ClassPair.from_model(model, self.at).compute_attained_sensitivity(self.fpr)

    @override
    def select_columns(self, columns: slice) -> Self:
        return replace(self, fpr=self.fpr[columns])

    @classmethod
    def compute_vertices(cls, model: MarkerModel, at: DesignRows) -> Floats:
        """Return the false and true positive rates at the vertices of one curve, shape (2, V)."""
        return ClassPair.from_model(model, at).compute_vertices()

    def _compute_min_fpr(self, model: MarkerModel) -> float:
        """Return the expected rate above the highest control, or 0 for a continuous curve."""
        is_continuous = model.get_conditional(0, self.at[:1]).is_continuous
        return 0.0 if is_continuous else 1 / (get_effective_sizes(model)[0] + 1)

    def _replace_zero_fpr(self, model: MarkerModel) -> Self:
        """Replace a rate of 0 by `_compute_min_fpr`, since the highest control is random."""
        if self.fpr.all():
            return self
        return replace(self, fpr=np.where(self.fpr > 0, self.fpr, self._compute_min_fpr(model)))

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        estimate, influence = self._replace_zero_fpr(model).linearize_interior(model)
        return estimate if self.fpr.all() else self.compute_value(model), influence

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Give the rates below `_compute_min_fpr` at least the upper limit at that rate."""
        interval = self._replace_zero_fpr(model).compute_interior_interval(model, z)
        estimate = interval.estimate if self.fpr.all() else self.compute_value(model)
        upper = interval.ci_upper
        min_fpr = self._compute_min_fpr(model)
        if (is_below_min := self.fpr < min_fpr).any():
            at_min_fpr = replace(self, fpr=np.array([min_fpr])).compute_interior_interval(model, z)
            upper = np.maximum(upper, at_min_fpr.ci_upper * is_below_min)
        return self._pin_limits(model, estimate, interval.std_err, interval.ci_lower, upper)

    def _pin_limits(
        self, model: MarkerModel, estimate: Floats, std_err: Floats, lower: Floats, upper: Floats
    ) -> Estimate:
        """Allow for an unsampled control above every case, and make the limits meet at (1, 1)."""
        min_fpr = self._compute_min_fpr(model)
        lower = pin_curve_ends(lower * (self.fpr >= min_fpr), self.fpr)
        upper = pin_curve_ends(upper, self.fpr, upper if min_fpr else 0.0)
        return Estimate.from_limits(estimate, std_err, lower, upper)

    def _compute_error_terms(self, model: MarkerModel) -> tuple[Floats, list[TailTerm], Floats]:
        """Return the estimates and the three terms of Duan and Zhou's Theorem 2."""
        pair = ClassPair.from_model(model, self.at)
        n_controls, n_cases = get_effective_sizes(model)
        smoothed = ClassPair(pair.controls.smoothed, pair.cases.smoothed)
        low, high = compute_level_window(self.fpr, n_controls)
        tpr_change = smoothed.compute_sensitivity(high) - smoothed.compute_sensitivity(low)
        slope = tpr_change / (high - low)
        relative_step = 1.2 * n_cases**-0.2
        gradient = model.compute_gradient(
            lambda controls, cases: ClassPair(controls, cases).compute_sensitivity(self.fpr),
            pair,
            lambda: relative_step * pair.cases.robust_std,
            relative_step / 2,
        )
        control_rate, case_rate = pair.compute_positive_rates(self.fpr)
        control_variance = np.where(
            case_rate.tied > 0, control_rate.compute_variance(), self.fpr * (1 - self.fpr)
        )
        is_interior = (self.fpr > 0) & (self.fpr < 1)
        terms = [
            TailTerm(pair.controls, -slope, control_rate.above, control_variance * is_interior),
            TailTerm(pair.cases, 1.0, case_rate.above, case_rate.compute_variance() * is_interior),
        ]
        return pin_curve_ends(case_rate.value, self.fpr), terms, gradient

    def linearize_interior(self, model: MarkerModel) -> tuple[Floats, Influence]:
        """As `linearize`, without the special case for a rate of 0."""
        estimate, terms, gradient = self._compute_error_terms(model)
        mass_gradients = []
        for term, level in zip(terms, np.broadcast_arrays(self.fpr, estimate), strict=True):
            indicator = compute_tail_indicator(term.marker.mass, level)
            mass_gradients.append((term.marker, np.asarray(term.slope)[..., None] * indicator))
        return estimate, model.compute_influence(mass_gradients, gradient)

    def compute_interior_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Shift the controls' rank, the parameters and the cases' rate, each on its natural scale.

        The densities only divide ``z`` among these three sources of error, so the coverage is
        insensitive to their estimates.
        """
        estimate, (control_term, case_term), gradient = self._compute_error_terms(model)
        std_err = model.compute_tail_error([control_term, case_term], gradient).std_err
        n_cases = get_effective_sizes(model)[1]
        case_variance = floor_binomial_variance(estimate, case_term.variance, n_cases)
        case_term = case_term._replace(variance=case_variance)
        error = model.compute_tail_error([control_term, case_term], gradient)
        shift_controls = control_term.marker.perturb(error.parameter_shift)
        shift_cases = case_term.marker.perturb(error.parameter_shift)
        control_loading = error.tail_shifts[0] * compute_tie_factor(control_term.variance, self.fpr)

        def compute_shifted_tpr(z: Floats) -> Floats:
            level = compute_binomial_level(self.fpr, error.sizes[0], -z * control_loading)
            return ClassPair(shift_controls(z), shift_cases(z)).compute_sensitivity(level)

        return compute_curve_interval(
            estimate,
            std_err,
            self.fpr,
            compute_shifted_tpr,
            error.sizes,
            case_loading=error.tail_shifts[1],
            tie_factor=compute_tie_factor(case_variance, estimate),
            z=z,
        )

    @override
    def estimate_band(self, inference: Inference, alpha: float) -> list[Estimate]:
        """Make the band simultaneous along each curve."""
        model = inference.model
        n_cases = get_effective_sizes(model)[1]
        angles = compute_curve_angles(self.fpr, self.compute_value(model), n_cases)
        band_z = compute_simultaneous_critical_value(alpha, angles)
        return inference.compute_intervals(self, compute_critical_value(alpha), band_z)

    @override
    def compute_resampled_interval(
        self, model: MarkerModel, replicates: Floats, z: Floats
    ) -> Estimate:
        interval = super().compute_resampled_interval(model, replicates, z)
        lower, upper = widen_boundary_limits(interval, get_effective_sizes(model)[1], z)
        return self._pin_limits(model, interval.estimate, interval.std_err, lower, upper)
