"""statsmodels' argument orders, keywords and generic tools, in every regression model."""

import copy
import inspect

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.imputation.mice import MICE, MICEData
from statsmodels.regression.linear_model import RegressionResults
from statsmodels.stats.anova import anova_lm
from statsmodels.stats.outliers_influence import OLSInfluence

import rocformula as rf

MODELS = [rf.CQR, rf.LocationScale, rf.TransformationModel]


@pytest.fixture(params=MODELS)
def model(request, binary_data):
    return request.param.from_formula("y ~ x * D", binary_data)


@pytest.mark.parametrize("model_class", MODELS)
def test_mice_pools_all_parameters_by_rubins_rules(binary_data, model_class):
    data = binary_data.assign(x=binary_data["x"].mask(binary_data.index % 9 == 0))
    mice = MICE("y ~ x * D", model_class, MICEData(data, rng=0), n_skip=0)
    pooled = mice.fit(n_burnin=1, n_imputations=3)
    params = pd.DataFrame([results.params for results in mice.results_list])
    within = np.mean([results.bse**2 for results in mice.results_list], axis=0)
    assert_allclose(pooled.params, params.mean())
    assert_allclose(pooled.bse**2, within + 4 / 3 * params.var())
    assert pooled.summary().tables[1].index.tolist() == params.columns.tolist()


@pytest.mark.parametrize(
    "method", ["t_test", "wald_test", "f_test", "cov_params", "conf_int", "summary", "summary2"]
)
def test_positional_parameters_follow_statsmodels(method):
    actual, expected = (
        [
            name
            for name, parameter in inspect.signature(getattr(owner, method)).parameters.items()
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and name != "slim"
        ]
        for owner in (rf.ROCResults, RegressionResults)
    )
    assert actual == expected


def test_cov_p_replaces_covariance(model):
    results = model.fit()
    covariance = 4 * results.cov_params()
    hypothesis = "x = 1, x:D = 0"
    statistic = results.f_test(hypothesis).statistic
    assert_allclose(results.t_test("x", covariance).tvalue, results.tvalues["x"] / 2)
    assert_allclose(results.t_test("x", cov_p=covariance[::-1]).sd, 2 * results.bse["x"])
    assert_allclose(results.f_test(hypothesis, covariance.to_numpy()).statistic, statistic / 4)
    inverse = np.linalg.inv(covariance.iloc[:2, :2])
    chi2 = results.wald_test(hypothesis, None, inverse, False, 2)
    assert_allclose(chi2.pvalue, stats.chi2.sf(statistic / 2, 2))
    assert_allclose(results.cov_params(scale=4), covariance)
    assert_allclose(results.cov_params(None, "x", None, covariance), 4 * results.bse["x"] ** 2)
    assert_allclose(results.cov_params(), covariance / 4)
    with pytest.raises(ValueError, match="cov_p= must have shape.*use_t="):
        results.t_test("x", True)
    with pytest.raises(ValueError, match="has 2 independent"):
        results.wald_test(hypothesis, df_constraints=1)


def test_summary_applies_labels(model):
    results = model.fit()
    text = str(results.summary("Troponin", ["Age", "Age by status"], "Table 2", 0.1))
    assert text.split()[:2] == ["Table", "2"]
    for expected in ("higher Troponin means", "Age by status", "90% CI"):
        assert expected in text
    assert str(results.summary({"x": 0.25})) == str(results.summary(at={"x": 0.25}))
    with pytest.raises(ValueError, match="xname= must be a list of names for the 2 slopes"):
        results.summary(xname=["Age"])


def test_summary2_has_numeric_table_and_escapes_labels(model):
    results = model.fit()
    summary = results.summary2(xname=["<b>x</b>", "50%"], alpha=0.1)
    table = summary.tables[1]
    assert_allclose(table[["Coef.", "P>|t|"]].T, [results.params, results.pvalues])
    assert_allclose(table.iloc[:, -2:], results.conf_int(0.1))
    assert f"{results.bse['x']:.4f}" in str(summary)
    assert "&lt;b&gt;x" in summary._repr_html_()
    assert r"50\%" in summary.as_latex()


