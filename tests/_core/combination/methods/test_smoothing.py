import numpy as np
import pytest
from scipy import optimize

from rocformula._core.combination.methods.smoothing import SmoothedCriterion
from rocformula._core.combination.objective import Objective


@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_smoothed_criterion_large_coefficients_approaches_empirical(brute_force, criterion):
    class_sizes = np.array([6, 9, 5, 7])
    coefficients = np.array([1.0, 0.5, -0.2])
    class_codes = np.repeat(range(4), class_sizes)
    points = np.random.default_rng(0).normal(size=(27, 3)) + 0.4 * class_codes[:, None]
    class_scores = [points[class_codes == k] @ coefficients for k in range(4)]
    empirical = brute_force.compute_criterion(class_scores, criterion)
    expected = empirical ** (1 / 3) if criterion == "hum" else empirical
    expected += sum(
        brute_force.compute_criterion([class_scores[g], class_scores[h]], "pa")
        for g, h in [(0, 2), (0, 3), (1, 3)]
    )
    objective = Objective(class_codes, class_sizes, criterion, "fair")
    smoothed = SmoothedCriterion(points, objective, nonadjacent_weight=3)
    assert smoothed(1e6 * coefficients)[0] == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_smoothed_criterion_binned_class_matches_numeric_gradient(criterion):
    rng = np.random.default_rng(0)
    class_sizes = np.array([6, 150, 5, 7])
    class_codes = rng.permutation(np.repeat(range(4), class_sizes))
    points = rng.normal(size=(len(class_codes), 3)) + 0.4 * class_codes[:, None]
    objective = Objective(class_codes, class_sizes, criterion, "fair")
    smoothed = SmoothedCriterion(points, objective, nonadjacent_weight=0.5)
    coefficients = np.array([2.0, 1.0, -0.4])
    numeric = optimize.approx_fprime(coefficients, lambda w: smoothed(w)[0])
    np.testing.assert_allclose(smoothed(coefficients)[1], numeric, atol=1e-6)
