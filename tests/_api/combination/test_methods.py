from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from rocformula import MarkerCombination, accuracy, datasets
from rocformula._core.combination import fitting
from rocformula._core.combination.fitting import METHODS

CRITERIA = ["pa", "pm", "hum"]
LINEAR_METHODS = [method for method in METHODS if method != "min-max"]


def test_compare_methods_default_excludes_global(hcv, build_hcv_panel):
    model = build_hcv_panel("ALB + CHE", hcv)
    assert set(METHODS) - set(model.compare_methods(validate=False).index.levels[0]) == {"global"}
    assert len(model.compare_methods("global", validate=False)) == 1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_normal_equal_covariances_matches_fisher_direction(criterion):
    rng = np.random.default_rng(0)
    centered, step = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)), np.array([0.5, -0.2, 0.3])
    model = MarkerCombination(
        np.repeat(range(4), 30), np.vstack([centered + k * step for k in range(4)])
    )
    actual = model.fit("normal", criterion).raw_params.to_numpy()[1:]
    expected = np.linalg.solve(np.cov(centered.T), step)
    np.testing.assert_allclose(actual / actual[0], expected / expected[0], rtol=1e-5)
    assert actual @ expected > 0


@pytest.mark.parametrize("criterion", ["pa", "pm"])
def test_normal_unequal_covariances_maximizes_criterion(
    simulate_panel, build_combination, criterion
):
    frame = simulate_panel()
    frame["a"] *= 1 + frame["grade"]
    class_markers = [
        class_rows.drop(columns="grade").to_numpy() for _, class_rows in frame.groupby("grade")
    ]

    def compute_loss(weights):
        means, variances = np.transpose(
            [[(g @ weights).mean(), (g @ weights).var(ddof=1)] for g in class_markers]
        )
        aucs = stats.norm.cdf(np.diff(means) / np.sqrt(variances[1:] + variances[:-1]))
        return -aucs.mean() if criterion == "pa" else -aucs.min()

    actual = build_combination(frame).fit("normal", criterion).raw_params.to_numpy()[1:]
    assert (
        compute_loss(actual)
        <= optimize.minimize(compute_loss, [1, -1, 0], method="Nelder-Mead").fun + 1e-7
    )


@pytest.mark.parametrize(("method", "last_marker"), [("step-down", "c"), ("step-up", "a")])
def test_stepwise_last_marker_has_optimal_weight(
    simulate_panel, build_combination, method, last_marker
):
    frame = simulate_panel(shifts=[1.5, -0.7, 0])
    result = build_combination(frame).fit(method)
    partial_score = result.predict() - result.raw_params[last_marker] * frame[last_marker]
    steps = np.tan(np.linspace(-1.5, 1.5, 150))
    assert result.pa >= max(
        accuracy(partial_score + x * frame[last_marker], frame["grade"]).pa for x in steps
    )


def test_min_max_combines_extremes_of_oriented_markers(simulate_panel, build_combination):
    frame = simulate_panel(shifts=[1, -1, 0.8])
    markers = frame[["a", "b", "c"]]
    oriented = (markers - markers.mean()) / markers.std() * [1, -1, 1]
    for standardize, values in (True, oriented), (False, markers):
        result = build_combination(frame).fit("min-max", standardize=standardize)
        expected = values.agg(["max", "min"], axis=1) @ result.params
        assert np.corrcoef(result.predict(), expected)[0, 1] == pytest.approx(1)
    with pytest.raises(AttributeError, match="not linear"):
        _ = result.raw_params


def test_equal_and_best_marker_use_marker_signs(simulate_panel, build_combination):
    model = build_combination(simulate_panel(shifts=[0.6, -2]))
    np.testing.assert_allclose(model.fit("equal").params, [0.5**0.5, -(0.5**0.5)])
    assert model.fit("best-marker").params.tolist() == [0, -1]


@pytest.mark.parametrize("method", METHODS)
def test_fit_predictions_match_equation_and_indices(simulate_panel, build_combination, method):
    frame = simulate_panel().round().add([1000, 0, 0, 0])
    result = build_combination(frame).fit(method, "hum")
    assert np.linalg.norm(result.params) == pytest.approx(1)
    assert accuracy(result.predict(frame), frame["grade"]).hum == result.hum
    assert result.predict(frame.iloc[[7]]).item() == pytest.approx(result.predict()[7])
    table = pd.crosstab(frame["grade"], result.predict_category(frame), dropna=False)
    np.testing.assert_array_equal(table, result.classification_table())
    if method != "min-max":
        np.testing.assert_allclose(
            frame.eval(result.equation())["score"], result.predict(), atol=1e-4
        )


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
def test_global_dominates_linear_methods(simulate_panel, build_combination, criterion):
    model = build_combination(simulate_panel(shifts=[0.5, -0.3, 0, 0.2]).round(1))
    values = model.compare_methods(LINEAR_METHODS, criterion, validate=False)["apparent", criterion]
    assert values["global"].item() == values.max()


