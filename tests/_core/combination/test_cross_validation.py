"""The variance of cross-validated indices, against folds with stubbed fits."""

import numpy as np
import pytest

from rocformula._core.combination import refitter as refits
from rocformula._core.combination.combination import Combination, CombinationOptions
from rocformula._core.combination.cross_validation import FoldResults
from rocformula._core.design.folds import split_stratified_folds

from ..helpers import make_sample

N_FOLDS, CLASS_SIZE = 5, 100


def make_combination(angle):
    weights = np.array([np.cos(angle), np.sin(angle)])
    return Combination(np.zeros(2), np.ones(2), weights, None, np.arange(2), 0.0)


@pytest.mark.parametrize(
    ("squared_correlation", "factor"), [(1, 1), (0.96, 1.1), (0.9, 1.25), (0.8, 1.5), (0.1, 1.5)]
)
def test_fold_variance_unstable_refits_inflates_up_to_half(
    monkeypatch, squared_correlation, factor
):
    """`squared_correlation` is that between each fold's score and the full fit's score."""
    codes = np.repeat([0, 1], CLASS_SIZE)
    markers = np.random.default_rng(0).normal(size=(2 * CLASS_SIZE, 2)) + [0.8, 0] * codes[:, None]
    markers = np.linalg.qr(markers - markers.mean(axis=0))[0]
    monkeypatch.setattr(refits, "fit_combination", lambda *_: make_combination(0))
    options, full = (
        CombinationOptions("equal", "pa", "fair", False),
        make_combination(np.arccos(np.sqrt(squared_correlation))),
    )
    refitter = refits.Refitter(make_sample(markers, codes), options, full)
    splits = split_stratified_folds(refitter.sample, N_FOLDS, 1, 0)
    actual = FoldResults(refitter, refitter.predict_folds(splits, None)).components

    aucs, delong_variances = [], []
    for test_rows, _ in splits:
        low, high = (markers[test_rows][codes[test_rows] == k, 0] for k in (0, 1))
        is_ordered = high > low[:, None]
        aucs.append(is_ordered.mean())
        delong_variances.append(sum(is_ordered.mean(axis=k).var(ddof=1) for k in (0, 1)) / len(low))
    single_repeat_variance = max(np.mean(delong_variances), np.var(aucs, ddof=1)) / N_FOLDS
    assert actual.values[0] == pytest.approx(np.mean(aucs))
    assert actual.std_err[0] ** 2 == pytest.approx(factor * single_repeat_variance)
