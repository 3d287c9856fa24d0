from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import config_context
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import rocformula as rf
from rocformula.sklearn import MarkerCombinationClassifier, hum_scorer

STAGES = ["none", "mild", "severe"]


@pytest.fixture
def panel_data():
    grade = np.tile(range(3), 25)
    noise = np.random.default_rng(0).normal(size=(75, 3))
    return pd.DataFrame(noise + np.outer(grade, [1.2, 1.2, 0]), columns=list("abc")), grade


@pytest.mark.slow
def test_classifier_passes_check_estimator():
    check_estimator(MarkerCombinationClassifier("equal"), on_skip=None)


def test_classifier_matches_combination_predictions(panel_data):
    X, grade = panel_data
    labels, fit = np.take(STAGES, grade), rf.MarkerCombination(grade, X).fit()
    for y in labels, pd.Series(pd.Categorical(labels, STAGES, ordered=True)):
        classifier = MarkerCombinationClassifier().fit(X, y)
        assert classifier.order_.tolist() == STAGES
        np.testing.assert_allclose(classifier.score_samples(X), fit.predict(), atol=1e-6)
    probabilities = fit.predict_proba().set_axis(STAGES, axis=1)
    np.testing.assert_allclose(
        classifier.predict_proba(X), probabilities[classifier.classes_], atol=1e-5
    )
    assert classifier.predict(X).tolist() == probabilities.idxmax(axis=1).tolist()
    rare = MarkerCombinationClassifier(prevalence=[0.01, 0.98, 0.01]).fit(X, y)
    assert np.mean(rare.predict(X) == "none") > 0.7


def test_grid_search_selects_max_markers(panel_data):
    X, y = panel_data[0], np.take(STAGES, panel_data[1])
    steps = make_pipeline(StandardScaler(), MarkerCombinationClassifier("step-down"))
    sizes = {"markercombinationclassifier__max_markers": [1, 2]}
    search = GridSearchCV(steps, sizes, scoring=hum_scorer, cv=2, error_score="raise").fit(X, y)
    assert list(search.best_params_.values()) == [2]
    assert hum_scorer(search, X, y) == search.best_estimator_[-1].results_.hum


def test_hum_scorer_accepts_other_estimators(panel_data):
    X, grade = panel_data
    y, scorer = np.take(STAGES, grade), partial(hum_scorer, order=STAGES)
    logistic = LogisticRegression().fit(X, y)
    expected = logistic.predict_proba(X) @ [1, 0, 2]
    assert scorer(logistic, X, y) == rf.accuracy(expected, grade).hum
    line = LinearRegression().fit(X, grade)
    assert hum_scorer(line, X, grade) == rf.accuracy(line.predict(X), grade).hum
    assert cross_val_score(LinearSVC(), X, y, scoring=scorer).mean() > 0.5
    is_binary = grade < 2
    assert (
        hum_scorer(
            LinearSVC().fit(X[is_binary], y[is_binary]),
            X[is_binary],
            y[is_binary],
            order=STAGES[:2],
        )
        > 0.8
    )
    with pytest.raises(ValueError, match="have no order"):
        hum_scorer(logistic, X, y)


@pytest.mark.parametrize("case_weight", [5, 30_000])
def test_integer_weights_do_not_leak_across_folds(case_weight):
    y = np.repeat([0, 1], [100, 20])
    X = np.random.default_rng(0).normal(size=(120, 20))
    weights = np.where(y, case_weight, 1.0)
    integer = MarkerCombinationClassifier("equal").fit(X, y, weights)
    fractional = MarkerCombinationClassifier("equal").fit(X, y, weights * 1.001)
    np.testing.assert_allclose(integer.predict_proba(X), fractional.predict_proba(X), atol=1e-6)
    assert integer.results_.validate(n_repeats=2).hum < 0.62


def test_copied_rows_equal_integer_weights(panel_data):
    X, grade = panel_data
    counts = np.random.default_rng(1).integers(0, 4, len(grade))
    rows = np.arange(len(grade)).repeat(counts)
    weighted = MarkerCombinationClassifier("normal").fit(X, grade, counts)
    copied = MarkerCombinationClassifier("normal").fit(X.iloc[rows], grade[rows])
    np.testing.assert_allclose(copied.predict_proba(X), weighted.predict_proba(X), atol=1e-7)


