"""Detection of subject IDs that a formula stores, in a constant or as the levels of a column."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rocformula._data.columns import factorize
from rocformula._data.formula.parsing import ParsedCode, parse_syntax_tree
from rocformula._data.limits import MAX_SPARSE_LEVELS
from rocformula._data.messages import format_values
from rocformula._data.tables import get_column

#: The namespace entry that lists the columns whose IDs are stored. No formula can reference it.
ID_COLUMNS_KEY = "<id columns>"

_ID_NAME = re.compile(
    r"(subject|subj|patient|pat|participant|person|sample|record|study|p)?[_. ]?id"
    r"|subject|patient|participant|mrn|seqn|usubjid",
    re.IGNORECASE,
)
_LOOKUP_FUNCTIONS = frozenset(["isin", "in1d", "map", "replace", "get"])
_MIN_UNIQUE_FRACTION = 0.9


def find_stored_id_columns(
    code: ParsedCode, columns: Iterable[str], constants: Mapping[str, Any], frame: pd.DataFrame
) -> tuple[str, ...]:
    """Return the `columns` that identify subjects and have values that `code` would save."""
    if code.column or code.categorical_column:  # its levels are the names of coefficients
        return ()
    nodes = list(ast.walk(parse_syntax_tree(code.text)))
    is_lookup = any(map(_is_lookup, nodes))
    literals = [node.value for node in nodes if isinstance(node, ast.Constant) and is_lookup]
    stored = list(_iter_scalars(list(constants.values())))
    id_columns = []
    for name in filter(frame.columns.__contains__, columns):
        values = get_column(frame, name)
        is_text = values.dtype.kind not in "fiubmMc"
        has_id_name = _ID_NAME.fullmatch(name) is not None
        if not (is_text or is_lookup or (has_id_name and stored)):
            continue
        distinct = pd.Series(factorize(values).levels, dtype=object)
        is_id = has_id_name or len(distinct) >= _MIN_UNIQUE_FRACTION * len(values)
        # Under repeated measures, only the number of values distinguishes IDs from a factor.
        may_be_id = is_id or (is_lookup and len(distinct) > MAX_SPARSE_LEVELS)
        candidates = [*stored, *(literals if is_id else ())]
        has_saved_levels = False
        if is_text:
            numbers = pd.to_numeric(distinct.astype(str), errors="coerce")
            has_saved_levels = is_id and numbers.hasnans
            distinct = pd.concat([distinct, numbers.dropna()])
        if has_saved_levels or (may_be_id and distinct.isin(candidates).any()):
            id_columns.append(name)
    return tuple(id_columns)


def _is_lookup(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name in _LOOKUP_FUNCTIONS
    return isinstance(node, ast.In | ast.NotIn | ast.Eq | ast.NotEq)


def _iter_scalars(value: Any) -> Iterator[Any]:
    """Yield the numbers and strings in nested collections; of a mapping, the keys."""
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
    if isinstance(value, list | tuple | set | frozenset | Mapping):
        for item in value:
            yield from _iter_scalars(item)
    elif isinstance(value, str | bytes | int | float | np.generic):
        yield value


def check_no_stored_ids(namespaces: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise if the namespace of any expression, keyed by its code, stores subject IDs."""
    for code, namespace in namespaces.items():
        if names := namespace.get(ID_COLUMNS_KEY):
            raise ValueError(
                f"The data cannot be removed: the term {format_values([code])} needs values of "
                f"{format_values(names)}, which identify subjects. Compute that term as a column "
                "of the table, and fit the model with that column."
            )
