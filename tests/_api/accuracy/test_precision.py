"""Precision-recall curves and average precision."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.metrics import average_precision_score, precision_recall_curve

import rocformula as rf


def simulate_data(n_rows=160, seed=0):
    rng = np.random.default_rng(seed)
    x, noise, rival = rng.normal(size=(3, n_rows))
    status = (rng.logistic(size=n_rows) + x / 2 > 0.5).astype(int)
    marker = x + status * (1 + x / 3) + noise
    weights = rng.uniform(1, 2, n_rows)
    return pd.DataFrame({"T": marker, "x": x, "D": status, "rival": rival, "weight": weights})


@pytest.mark.parametrize("decimals", [9, 0])
@pytest.mark.parametrize(("weights", "direction"), [(None, "higher"), ("weight", "lower")])
def test_curve_and_area_match_scikit_learn(decimals, weights, direction):
    data = simulate_data().round({"T": decimals})
    arguments = data["D"], data["T"] * (1 if direction == "higher" else -1)
    sample_weight = weights and data[weights]
    result = rf.accuracy("T", "D", data=data, weights=weights, direction=direction)
    precision, recall, _ = precision_recall_curve(*arguments, sample_weight=sample_weight)
    curve = result.get_precision_recall()
    assert_allclose(
        curve[["precision", "recall"]].T, [precision[-2::-1], recall[-2::-1]], atol=1e-8
    )
    expected = average_precision_score(*arguments, sample_weight=sample_weight)
    assert_allclose(result.get_average_precision()["estimate"], expected)


def test_precision_equals_predictive_value_of_cutoff():
    result = rf.accuracy("T", "D", data=simulate_data())
    row = result.get_precision_recall(prevalence=0.1).iloc[30]
    ppv = result.evaluate(row["cutoff"], prevalence=0.1).set_index("measure").loc["ppv"]
    assert_allclose(
        row[["precision", "ci_lower"]].astype(float), ppv[["estimate", "ci_lower"]].astype(float)
    )


def test_weighted_precision_has_error_of_predictive_value():
    result = rf.accuracy("T", "D", data=simulate_data().eval("w = exp(x / 2)"), weights="w")
    row = result.get_precision_recall().iloc[50]
    table = result.evaluate(row["cutoff"], prevalence="~ 1").set_index("measure")
    assert row["std_err"] == pytest.approx(table.loc["ppv", "std_err"], rel=0.02)


def fit_regression(model, **options):
    return lambda data: model.from_formula("T ~ x * D", data, weights="weight").fit(**options)


REGRESSIONS = {
    "empirical": fit_regression(rf.CQR, curve="empirical"),
    "default": fit_regression(rf.CQR),
    "flexible": fit_regression(rf.CQR, curve="flexible"),
    "binormal": fit_regression(rf.LocationScale, curve="binormal"),
    "transformation": fit_regression(rf.TransformationModel),
    "glm": lambda data: rf.ROCGLM.from_formula("T ~ x", data, roc="~ x").fit(),
}


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression_area_is_area_under_its_curve(name):
    result = REGRESSIONS[name](simulate_data())
    at = {"x": [-1, 1]}
    table = result.get_average_precision(at)
    assert table["prevalence"].is_monotonic_increasing
    for row, (_, curve) in zip(table.itertuples(), result.get_precision_recall(at).groupby("x")):
        area = curve["precision"] @ np.diff(curve["recall"], prepend=0)
        assert row.estimate == pytest.approx(area, abs=0.003 if name == "binormal" else 1e-8)
        assert 0.02 < row.std_err < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["empirical", "binormal", "transformation", "glm"])
def test_regression_standard_error_matches_sampling_variation(name):
    tables = pd.concat(
        REGRESSIONS[name](simulate_data(400, seed)).get_average_precision({"x": 0.5})
        for seed in range(150)
    )
    assert tables["std_err"].mean() == pytest.approx(tables["estimate"].std(), rel=0.2)


def test_bootstrap_error_includes_sample_prevalence():
    data = simulate_data(300)
    analytic = rf.accuracy("T", "D", data=data).get_average_precision()
    resampled = rf.accuracy("T", "D", data=data, cov_type="bootstrap", n_boot=300)
    assert_allclose(resampled.get_average_precision()["std_err"], analytic["std_err"], rtol=0.1)


def test_separated_classes_have_interval_of_positive_width():
    row = rf.accuracy(np.arange(20), np.arange(20) > 9).get_average_precision().iloc[0]
    assert row["ci_lower"] < 0.9 < row["estimate"] == pytest.approx(1)


def test_validated_panel_of_noise_has_chance_precision():
    data = simulate_data().assign(T=lambda frame: frame["weight"])
    validated = rf.MarkerCombination.from_formula("D ~ T + rival", data).fit("normal").validate()
    row = validated.get_average_precision().iloc[0]
    assert row["prevalence"] == pytest.approx(data["D"].mean())
    assert row["ci_lower"] < row["prevalence"] < row["ci_upper"]


def test_plot_steps_enclose_average_precision():
    result = rf.accuracy("T", "D", data=simulate_data())
    recall, precision = result.plot_precision_recall(ax=Figure().add_subplot()).lines[0].get_data()
    area = np.diff(recall) @ np.asarray(precision)[1:]
    assert_allclose(area, result.get_average_precision()["estimate"])
