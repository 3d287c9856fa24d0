"""One table from the same analysis of several imputed data sets."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from rocformula._api.scores.screening import compute_qvalues
from rocformula._core.inference.hypothesis_tests import NO_DIFFERENCE, Hypothesis
from rocformula._core.inference.intervals import Estimate, check_alpha, compute_critical_value
from rocformula._core.inference.pooling import PooledEstimates, Scale, pool_estimates
from rocformula._core.typing import Floats
from rocformula._data.columns import read_numbers
from rocformula._data.messages import format_values
from rocformula._data.validation import validate_choice
from rocformula._output.tables import COMPARED_COLUMNS, INTERVAL_COLUMNS


class _Layout(NamedTuple):
    """The names of a table's columns, in the order of `PooledEstimates`."""

    estimate: str
    std_err: str = "std_err"
    ci_lower: str = "ci_lower"
    ci_upper: str = "ci_upper"
    statistic: str = "statistic"
    pvalue: str = "pvalue"


_LAYOUTS = (
    _Layout("estimate"),
    _Layout("precision"),
    _Layout("mean", "mean_se", "mean_ci_lower", "mean_ci_upper"),
    _Layout("coef", "std err", "Conf. Int. Low", "Conf. Int. Upp.", "t", "P>|t|"),
    _Layout("Coef.", "Std.Err.", "[", "]", "t", "P>|t|"),
)
_SCALES: dict[Any, Scale] = {
    "lr_positive": "log",
    "lr_negative": "log",
    "observed_to_expected": "log",
    "scaled_brier": "identity",
    "calibration_in_the_large": "identity",
    "calibration_slope": "identity",
}
#: Further estimates, which have limits but no standard error.
_SECONDARY_SCALES: dict[str, Scale] = {"pa": "logit", "pm": "logit", "youden": "identity"}
#: Columns that precede the estimate, but depend on the data and so do not identify a row.
_DATA_COLUMNS = (*COMPARED_COLUMNS, "n", "predicted", "recall")
_HYPOTHESIS_NOTE = re.compile(r"tests whether the difference is (not|above|below) ([-+.e\d]+)")
_ALTERNATIVES = {"not": "two-sided", "above": "larger", "below": "smaller"}


