"""Fitting a combination of markers, and optionally searching for the class order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from rocformula._core.batches import run_tasks
from rocformula._core.combination.adjusted import fit_adjusted
from rocformula._core.combination.combination import Combination, CombinationOptions
from rocformula._core.combination.markers import Markers, standardize_markers
from rocformula._core.combination.methods.annealing import (
    maximize_smoothed_criterion,
    refine_coordinatewise,
    run_annealing,
)
from rocformula._core.combination.methods.line_search import combine_two_scores
from rocformula._core.combination.methods.normal import fit_normal
from rocformula._core.combination.methods.ordinal import compute_trend_contrast
from rocformula._core.combination.methods.regularized import fit_regularized
from rocformula._core.combination.methods.stepwise import (
    fit_best_marker,
    fit_equal_weights,
    fit_stepwise,
)
from rocformula._core.combination.objective import Objective
from rocformula._core.combination.selection import select_markers
from rocformula._core.combination.transform import MarkerTransform, compute_fill_values
from rocformula._core.design.sample import Sample
from rocformula._core.linalg import normalize_rows
from rocformula._core.preprocessing import compute_marker_order, fill_medians, winsorize_outliers
from rocformula._core.rank_kernel.order_search import (
    Order,
    find_best_order,
    search_orders_best_first,
)
from rocformula._core.rank_kernel.ranking import Ranking, find_first_best
from rocformula._core.typing import Floats, Ints

_LINEAR_METHODS: dict[str, Callable[[Markers, Objective], Floats]] = {
    "regularized": fit_regularized,
    "normal": fit_normal,
    "step-down": partial(fit_stepwise, is_best_first=True),
    "step-up": partial(fit_stepwise, is_best_first=False),
    "equal": fit_equal_weights,
    "best-marker": fit_best_marker,
}
METHODS = (*_LINEAR_METHODS, "min-max", "global")
SELECTING_METHODS = "regularized", "step-down", "step-up"
MAX_ENUMERATED_CLASSES = 5

_MAX_STARTING_MARKERS = 8
# The global search anneals each order in up to three stages, with fewer orders in each.
_SCREENING_STEPS = 12
_MAX_INTERMEDIATE_ORDERS = 12
_INTERMEDIATE_STEPS = 40
_MAX_FINAL_ORDERS = 3
_FINAL_STEPS = 900


class _Candidate(NamedTuple):
    """A combination and its criterion value."""

    combination: Combination
    value: float


def fit_combination(sample: Sample, options: CombinationOptions) -> Combination:
    """Run the whole procedure: adjustment, imputation, transforms, selection, weights and order."""
    if options.reference is not None:
        return fit_adjusted(sample, options, fit_combination)
    winsorized = winsorize_outliers(sample.values)
    # Tie-breaking and the random search would otherwise depend on the order of the terms.
    marker_order = compute_marker_order(winsorized, sample.class_codes)
    sample = replace(sample, values=winsorized[:, marker_order])
    return _fit_preprocessed(sample, options).reorder_markers(np.argsort(marker_order))


def _fit_preprocessed(sample: Sample, options: CombinationOptions) -> Combination:
    """Learn the imputation and the transforms, and combine the markers that they give."""
    values = sample.values
    fill_values = transform = None
    if options.has_imputation:
        fill_values = compute_fill_values(sample)
        values = np.where(np.isnan(values), fill_values, values)
    if options.has_transform:
        transform = MarkerTransform.fit(sample, is_ordered=not options.has_order_search)
        values = transform.apply(values)
    if options.max_markers:
        combination = _fit_selected_markers(replace(sample, values=values), options)
    else:
        combination = _Fitter(replace(sample, values=values), options).fit()
    if options.has_order_search and transform is not None and not transform.is_linear.all():
        # The shapes of the transforms depend on the order, which is known only now.
        ordered = sample.renumber_classes(combination.order)
        refit = _fit_preprocessed(ordered, replace(options, has_order_search=False))
        return replace(refit, order=combination.order)
    return replace(combination, fill_values=fill_values, transform=transform)


def _fit_selected_markers(sample: Sample, options: CombinationOptions) -> Combination:
    """Select on each marker's available values, and fit to the rows that have those selected."""
    is_missing = np.isnan(sample.values)
    filled = replace(sample, values=fill_medians(sample.values))
    values, center, scale, _ = standardize_markers(filled.values, sample.weights)
    selected, shrinkage = select_markers(replace(sample, values=values), is_missing, options)
    columns = np.sort(selected)
    panel = replace(sample, values=filled.values[:, columns])
    if (is_incomplete := is_missing[:, columns].any(axis=1)).any():
        complete = panel.subset(np.flatnonzero(~is_incomplete))
        # Only a fold in which no marker is observed in every class fails this.
        panel = complete if all(map(len, complete.class_indices)) else panel
    combination = _Fitter(panel, options).fit()
    center[columns] = combination.center
    scale[columns] = combination.scale
    coefficients = np.zeros(len(scale))
    coefficients[columns] = combination.weights
    if options.method == "regularized":
        coefficients[selected] *= shrinkage
    weights = normalize_rows(coefficients)
    return replace(combination, center=center, scale=scale, weights=weights, selected=selected)


