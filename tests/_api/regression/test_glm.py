"""ROC-GLM, against a binary regression on the expanded rows, closed forms and resampling."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from statsmodels.genmod.families import Binomial, links
from statsmodels.genmod.generalized_linear_model import GLM

import rocformula as rf

AT = {"x": 0.5, "stage": "late"}


def simulate_data(n_rows=240, seed=0):
    rng = np.random.default_rng(seed)
    status = np.arange(n_rows) % 2
    x = rng.normal(size=n_rows) + status
    is_late = rng.random(n_rows) < 0.5
    return pd.DataFrame(
        {
            "T": x + status * (0.5 + 0.3 * x + 0.5 * is_late) + rng.normal(size=n_rows),
            "D": status,
            "x": x,
            "stage": pd.Series(np.where(is_late, "late", "early")).where(status == 1),
            "weight": rng.uniform(1, 2, n_rows),
            "cluster": np.arange(n_rows) // 3,
            "stratum": np.arange(n_rows) // 3 % 2,
        }
    )


def build_model(data, formula="T ~ x", **keywords):
    return rf.ROCGLM.from_formula(formula, data, **{"roc": "~ stage + x"} | keywords)


@pytest.mark.parametrize(
    ("name", "formula", "roc", "prefix"),
    [
        ("pancreas_wieand", "ca199 ~ 1", None, "roc-glm ca199"),
        ("pancreas_wieand", "ca125 ~ 1", None, "roc-glm ca125"),
        ("caret_psa", "np.log(marker1) ~ age", "~ age + t", "roc-glm"),
    ],
)
def test_params_match_r(read_shared_csv, name, formula, roc, prefix):
    reference = read_shared_csv("reference_values.csv")
    expected = reference[(reference["data"] == name) & reference["quantity"].str.startswith(prefix)]
    data = read_shared_csv(f"{name}.csv")
    result = rf.ROCGLM.from_formula(formula, data, roc=roc, status="status").fit()
    assert_allclose(result.params, expected["estimate"], atol=1e-6)


@pytest.mark.parametrize(
    ("link", "fpr", "is_weighted"), [("probit", 10, False), ("logit", [0.3, 0.05, 0.2], True)]
)
def test_params_match_glm_on_expanded_rows(link, fpr, is_weighted):
    data = simulate_data()
    data["weight"] = data["weight"] if is_weighted else 1.0
    controls, cases = (rows for _, rows in data.groupby("D"))
    slope = np.polyfit(controls["x"], controls["T"], 1, w=np.sqrt(controls["weight"]))[0]
    control_residuals, case_residuals = (
        (rows["T"] - slope * rows["x"]).to_numpy() for rows in (controls, cases)
    )
    is_above = control_residuals >= case_residuals[:, None]
    cases = cases.assign(placement=np.average(is_above, axis=1, weights=controls["weight"]))
    rates = pd.Series(np.arange(1, 11) / 11 if fpr == 10 else fpr, name="fpr")
    rows = cases.merge(rates, how="cross")
    function = links.Probit() if link == "probit" else links.Logit()
    exog = np.c_[np.ones(len(rows)), function(rows["fpr"]), rows["stage"] == "late", rows["x"]]
    endog = 1.0 * (rows["placement"] <= rows["fpr"])
    expected = GLM(endog, exog, Binomial(function), var_weights=rows["weight"]).fit(tol=1e-13)

    result = build_model(data, link=link, fpr=fpr, weights="weight" if is_weighted else None).fit()
    assert result.params.index.tolist() == ["Intercept", f"{link}_fpr", "stage[T.late]", "x"]
    assert_allclose(result.params, expected.params, atol=1e-6)
    assert_allclose(result.control_params, slope)


@pytest.mark.parametrize(
    ("link", "distribution"), [("probit", stats.norm), ("logit", stats.logistic)]
)
def test_accuracy_methods_follow_the_fitted_curve(link, distribution):
    result = build_model(simulate_data(), link=link).fit()
    a, b, late, slope = result.params
    intercept = a + late + slope * AT["x"]

    def compute_curve(fpr):
        return distribution.cdf(intercept + b * distribution.ppf(fpr))

    assert_allclose(result.auc(AT)["estimate"], integrate.quad(compute_curve, 0, 1)[0], atol=1e-7)
    partial_area = result.auc(AT, fpr_range=(0, 0.2))["estimate"]
    assert_allclose(partial_area, integrate.quad(compute_curve, 0, 0.2)[0], atol=1e-5)
    assert_allclose(result.roc(AT, fpr=0.1)["estimate"], compute_curve(0.1))
    assert_allclose(result.specificity(AT, sensitivity=compute_curve(0.3))["estimate"], 0.7)
    for rule in {"specificity": 0.9}, {"sensitivity": 0.9}, {"criterion": "youden"}:
        row = result.threshold(AT, **rule).iloc[0]
        assert row["sensitivity"] == pytest.approx(compute_curve(1 - row["specificity"]))
        rates = result.evaluate(row["estimate"], AT)["estimate"][:2]
        assert_allclose(rates, [row["sensitivity"], row["specificity"]])


def test_auc_error_is_delta_method_of_closed_form():
    result = build_model(simulate_data()).fit()
    a, b, late, slope = result.params
    scale = np.hypot(1, b)
    index = (a + late + slope * AT["x"]) / scale
    gradient = stats.norm.pdf(index) / scale * np.array([1, -index * b / scale, 1, AT["x"]])
    expected = np.sqrt(gradient @ result.cov_params() @ gradient)
    assert_allclose(result.auc(AT)["std_err"], expected, rtol=1e-5)


def tabulate_estimates(result):
    tables = [
        pd.DataFrame({"estimate": result.params, "std_err": result.bse}),
        result.auc(AT),
        result.evaluate(1.2, AT)[:2],
    ]
    return pd.concat(tables)[["estimate", "std_err"]]


@pytest.mark.slow
def test_analytic_errors_match_bootstrap():
    # Few controls, and cases with larger covariates, make the controls' fit the main error.
    data = simulate_data(1200).query("D == 1 or index < 400")
    model = build_model(data, weights="weight", groups="cluster")
    resampled = tabulate_estimates(model.fit(cov_type="bootstrap", n_boot=200))
    assert_allclose(tabulate_estimates(model.fit()), resampled, rtol=0.17)


@pytest.mark.slow
@pytest.mark.parametrize("design", ["verification", "time", "strata"])
def test_errors_match_sampling_variation(design):
    def estimate(seed):
        data = simulate_data(900, seed).fillna({"stage": "early"})
        rng = np.random.default_rng([seed, 1])
        keywords = {"strata": "stratum", "groups": "cluster", "weights": "weight"}
        if design == "verification":
            data["D"] = data["D"].where(rng.logistic(size=900) < 1 + data["T"] / 3)
            keywords = {"verification": "~ T"}
        elif design == "time":
            times = rng.random(900) + 1 - data["D"]
            censoring_times = rng.exponential(3, 900)
            data = data.assign(
                D=1 * (times < censoring_times), t=np.minimum(times, censoring_times)
            )
            keywords = {"time": "t", "horizon": 1}
        return tabulate_estimates(build_model(data, **keywords).fit())

    estimates, std_errs = np.array([estimate(seed) for seed in range(150)]).T
    assert_allclose(std_errs.mean(axis=1), estimates.std(axis=1), rtol=0.2)


def test_params_do_not_depend_on_units_direction_or_row_order():
    data = simulate_data()
    expected = build_model(data).fit()
    changed = data.assign(T=-1e-9 * data["T"], x=1e6 * data["x"]).sample(frac=1, random_state=0)
    actual = build_model(changed, direction="lower").fit()
    assert_allclose(actual.tvalues, expected.tvalues, rtol=1e-6)
    at = AT | {"x": 1e6 * AT["x"]}
    assert_allclose(actual.auc(at)["ci_lower"], expected.auc(AT)["ci_lower"], rtol=1e-6)
    columns = ["estimate", "std_err"]
    assert_allclose(
        actual.evaluate(-1e-9, at)[columns], expected.evaluate(1, AT)[columns], rtol=1e-6
    )
    cutoff = expected.threshold(AT, sensitivity=0.8)["ci_lower"]
    assert_allclose(actual.threshold(at, sensitivity=0.8)["ci_upper"], -1e-9 * cutoff, rtol=1e-6)


@pytest.mark.parametrize("shift", [0, 1])
def test_coarse_marker_has_the_auc_of_fair_ties(shift):
    status = np.arange(20_000) % 2
    marker = (np.random.default_rng(0).normal(size=20_000) + shift * status).round()
    actual = rf.ROCGLM(marker, None, status).fit().auc()["estimate"].item()
    assert actual == pytest.approx(rf.accuracy(marker, status).hum, abs=0.01)


def test_arrays_equal_formula():
    data = simulate_data().assign(late=lambda frame: frame["stage"].map({"early": 0, "late": 1}))
    expected = build_model(data, weights="weight").fit()
    model = rf.ROCGLM(
        data["T"].to_numpy(),
        data[["x"]].assign(const=1),
        data["D"],
        roc=data[["late", "x"]].to_numpy(),
        weights=data["weight"],
    )
    assert_allclose(model.fit().bse, expected.bse)
    assert_allclose(model.fit().auc({"z1": 1, "z2": 0.5})["estimate"], expected.auc(AT)["estimate"])


@pytest.mark.parametrize("labels", [(False, True), ("well", "ill")])
def test_status_dtype_does_not_change_the_model(labels):
    data = simulate_data()
    expected = build_model(data, roc="~ weight").fit().params
    data["D"] = np.take(labels, data["D"])
    actual = build_model(data, roc="~ weight", positive=labels[1]).fit().params
    pd.testing.assert_series_equal(actual, expected)


def test_common_curve_needs_no_covariate_values():
    result = build_model(simulate_data(), roc=None).fit()
    assert_allclose(result.auc({"x": [-1, 1]})["estimate"], result.auc()["estimate"].item())
    assert result.auc()["estimate"].item() == pytest.approx(
        result.adjusted_auc()["estimate"].item(), abs=0.01
    )


def test_cutoff_beyond_controls_has_no_sensitivity():
    table = build_model(simulate_data()).fit().evaluate(5, AT).set_index("measure")
    assert table.loc["sensitivity", ["estimate", "ci_lower"]].isna().all()
    assert "beyond every control" in table.loc["sensitivity", "note"]
    assert table.loc["specificity", "estimate"] == 1


def test_tests_of_terms_and_of_constant_accuracy_use_the_slopes():
    result = build_model(simulate_data()).fit()
    assert_allclose(result.wald_test_terms().table["pvalue"].astype(float), result.pvalues[2:])
    joint_test = result.f_test(np.eye(4)[2:])
    assert result.tests().loc["accuracy", "pvalue"] == pytest.approx(joint_test.pvalue)
    text = str(result.summary())
    assert "~ stage + x" in text
    assert "probit_fpr" in text
    assert not hasattr(result, "predict")


def test_saved_result_keeps_its_numbers():
    result = build_model(simulate_data(), link="logit", fpr=5).fit(cov_type="bootstrap", n_boot=50)
    loaded = pickle.loads(pickle.dumps(result))
    assert isinstance(loaded, rf.ROCGLMResults)
    pd.testing.assert_frame_equal(tabulate_estimates(loaded), tabulate_estimates(result))
    assert_allclose(loaded.model.fit().params, result.params)
    loaded.remove_data()
    stripped = pickle.loads(pickle.dumps(loaded))
    pd.testing.assert_frame_equal(stripped.conf_int(), result.conf_int())
    assert "logit_fpr" in str(stripped.summary())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"formula": "T ~ x * D"}, "Neither formula of ROCGLM may use the status 'D'"),
        ({"roc": "T ~ x"}, "roc= has no left side"),
        ({"fpr": [0, 0.5]}, "strictly between 0 and 1"),
        ({"fpr": 1}, "fpr= must be a whole number from 2"),
        ({"link": "cloglog"}, "link= must be 'probit' or 'logit'"),
        ({"formula": "T ~ x + dose", "roc": None}, "Among the controls, 'dose' is constant"),
        ({"formula": "np.maximum(T, 0) ~ x"}, "detection limit"),
    ],
)
def test_invalid_model_raises(keywords, message):
    with pytest.raises(ValueError, match=message):
        build_model(simulate_data().eval("dose = D * weight"), **keywords)


@pytest.mark.parametrize("is_separated", ["D == 1", "stage == 'late'"])
def test_separated_cases_raise(is_separated):
    data = simulate_data()
    data["T"] += 20 * data.eval(is_separated)
    with pytest.raises(rf.SolverError, match="no finite fit"):
        build_model(data).fit()


def test_notes_on_constant_accuracy_name_roc_keyword():
    results = build_model(simulate_data(60), roc=None).fit()
    note = results.get_margeff().summary_frame()["note"].item()
    assert note == "0 by assumption, since roc= has no term x"
    assert "roc= has no covariate" in str(results.summary())


def test_invalid_limits_error_lists_none():
    with pytest.raises(ValueError, match=r'must be "auto" or None.*not \(100, None\)'):
        build_model(simulate_data(60), limits=(100, None))


def test_quantile_weights_is_none():
    assert build_model(simulate_data(60)).fit().quantile_weights is None


def test_summary_xname_renames_slopes_of_curve():
    results = build_model(simulate_data(60), roc="~ stage").fit()
    names = results.summary2(xname=["Late"]).tables[1].index.tolist()
    assert names == ["Intercept", "probit_fpr", "Late"]


def test_contrast_may_omit_control_covariates():
    results = build_model(simulate_data(60), roc="~ stage").fit()
    actual = results.contrast({"stage": "late"}, {"stage": "early"})
    expected = results.contrast({"stage": "late", "x": 1}, {"stage": "early", "x": 1})
    pd.testing.assert_frame_equal(actual, expected.drop(columns=["x", "versus_x"]))
