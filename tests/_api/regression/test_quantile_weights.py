import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import optimize, stats

import rocformula as rf

FORMULA = "T ~ X + X:D"


def draw_lognormal(rng, n):
    return rng.lognormal(size=n)


@pytest.fixture(scope="module")
def skewed_data(simulate_data):
    return simulate_data(400, errors=draw_lognormal)


def fit_optimal(data, formula=FORMULA, **keywords):
    return rf.CQR.from_formula(formula, data, **keywords).fit(quantile_weights="optimal")


def test_single_positive_weight_equals_that_quantile_alone(data):
    weighted = rf.CQR.from_formula(FORMULA, data, quantiles=3).fit(quantile_weights=[0, 0, 2])
    expected = rf.CQR.from_formula(FORMULA, data, quantiles=[0.75]).fit(cov_type="robust")
    assert_allclose(weighted.params[:2], expected.params[:2])
    assert weighted.objective == pytest.approx(2 * expected.objective)
    assert_allclose(weighted.bse[:2], expected.bse[:2], rtol=0.25)


def test_constant_weights_equal_default(data):
    model = rf.CQR.from_formula(FORMULA, data)
    actual = model.fit(quantile_weights=[3] * 9).cov_params()
    assert_allclose(actual, model.fit().cov_params(), atol=1e-12)
    assert (model.fit().quantile_weights == 1).all(axis=None)


@pytest.mark.parametrize("distribution", [stats.norm(), stats.lognorm(1), stats.t(3)])
def test_optimal_weights_reach_theoretical_variance(simulate_data, distribution):
    data = simulate_data(20_000, errors=lambda rng, n: distribution.rvs(n, random_state=rng))
    results = fit_optimal(data, "T ~ X * D")
    levels = results.model.quantiles
    densities = distribution.pdf(distribution.ppf(levels))
    covariance = np.minimum.outer(levels, levels) - np.outer(levels, levels)

    def compute_variance(weights):
        return weights @ covariance @ weights / (weights @ densities) ** 2

    expected = optimize.minimize(compute_variance, np.ones(9), bounds=[(0, None)] * 9).fun
    assert compute_variance(results.quantile_weights.loc[0].to_numpy()) < 1.03 * expected
    assert results.bse["X"] == pytest.approx(np.sqrt(expected * 3 / 10_000), rel=0.12)


def test_optimal_weights_are_inverse_to_class_scale(simulate_data):
    data = simulate_data(4000, errors=lambda rng, n: rng.normal(size=n) * np.tile([1, 4], n // 2))
    controls, cases = fit_optimal(data).quantile_weights.sum(axis=1)
    assert controls / cases == pytest.approx(4, rel=0.15)


def test_optimal_fit_ignores_units_sign_and_row_order(skewed_data):
    expected = fit_optimal(skewed_data)
    actual = fit_optimal(skewed_data.eval("T = 7 - 1e6 * T")[::-1], direction="lower")
    assert_allclose(actual.params[:2], -1e6 * expected.params[:2])
    assert_allclose(actual.bse[:2], 1e6 * expected.bse[:2], rtol=1e-5)


def test_reported_weights_reproduce_optimal_fit(skewed_data):
    optimal = fit_optimal(skewed_data)
    given = optimal.model.fit(quantile_weights=optimal.quantile_weights)
    assert_series_equal(given.params, optimal.params)
    assert "Quantile weights:  optimal" in str(optimal.summary())


@pytest.mark.parametrize(
    "keywords",
    [
        {"groups": "id"},
        {"weights": "w"},
        {"freq_weights": "w"},
        {"scale": "~ X"},
        {"limits": (1.5, None)},
        {"formula": "T ~ a * X + b * X * D", "start": {"a": 1, "b": 1}},
    ],
)
def test_optimal_weights_with_option_lower_std_errs(skewed_data, keywords):
    model = rf.CQR.from_formula(**{"formula": FORMULA} | keywords, data=skewed_data)
    optimal = model.fit(quantile_weights="optimal")
    assert (np.abs(optimal.params[:2] - [1, 0.5]) < 3.5 * optimal.bse[:2]).all()
    assert optimal.bse.iloc[1] < model.fit().bse.iloc[1]


def test_bootstrap_uses_quantile_weights(skewed_data):
    model = rf.CQR.from_formula(FORMULA, skewed_data)
    actual = model.fit(quantile_weights="optimal", cov_type="bootstrap", n_boot=100).bse[:2]
    assert_allclose(actual, fit_optimal(skewed_data).bse[:2], rtol=0.35)


def test_saved_fit_keeps_quantile_weights(skewed_data):
    model = rf.CQR.from_formula(FORMULA, skewed_data)
    results = model.fit(quantile_weights="optimal", curve="empirical")
    loaded = pickle.loads(pickle.dumps(results))
    assert_frame_equal(loaded.auc({"X": [0.2]}), results.auc({"X": [0.2]}))
    loaded.remove_data()
    assert_frame_equal(loaded.quantile_weights, results.quantile_weights)


@pytest.mark.parametrize(
    "weights",
    ["best", None, 1, [1, 2], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [1, 1e-9, 1], [[1] * 3] * 3],
)
def test_invalid_quantile_weights_raise(data, weights):
    with pytest.raises(ValueError, match="quantile_weights="):
        rf.CQR.from_formula(FORMULA, data, quantiles=3).fit(quantile_weights=weights)
