import pandas as pd
import pytest

from rocformula._data.grid import build_covariate_grid


def test_covariate_grid_dict_expands_and_frame_keeps_rows(cohort):
    grid = build_covariate_grid({"g": ["b", "a"], "x": range(2), "z": 0.5}, ["x", "z", "g"])
    assert grid.to_dict("list") == {"g": list("bbaa"), "x": [0, 1, 0, 1], "z": [0.5] * 4}
    rows = build_covariate_grid(cohort.iloc[[5, 2]], ["x"])
    assert rows.to_dict("list") == {"x": [cohort.x[5], cohort.x[2]]}


@pytest.mark.parametrize(
    ("at", "message"),
    [
        (None, "depends on 'age'"),
        ({"age": 1, "Age": 2}, "'Age', not a covariate"),
        ({"age": []}, "no values"),
        (pd.DataFrame({"sex": [1]}), "no column 'age'"),
        ([30, 50], "DataFrame or a dict"),
    ],
)
def test_covariate_grid_invalid_at_raises(at, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build_covariate_grid(at, ["age"])
