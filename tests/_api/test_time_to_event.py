"""``time=``, ``horizon=`` and ``censoring=`` at every entry point."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import CumIncidenceRight

import rocformula as rf

HEART = rf.datasets.load_heart_failure().rename(
    columns={"DEATH_EVENT": "D", "serum_creatinine": "a", "ejection_fraction": "b"}
)
OUTCOME = {"time": "time", "horizon": 180}
BASE = pd.DataFrame({"t": [1, 2, 2, 3, 4, 5], "e": [1, 1, 0, 1, 0, 0], "m": [6, 2, 5, 4, 3, 1]})
COLUMNS = ["estimate", "std_err"]


def analyze_base(data=BASE, **options):
    return rf.accuracy("m", "e", data=data, **{"time": "t", "horizon": 3.5} | options)


def analyze_heart(marker="a", data=HEART, **options):
    return rf.accuracy(marker, "D", data=data, **OUTCOME | options)


def simulate_cohort(n_rows, seed=0, competing_rate=0.0):
    """Censoring follows the marker; `D` is the status at time 0.5 without censoring."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, n_rows))
    marker = 0.6 * x + 0.8 * noise
    scales = [
        np.exp(-0.8 * marker) * 1.5,
        np.exp(-marker),
        np.ones(n_rows) / (competing_rate + 1e-9),
    ]
    times = rng.exponential(scales)
    status = (times[1] <= 0.5) & (times[1] < times[2])
    return pd.DataFrame(
        {"m": np.exp(marker), "x": x, "t": times.min(0), "e": times.argmin(0), "D": status}
    )


def compute_default_weights(data, covariates):
    """Return the status at 0.5 and 1 / G by statsmodels, for untied times."""
    exog = np.c_[special.ndtri((stats.rankdata(data["m"]) - 0.5) / len(data)), data[covariates]]
    is_censored = ((data["e"] == 0) & (data["t"] <= 0.5)).to_numpy()
    times = data["t"].to_numpy()
    risks = np.exp(exog @ PHReg(times, exog, is_censored).fit().params)
    increments = is_censored / (np.less_equal.outer(times, times) @ risks)
    weights = np.exp(risks * (np.greater.outer(times, times) @ increments)) * ~is_censored
    return data.assign(D=(data["e"] == 1) & (times <= 0.5), w=weights)


# The values of riskRegression::Score 2026.03.11. Under Cox weights and tied times, its error is 3%
# above the exact derivative of the estimate, so that row has its error with conservative = TRUE.
@pytest.mark.parametrize(
    ("censoring", "auc", "std_err", "difference", "difference_std_err"),
    [
        ("~ 1", 0.691531445262, 0.0385906602045, -0.0623260250515, 0.0533917059823),
        ("~ a + age", 0.702875007122, 0.03766076, -0.0730314923989, 0.0531234545261),
    ],
)
def test_heart_failure_matches_score(censoring, auc, std_err, difference, difference_std_err):
    first = analyze_heart(censoring=censoring)
    compared = analyze_heart("b", direction="lower", censoring=censoring).compare(first).iloc[0]
    assert_allclose([first.hum, compared["estimate"]], [auc, difference], atol=1e-8)
    assert_allclose([first.bse["hum"], compared["std_err"]], [std_err, difference_std_err], 0.01)


def test_cox_weights_without_ties_match_score_exactly():
    data = HEART.assign(time=HEART["time"] - HEART.index / 1000)
    actual = analyze_heart(data=data, censoring="~ a + age").auc()[COLUMNS].iloc[0]
    assert_allclose(actual, [0.7031798823701, 0.0375844802986], rtol=1e-6)


@pytest.mark.parametrize(
    ("censoring", "auc", "std_err"),
    [("~ 1", 0.649658477843, 0.0335651014657), ("~ mspike + age", 0.653949142174, 0.0336241382733)],
)
def test_competing_risk_matches_score(read_shared_csv, censoring, auc, std_err):
    data = read_shared_csv("mgus2.csv").dropna(subset=["mspike", "hgb"])
    options = {"time": "etime", "horizon": 120, "positive": 1, "censoring": censoring}
    results = rf.accuracy("mspike", "event", data=data, **options)
    assert results.hum == pytest.approx(auc, abs=1e-8)
    assert results.bse["hum"] == pytest.approx(std_err, rel=0.002)


