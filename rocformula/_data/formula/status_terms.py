"""Interactions with a binary status that is a factor in the table, as in ``T ~ D/age``."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rocformula._core.typing import Bools
from rocformula._data.columns import CodedColumn, Column, factorize
from rocformula._data.formula.factors import Factor
from rocformula._data.formula.variables import RightSide
from rocformula._data.labels import normalize_label
from rocformula._data.messages import quote_column_name


def nest_within_classes(
    side: RightSide, status: pd.Series, columns: Mapping[str, Column], is_control: Bools
) -> RightSide:
    """Give each class its own slope in a term such as ``D:age`` that has no main effect.

    Patsy does so for a boolean or text ``status``, whereas its 0/1 code would fix the controls'
    slope at 0. A term keeps that code if the controls lack one of its variables, and so does a
    status of numbers in any dtype.
    """
    name = str(status.name)
    status_codes = {
        code for code, factor in side.factors.items() if factor.is_column and name in factor.columns
    }
    all_terms = {frozenset(), *map(frozenset, side.terms)}
    interactions = [term for term in side.terms if status_codes.intersection(term)]
    if all(frozenset(term) - status_codes in all_terms for term in interactions):
        return side
    if not any(
        isinstance(normalize_label(level), str | bool) for level in factorize(status).levels
    ):
        return side
    shared_terms = [
        term
        for term in interactions
        if all(
            variable == name or _is_varying(columns[variable][is_control])
            for code in term
            for variable in side.factors[code].columns
        )
    ]
    if all(frozenset(term) - status_codes in all_terms for term in shared_terms):
        return side
    factor = Factor(f"C({quote_column_name(name)})", (name,), is_column=False)
    terms = tuple(
        tuple(
            factor.code if code in status_codes and term in shared_terms else code for code in term
        )
        for term in side.terms
    )
    factors = side.factors | {factor.code: factor}
    return RightSide(terms, {code: factors[code] for term in terms for code in term})


def _is_varying(column: Column) -> bool:
    if isinstance(column, CodedColumn):
        return bool(np.count_nonzero(column.count_levels()) > 1)
    values = column[~np.isnan(column)]
    return bool(values.size and values.min() < values.max())
