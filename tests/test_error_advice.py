"""Each error message is short, and the call succeeds after its advice is followed."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

MAX_MESSAGE_LENGTH = 400


def create_model(data, formula="y ~ x", **options):
    return rf.LocationScale.from_formula(formula, data, **options)


ENTRY_POINTS = {
    "regression": lambda data, **options: create_model(data, **options).fit().nobs,
    "accuracy": lambda data, **options: rf.accuracy("y", "D", data=data, **options).nobs,
    "screen": lambda data, **options: rf.screen(data, "D", ["y"], **options)["n"].item(),
    "panel": lambda data, **options: (
        rf.MarkerCombination.from_formula("D ~ y + x", data, **options).fit("normal").nobs
    ),
}
parametrize_entry_points = pytest.mark.parametrize(
    "count_rows", ENTRY_POINTS.values(), ids=ENTRY_POINTS
)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.integers(1, 900, 60), "x": rng.integers(20, 80, 60)})
    return table.assign(D=np.arange(60) % 2, site=np.take(["a", "b", "c"], np.arange(60) % 3))


def get_advice(pattern, function, *arguments, **options):
    """Return the part of the call's error that ``pattern`` matches, or its one group."""
    with pytest.raises((TypeError, ValueError), match=pattern) as caught:
        function(*arguments, **options)
    assert len(str(caught.value)) < MAX_MESSAGE_LENGTH
    match = re.search(pattern, str(caught.value))
    return match[match.re.groups]


def parse_keywords(text):
    return eval(f"dict({text})")


@parametrize_entry_points
def test_advice_for_three_labels_with_positive(data, count_rows):
    data["D"] = data["site"]
    get_advice("order= instead of positive=.*subset=", count_rows, data, positive="c")
    assert count_rows(data, order=["a", "b", "c"]) == 60
    assert count_rows(data, positive="c", subset=data["D"] != "b") == 40


@parametrize_entry_points
def test_advice_for_unordered_labels(data, count_rows):
    data["D"] = data["site"]
    if "order='search'" in get_advice(".*order=.*", count_rows, data):
        assert count_rows(data, order="search") == 60
    assert count_rows(data, order=["a", "b", "c"]) == 60


@parametrize_entry_points
def test_advice_for_two_labels(data, count_rows):
    data["D"] = np.where(data["D"], "ill", "well")
    get_advice("positive=", count_rows, data)
    assert count_rows(data, positive="ill") == 60


@parametrize_entry_points
def test_advice_for_lazy_frame(data, count_rows):
    lazy = pytest.importorskip("polars").LazyFrame(data.to_dict("list"))
    method = get_advice(r"its \.(\w+)\(\)", count_rows, lazy)
    assert count_rows(getattr(lazy, method)()) == 60


@parametrize_entry_points
def test_advice_for_status_in_index(data, count_rows):
    indexed = data.set_index("D")
    get_advice(r"reset_index\(\)", count_rows, indexed)
    assert count_rows(indexed.reset_index()) == 60


@parametrize_entry_points
def test_advice_for_several_header_rows(data, count_rows):
    data = data[["y", "x", "D"]].set_axis(
        pd.MultiIndex.from_arrays([["lab", "lab", "D"], ["y", "x", ""]]), axis=1
    )
    exec(get_advice(r"data\.columns = .*?in data\.columns\]", count_rows, data), {"data": data})
    assert count_rows(data) == 60


@parametrize_entry_points
@pytest.mark.parametrize(("separator", "title"), [(";", ""), ("\t", ""), (",", "Export,,,\n")])
def test_advice_for_file_layout(data, count_rows, separator, title):
    text = title + data.to_csv(sep=separator, index=False)
    advice = get_advice(r"read_csv\(\.\.\., (.*?)\)", count_rows, pd.read_csv(io.StringIO(text)))
    assert count_rows(pd.read_csv(io.StringIO(text), **parse_keywords(advice))) == 60


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1,5", 1.5),
        ("0,125", 0.125),
        ("1,234,567", 1234567),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1 234", 1234),
        ("1 234,5", 1234.5),
        ("1'234", 1234),
    ],
)
def test_advice_for_number_format(data, cell, expected):
    text = data.assign(y=[cell, *data["y"][1:]]).to_csv(index=False)
    table = pd.read_csv(io.StringIO(text))
    advice = get_advice(r"Read the file with (.*?)(?:;.*|\.)$", create_model, table)
    assert (
        create_model(pd.read_csv(io.StringIO(text), **parse_keywords(advice))).endog[0] == expected
    )


