import numpy as np
import pytest
from sklearn.metrics import roc_curve

from rocformula._core.combination.partial_area import PartialArea
from rocformula._core.rank_kernel.statistics import RankStatistics

from ..._core.helpers import make_sample


def integrate_partial_auc(scores, cases, weights, rate, low, high):
    fpr, tpr, _ = roc_curve(cases, scores, sample_weight=weights)
    along, height = (fpr, tpr) if rate == "fpr" else (tpr, 1 - fpr)
    grid = np.linspace(low, high, 200_001)
    return np.trapezoid(np.interp(grid, along, height), grid)


@pytest.mark.parametrize("bounds", [("fpr", 0, 0.2), ("fpr", 0.1, 0.5), ("tpr", 0.7, 1)])
def test_partial_area_value_and_influence_match_numeric(bounds):
    rng, cases = np.random.default_rng(0), np.repeat([0, 1], [300, 200])
    scores, weights, area = (
        rng.normal(size=500) + cases,
        rng.uniform(1, 2, 500),
        PartialArea(*bounds),
    )
    for marker in scores.round(), scores:
        sample = make_sample(marker, cases, weights=weights)
        value, influence = area.linearize(RankStatistics(sample, "fair"))
        assert area.width * value[0] == pytest.approx(
            integrate_partial_auc(marker, cases, weights, *bounds), abs=1e-5
        )
    perturbation = 0.02 * np.sin(3 * scores)
    perturbed = area(
        RankStatistics(
            make_sample(scores, cases, weights=weights * (1 + perturbation)), "fair"
        ).ranking
    )
    assert perturbed - value == pytest.approx(influence.total_effects @ perturbation, rel=0.1)


@pytest.mark.parametrize("method", ["regularized", "normal", "step-down", "global"])
def test_partial_auc_criterion_increases_partial_auc(simulate_panel, build_combination, method):
    frame = simulate_panel([150, 150], [1.0, 0])
    frame.loc[frame.index[-50:], "b"] += 3.5
    frame["a"] *= 1.5 - 0.5 * frame["grade"]
    full_auc_fit, partial_auc_fit = (
        build_combination(frame).fit(method, fpr_range=bounds) for bounds in (None, (0, 0.1))
    )
    areas = [
        integrate_partial_auc(fit.predict(), frame["grade"], None, "fpr", 0, 0.1)
        for fit in (full_auc_fit, partial_auc_fit)
    ]
    assert partial_auc_fit.pauc == pytest.approx(areas[1], abs=1e-5)
    assert areas[1] > 1.1 * areas[0]
    if method != "global":
        swapped = frame.assign(grade=1 - frame["grade"])
        assert build_combination(swapped).fit(method, tpr_range=(0.9, 1)).pauc == pytest.approx(
            partial_auc_fit.pauc, rel=0.02
        )


def test_partial_auc_criterion_drives_selection_and_validation(simulate_panel, build_combination):
    frame = simulate_panel([150, 150], [1.3, 0, 0])
    frame.loc[frame.index[-50:], "b"] += 4
    frame["a"] *= 2 - frame["grade"]
    fit = build_combination(frame).fit(max_markers=1, fpr_range=(0, 0.05))
    assert fit.selected == ["b"]
    actual = fit.validate(n_repeats=1).conf_int().loc["pauc"]
    assert actual["ci_lower"] < fit.pauc < actual["ci_upper"] < 0.05
    assert "partial AUC, FPR 0 to 0.05" in str(fit.summary(n_repeats=1))
