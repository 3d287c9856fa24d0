import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters

import rocformula as rf
from rocformula import accuracy
from rocformula._core.design.folds import assign_folds


@pytest.mark.slow
@pytest.mark.parametrize(("method", "order"), [("regularized", None), ("equal", "search")])
def test_validate_noise_markers_gives_chance_hum(simulate_panel, build_combination, method, order):
    fits = [
        build_combination(simulate_panel((44, 43, 21), [0] * 14, seed), order).fit(method)
        for seed in range(16)
    ]
    assert np.mean([fit.hum for fit in fits]) > 0.27
    assert np.mean([fit.validate(n_repeats=1).hum for fit in fits]) == pytest.approx(
        1 / 6, abs=0.03
    )


def test_validate_folds_match_manual_refits(simulate_panel, build_combination):
    frame = simulate_panel().sort_values(["grade", "a"])
    folds = assign_folds(np.array([25, 20, 15]), 5, np.random.default_rng(4))
    assert (pd.crosstab(frame["grade"].to_numpy(), folds).nunique(axis=1) == 1).all()
    fits = (build_combination(frame[folds != k]).fit("step-down") for k in range(5))
    manual = [fit.validate(frame[folds == k]) for k, fit in enumerate(fits)]
    actual = build_combination(frame).fit("step-down").validate(n_repeats=1, rng=4)
    np.testing.assert_allclose(actual.folds["hum"], [fold.hum for fold in manual])
    assert actual.pm == pytest.approx(np.mean([fold.aucs for fold in manual], axis=0).min())


def test_validate_stable_score_matches_fixed_score_std_err(simulate_panel, build_combination):
    frame = simulate_panel([200] * 3, [1.0])
    fixed = accuracy(frame["a"], frame["grade"]).conf_int()
    pd.testing.assert_frame_equal(
        build_combination(frame).fit().validate().conf_int(), fixed, rtol=0.06
    )


def test_external_validation_uses_training_order_and_cutoffs(simulate_panel, build_combination):
    result, cohort = (
        build_combination(simulate_panel(shifts=[-1.5, 0]), "search").fit(),
        simulate_panel(shifts=[-1, 0], seed=1),
    )
    cohort.loc[0, "a"] = np.nan
    external, complete = result.validate(cohort), cohort.dropna()
    assert external.order == result.order == [2, 1, 0]
    assert external.hum == accuracy(result.predict(complete), complete["grade"], [2, 1, 0]).hum
    pd.testing.assert_series_equal(external.cutoffs, result.cutoffs)
    assert "1 of 0" in str(external.summary())
    assert result.validate(cohort[["a", "b"]].to_numpy(), cohort["grade"]).hum == external.hum


