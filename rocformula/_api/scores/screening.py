"""Many markers, each evaluated separately, in one table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import batched, chain
from math import ceil, factorial
from typing import Any, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
lazy from statsmodels.stats.multitest import multipletests

from rocformula._api.accuracy.summary import list_data_notes
from rocformula._api.options import Correction, Direction, MultipleTestMethod, Ties
from rocformula._api.stacking.entry_points import capture_user_namespace, stack_results
from rocformula._core.batches import run_tasks, split_batches
from rocformula._core.design.expansion import expand_sample
from rocformula._core.design.sample import Sample
from rocformula._core.inference.hypothesis_tests import ZERO_TOLERANCE
from rocformula._core.inference.intervals import check_alpha
from rocformula._core.models.empirical import EmpiricalFit
from rocformula._core.rank_kernel.indices import (
    N_OVERALL,
    compute_index_intervals,
    compute_pairwise_intervals,
)
from rocformula._core.rank_kernel.ranking import TIES
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data.columns import factorize, select_rows
from rocformula._data.labels import normalize_label, read_direction, read_status
from rocformula._data.marker_table import MarkerTable
from rocformula._data.study import CompleteCases, StudyKeywords, StudyReader, get_argument_values
from rocformula._data.tables import as_frame, get_name
from rocformula._data.validation import is_search, validate_choice
from rocformula.exceptions import SolverError

_METHODS = get_args(MultipleTestMethod.__value__)
# A batch is a small fraction of the table, since it needs about twenty temporary arrays.
_FRACTION_OF_TABLE = 1 / 30
_MIN_CELLS = 20_000
_MAX_CELLS = 120_000
_MIN_TASKS = 32
_MAX_BATCHES_PER_TASK = 16
_INTERVAL_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]
_OTHER_INDEX_COLUMNS = ["pa", "pa_lower", "pa_upper", "pm", "pm_lower", "pm_upper"]


@stack_results
def screen(
    data: Any,
    status: Any = "D",
    markers: Any = None,
    *,
    positive: Any = None,
    order: Any = None,
    direction: Direction = "higher",
    subset: Any = None,
    ties: Ties = "fair",
    adjust: Any = None,
    reference: Any = None,
    groups: Any = None,
    strata: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    verification: Any = None,
    correction: Correction | None = None,
    time: Any = None,
    horizon: Any = None,
    censoring: Any = None,
    check_leverage: bool = True,
    method: MultipleTestMethod = "fdr_bh",
    alpha: float = 0.05,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Evaluate each of many markers separately, with a correction for multiple testing.

    Each row is what `accuracy` gives for that marker, on that marker's complete rows.

    Parameters
    ----------
    data : DataFrame
        A row for each subject and a column for each marker.
    status : str or array_like
        The column of the disease status, or of ordered categories.
    markers : sequence, optional
        The names of their columns. By default, every column of numbers or ordered grades that the
        other arguments do not use.
    positive : label, optional
        The label of the cases, unless the status is 0/1 or boolean.
    order : sequence, optional
        The categories from the healthiest to the most diseased. Three or more numbers, and an
        ordered Categorical, need none.
    direction : {"higher", "lower"}
        Which values of every marker mean disease, or a later category in `order`.
    subset : array_like, optional
        The rows to use, as a boolean mask or as index labels.
    ties, adjust, reference, groups, strata, weights, freq_weights, check_leverage
        As in `accuracy`.
    verification, correction
        The correction for verification bias, as in `accuracy`. It is applied to each marker.
    time, horizon, censoring
        A time-to-event outcome, as in `accuracy`. A list of horizons adds a ``horizon`` column.
    method : str
        How p-values become q-values, as in statsmodels' ``multipletests``. The default is
        Benjamini and Hochberg's false discovery rate.
    alpha : float
        One minus the confidence level of each interval, which is not adjusted for multiplicity.
    n_jobs : int, optional
        The number of joblib workers, each of which receives batches of markers. The result does
        not depend on it. Under ``joblib.parallel_config(backend="dask")`` they are a cluster's.

    Returns
    -------
    DataFrame
        A row for each marker, by ascending p-value. ``estimate`` is the AUC, or with more than two
        categories the HUM, in the given `direction`. The column ``direction`` says whether "higher"
        or "lower" values are associated with disease. Then come the numbers of rows, the two-sided
        test against chance, ``qvalue`` and a ``note``. A marker that cannot be tested comes last,
        and has no q-value.

    Examples
    --------
    >>> import rocformula as rf
    >>> table = rf.screen(rf.datasets.load_breast_cancer(), "Classification", positive=2)
    >>> table.query("qvalue < 0.05")["estimate"].round(2).to_dict()
    {'Glucose': 0.76, 'Resistin': 0.67, 'HOMA': 0.66}
    """
    keywords = StudyKeywords.from_arguments(locals())
    ties = validate_choice(ties, "ties", TIES)
    method = validate_choice(method, "method", _METHODS)
    check_alpha(alpha)
    if is_search(order):
        raise ValueError(
            "screen uses one order for every marker, so list the categories in order=."
        )
    frame = as_frame(data)
    labels = get_argument_values(status, "status", frame)
    name = get_name(labels, "status")
    reader = StudyReader(keywords, frame, capture_user_namespace())
    if order is None and positive is None:
        _check_class_coding(reader.rows.align(labels, "status"), name)
    classes, notes = reader.read_classes(labels, name)
    cases = reader.select_complete_cases(classes, name, {}, ())
    dataset = replace(cases.data, notes=notes, subject_ids=None)
    dataset = reader.attach_markers(dataset, dataset.markers, dataset.sample.values)
    excluded = [getattr(labels, "name", None), *reader.design_column_names]
    table = MarkerTable.from_frame(frame, markers, excluded, dataset.table_rows)
    screener = _Screener(
        reader, cases._replace(data=dataset), table, ties, read_direction(direction), alpha
    )
    return screener.run(n_jobs).tabulate(method)


