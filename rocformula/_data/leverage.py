"""Detection of isolated covariate values, such as missing-value codes, that dominate a fit."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocformula._core.typing import Bools, Floats
from rocformula._data.columns import CodedColumn, Column, as_level
from rocformula._data.formula.factors import Factor
from rocformula._data.messages import format_row_count, format_values

# A tail is isolated if it is this many times as far from the opposite tail as the next value.
_MIN_DISTANCE_RATIO = 2.5
_MIN_UNCODED_DISTANCE_RATIO = 4  # for values that do not look like missing-value codes
_MAX_TAIL_VALUES = 5
_MAX_TAIL_FRACTION = 0.01
# The Pareto tail that could explain a gap is fitted to this many rows.
_N_HILL_ROWS = 30
_MIN_TAIL_INDEX = 0.15  # tied values would otherwise give 0
_MAX_GAP_PROBABILITY = 0.002
_N_SUBSAMPLE_ROWS = 1_000
_MISSING_CODE_DIGITS = re.compile(r"9+[78]?|8{2,}|7{2,}")


class IsolatedTail(NamedTuple):
    """Rows beyond a gap. Distances are measured from the opposite tail.

    `distance_ratio` is their distance over that of the next value, and `skewness_ratio` is that
    value's over the median's. `gap_probability` assumes a Pareto tail fitted to the other rows.
    """

    rows: Bools
    distance_ratio: float
    skewness_ratio: float
    gap_probability: float

    @property
    def is_improbable(self) -> bool:
        """Whether the rows are too few to be a second mode, and too distant for a skewed tail."""
        n_rows = len(self.rows)
        max_rows = max(min(_MAX_TAIL_VALUES, n_rows // 10), _MAX_TAIL_FRACTION * n_rows, 1)
        # A small sample cannot reject a Pareto tail, but it can show that the others are symmetric.
        exceeds_skewness = self.distance_ratio > 2 * max(self.skewness_ratio, 2) ** 2
        return (
            int(self.rows.sum()) <= max_rows
            and self.distance_ratio > _MIN_UNCODED_DISTANCE_RATIO
            and (exceeds_skewness or self.gap_probability < _MAX_GAP_PROBABILITY)
        )


def check_leverage(
    factors: Iterable[Factor],
    columns: Mapping[str, Column],
    index: pd.Index,
    marker_names: Collection[str] = (),
) -> None:
    """Raise if isolated values dominate one of the ``factors`` of complete ``columns``.

    A marker may be extreme in disease, so only a missing-value code is rejected in one.
    """
    for factor in {factor.code: factor for factor in factors}.values():
        sources = {
            name: column
            for name in factor.columns
            if not isinstance(column := columns[name], CodedColumn)
        }
        if not sources:
            continue
        is_marker = any(name in marker_names for name in sources)
        if (rows := _find_dominant_rows(factor, columns, sources, is_marker)) is not None:
            raise _create_leverage_error(factor, sources, rows, index)


def _find_dominant_rows(
    factor: Factor, columns: Mapping[str, Column], sources: Mapping[str, Floats], is_marker: bool
) -> Bools | None:
    """Return the mask of a tail that is not explained by skewness, or None."""
    for values in _get_numeric_values(factor, columns, sources):
        for tail in find_isolated_tails(values):
            is_coded = any(_are_missing_codes(source[tail.rows]) for source in sources.values())
            is_suspect = is_coded or (tail.is_improbable and not is_marker)
            if is_suspect and _has_high_leverage(values, tail.rows):
                return tail.rows
    return None


def _get_numeric_values(
    factor: Factor, columns: Mapping[str, Column], sources: Mapping[str, Floats]
) -> Iterable[Floats]:
    """Return the factor's values; for a basis, whose columns are sparse, its variables."""
    if factor.categorical_column:
        return ()
    if factor.count_spline_columns() > 1:
        return sources.values()
    _, values, _ = factor.fit(columns)
    if isinstance(values, CodedColumn):
        return ()
    return [values] if values.ndim == 1 else sources.values()


