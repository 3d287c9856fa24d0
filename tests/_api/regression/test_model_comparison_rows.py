"""`compare_models` matches rows in any order, and accepts rare factor levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rocformula as rf


@pytest.fixture
def data():
    heart = rf.datasets.load_heart().eval("D = num > 0")[:150]
    site = np.where(heart.index % 3, "north", "south")
    return heart.assign(id=heart.index // 2, site=np.where(heart.index == 7, "island", site))


def fit_model(formula, data, model=rf.LocationScale, **options):
    return model.from_formula(formula, data, **options).fit(curve="empirical")


@pytest.mark.parametrize("options", [{}, {"groups": "id"}, {"weights": "age"}], ids=str)
@pytest.mark.parametrize("resets_index", [False, True])
def test_compare_models_ignores_row_order(data, options, resets_index):
    reordered = data[::-1].reset_index(drop=True) if resets_index else data[::-1]
    first = fit_model("chol ~ age", data, **options)
    actual, expected = (
        rf.compare_models({"a": first, "b": fit_model("np.log(chol) ~ age", rows, **options)})
        for rows in (reordered, data)
    )
    assert_allclose(actual[["crps", "std_err"]], expected[["crps", "std_err"]], atol=1e-9)


@pytest.mark.parametrize(("options", "count"), [({}, "1 row"), ({"groups": "id"}, "2 rows")])
@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
def test_compare_models_singleton_level_is_not_scored(data, model, options, count):
    def compare(rows):
        formulas = {"site": "chol ~ age + site", "age": "chol ~ age"}
        fits = {name: fit_model(text, rows, model, **options) for name, text in formulas.items()}
        return rf.compare_models(fits)

    table = compare(data)
    assert f"not scored: {count}" in table.attrs["note"]
    assert_allclose(table["crps"], compare(data.drop(index=7))["crps"], rtol=0.05)
