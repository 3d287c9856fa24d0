from itertools import groupby, pairwise, product
from math import factorial, prod
from typing import NamedTuple

import numpy as np
import pytest


class BruteForce:
    """The accuracy indices computed from their definitions, by enumerating tuples of subjects."""

    @staticmethod
    def compute_credits(class_scores, ties="fair"):
        def compute_credit(chain):
            if any(low > high for low, high in pairwise(chain)):
                return 0
            credit = 1 / prod(factorial(len(list(run))) for _, run in groupby(chain))
            return credit if ties == "fair" or credit == 1 else 0

        credits = [compute_credit(chain) for chain in product(*class_scores)]
        return np.reshape(credits, [len(scores) for scores in class_scores])

    def compute_criterion(self, class_scores, criterion, ties="fair"):
        if criterion == "hum":
            return self.compute_credits(class_scores, ties).mean()
        aucs = [self.compute_credits(pair, ties).mean() for pair in pairwise(class_scores)]
        return np.mean(aucs) if criterion == "pa" else min(aucs)


class SmallSample(NamedTuple):
    scores: np.ndarray
    class_codes: np.ndarray
    class_sizes: np.ndarray
    class_scores: list[np.ndarray]


@pytest.fixture(scope="session")
def brute_force():
    return BruteForce()


@pytest.fixture
def make_small_sample():
    """A factory of small shuffled samples, whose scores range from all tied to mostly distinct."""

    def make_sample(seed, max_classes=4):
        rng = np.random.default_rng(seed)
        class_sizes = rng.integers(2, 5, rng.integers(2, max_classes + 1))
        class_codes = rng.permutation(np.repeat(np.arange(len(class_sizes)), class_sizes))
        scores = rng.integers(-1, rng.choice([0, 2, 4, 60]), len(class_codes)).astype(float)
        class_scores = [np.sort(scores[class_codes == k]) for k in range(len(class_sizes))]
        return SmallSample(scores, class_codes, class_sizes, class_scores)

    return make_sample
