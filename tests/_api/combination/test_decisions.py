import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure


def test_calibration_uses_out_of_fold_probabilities(simulate_panel, build_combination):
    frame, half = simulate_panel([30] * 3), np.arange(90) % 2
    fit = build_combination(frame).fit("equal")
    manual = pd.concat(
        build_combination(frame[half != k]).fit("equal").predict_proba(frame[half == k])
        for k in (0, 1)
    )
    table = fit.calibration(n_bins=3, cv=half).query("category == 2")
    bins = pd.qcut(manual[2], 3, labels=False)
    np.testing.assert_allclose(table["predicted"], manual[2].groupby(bins).mean(), atol=1e-6)
    np.testing.assert_allclose(table["estimate"], (frame["grade"] == 2).groupby(bins).mean())
    line = fit.plot_calibration(n_bins=3, cv=half, ax=Figure().add_subplot()).lines[-2]
    np.testing.assert_allclose(line.get_ydata(), table["estimate"])


def test_grey_zone_new_subjects_attains_target_rates(simulate_panel, build_combination):
    shifts, rates = [0.9] + [0] * 14, []
    new_rows = simulate_panel([1_000] * 2, shifts, 99)
    for seed in range(15):
        fit = build_combination(simulate_panel([40, 40], shifts, seed)).fit("normal")
        zone, scores = fit.grey_zone(0.9, 0.8).iloc[0], fit.predict(new_rows).to_numpy()
        assert zone["rule_out"] < zone["rule_in"]
        rates.append(
            [np.mean(scores[1_000:] > zone["rule_out"]), np.mean(scores[:1_000] <= zone["rule_in"])]
        )
    np.testing.assert_allclose(np.mean(rates, axis=0), [0.91, 0.81], atol=0.03)


def test_grey_zone_separated_classes_is_empty(simulate_panel, build_combination):
    fit = build_combination(simulate_panel(shifts=[5.0])).fit("equal")
    zones = fit.grey_zone()
    assert (zones["rule_out"] == zones["rule_in"]).all()
    assert not zones["grey"].any()
    with pytest.raises(ValueError, match="0.9 for 90%"):
        fit.grey_zone(95)


@pytest.mark.slow
def test_cutoff_intervals_cover_true_cutoffs(simulate_panel, build_combination):
    is_covered = []
    for seed in range(12):
        fit = build_combination(simulate_panel([50] * 3, [1.5], seed)).fit("equal")
        true_cutoffs, actual = (
            fit.predict({"a": [0.75, 2.25]}).to_numpy(),
            fit.cutoff_intervals(n_boot=100),
        )
        is_covered += [
            *((actual["ci_lower"] <= true_cutoffs) & (true_cutoffs <= actual["ci_upper"]))
        ]
        assert (actual["ci_upper"] - actual["ci_lower"]).max() < 1.5
    assert np.mean(is_covered) > 0.8