def test_min_max_heteroscedastic_markers_exceeds_linear(simulate_panel, build_combination):
    frame = simulate_panel([30] * 3, [0] * 4)
    frame[list("abcd")] = frame[list("abcd")].mul(3.0 ** frame["grade"], axis=0)
    assert (
        build_combination(frame).fit("min-max").pa > build_combination(frame).fit("global").pa + 0.1
    )


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "min_value"), [("pa", 0.936), ("pm", 0.933), ("hum", 0.875)])
def test_global_alzheimer_data_reaches_reference(alzheimer, criterion, min_value):
    result = alzheimer.fit("global", criterion)
    assert getattr(result, criterion) >= min_value
    assert len(result.redundant) == 2
    assert result.predict().std() > 0.05  # a direction in the rounding noise would have 1e-9


def test_equal_unstandardized_alzheimer_data_matches_reference(alzheimer):
    result = alzheimer.fit("equal", standardize=False)
    assert (result.pa, result.pm, result.hum) == pytest.approx((0.8948, 0.8815, 0.7923), abs=5e-5)


@pytest.mark.slow
def test_global_order_search_heart_data_reaches_reference():
    formula = "num ~ trestbps + chol + thalach + oldpeak"
    model = MarkerCombination.from_formula(formula, datasets.load_heart(), order="search")
    assert model.fit("global", "pm").pm >= 0.580


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_fit_nearly_collinear_markers_are_redundant(simulate_panel, build_combination, method):
    frame = simulate_panel(shifts=[0, 0])
    frame = frame.assign(twin=frame["a"] + 1e-9 * frame["grade"], total=frame["a"] + frame["b"])
    result = build_combination(frame).fit(method)
    assert result.redundant == ["twin", "total"]
    assert result.pa <= build_combination(frame[["a", "b", "grade"]]).fit("global").pa + 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS[:-1])
def test_order_search_matches_best_fixed_order(simulate_panel, build_combination, method):
    frame = simulate_panel((9, 8, 7, 6), [0.3, 0.2, 0])
    best = max(
        build_combination(frame, list(order)).fit(method).pa for order in permutations(range(4))
    )
    assert build_combination(frame, "search").fit(method).pa == pytest.approx(best)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "labels"),
    [
        ("regularized", "qwerty"),
        ("step-down", "qwertyu"),
        ("min-max", "qwertyu"),
        ("global", "qwerty"),
    ],
)
def test_order_search_many_classes_recovers_order(
    simulate_panel, build_combination, method, labels
):
    frame = simulate_panel([6] * len(labels), [2.5, -0.5])
    frame["grade"] = np.array(list(labels))[frame["grade"]]
    assert build_combination(frame, "search").fit(method).order == list(labels)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("standardize", [True, False])
def test_order_search_six_classes_matches_enumeration(monkeypatch, standardize, seed):
    rng, grade = np.random.default_rng(seed), np.repeat(range(6), 8)
    markers = rng.normal(size=(48, 3)) + rng.normal(size=(6, 3))[grade]
    model = MarkerCombination(grade, markers, "search")
    local_search_pa = model.fit("equal", standardize=standardize).pa
    monkeypatch.setattr(fitting, "MAX_ENUMERATED_CLASSES", 6)
    assert local_search_pa == pytest.approx(model.fit("equal", standardize=standardize).pa)


def test_regularized_external_hum_exceeds_unregularized(simulate_panel, build_combination):
    shifts = [0.5] * 5 + [0] * 15
    cohort = simulate_panel([500] * 3, shifts, seed=99)
    hums = [
        [
            build_combination(simulate_panel(shifts=shifts, seed=seed)).fit(m).validate(cohort).hum
            for m in METHODS[:3]
        ]
        for seed in range(6)
    ]
    default, normal, step_down = np.mean(hums, axis=0)
    assert default > max(normal, step_down)


def test_regularized_large_sample_optimizes_criterion(simulate_panel, build_combination):
    frame = simulate_panel([1500] * 3, [0, 0])
    frame["a"] += 2.0 * (frame["grade"] > 0)
    frame["b"] += 0.7 * (frame["grade"] > 1)
    pa_fit, pm_fit = (build_combination(frame).fit(criterion=name) for name in ("pa", "pm"))
    assert pa_fit.pa > pm_fit.pa + 0.02
    assert pm_fit.pm > pa_fit.pm + 0.02


