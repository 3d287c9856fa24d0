import numpy as np
import pytest
from numpy.testing import assert_allclose

from rocformula._core.solver import active_set, solve_linear, solve_replicates
from rocformula._core.solver.program import interior_point, pivoting, simplex

DECILES = np.arange(1, 10) / 10
QUARTILES = np.array([0.25, 0.5, 0.75])


def solve_by_simplex_only(marker, design, diseased, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(active_set, "should_use_interior_point", lambda n_slopes, n_pairs: False)
        return solve_linear(marker, design, diseased, DECILES, **options)


@pytest.mark.slow
@pytest.mark.parametrize("is_weighted", [False, True])
def test_interior_point_wide_design_matches_highs(
    simulate_data, minimize_with_highs, scenario, is_weighted
):
    marker, design, diseased = simulate_data(scenario, 500, n_covariates=25)
    weights = np.random.default_rng(0).lognormal(size=500) if is_weighted else None
    assert interior_point.should_use_interior_point(n_slopes=50, n_pairs=1500)
    fit = solve_linear(marker, design, diseased, QUARTILES, weights=weights)
    expected = minimize_with_highs(marker, design, diseased, QUARTILES, weights)
    assert_allclose(fit.objective, expected, rtol=1e-9, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [600, 3000])
def test_interior_point_tied_optima_match_simplex(simulate_data, scenario, n_rows):
    marker, design, diseased = simulate_data(scenario, n_rows, n_covariates=25)
    expected = solve_by_simplex_only(marker, design, diseased).slopes
    assert_allclose(solve_linear(marker, design, diseased, DECILES).slopes, expected, rtol=1e-11)


@pytest.mark.parametrize("log_weight_std", [0, 2])
def test_interior_point_wide_design_needs_fewer_pivots_than_slopes(
    simulate_data, log_weight_std, monkeypatch
):
    marker, design, diseased = simulate_data("cauchy", 1000, n_covariates=50)
    weights = np.random.default_rng(0).lognormal(0, log_weight_std, 1000)
    pivot_to_optimum = simplex.pivot_to_optimum
    statuses = []

    def record_status(*args):
        statuses.append(pivot_to_optimum(*args))
        return statuses[-1]

    monkeypatch.setattr(simplex, "pivot_to_optimum", record_status)
    monkeypatch.setattr(pivoting, "_WORK_PER_CALL", 1)
    solve_linear(marker, design, diseased, DECILES, weights=weights)
    assert 0 < len(statuses) < 100


@pytest.mark.parametrize("max_steps", [0, 3])
def test_interior_point_early_stop_preserves_slopes(simulate_data, max_steps, monkeypatch):
    marker, design, diseased = simulate_data("factor", 400, n_covariates=20)
    expected = solve_linear(marker, design, diseased, DECILES).slopes
    monkeypatch.setattr(interior_point, "_MAX_STEPS", max_steps)
    assert_allclose(solve_linear(marker, design, diseased, DECILES).slopes, expected, rtol=1e-11)


def test_interior_point_collinearity_and_outliers_match_simplex(simulate_data):
    marker, design, diseased = simulate_data("continuous", 400, n_covariates=20)
    design[:, 1:10] = design[:, :1] + 1e-5 * design[:, 1:10]
    marker[:4] = 1e12, -1e12, 1e6, -1e6
    expected = solve_by_simplex_only(marker, design, diseased).slopes
    assert_allclose(solve_linear(marker, design, diseased, DECILES).slopes, expected, rtol=1e-7)


def test_interior_point_extreme_weights_match_simplex(simulate_data):
    marker, design, diseased = simulate_data("continuous", 400, n_covariates=20)
    weights = np.resize([1, 2, 1e-300], 400)
    expected = solve_by_simplex_only(marker, design, diseased, weights=weights).slopes
    for weight_scale in 1, 1e100:
        fit = solve_linear(marker, design, diseased, DECILES, weights=weight_scale * weights)
        assert_allclose(fit.slopes, expected, rtol=1e-11)


def test_interior_point_censoring_and_replicates_match_simplex(simulate_data):
    marker, design, diseased = simulate_data("continuous", 400, n_covariates=18)
    lower = np.quantile(marker, 0.15)
    marker = marker.clip(lower)
    fit = solve_linear(marker, design, diseased, DECILES, lower=lower)
    expected = solve_by_simplex_only(marker, design, diseased, lower=lower).slopes
    assert_allclose(fit.slopes, expected, rtol=1e-11)
    weights = np.random.default_rng(0).poisson(size=(2, 400)) * 1.0
    expected = [
        solve_by_simplex_only(marker, design, diseased, weights=row).slopes for row in weights
    ]
    slopes = solve_replicates(marker, design, diseased, DECILES, weights, fit.slopes)
    assert_allclose(slopes, expected, rtol=1e-11)
