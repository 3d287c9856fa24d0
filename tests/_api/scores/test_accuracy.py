import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf
from rocformula import accuracy, datasets

STATUS, MARKER = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 4, 6, 3, 5, 7, 8]


def test_predict_category_missing_score_returns_nan():
    result = rf.accuracy([1, 2, 3, 4], [0, 0, 1, 1])
    actual = result.predict_category(pd.Series([0, None, 9], index=[*"cab"], dtype="Float64"))
    assert (actual.cat.codes.tolist(), actual.index.tolist()) == ([0, -1, 1], [*"cab"])
    assert result.predict_category([None, 9]).cat.codes.tolist() == [-1, 1]


def test_compare_monotone_transform_gives_zero_difference(hcv):
    for score, grade in (-hcv.CHE, hcv.Category), (np.arange(30), np.arange(30) // 15):
        table = rf.compare(rf.accuracy(score, grade), rf.accuracy(np.exp(score / 9), grade))
        assert_allclose(table[["estimate", "std_err", "ci_lower", "ci_upper"]], 0, atol=1e-7)
        assert_allclose(table["pvalue"], 1)
        assert "rank all subjects alike" in table.attrs["note"]


def test_accuracy_two_classes_matches_delong():
    result = accuracy(MARKER, STATUS)
    assert result.hum == result.pa == result.pm == result.aucs["0 < 1"] == 13 / 16
    variance = (np.var([1, 1, 0.75, 0.5], ddof=1) + np.var([0.5, 0.75, 1, 1], ddof=1)) / 4
    np.testing.assert_allclose(result.bse, np.sqrt(variance))


@pytest.mark.slow
def test_bse_matches_jackknife(simulate_panel):
    frame = simulate_panel((40, 30, 35, 25), [0.8]).round(1)
    variance = 0
    for _, class_rows in frame.groupby("grade"):
        subsamples = (frame.drop(row) for row in class_rows.index)
        values = [
            (r.hum, r.pa)
            for r in (accuracy(subsample["a"], subsample["grade"]) for subsample in subsamples)
        ]
        variance += np.var(values, axis=0) * (len(class_rows) - 1)
    np.testing.assert_allclose(accuracy(frame["a"], frame["grade"]).bse[:2], np.sqrt(variance))


def test_order_search_heart_data_gives_reference_hum():
    heart = datasets.load_heart()
    result = accuracy(heart["thalach"], heart["num"], "search", ties="strict")
    assert result.hum == pytest.approx(0.0471, abs=5e-5)
    assert result.frechet_bounds[0] <= result.hum <= result.frechet_bounds[1]
    assert result.chance["hum"] == 1 / 120
    assert len(result.pairwise_aucs()) == 10


def test_normal_hum_alzheimer_data_matches_published_range(read_shared_csv):
    frame = read_shared_csv("alzheimer_al.csv")
    order = ["D+", "D0", "D-"]
    hums = [
        accuracy(frame[m], frame["group"], order, method="normal").hum for m in frame.columns[1:]
    ]
    assert (min(hums), max(hums)) == pytest.approx((0.347, 0.752), abs=0.002)


def test_normal_method_matches_binormal_closed_form(simulate_panel):
    frame = simulate_panel((4000, 4000), [1.0])
    result = accuracy(frame["a"], frame["grade"], method="normal")
    moments = frame.groupby("grade")["a"].agg(["mean", "var"])
    z = np.diff(moments["mean"])[0] / np.sqrt(moments["var"].sum())
    assert (result.hum, result.pa) == pytest.approx([stats.norm.cdf(z)] * 2, abs=1e-6)
    expected = stats.norm.pdf(z) * np.sqrt((1 + z**2 / 4) / 4000)
    np.testing.assert_allclose(result.bse, expected, rtol=0.03)


@pytest.mark.parametrize(
    ("score", "hum"),
    [([5] * 6, 1 / 6), ([0.3, 0.1 + 0.2] * 3, 1 / 6), (range(6), 1), (range(6, 0, -1), 0)],
)
def test_conf_int_zero_variance_has_positive_width(score, hum):
    result = accuracy(list(score), [0, 0, 1, 1, 2, 2])
    frame = result.conf_int()
    assert result.hum == pytest.approx(hum)
    assert (frame["ci_upper"] - frame["ci_lower"] > 0.3).all()
    assert "nan" not in str(result.summary())
    assert result.compare(result)["pvalue"].eq(1).all()


def test_order_search_ten_classes_recovers_order(simulate_panel):
    frame = simulate_panel([30] * 10, [1.5])
    labels = np.array(list("qwertyuiop"))
    for criterion in "hum", "pm":
        result = accuracy(frame["a"], labels[frame["grade"]], "search", criterion=criterion)
        assert result.order == list(labels)


def test_conf_int_order_search_widens_only_if_order_uncertain(simulate_panel):
    def compute_lower_limits(frame):
        searched = accuracy(frame["a"], frame["grade"], "search")
        fixed = accuracy(frame["a"], frame["grade"], searched.order)
        return [result.conf_int().loc["hum", "ci_lower"] for result in (searched, fixed)]

    limits = np.array(
        [compute_lower_limits(simulate_panel([30] * 4, [0], seed)) for seed in range(60)]
    )
    searched, naive = (limits > 1 / 24).sum(axis=0)
    assert searched <= 3 < naive
    assert np.ptp(compute_lower_limits(simulate_panel([60] * 3, [2]))) == 0


def test_compare_paired_matches_proc_delong(read_shared_csv):
    frame = read_shared_csv("asah.csv")
    first, second = (
        accuracy(frame[m], frame["outcome"], ["Good", "Poor"]) for m in ("wfns", "s100b")
    )
    assert first.compare(second).loc["pa", "statistic"] == pytest.approx(2.209, abs=5e-4)


def test_compare_missing_or_shuffled_rows_uses_shared_subjects(simulate_panel):
    frame = simulate_panel(shifts=[1, 0.5]).round(1)
    frame.loc[[1, 30], "a"] = frame.loc[[2], "b"] = np.nan
    shuffled, complete = frame.sample(frac=1, random_state=0), frame.dropna()
    repeated = frame.set_axis([0] * len(frame))
    tables = [
        accuracy(left["a"], left["grade"]).compare(accuracy(right["b"], right["grade"]))
        for left, right in [(complete, complete), (frame, shuffled), (repeated, repeated)]
    ]
    for table in tables:
        pd.testing.assert_frame_equal(table, tables[0])
        assert table.attrs["note"] == "paired on 57 subjects"


def test_compare_swapped_arguments_mirrors_difference(simulate_panel):
    frame = simulate_panel()
    ascending, descending = (
        accuracy(frame["a"], frame["grade"]),
        accuracy(frame["b"], frame["grade"], [2, 1, 0]),
    )
    forward, backward = ascending.compare(descending), descending.compare(ascending)
    np.testing.assert_allclose(forward["ci_lower"], -backward["ci_upper"])
    negated = ascending.compare(accuracy(-frame["b"], frame["grade"]))
    pd.testing.assert_frame_equal(forward, negated.loc[["hum", "pa", "pm"]])
    unpaired = ascending.compare(descending, paired=False)
    np.testing.assert_allclose(
        unpaired["std_err"], np.hypot(ascending.bse[:3], descending.bse[:3].to_numpy())
    )


def test_compare_different_subjects_raises(simulate_panel):
    first, second = simulate_panel(), simulate_panel((15, 20, 25))
    with pytest.raises(ValueError, match="differ in their status.*paired=False"):
        accuracy(first["a"], first["grade"]).compare(accuracy(second["a"], second["grade"]))


def test_predict_category_reproduces_classification_table(simulate_panel):
    frame = simulate_panel().set_axis(range(100, 160))
    result = accuracy(frame["a"], frame["grade"])
    table = pd.crosstab(frame["grade"], result.predict_category(frame["a"]))
    np.testing.assert_array_equal(table, result.classification_table())
    assert result.youden == pytest.approx((np.diag(table) @ (1 / table.sum(axis=1)) - 1) / 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ties": "half"}, "ties= must be"),
        ({"criterion": "pa"}, "no effect"),
        ({"order": "search", "criterion": "auc"}, "criterion= must be"),
        ({"method": "normal", "ties": "strict"}, "takes neither"),
    ],
)
def test_accuracy_invalid_keywords_raises(options, message):
    with pytest.raises(ValueError, match=message):
        accuracy(MARKER, STATUS, **options)


def test_accuracy_degenerate_input_raises():
    with pytest.raises(ValueError, match="one column"):
        accuracy(np.c_[MARKER, MARKER], STATUS)
    with pytest.raises(ValueError, match="constant in the category"):
        accuracy([1, 1, 2, 3], [0, 0, 1, 1], method="normal")
    with pytest.raises(ValueError, match="two subjects"):
        accuracy([1, 2, 3], [0, 0, 1]).conf_int()
    with pytest.raises(ValueError, match="alpha"):
        accuracy(MARKER, STATUS).conf_int(95)
    with pytest.raises(ValueError, match="distinct scores"):
        accuracy(np.arange(20_000), np.arange(20_000) % 12, "search")
