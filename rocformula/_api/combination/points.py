"""A combination as a points table: marker values to points, and total points to probabilities."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocformula._api.combination.coefficients import ScoreTerm, compute_score_terms, round_knots
from rocformula._api.combination.fit import CombinationFit
from rocformula._core.typing import Floats
from rocformula._data.columns import Level
from rocformula._data.formula.design import DesignSpec
from rocformula._output.blocks import Table
from rocformula._output.summary import Summary

_MAX_POINTS = 100
_POINT_DECIMALS = 2
_PROBABILITY_DECIMALS = 4
_MAX_INTERPOLATION_ERROR = 1e-3
_MIN_GRID_INTERVALS = 8


class PointsTable(NamedTuple):
    """The two look-up tables from `CombinationResults.get_points_table`.

    Interpolate linearly between the rows of each.

    Parameters
    ----------
    points : DataFrame
        ``marker``, ``value`` and ``points``. A factor has a row for each level. Under
        ``missing="impute"``, the row whose value is NaN has the points of a missing value.
    probabilities : DataFrame
        A column for each category, indexed by ``total_points``.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> res = rf.MarkerCombination.from_formula("D ~ thalach + oldpeak", heart).fit()
    >>> table = res.get_points_table()
    """

    points: pd.DataFrame
    probabilities: pd.DataFrame

    def summary(self) -> Summary:
        """Format both tables, with the rules for reading them.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> csv = table.summary().as_csv()
        """
        points = self.points.assign(
            value=self.points["value"].map(_format_value),
            points=self.points["points"].map(f"{{:.{_POINT_DECIMALS}f}}".format),
        )
        probabilities = self.probabilities.map("{:.3f}".format).rename(index=_format_value)
        blocks = [
            Table(points, "Points of each marker", index=False),
            Table(
                probabilities.rename_axis("total points"),
                f"Probability of each category of {self.probabilities.columns.name}",
            ),
        ]
        notes = ["Add the points of all markers. In both tables, interpolate between the rows."]
        return Summary("Points table", blocks, notes + self.points.attrs.get("notes", []))

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def _format_value(value: Level) -> str:
    if isinstance(value, float):
        return "missing" if math.isnan(value) else f"{value:.15g}"
    return str(value)


class _Entry(NamedTuple):
    """One marker's contribution to the score at each of ``values``, and if it is missing."""

    name: str
    values: Floats | tuple[Level, ...]
    scores: Floats
    missing_score: float | None


def build_points_table(fit: CombinationFit, prior: Floats | None) -> PointsTable:
    """Scale the score so that each marker starts at 0 points, and the strongest ends at 100."""
    if fit.combination.signs is not None:
        raise ValueError(
            "method='min-max' is not a sum over the markers, so it has no points table. Fit "
            "another method, or use equation()."
        )
    intercept, marker_terms, covariate_terms = compute_score_terms(fit)
    is_adjusted = fit.combination.adjustment is not None
    entries = [
        *_list_entries(marker_terms, None if is_adjusted else fit.data.markers),
        *_list_entries(covariate_terms, fit.data.design),
    ]
    point_size = max(np.ptp(entry.scores) for entry in entries) / _MAX_POINTS or 1.0
    rows = []
    for name, values, scores, missing_score in entries:
        points = (scores - scores.min()) / point_size
        if isinstance(values, np.ndarray):
            values = round_knots(values, points, 10.0**-_POINT_DECIMALS / 2).tolist()
        rows += [(name, value, point) for value, point in zip(values, points)]
        if missing_score is not None:
            rows.append((name, np.nan, (missing_score - scores.min()) / point_size))
    table = pd.DataFrame(rows, columns=["marker", "value", "points"])
    table["points"] = table["points"].round(_POINT_DECIMALS)
    is_bounded = fit.combination.transform is not None
    table.attrs["notes"] = [
        "Beyond a marker's first or last value, "
        + ("its points stay the same." if is_bounded else "extend its line."),
        *(["The attribute norms gives each marker's z-score."] if is_adjusted else []),
    ]
    min_score = intercept + sum(entry.scores.min() for entry in entries)
    max_total = sum(np.ptp(entry.scores) for entry in entries) / point_size
    totals = np.arange(math.ceil(max_total - 1e-9) + 1)
    probabilities = fit.get_risk_model().compute_probabilities(
        min_score + point_size * totals, prior
    )
    totals = _select_totals(probabilities)
    labels = fit.apparent.data.labels
    return PointsTable(
        table,
        pd.DataFrame(
            probabilities[totals].round(_PROBABILITY_DECIMALS),
            pd.Index(totals, name="total_points"),
            pd.Index(labels.levels, name=labels.name),
        ),
    )


def _list_entries(terms: list[ScoreTerm], design: DesignSpec | None) -> list[_Entry]:
    """Return an entry for each term, with those that code one factor of ``design`` merged."""
    entries: dict[str, _Entry] = {}
    for term in terms:
        entry = _Entry(term.name, term.knots, term.scores, term.missing_score)
        if design is not None and (coding := _get_level_coding(design, term.column)):
            name, levels, codes = coding
            scores = np.interp(codes, term.knots, term.scores)
            entry = _Entry(name, levels, scores, term.missing_score)
            if previous := entries.get(name):
                missing_score = term.missing_score
                if missing_score is not None and previous.missing_score is not None:
                    missing_score += previous.missing_score
                entry = _Entry(name, levels, scores + previous.scores, missing_score)
        entries[entry.name] = entry
    return list(entries.values())


def _get_level_coding(
    design: DesignSpec, column: int
) -> tuple[str, tuple[Level, ...], tuple[float, ...]] | None:
    """Return the factor that a column codes, its levels and their values; None if it is numeric."""
    (code, selector), *others = design.products[column].components
    factor = design.factors[code]
    name = factor.columns[0] if factor.is_column else factor.categorical_column or code
    levels = factor.levels or (design.labeled[name][0] if name in design.labeled else None)
    if others or selector is None or levels is None:
        return None
    if isinstance(selector, int):
        selector = tuple(float(index == selector) for index in range(len(levels)))
    return name, levels, selector


def _select_totals(probabilities: Floats) -> np.ndarray:
    """Return round totals, bisected until linear interpolation reproduces the other rows."""
    last = len(probabilities) - 1
    steps = np.outer(10 ** np.arange(6), [1, 2, 5]).ravel()
    step = steps[steps <= max(last / _MIN_GRID_INTERVALS, 1)][-1]
    totals = np.union1d(np.arange(0, last, step), [last])
    grid = np.arange(last + 1)
    while True:
        errors = [
            np.abs(np.interp(grid, totals, column[totals]) - column) for column in probabilities.T
        ]
        inexact = np.flatnonzero(np.max(errors, axis=0) > _MAX_INTERPOLATION_ERROR)
        if not len(inexact):
            return totals
        ends = np.searchsorted(totals, inexact)
        totals = np.union1d(totals, (totals[ends - 1] + totals[ends]) // 2)
