"""Differences between covariate values and between markers."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

AT = {"X": [0.5, 1.5]}
MEASURES = [{}, {"fpr": [0.1, 0.3]}, {"fpr_range": (0, 0.3)}, {"tpr_range": (0.8, 1)}]


def fit_marker(data, marker="T", **options):
    return rf.CQR.from_formula(f"{marker} ~ X + X:D", data, **options).fit()


def compute_measure(results, at, options):
    return (results.roc if "fpr" in options else results.auc)(at, **options)


def assert_mirrored(first, second):
    assert_allclose(
        first[["estimate", "ci_lower", "ci_upper"]], -second[["estimate", "ci_upper", "ci_lower"]]
    )
    assert_allclose(first["pvalue"], second["pvalue"])


@pytest.fixture
def data(data):
    return data.assign(U=data["T"] + np.random.default_rng(1).normal(size=len(data)))


@pytest.mark.parametrize("options", MEASURES)
def test_contrast_equals_difference_and_is_antisymmetric(results, options):
    low, high = {"X": 0.5}, {"X": 1.5}
    table = results.contrast(high, low, **options)
    sides = [compute_measure(results, at, options)["estimate"] for at in (high, low)]
    assert_allclose(table["estimate"], sides[0] - sides[1])
    assert_mirrored(table, results.contrast(low, high, **options))


@pytest.mark.parametrize("options", MEASURES)
def test_contrast_pvalue_matches_interaction_test(simulate_data, options):
    results = fit_marker(simulate_data(600)).model.fit(curve="empirical")
    compute_contrast = partial(results.contrast, {"X": 1.5}, {"X": 0.5}, **options)
    assert_allclose(compute_contrast()["pvalue"], results.pvalues["X:D"])
    assert_allclose(compute_contrast(alpha=results.pvalues["X:D"])["ci_lower"], 0, atol=1e-9)


def test_contrast_without_interaction_is_zero(data):
    results = rf.CQR.from_formula("T ~ X", data).fit(curve="empirical")
    row = results.contrast({"X": 0.5}, {"X": 1.5}).squeeze()
    assert row["estimate"] == pytest.approx(0, abs=1e-12)
    assert row["pvalue"] == 1
    assert "no variation" in row["note"]


@pytest.mark.parametrize("options", MEASURES)
def test_compare_paired_and_unpaired_match_sides(data, options):
    first, second = fit_marker(data), fit_marker(data, "U")
    sides = [compute_measure(results, AT, options) for results in (first, second)]
    paired, unpaired = (rf.compare(first, second, AT, paired=p, **options) for p in (True, False))
    assert_allclose(paired[["first", "second"]].T, [side["estimate"] for side in sides])
    assert_allclose(unpaired["std_err"], np.hypot(*(side["std_err"] for side in sides)), rtol=0.1)
    assert (paired["std_err"] < unpaired["std_err"]).all()
    assert_mirrored(paired, rf.compare(second, first, AT, **options))


@pytest.mark.parametrize("index", [np.arange(120), np.arange(120) % 9])
def test_compare_missing_markers_uses_shared_subjects(data, index):
    data.loc[[0, 5], "T"] = data.loc[[5, 8, 9], "U"] = np.nan
    shared, data = data.dropna(), data.set_axis(index)
    table = rf.compare(fit_marker(data), fit_marker(data, "U"), AT)
    expected = rf.compare(fit_marker(shared), fit_marker(shared, "U"), AT)
    pd.testing.assert_frame_equal(table.drop(columns="note"), expected.drop(columns="note"))
    assert table["note"][0].startswith("paired on 116 subjects that the fits share")


def test_compare_shuffled_rows_pairs_by_index(data):
    shuffled = data.sample(frac=1, random_state=0)
    tables = [rf.compare(fit_marker(data), fit_marker(rows, "U"), AT) for rows in (data, shuffled)]
    pd.testing.assert_frame_equal(*tables)


def test_compare_different_subjects_raises(results, simulate_data, data):
    for other in (simulate_data(seed=1), data.set_axis(range(200, 320))):
        with pytest.raises(ValueError, match="paired=False"):
            rf.compare(results, fit_marker(other), AT)
    with pytest.raises(ValueError, match="same groups="):
        rf.compare(results, fit_marker(data, groups="id"), AT)


def test_compare_any_model_gives_finite_std_err(config, data):
    first = config.fit(data)
    second = fit_marker(data, "U", groups=config.options.get("groups"))
    table = rf.compare(first, second, AT)
    assert table["std_err"].between(0.01, 0.12).all()
    assert_allclose(table["second"], second.auc(AT)["estimate"])


def test_compare_separated_markers_has_positive_width(data):
    data[["T", "U"]] += 100 * data[["D"]].to_numpy()
    table = rf.compare(fit_marker(data), fit_marker(data, "U"), AT)
    assert (table["pvalue"] == 1).all()
    assert table["ci_upper"].between(0.01, 0.15).all()


def test_compare_partial_auc_uses_welch_df(data):
    subsample = pd.concat([data[data["D"] == 0].head(25), data[data["D"] == 1]])
    fits, cases = (fit_marker(subsample), fit_marker(subsample, "U")), subsample["D"].sum()
    full_area, partial_area = (
        rf.compare(*fits, AT, fpr_range=bounds) for bounds in (None, (0, 0.2))
    )
    assert_allclose(full_area["pvalue"], 2 * stats.norm.sf(full_area["statistic"].abs()))
    proportion = cases / (25 + cases)
    df = 1 / (proportion**2 / 8 + (1 - proportion) ** 2 / (2 * cases - 2))
    assert_allclose(partial_area["pvalue"], 2 * stats.t.sf(partial_area["statistic"].abs(), df))


def test_compare_non_result_raises(results):
    for sides in ((results, 0.8), (pd.Series([0.8]), results), (results.model, results)):
        with pytest.raises(TypeError, match="compare"):
            rf.compare(*sides)
