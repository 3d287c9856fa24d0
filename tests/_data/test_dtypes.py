"""The dtypes of pandas, Polars and Arrow columns determine how they are read."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rocformula as rf

from .helpers import read_regression_data

FIRST, CHOSEN = "05", ["05"]
LONG_IDS = [None] + [2**56 + i // 2 for i in range(1, 200)]


def to_arrow_backed(values):
    return pd.Series(pd.arrays.ArrowExtensionArray(values))


@pytest.mark.parametrize(
    "at_first_site",
    [
        "(site == '05')",
        "('05' == site)",
        "(1 - (site != '05'))",
        "(Q('site') == FIRST)",
        "site.isin(['05'])",
        "site.isin(CHOSEN)",
        "np.isin(site, CHOSEN)",
        "site.eq('05')",
        "site.map({'05': 1, '12': 0})",
        "site.str.startswith('0')",
        "(site.astype(str) == '05')",
        "np.where(site.values == '05', 1, 0)",
        "(site == 5)",
        "is_first(site)",
    ],
)
def test_formula_digit_string_comparison_selects_rows(
    binary_data, compute_pairwise_auc, at_first_site
):
    def is_first(site):
        return site == "05"

    shifted = binary_data.assign(site=["05", "12"] * 100, y=binary_data.y + [3, 0] * 100)
    result = rf.CQR.from_formula(f"I(y - 3 * {at_first_site}) ~ 1", shifted).fit()
    assert result.auc().estimate[0] == pytest.approx(
        compute_pairwise_auc(binary_data.y, binary_data.D)
    )


@pytest.mark.parametrize("codes", [("05", "12", "30"), ("1.0", "1.5", "2"), ("False", "True", "x")])
@pytest.mark.parametrize("term", ["C(site, Treatment({!r}))", "I(site == {!r})"])
def test_formula_digit_codes_match_letter_codes(binary_data, fit_cqr, codes, term):
    results = []
    for names in codes, "abc":
        result = fit_cqr(
            f"y ~ x + {term.format(names[1])}", binary_data.assign(site=np.resize([*names], 200))
        )
        results.append([*result.params, *result.auc({"x": 0, "site": [*names]}).estimate])
    assert_allclose(*results)


def test_formula_leading_zero_codes_are_factor_unless_arithmetic(binary_data):
    binary_data["site"] = np.resize(["05", "12", "30"], 200)
    assert read_regression_data("y ~ site", binary_data).design.names == [
        "site[T.12]",
        "site[T.30]",
    ]
    assert_array_equal(
        read_regression_data("y ~ I(site * 2)", binary_data).sample.exog[:3, 0], [10, 24, 60]
    )
    assert len(read_regression_data("y ~ C(site, Treatment(12))", binary_data).design.names) == 2


@pytest.mark.parametrize(
    ("site", "compared_value"),
    [([5, 12] * 100, "'05'"), (["a", "b"] * 100, "1"), (pd.Categorical(["05", "12"] * 100), "5")],
)
def test_formula_comparison_with_wrong_type_raises(binary_data, fit_cqr, site, compared_value):
    with pytest.raises(ValueError, match="column 'site'.*never matches"):
        fit_cqr(f"I(y - (site == {compared_value})) ~ 1", binary_data.assign(site=site))


def test_expression_string_comparison_raises(binary_data):
    with pytest.raises(ValueError, match="reads 'site' as numbers"):
        read_regression_data(
            "y ~ a * (x + (site == '05'))", binary_data.assign(site="05"), start={"a": 1}
        )


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame,
        pa.table,
        dict,
        lambda d: pl.DataFrame(d, schema_overrides={"id": pl.Int128}),
        lambda d: pl.DataFrame(d, schema_overrides={"id": pl.UInt64}),
        lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_groups_long_ids_in_table_stay_distinct(binary_data, table):
    data = read_regression_data(
        "y ~ x", table(binary_data.to_dict("list") | {"id": LONG_IDS}), groups="id"
    )
    assert_array_equal(data.sample.design.cluster_codes, np.arange(1, 200) // 2)


@pytest.mark.parametrize(
    "container", [list, pl.Series, pa.array, lambda v: np.ma.masked_equal([0, *v[1:]], 0)]
)
def test_groups_long_ids_in_array_stay_distinct(binary_data, container):
    data = read_regression_data("y ~ x", binary_data, groups=container(LONG_IDS))
    assert_array_equal(data.sample.design.cluster_codes, np.arange(1, 200) // 2)


def test_groups_float_rounded_ids_raises(binary_data):
    with pytest.raises(ValueError, match="'id' are too long for float64.*Int64"):
        read_regression_data("y ~ x", binary_data.assign(id=pd.Series(LONG_IDS)), groups="id")


@pytest.mark.parametrize("dtype", [int, str])
def test_factor_long_codes_stay_distinct(binary_data, dtype):
    binary_data["site"] = [dtype(2**56 + i % 3) for i in range(200)]
    assert len(read_regression_data("y ~ C(site)", binary_data).design.names) == 2


@pytest.mark.parametrize("levels", [[3, 2, 1], ["low", "mid", "high"]])
@pytest.mark.parametrize(
    "container", [to_arrow_backed, lambda v: v, lambda v: pa.chunked_array([v])]
)
def test_arrow_dictionary_preserves_level_order(levels, container):
    grade = pd.Categorical.from_codes([0, 0, 1, 1, 2, 2, -1], levels, ordered=True)
    result = rf.accuracy(range(7), container(pa.array(grade)))
    assert (result.hum, result.order, result.nobs) == (1, levels, 6)


@pytest.mark.parametrize("convert", [lambda d: d, pa.table])
def test_polars_enum_preserves_level_order(convert):
    grade = pl.Series([*"ccbbaa", None], dtype=pl.Enum([*"cba"]))
    table = convert(pl.DataFrame({"grade": grade, "m": range(7)}))
    result = rf.MarkerCombination.from_formula("grade ~ m", table).fit()
    assert (result.params["m"], result.order, result.nobs) == (1, [*"cba"], 6)


def test_table_unsupported_dtype_raises_only_if_used(binary_data, fit_cqr):
    table = pl.DataFrame(binary_data.to_dict("list")).with_columns(
        wide=pl.lit(2**100, pl.Int128),
        listed=pl.lit([1, 2]),
        record=pl.struct("x", "y"),
        blob=pl.lit(b"\xff"),
        nothing=pl.lit(None),
        money=pl.lit(Decimal("1.5")),
        clock=pl.lit(datetime.time(1)),
        day=pl.lit(datetime.date(2020, 1, 1)),
        moment=pl.lit(datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)),
        anything=pl.Series([object()] * 200, dtype=pl.Object),
    )
    for data in table, pa.table(table.drop("wide", "anything")):
        assert_allclose(fit_cqr("y ~ x", data).params, fit_cqr("y ~ x", binary_data).params)
        for name in "listed", "record":
            with pytest.raises(TypeError, match=f"'{name}' must hold one value"):
                fit_cqr(f"y ~ {name}", data)


def test_arrow_string_view_matches_default_strings(binary_data, fit_cqr):
    site = [None, *"ab" * 99, "a"]
    string_view = binary_data.assign(site=to_arrow_backed(pa.array(site, pa.string_view())))
    default_strings, options = binary_data.assign(site=site), {"subset": binary_data.x > -1}
    assert_allclose(
        fit_cqr("y ~ site", string_view, **options).params,
        fit_cqr("y ~ site", default_strings, **options).params,
    )


@pytest.mark.slow
def test_polars_input_works_without_pyarrow(run_in_subprocess):
    script = """
