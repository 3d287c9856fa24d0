"""With two classes, `accuracy` and an intercept-only `CQR` give the same tables."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rocformula as rf

INTERVAL_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]


def simulate_data(controls, cases, shift, decimals, seed=0):
    rng, status = np.random.default_rng(seed), np.repeat([0, 1], [controls, cases])
    common, *noise = rng.lognormal(size=(3, len(status)))
    markers = np.transpose(common + noise + shift * status).round(decimals)
    return pd.DataFrame(markers, columns=["T", "U"]).assign(D=status)


def fit_both_interfaces(data, marker):
    return rf.CQR.from_formula(f"{marker} ~ 1", data).fit(), rf.accuracy(data[marker], data["D"])


@pytest.fixture(params=[(40, 40, 1, 9), (200, 9, 2, 9), (6, 50, 1, 0), (15, 12, 99, 9)], ids=str)
def setting(request):
    return request.param


@pytest.mark.parametrize("alpha", [0.05, 0.2])
def test_auc_and_cutoff_match_between_interfaces(setting, alpha):
    regression, score = fit_both_interfaces(simulate_data(*setting), "T")
    assert_allclose(
        *(
            regression.auc(alpha=alpha).loc[0, INTERVAL_COLUMNS].tolist(),
            score.conf_int(alpha).loc["hum"],
        ),
        atol=1e-12,
    )
    assert_allclose(regression.threshold(criterion="youden")["estimate"], score.cutoffs)


@pytest.mark.parametrize("paired", [True, False])
def test_compare_matches_between_interfaces(setting, paired):
    first = simulate_data(*setting)
    second = first.drop([1, 7]) if paired else simulate_data(30, 25, *setting[2:], seed=1)
    tables = [
        rf.compare(*sides, paired=paired)
        for sides in zip(fit_both_interfaces(first, "T"), fit_both_interfaces(second, "U"))
    ]
    assert_allclose(
        *(table[[*INTERVAL_COLUMNS, "statistic", "pvalue"]][:1] for table in tables), atol=1e-12
    )


def test_summaries_show_mann_whitney_pvalue():
    marker, status = (
        np.random.default_rng(2).poisson(2, 60) + np.arange(60) % 2 / 2,
        np.arange(60) % 2,
    )
    expected = stats.mannwhitneyu(marker[::2], marker[1::2], use_continuity=False).pvalue
    assert (
        rf.CQR(marker, None, status).fit().summary().tables[1]["p vs 0.5"].item()
        == f"{expected:.3f}"
    )
    assert f"{expected:.3f}" in rf.accuracy(marker, status).summary().as_text()


DESIGNS = {
    "default": {},
    "weights": {"weights": "w"},
    "freq_weights": {"freq_weights": "w"},
    "groups": {"groups": "id"},
    "groups spanning classes": {"groups": "family", "weights": "w"},
    "direction": {"direction": "lower"},
    "verification": {"verification": "~ T + U", "correction": "ipw"},
}
TABLES = {
    "auc": lambda results: results.auc(alpha=0.1),
    "partial auc by fpr": lambda results: results.auc(fpr_range=(0, 0.3)),
    "partial auc by tpr": lambda results: results.auc(tpr_range=(0.6, 1)),
    "roc": lambda results: results.roc(),
    "roc band": lambda results: results.roc(fpr=[0.1, 0.2, 0.4], simultaneous=True),
    "specificity": lambda results: results.specificity(sensitivity=[0.5, 0.9]),
    "threshold by specificity": lambda results: results.threshold(specificity=[0.5, 0.9]),
    "threshold by sensitivity": lambda results: results.threshold(sensitivity=0.8),
    "threshold by youden": lambda results: results.threshold(criterion="youden"),
    "threshold by cost": lambda results: results.threshold(criterion="cost", prevalence=0.3),
    "evaluate": lambda results: results.evaluate([2, 4], prevalence=0.2),
    "evaluate exclusive": lambda results: results.evaluate(3, inclusive=False),
    "get_coordinates": lambda results: results.get_coordinates(),
}


@pytest.fixture(scope="module", params=product(DESIGNS, ["continuous", "tied"]), ids="-".join)
def equivalent_results(request):
    design, marker_type = request.param
    rng, rows = np.random.default_rng(1), np.arange(140)
    data = simulate_data(80, 60, 1.5, 0 if marker_type == "tied" else 9)
    data = data.assign(w=rng.integers(1, 4, 140), id=rows // 2, family=rows % 35)
    if design == "direction":
        data["D"] = 1 - data["D"]
    if design == "verification":
        data["D"] = data["D"].where(rng.random(140) < special.expit(data["T"] / 3 - 0.5))
    options = DESIGNS[design]
    regression = rf.CQR.from_formula("T ~ 1", data, **options).fit()
    return rf.accuracy("T", "D", data=data, **options), regression


@pytest.mark.parametrize("name", TABLES)
def test_accuracy_table_matches_intercept_only_cqr(equivalent_results, name):
    actual, expected = map(TABLES[name], equivalent_results)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-7, atol=1e-10)