def compute_qvalues(pvalues: Floats, alpha: float, method: str) -> Floats:
    """Adjust for multiple testing; a p-value of NaN is not counted as a test."""
    qvalues = np.full(len(pvalues), np.nan)
    if (is_tested := ~np.isnan(pvalues)).any():
        qvalues[is_tested] = multipletests(pvalues[is_tested], alpha, method)[1]
    return qvalues


def _check_class_coding(labels: pd.Series, name: str) -> None:
    """Unordered labels need ``positive=`` or ``order=``, as a regression's status does."""
    column = factorize(labels)
    keys = set(map(normalize_label, column.levels))
    if not column.ordered and (len(keys) <= 2 or any(isinstance(key, str) for key in keys)):
        read_status(labels, name, None)


class MarkerBatch(NamedTuple):
    """The (n_markers, n_rows) values of the ``markers`` with these indices, in one ``sample``."""

    markers: Ints
    values: Floats
    sample: Sample


@dataclass(frozen=True, eq=False)
class ScreeningTask:
    """The batches that a worker receives at once."""

    batches: tuple[MarkerBatch, ...]

    def __sizeof__(self) -> int:
        # Dask sends a large argument directly to a worker, and a small one within its task graph.
        return sum(batch.values.nbytes for batch in self.batches)


class BatchResult(NamedTuple):
    """The interval columns, the statistic and p-value, and the note of each of ``markers``."""

    markers: Ints
    estimates: Floats
    tests: Floats
    notes: np.ndarray


