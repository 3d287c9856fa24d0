"""A few rows of the user's table, which show whether two tables' row numbers mean the same."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

_MAX_COLUMNS = 64
# Row numbers with at most this many significant bits are kept: all up to 511, then 256 per octave.
_SIGNIFICANT_BITS = 9


@dataclass(frozen=True, eq=False)
class TableExcerpt:
    """Some rows of a table whose index holds only row numbers. It is never saved.

    Attributes
    ----------
    frame : DataFrame
        The choice of rows depends on their labels alone, so two excerpts have the same ones.
    row_count : int or None
        The length of the table, if its index is 0, 1, 2 and so on.
    """

    frame: pd.DataFrame
    row_count: int | None

    @classmethod
    def from_table(cls, frame: pd.DataFrame | None, index: pd.Index) -> Self | None:
        """Return None if ``index`` has a name or other labels, which identify the subjects."""
        if index.name is not None or index.dtype.kind not in "iu" or not index.is_unique:
            return None
        row_count = len(index) if index.equals(pd.RangeIndex(len(index))) else None
        if frame is None:
            return cls(_EMPTY_FRAME, row_count)
        labels = index.to_numpy(dtype=np.int64)
        rows = np.flatnonzero(labels >> _SIGNIFICANT_BITS < labels & -labels)
        if frame.shape[1] > _MAX_COLUMNS:
            frame = frame.take(np.arange(-_MAX_COLUMNS // 2, _MAX_COLUMNS // 2), axis=1)
        # PyArrow cannot take rows of its view types.
        is_view = [isinstance(t, pd.ArrowDtype) and "_view" in str(t) for t in frame.dtypes]
        if any(is_view):
            frame = frame.loc[:, np.logical_not(is_view)]
        excerpt = frame.copy(deep=False) if len(rows) == len(frame) else frame.take(rows)
        return cls(excerpt, row_count)

    def equals(self, other: TableExcerpt) -> bool:
        """Return whether nothing tells the two tables apart."""
        return self.row_count == other.row_count and self.frame.equals(other.frame)

    def compare_rows(self, other: TableExcerpt, markers: Collection[Hashable]) -> RowAgreement:
        """Compare the shared columns. ``markers`` may differ, since each result has its own."""
        first, second = (
            side.frame.loc[:, ~side.frame.columns.duplicated()] for side in (self, other)
        )
        first, second = first.align(second, join="inner")
        differences: dict[Hashable, Any] = {}
        patterns = np.zeros(len(first), dtype=np.intp)
        for name in first.columns:
            first_codes, second_codes = _encode_jointly(first[name], second[name])
            if (is_different := first_codes != second_codes).any():
                # Columns with no value in common are two measurements, not one that was moved.
                if name not in markers and np.isin(first_codes, second_codes).any():
                    differences[name] = first.index[is_different.argmax()]
            elif not _is_row_counter(first[name]):
                patterns = pd.factorize(patterns * len(first) + first_codes)[0]
        return RowAgreement(2 * int(patterns.max(initial=0)) > len(first), differences)


_EMPTY_FRAME = pd.DataFrame()


@dataclass(frozen=True)
class RowAgreement:
    """Whether equal columns identify most rows, and the first row at which each other differs."""

    is_confirmed: bool
    differences: dict[Hashable, Any]


def _encode_jointly(first: pd.Series, second: pd.Series) -> list[np.ndarray]:
    """Return codes that are equal where the values are, whatever the two dtypes."""
    sides = first, second
    arrays: list[np.ndarray]
    if all(side.dtype.kind in "biuf" for side in sides):
        arrays = [side.to_numpy(dtype=float, na_value=np.nan) for side in sides]
    else:
        arrays = [np.where(side.isna(), "", [*map(str, side)]) for side in sides]
    return np.split(pd.factorize(np.concatenate(arrays), use_na_sentinel=False)[0], 2)


def _is_row_counter(values: pd.Series) -> bool:
    """Return whether a column is the index plus a constant, and so confirms nothing."""
    return values.dtype.kind in "iu" and (values - values.index).nunique() == 1
