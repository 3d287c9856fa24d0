"""What gives an entry point ``by=`` and a list of horizons: it is called once for each."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, cast

import numpy as np
import pandas as pd

from rocformula._api.stacking.results import StackedModels, StackedResults
from rocformula._api.stacking.stack import HORIZON, Key, Stack, concatenate_tables
from rocformula._core.typing import Bools
from rocformula._data import messages
from rocformula._data.columns import factorize
from rocformula._data.follow_up import read_horizon
from rocformula._data.formula.namespace import capture_environment
from rocformula._data.study import get_argument_values
from rocformula._data.tables import RowSelection, as_columns, as_frame, get_name
from rocformula._saving import Saveable

_MAX_MEMBERS = 200


def capture_user_namespace() -> Mapping[str, Any]:
    """Return the variables of the nearest caller outside this package, for its formulas."""
    frame = inspect.currentframe()
    depth = 0
    while frame and frame.f_globals.get("__name__", "").startswith("rocformula."):
        frame = frame.f_back
        depth += 1
    return cast(Mapping[str, Any], capture_environment(depth).namespace)


def stack_results[Function: Callable[..., Any]](function: Function) -> Function:
    """Implement the ``by=`` and the lists in ``horizon=`` that ``function`` declares.

    It is then called with one horizon, and with a subgroup as ``subset=``. It must take the
    namespace of its formulas from ``eval_env=``, or else from `capture_user_namespace`.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call_for_each_key(*args: Any, **keywords: Any) -> Any:
        if "eval_env" in signature.parameters:
            keywords["eval_env"] = capture_environment(keywords.get("eval_env", 0), reference=1)
        has_horizons = pd.api.types.is_list_like(keywords.get(HORIZON))
        is_stacked = has_horizons or keywords.get("by") is not None
        # An undeclared keyword is passed on, so that the function raises its own error.
        if not is_stacked or not keywords.keys() <= signature.parameters.keys():
            return function(*args, **keywords)
        arguments = dict(signature.bind(*args, **keywords).arguments)
        if arguments.get("data") is not None:
            arguments["data"] = as_frame(arguments["data"])
        by = arguments.pop("by", None)
        horizons = _read_horizons(arguments[HORIZON]) if has_horizons else None
        # An error in the input is raised by this call, and not noted for each subgroup.
        overall = _call_at_horizons(function, arguments, horizons)
        if by is None:
            return overall
        return _call_in_subgroups(function, arguments, horizons, by, overall)

    return cast(Function, call_for_each_key)


def _read_horizons(horizon: Any) -> list[Any]:
    by_number = {read_horizon(value): value for value in horizon}
    if not 0 < len(by_number) <= _MAX_MEMBERS:
        raise ValueError(f"horizon= takes 1 to {_MAX_MEMBERS} times, not {len(by_number):,}.")
    return pd.Index([by_number[number] for number in sorted(by_number)]).tolist()


def _call_at_horizons(
    function: Callable[..., Any], arguments: dict[str, Any], horizons: list[Any] | None
) -> Any:
    if horizons is None:
        return function(**arguments)
    stack = Stack.evaluate(
        (HORIZON,), zip(horizons), lambda key: function(**arguments | {HORIZON: key[0]})
    )
    if isinstance(stack.first_value, pd.DataFrame):
        return concatenate_tables(stack)
    is_result = isinstance(stack.first_value, Saveable)
    return StackedResults(stack) if is_result else StackedModels(stack)


def _call_in_subgroups(
    function: Callable[..., Any],
    arguments: dict[str, Any],
    horizons: list[Any] | None,
    by: Any,
    overall: Any,
) -> StackedResults:
    names, masks, notes = _read_subgroups(by, arguments)
    if isinstance(order := arguments.get("order"), str):
        raise ValueError(f"by= does not combine with order={order!r}. List the categories there.")
    if horizons is None and (labels := overall.__comparand__().data.labels).is_multiclass:
        # Otherwise a subgroup that lacks a category would get the HUM of the others.
        arguments = arguments | {"order": labels.levels}

    def analyze_subgroup(key: Key) -> Any:
        overrides = {"subset": masks[key[: len(names)]]}
        return function(**arguments | overrides | dict(zip([HORIZON], key[len(names) :])))

    if horizons is None:
        return StackedResults(Stack.evaluate(names, masks, analyze_subgroup), overall, notes)
    keys = [(*key, horizon) for key in masks for horizon in horizons]
    return StackedResults(Stack.evaluate((*names, HORIZON), keys, analyze_subgroup), overall, notes)


def _read_subgroups(
    by: Any, arguments: Mapping[str, Any]
) -> tuple[tuple[str, ...], dict[Key, Bools], tuple[str, ...]]:
    """Return the names in ``by=``, each subgroup's mask of the table's rows, and any notes."""
    frame = arguments.get("data")
    if frame is None:
        score, category, *_ = arguments.values()
        index = RowSelection.find_index(category, "category", [score, by])
    else:
        index = frame.index
    is_name_list = isinstance(by, list | tuple) and frame is not None and 0 < len(by) < len(frame)
    if isinstance(by, pd.DataFrame):
        inputs = as_columns(by, "by=")
    else:
        values = [get_argument_values(item, "by", frame) for item in (by if is_name_list else [by])]
        inputs = {get_name(item, "subgroup"): item for item in values}
    if HORIZON in inputs:
        raise ValueError(f"The column name {HORIZON!r} is reserved. Rename that column of by=.")
    table_rows = RowSelection(index)
    columns = [factorize(table_rows.align(item, "by")) for item in inputs.values()]
    is_selected = RowSelection(index, arguments.get("subset")).mask
    is_complete = np.all([column.codes >= 0 for column in columns], axis=0)
    if not (is_selected & is_complete).any() or (
        arguments.get("missing") == "raise" and (is_selected & ~is_complete).any()
    ):
        row_count = messages.format_row_count(np.count_nonzero(is_selected & ~is_complete))
        raise ValueError(f"by={messages.format_values(inputs)} is missing in {row_count}.")

    shape = [len(column.levels) for column in columns]
    codes = np.ravel_multi_index([column.codes for column in columns], shape, mode="clip")
    codes[~(is_selected & is_complete)] = -1
    used_codes = np.unique(codes[codes >= 0])
    if len(used_codes) > _MAX_MEMBERS:
        raise ValueError(
            f"by={messages.format_values(inputs)} makes {len(used_codes):,} subgroups; the limit "
            f"is {_MAX_MEMBERS}. Group its values with pandas.cut, or use it as a covariate of CQR."
        )
    masks = {
        tuple(column.levels[i] for column, i in zip(columns, np.unravel_index(code, shape))): (
            codes == code
        )
        for code in used_codes
    }
    notes: tuple[str, ...] = ()
    if n_missing := int(np.count_nonzero(is_selected & ~is_complete)):
        names = [name for name, column in zip(inputs, columns) if column.codes.min() < 0]
        notes = (
            f"In no subgroup, for lack of {messages.format_values(names)}: "
            f"{messages.format_row_count(n_missing)}.",
        )
    return tuple(inputs), masks, notes
