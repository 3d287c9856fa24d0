"""The estimates of `validate_predictions`, against other libraries and closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.nonparametric.smoothers_lowess import lowess
from statsmodels.stats.proportion import proportion_confint

import rocformula as rf

CALIBRATION = ["calibration_in_the_large", "calibration_slope"]


def test_measures_match_r_on_pima(read_shared_csv):
    reference = read_shared_csv("reference_values.csv").query("data == 'pima'")
    reference = reference.set_index("quantity")
    expected = reference["estimate"]
    data = read_shared_csv("pima_te.csv").assign(**{"(Intercept)": 1})
    coefficients = expected.filter(like="coefficient ").rename(lambda name: name.split()[1])
    risk = expit(data[coefficients.index] @ coefficients)
    result = rf.validate_predictions(risk, data["type"], positive="Yes", cov_type="iid")
    metrics = result.get_metrics()

    names = ["auc", "brier", "calibration-in-the-large (Intercept)", "recalibration qlogis(risk)"]
    columns = ["estimate", "std_err"]
    actual = metrics.loc[["auc", "brier", *CALIBRATION], columns]
    assert_allclose(actual, reference.loc[names, columns], atol=1e-6)
    errors = metrics.loc[["ici", "e90"], "estimate"]
    assert_allclose(errors, expected[["val.prob Eavg", "val.prob E90"]], atol=1e-9)
    benefit = result.get_net_benefit([0.1, 0.2, 0.3, 0.5])
    assert_allclose(benefit["estimate"], expected.filter(like="net benefit risk"), atol=1e-9)
    assert_allclose(benefit["treat_all"], expected.filter(like="net benefit all"), atol=1e-9)
    assert_allclose(result.get_average_precision()["estimate"], expected["average precision"])


@pytest.mark.parametrize("cov_type", ["iid", "robust"])
def test_recalibration_matches_logistic_regression(simulate_risks, cov_type):
    data = simulate_risks()
    logits = logit(data["risk"].to_numpy())
    ones = np.ones(len(data))
    models = [
        GLM(data["D"].to_numpy(), ones, Binomial(), offset=logits),
        GLM(data["D"].to_numpy(), np.c_[ones, logits], Binomial()),
    ]
    is_robust = cov_type == "robust"
    fits = [model.fit(cov_type="HC0" if is_robust else "nonrobust", tol=1e-12) for model in models]
    metrics = rf.validate_predictions("risk", "D", data=data, cov_type=cov_type).get_metrics()
    assert_allclose(metrics.loc[CALIBRATION, "estimate"], [fit.params[-1] for fit in fits])
    bessel_factor = np.sqrt(200 / 199) if is_robust else 1
    expected = [fit.bse[-1] * bessel_factor for fit in fits]
    assert_allclose(metrics.loc[CALIBRATION, "std_err"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "power", "decimals"), [(40, 1, 9), (500, 1, 9), (500, 4, 9), (500, 1, 2)]
)
def test_calibration_curve_matches_lowess(simulate_risks, n_rows, power, decimals):
    data = simulate_risks(n_rows)
    risk = (data["risk"].to_numpy() ** power).round(decimals)
    smoothed = lowess(data["D"], risk, 2 / 3, 0, 0.01 * np.ptp(risk), return_sorted=False)
    result = rf.validate_predictions(risk, data["D"])
    errors = np.abs(smoothed - risk)
    expected = [errors.mean(), np.quantile(errors, 0.9)]
    assert_allclose(result.get_metrics().loc[["ici", "e90"], "estimate"], expected, atol=1e-6)
    actual = result.get_calibration_curve(risk)["estimate"]
    assert_allclose(actual, smoothed.clip(0, 1), atol=1e-6)


def test_calibration_curve_is_nan_outside_predictions(simulate_risks):
    result = rf.validate_predictions("rival", "D", data=simulate_risks())
    table = result.get_calibration_curve([0, 0.3, 1])
    assert table["ci_upper"].isna().tolist() == [True, False, True]
    assert table["note"][0] == "outside the range of the predictions"


def test_calibration_bins_have_wilson_intervals(simulate_risks):
    data = simulate_risks()
    table = rf.validate_predictions("risk", "D", data=data).calibration(4)
    bins = data.groupby(pd.qcut(data["risk"], 4))
    assert_allclose(table["predicted"], bins["risk"].mean())
    limits = proportion_confint(bins["D"].sum(), bins.size(), method="wilson")
    assert_allclose(table[["ci_lower", "ci_upper"]].T, limits)


def test_net_benefit_matches_mean_of_gains(simulate_risks):
    data = simulate_risks()
    thresholds = np.array([0.5, 0.1, 0.9, 0.1, 0.3])
    odds = (thresholds / (1 - thresholds))[:, None]
    gains = (data["risk"].to_numpy() >= thresholds[:, None]) * np.where(data["D"], 1, -odds)
    table = rf.validate_predictions("risk", "D", data=data).get_net_benefit(thresholds)
    assert_allclose(table["estimate"], gains.mean(axis=1))
    assert_allclose(table["std_err"], gains.std(axis=1, ddof=1) / np.sqrt(len(data)))


def test_net_benefit_counts_risk_at_threshold_as_positive():
    result = rf.validate_predictions([0, 0.3 - 0.1, 0.2, 0.6], [0, 1, 0, 1])
    table = result.get_net_benefit([0, 0.2, 0.9])
    assert_allclose(table["estimate"], [0.5, 0.4375, 0])
    assert (table["ci_upper"] > table["ci_lower"] + 0.1).all()
    with pytest.raises(ValueError, match="must be below 1"):
        result.get_net_benefit(1)


def test_stated_prevalence_weights_every_measure():
    risk = np.repeat([0.5, 0.01, 0.5, 0.01], [8, 2, 1, 9])
    result = rf.validate_predictions(risk, np.repeat([1, 0], 10), prevalence=0.05)
    assert_allclose(result.get_net_benefit(0.1)["estimate"], 0.05 * 0.8 - 0.95 * 0.1 / 9)
    ppv = 0.05 * 0.8 / (0.05 * 0.8 + 0.95 * 0.1)
    assert_allclose(result.calibration(2)["estimate"].iloc[-1], ppv)
    assert_allclose(result.evaluate(0.5).set_index("measure").loc["ppv", "estimate"], ppv)
    assert_allclose(result.get_average_precision()["estimate"], 0.8 * ppv + 0.2 * 0.05)
    expected_rate = 0.05 * risk[:10].mean() + 0.95 * risk[10:].mean()
    assert_allclose(result.get_metrics()["estimate"]["observed_to_expected"], 0.05 / expected_rate)


def test_calibration_in_the_large_fixes_slope_at_one():
    outcomes = np.repeat([1, 0, 1, 0], [3, 7, 5, 5])
    metrics = rf.validate_predictions(np.repeat([0.2, 0.6], 10), outcomes).get_metrics()
    slope = (logit(0.5) - logit(0.3)) / (logit(0.6) - logit(0.2))
    assert_allclose(metrics.loc[CALIBRATION, "estimate"], [0, slope], atol=1e-9)


def test_extreme_risks_are_excluded_from_logit_metrics_only():
    result = rf.validate_predictions([0, 0, 0.5, 0.5, 1, 1], [0, 1, 0, 1, 1, 0])
    metrics = result.get_metrics()
    assert metrics["estimate"]["brier"] == pytest.approx(2.5 / 6)
    assert metrics["note"]["calibration_in_the_large"] == "excludes 4 rows with a risk of 0 or 1"
    assert metrics.loc["calibration_slope"].drop("note").isna().all()
    assert "undefined" in str(result.summary())


@pytest.mark.parametrize(
    "risk",
    [[0.1, 0.2, 0.3, 0.7, 0.8, 0.9], [0.3] * 6, [0] * 6, [0, 0, 0, 1, 1, 1], [1e-200, 1e-9] * 3],
    ids=["separated", "constant", "zero", "perfect", "tiny"],
)
def test_degenerate_risks_give_ordered_intervals(risk):
    outcomes = np.repeat([0, 1], 3)
    result = rf.validate_predictions(risk, outcomes)
    metrics = result.get_metrics()
    assert metrics["estimate"]["brier"] == pytest.approx(np.mean((outcomes - risk) ** 2))
    assert np.isnan(metrics["estimate"]["calibration_slope"]) == (risk[0] != 1e-200)
    tables = metrics, result.get_net_benefit(), result.calibration(), result.get_calibration_curve()
    for table in tables:
        assert not (table["ci_lower"] > table["estimate"] + 1e-12).any()
        assert not (table["ci_upper"] < table["estimate"] - 1e-12).any()
    differences = result.compare(result)["estimate"].dropna()
    assert not differences.any()


def test_four_classes_equal_their_binary_events(four_classes):
    probabilities, classes = four_classes
    result = rf.validate_predictions(probabilities.iloc[:, ::-1], classes)
    assert result.hum == rf.accuracy(probabilities @ np.arange(4), classes).hum
    columns = ["estimate", "std_err"]
    mild = rf.validate_predictions(probabilities["mild"], classes == "mild")
    metrics = result.get_metrics().query("category == 'mild'")
    assert_allclose(metrics[columns], mild.get_metrics()[1:][columns], atol=1e-10)
    late = rf.validate_predictions(probabilities.iloc[:, 2:].sum(axis=1), classes >= "moderate")
    benefit = result.get_net_benefit([0.2, 0.5]).query("at_least == 'moderate'")
    columns += ["ci_lower", "treat_all"]
    assert_allclose(benefit[columns], late.get_net_benefit([0.2, 0.5])[columns])


def test_results_do_not_depend_on_row_order(simulate_risks):
    data = simulate_risks().round({"risk": 2})
    first, second = (
        rf.validate_predictions("risk", "D", data=frame, weights="weight")
        for frame in (data, data.sample(frac=1, random_state=0))
    )
    for method in "get_metrics", "get_net_benefit", "calibration", "get_calibration_curve":
        pd.testing.assert_frame_equal(getattr(first, method)(), getattr(second, method)())
