"""The sandwich covariance against an explicit sum over every pair of a row and a quantile."""

import numpy as np
import pytest

from rocformula._core.models.location_scale.estimators import CompositeQuantile
from rocformula._core.models.location_scale.fit import fit_location_scale
from rocformula._core.models.location_scale.mean import LinearMean

from ...helpers import make_sample

LEVELS = np.array([0.3, 0.5, 0.8])


def compute_stacked_covariance(fit, iid):
    sample, n = fit.sample, len(fit.sample.marker)
    weights = np.ones(n) if sample.weights is None else sample.weights
    with_intercepts = np.column_stack([sample.exog, sample.class_codes, 1 - sample.class_codes])
    leverage = (np.linalg.qr(with_intercepts * np.sqrt(weights)[:, None])[0] ** 2).sum(axis=1)
    leverage = np.ones(n) if iid else leverage
    bread, meat, sums = np.zeros((8, 8)), np.zeros((8, 8)), np.zeros((sample.design.n_units, 8))
    for class_code, class_rows in enumerate(sample.class_indices):
        scores = fit.estimator.compute_scores(fit, class_code, None)
        for row, pattern in zip(class_rows, scores.pattern_codes, strict=True):
            design = np.hstack([np.tile(sample.exog[row], (3, 1)), np.eye(6)[3 * class_code :][:3]])
            design *= scores.active[:, [pattern if sample.is_censored else 0]]
            slope = (1 - leverage[row]) * scores.slope[:, pattern] + leverage[
                row
            ] * scores.mean_slope
            bread += weights[row] * design.T @ np.diag(slope) @ design
            meat += weights[row] ** 2 * leverage[row] * design.T @ scores.covariance @ design
            sums[sample.design.unit_codes[row]] += weights[row] * scores.value[:, pattern] @ design
    if not iid:
        factor = (
            1
            if sample.design.cluster_codes is None
            else sample.design.n_units / (sample.design.n_units - 4)
        )
        meat += factor * sums.T @ sums
    return np.linalg.solve(bread, np.linalg.solve(bread, meat).T)


@pytest.mark.parametrize("option", ["default", "iid", "rounded", "weights", "clusters", "limits"])
def test_sandwich_covariance_matches_stacked_sum(option):
    rng = np.random.default_rng(3)
    diseased, x = np.arange(160) % 2 == 1, rng.normal(size=160)
    marker = x + diseased * (1 + x / 2) + rng.normal(size=160)
    if option == "rounded":
        marker, x = (2 * marker).round(), (2 * x).round()
    limits = (-0.8, np.inf) if option == "limits" else (-np.inf, np.inf)
    sample = make_sample(
        marker.clip(*limits),
        diseased,
        np.asfortranarray(np.column_stack([x, x * diseased])),
        weights=rng.uniform(0.5, 2, 160) if option == "weights" else None,
        cluster_codes=np.arange(160) // 4 if option == "clusters" else None,
        detection_limits=limits,
    )
    fit = fit_location_scale(
        sample, LinearMean(), CompositeQuantile(LEVELS), has_iid_errors=option == "iid"
    )
    expected = compute_stacked_covariance(fit, option == "iid")
    np.testing.assert_allclose(fit.sandwich.compute_covariance(), expected, atol=1e-10)


def test_sandwich_class_specific_slopes_match_separate_fits():
    rng = np.random.default_rng(0)
    class_codes, x = np.arange(240) % 4, rng.normal(size=240)
    marker, exog = x * class_codes + rng.normal(size=240), x[:, None] * np.eye(4)[class_codes]

    def fit_slopes(first, count):
        rows = (first <= class_codes) & (class_codes < first + count)
        design = exog[rows, first : first + count]
        sample = make_sample(marker[rows], class_codes[rows] - first, design)
        fit = fit_location_scale(sample, LinearMean(), CompositeQuantile(LEVELS))
        return fit.coefficients.slopes, fit.sandwich.regression_covariance.diagonal()

    np.testing.assert_allclose(fit_slopes(0, 4), np.hstack([fit_slopes(0, 2), fit_slopes(2, 2)]))
