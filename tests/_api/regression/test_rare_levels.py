"""A factor level with few subjects gets a small-sample test, or NaN."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

MODELS = [rf.CQR, rf.LocationScale, rf.TransformationModel]


def add_site_column(binary_data, rows, rare="C"):
    site = np.resize(["A", "B"], len(binary_data))
    site[rows] = rare
    return binary_data.assign(site=site)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("size", [1, 2, 4])
def test_level_under_five_subjects_has_nan_test(binary_data, model, size):
    results = model.from_formula("y ~ x + site", add_site_column(binary_data, range(size))).fit()
    summary, stripped = str(results.summary()), copy.deepcopy(results)
    stripped.remove_data()
    for candidate in (results, copy.deepcopy(stripped)):
        for values in (candidate.pvalues, candidate.bse, candidate.conf_int()[0]):
            assert values.index[values.isna()].tolist() == ["site[T.C]"]
        assert np.isnan(candidate.t_test("site[T.C] = site[T.B]").pvalue)
        assert candidate.wald_test_terms().table["pvalue"].isna().to_dict() == {
            "site": True,
            "x": False,
        }
    assert "No test is given for 'site[T.C]'" in summary
    assert "nan" not in summary


def test_bootstrap_many_failed_refits_warns(binary_data):
    model = rf.CQR.from_formula("y ~ site", add_site_column(binary_data, [0]))
    with pytest.warns(RuntimeWarning, match="of 40 resamples"):
        results = model.fit(cov_type="bootstrap", n_boot=40)
    assert results.pvalues[:2].isna().tolist() == [False, True]


@pytest.mark.parametrize("size", [5, 8])
def test_small_level_uses_welch_df(binary_data, size):
    data = binary_data.assign(treated=np.arange(200) < size)
    results = rf.LocationScale.from_formula("y ~ treated", data).fit()
    welch_df = (1 / size + 1 / (100 - size)) ** 2 * size**2 * (size - 1)
    assert_allclose(results.pvalues.iloc[0], 2 * stats.t.sf(abs(results.tvalues.iloc[0]), welch_df))
    assert_allclose(results.f_test(np.eye(3)[0]).pvalue, results.pvalues.iloc[0])


def test_rare_reference_level_gives_nan_tests(binary_data, fit_cqr):
    results = fit_cqr("y ~ x + site", add_site_column(binary_data, [0, 1], rare="@"))
    assert results.pvalues.dropna().index.tolist() == ["x"]
    assert "nan" not in str(results.summary())


def test_rare_dummy_in_array_has_nan_test(binary_data):
    exog = np.column_stack([binary_data["x"], np.arange(200) < 2])
    assert rf.CQR(binary_data["y"], exog, binary_data["D"]).fit().pvalues[:2].isna().tolist() == [
        False,
        True,
    ]


def test_level_with_two_clusters_has_nan_test(binary_data, fit_cqr):
    data = add_site_column(binary_data, range(20)).assign(id=np.arange(200) // 10)
    assert fit_cqr("y ~ site", data, groups="id").pvalues[:2].isna().tolist() == [False, True]


def test_level_rare_among_cases_has_nan_interaction_test(binary_data):
    data = add_site_column(binary_data, [*range(30), 198, 199])
    results = rf.CQR.from_formula("y ~ site * D", data).fit(curve="empirical")
    assert results.pvalues.index[results.pvalues.isna()].tolist() == ["site[T.C]:D"]
    table = results.contrast({"site": ["B", "C"]}, versus={"site": "A"})
    assert table["pvalue"].isna().tolist() == [False, True]
    assert "too few subjects" in table["note"][1]
    assert "accuracy" not in results.tests().index


@pytest.mark.parametrize("numeric", [False, True])
def test_rare_level_interval_is_nan_unless_robust(binary_data, numeric):
    rare = np.isin(np.arange(200), [*range(30), 197, 198, 199])
    data = binary_data.assign(site=rare * 1.0 if numeric else np.where(rare, "B", "A"))
    at, cqr = {"site": [0, 1] if numeric else ["A", "B"]}, rf.CQR.from_formula("y ~ site * D", data)
    robust = cqr.fit(curve="empirical")
    assert robust.auc(at).notna().all(axis=None)
    for results in (
        cqr.fit(curve="empirical", cov_type="bootstrap", n_boot=20),
        rf.TransformationModel.from_formula("y ~ site * D", data).fit(),
    ):
        cutoffs, difference = results.threshold(at, sensitivity=0.8), robust.compare(results, at)
        for table in (results.auc(at), results.roc(at, 0.2), cutoffs, difference):
            assert table["estimate"].notna().all()
            assert table["ci_lower"].isna().tolist() == [False, True]
            assert "too few subjects" in table["note"][1]
        assert "nan" not in str(results.summary())
        results.plot_auc("site"), results.plot_roc(at)


def test_slope_within_small_sets_keeps_test(binary_data):
    data = binary_data.assign(pair=np.arange(200) % 50)
    results = rf.LocationScale.from_formula("y ~ x + C(pair)", data).fit()
    assert results.pvalues["x"] < 1e-6