@pytest.mark.slow
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("method", METHODS)
def test_fit_degenerate_samples_gives_unit_norm_params(
    simulate_panel, build_combination, method, criterion
):
    samples = {
        "wide": simulate_panel((3, 3, 3), [0.5] * 12),
        "separated": simulate_panel((4, 4, 4), [50, 1]),
        "one marker": simulate_panel((5, 5), [-1]),
        "single subjects": simulate_panel((1, 1, 1), [1, 0]),
        "constant marker": simulate_panel((5, 5, 5), [1]).assign(b=0.1),
        "equal means": pd.DataFrame(
            {"a": [-1, 1, -2, 2], "b": [1, 0, 0, 1], "grade": [0, 0, 1, 1]}
        ),
    }
    for name, frame in samples.items():
        if method == "global" and name == "wide" and criterion != "pa":
            continue
        result = build_combination(frame).fit(method, criterion)
        assert np.linalg.norm(result.params) == pytest.approx(1), name
        assert 0 <= result.hum <= result.pm <= result.pa <= 1, name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "stepdown"}, "method= must be"),
        ({"criterion": "HUM"}, "criterion= must be"),
        ({"standardize": False}, "no effect"),
        ({"rng": 1}, "no effect"),
    ],
)
def test_fit_invalid_keywords_raises(simulate_panel, build_combination, options, message):
    with pytest.raises(ValueError, match=message):
        build_combination(simulate_panel()).fit(**options)


def test_model_constant_markers_raises():
    with pytest.raises(ValueError, match="constant"):
        MarkerCombination([0, 0, 1, 1], [0.3, 0.1 + 0.2, 0.3, 0.3])


def test_from_formula_resolves_caller_functions(simulate_panel, build_combination):
    def apply_tanh(x):
        return np.tanh(x)

    frame = simulate_panel()
    actual = MarkerCombination.from_formula("grade ~ apply_tanh(a) + b + c", frame).fit()
    expected = build_combination(frame.assign(a=apply_tanh(frame["a"]))).fit()
    np.testing.assert_allclose(actual.predict(frame), expected.predict())


@pytest.mark.parametrize(("marker", "value"), [("a", 200.0), ("a", 1e5), ("b", -1e9)])
def test_regularized_single_outlier_preserves_accuracy(
    simulate_panel, build_combination, marker, value
):
    clean, cohort = simulate_panel([40] * 3), simulate_panel([1000] * 3, seed=1)
    contaminated = clean.copy()
    contaminated.loc[3, marker] = value
    expected, actual = (
        build_combination(frame).fit().validate(cohort).hum for frame in (clean, contaminated)
    )
    assert actual > 0.95 * expected


def test_regularized_nearly_equal_markers_finds_contrast(simulate_panel, build_combination):
    def simulate_collinear(size, seed):
        frame = simulate_panel([size] * 3, [0, 1.5, 0], seed)
        return frame.assign(b=frame["a"] + 0.003 * frame["b"])

    model, cohort = build_combination(simulate_collinear(30, 0)), simulate_collinear(1000, 1)
    default, normal = (model.fit(m).validate(cohort).hum for m in ("regularized", "normal"))
    assert default > 0.95 * normal > 0.5


@pytest.mark.parametrize("seed", [31, 178, 187, 230])
def test_step_down_tied_optima_ignores_units_and_row_order(seed):
    rng, grade = np.random.default_rng(seed), np.repeat([0, 1], 10)
    symptoms = rng.integers(0, 2, (20, 3)).astype(float)
    rows, units = rng.permutation(20), 10.0 ** rng.integers(-9, 9, 3)
    first = MarkerCombination(grade, symptoms).fit("step-down")
    second = MarkerCombination(grade[rows], (symptoms * units)[rows]).fit("step-down")
    np.testing.assert_allclose(first.params, second.params, atol=1e-6)


def test_compare_methods_rows_match_individual_fits(simulate_panel, build_combination):
    model = build_combination(simulate_panel())
    table = model.compare_methods(["normal", "min-max"], ["pa", "pm"], n_repeats=1)
    result = model.fit("normal", "pm")
    row = table.loc["normal"].loc["pm"]
    assert row["validated", "hum"] == result.validate(n_repeats=1).hum
    np.testing.assert_array_equal(row["coefficient"], result.params)
    assert table.shape == (4, 11)
    assert table.notna().all(axis=None)
