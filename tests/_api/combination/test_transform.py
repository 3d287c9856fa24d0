import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf


@pytest.fixture
def skewed_panel(simulate_panel):
    frame = simulate_panel([60] * 3, [1, 0.7, 0.5, 0])
    return frame.assign(a=np.exp(1.5 * frame["a"]), b=-np.exp(frame["b"]))


def test_default_transforms_only_regularized_method(skewed_panel, build_combination):
    model = build_combination(skewed_panel)
    assert model.fit().equation() == model.fit(transform="auto").equation()
    assert model.fit("normal").equation() == model.fit("normal", transform=None).equation()
    linear = model.fit(transform=None)
    raw = linear.raw_params
    assert_allclose(raw.iloc[0] + skewed_panel[list("abcd")] @ raw.iloc[1:], linear.predict())
    with pytest.raises(AttributeError, match="transform=None"):
        _ = model.fit().raw_params
    with pytest.raises(ValueError, match="must be 'auto', None"):
        model.fit(transform="log")
    with pytest.raises(ValueError, match="standardize=False"):
        model.fit("equal", transform="auto", standardize=False)


def test_lognormal_markers_approach_hum_of_logarithms():
    rng = np.random.default_rng(0)
    train_classes, test_classes = np.repeat(range(3), 80), np.repeat(range(3), 3_000)
    train, test = (
        rng.normal(size=(len(classes), 3)) + 0.7 * classes[:, None]
        for classes in (train_classes, test_classes)
    )
    model = rf.MarkerCombination(train_classes, np.exp(1.5 * train))
    with pytest.warns(RuntimeWarning, match="training range"):
        default, linear = (
            fit.validate(np.exp(1.5 * test), test_classes).hum
            for fit in (model.fit(), model.fit(transform=None))
        )
    optimum = rf.accuracy(test.sum(axis=1), test_classes).hum
    assert linear + 0.04 < default
    assert default > optimum - 0.025


def test_selection_prefers_stronger_skewed_marker():
    classes = np.repeat([0, 1], 100)
    shifts = np.sqrt(2) * stats.norm.ppf([0.81, 0.89])
    selected = []
    for seed in range(10):
        markers = np.random.default_rng(seed).normal(size=(200, 2)) + np.outer(classes, shifts)
        markers[:, 1] = np.exp(1.5 * markers[:, 1])
        selected += rf.MarkerCombination(classes, markers).fit(max_markers=1).selected
    assert selected.count("x2") >= 9


def test_transform_single_marker_preserves_ranks(skewed_panel):
    fit = rf.MarkerCombination.from_formula("grade ~ a", skewed_panel).fit()
    assert_allclose(stats.rankdata(fit.predict()), stats.rankdata(skewed_panel["a"]))


def test_score_is_monotone_and_bounded(skewed_panel, build_combination):
    fit = build_combination(skewed_panel).fit()
    grid = np.r_[-1e300, np.sort(skewed_panel["a"]), 1e300]
    with pytest.warns(RuntimeWarning, match="'a' is far outside"):
        scores = fit.predict({"a": grid, "b": -1.0, "c": 0.0, "d": 0.0}).to_numpy()
    assert (np.diff(scores) >= 0).all()
    assert (scores[0], scores[-1]) == (scores[1], scores[-2])


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (-1, 1e6)])
def test_transform_ignores_units_and_row_order(skewed_panel, build_combination, scale, shift):
    frame = skewed_panel.round(1).assign(w=np.random.default_rng(0).uniform(1, 3, 180))
    changed = frame.assign(a=frame["a"] * scale + shift).sample(frac=1, random_state=0)
    expected, fit = (
        rf.MarkerCombination.from_formula("grade ~ a + b + c", rows, weights="w").fit()
        for rows in (frame, changed)
    )
    assert_allclose(fit.predict().sort_index(), expected.predict(), atol=1e-6)
    assert_allclose(changed.eval(fit.equation())["score"], fit.predict(), atol=1e-5)


def test_order_search_equals_fit_in_selected_order(skewed_panel, build_combination):
    searched = build_combination(skewed_panel, "search").fit()
    declared = build_combination(skewed_panel, searched.order).fit()
    assert_allclose(searched.predict(), declared.predict(), atol=1e-9)


def test_validation_refits_transforms_in_each_fold(skewed_panel, build_combination):
    train, test = np.arange(0, 180, 2), np.arange(1, 180, 2)
    validated = build_combination(skewed_panel).fit().validate(cv=[(train, test)])
    expected = build_combination(skewed_panel.iloc[train]).fit()
    scores = skewed_panel.iloc[test].eval(expected.equation())["score"]
    assert_allclose(validated.scores.dropna(), scores, atol=1e-5)


@pytest.mark.parametrize("transform", ["auto", None])
@pytest.mark.parametrize("remove_data", [False, True])
def test_extreme_new_value_warns_with_training_range(transform, remove_data):
    heart = rf.datasets.load_heart().eval("D = num > 0")
    fit = rf.MarkerCombination.from_formula("D ~ chol + oldpeak", heart).fit(transform=transform)
    fit.save(file := io.BytesIO(), remove_data=remove_data)
    loaded = rf.load(io.BytesIO(file.getvalue()))
    pd.testing.assert_frame_equal(loaded.predict_proba(heart), fit.predict_proba())
    with pytest.warns(RuntimeWarning, match="'oldpeak' .* range of 0 to 6.2 in 1 row .*999"):
        loaded.predict_proba({"chol": [250], "oldpeak": [999]})
    with pytest.warns(RuntimeWarning, match="'chol' .* range of 126 to 564"):
        loaded.validate(heart.assign(chol=heart["chol"].mask(heart.index == 0, 999)))


def test_missing_code_in_training_data_gets_ordinary_score(skewed_panel, build_combination):
    skewed_panel.loc[0, "c"] = 9_999_999
    fit = build_combination(skewed_panel).fit()
    assert abs(fit.predict()[0]) < 5
    assert "'c' is far outside its training range" in fit._build_preview().as_text()


def test_external_cohort_uses_frequency_column(simulate_panel):
    frame = simulate_panel().assign(n=np.random.default_rng(0).integers(0, 4, 60))
    fit = rf.MarkerCombination.from_formula("grade ~ a + b", frame, freq_weights="n").fit("equal")
    fit.save(file := io.BytesIO(), remove_data=True)
    cohort = frame.assign(n=frame["n"].to_numpy()[::-1])
    expected = fit.validate(cohort.loc[cohort.index.repeat(cohort["n"])].drop(columns="n"))
    actual = rf.load(io.BytesIO(file.getvalue())).validate(cohort)
    pd.testing.assert_frame_equal(actual.conf_int(), expected.conf_int())


def test_validate_sizes_huge_range_raises(simulate_panel, build_combination):
    with pytest.raises(ValueError, match="sizes= must be a whole number from 1 to 3"):
        build_combination(simulate_panel()).fit().validate_sizes(range(1, 10**12))
