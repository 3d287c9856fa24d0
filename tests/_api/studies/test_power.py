"""Sample sizes from stated values: against pROC, closed forms and simulated studies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

import rocformula as rf

Z = stats.norm.ppf
DESIGNS = [
    {"auc": 0.75, "ratio": 2},
    {"auc": 0.3, "alternative": "smaller", "sd_ratio": 2},
    {"auc": 0.85, "value": 0.75, "alpha": 0.01},
    {"auc": 0.85, "versus": 0.78, "correlation": 0.5},
    {"auc": 0.85, "versus": 0.85, "paired": False, "margin": -0.1, "alternative": "larger"},
    {"sensitivity": 0.8, "specificity": 0.9, "value": 0.6},
    {"hum": 0.3, "n_categories": 4, "ratio": [3, 2, 1]},
    {"hum": 0.6, "versus": 0.5, "correlation": -0.2, "n_categories": 3},
]


def compute_placement_variance(auc):
    """Return the variance of a placement value under the equal-variance binormal model."""
    return compute_placement_covariance(auc, auc, 1)


def compute_placement_covariance(first, second, correlation):
    distribution = stats.multivariate_normal(
        cov=[[1, correlation / 2], [correlation / 2, 1]], seed=0
    )
    return distribution.cdf(Z([first, second])) - first * second


def test_solve_power_single_auc_matches_proc():
    reference = pd.read_csv(Path(__file__).parents[2] / "data" / "r" / "power.csv", comment="#")
    reference["alternative"] = reference["alternative"].map(
        {"two.sided": "two-sided", "one.sided": "larger"}
    )
    for row in reference.to_dict("records"):
        for name in "n_cases", "power", "auc":
            assert rf.solve_power(**row | {name: None}) == pytest.approx(row[name], rel=1e-4)


def test_solve_power_unattainable_rejection_gives_low_power():
    assert (
        stats.mannwhitneyu(range(2), range(2, 7), method="asymptotic", use_continuity=False)[1]
        > 0.05
    )
    assert rf.solve_power(auc=0.95, n_cases=5, ratio=0.4) < 0.03


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_solve_power_any_unknown_is_consistent(design):
    name = next(iter(design))
    n_cases = rf.solve_power(**design, power=0.85)
    assert rf.solve_power(**design, n_cases=n_cases) == pytest.approx(0.85)
    assert rf.solve_power(**design, n_cases=2 * n_cases) > 0.95
    actual = rf.solve_power(**design | {name: None}, n_cases=n_cases, power=0.85)
    assert actual == pytest.approx(design[name])


@pytest.mark.parametrize("correlation", [None, -0.5, 0.3, 0.9])
def test_solve_power_two_aucs_matches_closed_form(correlation):
    shared = compute_placement_covariance(0.8, 0.79, correlation or 0)
    variance = (compute_placement_variance(0.8) + compute_placement_variance(0.79) - 2 * shared) * (
        1 + 1 / 3
    )
    design = {"auc": 0.8, "versus": 0.79, "ratio": 3, "power": 0.9}
    design |= {"correlation": correlation, "paired": correlation is not None}
    assert rf.solve_power(**design) == pytest.approx(
        variance * (Z(0.975) + Z(0.9)) ** 2 / 1e-4, rel=0.02
    )
    actual = rf.solve_power(**design, margin=-0.005, alternative="larger")
    assert actual == pytest.approx(variance * (Z(0.95) + Z(0.9)) ** 2 / 0.015**2, rel=0.02)


def test_solve_power_width_and_value_match_closed_forms():
    slope = stats.norm.pdf(Z(0.8)) / stats.norm.pdf(Z(0.9)) / 2
    for design, variance in [
        ({"auc": 0.8, "ratio": 4}, compute_placement_variance(0.8) * (1 + 1 / 4)),
        ({"sensitivity": 0.8, "specificity": 0.9, "sd_ratio": 2}, 0.16 + slope**2 * 0.09),
    ]:
        actual = rf.solve_power(**design, width=0.02, alpha=0.1)
        assert actual == pytest.approx(variance * (Z(0.95) / 0.01) ** 2, rel=0.01)
        actual = rf.solve_power(**design, value=0.795, power=0.8)
        assert actual == pytest.approx(variance * ((Z(0.975) + Z(0.8)) / 0.005) ** 2, rel=0.02)


def test_solve_power_hum_width_matches_large_sample():
    rng, grade = np.random.default_rng(0), np.repeat([0, 1, 2], [30_000, 20_000, 10_000])
    row = rf.accuracy(np.exp(grade + rng.normal(size=len(grade))), grade).conf_int().loc["hum"]
    actual = rf.solve_power(hum=row.estimate, ratio=[3, 2], width=row.ci_upper - row.ci_lower)
    assert actual == pytest.approx(10_000, rel=0.02)


@pytest.mark.slow
def test_solve_power_matches_simulated_power():
    rng, status = np.random.default_rng(1), np.repeat([0, 1], [60, 30])
    samples = np.exp(Z(0.9) * np.sqrt(2) * status + rng.normal(size=(600, 90)))
    lower = [rf.accuracy(row, status).conf_int().at["hum", "ci_lower"] for row in samples]
    predicted = rf.solve_power(auc=0.9, value=0.78, n_cases=30, ratio=2)
    assert np.mean(np.array(lower) > 0.78) == pytest.approx(predicted, abs=0.05)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"auc": 0.8}, "Give two of auc=, n_cases= and power="),
        ({"auc": 0.8, "n_cases": 20, "power": 0.8}, "Give two of"),
        ({"auc": 80, "power": 0.8}, r"auc= must lie between 0 and 1 \(0.8 for 80%\)"),
        ({"auc": np.nan, "power": 0.8}, "auc= must lie"),
        ({"auc": [0.7, 0.8], "power": 0.8}, "auc= must be one number"),
        ({"auc": 0.5, "power": 0.8}, "not different from 0.5"),
        ({"auc": 0.4, "power": 0.8, "alternative": "larger"}, "not larger than 0.5"),
        ({"auc": 0.500001, "power": 0.8}, "more than 1,000,000,000 cases"),
        ({"auc": 0.8, "power": 0.01}, "must exceed alpha"),
        ({"auc": 0.8, "n_cases": 10, "ratio": 0.1}, "fewer than 2 subjects"),
        ({"n_cases": 2, "power": 0.99}, "No accuracy gives that power"),
        ({"auc": 0.8, "hum": 0.5, "power": 0.8}, "auc= and hum= belong to different"),
        ({"sensitivity": 0.8, "power": 0.8}, "needs the specificity="),
        ({"auc": 0.8, "versus": 0.7, "power": 0.8}, "need their correlation="),
        ({"auc": 0.8, "versus": 0.7, "paired": False, "correlation": 0.5}, "paired=False"),
        ({"auc": 0.8, "power": 0.8, "margin": -0.1}, "margin= would have no effect"),
        ({"auc": 0.8, "power": 0.8, "width": 0.1}, "power= would have no effect with width="),
        ({"auc": 0.8, "power": 0.8, "at": {"age": 50}}, "at= would have no effect"),
        ({"hum": 0.5, "power": 0.8, "ratio": [1, 2, 3]}, "ratio= must be"),
    ],
)
def test_solve_power_invalid_keywords_raises(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rf.solve_power(**keywords)


@pytest.mark.parametrize(("rate", "width", "expected"), [(0.9, 0.1, 141), (0.5, 0.1, 381)])
def test_solve_power_fixed_cutoff_width_matches_wilson_interval(rate, width, expected):
    n_cases = rf.solve_power(sensitivity=rate, width=width)
    assert np.ceil(n_cases) == expected
    assert np.ptp(proportion_confint(rate * n_cases, n_cases, method="wilson")) == pytest.approx(
        width
    )
    assert rf.solve_power(specificity=rate, width=width, ratio=2) == pytest.approx(n_cases / 2)


@pytest.mark.parametrize(("rate", "value"), [(0.9, 0.8), (0.7, 0.6), (0.95, 0.85)])
def test_solve_power_fixed_cutoff_matches_binomial_power(rate, value):
    """The exact power is a sawtooth in the number of cases, so it is averaged over ten of them."""
    n_cases = round(rf.solve_power(sensitivity=rate, value=value, power=0.8))
    powers = []
    for size in range(n_cases - 5, n_cases + 6):
        counts = np.arange(size + 1)
        is_rejected = proportion_confint(counts, size, method="wilson")[0] > value
        powers.append(stats.binom.pmf(counts, size, rate) @ is_rejected)
    assert np.mean(powers) == pytest.approx(0.8, abs=0.02)
