from collections import Counter
from itertools import permutations
from math import factorial, prod

import numpy as np
import pytest

from rocformula._core.rank_kernel.distinct_tuples import compute_distinct_hum
from rocformula._core.ranks import find_tie_starts


@pytest.mark.parametrize("fair", [True, False])
@pytest.mark.parametrize("size", [2, 3, 4, 5])
def test_distinct_hum_matches_enumeration(size, fair):
    rng = np.random.default_rng(size)
    scores, weights = np.array([0.0, 1, 1, 1, 1, 2, 3, 3]), rng.normal(1, 1, (size, 8))
    total = in_order = 0
    for rows in map(list, permutations(range(8), size)):
        total += (weight := weights[range(size), rows].prod())
        if (np.diff(scores[rows]) >= (0 if fair else 1)).all():
            in_order += weight / prod(map(factorial, Counter(scores[rows]).values()))
    assert compute_distinct_hum(weights, find_tie_starts(scores), fair) == pytest.approx(
        in_order / total
    )
