"""Name resolution in formulas, and serialization of the caller's functions and constants."""

import builtins
import copy
import importlib
import sys
from collections.abc import Mapping
from types import LazyImportType, ModuleType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from rocformula._data.formula.identifiers import ID_COLUMNS_KEY, find_stored_id_columns
from rocformula._data.formula.parsing import ParsedCode
from rocformula._data.formula.transforms import Standardize, get_transform_class
from rocformula._data.messages import create_missing_column_error

DEFAULT_NAMESPACE: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **dict.fromkeys(["standardize", "scale"], patsy.stateful_transform(Standardize)),
    "np": np,
    "pd": pd,
    "bool": bool,
    "float": float,
    "int": int,
    "str": str,
}
# The defaults that are valid without being called, as in C(site, Sum) or x.astype(int).
_DEFAULT_VALUE_NAMES = {"np", "pd", "bool", "float", "int", "str"} | {
    name for name, value in DEFAULT_NAMESPACE.items() if isinstance(value, type)
}
_PARAMETER_HINT = "If it is a parameter, give it a value in start=."
_R_FUNCTION_EQUIVALENTS = {
    "factor": "C(x)",
    "ns": "cr(x, df=3)",
    "poly": "x + I(x**2)",
    "s": "cr(x, df=4)",
}


def capture_environment(eval_env: Any = 0, reference: int = 0) -> patsy.EvalEnvironment:
    """Capture the stack frame ``eval_env + reference`` levels above this function's caller.

    A patsy environment is returned unchanged, and a dict becomes the entire namespace. As in
    statsmodels, -1 gives an empty one.
    """
    if isinstance(eval_env, Mapping):
        return patsy.EvalEnvironment([eval_env])
    if isinstance(eval_env, int) and eval_env == -1:
        return patsy.EvalEnvironment([])
    return patsy.EvalEnvironment.capture(eval_env, reference=reference + 1)


