"""New fits, and fits saved in format 1, give the recorded numbers."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import rocformula as rf

from . import grid

RECORDED = json.loads(gzip.decompress(grid.RECORD_PATH.read_bytes()))
FORMAT_1 = zipfile.Path(Path(__file__).parents[1] / "data" / "format_1.zip")


def load_format_1(name):
    return rf.load(io.BytesIO((FORMAT_1 / f"{name}.pickle").read_bytes()))


@pytest.mark.parametrize(
    "get_results", [grid.fit_case, pytest.param(load_format_1, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", grid.NAMES)
def test_tables_match_recorded_numbers(name, get_results):
    actual = grid.get_numbers(name, get_results(name))
    for column, values in RECORDED[name].items():
        # Cut-offs are stored, and format 1 broke ties toward the lowest one.
        if get_results is load_format_1 and column.startswith(("cutoffs", "classification")):
            continue
        assert_allclose(actual[column], values, rtol=1e-5, atol=1e-8, err_msg=column)


@pytest.mark.parametrize("name", grid.NAMES)
def test_load_format_1_without_data_preserves_estimates(name):
    stripped, complete = load_format_1(f"{name}, no data"), load_format_1(name)
    if name in grid.REGRESSIONS:
        assert_allclose(stripped.cov_params(), complete.cov_params())
        assert_allclose(
            stripped.predict(grid.simulate_data()), complete.predict(grid.simulate_data())
        )
    else:
        assert (stripped.hum, stripped.youden) == (complete.hum, complete.youden)
    assert "nan" not in str(stripped.summary()).split()