def test_cox_error_equals_numerical_derivative_in_weights():
    data = HEART.iloc[::6]
    estimates = [
        analyze_heart(data=data, censoring="~ a + age", weights=weights).hum
        for weights in 1 + 1e-6 * np.eye(len(data))
    ]
    expected = np.std(estimates, ddof=1) / 1e-6 * np.sqrt(len(data))
    actual = analyze_heart(data=data, censoring="~ a + age").bse["hum"]
    assert actual == pytest.approx(expected, rel=0.02)


def test_event_tied_with_censoring_leaves_risk_set_first():
    results = analyze_base(censoring="~ 1")
    assert results.hum == pytest.approx(0.85)
    assert_allclose(results.classification_table().sum(axis=1), [8 / 3, 10 / 3])


def test_censoring_survival_of_zero_after_horizon_has_no_effect():
    data = BASE.assign(t=[1, 2, 2, 3, 5, 5], e=[1, 1, 0, 1, 1, 0])
    assert analyze_base(data).hum == pytest.approx(0.85, abs=1e-14)


def test_reversed_score_gets_note_on_direction():
    results = analyze_base(BASE.assign(m=-BASE["m"]))
    assert results.hum == pytest.approx(0.15)
    assert 'direction="lower"' in " ".join(results.summary().notes)


