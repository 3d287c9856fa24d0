"""Newton's method for a concave log-likelihood whose parameters are on a standardized scale."""

from collections.abc import Callable

import numpy as np

from rocformula._core.typing import Floats

_MAX_STEPS = 60
_MAX_STEP_HALVINGS = 40
_MAX_STEP_LENGTH = 5.0
# Convergence is quadratic, so the error after a step of this length is about its square.
_STEP_TOLERANCE = 1e-5


def maximize_concave(
    differentiate: Callable[[Floats], tuple[Floats, Floats]], start: Floats
) -> Floats | None:
    """Return the maximizer, or None if there is no finite one.

    ``differentiate`` returns the score and the information matrix.
    """
    params = start
    score, information = differentiate(params)
    for _ in range(_MAX_STEPS):
        eigenvalues = np.linalg.eigvalsh(information)
        if not eigenvalues[0] > 1e-13 * eigenvalues[-1] > 0:
            break
        step = np.linalg.solve(information, score)
        if (step_length := np.abs(step).max()) < _STEP_TOLERANCE:
            return params + step
        step *= min(1, (_MAX_STEP_LENGTH + np.abs(params).max()) / step_length)
        initial_score = score
        for _ in range(_MAX_STEP_HALVINGS):
            score, information = differentiate(params + step)
            if score @ step > -initial_score @ step / 2:  # the step is not far past the maximum
                break
            step /= 2
        params = params + step
    return None
