"""Every public attribute, inherited ones too, is correct or absent."""

import inspect

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col
from statsmodels.regression.quantile_regression import QuantReg

import rocformula as rf

LEVELS = np.arange(1, 10) / 10
PARAM_NAMES = ["X", "X:D", *(f"b{d}[{level}]" for d in (0, 1) for level in LEVELS)]
MODEL_ATTRIBUTES = {
    "data",
    "df_model",
    "df_resid",
    "endog",
    "endog_names",
    "exog",
    "exog_names",
    "fit",
}
MODEL_ATTRIBUTES |= {"formula", "from_formula", "status"}
RESULT_ATTRIBUTES = {
    "bse",
    "cov_type",
    "df_model",
    "df_resid",
    "df_resid_inference",
    "fittedvalues",
    "model",
}
RESULT_ATTRIBUTES |= {
    "nobs",
    "normalized_cov_params",
    "objective",
    "params",
    "pvalues",
    "resid",
    "tvalues",
}
RESULT_ATTRIBUTES |= {"curve", "curve_description", "quantile_weights", "scale", "use_t"}
RESULT_METHODS = {
    "adjusted_auc",
    "adjusted_roc",
    "auc",
    "compare",
    "conf_int",
    "contrast",
    "cov_params",
}
RESULT_METHODS |= {
    "curves",
    "diagnostics",
    "evaluate",
    "f_test",
    "load",
    "placement_values",
    "plot_auc",
}
RESULT_METHODS |= {"plot_diagnostics", "plot_quantiles", "plot_roc", "plot_threshold", "pooled_auc"}
RESULT_METHODS |= {
    "pooled_roc",
    "predict",
    "relative_efficiency",
    "remove_data",
    "roc",
    "save",
    "tests",
}
RESULT_METHODS |= {"get_coordinates", "get_margeff", "summary2"}
RESULT_METHODS |= {"get_average_precision", "get_precision_recall", "plot_precision_recall"}
RESULT_METHODS |= {
    "get_prediction",
    "adjusted_hum",
    "hum",
    "pa",
    "pair",
    "plot_hum",
    "plot_surface",
    "pm",
}
RESULT_METHODS |= {"specificity", "summary", "t_test", "threshold", "wald_test", "wald_test_terms"}


def get_public_names(instance):
    return {name for name in dir(instance) if not name.startswith("_")}


def test_public_attributes_match_expected_set(config, data):
    results = config.fit(data)
    assert get_public_names(results.model) - {"quantiles"} == MODEL_ATTRIBUTES
    likelihood = {"aic", "bic", "llf"} if config.model is rf.TransformationModel else set()
    assert get_public_names(results) == RESULT_ATTRIBUTES | RESULT_METHODS | likelihood
    for name in RESULT_ATTRIBUTES - {"quantile_weights"}:
        assert np.all(pd.notna(getattr(results, name))), name
    for name in RESULT_METHODS:
        method = getattr(results, name)
        assert method.__module__.startswith("rocformula"), name
        assert inspect.getdoc(method), name


def test_inapplicable_inherited_attributes_are_absent(results):
    for name in get_public_names(QuantReg) - MODEL_ATTRIBUTES:
        assert not hasattr(results.model, name), name
    for name in get_public_names(LikelihoodModelResults) - RESULT_ATTRIBUTES - RESULT_METHODS | {
        "aic",
        "rsquared",
        "ssr",
    }:
        assert not hasattr(results, name), name


def test_model_attributes_describe_data(results, data):
    model = results.model
    assert isinstance(model, QuantReg)
    assert (model.formula, model.endog_names, model.exog_names) == (
        "T ~ X + X:D",
        "T",
        ["X", "X:D"],
    )
    assert_allclose(model.exog, np.column_stack([data["X"], data["X"] * data["D"]]))
    assert_allclose([model.endog, model.status], data[["T", "D"]].T)
    assert_allclose(model.quantiles, LEVELS)
    assert (results.nobs, results.df_model, results.df_resid) == (120, 2, 116)
    assert repr(results) == "<ROCResults of CQR: T ~ X + X:D, 60 controls, 60 cases>"


def test_mutated_outputs_preserve_fit(data):
    results = rf.CQR.from_formula("T ~ X + X:D", data).fit()
    before = results.params, results.bse
    for returned in (results.params, results.bse, results.cov_params(), results.resid):
        returned.iloc[0] = 0
    for array in (results.model.endog, results.model.exog, results.model.quantiles):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert_allclose([results.params, results.bse], before)


def test_parameter_inference_matches_t_distribution(results):
    params, bse, distribution = results.params, results.bse, stats.t(116)
    assert params.index.tolist() == results.cov_params().columns.tolist() == PARAM_NAMES
    assert_allclose(np.diag(results.cov_params()), bse**2)
    assert np.linalg.eigvalsh(results.cov_params()).min() > 0
    assert_allclose(results.tvalues, params / bse)
    assert_allclose(results.pvalues, 2 * distribution.sf(abs(params / bse)))
    assert_allclose(results.conf_int(0.1).T, stats.t.interval(0.9, 116, params, bse))
    assert results.cov_params(column="X:D") == pytest.approx(bse["X:D"] ** 2)
    assert_allclose(results.cov_params(column=[0, 1]), results.cov_params(np.eye(20)[:2]))


