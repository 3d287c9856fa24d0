"""The notes in the summary of `accuracy`."""

import copy
from itertools import combinations_with_replacement

import numpy as np
import pytest

import rocformula as rf


def get_summary_text(result):
    return " ".join(str(result.summary()).split())


def test_summary_hum_below_chance_suggests_order(hcv):
    stages = hcv.Category.cat.categories.tolist()
    assert 'direction="lower"; otherwise check order=' in get_summary_text(
        rf.accuracy(hcv.CHE, hcv.Category)
    )
    assert "order=" in get_summary_text(
        rf.accuracy(hcv.CHE, hcv.Category, [stages[k] for k in (1, 2, 0)])
    )
    assert "order=" not in get_summary_text(rf.accuracy(hcv.CHE, hcv.Category, stages[::-1]))


@pytest.mark.parametrize("seed", range(12))
def test_summary_note_reports_tied_cutoffs_iff_tied(seed):
    grade = np.repeat([0, 1, 2], 4)
    score = grade + np.random.default_rng(seed).integers(3, size=12)
    candidates = combinations_with_replacement([-1, *np.unique(score)], 2)
    correct_counts = [np.sum(np.searchsorted(cut, score) == grade) for cut in candidates]
    result = rf.accuracy(score, grade)
    result.remove_data()
    assert ("Other cut-offs" in get_summary_text(copy.deepcopy(result))) == (
        correct_counts.count(max(correct_counts)) > 1
    )
