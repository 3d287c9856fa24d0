"""The left side of a formula, and its inverse, which maps back to the marker's units."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rocformula._core.typing import Floats
from rocformula._data.columns import CodedColumn, Column, Level
from rocformula._data.formula.factors import Factor

_N_BISECTIONS = 60


class _LookupTable(NamedTuple):
    """A monotone transform, tabulated to bracket its inverse."""

    inputs: Floats  # increasing marker values
    outputs: Floats  # sign * transform(inputs), which is nondecreasing
    sign: float


@dataclass(frozen=True, eq=False)
class Response:
    """The marker on the scale of the model, such as ``np.log(T)``.

    `observed` has the untransformed values if the left side transforms one column, else None.
    An ordered Categorical has `levels`, which are coded 0, 1, 2... in order.
    """

    factor: Factor
    observed: Floats | None = None
    levels: tuple[Level, ...] | None = None

    @classmethod
    def fit(cls, factor: Factor, columns: Mapping[str, Column]) -> tuple[Response, Floats]:
        """Return the response and its values, which share no memory with `columns`."""
        factor, values, _ = factor.fit(columns)
        if isinstance(values, CodedColumn) or values.ndim > 1:
            raise ValueError(f"The marker {factor.code} must be one column of numbers.")
        source = columns[factor.columns[0]]
        if factor.is_column or len(factor.columns) > 1 or isinstance(source, CodedColumn):
            return cls(factor), values.copy()
        return cls(factor, source.copy()), values.copy()

    @property
    def name(self) -> str:
        """The code of the left side, or the unquoted column name."""
        return self.factor.columns[0] if self.factor.is_column else self.factor.code

    @property
    def column(self) -> str:
        """The name of the column whose units `to_marker_units` returns."""
        return self.factor.columns[0]

    @property
    def is_transformed(self) -> bool:
        """Whether the left side applies a transform."""
        return not self.factor.is_column

    @property
    def is_invertible(self) -> bool:
        """Whether the left side is a strictly monotone function of one column."""
        return self.factor.is_column or self._lookup_table is not None

    @property
    def is_increasing(self) -> bool:
        """Whether the left side increases with the marker."""
        return self.factor.is_column or self._require_lookup_table().sign > 0

    def from_marker_units(self, values: ArrayLike) -> Floats:
        """Evaluate the left side at these values of the marker column."""
        values = np.asarray(values, dtype=float)
        if self.factor.is_column or not values.size:
            return values
        self._require_lookup_table()
        result = self._apply_transform(values.ravel()).reshape(values.shape)
        if np.isnan(result).any():
            raise ValueError(
                f"{self.name} is not defined at {self.column} = {values[np.isnan(result)][0]:g}."
            )
        return result

    def to_marker_units(self, values: ArrayLike) -> Floats:
        """Invert the left side at `values`.

        Observed values round-trip exactly. A value outside the transform's range, such as a
        negative square root, maps to the nearest endpoint of its domain.
        """
        values = np.asarray(values, dtype=float)
        if self.factor.is_column:
            return values
        inputs, outputs, sign = self._require_lookup_table()
        targets = sign * values.ravel()
        upper_indices = np.searchsorted(outputs, targets).clip(max=len(inputs) - 1)
        result = np.where(np.isfinite(targets), inputs[upper_indices], targets)
        is_bracketed = (upper_indices > 0) & (targets < outputs[upper_indices])
        if is_bracketed.any():
            lower = inputs[upper_indices[is_bracketed] - 1]
            upper = inputs[upper_indices[is_bracketed]]
            for _ in range(_N_BISECTIONS):
                midpoint = (lower + upper) / 2
                is_below = sign * self._apply_transform(midpoint) < targets[is_bracketed]
                lower = np.where(is_below, midpoint, lower)
                upper = np.where(is_below, upper, midpoint)
            result[is_bracketed] = upper
        return result.reshape(values.shape)

    @property
    def reported_name(self) -> str:
        """What cut-offs and limits refer to: the column if `is_invertible`, else the left side."""
        return self.column if self.is_invertible else self.name

    @property
    def reported_sign(self) -> int:
        """1 if the left side increases with `reported_name`, and otherwise -1."""
        return 1 if not self.is_invertible or self.is_increasing else -1

    def from_reported_units(self, values: Floats) -> Floats:
        """Convert values of `reported_name` to the left side."""
        return self.from_marker_units(values) if self.is_invertible else values

    def to_reported_units(self, values: Floats) -> Floats:
        """Convert values of the left side to `reported_name`."""
        return self.to_marker_units(values) if self.is_invertible else values

    def drop_rows(self) -> Response:
        """Return a copy with only the marker's range, which is sufficient for the inverse."""
        if self.observed is None or not self.is_invertible:
            return replace(self, observed=None)
        return Response(self.factor, np.array([self.observed.min(), self.observed.max()]))

    def _apply_transform(self, values: Floats) -> Floats:
        return np.asarray(self.factor.evaluate({self.column: values}, check_finite=False))

    def _require_lookup_table(self) -> _LookupTable:
        if self._lookup_table is None:
            raise ValueError(
                f"{self.name} is not a strictly monotone function of one column, so its values "
                "have no equivalent in that column's units. Compute it as a column and fit that."
            )
        return self._lookup_table

    @cached_property
    def _lookup_table(self) -> _LookupTable | None:
        """The tabulated transform, or None if it is not strictly monotone on the data."""
        if self.observed is None:
            return None
        inputs = np.unique(self.observed)
        outputs = self._apply_transform(inputs)
        sign = float(np.sign(outputs[-1] - outputs[0]))
        is_distinct = np.diff(inputs) > 1e-12 * np.abs(inputs[1:])
        if sign == 0 or (sign * np.diff(outputs)[is_distinct] <= 0).any():
            return None
        span = inputs[-1] - inputs[0]
        below = self._extend_inputs(inputs[0], outputs[0], -span, -sign)[::-1]
        above = self._extend_inputs(inputs[-1], outputs[-1], span, sign)
        inputs = np.concatenate([below, inputs, above])
        outputs = np.maximum.accumulate(sign * self._apply_transform(inputs))
        return _LookupTable(inputs, outputs, sign)

    def _extend_inputs(self, endpoint: float, output: float, span: float, sign: float) -> Floats:
        """Return inputs beyond `endpoint`, in the direction of `span`, while monotonicity holds."""
        powers = 2.0 ** np.arange(-10, 60, 0.25)
        grid = np.unique(np.concatenate([endpoint + span * powers, endpoint / powers[41:], [0.0]]))
        inputs = grid[grid > endpoint] if span > 0 else grid[grid < endpoint][::-1]
        try:
            outputs = sign * np.append(output, self._apply_transform(inputs))
        except ValueError:
            return inputs[:0]
        with np.errstate(invalid="ignore"):
            return inputs[np.logical_and.accumulate(np.diff(outputs) >= 0)]
