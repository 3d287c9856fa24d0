"""Plots follow matplotlib's conventions, and mark cut-offs where `evaluate` puts them."""

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import rocformula as rf

HEART = rf.datasets.load_heart().eval("D = num > 0")
GRAYS = ["0.1", "0.5", "0.7"]
PLOTS = {
    "roc": lambda res, **options: res.plot_roc({"age": 50, "sex": 1}, **options),
    "auc": lambda res, **options: res.plot_auc("age", **options),
    "auc_by_level": lambda res, **options: res.plot_auc("sex", **options),
    "threshold": lambda res, **options: res.plot_threshold("age", specificity=0.8, **options),
}
parametrize_plots = pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)


@pytest.fixture(scope="module")
def regression():
    model = rf.LocationScale.from_formula("thalach ~ (age + C(sex)) * D", HEART, direction="lower")
    return model.fit(curve="binormal")


@pytest.fixture(scope="module")
def accuracy():
    return rf.accuracy("thalach", "D", data=HEART, direction="lower")


def get_series(ax):
    return ax.get_legend_handles_labels()[0]


def get_marked_points(ax):
    markers = [item for item in ax.collections if type(item).__name__ == "PathCollection"]
    return np.vstack([item.get_offsets() for item in markers])


@parametrize_plots
def test_plot_twice_uses_two_colors_and_labels(regression, plot):
    ax = plot(regression, label="first")
    first, second = get_series(plot(regression, label="second", ax=ax))
    assert first.get_color() != second.get_color()
    assert second.get_label().startswith("second")


@parametrize_plots
def test_plot_applies_line_properties(regression, plot):
    (line,) = get_series(plot(regression, label="a", c="red", lw=3, linestyle=":"))
    assert (line.get_color(), line.get_linewidth(), line.get_linestyle()) == ("red", 3, ":")
    with pytest.raises(TypeError, match="colour= is neither a parameter"):
        plot(regression, colour="red")


def test_plot_follows_property_cycle_of_style_and_of_axes(regression, accuracy):
    with matplotlib.rc_context({"axes.prop_cycle": matplotlib.cycler(color=GRAYS)}):
        styled = regression.plot_auc("age", {"sex": [0, 1]})
        assert accuracy.plot_scores().collections[0].get_facecolor()[0, 0] == 0.1
    custom = pyplot.figure().add_subplot(prop_cycle=matplotlib.cycler(color=GRAYS))
    rf.plot_curves({"a": accuracy, "b": accuracy}, ax=custom)
    for ax in styled, custom:
        assert [line.get_color() for line in get_series(ax)] == GRAYS[:2]


def test_plot_twice_keeps_first_line_in_view(regression):
    ax = regression.plot_threshold("age", specificity=0.5)
    top = ax.get_ylim()[1]
    assert regression.plot_threshold("age", specificity=0.99, ax=ax).get_ylim()[1] >= top


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (lambda z: 10 + z, "linear"),
        (lambda z: np.exp(2 * z), "log"),
        (lambda z: np.exp(2 * z).round(), "symlog"),
        (lambda z: np.exp(2 * z) - 1, "linear"),
    ],
)
def test_plot_scores_scale_depends_on_skewness(transform, expected):
    scores = transform(np.random.default_rng(0).normal(size=200))
    ax = rf.accuracy(scores, np.arange(200) % 2).plot_scores()
    assert ax.get_yscale() == expected
    assert ax.get_ylim()[0] <= scores.min() <= scores.max() <= ax.get_ylim()[1]


def test_plot_roc_marks_counted_rates_of_cutoffs(accuracy):
    ax = accuracy.plot_roc(cutoff=[130, 150])
    expected = [HEART["thalach"].le(cutoff).groupby(HEART["D"]).mean() for cutoff in (130, 150)]
    assert_allclose(get_marked_points(ax), expected)
    assert [text.get_text() for text in ax.texts] == ["≤ 130", "≤ 150"]


def test_plot_roc_marks_youden_cutoff_of_each_row(regression):
    at = {"age": [45, 65], "sex": 1}
    table = regression.threshold(at, criterion="youden")
    expected = np.column_stack([1 - table["specificity"], table["sensitivity"]])
    assert_allclose(get_marked_points(regression.plot_roc(at, cutoff="youden")), expected)


def test_plot_curves_marks_cutoffs_by_name(accuracy, regression):
    results = {"pooled": accuracy, "adjusted": regression}
    expected = get_marked_points(accuracy.plot_roc(cutoff=140))
    assert_allclose(get_marked_points(rf.plot_curves(results, cutoff={"pooled": 140})), expected)
    with pytest.raises(ValueError, match="Pass at= with values of 'age', 'sex'"):
        rf.plot_curves(results, cutoff=140)
    assert len(get_marked_points(rf.plot_curves(results, {"age": 50, "sex": 0}, cutoff=140))) == 2
    with pytest.raises(ValueError, match="cutoff= has the key 'other'"):
        rf.plot_curves(results, cutoff={"other": 1})
