"""The censoring models, against statsmodels and against numerical derivatives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.hazard_regression import PHReg

from rocformula._core.design.censoring_hazard import CoxModel, KaplanMeier, RiskSets

HORIZON = 1.0


def simulate_follow_up(seed, is_tied, n_rows=60):
    rng = np.random.default_rng(seed)
    exog = rng.normal(size=(n_rows, 2))
    times = rng.exponential(size=n_rows) * np.exp(-exog[:, 0] / 2)
    times = np.ceil(4 * times) / 4 if is_tied else times
    return times, rng.random(n_rows) < 0.5, exog, rng.uniform(0.5, 2, n_rows)


def fit_cox(risk_sets, weights, exog):
    return CoxModel.create_null(risk_sets, weights, HORIZON, exog).fit(np.arange(exog.shape[1]))


@pytest.mark.parametrize("is_tied", [False, True])
def test_kaplan_meier_equals_product_over_earlier_times(is_tied):
    times, is_censored, _, weights = simulate_follow_up(0, is_tied)
    expected = np.ones(len(times))
    for time in np.unique(times[is_censored & (times <= HORIZON)]):
        censored = weights[is_censored & (times == time)].sum()
        expected[times > time] *= 1 - censored / (censored + weights[times > time].sum())
    hazard = KaplanMeier(RiskSets.from_times(times, is_censored, HORIZON), weights)
    assert_allclose(np.exp(-hazard.cumulative_hazard), expected)


@pytest.mark.parametrize("is_tied", [False, True])
def test_cox_linear_predictor_matches_phreg(is_tied):
    times, is_censored, exog, _ = simulate_follow_up(1, is_tied)
    risk_sets = RiskSets.from_times(times, is_censored, np.inf, keeps_tied_events=True)
    model = fit_cox(risk_sets, np.ones(len(times)), exog)
    expected = exog @ PHReg(times, exog, is_censored, ties="efron").fit().params
    assert_allclose(model.coefficients @ model.design, expected - expected.mean(), atol=1e-5)


@pytest.mark.parametrize("is_tied", [False, True])
@pytest.mark.parametrize("model", ["kaplan-meier", "cox", "cox of all follow-up"])
def test_row_effects_equal_numerical_derivative(model, is_tied):
    times, is_censored, exog, weights = simulate_follow_up(2, is_tied)
    uses_all = model == "cox of all follow-up"
    risk_sets = RiskSets.from_times(times, is_censored, np.inf if uses_all else HORIZON, uses_all)

    def fit_hazard(weights):
        if model == "kaplan-meier":
            return KaplanMeier(risk_sets, weights)
        return fit_cox(risk_sets, weights, exog)

    gradient, directions = np.random.default_rng(3).normal(size=(2, 3, len(times)))
    expected = [
        gradient @ fit_hazard(weights * np.exp(1e-4 * direction)).cumulative_hazard / 2e-4
        - gradient @ fit_hazard(weights * np.exp(-1e-4 * direction)).cumulative_hazard / 2e-4
        for direction in directions
    ]
    actual = directions @ fit_hazard(weights).compute_row_effects(gradient).T
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("column", ["separating", "constant", "duplicate", "outlier"])
def test_cox_with_degenerate_covariate_stays_finite(column):
    times, is_censored, exog, weights = simulate_follow_up(4, False)
    exog[:, 1] = {
        "separating": -times,
        "constant": 0.1,
        "duplicate": 3 * exog[:, 0],
        "outlier": np.where(times == times[is_censored].min(), 1e6, exog[:, 1]),
    }[column]
    model = fit_cox(RiskSets.from_times(times, is_censored, HORIZON), weights, exog)
    assert model.cumulative_hazard.max() < 10
    assert np.isfinite(model.compute_row_effects(np.ones((1, len(times))))).all()
