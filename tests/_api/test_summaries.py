"""The content and the order of the summaries of two classes."""

import re

import numpy as np
import pytest

import rocformula as rf

HEART = rf.datasets.load_heart().eval("D = num > 0")
MULTICLASS_TERMS = r"HUM|P_A|P_M|Fr[eé]chet|[Hh]ypervolume"


def fit_panel(data=HEART):
    return rf.MarkerCombination.from_formula("D ~ oldpeak + thalach + chol", data).fit("normal")


FITTERS = {
    "accuracy": lambda: rf.accuracy("oldpeak", "D", data=HEART),
    "adjusted accuracy": lambda: rf.accuracy("oldpeak", "D", data=HEART, adjust="~ age"),
    "CQR": lambda: rf.CQR.from_formula("oldpeak ~ 1", HEART).fit(),
    "LocationScale": lambda: rf.LocationScale.from_formula("oldpeak ~ 1", HEART).fit(),
    "TransformationModel": lambda: rf.TransformationModel.from_formula("oldpeak ~ 1", HEART).fit(),
    "fitted panel": fit_panel,
    "validated panel": lambda: fit_panel().validate(n_repeats=1),
    "external cohort": lambda: fit_panel(HEART[::2]).validate(HEART[1::2]),
}


@pytest.fixture(scope="module", params=FITTERS)
def summary_and_results(request):
    """A summary, and the results that it reports, which for a fitted panel are validated."""
    results = FITTERS[request.param]()
    if request.param == "fitted panel":
        return results.summary(n_repeats=1), results.validate(n_repeats=1)
    return results.summary(), results


def test_summary_two_classes_shows_auc_once(summary_and_results):
    summary, results = summary_and_results
    auc = results.auc().iloc[0]
    interval = f"[{auc['ci_lower']:.3f}, {auc['ci_upper']:.3f}]"
    (line,) = (line for line in str(summary).splitlines() if f"{auc['estimate']:.3f}" in line)
    assert interval in line
    assert str(summary).count(interval) == 1


def test_summary_two_classes_omits_multiclass_indices(summary_and_results):
    summary, results = summary_and_results
    assert not re.search(MULTICLASS_TERMS, f"{summary} {results!r}")


def test_summary_two_classes_shows_rates_and_confusion_matrix(summary_and_results):
    summary, results = summary_and_results
    if isinstance(results, rf.ROCResults):
        cutoff = results.threshold(criterion="youden")["estimate"].item()
        is_positive, is_case = HEART["oldpeak"] >= cutoff, HEART["D"]
        tn, fp, fn, tp = np.bincount(2 * is_case + is_positive)
    else:
        tn, fp, fn, tp = results.classification_table().to_numpy().ravel()
    (rates,) = (table for table in summary.tables if "Sensitivity" in table.index)
    (counts,) = (table for table in summary.tables if "Test positive" in table.index)
    assert rates["estimate"].to_dict() == {
        "Sensitivity": f"{tp / (tp + fn):.3f}",
        "Specificity": f"{tn / (tn + fp):.3f}",
    }
    np.testing.assert_allclose(counts[["cases", "controls"]].astype(float), [[tp, fp], [fn, tn]])


def test_summary_three_classes_shows_multiclass_indices():
    text = str(rf.accuracy(HEART["oldpeak"], HEART["num"].clip(0, 2)).summary())
    assert {"HUM", "P_A", "P_M"} <= set(re.findall(MULTICLASS_TERMS, text))


def test_summary_panel_fits_fifty_lines():
    assert len(str(fit_panel().summary(n_repeats=1)).splitlines()) <= 50


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
def test_summary_regression_lists_intercepts_last(model):
    summary = model.from_formula("chol ~ age * D", HEART).fit().summary()
    text = str(summary)
    titles = ["Area under the curve", "Slopes", "Tests", "Intercepts"]
    assert sorted(titles, key=lambda title: text.index(f"\n{title}")) == titles
    assert {"controls (b0)", "cases (b1)"} <= set(summary.tables[-1].columns)
    assert not re.search(MULTICLASS_TERMS, text)
