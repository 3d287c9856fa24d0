"""Repeating a combination's entire fit on training folds, or on resamples."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from rocformula._core.batches import run_tasks
from rocformula._core.combination.adjusted import compute_evaluation_scores
from rocformula._core.combination.combination import Combination, CombinationOptions
from rocformula._core.combination.fitting import fit_combination
from rocformula._core.design.bootstrap import Bootstrap, BootstrapOptions, drop_failures
from rocformula._core.design.expansion import fix_observed_weights
from rocformula._core.design.folds import Split
from rocformula._core.design.sample import Sample
from rocformula._core.linalg import normalize_rows
from rocformula._core.preprocessing import fill_medians, winsorize_outliers
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.rank_kernel.youden import classify_scores, find_youden_cutoffs
from rocformula._core.ranks import merge_ties
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_REFITS_PER_TASK = 5


class Refit(NamedTuple):
    """A fit, its scores' correlation with the full fit's, and the factor that equates their SDs."""

    combination: Combination
    correlation: float
    scale_factor: float


class FoldPredictions(NamedTuple):
    """The scores of held-out ``rows``, and their classes by the training rows' cut-offs.

    ``split_rows`` also has the held-out rows that lack a marker of the fold's panel.
    """

    rows: Ints
    scores: Floats
    predicted: Ints
    refit: Refit
    split_rows: Ints


@dataclass(frozen=True)
class Refitter:
    """A sample, the options of a combination, and its fit to all the rows."""

    sample: Sample
    options: CombinationOptions
    combination: Combination

    @classmethod
    def fit(cls, sample: Sample, options: CombinationOptions) -> Refitter:
        """Fit the combination."""
        return cls(sample, options, fit_combination(fix_observed_weights(sample), options))

    @cached_property
    def observed(self) -> Refitter:
        """The same fit, with only the subjects of known class, at their estimated weights."""
        return replace(self, sample=fix_observed_weights(self.sample))

    @cached_property
    def _winsorized(self) -> Floats:
        """The markers without NaN, or the outliers that would dominate every correlation."""
        return winsorize_outliers(fill_medians(self.sample.values))

    def _compute_centered_scores(self, combination: Combination) -> Floats:
        scores = combination.compute_raw_scores(self._winsorized, self.sample.exog)
        return scores - scores.mean()

    @cached_property
    def _full_scores(self) -> Floats:
        return self._compute_centered_scores(self.combination)

    def refit(self, training: Sample) -> Refit:
        """Fit other rows. After an order search, the score is oriented like the full fit's."""
        combination = fit_combination(training, self.options)
        scores = self._compute_centered_scores(combination)
        correlation = float(normalize_rows(scores) @ normalize_rows(self._full_scores))
        scale_factor = float(self._full_scores.std() / scores.std()) if correlation else 1.0
        if self.options.has_order_search and self.options.standardize and correlation < 0:
            return Refit(combination.reverse_order(), -correlation, scale_factor)
        return Refit(combination, correlation, scale_factor)

    def predict_folds(self, splits: Sequence[Split], n_jobs: int | None) -> list[FoldPredictions]:
        """Score and classify the held-out rows of each split."""
        return run_tasks(self._predict_fold, splits, n_jobs=n_jobs, label="Validating")

    def _predict_fold(self, split: Split) -> FoldPredictions:
        sample = self.sample
        training = fix_observed_weights(sample.subset(split.get_train_rows(len(sample))))
        refit = self.refit(training)
        combination = refit.combination
        scored = combination.score_sample(training)
        if not all(map(len, scored.class_indices)):  # no marker is observed in every class
            scored = combination.score_sample(
                replace(training, values=fill_medians(training.values))
            )
        statistics = RankStatistics(scored, self.options.ties)
        rows = split.test_rows[combination.find_scorable_rows(sample.values[split.test_rows])]
        scores = compute_evaluation_scores(
            combination, self.options.reference, training, sample.subset(rows)
        )
        positions = classify_scores(scores, find_youden_cutoffs(statistics.ranking))
        return FoldPredictions(rows, scores, combination.order[positions], refit, split.test_rows)

    def pool_folds(self, folds: Sequence[FoldPredictions]) -> Sample:
        """Return the held-out rows on the full fit's scale, with classes in each fold's order."""
        sample = self.sample
        rows = np.concatenate([fold.rows for fold in folds])
        scores = np.concatenate([fold.scores * fold.refit.scale_factor for fold in folds])
        outcomes = (
            sample.outcome.renumber(np.argsort(fold.refit.combination.order)) for fold in folds
        )
        class_codes = np.concatenate(
            [outcome.class_codes[fold.rows] for outcome, fold in zip(outcomes, folds)]
        )
        pooled = replace(sample.drop_covariates(), values=sample.values[:, :0]).subset(rows)
        return replace(
            pooled,
            values=merge_ties(scores, self.combination.noise)[:, None],
            outcome=replace(pooled.outcome, class_codes=class_codes),
        )

    def bootstrap_coefficients(self, options: BootstrapOptions) -> Floats:
        """Refit on resamples. Each row is on the full fit's scale, and has unit norm."""
        bootstrap = Bootstrap.from_sample(self.sample, options)
        refit = partial(self._refit_coefficients, bootstrap.units)
        return drop_failures(bootstrap.run(refit, _REFITS_PER_TASK))

    def _refit_coefficients(self, units: Ints, counts: Floats, _: Ints) -> Floats:
        # Copies of a subject share a cluster, so that no inner fold is tested on its training rows.
        design = self.sample.design
        design = replace(design, weights=design.draw_weights, cluster_codes=units, strata=None)
        sample = replace(self.sample, design=design)
        coefficients = np.full((len(counts), len(self.combination.weights)), np.nan)
        for replicate, replicate_counts in zip(coefficients, counts):
            rows = np.arange(len(sample)).repeat(replicate_counts.astype(np.intp))
            with suppress(SolverError):
                refit = self.refit(fix_observed_weights(sample.subset(rows))).combination
                replicate[:] = normalize_rows(refit.weights * self._compute_scale_ratios(refit))
        return coefficients

    def _compute_scale_ratios(self, refit: Combination) -> Floats | float:
        """Return the standard deviation in the full sample of each of a refit's features."""
        if refit.signs is not None or not refit.weights.any():
            return 1.0
        if refit.transform is None:
            return self.combination.scale / refit.scale
        features = refit.compute_features(refit.adjust_markers(self._winsorized, self.sample.exog))
        return features.std(axis=0)
