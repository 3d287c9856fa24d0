"""Sample sizes from the variance of a pilot study."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rocformula as rf

Z = stats.norm.ppf


@pytest.fixture(scope="module")
def data():
    """Skewed markers that rise with age, on 2,000 controls and 1,000 cases, each measured twice."""
    rng, status = np.random.default_rng(0), np.repeat([0, 1], [4000, 2000])
    subject = np.arange(6000) // 2
    age = rng.uniform(40, 80, 3000)[subject]
    noise = rng.gamma(2, size=3000)[subject] + rng.normal(size=(2, 6000)) / 2
    a, b = age / 20 + status * [[1.6], [1.5]] + noise
    return pd.DataFrame({"a": a, "b": b, "D": status, "age": age, "id": subject})


def fit_regression(data, marker):
    return rf.LocationScale.from_formula(f"{marker} ~ age * D", data, groups="id").fit(
        curve="empirical"
    )


def test_pilot_half_width_quadruples_n_cases(data):
    regression, at = fit_regression(data, "a"), {"age": 70}
    rating = rf.accuracy(data["a"] // 3, data["D"])
    grades = rf.accuracy(data["a"], data["D"] + (data["id"] >= 2500))
    for pilot, table, keywords, n_cases in [
        (rating, rating.conf_int(), {}, 2000),
        (grades, grades.conf_int(), {}, 1000),
        (regression, regression.auc(at), {"at": at}, 2000),
        (regression, regression.adjusted_auc(), {}, 2000),
        (regression, regression.roc(at, 0.2), {"at": at, "specificity": 0.8}, 2000),
        (regression, regression.adjusted_roc(0.2), {"specificity": 0.8}, 2000),
    ]:
        actual = rf.solve_power(pilot=pilot, width=Z(0.975) * table["std_err"].iloc[0], **keywords)
        assert actual == pytest.approx(4 * n_cases, rel=0.01)


@pytest.mark.parametrize("paired", [True, False])
def test_pilot_pair_uses_comparison_variance(data, paired):
    scores = [rf.accuracy(data[name], data["D"]) for name in "ab"]
    for pilots, at in (scores, None), ([fit_regression(data, name) for name in "ab"], {"age": 60}):
        row = rf.compare(*pilots, at, paired=paired).iloc[0]
        expected = 2000 * ((Z(0.95) + Z(0.9)) * row["std_err"] / (row["estimate"] + 0.005)) ** 2
        test = {"margin": -0.005, "alternative": "larger", "power": 0.9}
        assert rf.solve_power(pilot=pilots, at=at, paired=paired, **test) == pytest.approx(
            expected, rel=0.03
        )


def test_pilot_unequal_variances_matches_sd_ratio():
    rng, status = np.random.default_rng(2), np.repeat([0, 1], 20_000)
    pilot = rf.accuracy(Z(0.8) * np.sqrt(10) * status + 3**status * rng.normal(size=40_000), status)
    for ratio in 0.25, 4:
        for design in {"auc": 0.85}, {"sensitivity": 0.7, "specificity": 0.9}:
            design |= {"ratio": ratio, "width": 0.1}
            stated = rf.solve_power(**design, sd_ratio=3)
            assert rf.solve_power(**design, pilot=pilot) == pytest.approx(stated, rel=0.08)


def test_pilot_round_trip_preserves_n_cases(data):
    pilot = fit_regression(data, "a")
    actual = rf.solve_power(pilot=pickle.loads(pickle.dumps(pilot)), value=0.7, power=0.8)
    assert actual == pytest.approx(rf.solve_power(pilot=pilot, value=0.7, power=0.8))


def test_pilot_invalid_options_raises(data):
    score, regression = rf.accuracy(data["a"], data["D"]), fit_regression(data, "a")
    for keywords, message in [
        ({"pilot": data}, "pilot= must be a result"),
        (
            {"pilot": rf.MarkerCombination.from_formula("D ~ a + b", data[::50]).fit()},
            "out-of-fold",
        ),
        ({"pilot": [score] * 3}, "one result or a pair"),
        ({"pilot": (score, regression)}, "same groups="),
        ({"pilot": (score, rf.accuracy(data["a"], data["id"] % 3))}, "same categories"),
        ({"pilot": (score, score)}, "rank all subjects alike"),
        ({"pilot": score, "versus": 0.7}, "must be a pair"),
        ({"pilot": score, "sd_ratio": 2}, "sd_ratio= would have no effect"),
        ({"pilot": score, "at": {"age": 50}}, "at= would have no effect"),
        ({"pilot": score, "specificity": 0.9999}, "controls are too few"),
        ({"pilot": regression, "at": {"age": [50, 60]}}, "at= has 2 rows"),
        ({"pilot": rf.accuracy([1, 2, 3, 4], [0, 0, 1, 1])}, "shows no variation"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            rf.solve_power(**keywords, power=0.8)


@pytest.mark.parametrize("n_grades", [2, 3])
def test_pilot_power_matches_test_statistic(n_grades):
    """With a weak effect, z is normal with a variance of 1, and grows as sqrt(n)."""
    rng, grade = np.random.default_rng(3), np.repeat(range(n_grades), 20_000)
    subject = np.arange(len(grade)) // 4
    floored = np.maximum(rng.normal(size=len(grade))[subject] + 0.1 * (grade == n_grades - 1), 0.5)
    for groups in None, subject:
        pilot = rf.accuracy(floored, grade, groups=groups)
        expected = 20_000 * ((Z(0.975) + Z(0.9)) / pilot.statistic) ** 2
        assert rf.solve_power(pilot=pilot, power=0.9) == pytest.approx(expected, rel=0.03)
        min_hum = rf.solve_power(pilot=pilot, n_cases=4 * expected, power=0.9)
        assert pilot.chance["hum"] < min_hum < pilot.hum


def test_pilot_at_chance_uses_tie_corrected_variance():
    pilot = rf.accuracy(np.tile([0, 0, 0, 1, 2], 200), np.repeat([0, 1], 500))
    untied = rf.solve_power(auc=0.55, sd_ratio=1, power=0.8)
    ties = 1 - 0.6**3 - 2 * 0.2**3
    assert rf.solve_power(pilot=pilot, auc=0.55, power=0.8) == pytest.approx(
        ties * untied, rel=0.02
    )


@pytest.mark.slow
def test_pilot_ordinal_adjusted_or_verified_uses_std_err(data):
    data = data.assign(
        stage=data["D"] + (data["id"] >= 2500), seen=data["D"].mask(data["id"] % 4 == 0)
    )
    ordinal = rf.CQR.from_formula("a ~ age + stage", data, status="stage", order=[0, 1, 2]).fit()
    adjusted = rf.accuracy("a", "D", data=data, adjust="~ age")
    verified_pilots = [rf.accuracy(m, "seen", data=data, verification="~ age") for m in "ab"]
    for pilot, table, n_cases in [
        (ordinal, ordinal.adjusted_hum(), 1000),
        (ordinal.pair(0, 2), ordinal.pair(0, 2).adjusted_auc(), 1000),
        (adjusted, adjusted.conf_int(), 2000),
        (verified_pilots, rf.compare(*verified_pilots), 1500),
    ]:
        actual = rf.solve_power(pilot=pilot, width=Z(0.975) * table["std_err"].iloc[0])
        assert actual == pytest.approx(4 * n_cases, rel=0.01)
