"""The order of the classes that gives a score its largest HUM, P_A or P_M."""

from collections.abc import Callable, Iterable
from itertools import combinations

import numpy as np

from rocformula._core.batches import track_progress
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.rank_kernel.ranking import (
    RELATIVE_TOLERANCE,
    Criterion,
    Ranking,
    find_first_best,
)
from rocformula._core.typing import Floats, Ints

_MAX_BOUND_CELLS = 2**26
_MIN_SIGNIFICANT_Z = 3.0
_FITS_PER_CLASS = 20
_START_PRIORITY = 2.0  # above any criterion value, so the starts are fitted first

type Order = tuple[int, ...]


def order_classes_by_content(class_codes: Ints, columns: Floats) -> Ints:
    """Return the classes in an order that depends on their data alone, so labels break no tie."""

    def compute_sort_key(class_code: int) -> tuple[int, list[list[float]]]:
        values = columns[class_codes == class_code]
        return len(values), np.sort(values, axis=0)[:: 1 + len(values) // 100].T.tolist()

    return np.array(sorted(range(class_codes.max() + 1), key=compute_sort_key))


def find_best_order(ranking: Ranking, criterion: Criterion) -> Ints:
    """Return the classes from lowest to highest score, in the exactly optimal order."""
    if criterion == "hum":
        return _HUMSearch(ranking).find_order()
    auc_table = ranking.compute_auc_table()
    if criterion == "pm":
        # Many orders have the same minimum AUC, so P_A breaks the tie.
        path = _find_best_path(auc_table, np.minimum)
        best_pm = auc_table[path[:-1], path[1:]].min()
        auc_table = np.where(auc_table >= best_pm, auc_table, -np.inf)
    return _find_best_path(auc_table, np.add)


def _list_members(subset: int, n_classes: int) -> list[int]:
    return [k for k in range(n_classes) if subset >> k & 1]


def _find_best_path(auc_table: Floats, reducer: np.ufunc) -> Ints:
    """Find the best path through all classes, by dynamic programming over subsets."""
    n_classes = len(auc_table)
    # best[subset, k] is the value of the best path through the subset that ends at k.
    best = np.full((1 << n_classes, n_classes), -np.inf)
    for subset in range(1, 1 << n_classes):
        ends = np.array(_list_members(subset, n_classes))
        if len(ends) == 1:
            best[subset, ends] = 1
        else:
            best[subset, ends] = reducer(best[subset ^ (1 << ends)], auc_table.T[ends]).max(axis=1)
    subset = (1 << n_classes) - 1
    path = [find_first_best(best[subset])]
    while subset := subset ^ (1 << path[-1]):
        path.append(find_first_best(reducer(best[subset], auc_table[:, path[-1]])))
    return np.array(path[::-1])


class _HUMSearch:
    """A branch-and-bound search of the orders.

    A state has shape (R, U): the probability that the chain so far is correctly ordered and ends at
    each distinct score, in a run of 1 to R tied classes. The bound allows the remaining classes a
    different order at every score, so it is at least the value of any fixed order.
    """

    def __init__(self, ranking: Ranking) -> None:
        _, self._masses = ranking.compute_tie_blocks()
        n_classes, n_values = self._masses.shape
        self._n_classes = n_classes
        max_run_length = 1
        if ranking.has_fair_ties:
            max_run_length = int(np.count_nonzero(self._masses, axis=0).max())
        if (max_run_length * n_values) << n_classes > _MAX_BOUND_CELLS:
            max_values = (_MAX_BOUND_CELLS >> n_classes) // max_run_length
            raise ValueError(
                f'An order search of {n_classes} classes with criterion="hum" supports at most '
                f"{max_values:,} distinct scores for these data, not {n_values:,}. Pass "
                'criterion="pa", or round the scores.'
            )
        self._tie_credit = 1 / np.arange(2, max_run_length + 1)[:, None]
        self._bounds = np.zeros((1 << n_classes, max_run_length, n_values))
        self._bounds[0] = 1
        for subset in range(1, len(self._bounds) - 1):
            for k in _list_members(subset, n_classes):
                bound = self._prepend_class(k, self._bounds[subset ^ (1 << k)])
                np.maximum(self._bounds[subset], bound, out=self._bounds[subset])
        self._best_value = -1.0
        self._best_order = list(range(n_classes))

    def _prepend_class(self, class_code: int, bound: Floats) -> Floats:
        extended = np.zeros_like(bound)
        extended[:, :-1] = np.cumsum((self._masses[class_code] * bound[0])[:0:-1])[::-1]
        extended[:-1] += self._tie_credit * self._masses[class_code] * bound[1:]
        return extended

    def _append_class(self, state: Floats | None, class_code: int) -> Floats:
        extended = np.zeros_like(self._bounds[0])
        if state is None:
            extended[0] = 1
        else:
            extended[0, 1:] = np.cumsum(state.sum(axis=0)[:-1])
            extended[1:] = self._tie_credit * state[:-1]
        return extended * self._masses[class_code]

    def _visit_prefix(self, prefix: list[int], state: Floats | None, remaining: int) -> None:
        candidates = _list_members(remaining, self._n_classes)
        states = [self._append_class(state, k) for k in candidates]
        subsets = [remaining ^ (1 << k) for k in candidates]
        bounds = np.array(
            [np.vdot(child, self._bounds[subset]) for child, subset in zip(states, subsets)]
        )
        for i in np.argsort(-bounds, kind="stable"):
            if bounds[i] <= self._best_value * (1 + RELATIVE_TOLERANCE):
                return
            order = [*prefix, candidates[i]]
            if subsets[i]:
                self._visit_prefix(order, states[i], subsets[i])
            else:
                self._best_value = bounds[i]
                self._best_order = order

    def find_order(self) -> Ints:
        self._visit_prefix([], None, len(self._bounds) - 1)
        return np.array(self._best_order)


def count_plausible_orders(pairs: VarianceComponents) -> int:
    """Count the orders that preserve every pair of classes whose AUC is significantly above 0.5.

    ``pairs`` is from `get_pairwise_components`, with the classes in the selected order.
    """
    n_classes = len(pairs.sizes)
    low, high = np.triu_indices(n_classes, 1)
    # Two small classes can be separated by chance, which makes their standard error 0.
    null_std_err = np.sqrt((1 / pairs.sizes[low] + 1 / pairs.sizes[high]) / 12)
    std_err = np.maximum(pairs.std_err, null_std_err)
    is_significant = np.zeros((n_classes, n_classes), dtype=bool)
    is_significant[low, high] = pairs.values - 0.5 > _MIN_SIGNIFICANT_Z * std_err
    predecessors = [int(column @ (1 << np.arange(n_classes))) for column in is_significant.T]
    counts = [1] + [0] * ((1 << n_classes) - 1)
    for subset in range(1, 1 << n_classes):
        counts[subset] = sum(
            counts[subset ^ (1 << k)]
            for k in _list_members(subset, n_classes)
            if predecessors[k] & subset == predecessors[k]
        )
    return counts[-1]


def search_orders_best_first(
    starts: Iterable[Order],
    fit_order: Callable[[Order], tuple[float, Floats]],
    criterion: Criterion,
    *,
    is_reversible: bool,
) -> None:
    """Call ``fit_order`` on ``starts``, then repeatedly on the unfitted order of highest priority.

    ``fit_order`` returns the criterion and the AUC table of the fitted score. An order's priority
    is its criterion as predicted from a fitted neighbor. If ``is_reversible``, an order and its
    reverse are equivalent.
    """
    priorities = dict.fromkeys(starts, _START_PRIORITY)
    fitted_orders = set()
    n_classes = len(next(iter(priorities)))
    # The product of the AUCs is an upper bound on the HUM, and serves as its proxy.
    reducer = {"pa": np.add, "pm": np.minimum, "hum": np.multiply}[criterion]
    for _ in track_progress(range(_FITS_PER_CLASS * n_classes), "Orders"):
        order = list(priorities)[find_first_best(np.array(list(priorities.values())))]
        fitted_orders.add(order)
        del priorities[order]
        value, auc_table = fit_order(order)
        neighborhood = [order, *_list_neighbor_orders(order)]
        paths = np.array(neighborhood)
        proxies = reducer.reduce(auc_table[paths[:, :-1], paths[:, 1:]], axis=1)
        if is_reversible:
            reverse_proxies = reducer.reduce(auc_table[paths[:, 1:], paths[:, :-1]], axis=1)
            proxies = np.maximum(proxies, reverse_proxies)
            neighborhood = [min(neighbor, neighbor[::-1]) for neighbor in neighborhood]
        # Refitting recovers about half of the loss from changing the order, hence the root.
        predictions = value * np.sqrt(proxies / (proxies[0] + 1e-300))
        for neighbor, prediction in zip(neighborhood, predictions):
            if neighbor not in fitted_orders:
                priorities[neighbor] = max(priorities.get(neighbor, 0), prediction)


def _list_neighbor_orders(order: Order) -> list[Order]:
    """Return the orders that reverse one segment of ``order``, or swap two adjacent segments."""
    cuts = range(len(order) + 1)
    reversals = (order[:i] + order[i:j][::-1] + order[j:] for i, j in combinations(cuts, 2))
    swaps = (order[:i] + order[j:k] + order[i:j] + order[k:] for i, j, k in combinations(cuts, 3))
    return sorted({*reversals, *swaps} - {order})
