"""The exact test against chance in small samples."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rocformula as rf


@pytest.mark.parametrize(("n_controls", "n_cases"), [(3, 3), (2, 9), (7, 4)])
def test_small_sample_pvalue_matches_enumeration(n_controls, n_cases):
    status = np.repeat([0, 1], [n_controls, n_cases])
    values = np.random.default_rng(0).normal(size=(len(status), 6)) + 1.5 * status[:, None]
    frame = pd.DataFrame(np.hstack([values, values.round()])).add_prefix("m")
    table = rf.screen(frame, status)
    for name, marker in frame.items():
        ranks = stats.rankdata(marker) - (len(status) + 1) / 2
        sums = np.abs([sum(subset) for subset in combinations(ranks, n_cases)])
        expected = np.mean(sums >= abs(ranks @ status))
        assert table.loc[name, "pvalue"] == pytest.approx(expected)
        assert rf.accuracy(marker, status).pvalue == pytest.approx(expected)
