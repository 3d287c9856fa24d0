"""Conversion of input tables to pandas, and the selection and alignment of their rows."""

import os
import reprlib
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw
lazy import pyarrow as pa  # type: ignore[import-untyped]

from rocformula._core.typing import Bools, Ints
from rocformula._data import messages
from rocformula._data.limits import MAX_DESIGN_COLUMNS, create_column_limit_error

MAX_EXACT_INTEGER = 2**53  # float64 rounds larger integers


def as_frame(data: Any, argument_name: str = "data") -> pd.DataFrame:
    """Convert a polars or Arrow table, a dict of columns or a record array to a DataFrame."""
    if isinstance(data, pd.DataFrame):
        return _flatten_header(data)
    _check_not_lazy(data, argument_name)
    if isinstance(data, Mapping):
        return _frame_from_mapping(data, argument_name)
    if hasattr(data, "to_pandas") and hasattr(data, "columns"):
        return to_pandas(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data)
    hint = ""
    if isinstance(data, str | os.PathLike):
        hint = " Read a file with pandas.read_csv first."
    elif isinstance(data, np.ndarray | list | tuple | pd.Series):
        hint = " Convert it with pandas.DataFrame(...)."
    raise TypeError(
        f"{argument_name} must be a DataFrame or a dict of columns, "
        f"not {type(data).__name__}.{hint}"
    )


def _flatten_header(frame: pd.DataFrame) -> pd.DataFrame:
    """Name each column under several header rows by one tuple, or ("D", "") by "D" alone."""
    if not isinstance(frame.columns, pd.MultiIndex):
        return frame
    names = [name[0] if set(name[1:]) <= {""} else name for name in frame.columns]
    return frame.set_axis(pd.Index(names, dtype=object, tupleize_cols=False), axis=1)


def _check_not_lazy(data: Any, argument_name: str) -> None:
    """Reject the query of a library such as polars or Dask, which may not fit in memory."""
    for method in "collect", "compute":
        if hasattr(type(data), method):
            raise TypeError(
                f"{argument_name} must be in memory, but this {type(data).__name__} is evaluated "
                f"lazily. Pass the result of its .{method}()."
            )


def as_array(values: Any, argument_name: str) -> np.ndarray:
    """Convert nested sequences to an array, with a clear error if their lengths differ."""
    _check_not_lazy(values, argument_name)
    try:
        return np.asanyarray(values)
    except ValueError:
        raise ValueError(
            f"{argument_name} must be one matrix, whose rows have the same length, not "
            f"{reprlib.repr(values)}."
        ) from None


def _frame_from_mapping(data: Mapping[Hashable, Any], argument_name: str) -> pd.DataFrame:
    columns = {name: preserve_integers(to_pandas(values)) for name, values in data.items()}
    lengths = {
        name: len(values) for name, values in columns.items() if pd.api.types.is_list_like(values)
    }
    name_by_length = {length: name for name, length in reversed(lengths.items())}
    if len(name_by_length) > 1:
        examples = {name: length for length, name in sorted(name_by_length.items())[:6]}
        raise ValueError(f"The columns of {argument_name} differ in length: {examples}.")
    return pd.DataFrame(columns, index=None if lengths else [0])


def get_column(frame: pd.DataFrame, name: Hashable, hint: str = "") -> pd.Series:
    """Return the column ``name``, which must occur exactly once."""
    frame = _flatten_header(frame)
    if name not in frame.columns:
        raise messages.create_missing_column_error(name, frame, hint)
    values = frame[name]
    if values.ndim > 1:
        raise ValueError(f"{values.shape[1]} columns are named {name!r}. Rename or drop the rest.")
    return decode_arrow(values)


def as_series(values: Any, argument_name: str) -> pd.Series:
    """Convert one value per row to a Series, without copying where possible."""
    values = to_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        return decode_arrow(values)
    _check_not_lazy(values, argument_name)
    if not pd.api.types.is_list_like(values, allow_sets=False) or isinstance(values, Mapping):
        raise TypeError(
            f"{argument_name} must hold one value per row; got {messages.format_values([values])}."
        )
    shape = getattr(values, "shape", None) or np.asarray(values := list(values), dtype=object).shape
    if shape[1:] == (1,):
        values = [row[0] for row in values] if isinstance(values, list) else np.ravel(values)
    elif len(shape) != 1:
        raise ValueError(f"{argument_name} must hold one value per row, but has shape {shape}.")
    return decode_arrow(pd.Series(preserve_integers(values), copy=False))