@pytest.mark.parametrize(("cell", "expected"), [("1,5", 1.5), ("−3", -3)])
def test_advice_for_mixed_number_formats(data, cell, expected):
    data["y"] = [cell, *(data["y"][1:] / 8).astype(str)]
    advice = get_advice(r"\.str\.replace\(.*?\)", create_model, data)
    assert create_model(data.assign(y=eval(f"data['y']{advice}"))).endog[0] == expected


@pytest.mark.parametrize("cell", ["1,1,4", "12,34,5", "?", "pending"])
def test_advice_for_unreadable_cell(data, cell):
    text = data.assign(y=[cell, *data["y"][1:]]).to_csv(index=False)
    assert "decimal" not in get_advice(
        ".*na_values=.*", create_model, pd.read_csv(io.StringIO(text))
    )
    assert len(create_model(pd.read_csv(io.StringIO(text), na_values=[cell])).endog) == 59


@pytest.mark.parametrize(
    ("term", "pattern"),
    [
        ("x**2", r"I\(x ?\*\* ?2\)"),
        ("log(x)", r"(np\.log)\(\)"),
        ("factor(x)", r"C\(x\)"),
        ("ns(x)", r"cr\(x, df=3\)"),
        ("poly(x, 2)", r"x \+ I\(x\*\*2\)"),
        ("I(x - x.mean())", r"center\(x\)"),
        ("IL-6", r"Q\('IL-6'\)"),
        ("stage", r"C\(stage\)"),
    ],
)
def test_advice_for_formula_slip(data, term, pattern):
    data = data.assign(
        **{"IL-6": data["x"], "stage": data["site"].map({"a": 1, "b": 2, "c": "3a"})}
    )
    data["x"] = data["x"] // 10
    advice = get_advice(pattern, create_model, data, f"y ~ {term}")
    advice += "(x)" if advice == "np.log" else ""
    assert create_model(data, f"y ~ {advice}").fit().nobs == 60


def test_advice_for_levels_that_differ_in_case(data):
    data.loc[:9, "site"] = data["site"].str.upper()
    get_advice(r"\.str\.lower\(\).*\.astype\('category'\)", create_model, data, "y ~ site")
    assert create_model(data.assign(site=data["site"].str.lower()), "y ~ site").df_model == 2
    assert create_model(data.astype({"site": "category"}), "y ~ site").df_model == 5


def test_advice_for_no_complete_row(data):
    markers = pd.DataFrame(np.ones((60, 149))).add_prefix("m").mask(np.eye(60, 149, dtype=bool))
    wide = pd.concat([data, markers], axis=1)
    formula = f"y ~ x + {' + '.join(markers)}"
    get_advice("'m0' in 1 row.* and 55 more. Use fewer", create_model, wide, formula)
    assert len(create_model(wide.assign(m0=wide["m0"] * wide["x"] ** 2), "y ~ x + m0").endog) == 59


def test_advice_for_mismatched_index(data):
    status = data["D"].set_axis(data.index + 100)
    get_advice(r"\.to_numpy\(\)", rf.accuracy, data["y"], status)
    assert rf.accuracy(data["y"], status.to_numpy()).nobs == 60


def test_advice_for_fractional_counts(data):
    data["n"] = data["x"] / 7
    get_advice("go in weights=", create_model, data, freq_weights="n")
    assert create_model(data, weights="n").fit().nobs == 60


@pytest.mark.parametrize("ragged", [([50, 60], [1]), ([[50, 1]], [[50, 1], [60, 0]])], ids=str)
def test_advice_for_ragged_matrix(data, ragged):
    exog = data[["x", "D"]].to_numpy()
    model = rf.LocationScale(
        data["y"], exog, data["D"], mean=lambda p, x, _: p * x[:, 0], start=[0]
    )
    results = model.fit()
    pattern = "one matrix, whose rows have the same length"
    get_advice(pattern, results.auc, ragged)
    get_advice(pattern, rf.MarkerCombination, [0, 1], ragged)
    assert len(results.auc([[50, 1], [60, 1]])) == 2
