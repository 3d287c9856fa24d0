import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rocformula._core.solver import solve_linear, solve_replicates
from rocformula.exceptions import SolverError

DECILES = np.arange(1, 10) / 10
ASYMMETRIC_QUANTILES = np.array([0.25, 0.5, 0.8])


def make_quantiles(n_quantiles):
    return np.arange(1, n_quantiles + 1) / (n_quantiles + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "n_quantiles"), [(25, 99), (60, 1), (150, 4), (250, 9), (1200, 9)]
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_solve_simulated_data_matches_highs(
    simulate_data,
    minimize_with_highs,
    compute_check_loss,
    scenario,
    n_rows,
    n_quantiles,
    is_weighted,
):
    marker, design, diseased = simulate_data(scenario, n_rows, seed=n_rows)
    quantiles = make_quantiles(n_quantiles)
    weights = np.random.default_rng(1).exponential(size=n_rows) if is_weighted else None
    fit = solve_linear(marker, design, diseased, quantiles, weights=weights)
    expected = minimize_with_highs(marker, design, diseased, quantiles, weights)
    mean = design @ fit.slopes
    recomputed = compute_check_loss(
        marker, mean, fit.intercepts, diseased, quantiles, weights if is_weighted else 1
    )
    assert_allclose([fit.objective, recomputed], expected, rtol=1e-9, atol=1e-9)
    assert_array_equal(fit.resid, marker - mean)


@pytest.mark.parametrize(
    ("name", "columns", "case_label", "slopes", "objective"),
    [
        ("breast_coimbra", "Glucose Age Classification", 2, [0.12195122, 0.25735913], 5150.963078),
        ("diabetes_cairo", "marker age status", 1, [0.51851852, -0.59851852], 36091.110074),
        ("pima_tr", "glu age type", "Yes", [0.75, -0.25], 14889.375),
    ],
)
def test_solve_public_data_matches_reference(
    read_shared_csv, name, columns, case_label, slopes, objective
):
    data = read_shared_csv(f"{name}.csv")
    marker, age, labels = (data[column].to_numpy() for column in columns.split())
    diseased = labels == case_label
    fit = solve_linear(
        marker * 1.0, np.column_stack([age, age * diseased]) * 1.0, diseased, DECILES
    )
    assert_allclose(fit.slopes, slopes, atol=1e-8)
    assert_allclose(fit.objective, objective, atol=1e-6, rtol=0)


@pytest.mark.parametrize("n_rows", [30, 200, 5000])
def test_solve_row_order_units_start_and_sign_preserve_slopes(simulate_data, scenario, n_rows):
    marker, design, diseased = simulate_data(scenario, n_rows, seed=2)
    expected = solve_linear(marker, design, diseased, DECILES).slopes
    rng = np.random.default_rng(3)
    for marker_scale in (1e-9, -1, 1e9):
        rows = np.argsort(marker) if marker_scale < 0 else rng.permutation(n_rows)
        column_scales = 10.0 ** rng.integers(-9, 10, len(expected))
        start = rng.normal(size=len(expected)) * marker_scale / column_scales
        scaled_marker = marker_scale * marker[rows]
        scaled_design = design[rows] * column_scales
        fit = solve_linear(scaled_marker, scaled_design, diseased[rows], DECILES, start=start)
        assert_allclose(fit.slopes * column_scales / marker_scale, expected, rtol=1e-10)


@pytest.mark.parametrize("n_rows", [80, 3000])
def test_solve_integer_weights_match_repeated_rows(simulate_data, scenario, n_rows):
    marker, design, diseased = simulate_data(scenario, n_rows, seed=4)
    counts = np.random.default_rng(5).integers(4, size=n_rows) + (np.arange(n_rows) < 3)
    rows = np.arange(n_rows).repeat(counts)
    weighted = solve_linear(marker, design, diseased, DECILES, weights=counts * 1.0)
    repeated = solve_linear(marker[rows], design[rows], diseased[rows], DECILES)
    assert_allclose(weighted.slopes, repeated.slopes, rtol=1e-12)
    assert_allclose(weighted.intercepts, repeated.intercepts, atol=1e-10)


def test_solve_equal_weights_with_tied_optima_match_unweighted(simulate_data):
    marker, design, diseased = simulate_data("factor", 60_000)
    marker = marker + np.random.default_rng(0).normal(size=len(marker))
    quantiles = make_quantiles(1)
    unweighted = solve_linear(marker, design, diseased, quantiles)
    weighted = solve_linear(marker, design, diseased, quantiles, weights=np.full(len(marker), 0.1))
    assert_allclose(weighted.slopes, unweighted.slopes, rtol=1e-12)
    assert_allclose(weighted.intercepts, unweighted.intercepts, rtol=1e-12)


