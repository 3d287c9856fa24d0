"""The test that several estimated probabilities are equal."""

from typing import NamedTuple

import numpy as np
from scipy import special

from rocformula._core.distributions.normal import compute_probit_slope
from rocformula._core.inference.hypothesis_tests import compute_wald_test
from rocformula._core.inference.intervals import Estimate
from rocformula._core.typing import Floats

_CRITICAL_VALUE = special.ndtri(0.975)


class HeterogeneityTest(NamedTuple):
    """A Wald statistic, its degrees of freedom and its p-value."""

    statistic: float
    df: float
    pvalue: float


def compute_heterogeneity_test(
    estimates: Estimate, correlations: Floats, n_units: int
) -> HeterogeneityTest:
    """Test K ``estimates``, which have 95% intervals, on the probit scale.

    The reference distribution is Hotelling's for ``n_units``, which tends to the chi-squared.
    """
    values, std_err = _transform_to_probits(estimates)
    contrasts = np.diff(np.eye(len(values)), axis=0)
    covariance = contrasts @ (correlations * np.outer(std_err, std_err)) @ contrasts.T
    if not np.isfinite(covariance).all():
        return HeterogeneityTest(np.nan, np.nan, np.nan)
    statistic, df = compute_wald_test(contrasts @ values, covariance)
    if not df:
        return HeterogeneityTest(0.0, 0, 1.0)
    f_statistic = statistic * (n_units - df) / (df * (n_units - 1))
    return HeterogeneityTest(statistic, df, float(special.fdtrc(df, n_units - df, f_statistic)))


def _transform_to_probits(estimates: Estimate) -> tuple[Floats, Floats]:
    """Return the probits and their standard errors.

    An estimate with no variance gets half an observation at each end, in a sample of the size that
    its interval implies. That keeps a subgroup with separated classes in the test.
    """
    probabilities = estimates.estimate.clip(0, 1)
    margin = np.maximum(probabilities - estimates.ci_lower, estimates.ci_upper - probabilities)
    size = _CRITICAL_VALUE**2 * (1 / margin.clip(1e-12, 1) - 1)
    corrected = (size * probabilities + 0.5) / (size + 1)
    is_boundary = (estimates.std_err < 1e-9) | (probabilities == 0) | (probabilities == 1)
    std_err = np.where(
        is_boundary, np.sqrt(corrected * (1 - corrected) / (size + 1)), estimates.std_err
    )
    probits = special.ndtri(np.where(is_boundary, corrected, probabilities))
    return probits, std_err * compute_probit_slope(probits)
