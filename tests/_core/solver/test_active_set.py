import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rocformula._core.solver import active_set, solve_linear, warm_start
from rocformula._core.solver.program import pivoting, simplex
from rocformula.exceptions import SolverError

DECILES = np.arange(1, 10) / 10


def test_simplex_paused_kernel_preserves_slopes(monkeypatch):
    rng = np.random.default_rng(0)
    problem = rng.normal(size=150), rng.normal(size=(150, 8)), np.arange(150) % 2
    quantiles = np.array([0.25, 0.5, 0.75])
    expected, kernel, statuses = (
        solve_linear(*problem, quantiles).slopes,
        simplex.pivot_to_optimum,
        [],
    )

    def record_status(*arguments):
        statuses.append(kernel(*arguments))
        return statuses[-1]

    monkeypatch.setattr(simplex, "pivot_to_optimum", record_status)
    monkeypatch.setattr(pivoting, "_WORK_PER_CALL", 1)
    assert_array_equal(solve_linear(*problem, quantiles).slopes, expected)
    assert statuses.count(simplex.PAUSED) > 8


@pytest.mark.parametrize("n_covariates", [1, 4])
def test_active_set_large_sample_matches_full_program(
    simulate_data, scenario, n_covariates, monkeypatch
):
    marker, design, diseased = simulate_data(scenario, 12_000, n_covariates=n_covariates)
    fit = solve_linear(marker, design, diseased, DECILES)
    monkeypatch.setattr(warm_start, "MAX_DIRECT_PAIRS", np.inf)
    assert_allclose(fit.slopes, solve_linear(marker, design, diseased, DECILES).slopes, rtol=1e-12)


def test_active_set_kernel_stops_early_raises(simulate_data, monkeypatch):
    marker, design, diseased = simulate_data("continuous", 200)
    pivot_to_optimum = simplex.pivot_to_optimum

    def pivot_with_loose_tolerance(*args):
        return pivot_to_optimum(*args[:-2], tolerance=0.9, lexicographic_sign=0.0)

    monkeypatch.setattr(simplex, "pivot_to_optimum", pivot_with_loose_tolerance)
    with pytest.raises(SolverError, match="could not be verified"):
        solve_linear(marker, design, diseased, DECILES)


@pytest.mark.parametrize("slope", [0.1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_active_set_marker_with_point_mass_bounds_pair_count(slope, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(20_000, 4))
    diseased = rng.random(20_000) < 0.3
    marker = slope * design[:, 0] + diseased + rng.standard_t(3, 20_000)
    marker = marker.clip(np.quantile(marker, 0.6))
    find_vertex = active_set.find_vertex
    pair_counts = []

    def record_pair_count(problem, program, *args):
        pair_counts.append(program.weights.size)
        return find_vertex(problem, program, *args)

    monkeypatch.setattr(active_set, "find_vertex", record_pair_count)
    slopes = solve_linear(marker, design, diseased, DECILES).slopes
    assert sum(pair_counts) < 20_000
    monkeypatch.setattr(warm_start, "MAX_DIRECT_PAIRS", np.inf)
    assert_allclose(slopes, solve_linear(marker, design, diseased, DECILES).slopes, rtol=1e-12)
