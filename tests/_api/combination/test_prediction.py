import numpy as np
import pandas as pd
import pytest
from scipy import special


@pytest.mark.parametrize("terms", ["ALB + np.log(AST) + Sex", "bs(ALB, df=4) + I(AST > 50)"])
@pytest.mark.parametrize("method", ["regularized", "min-max"])
def test_predict_missing_marker_returns_nan(hcv, build_hcv_panel, terms, method):
    result = build_hcv_panel(terms, hcv).fit(method)
    complete = hcv[:3].set_axis([*"cab"])
    incomplete = complete.assign(AST=complete.AST.where([True, False, True]))
    for predict in result.predict, result.predict_category:
        pd.testing.assert_series_equal(
            predict(incomplete), predict(complete).where([True, False, True])
        )
        assert predict(incomplete[1:2]).isna().tolist() == [True]


def test_predict_proba_large_sample_matches_bayes_rule(simulate_panel, build_combination):
    fit, new_rows = (
        build_combination(simulate_panel([1500, 700, 400], [1.0, 0.5])).fit("normal"),
        simulate_panel(shifts=[1.0, 0.5], seed=1),
    )
    distances = [((new_rows[["a", "b"]] - [k, k / 2]) ** 2).sum(axis=1) for k in range(3)]
    for prevalence, proportions in (None, [15, 7, 4]), ({2: 0.6, 0: 0.1, 1: 0.3}, [1, 3, 6]):
        expected = special.softmax(np.log(proportions) - np.transpose(distances) / 2, axis=1)
        assert (
            np.abs(fit.predict_proba(new_rows, prevalence=prevalence) - expected).mean(axis=None)
            < 0.02
        )
    assert fit.predict_proba(new_rows.assign(a=np.nan)).isna().all(axis=None)


@pytest.mark.parametrize("order", [None, "search"])
def test_predict_proba_noise_markers_approximates_prevalence(
    simulate_panel, build_combination, order
):
    fits = [
        build_combination(simulate_panel([15] * 3, [0] * 20, seed), order).fit("equal")
        for seed in range(10)
    ]
    new_rows = simulate_panel([50] * 3, [0] * 20, 99)
    assert np.mean([fit.predict_proba(new_rows).max(axis=1).mean() for fit in fits]) < 0.42


def test_predict_proba_separated_classes_is_monotone_below_one(simulate_panel, build_combination):
    frame = simulate_panel([8, 1, 8], [9.0])
    probabilities = (
        build_combination(frame).fit("equal").predict_proba({"a": np.linspace(-2, 20, 50)})
    )
    assert probabilities[2].is_monotonic_increasing
    assert 0.9 < probabilities[2].max() < 1


def test_predict_proba_scalar_prevalence_refers_to_cases(simulate_panel, build_combination):
    fit = build_combination(simulate_panel([20, 20])).fit("equal")
    pd.testing.assert_frame_equal(
        fit.predict_proba(prevalence=0.1), fit.predict_proba(prevalence=[0.9, 0.1])
    )
    for invalid in [0.5, 0.6], [1, 0], [0.2, 0.3, 0.5], {0: 0.5, 5: 0.5}, 10:
        with pytest.raises(ValueError, match="prevalence="):
            fit.predict_proba(prevalence=invalid)
