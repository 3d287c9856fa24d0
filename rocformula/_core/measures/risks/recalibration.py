"""Logistic regressions of the outcome on the logit of its predicted probability."""

from typing import NamedTuple

import numpy as np
from scipy import special

from rocformula._core.measures.risks.sample import RiskSample
from rocformula._core.newton import maximize_concave
from rocformula._core.typing import Floats

# Beyond this, every fitted probability is 0 or 1 to rounding, and the likelihood is flat.
_MAX_INVERSE_INFORMATION = 1e12


class Recalibration(NamedTuple):
    """A coefficient, its influence function at each row, and its inverse information per row."""

    value: float
    influence_values: Floats
    inverse_information: float


def fit_recalibration(risks: RiskSample, has_slope: bool) -> Recalibration | None:
    """Return the slope, or else the intercept at a slope of 1; None if it is not finite.

    A probability of 0 or 1 has no logit, so its row is excluded.
    """
    (rows,) = ((risks.risks > 0) & (risks.risks < 1)).nonzero()
    logits = special.logit(risks.risks[rows])
    outcomes = risks.outcomes[rows]
    weights = risks.weights[rows]
    event_logits = logits[outcomes == 1]
    other_logits = logits[outcomes == 0]
    if not (event_logits.size and other_logits.size):
        return None
    design = np.ones((1, len(rows)))
    offset: Floats | float = logits
    start = np.array([-logits.mean()])
    scale = 1.0
    if has_slope:
        overlap = min(
            event_logits.max() - other_logits.min(), other_logits.max() - event_logits.min()
        )
        if overlap <= 1e-12:
            return None
        scale = float(logits.std())
        design = np.vstack([design, (logits - logits.mean()) / scale])
        offset = 0.0
        start = np.zeros(2)

    def differentiate(coefficients: Floats) -> tuple[Floats, Floats]:
        fitted = special.expit(coefficients @ design + offset)
        score = design @ (weights * (outcomes - fitted))
        return score, design * (weights * fitted * (1 - fitted)) @ design.T

    # `Logit` takes neither an offset nor negative weights.
    if (coefficients := maximize_concave(differentiate, start)) is None:
        return None
    inverse = np.linalg.inv(differentiate(coefficients)[1])[-1]
    if inverse[-1] > _MAX_INVERSE_INFORMATION:
        return None
    residuals = outcomes - special.expit(coefficients @ design + offset)
    influence_values = np.zeros(len(risks.risks))
    influence_values[rows] = inverse @ design * residuals / scale
    return Recalibration(coefficients[-1] / scale, influence_values, inverse[-1] / scale**2)
