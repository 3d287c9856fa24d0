"""The accuracy of held-out scores, with its variance, for one combination or between two."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rocformula._core.combination.refitter import FoldPredictions, Refitter
from rocformula._core.design.expansion import expand_sample, get_subject_rows, get_subjects
from rocformula._core.design.folds import Split
from rocformula._core.design.sample import Sample
from rocformula._core.inference.hypothesis_tests import compute_difference_variance
from rocformula._core.inference.influence import VarianceComponents, compute_correlation
from rocformula._core.rank_kernel.indices import N_OVERALL, PM_INDEX
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.rank_kernel.youden import tabulate_classes
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_REFERENCE_FOLDS = 5
_MAX_INSTABILITY = 3.0
_MIN_CLUSTER_DF = 4


@dataclass(frozen=True)
class FoldResults:
    """The held-out predictions of a cross-validation."""

    refitter: Refitter
    folds: Sequence[FoldPredictions]

    @classmethod
    def from_splits(
        cls, refitter: Refitter, splits: Sequence[Split], n_jobs: int | None
    ) -> FoldResults:
        """Refit to the training rows of each split, and predict its held-out rows."""
        return cls(refitter, refitter.predict_folds(splits, n_jobs))

    @cached_property
    def repeats(self) -> Ints:
        """The repeat of each fold. A new one begins where a row is held out again."""
        is_tested = np.zeros(len(self.refitter.sample), dtype=bool)
        repeats = [0]
        for fold in self.folds:
            is_new_repeat = is_tested[fold.split_rows].any()
            repeats.append(repeats[-1] + int(is_new_repeat))
            is_tested &= not is_new_repeat
            is_tested[fold.split_rows] = True
        return np.array(repeats[1:])

    @cached_property
    def test_rows(self) -> Ints:
        """The concatenated rows of all the folds."""
        return np.concatenate([fold.rows for fold in self.folds])

    @cached_property
    def test_counts(self) -> Ints:
        """How often each row was held out and scored."""
        return np.bincount(self.test_rows, minlength=len(self.refitter.sample))

    @cached_property
    def held_out_counts(self) -> Ints:
        """As `test_counts`, including the folds whose panel could not score the row."""
        rows = np.concatenate([fold.split_rows for fold in self.folds])
        return np.bincount(rows, minlength=len(self.refitter.sample))

    def _rank_folds(self, folds: Sequence[FoldPredictions]) -> RankStatistics | None:
        """Return the statistics of these folds together, or None if a class is absent."""
        pooled = self.refitter.pool_folds(folds)
        if all(map(len, pooled.class_indices)):
            with suppress(SolverError):
                return RankStatistics(expand_sample(pooled), self.refitter.options.ties)
        return None

    @cached_property
    def _fold_statistics(self) -> list[RankStatistics | None]:
        return [self._rank_folds([fold]) for fold in self.folds]

    @cached_property
    def _repeat_statistics(self) -> list[RankStatistics]:
        edges = np.searchsorted(self.repeats, np.arange(self.repeats[-1] + 2))
        repeats = (self._rank_folds(self.folds[start:stop]) for start, stop in pairwise(edges))
        if not (complete := list(filter(None, repeats))):
            raise ValueError(
                "No repeat of cv= holds out a subject of every class. Pass stratified splits."
            )
        return complete

    @property
    def is_pooled(self) -> bool:
        """Whether the folds of a repeat are ranked together.

        Within a fold, too many pairs would share a cluster, or one weight would dominate.
        """
        return not (self.refitter.sample.is_iid_uncensored and all(self._fold_statistics))

    @property
    def _blocks(self) -> list[RankStatistics]:
        """The samples over which the indices are averaged."""
        return (
            self._repeat_statistics if self.is_pooled else list(filter(None, self._fold_statistics))
        )

    @property
    def fold_indices(self) -> Floats:
        """Each fold's indices, shape (J, M + 2); NaN if a class is absent."""
        missing = np.full(self.refitter.sample.n_classes + 2, np.nan)
        return np.array([fold.values if fold else missing for fold in self._fold_statistics])

    @cached_property
    def _index_sources(self) -> Ints:
        """The entry for each index. P_M is selected after averaging, to avoid a downward bias."""
        aucs = np.mean([block.values[N_OVERALL:] for block in self._blocks], axis=0)
        sources = np.arange(N_OVERALL + len(aucs))
        sources[PM_INDEX] = N_OVERALL + aucs.argmin()
        return sources

    @property
    def training_variance_factor(self) -> float:
        """The factor on the variance for subjects who also train the other folds' fits.

        It is 1 for a stable fit, and 1.5 for five folds that fit noise. With smaller folds more
        pairs of subjects train each other, and a single subject can reverse a weak fit.
        """
        n_folds = len(self.refitter.sample) / np.mean([len(fold.split_rows) for fold in self.folds])
        correlations = np.array([fold.refit.correlation for fold in self.folds])
        instability = n_folds * (1 - np.mean(correlations**2))
        ratio = max(n_folds / _REFERENCE_FOLDS, 1)
        return float(1 + (1 - 0.5 / ratio) * np.clip(instability, 0, min(ratio, _MAX_INSTABILITY)))

    @cached_property
    def _tested_sample(self) -> Sample:
        """The rows that were held out, without their markers."""
        sample = self.refitter.sample
        sample = replace(sample, values=sample.values[:, :0]).subset(self.test_counts.nonzero()[0])
        return expand_sample(sample, observed_only=True)

    def _average_blocks(
        self,
        blocks: Sequence[RankStatistics],
        values: Floats,
        class_variances: Floats,
        variance_factor: float,
    ) -> VarianceComponents:
        """Average the blocks' values (J, k), with the variance of testing each subject once."""
        tested = self._tested_sample
        sizes = tested.unit_weights.sizes[self.refitter.combination.order]
        class_variances = class_variances.mean(axis=0)
        if len(values) > 1:  # a class of one subject per fold varies only between the folds
            missing_variance = np.maximum(
                values.var(axis=0, ddof=1) - class_variances.sum(axis=1), 0
            )
            class_variances += np.outer(missing_variance, 1 / sizes / (1 / sizes).sum())
        block_size = np.mean([len(get_subjects(block.sample)) for block in blocks])
        n_scored = (self.test_counts / np.maximum(self.held_out_counts, 1)).sum()
        class_variances *= variance_factor * block_size / n_scored
        subject_sizes = None
        if blocks[0].components.subject_sizes is not None:
            subject_sizes = np.mean([block.components.effective_sizes for block in blocks], axis=0)
        return VarianceComponents(
            values.mean(axis=0), class_variances, sizes, tested.design.max_df, subject_sizes
        )

    @property
    def components(self) -> VarianceComponents:
        """HUM, P_A, P_M and the adjacent AUCs."""
        blocks = self._blocks
        sources = self._index_sources
        values = np.array([block.values[sources] for block in blocks])
        class_variances = np.array([block.components.class_variances[sources] for block in blocks])
        components = self._average_blocks(
            blocks, values, class_variances, self.training_variance_factor
        )
        if components.max_df >= _MIN_CLUSTER_DF:
            return components
        # So few clusters train each other's fits that they agree by construction, and their
        # variance understates the error. That of independent rows at chance is its minimum.
        tested = self._tested_sample
        sizes = np.array([*map(tested.compute_effective_size, self.refitter.combination.order)])
        binomial_variances = components.values * (1 - components.values)
        min_variances = np.outer(binomial_variances / 3, 1 / sizes)
        return replace(
            components, class_variances=np.maximum(components.class_variances, min_variances)
        )

    def list_repeat_moments(self) -> list[tuple[Floats, Floats, Floats]]:
        """Return each repeat's indices, their standard errors, and each unit's effect on them."""
        sources = self._index_sources
        return [
            (
                block.values[sources],
                block.components.std_err[sources],
                block.influence.total_effects[sources],
            )
            for block in self._repeat_statistics
        ]

    def subtract(self, other: FoldResults) -> VarianceComponents:
        """Return the indices minus those of another combination on the same splits.

        Each repeat is ranked as one sample: within folds, the noise of single pairs would exceed
        the small variance of a difference.
        """
        values, class_variances = [], []
        repeats = zip(
            self._repeat_statistics, self.list_repeat_moments(), other.list_repeat_moments()
        )
        for block, (first, first_std_err, first_effects), second_moments in repeats:
            second, second_std_err, second_effects = second_moments
            correlation = compute_correlation(first_effects, second_effects)
            variance = compute_difference_variance(first_std_err, second_std_err, correlation)
            difference = VarianceComponents.from_std_err(
                first - second, np.sqrt(variance), block.components.sizes
            )
            values.append(difference.values)
            class_variances.append(difference.class_variances)
        variance_factor = max(self.training_variance_factor, other.training_variance_factor)
        return self._average_blocks(
            self._repeat_statistics, np.array(values), np.array(class_variances), variance_factor
        )

    @property
    def mean_scores(self) -> Floats:
        """Each row's mean score over the fits that held it out; NaN if none did."""
        totals = np.where(self.test_counts > 0, 0.0, np.nan)
        for fold in self.folds:
            totals[fold.rows] += fold.scores / self.test_counts[fold.rows]
        return totals

    @property
    def classification_table(self) -> Floats:
        """Subjects by true and predicted class, in the full fit's order. Each counts once."""
        sample = self.refitter.sample
        observed = expand_sample(sample, observed_only=True)
        weights = np.zeros(len(sample))
        weights[get_subject_rows(observed)] = 1 if observed.weights is None else observed.weights
        positions = np.argsort(self.refitter.combination.order)
        rows = self.test_rows
        predicted = np.concatenate([fold.predicted for fold in self.folds])
        table = tabulate_classes(
            positions[sample.class_codes[rows]],
            positions[predicted],
            len(positions),
            weights[rows] / self.test_counts[rows],
        )
        return np.asarray(table, dtype=float)

    @property
    def selection_frequency(self) -> Floats | None:
        """The proportion of the folds that selected each marker, if there was a selection."""
        selections = [fold.refit.combination.selected for fold in self.folds]
        selected = [markers for markers in selections if markers is not None]
        if not selected:
            return None
        n_markers = self.refitter.sample.values.shape[1]
        return np.bincount(np.concatenate(selected), minlength=n_markers) / len(selected)