def test_solve_tied_optima_returns_midpoint():
    # The medians of the two levels are [1, 2] and [10, 16], so every slope in [8, 15] is optimal.
    marker = np.array([0.0, 1, 2, 3, 9, 10, 16, 30, 5, 6])
    design = np.array([[0.0, 0, 0, 0, 1, 1, 1, 1, 0, 0]]).T
    fit = solve_linear(marker, design, np.arange(10) >= 8, make_quantiles(1))
    assert_array_equal(fit.slopes, [11.5])
    assert_array_equal(fit.intercepts, [[1.5], [5.5]])


def test_solve_empty_design_returns_sample_quantiles(simulate_data):
    marker, design, diseased = simulate_data("continuous", 100)
    quantiles = make_quantiles(3)
    fit = solve_linear(marker, design[:, :0], diseased, quantiles)
    for intercepts, in_class in zip(fit.intercepts, [~diseased, diseased]):
        expected = np.quantile(marker[in_class], quantiles, method="averaged_inverted_cdf")
        assert_allclose(intercepts, expected)


@pytest.mark.parametrize("n_rows", [300, 50_000])
@pytest.mark.parametrize("marker_scale", [1, 0.1])
def test_solve_coarse_marker_returns_exactly_zero_slopes(n_rows, marker_scale):
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, n_rows)
    diseased = rng.random(n_rows) < 0.5
    marker = marker_scale * 50 * np.round(rng.normal(90 + 20 * diseased + 0.05 * age, 25) / 50)
    fit = solve_linear(marker, np.column_stack([age, age * diseased]), diseased, DECILES)
    assert_array_equal(fit.slopes, 0)


def test_solve_rational_vertex_is_correctly_rounded():
    rng = np.random.default_rng(0)
    design = rng.integers(-20, 20, (500, 3)) * 21.0
    marker = np.round(design @ [1 / 3, -2 / 7, 0]) + rng.integers(-1, 2, 500)
    fit = solve_linear(marker, design, rng.random(500) < 0.5, DECILES)
    assert_array_equal(fit.slopes, [1 / 3, -2 / 7, 0])


@pytest.mark.parametrize("n_rows", [200, 5000])
def test_solve_large_offsets_preserve_slopes(simulate_data, n_rows):
    marker, design, diseased = simulate_data("rounded", n_rows)
    expected = solve_linear(marker, design, diseased, DECILES).slopes
    assert_array_equal(solve_linear(marker + 1e9, design, diseased, DECILES).slopes, expected)
    assert_array_equal(solve_linear(marker, design + 1e9, diseased, DECILES).slopes, expected)


@pytest.mark.parametrize("n_rows", [200, 5000])
def test_solve_larger_outliers_preserve_slopes(simulate_data, n_rows):
    marker, design, diseased = simulate_data("continuous", n_rows)
    signs = np.resize([1, -1, *[0] * 48], n_rows)
    expected = solve_linear(marker + 1e3 * signs, design, diseased, DECILES).slopes
    fit = solve_linear(marker + 1e12 * signs, design, diseased, DECILES)
    assert_allclose(fit.slopes, expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("n_rows", "n_slopes", "n_cases"), [(6, 2, 3), (40, 3, 1), (1000, 2, 4), (260, 120, 130)]
)
def test_solve_small_class_or_wide_design_matches_highs(
    minimize_with_highs, n_rows, n_slopes, n_cases
):
    rng = np.random.default_rng(n_rows)
    marker = rng.normal(size=n_rows)
    design = rng.normal(size=(n_rows, n_slopes))
    diseased = np.arange(n_rows) < n_cases
    quantiles = make_quantiles(9 if n_slopes < 9 else 2)
    expected = minimize_with_highs(marker, design, diseased, quantiles)
    assert_allclose(
        solve_linear(marker, design, diseased, quantiles).objective, expected, rtol=1e-9
    )


def test_solve_ill_conditioned_design_matches_highs(minimize_with_highs):
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2020, 200)
    marker = rng.normal(size=200)
    diseased = rng.random(200) < 0.5
    design = year[:, None] ** [1.0, 2, 3]
    centered_design = (year - 2005)[:, None] ** [1.0, 2, 3]
    expected = minimize_with_highs(marker, centered_design, diseased, DECILES)
    assert_allclose(solve_linear(marker, design, diseased, DECILES).objective, expected, rtol=1e-9)


