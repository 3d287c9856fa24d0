"""HUM, P_A, P_M and the AUCs of a score, with each subject's influence on them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import permutations

import numpy as np

from rocformula._core.inference.influence import VarianceComponents, compute_class_variance
from rocformula._core.inference.intervals import Estimate, check_alpha
from rocformula._core.rank_kernel.ranking import (
    RELATIVE_TOLERANCE,
    Link,
    Ranking,
    iter_chains,
    sum_tie_credit,
)
from rocformula._core.typing import Bools, Floats, Ints

# Every vector of indices has HUM, P_A and P_M, and then the M - 1 adjacent AUCs.
N_OVERALL = 3
PM_INDEX = 2


@dataclass(frozen=True)
class Indices:
    """The indices of a score that should increase from class 0 to class M - 1.

    For B scores of the same subjects, the ellipsis in each shape is an axis of length B.

    Attributes
    ----------
    hum : ndarray, shape (...)
    auc_table : ndarray, shape (M, M, ...)
        Above the diagonal, P(score in the row's class < score in the column's).
    auc_variances : ndarray, shape (M, M, ...)
        Entry (g, h) is the variance that class h adds to the AUC between g and h.
    hum_effects : list of ndarray, shape (..., n_k)
        For each class's subjects by rank, the effect on the HUM.
    compute_pair_effects : callable
        Maps (g, h) to the effects of class h's subjects on the AUC between g and h.

    Notes
    -----
    The effects are those of a subject of average weight, and the variances those of independent
    subjects of equal weight. `RankStatistics` has the variances under any design.
    """

    hum: Floats
    auc_table: Floats
    auc_variances: Floats
    hum_effects: list[Floats]
    compute_pair_effects: Callable[[int, int], Floats]

    @cached_property
    def values(self) -> Floats:
        """HUM, P_A, P_M and the adjacent AUCs, shape (M + 2, ...)."""
        pairs = np.arange(len(self.hum_effects) - 1)
        return stack_indices(self.hum, self.auc_table[pairs, pairs + 1])

    @property
    def sizes(self) -> Ints:
        """The number of subjects in each class."""
        return np.array([effects.shape[-1] for effects in self.hum_effects])

    @cached_property
    def _is_min_auc(self) -> Bools:
        """Which AUC is P_M, shape (M - 1, ...): the first within rounding of the minimum."""
        pm = self.values[PM_INDEX]
        is_min = self.values[N_OVERALL:] <= pm + RELATIVE_TOLERANCE * np.abs(pm)
        return is_min & (is_min.cumsum(axis=0) == 1)

    @cached_property
    def components(self) -> VarianceComponents:
        """The indices, with the variance that each class adds to them."""
        sizes = self.sizes
        pairs = np.arange(len(sizes) - 1)
        variances = np.zeros((*self.values.shape, len(sizes)))
        for k, hum_effects in enumerate(self.hum_effects):
            variances[0, ..., k] = _compute_variance(hum_effects)
            auc_effects = reduce(np.add, self._compute_adjacent_effects(k).values())
            variances[1, ..., k] = _compute_variance(auc_effects) / len(pairs) ** 2
        variances[N_OVERALL + pairs, ..., pairs + 1] = self.auc_variances[pairs, pairs + 1]
        variances[N_OVERALL + pairs, ..., pairs] = self.auc_variances[pairs + 1, pairs]
        variances[PM_INDEX] = (variances[N_OVERALL:] * self._is_min_auc[..., None]).sum(axis=0)
        return VarianceComponents(self.values, variances, sizes)

    def compute_index_effects(self, class_code: int, reference: Indices) -> Floats:
        """Return the effects of a class's subjects on all the indices, (M + 2, ..., n_k).

        P_M is the AUC that is the minimum in ``reference``.
        """
        hum_effects = self.hum_effects[class_code]
        n_pairs = len(self.hum_effects) - 1
        effects = np.zeros((N_OVERALL + n_pairs, *hum_effects.shape))
        effects[0] = hum_effects
        for pair, auc_effects in self._compute_adjacent_effects(class_code).items():
            effects[1] += auc_effects / n_pairs
            effects[PM_INDEX] += auc_effects * reference._is_min_auc[pair][..., None]
            effects[N_OVERALL + pair] = auc_effects
        return effects

    def _compute_adjacent_effects(self, class_code: int) -> dict[int, Floats]:
        """Map each adjacent AUC that involves a class to the effects of that class's subjects."""
        neighbors = (k for k in (class_code - 1, class_code + 1) if 0 <= k < len(self.hum_effects))
        return {min(k, class_code): self.compute_pair_effects(k, class_code) for k in neighbors}

    def compute_index_values(self, reference: Indices) -> Floats:
        """Return the values that correspond to `compute_index_effects`."""
        values = self.values.copy()
        values[PM_INDEX] = (values[N_OVERALL:] * reference._is_min_auc).sum(axis=0)
        return values


