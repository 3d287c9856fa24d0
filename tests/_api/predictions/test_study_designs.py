"""Predicted probabilities under each study design, against the jackknife and equivalent data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import SurvfuncRight

import rocformula as rf

THRESHOLDS = [0.2, 0.5]
KAPLAN_MEIER = {"time": "time", "horizon": 1, "censoring": "~ 1"}


def tabulate_measures(result):
    metrics = result.get_metrics().drop(["ici", "e90"])
    tables = metrics, result.get_net_benefit(THRESHOLDS), result.get_average_precision()
    return pd.concat(tables)[["estimate", "std_err"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "keywords",
    [
        {"weights": "weight", "groups": "cluster"},
        {"prevalence": 0.2},
        {"verification": "~ x", "correction": "ipw"},
        {"verification": "~ x"},
        KAPLAN_MEIER,
        {**KAPLAN_MEIER, "censoring": "~ x"},
    ],
    ids=str,
)
def test_standard_errors_match_jackknife(simulate_risks, keywords):
    data = simulate_risks()
    if "verification" in keywords:
        data["D"] = data["D"].where(data.index % 5 > 0)
    units = data["cluster"] if "groups" in keywords else data.index.to_series()

    def estimate(rows):
        outcome = "event" if "time" in keywords else "D"
        return tabulate_measures(rf.validate_predictions("risk", outcome, data=rows, **keywords))

    replicates = np.array([estimate(data[units != unit])["estimate"] for unit in units.unique()])
    expected = replicates.std(axis=0) * np.sqrt(len(replicates) - 1)
    assert_allclose(estimate(data)["std_err"], expected, rtol=0.15)


def test_stratified_errors_match_survey_formula(simulate_risks):
    data = simulate_risks()
    data["risk"] *= 1 - 0.3 * data["stratum"]
    design = {"weights": "weight", "groups": "cluster", "strata": "stratum"}
    result = rf.validate_predictions("risk", "D", data=data, **design)
    terms = [
        (data["D"] - data["risk"]) ** 2,
        (data["risk"] >= 0.2) * np.where(data["D"], 1, -0.25),
    ]
    rows = result.get_metrics().loc["brier"], result.get_net_benefit(0.2).iloc[0]
    weights = data["weight"] / data["weight"].sum()
    for values, row in zip(terms, rows):
        effects = weights * (values - weights @ values)
        strata = effects.groupby([data["stratum"], data["cluster"]]).sum().groupby("stratum")
        assert row["estimate"] == pytest.approx(weights @ values)
        assert row["std_err"] == pytest.approx(np.sqrt(strata.var() @ strata.size()), rel=1e-6)


@pytest.mark.parametrize("keywords", [{"weights": "weight"}, {"prevalence": 0.1}], ids=str)
def test_net_benefit_of_singleton_clusters_equals_independent_rows(simulate_risks, keywords):
    data = simulate_risks()
    independent, clustered = (
        rf.validate_predictions("risk", "D", data=data, groups=groups, **keywords)
        for groups in (None, data.index)
    )
    assert_allclose(
        *(result.get_net_benefit()["std_err"] for result in (independent, clustered)), atol=1e-9
    )


def test_integer_weights_equal_repeated_rows(simulate_risks):
    data = simulate_risks().assign(count=np.arange(200) % 3 + 1)
    repeated = rf.validate_predictions("risk", "D", data=data.loc[data.index.repeat(data["count"])])
    counted = rf.validate_predictions("risk", "D", data=data, freq_weights="count")
    weighted = rf.validate_predictions("risk", "D", data=data, weights="count")
    pd.testing.assert_frame_equal(counted.get_metrics(), repeated.get_metrics())
    assert_allclose(*(tabulate_measures(result)["estimate"] for result in (weighted, repeated)))
    errors = (
        result.get_metrics().loc[["ici", "e90"], "estimate"] for result in (weighted, repeated)
    )
    assert_allclose(*errors, atol=0.002)


def test_censored_event_rate_is_kaplan_meier(simulate_risks):
    data = simulate_risks()
    survival = SurvfuncRight(data["time"], data["event"])
    incidence = 1 - survival.surv_prob[survival.surv_times <= 1][-1]
    result = rf.validate_predictions("risk", "event", data=data, **KAPLAN_MEIER)
    assert_allclose(result.get_net_benefit(0)[["estimate", "treat_all"]], incidence)
    ratio = result.get_metrics()["estimate"]["observed_to_expected"]
    assert ratio == pytest.approx(incidence / data["risk"].mean())
    assert_allclose(result.get_average_precision()["prevalence"], incidence)
    assert_allclose(result.evaluate(0).set_index("measure").loc["ppv", "estimate"], incidence)
    assert result.calibration()["n"].sum() == len(data)


def test_validate_predictions_dict_is_indexed_by_horizon(simulate_risks):
    data = simulate_risks()
    keywords = {"data": data, "time": "time"}
    result = rf.validate_predictions(
        {0.5: "rival", 1: "risk"}, "event", horizon=[0.5, 1], **keywords
    )
    expected = rf.validate_predictions("rival", "event", horizon=0.5, **keywords).get_metrics()
    actual = result.get_metrics().query("horizon == 0.5")
    assert_allclose(actual["estimate"], expected["estimate"])
    with pytest.raises(ValueError, match=r"has the horizons 1, but not horizon=2"):
        rf.validate_predictions({1: "risk"}, "event", horizon=2, **keywords)


def test_subgroups_equal_subsets(simulate_risks):
    data = simulate_risks()
    result = rf.validate_predictions("risk", "D", data=data, by="sex")
    subset = rf.validate_predictions("risk", "D", data=data, subset=data["sex"] == 1)
    metrics = result.get_metrics().query("sex == 1").drop(columns="sex")
    pd.testing.assert_frame_equal(metrics, subset.get_metrics())
    benefit = result.get_net_benefit(THRESHOLDS).query("sex == 1")
    assert_allclose(benefit["ci_lower"], subset.get_net_benefit(THRESHOLDS)["ci_lower"])
    with pytest.raises(ValueError, match="by= does not combine with prevalence="):
        rf.validate_predictions("risk", "D", data=data, by="sex", prevalence=0.1)
