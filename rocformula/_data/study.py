"""The input pipeline: every entry point reads its rows, design and outcome through this."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rocformula._core.design.expansion import expand_sample, get_subject_rows
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import take_rows
from rocformula._core.design.verification import CORRECTIONS, Correction
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.columns import (
    CodedColumn,
    Column,
    find_incomplete_rows,
    find_missing_rows,
    read_numbers,
    select_rows,
)
from rocformula._data.covariates import CovariateTerms
from rocformula._data.dataset import Dataset
from rocformula._data.follow_up import FollowUpReader
from rocformula._data.formula.design import DesignSpec
from rocformula._data.formula.factors import Factor
from rocformula._data.labels import (
    ClassLabels,
    ClassOrder,
    read_classes,
    read_reference,
    read_status,
)
from rocformula._data.leverage import check_leverage
from rocformula._data.limits import MAX_EXPANDED_ROWS
from rocformula._data.outcomes import PACKAGE_DIRECTORY, OutcomeReader, VerificationReader
from rocformula._data.sampling_units import UnitReader
from rocformula._data.table_excerpt import TableExcerpt
from rocformula._data.tables import RowSelection, get_column, get_name
from rocformula._data.validation import check_unused, validate_choice, validate_flag

_MAX_NAMED_COLUMNS = 20


@dataclass(frozen=True)
class StudyKeywords:
    """The keywords that select the rows and describe their sampling design and classes."""

    subset: Any = None
    missing: str = "drop"
    weights: Any = None
    freq_weights: Any = None
    groups: Any = None
    strata: Any = None
    positive: Any = None
    order: Any = None
    reference: Any = None
    adjust: Any = None
    verification: Any = None
    correction: str | None = None
    time: Any = None
    horizon: Any = None
    censoring: Any = None
    check_leverage: bool | None = None  # None at an entry point that has no such keyword

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick these out of an entry point's ``locals()``."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def read_reference(self, labels: ClassLabels) -> int:
        """Return the code of the healthy class."""
        # Only positive= can make 0 the label of the cases.
        is_ordered = self.order is None and self.positive is None
        return read_reference(self.reference, labels, labels.levels if is_ordered else self.order)


def get_argument_values(argument: Any, keyword: str, frame: pd.DataFrame | None) -> Any:
    """Return an argument as it is, or the column of ``frame`` that it names."""
    if isinstance(argument, tuple) and frame is not None and argument in list(frame.columns):
        return get_column(frame, argument)
    if argument is None or pd.api.types.is_list_like(argument) or hasattr(argument, "to_pandas"):
        return argument
    if frame is not None:
        return get_column(frame, argument, f"It was given as {keyword}=.")
    if isinstance(argument, str):
        raise messages.create_missing_table_error(keyword, argument)
    return argument


def create_outcome_reader(
    keywords: StudyKeywords,
    frame: pd.DataFrame | None,
    namespace: Mapping[str, Any],
    corrections: Sequence[Correction],
) -> OutcomeReader:
    """Return the reader for the outcome that the keywords describe.

    ``corrections`` are those that the analysis supports, with its default first.
    """
    if keywords.time is not None:
        return _create_follow_up_reader(keywords, frame, namespace)
    check_unused("without time=", horizon=keywords.horizon, censoring=keywords.censoring)
    if keywords.verification is None:
        check_unused("without verification=", correction=keywords.correction)
        return OutcomeReader()
    requested = corrections[0] if keywords.correction is None else keywords.correction
    correction = validate_choice(requested, "correction", CORRECTIONS)
    if correction not in corrections:
        raise ValueError(
            f'A regression takes correction="ipw" alone. For {correction!r}, use accuracy().'
        )
    terms = CovariateTerms.parse("verification", keywords.verification, frame, namespace)
    return VerificationReader(terms, correction)


def _create_follow_up_reader(
    keywords: StudyKeywords, frame: pd.DataFrame | None, namespace: Mapping[str, Any]
) -> FollowUpReader:
    for name in "order", "verification", "correction":
        if getattr(keywords, name) is not None:
            raise ValueError(
                f"{name}= does not combine with time=, under which the cases are the subjects with "
                "the event positive= by the horizon. Remove one of them."
            )
    times = get_argument_values(keywords.time, "time", frame)
    terms = None
    if (censoring := keywords.censoring) is not None:
        if isinstance(censoring, str) and censoring.replace(" ", "") == "~1":
            frame = pd.DataFrame()  # this formula needs no table, so it also serves arrays
        terms = CovariateTerms.parse("censoring", censoring, frame, namespace)
    return FollowUpReader(times, keywords.horizon, keywords.positive, terms)


class CompleteCases(NamedTuple):
    """The rows that are left, whose dataset has no markers yet, and their columns."""

    data: Dataset[DesignSpec]
    columns: dict[str, Column]


class StudyReader:
    """Reads one study, from a ``frame`` or else from ``arrays``.

    An entry point reads its classes and its markers in `rows`, calls `select_complete_cases`, and
    passes its markers to `attach_markers`. ``arrays`` are (name, values) pairs, and the first
    sets the number of rows.
    """

    def __init__(
        self,
        keywords: StudyKeywords,
        frame: pd.DataFrame | None,
        namespace: Mapping[str, Any],
        arrays: Sequence[tuple[str, Any]] = (),
        corrections: Sequence[Correction] = tuple(CORRECTIONS),
    ) -> None:
        self.keywords = keywords
        self.frame = frame
        self.outcome_reader = create_outcome_reader(keywords, frame, namespace, corrections)
        self._row_notes: tuple[str, ...] = ()
        self.adjust = None
        if keywords.adjust is not None:
            self.adjust = CovariateTerms.parse("adjust", keywords.adjust, frame, namespace)
            if not self.adjust.side.terms:
                raise ValueError(f"adjust={keywords.adjust!r} lists no covariate.")
        self._weights = get_argument_values(keywords.weights, "weights", frame)
        freq_weights = get_argument_values(keywords.freq_weights, "freq_weights", frame)
        self._units = UnitReader(keywords.groups, keywords.strata, freq_weights, frame)
        if frame is None:
            (name, first), *others = arrays
            units = self._units.arrays
            design = self._weights, *units, freq_weights, keywords.adjust, keywords.time
            index = RowSelection.find_index(first, name, [*(v for _, v in others), *design])
        else:
            index = frame.index
        self._index = index
        self.rows = RowSelection(index, keywords.subset)
        if freq_weights is not None:
            self.rows.repeat(_read_frequencies(self.rows, freq_weights))

    @property
    def design_column_names(self) -> list[Any]:
        """The columns that weight, cluster, adjust or time the rows, and so cannot be markers."""
        keywords = self.keywords
        arguments = keywords.weights, keywords.freq_weights
        names = [get_name(a, "") if pd.api.types.is_list_like(a) else a for a in arguments]
        return [
            *names,
            *self._units.column_names,
            *self.outcome_reader.column_names,
            *(self.adjust.names if self.adjust else ()),
        ]

    def read_classes(self, values: Any, name: str) -> tuple[CodedColumn, tuple[str, ...]]:
        """Code the classes by ``positive=`` or ``order=``; also return notes on them."""
        if (classes := self.outcome_reader.read_classes(self.rows, values, name)) is not None:
            return classes, ()
        column = self.rows.align(values, "category")
        return read_classes(column, name, self.keywords.positive, self.keywords.order)

    def read_status(self, values: Any, name: str) -> tuple[CodedColumn, ClassLabels]:
        """Code a regression's classes, with the reference first if there are two."""
        if (classes := self.outcome_reader.read_classes(self.rows, values, name)) is not None:
            return classes, ClassLabels(name, classes.levels)
        keywords = self.keywords
        order = ClassOrder.from_keywords(keywords.order, keywords.reference, keywords.positive)
        return read_status(self.rows.align(values, "status"), name, keywords.positive, order.levels)

    def select_complete_cases(
        self,
        classes: CodedColumn,
        class_name: str,
        columns: Mapping[str, Column],
        marker_names: Collection[str],
        keeps_levels: bool = False,
        optional_names: Collection[str] = (),
    ) -> CompleteCases:
        """Drop the rows that have a missing value or no weight, from every input at once.

        Unless ``keeps_levels``, a factor loses the levels that no complete row has. The ``columns``
        in ``optional_names`` may have missing values, unless the outcome needs them.
        """
        rows = self.rows
        outcome_reader = self.outcome_reader
        columns = dict(columns)
        if self.adjust:
            columns |= self.adjust.read_columns(rows, [class_name, *marker_names])
        if conflicts := [name for name in outcome_reader.column_names if name in columns]:
            raise ValueError(
                f"{messages.format_values(conflicts)} is part of the outcome, so it cannot also be "
                "a marker or a covariate. Remove it there."
            )
        outcome_columns = outcome_reader.read_columns(rows, class_name)
        required = [item for item in columns.items() if item[0] not in optional_names]
        required += outcome_columns.items()
        if not outcome_reader.keeps_unknown:
            required.append((class_name, classes))
        weights_name = weights = None
        if self._weights is not None:
            weights_name = get_name(self._weights, "weights")
            weights = _read_weights(rows.align(self._weights, "weights"), weights_name)
            required.append((weights_name, weights))
        id_columns = self._units.read_columns(rows)
        required += id_columns

        is_dropped = find_incomplete_rows(required, self.keywords.missing)
        self._row_notes = () if is_dropped is None else describe_missing(required)
        if weights is not None and not weights.all():
            is_dropped = weights == 0 if is_dropped is None else is_dropped | (weights == 0)
        dropped_counts = np.zeros(len(classes.levels) + 1, dtype=int)
        if is_dropped is not None:
            dropped_counts += np.bincount(classes.codes[is_dropped] + 1, None, len(dropped_counts))
            rows.filter(mask := ~is_dropped)
            classes = classes[mask]
            weights = take_rows(weights, mask.nonzero()[0])
            id_columns = [(name, ids[mask]) for name, ids in id_columns]
            outcome_columns = select_rows(outcome_columns, mask)
            if keeps_levels:
                columns = {name: column[mask] for name, column in columns.items()}
            else:
                columns = select_rows(columns, mask)

        for terms in filter(None, (self.adjust, getattr(outcome_reader, "terms", None))):
            factors = terms.side.factors.values()
            self.check_leverage(factors, columns | outcome_columns, rows.index, marker_names)
        labels = ClassLabels(class_name, classes.levels)
        outcome = outcome_reader.build_outcome(
            classes.codes, labels, columns | outcome_columns, marker_names
        )
        class_counts = _count_classes(classes, labels)
        units = self._units.build_units([ids for _, ids in id_columns], weights, rows, self._index)
        self._row_notes += units.notes
        no_columns = np.empty((len(classes), 0))
        data = Dataset(
            sample=Sample(no_columns, no_columns, outcome, units.design),
            markers=DesignSpec((), {}),
            labels=labels,
            index=rows.index.copy(),
            row_mask=rows.mask,
            class_counts=class_counts,
            dropped_counts=tuple(dropped_counts[1:].tolist()),
            n_unknown=len(classes) - sum(class_counts),
            n_dropped_unknown=int(dropped_counts[0]),
            weights_name=weights_name,
            groups_name=units.groups_name,
            notes=self._row_notes,
            row_copies=rows.copy_counts,
            subject_ids=units.subject_ids,
            table_excerpt=TableExcerpt.from_table(self.frame, self._index),
        )
        return CompleteCases(data, columns)

    def check_leverage(
        self,
        factors: Iterable[Factor],
        columns: Mapping[str, Column],
        index: pd.Index,
        marker_names: Collection[str] = (),
    ) -> None:
        """Raise if an isolated value dominates a covariate, unless ``check_leverage=False``."""
        flag = self.keywords.check_leverage
        if flag is not None and validate_flag(flag, "check_leverage"):
            check_leverage(factors, columns, index, marker_names)

    def read_reference(self, labels: ClassLabels) -> int | None:
        """Return the class that ``adjust=`` measures against, or None without it."""
        if self.adjust is None:
            check_unused("without adjust=", reference=self.keywords.reference)
            return None
        return self.keywords.read_reference(labels)

    def add_adjustment(self, cases: CompleteCases) -> Dataset[DesignSpec]:
        """Return the dataset with the covariates of any ``adjust=``."""
        data, columns = cases
        reference = self.read_reference(data.labels)
        if self.adjust is None or reference is None:
            return data
        codes = data.sample.class_codes
        return data.with_covariates(
            columns, self.adjust.fit_reference_design(columns, codes, data.labels, reference)
        )

    def attach_markers(
        self, data: Dataset[DesignSpec], markers: DesignSpec, values: Floats
    ) -> Dataset[DesignSpec]:
        """Return the dataset with its markers, and with the report on its outcome."""
        sample = replace(data.sample, values=values)
        report = self.outcome_reader.report_outcome(sample, data.labels)
        return replace(
            data,
            sample=sample,
            markers=markers,
            notes=tuple(dict.fromkeys([*data.notes, *self._row_notes, *report.notes])),
            outcome_description=report.description,
        )


