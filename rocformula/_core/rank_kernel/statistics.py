"""The indices of scores with their errors, under any study design."""

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from itertools import combinations, pairwise
from typing import Protocol

import numpy as np

from rocformula._core.design.expansion import ExpandedDesign
from rocformula._core.design.sample import Sample
from rocformula._core.inference.influence import Influence, VarianceComponents
from rocformula._core.rank_kernel.distinct_tuples import compute_distinct_hum
from rocformula._core.rank_kernel.indices import (
    Indices,
    compute_empirical_indices,
    get_pairwise_components,
    stack_indices,
)
from rocformula._core.rank_kernel.normal import compute_normal_indices
from rocformula._core.rank_kernel.ranking import RELATIVE_TOLERANCE, Ranking, Ties
from rocformula._core.rank_kernel.trend_test import (
    TrendTest,
    compute_design_trend_test,
    compute_permutation_trend_test,
    compute_wald_trend_test,
)
from rocformula._core.rank_kernel.youden import classify_scores, tabulate_classes
from rocformula._core.ranks import find_tie_starts, sort_with_order
from rocformula._core.typing import Bools, Floats, Ints

#: From the indices and a class to k estimates (k, ...) and its subjects' effects (k, ..., n_k).
type Statistic = Callable[[Indices, int], tuple[Floats, Floats]]


class ScoreError(Protocol):
    """The sampling error of scores that were adjusted by a model fitted to the same sample."""

    @property
    def step(self) -> Floats:
        """The step of a difference quotient in the scores, shape (..., 1)."""

    @property
    def is_tied(self) -> Bools:
        """Whether each score's ties are intervals, whose error is not linear in the covariates."""

    def add_score_gradient(self, influence: Influence, gradient: Floats) -> Influence:
        """Add the model's error to estimates with this ``gradient`` (k, ..., n) in the scores."""

    def add_error(self, influence: Influence) -> Influence:
        """Add the model's error to any estimates, with a gradient taken from their influence."""


