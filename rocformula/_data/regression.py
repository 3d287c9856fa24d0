"""Reading of a regression's marker, covariates and classes, from a formula or from arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.design.verification import Correction
from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import (
    CodedColumn,
    Column,
    Level,
    find_incomplete_rows,
    get_ordinal_levels,
    read_marker,
    read_numbers,
)
from rocformula._data.dataset import Dataset, build_frame
from rocformula._data.formula.design import (
    DesignSpec,
    build_class_column,
    find_case_only_variables,
    fit_design,
)
from rocformula._data.formula.expression import Expression
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.parsing import (
    parse_code,
    parse_left_side,
    read_right_side,
    split_formula,
)
from rocformula._data.formula.response import Response
from rocformula._data.formula.status_terms import nest_within_classes
from rocformula._data.formula.variables import (
    RightSide,
    add_quoting_hint,
    find_compared_values,
    has_text,
    read_variables,
)
from rocformula._data.identification import (
    describe_single_class_levels,
    identify_design,
    identify_design_by_class,
)
from rocformula._data.labels import ClassLabels, ClassOrder, code_labels
from rocformula._data.study import CompleteCases, StudyKeywords, StudyReader, select_known_classes
from rocformula._data.tables import RowSelection, as_columns, as_frame, get_column, get_name

# Imputed classes would need each subject's design row in every class, and "spe" a non-convex loss.
_CORRECTIONS: tuple[Correction, ...] = ("ipw",)


def read_regression_formula(
    formula: str,
    data: Any,
    status: str,
    keywords: StudyKeywords,
    scale: str | None,
    parameters: Sequence[str] | None,
    namespace: Mapping[str, Any],
    is_status_numeric: bool = False,
) -> Dataset[Response]:
    """Read ``marker ~ covariates`` from a table.

    With ``parameters``, the right side is a Python expression in those names. With
    ``is_status_numeric``, a binary status of any dtype is 0 or 1 in every term.
    """
    frame = as_frame(data)
    left, right = split_formula(formula)
    if not left:
        raise ValueError(f"The formula {formula!r} needs a marker on the left, as in 'T ~ X'.")
    if not isinstance(status, str):
        raise TypeError("status= takes the name of the column that tells cases from controls.")
    with add_quoting_hint(f"{formula} {scale}" if isinstance(scale, str) else formula, frame):
        marker = Factor.parse(parse_left_side(left), frame, namespace)
        expression = None
        if parameters is not None:
            expression = Expression.parse(right, parameters, frame, namespace)
        mean_side = RightSide.parse("1" if expression else right, frame, namespace)
        scale_side = None if scale is None else _parse_scale(scale, frame, namespace, status)
    factors = [*mean_side.factors.values(), *(scale_side.factors.values() if scale_side else ())]
    numeric_columns = expression.columns if expression else ()
    _check_marker_columns(
        marker, status, {*numeric_columns, *(name for factor in factors for name in factor.columns)}
    )

    reader = StudyReader(keywords, frame, namespace, corrections=_CORRECTIONS)
    hint = "Name the column that tells cases from controls with status=."
    class_order = ClassOrder.from_keywords(keywords.order, keywords.reference, keywords.positive)
    classes, labels = reader.read_status(get_column(frame, status, hint), status)
    is_status_factor = labels.is_multiclass and not expression
    if not is_status_factor:
        factor_codes = [factor.code for factor in factors if not factor.is_column]
        _check_status_comparisons(
            [*factor_codes, right] if numeric_columns else factor_codes, labels
        )
    marker_levels = None
    if marker.is_column:
        numeric_columns += marker.columns
        name = marker.columns[0]
        if marker_levels := get_ordinal_levels(values := get_column(frame, name), name):
            frame = frame.assign(**{name: read_marker(values, name)})
    columns = read_variables(frame, reader.rows, [marker, *factors], numeric_columns, skip=status)
    if not (labels.is_multiclass or is_status_numeric):
        mean_side = nest_within_classes(mean_side, frame[status], columns, classes.codes == 0)
    shared_columns = {*marker.columns, *(scale_side.columns if scale_side else ())}
    case_only = [
        name
        for name in find_case_only_variables(status, mean_side.terms, mean_side.factors)
        if not is_status_factor
        and name not in shared_columns
        and _is_undefined_for_controls(name, columns[name], mean_side, classes.codes == 0)
    ]
    # A control's value is multiplied by 0, so a missing one must not drop the row.
    columns |= {name: _fill_controls(columns[name], classes.codes, name) for name in case_only}
    cases, columns = _select_rows(reader, classes, status, columns, marker)
    class_codes = cases.sample.class_codes
    columns |= {name: _fill_controls(columns[name], class_codes, name) for name in case_only}
    # Patsy codes a factor against its first level.
    reference_level = labels.levels[class_order.reference]
    coding = (reference_level, *(level for level in labels.levels if level != reference_level))
    columns[status] = build_class_column(class_codes, labels, coding if is_status_factor else None)

    expression_factors = DesignSpec.from_columns(expression.columns if expression else ()).factors
    reader.check_leverage([*factors, *expression_factors.values()], columns, cases.index)

    n_rows = len(class_codes)
    notes: tuple[str, ...] = ()
    if expression:
        design = DesignSpec.from_columns(
            expression.columns, labels if status in numeric_columns else None
        )
        mean_design = design, design.assemble_matrix(columns, n_rows)
        expression.check_evaluation(mean_design[1])
    else:
        design, matrix, droppable = fit_design(
            mean_side.terms,
            mean_side.factors,
            columns,
            n_rows,
            labels,
            case_only,
            allow_wide_factors=True,
        )
        notes = describe_single_class_levels(design, columns, class_codes, labels, case_only)
        mean_design = identify_design(design, matrix, class_codes, droppable, notes)
    scale_design = None
    if scale_side:
        design, matrix, droppable = fit_design(
            scale_side.terms, scale_side.factors, columns, n_rows
        )
        scale_notes = describe_single_class_levels(design, columns, class_codes, labels)
        scale_design = identify_design_by_class(
            design, matrix, class_codes, labels, droppable, scale_notes
        )
    cases = replace(cases, expression=expression, notes=(*notes, *cases.notes))
    return _add_response(
        cases.with_covariates(columns, mean_design, scale_design), marker, marker_levels, columns
    )


def read_regression_arrays(
    endog: Any, exog: Any, status: Any, keywords: StudyKeywords, scale: Any, is_nonlinear: bool
) -> Dataset[Response]:
    """Read a marker, an (n, q) matrix or None, a status, and any matrix of ``scale`` covariates.

    Unnamed columns become x1, x2, ... and z1, z2, ... for the scale. Those that are constant within
    each class are absorbed, unless the mean ``is_nonlinear``.
    """
    arrays = [("endog", endog), ("exog", exog), ("status", status), ("scale", scale)]
    reader = StudyReader(keywords, None, {}, arrays, _CORRECTIONS)
    rows = reader.rows
    classes, labels = reader.read_status(status, get_name(status, "status"))
    mean_inputs = {} if exog is None else as_columns(exog, "exog")
    scale_inputs = {} if scale is None else as_columns(scale, "scale", prefix="z")
    name = get_name(endog, "y")
    if name in mean_inputs or name in scale_inputs:
        name = "endog"
    values = rows.align(endog, "endog")
    marker = Factor(name, (name,))
    columns: dict[str, Any] = {name: read_marker(values, name)}
    for argument_name, inputs in ("exog", mean_inputs), ("scale", scale_inputs):
        for key, array in inputs.items():
            numbers = read_numbers(rows.align(array, argument_name), key)
            existing = columns.setdefault(key, numbers)
            if existing is not numbers and not np.array_equal(numbers, existing, equal_nan=True):
                raise ValueError(
                    f"{argument_name} and another input have different columns named {key!r}."
                )

    cases, columns = _select_rows(reader, classes, labels.name, columns, marker)
    class_codes = cases.sample.class_codes
    factors = (Factor(key, (key,)) for key in mean_inputs | scale_inputs)
    reader.check_leverage(factors, columns, cases.index)
    design = DesignSpec.from_matrix(mean_inputs)
    matrix = design.assemble_matrix(columns, len(class_codes))
    if not is_nonlinear:
        design, matrix = identify_design(design, matrix, class_codes, None)
    mean_design = design, matrix
    scale_design = None
    if scale is not None:
        design = DesignSpec.from_matrix(scale_inputs)
        matrix = design.assemble_matrix(columns, len(class_codes))
        scale_design = identify_design_by_class(design, matrix, class_codes, labels, None)
    cases = cases.with_covariates(columns, mean_design, scale_design)
    return _add_response(cases, marker, get_ordinal_levels(values, name), columns)


def _select_rows(
    reader: StudyReader,
    classes: CodedColumn,
    class_name: str,
    columns: dict[str, Column],
    marker: Factor,
) -> CompleteCases:
    """Return the complete rows of known class. A regression has no design row for the others."""
    cohort, columns = reader.select_complete_cases(classes, class_name, columns, marker.columns)
    if not cohort.sample.outcome.needs_model:
        return CompleteCases(cohort, columns)
    sources: list[Any] = [getattr(columns[name], "codes", columns[name]) for name in marker.columns]
    values = np.column_stack(sources).astype(float)
    cohort = reader.attach_markers(cohort, DesignSpec.from_matrix(marker.columns), values)
    return select_known_classes(cohort, columns)


def _is_undefined_for_controls(
    name: str, values: Column, side: RightSide, is_control: Bools
) -> bool:
    """Return whether a variable is a factor, or is missing or constant among the controls."""
    if isinstance(values, CodedColumn) or any(
        factor.categorical_column == name for factor in side.factors.values()
    ):
        return True
    return not np.isfinite(values[is_control]).all() or np.ptp(values[is_control]) == 0


def _fill_controls(values: Column, class_codes: Ints, name: str) -> Column:
    """Replace the value of each row that is not a case by the minimum among the cases."""
    is_coded = isinstance(values, CodedColumn)
    numbers: Any = getattr(values, "codes", values)
    case_values = numbers[(class_codes == 1) & (numbers >= 0 if is_coded else np.isfinite(numbers))]
    if not case_values.size:
        raise ValueError(f"{name!r} is missing for every case. Remove it from the formula.")
    filled = np.where(class_codes < 1, case_values.min(), numbers)
    return replace(values, codes=filled).compact() if isinstance(values, CodedColumn) else filled


def _parse_scale(
    scale: str, frame: pd.DataFrame, namespace: Mapping[str, Any], status: str
) -> RightSide:
    side = RightSide.parse(read_right_side(scale, "scale"), frame, namespace)
    if status in side.columns:
        raise ValueError(
            f"scale= may not use the status {status!r}: each group has its own scale already."
        )
    return side


def _check_marker_columns(marker: Factor, status: str, covariates: set[str]) -> None:
    if status in marker.columns:
        raise ValueError(
            f"The status {status!r} is on the left of the formula. The marker goes there, and the "
            "covariates on the right: 'marker ~ covariates'."
        )
    if covariates.issuperset(marker.columns):
        raise ValueError(f"The marker {marker.code} is also among the covariates. Remove it there.")


def _check_status_comparisons(codes: list[str], labels: ClassLabels) -> None:
    """Reject comparisons of the status with its labels, if the formula recodes those labels."""
    if labels.levels == tuple(labels.numeric_values):
        return
    for code in codes:
        if labels.name not in parse_code(code).compared_columns:
            continue
        name = messages.quote_column_name(labels.name)
        if not labels.is_multiclass:
            raise ValueError(
                f"Inside a formula the status is 1 for {labels.levels[1]!r} and 0 for "
                f"{labels.levels[0]!r}, so {code} would mislead. Write {name} for "
                f"the cases, or I(1 - {name}) for the controls."
            )
        if has_text(find_compared_values(code, {}).get(labels.name, [])):
            raise ValueError(
                f"With start=, a status of labels counts 0, 1, 2... along order=. Write "
                f"({name} == 1) for {labels.levels[1]!r}."
            )


def _add_response(
    data: Dataset[Any],
    marker: Factor,
    levels: tuple[Level, ...] | None,
    columns: Mapping[str, Column],
) -> Dataset[Response]:
    response, values = Response.fit(marker, columns)
    if values.min() == values.max():
        raise ValueError(f"The marker {response.name!r} is constant, so it has no ROC curve.")
    return replace(data.with_values(values[:, None]), markers=replace(response, levels=levels))


def read_new_rows(
    training: Dataset[Response], data: Any, missing: str
) -> tuple[Floats, pd.DataFrame]:
    """Read the marker and the covariates of an external cohort's complete rows."""
    frame = as_frame(data, "The new data")
    factor = training.markers.factor
    covariates = {**design.read_variables(frame) for design in training.designs}
    if (levels := training.markers.levels) is not None:
        name = factor.columns[0]
        codes = code_labels(get_column(frame, name), name, levels, "the fit").codes
        frame = frame.assign(**{name: np.where(codes < 0, np.nan, codes)})
    numeric_columns = factor.columns if factor.is_column else ()
    sources = read_variables(frame, RowSelection(frame.index), [factor], numeric_columns)
    is_incomplete = find_incomplete_rows([*sources.items(), *covariates.items()], missing)
    rows = slice(None) if is_incomplete is None else ~is_incomplete
    marker = np.asarray(factor.evaluate({name: column[rows] for name, column in sources.items()}))
    covariates = {name: column[rows] for name, column in covariates.items()}
    return marker, build_frame(covariates, frame.index[rows])
