"""Identifiability of regression slopes: rank checks of a design, and their error messages."""

from collections.abc import Collection, Mapping
from itertools import compress

import numpy as np
lazy from scipy import sparse

from rocformula._core.linalg import find_redundant_columns
from rocformula._core.sparse import Matrix
from rocformula._core.typing import Floats, Ints
from rocformula._data.columns import CodedColumn, Column
from rocformula._data.formula.design import DesignSpec
from rocformula._data.labels import BINARY_CLASS_NAMES, ClassLabels
from rocformula._data.messages import format_row_count, format_values

_MAX_REPORTED_COLUMNS = 5


def identify_design(
    design: DesignSpec,
    matrix: Floats,
    class_codes: Ints,
    droppable: Collection[int] | None,
    notes: Collection[str] = (),
) -> tuple[DesignSpec, Floats]:
    """Reduce the design so that it has full rank together with the class intercepts.

    A redundant column is dropped if its index is in `droppable`, and otherwise rejected. If
    `droppable` is None, the columns that are constant within each class are dropped.
    """
    n_rows, n_columns = matrix.shape
    redundant = find_redundant_columns(matrix, class_codes)
    if droppable is None:
        droppable = [j for j, dependencies in redundant.items() if not dependencies]
    if redundant.keys() - droppable and n_columns + class_codes.max() >= n_rows:
        raise ValueError(
            f"{format_row_count(n_rows)} cannot determine {n_columns} slopes and the class "
            "intercepts. Use fewer terms or levels."
        )
    _check_redundant_columns(redundant, droppable, design.names, notes)
    return _drop_columns(design, matrix, redundant)


def identify_design_by_class(
    design: DesignSpec,
    matrix: Floats,
    class_codes: Ints,
    labels: ClassLabels,
    droppable: Collection[int] | None,
    notes: Collection[str] = (),
) -> tuple[DesignSpec, Floats]:
    """Apply `identify_design` to a scale model, which needs full rank within each class too."""
    design, matrix = identify_design(design, matrix, class_codes, droppable, notes)
    for class_index, class_name in enumerate(labels.plurals):
        in_class = class_codes == class_index
        redundant = find_redundant_columns(matrix[in_class], class_codes[in_class])
        context = f" of the scale among the {class_name}"
        _check_redundant_columns(redundant, (), design.names, notes, context)
    return design, matrix


def describe_single_class_levels(
    design: DesignSpec,
    columns: Mapping[str, Column],
    class_codes: Ints,
    labels: ClassLabels,
    case_only_variables: Collection[str] = (),
) -> tuple[str, ...]:
    """Return a note for each factor and class such that some levels are absent from the class."""
    notes = []
    for name, levels in design.levels.items():
        for class_index, class_name in enumerate(labels.plurals):
            values = columns[name][class_codes == class_index]
            if isinstance(values, CodedColumn):
                is_present = values.count_levels() > 0
            else:
                is_present = np.isin(levels, values)
            absent_levels = list(compress(levels, ~is_present))
            if absent_levels and name not in case_only_variables:
                if labels.is_multiclass:
                    predicate = f"never occurs among the {class_name}"
                else:
                    predicate = f"occurs only among the {BINARY_CLASS_NAMES[1 - class_index]}"
                notes.append(f"The level {format_values(absent_levels)} of {name!r} {predicate}.")
    return tuple(notes)


def _check_redundant_columns(
    redundant: Mapping[int, list[int]],
    droppable: Collection[int],
    names: list[str],
    notes: Collection[str],
    context: str = "",
) -> None:
    causes = [
        f"{names[j]!r} is a linear combination of {format_values(names[k] for k in dependencies)}"
        if dependencies
        else f"{names[j]!r} is constant within each group"
        for j, dependencies in redundant.items()
        if j not in droppable
    ]
    if not causes:
        return
    details = "; ".join(causes[:_MAX_REPORTED_COLUMNS])
    if len(causes) > _MAX_REPORTED_COLUMNS:
        details += f"; and {len(causes) - _MAX_REPORTED_COLUMNS} more"
    hint = "Remove the redundant terms" + (", or merge or drop such levels." if notes else ".")
    raise ValueError(" ".join([f"Some columns{context} are redundant: {details}.", *notes, hint]))


def _drop_columns(
    design: DesignSpec, matrix: Matrix, indices: Collection[int]
) -> tuple[DesignSpec, Matrix]:
    if not indices:
        return design, matrix
    remaining = [j for j in range(matrix.shape[1]) if j not in indices]
    if isinstance(matrix, sparse.csr_array):
        return design.drop_columns(indices), matrix[:, remaining]
    for target, source in enumerate(remaining):  # in place, so that peak memory does not double
        matrix[:, target] = matrix[:, source]
    return design.drop_columns(indices), matrix[:, : len(remaining)]
