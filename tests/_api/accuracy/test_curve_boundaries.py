"""Estimates and intervals at the endpoints of a curve, and under complete separation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import rocformula as rf

EIGHT_SUBJECTS = pd.DataFrame({"D": [0] * 4 + [1] * 4, "y": [1, 2, 4, 6, 3, 5, 7, 8]})
STEP_CURVE_CONFIGS = {
    "empirical": (rf.CQR, {"curve": "empirical"}),
    "flexible": (rf.CQR, {"curve": "flexible"}),
    "bootstrap": (rf.CQR, {"curve": "empirical", "cov_type": "bootstrap", "n_boot": 20}),
    "transformation": (rf.TransformationModel, {}),
}
CONFIGS = STEP_CURVE_CONFIGS | {"binormal": (rf.LocationScale, {"curve": "binormal"})}


def fit_config(config, formula, data, **options):
    model, fit_options = CONFIGS[config]
    return model.from_formula(formula, data, **options).fit(**fit_options)


@pytest.mark.parametrize("config", STEP_CURVE_CONFIGS)
@pytest.mark.parametrize(("direction", "sign"), [("higher", 1), ("lower", -1)])
def test_roc_at_endpoints_matches_attainable_rate(config, direction, sign):
    results = fit_config(
        config, "y ~ 1", EIGHT_SUBJECTS.assign(y=sign * EIGHT_SUBJECTS["y"]), direction=direction
    )
    for table in (
        results.roc(fpr=0),
        results.specificity(sensitivity=1),
        results.adjusted_roc(fpr=0),
    ):
        (row,) = table.itertuples()
        assert row.estimate == pytest.approx(0.5)
        assert row.ci_lower == 0
        assert row.ci_upper > 0.8
        assert row.std_err > 0
        assert "support" in row.note
    assert results.roc(fpr=1e-6)["ci_upper"][0] == pytest.approx(results.roc(fpr=0)["ci_upper"][0])


def test_roc_zero_fpr_excludes_case_tied_with_control(fit_cqr):
    results = fit_cqr("y ~ 1", EIGHT_SUBJECTS.replace({"y": {7: 6}}))
    assert results.roc(fpr=0)["estimate"][0] == results.adjusted_roc(fpr=0)["estimate"][0] == 0.25


def test_roc_zero_fpr_with_covariate_uses_residuals(binary_data):
    results = fit_config("empirical", "y ~ x", binary_data)
    errors = binary_data["y"] - results.params["x"] * binary_data["x"]
    attained = (errors[binary_data["D"] == 1] > errors[binary_data["D"] == 0].max()).mean()
    assert_allclose(results.roc({"x": [-1, 1]}, fpr=0)["estimate"], attained)


def test_roc_binormal_zero_fpr_is_zero_with_note():
    (row,) = fit_config("binormal", "y ~ 1", EIGHT_SUBJECTS).roc(fpr=0).itertuples()
    assert row.estimate == 0
    assert "smooth" in row.note


def test_compare_zero_fpr_gives_difference(fit_cqr):
    other = fit_cqr("y ~ 1", EIGHT_SUBJECTS.replace({"y": {7: 4.5}}))
    (row,) = rf.compare(fit_cqr("y ~ 1", EIGHT_SUBJECTS), other, fpr=0).itertuples()
    assert row.estimate == 0.25
    assert row.ci_lower < 0


def generate_swapped_rankings(sizes, max_swaps):
    """Yield (better, worse) rankings that differ by one swap, up to `max_swaps` from perfect."""
    rankings = {tuple(np.repeat(range(len(sizes)), sizes).tolist())}
    for _ in range(max_swaps):
        pairs = [
            (better, (*better[:i], better[i + 1], better[i], *better[i + 2 :]))
            for better in rankings
            for i in np.flatnonzero(np.diff(better) > 0)
        ]
        yield from pairs
        rankings = {worse for _, worse in pairs}


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(15, 15), (6, 30), (50, 50), (10, 10, 10)])
def test_accuracy_lower_limit_is_monotone_in_ranking(sizes):
    for pair in generate_swapped_rankings(sizes, 5):
        better, worse = (rf.accuracy(range(len(g)), np.array(g)).conf_int() for g in pair)
        assert (worse["ci_lower"] <= better["ci_lower"] + 1e-12).all()


@pytest.mark.slow
@pytest.mark.parametrize("config", ["empirical", "flexible", "transformation"])
@pytest.mark.parametrize("area_range", [{}, {"fpr_range": (0, 0.2)}, {"tpr_range": (0.5, 1)}])
def test_auc_lower_limit_is_monotone_in_ranking(config, area_range):
    for pair in generate_swapped_rankings((15, 15), 4):
        frames = (pd.DataFrame({"y": range(30), "D": status}) for status in pair)
        better, worse = (fit_config(config, "y ~ 1", data).auc(**area_range) for data in frames)
        assert worse["ci_lower"][0] <= better["ci_lower"][0] + 1e-9


def test_auc_negated_marker_mirrors_interval(fit_cqr):
    data = pd.DataFrame({"y": [*range(14), 15, 14, *range(16, 30)], "D": np.repeat([0, 1], 15)})
    original, negated = fit_cqr("y ~ 1", data).auc(), fit_cqr("I(-y) ~ 1", data).auc()
    assert negated["ci_upper"][0] == pytest.approx(1 - original["ci_lower"][0])


def test_partial_auc_lower_limit_adds_boundary_margin(fit_cqr, binary_data):
    controls, stop = 50, 0.1
    (row,) = (
        fit_cqr("y ~ 1", binary_data[::2].eval("y = y - x + D"))
        .auc(fpr_range=(0, stop))
        .itertuples()
    )
    proportion, critical = row.estimate / stop, stats.t.ppf(0.975, 2 * controls * stop - 2)

    def compute_lower_limit(std_err):
        margin = critical * std_err / stop / (proportion * (1 - proportion))
        return stop * special.expit(special.logit(proportion) - margin)

    boundary_margin = row.estimate * (1 - stop) / (controls * stop + 1)
    assert row.ci_lower == pytest.approx(
        compute_lower_limit(np.sqrt(row.std_err**2 + boundary_margin**2 / 2))
    )
    assert row.ci_lower < 0.97 * compute_lower_limit(row.std_err)


@pytest.mark.parametrize("config", CONFIGS)
@pytest.mark.parametrize(("terms", "at"), [("1", None), ("x * D", {"x": 0})])
def test_compare_separated_fit_with_itself_has_zero_std_err(binary_data, config, terms, at):
    data = binary_data[::5].eval("y = y + 50 * D")
    results, rescaled = (fit_config(config, f"{y} ~ {terms}", data) for y in ("y", "I(2 * y + 1)"))
    for other in results, rescaled:
        assert rf.compare(results, other, at=at)["std_err"][0] == 0
    assert rf.compare(results, results, at=at, paired=False)["std_err"][0] > 0.05


def test_compare_different_separated_markers_has_positive_std_err(fit_cqr, binary_data):
    data = binary_data[::5].eval("y = y + 50 * D").eval("z = x + 50 * D")
    assert rf.compare(fit_cqr("y ~ 1", data), fit_cqr("z ~ 1", data))["std_err"][0] > 0.05


def test_contrast_separated_identical_curves_has_zero_std_err(binary_data):
    data = binary_data[::5].eval("y = y + 50 * D")
    additive, interacting = (
        fit_config("empirical", f"y ~ {terms}", data) for terms in ("x", "x * D")
    )
    assert additive.contrast({"x": 1}, {"x": 0})["std_err"][0] == 0
    same, different = interacting.contrast({"x": [0, 1]}, {"x": 0})["std_err"]
    assert same == 0
    assert different > 0.05


@pytest.mark.parametrize("config", STEP_CURVE_CONFIGS)
def test_plot_roc_step_curve_has_exact_vertices(config):
    line = fit_config(config, "y ~ 1", EIGHT_SUBJECTS.replace({"y": {6: 9}})).plot_roc().lines[1]
    corners = [(0, 0), (1, 0), (1, 3), (2, 3), (2, 4), (4, 4)]
    assert_allclose(4 * line.get_xydata(), corners, atol=1e-6)


@pytest.mark.parametrize("config", ["empirical", "flexible", "transformation"])
@pytest.mark.parametrize("marker", ["y", "np.round(y)", "np.maximum(y, -0.5)"])
def test_plot_roc_line_area_matches_auc(binary_data, config, marker):
    results, at = fit_config(config, f"{marker} ~ x * D", binary_data[::3]), {"x": [-1, 0.5]}
    lines = results.plot_roc(at, pooled=True, adjusted=True).lines[1:]
    areas = [
        *results.auc(at)["estimate"],
        *results.pooled_auc().estimate,
        *results.adjusted_auc().estimate,
    ]
    assert_allclose([np.trapezoid(*line.get_xydata().T[::-1]) for line in lines], areas, atol=1e-7)
    assert_array_equal([line.get_xydata()[[0, -1]] for line in lines], [[[0, 0], [1, 1]]] * 4)
