"""Tidy frames: the covariate values, what was requested at each, and the estimates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rocformula._output.notes import Notes

MAX_RESULT_ROWS = 2_000_000
INTERVAL_COLUMNS = ["estimate", "ci_lower", "ci_upper"]
#: A comparison's two estimates. They precede ``estimate``, but do not identify a row.
COMPARED_COLUMNS = ("first", "second")
_ERROR_SUFFIXES = ("std_err", "statistic", "pvalue", "_lower", "_upper")


def check_result_size(n_rows: int, n_columns: int) -> None:
    """Raise if a result would exceed the limit, before it is computed."""
    if n_rows * n_columns > MAX_RESULT_ROWS:
        raise ValueError(
            f"{n_rows:,} covariate values times {n_columns:,} points is past the limit of "
            f"{MAX_RESULT_ROWS:,} rows. Ask for fewer."
        )


def build_result_frame(
    frame: pd.DataFrame, width: int, columns: Mapping[str, Any], notes: Notes
) -> pd.DataFrame:
    """Repeat each row of ``frame`` ``width`` times, beside ``columns`` that broadcast to match.

    A covariate whose name is taken by one of the columns gets the prefix ``at_``. Where the frame
    has a missing value, the results are NaN: those are the columns that have an axis for its rows.
    Any row labels are repeated with their rows.
    """
    columns = dict(columns)
    if (is_void := notes.get_mask(voiding_only=True)).any():
        for name in filter(lambda name: name.endswith(_ERROR_SUFFIXES), columns):
            columns[name] = np.where(is_void, np.nan, columns[name])
    columns["note"] = notes.format_cells()
    if frame.shape[1] and pd.isna(frame.to_numpy()).any():
        columns = _blank_incomplete_rows(columns, frame.isna())
    rows = np.repeat(np.arange(len(frame)), width)
    table = {
        f"at_{name}" if name in columns else name: values.array.take(rows)
        for name, values in frame.items()
    }
    shape = len(frame), width
    table |= {name: np.broadcast_to(values, shape).flatten() for name, values in columns.items()}
    return pd.DataFrame(table, frame.index[rows] if has_row_labels(frame) else None, copy=False)


def has_row_labels(frame: pd.DataFrame) -> bool:
    """Return whether the index comes from a user's ``at=``, and is not a row number."""
    return not isinstance(frame.index, pd.RangeIndex)


def concat_result_frames(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate tables, keeping row labels and renumbering otherwise."""
    return pd.concat(tables, ignore_index=not any(map(has_row_labels, tables)))


def _blank_incomplete_rows(columns: Mapping[str, Any], is_missing: pd.DataFrame) -> dict[str, Any]:
    is_incomplete = is_missing.any(axis=1).to_numpy()[:, None]
    notes = Notes()
    for name, rows in is_missing.items():
        notes = notes.add(f"{name} is missing", rows.to_numpy()[:, None])
    blanks: dict[str, Any] = {"note": notes.format_cells()}
    return {
        name: np.where(is_incomplete, blanks.get(name, np.nan), values)
        if np.ndim(values) == 2
        else values
        for name, values in columns.items()
    }
