"""Tables of estimates as text, for a manuscript."""

import math
from typing import Any

import pandas as pd

from rocformula._api.accuracy.figures import format_covariate
from rocformula._data.columns import read_numbers
from rocformula._data.messages import format_values
from rocformula._data.tables import as_frame, get_column
from rocformula._data.validation import validate_count
from rocformula._output.formatting import format_pvalue, typeset_numbers
from rocformula._output.tables import COMPARED_COLUMNS
from rocformula._saving import Saveable

_DEFAULT_DECIMALS = 2
_MAX_DECIMALS = 15
_DASH_TEMPLATE = "{estimate} ({lower}\N{EN DASH}{upper})"
_SIGNED_TEMPLATE = "{estimate} ({lower} to {upper})"  # a dash would run into a minus sign
_OMITTED_COLUMNS = ("std_err", "statistic")


def format_table(
    table: Any, *, decimals: int | None = None, template: str | None = None
) -> pd.DataFrame:
    """Format each estimate and its confidence interval as one cell, such as "0.76 (0.66–0.83)".

    Parameters
    ----------
    table : DataFrame
        A table with ``estimate``, ``ci_lower`` and ``ci_upper``, such as that of ``auc``,
        ``evaluate`` or `screen`.
    decimals : int, optional
        The decimal places of every estimate. By default there are two, and more in a cell whose
        interval two cannot resolve. P-values always have three.
    template : str, optional
        The layout of a cell, such as ``"{estimate} [{lower}, {upper}]"``. By default the limits
        are joined by an en dash, or by "to" in a column that has a negative one.

    Returns
    -------
    DataFrame
        Text cells under the same index, for ``to_latex``, ``to_html`` or ``to_csv``. The limits
        are merged into their estimate's column. ``std_err``, ``statistic`` and an empty ``note``
        are omitted.

    Examples
    --------
    >>> import rocformula as rf
    >>> data = rf.datasets.load_breast_cancer()
    >>> res = rf.accuracy("Glucose", "Classification", data=data, positive=2)
    >>> rf.format_table(res.auc())["estimate"].item()
    '0.76 (0.67–0.84)'
    """
    if isinstance(table, Saveable):
        raise TypeError(
            "format_table takes a table, such as a result's auc(), evaluate() or pairs."
        )
    table = as_frame(table, "table")
    if decimals is not None:
        decimals = validate_count(decimals, "decimals", 0, _MAX_DECIMALS)
    _check_template(template)
    intervals = _find_intervals(table)
    limit_names = {*limits for limits in intervals.values()}
    n_keys = list(table.columns).index(next(iter(intervals)))
    columns = {}
    for position, name in enumerate(table.columns):
        values = get_column(table, name)
        if name in intervals:
            limits = [get_column(table, limit) for limit in intervals[name]]
            columns[name] = _format_intervals([values, *limits], decimals, template)
        elif name not in limit_names and name not in _OMITTED_COLUMNS:
            is_key = position < n_keys and name not in COMPARED_COLUMNS
            columns[name] = [_format_cell(name, value, decimals, is_key) for value in values]
    if not any(columns.get("note", ())):
        columns.pop("note", None)
    formatted = pd.DataFrame(columns, table.index, dtype=str)
    formatted.attrs = table.attrs
    return formatted


def _check_template(template: Any) -> None:
    try:
        if template is not None:
            template.format(estimate="", lower="", upper="")
    except AttributeError, IndexError, KeyError, ValueError:
        raise ValueError(
            "template= must be text whose fields are {estimate}, {lower} and {upper}, not "
            f"{template!r}. Set the precision with decimals=."
        ) from None


def _find_intervals(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """Return the names of the lower and upper limits of each column that has them."""
    intervals = {}
    for name in table.columns:
        prefix = "ci" if name == "estimate" else name
        limits = f"{prefix}_lower", f"{prefix}_upper"
        if all(limit in table for limit in limits):
            intervals[name] = limits
    if not intervals:
        raise ValueError(
            "The table needs the columns 'estimate', 'ci_lower' and 'ci_upper', but has "
            f"{format_values(table.columns)}. Rename its estimates and their limits."
        )
    return intervals


def _format_intervals(
    columns: list[pd.Series], decimals: int | None, template: str | None
) -> list[str]:
    estimates, lowers, uppers = (read_numbers(column, column.name).tolist() for column in columns)
    if template is None:
        template = _SIGNED_TEMPLATE if any(limit < 0 for limit in lowers) else _DASH_TEMPLATE
    cells = []
    for row in zip(estimates, lowers, uppers):
        precision = _choose_decimals(*row) if decimals is None else decimals
        estimate, lower, upper = (_format_fixed(value, precision) for value in row)
        has_interval = estimate and lower and upper
        cells.append(
            template.format(estimate=estimate, lower=lower, upper=upper)
            if has_interval
            else estimate
        )
    return cells


def _choose_decimals(estimate: float, lower: float = math.nan, upper: float = math.nan) -> int:
    """Return enough decimals to resolve the interval, or without one to show a nonzero digit."""
    width = upper - lower
    scale = width / 2 if 0 < width < math.inf else abs(estimate)
    if not 10.0**-_MAX_DECIMALS < scale < math.inf:
        return _DEFAULT_DECIMALS
    return max(_DEFAULT_DECIMALS, -math.floor(math.log10(scale)))


def _format_fixed(value: float, decimals: int) -> str:
    return "" if math.isnan(value) else typeset_numbers(f"{value:z.{decimals}f}")


def _format_cell(name: Any, value: Any, decimals: int | None, is_key: bool) -> str:
    if pd.isna(value) is True:
        return ""
    if not isinstance(value, float):
        return str(value)
    if is_key or str(name).endswith("df"):
        return format_covariate(value)
    if "pvalue" in str(name) or name == "qvalue":
        return format_pvalue(value)
    return _format_fixed(value, _choose_decimals(value) if decimals is None else decimals)
