"""Design matrices: contrast coding of a formula's terms, and evaluation on any rows."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import patsy
lazy from scipy import sparse

from rocformula._core import basis
from rocformula._core.sparse import Matrix
from rocformula._core.typing import Floats, Ints
from rocformula._data.columns import (
    CodedColumn,
    Column,
    Level,
    factorize,
    find_missing_rows,
    match_levels,
    read_numbers,
)
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.parsing import Term
from rocformula._data.labels import ClassLabels, code_status
from rocformula._data.limits import (
    MAX_DENSE_CELLS,
    MAX_DESIGN_COLUMNS,
    MAX_NARROW_LEVELS,
    MAX_WIDE_DESIGN_COLUMNS,
    create_column_limit_error,
    create_wide_factor_error,
)
from rocformula._data.messages import format_row_count, format_values
from rocformula._data.tables import as_array, as_columns, as_frame, get_column, has_names


@dataclass(frozen=True, eq=False)
class DesignSpec:
    """The specification of a design matrix, from a fitted right side or from a matrix.

    `products` defines each column, from `factors`, which are keyed by code. `labeled` maps each
    non-numeric variable to its levels and its ``ordered`` flag (None unless it was a Categorical).
    `class_labels` is set if any column depends on the class. For a matrix, `input_names` names all
    its columns, including those that were dropped as redundant.
    """

    products: tuple[Product, ...]
    factors: dict[str, Factor]
    labeled: dict[str, tuple[tuple[Level, ...], bool | None]] = field(default_factory=dict)
    class_labels: ClassLabels | None = None
    input_names: tuple[str, ...] | None = None

    @classmethod
    def from_columns(
        cls, names: Collection[str], class_labels: ClassLabels | None = None
    ) -> DesignSpec:
        """Create the design that consists of the numeric columns `names`."""
        if len(names) > MAX_DESIGN_COLUMNS:
            raise create_column_limit_error(f"{len(names):,}")
        products = tuple(Product(name, name, ((name, None),)) for name in names)
        return cls(
            products, {name: Factor(name, (name,)) for name in names}, class_labels=class_labels
        )

    @classmethod
    def from_matrix(cls, names: Collection[str]) -> DesignSpec:
        """Create a design like `from_columns` that also accepts new rows without column names."""
        return replace(cls.from_columns(names), input_names=tuple(names))

    @property
    def names(self) -> list[str]:
        """The name of each column."""
        return [product.name for product in self.products]

    @property
    def term_slices(self) -> dict[str, slice]:
        """The columns of each term."""
        slices: dict[str, slice] = {}
        for j, product in enumerate(self.products):
            start = slices[product.term].start if product.term in slices else j
            slices[product.term] = slice(start, j + 1)
        return slices

    @property
    def variables(self) -> list[str]:
        """The table columns that `build_matrix` requires, except the class column."""
        names = dict.fromkeys(name for factor in self.factors.values() for name in factor.columns)
        return [
            name for name in names if self.class_labels is None or name != self.class_labels.name
        ]

    @property
    def levels(self) -> dict[str, tuple[Level, ...]]:
        """The levels of each variable that is categorical, by its dtype or through ``C()``."""
        all_levels = {
            factor.categorical_column: factor.levels
            for factor in self.factors.values()
            if factor.categorical_column
        }
        all_levels |= {name: levels for name, (levels, _) in self.labeled.items()}
        return {name: levels for name in self.variables if (levels := all_levels.get(name))}

    @property
    def depends_on_class(self) -> list[bool]:
        """Whether each column depends on the class."""
        class_column = self.class_labels.name if self.class_labels else None
        return [self._uses_variable(product, class_column) for product in self.products]

    @property
    def covariate_terms(self) -> list[basis.Term]:
        """The columns of each covariate or interaction of covariates, ignoring class factors."""
        class_columns = (self.class_labels.name,) if self.class_labels else None
        terms: dict[frozenset[str], basis.Term] = {}
        for j, product in enumerate(self.products):
            selectors = {
                code: selector
                for code, selector in product.components
                if self.factors[code].columns != class_columns
            }
            term = basis.Term([], self._get_term_kind(selectors))
            terms.setdefault(frozenset(selectors), term).columns.append(j)
        return list(terms.values())

    def get_variable_columns(self, name: str) -> list[int]:
        """Return the indices of the columns that depend on the variable `name`."""
        return [j for j, product in enumerate(self.products) if self._uses_variable(product, name)]

    @property
    def case_only_variables(self) -> list[str]:
        """The variables that occur only in interactions with a binary class column."""
        if self.class_labels is None or self.class_labels.is_multiclass:
            return []
        terms = [[code for code, _ in product.components] for product in self.products]
        return find_case_only_variables(self.class_labels.name, terms, self.factors)

    @cached_property
    def passthrough_columns(self) -> dict[str, int]:
        """The column index of each variable that the design matrix contains untransformed."""
        indices = {}
        for j, product in enumerate(self.products):
            code, selector = product.components[0]
            if len(product.components) == 1 and selector is None and self.factors[code].is_column:
                indices[self.factors[code].columns[0]] = j
        return indices

    def build_matrix(self, frame: Any, status: int | Ints | None = None) -> Floats:
        """Build the (n_rows, n_columns) design matrix of new rows.

        Parameters
        ----------
        frame : DataFrame or dict of columns
            Contains the `variables`. A design created from a matrix also accepts a matrix.
        status : int or ndarray, optional
            The class index of all rows, or of each. By default, the labels are read from `frame`.
        """
        frame = self.as_frame(frame)
        columns = self.read_variables(frame)
        if self.class_labels is not None:
            columns[self.class_labels.name] = self._read_class_column(
                frame, self.class_labels, status
            )
        for name, values in columns.items():
            if (is_missing := find_missing_rows(values, name)) is not None:
                raise ValueError(
                    f"{name!r} is missing in {format_row_count(is_missing.sum())} of the new data. "
                    "Fill in those values, or drop the rows."
                )
        return self.assemble_matrix(columns, len(frame))

    def as_frame(self, data: Any) -> pd.DataFrame:
        """Convert new rows to a DataFrame; the columns of a matrix are matched by index."""
        if isinstance(data, pd.Series) and self.variables:
            if all(name in data.index for name in self.variables):
                return data.to_frame().T
            if self.variables == [data.name]:
                return data.to_frame()
        if self.input_names is None or isinstance(data, Mapping):
            return as_frame(data, "The new data")
        if hasattr(type(data), "columns") and has_names(frame := as_frame(data)):
            has_string_names = all(isinstance(name, str) for name in frame)
            return frame if has_string_names else frame.rename(columns=str)
        n_dimensions = as_array(data, "The new data").ndim
        is_single_row = n_dimensions == 0 or (n_dimensions == 1 and len(self.products) > 1)
        columns = as_columns(np.atleast_2d(data) if is_single_row else data, "The new data")
        for names in (self.input_names, self.names):
            if len(names) == len(columns):
                return pd.DataFrame(dict(zip(names, columns.values())), copy=False)
        raise ValueError(
            f"The new data have {len(columns)} columns, but the model has {len(self.input_names)}: "
            f"{format_values(self.input_names)}."
        )

    def read_variables(
        self, frame: pd.DataFrame, names: Iterable[str] | None = None
    ) -> dict[str, Column]:
        """Read `names` (default: all variables) with their fitted types; values may be missing."""
        columns: dict[str, Column] = {}
        for name in self.variables if names is None else names:
            values = get_column(frame, name, "The model needs it for every new row.")
            if name in self.labeled:
                levels, ordered = self.labeled[name]
                codes = match_levels(factorize(values), levels, name).codes
                columns[name] = CodedColumn(codes, levels, ordered)
            else:
                columns[name] = read_numbers(values, name)
        return columns

    def assemble_matrix(self, columns: Mapping[str, Column], n_rows: int) -> Floats:
        """Build the design matrix from the output of `read_variables`, which must be complete."""
        factors = self.factors if n_rows else {}
        values = {code: factor.evaluate(columns) for code, factor in factors.items()}
        return _evaluate_products(self.products, values, n_rows)

    def drop_columns(self, indices: Collection[int]) -> DesignSpec:
        """Return a copy without the columns at `indices`."""
        products = tuple(product for j, product in enumerate(self.products) if j not in indices)
        factors = _select_used_factors(self.factors, products)
        return replace(self, products=products, factors=factors)

    def drop_rows(self) -> Self:
        """Return the design unchanged, since it stores no subject-level data."""
        return self

    def _get_term_kind(
        self, selectors: Mapping[str, Any]
    ) -> Literal["numeric", "factor", "spline", "product"]:
        if len(selectors) != 1:
            return "product"
        ((code, selector),) = selectors.items()
        if selector is None:
            return "numeric"
        return "spline" if self.factors[code].levels is None else "factor"

    def _uses_variable(self, product: Product, name: str | None) -> bool:
        return any(name in self.factors[code].columns for code, _ in product.components)

    def _read_class_column(
        self, frame: pd.DataFrame, labels: ClassLabels, class_index: int | Ints | None
    ) -> Column:
        if class_index is None:
            hint = "The model depends on the status, so each new row needs one."
            class_codes = code_status(get_column(frame, labels.name, hint), labels).codes
        else:
            class_codes = np.full(len(frame), class_index)
        levels = self.labeled[labels.name][0] if labels.name in self.labeled else None
        return build_class_column(class_codes, labels, levels)


def fit_design(
    terms: tuple[Term, ...],
    factors: Mapping[str, Factor],
    columns: Mapping[str, Column],
    n_rows: int,
    class_labels: ClassLabels | None = None,
    case_only_variables: Collection[str] = (),
    allow_wide_factors: bool = False,
) -> tuple[DesignSpec, Matrix, set[int]]:
    """Fit a design to complete `columns`, omitting terms that the class intercepts absorb.

    Returns the design, its matrix and the droppable columns: the last of each basis whose columns
    sum to 1, which is redundant if the rest of the model spans a constant.
    The knots and levels of `case_only_variables` are fitted to the cases only. With
    `allow_wide_factors`, a large matrix may be a sparse array.
    """
    fitted_factors: dict[str, Factor] = {}
    values: dict[str, Column] = {}
    contrasts: dict[str, Any] = {}
    for code, factor in factors.items():
        if class_labels and not factor.is_column and set(factor.columns) & set(case_only_variables):
            case_rows = np.flatnonzero(np.asarray(columns[class_labels.name]))
            case_columns = {name: columns[name][case_rows] for name in factor.columns}
            fitted_factors[code], _, contrasts[code] = factor.fit(case_columns)
            values[code] = fitted_factors[code].evaluate(columns)
        else:
            fitted_factors[code], values[code], contrasts[code] = factor.fit(columns)
    if not allow_wide_factors and (wide_factors := _count_wide_levels(values)):
        raise create_wide_factor_error(*wide_factors.popitem())
    class_column = class_labels.name if class_labels else None
    absorbed = frozenset(
        code for code, factor in fitted_factors.items() if factor.columns == (class_column,)
    )
    products = encode_terms(terms, values, contrasts, absorbed)
    used_factors = _select_used_factors(fitted_factors, products)
    variables = {name: columns[name] for factor in used_factors.values() for name in factor.columns}
    labeled = {
        name: (column.levels, column.ordered)
        for name, column in variables.items()
        if isinstance(column, CodedColumn)
    }
    droppable = _find_droppable_columns(products, values)
    design = DesignSpec(
        products, used_factors, labeled, class_labels if class_column in variables else None
    )
    return design, _evaluate_products(products, values, n_rows), droppable


def build_class_column(
    class_codes: Ints, labels: ClassLabels, levels: tuple[Level, ...] | None
) -> Column:
    """Build the class column of a formula: categorical with `levels`, or numeric if None."""
    if levels is None:
        return np.append(labels.numeric_values, np.nan)[class_codes]
    new_codes = list(map(levels.index, labels.levels))
    return CodedColumn(class_codes, labels.levels, ordered=False).recode(new_codes, levels)


def find_case_only_variables(
    class_column: str, terms: Iterable[Iterable[str]], factors: Mapping[str, Factor]
) -> list[str]:
    """Return the variables whose terms all include `class_column`, and so are 0 for controls."""
    is_case_only: dict[str, bool] = {}
    for term in ([factors[code] for code in codes] for codes in terms):
        has_class = any(factor.is_column and factor.columns == (class_column,) for factor in term)
        for name in (name for factor in term for name in factor.columns if name != class_column):
            is_case_only[name] = is_case_only.get(name, True) and has_class
    return [name for name in is_case_only if is_case_only[name]]


def _find_droppable_columns(products: Iterable[Product], values: Mapping[str, Column]) -> set[int]:
    last_components = {
        (code, value.shape[1] - 1)
        for code, value in values.items()
        if not isinstance(value, CodedColumn)
        and value.ndim == 2
        and np.allclose(value.sum(axis=1), 1)
    }
    return {
        j for j, product in enumerate(products) if last_components.intersection(product.components)
    }


def _select_used_factors(
    factors: Mapping[str, Factor], products: Iterable[Product]
) -> dict[str, Factor]:
    codes = {code for product in products for code, _ in product.components}
    return {code: factor for code, factor in factors.items() if code in codes}


def _evaluate_products(
    products: tuple[Product, ...], values: Mapping[str, Column], n_rows: int
) -> Matrix:
    if n_rows * len(products) > MAX_DENSE_CELLS and _count_wide_levels(values):
        return _evaluate_sparse_products(products, values, n_rows)
    matrix = np.empty((n_rows, len(products)), order="F")
    if n_rows:
        for column, product in zip(matrix.T, products):
            _evaluate_product(product, values, out=column)
    return matrix


def _evaluate_sparse_products(
    products: tuple[Product, ...], values: Mapping[str, Column], n_rows: int
) -> Matrix:
    column = np.empty(n_rows)
    indices = []
    entries = []
    for product in products:
        _evaluate_product(product, values, out=column)
        indices.append(np.flatnonzero(column != 0))
        entries.append(column[indices[-1]])
        if len(indices) % 100 == 0 and sum(map(len, indices)) > 5 * MAX_DENSE_CELLS:
            raise ValueError(
                f"The columns of {product.term} are mostly nonzero, and too large to store. Use "
                "the default contrast for a factor with many levels."
            )
    offsets = np.cumsum([0, *map(len, indices)])
    arrays = np.concatenate(entries), np.concatenate(indices), offsets
    return sparse.csc_array(arrays, (n_rows, len(products))).tocsr()


def _evaluate_product(product: Product, values: Mapping[str, Column], out: Floats) -> None:
    result, *multipliers = (_evaluate_component(item, values) for item in product.components)
    if not multipliers:
        out[:] = result
    for multiplier in multipliers:
        try:
            with np.errstate(over="raise"):
                result = np.multiply(result, multiplier, out=out)
        except FloatingPointError:
            raise ValueError(f"{product.name} overflows. Use larger units.") from None


def _count_wide_levels(values: Mapping[str, Column]) -> dict[str, int]:
    """Return the number of levels of each wide factor."""
    return {
        code: len(value.levels)
        for code, value in values.items()
        if isinstance(value, CodedColumn) and len(value.levels) > MAX_NARROW_LEVELS
    }


def _evaluate_component(component: Component, values: Mapping[str, Column]) -> np.ndarray:
    code, selector = component
    value = values[code]
    if isinstance(value, CodedColumn):
        return (
            value.codes == selector
            if isinstance(selector, int)
            else np.array(selector)[value.codes]
        )
    return value[:, selector] if isinstance(selector, int) else value


# A factor's code and a selector: None for a factor with one column, a column index for a basis,
# and for a categorical factor either the index of the level that it indicates, or the contrast
# value of each level.
type Component = tuple[str, int | tuple[float, ...] | None]
# The number of columns of a numeric factor, or the levels of a categorical one.
type FactorShape = int | tuple[Level, ...]


class Product(NamedTuple):
    """One column of a design matrix: the product of one component for each factor of a term."""

    name: str
    term: str
    components: tuple[Component, ...]


class _FactorStub:
    """An implementation of patsy's factor protocol that has a shape but no data."""

    origin = None

    def __init__(self, code: str, shape: FactorShape, contrast: Any) -> None:
        self.code = code
        self.shape = shape
        self.contrast = contrast

    def name(self) -> str:
        return self.code

    __repr__ = name

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        if isinstance(self.shape, int):
            return np.zeros((1, self.shape))
        return patsy.builtins.C([], self.contrast, self.shape)