@dataclass(frozen=True, eq=False)
class RankStatistics:
    """A sample whose marker times ``sign`` is a score that should increase with the class.

    If it ``is_batched``, each of its B markers is a score, and the results have an axis for them.
    ``sample.exog`` holds the covariates, if any, that the scores were adjusted for.
    """

    sample: Sample
    ties: Ties
    is_normal: bool = False
    is_batched: bool = False
    sign: int = 1
    score_error: ScoreError | None = None

    @cached_property
    def scores(self) -> Floats:
        """The scores, shape (..., n)."""
        values = self.sample.values.T if self.is_batched else self.sample.marker
        return values if self.sign > 0 else -values

    def _rank_scores(self, scores: Floats) -> Ranking:
        sample = self.sample
        sizes = np.bincount(sample.class_codes, minlength=sample.n_classes)
        return Ranking(scores, sample.class_codes, sizes, self.ties, weights=sample.weights)

    @cached_property
    def ranking(self) -> Ranking:
        """The sorted scores."""
        return self._rank_scores(self.scores)

    @cached_property
    def _class_orders(self) -> list[Ints]:
        """Each class's rows by rank, as indices within the class, shape (..., n_k)."""
        by_class = (self.scores.take(rows, axis=-1) for rows in self.sample.class_indices)
        return [
            scores.argsort() if self.is_batched else sort_with_order(scores)[0]
            for scores in by_class
        ]

    @cached_property
    def _class_ranks(self) -> list[Ints]:
        """Each row's index in its class's flattened arrays by rank."""
        ranks = [np.empty_like(order) for order in self._class_orders]
        for out, order in zip(ranks, self._class_orders):
            np.put_along_axis(out, order, np.arange(out.size).reshape(out.shape), axis=-1)
        return ranks

    def _restore_row_order(self, class_code: int, by_rank: Floats) -> Floats:
        """Put values (k, ..., n_k) in the order of the class's rows."""
        return by_rank.reshape(len(by_rank), -1).take(self._class_ranks[class_code], axis=1)

    @cached_property
    def indices(self) -> Indices:
        """The indices, with the effects of each class's subjects by rank."""
        if not self.is_normal:
            return compute_empirical_indices(self.ranking)
        sample = self.sample
        orders = self._class_orders
        scores = [self.scores[rows[order]] for rows, order in zip(sample.class_indices, orders)]
        weights = [sample.compute_normalized_weights(k)[order] for k, order in enumerate(orders)]
        return compute_normal_indices(scores, weights)

    @cached_property
    def _distinct_hum(self) -> Callable[[list[int]], float] | None:
        """The HUM of some classes over distinct subjects, if a subject can be in several."""
        design = self.sample.design
        if self.is_normal or not (isinstance(design, ExpandedDesign) and design.has_imputed_rows):
            return None
        scores = np.zeros(len(design.subjects))
        scores[design.subject_rows] = self.scores
        order, scores = sort_with_order(scores)
        weights = design.outcome_fit.class_weights[:, order]
        starts = find_tie_starts(scores)

        def compute_hum(classes: list[int]) -> float:
            hum = compute_distinct_hum(weights[classes], starts, self.ties == "fair")
            return min(max(hum, 0), 1)  # negative weights can take it outside [0, 1]

        return compute_hum

    @cached_property
    def auc_table(self) -> Floats:
        """Above the diagonal, the AUC of each pair of classes."""
        if self._distinct_hum is None:
            return self.indices.auc_table
        table = self.indices.auc_table.copy()
        for pair in combinations(range(len(table)), 2):
            table[pair] = self._distinct_hum(list(pair))
        return table

    @cached_property
    def values(self) -> Floats:
        """HUM, P_A, P_M and the adjacent AUCs."""
        if self._distinct_hum is None:
            return self.indices.values
        hum = self._distinct_hum(list(range(self.sample.n_classes)))
        return stack_indices(hum, np.diagonal(self.auc_table, 1))

    @property
    def _is_delong(self) -> bool:
        """Whether DeLong's variances apply unmodified."""
        return self.sample.design.is_iid and self.score_error is None

    def _compute_influence(self, statistic: Statistic, classes: Iterable[int]) -> Influence:
        """Return the error of estimates, flattened, that depend on these classes."""
        by_rank = {code: statistic(self.indices, code)[1] for code in classes}
        influence = self._weight_effects(by_rank)
        if self.score_error is None:
            return influence
        gradient = self._compute_score_gradient(statistic, list(by_rank), self.score_error.step)
        return self.score_error.add_score_gradient(influence, self.sign * gradient)

    def _weight_effects(self, by_rank: dict[int, Floats]) -> Influence:
        """Turn the effects of subjects of average weight, by rank, into those of the rows."""
        sample = self.sample
        by_class = {}
        for code, sorted_effects in by_rank.items():
            effects = self._restore_row_order(code, sorted_effects)
            if sample.weights is not None:
                effects *= sample.compute_normalized_weights(code) * effects.shape[-1]
            by_class[code] = effects.reshape(-1, effects.shape[-1])
        return Influence(sample, by_class)

    @cached_property
    def _shifted_indices(self) -> list[list[Indices]]:
        """For each class, the indices with its scores shifted up and shifted down."""
        assert self.score_error is not None
        step = self.score_error.step

        def shift_class(code: int) -> list[Indices]:
            shift = step * (self.sample.class_codes == code)
            rankings = (self._rank_scores(self.scores + offset) for offset in (shift, -shift))
            return list(map(compute_empirical_indices, rankings))

        if self.sample.n_classes == 2:  # to raise one class is to lower the other
            shifted = shift_class(0)
            return [shifted, shifted[::-1]]
        return list(map(shift_class, range(self.sample.n_classes)))

    def _compute_score_gradient(
        self, statistic: Statistic, classes: list[int], step: Floats
    ) -> Floats:
        sample = self.sample
        gradient = np.zeros((len(statistic(self.indices, classes[0])[0]), *self.scores.shape))
        for code in classes:
            rows = sample.class_indices[code]
            raised, lowered = self._shifted_indices[code]
            raised_values, raised_effects = statistic(raised, code)
            lowered_values, lowered_effects = statistic(lowered, code)
            change = (raised_effects - lowered_effects) * len(rows)
            change += (raised_values - lowered_values)[..., None]
            weights = sample.compute_normalized_weights(code)
            gradient[..., rows] = self._restore_row_order(code, change) * weights / (2 * step)
        # A shift of all the scores changes no rank, so the gradient sums to 0.
        magnitude = np.abs(gradient)
        excess = gradient.sum(axis=-1) / (magnitude.sum(axis=-1) + 1e-300)
        return gradient - magnitude * excess[..., None]

    def _compute_class_variances(
        self, statistic: Statistic, classes: list[int], values: Floats
    ) -> Floats:
        """Return the variance that each class adds to the estimates."""
        variances = np.zeros((*values.shape, self.sample.n_classes))
        if min(self.sample.class_unit_counts) > 1:
            influence = self._compute_influence(statistic, classes)
            variances[..., list(influence.by_class)] = influence.compute_components(
                values
            ).class_variances
        return variances

    def _select_all_indices(self, indices: Indices, class_code: int) -> tuple[Floats, Floats]:
        values = indices.compute_index_values(self.indices)
        return values, indices.compute_index_effects(class_code, self.indices)

    @cached_property
    def influence(self) -> Influence:
        """The error of `values`."""
        return self._compute_influence(self._select_all_indices, range(self.sample.n_classes))

    @cached_property
    def components(self) -> VarianceComponents:
        """The `values`, with the variance that each class adds."""
        if self._is_delong:
            return self.indices.components
        if self.sample.n_classes == 2:  # every index is the AUC
            variances = self.pair_components.class_variances.repeat(len(self.values), axis=0)
        else:
            classes = list(range(self.sample.n_classes))
            variances = self._compute_class_variances(
                self._select_all_indices, classes, self.values
            )
        return self._build_components(self.values, variances)

    @cached_property
    def pair_components(self) -> VarianceComponents:
        """The AUC of every pair of classes, in the order of ``np.triu_indices``."""
        if self._is_delong:
            return get_pairwise_components(self.indices)
        pairs = np.triu_indices(self.sample.n_classes, 1)
        values = self.auc_table[pairs]
        variances = [
            self._compute_class_variances(partial(_select_auc, low, high), [low, high], value)
            for (low, high), value in zip(np.transpose(pairs).tolist(), values)
        ]
        return self._build_components(values, np.array(variances))

    def _build_components(self, values: Floats, variances: Floats) -> VarianceComponents:
        is_rounding = variances <= (RELATIVE_TOLERANCE * values[..., None]) ** 2
        weights = self.sample.unit_weights
        subject_sizes = weights.marker_sizes if self.is_batched else weights.rank_sizes
        return VarianceComponents(
            values,
            np.where(is_rounding, 0, variances),
            weights.sizes,
            min(self.sample.design.max_df, weights.compute_interval_df(range(len(weights.sizes)))),
            None if (subject_sizes == weights.sizes).all() else subject_sizes,
        )

    @cached_property
    def trend_test(self) -> TrendTest:
        """The test of no association, with one entry for each score."""
        if self._is_delong:
            return compute_permutation_trend_test(self.ranking)
        test = self._compute_design_trend_test()
        weights = self.sample.unit_weights
        is_centered_auc = self.sample.n_classes == 2 and self.ties == "fair" and not self.is_normal
        if not is_centered_auc or np.isinf(weights.compute_cluster_df([0, 1])):
            return test
        # With few clusters the two variances can differ widely, so the larger p-value applies.
        interval_pvalue = self.pair_components.compute_chance_pvalue()[0]
        return TrendTest(test.statistic, np.maximum(test.pvalue, interval_pvalue))

    def _compute_design_trend_test(self) -> TrendTest:
        sample = self.sample
        if sample.design.has_estimated_weights:
            sizes = sample.unit_weights.sizes
        else:
            sizes = np.array(list(map(sample.compute_effective_size, range(sample.n_classes))))
        by_rank = self.ranking.compute_pooled_midranks(sizes / sizes.sum())
        midranks = np.empty((len(by_rank[0]), len(sample)))
        for code, rows in enumerate(sample.class_indices):
            midranks[:, rows] = self._restore_row_order(code, by_rank[code][None])[0]
        is_tied = self.score_error.is_tied if self.score_error else np.zeros(1, dtype=bool)
        compute_wald = partial(compute_wald_trend_test, midranks, sample, self._add_score_error)
        if sample.design.has_estimated_weights or is_tied.all():
            return compute_wald()
        adjusted = sample if self.score_error else sample.drop_covariates()
        test = compute_design_trend_test(midranks, sample, sizes, adjusted.exog)
        if not is_tied.any():
            return test
        return TrendTest(*np.where(is_tied, astuple(compute_wald()), astuple(test)))

    def _add_score_error(self, influence: Influence) -> Influence:
        return self.score_error.add_error(influence) if self.score_error else influence

    def compute_adjacent_curves(self) -> list[Floats]:
        """Return the false and true positive rates (2, points) of each class against the next."""
        curves = []
        for pair in pairwise(self.ranking.compute_tie_blocks()[1][:, ::-1]):
            masses = np.array(pair)
            totals = np.cumulative_sum(
                masses.compress(masses.any(axis=0), axis=1), axis=1, include_initial=True
            )
            curves.append(totals / totals[:, -1:])
        return curves

    def tabulate_predictions(self, cutoffs: Floats) -> Ints | Floats:
        """Count subjects, or sum their weights, by true and by predicted class."""
        sample = self.sample
        if sample.weights is None or sample.weights.min() >= 0:
            predicted = classify_scores(self.scores, cutoffs)
            return tabulate_classes(sample.class_codes, predicted, sample.n_classes, sample.weights)
        values, proportions = self.ranking.compute_tie_blocks()
        predicted = classify_scores(values, cutoffs)
        rates = np.array([np.bincount(predicted, row, sample.n_classes) for row in proportions])
        return rates * np.bincount(sample.class_codes, sample.weights)[:, None]


def _select_auc(low: int, high: int, indices: Indices, class_code: int) -> tuple[Floats, Floats]:
    other = low + high - class_code
    return indices.auc_table[low, high][None], indices.compute_pair_effects(other, class_code)[None]