def find_isolated_tails(values: Floats) -> Iterator[IsolatedTail]:
    """Yield each set of the few largest or smallest distinct values that lies beyond a gap."""
    if _is_indicator(values) or _has_short_tails(values):
        return
    ascending = np.sort(values)
    distinct = ascending[np.append(True, ascending[1:] > ascending[:-1])]
    resolution = np.diff(distinct).min()
    for sign in (1, -1):
        opposite_tail = sign * distinct[::sign][len(distinct) // 10]
        origin = opposite_tail - resolution
        largest = sign * distinct[::-sign][: min(_MAX_TAIL_VALUES + 1, len(distinct) - 1)]
        distances = largest[largest > opposite_tail] - origin
        gap_ranks = np.flatnonzero(distances[:-1] / _MIN_DISTANCE_RATIO > distances[1:])
        for rank in gap_ranks[::-1]:
            rows = sign * values >= largest[rank]
            n_tail = int(rows.sum())
            if 2 * n_tail >= len(values):
                continue
            n_others = min(_N_HILL_ROWS, (len(values) - n_tail) // 2) + 1
            others = sign * ascending[::-sign][n_tail : n_tail + n_others]
            log_distances = np.log(others[others > opposite_tail] - origin)
            # In a Pareto tail, each spacing of the logarithms times its rank is exponential.
            spacings = -np.diff(log_distances) * np.arange(rank + 2, rank + 1 + len(log_distances))
            n_spacings = max(len(spacings), 1)
            total = max(spacings.sum(), n_spacings * _MIN_TAIL_INDEX)
            ratio = distances[rank] / distances[rank + 1]
            median_distance = max(sign * np.median(ascending) - origin, resolution)
            yield IsolatedTail(
                rows,
                distance_ratio=ratio,
                skewness_ratio=distances[rank + 1] / median_distance,
                gap_probability=(1 + (rank + 1) * np.log(ratio) / total) ** -n_spacings,
            )


def _is_indicator(values: Floats) -> bool:
    """Return whether there are at most two values, whose coding does not affect the fit."""
    return all(
        ((part == part.min()) | (part == part.max())).all() for part in (values[:100], values)
    )


def _has_short_tails(values: Floats) -> bool:
    """Return whether a subsample of a long column rules out a gap, which avoids a full sort."""
    if len(values) < 2 * _N_SUBSAMPLE_ROWS:
        return False
    distinct = np.unique(values[:: len(values) // _N_SUBSAMPLE_ROWS])
    if len(distinct) < 4 * _MAX_TAIL_VALUES + 4:
        return False
    indices = [_MAX_TAIL_VALUES, len(distinct) // 4]
    low, lower_quartile = distinct[indices]
    high, upper_quartile = distinct[::-1][indices]
    return bool(
        values.max() - lower_quartile < _MIN_DISTANCE_RATIO * (high - lower_quartile)
        and upper_quartile - values.min() < _MIN_DISTANCE_RATIO * (upper_quartile - low)
    )


def _are_missing_codes(values: Floats) -> bool:
    """Return whether all ``values`` look like 999, -99, 99.9, 9998 or 888."""
    digits = (f"{abs(value):.15g}".replace(".", "") for value in np.unique(values))
    return all(map(_MISSING_CODE_DIGITS.fullmatch, digits))


def _has_high_leverage(values: Floats, rows: Bools) -> bool:
    """Return whether ``rows`` can bias a slope by more than about its standard error.

    Their fraction of the sum of squares is the relative bias of a least-squares slope.
    """
    deviations = values - np.median(values[~rows])
    squares = np.square(deviations / np.abs(deviations).max())
    return bool(squares[rows].sum() > squares.sum() / np.sqrt(len(values)))


def _create_leverage_error(
    factor: Factor, sources: Mapping[str, Floats], rows: Bools, index: pd.Index
) -> ValueError:
    descriptions = [
        f"{name!r} is {format_values(map(as_level, np.unique(source[rows])))}"
        for name, source in sources.items()
    ]
    labels = index[rows].unique()
    location = f"row {format_values(labels)}"
    if len(labels) > 1:
        location = f"{format_row_count(len(labels))} ({format_values(labels)})"
    context = f"That makes {factor.code} extreme, and it"
    if len(sources) == 1:
        (others,) = (source[~rows] for source in sources.values())
        context = f"The other rows range from {others.min():g} to {others.max():g}, so it"
    return ValueError(
        f"The covariate {' and '.join(descriptions)} in {location}. {context} would dominate the "
        "fit. If it is a missing-value code or an error, set it to NaN or correct it. If it is "
        "real, transform the covariate, or pass check_leverage=False to fit it as it is."
    )