def as_columns(values: Any, argument_name: str, prefix: str = "x") -> dict[str, Any]:
    """Return a table's or a matrix's columns by name, numbering unnamed ones after ``prefix``."""
    values = to_pandas(values)
    if isinstance(values, Mapping):
        return {str(name): column for name, column in values.items()}
    if isinstance(values, pd.Series | pd.CategoricalIndex | pd.api.extensions.ExtensionArray):
        return {get_name(values, f"{prefix}1"): values}
    values = values if isinstance(values, pd.DataFrame) else as_array(values, argument_name)
    if values.ndim == 2 and values.shape[1] > MAX_DESIGN_COLUMNS:
        raise create_column_limit_error(f"{values.shape[1]:,}")
    if isinstance(values, pd.DataFrame):
        values = _flatten_header(values)
        if not has_names(values):
            values = values.set_axis([f"{prefix}{j + 1}" for j in range(values.shape[1])], axis=1)
        return {str(name): get_column(values, name) for name in values.columns}
    if values.ndim not in (1, 2):
        raise ValueError(
            f"{argument_name} must have one row per subject, but has shape {values.shape}."
        )
    matrix = values[:, None] if values.ndim == 1 else values
    return {f"{prefix}{j + 1}": matrix[:, j] for j in range(matrix.shape[1])}


def has_names(frame: pd.DataFrame) -> bool:
    """Return whether the columns have labels other than their indices."""
    return not frame.columns.equals(pd.RangeIndex(frame.shape[1])) or frame.shape[1] == 0


def get_name(values: Any, default: str) -> str:
    """Return the name of a Series, or ``values`` itself if it is a column name."""
    name = values if isinstance(values, str) else getattr(values, "name", None)
    return default if name is None or name == "" else str(name)


class RowSelection:
    """The selected rows of one table. Every per-row input is aligned with them."""

    def __init__(self, index: pd.Index, subset: Any = None) -> None:
        self._full_index = index
        self.mask: Bools = np.ones(len(index), dtype=bool)
        self._is_full_table = True
        self._repeated_rows: Ints | None = None  # the table row of each copy
        if not len(index):
            raise ValueError("The data have no rows.")
        if subset is not None:
            self.filter(self._read_subset(subset))
            if not self.mask.any():
                raise ValueError("subset= selects no rows.")

    @staticmethod
    def find_index(first: Any, argument_name: str, others: Iterable[Any]) -> pd.Index:
        """Return the row labels of separate arrays: those of the first that has an index."""
        length = len(as_series(first, argument_name))
        for values in (first, *others):
            if isinstance(values, pd.Series | pd.DataFrame) and len(values) == length:
                return values.index
        return pd.RangeIndex(length)

    @property
    def index(self) -> pd.Index:
        """The labels of the selected rows."""
        return self._full_index if self._is_full_table else self._full_index[self._indexer]

    @property
    def _indexer(self) -> Bools | Ints:
        return self.mask if self._repeated_rows is None else self._repeated_rows

    @property
    def copy_counts(self) -> Ints | None:
        """The number of copies of each row in `mask`, or None if `repeat` was not called."""
        if self._repeated_rows is None:
            return None
        return np.bincount(self._repeated_rows, minlength=len(self.mask))[self.mask]

    def repeat(self, counts: Ints) -> None:
        """Repeat each selected row by its count; a count of 0 drops it."""
        self._repeated_rows = np.flatnonzero(self.mask).repeat(counts)
        self.mask[self.mask] = counts > 0
        self._is_full_table = False

    def filter(self, mask: Bools) -> None:
        """Keep the selected rows for which ``mask`` is true."""
        if self._repeated_rows is None:
            self.mask[self.mask] = mask
        else:
            self.mask[self._repeated_rows[~mask]] = False
            self._repeated_rows = self._repeated_rows[mask]
        self._is_full_table = False

    def take[Table: (pd.Series, pd.DataFrame)](self, values: Table) -> Table:
        """Return the selected rows of the table, or of one of its columns."""
        return values if self._is_full_table else values.iloc[self._indexer]

    def align(self, values: Any, argument_name: str) -> pd.Series:
        """Return the selected rows of a separate array, matched by its index or by position."""
        has_index = isinstance(values, pd.Series | pd.DataFrame)
        series = as_series(values, argument_name)
        if (
            has_index
            and len(series) >= len(self._full_index)
            and not series.index.equals(self._full_index)
        ):
            is_unique = series.index.is_unique and self._full_index.is_unique
            if not is_unique or not self._full_index.isin(series.index).all():
                raise ValueError(
                    f"The index of {argument_name} does not match that of the other data, so "
                    "their rows cannot be paired. If they are in the same order, pass its "
                    ".to_numpy()."
                )
            series = series.reindex(self._full_index)
        if len(series) != len(self._full_index):
            raise ValueError(
                f"{argument_name} has {messages.format_row_count(len(series))}, "
                f"but the other data have {len(self._full_index):,}."
            )
        return self.take(series)

    def _read_subset(self, subset: Any) -> Bools:
        if isinstance(subset, str) or not pd.api.types.is_list_like(subset):
            raise TypeError(
                "subset= takes a boolean mask, such as data['age'] > 40, or a list of row labels."
            )
        values = as_series(subset, "subset")
        if pd.api.types.infer_dtype(values, skipna=True) == "boolean":
            aligned = self.align(subset, "subset").astype("boolean")
            return aligned.to_numpy(dtype=bool, na_value=False)
        if not (values.is_unique and self._full_index.is_unique):
            raise ValueError(
                "subset= is not boolean, so it is read as row labels, but labels are repeated in "
                "it or in the index. Pass a boolean mask, such as data['flag'] == 1."
            )
        labels = pd.Index(values.tolist())
        if len(unknown := labels[~labels.isin(self._full_index)]):
            raise ValueError(
                f"subset= has labels that the index lacks: {messages.format_values(unknown)}."
            )
        return self._full_index.isin(labels)


