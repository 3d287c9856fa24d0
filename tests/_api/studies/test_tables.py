import numpy as np
import pandas as pd
import pytest

import rocformula as rf


def build_table(*rows):
    return pd.DataFrame(rows, columns=["estimate", "ci_lower", "ci_upper"])


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ((0.7612, 0.655001, 0.8349), "0.76 (0.66–0.83)"),
        ((-0.001, -0.104, 0.1), "0.00 (−0.10 to 0.10)"),
        ((0.7612, 0.7591, 0.7643), "0.761 (0.759–0.764)"),
        ((3.1e-5, 2e-5, 4.8e-5), "0.00003 (0.00002–0.00005)"),
        ((157.5, 140, np.inf), "157.50 (140.00–∞)"),
        ((0.8, np.nan, np.nan), "0.80"),
        ((1, 1, 1), "1.00 (1.00–1.00)"),
        ((np.nan, np.nan, np.nan), ""),
    ],
)
def test_format_table_default_cell(row, expected):
    assert rf.format_table(build_table(row)).to_numpy().tolist() == [[expected]]


def test_format_table_applies_decimals_and_template():
    table = build_table((0.7612, 0.7591, 0.7643))
    actual = rf.format_table(100 * table, decimals=1, template="{estimate}% [{lower}, {upper}]")
    assert actual["estimate"].item() == "76.1% [75.9, 76.4]"


def test_format_table_keeps_keys_index_and_notes():
    table = build_table((0.5, 0.4, 0.6), (0.7, 0.6, 0.8)).set_axis(["a", "b"])
    table.insert(0, "age", [45.0, 62.5])
    table = table.assign(std_err=0.05, n=[10, 2000], pvalue=[1e-5, 0.25], note=["", "<LOD"])
    original = table.copy()
    assert rf.format_table(table).to_dict("split") == {
        "index": ["a", "b"],
        "columns": ["age", "estimate", "n", "pvalue", "note"],
        "data": [
            ["45", "0.50 (0.40–0.60)", "10", "<0.001", ""],
            ["62.5", "0.70 (0.60–0.80)", "2000", "0.250", "<LOD"],
        ],
    }
    assert table.equals(original)


def test_format_table_merges_every_interval_of_screen(hcv):
    table = rf.screen(hcv, "Category", ["AST", "BIL"])
    formatted = rf.format_table(table, decimals=3)
    expected = "{:.3f} ({:.3f}–{:.3f})".format(*table.loc["BIL", ["pa", "pa_lower", "pa_upper"]])
    assert formatted.loc["BIL", "pa"] == expected
    assert list(formatted)[:3] == ["estimate", "pa", "pm"]
    assert "note" not in formatted


def test_format_table_invalid_arguments_raise():
    with pytest.raises(TypeError, match=r"auc\(\)"):
        rf.format_table(rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]))
    with pytest.raises(ValueError, match="needs the columns 'estimate'"):
        rf.format_table(pd.DataFrame({"coef": [1]}))
    with pytest.raises(ValueError, match="decimals="):
        rf.format_table(build_table((1, 0, 2)), template="{estimate:.2f}")
