"""Marker combinations are robust to outliers, such as missing-value sentinels."""

import numpy as np
import pytest

import rocformula as rf
from rocformula._core.combination.fitting import METHODS


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sentinel", [99_999, 9_999_999, -1e15, 1e200])
def test_fit_one_sentinel_value_preserves_accuracy(hcv, build_hcv_panel, method, sentinel):
    clean = build_hcv_panel("ALB + CHE", hcv[1:]).fit(method)
    hcv.loc[hcv.index[0], ["ALB", "CHE"]] = sentinel
    result = build_hcv_panel("ALB + CHE", hcv).fit(method)
    assert result.validate(hcv[1:]).pa == pytest.approx(clean.pa, abs=0.03)
    assert result.predict().nunique() >= hcv.ALB.nunique()
    assert result.redundant == []


@pytest.mark.parametrize("columns", [["ALB"], ["ALB", "CHE", "AST"]])
@pytest.mark.parametrize("step", [100, 5])
def test_fit_many_sentinel_values_preserves_accuracy(hcv, build_hcv_panel, columns, step):
    outlier_rows = hcv.index[::step]
    clean_rows = hcv.drop(outlier_rows)
    hcv.loc[outlier_rows, columns] = 999_999_999
    result = build_hcv_panel("ALB + CHE + AST", hcv).fit()
    assert result.validate(clean_rows).pa > 0.75
    assert result.validate(n_repeats=1).pa > 0.65


def test_fit_binary_marker_with_sentinel_preserves_auc(compute_pairwise_auc):
    status = np.repeat([0, 1], 50)
    marker = np.r_[np.zeros(80), np.ones(19), 1e18]
    result = rf.MarkerCombination(status, marker).fit()
    assert result.pa == pytest.approx(compute_pairwise_auc(marker, status))
