import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from rocformula import MarkerCombination


@pytest.fixture
def simulate_wide_panel():
    def simulate_wide_panel(seed=0, shift=0.8, size=100, width=200):
        rng, grade = np.random.default_rng(seed), np.repeat(range(3), size)
        markers = rng.normal(size=(len(grade), width))
        markers[:, [3, 7, 11]] += np.outer(grade, [shift, -shift, shift])
        return pd.DataFrame(markers).add_prefix("m").assign(grade=grade)

    return simulate_wide_panel


@pytest.mark.parametrize(
    ("method", "max_markers", "order"),
    [("regularized", 3, None), ("regularized", "auto", "search"), ("step-up", 3, None)],
)
def test_selection_200_markers_recovers_informative_ones(
    simulate_wide_panel, build_combination, method, max_markers, order
):
    fit = build_combination(simulate_wide_panel(), order).fit(method, max_markers=max_markers)
    assert set(fit.selected) == {"m3", "m7", "m11"} == set(fit.params.index[fit.params != 0])
    assert set(re.findall(r"m\d+", fit.equation())) == {"m3", "m7", "m11"}


def test_selection_skips_duplicate_and_ignores_order_and_units(simulate_panel, build_combination):
    frame = simulate_panel([80] * 3, [1.2, 0.6, 0, 0])
    frame["copy"] = frame["a"] + 0.05 * frame["d"]
    fit = build_combination(frame).fit(max_markers=2)
    assert "b" in fit.selected
    other = frame.sample(frac=1, random_state=0).iloc[:, ::-1].assign(b=lambda d: 1e6 * d["b"])
    for max_markers in 2, "auto":
        first, second = (
            build_combination(d).fit(max_markers=max_markers).params for d in (frame, other)
        )
        np.testing.assert_allclose(first, second[first.index], atol=1e-6)
    np.testing.assert_allclose(
        build_combination(frame).fit(max_markers=9).params, build_combination(frame).fit().params
    )


def test_validate_repeats_selection_in_each_fold(simulate_wide_panel, build_combination):
    fits = [
        build_combination(simulate_wide_panel(seed, 0, 20, 60)).fit("step-down", max_markers=3)
        for seed in range(20)
    ]
    validations = [fit.validate(n_repeats=1) for fit in fits]
    assert np.mean([fit.hum for fit in fits]) > 0.4
    assert np.mean([validation.hum for validation in validations]) == pytest.approx(1 / 6, abs=0.04)
    assert np.mean([validation.youden for validation in validations]) == pytest.approx(0, abs=0.06)
    assert validations[0].selection_frequency.sum() == pytest.approx(3)
    assert (validations[0].selection_frequency > 0).sum() > 3


def test_predict_requires_only_selected_markers(simulate_wide_panel, build_combination):
    frame, new_rows = simulate_wide_panel(width=20), simulate_wide_panel(1, width=20)
    fit = build_combination(frame).fit(max_markers=3)
    selected_only = new_rows[[*fit.selected, "grade"]]
    pd.testing.assert_series_equal(
        fit.predict(selected_only), fit.predict(new_rows.assign(m0=np.nan))
    )
    np.testing.assert_allclose(fit.predict(selected_only), fit.predict(new_rows.to_numpy()[:, :-1]))
    assert fit.validate(selected_only).hum == fit.validate(new_rows).hum
    assert "training rows" in fit.validate(frame).summary().title


def test_validate_sizes_matches_individual_fits(simulate_wide_panel, build_combination):
    model = build_combination(simulate_wide_panel(size=30, width=12))
    fit = model.fit("step-down", max_markers=2)
    table = fit.validate_sizes([3, 1], n_repeats=1)
    expected = [model.fit("step-down", max_markers=k).validate(n_repeats=1).hum for k in (1, 3)]
    assert table["estimate"].tolist() == expected
    line = fit.plot_sizes([1, 3], n_repeats=1, ax=Figure().add_subplot()).lines[0]
    assert line.get_ydata().tolist() == expected


@pytest.mark.slow
def test_formula_dot_excludes_design_columns(simulate_panel):
    frame = (
        simulate_panel()
        .rename(columns={"b": "IL-6"})
        .assign(id=range(60), w=2.0, age=np.arange(60) % 7)
    )
    frame["free text"] = None

    def get_marker_names(formula, **design_options):
        return MarkerCombination.from_formula(formula, frame, **design_options).exog_names

    assert get_marker_names('grade ~ . - id - Q("free text")', weights="w", adjust="~ age") == [
        "a",
        "IL-6",
        "c",
    ]
    assert get_marker_names("grade ~ .-(w+age+a+Q('free text')) + I(0.5 * a)", groups="id") == [
        "IL-6",
        "c",
        "I(0.5 * a)",
    ]
    with pytest.raises(ValueError, match="no column 'idd'"):
        get_marker_names("grade ~ . - idd")
    frame = pd.DataFrame(np.eye(6, 1_002)).add_prefix("m").assign(grade=[0, 1] * 3)
    assert len(get_marker_names("grade ~ . - m0 - m1")) == 1_000
    with pytest.raises(ValueError, match="limit is 1,000"):
        get_marker_names("grade ~ . - m0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_markers": 0}, "whole number"),
        ({"max_markers": "best"}, "'auto'"),
        ({"max_markers": 2, "method": "normal"}, "max_markers"),
        ({"fpr_range": (0, 0.2)}, "two categories"),
        ({"fpr_range": (0, 0.2), "tpr_range": (0.8, 1)}, "not both"),
        ({"criterion": "pauc"}, "needs a range"),
    ],
)
def test_fit_invalid_selection_options_raises(simulate_panel, build_combination, options, message):
    with pytest.raises(ValueError, match=message):
        build_combination(simulate_panel()).fit(**options)
