"""The accuracy that a combination's fitting procedure shows on held-out subjects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, override

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curves import AreaRange, select_area
from rocformula._api.scores.fit import ScoreFit, ScoreOptions
from rocformula._core.combination.combination import CombinationOptions
from rocformula._core.combination.cross_validation import FoldResults
from rocformula._core.design.expansion import expand_sample
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import RepeatedDesign
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.inference.intervals import Estimate, compute_critical_value
from rocformula._core.measures.auc import compute_area_interval
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.typing import Floats, Ints
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.incomplete import select_scored_rows
from rocformula.exceptions import DataRemovedError

_ONLY_INDICES = (
    "This validation was saved by a version that kept only its indices. Fit again, or validate "
    "with another rng=."
)


def get_criterion_area(options: CombinationOptions) -> AreaRange | None:
    """Return the partial area that a combination maximizes, if it does."""
    area = options.area
    return AreaRange(area.rate, (area.low, area.high)) if area else None


@dataclass(frozen=True)
class ValidationRecord:
    """What a cross-validation keeps of its folds.

    Attributes
    ----------
    reference : label or None
        The class that the markers were adjusted against.
    title : str
        The splits in words; empty for the default ones.
    is_pooled : bool
        As in `FoldResults`, like ``fold_indices`` and ``repeats``.
    selection_frequency : dict or None
        By the name of each marker.
    """

    options: CombinationOptions
    reference: Any
    title: str
    is_pooled: bool
    fold_indices: Floats
    repeats: Ints
    selection_frequency: dict[str, float] | None

    def sort_selection_frequency(self) -> pd.Series:
        """Return `selection_frequency` in descending order."""
        frequency = pd.Series(self.selection_frequency, name="chosen")
        return frequency.sort_values(ascending=False, kind="stable")

    @property
    def n_folds(self) -> int:
        """The number of folds in a repeat."""
        return int(np.bincount(self.repeats).max())

    @property
    def n_repeats(self) -> int:
        """The number of repeats."""
        return int(self.repeats[-1]) + 1


class ValidatedFit(ScoreFit):
    """Out-of-fold scores. Those in `data` are each subject's mean over the repeats.

    The indices are averaged over folds. Every other measure is that of the ``held_out`` scores of
    all repeats together, with its variance scaled so that the HUM's equals the folds'.
    ``held_out_rows`` holds the index in `data` of each of those, and ``fold_table`` the mean
    classification table of a repeat. Each is None if it was not saved.
    """

    PERSISTENT = ("index_components", "area_components")
    multiclass_hint = "Use conf_int() for the HUM and the adjacent AUCs."
    is_cross_validated = True

    def __init__(
        self,
        data: Dataset[DesignSpec],
        record: ValidationRecord,
        held_out: Sample | None,
        held_out_rows: Ints | None,
        fold_table: Floats | None,
        **precomputed: Any,
    ) -> None:
        caveat = "cross-validated" if record.reference is None else "cross-validated adjusted"
        options = ScoreOptions(record.options.ties)
        super().__init__(data, options, caveat, correct_rate_errors=None, **precomputed)
        self.record = record
        self.held_out = held_out
        self.held_out_rows = held_out_rows
        self.fold_table = fold_table
        self.has_fold_orders = record.options.has_order_search
        self.criterion_area = get_criterion_area(record.options)

    @classmethod
    def from_folds(cls, data: Dataset[DesignSpec], folds: FoldResults, title: str) -> Self:
        """Summarize the folds of a combination of the markers in ``data``."""
        refitter = folds.refitter
        frequency = folds.selection_frequency
        reference = refitter.options.reference
        record = ValidationRecord(
            refitter.options,
            None if reference is None else data.labels.levels[reference],
            title,
            folds.is_pooled,
            folds.fold_indices,
            folds.repeats,
            None if frequency is None else dict(zip(data.markers.names, frequency.tolist())),
        )
        held_out = refitter.pool_folds(folds.folds)
        units = np.unique(data.sample.design.unit_codes[folds.test_rows], return_inverse=True)[1]
        scored = data.with_score(folds.mean_scores)
        # The copies of a counted row are kept or dropped together.
        is_retained = (folds.test_counts > 0) | (folds.held_out_counts == 0)
        if not is_retained.all():
            is_retained = np.isin(data.table_rows, data.table_rows[is_retained])
            scored = select_scored_rows(scored, is_retained)
        return cls(
            scored.renumber_classes(refitter.combination.order),
            record,
            replace(held_out, design=replace(held_out.design, cluster_codes=units)),
            (is_retained.cumsum() - 1)[folds.test_rows],
            folds.classification_table,
            index_components=folds.components,
        )

    @cached_property
    @override
    def classification_table(self) -> Floats:
        if self.fold_table is None:
            raise DataRemovedError(_ONLY_INDICES)
        return self.fold_table

    @override
    def check_has_scores(self, purpose: str) -> None:
        super().check_has_scores(purpose)
        if self.held_out is None:
            raise DataRemovedError(_ONLY_INDICES)

    def _expand_held_out(self, variance_factor: float) -> Sample:
        assert self.held_out is not None
        design = self.held_out.design
        n_tested = np.count_nonzero(~np.isnan(self.data.sample.marker))
        repeated = RepeatedDesign(
            design.n_rows,
            design.weights,
            design.cluster_codes,
            strata=design.strata,
            repeat_count=design.n_rows / n_tested,
            variance_factor=variance_factor,
            max_subject_df=self.data.sample.design.max_df,
        )
        return expand_sample(replace(self.held_out, design=repeated))

    @cached_property
    def variance_factor(self) -> float:
        """The variance of the validated HUM over that of the pooled scores taken as fixed."""
        pooled = RankStatistics(self._expand_held_out(1.0), self.options.ties).components.std_err[0]
        return max(float(self.index_components.std_err[0] / pooled) ** 2, 1.0) if pooled else 1.0

    @cached_property
    @override
    def source(self) -> Sample:
        if self.held_out is None:
            return self.data.sample.subset(np.arange(0))
        return self._expand_held_out(self.variance_factor)

    @cached_property
    def area_components(self) -> VarianceComponents | None:
        """The `criterion_area`, if there is one."""
        if self.criterion_area is None:
            return None
        inference, measure = select_area(self.get_estimand(None), self.criterion_area)
        value, influence = measure.linearize(inference.model)
        return influence.compute_components(value)

    def estimate_criterion_area(self, alpha: float) -> Estimate:
        """Return the interval of `area_components`."""
        area = self.criterion_area
        components = self.area_components
        assert area is not None
        assert components is not None
        z = compute_critical_value(alpha)
        return compute_area_interval(
            components, area.error_rates, components.effective_sizes.tolist(), z
        )

    def select_tested(self) -> Self:
        """Return the fit without any subjects that no split held out."""
        is_untested = np.isnan(self.data.sample.marker)
        if not is_untested.any() or self.held_out_rows is None:
            return self
        tested = self.select_subjects(np.flatnonzero(~is_untested))
        tested.index_components = self.index_components
        return tested

    @override
    def select_subjects(self, indices: Ints) -> Self:
        self.check_has_scores("A paired comparison")
        if self.held_out is None or self.held_out_rows is None:
            raise DataRemovedError(
                "This validation was saved by a version that did not link its scores to subjects, "
                "so it cannot be paired. Validate with another rng=, or pass paired=False."
            )
        if np.array_equal(indices, np.arange(len(self.data.sample))):
            return self
        new_indices = np.full(len(self.data.sample), -1)
        new_indices[indices] = np.arange(len(indices))
        rows = np.flatnonzero(new_indices[self.held_out_rows] >= 0)
        data = self.data.select_rows(indices)
        subjects = new_indices[self.held_out_rows[rows]]
        held_out = self.held_out.subset(rows)
        design = replace(held_out.design, cluster_codes=data.sample.design.unit_codes[subjects])
        return type(self)(
            data,
            self.record,
            replace(held_out, design=design),
            subjects,
            None,
            variance_factor=self.variance_factor,
        )

    @override
    def drop_rows(self) -> ValidatedFit:
        precomputed = self.get_persistent_values()
        return ValidatedFit(
            self.data.drop_rows(), self.record, None, None, self.fold_table, **precomputed
        )
