import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from rocformula._core.solver import solve_linear, solve_nonlinear
from rocformula._core.solver.gauss_newton import NonlinearModel
from rocformula._core.solver.loss import CheckLoss
from rocformula._core.solver.nonlinear import screen_starts
from rocformula.exceptions import SolverError

DECILES = np.arange(1, 10) / 10


def make_linear_mean(design):
    return lambda b: design @ b, lambda b: design


def make_exponential_mean(x):
    return (
        lambda b: b[0] * np.exp(b[1] * x),
        lambda b: np.column_stack([np.exp(b[1] * x), b[0] * x * np.exp(b[1] * x)]),
    )


def make_logarithmic_mean(x):
    return (
        lambda b: b[0] * np.log(x + b[1]),
        lambda b: np.column_stack([np.log(x + b[1]), b[0] / (x + b[1])]),
    )


def make_sinusoidal_mean(x):
    return (
        lambda b: b[0] * np.sin(b[1] * x),
        lambda b: np.column_stack([np.sin(b[1] * x), b[0] * x * np.cos(b[1] * x)]),
    )


def simulate_nonlinear_data(make_mean, true_params, n_rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 3, n_rows)
    diseased = rng.random(n_rows) < 0.5
    mean, _ = make_mean(x)
    return x, mean(true_params) + diseased + rng.standard_t(5, n_rows), diseased


def compute_profile_loss(marker, mean, diseased, weights=None, lower=None):
    """Return the loss at the given mean values, minimized over the intercepts."""
    design = np.empty((len(marker), 0))
    lower = None if lower is None else lower - mean
    return solve_linear(
        marker - mean, design, diseased, DECILES, weights=weights, lower=lower
    ).objective


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_mean", "true_params"),
    [(make_exponential_mean, [1, 0.9]), (make_logarithmic_mean, [3, 0.2])],
)
@pytest.mark.parametrize("option", ["default", "weights", "lower"])
@pytest.mark.parametrize("seed", range(3))
def test_solve_nonlinear_smooth_mean_is_not_improved_by_nelder_mead(
    make_mean, true_params, option, seed
):
    x, marker, diseased = simulate_nonlinear_data(make_mean, true_params, 80, seed)
    options = {
        "default": {},
        "weights": {"weights": np.random.default_rng(seed).exponential(size=80)},
        "lower": {"lower": np.quantile(marker, 0.15)},
    }[option]
    marker = np.maximum(marker, options.get("lower", -np.inf))
    mean, jacobian = make_mean(x)
    starts = np.array([[2, 0.5]])
    fit = solve_nonlinear(marker, mean, jacobian, starts, diseased, DECILES, **options)

    def compute_loss(params):
        return compute_profile_loss(marker, mean(params), diseased, **options)

    result = minimize(
        compute_loss,
        fit.slopes,
        method="Nelder-Mead",
        options={"maxfev": 60, "xatol": 0, "initial_simplex": fit.slopes + 1e-4 * np.eye(3, 2)},
    )
    assert_allclose(fit.objective, compute_loss(fit.slopes))
    assert result.fun >= fit.objective * (1 - 1e-9)


def test_solve_nonlinear_nonvertex_optimum_converges():
    # Each class has the loss (|1 - b| + |b^2 + 1|) / 2, which is smooth at its minimum, b = 1/2.
    marker = np.tile([0.0, 0, 0, 1, -1], 2)
    diseased = np.arange(10) >= 5
    linear_term = np.tile(np.eye(5)[3], 2)
    quadratic_term = np.tile(np.eye(5)[4], 2)
    fit = solve_nonlinear(
        marker,
        mean=lambda b: b * linear_term + b**2 * quadratic_term,
        jacobian=lambda b: (linear_term + 2 * b * quadratic_term)[:, None],
        starts=np.array([[3.0]]),
        class_codes=diseased,
        quantiles=np.array([0.5]),
    )
    assert_allclose(fit.slopes, [0.5], atol=1e-5)
    assert_allclose(fit.objective, 1.75, rtol=1e-10)


