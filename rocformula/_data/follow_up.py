"""From ``time=``, ``horizon=`` and ``censoring=`` to a `CensoredOutcome`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from numbers import Real
from typing import Any, override

import numpy as np
import pandas as pd

from rocformula._core.design.sample import Sample
from rocformula._core.design.survival import (
    CENSORED,
    CENSORED_PER_COVARIATE,
    COMPETING_EVENT,
    EVENT,
    CensoredOutcome,
    CensoringFit,
    classify_at_horizon,
)
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import CodedColumn, Column, Level, factorize, read_numbers
from rocformula._data.covariates import CovariateTerms
from rocformula._data.labels import ClassLabels, normalize_label
from rocformula._data.limits import MAX_CLASSES
from rocformula._data.outcomes import OutcomeReader, OutcomeReport
from rocformula._data.tables import RowSelection, as_series, get_name

_CENSORED_LABELS = frozenset([0, "censored"])
_EXTREME_WEIGHT = 10
# In the default model, a factor's rarer levels join its most frequent one.
_MAX_LEVELS = 30
# A horizon below this fraction of the median time, with one event, is probably in other units.
_MIN_RELATIVE_HORIZON = 0.05
_DAY = pd.Timedelta(days=1)


def read_horizon(horizon: Any) -> float:
    """Return one horizon as a number; a timedelta is in days."""
    if pd.api.types.is_list_like(horizon):
        raise TypeError(
            "This call takes one horizon=, not a list. With a list, use from_formula or accuracy()."
        )
    if _is_timedelta(horizon):
        horizon = pd.Timedelta(horizon) / _DAY
    if (
        isinstance(horizon, bool)
        or not isinstance(horizon, Real)
        or not 0 < float(horizon) < np.inf
    ):
        raise ValueError(
            "With time=, horizon= must be the positive time by which an event makes a subject a "
            f"case, as a number or a timedelta, not {horizon!r}."
        )
    return float(horizon)


def _is_timedelta(value: Any) -> bool:
    return isinstance(value, timedelta | np.timedelta64)


@dataclass
class FollowUpReader(OutcomeReader):
    """Reads each subject's follow-up time, and the event that ended it.

    Attributes
    ----------
    times : array_like
        The values of ``time=``.
    terms : CovariateTerms or None
        Those of ``censoring=``; None for the default model.
    """

    times: Any
    horizon: Any
    positive: Any
    terms: CovariateTerms | None

    _cause: Level = field(default=1, init=False)
    _causes: CodedColumn = field(init=False)
    _row_times: Floats = field(init=False)
    _covariate_names: list[str] = field(init=False)

    keeps_unknown = True

    @property
    def _time_name(self) -> str:
        return get_name(self.times, "time")

    @property
    @override
    def column_names(self) -> list[str]:
        return [self._time_name]

    def _format_time(self, time: float) -> str:
        return f"{time:,g} days" if _is_timedelta(self.horizon) else f"{time:,g}"

    @override
    def read_classes(self, rows: RowSelection, values: Any, name: str) -> CodedColumn:
        horizon = read_horizon(self.horizon)
        self._row_times = self._read_times(rows.align(self.times, "time"))
        events = factorize(rows.align(values, "the event"))
        # A subset may lack censored rows, so the whole column decides how it is coded.
        is_full_table = bool(rows.mask.all())
        self._cause = self._find_cause(events if is_full_table else _factorize(values), name)
        codes = {normalize_label(self._cause): EVENT} | dict.fromkeys(_CENSORED_LABELS, CENSORED)
        causes = [codes.get(normalize_label(level), COMPETING_EVENT) for level in events.levels]
        self._causes = events.recode(causes, (CENSORED, EVENT, COMPETING_EVENT))
        known_causes = self._causes.codes.clip(min=CENSORED)
        return CodedColumn(classify_at_horizon(self._row_times, known_causes, horizon), (0, 1))

    def _read_times(self, values: pd.Series) -> Floats:
        name = self._time_name
        value_type = pd.api.types.infer_dtype(values)
        if values.dtype.kind == "M" or value_type.startswith(("date", "period")):
            raise TypeError(
                f"time={name!r} holds dates. Subtract each subject's date of entry, and pass a "
                "timedelta as horizon=."
            )
        has_timedeltas = values.dtype.kind == "m" or value_type == "timedelta"
        if has_timedeltas != _is_timedelta(self.horizon):
            raise TypeError(
                f"time={name!r} holds {'timedeltas' if has_timedeltas else 'numbers'}, so "
                f"horizon={self.horizon!r} must be "
                + ("one too, such as pd.Timedelta(days=365)." if has_timedeltas else "a number.")
            )
        times = read_numbers(pd.to_timedelta(values) / _DAY if has_timedeltas else values, name)
        for problem, is_invalid in (
            ("missing", np.isnan(times)),
            ("negative", times < 0),
            ("infinite", np.isinf(times)),
        ):
            if count := int(np.count_nonzero(is_invalid)):
                raise ValueError(
                    f"time={name!r} is {problem} in {messages.format_row_count(count)}, first at "
                    f"the index {messages.format_values(values.index[is_invalid][:1])}. Give every "
                    "subject the time of the event or of the last contact, or exclude those rows."
                )
        return times

    def _find_cause(self, events: CodedColumn, name: str) -> Level:
        """Return the label of the event of interest, after checking how censoring is coded."""
        labels = {normalize_label(level): level for level in events.levels}
        labels_text = messages.format_values(events.levels)
        causes = labels.keys() - _CENSORED_LABELS
        if len(causes) > MAX_CLASSES:
            raise ValueError(
                f"The event {name!r} has {len(labels):,} distinct values. If it is the time or the "
                "marker, the arguments are swapped."
            )
        if not causes:
            raise ValueError(
                f"{name!r} has no event: its only value is {labels_text or 'NaN'}. Code an event "
                "as 1, and censoring as 0."
            )
        if len(causes) == len(labels) > 1:
            raise ValueError(
                f"The event {name!r} has the labels {labels_text}, but with time= censoring must "
                f"be 0. Recode it, as in data[{name!r}] == {events.levels[-1]!r}. If no subject "
                "is censored, pass the status at the horizon, without time=."
            )
        if self.positive is None and causes != {1}:
            raise ValueError(
                f"The event {name!r} has the labels {labels_text}. Name the cause of interest with "
                "positive=; the other causes then compete with it."
            )
        key = 1 if self.positive is None else normalize_label(self.positive)
        if key not in causes:
            raise ValueError(
                f"positive={self.positive!r} is not among the events of {name!r}: "
                f"{messages.format_values([labels[key] for key in labels if key in causes])}. "
                "With time=, 0 means censored."
            )
        return labels[key]

    @override
    def read_columns(self, rows: RowSelection, class_name: str) -> dict[str, Column]:
        excluded = [class_name, self._time_name]
        if self._time_name == class_name:
            raise ValueError(f"time= and the event are both named {class_name!r}. Rename one.")
        columns = self.terms.read_columns(rows, excluded) if self.terms else {}
        causes = np.where(self._causes.codes < 0, np.nan, self._causes.codes)
        return columns | {self._time_name: self._row_times, class_name: causes}

    @override
    def build_outcome(
        self,
        class_codes: Ints,
        labels: ClassLabels,
        columns: Mapping[str, Column],
        marker_names: Collection[str],
    ) -> CensoredOutcome:
        columns = dict(columns)
        times = np.array(columns.pop(self._time_name))
        causes = np.array(columns.pop(labels.name), dtype=np.intp)
        horizon = read_horizon(self.horizon)
        self._check_horizon(times, causes, horizon, labels.name)
        exog = ranked_exog = np.empty((len(times), 0))
        if self.terms:
            exog = self.terms.build_matrix(columns, len(times))
        else:
            self._covariate_names = [
                name
                for name in sorted(columns)
                if name in marker_names or not _encodes_class(columns[name], class_codes)
            ]
            ranked_exog, exog = (
                np.column_stack([exog, *(_to_matrix(columns[name]) for name in names)])
                for names in (
                    [name for name in self._covariate_names if name in marker_names],
                    [name for name in self._covariate_names if name not in marker_names],
                )
            )
        keywords = {
            "time": self._time_name,
            "horizon": pd.Timedelta(self.horizon).to_timedelta64()
            if _is_timedelta(self.horizon)
            else horizon,
            "positive": self._cause,
            "censoring": self.terms and self.terms.formula,
        }
        return CensoredOutcome(
            class_codes,
            n_classes=2,
            times=times,
            causes=causes,
            horizon=horizon,
            exog=exog,
            ranked_exog=ranked_exog,
            is_default_model=self.terms is None,
            adds_marker=self.terms is None and not marker_names,
            keywords=keywords,
        )

    def _check_horizon(self, times: Floats, causes: Ints, horizon: float, name: str) -> None:
        event_times = times[causes == EVENT]
        if not event_times.size:
            raise ValueError(f"No complete row has the event {name} = {self._cause!r}.")
        n_cases = np.count_nonzero(event_times <= horizon)
        if times.max() <= horizon:
            problem = "leaves no subject under follow-up. Choose one before the last time"
        elif not n_cases:
            problem = "is before the first event. Choose a later one"
        elif n_cases == 1 and horizon < _MIN_RELATIVE_HORIZON * np.median(times):
            problem = "includes only one event. Choose a later one"
        else:
            return
        raise ValueError(
            f"horizon={self._format_time(horizon)} {problem}, in the units of "
            f"{self._time_name!r}: the first event is at {self._format_time(event_times.min())}, "
            f"and follow-up ends at {self._format_time(times.max())}."
        )

    @override
    def report_outcome(self, sample: Sample, labels: ClassLabels) -> OutcomeReport:
        fit: Any = sample.outcome_fit
        assert isinstance(fit, CensoringFit)
        outcome = fit.outcome
        counts = np.bincount(outcome.causes, outcome.times <= outcome.horizon, 3).astype(int)
        controls = f"{len(sample) - counts.sum():,} event-free at the horizon"
        if counts[COMPETING_EVENT]:
            controls += f", and {counts[COMPETING_EVENT]:,} with a competing event"
        weights = fit.censoring_weights.compress(outcome.class_codes >= 0)
        description = {
            "Cases": f"{counts[EVENT]:,} with the event {labels.name} = {self._cause}",
            "Controls": controls,
            "Horizon": f"{self._time_name} = {self._format_time(outcome.horizon)}",
            "Censored": f"{counts[CENSORED]:,} of {len(sample):,} by the horizon",
            "Censoring model": self._describe_model(fit),
            "Censoring weights": f"{weights.min():,.2f} to {weights.max():,.2f}",
        }
        if not (n_extreme := int(np.count_nonzero(weights > _EXTREME_WEIGHT))):
            return OutcomeReport(description, ())
        note = (
            f"The censoring weight exceeds {_EXTREME_WEIGHT} in "
            f"{messages.format_row_count(n_extreme)}, because few such subjects were followed to "
            "the horizon. The estimates may be unstable; an earlier horizon= has smaller weights."
        )
        return OutcomeReport(description, (note,))

    def _describe_model(self, fit: CensoringFit) -> str:
        outcome = fit.outcome
        if not fit.n_covariates:
            reason = f" (fewer than {CENSORED_PER_COVARIATE} censored)"
            return "Kaplan-Meier" + (reason if outcome.is_default_model else "")
        if self.terms:
            return f"Cox, {self.terms.formula}"
        names = messages.format_values(self._covariate_names)
        n_columns = outcome.exog.shape[1] + outcome.ranked_exog.shape[1]
        if fit.n_covariates < n_columns:
            return f"Cox, on the strongest {fit.n_covariates} of {n_columns} columns of {names}"
        return f"Cox, on {names}"


def _factorize(values: Any) -> CodedColumn:
    return factorize(as_series(values, "the event"))


def _encodes_class(column: Column, class_codes: Ints) -> bool:
    """Return whether a covariate is constant in a class, like an interaction with the status.

    Such a column reveals the outcome, so it cannot predict censoring from baseline.
    """
    values = column.codes if isinstance(column, CodedColumn) else column
    return any(np.ptp(values[class_codes == code]) == 0 for code in (0, 1))


def _to_matrix(column: Column) -> Floats:
    """Return numbers as they are, and a factor as indicators of its most frequent levels."""
    if not isinstance(column, CodedColumn):
        return column
    levels = np.argsort(-column.count_levels(), kind="stable")[1:_MAX_LEVELS]
    return (column.codes[:, None] == levels).astype(float)
