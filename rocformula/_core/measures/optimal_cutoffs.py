"""The cut-off with the best trade-off between sensitivity and specificity."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, override

import numpy as np
from scipy import special

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.inference.engine import Measure
from rocformula._core.inference.intervals import Estimate, compute_wald_interval
from rocformula._core.inference.model import (
    MarkerModel,
    TailTerm,
    get_adjacent_models,
    get_conditionals,
)
from rocformula._core.measures.class_pair import ClassPair
from rocformula._core.measures.rates import compute_cutoff_above
from rocformula._core.rank_kernel.youden import find_best_cutoffs, find_last_true
from rocformula._core.typing import Bools, Floats, Ints

# Scales the critical value for near-optimal cut-offs; calibrated by simulation for coverage.
_CRITICAL_VALUE_FACTOR = 0.72
_BANDWIDTH_FACTOR = 1.2
_N_GRID_POINTS = 121
_MAX_SMOOTHING_LOSS = 1.5  # in standard errors


class _SearchResult(NamedTuple):
    """Each row's candidate cut-offs and their rates, with the best index and the selected one."""

    candidates: Floats
    fpr: Floats
    tpr: Floats
    best_index: Ints
    selected_index: Ints


def _take_columns(values: Floats, indices: Ints) -> Floats:
    return np.take_along_axis(values, indices, axis=1)


def _compute_local_sizes(model: MarkerModel, pair: ClassPair, cutoff: Floats) -> list[Floats]:
    """Return each class's effective number of rows that are informative near ``cutoff``.

    Few rows of one cluster lie between two close cut-offs, so clustering is ignored.
    """
    if pair.controls.is_discrete or pair.controls.is_interpolated:
        rates = (marker.sf(cutoff)[0] for marker in pair)
        terms = [TailTerm(marker, 1.0, rate, rate) for marker, rate in zip(pair, rates)]
        gradient = np.zeros_like(pair.controls.compute_support_gradient(cutoff))
        sizes = model.compute_tail_error(terms, gradient).sizes
    else:
        sizes = [
            np.multiply(
                marker.compute_measured_proportion(cutoff),
                model.sample.compute_effective_size(code),
            )
            for marker, code in zip(pair, model.classes)
        ]
    return [np.maximum(size, 1) for size in sizes]


def _find_smoothed_maximum(fpr: Floats, tpr: Floats, gain: Floats, sizes: Floats) -> int:
    """Return the index of the candidate that maximizes one row's kernel-smoothed ``gain``.

    The axis is the mean of the two rates' probits, along which a binormal gain is symmetric.
    """
    margins = 0.5 / sizes[:, None]
    probits = -special.ndtri(np.clip([fpr, tpr], margins, 1 - margins)).mean(axis=0)
    grid = np.linspace(probits[0], probits[-1], _N_GRID_POINTS)
    bandwidth = _BANDWIDTH_FACTOR * (1 / sizes).mean() ** 0.2
    distances = np.abs(np.append(grid[:0:-1], grid) - grid[0])
    kernel = np.exp(-((distances / bandwidth) ** 2) / 2)
    totals, masses = (
        np.convolve(values, kernel, "valid")
        for values in (np.interp(grid, probits, gain), np.ones(len(grid)))
    )
    argmax = grid[(totals / masses).argmax()]
    return max(int(probits.searchsorted(argmax + 1e-9)) - 1, 0)


