"""Averages of a regression's accuracy over its subjects' covariates."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curves import AreaRange, select_area, tabulate_areas
from rocformula._api.accuracy.fit import Grid
from rocformula._api.regression.fit import RegressionFit
from rocformula._core.design.representatives import (
    Representatives,
    find_distinct_rows,
    select_balanced_rows,
    select_systematic_rows,
)
from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.comparison import Estimand
from rocformula._core.inference.model import get_conditionals
from rocformula._core.measures.averages import approximate_accuracy
from rocformula._core.measures.subject_average import AverageChange, Stencil, SubjectAverage
from rocformula._core.typing import Floats, Ints
from rocformula._data.grid import build_covariate_grid
from rocformula._data.missing import normalize_missing
from rocformula._output.tables import concat_result_frames

# The numbers of subjects: to choose among, for an estimate, and for its standard error.
_MAX_PROFILES = 32_000
_MIN_VALUE_SUBJECTS = 500
_MIN_ERROR_SUBJECTS = 2
_MAX_ERROR_SUBJECTS = 20
_ERROR_CELLS = 400_000
# Half the probability between the two ends of a secant, for an average and for one value.
_HALF_WINDOW = 0.05
_FIXED_HALF_WINDOW = 0.2
_WINDOW_SAMPLE_SIZE = 200  # in larger samples the windows shrink

#: Maps covariate values to the measure at them.
type EstimandFunction = Callable[[pd.DataFrame], Estimand]


# Maps the weights of representative subjects to the terms of a `Stencil`: for each term, the
# covariate values that replace the subjects' own, and its coefficients.
type _TermFunction = Callable[[Floats], Sequence[tuple[Mapping[str, Any], Any]]]


class Population:
    """The subjects of a fit to average over, with their sampling weights.

    They are all the subjects of its classes, or only the cases if ``is_cases`` or if some covariate
    is defined for the cases alone. A *profile* is one of their distinct rows of covariates; a very
    large sample is thinned to `_MAX_PROFILES` of them.
    """

    def __init__(self, fit: RegressionFit, is_cases: bool) -> None:
        fit.data.check_has_rows("An average over the subjects")
        if not fit.specification.has_design_per_class:
            raise ValueError(
                "An average over the subjects needs covariates by name: build the model with "
                "from_formula."
            )
        self._fit = fit
        self.is_cases = is_cases or bool(fit.data.case_only_variables)
        sample = fit.sample
        reference = fit.specification.reference if fit.is_multiclass else fit.classes[0]
        classes = [code for code in fit.classes if code != reference or not self.is_cases]
        rows = np.concatenate([sample.class_indices[code] for code in classes])
        weights = sample.design.row_weights[rows]
        self._row_weights = weights / weights.sum()
        self._rows = rows
        self._row_values = self._encode(fit.data.covariates)[rows]
        distinct = find_distinct_rows(self._row_values, self._row_weights)
        distinct_weights = distinct.sum_weights(self._row_weights)
        thinned = select_systematic_rows(distinct_weights, _MAX_PROFILES)
        indices = distinct.indices[thinned.indices]
        profiles = fit.data.covariates.iloc[rows[indices]]
        self._columns = {name: profiles[name].to_numpy() for name in fit.variables}
        self._values = self._row_values[indices]
        self._weights = thinned.sum_weights(distinct_weights)
        self._codes = thinned.codes[distinct.codes]
        self._accuracy_cache: dict[tuple[Any, ...], Floats] = {}

    def _encode(self, frame: pd.DataFrame) -> Floats:
        """Return the covariates as numbers, with each factor as its level codes."""
        levels = self._fit.data.levels
        columns = [
            pd.Index(levels[name]).get_indexer(pd.Index(frame[name]))
            if name in levels
            else frame[name]
            for name in self._fit.variables
        ]
        return np.array(columns, dtype=float).reshape(-1, len(frame)).T

    def get_column(self, name: str) -> tuple[Floats, Floats]:
        """Return every subject's value of a numeric covariate, and the normalized weights."""
        return self._row_values[:, self._fit.variables.index(name)], self._row_weights

    def get_distribution(self, name: str) -> _CovariateDistribution:
        """Return the distribution of a numeric covariate."""
        return _CovariateDistribution(self._columns[name].astype(float), self._weights)

    def get_modal_level(self, name: str) -> Any:
        """Return the level of a factor that has the most weight."""
        codes, weights = self.get_column(name)
        return self._fit.data.levels[name][np.bincount(codes.astype(np.intp), weights).argmax()]

    def average(self, select: EstimandFunction, values: Mapping[str, Any]) -> Estimand:
        """Return the mean of a probability, with some covariates set to ``values``."""
        return self._combine(SubjectAverage, select, values, lambda _: [(values, 1)])

    def subtract(
        self, select: EstimandFunction, first: Mapping[str, Any], second: Mapping[str, Any]
    ) -> Estimand:
        """Return the mean of a measure at the ``first`` values minus that at the ``second``."""
        shared_names = first.keys() & second.keys()
        return self._combine(
            AverageChange, select, shared_names, lambda _: [(first, 1), (second, -1)]
        )

    def differentiate(
        self, select: EstimandFunction, name: str, values: Mapping[str, Any], increment: float
    ) -> Estimand:
        """Return a measure's mean slope in ``name``, per ``increment``, at any fixed ``values``.

        An empirical curve is a step function of a covariate, so each slope is a secant. Its ends
        are nearby quantiles, which keeps them inside the data however skewed the covariate is.
        """
        distribution = self.get_distribution(name)
        shrinkage = min(_WINDOW_SAMPLE_SIZE / len(self._rows), 1) ** (1 / 3)

        def list_terms(weights: Floats) -> list[tuple[dict[str, Any], Any]]:
            window: tuple[Any, Any]
            if name in values:
                half_width = _FIXED_HALF_WINDOW * shrinkage
                window = distribution.find_centered_window(values[name], half_width)
            else:
                window = distribution.find_windows(weights, _HALF_WINDOW * shrinkage)
            low, high = window
            slope = increment / (high - low)
            return [({**values, name: high}, slope), ({**values, name: low}, -slope)]

        sort_name = None if name in values else name
        return self._combine(AverageChange, select, values, list_terms, sort_name)

    def _combine(
        self,
        average_type: type[SubjectAverage],
        select: EstimandFunction,
        fixed_names: Collection[str],
        list_terms: _TermFunction,
        sort_name: str | None = None,
    ) -> Estimand:
        """Build the stencils. With a ``sort_name``, their subjects ascend in that covariate."""
        variables = self._fit.variables
        free_columns = [j for j, name in enumerate(variables) if name not in fixed_names]
        distinct = find_distinct_rows(self._values[:, free_columns], self._weights)
        profiles = distinct.indices
        weights = distinct.sum_weights(self._weights)
        features = self._build_features(profiles, free_columns)
        sort_key = np.zeros(len(profiles))
        n_value_subjects = max(_MIN_VALUE_SUBJECTS, 2 * math.isqrt(len(self._rows)))
        if len(profiles) > n_value_subjects and len(free_columns) > 1:
            # An effect is nearly a function of the accuracy, so that is worth balancing too.
            values = dict(list_terms(np.ones(1))[0][0])
            values.pop(sort_name or "", None)
            key = tuple(fixed_names), *values.items()
            if key not in self._accuracy_cache:
                inference, measure = select(self._build_frame([(profiles, values)]))
                markers = get_conditionals(inference.model, measure.at)
                self._accuracy_cache[key] = approximate_accuracy(markers)
            sort_key = self._accuracy_cache[key]
            features = np.column_stack([features, sort_key, (sort_key - weights @ sort_key) ** 2])
        min_error_subjects = _MIN_ERROR_SUBJECTS
        if sort_name is not None:
            sort_key = self._values[profiles, variables.index(sort_name)]
            min_error_subjects += 1
        n_error_subjects = _ERROR_CELLS // len(self._rows)
        n_error_subjects = min(max(n_error_subjects, min_error_subjects), _MAX_ERROR_SUBJECTS)
        selections = [
            select_balanced_rows(sort_key, features, weights, count)
            for count in (n_value_subjects, n_error_subjects)
        ]
        term_lists = [list_terms(selected.sum_weights(weights)) for selected in selections]
        # One frame for all the terms, since each call of ``select`` evaluates the formula.
        blocks = [
            (profiles[selected.indices], values)
            for selected, terms in zip(selections, term_lists)
            for values, _ in terms
        ]
        inference, measure = select(self._build_frame(blocks))
        edges = np.cumsum([0, *(len(indices) for indices, _ in blocks)]).tolist()
        measures = (measure.select_rows(slice(*bounds)) for bounds in pairwise(edges))
        stencils = [
            Stencil(
                [(next(measures), np.full(len(selected.indices), factor)) for _, factor in terms],
                self._map_rows(distinct, selected),
            )
            for selected, terms in zip(selections, term_lists)
        ]
        return Estimand(inference, average_type(DesignRows.create_empty(1), *stencils))

    def _build_features(self, profiles: Ints, columns: Sequence[int]) -> Floats:
        """Return what representatives should match: numbers, and indicators of a few levels."""
        blocks = [np.empty((len(profiles), 0))]
        for j in columns:
            values = self._values[profiles, j, None]
            n_levels = len(self._fit.data.levels.get(self._fit.variables[j], ()))
            is_expanded = 2 < n_levels <= _MAX_ERROR_SUBJECTS
            blocks.append(1.0 * (values == np.arange(n_levels)) if is_expanded else values)
        return np.hstack(blocks)

    def _build_frame(self, blocks: Sequence[tuple[Ints, Mapping[str, Any]]]) -> pd.DataFrame:
        """Stack blocks of profiles, each with some covariates replaced by the given values."""
        columns = {}
        for name, column in self._columns.items():
            dtype = object if name in self._fit.data.levels else float
            parts = [
                np.full(len(indices), values[name], dtype) if name in values else column[indices]
                for indices, values in blocks
            ]
            columns[name] = np.concatenate(parts, dtype=dtype)
        n_rows = sum(len(indices) for indices, _ in blocks)
        return pd.DataFrame(columns, pd.RangeIndex(n_rows)).infer_objects()

    def _map_rows(self, distinct: Representatives, selected: Representatives) -> Ints:
        codes = np.full(len(self._fit.sample), -1)
        codes[self._rows] = selected.codes[distinct.codes][self._codes]
        return codes

    @cached_property
    def extrapolated_proportion(self) -> float:
        """The proportion of the subjects who are outside the covariate range of some class."""
        is_outside = self._fit.flag_extrapolation(pd.DataFrame(self._columns)).get_mask()[:, 0]
        return float((self._weights * is_outside).sum())


