"""Evaluation of one factor of a formula, on the training data and on new rows."""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy

from rocformula._data.columns import (
    CodedColumn,
    Column,
    Level,
    as_level,
    factorize,
    match_levels,
    sample_levels,
)
from rocformula._data.formula.namespace import DEFAULT_NAMESPACE, Namespace, resolve_names
from rocformula._data.formula.parsing import parse_code, parse_syntax_tree
from rocformula._data.formula.transforms import (
    TransformState,
    find_knots,
    get_transform_state,
    is_stateful_transform,
    set_transform_state,
)
from rocformula._data.limits import MAX_LEVELS, create_level_limit_error, has_too_many_labels
from rocformula._data.messages import format_row_count, format_values, quote_column_name

_CategoricalBox = type(patsy.builtins.C(None))
_SPLINE_FUNCTIONS = frozenset(["bs", "cc", "cr", "te"])


@dataclass(frozen=True, eq=False)
class Factor:
    """One expression in a formula, such as ``age`` or ``bs(age, df=4)``.

    If `is_column` is true, the factor is one untransformed column and `code` is never evaluated.
    `transform_states` has the fitted state of each stateful transform, such as a spline's knots.
    """

    code: str
    columns: tuple[str, ...]
    is_column: bool = True
    namespace: Namespace = field(default_factory=Namespace)
    transform_states: tuple[TransformState, ...] = ()
    levels: tuple[Level, ...] | None = None

    @classmethod
    def parse(cls, text: str, frame: pd.DataFrame, environment: Mapping[str, Any]) -> Factor:
        """Create an unfitted factor, resolving names in `frame` and then in `environment`."""
        code = parse_code(text)
        if code.column is not None and code.column in frame.columns:
            return cls(text, (code.column,))
        columns, namespace = resolve_names(code, frame, environment)
        return cls(text, columns, code.column is not None, namespace)

    @property
    def categorical_column(self) -> str | None:
        """The column, if the factor is ``C(column)``."""
        return None if self.is_column else parse_code(self.code).categorical_column

    def count_spline_columns(self) -> int:
        """Return a lower bound on the size of a spline basis without building it; otherwise 1."""
        if self.is_column or _SPLINE_FUNCTIONS.isdisjoint(parse_code(self.code).function_names):
            return 1
        return _count_spline_columns(parse_syntax_tree(self.code), self.namespace)

    def fit(self, columns: Mapping[str, Column]) -> tuple[Factor, Column, Any]:
        """Fit the transforms and levels; return the fitted factor, its values and its contrast."""
        if self.is_column:
            factor = self
            values = columns[self.columns[0]]
            contrast = None
        else:
            factor = replace(
                self, transform_states=self._call_with_columns(self._fit_transforms, columns)
            )
            values, contrast = factor.evaluate_code(columns)
            factor.check_finite_values(values)
        if isinstance(values, CodedColumn):
            if has_too_many_labels(len(values.levels), len(values), MAX_LEVELS):
                raise create_level_limit_error(self.code, f"{len(values.levels):,}", len(values))
            factor = replace(factor, levels=values.levels)
        if not self.is_column:
            factor.check_row_independence(columns, values)
        return factor, values, contrast

    def evaluate(self, columns: Mapping[str, Column], check_finite: bool = True) -> Column:
        """Evaluate on new rows: an (n_rows,) or (n_rows, k) array, or codes of fitted levels."""
        if self.is_column:
            return columns[self.columns[0]]
        result, _ = self.evaluate_code(columns)
        if check_finite:
            self.check_finite_values(result)
        if isinstance(result, CodedColumn) and self.levels is not None:
            return match_levels(result.compact(), self.levels, self.code)
        return result

    def check_transform_states(self) -> None:
        """Raise unless `transform_states` has the keys that its transforms need."""
        if self.transform_states:
            _ = self._evaluator

    def __getstate__(self) -> dict[str, Any]:
        # Excludes the cached evaluator, since patsy's objects cannot be pickled.
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def _create_patsy_factor(self) -> tuple[patsy.EvalFactor, dict[str, Any], int]:
        """Return patsy's factor, its initial state and the number of passes that fitting needs."""
        patsy_factor = patsy.EvalFactor(self.code)
        patsy_state: dict[str, Any] = {}
        environment = patsy.EvalEnvironment([self.namespace, DEFAULT_NAMESPACE])
        n_passes = patsy_factor.memorize_passes_needed(patsy_state, environment)
        return patsy_factor, patsy_state, n_passes

    def _fit_transforms(self, data: dict[str, Any]) -> tuple[TransformState, ...]:
        names = parse_code(self.code).function_names
        functions = (self.namespace.get(name, DEFAULT_NAMESPACE.get(name)) for name in names)
        if not any(map(is_stateful_transform, functions)):
            return ()
        patsy_factor, patsy_state, n_passes = self._create_patsy_factor()
        for pass_index in range(n_passes):
            patsy_factor.memorize_chunk(patsy_state, pass_index, data)
            patsy_factor.memorize_finish(patsy_state, pass_index)
        return tuple(map(get_transform_state, patsy_state["transforms"].values()))

    @cached_property
    def _evaluator(self) -> Callable[[dict[str, Any]], Any]:
        patsy_factor, patsy_state, _ = self._create_patsy_factor()
        for transform, state in zip(
            patsy_state["transforms"].values(), self.transform_states, strict=True
        ):
            set_transform_state(transform, state)
        return lambda data: patsy_factor.eval(patsy_state, data)

    def _call_with_columns[Result](
        self, function: Callable[[dict[str, Any]], Result], columns: Mapping[str, Column]
    ) -> Result:
        """Call `function` with the columns as Series, and translate patsy's errors."""
        series = {name: _to_series(columns[name]) for name in self.columns}
        data = {name: series[name] for name in parse_code(self.code).value_names if name in series}
        try:
            with np.errstate(all="ignore"):
                return function(data | {"Q": series.__getitem__})
        except (patsy.PatsyError, ValueError) as error:
            cause = error.__cause__ or error
            if "outside the outermost knots" in str(cause):
                raise self._create_knot_range_error() from None
            labeled = [name for name in self.columns if isinstance(columns[name], CodedColumn)]
            hint = f" ({format_values(labeled)} holds labels, not numbers)" if labeled else ""
            raise ValueError(f"Cannot evaluate {self.code}: {cause}{hint}") from cause

    def evaluate_code(self, columns: Mapping[str, Column]) -> tuple[Column, Any]:
        """Return the values, and the contrast if ``C()`` specifies one."""
        result = self._call_with_columns(self._evaluator, columns)
        contrast = levels = None
        if is_boxed := isinstance(result, _CategoricalBox):
            contrast = result.contrast
            levels = result.levels
            result = result.data
        shape = np.shape(result)
        max_ndim = 1 if is_boxed else 2
        if shape[:1] != (len(columns[self.columns[0]]),) or len(shape) > max_ndim:
            raise ValueError(f"{self.code} must give one value for each row, not shape {shape}.")
        if len(shape) == 2 or not (is_boxed or _is_categorical(result)):
            numbers = np.asarray(result, dtype=float)
            return (numbers[:, 0] if shape[1:] == (1,) else numbers), None
        labels = pd.Series(result, copy=False)
        if len(sample_levels(labels)) > MAX_LEVELS:
            raise create_level_limit_error(self.code, f"over {MAX_LEVELS:,}", len(labels))
        coded = factorize(labels)
        if levels is not None:
            coded = match_levels(coded, [as_level(level) for level in levels], self.code)
        return coded, contrast

    def check_finite_values(self, values: Column) -> None:
        is_valid = values.codes >= 0 if isinstance(values, CodedColumn) else np.isfinite(values)
        if not is_valid.all():
            n_invalid = np.count_nonzero(~is_valid.reshape(len(is_valid), -1).all(axis=1))
            raise ValueError(
                f"{self.code} is not finite or not defined in {format_row_count(n_invalid)}, as "
                "the logarithm of zero or of a negative number would be. Change the transform, or "
                "correct or drop those rows."
            )

    def check_row_independence(self, columns: Mapping[str, Column], values: Column) -> None:
        """Reject an expression such as ``x - x.mean()``, whose value depends on other rows."""
        expected = values.codes if isinstance(values, CodedColumn) else values
        first_column = expected.reshape(len(expected), -1)[:, 0]
        tolerance = 1e-9 * np.ptp(expected)
        for row in {first_column.argmin(), first_column.argmax()}:
            try:
                result = self.evaluate(
                    {name: columns[name][row : row + 1] for name in self.columns}
                )
                actual = result.codes if isinstance(result, CodedColumn) else result
                difference = abs(actual[0] - expected[row])
                is_close = bool(np.all(difference <= tolerance + 1e-14 * abs(expected[row])))
            except ValueError:
                is_close = False
            if not is_close:
                raise create_row_dependence_error(self.code, self.columns[0])

    def _create_knot_range_error(self) -> ValueError:
        knots = find_knots(self.transform_states)
        knot_range = "" if knots is None else f", {knots.min():g} to {knots.max():g}"
        return ValueError(
            f"Some values of {format_values(self.columns)} lie outside the knots of "
            f"{self.code}{knot_range}. Use values in that range, extend it with lower_bound= and "
            "upper_bound=, or use cr(), which extrapolates."
        )


