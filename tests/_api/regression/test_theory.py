"""The estimators against published values, closed forms and statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

N = 40_000
LEVELS = np.arange(1, 10) / 10
C = (np.minimum.outer(LEVELS, LEVELS) - np.outer(LEVELS, LEVELS)).sum()
SD = (1, 2)
# Each class is half of the sample and has X uniform on (0, 2), with a gradient (X, X D).
WEIGHTED_MOMENTS = [np.outer([1, d], [1, d]) / 2 / 3 for d in (0, 1)]
SLOPES = ["X", "X:D"]


def compute_sandwich(bread, meat):
    gamma, delta = (sum(w * v for w, v in zip(ws, WEIGHTED_MOMENTS)) for ws in (bread, meat))
    return np.linalg.inv(gamma) @ delta @ np.linalg.inv(gamma) / N


THEOREM_1_COVARIANCE = compute_sandwich(
    [stats.norm.pdf(stats.norm.ppf(LEVELS)).sum() / sd for sd in SD], [C, C]
)


@pytest.fixture(scope="module")
def large_data(simulate_data):
    return simulate_data(N, errors=lambda rng, n: rng.normal(size=n) * np.tile(SD, n // 2))


@pytest.fixture(scope="module", params=["iid", "robust"])
def large_fit(request, large_data):
    return rf.CQR.from_formula("T ~ X + X:D", large_data).fit(
        curve="empirical", cov_type=request.param
    )


def assert_matches_reference(results, age, slopes, objective, areas):
    assert_allclose(results.params[:2], slopes, atol=1e-8)
    assert results.objective == pytest.approx(objective, abs=1e-6)
    assert_allclose(results.auc({age: [30, 50, 70]})["estimate"], areas, atol=1e-6)


def test_cqr_breast_cancer_data_matches_reference(glucose_results):
    areas = [0.627404, 0.748498, 0.828425]
    assert_matches_reference(glucose_results, "Age", [0.12195122, 0.25735913], 5150.963078, areas)


def test_cqr_cairo_data_matches_reference(read_shared_csv):
    data = read_shared_csv("diabetes_cairo.csv")
    results = rf.CQR.from_formula("marker ~ age + age:status", data, status="status").fit(
        curve="empirical"
    )
    areas = [0.933942, 0.884527, 0.829488]
    assert_matches_reference(results, "age", [0.51851852, -0.59851852], 36091.110074, areas)


def test_cqr_pima_data_matches_reference(read_shared_csv):
    data = read_shared_csv("pima_tr.csv")
    results = rf.CQR.from_formula("glu ~ age + age:type", data, status="type", positive="Yes").fit(
        curve="empirical"
    )
    assert_matches_reference(
        results, "age", [0.75, -0.25], 14889.375, [0.759693, 0.718861, 0.675412]
    )


def test_slope_covariance_matches_theorem_1(large_fit):
    assert_allclose(large_fit.cov_params(column=SLOPES), THEOREM_1_COVARIANCE, rtol=0.08)


def test_intercept_variance_matches_closed_form(large_fit):
    quantile_variance = 0.25 / stats.norm.pdf(0) ** 2 / (N / 2)
    assert large_fit.bse["b0[0.5]"] ** 2 == pytest.approx(
        quantile_variance + THEOREM_1_COVARIANCE[0, 0], rel=0.08
    )


@pytest.mark.parametrize("x", [0, 1, 2])
def test_roc_variance_matches_theorem_2(large_fit, x):
    t, controls, cases = np.array([0.05, 0.2, 0.5]), stats.norm(), stats.norm(1 + x / 2, SD[1])
    cutoff, gradient = controls.isf(t), np.array([0, x - 1])
    curve = cases.sf(cutoff)
    variance = (
        (curve * (1 - curve) + t * (1 - t) * (cases.pdf(cutoff) / controls.pdf(cutoff)) ** 2)
        * 2
        / N
    )
    variance += cases.pdf(cutoff) ** 2 * (gradient @ THEOREM_1_COVARIANCE @ gradient)
    actual = large_fit.roc({"X": x}, t)
    assert_allclose(actual["std_err"], np.sqrt(variance), rtol=0.06)
    assert (abs(actual["estimate"] - curve) < 3.5 * actual["std_err"]).all()
    assert_allclose(actual["ci_upper"] - actual["ci_lower"], 3.92 * np.sqrt(variance), rtol=0.2)


def test_auc_variance_adds_slope_error_to_delong(large_fit):
    controls, cases = stats.norm(), stats.norm(2, SD[1])
    nodes = (np.arange(20_000) + 0.5) / 20_000
    delong = (controls.cdf(cases.ppf(nodes)).var() + cases.sf(controls.ppf(nodes)).var()) * 2 / N
    slopes = stats.norm(0, np.hypot(*SD)).pdf(2) ** 2 * THEOREM_1_COVARIANCE[1, 1]
    actual = large_fit.auc({"X": 2})["std_err"].item()
    assert actual == pytest.approx(np.sqrt(delong + slopes), rel=0.04)


@pytest.mark.parametrize("cov_type", ["iid", "robust"])
def test_least_squares_covariance_matches_remark_1(large_data, cov_type):
    results = rf.LocationScale.from_formula("T ~ X + X:D", large_data).fit(cov_type=cov_type)
    expected = compute_sandwich([1, 1], np.square(SD))
    assert_allclose(results.cov_params(column=SLOPES), expected, rtol=0.04)


def test_robust_bse_heteroscedastic_errors_matches_hc2(large_data):
    noise = np.random.default_rng(1).normal(size=N) * np.exp(large_data["X"])
    data = large_data.assign(T=large_data["X"] + noise)
    actual = rf.LocationScale.from_formula("T ~ X + X:D", data).fit().bse[SLOPES]
    assert_allclose(actual, smf.ols("T ~ X * D", data).fit(cov_type="HC2").bse[SLOPES], rtol=0.005)


@pytest.mark.parametrize("weights", [None, "w"])
def test_least_squares_matches_statsmodels(data, weights):
    formula = "T ~ site + X * D"
    actual = rf.LocationScale.from_formula(formula, data, weights=weights).fit()
    reference = smf.wls(formula, data, weights=data[weights] if weights else 1.0).fit()
    slopes = actual.params.index[:-2]
    assert_allclose(actual.params[slopes], reference.params[slopes])
    assert_allclose(actual.params[-2:], reference.params[["Intercept", "D"]].cumsum())
    assert_allclose(actual.resid, reference.resid, atol=1e-12)
    assert_allclose(actual.predict(data[:5]), reference.predict(data[:5]))
    assert actual.objective == pytest.approx(reference.ssr)
    assert actual.df_resid == reference.df_resid
    robust = reference.get_robustcov_results("HC1")
    assert_allclose(
        actual.bse[slopes], robust.bse[reference.params.index.get_indexer(slopes)], rtol=0.05
    )


def test_clustered_least_squares_matches_statsmodels(simulate_data):
    data = simulate_data(2000)
    data["T"] += np.random.default_rng(1).normal(size=2000)[data["id"]]
    data["X"] = data.groupby("id")["X"].transform("first")
    actual = rf.LocationScale.from_formula("T ~ X * D", data, groups="id").fit()
    reference = smf.ols("T ~ X * D", data).fit(cov_type="cluster", cov_kwds={"groups": data["id"]})
    assert_allclose(actual.bse[SLOPES], reference.bse[SLOPES], rtol=0.01)


def test_binormal_curve_matches_closed_form(data):
    results = rf.LocationScale.from_formula("T ~ X + X:D", data).fit(curve="binormal")
    fits = [smf.ols("T ~ X", class_rows).fit() for _, class_rows in data.groupby("D")]
    controls, cases = (stats.norm(f.params @ [1, 1.5], np.sqrt(f.scale)) for f in fits)
    rates, at = np.array([0.01, 0.2, 0.7]), {"X": 1.5}
    assert_allclose(results.roc(at, rates)["estimate"], cases.sf(controls.isf(rates)))
    distance = (cases.mean() - controls.mean()) / np.hypot(controls.std(), cases.std())
    assert_allclose(results.auc(at)["estimate"], stats.norm.cdf(distance))
    fine = (np.arange(20_000) + 0.5) / 100_000
    partial = 0.2 * cases.sf(controls.isf(fine)).mean()
    assert_allclose(results.auc(at, fpr_range=(0, 0.2))["estimate"], partial, atol=1e-5)
    assert_allclose(results.threshold(at, specificity=0.9)["estimate"], controls.ppf(0.9))
    cutoffs = np.linspace(1, 4, 30_001)
    youden = cutoffs[np.argmax(controls.cdf(cutoffs) - cases.cdf(cutoffs))]
    assert_allclose(results.threshold(at, criterion="youden")["estimate"], youden, atol=2e-4)


def compute_roc_by_method(formula, data, **options):
    model = rf.LocationScale.from_formula(formula, data, **options)
    return [model.fit(method).roc({"X": [0.2, 1.8]})["estimate"] for method in ("ls", "ql")]


def test_quasi_likelihood_under_theorem_3_matches_least_squares(large_data):
    data = large_data[:400]
    assert_allclose(*compute_roc_by_method("T ~ X + X:D", data))
    assert_allclose(
        *compute_roc_by_method("T ~ np.exp(a * X + b * X * D)", data, start={"a": 0.5, "b": 0})
    )


def test_quasi_likelihood_shared_slopes_matches_iterated_wls(large_data):
    data, formula = large_data[:400], "T ~ site + D + X:D"
    model, weights = rf.LocationScale.from_formula(formula, data), 1.0
    for _ in range(30):
        reference = smf.wls(formula, data, weights=weights).fit()
        weights = 1 / (reference.resid**2).groupby(data["D"]).transform("mean")
    ls, ql = (model.fit(method, curve="empirical") for method in ("ls", "ql"))
    assert_allclose(ql.params[:3], reference.params[ql.params.index[:3]])
    at = {"X": 1, "site": "west"}
    assert (ls.roc(at)["estimate"] != ql.roc(at)["estimate"]).any()


def test_relative_efficiency_matches_closed_forms():
    assert rf.relative_efficiency(stats.norm(5, 3), 999) == pytest.approx(3 / np.pi, abs=1e-3)
    assert rf.relative_efficiency(stats.norm(), 1) == pytest.approx(2 / np.pi)
    assert rf.relative_efficiency(stats.laplace(), [0.5]) == pytest.approx(2)
    assert rf.relative_efficiency(stats.logistic(), 999) == pytest.approx(np.pi**2 / 9, abs=1e-3)
    assert rf.relative_efficiency(stats.cauchy()) == np.inf
    with pytest.raises(TypeError, match="continuous SciPy"):
        rf.relative_efficiency(stats.poisson(3))


def test_relative_efficiency_fitted_matches_true_distribution(simulate_data):
    data = simulate_data(N, errors=lambda rng, n: rng.laplace(size=n))
    results = rf.CQR.from_formula("T ~ X + X:D", data).fit(curve="empirical")
    assert_allclose(results.relative_efficiency(), rf.relative_efficiency(stats.laplace()), 0.06)
    assert_allclose(results.relative_efficiency(1), 2, rtol=0.2)
