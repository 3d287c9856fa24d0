"""Any type of result can be compared with any other, paired or unpaired."""

from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf


def simulate_data(seed):
    rng, status = np.random.default_rng(seed), np.arange(120) % 2
    common, x = rng.normal(size=(2, 120))
    markers = np.outer(status, [1.5, 1, 0.8]) + common[:, None] + rng.normal(size=(120, 3)) / 2
    return pd.DataFrame(markers, columns=list("abc")).assign(X=x, D=status)


DATA = simulate_data(0)


def fit_panel(marker, data):
    return rf.MarkerCombination.from_formula(f"D ~ {marker} + c", data).fit("equal")


FITTERS = {
    "regression": lambda marker: rf.CQR.from_formula(f"{marker} ~ 1", DATA).fit(),
    "adjusted regression": lambda marker: rf.CQR.from_formula(f"{marker} ~ X * D", DATA).fit(),
    "accuracy": lambda marker: rf.accuracy(marker, "D", data=DATA),
    "external cohort": lambda marker: fit_panel(marker, simulate_data(1)).validate(DATA),
    "validated panel": lambda marker: fit_panel(marker, DATA).validate(n_repeats=2),
    "fitted panel": lambda marker: fit_panel(marker, DATA),
}
TYPE_PAIRS = list(combinations_with_replacement(FITTERS, 2))


@cache
def fit_result(result_type, marker):
    return FITTERS[result_type](marker)


def estimate_auc(results):
    if isinstance(results, rf.CombinationResults):
        results = results.validate()
    return (results.adjusted_auc() if isinstance(results, rf.ROCResults) else results.auc()).iloc[0]


@pytest.mark.parametrize(("first_type", "second_type"), TYPE_PAIRS)
def test_compare_any_types_matches_individual_aucs(first_type, second_type):
    first, second = fit_result(first_type, "a"), fit_result(second_type, "b")
    aucs = pd.DataFrame(map(estimate_auc, (first, second)))
    difference = aucs["estimate"] @ [1, -1]
    unpaired, paired = (rf.compare(first, second, paired=flag).iloc[0] for flag in (False, True))
    assert unpaired["estimate"] == pytest.approx(difference)
    assert unpaired["std_err"] == pytest.approx(np.hypot(*aucs["std_err"]))
    # Two fitted panels are validated again, on common folds.
    tolerance = 0.01 if first_type == "fitted panel" else 1e-12
    assert paired["estimate"] == pytest.approx(difference, abs=tolerance)
    assert 0.15 < paired["std_err"] / unpaired["std_err"] < 0.7


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("first_type", "second_type"), TYPE_PAIRS)
def test_compare_any_types_swapped_negates_difference(first_type, second_type, paired):
    first, second = fit_result(first_type, "a"), fit_result(second_type, "b")
    forward, backward = first.compare(second, paired=paired), second.compare(first, paired=paired)
    assert_allclose(forward[["estimate", "ci_lower"]], -backward[["estimate", "ci_upper"]])
    assert_allclose(forward["pvalue"], backward["pvalue"])


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("first_type", "second_type"), TYPE_PAIRS)
def test_compare_any_types_at_fpr_matches_roc(first_type, second_type, paired):
    sides = fit_result(first_type, "a"), fit_result(second_type, "b")
    at = {"X": 0} if "adjusted regression" in (first_type, second_type) else None
    row = rf.compare(*sides, at, fpr=0.21, paired=paired).iloc[0]
    assert row["ci_lower"] < row["first"] - row["second"] < row["ci_upper"]
    for column, results, result_type in zip(["first", "second"], sides, [first_type, second_type]):
        if result_type != "fitted panel":
            expected = results.roc(at if result_type == "adjusted regression" else None, 0.21)
            assert row[column] == pytest.approx(expected["estimate"].item())


@pytest.mark.parametrize(
    ("first_type", "second_type"),
    list(product(["regression", "accuracy", "external cohort"], repeat=2)),
)
def test_compare_fixed_scores_paired_matches_delong(first_type, second_type):
    credits = []
    for result_type, marker in (first_type, "a"), (second_type, "b"):
        scores = DATA[marker]
        if result_type == "external cohort":
            scores = fit_panel(marker, simulate_data(1)).predict(DATA)
        credits.append(np.less.outer(scores[::2].to_numpy(), scores[1::2].to_numpy()) * 1.0)
    variance = sum((credits[0] - credits[1]).mean(axis=axis).var(ddof=1) / 60 for axis in (0, 1))
    table = rf.compare(fit_result(first_type, "a"), fit_result(second_type, "b"))
    assert_allclose(table["std_err"], np.sqrt(variance))


def test_compare_dict_of_all_types_matches_pairwise_calls():
    results = {name: fit_result(name, marker) for name, marker in zip(FITTERS, "abcaba")}
    pairs = rf.compare(results).pairs
    assert len(pairs) == 15
    for label, row in pairs.iterrows():
        expected = rf.compare(*map(results.get, label.split(" - "))).iloc[0]
        assert_allclose(
            [row["estimate"], row["pvalue"]], [expected["estimate"], expected["pvalue"]]
        )


def test_compare_note_names_adjusted_side():
    regression = fit_result("adjusted regression", "a")
    unadjusted = fit_result("accuracy", "b")
    adjusted = rf.accuracy("b", "D", data=DATA, adjust="~ X")
    for first, second, expected in (
        (regression, unadjusted, "only the first is adjusted for the covariates"),
        (unadjusted, regression, "only the second is adjusted for the covariates"),
        (regression, adjusted, "adjusted for the covariates"),
    ):
        assert rf.compare(first, second)["note"].item().split("; ")[1] == expected
