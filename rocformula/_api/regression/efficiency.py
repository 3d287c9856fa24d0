"""The efficiency of composite quantile regression relative to least squares."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.regression.fit import RegressionFit
from rocformula._api.regression.location_scale_fit import LocationScaleRegressionFit
from rocformula._core.models.location_scale.scores import (
    compute_quantile_covariance,
    compute_quantile_scores,
)
from rocformula._core.typing import Floats
from rocformula._data.validation import validate_quantiles


def _compute_efficiency(variance: float, densities: Floats, levels: Floats) -> float:
    """Return the ratio of Duan and Zhou's Remark 1, given the error density at each quantile."""
    return float(variance * densities.sum() ** 2 / compute_quantile_covariance(levels).sum())


def relative_efficiency(distribution: Any, quantiles: int | ArrayLike = 9) -> float:
    """Compute the asymptotic efficiency of CQR relative to least squares.

    Parameters
    ----------
    distribution : continuous SciPy distribution
        The distribution of the errors, such as ``scipy.stats.t(3)``.
    quantiles : int or array_like
        As in `CQR`.

    Returns
    -------
    float
        The variance of the least-squares slopes divided by that of CQR's. It is infinite if the
        errors have no finite variance.

    See Also
    --------
    ROCResults.relative_efficiency : The same ratio, estimated from a fit's residuals.

    Examples
    --------
    >>> import rocformula as rf
    >>> from scipy import stats
    >>> round(rf.relative_efficiency(stats.norm(), quantiles=999), 3)  # 3 / pi
    0.955
    """
    if not hasattr(distribution, "pdf"):
        raise TypeError(
            "relative_efficiency takes a continuous SciPy distribution, such as scipy.stats.t(3). "
            "For a fit, call its own relative_efficiency()."
        )
    levels = validate_quantiles(quantiles)
    # SciPy's two generations of distributions name these methods differently.
    is_legacy_api = hasattr(distribution, "ppf")
    points = distribution.ppf(levels) if is_legacy_api else distribution.icdf(levels)
    variance = distribution.var() if is_legacy_api else distribution.variance()
    return _compute_efficiency(
        variance if np.isfinite(variance) else np.inf, distribution.pdf(points), levels
    )


def estimate_relative_efficiency(
    fit: RegressionFit, quantiles: int | ArrayLike | None
) -> pd.Series:
    """Estimate the relative efficiency in each class, from its residuals."""
    if not isinstance(fit, LocationScaleRegressionFit):
        raise ValueError("This compares CQR with least squares, so it needs a fit by one of them.")
    if fit.sample.is_censored:
        raise ValueError(
            "Least squares is biased under a detection limit, so the relative efficiency is "
            "undefined."
        )
    if quantiles is None:
        quantiles = 9 if fit.options.quantiles is None else fit.options.quantiles
    levels = validate_quantiles(quantiles)
    ratios = {}
    for code, title in zip(fit.classes, fit.class_titles):
        distribution = fit.model_fit.get_residual_distribution(code)
        mean = distribution.mass @ distribution.values
        variance = float(distribution.mass @ (distribution.values - mean) ** 2)
        densities = compute_quantile_scores(distribution, levels, None).mean_slope
        ratios[title] = _compute_efficiency(variance, densities, levels)
    return pd.Series(ratios, name="relative_efficiency")