def test_timedeltas_equal_days():
    data = HEART.assign(time=pd.to_timedelta(HEART["time"], unit="D"))
    results = analyze_heart(data=data, horizon=pd.Timedelta(hours=180 * 24))
    assert_allclose(results.auc()[COLUMNS], analyze_heart().auc()[COLUMNS])
    assert "time = 180 days" in results.summary().as_text()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"t": [1, -2, 2, 3, 4, 5]}, {}, "'t' is negative in 1 row, first at the index 1"),
        ({"t": [1, 2, None, 3, 4, 5]}, {}, "'t' is missing in 1 row"),
        ({"t": [1, 2, 2, 3, 4, np.inf]}, {}, "infinite"),
        ({"t": pd.date_range("2020-01-01", periods=6)}, {}, "holds dates"),
        ({"t": pd.to_timedelta(BASE["t"], unit="D")}, {}, "holds timedeltas"),
        ({}, {"horizon": pd.Timedelta(days=3)}, "must be a number"),
        ({"e": BASE["e"] + 1}, {}, "censoring must be 0"),
        ({"e": BASE["e"] + 1}, {"positive": 2}, "censoring must be 0"),
        ({"e": 0}, {}, "has no event"),
        ({"e": [1, 2, 0, 1, 0, 0]}, {}, "Name the cause of interest"),
        ({}, {"positive": 0}, "0 means censored"),
        ({}, {"horizon": 0.5}, "before the first event"),
        ({}, {"horizon": 5}, "follow-up ends at 5"),
        ({"t": 365 * BASE["t"]}, {}, "in the units of 't'"),
        ({"t": [3, 700, 700, 900, 950, 990]}, {}, "only one event"),
        ({}, {"horizon": None}, "horizon= must be"),
        ({}, {"horizon": "1y"}, "horizon= must be"),
        ({}, {"horizon": []}, "1 to 200 times"),
        ({}, {"horizon": [0.5, 5]}, "before the first event"),
        ({}, {"time": None}, "horizon= would have no effect without time="),
        ({}, {"verification": "~ m"}, "verification= does not combine with time="),
        ({}, {"order": [0, 1]}, "order= does not combine with time="),
        ({}, {"censoring": "~ t"}, "censoring= may not use 't'"),
        ({}, {"adjust": "~ t"}, "'t' is part of the outcome"),
    ],
)
def test_invalid_outcome_raises(columns, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        analyze_base(BASE.assign(**columns), **options)


def test_missing_event_drops_row():
    data = HEART.assign(D=HEART["D"].mask(HEART.index % 9 == 0))
    assert analyze_heart(data=data).hum == analyze_heart(data=data.dropna()).hum


def test_text_causes_equal_numeric_codes():
    data = simulate_cohort(200, competing_rate=0.5)
    labeled = data.assign(e=np.array(["Censored", "relapse", "death"])[data["e"]])
    expected = analyze_base(data, horizon=0.5, positive=1).hum
    assert analyze_base(labeled, horizon=0.5, positive="relapse").hum == expected


def test_no_censoring_by_horizon_equals_binary_status():
    data = HEART.assign(D=HEART["D"] | (HEART["time"] <= 180))
    expected = rf.accuracy(data["a"], data["time"] <= 180).auc()[COLUMNS]
    assert_allclose(analyze_heart(data=data).auc()[COLUMNS], expected, rtol=0.005)


def test_default_weights_remove_bias_of_kaplan_meier():
    data = simulate_cohort(40_000)
    # Censoring at the end of the study must not dilute the model of earlier dropout.
    data = data.assign(e=data["e"] * (data["t"] <= 0.6), t=data["t"].clip(upper=0.6))
    true_auc = rf.accuracy("m", "D", data=data).hum
    assert analyze_base(data, horizon=0.5).hum == pytest.approx(true_auc, abs=0.004)
    assert analyze_base(data, horizon=0.5, censoring="~ 1").hum > true_auc + 0.008


def test_default_weights_match_phreg_at_every_entry_point():
    data = simulate_cohort(250).drop(columns="D")
    outcome = {"time": "t", "horizon": 0.5}
    weighted = compute_default_weights(data, [])
    expected = rf.accuracy("m", "D", data=weighted, weights="w").hum
    assert analyze_base(data, **outcome).hum == pytest.approx(expected, abs=1e-7)
    arrays = rf.accuracy(*data[["m", "e"]].to_numpy().T, time=data["t"].to_numpy(), horizon=0.5)
    assert arrays.hum == pytest.approx(expected, abs=1e-7)
    screened = rf.screen(data, "e", **outcome)
    assert sorted(screened.index) == ["m", "x"]
    assert screened.loc["m", "estimate"] == pytest.approx(expected, abs=1e-7)

    weighted = compute_default_weights(data, ["x"])
    expected = rf.accuracy("m", "D", data=weighted, weights="w", adjust="~ x").hum
    assert analyze_base(data, **outcome, adjust="~ x").hum == pytest.approx(expected, abs=1e-3)
    for model in rf.CQR, rf.LocationScale, rf.TransformationModel:
        expected = model.from_formula("np.log(m) ~ x * D", weighted, weights="w").fit().params
        actual = model.from_formula("np.log(m) ~ x * e", data, status="e", **outcome).fit().params
        assert_allclose(actual[:2], expected[:2], atol=1e-5)
    exog = np.c_[data["x"], data["x"] * weighted["D"]]
    arrays = rf.LocationScale(np.log(data["m"]), exog, data["e"], time=data["t"], horizon=0.5)
    expected = rf.LocationScale.from_formula("np.log(m) ~ x * D", weighted, weights="w").fit()
    assert_allclose(arrays.fit().params[:2], expected.params[:2], atol=1e-5)


def test_prevalence_is_aalen_johansen_incidence():
    data = simulate_cohort(400, competing_rate=0.5)
    incidence = CumIncidenceRight(data["t"].to_numpy(), data["e"].to_numpy())
    expected = incidence.cinc[0][incidence.times <= 0.5][-1]
    results = analyze_base(data, horizon=0.5, positive=1, censoring="~ 1")
    assert_allclose(results.evaluate(1, prevalence="~ 1")["prevalence"], expected, rtol=1e-6)
    n_competing = ((data["e"] == 2) & (data["t"] <= 0.5)).sum()
    assert f"{n_competing} with a competing event" in results.summary().as_text()


def test_counts_weights_and_clusters_combine_with_time():
    counts = 1 + HEART.index % 2
    repeated = HEART.loc[HEART.index.repeat(counts)].reset_index()
    expected = analyze_heart(data=repeated).auc()[COLUMNS]
    assert_allclose(analyze_heart(freq_weights=counts).auc()[COLUMNS], expected)
    weighted = analyze_heart(weights=1000 * counts, censoring="~ 1").auc()[COLUMNS]
    clustered = analyze_heart(data=repeated, groups="index", censoring="~ 1").auc()[COLUMNS]
    assert_allclose(clustered, weighted, rtol=1e-6)


def test_results_ignore_row_order_time_units_and_monotone_transforms():
    data = HEART.sample(frac=1, random_state=0).eval("time = time / 365.25").eval("a = a ** 3")
    actual = analyze_heart(data=data, horizon=180 / 365.25).auc()[COLUMNS]
    assert_allclose(actual, analyze_heart().auc()[COLUMNS])


def test_summary_notes_extreme_weights():
    assert "exceeds 10" not in analyze_heart().summary().as_text()
    assert "censoring weight exceeds 10" in " ".join(analyze_heart(horizon=260).summary().notes)


def test_wide_panel_limits_censoring_covariates():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(299, 150))).add_prefix("m")
    data = noise.join(HEART[["a", "time", "D"]])
    results = rf.MarkerCombination.from_formula("D ~ .", data, **OUTCOME).fit("best-marker")
    assert "time" not in results.params.index
    assert "strongest 10 of 151 columns" in results.validate(n_repeats=1).summary().as_text()


