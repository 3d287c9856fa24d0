"""`freq_weights=` gives the results of the table with each row repeated."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import rocformula as rf

MODELS = [rf.CQR, rf.LocationScale, rf.TransformationModel]
AT = {"x": [0, 1]}


@pytest.fixture
def count_table(binary_data):
    rng = np.random.default_rng(2)
    data = binary_data[::3].assign(n=rng.integers(0, 4, 67), w=rng.uniform(1, 2, 67))
    data = data.assign(z=data["y"] + rng.normal(size=67), id=np.arange(67) // 2)
    data.loc[data.index[data["n"] > 1][:2], "z"] = np.nan
    return data.assign(grade=data["D"] + (data["x"] > 1) * data["D"])


def expand_rows(table):
    return table.loc[table.index.repeat(table["n"])].reset_index(drop=True)


def test_freq_weights_hanley_mcneil_table_gives_published_auc():
    counts = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
    table = pd.DataFrame({"rating": [1, 2, 3, 4, 5] * 2, "D": [0] * 5 + [1] * 5, "n": counts})
    results = rf.CQR.from_formula("rating ~ 1", table, freq_weights="n").fit()
    assert (results.nobs, round(results.auc()["estimate"].item(), 3)) == (109, 0.893)
    assert round(rf.accuracy(table["rating"], table["D"], freq_weights=counts).hum, 3) == 0.893


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("options", "fit_options"),
    [
        ({}, {}),
        ({"groups": "id", "weights": "w"}, {}),
        ({}, {"cov_type": "bootstrap", "n_boot": 8}),
    ],
)
def test_freq_weights_regression_matches_repeated_rows(count_table, model, options, fit_options):
    formula = "z ~ center(x) * D"
    results = model.from_formula(formula, count_table, freq_weights="n", **options).fit(
        **fit_options
    )
    expected = model.from_formula(formula, expand_rows(count_table), **options).fit(**fit_options)
    assert results.nobs == expected.nobs == count_table.dropna()["n"].sum()
    for candidate in (results, copy.deepcopy(results)):
        assert_frame_equal(candidate.conf_int(), expected.conf_int())
        assert_frame_equal(candidate.auc(AT), expected.auc(AT))


@pytest.mark.parametrize("model", MODELS)
def test_freq_weights_arrays_match_repeated_rows(count_table, model):
    def compute_adjusted_auc(data, **options):
        results = model(data["z"], data[["x"]], data["D"], **options).fit()
        return results.adjusted_auc(as_controls=data[["x"]])

    actual = compute_adjusted_auc(count_table, freq_weights=count_table["n"][::-1])
    assert_frame_equal(actual, compute_adjusted_auc(expand_rows(count_table)))


def test_freq_weights_row_limits_and_subset_match_repeated_rows(count_table):
    data = count_table.assign(floor=np.resize([-1.0, -0.5], 67))

    def fit_params(table, **options):
        options |= {"subset": table["x"] > -1.5, "limits": ("floor", None)}
        return rf.TransformationModel.from_formula("y ~ x", table, **options).fit().params

    assert_allclose(fit_params(data, freq_weights="n"), fit_params(expand_rows(data)))


def test_freq_weights_accuracy_and_panel_match_repeated_rows(count_table):
    rows = expand_rows(count_table)
    score = rf.accuracy(count_table["z"], count_table["grade"], freq_weights=count_table["n"])
    lines = str(copy.deepcopy(score).summary()).splitlines()
    expected_lines = str(rf.accuracy(rows["z"], rows["grade"]).summary()).splitlines()
    assert [line for line in lines if not line.startswith("Frequency weights")] == expected_lines
    expected = rf.MarkerCombination.from_formula("grade ~ y + z", rows).fit()
    for model in (
        rf.MarkerCombination.from_formula("grade ~ y + z", count_table, freq_weights="n"),
        rf.MarkerCombination(
            count_table["grade"], count_table[["y", "z"]], freq_weights=count_table["n"]
        ),
    ):
        results = model.fit()
        assert_frame_equal(results.conf_int(n_boot=5), expected.conf_int(n_boot=5))
        assert results.validate(n_repeats=1).hum == pytest.approx(
            expected.validate(n_repeats=1).hum, 1e-12
        )


def test_freq_weights_paired_comparison_matches_repeated_rows(count_table, fit_cqr):
    rows, shuffled = expand_rows(count_table), count_table.sample(frac=1, random_state=0)
    first = copy.deepcopy(fit_cqr("y ~ 1", count_table, freq_weights="n"))
    actual = first.compare(fit_cqr("z ~ 1", shuffled, freq_weights="n"))
    assert_frame_equal(actual, fit_cqr("y ~ 1", rows).compare(fit_cqr("z ~ 1", rows)))
    scores = [
        rf.accuracy(count_table[m], count_table["grade"], freq_weights=count_table["n"])
        for m in "yz"
    ]
    expected = [rf.accuracy(rows[m], rows["grade"]) for m in "yz"]
    assert_frame_equal(rf.compare(*scores), rf.compare(*expected))
    with pytest.raises(ValueError, match="differ in their freq_weights="):
        first.compare(fit_cqr("z ~ 1", count_table, freq_weights=count_table["n"] + 1))


def test_freq_weights_zero_count_row_is_not_parsed(count_table, fit_cqr):
    empty = pd.DataFrame({"y": [np.nan], "x": np.inf, "D": 9, "n": 0})
    results = fit_cqr("y ~ x", pd.concat([count_table, empty]), freq_weights="n", missing="raise")
    assert_allclose(results.params, fit_cqr("y ~ x", expand_rows(count_table)).params)


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (-1, "negative in 1 row"),
        (0.5, "not whole numbers.*weights="),
        (np.inf, "not whole numbers"),
        (np.nan, "missing in 1 row"),
        (1e15, "the limit is 10,000,000"),
        (0, "all 0"),
    ],
)
def test_freq_weights_invalid_count_raises(binary_data, fit_cqr, count, message):
    data = binary_data.assign(n=[count] + [0] * 199)
    with pytest.raises(ValueError, match=f"'n'.*{message}"):
        fit_cqr("y ~ x", data, freq_weights="n")
    with pytest.raises(ValueError, match=f"'n'.*{message}"):
        rf.accuracy(data["y"], data["D"], freq_weights=data["n"])
