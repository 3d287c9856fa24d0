"""The result of ``get_margeff``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.inference.intervals import compute_critical_value, fill_undefined_df
from rocformula._core.typing import Floats
from rocformula._output.blocks import Table
from rocformula._output.formatting import (
    format_interval,
    format_interval_title,
    format_number,
    format_pvalue,
)
from rocformula._output.summary import Summary
from rocformula._saving import Saveable


@dataclass(frozen=True, eq=False)
class EffectTable:
    """Effects with a row for each of ``names``, and a column for each false positive rate.

    Attributes
    ----------
    labels : list of str
        What a summary calls each row.
    increments : ndarray
        The change in the covariate that each effect is for; NaN for a factor's level.
    curve_columns : dict
        The false positive rates, or the range of a partial area.
    lower_std_err, upper_std_err : ndarray
        The distance to each confidence limit, divided by the critical value.
    measure_title, population_title : str
        The name of the affected measure, and a sentence on the subjects.
    """

    names: list[str]
    labels: list[str]
    increments: Floats
    curve_columns: dict[str, Any]
    estimate: Floats
    std_err: Floats
    lower_std_err: Floats
    upper_std_err: Floats
    statistic: Floats
    pvalue: Floats
    df: Floats
    notes: list[list[str]]
    measure_title: str
    population_title: str

    def build_frame(self, alpha: float) -> pd.DataFrame:
        """Return the tidy table."""
        critical = compute_critical_value(alpha, fill_undefined_df(self.df))
        columns = {
            "increment": self.increments[:, None],
            **self.curve_columns,
            "estimate": self.estimate,
            "std_err": self.std_err,
            "ci_lower": self.estimate - critical * self.lower_std_err,
            "ci_upper": self.estimate + critical * self.upper_std_err,
            "statistic": self.statistic,
            "pvalue": self.pvalue,
            "note": np.array(self.notes, dtype=object),
        }
        shape = self.estimate.shape
        return pd.DataFrame(
            {name: np.broadcast_to(values, shape).flatten() for name, values in columns.items()},
            pd.Index(self.names).repeat(shape[1]),
        )

    def build_block(self, alpha: float) -> tuple[Table, list[str]]:
        """Return the formatted table, and the notes on its rows."""
        frame = self.build_frame(alpha)
        labels = self.labels
        if (rates := self.curve_columns.get("fpr")) is not None:
            labels = [f"{label}, at FPR {fpr:g}" for label in labels for fpr in rates]
        limits = frame[["ci_lower", "ci_upper"]].to_numpy()
        cells = pd.DataFrame(
            {
                "effect": list(map(_format_effect, frame["estimate"])),
                "std err": list(map(_format_effect, frame["std_err"])),
                format_interval_title(alpha): [
                    format_interval(lower, upper, _format_effect) for lower, upper in limits
                ],
                "p": list(map(format_pvalue, frame["pvalue"])),
            },
            labels,
        )
        cells.loc[~(limits[:, 0] < limits[:, 1]), cells.columns[1:]] = ""
        notes = [f"{label}: {note}." for label, note in zip(labels, frame["note"]) if note]
        return Table(cells, f"Marginal effects on the {self.measure_title}"), notes


def _format_effect(value: float) -> str:
    return format_number(value, 3)


class MarginalEffects(Saveable):
    """Each covariate's effect on a marker's accuracy, from `ROCResults.get_margeff`.

    It has the attribute names of statsmodels, and holds no subject-level data.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> fit = rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower").fit()
    >>> res = fit.get_margeff(increments={"age": 10})
    """

    __result_kind__ = "marginal-effects"

    def __init__(self, table: EffectTable) -> None:
        self._table = table

    def __saved_state__(self) -> EffectTable:
        return self._table

    def __repr__(self) -> str:
        return str(self.summary())

    @property
    def margeff(self) -> pd.Series:
        """The effects.

        Examples
        --------
        >>> res.margeff.round(1).to_dict()
        {'age': -0.1}
        """
        return self.summary_frame()["estimate"]

    @property
    def margeff_se(self) -> pd.Series:
        """The standard errors of `margeff`.

        Examples
        --------
        >>> print(res.margeff_se["age"].round(2))
        0.04
        """
        return self.summary_frame()["std_err"]

    @property
    def tvalues(self) -> pd.Series:
        """The test statistic of each effect.

        Examples
        --------
        >>> print(res.tvalues["age"] < -2)
        True
        """
        return self.summary_frame()["statistic"]

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for no effect.

        Examples
        --------
        >>> print(res.pvalues["age"] < 0.05)
        True
        """
        return self.summary_frame()["pvalue"]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Compute the confidence intervals of `margeff`.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            The lower and upper limits, in columns 0 and 1.

        Examples
        --------
        >>> res.conf_int().shape
        (1, 2)
        """
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Tabulate the effects with their intervals and tests.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        DataFrame
            A row for each numeric covariate and each level of a factor, such as ``sex[T.male]``,
            repeated for each ``fpr``. The columns are ``increment``, ``estimate``, ``std_err``,
            ``ci_lower``, ``ci_upper``, ``statistic``, ``pvalue`` and ``note``.

        Examples
        --------
        >>> res.summary_frame()["increment"].to_dict()
        {'age': 10.0}
        """
        return self._table.build_frame(alpha)

    def summary(self, alpha: float = 0.05) -> Summary:
        """Summarize the effects.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        Summary
            It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

        Examples
        --------
        >>> latex = res.summary().as_latex()
        """
        block, notes = self._table.build_block(alpha)
        return Summary(block.title, [Table(block.frame)], [self._table.population_title, *notes])

    def remove_data(self) -> None:
        """Do nothing, since this result has no subject-level data.

        Examples
        --------
        >>> res.remove_data()
        """