def test_panel_refits_censoring_in_each_fold_and_on_external_cohort():
    def fit_panel(data):
        return rf.MarkerCombination.from_formula("D ~ a + b", data, **OUTCOME).fit("normal")

    test_rows, training_rows = np.arange(0, 299, 2), np.arange(1, 299, 2)
    held_out = fit_panel(HEART).validate(cv=[(training_rows, test_rows)])
    external = fit_panel(HEART.iloc[training_rows]).validate(HEART.iloc[test_rows])
    assert held_out.hum == pytest.approx(external.hum, abs=1e-9)
    assert_allclose(held_out.get_concordance()["estimate"], external.get_concordance()["estimate"])


def test_panel_validate_predictions_resolves_caller_names_in_censoring():
    def to_decades(age):
        return age / 10

    model = rf.MarkerCombination.from_formula(
        "D ~ a", HEART[::2], censoring="~ to_decades(age)", **OUTCOME
    )
    assert model.fit("equal").validate_predictions(HEART[1::2]).nobs == len(HEART[1::2])


def test_saved_results_keep_numbers_and_drop_times():
    regression = rf.CQR.from_formula("a ~ age * D", HEART, **OUTCOME).fit(curve="empirical")
    for results, at in (analyze_heart(), None), (regression, {"age": 60}):
        loaded = pickle.loads(pickle.dumps(results))
        pd.testing.assert_frame_equal(loaded.roc(at, 0.2), results.roc(at, 0.2))
    results = analyze_heart(data=HEART.eval("time = time + 0.123"))
    expected = results.summary().as_text()
    results.remove_data()
    assert np.float64(4.123).tobytes() not in (content := pickle.dumps(results))
    assert pickle.loads(content).summary().as_text() == expected


def test_pairing_different_horizons_raises():
    with pytest.raises(ValueError, match="differ in their status"):
        analyze_heart().compare(analyze_heart("b", horizon=90))


def test_predictive_value_error_equals_numerical_derivative_in_weights():
    data = simulate_cohort(80, seed=1)

    def estimate_predictive_values(weights):
        results = analyze_base(data, horizon=0.5, censoring="~ x", weights=weights)
        return results.evaluate(1).iloc[-2:]

    estimates = [estimate_predictive_values(w)["estimate"] for w in 1 + 1e-6 * np.eye(80)]
    expected = np.std(estimates, axis=0, ddof=1) / 1e-6 * np.sqrt(80)
    assert_allclose(estimate_predictive_values(None)["std_err"], expected, rtol=0.02)
