"""A table of estimates keeps the index of a DataFrame in ``at=``."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import rocformula as rf

CALLS = {
    "auc": lambda res, at: res.auc(at),
    "roc": lambda res, at: res.roc(at, fpr=[0.1, 0.2]),
    "specificity": lambda res, at: res.specificity(at, sensitivity=0.8),
    "threshold": lambda res, at: res.threshold(at, specificity=[0.8, 0.9]),
    "evaluate": lambda res, at: res.evaluate(140, at, prevalence=0.1),
    "coordinates": lambda res, at: res.get_coordinates(at),
    "contrast": lambda res, at: res.contrast(at, versus=at[::-1]),
    "compare": lambda res, at: res.compare(res, at),
}
INDEXES = {
    "text": pd.Index(["p3", "p1"], name="patient"),
    "repeated": pd.Index([7, 7]),
    "range": pd.RangeIndex(5, 7),
    "multi": pd.MultiIndex.from_tuples([("a", 1), ("b", 0)]),
}


@pytest.fixture(scope="module")
def results():
    heart = rf.datasets.load_heart().eval("D = num > 0")
    model = rf.LocationScale.from_formula("thalach ~ age * D", heart, direction="lower")
    return model.fit(curve="empirical")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_table_keeps_index_of_at(results, call):
    at = pd.DataFrame({"age": [60, 45]})
    expected = call(results, at)
    assert expected.index.equals(pd.RangeIndex(len(expected)))
    for index in INDEXES.values():
        labels = index[(expected["age"] == 45).to_numpy(dtype=int)]
        assert_frame_equal(call(results, at.set_axis(index)), expected.set_axis(labels))


def test_other_methods_accept_repeated_labels(results):
    at = pd.DataFrame({"age": [60, 45]})
    labeled = at.set_axis(["p", "p"])
    assert str(results.summary(at=labeled)) == str(results.summary(at=at))
    assert len(rf.compare({"a": results, "b": results}, at=labeled).pairs) == 2
    assert len(results.curves(labeled, fpr=0.1)) == 4
    assert len(results.plot_roc(labeled).get_legend_handles_labels()[0]) == 2
    assert len(rf.plot_curves({"a": results}, labeled).get_legend_handles_labels()[0]) == 2
