"""A sample together with its labels and its designs, as every model holds it."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from rocformula._core.design.expansion import ExpandedDesign
from rocformula._core.design.sample import Sample
from rocformula._core.design.survival import CensoredOutcome
from rocformula._core.sparse import convert_to_dense
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import CodedColumn, Column, Level
from rocformula._data.formula.design import DesignSpec
from rocformula._data.formula.expression import Expression
from rocformula._data.formula.identifiers import check_no_stored_ids
from rocformula._data.formula.response import Response
from rocformula._data.labels import ClassLabels
from rocformula._data.subject_ids import SubjectIds, hash_subject_ids
from rocformula._data.table_excerpt import TableExcerpt
from rocformula.exceptions import DataRemovedError, TooFewSubjectsError


@dataclass(frozen=True, eq=False)
class Dataset[Markers: (Response, DesignSpec)]:
    """The complete rows of an analysis. No array shares memory with the user's, or may be changed.

    Attributes
    ----------
    markers : Response or DesignSpec
        How ``sample.values`` come from a table: one marker that is modeled, or a panel.
    index : Index
        The labels of the rows used.
    row_mask : ndarray of bool
        Which rows of the user's table were used; it pairs two fits whatever the index.
    class_counts, dropped_counts : tuple of int
        The rows of each class that were used, and dropped for a missing value or a zero weight.
    n_unknown, n_dropped_unknown : int
        The same for rows of unknown class.
    row_copies : ndarray of int, or None
        Under ``freq_weights=``, how many consecutive rows each used row of the table has become.
    subject_ids : tuple, ndarray or None
        Under ``groups=``, the ID of each cluster or its digest, in the order of the IDs.
    design, scale_design : DesignSpec
        How ``sample.exog`` and any ``sample.scale_exog`` come from a table.
    expression : Expression or None
        The mean function of a nonlinear formula, to be called with ``sample.exog``.
    other_covariates : dict
        The values, or level codes, of each covariate that is not itself a column of the design.
    notes : tuple of str
        Sentences for the summary.
    outcome_description : dict
        The summary's lines on the model of the outcome; empty if every class was observed.
    cohort : Dataset or None
        All the subjects, if these rows are only those of known class, weighted to represent them.
    removed_cluster_counts : tuple of int, or None
        The `cluster_counts` of rows that have been removed.
    table_excerpt : TableExcerpt or None
        Evidence for pairing by row numbers. It has unused columns, so it is never saved.
    """

    _: KW_ONLY
    sample: Sample
    markers: Markers
    labels: ClassLabels
    index: pd.Index
    row_mask: Bools
    class_counts: tuple[int, ...]
    dropped_counts: tuple[int, ...]
    n_unknown: int = 0
    n_dropped_unknown: int = 0
    weights_name: str | None = None
    groups_name: str | None = None
    row_copies: Ints | None = None
    subject_ids: SubjectIds | None = None
    design: DesignSpec = field(default_factory=partial(DesignSpec, (), {}))
    scale_design: DesignSpec | None = None
    expression: Expression | None = None
    other_covariates: dict[str, np.ndarray] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    outcome_description: dict[str, str] = field(default_factory=dict)
    cohort: Dataset[DesignSpec] | None = None
    removed_cluster_counts: tuple[int, ...] | None = None
    table_excerpt: TableExcerpt | None = None

    @property
    def subjects(self) -> Dataset[Any]:
        """All the subjects, whether or not their class is known."""
        return self.cohort or self

    @property
    def table_rows(self) -> Ints:
        """The index in the user's table of each row used."""
        copies = 1 if self.row_copies is None else self.row_copies
        return np.flatnonzero(self.row_mask).repeat(copies)

    @property
    def designs(self) -> list[DesignSpec]:
        """The design of the mean, and any of the scale."""
        return [design for design in (self.design, self.scale_design) if design is not None]

    @property
    def variables(self) -> list[str]:
        """The covariates of the mean and of the scale, without the status."""
        return list(dict.fromkeys(name for design in self.designs for name in design.variables))

    @property
    def levels(self) -> dict[str, tuple[Level, ...]]:
        """The levels of each covariate that is a factor."""
        return {**design.levels for design in self.designs}

    @cached_property
    def case_only_variables(self) -> list[str]:
        """The covariates that only cases have, such as a stage or a time to diagnosis."""
        in_scale = self.scale_design.variables if self.scale_design else ()
        return [name for name in self.design.case_only_variables if name not in in_scale]

    @property
    def n_rows(self) -> int:
        """The rows used, with those of unknown class. It is unchanged by `drop_rows`."""
        return sum(self.class_counts) + self.n_unknown

    @property
    def has_rows(self) -> bool:
        """False after `drop_rows`."""
        return len(self.sample) > 0

    @property
    def cluster_counts(self) -> tuple[int, ...] | None:
        """Under ``groups=``, the number of clusters in all and then in each class."""
        if not self.has_rows or self.sample.design.cluster_codes is None:
            return self.removed_cluster_counts
        return self.sample.design.n_units, *self.sample.class_unit_counts

    @property
    def class_unit_counts(self) -> tuple[int, ...]:
        """The number of clusters in each class, or of rows if there are no clusters."""
        return self.class_counts if self.cluster_counts is None else self.cluster_counts[1:]

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """The cleaned `variables` of the rows used, under their `index`."""
        exog = self.sample.exog
        columns: dict[str, Column] = {
            name: convert_to_dense(exog[:, j])
            for name, j in self.design.passthrough_columns.items()
        }
        labeled = {**design.labeled for design in self.designs}
        for name, values in self.other_covariates.items():
            columns[name] = CodedColumn(values, *labeled[name]) if name in labeled else values
        return build_frame({name: columns[name] for name in self.variables}, self.index)

    def check_has_rows(self, purpose: str) -> None:
        """Raise if the rows were removed."""
        if not self.has_rows:
            raise DataRemovedError(
                f"{purpose} needs the subject-level data, which remove_data() has dropped."
            )

    def check_two_per_class(self, purpose: str) -> None:
        """Raise if some class has a single independent subject."""
        counts = dict(zip(self.labels.levels, self.class_unit_counts))
        if not (too_small := {level: count for level, count in counts.items() if count < 2}):
            return
        subjects = f"IDs of {self.groups_name!r}" if self.groups_name else "subjects"
        if isinstance(outcome := self.subjects.sample.outcome, CensoredOutcome):
            # The classes are the status at the horizon, and not the labels of the event column.
            n_controls, n_cases = self.class_unit_counts
            name, direction = (
                ("control", "an earlier") if n_controls <= n_cases else ("case", "a later")
            )
            raise TooFewSubjectsError(
                f"{purpose} needs at least two {subjects} among both the cases and the controls, "
                f"but horizon={outcome.horizon:,g} leaves "
                f"{'one' if min(n_controls, n_cases) else 'no'} {name}. Choose {direction} horizon."
            )
        raise TooFewSubjectsError(
            f"{purpose} needs at least two {subjects} in each category, but "
            f"{messages.format_values(too_small)} of {self.labels.name!r} has "
            f"{'one' if all(too_small.values()) else 'fewer'}. Merge it with an adjacent "
            "category, or exclude it with subset=."
        )

    def with_values(self, values: Floats) -> Self:
        """Return the dataset with other values of its markers."""
        return replace(self, sample=replace(self.sample, values=values))

    def with_score(
        self: Dataset[DesignSpec], scores: Floats, name: str = "score"
    ) -> Dataset[DesignSpec]:
        """Return the dataset with one marker, called ``name``."""
        return replace(self.with_values(scores[:, None]), markers=DesignSpec.from_matrix([name]))

    def with_covariates(
        self,
        columns: Mapping[str, Column],
        mean: tuple[DesignSpec, Floats],
        scale: tuple[DesignSpec, Floats] | None = None,
    ) -> Self:
        """Return the dataset with these designs and their matrices, built from ``columns``."""
        design: DesignSpec = mean[0]
        scale_design: DesignSpec | None = scale[0] if scale else None
        names = [*design.variables, *(scale_design.variables if scale_design else ())]
        others = {name: columns[name] for name in names if name not in design.passthrough_columns}
        return replace(
            self,
            sample=replace(self.sample, exog=mean[1], scale_exog=scale[1] if scale else None),
            design=design,
            scale_design=scale_design,
            other_covariates={
                name: np.array(getattr(column, "codes", column)) for name, column in others.items()
            },
        )

    def renumber_classes(self, order: Ints) -> Self:
        """Return the dataset in which class ``order[k]`` is numbered k."""

        def reorder[Item](values: tuple[Item, ...]) -> tuple[Item, ...]:
            return tuple(values[k] for k in order)

        clusters: tuple[int, ...] = self.removed_cluster_counts or ()
        return replace(
            self,
            sample=self.sample.renumber_classes(order),
            labels=ClassLabels(self.labels.name, reorder(self.labels.levels)),
            class_counts=reorder(self.class_counts),
            dropped_counts=reorder(self.dropped_counts),
            removed_cluster_counts=(clusters[0], *reorder(clusters[1:])) if clusters else None,
        )

    def subset(self, rows: Ints, sample: Sample | None = None) -> Self:
        """Return these rows, in this order. A ``sample`` of them replaces the default one."""
        sample = self.sample.subset(rows) if sample is None else sample
        ids = self.subject_ids
        if ids is not None:
            ids = hash_subject_ids(ids, np.unique(self.sample.design.unit_codes[rows]))
        class_counts = tuple(map(len, sample.class_indices))
        return replace(
            self,
            sample=sample,
            subject_ids=ids,
            index=self.index[rows],
            class_counts=class_counts,
            n_unknown=len(rows) - sum(class_counts),
            other_covariates={name: values[rows] for name, values in self.other_covariates.items()},
            cohort=None,
        )

    def filter_rows(self, rows: Ints, sample: Sample | None = None) -> Self:
        """As `subset` for ascending ``rows``, which keep their indices in the user's table."""
        row_mask = np.zeros_like(self.row_mask)
        row_mask[self.table_rows[rows]] = True
        copies = None if self.row_copies is None else self.row_copies[row_mask[self.row_mask]]
        return replace(self.subset(rows, sample), row_mask=row_mask, row_copies=copies)

    def select_rows(self, rows: Ints) -> Self:
        """Return `filter_rows` if ``rows`` ascend, and otherwise `subset`."""
        return self.filter_rows(rows) if (np.diff(rows) > 0).all() else self.subset(rows)

    def select_subjects(self, indices: Ints) -> tuple[Self, Ints]:
        """Return the dataset of these `subjects`, with any weights refitted, and its rows here."""
        design = self.sample.design
        if self.cohort is None or not isinstance(design, ExpandedDesign):
            return self.subset(indices), indices
        cohort = self.cohort.subset(indices)
        rows, design = design.select_subjects(indices, cohort.sample)
        selected = self.subset(rows, self.sample.select_rows(rows, design))
        return replace(selected, cohort=cohort), rows

    def drop_rows(self) -> Self:
        """Return the same description of the data, with every per-row array emptied."""
        terms: list[Any] = [self.expression] if self.expression else []
        specs: list[Any] = [self.markers, *self.designs]
        for spec in specs:
            terms += spec.factors.values() if isinstance(spec, DesignSpec) else [spec.factor]
        check_no_stored_ids({term.code: term.namespace for term in terms})
        return replace(
            self.subset(np.arange(0)),
            markers=self.markers.drop_rows(),
            index=pd.RangeIndex(0),
            row_mask=self.row_mask[:0].copy(),
            class_counts=self.class_counts,
            n_unknown=self.n_unknown,
            row_copies=None,
            subject_ids=None,
            table_excerpt=None,
            removed_cluster_counts=self.cluster_counts,
        )


def build_frame(columns: Mapping[str, Column], index: pd.Index) -> pd.DataFrame:
    """Return columns that have been read as a table with these row labels."""
    arrays = {
        name: column.to_series().array if isinstance(column, CodedColumn) else column
        for name, column in columns.items()
    }
    return pd.DataFrame(arrays, index=index, copy=False)
