"""Validation of the keyword arguments that several models share."""

import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from rocformula._core.inference.hypothesis_tests import Hypothesis
from rocformula._core.typing import Floats
from rocformula._data.limits import MAX_GRID_ROWS, MAX_QUANTILES


def validate_choice[Choice: str](value: Any, name: str, choices: Collection[Choice]) -> Choice:
    """Return `value`, which must be one of the strings in `choices`."""
    for choice in choices:
        if isinstance(value, str) and value == choice:
            return choice
    raise ValueError(f"{name}= must be {' or '.join(map(repr, choices))}, not {value!r}.")


def validate_flag(value: Any, name: str) -> bool:
    """Return `value`, which must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}= must be True or False, not {value!r}.")
    return bool(value)


def check_unused(reason: str, **keywords: Any) -> None:
    """Reject any of `keywords` that is not None, since it would have no effect."""
    if names := [f"{name}=" for name, value in keywords.items() if value is not None]:
        raise ValueError(f"{' and '.join(names)} would have no effect {reason}.")


def check_keyword_hints(function_name: str, names: Iterable[str], hints: Mapping[str, str]) -> None:
    """Reject any of the keyword `names` for which `hints` has a replacement."""
    for name in names:
        if name in hints:
            raise TypeError(f"{function_name} does not take {name}=. {hints[name]}")


def reject_keywords[Function: Callable[..., Any]](**hints: str) -> Callable[[Function], Function]:
    """Return a decorator that applies `check_keyword_hints` to each call."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def call_checked(*args: Any, **keywords: Any) -> Any:
            check_keyword_hints(function.__name__, keywords, hints)
            return function(*args, **keywords)

        return cast(Function, call_checked)

    return decorate


def validate_count(value: Any, name: str, minimum: int, maximum: int, reason: str = "") -> int:
    """Return `value`, which must be an integer from `minimum` to `maximum`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not minimum <= int(value) <= maximum
    ):
        raise ValueError(
            f"{name}= must be a whole number from {minimum} to {maximum:,}{reason}, not {value!r}."
        )
    return int(value)


def validate_numbers(values: ArrayLike, name: str) -> Floats:
    """Return a finite number, or a list of them, as a 1-D array."""
    try:
        numbers = np.array(values, dtype=float, ndmin=1)
    except TypeError, ValueError:
        raise TypeError(f"{name}= must be a number or a list of numbers, not {values!r}.") from None
    if numbers.ndim > 1 or not 0 < numbers.size <= MAX_GRID_ROWS or not np.isfinite(numbers).all():
        raise ValueError(
            f"{name}= must be a flat list of 1 to {MAX_GRID_ROWS:,} finite numbers, "
            f"not {reprlib.repr(values)}."
        )
    return numbers


def validate_rates(values: ArrayLike, name: str) -> Floats:
    """Return probabilities as a 1-D array."""
    rates = validate_numbers(values, name)
    if (invalid := rates[(rates < 0) | (rates > 1)]).size:
        raise ValueError(f"{name}= must lie between 0 and 1 (0.9 for 90%), not at {invalid[0]:g}.")
    return rates


def validate_range(values: ArrayLike, name: str) -> tuple[float, float]:
    """Return the lower and upper bounds of a range of probabilities."""
    bounds = validate_rates(values, name)
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError(f"{name}= must be (low, high) with low < high, not {values!r}.")
    return float(bounds[0]), float(bounds[1])


def validate_prevalence(value: Any) -> float:
    """Return a prevalence, which must be strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"prevalence= must lie between 0 and 1 (0.1 for 10%), not {value!r}.")
    return float(value)


def validate_hypothesis(alternative: Any, margin: Any) -> Hypothesis:
    """Return the hypothesis for a test of the difference between two probabilities."""
    alternative = validate_choice(alternative, "alternative", ("two-sided", "larger", "smaller"))
    if isinstance(margin, bool) or not isinstance(margin, Real) or not -1 < float(margin) < 1:
        raise ValueError(
            f"margin= must lie between -1 and 1, not at {margin!r}. To show that the first is at "
            'most 0.05 worse, pass alternative="larger", margin=-0.05.'
        )
    return Hypothesis(alternative, float(margin))


def validate_quantiles(quantiles: int | ArrayLike) -> Floats:
    """Return K evenly spaced quantile levels for an integer K, or else the given levels, sorted."""
    if isinstance(quantiles, Integral) and not isinstance(quantiles, bool):
        n_levels = int(quantiles)
        _check_quantile_count(n_levels)
        return np.arange(1, n_levels + 1) / (n_levels + 1)
    levels = np.sort(validate_numbers(quantiles, "quantiles"))
    _check_quantile_count(len(levels))
    if levels[0] <= 0 or levels[-1] >= 1 or (np.diff(levels) < 1e-6).any():
        raise ValueError(
            "quantiles= must be a count, such as 9, or distinct levels strictly between 0 and 1, "
            f"not {quantiles!r}."
        )
    return levels


def _check_quantile_count(n_levels: int) -> None:
    if not 1 <= n_levels <= MAX_QUANTILES:
        raise ValueError(f"quantiles= takes from 1 to {MAX_QUANTILES} levels, not {n_levels:,}.")


def is_search(order: Any) -> bool:
    """Return whether ``order=`` requests a search over class orders."""
    return isinstance(order, str) and order == "search"
