import copy

import numpy as np
import pandas as pd
import pytest

import rocformula as rf


def get_summary_text(result):
    return " ".join(str(result.summary()).split())


def test_external_validation_training_rows_are_flagged(hcv, build_hcv_panel):
    hcv = hcv.dropna(subset="ALB")
    training = hcv[::2]
    result = build_hcv_panel("ALB + CHE + np.log(AST)", training).fit()
    shuffled = training.sample(frac=1, random_state=0).reset_index(drop=True)
    for rows in training, shuffled, shuffled[:25]:
        assert "Accuracy on training rows" in get_summary_text(result.validate(rows))
    mixed = copy.deepcopy(result.validate(hcv))
    assert "partly on training rows" in get_summary_text(mixed)
    assert f"{len(training)} of these {len(hcv)} rows are training rows" in get_summary_text(mixed)
    assert "external cohort" in get_summary_text(
        result.validate(hcv[1::2].set_axis(training.index))
    )
    result.remove_data()
    assert "Accuracy on training rows" in get_summary_text(result.validate(shuffled))
    assert "external cohort" in get_summary_text(result.validate(hcv[1::2]))


@pytest.mark.parametrize("seed", range(5))
def test_external_validation_discrete_markers_are_not_flagged(seed):
    rng, grade = np.random.default_rng(seed), np.repeat([0, 1, 2], 30)
    first, second = (
        pd.DataFrame({"grade": grade, **{n: rng.binomial(2, 0.3 + grade / 5) for n in "ab"}})
        for _ in range(2)
    )
    result = rf.MarkerCombination.from_formula("grade ~ a + b", first).fit()
    assert "external cohort" in get_summary_text(result.validate(second))
    assert "Accuracy on training rows" in get_summary_text(result.validate(first[::2]))
