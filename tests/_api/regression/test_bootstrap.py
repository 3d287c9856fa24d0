"""The bootstrap, for every model and derived quantity."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

AT = {"X": [0.5, 1.5]}


def fit_bootstrap(config, data, **options):
    fit_options = config.fit_options | {"cov_type": "bootstrap"} | options
    return replace(config, fit_options=fit_options).fit(data)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["pooled", "linear", "scale", "limits", "groups", "weights", "nonlinear", "binormal"]
)
def test_bootstrap_std_err_matches_analytic(configs, name, simulate_data, compute_tables):
    data = simulate_data(300)
    analytic, resampled = configs[name].fit(data), fit_bootstrap(configs[name], data, n_boot=40)
    assert (resampled.bse / analytic.bse).median() == pytest.approx(1, abs=0.25)
    expected, ratios = compute_tables(analytic), []
    for title, table in compute_tables(resampled).items():
        if title != "tests":
            assert_allclose(
                table["estimate"], expected[title]["estimate"], atol=1e-9, err_msg=title
            )
            ratios.append((table["std_err"] / expected[title]["std_err"]).median())
    assert 0.4 < min(ratios) <= max(ratios) < 2
    assert 0.8 < np.median(ratios) < 1.25


@pytest.mark.slow
def test_bootstrap_all_options_gives_finite_tables(configs, data, compute_tables):
    tables = compute_tables(fit_bootstrap(configs["all options"], data, n_boot=5))
    assert all(table.notna().all(axis=None) for table in tables.values())


@pytest.mark.slow
def test_bootstrap_matches_manual_resampling(simulate_data):
    data, rng = simulate_data(200), np.random.default_rng(0)
    fits = [
        rf.CQR.from_formula("T ~ X + X:D", rows).fit(curve="empirical")
        for rows in (
            data.groupby("D").sample(100, replace=True, random_state=rng) for _ in range(150)
        )
    ]
    results = rf.CQR.from_formula("T ~ X + X:D", data).fit(
        curve="empirical", cov_type="bootstrap", n_boot=400
    )
    assert_allclose(results.bse, np.std([fit.params for fit in fits], axis=0), rtol=0.2)
    manual = np.std([fit.auc(AT)["estimate"] for fit in fits], axis=0)
    assert_allclose(results.auc(AT)["std_err"], manual, rtol=0.2)


def compute_std_errs(config, data, n_boot, **options):
    results = fit_bootstrap(config, data, n_boot=n_boot, **options)
    return np.r_[results.bse, results.auc(AT)["std_err"]].tolist()


def test_bootstrap_seed_determines_result(configs, data):
    config = configs["linear"]
    assert (
        compute_std_errs(config, data, 20)
        == compute_std_errs(config, data, 20, rng=0)
        != compute_std_errs(config, data, 20, rng=1)
    )
    first, second = (
        compute_std_errs(config, data, 20, rng=np.random.default_rng(1)) for _ in range(2)
    )
    assert first == second


@pytest.fixture(scope="module")
def serial_bootstraps(configs, simulate_data):
    """Two bootstraps of several batches each, and their serial standard errors."""
    tasks = [(configs["linear"], simulate_data(), 520), (configs["nonlinear"], simulate_data(), 22)]
    return tasks, [compute_std_errs(*task) for task in tasks]


@pytest.mark.slow
def test_bootstrap_n_jobs_preserves_result(serial_bootstraps):
    tasks, expected = serial_bootstraps
    assert [compute_std_errs(*task, n_jobs=2) for task in tasks] == expected


@pytest.mark.slow
def test_bootstrap_dask_backend_preserves_result(serial_bootstraps):
    distributed = pytest.importorskip("distributed")
    tasks, expected = serial_bootstraps
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        distributed.LocalCluster(n_workers=2, protocol="tcp://", **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert [compute_std_errs(*task, n_jobs=2) for task in tasks] == expected


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale])
@pytest.mark.parametrize("cause", ["three cases", "single-control level"])
@pytest.mark.slow
def test_bootstrap_failed_resamples_are_counted(model, data, cause):
    if cause == "three cases":
        data, formula = data[(data["D"] == 0) | (data.index < 6)], "T ~ X + X:D"
    else:
        data, formula = data.assign(X=1 * (data.index == 0)), "T ~ X"
    with pytest.warns(RuntimeWarning, match="resamples"):
        results = model.from_formula(formula, data).fit(cov_type="bootstrap", n_boot=200)
    description = results.summary().tables[0]["value"]["Covariance"]
    n_failures = int(
        description.removeprefix("bootstrap (200 resamples, ").removesuffix(" failed)")
    )
    probability = 1 / 9 if cause == "three cases" else np.exp(-1)
    assert n_failures / 200 == pytest.approx(probability, abs=0.08)
    assert pd.notna(results.auc({"X": 1})).all(axis=None)
