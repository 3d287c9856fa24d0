"""The result of comparing several markers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from statsmodels.stats.multitest import multipletests

from rocformula._core.inference.hypothesis_tests import (
    compute_equality_pvalue,
    compute_equality_test,
)
from rocformula._core.typing import Floats
from rocformula._output.blocks import KeyValues, Table
from rocformula._output.formatting import (
    format_interval,
    format_interval_title,
    format_number,
    format_probability,
    format_pvalue,
)
from rocformula._output.summary import Summary
from rocformula._saving import Saveable

_JOINT_COLUMNS = ["statistic", "df", "pvalue", "pvalue_chi2"]
_HOTELLING_NOTE = (
    "the joint p-value is from Hotelling's F, since chi-squared would reject too often here"
)
_format_difference = "{:z.3f}".format


class ComparisonTables(NamedTuple):
    """The state of a `Comparison`."""

    joint: pd.DataFrame
    pairs: pd.DataFrame
    names: list[str]
    method: str
    alpha: float


class Comparison(Saveable):
    """Several markers or panels, tested jointly and pair by pair. `compare` returns it.

    Parameters
    ----------
    tables : ComparisonTables
        The internal state, which `compare` supplies.

    Attributes
    ----------
    joint : DataFrame
        The test that all are equally accurate: its chi-squared ``statistic``, ``df`` and
        ``pvalue``, with a row for each covariate value or rate that was requested. Where there
        are too many markers for the subjects, ``pvalue`` is from Hotelling's F; ``pvalue_chi2`` is
        always that of Stata's ``roccomp``.
    pairs : DataFrame
        Each pair as `compare` gives it for two, under a label such as "CA125 - HE4".
        ``pvalue_adjusted`` allows for the number of pairs, and the intervals do not.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart()
    >>> names = ["age", "chol", "oldpeak"]
    >>> res = rf.compare({name: rf.accuracy(heart[name], heart["num"] > 0) for name in names})
    >>> res.pairs.index.tolist()
    ['age - chol', 'age - oldpeak', 'chol - oldpeak']
    """

    __result_kind__ = "comparison"

    def __init__(self, tables: ComparisonTables) -> None:
        self._tables = tables
        self.joint = tables.joint
        self.pairs = tables.pairs

    def __saved_state__(self) -> ComparisonTables:
        return self._tables._replace(joint=self.joint, pairs=self.pairs)

    def summary(self) -> Summary:
        """Summarize the joint test and the pairwise differences.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> latex = res.summary().as_latex()
        """
        joint = self.joint
        pairs = self.pairs
        tests = {
            "chi2": joint["statistic"].map("{:.2f}".format),
            "df": joint["df"].astype(str),
            "p": joint["pvalue"].map(format_pvalue),
        }
        limits = pairs[["ci_lower", "ci_upper"]].to_numpy()
        differences = {
            "difference": pairs["estimate"].map(_format_difference),
            "std err": pairs["std_err"].map(format_probability),
            format_interval_title(self._tables.alpha): [
                format_interval(low, high, _format_difference) for low, high in limits
            ],
            "p": pairs["pvalue"].map(format_pvalue),
            "adjusted p": pairs["pvalue_adjusted"].map(format_pvalue),
        }
        blocks: list[KeyValues | Table] = [
            KeyValues(
                {"Compared": ", ".join(self._tables.names), "Adjustment": self._tables.method}
            ),
            Table(
                _format_cells(joint.drop(columns=_JOINT_COLUMNS), tests),
                "Test that all are equally accurate",
                index=False,
            ),
            Table(_format_cells(_select_key_columns(pairs), differences), "Pairs"),
        ]
        notes = dict.fromkeys(part for note in pairs["note"] for part in note.split("; ") if part)
        if (joint["pvalue"] - joint["pvalue_chi2"]).any():
            notes[_HOTELLING_NOTE] = None
        sentences = [f"{note[0].upper()}{note[1:]}." for note in notes]
        return Summary("Comparison of accuracy", blocks, sentences)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def remove_data(self) -> None:
        """Do nothing, since a comparison holds no subject-level data.

        Examples
        --------
        >>> res.remove_data()
        """


def build_comparison(
    names: list[str],
    tables: Mapping[str, pd.DataFrame],
    df: float,
    method: str,
    alpha: float,
) -> Comparison:
    """Join the table of each pair. ``df`` are the degrees of freedom of their covariance."""
    estimate, std_err, pvalue = (
        np.column_stack([table[name] for table in tables.values()])
        for name in ("estimate", "std_err", "pvalue")
    )
    joint_tests = np.full((len(pvalue), len(_JOINT_COLUMNS)), np.nan)
    adjusted = np.full_like(pvalue, np.nan)
    for row in np.flatnonzero(~np.isnan(pvalue).any(axis=1)):
        test = compute_equality_test(estimate[row], std_err[row])
        chi2_pvalue = test.compute_pvalue() if test.df else 1
        joint_pvalue = compute_equality_pvalue(test, df)
        joint_tests[row] = test.statistic, test.df, joint_pvalue, chi2_pvalue
        adjusted[row] = _adjust_pvalues(pvalue[row], method)
    tidy_tables = list(map(_to_tidy_layout, tables.values()))
    pairs = pd.concat(tidy_tables, ignore_index=True)
    if "alternative" in pairs:  # only nested panels are tested on one side by default
        pairs["alternative"] = pairs["alternative"].fillna("two-sided")
    key_names = list(dict.fromkeys([*_select_key_columns(table) for table in tidy_tables]))
    pairs = pairs[[*key_names, *pairs.columns.drop(key_names)]]
    pairs.insert(list(pairs).index("pvalue") + 1, "pvalue_adjusted", adjusted.T.ravel())
    keys = _select_key_columns(pairs).groupby(pairs.index % len(joint_tests)).first()
    joint = keys.rename(columns={"df": "at_df"}).assign(**dict(zip(_JOINT_COLUMNS, joint_tests.T)))
    pairs.index = pd.Index(list(tables), name="comparison").repeat(len(joint_tests))
    return Comparison(ComparisonTables(joint.astype({"df": "Int64"}), pairs, names, method, alpha))


def _adjust_pvalues(pvalues: Floats, method: str) -> Floats:
    if method == "holm":  # statsmodels' version runs the garbage collector, which takes 0.1 s
        order = pvalues.argsort()
        adjusted_sorted = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
        return np.minimum(adjusted_sorted, 1)[order.argsort()]
    try:
        return multipletests(pvalues, method=method)[1]
    except (ValueError, AttributeError) as error:
        raise ValueError(
            f"method= takes one of statsmodels' multipletests, such as 'holm', not {method!r}."
        ) from error


def _to_tidy_layout(table: pd.DataFrame) -> pd.DataFrame:
    """Convert a table of indices to the layout of a regression's comparison."""
    if "note" in table:
        return table
    return table.assign(note=table.attrs["note"]).rename_axis("measure").reset_index()


def _select_key_columns(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the leading columns, which identify what each row compares."""
    return pairs.iloc[:, : pairs.columns.get_loc("first" if "first" in pairs else "estimate")]


def _format_cells(keys: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    key_cells = keys.astype(object).map(
        lambda value: format_number(value) if isinstance(value, float) else str(value)
    )
    return pd.concat([key_cells, pd.DataFrame(columns, keys.index)], axis=1)
