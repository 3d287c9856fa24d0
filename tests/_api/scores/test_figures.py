import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from rocformula import accuracy

LEVELS = ["_<LOD & 5%", r"$\bad$", "=A1"]


@pytest.fixture
def result():
    grade = np.repeat(range(3), [20, 900, 10])
    score = np.random.default_rng(0).normal(size=len(grade)) + 2 * grade
    return accuracy(score, np.array(LEVELS)[grade], LEVELS)


def draw_plot(plot, **options):
    ax = Figure().add_subplot(**options)
    assert plot(ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), dpi=20)  # a label parsed as mathtext would raise here
    return ax


def test_plot_scores_draws_points_and_cutoffs(result):
    ax = draw_plot(result.plot_scores)
    assert [len(points.get_offsets()) for points in ax.collections] == [20, 600, 10]
    dashed = [line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "--"]
    assert dashed == result.cutoffs.tolist()


def test_plot_roc_line_areas_match_aucs(result):
    ax = draw_plot(result.plot_roc)
    areas = [np.diff(line.get_xdata()) @ np.asarray(line.get_ydata())[1:] for line in ax.lines[1:]]
    np.testing.assert_allclose(areas, result.aucs)
    assert len(ax.get_legend().get_texts()) == 3


def test_plot_surface_requires_three_classes(result):
    assert f"{result.hum:.3f}" in draw_plot(result.plot_surface, projection="3d").get_title()
    with pytest.raises(ValueError, match="three categories"):
        accuracy([1, 2, 3, 4], [0, 0, 1, 1]).plot_surface()


def test_summary_html_escapes_labels(result):
    assert "&lt;LOD &amp; 5%" in result.summary().as_html()


def test_plot_roc_labels_youden_cutoff_beyond_every_level():
    rating = pd.Series(pd.Categorical(list("ccbbaaab"), list("abc"), ordered=True))
    ax = Figure().add_subplot()
    accuracy(rating, [0] * 4 + [1] * 4).plot_roc(cutoff="youden", interval=None, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["no level is positive"]
