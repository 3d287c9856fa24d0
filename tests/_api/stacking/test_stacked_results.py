"""Lists of horizons, and ``by=``."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats

import rocformula as rf

FAILURE = rf.datasets.load_heart_failure().rename(columns={"DEATH_EVENT": "D"})
HEART = rf.datasets.load_heart().eval("D = num > 0")
COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]


def analyze_over_time(horizon, marker="age", **options):
    return rf.accuracy(marker, "D", data=FAILURE, time="time", horizon=horizon, **options)


def compute_probit_moments(table):
    values = special.ndtri(table["estimate"].to_numpy())
    return values, table["std_err"].to_numpy() / stats.norm.pdf(values)


def test_tables_stack_the_single_horizons():
    stacked = analyze_over_time(np.array([180, 60, 60]))
    other = analyze_over_time([60, 180], "serum_sodium")
    for horizon in 60, 180:
        single = analyze_over_time(horizon)
        for actual, expected in [
            (stacked.auc(fpr_range=(0, 0.2)), single.auc(fpr_range=(0, 0.2))),
            (stacked.threshold(specificity=0.9), single.threshold(specificity=0.9)),
            (stacked.compare(other), single.compare(other[horizon])),
        ]:
            assert actual.columns[0] == "horizon"
            assert_allclose(actual[actual["horizon"] == horizon][COLUMNS], expected[COLUMNS])
        assert stacked.hum[horizon] == single.hum
        assert stacked.cutoffs[horizon].tolist() == single.cutoffs.tolist()
    assert list(stacked) == [60, 180]


def test_compare_function_takes_stacked_results():
    results = {name: analyze_over_time([60, 180], name) for name in ("age", "sex", "platelets")}
    assert_frame_equal(
        rf.compare(results["age"], results["sex"]), results["age"].compare(results["sex"])
    )
    expected = rf.compare({name: stacked[180] for name, stacked in results.items()}).joint
    assert rf.compare(results).joint.set_index("horizon")["pvalue"][180] == expected["pvalue"][0]


def test_horizon_outside_follow_up_is_nan_with_note():
    results = rf.accuracy(
        [6, 2, 5, 4, 3, 1], [1, 1, 0, 1, 0, 0], time=[1, 2, 2, 3, 4, 5], horizon=[0.5, 3.5, 5]
    )
    table = results.auc(simultaneous=True)
    assert_allclose(table["estimate"], [np.nan, 0.85, np.nan])
    assert "before the first event" in table["note"][0]
    assert "no subject under follow-up" in table["note"][2]
    assert results.roc(fpr=[0.1, 0.2])["fpr"].tolist() == [0.1, 0.2] * 3
    with pytest.raises(ValueError, match="has no result"):
        results[5]


def test_simultaneous_band_lies_between_pointwise_and_bonferroni():
    results = analyze_over_time([60, 90, 120, 150, 180])
    table = results.auc(simultaneous=True)
    assert (table["band_lower"] < table["ci_lower"] - 0.005).all()
    assert (table["band_lower"] > results.auc(alpha=0.01)["ci_lower"] + 0.002).all()
    # No follow-up ends between these horizons, so they are one estimate.
    table = analyze_over_time([180.2, 180.7]).auc(simultaneous=True)
    assert_allclose(table["band_lower"], table["ci_lower"], atol=1e-6)


def test_models_and_screen_take_list_of_horizons():
    def center_age(age):
        return age - 60

    options = {"time": "time", "horizon": [60, 180]}
    formula = "serum_sodium ~ center_age(age) * D"
    for model in rf.CQR, rf.LocationScale, rf.TransformationModel:
        params = model.from_formula(formula, FAILURE, **options).fit().params
        expected = model.from_formula(formula, FAILURE, time="time", horizon=180).fit().params
        assert_allclose(params[180][expected.index], expected)
    panel = rf.MarkerCombination.from_formula("D ~ age + sex", FAILURE, **options).fit("normal")
    assert panel.validate(cv=2, n_repeats=1).auc()["horizon"].tolist() == [60, 180]
    model = rf.MarkerCombination.from_formula("D ~ age + sex", FAILURE, **options)
    assert model.compare_methods("equal", validate=False)["horizon"].tolist() == [60, 180]
    table = rf.screen(FAILURE, markers=["age"], censoring="~ center_age(age)", **options)
    expected = analyze_over_time([60, 180], censoring="~ age").auc()
    assert_allclose(table[["horizon", *COLUMNS]], expected[["horizon", *COLUMNS]])
    with pytest.raises(TypeError, match="use from_formula"):
        rf.CQR(FAILURE["age"], None, FAILURE["D"], time=FAILURE["time"], horizon=[60, 180])


def test_subgroups_equal_subsets_and_count_cells():
    results = rf.accuracy("oldpeak", "D", data=HEART, by="sex", subset=HEART["age"] > 45)
    for sex, frame in HEART.query("age > 45").groupby("sex"):
        expected = rf.accuracy("oldpeak", "D", data=frame).auc()[COLUMNS]
        assert_allclose(results.auc().set_index("sex").loc[[sex]][COLUMNS], expected)
        cells = results.evaluate(1).query("sex == @sex")[["tn", "fp", "fn", "tp"]].iloc[0]
        assert (
            cells.tolist() == pd.crosstab(frame["D"], frame["oldpeak"] >= 1).values.ravel().tolist()
        )
    assert results.overall.nobs == (HEART["age"] > 45).sum()


def test_by_series_is_aligned_by_index_and_keeps_declared_order():
    bands = pd.cut(HEART["age"], [0, 55, 100], labels=["younger", "older"])
    results = rf.accuracy(HEART["oldpeak"], HEART["D"], by=bands[::-1])
    assert results.nobs.to_dict() == bands.value_counts().to_dict()
    assert results.auc()["age"].tolist() == ["younger", "older"]


def test_subgroup_without_a_class_and_missing_keys_are_noted():
    results = rf.accuracy("oldpeak", "D", data=HEART, by=["sex", "thal"])
    assert results.auc().query("estimate.isna()")[["sex", "thal"]].values.tolist() == [[0, 6]]
    assert results.tests()["note"].item() == "leaves out sex = 0, thal = 6"
    assert results.summary().notes[0] == "In no subgroup, for lack of 'thal': 2 rows."
    graded = rf.accuracy("oldpeak", "num", data=HEART.query("sex == 1 or num < 4"), by="sex")
    assert graded.hum.isna().tolist() == [True, False]


def test_summary_repeated_failure_names_subgroups():
    status = [0, 0, 1, 1] * 2 + [0] * 8
    results = rf.accuracy([1, 3, 2, 4] * 4, status, by=np.repeat(list("abcd"), 4))
    assert results.summary().notes[0].startswith("subgroup = c; subgroup = d: ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": np.arange(303)}, "303 subgroups"),
        ({"by": "gender"}, "gender"),
        ({"by": "thal", "missing": "raise"}, "missing in 2 rows"),
        ({"by": "sex", "order": "search"}, "by= does not combine with order="),
        ({"by": "sex", "weights": HEART["sex"] - 0.5}, "negative"),
    ],
)
def test_invalid_subgroups_raise(options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        rf.accuracy("oldpeak", "D", data=HEART, **options)


def test_heterogeneity_of_independent_subgroups_is_cochrans_q():
    results = rf.accuracy("oldpeak", "D", data=HEART, by="cp")
    tables = [results.auc(), *(t for _, t in results.evaluate(1).groupby("measure", sort=False))]
    tests = results.tests(cutoff=1)
    for table, (_, actual) in zip(tables, tests.iterrows()):
        values, std_err = compute_probit_moments(table)
        expected = np.sum(((values - np.average(values, weights=std_err**-2)) / std_err) ** 2)
        assert actual["statistic"] == pytest.approx(expected)
        assert actual["pvalue"] == pytest.approx(special.chdtrc(3, expected), abs=0.01)


def test_heterogeneity_allows_for_clusters_that_span_subgroups():
    rng = np.random.default_rng(0)
    status = np.arange(150) % 2
    scores = status + rng.normal(size=150) + 0.3 * rng.normal(size=(2, 150))
    data = pd.DataFrame({"s": scores.ravel(), "D": np.tile(status, 2), "id": [*range(150)] * 2})
    data = data.assign(visit=np.repeat([1, 2], 150)).sample(frac=1, random_state=0)
    paired = rf.accuracy(scores[0], status).compare(rf.accuracy(scores[1], status)).iloc[0]
    actual = rf.accuracy("s", "D", data=data, by="visit", groups="id").tests().iloc[0]
    assert actual["statistic"] == pytest.approx(paired["statistic"] ** 2, rel=0.05)


def test_heterogeneity_with_separated_subgroup_is_finite():
    scores = [*range(12), 0, 1, 2, 3, 4, 7, 5, 6, 8, 9, 10, 11]
    results = rf.accuracy(scores, ([0] * 6 + [1] * 6) * 2, by=[0] * 12 + [1] * 12)
    assert (results.tests(cutoff=6)["pvalue"] > 0.2).all()


@pytest.mark.parametrize("unit", [1, pd.Timedelta(days=1)])
def test_saved_stack_keeps_tables_and_can_drop_data(unit):
    data = FAILURE.assign(time=FAILURE["time"] * unit, sex=FAILURE["sex"].map({0: "F", 1: "M"}))
    horizons = [unit, 90 * unit]
    results = rf.accuracy("age", "D", data=data, time="time", horizon=horizons, by="sex")
    for remove_data in False, True:
        results.save(file := io.BytesIO(), remove_data)
        loaded = rf.load(io.BytesIO(file.getvalue()))
        assert_frame_equal(loaded.auc(), results.auc())
        assert loaded.summary().tables[1].equals(results.summary().tables[1])
    for member in loaded["F", 90 * unit], loaded.overall[90 * unit]:
        with pytest.raises(rf.DataRemovedError):
            member.roc()


def test_figures_draw_each_member():
    results = analyze_over_time([60, 180], by="sex")
    ax = results.plot_auc(interval="simultaneous")
    lines, labels = ax.get_legend_handles_labels()
    assert labels == ["sex = 0", "sex = 1"]
    assert_allclose([line.get_ydata() for line in lines], results.hum.unstack())
    assert len(results.plot_roc(interval=None).get_legend().get_texts()) == 4
    ax = rf.accuracy("oldpeak", "D", data=HEART, by="sex").plot_forest()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["sex = 0", "sex = 1", "All"]
    with pytest.raises(TypeError, match="Select it first"):
        results.plot_surface()
