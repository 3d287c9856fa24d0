import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rocformula._core.solver import solve_linear
from rocformula.exceptions import SolverError

DECILES = np.arange(1, 10) / 10


def make_limits(marker, censoring):
    lower, upper = np.quantile(marker, [0.2, 0.9], method="lower")
    return {
        "lower": {"lower": lower},
        "upper": {"upper": upper},
        "both": {"lower": lower, "upper": upper},
        "per_row": {"lower": np.resize([lower, lower - 1, -np.inf], len(marker))},
    }[censoring]


def clip_marker(marker, lower=-np.inf, upper=np.inf):
    return np.clip(marker, lower, upper)


def minimize_over_intercepts(marker, mean, diseased, weights, lower=-np.inf, upper=np.inf):
    """Return the minimum loss by exhaustive search, with every residual as each intercept."""
    candidates = np.concatenate([marker - mean, [-1e6, 1e6]])
    residuals = marker - np.clip(mean + candidates[:, None], lower, upper)
    positive_parts = weights * np.maximum(residuals, 0)
    negative_parts = weights * np.maximum(-residuals, 0)
    class_losses = (
        np.outer(DECILES, positive_parts @ mask) + np.outer(1 - DECILES, negative_parts @ mask)
        for mask in (~diseased, diseased)
    )
    return sum(losses.min(axis=1).sum() for losses in class_losses)


@pytest.mark.parametrize("scenario", ["continuous", "rounded", "cauchy"])
@pytest.mark.parametrize("censoring", ["lower", "upper", "both", "per_row"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_solve_with_limits_returns_local_minimum(
    simulate_data, compute_check_loss, scenario, censoring, is_weighted
):
    marker, design, diseased = simulate_data(scenario, 150, seed=1)
    limits = make_limits(marker, censoring)
    marker = clip_marker(marker, **limits)
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=150) if is_weighted else np.ones(150)
    fit = solve_linear(
        marker, design, diseased, DECILES, weights=weights if is_weighted else None, **limits
    )
    mean = design @ fit.slopes
    loss = compute_check_loss(marker, mean, fit.intercepts, diseased, DECILES, weights, **limits)
    assert_allclose(fit.objective, loss, rtol=1e-12)
    for perturbation in [np.zeros(4), *1e-6 * rng.normal(size=(30, 4))]:
        perturbed_mean = mean + design @ perturbation
        perturbed_loss = minimize_over_intercepts(
            marker, perturbed_mean, diseased, weights, **limits
        )
        assert perturbed_loss >= loss - 1e-9


@pytest.mark.parametrize("censoring", ["lower", "both", "per_row"])
def test_intercept_search_large_sample_matches_exhaustive_search(simulate_data, censoring):
    marker, design, diseased = simulate_data("continuous", 2600)
    limits = make_limits(marker, censoring)
    marker = clip_marker(marker, **limits)
    fit = solve_linear(marker, design, diseased, DECILES, **limits)
    expected = minimize_over_intercepts(marker, design @ fit.slopes, diseased, weights=1, **limits)
    assert_allclose(fit.objective, expected, rtol=1e-12)


def test_solve_heavy_censoring_is_consistent_only_with_limits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    diseased = rng.random(30_000) < 0.5
    design = np.column_stack([x, x * diseased])
    marker = design @ [1, -0.5] + 2 * diseased + rng.normal(size=len(x))
    lower = np.quantile(marker, 0.3)
    marker = clip_marker(marker, lower)
    assert np.mean(marker[~diseased] == lower) > 0.5
    assert solve_linear(marker, design, diseased, DECILES).slopes[0] < 0.6
    fit = solve_linear(marker, design, diseased, DECILES, lower=lower)
    assert_allclose(fit.slopes, [1, -0.5], atol=0.04)


def test_solve_inactive_limits_match_uncensored_fit(simulate_data, scenario):
    marker, design, diseased = simulate_data(scenario, 200)
    uncensored = solve_linear(marker, design, diseased, DECILES)
    censored = solve_linear(marker, design, diseased, DECILES, lower=-1e5, upper=1e5)
    assert_allclose(censored.slopes, uncensored.slopes, rtol=1e-12)
    assert_allclose(censored.intercepts, uncensored.intercepts, atol=1e-10)


def test_solve_negated_reversed_data_with_upper_limit_negates_fit(simulate_data):
    marker, design, diseased = simulate_data("continuous", 300)
    lower = np.quantile(marker, 0.3)
    marker = clip_marker(marker, lower)
    left_censored = solve_linear(marker, design, diseased, DECILES, lower=lower)
    right_censored = solve_linear(
        -marker[::-1], design[::-1], diseased[::-1], DECILES, upper=-lower
    )
    assert_allclose(right_censored.slopes, -left_censored.slopes)
    assert_allclose(right_censored.intercepts, -left_censored.intercepts[:, ::-1])


def test_solve_integer_weights_with_limits_match_repeated_rows(simulate_data):
    marker, design, diseased = simulate_data("continuous", 200)
    marker = clip_marker(marker, -1)
    counts = np.resize([0, 1, 2, 3], 200)
    rows = np.arange(200).repeat(counts)
    weighted = solve_linear(marker, design, diseased, DECILES, weights=counts * 1.0, lower=-1)
    repeated = solve_linear(marker[rows], design[rows], diseased[rows], DECILES, lower=-1)
    assert_allclose(weighted.slopes, repeated.slopes)


def test_solve_fully_censored_quantile_returns_infinite_intercept():
    marker = np.tile(np.arange(10.0), 2).clip(3, 8)
    diseased = np.arange(20) >= 10
    fit = solve_linear(
        marker, np.empty((20, 0)), diseased, np.array([0.25, 0.55, 0.95]), lower=3, upper=8
    )
    assert_array_equal(fit.intercepts, [[-np.inf, 5, np.inf]] * 2)


def test_solve_fully_censored_class_raises(simulate_data):
    marker, design, diseased = simulate_data("continuous", 200)
    marker = np.where(diseased, clip_marker(marker, -3), -3)
    with pytest.raises(SolverError, match="inside the detection limits"):
        solve_linear(marker, design, diseased, DECILES, lower=-3)


@pytest.mark.parametrize("seed", [68, 127, 167, 195])
def test_solve_rescaled_columns_with_limits_reach_same_minimum(seed):
    rng = np.random.default_rng(seed)
    diseased = np.arange(60) < 15
    x = rng.integers(-3, 4, (60, 3)).astype(float)
    design = np.hstack([x, x * diseased[:, None]])
    marker = (design @ rng.integers(-2, 3, 6) + rng.normal(size=60)).round().clip(-3, 4)
    column_scales = np.array([0.1, 3, 7, 0.1, 3, 7])
    expected = solve_linear(marker, design, diseased, DECILES, lower=-3, upper=4).slopes
    fit = solve_linear(marker, design * column_scales, diseased, DECILES, lower=-3, upper=4)
    assert_allclose(fit.slopes * column_scales, expected, atol=1e-9)
