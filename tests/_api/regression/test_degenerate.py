"""Degenerate samples raise, or give tables with a note on each NaN and zero-width interval."""

import re

import numpy as np
import pytest

import rocformula as rf

SAMPLES = {
    "eight rows": lambda d: d[:8].assign(id=range(8)),
    "separated": lambda d: d.assign(T=d["T"] + 100 * d["D"]),
    "binary": lambda d: d.assign(T=1 * (d["T"] > 1.7)),
    "constant controls": lambda d: d.assign(T=d["T"] * d["D"]),
    "constant cases": lambda d: d.assign(T=d["T"].where(d["D"] == 0, 2)),
    "perfect fit": lambda d: d.assign(T=d["X"] * (1 + d["D"])),
    "marker equals status": lambda d: d.assign(T=d["D"]),
}
EXPECTED_ERRORS = (
    "residuals are all equal|detection limit|local minimum|rank-deficient|no maximum|resamples"
)


def assert_finite_or_noted(tables):
    for name, table in tables.items():
        notes = table.get("note", "")
        assert (table.notna().all(axis=1) | (notes != "")).all(), name
        if "ci_lower" in table:
            complete = table.dropna()
            assert complete["estimate"].between(complete["ci_lower"], complete["ci_upper"]).all(), (
                name
            )
            is_point = complete["ci_upper"] - complete["ci_lower"] < 1e-12
            assert complete["note"][is_point].str.contains("no variation").all(), name


@pytest.mark.filterwarnings("ignore:The model could not be fitted to")
@pytest.mark.parametrize("sample", SAMPLES)
def test_tables_degenerate_sample_are_finite_or_noted(
    config, sample, simulate_data, compute_tables
):
    data, error_message = SAMPLES[sample](simulate_data(40)), None
    try:
        # The adjusted curves have a separate fit, whose likelihood may have no maximum.
        tables = compute_tables(results := config.fit(data))
    except ValueError as error:
        error_message = str(error)
    if error_message:
        assert re.search(EXPECTED_ERRORS, error_message)
        return
    assert_finite_or_noted(tables)
    assert results.pvalues.notna().all()
    text = f"{results.summary()}{results.diagnostics()}"
    assert "nan" not in text
    assert (results.bse > 0).all() or "no variation" in " ".join(text.split())


@pytest.mark.parametrize("quantiles", [1, 9, 99])
def test_intervals_small_sample_have_positive_width(eight_subjects, compute_tables, quantiles):
    results = rf.CQR.from_formula("T ~ X + X:D", eight_subjects, quantiles=quantiles).fit()
    tables = compute_tables(results, (2, 3), 4.5)
    tables["strict"] = results.roc({"X": 2}, 0.01)
    tables["strict cut-off"] = results.threshold({"X": 2}, specificity=0.99)
    for name in tables.keys() - {"tests"}:
        assert (tables[name]["ci_upper"] > tables[name]["ci_lower"]).all(), name
    assert (results.bse > 0).all()
    assert "4 controls support a specificity of at most 0.75" in tables["strict"]["note"].item()


def test_intervals_separated_classes_have_positive_width(data):
    data["T"] += 100 * data["D"]
    results = rf.CQR.from_formula("T ~ X + X:D", data).fit()
    area = results.auc({"X": 1}).iloc[0]
    assert area["estimate"] == area["ci_upper"] == 1
    assert 0.9 < area["ci_lower"] < 0.99
    difference = results.contrast({"X": 0.5}, {"X": 1.5}).iloc[0]
    assert (difference["estimate"], difference["pvalue"]) == (0, 1)
    assert 0.01 < difference["ci_upper"] < 0.15
    youden = results.threshold({"X": [0.5, 1.5]}, criterion="youden")
    np.testing.assert_array_equal(youden[["sensitivity", "specificity"]], np.ones((2, 2)))


def test_wald_test_zero_variance_raises(eight_subjects):
    results = rf.LocationScale.from_formula(
        "T ~ 1", eight_subjects.assign(T=eight_subjects["T"] * eight_subjects["D"])
    ).fit()
    with pytest.raises(ValueError, match="no variation"):
        results.wald_test("b0 = 1")


def test_evaluate_empty_cell_notes_undefined_ratio(results):
    table = results.evaluate(100, {"X": 1}, prevalence=0.1).set_index("measure")
    assert table["estimate"][["sensitivity", "specificity", "lr_negative"]].tolist() == [0, 1, 1]
    assert table["note"][["lr_positive", "ppv"]].str.contains("undefined").all()