def create_row_dependence_error(code: str, column: str | None) -> ValueError:
    """Create the error for an expression whose value for one row depends on other rows."""
    hint = "Use constants, or compute that subexpression as a column first."
    if column is not None:
        name = quote_column_name(column)
        hint += f" To center or scale, write center({name}) or standardize({name})."
    return ValueError(
        f"The value of {code} for one row depends on the other rows, so it would be wrong on new "
        f"data. {hint}"
    )


def _to_series(column: Column) -> pd.Series:
    return column.to_series() if isinstance(column, CodedColumn) else pd.Series(column, copy=True)


def _is_categorical(values: Any) -> bool:
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return True
    return np.asarray(values).dtype.kind not in "fiu"


def _count_spline_columns(node: ast.AST, namespace: Namespace) -> int:
    match node:
        case ast.Call(func=ast.Name(id=name)) if name in _SPLINE_FUNCTIONS - namespace.keys():
            arguments = dict(zip(["x", "df", "knots"], node.args))
            arguments |= {str(keyword.arg): keyword.value for keyword in node.keywords}
            if name == "te":
                n_columns = math.prod(_count_spline_columns(arg, namespace) for arg in node.args)
                n_constraints = 1 if "constraints" in arguments else 0
                return max(n_columns - n_constraints, 1)
            df = _evaluate_constant(arguments.get("df"), namespace)
            knots = _evaluate_constant(arguments.get("knots"), namespace)
            return max(int(df) if isinstance(df, int | np.integer) else np.size(knots), 1)
    children = ast.iter_child_nodes(node)
    return max((_count_spline_columns(child, namespace) for child in children), default=1)


def _evaluate_constant(node: ast.expr | None, namespace: Namespace) -> Any:
    """Return the value of an argument, or None if it is absent or depends on the data."""
    if node is None:
        return None
    try:
        return eval(ast.unparse(node), {**DEFAULT_NAMESPACE, **namespace, "Q": None})
    except Exception:  # evaluating the factor reports any error in the argument itself
        return None
