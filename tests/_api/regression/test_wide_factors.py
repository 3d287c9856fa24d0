"""Factors of many levels: the sparse paths against the dense ones, and against statsmodels."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse

import rocformula as rf
from rocformula._core import sparse as sparse_designs
from rocformula._data.formula import design

FORMULA = "T ~ X * D + C(site)"
AT = {"X": [0.0, 1.0], "site": [3]}


def simulate_sites(n_rows, n_sites, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.permutation(n_rows) % n_sites
    status = 1 * (rng.random(n_rows) < 0.4)
    x = rng.normal(size=n_rows)
    marker = x + status * (1 + x / 2) + rng.normal(size=n_sites)[site] + rng.standard_t(4, n_rows)
    columns = {"T": marker, "X": x, "D": status, "site": site}
    return pd.DataFrame(columns).assign(id=np.arange(n_rows) // 3, w=rng.uniform(0.5, 2, n_rows))


@pytest.fixture
def store_sparse(monkeypatch):
    """A function after which small designs are stored as very large ones are."""

    def store_sparse():
        monkeypatch.setattr(design, "MAX_NARROW_LEVELS", 20)
        monkeypatch.setattr(design, "MAX_DENSE_CELLS", 5000)
        monkeypatch.setattr(
            "rocformula._core.models.location_scale.sparse_sandwich._MAX_DENSE_CELLS", 0
        )

    return store_sparse


@pytest.mark.parametrize(
    ("model", "keywords"),
    [
        (rf.CQR, {}),
        (rf.CQR, {"groups": "id", "weights": "w"}),
        (rf.CQR, {"groups": "site"}),
        (rf.CQR, {"strata": "stratum"}),
        (rf.CQR, {"limits": (-2, None)}),
        (rf.LocationScale, {"weights": "w"}),
    ],
)
def test_sparse_design_matches_dense_design(store_sparse, monkeypatch, model, keywords):
    data = simulate_sites(1500, 42).eval("stratum = id % 3")

    def compute_numbers():
        results = model.from_formula(FORMULA, data, **keywords).fit(curve="empirical")
        tables = [results.auc(AT), results.roc(AT, fpr=0.2), results.adjusted_auc()]
        numbers = [results.params, results.bse, results.predict(data)]
        numbers += [table[["estimate", "std_err"]] for table in tables]
        numbers.append(results.get_prediction().summary_frame())
        numbers.append(results.tests().loc["accuracy"])
        return results.model.exog, np.concatenate([np.ravel(values) for values in numbers])

    with monkeypatch.context() as context:
        context.setattr(sparse_designs, "_MIN_SPARSE_COLUMNS", np.inf)
        dense_exog, expected = compute_numbers()
    store_sparse()
    sparse_exog, actual = compute_numbers()
    assert_allclose(sparse_exog.toarray(), dense_exog)
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def test_least_squares_with_wide_factor_matches_statsmodels():
    data = simulate_sites(1500, 210)
    actual = rf.LocationScale.from_formula(FORMULA, data).fit(method="ls")
    expected = smf.ols(FORMULA, data).fit(cov_type="HC2")
    names = actual.params.index[:-2]
    assert_allclose(actual.params[names], expected.params[names], atol=1e-10)
    assert_allclose(actual.bse[["X", "X:D"]], expected.bse[["X", "X:D"]], rtol=0.05)


def test_sparse_fit_summarizes_resamples_and_saves(store_sparse):
    store_sparse()
    model = rf.CQR.from_formula(FORMULA, simulate_sites(1200, 42))
    results = model.fit(cov_type="bootstrap", n_boot=5)
    loaded = pickle.loads(pickle.dumps(results))
    assert sparse.issparse(loaded.model.exog)
    assert str(loaded.summary()) == str(results.summary())


def test_sparse_design_with_site_level_covariate_names_it(store_sparse):
    store_sparse()
    data = simulate_sites(1200, 42).eval("beds = 100 + site ** 2")
    with pytest.raises(ValueError, match="'beds' is a linear combination of 'C.site."):
        rf.CQR.from_formula("T ~ C(site) + beds + X", data)


def test_sparse_design_with_dense_only_feature_raises(store_sparse):
    store_sparse()
    data = simulate_sites(1200, 42)
    with pytest.raises(ValueError, match="scale= does not support a design of 1,200 rows"):
        rf.CQR.from_formula(FORMULA, data, scale="~ X")
    with pytest.raises(ValueError, match="TransformationModel does not support"):
        rf.TransformationModel.from_formula(FORMULA, data).fit()


def test_wide_factor_outside_the_mean_raises():
    with pytest.raises(ValueError, match="210 levels, too many for a factor here"):
        rf.accuracy("T", "D", data=simulate_sites(1500, 210), adjust="~ C(site)")


@pytest.mark.slow
def test_two_thousand_sites_fit_in_under_a_gigabyte():
    data = simulate_sites(100_000, 2000)
    tracemalloc.start()
    try:
        results = rf.CQR.from_formula(FORMULA, data).fit()
        std_errs = results.bse
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 600e6
    assert std_errs.notna().all()
    assert (np.abs(results.params[["X", "X:D"]] - [1, 0.5]) < 3 * std_errs[["X", "X:D"]]).all()
