"""The variables that a formula references, and how each is read from the table.

The formula determines the type: "05" is a number in ``I(x + 1)`` but a label in ``x == "05"``.
"""

import ast
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from rocformula._data.columns import CodedColumn, Column, ColumnUse, read_column, read_numbers
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.parsing import (
    COMPARISON_METHODS,
    Term,
    get_column_name,
    parse_syntax_tree,
    parse_terms,
)
from rocformula._data.limits import MAX_DESIGN_COLUMNS, create_column_limit_error
from rocformula._data.messages import format_values, get_quoting_hint
from rocformula._data.tables import RowSelection, get_column

_USE_PRECEDENCE: tuple[ColumnUse, ...] = ("text", "numbers", "either", "numbered levels", "levels")


@dataclass(frozen=True)
class RightSide:
    """The terms of a right side, and their factors keyed by code."""

    terms: tuple[Term, ...]
    factors: dict[str, Factor]

    @classmethod
    def parse(cls, text: str, frame: pd.DataFrame, environment: Mapping[str, Any]) -> RightSide:
        """Parse `text`, resolving names in `frame` and then in `environment`."""
        terms = parse_terms(text)
        codes = dict.fromkeys(code for term in terms for code in term)
        _check_operators_in_names(text, codes, frame)
        factors = {code: Factor.parse(code, frame, environment) for code in codes}
        _check_spline_size(terms, factors)
        return cls(terms, factors)

    @property
    def columns(self) -> list[str]:
        """The table columns that the terms reference."""
        names = (name for factor in self.factors.values() for name in factor.columns)
        return list(dict.fromkeys(names))


def _check_operators_in_names(text: str, codes: Iterable[str], frame: pd.DataFrame) -> None:
    """Reject an unquoted column ``LDL/HDL``, which parses as nesting if LDL and HDL exist too."""
    for name in re.findall(r"\w+(?:[-/]\w+)+", text):
        if name in frame.columns and not any(name in code.replace(" ", "") for code in codes):
            raise ValueError(f"{name} is a column, but a formula reads it as an operation.")


def _check_spline_size(terms: Iterable[Term], factors: Mapping[str, Factor]) -> None:
    """Reject spline bases that exceed `MAX_DESIGN_COLUMNS`, before any is allocated."""
    factor_sizes = {code: factor.count_spline_columns() for code, factor in factors.items()}
    term_sizes = (math.prod(factor_sizes[code] for code in term) for term in terms)
    if (n_columns := sum(size for size in term_sizes if size > 1)) > MAX_DESIGN_COLUMNS:
        raise create_column_limit_error(f"at least {n_columns:,}")


@contextmanager
def add_quoting_hint(formula: object, frame: pd.DataFrame) -> Iterator[None]:
    """Re-raise a ValueError with a hint if a column name such as ``IL-6`` is not quoted."""
    try:
        yield
    except ValueError as error:
        if hint := get_quoting_hint(str(formula), frame.columns):
            raise ValueError(f"Cannot read the formula {formula!r}. {hint}") from error
        raise


def read_variables(
    frame: pd.DataFrame,
    rows: RowSelection,
    factors: Iterable[Factor],
    numeric_columns: Iterable[str] = (),
    skip: str | None = None,
) -> dict[str, Column]:
    """Read the selected `rows` of `numeric_columns` and of the columns of `factors`."""
    uses: dict[str, set[ColumnUse]] = {}
    comparisons = []
    for factor in factors:
        operands = {} if factor.is_column else find_compared_values(factor.code, factor.namespace)
        for name in factor.columns:
            uses.setdefault(name, set()).add(_infer_use(factor, name, operands.get(name, [])))
            if name in operands and name != skip and factor.categorical_column != name:
                comparisons.append((name, operands[name], factor.code))
    columns: dict[str, Column] = {
        name: read_numbers(rows.take(get_column(frame, name)), name)
        for name in numeric_columns
        if name != skip
    }
    for name, column_uses in uses.items():
        if name not in columns and name != skip:
            use = min(column_uses, key=_USE_PRECEDENCE.index)
            columns[name] = read_column(rows.take(get_column(frame, name)), name, use=use)
    for name, compared_values, code in comparisons:
        check_comparison_types(name, columns[name], compared_values, code)
    return columns