@pytest.mark.parametrize("n_rows", [100, 3000])
def test_solve_nonlinear_linear_mean_matches_linear_fit(simulate_data, scenario, n_rows):
    marker, design, diseased = simulate_data(scenario, n_rows)
    mean, jacobian = make_linear_mean(design)
    starts = np.random.default_rng(0).normal(size=(2, design.shape[1]))
    fit = solve_nonlinear(marker, mean, jacobian, starts, diseased, DECILES)
    # Decimals tie only up to rounding error, so equally good bases differ in the last bits.
    rtol = 1e-13 if scenario == "decimal" else 0
    assert_allclose(fit.slopes, solve_linear(marker, design, diseased, DECILES).slopes, rtol=rtol)


def test_solve_nonlinear_linear_mean_with_limits_matches_linear_fit(simulate_data):
    marker, design, diseased = simulate_data("continuous", 200)
    marker = np.maximum(marker, -1)
    mean, jacobian = make_linear_mean(design)
    fit = solve_nonlinear(marker, mean, jacobian, np.zeros((1, 4)), diseased, DECILES, lower=-1)
    assert_array_equal(fit.slopes, solve_linear(marker, design, diseased, DECILES, lower=-1).slopes)


@pytest.mark.parametrize("n_rows", [200, 5000])
def test_solve_nonlinear_multiple_starts_select_first_best(n_rows):
    x, marker, diseased = simulate_nonlinear_data(make_sinusoidal_mean, [3, 4], n_rows)
    mean, jacobian = make_sinusoidal_mean(x)
    starts = np.array([[1, 9], [1, 3.7], [-1, -4.2], [1, 12]])

    def restrict_mean(rows):
        return make_sinusoidal_mean(x[rows])

    fit = solve_nonlinear(marker, mean, jacobian, starts, diseased, DECILES)
    restricted_fit = solve_nonlinear(
        marker, mean, jacobian, starts, diseased, DECILES, restrict=restrict_mean
    )
    assert_allclose(fit.slopes, [3, 4], atol=0.3)
    assert_allclose(restricted_fit.slopes, fit.slopes, rtol=1e-9)


@pytest.mark.parametrize("starts", [[[0, 0.5]], [[1, 0]], [[1, 900], [1, 0.5]]])
def test_solve_nonlinear_singular_or_overflowing_start_converges(starts):
    x, marker, diseased = simulate_nonlinear_data(make_exponential_mean, [1, 0.9], 200)
    mean, jacobian = make_exponential_mean(x)
    expected = solve_nonlinear(marker, mean, jacobian, np.array([[1, 0.9]]), diseased, DECILES)
    fit = solve_nonlinear(marker, mean, jacobian, np.array(starts), diseased, DECILES)
    assert_allclose(fit.slopes, expected.slopes, rtol=1e-6)


def test_solve_nonlinear_noiseless_data_recovers_params():
    x, _, diseased = simulate_nonlinear_data(make_exponential_mean, [1, 0.9], 50)
    mean, jacobian = make_exponential_mean(x)
    marker = 2 * np.exp(0.7 * x) + diseased
    fit = solve_nonlinear(marker, mean, jacobian, np.array([[1, 0.9]]), diseased, DECILES)
    assert_allclose(fit.slopes, [2, 0.7], rtol=1e-12)


def test_solve_nonlinear_start_outside_domain_raises():
    x, marker, diseased = simulate_nonlinear_data(make_logarithmic_mean, [3, 0.2], 50)
    mean, jacobian = make_logarithmic_mean(x)
    with pytest.raises(SolverError, match="not finite at the start"):
        solve_nonlinear(marker, mean, jacobian, np.array([[1, -5]]), diseased, DECILES)


