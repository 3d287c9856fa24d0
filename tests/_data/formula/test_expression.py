import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ..helpers import read_regression_data


def test_expression_nonlinear_formula_evaluates_mean(cohort):
    cohort["D"] = cohort.D.map({0: "well", 1: "ill"})
    formula = "y ~ a * np.exp(b * x) + c * Q('z')**2 * D"
    data = read_regression_data(formula, cohort, positive="ill", start=dict.fromkeys("abc", 0.01))
    expected = 2 * np.exp(0.01 * cohort.x) + 3 * cohort.z**2 * (cohort.D == "ill")
    assert_allclose(data.expression([2, 0.01, 3], data.sample.exog), expected)
    assert data.variables == ["x", "z"]
    assert data.expression([2, 0, 3], data.design.build_matrix({"x": 1, "z": 2}, 1)).tolist() == [
        14
    ]


@pytest.mark.parametrize(
    ("right_side", "parameters", "message"),
    [
        ("a * x", "ab", "'b', which the formula lacks"),
        ("a * x + b", "a", "no column 'b'.*start="),
        ("z * x", "z", "both a parameter and a column"),
        ("a * g", "a", "'g' has values that are not numbers"),
        ("a * x^2", "a", r"a \* x\*\*2"),
        ("a * center(x)", "a", "depends on the other rows"),
        ("a * x.foo", "a", "Cannot evaluate"),
    ],
)
def test_expression_invalid_formula_raises(cohort, right_side, parameters, message):
    with pytest.raises(ValueError, match=message):
        read_regression_data(f"y ~ {right_side}", cohort, start=dict.fromkeys(parameters, 1))


def test_select_summands_nested_terms_preserves_signs():
    frame = pd.DataFrame({"T": [1, 4, 2, 8, 3, 9], "X": [1, 2, 3, 5, 6, 8], "D": [0, 1] * 3})
    formula = "T ~ a * X - (b * X**2 - a * b * D) + np.sqrt(X)"
    data = read_regression_data(formula, frame, start={"a": 2, "b": 3})
    x, d = frame["X"], frame["D"]
    np.testing.assert_allclose(
        data.expression.select_summands("a")([2, 3], data.sample.exog), 2 * x + 6 * d
    )
    np.testing.assert_allclose(
        data.expression.select_summands("b")([2, 3], data.sample.exog), -3 * x**2 + 6 * d
    )
