import numpy as np
import pandas as pd
import pytest

import rocformula as rf
from rocformula._data.incomplete import drop_incomplete_rows

from .helpers import read_panel_arrays, read_regression_data

EXPECTED_CODES = [False] * 4 + [True] * 4
GRADES = ["none", "mild", "severe"]


@pytest.mark.parametrize(
    "coding", [(0, 1), (0.0, 1.0), (False, True), ("0", "1"), ("FALSE", "true")]
)
def test_status_zero_one_coding_needs_no_positive(eight_subjects, coding):
    data = read_regression_data(
        "y ~ 1", eight_subjects.assign(D=[coding[d] for d in eight_subjects.D])
    )
    assert data.sample.class_codes.tolist() == EXPECTED_CODES


@pytest.mark.parametrize("coding", [("control", "case"), (2, 1), (-1, 1), ("No", "Yes")])
def test_status_other_coding_requires_positive(eight_subjects, coding):
    eight_subjects["D"] = [coding[d] for d in eight_subjects.D]
    with pytest.raises(ValueError, match=f"{min(coding)!r}, {max(coding)!r}.*positive="):
        read_regression_data("y ~ x * D", eight_subjects)
    data = read_regression_data("y ~ x * D", eight_subjects, positive=coding[1])
    assert data.labels == ("D", tuple(coding))
    assert data.sample.class_codes.tolist() == EXPECTED_CODES
    assert data.sample.exog[:, 1].tolist() == [0, 0, 0, 0, 2, 4, 1, 3]


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_status_case_and_whitespace_variants_are_merged(eight_subjects, dtype):
    eight_subjects["D"] = pd.Series(
        ["No", "no", " No", "No", "Yes", "yes", "Yes ", "YES"], dtype=dtype
    )
    data = read_regression_data("y ~ 1", eight_subjects, positive="yes")
    assert data.sample.class_codes.tolist() == EXPECTED_CODES
    assert data.labels == ("D", ("No", "Yes"))


@pytest.mark.parametrize(
    ("status", "positive", "message"),
    [
        ([0, 1, 2, 2] * 2, 1, "two labels, but has 0, 1, 2.*subset="),
        ([1] * 8, None, "Both cases and controls"),
        ([np.nan] * 8, None, "has none"),
        (["a", "b"] * 4, "c", "positive='c' is not among"),
    ],
)
def test_status_not_binary_raises(eight_subjects, status, positive, message):
    with pytest.raises(ValueError, match=message):
        read_regression_data("y ~ 1", eight_subjects.assign(D=status), positive=positive)


@pytest.mark.parametrize("term", ["I(D == 1)", "D.isin([1])", "C(D, Treatment(1))"])
def test_formula_comparing_recoded_status_raises(eight_subjects, term):
    with pytest.raises(ValueError, match=r"1 for 2 and 0 for 1.*I\(1 - D\)"):
        read_regression_data(
            f"y ~ x:{term}", eight_subjects.assign(D=eight_subjects.D + 1), positive=2
        )


def test_order_explicit_list_sets_class_codes():
    labels = ["Mild", "none ", "SEVERE", None, "none", "mild", ""]
    data = read_panel_arrays(labels, [1, 2, 3, 4, np.nan, 6, 7], order=GRADES)
    data = drop_incomplete_rows(data, np.arange(1))
    assert data.labels.levels == tuple(GRADES)
    assert data.sample.class_codes.tolist() == [1, 0, 2, 1]
    assert (data.class_counts, data.dropped_counts, data.n_dropped_unknown) == (
        (1, 2, 1),
        (1, 0, 0),
        2,
    )
    external = (
        rf.MarkerCombination(labels, range(7), GRADES)
        .fit("equal")
        .validate(np.arange(5.0), ["severe", None, "None", "MILD", "none"])
    )
    assert external.classification_table().sum(axis=1).tolist() == [2, 1, 1]


@pytest.mark.parametrize(
    ("category", "order", "levels"),
    [
        ([10, 2, -1], None, (-1, 2, 10)),
        (np.array([127, 2, -128], dtype="int8"), None, (-128, 2, 127)),
        ([10**6, 2, 1], None, (1, 2, 10**6)),
        (["10", "2", "1.5"], None, (1.5, 2, 10)),
        ([0.0, 1.0, 2.0], ["2", "1", "0"], ("2", "1", "0")),
        (pd.Categorical(GRADES[::-1], [*GRADES, "unused"], ordered=True), None, tuple(GRADES)),
        (["aa", "Aa", "AA"], ["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
    ],
)
def test_order_numeric_or_declared_levels_sets_class_codes(category, order, levels):
    data = read_panel_arrays(category, [1, 2, 3], order=order)
    assert data.labels.levels == levels
    assert data.sample.class_codes.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("category", "order", "message"),
    [
        (GRADES, None, "no order.*order="),
        (pd.Categorical(GRADES), None, "no order"),
        (GRADES, GRADES[:2], "not in order=: 'severe'.*subset="),
        (GRADES, [*GRADES, "fatal"], "No complete row has the label 'fatal'"),
        (GRADES, [*GRADES, "mild"], "twice"),
        (GRADES, set(GRADES), "must be a list"),
        (GRADES, "serach", "must be a list"),
        (["a", "b", "?"], "search", "na_values"),
        ([1, 1, 1], None, "At least two"),
    ],
)
def test_order_ambiguous_or_invalid_raises(category, order, message):
    with pytest.raises(ValueError, match=message):
        read_panel_arrays(category, [1, 2, 3], order=order)


def test_order_search_unordered_labels_keeps_row_classes():
    data = read_panel_arrays(GRADES, [3, 1, 2], order="search")
    assert [data.labels.levels[code] for code in data.sample.class_codes] == GRADES


def test_order_search_misspelled_label_raises_unless_categorical():
    labels = GRADES * 20 + ["mild\u200b", "sever"]
    with pytest.raises(ValueError, match="Only one row.*label 'sever'"):
        read_panel_arrays(labels, range(62), order="search")
    data = read_panel_arrays(pd.Categorical(labels), range(62), order="search")
    assert dict(zip(data.labels.levels, data.class_counts)) == {
        "none": 20,
        "mild": 21,
        "severe": 20,
        "sever": 1,
    }


def test_external_cohort_labels_use_training_coding(cohort):
    model = rf.MarkerCombination.from_formula("grade ~ center(x) + g", cohort, order=[2, 0, 1])
    panel = model.fit("normal")
    other = cohort.iloc[10:40].assign(x=cohort.x.mask(cohort.index == 11))
    rows = other.dropna().index
    expected = rf.accuracy(panel.predict()[rows], cohort.grade[rows], [2, 0, 1])
    shuffled = other.grade.sample(frac=1, random_state=0)
    for external in panel.validate(other), panel.validate(other.drop(columns="grade"), shuffled):
        assert external.nobs == 29
        pd.testing.assert_frame_equal(external.conf_int(), expected.conf_int())