def test_validate_inapplicable_keywords_raises(simulate_panel, build_combination):
    frame = simulate_panel()
    result = build_combination(frame).fit("equal")
    for call, message in [
        (lambda: result.validate(frame, n_folds=3), "no effect"),
        (lambda: result.validate(category=frame["grade"]), "no effect"),
        (lambda: result.validate(n_folds=16), "smallest category"),
        (lambda: result.validate(n_repeats=10**9), "n_repeats"),
        (lambda: result.conf_int(n_boot=1), "n_boot"),
        (lambda: build_combination(frame).compare_methods(validate=False, rng=1), "no effect"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="n_fold"):
        build_combination(frame).compare_methods(n_fold=3)


def build_model(frame, markers="a + b + c", **options):
    return rf.MarkerCombination.from_formula(f"grade ~ {markers}", frame, **options)


@pytest.fixture
def site_data(simulate_panel):
    frame = simulate_panel([30] * 3).assign(site=np.tile(["north", "east", "west"], 30))
    frame.loc[4, "a"] = np.nan
    return frame.sample(frac=1, random_state=0)


@pytest.mark.parametrize("options", [{}, {"weights": "w", "adjust": "~ c"}])
def test_validate_by_site_matches_manual_refits(site_data, options):
    site_data["w"] = 1 + np.arange(90) % 4
    fit = build_model(site_data, "a + b", **options).fit("step-down")
    actual, scores, table = fit.validate(cv="site"), [], 0
    for site, test_data in site_data.dropna().groupby("site"):
        training_fit = build_model(site_data[site_data["site"] != site], "a + b", **options).fit(
            "step-down"
        )
        scores.append(training_fit.predict(test_data))
        table += training_fit.validate(test_data).classification_table()
    np.testing.assert_allclose(actual.scores, pd.concat(scores)[actual.scores.index])
    np.testing.assert_allclose(actual.classification_table(), table)
    pairs = splitters.LeaveOneGroupOut().split(site_data, groups=site_data["site"])
    for cv in site_data["site"].sort_index(), site_data["site"].tolist(), pairs:
        assert fit.validate(cv=cv).hum == actual.hum
    assert "3 values of site left out in turn" in str(fit.summary(cv="site"))


@pytest.mark.parametrize(
    ("cv", "shape"),
    [
        (splitters.KFold(3), (1, 3)),
        (splitters.LeaveOneOut(), (1, 60)),
        (splitters.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0), (2, 3)),
        (splitters.StratifiedShuffleSplit(4, test_size=0.3, random_state=0), (4, 1)),
        (splitters.TimeSeriesSplit(2), (1, 2)),
    ],
)
def test_validate_sklearn_splitter_averages_out_of_fold_scores(simulate_panel, cv, shape):
    frame = simulate_panel().sample(frac=1, random_state=1)
    actual = build_model(frame).fit("equal").validate(cv=cv)
    scores = pd.concat(
        build_model(frame.iloc[train]).fit("equal").predict(frame.iloc[test])
        for train, test in cv.split(frame, frame["grade"])
    )
    np.testing.assert_allclose(actual.scores, scores.groupby(level=0).mean().reindex(frame.index))
    assert (actual.n_repeats, actual.n_folds) == shape
    assert (actual.conf_int()["std_err"] > 0).all()
    assert "nan" not in str(actual.summary())


def test_validate_invalid_cv_raises(site_data):
    fit = build_model(site_data).fit("equal")
    for options, message in [
        ({"cv": "sight"}, "no column 'sight'"),
        ({"cv": site_data["grade"]}, "no subject of 0"),
        ({"cv": site_data["site"].where(site_data["b"] > 0)}, "is missing in"),
        ({"cv": ["x"] * 90}, "2 to 10,000 sites"),
        ({"cv": [1, 2]}, "has 2 rows"),
        ({"cv": [(range(60), range(50, 90))]}, "both in a training part"),
        ({"cv": [(range(60), range(60, 99))]}, "positions among 90 rows"),
        ({"cv": "site", "n_folds": 3}, "no effect"),
        ({"cv": splitters.GroupKFold()}, "groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.validate(**options)
    with pytest.raises(ValueError, match="Pass the column itself"):
        pickle.loads(pickle.dumps(fit)).validate(cv="site")
    assert b"north" not in pickle.dumps(fit) + pickle.dumps(build_model(site_data))


def test_leave_one_out_std_err_allows_for_unstable_fit():
    # Each marker's class means are equal, so leaving a subject out reverses the fit against it.
    classes = np.repeat([0, 1], 12)
    markers = np.random.default_rng(0).normal(size=(2, 12, 3))
    markers = (markers - markers.mean(axis=1, keepdims=True)).reshape(24, 3)
    markers[12:] += 0.1
    fit = rf.MarkerCombination(classes, markers).fit("normal")
    validated = fit.validate(cv=splitters.LeaveOneOut())
    fixed = accuracy(validated.scores, classes).conf_int().loc["hum"]
    interval = validated.conf_int().loc["hum"]
    assert interval["estimate"] < 0.3
    assert interval["std_err"] > 1.6 * fixed["std_err"]
