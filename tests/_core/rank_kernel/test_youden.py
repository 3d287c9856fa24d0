from itertools import combinations_with_replacement

import numpy as np
import pytest

from rocformula._core.rank_kernel.ranking import Ranking
from rocformula._core.rank_kernel.youden import classify_scores, find_youden_cutoffs


def test_youden_cutoffs_small_samples_attain_maximum(make_small_sample):
    for seed in range(30):
        scores, class_codes, class_sizes, _ = make_small_sample(seed)
        cutoffs = find_youden_cutoffs(Ranking(scores, class_codes, class_sizes, "fair"))
        thresholds = [-np.inf, *np.unique(scores)]
        candidates = [cutoffs, *combinations_with_replacement(thresholds, len(class_sizes) - 1)]
        totals = [
            (classify_scores(scores, candidate) == class_codes) @ (1 / class_sizes[class_codes])
            for candidate in candidates
        ]
        assert totals[0] == pytest.approx(max(totals))
        assert list(cutoffs) == sorted(cutoffs)
