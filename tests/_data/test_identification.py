import numpy as np
import pytest

from .helpers import read_panel_data, read_regression_data


@pytest.mark.parametrize("units", [1e-9, 1, 1e9])
@pytest.mark.parametrize("origin", [0, 1e9])
def test_rank_check_rescaled_columns_gives_same_result(cohort, units, origin):
    cohort["x"] = (cohort.x + origin) * units
    assert read_regression_data("y ~ z + x * D", cohort).sample.exog.shape == (120, 3)
    with pytest.raises(ValueError, match=r"'months' is a linear combination of 'x'\."):
        read_regression_data("y ~ x + z + months", cohort.assign(months=12 * cohort.x))


def test_rank_check_column_collinear_with_status_raises(cohort):
    with pytest.raises(ValueError, match="'arm' is constant within each group"):
        read_regression_data("y ~ x + arm", cohort.assign(arm=0.1 + cohort.D / 3))


def test_rank_check_spline_with_linear_term_raises(cohort):
    with pytest.raises(ValueError, match="redundant"):
        read_regression_data("y ~ x + cr(x, df=4)", cohort)


def test_rank_check_rare_level_in_large_sample_passes():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(size=50_000), "D": rng.integers(0, 2, 50_000), "rare": np.zeros(50_000)}
    data["rare"][[7, 11]] = 1
    assert read_regression_data("y ~ rare", data).sample.exog.sum() == 2


def test_rank_check_collinear_markers_raises_for_regression_only(read_shared_csv):
    data = read_shared_csv("alzheimer_al.csv")
    right_side = " + ".join(data.columns.drop("group"))
    assert read_panel_data(
        f"group ~ {right_side}", data, order=["D+", "D0", "D-"]
    ).class_counts == (
        29,
        44,
        45,
    )
    with pytest.raises(ValueError, match="linear combination of.*; .*linear combination of"):
        read_regression_data(f"y ~ {right_side}", data.assign(y=data.index, D=data.group == "D+"))


def test_rank_check_single_class_level_names_level(cohort):
    cohort.loc[[1, 3, 5], "g"] = "north"
    note = "The level 'north' of 'g' occurs only among the cases."
    assert read_regression_data("y ~ g", cohort).notes == (note,)
    for formula, scale in [("y ~ g * D", None), ("y ~ x", "~ g")]:
        with pytest.raises(ValueError, match=note):
            read_regression_data(formula, cohort, scale=scale)
