"""Inputs, comparisons, saving, summaries and figures of `validate_predictions`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([10, 20, 60, 90], "run from 10 to 90.*divide them by 100"),
        ([-2, -1, 0, 1], "log odds"),
        (np.full((4, 2), 0.3), "must add up to 1"),
        (np.full((4, 3), 1 / 3), "3 columns for the 2 categories"),
    ],
)
def test_invalid_predictions_raise(predictions, message):
    with pytest.raises(ValueError, match=message):
        rf.validate_predictions(predictions, [0, 0, 1, 1])


def test_one_column_for_several_classes_raises():
    with pytest.raises(ValueError, match="1 column for the 3 categories"):
        rf.validate_predictions(np.linspace(0, 1, 6), [0, 0, 1, 1, 2, 2])


def test_model_based_errors_reject_a_design(simulate_risks):
    with pytest.raises(ValueError, match="cov_type='iid' needs independent rows"):
        rf.validate_predictions(
            "risk", "D", data=simulate_risks(), groups="cluster", cov_type="iid"
        )


def test_class_columns_are_matched_by_label(simulate_risks):
    data = simulate_risks()
    data["label"] = np.where(data["D"], "case", "control")
    expected = rf.validate_predictions("risk", "D", data=data).get_metrics()
    labeled = pd.DataFrame({"case": data["risk"], "control": 1 - data["risk"]})
    results = [
        rf.validate_predictions(labeled, data["label"], positive="case"),
        rf.validate_predictions(labeled.to_numpy()[:, ::-1], data["D"]),
        rf.validate_predictions(labeled.set_axis([True, False], axis=1), data["D"]),
        rf.validate_predictions(["control", "case"], "D", data=data.join(labeled)),
    ]
    for result in results:
        pd.testing.assert_frame_equal(result.get_metrics(), expected)
    with pytest.raises(ValueError, match="have no labels"):
        rf.validate_predictions(labeled.to_numpy(), data["label"], positive="case")


def test_compare_gives_paired_t_errors_on_shared_rows(simulate_risks):
    data = simulate_risks()
    data.loc[:9, "rival"] = np.nan
    first, second = (rf.validate_predictions(name, "D", data=data) for name in ("risk", "rival"))
    rows = data.dropna()
    losses = (rows["D"] - rows["risk"]) ** 2 - (rows["D"] - rows["rival"]) ** 2
    gains = (1 * (rows["risk"] >= 0.3) - (rows["rival"] >= 0.3)) * np.where(rows["D"], 1, -3 / 7)
    tables = first.compare(second, measure="brier"), rf.compare(first, second, thresholds=0.3)
    for table, differences in zip(tables, (losses, gains)):
        assert_allclose(
            table[["estimate", "std_err"]], [[differences.mean(), stats.sem(differences)]]
        )
        assert table["note"].item() == "paired on 190 subjects"
    table = first.compare(second)
    assert table.index.equals(first.get_metrics().index)
    scores = (rf.accuracy(name, "D", data=data) for name in ("risk", "rival"))
    assert table["pvalue"]["auc"] == pytest.approx(rf.compare(*scores)["pvalue"]["hum"])


def test_compare_unpaired_difference_can_exceed_one(simulate_risks):
    data = simulate_risks()
    first, second = (rf.validate_predictions(data["risk"] / k, data["D"]) for k in (1, 20))
    name = "calibration_in_the_large"
    row = first.compare(second, measure=name, paired=False).iloc[0]
    std_errs = [result.get_metrics()["std_err"][name] for result in (first, second)]
    assert row["std_err"] == pytest.approx(np.hypot(*std_errs))
    assert row["ci_lower"] < row["estimate"] < row["ci_upper"] < -2


def test_compare_several_models_tests_one_metric(simulate_risks):
    data = simulate_risks().eval("half = risk / 2")
    names = "risk", "rival", "half"
    results = {name: rf.validate_predictions(name, "D", data=data) for name in names}
    pairs = rf.compare(results, measure="brier").pairs
    expected = results["risk"].compare(results["half"]).loc["brier", "estimate"]
    assert pairs.loc["risk - half", "estimate"] == expected


def test_compare_rejects_different_questions(simulate_risks):
    data = simulate_risks()
    result = rf.validate_predictions("risk", "D", data=data)
    with pytest.raises(ValueError, match="the same prevalence="):
        result.compare(rf.validate_predictions("rival", "D", data=data, prevalence=0.1))
    with pytest.raises(ValueError, match="the same positive="):
        result.compare(rf.validate_predictions("rival", "D", data=data, positive=0))
    with pytest.raises(ValueError, match="thresholds= would have no effect"):
        result.compare(rf.accuracy("x", "D", data=data), thresholds=0.2)


def test_save_preserves_prediction_tables(simulate_risks, four_classes, tmp_path):
    data = simulate_risks()
    path = tmp_path / "result.pickle"
    for result in [
        rf.validate_predictions("risk", "D", data=data, prevalence=0.1, groups="cluster"),
        rf.validate_predictions("risk", "event", data=data, time="time", horizon=1),
        rf.validate_predictions(*four_classes),
    ]:
        loaded = pickle.loads(pickle.dumps(result))
        pd.testing.assert_frame_equal(loaded.get_net_benefit(0.2), result.get_net_benefit(0.2))
        result.save(path, remove_data=True)
        stripped = rf.PredictionResults.load(path)
        pd.testing.assert_frame_equal(stripped.get_metrics(0.1), result.get_metrics(0.1))
        assert str(stripped.summary()) == str(result.summary())
        assert result.probabilities.iloc[0, 1].tobytes() not in path.read_bytes()
        with pytest.raises(rf.DataRemovedError):
            stripped.get_net_benefit()


def test_summary_flags_survival_probabilities(simulate_risks):
    data = simulate_risks()
    assert "pass 1 minus them" in str(
        rf.validate_predictions(1 - data["risk"], data["D"]).summary()
    )


def test_figure_lines_equal_table_values(simulate_risks, four_classes):
    result = rf.validate_predictions("risk", "D", data=simulate_risks())
    ax = result.plot_decision_curve([0.1, 0.3], label="$A", color="red", ax=Figure().add_subplot())
    benefit = result.get_net_benefit([0.1, 0.3])
    assert_allclose(
        [line.get_ydata() for line in ax.lines[:2]], benefit[["estimate", "treat_all"]].T
    )
    assert (ax.lines[0].get_label(), ax.lines[0].get_color()) == (r"\$A", "red")
    ax = result.plot_calibration(ax=Figure().add_subplot())
    assert_allclose(ax.lines[0].get_ydata(), result.get_calibration_curve()["estimate"])
    ax = rf.validate_predictions(*four_classes).plot_decision_curve(ax=Figure().add_subplot())
    assert [label.split()[-1] for label in ax.get_legend_handles_labels()[1]] == [
        "mild",
        "moderate",
        "severe",
    ]


@pytest.mark.parametrize("prevalence", [None, 0.1])
def test_panel_validation_equals_its_predicted_probabilities(simulate_risks, prevalence):
    training, cohort = simulate_risks(100), simulate_risks(100, seed=1)

    def fit_panel(data):
        return rf.MarkerCombination.from_formula("D ~ x + rival", data).fit("normal")

    def get_metrics(probabilities, data):
        return rf.validate_predictions(
            probabilities, data["D"], prevalence=prevalence
        ).get_metrics()

    panel = fit_panel(training)
    expected = get_metrics(panel.predict_proba(cohort, prevalence=prevalence), cohort)
    actual = panel.validate_predictions(cohort, prevalence=prevalence).get_metrics()
    pd.testing.assert_frame_equal(actual, expected)
    halves = [training[training["sex"] == sex] for sex in (0, 1)]
    held_out = pd.concat(
        fit_panel(train).predict_proba(test, prevalence=prevalence)
        for train, test in zip(halves, halves[::-1])
    )
    actual = panel.validate_predictions(cv="sex", prevalence=prevalence).get_metrics()
    pd.testing.assert_frame_equal(actual, get_metrics(held_out.sort_index(), training), atol=1e-5)


def test_panel_calibration_takes_new_rows(simulate_risks):
    panel = rf.MarkerCombination.from_formula("D ~ x + rival", simulate_risks(100)).fit("normal")
    cohort = simulate_risks(60, seed=1)
    row = panel.calibration(cohort, n_bins=1).iloc[0]
    expected = [60, panel.predict_proba(cohort)[1].mean(), cohort["D"].mean()]
    assert_allclose(row[["n", "predicted", "estimate"]].astype(float), expected)
    with pytest.raises(TypeError, match="n_bins="):
        panel.calibration(4)