def stack_indices(hum: Floats | float, aucs: Floats) -> Floats:
    """Return HUM, P_A, P_M and the adjacent AUCs."""
    return np.array([hum, aucs.mean(axis=0), aucs.min(axis=0), *aucs])


def _compute_variance(effects: Floats) -> Floats:
    size = effects.shape[-1]
    return compute_class_variance(effects.reshape(-1, size), size).reshape(effects.shape[:-1])


def compute_empirical_indices(ranking: Ranking) -> Indices:
    """Compute the indices exactly, by counting ordered pairs and tuples."""
    n_classes = len(ranking.sizes)
    shape = ranking.shape
    auc_table = np.full((n_classes, n_classes, *shape), 0.5)
    auc_variances = np.zeros_like(auc_table)
    ascending_links: list[Link] = []
    descending_links: list[Link] = []
    adjacent_effects: dict[tuple[int, int], Floats] = {}

    def linearize_auc(other: int, current: int) -> tuple[Link, Floats, Floats]:
        link = ranking.compute_link(other, current, is_descending=other > current)
        auc = link.compute_auc()
        effects = link.compute_placements()
        effects -= auc[:, None]
        effects /= effects.shape[1]
        return link, auc.reshape(shape), effects.reshape(*shape, -1)

    def compute_pair_effects(other: int, current: int) -> Floats:
        if abs(other - current) == 1:
            effects = adjacent_effects[other, current]
        else:
            _, _, effects = linearize_auc(other, current)
        return effects[..., ::-1] if other > current else effects

    for other, current in permutations(range(n_classes), 2):
        link, auc, effects = linearize_auc(other, current)
        auc_table[min(other, current), max(other, current)] = auc
        auc_variances[other, current] = _compute_variance(effects)
        if abs(other - current) == 1:
            (ascending_links if current > other else descending_links).append(link)
            adjacent_effects[other, current] = effects
    if n_classes == 2:  # the HUM is the AUC
        hum = auc_table[0, 1]
        hum_effects = [compute_pair_effects(1, 0), compute_pair_effects(0, 1)]
    else:
        hum, hum_effects = _linearize_hum(ascending_links, descending_links)
    hum_effects = [effects.reshape(*shape, -1) for effects in hum_effects]
    return Indices(hum.reshape(shape), auc_table, auc_variances, hum_effects, compute_pair_effects)


def _linearize_hum(
    ascending_links: list[Link], descending_links: list[Link]
) -> tuple[Floats, list[Floats]]:
    """Return the HUM, and the effects on it of each class's subjects, shape (B, n_k)."""
    empty_chain = [np.ones((1, 1))]
    chains_below = [empty_chain, *iter_chains(ascending_links)]
    chains_above = [*reversed(list(iter_chains(descending_links[::-1]))), empty_chain]
    hum = ascending_links[-1].compute_mean(sum_tie_credit(chains_below[-1]))
    class_effects = []
    for below, above in zip(chains_below, chains_above, strict=True):
        effects = sum_tie_credit(below) * above[0][:, ::-1]
        for n_tied, run in enumerate(above[1:], start=1):
            effects += sum_tie_credit(below, n_tied) * run[:, ::-1]
        effects -= hum[:, None]
        effects /= effects.shape[1]
        class_effects.append(effects)
    return hum, class_effects