def to_pandas(values: Any) -> Any:
    """Convert a table or column of another library to pandas; return anything else unchanged.

    No dtype raises an error here, since the model may not use that column.
    """
    if not hasattr(values, "to_pandas"):
        return values
    if type(values).__module__.startswith("pyarrow"):
        if hasattr(values, "schema"):
            return values.to_pandas(types_mapper=pd.ArrowDtype)
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    wrapped = nw.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.Series):
        return pd.Series(_convert_narwhals_series(wrapped), name=wrapped.name, copy=False)
    if isinstance(wrapped, nw.DataFrame):
        columns = {
            series.name: _convert_narwhals_series(series) for series in wrapped.iter_columns()
        }
        return pd.DataFrame(columns, copy=False)
    return values.to_pandas()


def _convert_narwhals_series(series: nw.Series[Any]) -> Any:
    dtype = series.dtype
    if dtype.is_nested():  # no model can use these, so empty lists are placeholders
        return np.broadcast_to(pd.Series([[]]).to_numpy(), len(series))
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), dtype.categories, ordered=True)
    if dtype == nw.Categorical:
        return pd.Categorical(series.to_numpy())
    if dtype in (nw.Int128, nw.UInt128):
        return np.array(series.to_list(), dtype=object)
    if dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    array = series.to_numpy()
    return pd.Series(array, dtype=object, copy=False) if array.dtype == object else array


def preserve_integers(values: Any) -> Any:
    """Prevent pandas from rounding large integers, such as IDs, to floats if some are missing."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iu" and values.ndim == 1:
        return pd.arrays.IntegerArray(values.data, np.ma.getmaskarray(values))
    if isinstance(values, list | tuple) and any(
        isinstance(value, (int, np.integer)) and abs(int(value)) >= MAX_EXACT_INTEGER
        for value in values
    ):
        return np.array(values, dtype=object)
    return values


def decode_arrow(values: pd.Series) -> pd.Series:
    """Decode the Arrow encodings that pandas does not support: dictionaries, nesting and views."""
    if not isinstance(values.dtype, pd.ArrowDtype):
        return values
    chunks = pa.chunked_array(pa.array(values.array))
    if pa.types.is_dictionary(chunks.type):
        arrow_type = pa.dictionary(
            pa.int32(), _replace_view_type(chunks.type.value_type), chunks.type.ordered
        )
        array = chunks.cast(arrow_type).to_pandas().array
        if not array.ordered:  # Arrow's order of levels depends on the row order
            array = array.reorder_categories(array.categories.sort_values())
    elif pa.types.is_nested(chunks.type) or pa.types.is_null(chunks.type):
        array = np.fromiter(chunks.to_pylist(), dtype=object)
    else:
        array = pd.arrays.ArrowExtensionArray(chunks.cast(_replace_view_type(chunks.type)))
    return pd.Series(array, values.index, name=values.name, copy=False)


def _replace_view_type(arrow_type: Any) -> Any:
    is_view = pa.types.is_string_view(arrow_type) or pa.types.is_binary_view(arrow_type)
    return pa.large_string() if is_view else arrow_type
