"""A panel's markers with missing values, which stay NaN until a fit knows which ones it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import Column, find_missing_rows
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec, fit_design
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.variables import RightSide
from rocformula._data.study import describe_missing

_HINT = "Pass missing='impute', or fit(max_markers=) to select markers on the available values."


@dataclass(frozen=True)
class _AvailableCaseFactor:
    """A stand-in for a `Factor` that is fitted and evaluated where ``is_complete`` only."""

    factor: Factor
    is_complete: Bools

    def _select_rows(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        return {name: columns[name][self.is_complete] for name in self.factor.columns}

    def _scatter(self, values: Column) -> Column:
        """Return a value for every row. Those of the incomplete rows are arbitrary."""
        return values[np.maximum(self.is_complete.cumsum() - 1, 0)]

    def fit(self, columns: Mapping[str, Column]) -> tuple[Factor, Column, Any]:
        if not self.is_complete.any():
            raise ValueError(f"{self.factor.code} is missing in every row. Remove it.")
        factor, values, contrast = self.factor.fit(self._select_rows(columns))
        return factor, self._scatter(values), contrast

    def evaluate(self, columns: Mapping[str, Column]) -> Column:
        return self._scatter(self.factor.evaluate(self._select_rows(columns)))


def _find_incomplete_factors(
    factors: Mapping[str, Factor], columns: Mapping[str, Column]
) -> dict[str, Bools]:
    """Return the mask of incomplete rows for each factor that has any."""
    masks = {name: find_missing_rows(column, name) for name, column in columns.items()}
    by_factor = {
        code: [mask for name in factor.columns if (mask := masks[name]) is not None]
        for code, factor in factors.items()
    }
    return {code: np.logical_or.reduce(parts) for code, parts in by_factor.items() if parts}


def _restrict_factors(
    factors: Mapping[str, Factor], masks: Mapping[str, Bools]
) -> dict[str, Factor]:
    restricted = {
        code: cast(Factor, _AvailableCaseFactor(factors[code], ~mask))
        for code, mask in masks.items()
        if not factors[code].is_column
    }
    return dict(factors) | restricted


def _mask_matrix(design: DesignSpec, matrix: Floats, masks: Mapping[str, Bools]) -> Floats:
    for column, product in zip(matrix.T, design.products):
        for code, _ in product.components:
            if code in masks:
                column[masks[code]] = np.nan
    return matrix


def fit_incomplete_design(
    side: RightSide, columns: Mapping[str, Column], n_rows: int
) -> tuple[DesignSpec, Floats]:
    """Fit each factor to the rows that have its variables. The matrix is NaN in the others."""
    masks = _find_incomplete_factors(side.factors, columns)
    design, matrix, _ = fit_design(
        side.terms, _restrict_factors(side.factors, masks), columns, n_rows
    )
    return design, _mask_matrix(design, matrix, masks)


def assemble_incomplete_matrix(
    design: DesignSpec, columns: Mapping[str, Column], n_rows: int
) -> Floats:
    """As `DesignSpec.assemble_matrix`, with NaN in the cells whose variables are missing."""
    masks = _find_incomplete_factors(design.factors, columns)
    if not masks:
        return design.assemble_matrix(columns, n_rows)
    absent = {code for code, mask in masks.items() if mask.all()}
    is_absent = np.array(
        [any(code in absent for code, _ in product.components) for product in design.products]
    )
    present = design.drop_columns(set(np.flatnonzero(is_absent).tolist()))
    masks = {code: mask for code, mask in masks.items() if code in present.factors}
    restricted = replace(present, factors=_restrict_factors(present.factors, masks))
    matrix = np.full((n_rows, len(is_absent)), np.nan, order="F")
    matrix[:, ~is_absent] = _mask_matrix(
        present, restricted.assemble_matrix(columns, n_rows), masks
    )
    return matrix


def drop_incomplete_rows(data: Dataset[DesignSpec], markers: Ints) -> Dataset[DesignSpec]:
    """Return the rows that have all these ``markers``, with a note on the others."""
    values = data.sample.values
    is_missing = np.isnan(values)[:, markers]
    if not is_missing.any():
        return data
    design = data.markers
    columns: dict[str, Floats] = {}
    for j in markers[is_missing.any(axis=0)]:
        product = design.products[j]
        names = {name for code, _ in product.components for name in design.factors[code].columns}
        columns[names.pop() if len(names) == 1 else product.term] = values[:, j]
    is_complete = ~is_missing.any(axis=1)
    counts = np.bincount(data.sample.class_codes[is_complete] + 1, None, data.sample.n_classes + 1)
    if empty := [level for level, count in zip(data.labels.levels, counts[1:]) if not count]:
        problem = "No row is complete"
        if is_complete.any():
            label = messages.format_values(empty)
            problem = f"No complete row has the label {label} of {data.labels.name!r}"
        names_by_count = sorted(columns, key=lambda name: -np.isnan(columns[name]).sum())
        raise ValueError(
            f"{problem}. Values are missing for {messages.format_values(names_by_count)}. {_HINT}"
        )
    complete = select_scored_rows(data, is_complete)
    return replace(complete, notes=(*data.notes, *describe_missing(list(columns.items()))))


def select_scored_rows(data: Dataset[DesignSpec], is_scored: Bools) -> Dataset[DesignSpec]:
    """Return the rows that are ``is_scored``, with the others counted as dropped."""
    codes = data.sample.class_codes[~is_scored]
    n_unknown, *counts = np.bincount(codes + 1, None, data.sample.n_classes + 1).tolist()
    return replace(
        data.filter_rows(np.flatnonzero(is_scored)),
        dropped_counts=tuple(map(sum, zip(data.dropped_counts, counts))),
        n_dropped_unknown=data.n_dropped_unknown + n_unknown,
    )