@pytest.fixture(params=["patsy", "formulaic"])
def formula_engine(request, monkeypatch):
    if hasattr(statsmodels.formula, "options"):
        pytest.importorskip(request.param)
        monkeypatch.setattr(statsmodels.formula.options, "formula_engine", request.param)


def test_hypothesis_tests_match_closed_forms(formula_engine, data):
    results = rf.CQR.from_formula("T ~ X + X:D", data).fit(curve="empirical")
    slopes, covariance = results.params[:2], results.cov_params().iloc[:2, :2]
    single = results.t_test("X + X:D = 1")
    assert_allclose(single.tvalue, (slopes.sum() - 1) / np.sqrt(covariance.sum().sum()))
    assert_allclose(results.t_test("X:D = 0").pvalue, results.pvalues["X:D"])
    assert_allclose(results.t_test("X:D").conf_int()[0], results.conf_int().loc["X:D"])
    normal = results.t_test("X:D", use_t=False)
    assert_allclose(normal.pvalue, 2 * stats.norm.sf(results.tvalues["X:D"]))
    assert_allclose(results.t_test("b1[0.5] = 0").effect, results.params["b1[0.5]"])
    chi2 = slopes @ np.linalg.solve(covariance, slopes)
    assert_allclose(results.wald_test("X = 0, X:D = 0", use_f=False).pvalue, stats.chi2.sf(chi2, 2))
    assert_allclose(results.f_test(np.eye(20)[:2]).pvalue, stats.f.sf(chi2 / 2, 2, 116))
    for test in (single, normal, results.f_test("X"), results.wald_test("X", use_f=False)):
        assert "nan" not in str(test)
    assert_allclose(results.tests().loc["accuracy", "pvalue"], results.pvalues["X:D"])


def test_wald_test_terms_selects_term_columns(data):
    results = rf.CQR.from_formula("T ~ site + X * D", data).fit()
    terms = results.wald_test_terms(combine_terms=["X"])
    table = terms.table
    assert table["df_constraint"].to_dict() == {"site": 2, "X": 1, "X:D": 1, "X (all terms)": 2}
    site = results.wald_test("site[T.south] = 0, site[T.west] = 0")
    assert_allclose(table["pvalue"][:3], [site.pvalue, *results.pvalues[["X", "X:D"]]])
    assert "site" in str(terms)
    assert results.wald_test_terms(skip_single=True).table.index.tolist() == ["site"]


def test_predict_returns_conditional_quantiles(results, data):
    b, x, d = results.params, data[["X"]].to_numpy(), data["D"].to_numpy()
    expected = (b["X"] + b["X:D"] * d[:, None]) * x + b[2:].to_numpy().reshape(2, 9)[d]
    assert_allclose(results.predict(), expected)
    new = results.predict(data[::-1])
    assert_allclose(new.loc[data.index], expected)
    assert_allclose(results.predict({"X": x[1]}, status=1), expected[1:2])
    assert_allclose(results.fittedvalues, expected[:, 4])
    assert_allclose(results.resid, data["T"] - expected[:, 4], atol=1e-12)
    errors = data[["T"]].to_numpy() - expected
    assert results.objective == pytest.approx((errors * (LEVELS - (errors < 0))).sum())


def test_predicted_quantiles_match_empirical_coverage(config, simulate_data):
    data = simulate_data(600)
    results = config.fit(data)
    predicted = results.predict(data)
    assert_allclose(predicted, results.predict(), rtol=0, atol=1e-13)
    if config.model is rf.CQR:
        below = predicted.ge(data["T"], axis=0)[[0.5, 0.7, 0.9]]
        assert_allclose(below[data["D"] == 1].mean(), [0.5, 0.7, 0.9], atol=0.04)


def test_summary_col_lists_params(results, data):
    least_squares = rf.LocationScale.from_formula("T ~ X + X:D", data).fit()
    table = summary_col([results, least_squares], stars=True, model_names=["CQR", "LS"]).tables[0]
    assert table.loc["X:D", "LS"].startswith(f"{least_squares.params['X:D']:.4f}")
    assert table.loc["b1[0.9]", "CQR"].startswith(f"{results.params['b1[0.9]']:.4f}")
    assert f"({results.bse['X']:.4f})" in str(summary_col([results]))


@pytest.mark.parametrize(
    "formula",
    ["T ~ X * D", "T ~ 0 + X + X:D", "T ~ X * C(D)", "T ~ D + X:C(D)", "T ~ standardize(X) * D"],
)
@pytest.mark.parametrize("curve", ["auto", "flexible"])
def test_equivalent_formulas_give_same_results(data, formula, curve):
    results, other = (
        rf.CQR.from_formula(f, data).fit(curve=curve) for f in ("T ~ X + X:D", formula)
    )
    at = {"X": [0.5, 1.5]}
    assert other.objective == pytest.approx(results.objective)
    pd.testing.assert_frame_equal(other.auc(at), results.auc(at))
    pd.testing.assert_frame_equal(other.tests(), results.tests())


@pytest.mark.parametrize("terms", ["site + site:D", "bs(X, df=4) * D", "cr(X, df=4) * D + site"])
def test_predict_factors_and_splines_matches_fitted(data, terms):
    results = rf.CQR.from_formula(f"T ~ {terms}", data).fit()
    assert_allclose(results.predict(data[5:8]), results.predict()[5:8])
    assert_allclose(results.auc(data[5:6])["estimate"], results.auc(data)["estimate"][5])
    assert "nan" not in str(results.summary())
