from itertools import combinations
from math import factorial

import numpy as np
import pytest

from rocformula._core.rank_kernel.indices import compute_empirical_indices
from rocformula._core.rank_kernel.ranking import Ranking

TIES = ["fair", "strict"]


@pytest.mark.parametrize("ties", TIES)
def test_empirical_indices_small_samples_match_brute_force(brute_force, make_small_sample, ties):
    for seed in range(60):
        scores, class_codes, class_sizes, class_scores = make_small_sample(seed, max_classes=5)
        indices = compute_empirical_indices(Ranking(scores, class_codes, class_sizes, ties))
        credits = brute_force.compute_credits(class_scores, ties)
        assert indices.hum == pytest.approx(credits.mean(), abs=1e-14)
        for k, size in enumerate(class_sizes):
            placements = np.moveaxis(credits, k, 0).reshape(size, -1).mean(axis=1)
            np.testing.assert_allclose(
                size * indices.hum_effects[k], placements - indices.hum, atol=1e-14
            )
        for low, high in combinations(range(len(class_sizes)), 2):
            pair_credits = brute_force.compute_credits(
                [class_scores[low], class_scores[high]], ties
            )
            assert indices.auc_table[low, high] == pytest.approx(pair_credits.mean())
            delong_variance = pair_credits.mean(axis=0).var(ddof=1) / class_sizes[high]
            assert indices.auc_variances[low, high] == pytest.approx(delong_variance)


@pytest.mark.parametrize("n_classes", [2, 8, 9, 30])
def test_ranking_scores_within_rounding_noise_are_tied(n_classes):
    class_codes = np.repeat(np.arange(n_classes), 70)
    for level in 0.3, -0.3, 1e9, 0.0:
        spacing = np.spacing(level) if level else 0.0
        scores = level + spacing * np.resize(np.arange(70), len(class_codes))
        ranking = Ranking(scores, class_codes, np.bincount(class_codes), "fair")
        hum = compute_empirical_indices(ranking).hum
        assert hum * factorial(n_classes) == pytest.approx(1)


def test_hum_million_rows_does_not_overflow():
    class_codes = np.arange(10**6) % 10
    scores = np.random.default_rng(0).random(10**6) + class_codes
    ranking = Ranking(scores, class_codes, np.bincount(class_codes), "fair")
    assert compute_empirical_indices(ranking).hum == 1
