import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from rocformula.datasets import load_breast_cancer

from .helpers import read_regression_data

CONVERSIONS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "arrow": pa.table,
    "polars": lambda d: pl.from_pandas(d),
    "polars categorical": lambda d: pl.from_pandas(d).cast({"g": pl.Categorical}),
    "dict": lambda d: d.to_dict("list"),
    "records": lambda d: d.to_records(index=False),
    "object": lambda d: d.astype(object),
    "text": lambda d: d.astype("string"),
    "padded": lambda d: " " + d.astype("string").fillna("") + "\xa0",
    "narrow": lambda d: d.astype({"y": "float32", "x": "int8", "D": "uint8", "site": "float32"}),
    "nullable float32": lambda d: d.astype({"y": "Float32"}),
    "decimal": lambda d: d.assign(y=[Decimal(str(value)) for value in d.y]),
    "categorical": lambda d: d.astype({"g": "category", "D": "category", "y": "category"}),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_regression_data_any_dtype_gives_same_result(cohort, convert):
    cohort = cohort.assign(y=cohort.y.round(2), x=cohort.x.round()).drop(columns="z")
    cohort.loc[3, "y"] = cohort.loc[6, "g"] = np.nan
    formula = "y ~ I(x * x) + x:D + g + flag + C(site)"
    expected = read_regression_data(formula, cohort)
    data = read_regression_data(formula, convert(cohort))
    assert data.design.names == expected.design.names
    assert data.dropped_counts == expected.dropped_counts == (1, 1)
    assert_array_equal(data.sample.marker, expected.sample.marker)
    assert_array_equal(data.sample.exog, expected.sample.exog)
    assert_array_equal(expected.design.build_matrix(convert(cohort.dropna())), expected.sample.exog)


def test_regression_data_mutating_transform_shares_no_memory(cohort):
    def double_in_place(values):
        values *= 2
        return values

    cohort["w"] = 1.0
    original = cohort.copy(deep=True)
    data = read_regression_data(
        "np.log(y) ~ x + double_in_place(z) + g", cohort, weights="w", groups="grade"
    )
    pd.testing.assert_frame_equal(cohort, original)
    arrays = [
        data.sample.marker,
        data.sample.exog,
        data.sample.weights,
        data.sample.design.cluster_codes,
        data.markers.observed,
    ]
    for array in [*arrays, *data.other_covariates.values()]:
        assert not any(np.shares_memory(array, cohort[name].to_numpy()) for name in cohort)


@pytest.mark.parametrize("name", ["y", "x"])
@pytest.mark.parametrize(
    ("cell", "expected_hint"),
    [("1,5", "decimal=','"), ("<2", "detection limit"), ("n/a", "na_values"), ("1_0", "Correct")],
)
def test_read_column_string_among_numbers_raises(eight_subjects, name, cell, expected_hint):
    eight_subjects[name] = [cell, *eight_subjects[name][1:]]
    with pytest.raises(ValueError, match=f"'{name}'.*not numbers: '{cell}'.*{expected_hint}"):
        read_regression_data("y ~ x", eight_subjects)


@pytest.mark.parametrize("pattern", ["{},5", "{}%", "{} mg/dl", "1 00{}", "${}"])
def test_read_column_formatted_numbers_raises(eight_subjects, pattern):
    with pytest.raises(ValueError, match=r"not numbers.*C\(x\)"):
        read_regression_data("y ~ x", eight_subjects.assign(x=eight_subjects.x.map(pattern.format)))


def test_read_column_number_like_labels_returns_levels(eight_subjects):
    eight_subjects["stage"] = eight_subjects.x.map({1: "1", 2: "2", 3: "3a", 4: "3a"})
    design = read_regression_data("y ~ C(stage)", eight_subjects).design
    assert design.build_matrix({"stage": [2, "3a"]}).tolist() == [[1, 0], [0, 1]]
    eight_subjects["band"] = eight_subjects.x.map({1: "<40", 2: "40-60", 3: ">60", 4: ">60"})
    assert read_regression_data("y ~ band", eight_subjects).levels == {
        "band": ("40-60", "<40", ">60")
    }


def test_read_column_case_duplicates_raises_unless_categorical(eight_subjects):
    eight_subjects["sex"] = ["Male", "male", "F", "F"] * 2
    with pytest.raises(ValueError, match="'sex'.*'Male', 'male'"):
        read_regression_data("y ~ sex", eight_subjects)
    data = read_regression_data("y ~ sex", eight_subjects.astype({"sex": "category"}))
    assert data.levels == {"sex": ("F", "Male", "male")}


def test_read_column_missing_placeholder_raises(eight_subjects):
    with pytest.raises(ValueError, match=r"'sex' has the label '\?'.*na_values"):
        read_regression_data("y ~ sex", eight_subjects.assign(sex=["m", "f", "?", "f"] * 2))


def test_read_column_datetime_raises(eight_subjects):
    with pytest.raises(TypeError, match="'x' has dtype datetime64"):
        read_regression_data(
            "y ~ x", eight_subjects.assign(x=pd.to_datetime(eight_subjects.x, unit="D"))
        )


def test_regression_data_code_in_labels_is_not_evaluated(eight_subjects):
    eight_subjects["1 / 0"] = ["1 / 0", "exit()"] * 4
    assert read_regression_data("y ~ Q('1 / 0')", eight_subjects).design.names == [
        "Q('1 / 0')[T.exit()]"
    ]


@pytest.mark.parametrize(
    ("write_csv", "expected_hint"),
    [
        (lambda d: d.to_csv(index=False, sep=";"), "sep=';'"),
        (lambda d: d.to_csv(index=False, sep="\t"), r"sep='\\t'"),
        (lambda d: d.to_csv(index=False, sep=";", decimal=","), "sep=';'"),
        (lambda d: d.to_csv(index=False, decimal=","), "decimal=','"),
        (lambda d: "Coimbra study\n" + d.to_csv(index=False), "header=1"),
        (lambda d: "Title" + ",,,,,,,,,\n" * 2 + d.to_csv(index=False), "header=2"),
        (lambda d: d.to_csv(index=False).replace(",", ", "), "str.strip"),
        (lambda d: d.rename(columns=str.lower).to_csv(index=False), "Did you mean 'glucose'"),
        (lambda d: d.to_csv(index=False) * 2, "header is repeated"),
    ],
)
def test_regression_data_misparsed_csv_raises_with_hint(write_csv, expected_hint):
    data = pd.read_csv(io.StringIO(write_csv(load_breast_cancer())))
    with pytest.raises(ValueError, match=expected_hint):
        read_regression_data("Glucose ~ BMI", data, status="Classification", positive=2)


def test_regression_data_invalid_table_raises(eight_subjects):
    with pytest.raises(TypeError, match="read_csv"):
        read_regression_data("y ~ x", "data.csv")
    with pytest.raises(ValueError, match="differ in length"):
        read_regression_data("y ~ 1", {"y": [1, 2, 3], "D": [0, 1]})
    with pytest.raises(ValueError, match="2 columns are named 'x'"):
        read_regression_data("y ~ x", pd.concat([eight_subjects, eight_subjects.x], axis=1))
    with pytest.raises(ValueError, match="no rows"):
        read_regression_data("y ~ x", eight_subjects.head(0))
