"""Marginal effects, averages over covariates, and contrasts at a cut-off."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

TEST_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper", "statistic", "pvalue"]


def simulate_cohort(n=240, seed=0):
    """The AUC is Phi((1 + x / 2 + 0.4 [site is b]) / sqrt 2), and z only shifts the marker."""
    rng = np.random.default_rng(seed)
    x, z, errors = rng.normal(size=(3, n))
    status, site = np.arange(n) % 2, rng.choice(list("abc"), n)
    marker = x + z + status * (1 + x / 2 + 0.4 * (site == "b")) + errors
    weights = rng.integers(1, 4, n)
    return pd.DataFrame({"y": marker, "x": x, "z": z, "site": site, "D": status, "w": weights})


def fit_binormal(formula, data, **options):
    return rf.LocationScale.from_formula(formula, data, **options).fit(curve="binormal")


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort()


@pytest.fixture(scope="module")
def results(cohort):
    return rf.CQR.from_formula("y ~ (x + site) * D + z", cohort).fit(curve="empirical")


@pytest.mark.parametrize("fpr", [None, 0.2])
@pytest.mark.parametrize("at", ["overall", "cases"])
def test_effects_match_weighted_means_of_curves(cohort, at, fpr):
    results = fit_binormal("y ~ (x + site) * D", cohort, weights="w")
    rows = cohort if at == "overall" else cohort.query("D == 1")

    def average(**values):
        table = (
            results.roc(rows.assign(**values), fpr) if fpr else results.auc(rows.assign(**values))
        )
        return np.average(table["estimate"], weights=rows["w"])

    effects = results.get_margeff(at, increments={"x": 2}, fpr=fpr).margeff
    slope = (average(x=rows["x"] + 0.05) - average(x=rows["x"] - 0.05)) / 0.1
    assert effects["x"] == pytest.approx(2 * slope, rel=0.02)
    assert effects["site[T.b]"] == pytest.approx(average(site="b") - average(site="a"))


def test_large_sample_effect_and_error_match_closed_form():
    """With one covariate and equal variances, the effect is a function of two coefficients."""
    data = simulate_cohort(40_000)
    results = rf.LocationScale.from_formula("y ~ (x + z) * D", data).fit(curve="empirical")
    effects = results.get_margeff()
    params, sigma = results.params, results.resid.std() * np.sqrt(2)
    design = np.column_stack([data["x"], data["z"], np.ones(len(data))])
    contrasts = np.array(
        [1.0 * (params.index == name) for name in ("x:D", "z:D")]
        + [1.0 * (params.index == "b1") - (params.index == "b0")]
    )
    coefficients = contrasts @ params
    index = design @ coefficients / sigma
    density = stats.norm.pdf(index)
    gradient = -coefficients[0] * (index * density) @ design / len(data) / sigma**2
    gradient[0] += density.mean() / sigma
    std_err = np.sqrt(gradient @ results.cov_params(contrasts) @ gradient)
    assert effects.margeff["x"] == pytest.approx(density.mean() * coefficients[0] / sigma, rel=0.01)
    assert effects.margeff_se["x"] == pytest.approx(std_err, rel=0.1)


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_quadrature_at_detection_limit_matches_exact_sums(monkeypatch, direction):
    data = simulate_cohort(n=1600).eval("y = y.clip(-0.5)")
    model = rf.CQR.from_formula("y ~ x * D + z", data, direction=direction)
    results = model.fit(curve="empirical")
    actual = results.get_margeff()
    monkeypatch.setattr("rocformula._core.measures.quadrature._MAX_EXACT_CELLS", 10**9)
    expected = results.get_margeff()
    errors = abs(actual.margeff - expected.margeff) / expected.margeff_se
    assert 0 < errors.max() < 0.05


def test_skewed_and_tied_covariates_stay_in_range(cohort):
    data = cohort.assign(crp=np.exp(cohort["x"]), visits=np.maximum(cohort["z"], 0).round())
    results = fit_binormal("y ~ (np.log(crp) + np.sqrt(visits)) * D + bs(z, df=4)", data)
    slopes = [results.auc(data.assign(crp=data["crp"] * factor)) for factor in (1.01, 0.99)]
    expected = ((slopes[0]["estimate"] - slopes[1]["estimate"]) / (0.02 * data["crp"])).mean()
    effects = results.get_margeff().summary_frame()
    assert effects.loc["crp", "estimate"] == pytest.approx(expected, rel=0.15)
    assert np.isfinite(effects.loc["visits", TEST_COLUMNS].astype(float)).all()


@pytest.mark.parametrize("curve", ["auto", "empirical"])
@pytest.mark.parametrize("fpr", [None, 0.2])
def test_factor_effect_equals_contrast(cohort, curve, fpr):
    results = rf.CQR.from_formula("y ~ C(site, Treatment('c')) * D", cohort).fit(curve=curve)
    actual = results.get_margeff(fpr=fpr).summary_frame()
    expected = results.contrast({"site": ["a", "b"]}, {"site": "c"}, fpr=fpr)
    assert actual.index.tolist() == ["site[T.a]", "site[T.b]"]
    assert_allclose(actual[TEST_COLUMNS], expected[TEST_COLUMNS])


def test_factor_effect_equals_averaged_contrast(results):
    actual = results.get_margeff().summary_frame().loc[["site[T.b]", "site[T.c]"]]
    expected = results.contrast({"site": ["b", "c"]}, {"site": "a"}, average=True)
    assert_allclose(actual[TEST_COLUMNS], expected[TEST_COLUMNS])


def test_effects_ignore_row_order_and_units(results, cohort):
    data = cohort.sample(frac=1, random_state=0).assign(x=10 * cohort["x"] + 50)
    other = rf.CQR.from_formula(results.model.formula, data).fit(curve="empirical")
    actual = other.get_margeff(increments={"x": 10}).summary_frame()
    assert_allclose(actual[TEST_COLUMNS], results.get_margeff().summary_frame()[TEST_COLUMNS], 1e-6)


def test_effect_at_fixed_values_is_local_slope(cohort):
    results = fit_binormal("y ~ (x + site) * D", cohort)
    low, high = results.auc({"x": [0.95, 1.05], "site": "b"})["estimate"]
    effects = results.get_margeff("mean", atexog={"x": 1, "site": "b"})
    assert effects.margeff["x"] == pytest.approx((high - low) / 0.1, rel=0.02)
    assert "at x = 1, site = b" in str(effects.summary())


def test_covariate_without_interaction_has_no_test(results):
    row = results.get_margeff().summary_frame().loc["z"]
    assert row["estimate"] == 0
    assert np.isnan(row["pvalue"])
    assert "no term z:D" in row["note"]


@pytest.mark.parametrize("measure", ["hum", "pa"])
def test_multiclass_effect_matches_mean_difference(cohort, measure):
    data = cohort.assign(D=cohort["D"] * (1 + (cohort["z"] > 0)), old=cohort["x"] > 0)
    results = rf.CQR.from_formula("y ~ (old + w) * D", data, order=[0, 1, 2]).fit()
    old, young = (getattr(results, measure)(data.assign(old=flag)) for flag in (True, False))
    actual = results.get_margeff(measure=measure).margeff["old[T.True]"]
    assert actual == pytest.approx((old["estimate"] - young["estimate"]).mean())


def test_interval_agrees_with_pvalue_in_every_configuration(config, data):
    results = config.fit(data)
    if config.formula == "T ~ 1":
        with pytest.raises(ValueError, match="no covariate"):
            results.get_margeff()
        return
    effects = results.get_margeff()
    low, high = results.auc({"X": data["X"].quantile([0, 1])})["estimate"]
    assert effects.margeff["X"] == pytest.approx((high - low) / np.ptp(data["X"]), abs=0.03)
    limits = effects.conf_int(effects.pvalues["X"]).loc["X"]
    assert limits.abs().min() == pytest.approx(0, abs=1e-6)


def test_bootstrap_error_approximates_analytic_error(cohort):
    model = rf.LocationScale.from_formula("y ~ (x + z) * D", cohort)
    analytic, resampled = (
        model.fit(curve="empirical", **options).get_margeff().margeff_se
        for options in ({}, {"cov_type": "bootstrap", "n_boot": 100})
    )
    assert_allclose(resampled, analytic, rtol=0.2)


def test_summary_shows_effects_first_and_survives_remove_data(results):
    summary = results.summary()
    assert summary.blocks[1].title == "Average marginal effects on the AUC"
    assert summary.tables[1].equals(results.get_margeff().summary().tables[0].iloc[:3])
    stripped = pickle.loads(pickle.dumps(results))
    stripped.remove_data()
    assert "x:D" in str(stripped.summary())
    with pytest.raises(rf.DataRemovedError):
        stripped.get_margeff()


def test_save_round_trip_preserves_effects(results, tmp_path):
    effects = results.get_margeff(fpr=[0.1, 0.2])
    effects.save(tmp_path / "effects.pickle", remove_data=True)
    loaded = rf.load(tmp_path / "effects.pickle")
    pd.testing.assert_frame_equal(loaded.summary_frame(0.1), effects.summary_frame(0.1))
    assert str(loaded) == str(effects)


@pytest.mark.parametrize("area_range", [{}, {"tpr_range": (0.8, 1)}])
def test_averaged_auc_is_mean_over_omitted_covariates(results, cohort, area_range):
    at = pd.DataFrame({"x": [-1, 1]}, ["low", "high"])
    actual = results.auc(at, average=True, **area_range)
    expected = [results.auc(cohort.assign(x=x), **area_range)["estimate"].mean() for x in at["x"]]
    assert_allclose(actual["estimate"], expected)
    difference = results.contrast({"x": 1}, {"x": -1}, average=True, **area_range)
    assert_allclose(difference["estimate"], np.diff(expected))


def test_average_of_no_covariate_equals_auc(results):
    at = {"x": 0.5, "site": "a", "z": 0}
    assert_allclose(results.auc(at, average=True).iloc[:, 3:7], results.auc(at).iloc[:, 3:7])


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("inclusive", [True, False])
def test_cutoff_contrast_matches_counted_rates(cohort, direction, inclusive):
    data = cohort.assign(y=np.exp(cohort["y"].round()))
    results = rf.CQR.from_formula("np.log(y) ~ site * D", data, direction=direction).fit()
    table = results.contrast({"site": "b"}, {"site": "a"}, cutoff=1, inclusive=inclusive)
    is_positive = data.eval(f"y {table['inequality'].iloc[0]} 1")
    rates = (is_positive == data["D"]).groupby([data["site"], data["D"]]).agg(["mean", "sem"])
    assert table["measure"].tolist() == ["sensitivity", "specificity"]
    assert_allclose(table["estimate"][::-1], rates.loc["b", "mean"] - rates.loc["a", "mean"])
    assert_allclose(table["std_err"][::-1], np.hypot(rates.loc["b", "sem"], rates.loc["a", "sem"]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda res: res.get_margeff(increments={"site": 1}), "not a numeric covariate"),
        (lambda res: res.get_margeff(increments={"x": 0}), "one positive number"),
        (lambda res: res.get_margeff(increments=10), "must be a dict"),
        (lambda res: res.get_margeff({"x": 1}), "atexog="),
        (lambda res: res.get_margeff(atexog={"x": [0, 1]}), "takes one"),
        (lambda res: res.get_margeff(method="eyex"), "'dydx'"),
        (lambda res: res.auc({"age": 1}, average=True), "'age', not a covariate"),
        (lambda res: res.auc({"x": np.nan}, average=True), "omit it"),
        (lambda res: res.auc({"x": 1}, average="all"), "True, False or 'cases'"),
        (lambda res: res.contrast({"x": 1}, {"x": 0}, cutoff=1, fpr=0.1), "with cutoff="),
    ],
)
def test_invalid_keyword_error_names_it(results, call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(results)
