import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rocformula as rf
from rocformula._data.grid import build_covariate_grid
from rocformula._data.incomplete import drop_incomplete_rows

from .helpers import read_panel_arrays, read_regression_arrays, read_regression_data


def test_complete_cases_missing_values_are_counted_by_class(eight_subjects):
    data = pd.concat([eight_subjects, pd.DataFrame({"D": [0, 1, 1, np.nan]})], ignore_index=True)
    data["unused"] = np.nan
    result = read_regression_data("y ~ x", data)
    assert (result.class_counts, result.dropped_counts, result.n_dropped_unknown) == (
        (4, 4),
        (1, 2),
        1,
    )
    assert result.index.tolist() == np.flatnonzero(result.row_mask).tolist() == list(range(8))
    with pytest.raises(ValueError, match="'y' in 4 rows.*'D' in 1 row"):
        read_regression_data("y ~ x", data, missing="raise")
    with pytest.raises(ValueError, match="No row is complete.*'unused' in 12 rows"):
        read_regression_data("y ~ unused", data)
    with pytest.raises(ValueError, match="missing= must be"):
        read_regression_data("y ~ x", eight_subjects, missing="none")


@pytest.mark.parametrize("term", ["center(x)", "standardize(x)", "bs(x, df=4)", "I(x > 40)"])
def test_complete_cases_missing_value_under_transform_drops_one_row(cohort, term):
    expected = read_regression_data(f"y ~ {term}", cohort.drop(7))
    cohort.loc[7, "x"] = np.nan
    data = read_regression_data(f"y ~ {term}", cohort)
    assert data.dropped_counts == (0, 1)
    assert_array_equal(data.sample.exog, expected.sample.exog)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("np.log(y - 2) ~ x", r"np.log\(y - 2\) is not finite.* 2 rows"),
        ("y ~ I(1 / (x - 1))", r"I\(1 / \(x - 1\)\) is not finite.* 2 rows"),
        ("y ~ pd.cut(x, [1, 2, 4])", "not defined in 2 rows"),
        ("I(0 * y) ~ x", "constant"),
    ],
)
def test_formula_nonfinite_or_constant_values_raises(eight_subjects, formula, message):
    with pytest.raises(ValueError, match=message):
        read_regression_data(formula, eight_subjects)


def test_complete_cases_empty_class_raises(eight_subjects):
    with pytest.raises(ValueError, match="No complete row has the label 1 of 'D'"):
        read_regression_data(
            "y ~ x", eight_subjects.assign(x=eight_subjects.x.where(eight_subjects.D == 0))
        )


