"""Clusters, sampling weights and covariates in `accuracy`."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf


@pytest.fixture
def visits(simulate_panel):
    frame, rng = simulate_panel((45, 40, 35), [0.9, 0.5]), np.random.default_rng(1)
    frame = frame.assign(id=rng.permutation(120) // 3, w=rng.integers(2, 5, 120))
    frame["age"] = rng.normal(size=120) + 0.5 * frame["grade"]
    frame["a"] += rng.normal(size=40)[frame["id"]]
    return frame


def fit_accuracy(frame, marker="a", **options):
    return rf.accuracy(marker, "grade", data=frame, **options)


def compute_jackknife_std_err(statistic, frame, units):
    values = [statistic(frame[units != unit]) for unit in np.unique(units)]
    return np.sqrt(np.var(values, axis=0) * (len(values) - 1))


@pytest.mark.parametrize("options", [{}, {"ties": "strict"}, {"order": "search"}], ids=str)
def test_integer_weights_match_repeated_rows(visits, options):
    frame = visits.round()
    weighted = fit_accuracy(frame.assign(w=frame["w"] / 7), weights="w", **options)
    repeated = fit_accuracy(frame, freq_weights="w", **options)
    assert weighted.order == repeated.order
    assert_allclose(weighted.conf_int()["estimate"], repeated.conf_int()["estimate"])
    assert_allclose(weighted.pairwise_aucs()["estimate"], repeated.pairwise_aucs()["estimate"])
    assert_allclose(weighted.cutoffs, repeated.cutoffs)
    assert_allclose(7 * weighted.classification_table(), repeated.classification_table())
    pd.testing.assert_frame_equal(weighted.roc_curves(), repeated.roc_curves())


@pytest.mark.parametrize("method", ["empirical", "normal"])
def test_equal_weights_or_singleton_clusters_match_default(visits, method):
    frame = visits.round(1)
    expected = fit_accuracy(frame, method=method)
    for design in {"weights": np.full(120, 3.0)}, {"groups": np.arange(120)}:
        result = fit_accuracy(frame, method=method, **design)
        assert_allclose(result.conf_int(), expected.conf_int())
        assert_allclose(result.pairwise_aucs(), expected.pairwise_aucs())
        assert result.pvalue == pytest.approx(expected.pvalue, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["empirical", "normal"])
def test_bse_weighted_clusters_matches_jackknife(visits, method):
    def compute_estimates(frame):
        a, b = (fit_accuracy(frame, marker, weights="w", method=method) for marker in "ab")
        return a.hum, a.pa, a.pairwise_aucs()["estimate"][1], a.hum - b.hum

    a, b = (
        fit_accuracy(visits, marker, weights="w", groups="id", method=method) for marker in "ab"
    )
    difference = a.compare(b).loc["hum"]
    actual = *a.bse[:2], a.pairwise_aucs()["std_err"][1], difference["std_err"]
    assert_allclose(
        actual, compute_jackknife_std_err(compute_estimates, visits, visits["id"]), rtol=0.08
    )
    assert difference["n_paired"] == 40


def test_groups_duplicated_rows_preserve_intervals(visits):
    single_copy = fit_accuracy(visits)
    triplicated = fit_accuracy(pd.concat([visits.assign(id=visits.index)] * 3), groups="id")
    assert_allclose(triplicated.conf_int(), single_copy.conf_int())
    assert triplicated.statistic == pytest.approx(single_copy.statistic, rel=0.01)


def test_bse_weighted_clusters_matches_regression(visits):
    frame, design = visits.query("grade < 2"), {"groups": "id", "weights": "w"}
    area = rf.CQR.from_formula("a ~ 1", frame, status="grade", **design).fit().auc().iloc[0]
    result = fit_accuracy(frame, **design)
    assert_allclose([result.hum, result.bse["hum"]], [area["estimate"], area["std_err"]])


def test_bse_dominant_cluster_matches_jackknife(read_shared_csv):
    mice, order = read_shared_csv("mouse_neurons.csv"), ["L4", "L5 PT", "L2/3 IT"]

    def fit_neurons(frame, groups=None):
        return rf.accuracy("Lamp5_cpm", "subclass_label", order, data=frame, groups=groups)

    assert fit_neurons(mice).bse["hum"] == pytest.approx(0.024, abs=5e-4)
    expected = compute_jackknife_std_err(
        lambda frame: fit_neurons(frame).hum, mice, mice["genotype_id"]
    )
    assert fit_neurons(mice, "genotype_id").bse["hum"] == pytest.approx(expected, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [{}, {"groups": "id", "weights": "w"}, {"adjust": "~ age"}], ids=str
)
def test_bootstrap_matches_analytic_and_ignores_row_order(visits, design):
    options = {"cov_type": "bootstrap", **design}
    assert_allclose(
        fit_accuracy(visits, n_boot=250, **options).bse,
        fit_accuracy(visits, **design).bse,
        rtol=0.17,
    )
    first, second = (
        fit_accuracy(rows, n_boot=10, **options).bse for rows in (visits, visits[::-1])
    )
    assert_allclose(first, second)


@pytest.mark.slow
def test_adjust_confounded_marker_gives_chance_auc():
    rng, grade = np.random.default_rng(0), np.repeat([0, 1], 60)
    estimates = []
    for _ in range(150):
        age = rng.normal(size=120) + 1.5 * grade
        result = rf.accuracy(age + rng.normal(size=120), grade, adjust={"age": age})
        estimates.append([result.hum, result.bse["hum"], result.statistic])
    auc, std_err, z = np.transpose(estimates)
    assert auc.mean() == pytest.approx(0.5, abs=0.02)
    # DeLong's standard error, which ignores the adjustment, is 0.053.
    assert std_err.mean() == pytest.approx(auc.std(), rel=0.15)
    assert z.std() == pytest.approx(1, abs=0.15)


def test_adjust_matches_reference_class_residuals(visits):
    result, healthy = fit_accuracy(visits, adjust="~ age", reference=2), visits.query("grade == 2")
    line = np.polyfit(healthy["age"], healthy["a"], 1)
    residuals = rf.accuracy(visits["a"] - np.polyval(line, visits["age"]), visits["grade"])
    assert result.hum == pytest.approx(residuals.hum)
    predicted = result.predict_category(visits)
    assert_allclose(pd.crosstab(visits["grade"], predicted), result.classification_table())
    assert "grade = 2" in str(result.summary())
    assert result.predict_category({"a": [1.0], "age": [np.nan]}).isna().all()
    with pytest.raises(ValueError, match="no column 'age'"):
        result.predict_category([1.0])


@pytest.mark.parametrize("digits", [9, 0])
def test_pvalue_matches_mann_whitney_or_cuzick(visits, digits):
    frame = visits.round(digits)
    controls, cases = (frame.query(f"grade == {k}")["b"] for k in (0, 1))
    expected = stats.mannwhitneyu(cases, controls, use_continuity=False).pvalue
    assert fit_accuracy(frame.query("grade < 2"), "b").pvalue == pytest.approx(expected)
    z = np.corrcoef(frame["b"].rank(), frame["grade"])[0, 1] * np.sqrt(119)
    assert fit_accuracy(frame, "b").statistic == pytest.approx(z)
    assert fit_accuracy(frame, "b", order=[2, 1, 0]).pvalue == pytest.approx(
        fit_accuracy(frame, "b").pvalue
    )
    assert fit_accuracy(frame, "b", order="search").pvalue > 2 * fit_accuracy(frame, "b").pvalue


def test_pvalue_sparse_marker_approximates_exact_test():
    result = rf.accuracy(np.r_[np.zeros(117), 1, 2, 3], np.repeat([0, 1], [100, 20]))
    # The normal approximation gives 0.0001.
    assert result.pvalue == pytest.approx(stats.hypergeom.pmf(3, 120, 20, 3), rel=0.4)


@pytest.mark.parametrize(
    ("design", "remove_data"),
    list(
        product(
            [
                {"groups": "id", "weights": "w"},
                {"adjust": "~ cr(age, df=3)", "cov_type": "bootstrap", "n_boot": 5},
            ],
            [False, True],
        )
    ),
)
def test_save_round_trip_with_design_preserves_results(visits, design, remove_data):
    result = fit_accuracy(visits, **design)
    summary, predicted = str(result.summary()), result.predict_category(visits)
    result.plot_scores().figure.clear()
    if remove_data:
        result.remove_data()
    loaded = pickle.loads(pickle.dumps(result))
    assert str(loaded.summary()) == summary
    assert loaded.predict_category(visits).equals(predicted)
    assert remove_data or loaded.compare(result)["pvalue"].eq(1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "ID"}, "no column 'ID'.*Did you mean 'id'"),
        ({"weights": -np.ones(120)}, "negative"),
        ({"groups": "grade"}, "two IDs of 'grade' in each category"),
        ({"reference": 0}, "no effect without adjust="),
        ({"adjust": "~ a"}, "may not use 'a'"),
        ({"adjust": "~ age", "method": "normal"}, "nor adjust="),
        ({"adjust": "~ age", "order": "search"}, "adjust= needs reference="),
        ({"n_boot": 10}, "no effect without cov_type"),
    ],
)
def test_accuracy_invalid_design_raises(visits, options, message):
    with pytest.raises(ValueError, match=message):
        fit_accuracy(visits, **options).conf_int()


def test_column_name_without_data_raises(visits):
    with pytest.raises(TypeError, match="groups='id' names a column.*data="):
        rf.accuracy(visits["a"], visits["grade"], groups="id")
