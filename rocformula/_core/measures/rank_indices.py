"""HUM, P_A, P_M and the adjacent AUCs of an empirical model, through the rank kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, override

import numpy as np
from scipy import special

from rocformula._core.inference.comparison import Comparable
from rocformula._core.inference.discordance import compute_rank_steps
from rocformula._core.inference.engine import Inference, compute_cluster_df
from rocformula._core.inference.hypothesis_tests import ComparisonSide
from rocformula._core.inference.influence import Influence, VarianceComponents
from rocformula._core.inference.intervals import Estimate
from rocformula._core.inference.model import MarkerModel
from rocformula._core.measures.auc import combine_resampled_variance
from rocformula._core.rank_kernel.indices import N_OVERALL, PM_INDEX, compute_index_intervals
from rocformula._core.rank_kernel.ranking import find_first_best
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.typing import Floats, Ints


def get_rank_statistics(model: Any) -> RankStatistics:
    """Return the rank statistics of an `EmpiricalModel`, which this layer cannot import."""
    return model.rank_statistics


class IndexComponents(NamedTuple):
    """The indices, and the AUC of every pair of classes, with their variances."""

    indices: VarianceComponents
    pairs: VarianceComponents


def resample_index_components(inference: Inference) -> IndexComponents:
    """Return the indices of an empirical model, with their bootstrap variances."""
    model = inference.model
    statistics = get_rank_statistics(model)
    indices, pairs = statistics.components, statistics.pair_components
    assert inference.replicates is not None
    replicates = inference.replicates.compute_values(_list_indices_and_pairs, model)
    index_replicates, pair_replicates = np.split(replicates, [len(indices.values)], axis=1)
    min_index = N_OVERALL + find_first_best(-indices.values[N_OVERALL:])
    index_replicates[:, PM_INDEX] = index_replicates[:, min_index]

    identity = np.eye(model.sample.n_classes, dtype=bool)
    low, high = np.triu_indices(len(identity), 1)
    is_involved = np.vstack(
        [np.ones((N_OVERALL, len(identity)), bool), identity[:-1] | identity[1:]]
    )
    is_involved[PM_INDEX] = is_involved[min_index]

    def combine_variance(
        analytic: VarianceComponents, replicates: Floats, is_involved: Any
    ) -> VarianceComponents:
        return combine_resampled_variance(
            model.sample, analytic.values, replicates, is_involved, lambda: analytic
        )

    return IndexComponents(
        combine_variance(indices, index_replicates, is_involved),
        combine_variance(pairs, pair_replicates, identity[low] | identity[high]),
    )


def _list_indices_and_pairs(model: MarkerModel) -> Floats:
    statistics = get_rank_statistics(model)
    pairs = np.triu_indices(model.sample.n_classes, 1)
    return np.append(statistics.values, statistics.auc_table[pairs])


@dataclass(frozen=True)
class RankIndices(Comparable):
    """Some ``columns`` of the indices, whose variance ``components`` are already known.

    They may come from the bootstrap, from cross-validation or from a saved file, so only a paired
    comparison needs the rows. ``n_orders`` is as in `compute_index_intervals`.
    """

    components: VarianceComponents
    columns: Ints
    n_orders: int = 1

    @property
    @override
    def n_columns(self) -> int:
        return len(self.columns)

    @property
    def _tiled_columns(self) -> Ints:
        """The ``columns``, repeated for each row of ``at``."""
        return np.tile(self.columns, (len(self.at), 1))

    @override
    def select_columns(self, columns: slice) -> Self:
        return replace(self, columns=self.columns[columns])

    @override
    def compute_value(self, model: MarkerModel) -> Floats:
        return self.components.values[self._tiled_columns]

    @override
    def compute_interval_df(self, model: MarkerModel) -> float:
        return np.inf  # the ``components`` apply Welch's

    @override
    def compute_interval(self, model: MarkerModel, z: Floats) -> Estimate:
        return self._compute_intervals(2 * special.ndtr(-z).item(), self.n_orders)

    def _compute_intervals(self, alpha: float, n_orders: int) -> Estimate:
        return compute_index_intervals(self.components, alpha, n_orders)[self._tiled_columns]

    @override
    def estimate(self, inference: Inference, alpha: float) -> Estimate:
        return self._compute_intervals(alpha, self.n_orders)

    @override
    def estimate_band(self, inference: Inference, alpha: float) -> list[Estimate]:
        return [self.estimate(inference, alpha)] * 2

    @override
    def linearize(self, model: MarkerModel) -> tuple[Floats, Influence]:
        statistics = get_rank_statistics(model)
        influence = statistics.influence
        selected = self._tiled_columns.ravel()
        if not np.array_equal(selected, np.arange(len(statistics.values))):
            influence = influence.combine_estimates(np.eye(len(statistics.values))[selected])
        return statistics.values[self._tiled_columns], influence

    @override
    def get_comparison_side(
        self, inference: Inference, alpha: float, linearized: Sequence[Floats] | None
    ) -> ComparisonSide:
        components = self.components
        model = inference.model
        estimate = self.compute_value(model)
        max_df = components.max_df
        if len(model.sample) and np.isfinite(max_df):
            max_df = min(max_df, compute_cluster_df(model))
        return ComparisonSide(
            estimate,
            components.std_err[self._tiled_columns],
            lambda rows: self._compute_intervals(alpha, 1)[rows],
            df=min(components.sizes.sum() - 1.0, max_df),
            paired_df=max_df,
            steps=compute_rank_steps(model, float(components.effective_sizes.min())),
            n_candidates=self.n_orders,
            offset=estimate - linearized[0] if linearized else 0.0,
        )
