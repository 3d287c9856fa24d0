"""Combinations are invariant to term order, row order, dtypes, units and labels."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose

import rocformula as rf
from rocformula import accuracy
from rocformula._core.combination.fitting import METHODS

TERMS = ["ALB", "CHE", "np.log(AST)", "np.log(BIL)", "np.log(GGT)"]


@pytest.mark.slow
@pytest.mark.parametrize("order", [None, "search"])
def test_resampling_ignores_term_order(hcv, build_hcv_panel, order):
    first, second = (
        build_hcv_panel(" + ".join(t), hcv, order=order).fit() for t in (TERMS, TERMS[::-1])
    )
    assert_allclose(first.validate(n_repeats=1).conf_int(), second.validate(n_repeats=1).conf_int())
    assert_allclose(first.conf_int(n_boot=4), second.conf_int(n_boot=4).loc[TERMS], atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_fit_tied_markers_ignores_column_order(method):
    rng, grade = np.random.default_rng(0), np.repeat([0, 1, 2], 12)
    markers = pd.DataFrame(
        {n: np.concatenate([rng.permutation(12) < k for k in (2, 5, 9)]) for n in "abcd"}
    )
    shuffled = markers[[*"cadb"]].sample(frac=1, random_state=0)
    first, second = (
        rf.MarkerCombination(pd.Series(grade), f).fit(method) for f in (markers, shuffled)
    )
    assert_allclose(first.predict(markers), second.predict(markers), atol=1e-6)
    if method != "global":
        assert_allclose(first.validate(n_repeats=1).folds, second.validate(n_repeats=1).folds)


def generate_variants(frame):
    yield frame.sample(frac=1, random_state=1).set_axis([7] * len(frame))
    yield frame.convert_dtypes()
    yield frame.assign(a=frame["a"] * 1e-9, b=frame["b"] * 1e9)
    yield frame.assign(a=frame["a"] + 1e9)
    yield frame.assign(grade=frame["grade"].map({0: "z", 1: "A", 2: "m"}))


def get_estimates(result):
    return [*result.params, result.hum, result.pa, result.pm, result.youden, *result.cutoffs]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "decimals"), [(m, d) for m in METHODS for d in (1, 12) if (m, d) != ("global", 12)]
)
def test_fit_ignores_row_order_dtype_units_and_labels(
    simulate_panel, build_combination, method, decimals
):
    frame = simulate_panel((12, 12, 12), [0.8, -0.5, 0]).round(decimals)
    expected = get_estimates(build_combination(frame, "search").fit(method))
    for variant in list(generate_variants(frame))[3 if method == "global" else 0 :]:
        np.testing.assert_allclose(
            get_estimates(build_combination(variant, "search").fit(method)), expected, atol=1e-4
        )


def test_resampling_ignores_row_order_dtype_units_and_labels(simulate_panel, build_combination):
    def compute_intervals(frame):
        result = build_combination(frame, "search").fit("step-down")
        return np.vstack([result.validate(n_repeats=1).conf_int(), result.conf_int(n_boot=5)])

    frame = simulate_panel((10, 10, 10)).round(1)
    expected = compute_intervals(frame)
    for variant in generate_variants(frame):
        np.testing.assert_allclose(compute_intervals(variant), expected, atol=1e-4)


@pytest.mark.parametrize("options", [{"order": "search"}, {"method": "normal"}])
def test_accuracy_ignores_row_order_dtype_units_and_labels(simulate_panel, options):
    frame = simulate_panel((12, 12, 12), [0.1, 0]).round(1)
    expected = accuracy(frame["a"], frame["grade"], **options).conf_int().to_numpy()
    for variant in list(generate_variants(frame))[: None if "order" in options else -1]:
        actual = accuracy(variant["a"], variant["grade"], **options).conf_int()
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_resampling_ignores_n_jobs(simulate_panel, build_combination):
    serial, parallel = (build_combination(simulate_panel()).fit("equal") for _ in range(2))
    with parallel_config(backend="threading"):
        pd.testing.assert_frame_equal(serial.validate().folds, parallel.validate(n_jobs=2).folds)
        pd.testing.assert_frame_equal(
            serial.conf_int(n_boot=12), parallel.conf_int(n_boot=12, n_jobs=2)
        )


def test_fit_mutated_input_or_output_preserves_results(simulate_panel, build_combination):
    frame = simulate_panel()
    result = build_combination(frame).fit("equal")
    before = get_estimates(result), result.predict().tolist()
    frame.iloc[:, 0] = 0.0
    for output in result.params, result.cutoffs, result.aucs, result.predict():
        output.iloc[0] = 99
    assert (get_estimates(result), result.predict().tolist()) == before
