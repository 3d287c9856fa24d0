"""Weighted check losses, against HiGHS and against the loss's definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from rocformula._core.solver import solve_linear, solve_nonlinear, solve_replicates

QUANTILES = np.array([0.1, 0.3, 0.6, 0.9])
LOSS_WEIGHTS = np.array([[5.0, 0.0, 0.7, 0.01], [0.0, 1.3, 2.0, 0.0]])


def get_pair_weights(class_codes, row_weights=1):
    return row_weights * LOSS_WEIGHTS[class_codes.astype(int)].T


@pytest.mark.parametrize("n_rows", [80, pytest.param(4000, marks=pytest.mark.slow)])
def test_solve_with_quantile_weights_matches_highs(
    simulate_data, minimize_with_highs, compute_check_loss, scenario, n_rows
):
    marker, design, diseased = simulate_data(scenario, n_rows)
    weights = np.random.default_rng(1).uniform(0.5, 2, n_rows)
    fit = solve_linear(
        marker, design, diseased, QUANTILES, weights=weights, quantile_weights=LOSS_WEIGHTS
    )
    expected = minimize_with_highs(marker, design, diseased, QUANTILES, weights, LOSS_WEIGHTS)
    pair_weights = get_pair_weights(diseased, weights)
    actual = compute_check_loss(
        marker, design @ fit.slopes, fit.intercepts, diseased, QUANTILES, pair_weights
    )
    assert_allclose([actual, fit.objective], expected, rtol=1e-9, atol=1e-9)


def test_replicates_with_quantile_weights_match_single_fits(simulate_data):
    marker, design, diseased = simulate_data("rounded", 90)
    counts = np.random.default_rng(0).poisson(1, (5, 90)).astype(float)
    arguments = marker, design, diseased, QUANTILES
    actual = solve_replicates(*arguments, counts, np.zeros(4), LOSS_WEIGHTS)
    expected = [
        solve_linear(*arguments, weights=row, quantile_weights=LOSS_WEIGHTS).slopes
        for row in counts
    ]
    assert_allclose(actual, expected, atol=1e-10)


@pytest.mark.parametrize("is_censored", [False, True])
def test_nonconvex_fit_with_quantile_weights_is_local_minimum(compute_check_loss, is_censored):
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 2, 300)
    diseased = np.arange(300) % 2 == 1
    marker = 2 * np.exp(0.5 * x) + diseased + rng.normal(size=300)
    lower = 2.5 if is_censored else -np.inf
    marker = marker.clip(lower)
    fit = solve_nonlinear(
        marker,
        lambda slopes: slopes[0] * np.exp(slopes[1] * x),
        lambda slopes: (np.exp(slopes[1] * x) * [np.ones(300), slopes[0] * x]).T,
        np.array([[1.5, 0.6]]),
        diseased,
        QUANTILES,
        quantile_weights=LOSS_WEIGHTS,
        lower=lower if is_censored else None,
    )

    def compute_loss(slopes):
        mean = slopes[0] * np.exp(slopes[1] * x)
        pair_weights = get_pair_weights(diseased)
        return compute_check_loss(
            marker, mean, fit.intercepts, diseased, QUANTILES, pair_weights, lower
        )

    assert compute_loss(fit.slopes) == pytest.approx(fit.objective)
    perturbed = fit.slopes + 1e-4 * rng.normal(size=(50, 2))
    assert min(map(compute_loss, perturbed)) >= fit.objective
