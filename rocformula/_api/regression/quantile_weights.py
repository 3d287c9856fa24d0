"""Validation of ``quantile_weights=``."""

import reprlib
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rocformula._core.typing import Floats
from rocformula._data.validation import validate_choice

type QuantileWeights = Literal["equal", "optimal"] | ArrayLike

_MIN_RELATIVE_WEIGHT = 1e-6  # a smaller weight is within the solver's tolerance for dual values


def read_quantile_weights(
    value: QuantileWeights, n_classes: int, n_quantiles: int
) -> Literal["optimal"] | Floats | None:
    """Return "optimal", None for the default, or the weights with a row for each class."""
    if isinstance(value, str):
        choice = validate_choice(value, "quantile_weights", ("equal", "optimal"))
        return "optimal" if choice == "optimal" else None
    try:
        weights = np.array(value, dtype=float)
    except TypeError, ValueError:
        weights = np.array(np.nan)
    if weights.shape not in ((n_quantiles,), (n_classes, n_quantiles)):
        raise ValueError(
            f'quantile_weights= must be "equal", "optimal", {n_quantiles} numbers (one for each of '
            f"model.quantiles), or {n_classes} rows of them (one for each class), not "
            f"{reprlib.repr(value)}."
        )
    weights = np.broadcast_to(weights, (n_classes, n_quantiles)).copy()
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any(axis=1).all()):
        raise ValueError(
            "quantile_weights= must be finite and nonnegative, with a positive weight for each "
            f"class, not {reprlib.repr(value)}."
        )
    if (smallest := weights[weights > 0].min()) < _MIN_RELATIVE_WEIGHT * weights.max():
        raise ValueError(
            f"quantile_weights= has the weight {smallest:g}, under {_MIN_RELATIVE_WEIGHT:g} times "
            "the largest. Set it to 0."
        )
    return weights
