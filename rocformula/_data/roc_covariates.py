"""Reading of a ROC-GLM's two sets of covariates: the controls' and the curve's."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._core.linalg import find_redundant_columns
from rocformula._core.sparse import check_dense
from rocformula._data import messages
from rocformula._data.dataset import Dataset
from rocformula._data.formula.parsing import read_right_side, split_formula
from rocformula._data.formula.response import Response
from rocformula._data.formula.variables import RightSide, add_quoting_hint
from rocformula._data.regression import read_regression_formula
from rocformula._data.study import StudyKeywords
from rocformula._data.tables import RowSelection, as_columns, as_frame, get_name


def read_glm_formula(
    formula: str,
    roc: str | None,
    data: Any,
    status: str,
    keywords: StudyKeywords,
    namespace: Mapping[str, Any],
) -> Dataset[Response]:
    """Read a regression in which the terms of ``roc`` are multiplied by the status.

    They are then 0 for the controls, whose values of those covariates may be missing.
    """
    frame = as_frame(data)
    left, right = split_formula(formula)
    if not isinstance(roc, str | None):
        raise TypeError(f"roc= takes a formula such as '~ age', not a {type(roc).__name__}.")
    roc_right = read_right_side(roc or "~ 1", "roc")
    with add_quoting_hint(f"{formula} {roc_right}", frame):
        control_side, roc_side = (
            RightSide.parse(text, frame, namespace) for text in (right, roc_right)
        )
    if status in (*control_side.columns, *roc_side.columns):
        raise ValueError(
            f"Neither formula of ROCGLM may use the status {status!r}. List the covariates of the "
            "controls' mean in the first, and those that affect the curve in roc=, as in "
            "from_formula('T ~ age', data, roc='~ age + stage')."
        )
    combined = formula
    if roc_side.terms and left:
        combined = f"{left} ~ ({right}) + {messages.quote_column_name(status)}:({roc_right})"
    dataset = read_regression_formula(
        combined, frame, status, keywords, None, None, namespace, is_status_numeric=True
    )
    if dataset.labels.is_multiclass:
        raise ValueError(
            f"ROCGLM needs two groups, but {status!r} has "
            f"{messages.format_values(dataset.labels.levels)}. Choose two with subset=, or use CQR."
        )
    check_dense(dataset.sample.exog, "ROCGLM")
    _check_control_columns(dataset)
    return dataset


def _check_control_columns(data: Dataset[Response]) -> None:
    """The cases give no information on the controls' slopes."""
    design = data.design
    columns = np.flatnonzero(np.logical_not(design.depends_on_class))
    exog = data.sample.exog[np.ix_(data.sample.class_indices[0], columns)]
    if redundant := find_redundant_columns(exog, np.zeros(len(exog), dtype=np.intp)):
        names = messages.format_values(design.names[columns[j]] for j in redundant)
        raise ValueError(
            f"Among the controls, {names} is constant or a combination of the other covariates. "
            "Merge its levels, or move it to roc= if it describes the cases alone."
        )


class ArrayTable(NamedTuple):
    """Arrays as one table, with the formulas that name its columns."""

    frame: pd.DataFrame
    formula: str
    roc: str
    status: str


def build_array_table(endog: Any, exog: Any, status: Any, roc: Any) -> ArrayTable:
    """Align a model's arrays. A column that ``exog`` and ``roc`` both name is one covariate."""
    rows = RowSelection(RowSelection.find_index(endog, "endog", [exog, status, roc]))
    columns: dict[str, pd.Series] = {}
    right_sides = []
    for argument_name, matrix, prefix in ("exog", exog, "x"), ("roc", roc, "z"):
        inputs = {} if matrix is None else as_columns(matrix, argument_name, prefix)
        for name, values in inputs.items():
            aligned = rows.align(values, argument_name)
            if not columns.setdefault(name, aligned).equals(aligned):
                raise ValueError(f"exog and roc have different columns named {name!r}.")
        # The intercept absorbs a constant, such as that of statsmodels' add_constant.
        names = (name for name in inputs if not columns[name].eq(1).all())
        right_sides.append(" + ".join(map(messages.quote_column_name, names)) or "1")
    marker_name = get_name(endog, "y")
    status_name = get_name(status, "status")
    marker_name = "endog" if marker_name in (*columns, status_name) else marker_name
    status_name = "status" if status_name in columns else status_name
    columns[marker_name] = rows.align(endog, "endog")
    columns[status_name] = rows.align(status, "status")
    frame = pd.DataFrame({name: values.array for name, values in columns.items()}, rows.index)
    formula = f"{messages.quote_column_name(marker_name)} ~ {right_sides[0]}"
    return ArrayTable(frame, formula, f"~ {right_sides[1]}", status_name)
