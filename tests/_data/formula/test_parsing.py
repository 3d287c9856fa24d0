import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from patsy import ModelDesc

from rocformula._data.formula.parsing import parse_linear_constraint, parse_terms

from ..helpers import read_panel_data, read_regression_data


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("y ~ x + x**2", "I(x**2)"),
        ("y ~ I(x^2)", "I(x**2)"),
        ("y ~ x^2", "I(x**2)"),
        ("y ~ I(x - x.mean())", "center(x)"),
        ("y ~ I(x > x.median())", "depends on the other rows"),
        ("y ~ pd.qcut(x, 3)", "depends on the other rows"),
        ("y.rank() ~ x", "depends on the other rows"),
        ("y ~ C(C)", "Q('C')"),
        ("log(y) ~ x", "np.log()"),
        ("y ~ factor(g)", "C(x)"),
        ("y ~ x / 10", "I(age / 10)"),
        ("y ~ .", "List the columns"),
        ("x + z", "marker on the left"),
        ("y + z ~ x", "I(y + z)"),
        ("y ~ x ~ z", "only one '~'"),
        ("D ~ y + x", "The marker goes there"),
        ("y ~ x + y", "also among the covariates"),
        ("C(g) ~ x", "one column of numbers"),
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ type", "no column 'type'"),
        ("y ~ MCP.1", "Q('MCP.1')"),
        ("IL-6 ~ x", "Q('IL-6')"),
        ("y ~ blood pressure", "Q('blood pressure')"),
        ("y ~ class", "Q('class')"),
        ("y ~ x/z", "Q('x/z')"),
        ("y ~ \N{MICRO SIGN}g", "Q('\N{MICRO SIGN}g')"),
        ("y ~ np.log(g)", "Cannot evaluate np.log(g)"),
        ("y ~ C(g, Treatment('zz'))", "Cannot code the levels"),
        ("y ~ C(g, 'b')", "Cannot code the levels"),
        ("y ~ I(x * 1e200):I(z * 1e200)", "overflows"),
    ],
)
def test_formula_common_mistake_raises_with_hint(cohort, formula, hint):
    for name in ("C", "MCP.1", "IL-6", "blood pressure", "class", "x/z", "\N{MICRO SIGN}g"):
        cohort[name] = cohort.site
    with pytest.raises(ValueError, match=re.escape(hint)):
        read_regression_data(formula, cohort)


def test_formula_column_named_like_function_resolves_both(cohort):
    data = read_regression_data("y ~ C + C(g) + I(x * scale)", cohort.assign(C=cohort.z, scale=2))
    assert_array_equal(data.sample.exog[:, 2:], np.column_stack([cohort.z, 2 * cohort.x]))


@pytest.mark.parametrize("term", ["age", "I(x * age)", "table.x"])
def test_formula_array_from_caller_namespace_raises(cohort, term):
    with pytest.raises(ValueError, match="must be a column"):
        read_regression_data(
            f"y ~ {term}", cohort, eval_env={"age": cohort.z.to_numpy(), "table": cohort}
        )


def test_formula_caller_constant_is_copied(cohort):
    shift = [50.0]
    design = read_regression_data("y ~ I(x - shift[0])", cohort).design
    shift[0] = 0
    assert design.build_matrix({"x": [60]}).tolist() == [[10]]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("grade ~ 1", "no marker"),
        ("grade ~ x + grade", "also among the markers"),
        ("I(grade > 0) ~ x", "make a new column"),
    ],
)
def test_panel_formula_invalid_sides_raises(cohort, formula, message):
    with pytest.raises(ValueError, match=message):
        read_panel_data(formula, cohort)


def test_linear_constraint_parameter_names_give_matrix():
    names = ["X", "X:D", "b0[0.1]"]
    matrix, constants = parse_linear_constraint(names, "X:D = 0, 2 * b0[0.1] = X + 1")
    assert (matrix.tolist(), constants.tolist()) == ([[0, 1, 0], [-1, 0, 2]], [0, 1])
    with pytest.raises(ValueError, match="The parameters are 'X'"):
        parse_linear_constraint(names, "Z = 0")


@pytest.mark.parametrize("text", ["a + (b + c)**2 - b:c - 1", "0 + a / (b + c) * d", "a - a + +b"])
def test_parse_terms_matches_patsy(text):
    terms = ModelDesc.from_formula(text).rhs_termlist
    assert parse_terms(text) == tuple(tuple(f.code for f in t.factors) for t in terms if t.factors)
