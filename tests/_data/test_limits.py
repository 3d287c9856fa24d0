import tracemalloc

import numpy as np
import pandas as pd
import pytest

from rocformula._data.grid import build_covariate_grid

from .helpers import (
    read_panel_arrays,
    read_panel_data,
    read_regression_arrays,
    read_regression_data,
)

N_ROWS = 200_000
OVERSIZED_INPUTS = {
    "text ID as a factor": (lambda d: read_regression_data("y ~ name", d), "too many for a factor"),
    "number ID as a factor": (
        lambda d: read_regression_data("y ~ C(id)", d),
        "too many for a factor",
    ),
    "ID in a small table": (
        lambda d: read_regression_data("y ~ name", d[:60]),
        "60 levels in 60 rows",
    ),
    "ID as a marker": (lambda d: read_panel_data("D ~ y + name", d), "too many for a factor"),
    "continuous category": (lambda d: read_panel_arrays(d.y, d.D), "swapped"),
    "continuous status": (lambda d: read_regression_arrays(d.D, None, d.y), "swapped"),
    "small continuous category": (lambda d: read_panel_data("y ~ id", d[:25]), "25 distinct"),
    "order search": (lambda d: read_panel_arrays(d.id % 20, d.y, order="search"), "at most 12"),
    "crossed factors": (
        lambda d: read_regression_data("y ~ C(id % 99):C(id % 98)", d),
        "limit is 1,000",
    ),
    "spline": (lambda d: read_regression_data("y ~ bs(id, df=50000)", d), "limit is 1,000"),
    "all interactions": (
        lambda d: read_regression_data("y ~ " + "*".join(f"I(id + {k})" for k in range(30)), d),
        "limit is 1,000",
    ),
    "transposed": (lambda d: read_panel_arrays([0, 1], np.ones((2, N_ROWS))), "limit is 1,000"),
    "grid": (
        lambda d: build_covariate_grid(dict.fromkeys("abc", range(10**4)), [*"abc"]),
        "100,000",
    ),
}


@pytest.fixture(scope="module")
def large_table():
    ids = np.arange(N_ROWS)
    y = np.random.default_rng(0).normal(size=N_ROWS)
    return pd.DataFrame({"y": y, "D": ids % 2, "id": ids, "name": [f"P{i}" for i in ids]})


@pytest.mark.parametrize(("call", "message"), OVERSIZED_INPUTS.values(), ids=OVERSIZED_INPUTS)
def test_input_over_size_limit_raises_before_allocating(large_table, call, message):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message):
            call(large_table)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * 8 * N_ROWS


def test_regression_more_slopes_than_rows_raises(eight_subjects):
    exog = np.random.default_rng(0).normal(size=(8, 7))
    with pytest.raises(ValueError, match="8 rows cannot determine 7 slopes"):
        read_regression_arrays(eight_subjects.y, exog, eight_subjects.D)
