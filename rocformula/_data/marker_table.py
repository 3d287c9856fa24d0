"""The marker columns of a wide table, read in batches."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data.columns import find_missing_rows, is_float32, read_marker
from rocformula._data.messages import create_missing_column_error, format_values
from rocformula._data.tables import decode_arrow

_NUMERIC_PREFIX = re.compile(r"\s*[<>≤≥=~]* ?[-+−]?[.,]?\d")
_MAX_SAMPLE_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class MarkerTable:
    """A selection of columns and rows of `frame`.

    `column_indices` has the column index of each marker. `read_markers` adds an error message to
    `errors`, keyed by marker index, for each marker that cannot be converted to numbers.
    """

    frame: pd.DataFrame
    column_indices: Ints
    row_indices: Ints
    errors: dict[int, str] = field(default_factory=dict)

    @classmethod
    def from_frame(
        cls, frame: pd.DataFrame, markers: Any, excluded: Collection[Hashable], row_indices: Ints
    ) -> Self:
        """Select the columns `markers`, or if None all numeric columns that are not `excluded`."""
        is_available = ~frame.columns.isin(list(excluded))
        if frame.columns.dtype == object:  # a design column's name may be the text of a tuple
            is_available &= ~frame.columns.map(str).isin(list(excluded))
            markers = [markers] if isinstance(markers, tuple) and markers in frame else markers
        if markers is None:
            return cls(frame, _find_marker_columns(frame, is_available), row_indices)
        names = list(dict.fromkeys(markers if is_list_like(markers) else [markers]))
        if not names:
            raise ValueError("markers= is empty. Name at least one column, or omit markers=.")
        indices, missing = frame.columns.get_indexer_non_unique(
            pd.Index(names, dtype=object, tupleize_cols=False)
        )
        if len(missing):
            raise create_missing_column_error(names[missing[0]], frame, "It was given in markers=.")
        if len(conflicts := frame.columns[indices[~is_available[indices]]]):
            raise ValueError(
                f"markers= has {format_values(conflicts)}, which is already the status or part of "
                "the design. Remove it from one of the two."
            )
        return cls(frame, indices, row_indices)

    @property
    def names(self) -> pd.Index:
        """The name of each marker; a level for each header row, if the table had several."""
        names = self.frame.columns[self.column_indices]
        if all(isinstance(name, tuple) for name in names) and len(set(map(len, names))) == 1:
            return pd.MultiIndex.from_tuples(list(map(tuple, names)))
        return names.rename("marker")

    @cached_property
    def _dtype_masks(self) -> tuple[Bools, Bools]:
        """The masks of markers with a numeric dtype and with a float32 dtype."""
        codes, dtypes = pd.factorize(self.frame.dtypes.iloc[self.column_indices])
        numeric_mask = np.take([dtype.kind in "fiub" for dtype in dtypes], codes)
        float32_mask = np.take([is_float32(dtype) for dtype in dtypes], codes)
        return numeric_mask, float32_mask

    def read_markers(self, marker_indices: Ints, ranks_only: bool) -> Floats:
        """Return an (n_markers, n_rows) array, with NaN for missing values and invalid markers."""
        numeric_mask, float32_mask = self._dtype_masks
        column_indices = self.column_indices[marker_indices]
        # `read_marker` rounds float32 values, which changes no rank.
        can_cast = (numeric_mask if ranks_only else numeric_mask & ~float32_mask)[marker_indices]
        batch = self.frame.take(column_indices[can_cast], axis=1)
        values = batch.to_numpy(dtype=float, na_value=np.nan).T.take(self.row_indices, axis=1)
        if not can_cast.all():
            cast_values = values
            values = np.zeros((len(marker_indices), len(self.row_indices)))
            values[can_cast] = cast_values
        for j in np.flatnonzero(~can_cast | np.isinf(values).any(axis=1)):
            column = decode_arrow(self.frame.iloc[:, column_indices[j]])
            try:
                values[j] = read_marker(column.iloc[self.row_indices], column.name)
                find_missing_rows(values[j], column.name)  # raises for infinite values
            except (TypeError, ValueError) as error:
                values[j] = np.nan
                self.errors[int(marker_indices[j])] = str(error)
        return values


def _find_marker_columns(frame: pd.DataFrame, is_available: Bools) -> Ints:
    dtypes = frame.dtypes.tolist()
    indices = [
        j
        for j in np.flatnonzero(is_available).tolist()
        if dtypes[j].kind in "fiub" or _is_probably_marker(frame.iloc[:, j])
    ]
    if not indices:
        raise ValueError(
            "The table has no other column of numbers. Each marker must be a column, and "
            "each subject a row."
        )
    return np.array(indices)


def _is_probably_marker(values: pd.Series) -> bool:
    """Return whether a column is ordinal, or has mostly numeric strings such as "<0.1"."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return bool(values.dtype.ordered)
    if values.dtype.kind in "mMc":
        return False
    strings = values.dropna().astype(str)
    uniques = pd.unique(strings.iloc[:: 1 + len(strings) // _MAX_SAMPLE_ROWS])
    n_numeric = sum(_NUMERIC_PREFIX.match(text) is not None for text in uniques)
    return 2 * n_numeric >= max(len(uniques), 1)
