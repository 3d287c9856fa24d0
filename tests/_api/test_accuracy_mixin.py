"""The accuracy methods of every result, against scikit-learn on independently built scores."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import rocformula as rf

RESULT_TYPES = ["regression", "accuracy", "validated panel", "external cohort"]
# No rate is a multiple of 1/60, where the curve could have a vertical segment.
RATES = np.array([0.11, 0.26, 0.62])


class Case(NamedTuple):
    """A result, the scores that its curve ranks, and the row sets that its AUC averages over."""

    results: Any
    scores: np.ndarray
    classes: np.ndarray
    at: dict | None = None
    blocks: tuple = (slice(None),)


def simulate_data(n_classes, seed=0):
    rng, rows = np.random.default_rng(seed), np.arange(60 * n_classes)
    classes, x = rows % n_classes, rng.uniform(0, 2, len(rows))
    a, b = x / 2 + np.outer([1, 0.7], classes) + rng.normal(size=(2, len(rows)))
    return pd.DataFrame({"a": a, "b": b, "X": x, "D": classes, "site": rows // n_classes % 3})


def fit_panel(data):
    return rf.MarkerCombination.from_formula("D ~ a + b", data).fit("normal")


def build_case(result_type, n_classes):
    data = simulate_data(n_classes)
    classes = data["D"].to_numpy()
    if result_type == "accuracy":
        return Case(rf.accuracy("a", "D", data=data), data["a"].to_numpy(), classes)
    if result_type == "regression":
        model = rf.LocationScale.from_formula("a ~ X * D", data, order=list(range(n_classes)))
        slopes = np.array([np.polyfit(rows["X"], rows["a"], 1)[0] for _, rows in data.groupby("D")])
        scores = data["a"] + slopes[classes] * (1.5 - data["X"])
        return Case(model.fit(curve="empirical"), scores.to_numpy(), classes, {"X": 1.5})
    if result_type == "external cohort":
        panel = fit_panel(simulate_data(n_classes, seed=1))
        return Case(panel.validate(data), panel.predict(data).to_numpy(), classes)
    panel, scores = fit_panel(data), np.empty(len(data))
    folds = tuple((data["site"] == site).to_numpy() for site in range(3))
    for is_test in folds:
        refitted = fit_panel(data[~is_test]).predict(data)
        scores[is_test] = refitted[is_test] * panel.predict().std() / refitted.std()
    return Case(panel.validate(cv="site"), scores, classes, blocks=folds)


@pytest.fixture(scope="module", params=RESULT_TYPES)
def case(request):
    return build_case(request.param, 2)


def compute_curve(case):
    return metrics.roc_curve(case.classes, case.scores, drop_intermediate=False)


def count_outcomes(case, cutoff):
    """Return tn, fp, fn and tp of the rule `score >= cutoff`."""
    return metrics.confusion_matrix(case.classes, case.scores >= cutoff).ravel()


def assert_estimates(table, expected):
    assert_allclose(table["estimate"], expected)
    assert (table["std_err"] > 0).all()
    assert table["estimate"].between(table["ci_lower"], table["ci_upper"], "neither").all()


def test_auc_matches_sklearn(case):
    aucs = [metrics.roc_auc_score(case.classes[rows], case.scores[rows]) for rows in case.blocks]
    assert_estimates(case.results.auc(case.at), np.mean(aucs))


def test_partial_auc_matches_sklearn(case):
    by_fpr = case.results.auc(case.at, fpr_range=(0, 0.3))
    by_tpr = case.results.auc(case.at, tpr_range=(0.7, 1))
    expected = [
        metrics.roc_auc_score(case.classes, case.scores, max_fpr=0.3),
        metrics.roc_auc_score(1 - case.classes, -case.scores, max_fpr=0.3),
    ]
    assert_allclose([by_fpr["standardized"].item(), by_tpr["standardized"].item()], expected)


def test_roc_matches_sklearn(case):
    fpr, tpr, _ = compute_curve(case)
    assert_estimates(case.results.roc(case.at, RATES), np.interp(RATES, fpr, tpr))


def test_specificity_matches_sklearn(case):
    fpr, tpr, _ = compute_curve(case)
    table = case.results.specificity(case.at, sensitivity=1 - RATES)
    assert_estimates(table, 1 - np.interp(1 - RATES, tpr, fpr))


@pytest.mark.parametrize(
    "rule", [{"specificity": 0.81}, {"sensitivity": 0.81}, {"criterion": "youden"}], ids=str
)
def test_threshold_matches_confusion_matrix(case, rule):
    row = case.results.threshold(case.at, **rule).iloc[0]
    tn, _, _, tp = count_outcomes(case, row["estimate"])
    assert_allclose([row["sensitivity"], row["specificity"]], [tp / 60, tn / 60])
    if "criterion" in rule:
        fpr, tpr, _ = compute_curve(case)
        assert row["youden"] == pytest.approx(max(tpr - fpr))
    else:
        assert row[next(iter(rule))] == pytest.approx(49 / 60)


def test_evaluate_matches_confusion_matrix(case):
    cutoff = case.scores.mean()
    tn, fp, fn, tp = counts = count_outcomes(case, cutoff)
    table = case.results.evaluate(cutoff, case.at, prevalence=0.5)
    assert_estimates(table, [tp / 60, tn / 60, tp / fp, fn / tn, tp / (tp + fp), tn / (tn + fn)])
    if case.at is None:
        assert_allclose(table.loc[0, ["tn", "fp", "fn", "tp"]].tolist(), counts)


def test_get_coordinates_matches_sklearn(case):
    fpr, tpr, thresholds = compute_curve(case)
    table = case.results.get_coordinates(case.at)
    assert_allclose([1 - table["specificity"], table["sensitivity"]], [fpr, tpr], atol=1e-12)
    midpoints = (thresholds[1:-1] + thresholds[2:]) / 2
    assert_allclose(table["cutoff"], [np.inf, *midpoints, -np.inf])


def test_plot_roc_matches_sklearn(case):
    ax = case.results.plot_roc(case.at)
    fpr, tpr = ax.lines[-1].get_data()
    assert np.trapezoid(tpr, fpr) == pytest.approx(metrics.roc_auc_score(case.classes, case.scores))
    assert_allclose(np.interp(RATES, fpr, tpr), np.interp(RATES, *compute_curve(case)[:2]))
    auc = case.results.auc(case.at)["estimate"].item()
    assert f"AUC {auc:.2f}" in ax.get_legend().get_texts()[0].get_text()
    assert len(ax.collections) == 1


@pytest.mark.parametrize("result_type", RESULT_TYPES)
def test_plots_three_classes_match_brute_force(result_type):
    results, scores, classes, at, blocks = build_case(result_type, 3)
    hums = []
    for rows in blocks:
        low, middle, high = np.ix_(*(scores[rows][classes[rows] == k] for k in range(3)))
        hums.append(np.mean((low < middle) & (middle < high)))
    assert f"HUM {np.mean(hums):.3f}" in results.plot_surface(at).get_title()
    lines = results.plot_roc(at).lines[1:]
    for line, pair in zip(lines, [classes < 2, classes > 0], strict=True):
        expected = metrics.roc_auc_score(classes[pair], scores[pair])
        assert np.trapezoid(line.get_ydata(), line.get_xdata()) == pytest.approx(expected)
    with pytest.raises(ValueError, match="defined for two"):
        results.auc(at)
