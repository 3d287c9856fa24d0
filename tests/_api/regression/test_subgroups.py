"""Where every covariate is a factor, each subgroup has the curves of its own subjects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

CALLS = [
    lambda results, at: results.auc(at),
    lambda results, at: results.auc(at, fpr_range=(0, 0.3)),
    lambda results, at: results.roc(at, [0, 0.1, 0.25]),
    lambda results, at: results.specificity(at, sensitivity=0.8),
    lambda results, at: results.threshold(at, specificity=0.9),
    lambda results, at: results.threshold(at, criterion="youden"),
    lambda results, at: results.evaluate(1.5, at),
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.integers(0, 2, 400) for name in ("D", "old")})
    frame["site"] = rng.choice(["a", "b"], 400)
    noise = rng.normal(size=400) * np.where(frame["site"] == "a", 0.5, 1.5)
    marker = np.exp(frame["D"] * (1 + frame["old"]) / 2 + noise).round(1)
    return frame.assign(y=marker, w=rng.uniform(1, 3, 400), grade=frame["D"] + (noise > 1))


@pytest.mark.parametrize("options", [{}, {"weights": "w", "direction": "lower"}])
@pytest.mark.parametrize("formula", ["y ~ old * site * D", "y ~ (old + site) * D"])
def test_tables_equal_those_of_subgroup_alone(data, formula, options):
    results = rf.CQR.from_formula(formula, data, **options).fit()
    expected = rf.accuracy("y", "D", data=data.query("old == 1 and site == 'b'"), **options)
    assert results.curve == "subgroup"
    for call in CALLS:
        actual = call(results, {"old": [0, 1], "site": ["a", "b"]}).query(
            "old == 1 and site == 'b'"
        )
        columns = ["estimate", "std_err", "ci_lower", "ci_upper"]
        assert_allclose(actual[columns], call(expected, None)[columns], rtol=1e-7)


def test_contrast_equals_unpaired_comparison(data):
    actual = rf.CQR.from_formula("y ~ old * D", data).fit().contrast({"old": 1}, {"old": 0})
    old, young = (rf.accuracy("y", "D", data=data[data["old"] == k]).auc() for k in (1, 0))
    assert_allclose(actual["estimate"], old["estimate"] - young["estimate"])
    assert_allclose(actual["std_err"], np.hypot(old["std_err"], young["std_err"]))


def test_hum_equals_that_of_subgroup_alone(data):
    actual = (
        rf.CQR.from_formula("y ~ old * grade", data, status="grade", order=[0, 1, 2])
        .fit()
        .hum({"old": 1})
    )
    assert_allclose(actual["estimate"], rf.accuracy("y", "grade", data=data.query("old == 1")).hum)


def test_adjusted_auc_equals_mean_of_subgroup_aucs(data):
    aucs, case_counts = [], []
    for _, part in data.groupby("site"):
        controls, cases = (part["y"][part["D"] == status] for status in (0, 1))
        aucs.append(stats.mannwhitneyu(cases, controls).statistic / len(cases) / len(controls))
        case_counts.append(len(cases))
    model = rf.CQR.from_formula("y ~ site * D", data)
    actual = model.fit().adjusted_auc()
    assert_allclose(actual["estimate"], np.average(aucs, weights=case_counts))
    resampled = model.fit(cov_type="bootstrap", n_boot=150).adjusted_auc()
    assert_allclose(actual["std_err"], resampled["std_err"], rtol=0.15)


def test_evaluate_between_indicator_values_mixes_subgroups(data):
    table = rf.CQR.from_formula("y ~ old * D", data).fit().evaluate(1.5, {"old": [0, 0.25, 1]})
    young, mixed, old = table.query("measure == 'sensitivity'")["estimate"]
    assert mixed == pytest.approx(0.75 * young + 0.25 * old)


def test_ovarian_data_match_counts_and_delong(read_shared_csv):
    data = read_shared_csv("ovarian_eoc.csv").eval("old = Age >= 55")
    results = rf.CQR.from_formula("CA125 ~ old * D", data.assign(D=data["D.full"] > 1)).fit()
    rates = results.evaluate(1.0, {"old": False}).set_index("measure")["estimate"]
    assert rates["specificity"] == pytest.approx(48 / 66)
    contrast = results.contrast({"old": True}, {"old": False})
    assert contrast["pvalue"].item() == pytest.approx(0.18, abs=0.01)


def test_roc_vertical_segment_gives_upper_end_unless_strict():
    data = pd.DataFrame({"T": [1, 2, 3, 4, 8, 5, 6, 7, 9, 10], "D": [0] * 5 + [1] * 5})
    model = rf.CQR.from_formula("T ~ 1", data)
    for results, strict, expected in (
        (model.fit(), None, [1, 1]),
        (rf.accuracy("T", "D", data=data), None, [1, 1]),
        (model.fit(), True, [0.4, 0.8]),
        (model.fit(curve="empirical"), None, [0.4, 0.8]),
        (model.fit(curve="empirical"), False, [1, 1]),
    ):
        sensitivity = results.roc(fpr=0.2, strict=strict)["estimate"]
        specificity = results.specificity(sensitivity=0.4, strict=strict)["estimate"]
        assert_allclose([*sensitivity, *specificity], expected)


@pytest.mark.parametrize("formula", ["y ~ C(site) * D", "y ~ (x + C(site)) * D"])
def test_auc_factor_with_many_levels_keeps_levels_apart(formula):
    rng, site = np.random.default_rng(0), np.arange(12_000) % 12
    status, x = rng.integers(0, 2, (2, len(site))) * [[1], [1.0]] + [[0], [0.5]] * rng.random(
        12_000
    )
    scales = np.where(np.arange(12) < 6, 0.5, 2.0)
    data = pd.DataFrame({"site": site, "D": status, "x": x})
    data["y"] = status + scales[site] * rng.normal(size=len(site))
    results = rf.CQR.from_formula(formula, data).fit()
    actual = results.auc({"site": range(12)} | ({"x": 0.5} if "x" in formula else {}))
    assert results.curve == ("local" if "x" in formula else "subgroup")
    assert_allclose(actual["estimate"], stats.norm.cdf(1 / scales / np.sqrt(2)), atol=0.06)