def test_solve_read_only_inputs_return_same_slopes(simulate_data):
    marker, design, diseased = simulate_data("rounded", 2000)
    quantiles = DECILES.copy()
    weights = np.ones(2000)
    expected = solve_linear(marker, design, diseased, quantiles).slopes
    for array in marker, design, diseased, quantiles, weights:
        array.setflags(write=False)
    assert_array_equal(
        solve_linear(marker, design, diseased, quantiles, weights=weights).slopes, expected
    )


@pytest.mark.parametrize("coefficients", [[0, 0, 0, 0, 0.3], [0.1, 0.7, 0, 0, 0], [0, 0, 0, 0, 0]])
def test_solve_rank_deficient_design_raises(simulate_data, coefficients):
    marker, design, diseased = simulate_data("continuous", 100)
    dependent_column = np.column_stack([design, diseased]) @ coefficients
    with pytest.raises(SolverError, match="rank-deficient"):
        solve_linear(marker, np.column_stack([design, dependent_column]), diseased, DECILES)


def test_solve_zero_weight_class_raises(simulate_data):
    marker, design, diseased = simulate_data("continuous", 100)
    with pytest.raises(SolverError, match="positive weight"):
        solve_linear(marker, design, diseased, DECILES, weights=diseased * 1.0)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(90, 3), (2_000, 7)])
def test_solve_and_replicates_many_classes_reach_minimum(
    scenario, simulate_data, simulate_unbalanced_classes, minimize_with_highs, n_rows, n_classes
):
    marker, design, _ = simulate_data(scenario, n_rows)
    class_codes = simulate_unbalanced_classes(n_rows, n_classes)
    marker = marker + class_codes
    quantiles = ASYMMETRIC_QUANTILES
    weights = np.random.default_rng(0).integers(1, 3, (2, n_rows)) * 1.0
    fits = [solve_linear(marker, design, class_codes, quantiles, weights=row) for row in weights]
    assert fits[0].intercepts.shape == (n_classes, 3)
    min_loss = minimize_with_highs(marker, design, class_codes, quantiles, weights[0])
    assert fits[0].objective == pytest.approx(min_loss, rel=1e-9, abs=1e-8)
    slopes = solve_replicates(marker, design, class_codes, quantiles, weights, fits[0].slopes)
    assert_allclose(slopes, [fit.slopes for fit in fits], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "n_replicates"), [(30, 40), (300, 50), (2000, 4)])
def test_solve_replicates_poisson_weights_match_solve(
    simulate_data, scenario, n_rows, n_replicates
):
    marker, design, diseased = simulate_data(scenario, n_rows)

    def solve_or_return_nan(weights):
        try:
            return solve_linear(marker, design, diseased, DECILES, weights=weights).slopes
        except SolverError:
            return np.full(design.shape[1], np.nan)

    weights = np.random.default_rng(0).poisson(size=(n_replicates, n_rows)) * 1.0
    start = solve_linear(marker, design, diseased, DECILES).slopes
    slopes = solve_replicates(marker, design, diseased, DECILES, weights, start)
    assert_allclose(slopes, [solve_or_return_nan(row) for row in weights], rtol=1e-12)


def test_solve_replicates_zero_weight_level_or_class_returns_nan(simulate_data):
    marker, design, diseased = simulate_data("rare", 100)
    weights = np.ones((3, 100))
    weights[1, 0] = 0
    weights[2, diseased] = 0
    slopes = solve_replicates(marker, design, diseased, DECILES, weights, np.zeros(6))
    assert_array_equal(np.isnan(slopes).sum(axis=1), [0, 6, 6])


def test_solve_replicates_zero_weight_last_class_returns_nan(
    simulate_data, simulate_unbalanced_classes
):
    marker, design, _ = simulate_data("continuous", 90)
    class_codes = simulate_unbalanced_classes(90, 4)
    weights = np.array([np.ones(90), class_codes < 3])
    slopes = solve_replicates(
        marker, design, class_codes, ASYMMETRIC_QUANTILES, weights, np.zeros(4)
    )
    assert np.isnan(slopes).sum(axis=1).tolist() == [0, 4]


def test_solve_replicates_empty_design_returns_no_slopes(simulate_data):
    marker, design, diseased = simulate_data("continuous", 50)
    weights = np.ones((3, 50))
    slopes = solve_replicates(marker, design[:, :0], diseased, DECILES, weights, np.empty(0))
    assert slopes.shape == (3, 0)
