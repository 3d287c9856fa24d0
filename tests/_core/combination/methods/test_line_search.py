from itertools import pairwise

import numpy as np
import pytest

from rocformula._core.combination.methods import line_search
from rocformula._core.combination.methods.line_search import find_best_direction
from rocformula._core.combination.objective import Objective


def make_problem(seed, criterion, is_rounded=False, ties="fair", class_sizes=None):
    rng = np.random.default_rng(seed)
    if class_sizes is None:
        class_sizes = rng.integers(2, 13, rng.integers(2, 5))
    class_codes = np.repeat(np.arange(len(class_sizes)), class_sizes)
    axes = rng.normal(size=(2, len(class_codes))) + rng.uniform(-0.6, 0.6, (2, 1)) * class_codes
    objective = Objective(class_codes, np.array(class_sizes), criterion, ties)
    return axes.round() if is_rounded else axes, objective


def maximize_by_enumeration(axes, objective):
    dx, dy = (axes[:, :, None] - axes[:, None]).reshape(2, -1)
    swaps = np.unique(np.arctan2(dx, -dy))
    angles = np.r_[swaps, (swaps[1:] + swaps[:-1]) / 2, np.pi + (swaps[0] + swaps[-1]) / 2]
    return objective(np.column_stack([np.cos(angles), np.sin(angles)]) @ axes, 1e-13).max()


def maximize_by_line_search(axes, objective):
    return objective(find_best_direction(axes, objective, 1e-14) @ axes, 1e-13)[0]


@pytest.mark.parametrize("pairs_per_sweep", [10**6, 40])
@pytest.mark.parametrize("is_rounded", [False, True])
@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_line_search_small_samples_matches_enumeration(
    monkeypatch, criterion, is_rounded, pairs_per_sweep
):
    monkeypatch.setattr(line_search, "MAX_PAIRS_PER_SWEEP", pairs_per_sweep)
    monkeypatch.setattr(line_search, "MAX_UNPRUNED_CELLS", 0)
    for seed in range(16):
        ties = "strict" if seed % 4 == 0 else "fair"
        axes, objective = make_problem(seed, criterion, is_rounded, ties)
        expected = maximize_by_enumeration(axes, objective)
        assert maximize_by_line_search(axes, objective) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_line_search_above_exact_limit_approximates_maximum(monkeypatch, criterion):
    axes, objective = make_problem(1, criterion, class_sizes=[500, 400, 300])
    exact = maximize_by_line_search(axes, objective)
    monkeypatch.setattr(line_search, "MAX_EXACT_PAIRS", 0)
    assert exact - 1e-4 < maximize_by_line_search(axes, objective) <= exact + 1e-12


def test_line_search_separated_classes_returns_interval_midpoint():
    axes = np.array([[0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.0, 1.0]])
    objective = Objective(np.array([0, 0, 1, 1]), np.array([2, 2]), "pa", "fair")
    np.testing.assert_allclose(find_best_direction(axes, objective, 1e-14), [0.5**0.5] * 2)


@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_branch_and_bound_discrete_and_heavy_tailed_matches_sweep(monkeypatch, criterion):
    (first, second), objective = make_problem(2, criterion, class_sizes=[250, 200, 250])
    heavy_tailed = np.exp(3 * second)
    axes = np.array([first.round(), heavy_tailed / heavy_tailed.std()])
    actual = maximize_by_line_search(axes, objective)
    monkeypatch.setattr(line_search, "MAX_PAIRS_PER_SWEEP", 10**6)
    assert actual == pytest.approx(maximize_by_line_search(axes, objective), abs=1e-12)


@pytest.mark.parametrize("ties", ["fair", "strict"])
def test_hum_small_samples_bounded_by_auc_product(brute_force, make_small_sample, ties):
    for seed in range(60):
        class_scores = make_small_sample(seed).class_scores
        aucs = [brute_force.compute_criterion(pair, "pa", ties) for pair in pairwise(class_scores)]
        assert brute_force.compute_criterion(class_scores, "hum", ties) <= np.prod(aucs) + 1e-12
