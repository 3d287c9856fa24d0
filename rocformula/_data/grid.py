"""The grid of covariate values that ``at=`` specifies."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rocformula._data.limits import MAX_GRID_ROWS
from rocformula._data.messages import format_values
from rocformula._data.tables import as_frame, as_series, get_column


def build_covariate_grid(at: Any, variables: Sequence[str]) -> pd.DataFrame:
    """Return one row for each covariate vector in `at`.

    A DataFrame gives its rows in order, with its index; its other columns are ignored. A dict gives
    the Cartesian product of its values, with the last key varying fastest. None is valid if there
    are no `variables`, and gives one row without columns. A RangeIndex means that the rows have no
    labels.
    """
    if at is None:
        at = {}
    if isinstance(at, pd.Series):
        at = at.to_frame() if at.name in variables else at.to_dict()
    if isinstance(at, Mapping):
        _check_grid_keys(at, variables)
        return _build_cartesian_product(at)
    if not hasattr(type(at), "columns"):
        example = ", ".join(f"{name!r}: [...]" for name in variables)
        raise TypeError(
            f"at= must be a DataFrame or a dict such as {{{example}}}, not {type(at).__name__}."
        )
    frame = as_frame(at, "at=")
    _check_grid_size(len(frame))
    for name in variables:
        get_column(frame, name, "at= needs a value for every covariate.")
    columns = {name: get_column(frame, name).array for name in frame.columns if name in variables}
    return pd.DataFrame(columns, index=_get_row_labels(frame.index))


def _get_row_labels(index: pd.Index) -> pd.Index:
    default = pd.RangeIndex(len(index))
    if index.name is None and index.equals(default):
        return default
    return pd.Index(index.to_numpy(), name=index.name) if type(index) is pd.RangeIndex else index


def _check_grid_keys(at: Mapping[str, Any], variables: Sequence[str]) -> None:
    if unknown := [name for name in at if name not in variables]:
        hint = (
            f"Its covariates are {format_values(variables, 12)}." if variables else "It has none."
        )
        raise ValueError(f"at= has {format_values(unknown)}, not a covariate of the model. {hint}")
    if missing := [name for name in variables if name not in at]:
        raise ValueError(
            f"The model depends on {format_values(missing, 12)}: specify the values, "
            f"as in at={{{missing[0]!r}: [...]}}."
        )


def _build_cartesian_product(at: Mapping[str, Any]) -> pd.DataFrame:
    axes = {name: _to_sized(values) for name, values in at.items()}
    shape = [len(values) for values in axes.values()]
    n_rows = math.prod(shape)
    _check_grid_size(n_rows)
    axis_indices = np.unravel_index(np.arange(n_rows), shape) if axes else ()
    columns = {
        name: as_series(values, f"at[{name!r}]").array.take(indices)
        for (name, values), indices in zip(axes.items(), axis_indices)
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(n_rows))


def _to_sized(values: Any) -> Any:
    """Convert a scalar or an iterator to a list; return a collection unchanged."""
    if not pd.api.types.is_list_like(values):
        return [values]
    return values if hasattr(values, "__len__") else list(values)


def _check_grid_size(n_rows: int) -> None:
    if n_rows == 0:
        raise ValueError("at= has no values. Pass at least one for each covariate.")
    if n_rows > MAX_GRID_ROWS:
        raise ValueError(
            f"at= specifies {n_rows:,} rows; the limit is {MAX_GRID_ROWS:,}. A dict gives every "
            "combination of its values: use fewer, or pass only the required rows as a DataFrame."
        )
