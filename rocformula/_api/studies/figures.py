"""Forest plots, and ROC curves of several results in one figure."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.studies.curves import ResultCurves, read_result_curves
from rocformula._core.inference.intervals import check_alpha
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.tables import as_frame
from rocformula._output.formatting import (
    format_interval_title,
    format_numbers,
    format_probability,
    format_pvalue,
    typeset_numbers,
)
from rocformula._output.plotting import curves, forest
from rocformula._output.plotting.style import read_line_properties, wrap_label
from rocformula._output.tables import COMPARED_COLUMNS, INTERVAL_COLUMNS
from rocformula._saving import Saveable
lazy from rocformula._api.accuracy.figures import format_covariate, join_labels

_PVALUE_HEADINGS = {"pvalue": "p", "pvalue_adjusted": "Adj. p", "qvalue": "q"}
_MAX_ROWS = 200


def plot_forest(
    table: Any,
    *,
    null: float | Literal["auto"] | None = "auto",
    xlabel: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a forest plot of estimates and intervals, with any p-values and q-values.

    Parameters
    ----------
    table : DataFrame
        Up to 200 rows with ``estimate``, ``ci_lower`` and ``ci_upper``, drawn in their order. A
        row is named by its index, and by the columns before ``estimate`` that vary.
    null : float, "auto" or None
        Where to draw a line for no effect. By default it is at chance for a table from `screen`,
        and at 0 for differences. Other tables get none.
    xlabel : str, optional
        The label of the x-axis.
    ax : matplotlib.axes.Axes, optional
        Without it, a new figure is sized to hold all the rows and their names.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> res = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
    >>> ax = rf.plot_forest(res.auc({"age": [45, 55, 65]}), null=0.5, xlabel="AUC")
    """
    if isinstance(table, Saveable):
        raise TypeError("plot_forest takes a table, such as a result's auc(), conf_int() or pairs.")
    table = as_frame(table, "table")
    values = _read_intervals(table)
    is_difference = "statistic" in table and "chance" not in table.attrs
    if isinstance(null, str) and null == "auto":
        null = table.attrs.get("chance", 0.0 if is_difference else None)
    if null is not None and not (isinstance(null, Real) and np.isfinite(float(null))):
        raise ValueError(f"null= must be a number, 'auto' or None, not {null!r}.")
    measure = table.attrs.get("measure", "Difference" if is_difference else "Estimate")
    columns = {"Estimate [CI]": _format_intervals(values)}
    for name, heading in _PVALUE_HEADINGS.items():
        if name in table:
            pvalues = _read_numeric_column(table, name).tolist()
            columns[heading] = [format_pvalue(pvalue) if pvalue >= 0 else "" for pvalue in pvalues]
    xlabel = measure if xlabel is None else xlabel
    if not any(labels := _label_rows(table)):
        labels = list(map(str, table.index))
    return forest.plot_intervals(labels, values, columns, null, xlabel, ax)


def plot_curves(
    results: Mapping[Any, Any],
    at: Any = None,
    *,
    cutoff: Any = None,
    alpha: float = 0.05,
    ax: Axes | None = None,
    **line_properties: Any,
) -> Axes:
    """Draw the ROC curves of several results, with each AUC and its interval in the legend.

    Parameters
    ----------
    results : dict
        Results of `accuracy`, regressions and marker combinations, by name. A combination is drawn
        as cross-validated. Three or more categories give a curve for each against the next.
    at : DataFrame or dict, optional
        Draw each regression at these covariate values. Without it, its adjusted curve is drawn.
    cutoff : float, array_like, "youden" or dict, optional
        The cut-offs to mark, as in a result's ``plot_roc``. A dict gives them by result name.
    alpha : float
        One minus the confidence level.
    ax : matplotlib.axes.Axes, optional
        Without it, a new figure is sized to hold the legend, of up to 40 curves.
    **line_properties
        Properties of matplotlib's ``Line2D`` for every curve, such as ``linewidth``.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> ax = rf.plot_curves({m: rf.accuracy(heart[m], heart["D"]) for m in ("oldpeak", "chol")})
    >>> ax.get_legend().get_texts()[0].get_text()
    'oldpeak: 0.735 [0.675, 0.788]'
    """
    if not isinstance(results, Mapping) or not results:
        raise TypeError("plot_curves takes a dict of results by name, such as {'CA125': result}.")
    check_alpha(alpha)
    _check_curve_count(len(results))
    properties = read_line_properties(line_properties)
    cutoffs = _read_cutoffs(cutoff, results)
    all_curves = read_result_curves([(repr(name), result) for name, result in results.items()], at)
    areas = [result_curves.tabulate_pair_areas(alpha) for result_curves in all_curves]
    _check_curve_count(sum(map(len, areas)))
    area_names = {result_curves.area_name for result_curves in all_curves}
    heading = area_names.pop() if len(area_names) == 1 else "AUC"
    series: list[curves.CurveData] = []
    points = []
    for name, result_curves, table in zip(results, all_curves, areas):
        series += _iter_series(name, result_curves, table, heading)
        points += result_curves.locate_cutoffs(cutoffs.get(name), len(table))
    title = f"{heading[0].upper()}{heading[1:]} [{format_interval_title(alpha)}]"
    return curves.plot_curves(series, [], None, ax, title, points, properties)


