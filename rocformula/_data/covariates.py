"""The covariates of ``adjust=`` and ``verification=``, given as a formula or as values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.linalg import find_redundant_columns
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import CodedColumn, Column, read_column
from rocformula._data.formula.design import DesignSpec, fit_design
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.parsing import read_right_side
from rocformula._data.formula.variables import RightSide, add_quoting_hint, read_variables
from rocformula._data.labels import ClassLabels
from rocformula._data.tables import RowSelection, as_columns


@dataclass(frozen=True)
class CovariateTerms:
    """What one keyword names: the terms of a formula in ``frame``, or the ``arrays`` themselves."""

    keyword: str
    formula: str
    side: RightSide
    frame: pd.DataFrame | None
    arrays: dict[str, Any]

    @classmethod
    def parse(
        cls, keyword: str, value: Any, frame: pd.DataFrame | None, namespace: Mapping[str, Any]
    ) -> CovariateTerms:
        """Take a formula such as ``"~ age + sex"``, or the covariates' values."""
        if isinstance(value, list | tuple) and all(isinstance(name, str) for name in value):
            raise TypeError(f"{keyword}= takes a formula: write '~ {' + '.join(value) or 'age'}'.")
        if not isinstance(value, str):
            if not pd.api.types.is_list_like(value) and not hasattr(value, "to_pandas"):
                raise TypeError(
                    f"{keyword}= takes a formula, such as '~ age + sex', not {value!r}."
                )
            arrays = as_columns(value, f"{keyword}=", prefix="z" if keyword == "adjust" else "v")
            terms = tuple((name,) for name in arrays)
            side = RightSide(terms, {name: Factor(name, (name,)) for name in arrays})
            return cls(keyword, f"~ {' + '.join(arrays)}", side, None, arrays)
        if frame is None:
            raise TypeError(
                f"The formula {keyword}={value!r} needs a table: pass data=, or use from_formula. "
                "With arrays, pass the covariates themselves, as in "
                f"{keyword}=data[['age', 'sex']]."
            )
        with add_quoting_hint(value, frame):
            right = read_right_side(value, keyword)
            return cls(keyword, value, RightSide.parse(right, frame, namespace), frame, {})

    @property
    def names(self) -> list[str]:
        """The variables used."""
        return self.side.columns

    def read_columns(self, rows: RowSelection, excluded: Collection[str]) -> dict[str, Column]:
        """Return the variables in the rows in use. None may have a name in ``excluded``."""
        if conflicts := [name for name in self.names if name in excluded]:
            usage = "the category or a marker" if self.keyword == "adjust" else "the category"
            raise ValueError(
                f"{self.keyword}= may not use {messages.format_values(conflicts)}, "
                f"which is {usage}."
            )
        if self.frame is not None:
            return read_variables(self.frame, rows, self.side.factors.values())
        return {
            name: read_column(rows.align(values, f"the covariate {name!r}"), name, use="either")
            for name, values in self.arrays.items()
        }

    def build_matrix(self, columns: Mapping[str, Column], n_rows: int) -> Floats:
        """Return the design matrix of complete ``columns``, without an intercept."""
        return fit_design(self.side.terms, self.side.factors, columns, n_rows)[1]

    def fit_reference_design(
        self, columns: Mapping[str, Column], class_codes: Ints, labels: ClassLabels, reference: int
    ) -> tuple[DesignSpec, Floats]:
        """Return the design and its matrix, if the ``reference`` class identifies them."""
        design, exog, droppable = fit_design(
            self.side.terms, self.side.factors, columns, len(class_codes)
        )
        is_reference = class_codes == reference
        n_reference = np.count_nonzero(is_reference)
        reference_text = f"the reference category {labels.levels[reference]!r}"
        for name, levels in design.levels.items():
            column = columns[name][is_reference]
            counts = (
                column.count_levels()
                if isinstance(column, CodedColumn)
                else np.isin(levels, column)
            )
            if absent := [level for level, count in zip(levels, counts) if not count]:
                raise ValueError(
                    f"No subject of {reference_text} has the level "
                    f"{messages.format_values(absent)} of {name!r}, so adjust= has no reference "
                    "for it. Merge that level, or exclude it."
                )
        if n_reference < exog.shape[1] - len(droppable) + 3:
            raise ValueError(
                f"The {messages.format_row_count(n_reference)} of {reference_text} are too few "
                f"for the {exog.shape[1]} columns of adjust=. Use fewer terms or levels."
            )
        redundant = find_redundant_columns(exog[is_reference], np.zeros(n_reference, dtype=int))
        if collinear := [design.names[j] for j in redundant if j not in droppable]:
            raise ValueError(
                f"In {reference_text}, {messages.format_values(collinear)} is constant or a "
                "linear combination of other covariates. Remove it from adjust=."
            )
        if not exog.shape[1]:
            raise ValueError(
                f"The covariates {messages.format_values(self.names)} of adjust= are constant."
            )
        inputs = tuple(self.arrays) if self.frame is None else None
        design = replace(design.drop_columns(redundant), input_names=inputs)
        return design, np.delete(exog, list(redundant), axis=1)
