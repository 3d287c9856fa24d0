"""Files of every released format load, and give the numbers recorded when they were saved."""

import io
import json
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import rocformula as rf

from . import format_cases

ARCHIVES = {
    version: zipfile.Path(Path(__file__).parents[1] / "data" / f"format_{version}.zip")
    for version in (2, 3)
}

# A loaded result recomputes its intervals, and these have changed since format 2 was written.
# The tolerances apply to `INTERVAL_COLUMNS` only: every estimate is checked at 1e-6.
INTERVAL_COLUMNS = ("ci_lower", "ci_upper", "youden_lower", "youden_upper")
INTERVAL_ATOL = {
    # Degrees of freedom from Kish's effective class sizes.
    "regression/weights": 5e-4,
    "regression/arrays": 5e-4,
    "regression/flexible": 5e-4,
    # Degrees of freedom capped at the number of clusters minus 1.
    "regression/mixed groups": 3e-3,
    "regression/mixed groups bootstrap": 3e-3,
    # The bound for separated classes no longer takes the number of clusters as the sample size.
    "regression/groups": 4e-2,
    "regression/weights and groups": 4e-2,
    "regression/bootstrap": 2e-3,
    "regression/transformation": 4e-2,
    "accuracy/groups, D": 1e-2,
    "accuracy/weights and groups, D": 2e-2,
    "accuracy/bootstrap": 2e-3,
    # Exact linearization of the verification weights.
    "regression/verification": 2e-2,
    "regression/verification and groups": 2e-2,
    # The partial AUC interval that regressions use.
    "validation/partial area": 1.5e-3,
}
STD_ERR_RTOL = {"regression/verification": 0.03, "regression/verification and groups": 0.05}


def get_tolerances(version, name, column):
    if version > 2:
        return {"rtol": 1e-6, "atol": 1e-9}
    # This file has no model of the probabilities, so its inner folds are adjusted anew.
    if name == "panel/adjust" and column.startswith("predict_proba"):
        return {"rtol": 0, "atol": 1e-3}
    if column.endswith(INTERVAL_COLUMNS) and name in INTERVAL_ATOL:
        return {"rtol": 0, "atol": INTERVAL_ATOL[name]}
    if column.endswith("std_err") and name in STD_ERR_RTOL:
        return {"rtol": STD_ERR_RTOL[name]}
    return {"rtol": 1e-6, "atol": 1e-9}


@pytest.mark.parametrize("has_data", [True, False])
@pytest.mark.parametrize(
    ("version", "name"),
    [(2, name) for name in format_cases.FORMAT_2_NAMES]
    + [pytest.param(3, name, marks=pytest.mark.slow) for name in format_cases.CASES],
)
def test_load_preserves_recorded_numbers(version, name, has_data):
    stem = name if has_data else f"{name}, no data"
    results = rf.load(io.BytesIO((ARCHIVES[version] / f"{stem}.pickle").read_bytes()))
    expected = json.loads((ARCHIVES[version] / f"{stem}.json").read_text())
    actual = format_cases.get_numbers(name, results, has_data)
    for column, values in expected.items():
        assert_allclose(
            actual[column], values, **get_tolerances(version, name, column), err_msg=column
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", format_cases.CASES)
def test_save_current_format_preserves_numbers(name):
    results = format_cases.CASES[name]()
    expected = format_cases.get_numbers(name, results, has_data=True)
    for has_data in True, False:
        results.save(file := io.BytesIO(), remove_data=not has_data)
        actual = format_cases.get_numbers(name, rf.load(io.BytesIO(file.getvalue())), has_data)
        assert actual.keys() == expected.keys() or not has_data
        for column, values in actual.items():
            assert_allclose(values, expected[column], rtol=1e-8, atol=1e-12, err_msg=column)