def select_known_classes(cohort: Dataset[DesignSpec], columns: dict[str, Column]) -> CompleteCases:
    """Return the subjects of known class, weighted to represent the ``cohort``."""
    if not cohort.sample.outcome.needs_model:
        return CompleteCases(cohort, columns)
    sample = expand_sample(cohort.sample, observed_only=True)
    rows = get_subject_rows(sample)
    data = replace(cohort.filter_rows(rows, sample), cohort=cohort)
    return CompleteCases(data, select_rows(columns, np.isin(range(len(cohort.sample)), rows)))


def describe_missing(columns: Sequence[tuple[str, Column]]) -> tuple[str, ...]:
    """Return a note on each column's missing rows, and warn if one column has over half."""
    masks = {name: find_missing_rows(column, name) for name, column in columns}
    counts = {name: int(mask.sum()) for name, mask in masks.items() if mask is not None}
    names = sorted(counts, key=lambda name: -counts[name])
    row_count = len(columns[0][1])
    if 2 * counts[names[0]] > row_count:
        warnings.warn(
            f"{names[0]!r} is missing in {counts[names[0]]:,} of {row_count:,} rows, which are "
            "dropped. Fill it in or leave it out; to drop them without this warning, use subset=.",
            RuntimeWarning,
            skip_file_prefixes=(PACKAGE_DIRECTORY,),
        )
    parts = [f"{name!r} in {messages.format_row_count(counts[name])}" for name in names]
    if (n_others := len(parts) - _MAX_NAMED_COLUMNS) > 1:
        parts[_MAX_NAMED_COLUMNS:] = [f"and {n_others:,} other columns"]
    return (f"Rows with a missing value were dropped: {', '.join(parts)}.",)


