"""Designs with a factor of many levels, against HiGHS and against the general solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from rocformula._core.linalg import RankError
from rocformula._core.solver import fixed_effects, solve_linear

QUANTILES = np.array([0.25, 0.5, 0.75])
N_LEVELS = 45


def simulate_factor(coding="treatment", n_rows=540, is_rounded=False, seed=0):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(N_LEVELS))
    levels = rng.choice(N_LEVELS, n_rows, p=probabilities)
    diseased = rng.random(n_rows) < 0.4
    levels[: 2 * N_LEVELS] = np.arange(2 * N_LEVELS) // 2
    diseased[: 2 * N_LEVELS] = np.arange(2 * N_LEVELS) % 2
    x = rng.normal(size=n_rows)
    marker = 2 * x + diseased + rng.normal(size=N_LEVELS)[levels] + rng.standard_t(2, n_rows)
    if is_rounded:
        marker, x = marker.round(), x.round()
    dummies = np.eye(N_LEVELS)[levels, 1:]
    columns = {
        "treatment": [x + 2000, dummies],
        "sum": [dummies - (levels == 0)[:, None], x],
        "factor only": [dummies],
        "interaction": [dummies, dummies * diseased[:, None], x],
        "crossed": [np.eye(4)[np.arange(n_rows) % 4, 1:], dummies, x > 1, x],
    }
    return marker, np.column_stack(columns[coding]), diseased


@pytest.mark.parametrize("coding", ["treatment", "sum", "factor only", "interaction", "crossed"])
@pytest.mark.parametrize("variant", ["continuous", "rounded", "weighted"])
def test_wide_factor_matches_highs(minimize_with_highs, coding, variant):
    marker, design, diseased = simulate_factor(coding, is_rounded=variant == "rounded")
    weights = quantile_weights = None
    if variant == "weighted":
        weights = np.random.default_rng(1).lognormal(size=len(marker))
        quantile_weights = np.array([[2, 0, 0.3], [1, 1.5, 0]])
    arguments = marker, design, diseased, QUANTILES
    problem = fixed_effects.build_design_problem(*arguments, weights, quantile_weights)
    assert problem.factor.n_levels == (89 if coding == "interaction" else N_LEVELS)
    fit = solve_linear(*arguments, weights=weights, quantile_weights=quantile_weights)
    expected = minimize_with_highs(*arguments, weights, quantile_weights)
    assert fit.objective == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("is_rounded", [False, True])
def test_tied_optimum_ignores_row_order_storage_and_weight_form(is_rounded):
    marker, design, diseased = simulate_factor(is_rounded=is_rounded)
    counts = np.random.default_rng(0).integers(1, 3, len(marker))
    expected = solve_linear(marker, design, diseased, QUANTILES, weights=1.0 * counts).slopes
    rows = np.random.default_rng(0).permutation(np.arange(len(marker)).repeat(counts))
    actual = solve_linear(marker[rows], sparse.csr_array(design[rows]), diseased[rows], QUANTILES)
    assert_allclose(actual.slopes, expected, atol=1e-10)
    assert_array_equal(actual.slopes == 0, expected == 0)


def test_censored_wide_factor_matches_general_solver(monkeypatch):
    marker, design, diseased = simulate_factor(n_rows=900)
    weights = np.random.default_rng(1).uniform(0.5, 2, 900)
    arguments = marker.clip(-4), design, diseased, QUANTILES
    actual = solve_linear(*arguments, weights=weights, lower=-4)
    monkeypatch.setattr(fixed_effects, "_MAX_SIZE_RATIO", 0)
    expected = solve_linear(*arguments, weights=weights, lower=-4)
    assert_allclose(actual.slopes, expected.slopes, atol=1e-9)


def test_level_without_weight_or_level_covariate_raises():
    marker, design, diseased = simulate_factor()
    with pytest.raises(RankError):
        solve_linear(marker, design, diseased, QUANTILES, weights=1 - design[:, 5])
    design[:, 0] = design[:, 1:] @ np.linspace(0.1, 7, N_LEVELS - 1)
    with pytest.raises(RankError):
        solve_linear(marker, design, diseased, QUANTILES)
