"""The keywords that describe the study have the same meaning at every entry point."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

import rocformula as rf

INTERVAL_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]
VERIFICATION = "~ a + age"
IPW = {"verification": VERIFICATION, "correction": "ipw"}


def simulate_data(n_rows=200, seed=0):
    """The class `D` is missing at random, given `a` and `age`; `truth` is complete."""
    rng, truth = np.random.default_rng(seed), np.arange(n_rows) % 2
    age = truth / 2 + rng.normal(size=n_rows)
    a, b = np.outer([1, 0.7], truth) + age / 2 + rng.normal(size=(2, n_rows))
    is_verified = rng.random(n_rows) < special.expit(0.8 * a + 0.3 * age)
    data = pd.DataFrame({"a": a, "b": b, "age": age, "truth": truth})
    return data.assign(D=data["truth"].where(is_verified))


def add_inverse_weights(data):
    """Return the verified rows, with their inverse propensity scores in `w`."""
    exog = np.column_stack([np.ones(len(data)), data["a"], data["age"]])
    selection = sm.Logit(data["D"].notna().to_numpy(), exog).fit(disp=False)
    return data.assign(w=1 / selection.predict()).dropna()


def fit_panel(data, method="normal", **options):
    return rf.MarkerCombination.from_formula("D ~ a + b", data, **options).fit(method)


@pytest.fixture
def data():
    return simulate_data()


@pytest.mark.parametrize("adjust", [None, "~ age"])
@pytest.mark.parametrize("method", ["regularized", "normal", "step-down"])
def test_panel_verification_matches_inverse_weights(data, method, adjust):
    actual = fit_panel(data, method, adjust=adjust, **IPW)
    expected = fit_panel(add_inverse_weights(data), method, adjust=adjust, weights="w")
    assert_allclose(actual.params, expected.params, atol=1e-5)
    assert actual.hum == pytest.approx(expected.hum)
    assert actual.nobs == 200


def test_panel_validation_refits_verification_model_in_each_fold(data):
    sites = np.arange(200) // 2 % 3
    scores = pd.concat(
        fit_panel(add_inverse_weights(data[sites != site]), weights="w").predict(
            data[sites == site]
        )
        for site in range(3)
    )
    validation = fit_panel(data, **IPW).validate(cv=sites)
    assert_allclose(validation.scores, scores.sort_index(), atol=1e-5)
    weighted = add_inverse_weights(data.assign(score=scores))
    expected = rf.accuracy("score", "D", data=weighted, weights="w")
    assert validation.hum == pytest.approx(expected.hum, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize("correction", ["spe", "ipw", "msi", "fi"])
def test_panel_verification_removes_bias_of_complete_cases(correction):
    data = simulate_data(20_000)
    full, naive, corrected = (
        fit_panel(rows, "best-marker", **options).validate(n_folds=3, n_repeats=1).hum
        for rows, options in [
            (data.assign(D=data["truth"]), {}),
            (data, {}),
            (data, IPW | {"correction": correction}),
        ]
    )
    assert abs(corrected - full) < 0.005 < abs(naive - full) / 2


def test_external_cohort_verification_matches_inverse_weights(data):
    panel = fit_panel(simulate_data(seed=1))
    actual, expected = (
        panel.validate(data, **IPW),
        panel.validate(add_inverse_weights(data), weights="w"),
    )
    assert actual.hum == pytest.approx(expected.hum)
    assert_allclose(actual.classification_table(), expected.classification_table(), rtol=1e-6)


@pytest.mark.parametrize("adjust", [None, "~ age"])
@pytest.mark.parametrize("correction", ["spe", "ipw", "msi", "fi"])
def test_screen_verification_row_matches_accuracy(data, correction, adjust):
    data["c"] = data["b"].round().mask(data.index < 5)
    options = {"verification": VERIFICATION, "correction": correction, "adjust": adjust}
    table = rf.screen(data, markers=["a", "b", "c"], **options)
    for marker in "abc":
        expected = rf.accuracy(marker, "D", data=data, **options)
        row = table.loc[marker]
        assert_allclose(row[INTERVAL_COLUMNS].tolist(), expected.conf_int().loc["hum"], rtol=1e-6)
        assert row["pvalue"] == pytest.approx(expected.pvalue)


def test_accuracy_verification_with_adjust_matches_inverse_weights(data):
    actual = rf.accuracy("a", "D", data=data, adjust="~ age", **IPW)
    expected = rf.accuracy("a", "D", data=add_inverse_weights(data), adjust="~ age", weights="w")
    assert_allclose([actual.hum, *actual.cutoffs], [expected.hum, *expected.cutoffs], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("correction", ["spe", "ipw"])
def test_accuracy_verification_with_adjust_std_err_matches_jackknife(data, correction):
    options = {"adjust": "~ age", "verification": VERIFICATION, "correction": correction}
    data["id"] = data.index // 4
    hums = [rf.accuracy("a", "D", data=data[data["id"] != k], **options).hum for k in range(50)]
    actual = rf.accuracy("a", "D", data=data, groups="id", **options).bse["hum"]
    assert actual == pytest.approx(np.sqrt(49 * np.var(hums)), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale, rf.TransformationModel])
def test_regression_verification_bootstrap_matches_analytic_std_err(data, model):
    options = {} if model is rf.TransformationModel else {"curve": "empirical"}
    model = model.from_formula("a ~ age * D", data, verification=VERIFICATION)
    analytic, resampled = (
        model.fit(**options),
        model.fit(cov_type="bootstrap", n_boot=100, **options),
    )
    actual, expected = resampled.auc({"age": 0.5}), analytic.auc({"age": 0.5})
    assert_allclose(actual["estimate"], expected["estimate"])
    assert_allclose(actual["std_err"], expected["std_err"], rtol=0.25)
    assert_allclose(resampled.bse[:2], analytic.bse[:2], rtol=0.25)


@pytest.mark.slow
def test_regression_verification_bootstrap_refits_weights(data):
    """Estimated weights give a class mean a smaller error than the same weights taken as known."""

    def compute_std_errs(rows, **options):
        model = rf.LocationScale.from_formula("a ~ 1", rows, **options)
        return model.fit(cov_type="bootstrap", n_boot=400).bse

    rng, means = np.random.default_rng(0), []
    for _ in range(200):
        rows = add_inverse_weights(data.sample(frac=1, replace=True, random_state=rng))
        means.append([np.average(part["a"], weights=part["w"]) for _, part in rows.groupby("D")])
    actual = compute_std_errs(data, verification=VERIFICATION)
    assert_allclose(actual, np.std(means, axis=0), rtol=0.15)
    assert actual["b0"] < 0.9 * compute_std_errs(add_inverse_weights(data), weights="w")["b0"]


def tabulate_accuracy(data, status, **options):
    results = rf.accuracy("a", status, data=data, **options)
    return results.conf_int().reset_index(drop=True).assign(pvalue=results.pvalue)


def tabulate_screen(data, status, **options):
    return rf.screen(data, status, ["a", "b"], **options).drop(columns="direction")


parametrize_entry_points = pytest.mark.parametrize("tabulate", [tabulate_accuracy, tabulate_screen])


@parametrize_entry_points
@pytest.mark.parametrize("labels", [("well", "ill"), (2, 1), (1, 0)])
def test_positive_matches_zero_one_coding(data, tabulate, labels):
    data["label"] = np.take(labels, data["truth"])
    assert_frame_equal(tabulate(data, "label", positive=labels[1]), tabulate(data, "truth"))


@parametrize_entry_points
@pytest.mark.parametrize("options", [{}, {"adjust": "~ age"}, {"ties": "strict"}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_direction_lower_matches_negated_marker(data, tabulate, options, n_classes):
    data = data.round(1).assign(grade=data["truth"] * (1 + data.index // 2 % (n_classes - 1)))
    negated = data.assign(a=-data["a"], b=-data["b"])
    actual = tabulate(negated, "grade", direction="lower", **options)
    assert_frame_equal(actual, tabulate(data, "grade", **options), rtol=1e-5)


def test_direction_lower_reports_cutoff_in_marker_units(data):
    higher = rf.accuracy(data["a"], data["truth"])
    lower = rf.accuracy(-data["a"], data["truth"], direction="lower")
    assert_allclose(lower.cutoffs, -higher.cutoffs)
    assert lower.predict_category(-data["a"]).equals(higher.predict_category(data["a"]))
    table = rf.screen(data.assign(b=-data["b"]), "truth", ["a", "b"], direction="lower")
    assert table["direction"].to_dict() == {"a": "higher", "b": "lower"}


@parametrize_entry_points
def test_subset_matches_filtered_table(data, tabulate):
    mask = data["age"] > -0.5
    data["truth"] = data["truth"].where(mask, 9)
    expected = tabulate(data[mask], "truth")
    for subset in mask, mask.to_numpy(), mask[::-1], data.index[mask]:
        assert_frame_equal(tabulate(data, "truth", subset=subset), expected)


@parametrize_entry_points
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"positive": 5}, "positive=5"),
        ({"positive": 1, "order": [0, 1]}, "positive="),
        ({"direction": "auto"}, "direction="),
        ({"subset": [True] * 3}, "subset"),
    ],
)
def test_study_keyword_invalid_value_raises(data, tabulate, options, message):
    with pytest.raises(ValueError, match=message):
        tabulate(data, "truth", **options)
