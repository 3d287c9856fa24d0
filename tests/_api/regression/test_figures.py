"""Each figure of a ROC regression draws the values of its table."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

AGES = {"age": [45, 65], "sex": "male"}


@pytest.fixture(scope="module")
def heart():
    data = rf.datasets.load_heart()
    return data.assign(D=data["num"] > 0, sex=data["sex"].map({0: "female", 1: "male"}))


@pytest.fixture(scope="module")
def heart_rate_results(heart):
    return rf.CQR.from_formula("thalach ~ (age + sex) * D", heart, direction="lower").fit()


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def get_labeled_artists(ax):
    return ax.get_legend_handles_labels()[0]


def get_shaded_range(collection):
    heights = collection.get_paths()[0].vertices[:, 1]
    return heights.min(), heights.max()


def test_plot_roc_matches_tables(heart_rate_results):
    ax = heart_rate_results.plot_roc(AGES, pooled=True, adjusted=True, alpha=0.1)
    areas = [
        table["estimate"]
        for table in (
            heart_rate_results.auc(AGES),
            heart_rate_results.pooled_auc(),
            heart_rate_results.adjusted_auc(),
        )
    ]
    names = ["age = 45", "age = 65", "Pooled", "Adjusted"]
    expected = [f"{name} (AUC {area:.2f})" for name, area in zip(names, np.concatenate(areas))]
    assert get_legend_texts(ax) == [*expected, "90% pointwise interval"]
    fpr, height = get_labeled_artists(ax)[1].get_data()
    midpoints = ((values[1:] + values[:-1])[np.diff(fpr) > 0] / 2 for values in (fpr, height))
    assert_allclose(
        heart_rate_results.roc(AGES | {"age": 65}, next(midpoints))["estimate"], next(midpoints)
    )
    assert (ax.get_xlabel()[:19], ax.get_ylabel()) == ("False positive rate", "Sensitivity")


def test_plot_roc_interval_option_sets_shading(heart_rate_results):
    assert (
        get_legend_texts(heart_rate_results.plot_roc(AGES, interval="simultaneous"))[-1]
        == "95% simultaneous band"
    )
    assert not heart_rate_results.plot_roc(AGES, interval=None).collections
    with pytest.raises(ValueError, match="interval="):
        heart_rate_results.plot_roc(AGES, interval="band")


def test_plot_roc_shared_axes_use_distinct_colors(heart):
    ax = plt.subplots()[1]
    for marker in ("oldpeak", "chol"):
        results = rf.CQR.from_formula(f"{marker} ~ 1", heart).fit()
        assert results.plot_roc(label=marker, interval=None, ax=ax) is ax
    assert [text.split()[0] for text in get_legend_texts(ax)] == ["oldpeak", "chol"]
    assert len({line.get_color() for line in get_labeled_artists(ax)}) == 2


def test_plot_auc_numeric_covariate_matches_table(heart_rate_results, heart):
    ax = heart_rate_results.plot_auc("age", interval="simultaneous")
    assert get_legend_texts(ax) == [
        "sex = male",
        "Outside a group's range",
        "95% simultaneous band",
    ]
    ages, solid = get_labeled_artists(ax)[0].get_data()
    table = heart_rate_results.auc({"age": ages, "sex": "male"}, simultaneous=True)
    assert_allclose(solid, table["estimate"].where(table["note"] == ""))
    band, *rugs = ax.collections
    assert_allclose(get_shaded_range(band), (table["band_lower"].min(), table["band_upper"].max()))
    for rug, (_, class_rows) in zip(rugs, heart.groupby("D"), strict=True):
        assert {segment[0, 0] for segment in rug.get_segments()} == set(class_rows["age"])


def test_plot_auc_factor_matches_table(heart_rate_results):
    ax = heart_rate_results.plot_auc("sex", {"age": 50}, fpr_range=(0, 0.2))
    table = heart_rate_results.auc({"age": 50, "sex": ["female", "male"]}, fpr_range=(0, 0.2))
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["female", "male"]
    assert_allclose(get_labeled_artists(ax)[0].get_ydata(), table["estimate"])
    assert_allclose([bar.get_ydata() for bar in ax.lines[1:]], table[["ci_lower", "ci_upper"]])
    assert ax.get_ylabel() == "Partial AUC (false positive rate 0 to 0.2)"


def test_plot_threshold_uses_marker_units(heart):
    results = rf.CQR.from_formula("np.log(chol) ~ age", heart).fit()
    ax = results.plot_threshold("age", specificity=0.9)
    ages, cutoffs = ax.lines[0].get_data()
    assert_allclose(cutoffs, results.threshold({"age": ages}, specificity=0.9)["estimate"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "chol cut-off for 90% specificity")


def test_plot_quantiles_matches_predict(heart_rate_results, heart):
    ax = heart_rate_results.plot_quantiles("age", {"sex": "female"}, levels=[0.25, 0.5])
    assert [len(points.get_offsets()) for points in ax.collections] == [164, 139]
    assert get_legend_texts(ax) == ["controls", "cases", "median", "25% quantile"]
    ages, medians = ax.lines[3].get_data()
    assert_allclose(
        medians,
        heart_rate_results.predict({"age": ages, "sex": ["female"] * 100}, status=True)[0.5],
    )


def test_plot_diagnostics_matches_residuals(heart_rate_results, heart):
    residual_ax, qq_ax = heart_rate_results.plot_diagnostics()
    resid = np.sort(heart_rate_results.resid[~heart["D"]])
    assert_allclose(np.sort(residual_ax.collections[0].get_offsets()[:, 1]), resid)
    assert_allclose(qq_ax.collections[0].get_offsets()[:, 1], resid, atol=1e-9)
    with pytest.raises(ValueError, match="pair of axes"):
        heart_rate_results.plot_diagnostics(residual_ax)


def test_plot_diagnostics_separates_censored_residuals(heart):
    ax = rf.CQR.from_formula("oldpeak ~ age * D", heart).fit().plot_diagnostics()[0]
    n_censored = sum(len(points.get_offsets()) for points in ax.collections[1::2])
    assert n_censored == (heart["oldpeak"] == 0).sum()
    assert "at a detection limit" in get_legend_texts(ax)


@pytest.mark.slow
@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
def test_plots_small_sample_with_markup_render(model):
    levels = ["_<LOD & 5%", r"$\a_b^c$"] * 4
    columns = {
        "D": [0] * 4 + [1] * 4,
        "$T^$": [1, 2, 4, 6, 3, 5, 7, 8],
        "x": [1, 3, 2, 4, 2, 4, 1, 3],
    }
    results = model.from_formula("Q('$T^$') ~ x + g", columns | {"g": levels}).fit()
    figure, axes = plt.subplots(7)
    results.plot_roc({"x": 2, "g": levels[:2]}, ax=axes[0])
    results.plot_auc("g", ax=axes[1])
    results.plot_threshold("x", specificity=0.99, ax=axes[2])
    results.plot_threshold("g", sensitivity=0.99, ax=axes[3])
    results.plot_quantiles("x", {"g": levels[1]}, ax=axes[4])
    results.plot_diagnostics(axes[5:])
    figure.canvas.draw()
    assert all(ax.get_xlabel() and np.isfinite(ax.get_ylim()).all() for ax in axes)
    assert get_legend_texts(axes[0])[1].startswith(r"g = \$\a_b^c\$")