def encode_terms(
    terms: tuple[Term, ...],
    values: Mapping[str, Column],
    contrasts: Mapping[str, Any],
    absorbed: frozenset[str],
) -> tuple[Product, ...]:
    """Return the columns of `terms`, without the intercept and terms of only `absorbed` factors."""
    shapes: dict[str, FactorShape] = {
        code: value.levels if isinstance(value, CodedColumn) else math.prod(value.shape[1:])
        for code, value in values.items()
    }
    min_sizes = {
        code: shape if isinstance(shape, int) else len(shape) - 1 for code, shape in shapes.items()
    }
    for code, size in min_sizes.items():
        if size == 0:
            raise ValueError(
                f"{code} is constant: it has only the level {shapes[code]!r:.60} in the rows "
                "used. Remove it from the formula."
            )
    min_columns = sum(
        math.prod(min_sizes[code] for code in term) for term in terms if set(term) - absorbed
    )
    max_columns = MAX_WIDE_DESIGN_COLUMNS if _count_wide_levels(values) else MAX_DESIGN_COLUMNS
    if min_columns > max_columns:
        raise create_column_limit_error(f"at least {min_columns:,}", max_columns)
    if all(isinstance(shape, int) for shape in shapes.values()):
        products = _encode_numeric_terms(terms, tuple(shapes.items()), absorbed)
    else:
        products = _encode_with_patsy(terms, shapes, contrasts, absorbed)
    if len(products) > max_columns:
        raise create_column_limit_error(f"{len(products):,}", max_columns)
    return products


