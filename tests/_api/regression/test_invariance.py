"""Row order, index, dtype, units and label spelling never change a result."""

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

INPUT_COLUMNS = ["X", "versus_X", "cutoff"]
MARKER_UNIT_COLUMNS = ["estimate", "ci_lower", "ci_upper"]


@pytest.fixture(scope="module", params=["continuous", "rounded"])
def reference_case(request, config, simulate_data, compute_tables):
    """Data on a dyadic grid, so that adding 1e9 is exact, and the tables of their fit."""
    data = simulate_data(80)
    steps = {"T": 2**20, "X": 2**20} if request.param == "continuous" else {"T": 2, "X": 8}
    data = data.assign(**{name: (data[name] * k).round() / k for name, k in steps.items()})
    return data, compute_tables(config.fit(data))


def get_tolerance(config):
    """Iterative fits converge to a tolerance; the others are exact."""
    return 1e-4 if {"start", "scale"} & set(config.options) else 1e-6


def assert_tables_close(actual, expected, tolerance=1e-6, factor=1.0, offset=0.0):
    for name, table in expected.items():
        columns = table.select_dtypes("number").columns.difference(INPUT_COLUMNS)
        other = actual[name][columns].astype(float)
        if name.startswith("cut-off"):
            other[MARKER_UNIT_COLUMNS] = (other[MARKER_UNIT_COLUMNS] - offset) / factor
            other["std_err"] /= factor
        np.testing.assert_allclose(
            other, table[columns], rtol=tolerance, atol=tolerance, err_msg=name
        )


def test_tables_ignore_row_order_dtype_and_label_case(config, reference_case, compute_tables):
    data, expected = reference_case
    perturbed = data.sample(frac=1, random_state=1).convert_dtypes()
    spellings = np.array([["no", "No", " NO"], ["yes", "Yes", "yes "]])
    perturbed["D"] = spellings[perturbed["D"].to_numpy(int), np.arange(len(data)) % 3]
    perturbed["id"] = "subject " + (1000 - perturbed["id"]).astype(str)
    perturbed.index = np.arange(len(data)) % 7
    assert_tables_close(
        compute_tables(config.fit(perturbed, positive="yes")), expected, get_tolerance(config)
    )


@pytest.mark.slow
@pytest.mark.parametrize("origin", [0, 1e9])
def test_tables_ignore_units_and_origin(config, reference_case, compute_tables, origin):
    data, expected = reference_case
    marker = 1e-9 if data["T"].is_unique else 1e9
    marker, covariate = (1024, 1024) if origin else (marker, 1 / marker)
    options, slope, shift = {}, marker / covariate, origin
    if "start" in config.options:
        options["start"], shift = {"a": slope, "b": 0.1 / covariate, "c": slope / 2}, 0
    data = data.assign(T=data["T"] * marker + origin, X=data["X"] * covariate + shift)
    at = np.array([0.5, 1.5]) * covariate + shift
    actual = compute_tables(config.fit(data, **options), at, 1.5 * marker + origin)
    assert_tables_close(actual, expected, 1e-4 if origin else get_tolerance(config), marker, origin)


def test_tables_large_offset_keep_three_digits(eight_subjects, compute_tables):
    model = "T ~ X + X:D"
    expected = compute_tables(
        rf.CQR.from_formula(model, eight_subjects).fit(curve="empirical"), (2, 3), 4.5
    )
    shifted = rf.CQR.from_formula(
        model, eight_subjects.assign(T=eight_subjects["T"] + 1e9, X=eight_subjects["X"] + 1e9)
    )
    shifted = shifted.fit(curve="empirical")
    assert_tables_close(
        compute_tables(shifted, (2 + 1e9, 3 + 1e9), 4.5 + 1e9), expected, 1e-3, offset=1e9
    )


def test_direction_lower_matches_negated_marker(configs, data, compute_tables):
    expected = compute_tables(configs["linear"].fit(data))
    mirrored = configs["linear"].fit(data.assign(T=-data["T"]), direction="lower")
    actual = compute_tables(mirrored, cutoff=-1.5)
    for name, table in actual.items():
        if name.startswith("cut-off"):
            assert set(table["inequality"]) == {"<="}
            table[MARKER_UNIT_COLUMNS] = -table[["estimate", "ci_upper", "ci_lower"]].to_numpy()
    assert_tables_close(actual, expected)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_pvalues_ignore_covariate_units(results, data, factor):
    scaled = rf.CQR.from_formula("T ~ X + X:D", data.assign(X=data["X"] * factor)).fit()
    pd.testing.assert_series_equal(scaled.pvalues, results.pvalues, rtol=1e-6)
