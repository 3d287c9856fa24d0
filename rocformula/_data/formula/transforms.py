"""Stateful transforms, such as splines, and the state that a saved file stores for each.

No other module accesses the private attributes of patsy's transforms.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import patsy
from patsy.mgcv_cubic_splines import CC, CR, TE
from patsy.splines import BS
from patsy.state import Center
from patsy.state import Standardize as PatsyStandardize

from rocformula._core.typing import Floats
from rocformula._data.messages import format_values

type TransformState = dict[str, Any]


class Standardize:
    """A vectorized replacement for patsy's ``standardize``, which loops over rows in Python."""

    def __init__(self) -> None:
        self.mean: Floats | float = 0.0
        self.scale: Floats | float = 1.0

    def memorize_chunk(
        self, x: Any, center: bool = True, rescale: bool = True, ddof: int = 0
    ) -> None:
        values = np.asarray(x, dtype=float)
        self.mean = values.mean(axis=0) if center else 0.0
        self.scale = values.std(axis=0, ddof=ddof) if rescale else 1.0

    def memorize_finish(self) -> None:
        """Do nothing, since all rows arrive in one chunk."""

    def transform(self, x: Any, *_args: Any, **_kwargs: Any) -> Any:
        return (x - self.mean) / self.scale


_KNOTS_KEY = "_all_knots"
_CUBIC_SPLINE_ATTRIBUTES = {
    "_name": "_name",
    "_cyclic": "_cyclic",
    _KNOTS_KEY: "_all_knots",
    "_constraints": "_constraints",
}
# {saved key: attribute} for each known transform. The keys are part of the file format: after an
# attribute is renamed, change only the value.
STATE_ATTRIBUTES: dict[type, dict[str, str]] = {
    Center: {"_sum": "_sum", "_count": "_count"},
    Standardize: {"mean": "mean", "spread": "scale"},
    # Used instead of ours if the caller has imported it from patsy.
    PatsyStandardize: {
        "current_n": "current_n",
        "current_mean": "current_mean",
        "current_M2": "current_M2",
    },
    BS: {"_degree": "_degree", _KNOTS_KEY: "_all_knots"},
    CR: _CUBIC_SPLINE_ATTRIBUTES,
    CC: _CUBIC_SPLINE_ATTRIBUTES,
    TE: {"_constraints": "_constraints"},
}
# Patsy's splines buffer their input in this attribute and delete it after fitting.
_BUFFER_ATTRIBUTE = "_tmp"


def is_stateful_transform(function: Any) -> bool:
    """Return whether `function` was created by ``patsy.stateful_transform``."""
    return hasattr(function, "__patsy_stateful_transform__")


def get_transform_class(function: Any) -> Any:
    """Return the class that a stateful transform wraps, or any other `function` unchanged."""
    return getattr(function, "__patsy_stateful_transform__", function)


def get_transform_state(transform: Any) -> TransformState:
    """Return the state of a fitted transform; for a user-defined one, all its attributes."""
    attributes = STATE_ATTRIBUTES.get(type(transform))
    if attributes is None:
        state = vars(transform)
    else:
        _check_attributes(transform, attributes.values())
        state = {key: getattr(transform, attribute) for key, attribute in attributes.items()}
    return {key: _downcast_longdouble(value) for key, value in state.items()}


def set_transform_state(transform: Any, state: Mapping[str, Any]) -> None:
    """Restore the output of `get_transform_state` into an unfitted transform."""
    attributes = STATE_ATTRIBUTES.get(type(transform))
    if attributes is None:
        transform.__dict__ = dict(state)
        return
    _check_attributes(transform, attributes.values())
    if mismatch := _describe_mismatch(state, attributes):
        raise ValueError(
            f"The saved state of the {type(transform).__name__} transform has invalid keys "
            f"({mismatch}). Load the file with the rocformula version that saved it, or refit."
        )
    for key, attribute in attributes.items():
        setattr(transform, attribute, state[key])


def find_knots(states: Iterable[TransformState]) -> Floats | None:
    """Return the knots of the first spline in `states`, or None if there is no spline."""
    return next((state[_KNOTS_KEY] for state in states if _KNOTS_KEY in state), None)


def _check_attributes(transform: Any, expected: Iterable[str]) -> None:
    # Not a ValueError, which callers would report as a problem with the formula or the data.
    if mismatch := _describe_mismatch(vars(transform).keys() - {_BUFFER_ATTRIBUTE}, expected):
        raise RuntimeError(
            f"The {type(transform).__name__} transform has unsupported attributes ({mismatch}) "
            f"with patsy {patsy.__version__}. Upgrade rocformula, or install an earlier patsy."
        )


def _describe_mismatch(actual: Iterable[str], expected: Iterable[str]) -> str:
    """List the unknown and the missing names; return "" if there are none."""
    differences = {"unknown": set(actual) - set(expected), "missing": set(expected) - set(actual)}
    return "; ".join(
        f"{kind}: {format_values(sorted(names))}" for kind, names in differences.items() if names
    )


def _downcast_longdouble(value: Any) -> Any:
    """Convert patsy's long double sums, whose binary layout depends on the platform."""
    return value.astype(float) if getattr(value, "dtype", None) == np.longdouble else value