@dataclass(frozen=True)
class BatchAnalysis:
    """The options of a screen. With its task, they are all that a worker receives."""

    ties: Ties
    sign: int
    alpha: float
    reference: int | None
    n_columns: int

    def run_task(self, task: ScreeningTask) -> list[BatchResult]:
        """Return the result of each batch."""
        return list(map(self._analyze_batch, task.batches))

    def _analyze_batch(self, batch: MarkerBatch) -> BatchResult:
        """Analyze the markers together, unless the model of the outcome depends on each."""
        markers, values, sample = batch
        estimates = np.full((len(markers), self.n_columns), np.nan)
        tests = np.full((len(markers), 2), np.nan)
        notes = np.full(len(markers), "", dtype=object)
        if sample.outcome.allows_batches:
            estimates, tests = self._analyze(replace(sample, values=values.T), is_batched=True)
        else:
            for j in range(len(markers)):
                marker_sample = replace(sample, values=values[j, :, None])
                try:
                    estimates[[j]], tests[[j]] = self._analyze(marker_sample, is_batched=False)
                except SolverError as error:
                    notes[j] = str(error)
        notes[np.isnan(tests[:, 1]) & (notes == "")] = (
            "The marker is constant."
            if self.reference is None
            else "At the same covariates, the marker or the status is constant."
        )
        return BatchResult(markers, estimates, tests, notes)

    def _analyze(self, sample: Sample, is_batched: bool) -> tuple[Floats, Floats]:
        fit = EmpiricalFit(
            expand_sample(sample), self.ties, reference=self.reference, is_batched=is_batched
        )
        statistics = fit.compute_rank_statistics(self.sign)
        if sample.n_classes == 2:
            intervals = compute_pairwise_intervals(statistics.pair_components, self.alpha, 1)
        else:
            intervals = compute_index_intervals(statistics.components, self.alpha)
        hum, *others = np.swapaxes(list(vars(intervals).values()), 0, 1)[:N_OVERALL]
        estimates = np.concatenate([hum, *(index[[0, 2, 3]] for index in others)]).T
        test = statistics.trend_test
        return estimates, np.transpose([test.statistic, test.pvalue])


