"""Reading of one score, or a panel of markers, from a formula or from arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.typing import Bools, Floats
from rocformula._data.columns import (
    Column,
    Level,
    find_missing_rows,
    get_ordinal_levels,
    read_marker,
)
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.formula.parsing import expand_dot, parse_code, split_formula
from rocformula._data.formula.variables import RightSide, add_quoting_hint, read_variables
from rocformula._data.incomplete import assemble_incomplete_matrix, fit_incomplete_design
from rocformula._data.labels import code_status
from rocformula._data.outcomes import OutcomeReader
from rocformula._data.sampling_units import find_id_columns
from rocformula._data.study import StudyKeywords, StudyReader
from rocformula._data.tables import as_columns, get_column, get_name
from rocformula._data.validation import validate_choice


def create_panel_reader(
    keywords: StudyKeywords,
    frame: pd.DataFrame | None,
    namespace: Mapping[str, Any],
    arrays: Sequence[tuple[str, Any]] = (),
) -> StudyReader:
    """Return a reader that also takes ``missing="impute"``, which concerns only the markers."""
    missing = validate_choice(keywords.missing, "missing", ("drop", "raise", "impute"))
    keywords = replace(keywords, missing="raise" if missing == "raise" else "drop")
    return StudyReader(keywords, frame, namespace, arrays)


def _list_optional_names(reader: StudyReader, marker_names: Collection[str]) -> frozenset[str]:
    """Return the markers whose missing values are kept as NaN."""
    return frozenset(() if reader.keywords.missing == "raise" else marker_names)


def read_panel_formula(
    formula: str, frame: pd.DataFrame, keywords: StudyKeywords, namespace: Mapping[str, Any]
) -> tuple[Dataset[DesignSpec], OutcomeReader]:
    """Read ``category ~ markers`` from a table. A missing marker is NaN."""
    reader = create_panel_reader(keywords, frame, namespace)
    rows = reader.rows
    left, right = split_formula(formula)
    with add_quoting_hint(formula, frame):
        class_name = left and (parse_code(left).column or parse_code(left).categorical_column)
        if not class_name:
            raise ValueError(
                f"The left side of {formula!r} must be the column of categories, as in "
                "'grade ~ m1 + m2'. To regroup them, make a new column first."
            )
        class_column = get_column(frame, class_name)
        expanded_right = expand_dot(right, frame, {class_name, *reader.design_column_names})
        side = RightSide.parse(expanded_right, frame, namespace)
    if not side.terms:
        raise ValueError(f"The formula {formula!r} lists no marker.")
    if class_name in side.columns:
        raise ValueError(f"The category {class_name!r} is also among the markers. Remove it there.")

    classes, notes = reader.read_classes(class_column, class_name)
    factors = side.factors.values()
    untransformed = {key for factor in factors if factor.is_column for key in factor.columns}
    untransformed -= {key for factor in factors if not factor.is_column for key in factor.columns}
    ordinal_markers = {
        key: rows.take(values)
        for key in sorted(untransformed)
        if _is_ordered(values := get_column(frame, key))
    }
    other_factors = (factor for factor in factors if factor.columns[0] not in ordinal_markers)
    columns = read_variables(frame, rows, other_factors)
    columns |= {key: read_marker(values, key) for key, values in ordinal_markers.items()}
    cases = reader.select_complete_cases(
        classes,
        class_name,
        columns,
        side.columns,
        optional_names=_list_optional_names(reader, columns),
    )
    design, matrix = fit_incomplete_design(side, cases.columns, len(cases.data.sample))
    design = _add_ordinal_levels(design, ordinal_markers)
    design = design if expanded_right == right else _unquote_names(design)
    data = reader.attach_markers(replace(reader.add_adjustment(cases), notes=notes), design, matrix)
    return data, reader.outcome_reader


def read_marker_arrays(
    category: Any,
    inputs: Mapping[str, Any],
    reader: StudyReader,
    optional_names: Collection[str] = (),
) -> Dataset[DesignSpec]:
    """Read classes, and markers that are aligned one by one; ``optional_names`` may be NaN."""
    name = get_name(category, "category")
    classes, notes = reader.read_classes(category, name)
    markers = {
        key: reader.rows.align(values, f"the marker {key!r}") for key, values in inputs.items()
    }
    columns: dict[str, Column] = {key: read_marker(values, key) for key, values in markers.items()}
    cases = reader.select_complete_cases(
        classes, name, columns, inputs, optional_names=optional_names
    )
    design = DesignSpec.from_matrix(inputs)
    matrix = design.assemble_matrix(cases.columns, len(cases.data.sample))
    data = replace(reader.add_adjustment(cases), notes=notes)
    return reader.attach_markers(data, _add_ordinal_levels(design, markers), matrix)


def read_panel_arrays(
    category: Any, markers: Any, keywords: StudyKeywords
) -> tuple[Dataset[DesignSpec], OutcomeReader]:
    """Read a matrix, a DataFrame or a dict of markers. A missing marker is NaN."""
    if not (inputs := as_columns(markers, "The markers")):
        raise ValueError("There are no markers.")
    reader = create_panel_reader(keywords, None, {}, [("category", category), *inputs.items()])
    data = read_marker_arrays(category, inputs, reader, _list_optional_names(reader, inputs))
    if reader.adjust:  # a matrix of new rows has the covariates after the markers
        data = replace(
            data, markers=replace(data.markers, input_names=(*inputs, *reader.adjust.names))
        )
    return data, reader.outcome_reader


def _unquote_names(design: DesignSpec) -> DesignSpec:
    """Remove ``Q()`` from the names of plain columns, which expanding a '.' has added."""
    names = {code: factor.columns[0] for code, factor in design.factors.items() if factor.is_column}
    products = (
        product._replace(name=names.get(product.name, product.name)) for product in design.products
    )
    return replace(design, products=tuple(products))


def _is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def _add_ordinal_levels(design: DesignSpec, markers: Mapping[str, pd.Series]) -> DesignSpec:
    """Return a design that ranks the ordinal labels of new rows as `read_marker` ranked these."""
    ordinal_levels: dict[str, tuple[Level, ...]] = {
        name: levels
        for name, values in markers.items()
        if (levels := get_ordinal_levels(values, name))
    }
    if not ordinal_levels:
        return design
    ranks = {
        code: tuple(map(float, range(len(ordinal_levels[factor.columns[0]]))))
        for code, factor in design.factors.items()
        if factor.columns[0] in ordinal_levels
    }
    products = tuple(
        product._replace(
            components=tuple((code, ranks.get(code, part)) for code, part in product.components)
        )
        for product in design.products
    )
    labeled = design.labeled | {name: (levels, True) for name, levels in ordinal_levels.items()}
    return replace(design, products=products, labeled=labeled)


def read_markers(design: DesignSpec, frame: pd.DataFrame) -> tuple[Floats, Bools]:
    """Return the design matrix of the complete rows of ``frame``, and the mask of those rows."""
    columns = design.read_variables(frame)
    is_complete = np.ones(len(frame), dtype=bool)
    for name, values in columns.items():
        if (is_missing := find_missing_rows(values, name)) is not None:
            is_complete &= ~is_missing
    if not is_complete.all():
        columns = {name: values[is_complete] for name, values in columns.items()}
    return design.assemble_matrix(columns, int(is_complete.sum())), is_complete


def read_cohort(
    training: Dataset[DesignSpec],
    frame: pd.DataFrame,
    category: Any,
    keywords: StudyKeywords,
    namespace: Mapping[str, Any],
    freq_weights_name: str | None,
) -> Dataset[DesignSpec]:
    """Read an external cohort with the coding of the ``training`` data.

    By default ``frame`` holds its classes, and any design columns under the fit's names.
    """
    defaults: dict[str, Any] = {
        "weights": training.weights_name,
        "freq_weights": freq_weights_name,
    }
    strata = training.sample.design.strata
    if keywords.groups is None:
        keywords = replace(keywords, groups=find_id_columns(training.groups_name, frame))
    if keywords.strata is None and strata:
        keywords = replace(keywords, strata=find_id_columns(strata.name, frame))
    for keyword, name in defaults.items():
        if getattr(keywords, keyword) is None and name in frame.columns:
            keywords = replace(keywords, **{keyword: defaults[keyword]})
    outcome_keywords = training.sample.outcome.cohort_keywords
    keywords = replace(
        keywords, **{k: v for k, v in outcome_keywords.items() if getattr(keywords, k) is None}
    )
    reader = create_panel_reader(keywords, frame, namespace)
    if category is None:
        hint = "The new data need their true categories."
        category = get_column(frame, training.labels.name, hint)
    classes = reader.outcome_reader.read_classes(reader.rows, category, training.labels.name)
    if classes is None:
        classes = code_status(reader.rows.align(category, "category"), training.labels)
    selected = reader.rows.take(frame)
    columns = training.markers.read_variables(selected) | training.design.read_variables(selected)
    marker_names = training.markers.variables if outcome_keywords else ()
    optional_names = set(training.markers.variables if keywords.missing == "impute" else ())
    data, columns = reader.select_complete_cases(
        classes,
        training.labels.name,
        columns,
        marker_names,
        keeps_levels=True,
        optional_names=optional_names,
    )
    values = assemble_incomplete_matrix(training.markers, columns, len(data.sample))
    exog = training.design.assemble_matrix(columns, len(data.sample))
    data = replace(data, sample=replace(data.sample, exog=exog))
    return reader.attach_markers(data, training.markers, values)
