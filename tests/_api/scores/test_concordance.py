"""Harrell's and Uno's C, against R's survival package and against a sum over all pairs."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf


def simulate_cohort(seed, n_rows, is_tied):
    rng = np.random.default_rng(seed)
    score = rng.normal(size=n_rows)
    times = rng.exponential(size=n_rows) * np.exp(-score / 2)
    if is_tied:
        score, times = score.round(), np.ceil(4 * times) / 4
    events = rng.choice(3, n_rows, p=[0.3, 0.5, 0.2])
    return pd.DataFrame({"s": score, "t": times, "e": events, "w": rng.uniform(0.5, 2, n_rows)})


def compute_concordance_by_pairs(data, method, tie_credit=0.5):
    score, times, events, weights = data[["s", "t", "e", "w"]].to_numpy().T
    uncensored = np.ones(len(data))
    is_event = events == 1
    if method == "uno":
        is_event &= times <= 1
        for time in np.unique(times[(events == 0) & (times <= 1)]):
            censored = weights[(events == 0) & (times == time)].sum()
            uncensored[times > time] *= 1 - censored / (censored + weights[times > time].sum())
    time_i, time_j = times[:, None], times[None]
    outlasts = (time_j > time_i) | ((time_j == time_i) & (events != 1))
    competed = (time_j < time_i) & (events == 2)
    pairs = np.outer(weights * is_event / uncensored, weights)
    pairs *= outlasts / uncensored[:, None] + competed / uncensored
    credit = np.greater.outer(score, score) + tie_credit * np.equal.outer(score, score)
    return (pairs * credit).sum() / pairs.sum()


def analyze_cohort(data, **options):
    return rf.accuracy("s", "e", data=data, time="t", horizon=1, positive=1, weights="w", **options)


@pytest.mark.parametrize("method", ["uno", "harrell"])
@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("n_rows", [32, 33, 75])
def test_estimate_and_error_match_sum_over_pairs(n_rows, is_tied, method):
    data = simulate_cohort(n_rows, n_rows, is_tied)
    actual = analyze_cohort(data).get_concordance(method).iloc[0]
    expected = compute_concordance_by_pairs(data, method)
    assert actual["estimate"] == pytest.approx(expected)
    effects = [
        (compute_concordance_by_pairs(data.assign(w=data["w"] * factors), method) - expected) / 1e-6
        for factors in 1 + 1e-6 * np.eye(n_rows)
    ]
    assert actual["std_err"] == pytest.approx(np.std(effects, ddof=1) * np.sqrt(n_rows), rel=1e-4)


def test_strict_ties_and_direction_take_effect():
    data = simulate_cohort(0, 50, True)
    results = analyze_cohort(data.assign(s=-data["s"]), ties="strict", direction="lower")
    expected = compute_concordance_by_pairs(data, "uno", tie_credit=0)
    assert_allclose(results.get_concordance()["estimate"], expected)


@pytest.mark.parametrize(
    ("method", "estimate", "std_err"),
    [("harrell", 0.66673869202, 0.0286359305898), ("uno", 0.671696489625, 0.0284620531821)],
)
def test_heart_failure_matches_r_survival(method, estimate, std_err):
    data = rf.datasets.load_heart_failure()
    results = rf.accuracy("serum_creatinine", "DEATH_EVENT", data=data, time="time", horizon=180)
    actual = results.get_concordance(method).iloc[0]
    assert actual["estimate"] == pytest.approx(estimate, abs=1e-9)
    assert actual["std_err"] == pytest.approx(std_err, rel=0.005)


def test_tied_risks_get_half_credit():
    results = rf.accuracy([2, 2, 1, 1], [1, 1, 1, 1], time=[1, 2, 3, 4], horizon=2.5)
    assert_allclose(results.get_concordance("harrell")["estimate"], 5 / 6)


def test_duplicated_rows_in_clusters_leave_error_unchanged():
    data = simulate_cohort(1, 80, False).reset_index()
    clustered = analyze_cohort(pd.concat([data, data]), groups="index").get_concordance()
    columns = ["estimate", "std_err"]
    assert_allclose(clustered[columns], analyze_cohort(data).get_concordance()[columns])


def test_bootstrap_error_is_near_analytic_error():
    data = simulate_cohort(2, 150, False)
    analytic = analyze_cohort(data, censoring="~ 1").get_concordance()["std_err"].item()
    resampled = analyze_cohort(data, censoring="~ 1", cov_type="bootstrap", n_boot=60)
    assert 0 < abs(resampled.get_concordance()["std_err"].item() / analytic - 1) < 0.25


def test_concordance_without_time_raises():
    with pytest.raises(ValueError, match="needs time="):
        rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).get_concordance()


@pytest.mark.parametrize(
    ("horizon", "message"),
    [
        (5.5, r"horizon=5\.5 leaves one control\. Choose an earlier horizon"),
        (1.5, r"horizon=1\.5 leaves one case\. Choose a later horizon"),
    ],
)
def test_concordance_single_subject_class_names_horizon(horizon, message):
    results = rf.accuracy([6, 2, 5, 4, 3, 1], [1, 1, 0, 1, 1, 0], time=range(1, 7), horizon=horizon)
    with pytest.raises(rf.TooFewSubjectsError, match=message):
        results.get_concordance()


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
def test_harrell_interval_does_not_depend_on_horizon(groups):
    data = simulate_cohort(3, 40, False)
    second_event_time = data.query("e == 1")["t"].nsmallest(2).max()
    first, *others = (
        rf.accuracy(
            "s", "e", data=data, time="t", horizon=horizon, positive=1, groups=groups
        ).get_concordance("harrell")
        for horizon in (1, 0.2, second_event_time)
    )
    for other in others:
        pd.testing.assert_frame_equal(first, other)


def test_harrell_single_event_raises():
    results = rf.accuracy([6, 2, 5, 4], [1, 0, 0, 0], time=range(1, 5), horizon=1.5)
    with pytest.raises(rf.TooFewSubjectsError, match="at least two subjects with an event"):
        results.get_concordance("harrell")