def test_solve_nonlinear_parameter_collinear_with_intercepts_raises():
    x, marker, diseased = simulate_nonlinear_data(make_exponential_mean, [1, 0.9], 50)
    mean, jacobian = make_linear_mean(np.column_stack([x, diseased]))
    with pytest.raises(SolverError, match="only shifts the mean of a class"):
        solve_nonlinear(marker, mean, jacobian, np.ones((1, 2)), diseased, DECILES)


def test_solve_nonlinear_diverging_parameter_raises():
    x, _, diseased = simulate_nonlinear_data(make_exponential_mean, [1, 0.9], 40)
    mean, jacobian = make_exponential_mean(x)
    with pytest.raises(SolverError, match="did not reach a local minimum"):
        solve_nonlinear(x + diseased, mean, jacobian, np.array([[1, 0.9]]), diseased, DECILES)


@pytest.mark.parametrize("seed", range(5))
def test_screen_starts_rounding_error_at_vertex_preserves_result(seed):
    x, marker, diseased = simulate_nonlinear_data(make_exponential_mean, [1, 0.9], 80, seed)
    mean, jacobian = make_exponential_mean(x)
    vertex = solve_nonlinear(marker, mean, jacobian, np.array([[1, 0.9]]), diseased, DECILES)
    shifted_marker = marker + 0.3 * x * (np.arange(80) % 2) * (np.abs(vertex.resid - 0.5) > 1.5)
    model = NonlinearModel(
        shifted_marker, mean, jacobian, CheckLoss(diseased, DECILES, weights=None)
    )
    perturbations = 1e-14 * np.random.default_rng(0).normal(size=(6, 1, 2))
    candidates = [screen_starts(model, starts)[0] for starts in vertex.slopes + perturbations]
    assert_allclose(candidates, [candidates[0]] * 6, rtol=1e-8)


@pytest.mark.parametrize("n_rows", [200, 4_000])
@pytest.mark.parametrize("is_censored", [False, True])
@pytest.mark.parametrize("is_nonlinear", [False, True])
def test_solvers_many_classes_return_local_minimum(
    compute_check_loss, simulate_unbalanced_classes, n_rows, is_censored, is_nonlinear
):
    rng = np.random.default_rng(1)
    quantiles = np.array([0.25, 0.5, 0.8])
    class_codes = simulate_unbalanced_classes(n_rows, 5)
    x = rng.uniform(0, 3, n_rows)

    def compute_mean(b):
        return b[0] * np.exp(b[1] * x) if is_nonlinear else b[0] * x + b[1] * x**2

    def compute_jacobian(b):
        return np.exp(b[1] * x)[:, None] * np.column_stack([np.ones(n_rows), b[0] * x])

    marker = compute_mean([1, 0.9]) + class_codes + rng.standard_t(5, n_rows)
    limits = {}
    if is_censored:
        limits = {"lower": np.quantile(marker, 0.15), "upper": np.quantile(marker, 0.95)}
        marker = marker.clip(limits["lower"], limits["upper"])
    if is_nonlinear:
        starts = np.array([[2, 0.5]])
        fit = solve_nonlinear(
            marker, compute_mean, compute_jacobian, starts, class_codes, quantiles, **limits
        )
    else:
        fit = solve_linear(marker, np.column_stack([x, x**2]), class_codes, quantiles, **limits)

    def compute_perturbed_loss(perturbation):
        mean = compute_mean(fit.slopes + perturbation[:2])
        intercepts = fit.intercepts + perturbation[2:].reshape(5, 3)
        return compute_check_loss(marker, mean, intercepts, class_codes, quantiles, **limits)

    assert_allclose(fit.objective, compute_perturbed_loss(np.zeros(17)), rtol=1e-12)
    perturbations = 1e-6 * np.vstack([np.eye(17), -np.eye(17), rng.normal(size=(30, 17))])
    assert min(map(compute_perturbed_loss, perturbations)) >= fit.objective * (1 - 1e-12)
    assert_allclose(fit.slopes, [1, 0.9], atol=20 / np.sqrt(n_rows))
