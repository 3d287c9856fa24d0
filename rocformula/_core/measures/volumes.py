"""The covariate-specific HUM and adjacent AUCs of ordered classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import ClassVar, NamedTuple, override

import numpy as np
from scipy import special

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.distributions.normal import compute_probit_slope
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.hypothesis_tests import ChiSquaredTest, compute_wald_test
from rocformula._core.inference.influence import Influence, VarianceComponents
from rocformula._core.inference.intervals import Estimate, compute_critical_value
from rocformula._core.inference.model import (
    MarkerModel,
    get_adjacent_models,
    get_conditionals,
    get_effective_sizes,
)
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.measures.adjusted import AdjustedAUC
from rocformula._core.measures.auc import AUC, Probability, get_rank_sizes
from rocformula._core.measures.class_pair import ClassPair
from rocformula._core.rank_kernel.ranking import sum_tie_credit
from rocformula._core.typing import Floats

_SURFACE_GRID = np.linspace(0, 1, 61)


class _AtomRanks(NamedTuple):
    """The ranks of one class's atoms in the distribution of the previous class.

    ``levels`` are the previous class's cumulative masses. Each atom has ranks from ``low`` to
    ``high``, which is None without ties. In a descending chain, all are measured from the top.
    """

    levels: Floats
    low: Floats
    high: Floats | None

    @classmethod
    def from_markers(
        cls, previous: Conditional, current: Conditional, is_descending: bool
    ) -> _AtomRanks:
        above, at_or_above = current.map_atoms(previous.sf)
        mass = np.atleast_2d(previous.mass)
        if is_descending:
            mass, low, high = mass[:, ::-1], above[:, ::-1], at_or_above[:, ::-1]
        else:
            low, high = 1 - at_or_above, 1 - above
        has_ties = not np.array_equal(above, at_or_above)
        return cls(_accumulate_columns(mass), low, high if has_ties else None)

    def integrate_values(self, values: Floats, stop: Floats) -> Floats:
        """Integrate ``values`` over the previous class's atoms, up to the level ``stop``."""
        integrals = _accumulate_columns(values * np.diff(self.levels))
        # Offsetting each row by twice its index allows one search for all rows.
        offsets = 2 * np.arange(len(integrals))[:, None]
        return np.interp(
            stop.clip(0, 1) + offsets, (self.levels + offsets).ravel(), integrals.ravel()
        )


def _accumulate_columns(terms: Floats) -> Floats:
    return np.cumulative_sum(terms, axis=1, include_initial=True)


def _compute_chains(
    markers: Sequence[Conditional], is_descending: bool = False
) -> list[list[Floats]]:
    """Return the probabilities of `ranking.iter_chains`, for the atoms of each class."""
    chains = [[np.ones((1, 1))]]
    for previous, current in pairwise(markers):
        ranks = _AtomRanks.from_markers(previous, current, is_descending)
        runs = chains[-1]
        zeros = np.zeros((len(ranks.low), 1))  # for broadcasting to every row
        extended = [ranks.integrate_values(sum_tie_credit(runs) + zeros, ranks.low)]
        if ranks.high is not None:
            for run in runs:
                run = run + zeros
                extended.append(
                    ranks.integrate_values(run, ranks.high) - ranks.integrate_values(run, ranks.low)
                )
        chains.append(extended)
    return chains


def _compute_hum(*markers: Conditional) -> Floats:
    return markers[-1].compute_mean(sum_tie_credit(_compute_chains(markers)[-1])).clip(0, 1)


@dataclass(frozen=True)
class HUM(Probability):
    """The probability that a tuple of one subject from each class is correctly ordered."""

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return _compute_hum(*get_conditionals(model, self.at))

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        """The gradient in an atom's mass is the probability of an ordered chain through it."""
        markers = get_conditionals(model, self.at)
        ascending = _compute_chains(markers)
        descending = _compute_chains(markers[::-1], is_descending=True)[::-1]
        placements = [
            reduce(
                add,
                (sum_tie_credit(below, n_tied) * run[:, ::-1] for n_tied, run in enumerate(above)),
            )
            for below, above in zip(ascending, descending, strict=True)
        ]
        relative_step = min(get_effective_sizes(model)) ** (-1 / 3)

        def compute_step() -> Floats:
            stds = (np.hypot(low.robust_std, high.robust_std) for low, high in pairwise(markers))
            return relative_step * reduce(np.minimum, stds)

        gradient = model.compute_gradient(_compute_hum, markers, compute_step, relative_step)
        value = markers[-1].compute_mean(placements[-1]).clip(0, 1)
        return value, model.compute_influence(list(zip(markers, placements)), gradient)

    @override
    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        min_class_size = min(get_rank_sizes(model))
        return components.compute_interval(special.ndtr(-z), min_class_size, is_rare=True)


