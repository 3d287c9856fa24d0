"""Conversion of ``limits=`` from the marker's units to those of the formula's left side."""

from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from rocformula._core.design.sample import NO_LIMITS
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.columns import read_numbers
from rocformula._data.dataset import Dataset
from rocformula._data.formula.response import Response
from rocformula._data.tables import RowSelection, get_column, get_name

type Limits = tuple[Any, Any] | Literal["auto"] | None


def has_row_limits(limits: Any) -> bool:
    """Return whether either limit is a column name or an array."""
    if not isinstance(limits, tuple | list) or len(limits) != 2:
        return False
    return any(isinstance(limit, str) or np.ndim(limit) > 0 for limit in limits)


def read_limits(limits: Any, data: Dataset[Response]) -> tuple[float, float]:
    """Return the lower and upper limits that apply to every row."""
    if has_row_limits(limits):
        raise ValueError(
            "Limits that differ by row need TransformationModel. Give one number for each end."
        )
    if limits is None:
        return NO_LIMITS
    if np.shape(limits) != (2,) or not all(
        limit is None or isinstance(limit, Real) for limit in limits
    ):
        raise ValueError(
            f'limits= must be (lower, upper) with None at an open end, "auto" or None; '
            f"not {limits!r}."
        )
    bounds = [
        default if limit is None else float(limit)
        for limit, default in zip(limits, NO_LIMITS, strict=True)
    ]
    if not bounds[0] < bounds[1]:
        raise ValueError(f"limits= must have its lower limit below its upper one, not {limits!r}.")
    response = data.markers
    sign = response.reported_sign

    def transform_limit(limit: float) -> float:
        if np.isinf(limit):
            return sign * limit
        # A float32 column contains the limit rounded to single precision.
        with np.errstate(over="ignore"):
            candidates = np.array([limit, np.float32(limit)], dtype=float)
        double, single = response.from_reported_units(candidates)
        marker = data.sample.marker
        return float(single if double not in marker and single in marker else double)

    lower, upper = sorted(map(transform_limit, bounds))
    return lower, upper


def read_row_limits(limits: Any, data: Dataset[Response], frame: pd.DataFrame) -> Floats:
    """Return the lower and upper limit of each row, shape (2, n). A missing limit is infinite."""
    rows = RowSelection(frame.index)
    response = data.markers
    sign = response.reported_sign
    bounds = []
    for limit, default in zip(limits, NO_LIMITS, strict=True):
        if isinstance(limit, str):
            limit = get_column(frame, limit, "It was given in limits=.")
        elif not np.ndim(limit):
            limit = np.full(len(frame), default if limit is None else limit)
        column = rows.align(limit, "limits").iloc[data.table_rows]
        values = read_numbers(column, get_name(limit, "limits")).copy()
        is_finite = np.isfinite(values)
        values[is_finite] = response.from_reported_units(values[is_finite])
        bounds.append(np.where(is_finite, values, sign * default))
    if n_invalid := np.count_nonzero(sign * bounds[0] >= sign * bounds[1]):
        raise ValueError(
            "limits= has a lower limit that is not below the upper one in "
            f"{messages.format_row_count(n_invalid)}."
        )
    return np.array(bounds[::sign])
