"""Error distributions against SciPy, and their influence against numerical derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.censoring import CensoredDistribution, find_detection_limits
from rocformula._core.distributions.conditional import NO_GRADIENT
from rocformula._core.distributions.errors import EmpiricalDistribution, NormalDistribution
from rocformula._core.models.location_scale.estimators import CompositeQuantile
from rocformula._core.models.location_scale.fit import LocationScaleFit
from rocformula._core.models.location_scale.mean import Coefficients, LinearMean
from rocformula._core.models.location_scale.model import LocationScaleModel

from ..helpers import make_sample

ZERO_TOLERANCE = np.zeros(1)


def simulate_censored_errors(n, lower, upper, seed=0):
    rng = np.random.default_rng(seed)
    shift = rng.normal(size=n) / 2
    bounds = lower - shift, upper - shift
    return np.clip(rng.normal(size=n), *bounds), bounds


def test_empirical_distribution_tied_values_gives_sf_and_isf():
    errors = EmpiricalDistribution(np.array([3.0, 1, 2, 2, 5]), None, 0.0)
    above, at_or_above = errors.sf(np.array([0.0, 2, 2.5, 5, 6]), ZERO_TOLERANCE)
    np.testing.assert_allclose(above, [1, 0.4, 0.4, 0, 0], atol=1e-15)
    np.testing.assert_allclose(at_or_above, [1, 0.8, 0.4, 0.2, 0], atol=1e-15)
    assert errors.isf(np.array([0.2, 0.21, 0.4, 0.41, 1])).tolist() == [5, 3, 3, 2, 1]


def test_empirical_distribution_rounding_noise_is_tied():
    errors = EmpiricalDistribution(np.array([0.1 + 0.2, 0.3, 1]), None, 0.0)
    np.testing.assert_allclose(errors.mass, [2 / 3, 1 / 3])


@pytest.mark.parametrize("sign", [1, -1])
def test_censored_distribution_one_limit_matches_kaplan_meier(sign):
    resid, (lower, upper) = simulate_censored_errors(200, -np.inf, 0.5)
    expected = stats.ecdf(stats.CensoredData.right_censored(resid, resid >= upper)).sf
    errors = CensoredDistribution(
        sign * resid, None, 0.0, *(sign * b for b in (lower, upper)[::sign])
    )
    points = np.linspace(-2, 1, 20)
    above = errors.sf(sign * points, ZERO_TOLERANCE)[0]
    np.testing.assert_allclose(
        above if sign > 0 else 1 - above, expected.evaluate(points), atol=1e-12
    )


def test_censored_distribution_two_limits_recovers_normal():
    resid, bounds = simulate_censored_errors(100_000, -0.6, 0.6)
    points = np.linspace(-1.5, 1.5, 13)
    above = CensoredDistribution(resid, None, 0.0, *bounds).sf(points, ZERO_TOLERANCE)[0]
    np.testing.assert_allclose(above, stats.norm.sf(points), atol=0.01)


@pytest.mark.parametrize("distribution_name", ["empirical", "normal", "lower", "upper", "both"])
def test_distribution_influence_matches_weight_derivative(distribution_name):
    limits = {"lower": (-0.5, np.inf), "upper": (-np.inf, 0.5), "both": (-0.8, 0.8)}
    resid, bounds = simulate_censored_errors(40, *limits.get(distribution_name, (-np.inf, np.inf)))
    weights = np.random.default_rng(1).uniform(0.5, 2, 40)

    def build_distribution(weights):
        if distribution_name in limits:
            return CensoredDistribution(resid, weights, 0.0, *bounds)
        return (
            NormalDistribution(resid, weights, 0)
            if distribution_name == "normal"
            else EmpiricalDistribution(resid, weights, 0)
        )

    def compute_mean(weights):
        distribution = build_distribution(weights)
        return np.tanh(distribution.values) @ distribution.mass

    steps = 1e-6 * np.diag(weights)
    expected = [
        (compute_mean(weights + step) - compute_mean(weights - step)) / 2e-6 for step in steps
    ]
    distribution = build_distribution(weights)
    np.testing.assert_allclose(
        distribution.compute_influence(np.tanh(distribution.values)[None])[0], expected, atol=1e-8
    )


def test_find_detection_limits_requires_point_mass():
    marker = np.random.default_rng(0).normal(size=400)
    assert find_detection_limits(marker) == (-np.inf, np.inf)
    assert find_detection_limits(marker.clip(-1, 1.2)) == (-1, 1.2)
    assert find_detection_limits((10 * marker).round().clip(-5)) == (-5, np.inf)
    assert find_detection_limits(marker.round().clip(0)) == (0, np.inf)
    assert find_detection_limits(marker.round().clip(0, 1)) == (-np.inf, np.inf)
    assert find_detection_limits(np.floor(5 * np.abs(marker))) == (-np.inf, np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("limits", [(-0.3, np.inf), (-1.0, 1.5)])
def test_censored_distribution_gradient_matches_finite_difference(sign, limits):
    rng = np.random.default_rng(2)
    x, diseased = rng.normal(size=(100_000, 1)), np.arange(100_000) > 99_000
    marker = (x[:, 0] + np.exp(-x[:, 0] / 10) * rng.normal(size=len(x))).clip(*limits)
    sample = make_sample(marker, diseased, x, scale_exog=x, detection_limits=limits)
    true_coefficients = Coefficients(
        np.ones(1), np.zeros((2, 1)), np.zeros(2), np.full((2, 1), -0.1)
    )
    at = DesignRows([np.zeros((1, 1))] * 2, np.zeros((1, 1)))

    def build_model(slope=0.0, log_scale=0.0):
        perturbed = replace(
            true_coefficients,
            slopes=true_coefficients.slopes + slope,
            log_scale=true_coefficients.log_scale + log_scale,
        )
        fit = LocationScaleFit(
            sample, LinearMean(), perturbed, CompositeQuantile(np.array([0.5])), 0
        )
        return LocationScaleModel(fit, sign)

    def compute_lower_tail(errors):
        return stats.norm.cdf(-sign * errors.values, 0.8, 0.3)

    marker = build_model().get_conditional(0, at)
    errors = marker.errors
    fitted = build_model()
    influence = fitted.compute_influence([(marker, compute_lower_tail(errors)[None])], NO_GRADIENT)
    # The effects of the units are the gradient times their effects on the parameters.
    gradient = np.linalg.lstsq(fitted.fit.sandwich.influence.T, influence.unit_effects[0])[0]
    rate = -sign * stats.norm.pdf(-sign * errors.values, 0.8, 0.3) * errors.mass
    gradient += (
        np.array([rate.sum(), rate @ errors.values]) @ marker.compute_parameter_gradients()[:, 0]
    )
    for column, name in (0, "slope"), (3, "log_scale"):
        increased, decreased = (
            build_model(**{name: step}).get_conditional(0, at).errors for step in (0.05, -0.05)
        )
        expected = (
            compute_lower_tail(increased) @ increased.mass
            - compute_lower_tail(decreased) @ decreased.mass
        ) / 0.1
        assert abs(expected) > 0.02
        assert gradient[column] == pytest.approx(expected, abs=0.005)
