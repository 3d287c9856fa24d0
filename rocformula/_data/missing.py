"""Missing values in new rows. Such rows are filled for evaluation, and their results set to NaN."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.typing import Bools
from rocformula._data.columns import Column, find_missing_rows
from rocformula._data.formula.design import DesignSpec


def find_missing(frame: pd.DataFrame, designs: Iterable[DesignSpec]) -> dict[str, Bools]:
    """Return the mask of missing rows for each variable in `frame` that has any."""
    columns: dict[str, Column] = {}
    for design in designs:
        names = [
            name for name in design.variables if name in frame and _may_be_missing(frame[name])
        ]
        columns |= design.read_variables(frame, names)
    return {
        name: mask
        for name, column in columns.items()
        if (mask := find_missing_rows(column, name)) is not None
    }


def _may_be_missing(values: pd.Series) -> bool:
    array = values.to_numpy()
    return array.dtype.kind not in "biuf" or bool(np.isnan(array).any())


def normalize_missing(frame: pd.DataFrame, designs: Iterable[DesignSpec]) -> pd.DataFrame:
    """Replace every missing value, including blank strings, by NaN."""
    if not (masks := find_missing(frame, designs)):
        return frame
    return frame.assign(**{name: frame[name].mask(mask) for name, mask in masks.items()})


def fill_incomplete_rows(
    frame: pd.DataFrame, designs: list[DesignSpec], get_fill_value: Callable[[str], Any]
) -> tuple[pd.DataFrame, Bools]:
    """Replace each incomplete row; return the new frame and the mask of complete rows.

    Copying a neighboring row leaves a simultaneous band unchanged. `get_fill_value` is used only
    if no row is complete.
    """
    if not (masks := find_missing(frame, designs)):
        return frame, np.ones(len(frame), dtype=bool)
    is_complete = ~np.logical_or.reduce(list(masks.values()))
    if not is_complete.any():
        return frame.assign(**{name: get_fill_value(name) for name in masks}), is_complete
    indices = np.where(is_complete, np.arange(len(frame)), is_complete.argmax())
    source_rows = np.maximum.accumulate(indices)
    return frame.iloc[source_rows].set_axis(frame.index), is_complete