import sys
sys.modules["pyarrow"] = None
import polars as pl, rocformula as rf
table = pl.DataFrame({"y": [1, 2, 4, 6, 3, 5, 7, 8, None], "D": [*"aaaabbbbb"]})
print(rf.CQR.from_formula("y ~ 1", table, positive="b").fit().auc().estimate[0])
print(rf.accuracy(table["y"], table["D"].cast(pl.Enum(["a", "b"]))).hum)
"""
    assert_allclose([*map(float, run_in_subprocess(script).split())], [13 / 16] * 2)


@pytest.mark.parametrize("n_sentinels", [0, 2])
def test_stata_value_labels_on_numeric_column_raises(binary_data, n_sentinels):
    binary_data["age"] = [-9] * n_sentinels + [40 + i % 50 for i in range(200 - n_sentinels)]
    binary_data.to_stata(file := io.BytesIO(), value_labels={"age": {-9: "refused"}})
    data = pd.read_stata(io.BytesIO(file.getvalue()))
    with pytest.raises(ValueError, match=r"'age'.*C\(age\).*astype\(float\)"):
        read_regression_data("y ~ age", data)
    with pytest.raises(ValueError, match="'age'"):
        rf.MarkerCombination.from_formula("D ~ x + I(age * 2)", data)
    assert len(read_regression_data("y ~ C(age)", data).design.names) == 49 + bool(n_sentinels)
    if n_sentinels:
        with pytest.raises(ValueError, match="'age'.*not numbers: 'refused'"):
            rf.accuracy(data["age"], data["D"])


@pytest.mark.parametrize("levels", [["low", "mid", "high"], [30, 20, 10], ["0", "1-2", "3+"]])
@pytest.mark.parametrize("container", [lambda v: v, pd.Series, pa.array])
def test_ordinal_marker_uses_declared_order(levels, container):
    rating = pd.Categorical.from_codes([0, 0, 1, 2, 1, 2, 2, 2, -1], levels, ordered=True)
    result = rf.accuracy(container(rating), [0] * 4 + [1] * 5)
    assert result.hum == 13 / 16
    assert result.predict_category([levels[0], levels[2]]).tolist() == [0, 1]


def test_ordinal_marker_ascending_numeric_levels_keep_units():
    dose = pd.Categorical([10, 10, 50, 50], ordered=True)
    assert rf.accuracy(dose, [0, 0, 1, 1]).cutoffs.tolist() == [30]


def test_ordinal_marker_in_panel_matches_ranks(binary_data):
    ranks = np.digitize(binary_data.y, [0, 1])
    levels = ["low", "mid", "high", "unseen"]
    ordinal_data = binary_data.assign(y=pd.Categorical.from_codes(ranks, levels, ordered=True))
    expected = rf.MarkerCombination.from_formula("D ~ x + y", binary_data.assign(y=ranks)).fit()
    from_arrays = rf.MarkerCombination(ordinal_data.D, ordinal_data[["x", "y"]])
    for model in rf.MarkerCombination.from_formula("D ~ x + y", ordinal_data), from_arrays:
        model.fit().save(file := io.BytesIO())
        result = rf.load(io.BytesIO(file.getvalue()))
        pd.testing.assert_series_equal(result.params, expected.params)
        assert_allclose(
            result.predict({"x": [0, 0], "y": ["unseen", "mid"]}),
            expected.predict({"x": [0, 0], "y": [3, 1]}),
        )
        assert (
            result.validate(ordinal_data[::2]).hum
            == expected.validate(binary_data.assign(y=ranks)[::2]).hum
        )


@pytest.mark.parametrize("order", [None, "search"])
def test_summary_empty_declared_class_names_class(order):
    score, grade = [1, 2, 4, 3, 5, 6], pd.Categorical([*"aaaccc"], [*"abc"], ordered=True)
    combination = rf.MarkerCombination(grade, score, order).fit()
    for result in rf.accuracy(score, grade, order), combination, combination.validate():
        assert "Left out, for lack of subjects: 'b'" in " ".join(str(result.summary()).split())
    assert "Left out" not in str(rf.accuracy(score, grade, ["a", "c"]).summary())