def compute_index_intervals(
    components: VarianceComponents, alpha: float, n_orders: int = 1
) -> Estimate:
    """Return intervals for HUM, P_A, P_M and the adjacent AUCs, of one score or of several.

    ``n_orders`` is the number of class orders among which the best was selected. Selection
    inflates the indices, so their lower limits are simultaneous over those orders.
    """
    check_alpha(alpha)
    sizes = _get_class_sizes(components)
    n_pairs = len(sizes) - 1
    column_shape = (-1,) + (1,) * (components.values.ndim - 1)
    # An unsampled subject could affect all of the HUM or P_M, but only some terms of P_A.
    overall_sizes = sizes.min(axis=0) * np.array([1, n_pairs, 1]).reshape(column_shape)
    min_sizes = np.concatenate([overall_sizes, np.minimum(sizes[:-1], sizes[1:])])
    is_rare = (np.arange(len(min_sizes)) == 0) & (n_pairs > 1)
    family_sizes = n_orders, 1, n_pairs, _count_candidate_pairs(len(sizes), n_orders)
    distinct_sizes, family_indices = np.unique(family_sizes, return_inverse=True)
    intervals = components.compute_interval(
        alpha / 2 / distinct_sizes.reshape(*column_shape, 1),
        min_sizes,
        is_rare=is_rare.reshape(column_shape),
    )
    lower, _, _, pair_lower = intervals.ci_lower[family_indices]
    _, upper, joint_upper, pair_upper = intervals.ci_upper[family_indices]
    # P_M exceeds a bound only if every AUC does, and is below it if any AUC is.
    lower[PM_INDEX] = lower[N_OVERALL:].min(axis=0)
    upper[PM_INDEX] = joint_upper[N_OVERALL:].min(axis=0)
    lower[N_OVERALL:] = pair_lower[N_OVERALL:]
    upper[N_OVERALL:] = pair_upper[N_OVERALL:]
    return Estimate(components.values, components.std_err, lower, upper)


def get_pairwise_components(indices: Indices) -> VarianceComponents:
    """Return the AUC of every pair of classes, in the order of ``np.triu_indices``."""
    sizes = indices.sizes
    low, high = np.triu_indices(len(sizes), 1)
    variances = np.zeros((len(low), *indices.auc_table.shape[2:], len(sizes)))
    variances[range(len(low)), ..., high] = indices.auc_variances[low, high]
    variances[range(len(low)), ..., low] = indices.auc_variances[high, low]
    return VarianceComponents(indices.auc_table[low, high], variances, sizes)


def compute_pairwise_intervals(
    components: VarianceComponents, alpha: float, n_orders: int
) -> Estimate:
    """Return intervals for the AUCs of `get_pairwise_components`."""
    check_alpha(alpha)
    sizes = _get_class_sizes(components)
    low, high = np.triu_indices(len(sizes), 1)
    tail_probability = alpha / 2 / _count_candidate_pairs(len(sizes), n_orders)
    return components.compute_interval(tail_probability, np.minimum(sizes[low], sizes[high]))


def _get_class_sizes(components: VarianceComponents) -> Ints | Floats:
    """Return the effective sizes by class, with the other axes of ``components.values``."""
    sizes = components.effective_sizes.T
    return sizes.reshape(len(sizes), *[-1] * (components.values.ndim - 1))


def _count_candidate_pairs(n_classes: int, n_orders: int) -> int:
    """Return how many ordered pairs of classes the search could have selected for one AUC."""
    return min(n_orders, n_classes * (n_classes - 1))
