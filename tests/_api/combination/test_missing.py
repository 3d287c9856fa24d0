import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

HCV_ORDER = ["0=Blood Donor", "1=Hepatitis", "2=Fibrosis", "3=Cirrhosis"]


def mask_cells(frame, columns, proportion, seed=0):
    is_missing = np.random.default_rng(seed).random((len(frame), len(columns))) < proportion
    return frame.assign(**frame[columns].mask(is_missing))


@pytest.fixture
def incomplete_panel(simulate_panel):
    return mask_cells(simulate_panel([40] * 3, [1.5, 1, 0, 0]), list("abcd"), 0.15)


def test_unselected_marker_costs_no_rows():
    data = rf.datasets.load_hcv().query("Category in @HCV_ORDER")
    model = rf.MarkerCombination.from_formula("Category ~ . - Age - Sex", data, order=HCV_ORDER)
    fit = model.fit(max_markers=3)
    assert fit.predict().index.equals(data.dropna(subset=fit.selected).index)
    assert fit.validate(data).hum == fit.hum
    validated = fit.validate(n_repeats=1)
    assert validated.scores.notna().sum() > 600
    assert validated.hum == pytest.approx(0.48, abs=0.08)
    assert (fit.predict_category(data[data["ALP"].isna()]) == HCV_ORDER[0]).sum() <= 4


def test_drop_without_selection_equals_complete_cases(incomplete_panel, build_combination):
    fit, expected = (
        build_combination(frame).fit("normal")
        for frame in (incomplete_panel, incomplete_panel.dropna())
    )
    pd.testing.assert_series_equal(fit.predict(), expected.predict())
    assert fit.validate(n_repeats=1).hum == expected.validate(n_repeats=1).hum
    assert "Rows with a missing value were dropped" in str(fit.validate(n_repeats=1).summary())


def test_empty_candidate_changes_no_coefficient(incomplete_panel, build_combination):
    expected = build_combination(incomplete_panel).fit("step-down", max_markers=2)
    controls_only = incomplete_panel["a"].where(incomplete_panel["grade"] == 0)
    frame = incomplete_panel.assign(e=np.nan, f=controls_only)
    fit = build_combination(frame).fit("step-down", max_markers=2)
    assert set(fit.selected) == {"a", "b"}
    pd.testing.assert_series_equal(fit.predict(), expected.predict())
    complete = build_combination(frame[["grade", "a", "b"]].dropna()).fit("step-down")
    pd.testing.assert_series_equal(fit.predict(), complete.predict())


def test_validate_sizes_equals_selected_fit(incomplete_panel, build_combination):
    model = build_combination(incomplete_panel)
    model.fit("step-up").save(file := io.BytesIO())
    table = rf.load(io.BytesIO(file.getvalue())).validate_sizes([1], n_repeats=1)
    assert table["estimate"].item() == model.fit("step-up", max_markers=1).validate(n_repeats=1).hum


def test_imputation_uses_training_medians_of_each_fold(incomplete_panel):
    train, test = np.arange(0, 120, 2), np.arange(1, 120, 2)
    model = rf.MarkerCombination.from_formula("grade ~ .", incomplete_panel, missing="impute")
    filled = incomplete_panel.fillna(incomplete_panel.iloc[train].median())
    expected = rf.MarkerCombination.from_formula("grade ~ .", filled.iloc[train]).fit("normal")
    scores = model.fit("normal").validate(cv=[(train, test)]).scores
    assert_allclose(scores.dropna(), expected.predict(filled.iloc[test]), atol=1e-9)


@pytest.mark.parametrize("transform", ["auto", None])
def test_imputed_scores_match_equation_and_saved_fit(incomplete_panel, transform):
    frame = incomplete_panel.assign(a=np.exp(incomplete_panel["a"]))
    fit = rf.MarkerCombination.from_formula("grade ~ .", frame, missing="impute")
    fit = fit.fit(transform=transform, max_markers=3)
    assert_allclose(fit.scaling["fill_value"], frame[list("abcd")].median())
    assert_allclose(frame.eval(fit.equation())["score"], fit.predict(), atol=1e-4)
    fit.save(file := io.BytesIO(), remove_data=True)
    loaded = rf.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.predict(frame), fit.predict())
    assert loaded.validate(frame).hum == fit.hum
    assert loaded.validate(frame, missing="drop").nobs == len(frame.dropna(subset=fit.selected))


