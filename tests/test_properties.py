"""Properties that hold for every marker, design and entry point, on seeded random studies."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

pytestmark = pytest.mark.filterwarnings("ignore:.*near zero")

MARKERS = {
    "normal": lambda latent: latent,
    "skewed": np.exp,
    "rounded": np.round,
    "floored": lambda latent: np.maximum(latent, 0.2),
    "binary": lambda latent: 1.0 * (latent > 0.5),
}
DESIGNS = {
    "independent": {},
    "weights": {"weights": "w"},
    "clusters": {"groups": "site"},
    "survey": {"weights": "w", "groups": "psu", "strata": "site"},
    "verification": {"verification": "~ x", "correction": "ipw"},
}
# Every marker meets every design in the slow seeds.
STUDIES = [
    *range(5),
    *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 50)),
]
INTERVAL = ["estimate", "std_err", "ci_lower", "ci_upper"]
TOLERANCE = 1e-9


class Study:
    """Two markers and a covariate. The seed selects their distribution, sizes and design."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        transform = list(MARKERS.values())[seed % 5]
        self.design = list(DESIGNS.values())[(seed + seed // 5) % 5]
        self.direction = "lower" if seed % 2 else "higher"
        status = np.repeat([0, 1], rng.integers(25, 90, size=2))
        x, shared, first, second = rng.normal(size=(4, len(status)))
        shifts = rng.uniform(0, 1.5, size=2)
        sign = -1 if seed % 2 else 1
        is_verified = rng.random(len(status)) < (0.8 if "verification" in self.design else 1)
        self.frame = pd.DataFrame(
            {
                "D": np.where(is_verified, status, np.nan),
                "y": sign * transform(0.4 * x + 0.6 * (shared + first) + shifts[0] * status),
                "z": sign * transform(0.6 * (shared + second) + shifts[1] * status),
                "x": x,
                "w": rng.uniform(1, 4, len(status)),
                "site": rng.permutation(len(status)) % 8,
                "psu": rng.integers(3, size=len(status)),
            }
        )
        self.options = self.design | {"direction": self.direction}
        self.scores = [rf.accuracy(name, "D", data=self.frame, **self.options) for name in "yz"]
        self.pooled = self.fit_regression("y ~ 1")
        self.regression = self.fit_regression("y ~ x * D")

    def fit_regression(self, formula):
        return rf.CQR.from_formula(formula, self.frame, **self.options).fit()

    def list_curves(self):
        """Return results, each with the covariate values to evaluate it at."""
        return [(self.scores[0], None), (self.pooled, None), (self.regression, {"x": 0.5})]


get_study = cache(Study)


def assert_test_matches_interval(compute_table, null=0.0):
    """Each row's interval must exclude ``null`` just above its p-value, and not just below."""
    for position, pvalue in enumerate(compute_table(0.05)["pvalue"][:2]):
        for factor in (0.95, 1.05) if 1e-6 < pvalue < 0.4 else ():
            alpha = factor * pvalue
            row = compute_table(alpha).iloc[position]
            is_excluded = not row["ci_lower"] <= null <= row["ci_upper"]
            assert is_excluded == (row["pvalue"] < alpha), row


@pytest.mark.parametrize("seed", STUDIES)
def test_difference_pvalue_agrees_with_interval(seed):
    study = get_study(seed)
    cutoffs = study.frame[["y", "z"]].mean().tolist()
    parts = [{}, {"fpr": 0.2}, {"fpr_range": (0, 0.3)}, {"cutoffs": cutoffs}, {"paired": False}]
    hypotheses = [{}, {"margin": -0.1, "alternative": "larger"}, {"alternative": "smaller"}]
    for index, part in enumerate(parts):
        options = part | hypotheses[(index + seed) % 3]
        assert_test_matches_interval(
            lambda alpha, options=options: rf.compare(*study.scores, alpha=alpha, **options),
            options.get("margin", 0),
        )
    for part in parts[:2]:
        assert_test_matches_interval(
            lambda alpha, part=part: study.regression.contrast(
                {"x": 1}, {"x": -1}, alpha=alpha, **part
            )
        )


@pytest.mark.parametrize("seed", STUDIES)
def test_coefficient_pvalue_agrees_with_interval(seed):
    regression = get_study(seed).regression

    def compute_table(alpha):
        limits = regression.conf_int(alpha).set_axis(["ci_lower", "ci_upper"], axis=1)
        return limits.assign(pvalue=regression.pvalues)

    assert_test_matches_interval(compute_table)


@pytest.mark.parametrize("seed", STUDIES)
def test_chance_pvalue_agrees_with_interval(seed):
    """The test has its variance under the null hypothesis, so the two agree only closely."""
    for score in get_study(seed).scores:
        for factor in 0.4, 2:
            if 0.01 < (alpha := factor * score.pvalue) < 0.3:
                row = score.auc(alpha=alpha).iloc[0]
                assert (not row["ci_lower"] <= 0.5 <= row["ci_upper"]) == (factor > 1)


@pytest.mark.parametrize("seed", STUDIES)
def test_curves_are_monotone_and_integrate_to_auc(seed):
    rates = np.linspace(0, 1, 201)
    for result, at in get_study(seed).list_curves():
        curve = result.roc(at, fpr=rates)
        assert (np.diff(curve["estimate"]) >= -TOLERANCE).all()
        assert curve.eval("0 <= ci_lower <= estimate <= ci_upper <= 1").all()
        area = result.auc(at)["estimate"].item()
        assert np.trapezoid(curve["estimate"], rates) == pytest.approx(area, abs=0.005)
        specificities = result.specificity(at, sensitivity=rates[::10])["estimate"]
        assert (np.diff(specificities) <= TOLERANCE).all()
        halves = (result.auc(at, fpr_range=half)["estimate"] for half in ((0, 0.3), (0.3, 1)))
        assert sum(halves).item() == pytest.approx(area)


@pytest.mark.parametrize("seed", STUDIES)
def test_cutoff_rates_agree_across_methods(seed):
    rules = [{"specificity": 0.8}, {"sensitivity": 0.7}, {"criterion": "youden"}]
    for result, at in get_study(seed).list_curves():
        for rule in rules:
            row = result.threshold(at, **rule).iloc[0]
            rates = row[["sensitivity", "specificity"]].astype(float)
            evaluated = result.evaluate(row["estimate"], at, inclusive="=" in row["inequality"])
            assert_allclose(evaluated["estimate"][:2], rates, atol=TOLERANCE)
            for name in rule.keys() - {"criterion"}:
                assert rates[name] >= rule[name] - TOLERANCE
            fpr = 1 - rates["specificity"]
            highest = result.roc(at, fpr=fpr)["estimate"].item()
            lowest = result.roc(at, fpr=fpr, strict=True)["estimate"].item()
            assert lowest - TOLERANCE <= rates["sensitivity"] <= highest + TOLERANCE


@pytest.mark.parametrize("seed", STUDIES)
def test_entry_points_give_the_same_numbers(seed):
    study = get_study(seed)
    score, other = study.scores
    screened = rf.screen(study.frame, "D", ["y", "z"], **study.options).loc[["y"]]
    for table in screened, score.conf_int().head(1), study.pooled.auc():
        assert_allclose(table[INTERVAL], score.auc()[INTERVAL], atol=TOLERANCE)
    assert screened["pvalue"].item() == pytest.approx(score.pvalue)

    cutoff = study.frame["y"].mean()
    calls = [
        lambda result: result.roc(fpr=[0.1, 0.5]),
        lambda result: result.auc(fpr_range=(0, 0.3)),
        lambda result: result.evaluate(cutoff),
        lambda result: result.threshold(specificity=0.8),
        lambda result: rf.compare(result, other).head(1),
    ]
    for call in calls:
        assert_allclose(call(study.pooled)[INTERVAL], call(score)[INTERVAL], atol=1e-7)

    compared = rf.compare(score, other, cutoffs=(cutoff, cutoff))
    assert_allclose(compared["first"], score.evaluate(cutoff)["estimate"][:2])
    assert_allclose(rf.compare(score, other)["estimate"].iloc[0], score.hum - other.hum)
