"""`screen`, against the single-marker call and against SciPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

INTERVAL_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]


def simulate_cohort(n_classes=2, n_rows=90):
    rng, status = np.random.default_rng(0), np.arange(n_rows) % n_classes
    age, values = rng.normal(size=n_rows) + status / 2, rng.normal(size=(n_rows, 8))
    values += np.outer(status, np.linspace(-1, 1, 8)) + age[:, None] / 2
    values[:, 1], values[:, 2] = values[:, 1].round(), np.exp(values[:, 2])
    for marker, first in (3, 0), (4, 0), (5, 6 * n_classes):  # equal missing counts
        values[first : first + 7, marker] = np.nan
    frame = pd.DataFrame(values, columns=["IL-6", "a b", 7, "µg/L", "class", "n", "note", "x"])
    return frame.assign(
        D=status, age=age, id=rng.permutation(n_rows) // 3, w=rng.integers(1, 4, n_rows)
    )


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ties": "strict", "freq_weights": "w"},
        {"weights": "w", "groups": "id"},
        {"adjust": "~ bs(age, df=4)"},
        {"adjust": "~ age", "reference": 1, "weights": "w", "groups": "id"},
    ],
    ids=str,
)
def test_screen_row_matches_accuracy(n_classes, options):
    frame = simulate_cohort(n_classes)
    frame.loc[20, "D"] = frame.loc[30, "age"] = np.nan
    table = rf.screen(frame, markers=frame.columns[:8], alpha=0.1, **options)
    assert len(table) == 8
    assert table["pvalue"].is_monotonic_increasing
    for marker, row in table.iterrows():
        expected = rf.accuracy(marker, "D", data=frame, **options)
        intervals = expected.conf_int(0.1)
        assert_allclose(row[INTERVAL_COLUMNS].astype(float), intervals.loc["hum"], rtol=1e-7)
        assert_allclose([row["n"], row["pvalue"]], [expected.nobs, expected.pvalue], rtol=1e-7)
        for name in ("pa", "pm") * (n_classes > 2):
            actual = row[[name, f"{name}_lower", f"{name}_upper"]].astype(float)
            assert_allclose(actual, intervals.loc[name].drop("std_err"), rtol=1e-7)


def test_screen_two_classes_matches_scipy():
    frame = simulate_cohort().drop(columns=["age", "id", "w"])
    table = rf.screen(frame).loc[frame.columns[:8]]
    cases, controls = (frame[frame["D"] == k].iloc[:, :8].to_numpy() for k in (1, 0))
    test = stats.mannwhitneyu(cases, controls, use_continuity=False, nan_policy="omit")
    assert_allclose(table["estimate"], test.statistic / table["n_cases"] / table["n_controls"])
    assert_allclose(table["pvalue"], test.pvalue)
    assert_allclose(table["qvalue"], stats.false_discovery_control(test.pvalue))
    assert table["direction"].tolist() == [
        "lower" if auc < 0.5 else "higher" for auc in table["estimate"]
    ]
    assert set(table["direction"]) == {"lower", "higher"}
    bonferroni = rf.screen(frame, method="bonferroni")
    assert_allclose(bonferroni["qvalue"], np.minimum(8 * bonferroni["pvalue"], 1))


def test_screen_invalid_column_adds_note_and_preserves_others():
    frame = simulate_cohort()[["D", "x", "IL-6"]]
    perturbed = frame.assign(
        constant=1.0,
        empty=np.nan,
        censored=["<0.1", *map(str, range(89))],
        commas=[f"{k},5" for k in range(90)],
        infinite=np.r_[np.inf, np.ones(89)],
        of_cases=frame["x"].where(frame["D"] == 1),
        sex="F",
        patient=[f"P{k}" for k in range(90)],
        seen=pd.Timestamp("2020-01-01"),
    )
    table = rf.screen(perturbed)
    pd.testing.assert_frame_equal(table[:2], rf.screen(frame))
    expected_notes = {"constant": "constant", "empty": "no values", "censored": "detection limit"}
    expected_notes |= {"commas": "decimal=", "infinite": "infinite", "of_cases": "two subjects"}
    assert list(table.index[2:]) == list(expected_notes)
    assert all(cause in table.loc[name, "note"] for name, cause in expected_notes.items())
    assert table["qvalue"][2:].isna().all()
    assert "not numbers" in rf.screen(perturbed, markers="sex")["note"].item()


def test_screen_any_numeric_dtype_gives_same_estimate():
    x = (10 * simulate_cohort()["x"]).round().mask(lambda values: values.index < 3)
    columns = {dtype: x.astype(dtype) for dtype in ("float32", "Int64", "Float64", "str", "object")}
    grades = pd.Categorical(
        x.map("g{}".format, "ignore"), [f"g{v}" for v in np.unique(x.dropna())], True
    )
    table = rf.screen(
        pd.DataFrame({"D": simulate_cohort()["D"], "x": x, "grades": grades, **columns})
    )
    assert len(table) == 7
    assert table["estimate"].nunique() == table["n"].nunique() == 1


def test_screen_excludes_design_columns():
    table = rf.screen(simulate_cohort(), adjust="~ np.exp(age)", groups="id", weights="w")
    assert set(table.index) == set(simulate_cohort().columns[:8])
    assert (table.attrs["measure"], table.attrs["chance"]) == ("adjusted AUC", 0.5)


def test_screen_string_labels_require_positive_or_order():
    frame = simulate_cohort()
    named = frame.assign(D=frame["D"].map({0: "well", 1: "ill"}))
    for options in {"positive": "ill"}, {"order": ["well", "ill"]}:
        assert_allclose(
            rf.screen(named, **options)[INTERVAL_COLUMNS], rf.screen(frame)[INTERVAL_COLUMNS]
        )
    with pytest.raises(ValueError, match="positive="):
        rf.screen(named)


@pytest.mark.parametrize("design", ["none", "weights", "groups", "adjust"])
def test_screen_null_markers_controls_type_i_error(design):
    rng, status = np.random.default_rng(3), np.repeat([0, 1], [100, 20])
    values, ids, age = rng.normal(size=(120, 3_000)), rng.integers(40, size=120), rng.normal(status)
    values += {"groups": rng.normal(size=(40, 3_000))[ids], "adjust": age[:, None]}.get(design, 0)
    designs = {"weights": rng.lognormal(0, 0.5, 120), "groups": ids, "adjust": {"age": age}}
    table = rf.screen(
        pd.DataFrame(values), status, **{k: v for k, v in designs.items() if k == design}
    )
    assert 0.035 < (table["pvalue"] < 0.05).mean() < 0.065
    assert table["qvalue"].min() > 0.05


def test_screen_peak_memory_under_three_times_table():
    values = np.random.default_rng(0).normal(size=(200, 4_000))
    frame = pd.DataFrame(values).assign(D=np.arange(200) % 2)
    rf.screen(frame, markers=[0])  # triggers the lazy imports
    tracemalloc.start()
    rf.screen(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * values.nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"status": "d"}, "no column 'd'.*status="),
        ({"markers": ["IL6"]}, "Did you mean 'IL-6'"),
        ({"markers": []}, "empty"),
        ({"markers": ["x", "age"], "adjust": "~ age"}, "already the status or part of the design"),
        ({"order": "search"}, "one order"),
        ({"order": [0, 1], "positive": 1}, "no effect"),
        ({"method": "bh"}, "method= must be"),
        ({"alpha": 5}, "alpha"),
        ({"groups": "D"}, "two IDs"),
    ],
)
def test_screen_invalid_keywords_raises(options, message):
    with pytest.raises(ValueError, match=message):
        rf.screen(simulate_cohort(), **options)