@lru_cache(maxsize=256)
def _encode_numeric_terms(
    terms: tuple[Term, ...], shapes: tuple[tuple[str, FactorShape], ...], absorbed: frozenset[str]
) -> tuple[Product, ...]:
    return _encode_with_patsy(terms, dict(shapes), {}, absorbed)


def _encode_with_patsy(
    terms: tuple[Term, ...],
    shapes: Mapping[str, FactorShape],
    contrasts: Mapping[str, Any],
    absorbed: frozenset[str],
) -> tuple[Product, ...]:
    stubs = {code: _FactorStub(code, shape, contrasts.get(code)) for code, shape in shapes.items()}
    # Including the absorbed factors of each term makes patsy choose reduced-rank contrasts.
    absorbed_terms = [tuple(code for code in term if code in absorbed) for term in terms]
    patsy_terms = dict.fromkeys(
        patsy.Term([stubs[code] for code in term]) for term in [(), *terms, *absorbed_terms]
    )
    try:
        (design_info,) = patsy.design_matrix_builders(
            [list(patsy_terms)], lambda: iter([{}]), patsy.EvalEnvironment([])
        )
    except (patsy.PatsyError, ValueError, AttributeError) as error:
        codes = ", ".join(code for code, contrast in contrasts.items() if contrast is not None)
        raise ValueError(f"Cannot code the levels of {codes} by that contrast: {error}") from None
    products = []
    for term, subterms in design_info.term_codings.items():
        if any(factor.code not in absorbed for factor in term.factors):
            names = design_info.column_names[design_info.term_slices[term]]
            columns = [column for subterm in subterms for column in _expand_subterm(subterm)]
            products += [Product(name, term.name(), column) for name, column in zip(names, columns)]
    return tuple(products)


def _list_selectors(contrast_matrix: Floats) -> list[int] | list[tuple[float, ...]]:
    """Return the selector of each column of a (levels, columns) contrast matrix."""
    is_one = contrast_matrix == 1
    if (is_one.sum(axis=0) == 1).all() and np.count_nonzero(contrast_matrix) == is_one.shape[1]:
        return is_one.argmax(axis=0).tolist()
    return list(map(tuple, contrast_matrix.T.tolist()))


def _expand_subterm(subterm: Any) -> list[tuple[Component, ...]]:
    """Return the components of each column of a patsy subterm."""
    components: list[list[Component]] = []
    for factor in subterm.factors:
        if factor in subterm.contrast_matrices:
            matrix = subterm.contrast_matrices[factor].matrix
            components.append([(factor.code, selector) for selector in _list_selectors(matrix)])
        else:
            components.append(
                [(factor.code, j if factor.shape > 1 else None) for j in range(factor.shape)]
            )
    # Patsy varies the first factor fastest.
    return [column[::-1] for column in itertools.product(*reversed(components))]
