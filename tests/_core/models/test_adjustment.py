import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

from rocformula._core.models.adjustment import Adjustment

MARKER_MODELS = {
    "linear": lambda x, e: x + e,
    "lognormal": lambda x, e: np.exp(0.5 * x + 0.7 * e),
    "negated lognormal": lambda x, e: 100 - np.exp(0.5 * x + 0.7 * e),
    "skewed errors": lambda x, e: x - np.log(special.ndtr(e)),
    "heteroscedastic": lambda x, e: x + np.exp(0.4 * x) * e,
}


def simulate_markers(rng, x):
    return np.column_stack(
        [marker_model(x, rng.normal(size=len(x))) for marker_model in MARKER_MODELS.values()]
    )


def test_adjustment_linear_marker_matches_wls_residuals():
    rng = np.random.default_rng(0)
    exog, weights = rng.normal(size=(80, 2)), rng.uniform(1, 3, 80)
    values = exog @ [[1.0, 0, -2], [0.5, 1, 0]] + rng.uniform(size=(80, 3))
    values[rng.random(values.shape) < 0.2] = np.nan
    z = Adjustment.fit(values, exog, weights).apply(values, exog)
    for marker, actual in zip(values.T, z.T):
        is_observed = ~np.isnan(marker)
        residuals = (
            sm.WLS(marker[is_observed], sm.add_constant(exog[is_observed]), weights[is_observed])
            .fit()
            .resid
        )
        expected = residuals / np.sqrt(np.average(residuals**2, weights=weights[is_observed]))
        np.testing.assert_allclose(actual[is_observed], expected, atol=1e-6)
        assert np.isnan(actual[~is_observed]).all()


def test_adjustment_shifted_covariates_match_reference_distribution():
    rng = np.random.default_rng(1)
    young, old = rng.normal(size=(3_000, 1)), 1 + rng.normal(size=(3_000, 1))
    reference, others = simulate_markers(rng, young[:, 0]), simulate_markers(rng, old[:, 0])
    reference[0] = 9_999_999
    fit = Adjustment.fit(reference, young)
    assert (stats.ks_2samp(reference, others).statistic > 0.2).all()
    distance = stats.ks_2samp(fit.apply(reference, young), fit.apply(others, old)).statistic
    assert (distance < 0.07).all()


def test_adjustment_batch_matches_rescaled_single_columns():
    rng = np.random.default_rng(2)
    exog = rng.normal(size=(300, 1))
    values = simulate_markers(rng, exog[:, 0])
    values[rng.random(values.shape) < 0.1] = np.nan
    z = Adjustment.fit(values, exog).apply(values, exog)
    for marker, batched in zip(values.T, z.T):
        is_observed = ~np.isnan(marker)
        rescaled, x = 5 - 1e-3 * marker[is_observed, None], 1e6 + 40 * exog[is_observed]
        np.testing.assert_allclose(
            -Adjustment.fit(rescaled, x).apply(rescaled, x)[:, 0], batched[is_observed], atol=2e-3
        )


def test_adjustment_degenerate_columns_give_zero_or_nan():
    exog = np.random.default_rng(3).normal(size=(30, 1))
    values = np.column_stack([np.full(30, 7.0), 3 * exog + 1, np.full(30, np.nan)])
    z = Adjustment.fit(values, exog).apply(values, exog)
    assert not z[:, :2].any()
    assert np.isnan(z[:, 2]).all()


@pytest.mark.parametrize("marker_model", ["linear", "heteroscedastic"])
def test_adjustment_influence_matches_weight_derivative(marker_model):
    rng = np.random.default_rng(4)
    exog = np.r_[rng.normal(size=(300, 1)), 1 + rng.normal(size=(100, 1))]
    values, reference_rows = (
        MARKER_MODELS[marker_model](
            exog, rng.uniform(-1, 1, (400, 1)) + (np.arange(400) >= 300)[:, None]
        ),
        np.arange(300),
    )

    def compute_statistic(weights):
        z = Adjustment.fit(values[reference_rows], exog[reference_rows], weights).apply(
            values, exog
        )[:, 0]
        return (z[300:].mean() - z[reference_rows].mean()) / z.std(), z

    fit, (value, z) = (
        Adjustment.fit(values[reference_rows], exog[reference_rows]),
        compute_statistic(np.ones(300)),
    )
    assert fit.log_scale[1].any() == (marker_model == "heteroscedastic")
    slopes = np.where(np.arange(400) < 300, -1 / 300, 1 / 100) / z.std()
    slopes -= value * (z - z.mean()) / z.var() / 400
    actual = fit.compute_influence(values, exog, None, reference_rows, slopes[:, None])[:20, 0]
    expected = [
        (compute_statistic(1 + 1e-4 * (reference_rows == i))[0] - value) / 1e-4 for i in range(20)
    ]
    np.testing.assert_allclose(actual, expected, atol=0.03 * np.abs(expected).max())


def test_adjustment_multiplicative_covariate_selects_log_transform():
    rng = np.random.default_rng(5)
    exog, errors = rng.normal(size=(80, 1)), rng.lognormal(size=(80, 300))
    assert np.mean(Adjustment.fit(exog + errors / 2, exog).curvature > 0) < 0.12
    assert np.mean(Adjustment.fit(np.exp(0.7 * exog) * errors, exog).curvature > 0) > 0.85