@dataclass(frozen=True)
class OptimalCutoff(Measure):
    """The cut-off that maximizes the gain ``tpr - penalty * fpr``; ``penalty`` may differ by row.

    If ``is_smoothed``, it maximizes the smoothed gain, unless the raw gain there is clearly below
    its maximum, as when that maximum is a corner.
    """

    penalty: Floats | float
    is_smoothed: bool = False

    @override
    def select_rows(self, rows: slice | Ints) -> Self:
        penalty = np.broadcast_to(self.penalty, (len(self.at), 1))
        return replace(self, at=self.at[rows], penalty=penalty[rows])

    def _search_candidates(self, model: MarkerModel, pair: ClassPair) -> _SearchResult:
        """Evaluate a cut-off just above each control, and one below all subjects."""
        atoms = pair.controls.get_atoms()
        min_value = np.minimum(atoms[:, :1], pair.cases.get_atoms(slice(1)))
        lowest = min_value - pair.controls.robust_std / 50
        candidates = np.hstack([lowest, np.broadcast_to(atoms, (len(lowest), atoms.shape[1]))])
        fpr, tpr = (marker.sf(candidates)[0] for marker in pair)
        gain = tpr - self.penalty * fpr
        (best_index,) = find_best_cutoffs([gain])
        search = _SearchResult(candidates, fpr, tpr, best_index, selected_index=best_index)
        if not self.is_smoothed:
            return search
        sizes = np.array([model.sample.compute_effective_size(code) for code in model.classes])
        smoothed_index = np.array(
            [[_find_smoothed_maximum(fpr[i], tpr[i], gain[i], sizes)] for i in range(len(gain))]
        )
        losses = self._compute_standardized_losses(search, sizes)
        is_near_optimal = _take_columns(losses, smoothed_index) <= _MAX_SMOOTHING_LOSS
        return search._replace(selected_index=np.where(is_near_optimal, smoothed_index, best_index))

    def _compute_standardized_losses(
        self, search: _SearchResult, sizes: Floats | list[Floats]
    ) -> Floats:
        """Return how many standard errors each candidate's gain lies below the best."""
        n_controls, n_cases = sizes
        tpr_change = _take_columns(search.tpr, search.best_index) - search.tpr
        fpr_change = _take_columns(search.fpr, search.best_index) - search.fpr
        variance = (np.abs(tpr_change) + 1 / n_cases) / n_cases
        variance += self.penalty**2 * (np.abs(fpr_change) + 1 / n_controls) / n_controls
        return (tpr_change - self.penalty * fpr_change) / np.sqrt(variance)

    def _compute_cutoff(self, pair: ClassPair, search: _SearchResult) -> Floats:
        candidates = search.candidates
        if not pair.controls.is_continuous:
            return compute_cutoff_above(pair, _take_columns(candidates, search.selected_index))
        # A continuous gain has its maximum between nodes, so fit a parabola through three.
        neighbors = np.clip(search.best_index, 2, candidates.shape[1] - 2) + np.arange(-1, 2)
        x = _take_columns(candidates, neighbors).T
        y = _take_columns(search.tpr - self.penalty * search.fpr, neighbors).T
        offset = (y[0] - y[2]) / np.minimum(2 * (y[0] - 2 * y[1] + y[2]), -1e-300)
        return (x[1] + np.clip(offset, -1, 1) * (x[2] - x[1]))[:, None]

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        pair = ClassPair.from_model(model, self.at)
        return self._compute_cutoff(pair, self._search_candidates(model, pair))

    def has_ties(self, model: MarkerModel) -> Bools:
        """Return whether the selected cut-off and a less specific one are both optimal."""
        pair = ClassPair.from_model(model, self.at)
        if pair.controls.is_continuous:
            return np.zeros((len(self.at), 1), dtype=bool)
        search = self._search_candidates(model, pair)
        gain = search.tpr - self.penalty * search.fpr
        is_optimal = gain >= gain.max(axis=1, keepdims=True) - PROPORTION_NOISE
        # In a model's extreme tail, candidates differ by a negligible probability.
        selected_fpr = _take_columns(search.fpr, search.selected_index)
        is_less_specific = search.fpr > selected_fpr + 1e3 * PROPORTION_NOISE
        is_selected_optimal = np.take_along_axis(is_optimal, search.selected_index, axis=1)
        return is_selected_optimal & (is_optimal & is_less_specific).any(axis=1, keepdims=True)

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        """Span the cut-offs that are not significantly worse than the best one.

        The optimum converges at the cube-root rate and is not normal, so the standard error is
        only the interval's width over twice the critical value.
        """
        pair = ClassPair.from_model(model, self.at)
        search = self._search_candidates(model, pair)
        estimate = self._compute_cutoff(pair, search)
        if pair.controls.is_continuous:
            std_err = _compute_crossing_std_err(model, pair, estimate)
            return compute_wald_interval(estimate, std_err, z)

        candidates = search.candidates
        selected = _take_columns(candidates, search.selected_index)
        sizes = _compute_local_sizes(model, pair, estimate)
        losses = self._compute_standardized_losses(search, sizes)
        is_plausible = losses <= _CRITICAL_VALUE_FACTOR * z
        lower = _take_columns(candidates, is_plausible.argmax(axis=1)[:, None])
        lower = np.minimum(lower, selected)
        # The gain decreases toward the next control, so the interval ends halfway to it.
        last_two = np.minimum(find_last_true(is_plausible) + np.arange(2), losses.shape[1] - 1)
        upper = _take_columns(candidates, last_two).mean(axis=1, keepdims=True)
        upper = np.maximum(upper, 2 * estimate - selected)

        gradient = (
            pair.controls.compute_support_gradient(estimate)
            + pair.cases.compute_support_gradient(estimate)
        ) / 2
        parameter_margin = z * model.compute_tail_error([], gradient).std_err
        lower_margin = np.hypot(estimate - lower, parameter_margin)
        upper_margin = np.hypot(upper - estimate, parameter_margin)
        std_err = (lower_margin + upper_margin) / (2 * z)
        return Estimate(estimate, std_err, estimate - lower_margin, estimate + upper_margin)


