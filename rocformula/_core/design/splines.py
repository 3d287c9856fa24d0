"""Spline terms that free a logistic model from assuming a linear effect of a skewed predictor."""

import numpy as np
from scipy import special

from rocformula._core.design.logit import Logit
from rocformula._core.typing import Floats, Ints

_MIN_DISTINCT_VALUES = 15
_MIN_ROWS_PER_COEFFICIENT = 4
_MAX_SKEWNESS = 1.5
_ALPHA = 0.001
_KNOTS = np.array([0.05, 0.35, 0.65, 0.95])


def fit_flexible_logit(exog: Floats, outcome: Ints, n_levels: int, weights: Floats | None) -> Logit:
    """As `Logit.fit`, with a spline for each column that is skewed or has a curved effect.

    The splines are in the columns' ranks, so they do not depend on the scale of measurement.
    """
    fit = Logit.fit(exog, outcome, n_levels, weights)
    n_known = np.count_nonzero(outcome >= 0)
    for column in np.unique(exog, axis=1).T:
        distinct, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(distinct) < _MIN_DISTINCT_VALUES:
            continue
        midranks = (counts.cumsum() - counts / 2)[codes] / len(column)
        extended_exog = np.hstack([exog, _build_natural_spline(midranks)])
        extended = Logit.fit(extended_exog, outcome, n_levels, weights)
        df = extended.coefficients.size - fit.coefficients.size
        if not df or extended.coefficients.size * _MIN_ROWS_PER_COEFFICIENT > n_known:
            continue
        statistic = 2 * (extended.log_likelihood - fit.log_likelihood)
        if _is_skewed(column) or special.chdtrc(df, max(statistic, 0)) < _ALPHA:
            exog = extended_exog
            fit = extended
    return fit


def _is_skewed(values: Floats) -> bool:
    centered = values - values.mean()
    return bool(abs(np.mean((centered / centered.std()) ** 3)) > _MAX_SKEWNESS)


def _build_natural_spline(values: Floats) -> Floats:
    """Return a cubic spline basis without intercept that is linear outside the `_KNOTS`."""
    cubes = np.maximum(values[:, None] - _KNOTS, 0) ** 3
    differences = (cubes[:, :-1] - cubes[:, -1:]) / (_KNOTS[-1] - _KNOTS[:-1])
    return np.column_stack([values, differences[:, :-1] - differences[:, -1:]])
