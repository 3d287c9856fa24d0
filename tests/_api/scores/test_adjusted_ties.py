"""Covariate adjustment never ranks tied subjects by their covariates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

MARKERS = {
    "binary noise": lambda x, d, e: 1 * (e > 1.28),
    "floored noise": lambda x, d, e: np.maximum(e, 0.84),
    "graded noise": lambda x, d, e: np.digitize(e, [0, 1]),
    "binary, by covariate only": lambda x, d, e: 1 * (x + e > 1),
    "binary": lambda x, d, e: 1 * (x + d + e > 1),
    "floored": lambda x, d, e: np.maximum(np.exp(0.7 * x + d + e), 1.5),
    "skewed": lambda x, d, e: x + d + np.exp(e),
}


def simulate_markers(marker, n=200, seed=0, n_markers=1):
    rng, status = np.random.default_rng(seed), np.repeat([0, 1], n)
    x = status + rng.normal(size=2 * n)
    columns = {f"y{j}": marker(x, status, rng.normal(size=2 * n)) for j in range(n_markers)}
    return pd.DataFrame(columns | {"x": x, "D": status})


def compute_true_auc(marker):
    x, control_noise, case_noise = np.random.default_rng(1).normal(size=(3, 200_000))
    difference = marker(x + 1, 1, case_noise) - marker(x + 1, 0, control_noise)
    return (1 + np.sign(difference).mean()) / 2


@pytest.mark.parametrize("marker", MARKERS.values(), ids=MARKERS)
def test_accuracy_matches_truth_regression_and_screen(marker):
    data = simulate_markers(marker, 1500)
    actual = rf.accuracy("y0", "D", data=data, adjust="~ x").auc().squeeze()
    regression = rf.CQR.from_formula("y0 ~ x", data).fit().adjusted_auc().squeeze()
    screened = rf.screen(data, "D", ["y0"], adjust="~ x").squeeze()
    assert abs(actual["estimate"] - compute_true_auc(marker)) < 3 * actual["std_err"] < 0.05
    assert abs(actual["estimate"] - regression["estimate"]) < actual["std_err"] / 2
    assert actual["std_err"] == pytest.approx(regression["std_err"], rel=0.2)
    assert screened["estimate"] == pytest.approx(actual["estimate"], abs=1e-4)


@pytest.mark.parametrize("name", list(MARKERS)[:4])
def test_screen_null_markers_keep_level(name):
    table = rf.screen(simulate_markers(MARKERS[name], n_markers=300), "D", adjust="~ x")
    assert 0.01 < ((table["ci_lower"] > 0.5) | (table["ci_upper"] < 0.5)).mean() < 0.09
    assert 0.01 < (table["pvalue"] < 0.05).mean() < 0.09


def test_accuracy_row_order_and_bootstrap_agree():
    data = simulate_markers(MARKERS["binary"])
    expected = rf.accuracy("y0", "D", data=data, adjust="~ x").auc()
    assert_allclose(
        rf.accuracy("y0", "D", data=data[::-1], adjust="~ x").auc().iloc[:, :4],
        expected.iloc[:, :4],
    )
    resampled = rf.accuracy("y0", "D", data=data, adjust="~ x", cov_type="bootstrap", n_boot=80)
    assert_allclose(resampled.auc()["std_err"], expected["std_err"], rtol=0.25)


def test_screen_constant_marker_is_not_tested():
    data = simulate_markers(lambda x, d, e: 3 + 0 * e)
    assert rf.screen(data, "D", adjust="~ x")["pvalue"].isna().all()


@pytest.mark.parametrize("name", ["binary noise", "binary, by covariate only"])
def test_panel_of_null_markers_validates_at_chance(name):
    samples = (simulate_markers(MARKERS[name], seed=seed, n_markers=4) for seed in range(8))
    models = (
        rf.MarkerCombination.from_formula("D ~ y0 + y1 + y2 + y3", data, adjust="~ x")
        for data in samples
    )
    aucs = [model.fit("normal").validate(n_repeats=1).auc()["estimate"].item() for model in models]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.04)
