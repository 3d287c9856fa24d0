"""Numbers that identify the distinct rows of a design."""

import numpy as np

from rocformula._core.typing import Floats


def compute_key_multipliers(n_columns: int) -> Floats:
    """Return distinct irrational numbers, whose product with a row is that row's key."""
    # No k + 1/2 is the square of a rational, so no two roots have the same fractional part.
    return np.exp(np.sqrt(np.arange(n_columns) + 0.5) % 1)