@pytest.mark.parametrize("index", ["shuffled", "duplicate", "text"])
@pytest.mark.parametrize("argument_type", ["name", "series", "array"])
def test_row_selection_any_index_aligns_arguments(cohort, index, argument_type):
    cohort["w"] = np.arange(120) % 7
    cohort.loc[50, "x"] = np.nan
    expected = cohort[(cohort.z > -1) & (cohort.w > 0)].dropna()
    shuffled = np.random.default_rng(0).permutation(120)
    cohort.index = {"shuffled": shuffled, "duplicate": shuffled % 9, "text": shuffled.astype(str)}[
        index
    ]
    design_options = {"subset": cohort.z > -1, "weights": cohort.w, "groups": cohort.site}
    if argument_type == "name":
        design_options |= {"weights": "w", "groups": "site"}
    elif argument_type == "array":
        design_options = {name: values.to_numpy() for name, values in design_options.items()}
    elif index != "duplicate":
        design_options = {name: values.sort_values() for name, values in design_options.items()}
    data = read_regression_data("y ~ x", cohort, **design_options)
    assert_array_equal(data.sample.marker, expected.y)
    assert_array_equal(data.sample.weights, expected.w)
    assert_array_equal(data.sample.design.cluster_codes, expected.site // 10 - 1)
    assert_array_equal(np.flatnonzero(data.row_mask), expected.index)


def test_subset_labels_or_nullable_mask_selects_rows(eight_subjects):
    assert read_regression_data(
        "y ~ 1", eight_subjects, subset=[7, 0, 2, 5]
    ).sample.marker.tolist() == [
        1,
        4,
        5,
        8,
    ]
    mask = pd.array([True, None, False, True] * 2)
    assert read_regression_data("y ~ 1", eight_subjects, subset=mask).sample.marker.tolist() == [
        1,
        6,
        3,
        8,
    ]


def test_subset_excluded_rows_are_not_parsed(eight_subjects):
    extra = pd.concat(
        [eight_subjects, pd.DataFrame({"D": ["unsure"], "y": ["<2"]})], ignore_index=True
    )
    assert read_regression_data("y ~ x", extra, subset=extra.D != "unsure").class_counts == (4, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": [1, 0] * 4}, "boolean mask"),
        ({"subset": [0, 99]}, "lacks: 99"),
        ({"subset": [False] * 8}, "no rows"),
        ({"subset": [True] * 5}, "subset has 5 rows"),
        ({"subset": "x > 2"}, "boolean mask"),
        ({"weights": [1, -1] * 4}, "negative in 4 rows"),
        ({"weights": [1, np.inf] * 4}, "infinite in 4 rows"),
        ({"weights": pd.Series(1.0, range(1, 9))}, "index of weights"),
        ({"weights": "w"}, "no column 'w'.*weights="),
        ({"groups": np.ones((8, 2))}, "one value per row"),
        ({"status": "ill"}, "no column 'ill'.*status="),
    ],
)
def test_row_selection_misaligned_argument_raises(eight_subjects, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_regression_data("y ~ x", eight_subjects, **options)


def test_groups_long_or_string_ids_stay_distinct_and_sorted(eight_subjects):
    for ids in (np.array([2, 0, 1, 2]) + 2**60, ["10", "2", " 9", "10"], ["1", "001", "01", "1"]):
        groups = read_regression_data(
            "y ~ 1", eight_subjects, groups=list(ids) * 2
        ).sample.design.cluster_codes
        assert groups.tolist() == [2, 0, 1, 2] * 2


def test_regression_arrays_match_formula(cohort):
    cohort.loc[3, "x"] = np.nan
    expected = read_regression_data("y ~ x * D", cohort, scale="~ z")
    exog = np.column_stack([np.ones(120), cohort.x, cohort.D, cohort.x * cohort.D])
    data = read_regression_arrays(
        cohort.y, exog, cohort.D.iloc[::-1], scale=cohort[["z"]].to_numpy()
    )
    for name in ("values", "exog", "class_codes", "scale_exog"):
        assert_array_equal(getattr(data.sample, name), getattr(expected.sample, name))
    assert (data.index.tolist(), data.dropped_counts) == (
        expected.index.tolist(),
        expected.dropped_counts,
    )
    assert (data.design.names, data.scale_design.names) == (["x2", "x4"], ["z1"])
    for row in ([1, 50, 1, 50], [[50, 50]], {"x2": 50, "x4": 50}):
        assert data.design.build_matrix(row).tolist() == [[50, 50]]
    with pytest.raises(ValueError, match="3 columns, but the model has 4"):
        data.design.build_matrix([[1, 2, 3]])


def test_regression_arrays_nonlinear_mean_keeps_all_columns(eight_subjects):
    exog = eight_subjects[["x", "D"]].assign(twice=2 * eight_subjects.x)
    model = rf.CQR(
        eight_subjects.y,
        exog,
        eight_subjects.D,
        mean=lambda params, x, _: params[0] * x[:, 2],
        start=[1],
    )
    assert_array_equal(model.exog, exog)
    with pytest.raises(ValueError, match="'twice' is a linear combination of 'x'"):
        read_regression_arrays(eight_subjects.y, exog, eight_subjects.D)


def test_regression_arrays_without_exog_give_empty_design(eight_subjects):
    data = read_regression_arrays(list(eight_subjects.y), None, list(eight_subjects.D))
    assert data.sample.exog.shape == (8, 0)
    assert data.design.build_matrix(build_covariate_grid(None, data.variables), 1).shape == (1, 0)


def test_panel_arrays_missing_markers_keep_complete_rows(eight_subjects):
    first, second = (
        eight_subjects.y.mask(eight_subjects.index == 0),
        eight_subjects.x.mask(eight_subjects.index == 7).iloc[::-1],
    )
    data = read_panel_arrays(eight_subjects.D, {"first": first, "second": second})
    data = drop_incomplete_rows(data, np.arange(2))
    assert_array_equal(data.sample.values, eight_subjects.loc[1:6, ["y", "x"]])
    assert data.dropped_counts == (1, 1)


def test_placement_values_new_cohort_match_training_rows(cohort):
    results = rf.CQR.from_formula("np.log(y) ~ center(x) + g", cohort).fit(curve="empirical")
    other = cohort.iloc[:6].assign(y=cohort.y.mask(cohort.index == 2)).drop(columns="D")
    actual = results.placement_values(other, missing="drop")
    pd.testing.assert_series_equal(actual, results.placement_values()[[0, 1, 3, 4, 5]])
