"""Comparisons with few discordant subjects, and the sidedness of nested panels."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import rocformula as rf

NON_INFERIORITY = {"margin": -0.01, "alternative": "larger"}


def build_binary_tests(size, first_only=0, second_only=0):
    """Return two results that agree on ``size`` controls, and on all but these cases."""
    first = np.r_[np.arange(size) < 3, np.arange(size) >= second_only + 1].astype(float)
    second = np.r_[np.arange(size) < 3, np.arange(size) >= 1].astype(float)
    second[len(second) - first_only :] = 0
    return [rf.accuracy(marker, np.repeat([0, 1], size)) for marker in (first, second)]


def test_concordant_tests_get_exact_binomial_limit():
    table = rf.compare(*build_binary_tests(12), cutoffs=(1, 1), **NON_INFERIORITY)
    assert_allclose(table["ci_lower"], -stats.beta.ppf(0.95, 1, 12))
    assert_allclose(table["pvalue"], stats.binom.pmf(0, 12, 0.01))
    areas = rf.compare(*build_binary_tests(12), **NON_INFERIORITY)
    assert_allclose(areas["ci_lower"], table["ci_lower"][0] / 2)
    assert (areas["pvalue"] > 0.05).all()
    assert (
        rf.compare(*build_binary_tests(400), cutoffs=(1, 1), **NON_INFERIORITY).pvalue < 0.05
    ).all()


@pytest.mark.parametrize(
    "options", [{}, {"fpr": 0.2}, {"fpr_range": (0, 0.3)}, {"cutoffs": (0, 0)}]
)
def test_identical_ranks_do_not_prove_non_inferiority(binary_data, options):
    frame = binary_data[::8].eval("cube = y ** 3")
    regressions = [rf.CQR.from_formula(f"{name} ~ 1", frame).fit() for name in ("y", "cube")]
    scores = [rf.accuracy(name, "D", data=frame) for name in ("y", "cube")]
    for results in regressions, scores:
        table = rf.compare(*results, **options, **NON_INFERIORITY)
        assert (table["pvalue"] > 0.05).all()
        assert (table["ci_lower"] < -0.01).all()


def test_identical_panels_do_not_prove_non_inferiority(binary_data):
    panel = rf.MarkerCombination.from_formula("D ~ y + x", binary_data[::4]).fit("normal")
    assert (panel.compare(panel, n_repeats=1, **NON_INFERIORITY)["pvalue"] > 0.05).all()


def test_non_inferiority_pvalue_matches_constrained_score_test():
    size, first_only, second_only, margin = 50, 1, 3, -0.12

    def compute_deviance(rate):
        cells = [rate + margin, rate, 1 - 2 * rate - margin]
        return -np.log(cells) @ [first_only, second_only, size - first_only - second_only]

    rate = optimize.minimize_scalar(compute_deviance, bounds=(0.1201, 0.5)).x
    variance = (2 * rate + margin - margin**2) / size
    expected = stats.norm.sf(((first_only - second_only) / size - margin) / np.sqrt(variance))
    results = build_binary_tests(size, first_only, second_only)
    table = rf.compare(*results, cutoffs=(1, 1), margin=margin, alternative="larger")
    assert table["pvalue"][0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("size", "margin", "gain_rate"), [(12, -0.2, 0), (50, -0.1, 0.01)])
@pytest.mark.parametrize("measure", ["sensitivity", "auc"])
@pytest.mark.slow
def test_non_inferiority_keeps_level_by_enumeration(size, margin, gain_rate, measure):
    options = {"cutoffs": (1, 1), "margin": margin} if measure != "auc" else {"margin": margin / 2}
    cells = [gain_rate, gain_rate - margin, 1 - 2 * gain_rate + margin]
    level = 0
    for gains, losses in product(range(4 if gain_rate else 1), range(7)):
        table = rf.compare(
            *build_binary_tests(size, gains, losses), alternative="larger", **options
        )
        probability = stats.multinomial.pmf([gains, losses, size - gains - losses], size, cells)
        level += probability * (table["pvalue"].iloc[0] < 0.05)
    assert level < 0.06


@pytest.mark.parametrize("shift", [0.0, 2.5])
def test_nested_panels_get_one_sided_test_and_interval(simulate_panel, shift):
    frame = simulate_panel([40, 40], [1.0, shift, 0, 0, 0])
    small, large = (
        rf.MarkerCombination.from_formula(f"grade ~ {terms}", frame).fit("normal") for terms in "a."
    )
    for first, second, alternative in (large, small, "larger"), (small, large, "smaller"):
        table = first.compare(second, n_repeats=1)
        expected = first.compare(second, n_repeats=1, alternative=alternative)
        pd.testing.assert_frame_equal(table, expected)
        assert (table["alternative"] == alternative).all()
        assert "one-sided" in table.attrs["note"]
        assert (table.eval("ci_lower > 0 or ci_upper < 0") == (table["pvalue"] < 0.05)).all()
        assert ((table["pvalue"] < 0.05) == (shift > 0)).all()