@pytest.mark.parametrize("model_class", MODELS)
@pytest.mark.parametrize("scale", [None, "~ x"])
def test_predict_without_transform_takes_design_matrix(binary_data, model_class, scale):
    results = model_class.from_formula("y ~ np.exp(x) * D", binary_data, scale=scale).fit()
    exog = results.model.exog
    assert_allclose(results.predict(exog, False), results.predict(binary_data, True))
    rows = binary_data[98:102]
    keywords = {"status": rows["D"].to_numpy(), "scale": scale and rows[["x"]]}
    assert_allclose(results.predict(exog[98:102], False, **keywords), results.predict(rows))
    prediction = results.get_prediction(exog[98:102], False, row_labels=list("abcd"), **keywords)
    assert_allclose(prediction.se, results.get_prediction(rows).se)
    assert prediction.summary_frame().index.tolist() == list("abcd")
    with pytest.raises(ValueError, match="needs status="):
        results.predict(exog[:2], transform=False)


@pytest.mark.parametrize(
    ("keywords", "replacement"),
    [
        ({"q": 0.5}, "quantiles="),
        ({"cov_type": "cluster", "cov_kwds": {"groups": np.arange(200) // 2}}, "groups="),
        ({"vcov": "iid"}, "cov_type="),
        ({"start_params": [0, 0]}, "start="),
        ({"max_iter": 10}, "omit it"),
    ],
)
def test_statsmodels_fit_keyword_error_names_replacement(model, keywords, replacement):
    with pytest.raises(TypeError, match=replacement):
        model.fit(**keywords)


def test_positional_quantile_error_names_quantiles(model):
    with pytest.raises(TypeError, match="quantiles="):
        model.fit(0.5)


def test_least_squares_tools_raise_with_advice(model):
    results = model.fit()
    for arguments in [results], [results, results]:
        with pytest.raises(TypeError, match="wald_test_terms"):
            anova_lm(*arguments)
    with pytest.raises(TypeError, match="plot_diagnostics"):
        OLSInfluence(results)


def test_fit_does_not_change_model(config, data):
    model = config.build_model(data)
    before = copy.deepcopy(vars(model.data))
    results = model.fit(**config.fit_options)
    assert vars(model.data) == before
    for candidate in model, results.model:
        assert candidate.exog.shape[1] == len(candidate.exog_names)


def test_summary_col_omits_intercepts(binary_data):
    fits = {
        "<CQR>": rf.CQR.from_formula("y ~ x * D", binary_data).fit(),
        "scale": rf.LocationScale.from_formula("y ~ x", binary_data, scale="~ x").fit(),
        "latent": rf.TransformationModel.from_formula(
            "y ~ x", binary_data, baseline="shared"
        ).fit(),
    }
    summary = rf.summary_col(fits, stars=True)
    table = summary.tables[0]
    expected = ["x", "x:D", "scale0[x]", "scale1[x]", "D", "Observations"]
    assert [name for name in table.index if name] == expected
    assert table.loc["x"].tolist() == [f"{fit.params['x']:.4f}***" for fit in fits.values()]
    assert table.iloc[3].tolist() == [f"({fits['<CQR>'].bse['x:D']:.4f})", "", ""]
    assert "&lt;CQR&gt;" in summary.as_html()
    assert "b1[0.9]" in str(rf.summary_col(fits, intercepts=True))


@pytest.mark.parametrize("model_class", MODELS)
def test_hum_far_below_chance_has_note(model_class):
    heart = rf.datasets.load_heart()
    heart["stage"] = heart["num"].clip(upper=2)
    documented, reversed_order = (
        model_class.from_formula(
            "thalach ~ age * stage", heart, status="stage", order=order, direction="lower"
        ).fit()
        for order in ([0, 1, 2], [2, 1, 0])
    )
    at = {"age": 45}
    assert documented.hum(at)["estimate"].item() == pytest.approx(0.438, abs=0.05)
    assert documented.hum(at)["note"].item() == ""
    for table in reversed_order.hum(at), reversed_order.adjusted_hum(), reversed_order.pa(at):
        assert "check order= and direction=" in table["note"].item()


def test_direct_regression_supports_statsmodels_tools(binary_data):
    data = binary_data.assign(x=binary_data["x"].mask(binary_data.index % 9 == 0))
    mice = MICE("y ~ x", rf.ROCGLM, MICEData(data, rng=0), n_skip=0, init_kwds={"roc": "~ x"})
    table = mice.fit(n_burnin=1, n_imputations=2).summary().tables[1]
    first, second = mice.results_list
    pd.testing.assert_series_equal(
        table["Coef."],
        (first.params + second.params) / 2,
        check_names=False,
        check_index_type=False,
    )
    assert_allclose(first.summary2().tables[1]["Std.Err."], first.bse)
    with pytest.raises(TypeError, match="groups="):
        first.model.fit(cov_kwds={})
    with pytest.raises(TypeError, match="wald_test_terms"):
        anova_lm(first)
