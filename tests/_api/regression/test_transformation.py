"""The transformation model, against other software and an explicit likelihood."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import rocformula as rf

AT = {"X": [0.5, 1.5]}
DISTRIBUTIONS = {"probit": stats.norm, "logit": stats.logistic, "cloglog": stats.gumbel_l}


def fit_transformation(formula, data, cov_type="robust", **options):
    return rf.TransformationModel.from_formula(formula, data, **options).fit(cov_type=cov_type)


@pytest.fixture
def rating_data(simulate_data):
    data = simulate_data(200)
    return data.assign(T=np.digitize(data["T"], [0.5, 1.3, 2, 3]))


def test_latent_fit_hanley_mcneil_ratings_matches_reference():
    counts = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
    table = pd.DataFrame({"T": np.tile(range(5), 2), "D": np.repeat([0, 1], 5)})
    results = fit_transformation(
        "T ~ D", table.loc[table.index.repeat(counts)], baseline="shared", scale="~ D"
    )
    b = np.exp(-results.params["scale[D]"])
    assert_allclose([results.params["D"] * b, b], [1.656782, 0.713002], atol=1e-6)
    assert results.auc()["estimate"].item() == pytest.approx(0.911331, abs=1e-6)
    assert results.llf == pytest.approx(-123.6486, abs=1e-4)
    assert results.curve == "latent"
    assert "Area under the latent curve" in str(results.summary())


def test_fit_cairo_data_matches_orm(read_shared_csv):
    cairo = read_shared_csv("diabetes_cairo.csv")
    separate = fit_transformation("marker ~ age * status", cairo, status="status")
    assert_allclose(separate.params.cumsum(), [0.02442640, -0.00486555], atol=1e-7)
    assert separate.llf == pytest.approx(-804.83808 - 375.88798, abs=1e-4)
    shared = fit_transformation("marker ~ age * status", cairo, status="status", baseline="shared")
    actual = shared.params[["age", "status", "age:status"]]
    assert_allclose(actual, [0.02213049, 3.20418488, -0.02674643], atol=1e-6)
    assert shared.llf == pytest.approx(-1234.93984, abs=1e-4)


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_shared_baseline_matches_ordered_model(rating_data, link):
    results = fit_transformation("T ~ X * D", rating_data, "iid", link=link, baseline="shared")
    exog = rating_data.assign(XD=rating_data["X"] * rating_data["D"])[["X", "XD", "D"]]
    oracle = OrderedModel(rating_data["T"], exog, distr=DISTRIBUTIONS[link]).fit(
        method="newton", disp=False
    )
    assert_allclose(results.params, oracle.params[:3], atol=1e-5)
    assert_allclose(results.bse, oracle.bse[:3], rtol=1e-3)
    assert_allclose([results.llf, results.aic], [oracle.llf, oracle.aic])


@pytest.mark.parametrize("link", DISTRIBUTIONS)
def test_scale_with_row_limits_maximizes_likelihood(rating_data, link):
    rating_data["floor"] = np.where(rating_data["w"] == 1, 2, np.nan)
    results = fit_transformation(
        "T ~ X * D", rating_data, link=link, baseline="shared", scale="~ D", limits=("floor", None)
    )
    x, d, level = rating_data["X"], rating_data["D"], rating_data["T"]
    censored = level <= rating_data["floor"]

    @np.errstate(over="ignore")
    def compute_deviance(p):
        cutpoints = np.r_[-np.inf, p[4], p[4] + np.exp(p[5:]).cumsum(), np.inf]
        ends = cutpoints[[np.where(censored, 0, level), np.where(censored, 2, level) + 1]]
        mean, scale = (p[0] * x + p[1] * x * d + p[2] * d).to_numpy(), np.exp(p[3] * d.to_numpy())
        return -np.log(
            np.diff(DISTRIBUTIONS[link].cdf((ends - mean) / scale), axis=0) + 1e-300
        ).sum()

    oracle = optimize.minimize(
        compute_deviance, np.r_[np.zeros(5), -np.ones(3) / 2], method="SLSQP", tol=1e-12
    )
    assert results.llf == pytest.approx(-oracle.fun, abs=1e-6)
    assert_allclose(results.params, oracle.x[:4], atol=1e-3)


def test_row_limits_correct_model_passes_diagnostics(simulate_data):
    data = simulate_data(3000)
    data["floor"] = np.where(data["w"] == 1, 2.0, 0.5)
    data["T"] = data[["T", "floor"]].max(axis=1)
    results = fit_transformation("T ~ X * D", data, limits=("floor", None))
    assert (abs(results.params - [1, 0.5]) < 3 * results.bse).all()
    assert (results.tests().loc[["spread", "shape", "mean"], "pvalue"] > 0.01).all()


def test_fit_monotone_transform_preserves_results(data):
    original, skewed = (
        fit_transformation("T ~ X * D", data),
        fit_transformation("T ~ X * D", data.assign(T=np.exp(3 * data["T"]))),
    )
    assert_allclose(skewed.params, original.params)
    pd.testing.assert_frame_equal(skewed.roc(AT), original.roc(AT))


def test_arrays_match_formula(data):
    exog = np.column_stack([data["X"], data["X"] * data["D"]])
    by_arrays, by_formula = (
        rf.TransformationModel(data["T"], exog, data["D"]).fit(),
        fit_transformation("T ~ X * D", data),
    )
    assert_allclose(by_arrays.cov_params(), by_formula.cov_params())
    areas = by_arrays.auc(([[1, 0]], [[1, 1]])), by_formula.auc({"X": 1})
    assert_allclose(*(area[["estimate", "std_err"]] for area in areas))


@pytest.mark.parametrize("model", [rf.CQR, rf.LocationScale, rf.TransformationModel])
def test_ordinal_marker_uses_declared_order(eight_subjects, model):
    levels = ["low", "mid", "high"]
    eight_subjects["T"] = pd.Categorical.from_codes([0, 0, 1, 2, 1, 2, 2, 2], levels, ordered=True)
    results = model.from_formula("T ~ 1", eight_subjects).fit()
    assert results.auc()["estimate"].item() == pytest.approx(13 / 16)
    assert results.threshold(sensitivity=0.7)["level"].item() == "high"
    assert results.evaluate("mid")["estimate"][:2].tolist() == pytest.approx([1, 0.5])


def test_separated_classes_fit_or_raise(data):
    data["T"] += 100 * data["D"]
    assert fit_transformation("T ~ X * D", data).auc(AT)["estimate"].tolist() == pytest.approx(
        [1, 1]
    )
    with pytest.raises(ValueError, match="separated"):
        fit_transformation("T ~ X * D", data, baseline="shared")
    with pytest.raises(ValueError, match="separated"):
        fit_transformation("T ~ X * D", data.assign(T=data["X"]))
