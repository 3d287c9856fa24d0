import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from patsy.state import Center

from rocformula._data.formula.factors import Factor
from rocformula._data.formula.namespace import DEFAULT_NAMESPACE
from rocformula._data.formula.transforms import (
    STATE_ATTRIBUTES,
    get_transform_class,
    get_transform_state,
    is_stateful_transform,
    set_transform_state,
)

X = np.linspace(1.0, 4.0, 30) ** 2
ENVIRONMENT = {"zscore": patsy.standardize}
CUBIC_SPLINE_KEYS = ["_name", "_cyclic", "_all_knots", "_constraints"]
# These keys are in users' saved files and must never change.
SAVED_KEYS = {
    "center(x)": [["_sum", "_count"]],
    "standardize(x)": [["mean", "spread"]],
    "scale(x, ddof=1)": [["mean", "spread"]],
    "zscore(x)": [["current_n", "current_mean", "current_M2"]],
    "bs(x, df=4)": [["_degree", "_all_knots"]],
    "cr(x, df=3, constraints='center')": [CUBIC_SPLINE_KEYS],
    "cc(x, df=3)": [CUBIC_SPLINE_KEYS],
    "te(cr(x, df=3), x, constraints='center')": [["_constraints"], CUBIC_SPLINE_KEYS],
}
parametrize_transforms = pytest.mark.parametrize(
    "transform_class", STATE_ATTRIBUTES, ids=lambda cls: f"{cls.__module__}.{cls.__name__}"
)


class Shift:
    def memorize_chunk(self, x):
        self.minimum = float(np.min(x))

    def memorize_finish(self):
        pass

    def transform(self, x):
        return x - self.minimum


def fit_factor(code, environment=ENVIRONMENT):
    factor, values, _ = Factor.parse(code, pd.DataFrame({"x": X}), environment).fit({"x": X})
    return factor, values


def fit_transform(transform_class):
    transform = transform_class()
    is_spline = "_all_knots" in STATE_ATTRIBUTES[transform_class]
    transform.memorize_chunk(X, **({"df": 4} if is_spline else {}))
    transform.memorize_finish()
    return transform


def test_state_attributes_default_transforms_are_listed():
    functions = filter(is_stateful_transform, DEFAULT_NAMESPACE.values())
    classes = set(map(get_transform_class, [*functions, patsy.standardize]))
    assert classes == STATE_ATTRIBUTES.keys()


@parametrize_transforms
def test_state_attributes_installed_patsy_matches_table(transform_class):
    expected = set(STATE_ATTRIBUTES[transform_class].values())
    assert vars(fit_transform(transform_class)).keys() == expected
    assert vars(transform_class()).keys() - {"_tmp"} == expected


@pytest.mark.parametrize(("code", "expected"), SAVED_KEYS.items(), ids=SAVED_KEYS)
def test_factor_fit_known_transform_uses_saved_keys(code, expected):
    factor, _ = fit_factor(code)
    assert [list(state) for state in factor.transform_states] == expected


@pytest.mark.parametrize("code", SAVED_KEYS)
def test_factor_restored_state_matches_patsy(code):
    factor, _ = fit_factor(code)
    restored = replace(factor, transform_states=pickle.loads(pickle.dumps(factor.transform_states)))
    expected = patsy.dmatrix(f"0 + {code}", {"x": X}, patsy.EvalEnvironment([ENVIRONMENT]))
    actual = restored.evaluate({"x": X[5:10]})
    assert_allclose(actual.reshape(5, -1), expected[5:10], rtol=1e-12, atol=1e-12)


@parametrize_transforms
def test_set_transform_state_missing_key_raises(transform_class):
    state = get_transform_state(fit_transform(transform_class))
    for missing_key in state:
        incomplete = {key: value for key, value in state.items() if key != missing_key}
        with pytest.raises(ValueError, match=f"invalid keys .missing: '{missing_key}'"):
            set_transform_state(transform_class(), incomplete)


@parametrize_transforms
def test_set_transform_state_unknown_key_raises(transform_class):
    state = get_transform_state(fit_transform(transform_class))
    with pytest.raises(ValueError, match="invalid keys .unknown: 'offset'"):
        set_transform_state(transform_class(), state | {"offset": 1})


def test_factor_renamed_saved_key_raises():
    factor, _ = fit_factor("standardize(x)")
    restored = replace(factor, transform_states=({"mean": 0.0, "scale": 2.0},))
    with pytest.raises(ValueError, match="Standardize.*unknown: 'scale'; missing: 'spread'"):
        restored.evaluate({"x": X})


def test_factor_fit_unknown_attribute_raises(monkeypatch):
    monkeypatch.setattr(Center, "memorize_finish", lambda self: setattr(self, "_mean", 0.0))
    with pytest.raises(RuntimeError, match="Center.*unknown: '_mean'.*patsy"):
        fit_factor("center(x)")


def test_factor_fit_missing_attribute_raises(monkeypatch):
    monkeypatch.setattr(Center, "memorize_finish", lambda self: delattr(self, "_count"))
    with pytest.raises(RuntimeError, match="Center.*missing: '_count'.*patsy"):
        fit_factor("center(x)")


def test_set_transform_state_renamed_attribute_raises(monkeypatch):
    state = get_transform_state(fit_transform(Center))
    monkeypatch.setattr(Center, "__init__", lambda self: vars(self).update(_total=None, _count=0))
    with pytest.raises(RuntimeError, match="unknown: '_total'; missing: '_sum'"):
        set_transform_state(Center(), state)


def test_factor_fit_user_transform_saves_all_attributes():
    factor, values = fit_factor("shift(x)", {"shift": patsy.stateful_transform(Shift)})
    assert factor.transform_states == ({"minimum": 1.0},)
    assert_array_equal(replace(factor).evaluate({"x": X[5:]}), values[5:])