class _Screener:
    """Arrays with a row for each marker. Markers with the same subjects are analyzed together."""

    def __init__(
        self,
        reader: StudyReader,
        cases: CompleteCases,
        table: MarkerTable,
        ties: Ties,
        sign: int,
        alpha: float,
    ) -> None:
        self.reader = reader
        self.data, self.covariates = cases
        self.table = table
        self.ties = ties
        self.sign = sign
        self.alpha = alpha
        self.reference = reader.read_reference(self.data.labels)
        n_markers = len(table.column_indices)
        self.columns = _INTERVAL_COLUMNS + (
            _OTHER_INDEX_COLUMNS if self.data.labels.is_multiclass else []
        )
        self.analysis = BatchAnalysis(ties, sign, alpha, self.reference, len(self.columns))
        self.estimates = np.full((n_markers, len(self.columns)), np.nan)
        self.tests = np.full((n_markers, 2), np.nan)
        self.class_counts = np.tile(self.data.class_counts, (n_markers, 1))
        self.notes = np.full(n_markers, "", dtype=object)
        # Without a design, the subjects of a class are exchangeable.
        self._is_exchangeable = self.data.sample.is_iid_uncensored and self.reference is None

    def run(self, n_jobs: int | None) -> Self:
        """Analyze the complete markers as they are read, then each pattern of missing values.

        Only this process reads the table. The batches do not depend on ``n_jobs``.
        """
        n_markers = len(self.notes)
        n_rows = len(self.data.sample)
        n_cells = np.clip(_FRACTION_OF_TABLE * n_markers * n_rows, _MIN_CELLS, _MAX_CELLS)
        batch_size = int(n_cells) // n_rows
        # An error here is not due to any one marker, so it is raised.
        sample = self._select_sample(np.ones(n_rows, dtype=bool))
        by_pattern = defaultdict[bytes, list[int]](list)
        slices = split_batches(n_markers, batch_size)
        complete = (self._read_complete(batch, sample, by_pattern) for batch in slices)
        self._run_batches(complete, len(slices), n_jobs, "Screening")
        marker_lists = [
            np.array(markers[batch])
            for markers in by_pattern.values()
            for batch in split_batches(len(markers), batch_size)
        ]
        if marker_lists:
            incomplete = map(self._read_incomplete, marker_lists)
            self._run_batches(incomplete, len(marker_lists), n_jobs, "Screening incomplete markers")
        for marker, problem in self.table.errors.items():
            self.notes[marker] = problem
        return self

    def _run_batches(
        self, batches: Iterable[MarkerBatch | None], count: int, n_jobs: int | None, label: str
    ) -> None:
        # A cluster's overhead for one task is about the time of one batch.
        task_size = int(np.clip(count // _MIN_TASKS, 1, _MAX_BATCHES_PER_TASK))
        tasks = map(ScreeningTask, batched(filter(None, batches), task_size, strict=False))
        analyze = self.analysis.run_task
        results = run_tasks(
            analyze, tasks, n_jobs=n_jobs, label=label, total=ceil(count / task_size)
        )
        for result in chain.from_iterable(results):
            self.estimates[result.markers] = result.estimates
            self.tests[result.markers] = result.tests
            self.notes[result.markers] = result.notes

    def _read_complete(
        self, batch: slice, sample: Sample, by_pattern: defaultdict[bytes, list[int]]
    ) -> MarkerBatch | None:
        """Return the markers that have no missing value, and add the others to ``by_pattern``."""
        markers = np.arange(batch.start, batch.stop)
        values = self._read_markers(markers)
        is_present = ~np.isnan(values)
        if not (is_complete := is_present.all(axis=1)).all():
            incomplete = markers[~is_complete]
            is_present = is_present[~is_complete]
            counts = np.transpose([is_present[:, rows].sum(1) for rows in sample.class_indices])
            self.class_counts[incomplete] = counts
            patterns = counts if self._is_exchangeable else np.packbits(is_present, axis=1)
            for marker, pattern in zip(incomplete, patterns):
                by_pattern[pattern.tobytes()].append(marker)
            markers = markers[is_complete]
            values = values[is_complete]
        return MarkerBatch(markers, values, sample) if len(markers) else None

    def _read_markers(self, markers: Ints) -> Floats:
        uses_values = self.reference is not None or self.data.sample.outcome.uses_marker
        return self.table.read_markers(markers, not uses_values)

    def _select_sample(self, mask: Bools) -> Sample:
        """Return these rows with their covariates, or raise as `accuracy` would."""
        data = self.data.subset(np.flatnonzero(mask))
        data.check_two_per_class("A test")
        return self.reader.add_adjustment(
            CompleteCases(data, select_rows(self.covariates, mask))
        ).sample

    def _read_incomplete(self, markers: Ints) -> MarkerBatch | None:
        """Return markers with one pattern of missing values, or note why they cannot be tested."""
        values = self._read_markers(markers)
        if not (is_present := ~np.isnan(values[0])).any():
            self.notes[markers] = "The marker has no values."
            return None
        try:
            sample = self._select_sample(is_present)
        except ValueError as error:
            self.notes[markers] = str(error)
            return None
        if self._is_exchangeable:
            values = values[:, np.concatenate(self.data.sample.class_indices)]
            sample = sample.subset(sample.class_codes.argsort())
        return MarkerBatch(markers, values[~np.isnan(values)].reshape(len(markers), -1), sample)

    def tabulate(self, method: str) -> pd.DataFrame:
        """Return the markers by ascending p-value, with q-values by this ``method``."""
        levels = self.data.labels.levels
        table = pd.DataFrame(self.estimates, self.table.names, self.columns)
        statistic, pvalue = self.tests.T
        is_auc_centered = len(levels) == 2 and self.ties == "fair"
        trend = self.sign * (self.estimates[:, 0] - 0.5 if is_auc_centered else statistic)
        table["direction"] = np.select(
            [trend > ZERO_TOLERANCE, trend < -ZERO_TOLERANCE], ["higher", "lower"], "none"
        )
        table["n"] = self.class_counts.sum(axis=1)
        names = ["controls", "cases"] if len(levels) == 2 else levels
        table[[f"n_{name}" for name in names]] = self.class_counts
        qvalue = compute_qvalues(pvalue, self.alpha, method)
        table = table.assign(statistic=statistic, pvalue=pvalue, qvalue=qvalue, note=self.notes)
        # The statistic still orders markers whose p-values have underflowed.
        table = table.iloc[np.lexsort([-np.abs(statistic), pvalue])]
        measure = "HUM" if len(levels) > 2 else "AUC"
        table.attrs = {
            "measure": measure if self.reference is None else f"adjusted {measure}",
            "chance": 1 / factorial(len(levels)),
            "order": list(levels),
            "method": method,
        }
        if self.reference is not None:
            table.attrs["reference"] = levels[self.reference]
        if notes := list_data_notes(self.data):
            table.attrs["note"] = " ".join(notes)
        return table