def _read_cutoffs(cutoff: Any, results: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Return the ``cutoff=`` of each result that has one."""
    if isinstance(cutoff, Mapping):
        if unknown := [name for name in cutoff if name not in results]:
            raise ValueError(
                f"cutoff= has the key {messages.format_values(unknown)}, but the results are "
                f"named {messages.format_values(results)}."
            )
        return cutoff
    return dict.fromkeys(results, cutoff)


def _iter_series(
    name: Any, result_curves: ResultCurves, areas: pd.DataFrame, heading: str
) -> Iterator[curves.CurveData]:
    area_name = result_curves.area_name
    suffix = "" if area_name == heading else f" ({area_name.removesuffix(' AUC')})"
    labels = [join_labels(str(name), row_label) for row_label in _label_rows(areas)]
    cells = _format_intervals(areas[INTERVAL_COLUMNS].to_numpy().T)
    for label, cell, vertices in zip(labels, cells, result_curves.list_vertices(), strict=True):
        yield curves.CurveData(f"{wrap_label(label + suffix)}: {cell}", vertices)


def _check_curve_count(count: int) -> None:
    if count > curves.MAX_CURVES:
        raise ValueError(
            f"That is {count:,} curves, and a figure can tell {curves.MAX_CURVES} apart. Choose "
            "some, or show their areas with plot_forest."
        )


def _read_intervals(table: pd.DataFrame) -> Floats:
    if missing := [name for name in INTERVAL_COLUMNS if name not in table]:
        raise ValueError(
            f"The table lacks {messages.format_values(missing)}. It has "
            f"{messages.format_values(table.columns)}; rename its estimates and their limits."
        )
    if not 0 < len(table) <= _MAX_ROWS:
        raise ValueError(
            f"The table has {len(table):,} rows, and a figure holds 1 to {_MAX_ROWS}. Choose "
            "some, as in table.head(40)."
        )
    values = np.array([_read_numeric_column(table, name) for name in INTERVAL_COLUMNS])
    if not np.isfinite(values[0]).any():
        raise ValueError("No row of the table has a finite estimate.")
    return values


def _read_numeric_column(table: pd.DataFrame, name: str) -> Floats:
    try:
        return table[name].to_numpy(dtype=float, na_value=np.nan).reshape(len(table))
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name!r} must be one column of numbers.") from error


def _format_intervals(values: Floats) -> list[str]:
    """Format probabilities and their differences to three decimals, and others by magnitude."""
    magnitudes = np.abs(values[np.isfinite(values)])
    is_probability = 0.01 < magnitudes.max(initial=0) <= 1
    cells = []
    for row in values.T:
        estimate, lower, upper = (
            map(format_probability, row) if is_probability else format_numbers(row)
        )
        cell = estimate if np.isnan(row[1:]).all() else f"{estimate} [{lower}, {upper}]"
        cells.append("not estimated" if np.isnan(row[0]) else typeset_numbers(cell))
    return cells


def _label_rows(table: pd.DataFrame) -> list[str]:
    """Join the index and the columns before ``estimate``, omitting any that are constant."""
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    # These are shown as "value", and `named` columns as "name = value".
    unnamed: list[Any] = [
        level
        for level in levels
        if level.name is not None or not pd.api.types.is_integer_dtype(level)
    ]
    named = [
        column
        for name, column in table.iloc[:, : table.columns.get_loc("estimate")].items()
        if not (name in COMPARED_COLUMNS and column.dtype == float)
    ]
    if not unnamed and named and pd.api.types.is_string_dtype(named[0]):
        unnamed.append(named.pop(0))
    if len(table) > 1:
        unnamed = [column for column in unnamed if column.nunique(dropna=False) > 1]
        named = [column for column in named if column.nunique(dropna=False) > 1]
    cells = [list(map(format_covariate, column.tolist())) for column in unnamed]
    cells += [
        [
            f"{column.name} = {format_covariate(value)}" if pd.notna(value) else ""
            for value in column.tolist()
        ]
        for column in named
    ]
    return [join_labels(*(column[row] for column in cells)) for row in range(len(table))]
