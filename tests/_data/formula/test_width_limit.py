"""The limit on design columns is checked before the matrix is allocated."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

from ..helpers import read_regression_data

SIZE = 300


@pytest.mark.parametrize(
    "terms",
    [
        "te(cr(x, df=300), cr(z, df=300))",
        "te(cr(x, SIZE), cc(z, df=SIZE + 1), constraints='center')",
        "center(te(bs(x, df=40), bs(z, df=40), cr(x, df=40)))",
        "cr(x, df=900):cr(z, df=900)",
        "cr(x, df=900) + cr(z, df=900)",
        "bs(x, knots=np.linspace(-1, 1, 5000))",
        "bs(x, df=10**5)",
    ],
)
def test_design_over_column_limit_raises_before_allocating(terms):
    x, z, y = np.random.default_rng(0).normal(size=(3, 1000))
    data = pd.DataFrame({"x": x, "z": z, "y": y, "D": np.arange(1000) % 2})
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="the limit is 1,000"):
            read_regression_data(f"y ~ {terms}", data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3e6


def test_design_small_tensor_product_is_built(binary_data):
    binary_data["z"] = np.cos(np.arange(200))
    data = read_regression_data(
        "y ~ te(cr(x, df=3), cr(z, df=3), constraints='center')", binary_data
    )
    assert data.sample.exog.shape == (200, 8)


def test_formula_at_column_limit_matches_arrays():
    names = [f"m{j}" for j in range(1000)]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 1000)), columns=names)
    grade = pd.Series(np.arange(30) % 3, name="grade")
    model = rf.MarkerCombination.from_formula(f"grade ~ {' + '.join(names)}", data.join(grade))
    expected = rf.MarkerCombination(grade, data).fit("equal").params
    pd.testing.assert_series_equal(model.fit("equal").params, expected)
