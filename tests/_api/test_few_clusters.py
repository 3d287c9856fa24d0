"""Tests keep their level, and intervals their width, with few clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rocformula as rf


def simulate_sites(site_count, site_size, shift, seed=0):
    rng = np.random.default_rng(seed)
    site = np.arange(site_count).repeat(site_size)
    status = rng.integers(2, size=len(site))
    x, y, z = rng.normal(size=(3, len(site)))
    return pd.DataFrame({"site": site, "D": status, "x": x, "y": y + shift * status, "z": z})


def get_width(table):
    return (table["ci_upper"] - table["ci_lower"]).to_numpy()


@pytest.mark.parametrize("site_count", [2, 3, 5])
@pytest.mark.parametrize("site_std", [0, 0.5])
def test_screen_noise_in_few_clusters_keeps_level(site_count, site_std):
    rng = np.random.default_rng(site_count)
    site, status = rng.integers(site_count, size=200), np.arange(200) % 2
    site_effects = site_std * rng.normal(size=(site_count, 2, 1_000))
    frame = pd.DataFrame(rng.normal(size=(200, 1_000)) + site_effects[site, status])
    table = rf.screen(frame, status, groups=site)
    is_rejected = table["pvalue"] < 0.05
    assert 0 < is_rejected.mean() < 0.065
    assert (table["qvalue"] < 0.05).sum() <= 1
    is_excluded = table.eval("ci_lower > 0.5 or ci_upper < 0.5")
    assert is_excluded[is_rejected].all()
    assert (is_excluded & ~is_rejected).mean() < 0.025


def test_screen_uneven_clusters_is_not_conservative():
    rng = np.random.default_rng(0)
    site = np.minimum(rng.geometric(0.3, size=300), 15)
    table = rf.screen(pd.DataFrame(rng.normal(size=(300, 1_000))), np.arange(300) % 2, groups=site)
    assert 0.02 < table.eval("ci_lower > 0.5 or ci_upper < 0.5").mean() < 0.065


def test_pvalue_uses_clusters_minus_one_df():
    result = rf.accuracy("y", "D", data=simulate_sites(4, 100, 0.5), groups="site")
    assert result.pvalue == pytest.approx(2 * stats.t.sf(result.statistic, 3), rel=0.25)


@pytest.mark.parametrize("shift", [0.29, pytest.param(1.5, marks=pytest.mark.slow)])
def test_large_sites_give_intervals_near_independent_width(shift):
    frame = simulate_sites(10, 200, shift)
    analyses = [
        lambda **design: rf.accuracy("y", "D", data=frame, **design).auc(),
        lambda **design: rf.accuracy("y", "D", data=frame, **design).roc(fpr=[0.05, 0.2]),
        lambda **design: rf.accuracy("y", "D", data=frame, **design).auc(fpr_range=(0, 0.2)),
        lambda **design: rf.screen(frame, "D", ["y"], **design),
        lambda **design: rf.CQR.from_formula("y ~ x", frame, **design).fit().auc({"x": 0}),
        lambda **design: (
            rf.MarkerCombination.from_formula("D ~ y + z", frame, **design)
            .fit("normal")
            .validate(n_repeats=1)
            .auc()
        ),
    ]
    for analyze in analyses:
        ratio = get_width(analyze(groups="site")) / get_width(analyze())
        assert ((ratio > 0.6) & (ratio < 1.9)).all()


def test_separated_classes_in_copied_rows_count_clusters():
    marker, status = np.arange(20.0), np.arange(20) // 10
    expected = rf.accuracy(marker, status).auc()
    actual = rf.accuracy(marker.repeat(8), status.repeat(8), groups=marker.repeat(8)).auc()
    pd.testing.assert_frame_equal(actual, expected)


def test_restarting_unit_numbers_agree_and_combine():
    frame = simulate_sites(30, 20, 0.4).eval("stratum = site // 2").eval("psu = site % 2 + 1")
    result = rf.accuracy("y", "D", data=frame, groups="psu")
    assert (result.pvalue < 0.05) == (result.auc()["ci_lower"].item() > 0.5)
    assert result.pvalue > 0.005
    assert "list both in groups=" in " ".join(str(result.summary()).split())

    expected = rf.accuracy("y", "D", data=frame, groups="site").auc()
    columns = ["stratum", "psu"]
    for groups in columns, tuple(columns), frame[columns], [frame["stratum"], frame["psu"]]:
        actual = rf.accuracy("y", "D", data=frame, groups=groups).auc()
        pd.testing.assert_frame_equal(actual, expected)
    with pytest.raises(ValueError, match="no column 'unit'.*groups="):
        rf.accuracy("y", "D", data=frame, groups=["stratum", "unit"])


def test_compare_uses_df_of_class_with_few_clusters():
    frame = simulate_sites(60, 4, 1.0)
    frame["site"] = frame["site"].where(frame["D"] == 0, -1 - frame.index % 3)
    first, second = (rf.accuracy(name, "D", data=frame, groups="site") for name in "yz")
    for paired in True, False:
        row = rf.compare(first, second, paired=paired).iloc[0]
        assert row["pvalue"] > 2 * stats.t.sf(abs(row["statistic"]), 5)


def test_joint_test_with_more_results_than_clusters_raises():
    frame = simulate_sites(2, 50, 0)
    results = {name: rf.accuracy(name, "D", data=frame, groups="site") for name in "xyz"}
    with pytest.raises(rf.TooFewSubjectsError, match="needs 2 degrees of freedom"):
        rf.compare(results)
    assert rf.compare(results["x"], results["y"])["pvalue"].notna().all()


@pytest.mark.slow
def test_panel_of_noise_in_two_sites_covers_chance():
    for seed in range(12):
        model = rf.MarkerCombination.from_formula(
            "D ~ y + z", simulate_sites(2, 100, 0, seed), groups="site"
        )
        auc = model.fit("normal").validate(n_folds=2, n_repeats=1).auc().iloc[0]
        assert auc["ci_lower"] < 0.4
        assert auc["ci_upper"] > 0.6
