"""Read-only installations, joblib backends and processes without standard streams."""

import shutil
import sys
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_array_equal

import rocformula as rf
from rocformula._core import batches


@pytest.mark.slow
def test_fit_without_writable_cache_directory_succeeds(
    run_in_subprocess, binary_data, fit_cqr, tmp_path
):
    package_copy = tmp_path / "rocformula"
    shutil.copytree(
        Path(rf.__file__).parent, package_copy, ignore=shutil.ignore_patterns("__pycache__")
    )
    home = tmp_path / "home"
    for blocked_path in package_copy / "_core" / "solver" / "program" / "__pycache__", home:
        blocked_path.touch()
    binary_data.to_pickle(tmp_path / "study")
    script = """
import pandas as pd, rocformula as rf
print(rf.CQR.from_formula("y ~ x", pd.read_pickle("study")).fit().params["x"])
"""
    directories = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    actual = run_in_subprocess(script, PYTHONPATH=str(tmp_path), **directories)
    assert float(actual) == pytest.approx(fit_cqr("y ~ x", binary_data).params["x"])


def compute_resampled_estimates(binary_data, hcv, n_jobs):
    def halve_values(x):
        return x / 2

    model = rf.CQR.from_formula("y ~ halve_values(x)", binary_data)
    combination = rf.MarkerCombination.from_formula("Category ~ ALB + CHE", hcv, order="search")
    return [
        *model.fit(cov_type="bootstrap", n_boot=10, n_jobs=n_jobs).bse,
        *combination.fit("equal").validate(n_repeats=1, n_jobs=n_jobs).aucs,
    ]


@pytest.mark.parametrize("backend", ["multiprocessing", "sequential", "threading"])
def test_resampling_any_joblib_backend_gives_same_result(binary_data, hcv, backend):
    with joblib.parallel_config(backend=backend):
        actual = compute_resampled_estimates(binary_data, hcv, None)
    assert_array_equal(actual, compute_resampled_estimates(binary_data, hcv, None))


def test_resampling_without_stderr_skips_progress_bar(binary_data, hcv, monkeypatch):
    expected = compute_resampled_estimates(binary_data, hcv, None)
    monkeypatch.setattr(batches, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", None)
    assert_array_equal(compute_resampled_estimates(binary_data, hcv, None), expected)