def test_frequency_table_equals_its_subjects():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (2, 1))
    y = np.repeat([0, 1], 4)
    counts = [40, 20, 20, 5, 5, 15, 20, 40]
    table = MarkerCombinationClassifier("normal").fit(X, y, counts)
    subjects = MarkerCombinationClassifier("normal").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert len(subjects.results_.predict()) == 165
    np.testing.assert_allclose(table.predict_proba(X), subjects.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("is_multimetric", [False, True])
def test_grid_search_scores_with_sample_weight(panel_data, has_routing, is_multimetric):
    X, y = panel_data[0], panel_data[1] > 0
    weights = np.random.default_rng(1).lognormal(size=len(y))
    train, test = np.arange(40), np.arange(40, 75)
    with config_context(enable_metadata_routing=has_routing):
        model = LinearRegression()
        if has_routing:
            model.set_fit_request(sample_weight=True)
        scoring = {"score": hum_scorer} if is_multimetric else hum_scorer
        search = GridSearchCV(model, {}, scoring=scoring, cv=[(train, test)], refit=False)
        search.fit(X, y, sample_weight=weights)
    scores = LinearRegression().fit(X.iloc[train], y[train], weights[train]).predict(X.iloc[test])
    expected = roc_auc_score(y[test], scores, sample_weight=weights[test])
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(expected)


@pytest.mark.parametrize("prevalence", [[0.9, 0.1], 0.1, {"sick": 0.1, "healthy": 0.9}])
def test_prevalence_follows_classes(prevalence):
    heart = rf.datasets.load_heart()
    X, y = heart[["thalach"]], np.where(heart["num"] > 0, "sick", "healthy")
    classifier = MarkerCombinationClassifier("equal", prevalence=prevalence).fit(X, y)
    assert classifier.predict_proba(X)[y == "healthy", 1].mean() == pytest.approx(0.09, abs=0.01)
    assert classifier.coef_.tolist() == [[-1]]


def test_polars_enum_declares_order(panel_data):
    X, grade = panel_data
    declared = ["severe", "none", "mild"]
    y = pl.Series(np.take(STAGES, grade), dtype=pl.Enum(declared))
    assert MarkerCombinationClassifier("equal").fit(X, y).order_.tolist() == declared


@pytest.mark.parametrize("order", [STAGES, [3, 1, 2]])
def test_cross_val_predict_keeps_order_and_prevalence(panel_data, order):
    X, y = panel_data[0], np.take(order, panel_data[1])
    prevalence = dict(zip(order, [0.7, 0.2, 0.1]))
    classifier = MarkerCombinationClassifier("equal", order=order, prevalence=prevalence)
    first, second = np.arange(39), np.arange(39, 75)
    splits = [(first, second), (second, first)]
    actual = cross_val_predict(classifier, X, y, cv=splits, method="predict_proba")
    expected = classifier.fit(X.iloc[first], y[first]).predict_proba(X.iloc[second])
    np.testing.assert_allclose(actual[second], expected, atol=1e-9)


def test_feature_selectors_drop_noise_marker(panel_data):
    X, grade = panel_data
    classifier = MarkerCombinationClassifier("normal")
    for selector in RFE(classifier, n_features_to_select=2), SelectFromModel(classifier):
        selector.fit(X * [1, 1e3, 1e-3], grade)
        assert selector.get_support().tolist() == [True, True, False]


def test_classifier_imputes_missing_markers(panel_data):
    X, grade = panel_data
    X = X.mask(np.random.default_rng(1).random(X.shape) < 0.1)
    options = {"method": "normal", "marker_transform": "auto"}
    classifier = MarkerCombinationClassifier(missing="impute", **options).fit(X, grade)
    expected = rf.MarkerCombination(grade, X, missing="impute").fit("normal", transform="auto")
    np.testing.assert_allclose(classifier.predict_proba(X), expected.predict_proba())
    with pytest.raises(ValueError, match="NaN"):
        MarkerCombinationClassifier(**options).fit(X, grade)
