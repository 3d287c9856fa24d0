"""Nonlinear means, scale models, detection limits, clusters and weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import rocformula as rf

AT = {"X": [0.25, 1, 1.75]}
X = np.array(AT["X"])
GROWTH_FORMULA = "T ~ a * np.exp(b * X) + c * X * D"
START = {"a": 1, "b": 0.5, "c": 0}
INTERVAL_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]


def fit_cqr(data, formula="T ~ X + X:D", **options):
    return rf.CQR.from_formula(formula, data, **options).fit(curve="empirical")


def compute_growth(params, exog, status):
    return params[0] * np.exp(params[1] * exog[:, 0]) + params[2] * exog[:, 0] * status


def compute_growth_jacobian(params, exog, status):
    x = exog[:, 0]
    exponential = np.exp(params[1] * x)
    return np.column_stack([exponential, params[0] * x * exponential, x * status])


@pytest.fixture(scope="module")
def nonlinear_data(simulate_data):
    data = simulate_data(400)
    return data.assign(T=data["T"] - data["X"] + 2 * np.exp(data["X"]))


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
def test_nonlinear_fit_linear_expression_matches_linear(model, data, compute_tables):
    linear = model.from_formula("T ~ X + X:D", data).fit(curve="empirical")
    other = model.from_formula("T ~ a * X + b * X * D", data, start={"a": 0, "b": 0})
    other = other.fit(curve="empirical")
    assert_allclose(other.params, linear.params, atol=1e-8)
    assert_allclose(other.cov_params(), linear.cov_params(), rtol=1e-5, atol=1e-9)
    expected = compute_tables(linear)
    for name, table in compute_tables(other).items():
        pd.testing.assert_frame_equal(table, expected[name], rtol=1e-4, obj=name)


def test_nonlinear_fit_is_not_improved_by_nelder_mead(nonlinear_data):
    results, levels = fit_cqr(nonlinear_data, GROWTH_FORMULA, start=START), np.arange(1, 10) / 10

    def compute_loss(params):
        resid = nonlinear_data["T"].to_numpy() - compute_growth(
            params, nonlinear_data[["X"]].to_numpy(), status
        )
        class_residuals = [resid[status == d, None] for d in (0, 1)]
        errors = [r - np.quantile(r, levels, method="inverted_cdf") for r in class_residuals]
        return sum((e * (levels - (e < 0))).sum() for e in errors)

    status = nonlinear_data["D"].to_numpy()
    assert compute_loss(results.params[:3].to_numpy()) == pytest.approx(results.objective)
    search = optimize.minimize(compute_loss, [2, 1, 0.5], method="Nelder-Mead")
    assert results.objective <= search.fun * (1 + 1e-9)


def test_nonlinear_least_squares_matches_scipy(nonlinear_data):
    def compute_mean(_, a, b, c, *intercepts):
        status = nonlinear_data["D"].to_numpy()
        return compute_growth([a, b, c], nonlinear_data[["X"]].to_numpy(), status) + np.take(
            intercepts, status
        )

    params, covariance = optimize.curve_fit(
        compute_mean, nonlinear_data["X"], nonlinear_data["T"], [2, 1, 0.5, 0, 1]
    )
    results = rf.LocationScale.from_formula(GROWTH_FORMULA, nonlinear_data, start=START).fit(
        cov_type="iid"
    )
    assert_allclose(results.params, params, atol=1e-4)
    assert_allclose(results.bse, np.sqrt(covariance.diagonal()), rtol=0.06)


@pytest.mark.parametrize("jacobian", [None, compute_growth_jacobian])
def test_callable_mean_matches_formula(nonlinear_data, jacobian):
    expected = fit_cqr(nonlinear_data, GROWTH_FORMULA, start=START)
    arrays = nonlinear_data["T"], nonlinear_data[["X"]], nonlinear_data["D"]
    actual = rf.CQR(*arrays, mean=compute_growth, jacobian=jacobian, start=START).fit(
        curve="empirical"
    )
    pd.testing.assert_series_equal(actual.bse, expected.bse, rtol=1e-5)
    pd.testing.assert_frame_equal(actual.auc(AT), expected.auc(AT), rtol=1e-5)
    pd.testing.assert_frame_equal(actual.auc(X[:, None]), expected.auc(AT), rtol=1e-5)


@pytest.mark.parametrize(
    ("mean", "start", "message"),
    [
        ("a + b * X", {"a": 1, "b": 1}, "'a' only shifts a group's mean"),
        ("a * D + b * X", {"a": 1, "b": 1}, "'a' only shifts a group's mean"),
        ("a * X + b * X", {"a": 1, "b": 1}, "same effect as 'a'"),
        ("np.log(a * X + 1)", {"a": -5}, "finite"),
        ("a * X + b * X * D", {"a": 1}, "start="),
        ("a * X", {"a": 1, "b": 1}, "'b'"),
    ],
)
def test_nonlinear_invalid_mean_raises(data, mean, start, message):
    with pytest.raises(ValueError, match=message):
        fit_cqr(data, f"T ~ {mean}", start=start)


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
def test_nonlinear_diverging_parameter_raises(model, data):
    data["T"] = 100 * data["X"] + data["T"]
    with pytest.raises(ValueError, match="infinity|not identified"):
        model.from_formula("T ~ np.tanh(a) * X", data, start={"a": 0.5}).fit()


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
def test_scale_model_recovers_true_roc(model, simulate_data):
    data = simulate_data(20_000, errors=lambda rng, n: np.zeros(n))
    data["T"] += np.exp(data["X"] / 2) * np.random.default_rng(1).normal(size=len(data))
    results = model.from_formula("T ~ X + X:D", data, scale="~ X").fit()
    assert_allclose(results.params[["scale0[X]", "scale1[X]"]], 0.5, atol=0.05)
    truth = stats.norm.sf(stats.norm.isf(0.2) - (1 + X / 2) / np.exp(X / 2))
    assert_allclose(results.roc(AT, 0.2)["estimate"], truth, atol=0.025)
    assert results.tests().loc["spread", "pvalue"] < 1e-6


def test_heteroscedasticity_test_rejects_only_if_present(simulate_data):
    data = simulate_data(1000)
    assert (fit_cqr(data).tests()["pvalue"][["spread", "slopes"]] > 0.05).all()
    data["T"] += np.exp(data["X"]) * np.random.default_rng(1).normal(size=len(data))
    results = fit_cqr(data)
    assert (results.tests()["pvalue"][["spread", "slopes"]] < 0.001).all()
    assert "scale=" in str(results.summary())
    assert "scale=" in str(results.diagnostics())


def compute_censored_auc(lower, upper):
    """Return the true AUC of the simulated marker after clipping."""
    errors = stats.norm.ppf((np.arange(1500) + 0.5) / 1500)
    pairs = [np.clip([errors + 1 + 1.5 * x, errors + x], lower, upper) for x in X]
    return [(np.sign(np.subtract.outer(*pair)).mean() + 1) / 2 for pair in pairs]


@pytest.mark.parametrize("limit_quantiles", [(0.3, 1), (0, 0.7), (0.2, 0.8)])
def test_auto_limits_point_mass_is_censored(simulate_data, limit_quantiles):
    data = simulate_data(20_000)
    limits = data["T"].quantile(limit_quantiles).to_numpy()
    data["T"] = data["T"].clip(*limits)
    results = fit_cqr(data)
    assert_allclose(results.auc(AT)["estimate"], compute_censored_auc(*limits), atol=0.01)
    assert_allclose(results.params[:2], [1, 0.5], atol=0.06)
    assert "piles up" in str(results.summary())
    assert abs(fit_cqr(data, limits=None).params[:2] - [1, 0.5]).max() > 0.15


@pytest.mark.parametrize("limit", [{"lower": 1.2}, {"upper": 2.5}])
def test_threshold_censored_marker_matches_roc(simulate_data, limit):
    data = simulate_data(400)
    results = fit_cqr(data.assign(T=data["T"].clip(**limit)))
    fine = (np.arange(2000) + 0.5) / 10_000
    for x in X:
        at = {"X": x}
        best = results.threshold(at, criterion="youden").squeeze()
        curve = results.roc(at, np.arange(2001) / 2000)
        youden = best["sensitivity"] + best["specificity"] - 1
        assert youden == pytest.approx((curve["estimate"] - curve["fpr"]).max(), abs=1e-3)
        partial = results.auc(at, fpr_range=(0, 0.2))["estimate"].item()
        assert partial == pytest.approx(0.2 * results.roc(at, fine)["estimate"].mean(), abs=1e-4)
    (side, value), *_ = limit.items()
    table = results.evaluate(value, AT, inclusive=side == "lower").set_index("measure")
    assert (table["estimate"]["sensitivity"] == (side == "lower")).all()


def test_censored_residuals_match_kaplan_meier(data):
    """With an upper limit, the controls' distribution is SciPy's product-limit estimate."""
    data["T"] = data["T"].clip(upper=1.8)
    results = fit_cqr(data, "T ~ X", limits=(None, 1.8))
    controls = data[data["D"] == 0]
    resid = controls["T"] - results.params["X"] * controls["X"]
    distribution = stats.ecdf(stats.CensoredData.right_censored(resid, controls["T"] == 1.8))
    cutoffs = np.linspace(-1, 1.7, 12)
    table = results.evaluate(cutoffs, {"X": 0.5}).set_index("measure")
    expected = distribution.cdf.evaluate(cutoffs - 0.5 * results.params["X"])
    assert_allclose(table["estimate"]["specificity"], expected, atol=1e-9)


def test_limits_use_marker_units(data):
    expected = fit_cqr(data.assign(T=data["T"].clip(lower=1)), limits=(1, None)).auc(AT)[
        INTERVAL_COLUMNS
    ]
    variants = [
        fit_cqr(data.assign(T=data["T"].where(data["T"] > 1, 0.5)), limits=(1, None)),
        fit_cqr(data.assign(T=np.exp(data["T"])), "np.log(T) ~ X + X:D", limits=(np.e, None)),
        fit_cqr(data.assign(T=-data["T"]), "I(-T) ~ X + X:D", limits=(None, -1)),
        fit_cqr(data.assign(T=-data["T"]), limits=(None, -1), direction="lower"),
    ]
    for results in variants:
        assert_allclose(results.auc(AT)[INTERVAL_COLUMNS], expected, atol=1e-6)


def test_inactive_limits_preserve_fit(results, data):
    inactive_limits = fit_cqr(data, limits=(-50, 50))
    assert_allclose(inactive_limits.params, results.params)
    assert_allclose(inactive_limits.auc(AT)["estimate"], results.auc(AT)["estimate"])
    assert_allclose(inactive_limits.auc(AT)["std_err"], results.auc(AT)["std_err"], rtol=0.1)


def test_least_squares_with_limit_raises(data):
    data["T"] = data["T"].clip(lower=1)
    with pytest.raises(ValueError, match="Use CQR"):
        rf.LocationScale.from_formula("T ~ X", data)


def test_integer_weights_match_repeated_rows(config, data, compute_tables):
    if config.fit_options.get("curve") in ("auto", "flexible"):
        pytest.skip("the smoothing penalty depends on the effective size, which repeats increase")
    limits = {"limits": (0.5, None)} if config.censored_fraction else {}
    options = config.options | limits | {"groups": None}

    def fit_tables(rows, weights):
        model = config.model.from_formula(config.formula, rows, **options | {"weights": weights})
        return compute_tables(model.fit(**config.fit_options))

    expected = fit_tables(data.loc[data.index.repeat(data["w"])], None)
    for name, table in fit_tables(data, "w").items():
        if name != "tests" and not (config.may_use_ranks and "Youden" in name):
            assert_allclose(table["estimate"], expected[name]["estimate"], 1e-6, 1e-6, err_msg=name)


def test_rescaled_weights_preserve_tables(results, data, compute_tables):
    expected = compute_tables(fit_cqr(data, weights="w"))
    for name, table in compute_tables(fit_cqr(data, weights=1000 * data["w"])).items():
        pd.testing.assert_frame_equal(table, expected[name], obj=name)
    equal = fit_cqr(data.assign(w=1000), weights="w")
    assert_allclose(equal.bse, results.bse)
    assert_allclose(equal.auc(AT)["std_err"], results.auc(AT)["std_err"], rtol=0.1)


def test_groups_duplicated_rows_preserve_std_err(simulate_data):
    data = simulate_data(1000).assign(id=range(1000))
    single_copy, copied = fit_cqr(data), pd.concat([data] * 4)
    clustered, naive = fit_cqr(copied, groups="id"), fit_cqr(copied)
    assert clustered.cov_type == "cluster"
    for get_std_err in (
        lambda r: r.bse[:2],
        lambda r: r.auc(AT)["std_err"],
        lambda r: r.roc(AT, 0.2)["std_err"],
        lambda r: r.adjusted_auc()["std_err"],
        lambda r: r.adjusted_roc(0.2)["std_err"],
        lambda r: r.pooled_auc()["std_err"],
        lambda r: r.threshold(AT, specificity=0.8)["std_err"],
        lambda r: r.evaluate(1.5, AT)["std_err"],
        lambda r: r.contrast({"X": 0.5}, {"X": 1.5})["std_err"],
    ):
        assert_allclose(get_std_err(clustered), get_std_err(single_copy), rtol=0.08)
        assert_allclose(get_std_err(naive), get_std_err(single_copy) / 2, rtol=0.15)


@pytest.mark.slow
def test_groups_psa_data_matches_bootstrap(read_shared_csv):
    data = read_shared_csv("caret_psa.csv")
    formula, at = "np.log(marker1) ~ age + t:status", {"age": 65, "t": [-4, -1]}
    model = rf.CQR.from_formula(formula, data, status="status", groups="id")
    clustered, resampled = model.fit(), model.fit(cov_type="bootstrap", n_boot=120)
    assert_allclose(clustered.bse[:2], resampled.bse[:2], rtol=0.2)
    assert_allclose(clustered.auc(at)["std_err"], resampled.auc(at)["std_err"], rtol=0.2)
    naive = fit_cqr(data, formula, status="status")
    assert (clustered.auc(at)["std_err"] > 1.3 * naive.auc(at)["std_err"]).all()


@pytest.mark.slow
def test_all_options_recover_true_params(simulate_data, compute_tables):
    data = simulate_data(4000, errors=lambda rng, n: np.zeros(n))
    data["T"] += np.exp(data["X"] / 4) * np.random.default_rng(1).normal(size=len(data))
    data["T"] = np.exp(-data["T"].clip(lower=0.3))
    options = {"scale": "~ X", "groups": "id", "weights": "w", "direction": "lower"}
    start = {"a": 1, "p": 1.2, "c": 0}
    results = fit_cqr(data, "np.log(T) ~ -a * X**p - c * X * D", start=start, **options)
    truth = pd.Series({"a": 1, "p": 1, "c": 0.5, "scale0[X]": 0.25, "scale1[X]": 0.25})
    assert (abs(results.params - truth) / results.bse).max() < 3
    assert "upper 0.7408" in str(results.summary())
    assert all(
        table.notna().all(axis=None) for table in compute_tables(results, cutoff=0.2).values()
    )


def test_auc_zero_inflated_count_matches_local_auc():
    heart = rf.datasets.load_heart().eval("D = num > 0").dropna()
    older = heart.query("age >= 60")
    actual = fit_cqr(heart, "ca ~ age * D").auc({"age": older["age"].median()})["estimate"].item()
    assert actual == pytest.approx(rf.accuracy(older["ca"], 1 * older["D"]).hum, abs=0.03)