class Namespace(dict[str, Any]):
    """The caller's functions, constants and modules that one expression references."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Unlike a saved file, a worker process can receive functions that are not importable.
        state = {
            name: _dump_entry(name, value) if isinstance(value, ModuleType) else ("value", value)
            for name, value in self.items()
        }
        return Namespace.from_state, (state,)

    def to_state(self) -> dict[str, Any]:
        """Serialize constants by value, and modules and functions by import path."""
        return {name: _dump_entry(name, value) for name, value in self.items()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Namespace:
        """Deserialize the output of `to_state`."""
        return cls({name: _load_entry(name, entry) for name, entry in state.items()})


def resolve_names(
    code: ParsedCode,
    frame: pd.DataFrame,
    environment: Mapping[str, Any],
    parameters: tuple[str, ...] = (),
) -> tuple[tuple[str, ...], Namespace]:
    """Partition the names in `code` into columns of `frame` and objects of `environment`."""
    value_names = [name for name in code.value_names if name not in parameters]
    columns = [name for name in value_names if name in frame.columns]
    for name in columns:
        if name in code.function_names:
            raise ValueError(
                f"The column {name!r} shadows the function {name}() in {code.text}. "
                f"Write the column as Q({name!r})."
            )
    objects = {name: _resolve_function(name, environment) for name in code.function_names}
    hint = _PARAMETER_HINT if parameters else ""
    for name in value_names:
        if name not in columns:
            objects[name] = _resolve_constant(name, frame, environment, hint)
    if not columns and not code.quoted_columns:
        if value_names:
            raise create_missing_column_error(value_names[-1], frame)
        raise ValueError(f"{code.text} in the formula uses no column of the data. Remove it.")
    overrides = {name: value for name, value in objects.items() if not _is_default(name, value)}
    all_columns = tuple(dict.fromkeys([*columns, *code.quoted_columns]))
    if id_columns := find_stored_id_columns(code, all_columns, overrides, frame):
        overrides[ID_COLUMNS_KEY] = id_columns
    return all_columns, Namespace(overrides)


def _is_default(name: str, value: Any) -> bool:
    return any(value is scope.get(name, ...) for scope in (DEFAULT_NAMESPACE, vars(builtins)))


def _resolve_lazy_import(value: Any) -> Any:
    """Force a lazy import, which a reference in a formula string does not trigger."""
    return value.resolve() if isinstance(value, LazyImportType) else value


def _resolve_function(name: str, environment: Mapping[str, Any]) -> Any:
    for scope in (environment, DEFAULT_NAMESPACE, vars(builtins)):
        if callable(function := _resolve_lazy_import(scope.get(name))):
            return function
    equivalent = _R_FUNCTION_EQUIVALENTS.get(name) or (f"np.{name}()" if hasattr(np, name) else "")
    hint = (
        f"Write {equivalent}." if equivalent else "Import or define it before creating the model."
    )
    raise ValueError(f"The formula calls {name}(), which is not defined. {hint}")


def _resolve_constant(
    name: str, frame: pd.DataFrame, environment: Mapping[str, Any], hint: str
) -> Any:
    if name not in environment:
        if name in _DEFAULT_VALUE_NAMES:
            return DEFAULT_NAMESPACE[name]
        raise create_missing_column_error(name, frame, hint)
    value = _resolve_lazy_import(environment[name])
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    if isinstance(value, pd.DataFrame) or (isinstance(shape, tuple) and shape[:1] == (len(frame),)):
        hint = f"The variable {name} is not used: what varies by row must be a column."
        raise create_missing_column_error(name, frame, hint)
    if isinstance(value, pd.Series | pd.Index):
        value = value.to_numpy()
    return copy.deepcopy(value) if is_primitive(value) else value


def is_primitive(value: Any) -> bool:
    """Return whether `value` consists only of builtin values and NumPy arrays."""
    if type(value) in (list, tuple, set, frozenset):
        return all(map(is_primitive, value))
    if type(value) is dict:
        return all(map(is_primitive, value.items()))
    if type(value) is np.ndarray:
        return value.dtype != object or all(map(is_primitive, value.flat))
    scalar_types = (bool, int, float, str, bytes, range, type(None))
    return type(value) in scalar_types or isinstance(value, np.generic)


class Unsaveable:
    """A wrapper that allows ``deepcopy`` of an object that is not importable, but not pickling."""

    def __init__(self, name: str, value: Any) -> None:
        self.name = name
        self.value = value

    def __deepcopy__(self, memo: dict[int, Any]) -> Unsaveable:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"Cannot save a model that uses {self.name!r}, because a new Python session could not "
            "import it. Define functions at the top level of an importable module, not in a script "
            "or notebook, or compute the term as a column before the fit."
        )


def _dump_entry(name: str, value: Any) -> tuple[Any, ...]:
    """Serialize one object as a tagged tuple. The tags are part of the file format."""
    if is_primitive(value):
        return "value", value
    if isinstance(value, ModuleType) and value.__name__ != "__main__":
        return "import", value.__name__, ""
    target = get_transform_class(value)
    path = getattr(target, "__qualname__", None) or getattr(target, "__name__", "")
    # A ufunc may have no __module__.
    for module_name in (getattr(target, "__module__", None), "numpy", "scipy.special"):
        if path and module_name in sys.modules and module_name != "__main__":
            imported = _get_nested_attribute(sys.modules[module_name], path)
            if imported is value:
                return "import", module_name, path
            if imported is target:
                return "transform", module_name, path
    return "live", Unsaveable(name, value)


def _load_entry(name: str, entry: tuple[Any, ...]) -> Any:
    if entry[0] == "value":
        return entry[1]
    if entry[0] == "live":
        return entry[1].value
    tag, module_name, path = entry
    imported = _get_nested_attribute(importlib.import_module(module_name), path)
    if imported is None:
        raise ImportError(
            f"The saved model uses {name!r}, but {module_name} no longer has {path}. "
            "Restore that definition, or refit."
        )
    return patsy.stateful_transform(imported) if tag == "transform" else imported


def _get_nested_attribute(value: Any, path: str) -> Any:
    for attribute in filter(None, path.split(".")):
        value = getattr(value, attribute, None)
    return value