def _compute_crossing_std_err(model: MarkerModel, pair: ClassPair, cutoff: Floats) -> Floats:
    """Differentiate the condition that the two log densities differ by a constant at ``cutoff``."""
    controls, cases = pair
    control_slope, control_mass_gradient, control_gradient = controls.compute_log_density_slopes(
        cutoff
    )
    case_slope, case_mass_gradient, case_gradient = cases.compute_log_density_slopes(cutoff)
    mass_gradients = [(controls, -control_mass_gradient), (cases, case_mass_gradient)]
    influence = model.compute_influence(mass_gradients, case_gradient - control_gradient)
    return influence.std_err[:, None] / np.maximum(np.abs(case_slope - control_slope), 1e-300)


@dataclass(frozen=True)
class OrderedCutoffs(Measure):
    """The increasing cut-offs that maximize the sum of the correct classification rates.

    That is a sum of the Youden indices of adjacent classes. So if the pairwise optimal cut-offs
    are increasing, they are the solution, and their intervals and their smoothing apply.
    """

    n_cutoffs: int
    is_smoothed: bool = False

    @property
    @override
    def n_columns(self) -> int:
        return self.n_cutoffs

    @property
    def _pairwise_measure(self) -> OptimalCutoff:
        return OptimalCutoff(self.at, 1.0, self.is_smoothed)

    def _enforce_order(self, model: MarkerModel, cutoffs: Floats) -> Floats:
        """Overwrite pairwise ``cutoffs`` by a joint search, unless increasing and more precise."""
        is_precise = self.is_smoothed or model.get_conditional(0, self.at).is_continuous
        is_valid = (np.diff(cutoffs) >= 0).all(axis=1) & is_precise
        if not is_valid.all():
            rows = np.flatnonzero(~is_valid)
            cutoffs[rows] = _search_joint_cutoffs(get_conditionals(model, self.at[rows]))
        return cutoffs

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        measure = self._pairwise_measure
        cutoffs = np.hstack([measure.compute_value(pair) for pair in get_adjacent_models(model)])
        return self._enforce_order(model, cutoffs)

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        measure = self._pairwise_measure
        intervals = [measure.compute_interval(pair, z) for pair in get_adjacent_models(model)]
        pairwise = Estimate.stack(intervals, axis=1)
        cutoffs = self._enforce_order(model, pairwise.estimate)
        return Estimate.from_limits(cutoffs, pairwise.std_err, pairwise.ci_lower, pairwise.ci_upper)


def _search_joint_cutoffs(markers: Sequence[Conditional]) -> Floats:
    """Return the best cut-offs among those just above each atom, and one below all subjects."""
    atoms = np.sort(np.hstack([marker.get_atoms() for marker in markers]))
    candidates = np.hstack([atoms[:, :1] - markers[0].robust_std / 50, atoms])
    above = np.array([marker.sf(candidates)[0] for marker in markers])
    indices = np.hstack(find_best_cutoffs(list(np.diff(above, axis=0))))
    return compute_cutoff_above(markers, _take_columns(candidates, indices))


def compute_correct_rates(model: MarkerModel, at: DesignRows, cutoffs: Floats) -> Floats:
    """Return the proportion of each class that lies between its two cut-offs, shape (m, M)."""
    correct_rates = [
        -np.diff(marker.sf(cutoffs)[1], prepend=1, append=0)[:, position]
        for position, marker in enumerate(get_conditionals(model, at))
    ]
    return np.column_stack(correct_rates) + 0.0  # adding 0.0 turns -0.0 into 0.0
