"""Placement values, and the covariate-adjusted ROC curve of Janes and Pepe that they define."""

from dataclasses import dataclass
from typing import cast, override

import numpy as np
from scipy import special

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional, compute_weight_below
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.inference.curve_intervals import (
    compute_binomial_level,
    compute_curve_interval,
    compute_level_window,
    floor_binomial_variance,
    pin_curve_ends,
)
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.intervals import Estimate
from rocformula._core.inference.model import CovariateModel, MarkerModel, get_effective_sizes
from rocformula._core.measures.auc import AUC
from rocformula._core.measures.class_pair import compute_placement_area, extract_corners
from rocformula._core.measures.sensitivity import Sensitivity
from rocformula._core.typing import Floats

_CELLS_PER_BATCH = 1_000_000
_MAX_EXACT_ROWS, _MAX_EXACT_CLASS_SIZE, _MAX_SMOOTH_TIE = 50_000, 1_000, 0.01
_ERROR_NODES = special.expit(np.linspace(-4.6, 4.6, 17))


def compute_placement_intervals(
    model: MarkerModel, at: DesignRows, marker: Floats
) -> tuple[Floats, Floats]:
    """Return P(control > marker) and P(control >= marker) at each row's covariates."""
    above, at_or_above = model.get_conditional(0, at).sf(model.sign * marker[:, None])
    return above[:, 0], at_or_above[:, 0]


