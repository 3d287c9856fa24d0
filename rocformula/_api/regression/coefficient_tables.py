"""Tables of coefficients in the layouts of ``statsmodels.iolib.summary2``."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pandas as pd
from statsmodels.iolib import summary2

from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.summary import SummaryLabels, describe_model
from rocformula._data.validation import validate_flag
from rocformula._output.blocks import KeyValues, Table
from rocformula._output.summary import Summary

_INTERCEPT_NAME = re.compile(r"b\d+(\[.+\])?|center\d+")


class CoefficientSummary(summary2.Summary):
    """statsmodels' summary, whose ``tables`` are numeric, with labels escaped in HTML and LaTeX."""

    def __init__(
        self, title: str, description: KeyValues, coefficients: pd.DataFrame, float_format: str
    ) -> None:
        super().__init__()
        self.add_title(title)
        self.add_df(description.frame, header=False, align="l")
        self.add_df(coefficients, float_format=float_format)
        self._float_format = float_format

    def _convert(self) -> Summary:
        description, *tables = self.tables
        blocks = [Table(table.map(self._format_cell)) for table in tables]
        return Summary(
            self.title, [KeyValues(description["value"].items()), *blocks], self.extra_txt
        )

    def _format_cell(self, value: Any) -> str:
        return self._float_format % value if isinstance(value, float) else str(value)

    def as_text(self) -> str:
        """Render the summary as plain text."""
        return self._convert().as_text()

    def as_html(self) -> str:
        """Render the summary as HTML."""
        return self._convert().as_html()

    def as_latex(self) -> str:
        """Render the summary as LaTeX."""
        return self._convert().as_latex()

    __repr__ = as_text


def summarize_coefficients(
    results: Any, fit: RegressionFit, labels: SummaryLabels, alpha: float, float_format: str
) -> CoefficientSummary:
    """Return the description of the model and every parameter of ``results``."""
    coefficients = summary2.summary_params(results, alpha=alpha, use_t=results.use_t)
    description = describe_model(fit, labels.marker)
    return CoefficientSummary(
        labels.title, description, coefficients.rename(labels.parameters), float_format
    )


def summary_col(
    results: Any,
    float_format: str = "%.4f",
    model_names: Sequence[str] = (),
    stars: bool = False,
    info_dict: Mapping[str, Callable[[Any], str]] | None = None,
    *,
    intercepts: bool = False,
) -> Summary:
    """Tabulate the coefficients of several regressions side by side, without their intercepts.

    It calls the function of the same name in statsmodels, which lists all 18 intercepts of a `CQR`.

    Parameters
    ----------
    results : list of ROCResults, or a dict of them by name
        The fits, one for each column. They may include results of statsmodels.
    float_format : str
        The format of the coefficients and their standard errors.
    model_names : list of str, optional
        The column headers; by default the dict's keys, or the markers' names.
    stars : bool
        Whether to mark p-values below 0.1, 0.05 and 0.01.
    info_dict : dict, optional
        Further rows: a function of a fit for each label. By default, the number of observations.
    intercepts : bool
        Whether to include each class's intercepts.

    Returns
    -------
    Summary
        It prints as text, and has ``as_html``, ``as_latex`` and ``as_csv``.

    Examples
    --------
    >>> import rocformula as rf
    >>> heart = rf.datasets.load_heart().eval("D = num > 0")
    >>> models = {"CQR": rf.CQR, "Least squares": rf.LocationScale}
    >>> fits = {k: m.from_formula("thalach ~ age * D", heart).fit() for k, m in models.items()}
    >>> rf.summary_col(fits, "%.2f").tables[0].loc["age:D"].tolist()
    ['0.78', '0.69']
    """
    if isinstance(results, Mapping):
        model_names = model_names or list(map(str, results))
        results = list(results.values())
    fits = list(results) if isinstance(results, list | tuple) else [results]
    if not fits or not all(hasattr(fit, "bse") and hasattr(fit, "model") for fit in fits):
        types = [type(fit).__name__ for fit in fits]
        raise TypeError(f"results= must be one or more results of a model's fit(), not {types}.")
    if model_names and len(model_names) != len(fits):
        raise ValueError(f"model_names= has {len(model_names)} names for {len(fits)} results.")
    shows_intercepts = validate_flag(intercepts, "intercepts")
    names = {
        name: None
        for fit in fits
        for name in fit.params.index
        if shows_intercepts or name in fit.model.exog_names or not _INTERCEPT_NAME.fullmatch(name)
    }
    if not names:
        raise ValueError("These fits have no slopes. Pass intercepts=True to show the intercepts.")
    table = summary2.summary_col(
        fits,
        float_format,
        list(model_names),
        validate_flag(stars, "stars"),
        {"Observations": lambda fit: f"{fit.nobs:,.0f}"} if info_dict is None else dict(info_dict),
        regressor_order=list(names),
        drop_omitted=True,
        include_r2=False,
    )
    return Summary("Coefficients", [Table(table.tables[0])], table.extra_txt)