def pool_imputations(
    tables: Iterable[pd.DataFrame],
    *,
    scale: Literal["auto"] | Scale = "auto",
    df_complete: float | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Pool the same table from each imputed data set, by Rubin's rules.

    Parameters
    ----------
    tables : sequence of DataFrame
        Two or more tables with ``estimate`` and ``std_err`` and the same rows, such as those of
        ``auc``, ``evaluate``, `compare` or `screen`; or a regression's ``summary2().tables[1]``.
    scale : {"auto", "logit", "log", "identity"}
        The scale to pool on. "auto" is the logit for probabilities and areas, the logarithm for
        ratios, and the identity for differences, cut-offs and coefficients.
    df_complete : float, optional
        The degrees of freedom without missing data. By default they are those of the tables'
        intervals, so they follow any clusters and strata.
    alpha : float
        One minus the confidence level. It must be the ``alpha`` of the tables.

    Returns
    -------
    DataFrame
        The table with pooled estimates, errors, intervals and tests. It gains Barnard and Rubin's
        ``df``, and ``missing_information``, the fraction of the information that is missing. Its
        other numbers, such as counts, are means over the imputations.

    Examples
    --------
    >>> import numpy as np
    >>> import rocformula as rf
    >>> from statsmodels.imputation.mice import MICEData
    >>> heart = rf.datasets.load_heart().eval("D = 1.0 * (num > 0)")[["D", "age", "oldpeak"]]
    >>> heart.loc[::4, "oldpeak"] = np.nan
    >>> imputer = MICEData(heart, rng=0)
    >>> frames = [imputer.next_sample().copy() for _ in range(10)]
    >>> tables = [rf.accuracy("oldpeak", "D", data=frame).auc() for frame in frames]
    >>> rf.pool_imputations(tables)["estimate"].between(0.7, 0.8).item()
    True
    """
    check_alpha(alpha)
    scale = validate_choice(scale, "scale", ("auto", "logit", "log", "identity"))
    if df_complete is not None and not (isinstance(df_complete, Real) and df_complete >= 1):
        raise ValueError(f"df_complete= must be a number of at least 1, not {df_complete!r}.")
    frames = _read_tables(tables)
    layout = _find_layout(frames[0])
    frames = _align_rows(frames, layout)
    first = frames[0]
    imputed = Estimate(*(_stack_column(frames, name) for name in layout[:4]))
    widths = _get_area_widths(first)
    imputed = Estimate(*(values / widths for values in vars(imputed).values()))
    if scale == "auto":
        scales = _choose_scales(first, layout, imputed.estimate)
    else:
        _check_range(imputed.estimate, scale)
        scales = [scale] * len(first)

    columns = np.empty((len(PooledEstimates._fields), len(first)))
    methods = list(zip(scales, _list_hypotheses(first, layout), strict=True))
    for method in set(methods):
        rows = np.flatnonzero([other == method for other in methods])
        columns[:, rows] = pool_estimates(
            imputed[:, rows], method[0], alpha, method[1], df_complete
        )
    columns[:4] *= widths
    return _build_table(frames, layout, PooledEstimates(*columns), alpha)


def _read_tables(tables: Any) -> list[pd.DataFrame]:
    if isinstance(tables, pd.DataFrame | str) or not isinstance(tables, Iterable):
        raise TypeError(
            f"tables must be a list with a table per imputation, not a {type(tables).__name__}."
        )
    frames = list(tables.values() if isinstance(tables, Mapping) else tables)
    for position, frame in enumerate(frames):
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(
                f"tables[{position}] is a {type(frame).__name__}, not a DataFrame. Pass a table of "
                "each result, such as its auc(), or summary2().tables[1] for its coefficients."
            )
    if len(frames) < 2:
        raise ValueError(f"tables must have at least 2 imputations, but has {len(frames)}.")
    return frames


def _find_layout(table: pd.DataFrame) -> _Layout:
    for layout in _LAYOUTS:
        if layout.estimate in table and layout.std_err in table:
            if layout.ci_lower == "[":  # statsmodels names these limits by their levels
                return layout._replace(ci_lower=table.columns[-2], ci_upper=table.columns[-1])
            return layout
    raise ValueError(
        "Each table needs the columns 'estimate' and 'std_err', but the first has "
        f"{format_values(table.columns)}. For a regression's coefficients, pass "
        "summary2().tables[1]."
    )


def _align_rows(frames: Sequence[pd.DataFrame], layout: _Layout) -> list[pd.DataFrame]:
    """Put the tables' rows in the first's order, or raise if they describe different things."""
    first = frames[0]
    leading = first.columns[: list(first.columns).index(layout.estimate)]
    keys = [name for name in leading if name not in _DATA_COLUMNS]
    aligned = []
    for position, frame in enumerate(frames):
        is_reordered = frame.index.is_unique and set(frame.index) == set(first.index)
        frame = frame.reindex(first.index) if is_reordered else frame
        if not frame.columns.equals(first.columns):
            difference = f"the columns {format_values(frame.columns)}"
        elif not frame.index.equals(first.index):
            difference = f"the rows {format_values(frame.index)}"
        elif names := [name for name in keys if not frame[name].equals(first[name])]:
            difference = f"other values of {names[0]!r}: {format_values(frame[names[0]])}"
        else:
            aligned.append(frame)
            continue
        raise ValueError(
            f"Unlike tables[0], tables[{position}] has {difference}. Make the same call on each "
            "imputation, with fixed values for at=, fpr= and any cut-off."
        )
    return aligned


def _stack_column(frames: Sequence[pd.DataFrame], name: Any) -> Floats:
    """Return a column of every table, shape (m, rows); NaN if they lack it."""
    if name not in frames[0]:
        return np.full((len(frames), len(frames[0])), np.nan)
    if all(frame[name].dtype.kind in "biuf" for frame in frames):  # limits may be infinite
        return np.array([frame[name].to_numpy(float, na_value=np.nan) for frame in frames])
    return np.array([read_numbers(frame[name], name) for frame in frames])


def _get_area_widths(table: pd.DataFrame) -> Floats | float:
    """Return the maximum of each partial area, or 1."""
    for rate in "fpr", "tpr":
        if f"{rate}_low" in table and f"{rate}_high" in table:
            return (table[f"{rate}_high"] - table[f"{rate}_low"]).to_numpy(float)
    return 1.0


def _choose_scales(table: pd.DataFrame, layout: _Layout, estimates: Floats) -> list[Scale]:
    is_difference = layout.pvalue in table and "qvalue" not in table
    is_cutoff = "inequality" in table and "cutoff" not in table
    if is_difference or is_cutoff or "treat_all" in table or layout.estimate == "mean":
        return ["identity"] * len(table)
    labels = table["measure"] if "measure" in table else table.index.get_level_values(-1)
    is_unbounded = ((estimates < 0) | (estimates > 1)).any(axis=0)
    return [
        _SCALES.get(label, "identity" if is_outside else "logit")
        for label, is_outside in zip(labels, is_unbounded, strict=True)
    ]


def _check_range(estimates: Floats, scale: Scale) -> None:
    low, high = {"logit": (0, 1), "log": (0, np.inf), "identity": (-np.inf, np.inf)}[scale]
    if (outside := estimates[(estimates < low) | (estimates > high)]).size:
        raise ValueError(
            f"scale={scale!r} needs estimates from {low} to {high}, but one is {outside[0]:g}. "
            "Pass scale='identity'."
        )


def _list_hypotheses(table: pd.DataFrame, layout: _Layout) -> list[Hypothesis | None]:
    """Return the hypothesis that each row tests, as its note and its ``alternative`` state it."""
    if layout.pvalue not in table:
        return [None] * len(table)
    if "qvalue" in table:
        return [Hypothesis(margin=table.attrs.get("chance", 0.5))] * len(table)
    notes = table["note"] if "note" in table else [table.attrs.get("note", "")] * len(table)
    alternatives = table["alternative"] if "alternative" in table else [None] * len(table)
    hypotheses: list[Hypothesis | None] = []
    for note, alternative in zip(notes, alternatives, strict=True):
        if match := _HYPOTHESIS_NOTE.search(str(note)):
            hypotheses.append(Hypothesis(_ALTERNATIVES[match[1]], float(match[2])))
        else:
            hypotheses.append(Hypothesis(alternative) if alternative else NO_DIFFERENCE)
    return hypotheses


def _build_table(
    frames: Sequence[pd.DataFrame], layout: _Layout, pooled: PooledEstimates, alpha: float
) -> pd.DataFrame:
    first = frames[0]
    table = first.copy()
    for name in first.columns.difference(list(layout), sort=False):
        table[name] = _merge_column(frames, name)
    for name, values in zip(layout, pooled):
        if name in first or name in (layout.ci_lower, layout.ci_upper):
            table[name] = values
    _pool_secondary_estimates(frames, table, alpha)
    position = list(table).index("note") if "note" in table else table.shape[1]
    table = table.rename(columns={"df": "at_df"})
    table.insert(position, "missing_information", pooled.missing_information)
    table.insert(position, "df", pooled.df)
    if "qvalue" in table:
        return _update_screen(table, alpha)
    # The adjustment's method is not in the table.
    return table.drop(columns="pvalue_adjusted", errors="ignore")


def _merge_column(frames: Sequence[pd.DataFrame], name: Any) -> Any:
    """Return a column as it is, its mean, all its notes, or else its most common values."""
    columns = [frame[name] for frame in frames]
    if all(column.equals(columns[0]) for column in columns):
        return columns[0].array
    if all(column.dtype.kind in "iuf" for column in columns):
        return _stack_column(frames, name).mean(axis=0)
    if name == "note":
        parts = ("; ".join(map(str, notes)).split("; ") for notes in zip(*columns))
        return ["; ".join(dict.fromkeys(filter(None, notes))) for notes in parts]
    return [max(values, key=values.count) for values in zip(*columns)]


def _pool_secondary_estimates(
    frames: Sequence[pd.DataFrame], table: pd.DataFrame, alpha: float
) -> None:
    for name, scale in _SECONDARY_SCALES.items():
        if all(map(table.columns.__contains__, names := _list_interval_names(name))):
            estimate, lower, upper = (_stack_column(frames, column) for column in names)
            std_err = (upper - lower) / (2 * compute_critical_value(alpha))
            imputed = Estimate(estimate, std_err, lower, upper)
            pooled = pool_estimates(imputed, scale, alpha, complete_df=np.inf)
            table[names] = np.transpose([pooled.estimate, pooled.ci_lower, pooled.ci_upper])
    if "standardized_lower" in table:  # McClish's area is linear in the partial area
        first = frames[0]
        slope = (first["standardized_upper"] - first["standardized_lower"]).to_numpy() / (
            first["ci_upper"] - first["ci_lower"]
        ).to_numpy()
        for name, source in zip(_list_interval_names("standardized"), INTERVAL_COLUMNS):
            change = table[source].to_numpy() - first["estimate"].to_numpy()
            table[name] = first["standardized"].to_numpy() + slope * change


def _list_interval_names(name: str) -> list[str]:
    return [name, f"{name}_lower", f"{name}_upper"]


def _update_screen(table: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Adjust the pooled p-values of a table of `screen`, and sort by them."""
    method = table.attrs.get("method", "fdr_bh")
    table["qvalue"] = compute_qvalues(table["pvalue"].to_numpy(), alpha, method)
    return table.sort_values("pvalue", kind="stable")
