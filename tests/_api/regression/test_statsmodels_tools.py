"""The statsmodels tools that take a fit give correct values or raise."""

import copy

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.graphics import regressionplots
from statsmodels.iolib.summary import summary_params

import rocformula as rf

MODELS = [rf.CQR, rf.LocationScale, rf.TransformationModel]
NEW_ROWS = pd.DataFrame({"x": [-1.0, 0.5], "D": [0, 1]}, index=["p", "q"])


@pytest.mark.parametrize("model", MODELS)
def test_use_t_false_gives_normal_inference(binary_data, model):
    model = model.from_formula("y ~ x", binary_data[85:115])
    results, t_results = model.fit(), model.fit()
    results.use_t = False
    assert "P>|z|" in str(results.summary())
    stripped = copy.deepcopy(results)
    stripped.remove_data()
    for candidate in (results, stripped, model.fit(use_t=False)):
        expected = 2 * stats.norm.sf(t_results.tvalues.abs())
        assert_allclose(candidate.pvalues, expected)
        assert_allclose(
            candidate.conf_int().T, stats.norm.interval(0.95, t_results.params, t_results.bse)
        )
        tests = candidate.t_test("x").pvalue, candidate.wald_test("x").pvalue
        assert_allclose([*tests, candidate.wald_test_terms().table.loc["x", "pvalue"]], expected[0])
        assert_allclose(
            [candidate.f_test("x").pvalue, candidate.t_test("x", use_t=True).pvalue],
            t_results.pvalues["x"],
        )
    assert "chi2" in str(results.wald_test_terms())
    with pytest.raises(TypeError, match="use_t="):
        results.use_t = "no"


@pytest.mark.parametrize("model", MODELS)
def test_summary_params_lists_coefficients(binary_data, model):
    results = model.from_formula("y ~ x * D", binary_data, scale="~ x").fit()
    rows = summary_params(results).data[1:]
    assert [row[0] for row in rows] == results.params.index.tolist()
    assert_allclose([float(row[1]) for row in rows], results.params, atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("plot", ["plot_partregress_grid", "plot_regress_exog", "plot_fit"])
def test_statsmodels_regression_plots_raise(binary_data, model, plot):
    results = model.from_formula("y ~ x * D", binary_data).fit()
    with pytest.raises(TypeError, match="plot_quantiles"):
        getattr(regressionplots, plot)(results, 0)


def test_get_prediction_mean_matches_ols(binary_data):
    actual = rf.LocationScale.from_formula("y ~ x * D", binary_data).fit().get_prediction(NEW_ROWS)
    ols = smf.ols("y ~ x * D", binary_data).fit(cov_type="HC2", use_t=True)
    expected = ols.get_prediction(NEW_ROWS).summary_frame(0.1).iloc[:, :4].set_axis(NEW_ROWS.index)
    assert_allclose(actual.predicted_mean, expected["mean"])
    pd.testing.assert_frame_equal(actual.summary_frame(0.1), expected, rtol=0.03)


def test_get_prediction_quantile_matches_t_test(binary_data, fit_cqr):
    results = fit_cqr("y ~ x * D", binary_data)
    actual, test = (
        results.get_prediction(NEW_ROWS[1:], quantile=0.8),
        results.t_test("0.5 * x + 0.5 * x:D + b1[0.8]"),
    )
    assert_allclose(actual.conf_int(alpha=0.1), test.conf_int(0.1))
    with pytest.raises(ValueError, match="no quantile 0.85"):
        results.get_prediction(NEW_ROWS, quantile=0.85)


def test_get_prediction_scale_model_matches_delta_method(binary_data, fit_cqr):
    results = fit_cqr("y ~ x", binary_data, scale="~ x")

    def compute_quantile(p):
        scale = np.exp(p["scale1[x]"] * (2 - binary_data["x"].mean()))
        return 2 * p["x"] + p["center1"] + scale * (p["b1[0.9]"] - p["center1"])

    steps = 1e-6 * np.eye(len(results.params))
    gradient = (
        np.array(
            [
                compute_quantile(results.params + h) - compute_quantile(results.params - h)
                for h in steps
            ]
        )
        / 2e-6
    )
    actual = results.get_prediction({"x": [2]}, status=1, quantile=0.9)
    assert_allclose(actual.predicted, compute_quantile(results.params))
    assert_allclose(actual.se**2, gradient @ results.cov_params() @ gradient, rtol=1e-6)


@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("baseline", ["separate", "shared"])
def test_get_prediction_transformation_model_covers_true_quantile(binary_data, direction, baseline):
    options = {"direction": direction, "baseline": baseline}
    results = rf.TransformationModel.from_formula("y ~ x", binary_data, **options).fit()
    actual, truth = (
        results.get_prediction(NEW_ROWS, quantile=0.8),
        NEW_ROWS.sum(axis=1) + stats.norm.ppf(0.8),
    )
    lower, upper = actual.conf_int(alpha=0.01).T
    assert_allclose(actual.predicted, results.predict(NEW_ROWS)[0.8])
    assert ((lower < truth) & (truth < upper) & (upper - lower < 1.2)).all()
