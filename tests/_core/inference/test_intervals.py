import numpy as np
import pytest
from scipy import stats

from rocformula._core.inference.curve_intervals import compute_simultaneous_critical_value
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.inference.intervals import compute_critical_value, compute_wilson_limit


def test_simultaneous_critical_value_line_approximates_scheffe():
    half_circle = np.full((1, 500), np.pi / 500)
    actual = compute_simultaneous_critical_value(0.05, half_circle).item()
    assert 0 < actual - np.sqrt(stats.chi2.ppf(0.95, 2)) < 0.11


def test_simultaneous_critical_value_brownian_bridge_has_coverage():
    t = np.arange(1, 50) / 50
    covariance = np.minimum.outer(t, t) - np.outer(t, t)
    correlation = covariance / np.sqrt(np.outer(t * (1 - t), t * (1 - t)))
    z = compute_simultaneous_critical_value(0.05, np.arccos(correlation.diagonal(1))[None]).item()
    paths = np.random.default_rng(0).multivariate_normal(0 * t, correlation, 20_000)
    assert 0.95 < (np.abs(paths).max(axis=1) < z).mean() < 0.975


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_wilson_limit_matches_scipy(successes):
    z = compute_critical_value(0.05)
    expected = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        compute_wilson_limit(successes / 20, 20, [-z, z]), expected, atol=1e-12
    )


def test_logit_interval_zero_variance_has_positive_width():
    components = VarianceComponents.from_std_err(
        np.array([1, 0.9]), np.array([0, 0.2]), np.full(2, 20)
    )
    actual, z = components.compute_interval(0.025, 20), stats.norm.ppf(0.975)
    pairs = 0.25 / (41 / (12 * 20**2))  # the binomial size with the Mann-Whitney variance
    assert actual.ci_lower[0] == pytest.approx(pairs / (pairs + z**2))
    assert 0 < actual.ci_lower[1] < 0.9 < actual.ci_upper[1] < 1
