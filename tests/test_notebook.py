"""Every result shows as HTML in a notebook."""

import inspect
import pickle
from xml.etree import ElementTree

import pytest

import rocformula as rf

MARKUP_NAME = "<b>$x_1$ & co"


@pytest.fixture
def results():
    heart = rf.datasets.load_heart().eval("D = num > 0").rename(columns={"oldpeak": MARKUP_NAME})
    panel = rf.MarkerCombination.from_formula(f"D ~ Q({MARKUP_NAME!r}) + chol", heart).fit()
    return [
        rf.accuracy(heart[MARKUP_NAME], heart["D"]),
        rf.CQR.from_formula(f"Q({MARKUP_NAME!r}) ~ age * D", heart).fit(),
        panel,
    ]


def test_result_class_with_summary_has_repr_html():
    classes = filter(inspect.isclass, (getattr(rf, name) for name in rf.__all__))
    has_html = [
        hasattr(result_class, "_repr_html_")
        for result_class in classes
        if hasattr(result_class, "summary")
    ]
    assert len(has_html) >= 4
    assert all(has_html)


def test_repr_html_markup_in_name_is_escaped(results):
    for result in results:
        for _ in range(2):
            root = ElementTree.fromstring(result._repr_html_())
            assert MARKUP_NAME in "".join(root.itertext())
            assert root.find(".//b") is None
            assert "mathjax_ignore" in root.get("class")
            result.remove_data()


def test_repr_html_combination_runs_no_validation(results):
    panel = results[-1]
    state = pickle.dumps(panel)
    assert "not validated" in panel._repr_html_()
    assert pickle.dumps(panel) == state  # a validation would be cached in the saved state
    validation = panel.validate(n_repeats=1)
    assert pickle.dumps(panel) != state
    assert validation._repr_html_() == validation.summary().as_html()


def test_repr_html_too_few_subjects_returns_none():
    assert rf.accuracy([1, 2, 3], [0, 0, 1])._repr_html_() is None
