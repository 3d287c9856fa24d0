"""The joint test, one-sided tests and margins, for `accuracy` and for regressions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.multitest import multipletests

import rocformula as rf

NAMES = ["a", "b", "c", "d"]
FITTERS = {
    "accuracy": lambda name, data: rf.accuracy(name, "D", data=data),
    "regression": lambda name, data: rf.CQR.from_formula(f"{name} ~ 1", data, limits=None).fit(),
}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    status, common = 1 * (np.arange(90) < 30), rng.normal(size=90)
    markers = {n: common + rng.normal(size=90) + k * status / 2 for k, n in enumerate(NAMES)}
    return pd.DataFrame(markers).assign(b=lambda f: np.exp(f["b"]).round(), D=status, X=common)


@pytest.fixture(params=FITTERS)
def fit_marker(request):
    return FITTERS[request.param]


def compute_delong_statistic(data, paired):
    cases, controls = (data.loc[data["D"] == status, NAMES].to_numpy().T for status in (1, 0))
    credits = (1 + np.sign(cases[:, :, None] - controls[:, None])) / 2
    covariance = sum(np.cov(credits.mean(axis=axis)) / credits.shape[3 - axis] for axis in (1, 2))
    covariance = covariance if paired else np.diag(covariance.diagonal())
    contrasts = np.diff(np.eye(len(NAMES)), axis=0)
    effect = contrasts @ credits.mean(axis=(1, 2))
    return effect @ np.linalg.solve(contrasts @ covariance @ contrasts.T, effect)


@pytest.mark.parametrize("paired", [True, False])
def test_joint_test_matches_delong(fit_marker, data, paired):
    actual = rf.compare({name: fit_marker(name, data) for name in NAMES}, paired=paired)
    statistic = compute_delong_statistic(data, paired)
    assert_allclose(
        actual.joint[["statistic", "df", "pvalue_chi2"]].astype(float).loc[0],
        [statistic, 3, stats.chi2.sf(statistic, 3)],
    )
    single_pair = rf.compare(
        fit_marker("b", data), fit_marker("d", data), paired=paired, measure="hum"
    )
    assert_allclose(actual.pairs.loc["b - d", "pvalue"], single_pair["pvalue"])
    assert_allclose(
        actual.pairs["pvalue_adjusted"], multipletests(actual.pairs["pvalue"], method="holm")[1]
    )


def test_joint_test_missing_markers_uses_shared_subjects(fit_marker, data):
    data.loc[:4, "a"], data.loc[50:56, "d"] = np.nan, np.nan
    actual = rf.compare(
        {n: fit_marker(n, data.sample(frac=1, random_state=k)) for k, n in enumerate(NAMES)}
    )
    assert_allclose(actual.joint["statistic"], compute_delong_statistic(data.dropna(), paired=True))
    assert actual.pairs["note"].str.contains("78 subjects").all()


def test_joint_test_duplicate_marker_adds_no_df(fit_marker, data):
    actual = rf.compare(
        {"a": fit_marker("a", data), "copy": fit_marker("a", data), "c": fit_marker("c", data)}
    )
    assert actual.joint["df"].item() == 1
    assert_allclose(actual.joint["statistic"], actual.pairs.loc["a - c", "statistic"] ** 2)


def test_comparison_round_trip_preserves_tables_and_escapes_names(fit_marker, data):
    actual = rf.compare({f"<{name}>": fit_marker(name, data) for name in NAMES}, method="fdr_bh")
    loaded = pickle.loads(pickle.dumps(actual))
    pd.testing.assert_frame_equal(loaded.pairs, actual.pairs, check_dtype=False)
    assert loaded.summary().as_text() == repr(actual)
    assert "&lt;a&gt; - &lt;b&gt;" in actual._repr_html_()


@pytest.mark.parametrize("margin", [0, -0.05, 0.1])
@pytest.mark.parametrize("alternative", ["two-sided", "larger", "smaller"])
def test_margin_shifts_test_and_matches_interval(fit_marker, data, alternative, margin):
    pair, options = (fit_marker("d", data), fit_marker("c", data)), {"alternative": alternative}
    row = rf.compare(*pair, margin=margin, **options).iloc[0]
    z = (row["estimate"] - margin) / row["std_err"]
    tails = {
        "two-sided": 2 * stats.norm.sf(abs(z)),
        "larger": stats.norm.sf(z),
        "smaller": stats.norm.cdf(z),
    }
    assert_allclose(row["pvalue"], tails[alternative])
    limit = row["ci_upper" if alternative == "smaller" else "ci_lower"]
    assert_allclose(rf.compare(*pair, margin=limit, **options)["pvalue"].iloc[0], 0.05)


def test_contrast_one_sided_pvalues_sum_to_one(data):
    results = rf.CQR.from_formula("d ~ X * D", data).fit(curve="empirical")
    two_sided, larger, smaller = (
        results.contrast({"X": 1}, {"X": -1}, alternative=alternative)["pvalue"].item()
        for alternative in ("two-sided", "larger", "smaller")
    )
    assert_allclose([larger + smaller, 2 * min(larger, smaller)], [1, two_sided])


def test_compare_without_at_uses_adjusted_auc(data):
    fits = {name: rf.CQR.from_formula(f"{name} ~ X", data).fit() for name in "acd"}
    sides = [fits[name].adjusted_auc().loc[0] for name in "ac"]
    unpaired = rf.compare(fits["a"], fits["c"], paired=False).loc[0]
    assert_allclose([unpaired["first"], unpaired["second"]], [row["estimate"] for row in sides])
    assert_allclose(unpaired["std_err"], np.hypot(*(row["std_err"] for row in sides)))
    assert "adjusted" in rf.compare(fits).pairs["note"].iloc[0]
    assert rf.compare(fits, at={"X": [0, 1]}, fpr=[0.1, 0.2]).joint.shape == (4, 6)
    by_cutoff = rf.compare(fits, at={"X": 0}, cutoffs={"d": 1, "a": 0, "c": 0.5})
    assert by_cutoff.joint["measure"].tolist() == ["sensitivity", "specificity"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternative": "greater"}, "'larger'"),
        ({"margin": 5}, "margin="),
        ({"method": "best"}, "multipletests"),
        ({"cutoffs": (1, 2)}, "dict"),
        ({"inclusive": False}, "inclusive="),
        ({"measure": "youden"}, "measure="),
    ],
)
def test_compare_invalid_options_raises(fit_marker, data, options, message):
    with pytest.raises(ValueError, match=message):
        rf.compare({name: fit_marker(name, data) for name in "ab"}, **options)


def test_joint_test_many_markers_uses_hotelling():
    rng, status = np.random.default_rng(0), np.arange(100) % 2
    results = {k: rf.accuracy(rng.normal(size=100) + status, status) for k in range(8)}
    three, eight = (rf.compare({k: results[k] for k in range(count)}) for count in (3, 8))
    assert three.joint["pvalue"].item() == three.joint["pvalue_chi2"].item()
    assert_allclose(
        eight.joint["pvalue"], stats.f.sf(eight.joint["statistic"] * 92 / 98 / 7, 7, 92)
    )
    assert "Hotelling" in repr(eight)