def _count_classes(classes: CodedColumn, labels: ClassLabels) -> tuple[int, ...]:
    if len(labels.levels) < 2:
        values = f"only {messages.format_values(labels.levels)}" if labels.levels else "no values"
        raise ValueError(f"At least two categories are needed, but {labels.name!r} has {values}.")
    counts = classes.count_levels().tolist()
    if empty := [level for level, count in zip(labels.levels, counts) if not count]:
        raise ValueError(
            f"No complete row has the label {messages.format_values(empty)} of {labels.name!r}. "
            "Every group needs subjects, without a missing value or a zero weight."
        )
    return tuple(counts)


def _read_weights(values: pd.Series, name: str) -> Floats:
    weights = read_numbers(values, name).copy()
    if n_negative := np.count_nonzero(weights < 0):
        raise ValueError(
            f"The weights {name!r} are negative in {messages.format_row_count(n_negative)}."
        )
    return weights


def _read_frequencies(rows: RowSelection, freq_weights: Any) -> np.ndarray:
    name = get_name(freq_weights, "freq_weights")
    counts = read_numbers(rows.align(freq_weights, "freq_weights"), name)
    with np.errstate(invalid="ignore"):
        is_fractional = ~(np.abs(counts - counts.round()) <= 1e-9)
    for problem, is_invalid, hint in (
        ("missing", np.isnan(counts), "Write 0 for a row that counts no subject."),
        ("negative", counts < 0, "A count is 0 or more."),
        ("not whole numbers", is_fractional, "Sampling weights go in weights=."),
    ):
        if is_invalid.any():
            row_count = messages.format_row_count(np.count_nonzero(is_invalid))
            raise ValueError(f"The counts {name!r} are {problem} in {row_count}. {hint}")
    if (total := counts.round().sum()) > MAX_EXPANDED_ROWS:
        raise ValueError(
            f"The counts {name!r} add up to {total:,.0f} rows; the limit is {MAX_EXPANDED_ROWS:,}. "
            "If they scale a sample up to a population, pass them as weights=."
        )
    if not total:
        raise ValueError(f"The counts {name!r} are all 0, so no row is left. Check that column.")
    return counts.round().astype(np.intp)
