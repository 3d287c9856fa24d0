import numpy as np
from numpy.testing import assert_allclose

from rocformula._core.combination import transform
from rocformula._core.combination.methods import ordinal
from rocformula._core.design.outcome import Outcome
from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import StudyDesign


def build_sample(values, class_codes):
    return Sample(values, values[:, :0], Outcome(class_codes, 3), StudyDesign(len(values)))


def test_slope_factors_match_explicit_ridge_regression():
    class_codes = np.repeat(range(3), [90, 40, 30])
    marker = np.exp(np.random.default_rng(0).normal(size=160) + class_codes)
    sample = build_sample(marker[:, None], class_codes)
    base, fitted = (
        transform.MarkerTransform.fit(sample, is_ordered) for is_ordered in (False, True)
    )
    weights = 1 / 3 / np.bincount(class_codes)[class_codes]
    knots, increments = base.knots[0], np.diff(base.knot_values[0])
    ramps = ((marker[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1) * increments
    ramps -= weights @ ramps
    ramps /= np.sqrt(weights @ ramps.sum(axis=1) ** 2)
    scores = ramps.sum(axis=1)
    slope = weights @ (scores * class_codes)
    residuals = class_codes - 1 - slope * scores
    design = slope * (ramps - np.outer(scores, (weights * scores) @ ramps))
    penalty = (weights @ residuals**2) * (weights @ weights) / transform._SLOPE_PRIOR_STD**2
    changes = np.linalg.solve(
        design.T * weights @ design + penalty * np.eye(6), design.T @ (weights * residuals)
    )
    expected = increments * np.maximum(1 + changes, transform._MIN_SLOPE_FACTOR)
    actual = np.diff(fitted.knot_values[0])
    assert_allclose(actual / actual.sum(), expected / expected.sum())


def test_normal_binary_and_empty_markers_stay_linear():
    rng = np.random.default_rng(0)
    class_codes = np.repeat(range(3), 2_000)
    normal = rng.normal(size=6_000) + 3 * class_codes
    values = np.column_stack([normal, rng.random(6_000) < 0.1, np.ones(6_000), normal * np.nan])
    assert transform.MarkerTransform.fit(build_sample(values, class_codes), True).is_linear.all()


def test_near_ties_stay_tied():
    class_codes = np.tile(range(3), 40)
    marker = np.repeat([0.3, 0.1 + 0.2, 1, 2, 50], [40, 40, 20, 15, 5])[:, None]
    values = transform.MarkerTransform.fit(build_sample(marker, class_codes), True).apply(marker)
    assert abs(values[0, 0] - values[40, 0]) < 1e-14


def test_single_precision_products_match_double(monkeypatch):
    class_codes = np.repeat(range(3), 70)
    design = np.random.default_rng(0).normal(size=(210, 130)) + 0.1 * class_codes[:, None]
    design -= design.mean(axis=0)
    actual = ordinal.fit_averaged_ridge(design, class_codes)
    monkeypatch.setattr(ordinal, "_SINGLE_PRECISION_WIDTH", 1_000)
    assert_allclose(actual, ordinal.fit_averaged_ridge(design, class_codes), atol=1e-6)
