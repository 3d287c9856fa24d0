"""Standard errors of slopes under a rounded marker, and under fixed effects for the clusters."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import rocformula as rf


def simulate_marker(compute_marker, n_per_class, seed=0):
    rng = np.random.default_rng(seed)
    status = np.repeat([0, 1], n_per_class)
    x, z, errors = rng.normal(size=(3, 2 * n_per_class))
    marker = compute_marker(x, status, errors)
    return pd.DataFrame({"y": marker, "x": x, "z": z, "D": status, "id": np.arange(len(x)) % 20})


@pytest.fixture(scope="module")
def rounded_data():
    return simulate_marker(lambda x, status, e: (0.2 * x + status + 0.7 * e).round(), 1000)


@pytest.mark.parametrize("options", [{}, {"cov_type": "bootstrap", "n_boot": 10}])
def test_interval_of_slope_at_tie_contains_truth(rounded_data, options):
    results = rf.CQR.from_formula("y ~ x", rounded_data).fit(curve="empirical", **options)
    lower, upper = results.conf_int().loc["x"]
    assert results.params["x"] == 0
    assert lower < 0.2 < upper < 0.5
    assert results.t_test("x = 0.2").pvalue > 0.05
    assert "rounding attracts" in str(results.summary())


def test_binary_covariate_with_integer_marker_has_nominal_coverage():
    is_covered = []
    for seed in range(20):
        data = simulate_marker(lambda x, status, e: (1.4 * (x > 0) + 3 * e).round(), 1000, seed)
        results = rf.CQR(data["y"], 1.0 * (data[["x"]] > 0), data["D"]).fit()
        lower, upper = results.conf_int().loc["x"]
        is_covered.append(lower < 1.4 < upper)
    assert sum(is_covered) >= 18


def test_rounding_bias_ignores_units_sign_and_row_order(rounded_data):
    expected = rf.CQR.from_formula("y ~ x + z", rounded_data).fit().bse[:2]
    transformed = rounded_data.eval("y = 3 - y / 10").eval("z = 5 + z").sample(frac=1)
    actual = rf.CQR.from_formula("y ~ x + z", transformed).fit().bse[:2]
    assert_allclose(10 * actual, expected, rtol=1e-6)


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale, rf.TransformationModel])
@pytest.mark.parametrize("term", ["C(id)", "C(id, Sum)", "C(np.minimum(id, 18))"])
def test_cluster_fixed_effects_do_not_inflate_slope_error(model, term):
    data = simulate_marker(lambda x, status, e: x + status + e, 200)
    clustered = model.from_formula(f"y ~ x + {term}", data, groups="id").fit()
    expected = model.from_formula("y ~ x", data, groups="id").fit().bse["x"]
    assert clustered.bse["x"] == pytest.approx(expected, rel=0.35)
    assert 14 <= clustered.df_resid_inference <= 19
    assert np.isnan(clustered.bse.iloc[0])  # one cluster gives its own effect no variance


def test_cluster_fixed_effects_match_statsmodels():
    data = simulate_marker(lambda x, status, e: x + status + e, 200)
    actual = rf.LocationScale.from_formula("y ~ x + C(id)", data, groups="id").fit().bse["x"]
    expected = smf.ols("y ~ x + D + C(id)", data).fit(
        cov_type="cluster", cov_kwds={"groups": data["id"]}
    )
    assert actual == pytest.approx(expected.bse["x"], rel=0.03)


def test_factor_crossed_with_clusters_does_not_inflate_slope_error():
    data = simulate_marker(lambda x, status, e: x + status + e, 200)
    data["visit"] = data.index // 20
    data["visit"] %= 10
    formula = "y ~ x + C(visit) + C(visit):z"
    actual = rf.LocationScale.from_formula(formula, data, groups="id").fit().bse["x"]
    assert actual == pytest.approx(1 / np.sqrt(400), rel=0.4)


@pytest.mark.slow
def test_fit_with_jit_disabled_matches_compiled_fit(run_in_subprocess):
    script = """
import rocformula as rf
heart = rf.datasets.load_heart().eval("D = num > 0")
print(rf.CQR.from_formula("thalach ~ age * D", heart).fit().params["age:D"])
"""
    actual = run_in_subprocess(script, "-W", "error::RuntimeWarning", NUMBA_DISABLE_JIT="1")
    heart = rf.datasets.load_heart().eval("D = num > 0")
    assert float(actual) == rf.CQR.from_formula("thalach ~ age * D", heart).fit().params["age:D"]
