import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from ..helpers import read_panel_data, read_regression_data

FACTORS = [
    "x",
    "z",
    "D",
    "g",
    "flag",
    "C(site)",
    "C(g, Sum)",
    "C(site, Poly)",
    "C(g, Treatment('b'))",
    "C(g, levels=['c', 'a', 'b'])",
    "np.log(x)",
    "I(z > 0)",
    "I(x * flag)",
    "I(g == 'a')",
    "g.map({'a': 1, 'b': 5, 'c': 2})",
    "Q('z')",
    "center(x)",
    "standardize(np.sqrt(x), ddof=1)",
    "bs(center(x), df=4)",
    "cr(z, df=3)",
    "te(cr(x, df=3), cc(z, df=2), constraints='center')",
]
TERMS = st.lists(st.sampled_from(FACTORS), min_size=1, max_size=3).map(":".join)


@pytest.mark.slow
def test_design_random_formula_matches_patsy(cohort):
    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(st.lists(TERMS, min_size=1, max_size=3).map(" + ".join))
    def assert_matches_patsy(right_side):
        expected = patsy.dmatrix(right_side, cohort)
        data = read_panel_data(f"grade ~ {right_side}", cohort)
        assert data.markers.names == expected.design_info.column_names[1:]
        assert_allclose(data.sample.values, np.asarray(expected)[:, 1:], rtol=1e-10, atol=1e-10)
        assert_allclose(
            data.markers.build_matrix(cohort.iloc[5:8]), data.sample.values[5:8], atol=1e-12
        )

    assert_matches_patsy()


@pytest.mark.parametrize(
    ("right_side", "names"),
    [
        ("1", []),
        ("D", []),
        ("x + x:D", ["x", "x:D"]),
        ("x * D", ["x", "x:D"]),
        ("x * C(D)", ["x", "x:C(D)[T.1]"]),
        ("x:I(1 - D)", ["x:I(1 - D)"]),
        ("0 + g + x", ["g[T.b]", "g[T.c]", "x"]),
        ("g:D", ["g[T.b]:D", "g[T.c]:D"]),
        ("g + g:D", ["g[T.b]", "g[T.c]", "g[T.b]:D", "g[T.c]:D"]),
        ("cr(x, df=3)", ["cr(x, df=3)[0]", "cr(x, df=3)[1]"]),
    ],
)
def test_design_columns_spanned_by_intercepts_are_dropped(cohort, right_side, names):
    assert read_regression_data(f"y ~ {right_side}", cohort).design.names == names


@pytest.mark.parametrize(
    "right_side",
    [
        "g:D",
        "g:C(D)",
        "g * D * x",
        "0 + g:flag",
        "cr(x, df=4) * D",
        "cr(x, df=4) * g",
        "cr(x, df=4):g",
        "cr(x, df=3) + cc(z, df=3)",
        "bs(x, df=5, include_intercept=True):D",
    ],
)
def test_design_dropped_columns_preserve_span_and_rank(cohort, right_side):
    intercepts = np.column_stack([cohort.D, 1 - cohort.D])
    data = read_regression_data(f"y ~ {right_side}", cohort)
    actual = np.column_stack([intercepts, data.sample.exog])
    reference = np.column_stack([intercepts, patsy.dmatrix(right_side, cohort)])
    ranks = [np.linalg.matrix_rank(m) for m in (actual, reference, np.hstack([actual, reference]))]
    assert ranks == [actual.shape[1]] * 3
    assert_allclose(data.design.build_matrix(cohort), data.sample.exog)
    assert data.sample.exog.flags.f_contiguous


def test_design_mixed_terms_reports_slices_and_levels(cohort):
    data = read_regression_data("y ~ g + C(site) + bs(x, df=3) + z:D", cohort)
    assert data.design.term_slices == {
        "g": slice(0, 2),
        "C(site)": slice(2, 4),
        "bs(x, df=3)": slice(4, 7),
        "z:D": slice(7, 8),
    }
    assert data.design.levels == {"g": ("a", "b", "c"), "site": (10, 20, 30)}
    assert data.design.depends_on_class == [False] * 7 + [True]
    expected = cohort[["g", "site", "x", "z"]]
    pd.testing.assert_frame_equal(data.covariates, expected, check_dtype=False)
    assert_array_equal(data.design.build_matrix(data.covariates, 1)[:, -1], cohort.z)


def test_build_matrix_status_argument_or_column_selects_class(eight_subjects):
    eight_subjects["D"] = eight_subjects.D.map({0: "well", 1: "ill"})
    design = read_regression_data("y ~ x * D", eight_subjects, positive="ill").design
    assert design.build_matrix({"x": [5, 6]}, 0).tolist() == [[5, 0], [6, 0]]
    assert design.build_matrix({"x": [5, 6], "D": ["Ill ", "well"]}).tolist() == [[5, 5], [6, 0]]
    with pytest.raises(ValueError, match="not in the fit: 1"):
        design.build_matrix({"x": [5], "D": [1]})
    with pytest.raises(ValueError, match="no column 'D'"):
        design.build_matrix({"x": [5]})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"x": None}, "'x' is missing in 1 row"),
        ({"x": np.inf}, "'x' is infinite"),
        ({"x": "old"}, "not numbers: 'old'"),
        ({"x": 500}, r"outside the knots of bs\(x, df=4\), 2\d\.\d+ to 7\d\.\d+"),
        ({"g": "d"}, "'g' has the level 'd'.*'a', 'b', 'c'"),
        ({"site": 40}, r"C\(site\)' has the level 40"),
    ],
)
def test_build_matrix_invalid_row_raises(cohort, overrides, message):
    design = read_regression_data("y ~ bs(x, df=4) + g + C(site)", cohort).design
    with pytest.raises(ValueError, match=message):
        design.build_matrix({"x": 50, "g": "a", "site": 10} | overrides, 0)


def test_build_matrix_series_gives_one_row(cohort):
    data = read_regression_data("y ~ g + x * D", cohort)
    assert_array_equal(data.design.build_matrix(cohort.iloc[3]), data.sample.exog[[3]])


def test_build_matrix_missing_column_raises(cohort):
    with pytest.raises(ValueError, match="no column 'z'"):
        read_regression_data("y ~ x + z", cohort).design.build_matrix({"x": [1]}, 0)


def test_design_unused_levels_add_no_columns(cohort):
    cohort["g"] = pd.Categorical(cohort.g, ["c", "unused", "b", "a"])
    assert read_regression_data("y ~ g", cohort).design.names == ["g[T.b]", "g[T.a]"]
    cohort.loc[cohort.g == "b", "y"] = np.nan
    assert read_regression_data("y ~ g", cohort).design.names == ["g[T.a]"]
    with pytest.raises(ValueError, match="g is constant"):
        read_regression_data("y ~ g", cohort, subset=cohort.g == "a")


def test_scale_design_missing_value_drops_row_from_mean(cohort):
    cohort.loc[4, "z"] = np.nan
    data = read_regression_data("y ~ x", cohort, scale="~ z + flag")
    assert data.scale_design.names == ["flag[T.True]", "z"]
    assert_array_equal(data.sample.scale_exog, cohort.drop(4)[["flag", "z"]].astype(float))
    assert list(data.covariates) == ["x", "z", "flag"]
    with pytest.raises(ValueError, match="may not use the status"):
        read_regression_data("y ~ x", cohort, scale="~ x:D")
    with pytest.raises(ValueError, match="scale among the controls.*'dose' is constant"):
        read_regression_data("y ~ x", cohort.assign(dose=cohort.x * cohort.D), scale="~ dose")