@dataclass(frozen=True)
class AdjacentAUCs(Probability):
    """P_A, the mean of the AUCs between adjacent classes, or if `is_minimum` P_M, their minimum."""

    is_minimum: bool = False

    auc_type: ClassVar[type[AUC]] = AUC

    def _compute_pair_weights(self, aucs: Floats) -> Floats:
        if not self.is_minimum:
            return np.full(aucs.shape, 1 / aucs.shape[1])
        min_index = (aucs <= aucs.min(axis=1, keepdims=True) + PROPORTION_NOISE).argmax(axis=1)
        return np.eye(aucs.shape[1])[min_index]

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        measure = self.auc_type(self.at)
        aucs = np.hstack([measure.compute_value(pair) for pair in get_adjacent_models(model)])
        return np.vecdot(aucs, self._compute_pair_weights(aucs))[:, None]

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        measure = self.auc_type(self.at)
        values, influences = zip(*map(measure.linearize, get_adjacent_models(model)))
        aucs = np.hstack(values)
        weights = self._compute_pair_weights(aucs)
        influence = reduce(add, map(Influence.scale_estimates, influences, weights.T))
        return np.vecdot(aucs, weights)[:, None], influence

    @override
    def compute_logit_interval(
        self, model: MarkerModel, components: VarianceComponents, z: Floats
    ) -> Estimate:
        # An unsampled subject could affect only some of the terms in a mean of AUCs.
        n_pairs = 1 if self.is_minimum else len(model.classes) - 1
        size = min(get_rank_sizes(model)) * n_pairs
        return components.compute_interval(special.ndtr(-z), size)

    @override
    def estimate(self, inference: Inference, alpha: float) -> Estimate:
        """P_M exceeds a bound only if every AUC does, and is below it if any AUC is."""
        if not self.is_minimum:
            return super().estimate(inference, alpha)
        models = get_adjacent_models(inference.model)
        z = compute_critical_value(alpha)
        joint_z = compute_critical_value(alpha, family_size=len(models))
        measure = self.auc_type(self.at)
        pairs = (Inference(model, inference.replicates) for model in models)
        marginal, joint = zip(*(pair.compute_intervals(measure, z, joint_z) for pair in pairs))
        aucs = np.array([interval.estimate for interval in marginal])
        std_errs = np.array([interval.std_err for interval in marginal])
        return Estimate(
            estimate=aucs.min(axis=0),
            std_err=np.take_along_axis(std_errs, aucs.argmin(axis=0)[None], axis=0)[0],
            ci_lower=np.min([interval.ci_lower for interval in marginal], axis=0),
            ci_upper=np.min([interval.ci_upper for interval in joint], axis=0),
        )


@dataclass(frozen=True)
class AdjacentAdjustedAUCs(AdjacentAUCs):
    """P_A or P_M of the covariate-adjusted AUCs. ``at`` has every row of the sample."""

    auc_type = AdjustedAUC
    is_averaged = True


def compute_roc_surface(model: MarkerModel, at: DesignRows) -> tuple[Floats, Floats, Floats]:
    """Return three classes' correct rates at one row, on a grid of the first's and the last's."""
    error_rates = 1 - _SURFACE_GRID
    above_first, below_last = (
        ClassPair.from_model(oriented, at).compute_attained_sensitivity(error_rates)[0]
        for oriented in (model, model.mirror)
    )
    first, last = np.meshgrid(_SURFACE_GRID, _SURFACE_GRID, indexing="ij")
    return first, np.maximum(above_first[:, None] + below_last - 1, 0), last


def compute_accuracy_trend_test(inference: Inference, at: DesignRows) -> ChiSquaredTest:
    """Test that the AUC, or the HUM, has no trend in any design column over these rows."""
    model = inference.model
    measure = AUC(at) if len(model.classes) == 2 else HUM(at)
    columns = (at.columns - at.columns[0]).T
    columns -= columns.mean(axis=1, keepdims=True)
    trends = compute_varying_axes(columns @ columns.T, 1e-10) @ columns
    if not len(trends):
        return ChiSquaredTest(0.0, 0)
    # On the probit scale the areas are nearly linear in the coefficients.
    margin = 0.5 / len(model.sample)
    probits = special.ndtri(measure.compute_value(model)[:, 0].clip(margin, 1 - margin))
    loadings = trends * compute_probit_slope(probits)
    if inference.replicates:
        resampled = inference.replicates.compute_values(measure.compute_value, model)[..., 0]
        return compute_wald_test(trends @ probits, np.atleast_2d(np.cov(loadings @ resampled.T)))
    influences = (
        measure.select_rows(rows).linearize(model)[1].combine_estimates(loadings[:, rows])
        for rows in inference.split_rows(measure, is_dense=True)
    )
    return compute_wald_test(trends @ probits, reduce(add, influences).compute_covariance())