class _Fitter:
    """Fits all markers of one sample, in the given class order or in the best one."""

    def __init__(self, sample: Sample, options: CombinationOptions) -> None:
        self._sample = sample
        self._options = options
        self._markers = Markers.from_values(sample.values, sample.weights)
        self._class_sizes = np.bincount(sample.class_codes)
        self._n_classes = len(self._class_sizes)
        self._enumerates_orders = self._n_classes <= MAX_ENUMERATED_CLASSES
        self._rng = np.random.default_rng(options.seed)

    def fit(self) -> Combination:
        markers = self._markers
        method = self._options.method
        class_order = np.arange(self._n_classes)
        if not markers.values.any():  # every marker can be constant in a resample
            return self._build_linear_combination(np.zeros(len(markers.scale)), class_order)
        if not self._options.has_order_search:
            if method == "global":
                return self._fit_global([class_order])
            return self._fit_method(method, class_order)
        if method == "global":
            combination = self._fit_global(self._screen_orders())
        else:
            combination = self._fit_best_order(method)
        if not self._options.standardize:
            return combination
        # An order and its reverse are equivalent. Choose the one in which the score increases with
        # its most correlated marker.
        covariances = self._compute_scores(combination) @ markers.values
        marker_index = find_first_best(np.abs(covariances).astype(np.float32))
        return combination.reverse_order() if covariances[marker_index] < 0 else combination

    def _build_objective(self, order: Ints) -> Objective:
        return self._options.build_objective(self._sample, order)

    def _build_linear_combination(self, coefficients: Floats, order: Ints) -> Combination:
        markers = self._markers
        # Adding 0.0 turns -0.0 into 0.0.
        weights = normalize_rows(coefficients * markers.values.any(axis=0)) + 0.0
        return Combination(markers.center, markers.scale, weights, None, order, markers.noise)

    def _fit_method(self, method: str, order: Ints) -> Combination:
        if method == "min-max":
            return self._fit_min_max(order)
        if self._options.standardize:
            coefficients = _LINEAR_METHODS[method](self._markers, self._build_objective(order))
        else:
            coefficients = self._markers.scale / self._markers.scale.max()
        return self._build_linear_combination(coefficients, order)

    def _fit_min_max(self, order: Ints) -> Combination:
        markers = self._markers
        objective = self._build_objective(order)
        if self._options.standardize:
            center, scale = markers.center, markers.scale
            signs = fit_equal_weights(markers, objective)
        else:  # a common center and scale preserve comparisons between markers
            signs = np.ones(len(markers.scale))
            center, scale = signs * markers.center.mean(), signs * markers.scale.max()
        unweighted = Combination(center, scale, np.ones(2), signs, order, markers.noise)
        extremes = unweighted.compute_features(self._sample.values).T
        weights = combine_two_scores(extremes, objective, markers.noise)
        return replace(unweighted, weights=normalize_rows(weights))

    def _evaluate_method(self, method: str, order: Ints) -> _Candidate:
        combination = self._fit_method(method, order)
        scores = combination.compute_features(self._sample.values) @ combination.weights
        return _Candidate(combination, self._build_objective(order)(scores, combination.noise)[0])

    def _compute_scores(self, combination: Combination) -> Floats:
        return combination.compute_scores(self._sample.values, self._sample.exog)

    def _rank_scores(self, scores: Floats) -> Ranking:
        return self._options.build_objective(self._sample).rank_scores(scores, self._markers.noise)

    def _list_starting_orders(self) -> list[Order]:
        """List every order, or for many classes the best orders of a few simple scores."""
        if self._enumerates_orders:
            orders = list(permutations(range(self._n_classes)))
        else:
            whitened, values = self._markers.whitened, self._markers.values
            averaging = np.eye(self._n_classes)[self._sample.class_codes] / self._class_sizes
            means = averaging.T @ whitened
            discriminants = np.linalg.svd(means - means.mean(axis=0), full_matrices=False).Vh[:2]
            strongest = np.argsort(-(averaging.T @ values).var(axis=0))[:_MAX_STARTING_MARKERS]
            orders = [
                tuple(find_best_order(self._rank_scores(scores), self._options.criterion).tolist())
                for scores in [*discriminants @ whitened.T, *values.T[strongest]]
            ]
        if self._options.standardize:
            orders = [min(order, order[::-1]) for order in orders]
        return sorted(set(orders))

    def _evaluate_orders(self, evaluate_order: Callable[[Ints], _Candidate]) -> list[_Candidate]:
        """Evaluate every order, or for many classes those that a best-first search visits."""
        starts = self._list_starting_orders()
        if self._enumerates_orders:
            return run_tasks(evaluate_order, list(np.array(starts)), n_jobs=1, label="Orders")
        candidates = []

        def visit_order(order: Order) -> tuple[float, Floats]:
            candidate = evaluate_order(np.array(order))
            candidates.append(candidate)
            ranking = self._rank_scores(self._compute_scores(candidate.combination))
            return candidate.value, ranking.compute_auc_table()

        search_orders_best_first(
            starts, visit_order, self._options.criterion, is_reversible=self._options.standardize
        )
        return candidates

    def _fit_best_order(self, method: str) -> Combination:
        return _select_best(self._evaluate_orders(partial(self._evaluate_method, method)), 1)[0]

    def _screen_orders(self) -> list[Ints]:
        """Return the orders with the highest criterion after a short annealing run."""
        if self._enumerates_orders:
            orders = self._list_starting_orders()
            if len(orders) <= _MAX_INTERMEDIATE_ORDERS:
                return list(np.array(orders))

        def screen_order(order: Ints) -> _Candidate:
            return self._anneal_order(self._fit_linear_trend(order)[None], order, _SCREENING_STEPS)

        combinations = _select_best(self._evaluate_orders(screen_order), _MAX_INTERMEDIATE_ORDERS)
        if not self._enumerates_orders:  # each method's search may visit different orders
            combinations += [self._fit_best_order(method) for method in _LINEAR_METHODS]
        distinct_orders = dict.fromkeys(tuple(combination.order) for combination in combinations)
        return list(np.array(list(distinct_orders)))

    def _fit_global(self, orders: list[Ints]) -> Combination:
        """Take the best of annealing and the linear methods, and refine it by line searches."""
        quantized = self._markers.quantized
        n_steps = _FINAL_STEPS if len(orders) == 1 else _INTERMEDIATE_STEPS

        def optimize_order(order: Ints) -> _Candidate:
            trend = self._fit_linear_trend(order)
            starts = maximize_smoothed_criterion(trend, quantized, self._build_objective(order))
            return self._anneal_order(starts, order, n_steps)

        def evaluate_task(task: tuple[str, Ints]) -> _Candidate:
            method, order = task
            return self._evaluate_method(method, order)

        candidates = run_tasks(optimize_order, orders, n_jobs=1, label="Orders")
        if len(orders) > 1:
            steps_per_order = _FINAL_STEPS // _MAX_FINAL_ORDERS
            candidates = [
                self._anneal_order(combination.weights[None], combination.order, steps_per_order)
                for combination in _select_best(candidates, _MAX_FINAL_ORDERS)
            ]
        tasks = list(product(_LINEAR_METHODS, orders))
        candidates += run_tasks(evaluate_task, tasks, n_jobs=1, label="Methods")
        best = _select_best(candidates, 1)[0]
        objective = self._build_objective(best.order)
        coefficients = refine_coordinatewise(best.weights, self._markers, objective)
        return self._build_linear_combination(coefficients, best.order)

    def _fit_linear_trend(self, order: Ints) -> Floats:
        """Return the least-squares direction that predicts each row's class rank in ``order``."""
        quantized = self._markers.quantized
        objective = self._build_objective(order)
        contrast = compute_trend_contrast(objective.class_codes, objective.likelihood_weights)
        slopes = len(contrast) * contrast @ quantized.whitened
        return quantized.whitener @ (slopes if np.abs(slopes).max() > 1e-9 else slopes + 1)

    def _anneal_order(self, starts: Floats, order: Ints, n_steps: int) -> _Candidate:
        markers = self._markers
        objective = self._build_objective(order)
        if markers.rank <= 2:  # the line searches are then exact
            n_steps = _SCREENING_STEPS
        coefficients = run_annealing(starts, markers.quantized, objective, n_steps, self._rng)
        values = objective.evaluate_coefficients(coefficients, markers.values.T, markers.noise)
        combination = self._build_linear_combination(coefficients[find_first_best(values)], order)
        return _Candidate(combination, values.max())


def _select_best(candidates: Sequence[_Candidate], count: int) -> list[Combination]:
    """Return the ``count`` best combinations. Ties within rounding go to the earlier candidate."""
    values = np.array([candidate.value for candidate in candidates])
    best = []
    for _ in range(min(count, len(candidates))):
        index = find_first_best(values)
        best.append(candidates[index].combination)
        values[index] = -1
    return best