class _Placements:
    """Each case's placement among controls with its covariates, from ``low`` to ``high``."""

    def __init__(self, model: MarkerModel, at: DesignRows) -> None:
        self._model = model
        self._case_class = model.classes[1]
        sample = model.sample
        cases = sample.class_indices[self._case_class]
        self.rows = at[cases if sample.source_rows is None else sample.source_rows[cases]]
        self.controls = model.get_conditional(0, self.rows)
        self.weights = sample.compute_normalized_weights(self._case_class)
        self.marker = model.sign * sample.marker[cases]
        above, at_or_above = self.controls.sf(self.marker[:, None])
        self.low, self.high = above[:, 0], at_or_above[:, 0]

    def compute_cdf(self, fpr: Floats) -> Floats:
        """Return the placements' CDF, which is linear across a tie."""
        cdf = compute_weight_below(self.low, self.high, self.weights, fpr).round(12).clip(0, 1)
        order = fpr.argsort()
        cdf[order] = np.maximum.accumulate(cdf[order])  # against rounding error
        return cdf

    def compute_curve(self, fpr: Floats) -> Floats:
        """Return the adjusted curve, from (0, 0) to (1, 1)."""
        return pin_curve_ends(self.compute_cdf(fpr), fpr)

    def compute_credit(self, fpr: Floats) -> Floats:
        """Return the fraction of each case that is positive at each rate, shape (T, cases)."""
        width = np.maximum(self.high - self.low, PROPORTION_NOISE)
        return np.clip((fpr[:, None] - self.low - PROPORTION_NOISE) / width, 0, 1)

    def add_case_effects(self, control_influence: Influence, case_values: Floats) -> Influence:
        """Add the cases' sampling error to the error of the means of ``case_values``."""
        centered = case_values - (case_values @ self.weights)[:, None]
        return control_influence.add_class_effects(self._case_class, centered * self.weights)

    def linearize_curve(self, fpr: Floats) -> tuple[Influence, Floats]:
        """Return the error of the adjusted curve, and its slope in the controls' rank."""
        model = self._model
        low, high = compute_level_window(fpr, get_effective_sizes(model)[0])
        credit = self.compute_credit(fpr)
        kernel = self.compute_credit(high) - self.compute_credit(low)
        if model.sample.is_censored:
            # A case at a limit ties with all the controls there, and that tie's outer end is fixed.
            is_at_lower, is_at_upper = (
                self.marker == limit for limit in self.controls.detection_limits
            )
            kernel *= 1 - credit * is_at_lower - (1 - credit) * is_at_upper
        kernel *= self.weights / (low - high)[:, None]
        # The controls' error affects only the cases near a cut-off. At least one row is required.
        nearby = np.flatnonzero(kernel.any(axis=0)) if kernel.any() else np.zeros(1, dtype=np.intp)
        controls = model.get_conditional(0, self.rows[nearby])
        control_influence = cast(CovariateModel, model).compute_quantile_influence(
            controls, np.array([low, fpr, high]), kernel[:, nearby]
        )
        return self.add_case_effects(control_influence, credit), -kernel.sum(axis=1)

    def compute_errors(self, fpr: Floats) -> Floats:
        """Return the standard error and the slope of `linearize_curve`, shape (2, T).

        Each rate takes a pass over the rows. For many rows without ties both are smooth, so they
        are interpolated between fixed nodes.
        """
        n_rows = len(self._model.sample)
        min_class_size = min(get_effective_sizes(self._model))
        is_large = n_rows > _MAX_EXACT_ROWS or min_class_size > _MAX_EXACT_CLASS_SIZE
        is_smooth = is_large and (self.high - self.low).max() < _MAX_SMOOTH_TIE
        is_interpolated = is_smooth & (fpr > _ERROR_NODES[0]) & (fpr < _ERROR_NODES[-1])
        neighbors = _ERROR_NODES.searchsorted(fpr[is_interpolated]) - [[0], [1]]
        rates = np.union1d(fpr[~is_interpolated], _ERROR_NODES[neighbors])
        batches = []
        for columns in split_batches(len(rates), _CELLS_PER_BATCH // n_rows):
            influence, slope = self.linearize_curve(rates[columns])
            batches.append([influence.std_err, slope])
        points, nodes = (special.logit(values.clip(1e-300, 1 - 1e-16)) for values in (fpr, rates))
        return np.array([np.interp(points, nodes, row) for row in np.concatenate(batches, axis=1)])


@dataclass(frozen=True)
class AdjustedAUC(AUC):
    """The area under the covariate-adjusted curve. ``at`` has every row of the sample."""

    is_averaged = True

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        placements = _Placements(model, self.at)
        areas = compute_placement_area(placements.low, placements.high, self.fpr_range)
        return np.array([[areas @ placements.weights]])

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        placements = _Placements(model, self.at)
        relative_step = min(get_effective_sizes(model)) ** (-1 / 3)

        def sum_gradients(cases: slice) -> Floats:
            def compute_areas(controls: Conditional) -> Floats:
                low, high = controls.sf(placements.marker[cases, None])
                return compute_placement_area(low, high, self.fpr_range)

            controls = model.get_conditional(0, placements.rows[cases])
            case_gradients = model.compute_gradient(
                compute_areas,
                [controls],
                lambda: relative_step * controls.robust_std,
                relative_step,
            )
            return (placements.weights[cases, None, None] * case_gradients).sum(axis=0)

        batch_size = 4 * _CELLS_PER_BATCH // (1 + model.sample.exog.shape[1])
        batches = split_batches(len(placements.weights), batch_size)
        gradient = np.sum(list(map(sum_gradients, batches)), axis=0)
        # Only the part of a placement that lies within the range affects the area.
        fractions = np.diff(placements.compute_credit(np.array(self.fpr_range)), axis=0)[0]
        start, stop = self.fpr_range
        control_influence = cast(CovariateModel, model).compute_placement_influence(
            placements.controls,
            placements.low.clip(start, stop),
            placements.high.clip(start, stop),
            -placements.weights * fractions,
            gradient,
        )
        areas = compute_placement_area(placements.low, placements.high, self.fpr_range)[None]
        influence = placements.add_case_effects(control_influence, areas)
        return areas @ placements.weights[:, None], influence


@dataclass(frozen=True)
class AdjustedSensitivity(Sensitivity):
    """The sensitivity of the covariate-adjusted curve. ``at`` has every row of the sample."""

    is_averaged = True

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        placements = _Placements(model, self.at)
        start = 0.0
        if not placements.controls.is_continuous:
            start = min(float(placements.weights @ (placements.high <= PROPORTION_NOISE)), 1.0)
        return pin_curve_ends(placements.compute_curve(self.fpr), self.fpr, start)[None]

    @classmethod
    @override
    def compute_vertices(cls, model: MarkerModel, at: DesignRows) -> Floats:
        placements = _Placements(model, at)
        fpr = np.unique([placements.low, placements.high])
        before_and_after = (fpr[:, None] + [0, 2 * PROPORTION_NOISE]).ravel()
        return extract_corners(fpr.repeat(2), placements.compute_cdf(before_and_after))

    @override
    def linearize_interior(self, model: MarkerModel) -> tuple[Floats, Influence]:
        placements = _Placements(model, self.at)
        return placements.compute_curve(self.fpr)[None], placements.linearize_curve(self.fpr)[0]

    @override
    def compute_interior_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Shift the controls' rank, and treat all other error as the cases' binomial error."""
        fpr = self.fpr
        placements = _Placements(model, self.at)
        n_controls, n_cases = get_effective_sizes(model)[:2]
        std_err, slope = placements.compute_errors(fpr)
        std_err *= (fpr > 0) & (fpr < 1)
        estimate = placements.compute_curve(fpr)
        tail_size = model.compute_tail_size(0, fpr)
        binomial_variance = floor_binomial_variance(estimate, estimate * (1 - estimate), n_cases)
        control_variance = np.minimum(slope**2 * fpr * (1 - fpr) / tail_size, std_err**2)
        case_variance = np.maximum(std_err**2 - control_variance, binomial_variance / n_cases / 2)
        control_loading, case_loading = np.sqrt(
            [control_variance, case_variance] / (control_variance + case_variance)
        )

        low, high = compute_level_window(fpr, n_controls)
        tpr_change = placements.compute_curve(high) - placements.compute_curve(low)
        slope_ratio = slope * (high - low) / np.maximum(tpr_change, 1e-300)
        control_loading *= np.where(tpr_change > 0, slope_ratio, 1)

        def compute_shifted_tpr(z: Floats) -> Floats:
            level = compute_binomial_level(fpr, tail_size, z * control_loading)
            return placements.compute_curve(level)

        return compute_curve_interval(
            estimate[None],
            std_err[None],
            fpr,
            compute_shifted_tpr,
            sizes=(tail_size, binomial_variance / case_variance),
            case_loading=case_loading,
            tie_factor=1.0,
            z=z,
        )