class _CovariateDistribution:
    """The weighted empirical distribution of a numeric covariate."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        self.values, codes = np.unique(values, return_inverse=True)
        self._edges = np.cumulative_sum(np.bincount(codes, weights), include_initial=True)

    def _find_indices(self, probabilities: Any) -> Any:
        # The offset keeps rounding from deciding the side of a probability on an edge.
        return self._edges[1:-1].searchsorted(probabilities - 1e-9)

    def get_median(self) -> float:
        """Return the lower median."""
        return float(self.values[self._find_indices(0.5)])

    def find_windows(self, weights: Floats, half_width: float) -> tuple[Floats, Floats]:
        """Return the ends of a secant for each of consecutive strata with these ``weights``.

        A secant spans its stratum, and ``half_width`` of probability beyond its median's ties.
        """
        stops = weights.cumsum()
        medians = self._find_indices(stops - weights / 2)
        tail = weights / 10  # in a wide stratum, the extreme is far from most subjects
        starts = np.maximum(stops - weights, tail)
        low = np.minimum(self._edges[medians] - half_width, starts + 2e-9)
        high = np.maximum(self._edges[medians + 1] + half_width, np.minimum(stops, 1 - tail))
        return self.values[self._find_indices(low + 2e-9)], self.values[self._find_indices(high)]

    def find_centered_window(self, value: float, half_width: float) -> tuple[float, float]:
        """Return the ends of a secant around ``value``, which is one-sided at the range's ends."""
        below = self._edges[self.values.searchsorted(value, "left")]
        at_or_below = self._edges[self.values.searchsorted(value, "right")]
        indices = self._find_indices(np.array([below - half_width, at_or_below + half_width]))
        step = max(np.ptp(self.values[indices]) / 2, np.diff(self.values).min())
        low = max(value - step, min(value, self.values[0]))
        high = min(value + step, max(value, self.values[-1]))
        return float(low), float(high)