def _infer_use(factor: Factor, name: str, compared_values: list[Any]) -> ColumnUse:
    if has_text(compared_values):
        return "text"
    if factor.categorical_column == name:
        return "numbered levels" if compared_values else "levels"
    calls_user_function = any(map(callable, factor.namespace.values()))
    return (
        "either" if factor.is_column or (calls_user_function and not compared_values) else "numbers"
    )


_COMPARISON_FUNCTIONS = ("C", "Categorical", "equal", "isin", "not_equal")


def find_compared_values(code: str, constants: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the strings and numbers that `code` compares with each column."""
    compared_values: dict[str, list[Any]] = {}
    for name, operand in _find_comparisons(code):
        compared_values.setdefault(name, []).extend(_iter_constants(operand, constants))
    return compared_values


def has_text(values: list[Any]) -> bool:
    """Return whether any of `values` is a string."""
    return any(isinstance(value, str) for value in values)


def check_comparison_types(name: str, column: Column, values: list[Any], code: str) -> None:
    """Reject a comparison of strings with numbers, which is false in every row."""
    levels = column.levels if isinstance(column, CodedColumn) else (0,)
    level_is_text = {isinstance(level, str) for level in levels}
    value_is_text = {isinstance(value, str) for value in values}
    if values and levels and level_is_text.isdisjoint(value_is_text):
        content = "text" if True in level_is_text else "no text"
        hint = "Put it in quotes" if True in level_is_text else "Unquote it"
        raise ValueError(
            f"{code} looks for {format_values(values)} in column {name!r}, which holds {content} "
            f"and so never matches. {hint}, or convert the column."
        )


@lru_cache(maxsize=4096)
def _find_comparisons(code: str) -> tuple[tuple[str, ast.expr], ...]:
    """Return (name, other operand) for each comparison in `code` that involves a name."""
    pairs: list[tuple[ast.expr, ast.expr]] = []
    for node in ast.walk(parse_syntax_tree(code)):
        match node:
            case ast.Compare(left=left, comparators=comparators):
                for right in comparators:
                    pairs += [(left, right), (right, left)]
            case ast.Attribute(value=left, attr="str"):
                pairs.append((left, ast.Constant("")))
            case ast.Call(func=ast.Attribute(value=left, attr=method), args=[right, *_]) if (
                method in COMPARISON_METHODS and getattr(left, "id", "") != "np"
            ):
                pairs.append((left, right))
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[left, *args]):
                if name in _COMPARISON_FUNCTIONS:
                    arguments = [*args, *(keyword.value for keyword in node.keywords)]
                    pairs += [(left, right) for right in arguments]
    return tuple(
        (column, right)
        for left, right in pairs
        if (column := get_column_name(_strip_conversion(left)))
    )


def _strip_conversion(node: ast.expr) -> ast.expr:
    """Return the node of ``x`` in ``x.values``, ``x.to_numpy()`` or ``x.astype(str)``."""
    match node:
        case ast.Attribute(value=inner, attr="values" | "array"):
            return inner
        case ast.Call(func=ast.Attribute(value=inner, attr="to_numpy")):
            return inner
        case ast.Call(func=ast.Attribute(value=inner, attr="astype"), args=[ast.Name(id="str")]):
            return inner
    return node


def _iter_constants(node: ast.expr, constants: Mapping[str, Any]) -> Iterator[Any]:
    match node:
        case ast.Constant(value=value):
            yield from _iter_scalars(value)
        case ast.Name(id=name):
            yield from _iter_scalars(constants.get(name))
        case ast.Subscript(value=ast.Name(id=name)) if isinstance(constants.get(name), dict):
            yield from _iter_scalars(list(constants[name].values()))
        case ast.Subscript(value=inner):
            yield from _iter_constants(inner, constants)
        case ast.List(elts=elements) | ast.Tuple(elts=elements) | ast.Set(elts=elements):
            for element in elements:
                yield from _iter_constants(element, constants)
        case ast.Dict(keys=keys):
            for key in filter(None, keys):
                yield from _iter_constants(key, constants)
        case ast.Call(func=ast.Name(id="Treatment" | "Sum"), args=args, keywords=keywords):
            for argument in [*args, *(keyword.value for keyword in keywords)]:
                yield from _iter_constants(argument, constants)


def _iter_scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, str | int | float | np.number):
        yield value
    elif isinstance(value, list | tuple | set | frozenset | dict | np.ndarray):
        for element in value.flat if isinstance(value, np.ndarray) else value:
            yield from _iter_scalars(element)