def test_formula_terms_are_fitted_to_available_values(incomplete_panel):
    frame = incomplete_panel.assign(
        site=pd.Series(list("xyz") * 40).mask(incomplete_panel["d"].isna()),
        positive=np.exp(incomplete_panel["b"]),
    )
    formula = "grade ~ center(a) + np.log(positive) + site + a:c"
    fit = rf.MarkerCombination.from_formula(formula, frame, missing="impute").fit("normal")
    fill_values = fit.scaling["fill_value"]
    assert fill_values["center(a)"] == pytest.approx(frame["a"].median() - frame["a"].mean())
    assert fill_values["a:c"] == pytest.approx((frame["a"] * frame["c"]).median())
    row_scores = [fit.predict(frame.iloc[[row]]).item() for row in range(12)]
    assert_allclose(row_scores, fit.predict()[:12])


def test_wide_table_without_complete_row_hint_works():
    classes = np.repeat([0, 1], 70)
    markers = pd.DataFrame(np.random.default_rng(1).normal(size=(140, 149))).add_prefix("m")
    markers[["m0", "m1"]] += 1.5 * classes[:, None]
    markers = mask_cells(markers, list(markers), 0.06)
    model = rf.MarkerCombination(classes, markers)
    with pytest.raises(ValueError, match="No row is complete.*'impute'.*max_markers") as error:
        model.fit()
    assert len(str(error.value)) < 300
    assert set(model.fit(max_markers=2).selected) == {"m0", "m1"}
    assert len(model.fit(max_markers=149).predict()) >= 4
    imputed = rf.MarkerCombination(classes, markers, missing="impute").fit()
    assert set(imputed.params.nlargest(2).index) == {"m0", "m1"}


def test_invalid_missing_policy_raises(incomplete_panel, build_combination):
    with pytest.raises(ValueError, match="'impute'"):
        rf.MarkerCombination.from_formula("grade ~ .", incomplete_panel, missing="mean")
    with pytest.raises(ValueError, match="Values are missing for 'a'"):
        rf.MarkerCombination.from_formula("grade ~ .", incomplete_panel, missing="raise")
    with pytest.raises(ValueError, match="Pass it to MarkerCombination"):
        build_combination(incomplete_panel).fit().validate(incomplete_panel, missing="impute")


DESIGNS = {
    "plain": {},
    "search": {"order": "search"},
    "weights": {"weights": "w", "groups": "id"},
    "counts": {"freq_weights": "n"},
    "adjust": {"adjust": "~ age"},
    "verification": {"verification": "~ age"},
    "time": {"time": "days", "horizon": 1.0},
}


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["drop", "impute"])
@pytest.mark.parametrize("design", DESIGNS)
def test_selection_with_missing_markers_supports_design(design, missing):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 5)), columns=[*"abcd", "age"])
    event_times = rng.exponential(np.exp(-frame["a"] - frame["b"] / 2))
    censoring_times = rng.exponential(3, 200)
    frame = mask_cells(frame, list("abcd"), 0.15).assign(
        D=1.0 * (event_times < (censoring_times if design == "time" else 1)),
        days=np.minimum(event_times, censoring_times),
        w=rng.uniform(1, 3, 200),
        n=rng.integers(1, 3, 200),
        id=np.arange(200) // 2,
    )
    if design == "verification":
        frame["D"] = frame["D"].mask(rng.random(200) < 0.3)

    def fit_panel(formula, rows, **options):
        model = rf.MarkerCombination.from_formula(formula, rows, missing=missing, **DESIGNS[design])
        return model.fit(**options)

    fit = fit_panel("D ~ a + b + c + d", frame, max_markers=2)
    assert fit.selected[0] == "a"
    scorable = frame if missing == "impute" else frame.dropna(subset=fit.selected)
    assert set(fit.predict().index) == set(scorable.index)
    validated = fit.validate(n_repeats=1)
    assert 0.7 < validated.auc()["estimate"].item() < 0.92
    shuffled = fit_panel("D ~ d + c + b + a", frame.sample(frac=1, random_state=0), max_markers=2)
    assert shuffled.validate(n_repeats=1).hum == pytest.approx(validated.hum)
    assert "validated" in str(fit.summary(n_repeats=1))
    assert fit.validate_predictions(n_folds=2).auc()["estimate"].item() > 0.65
    assert fit.compare(fit_panel("D ~ c + d", frame), n_repeats=1)["estimate"].iloc[0] > 0.1
    assert np.isfinite(fit.conf_int(n_boot=20)).all(axis=None)
    assert np.isfinite(fit.grey_zone()).all(axis=None)
    assert fit.get_points_table().points["points"].max() == 100