def read_population(fit: RegressionFit, average: Any) -> Population | None:
    """Read ``average=``; None means that ``at=`` has every covariate."""
    if isinstance(average, bool | np.bool_):
        return Population(fit, is_cases=False) if average else None
    if not isinstance(average, str) or average != "cases":
        raise ValueError(f"average= must be True, False or 'cases', not {average!r}.")
    return Population(fit, is_cases=True)


def read_partial_grid(fit: RegressionFit, at: Any) -> pd.DataFrame:
    """Read an ``at=`` that may omit covariates. Its values must not be missing."""
    names = fit.covariates.list_specified_variables(at, fit.variables)
    if at is not None and len(names) < len(at if isinstance(at, Mapping) else "1"):
        names = fit.variables  # so that the error lists them
    frame = build_covariate_grid(at, names)
    if (is_missing := frame.isna().any()).any():
        raise ValueError(
            f"{is_missing.idxmax()!r} has a missing value. To average over a covariate, omit it."
        )
    typical_values = fit.covariates.typical_values
    omitted = {name: typical_values[name] for name in fit.variables if name not in frame}
    return normalize_missing(frame.assign(**omitted), fit.data.designs)[list(frame)]


def list_row_values(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return each row as a dict; a frame without columns has empty ones."""
    return [{str(name): frame[name].iloc[row] for name in frame} for row in range(len(frame))]


def tabulate_averaged_areas(
    population: Population,
    fit: RegressionFit,
    at: Any,
    alpha: float,
    area_range: AreaRange,
) -> pd.DataFrame:
    """Tabulate the areas at each row of ``at``, averaged over the covariates that it omits."""
    frame = read_partial_grid(fit, at)

    def select(rows: pd.DataFrame) -> Estimand:
        return select_area(fit.get_estimand(rows), area_range)

    def tabulate_row(row: int, values: Mapping[str, Any]) -> pd.DataFrame:
        area = population.average(select, values).measure
        create_area: Any = lambda *_: area  # noqa: E731
        estimand = fit.get_estimand({**fit.covariates.typical_values, **values})._replace(
            grid=Grid(frame.iloc[row : row + 1], area.at), full_area=area, area_type=create_area
        )
        return tabulate_areas(estimand, alpha, area_range)

    return concat_result_frames(list(starmap(tabulate_row, enumerate(list_row_values(frame)))))
