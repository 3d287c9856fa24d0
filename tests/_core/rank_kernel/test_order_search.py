from itertools import permutations

import numpy as np
import pytest

from rocformula._core.combination.objective import Objective
from rocformula._core.rank_kernel.order_search import find_best_order
from rocformula._core.rank_kernel.ranking import Ranking

TIES = ["fair", "strict"]


@pytest.mark.parametrize("ties", TIES)
@pytest.mark.parametrize("criterion", ["pa", "pm", "hum"])
def test_find_best_order_small_samples_attains_maximum(
    brute_force, make_small_sample, criterion, ties
):
    for seed in range(25):
        scores, class_codes, class_sizes, class_scores = make_small_sample(seed)
        order = find_best_order(Ranking(scores, class_codes, class_sizes, ties), criterion)
        expected = max(
            brute_force.compute_criterion(other, criterion, ties)
            for other in permutations(class_scores)
        )
        actual = brute_force.compute_criterion([class_scores[k] for k in order], criterion, ties)
        assert actual == pytest.approx(expected)


def test_find_best_order_six_classes_maximizes_hum():
    class_codes = np.repeat(np.arange(6), 12)
    scores = np.random.default_rng(3).normal(size=72).round(1)
    hums = {
        order: Objective.from_classes(class_codes, np.array(order), "hum", "fair")(scores, 0)[0]
        for order in permutations(range(6))
    }
    best_order = find_best_order(
        Ranking(scores, class_codes, np.bincount(class_codes), "fair"), "hum"
    )
    assert tuple(best_order) == max(hums, key=hums.get)
