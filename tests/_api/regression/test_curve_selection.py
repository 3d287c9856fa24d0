"""The default curves are consistent when the location model is misspecified."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rocformula as rf

X = np.array([-0.8, 0, 0.8])
MODELS = [rf.CQR, rf.LocationScale]


def simulate_marker(marker, sizes=(1500, 1500), seed=0):
    rng, status = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    x, noise = rng.uniform(-1, 1, len(status)), rng.normal(size=len(status))
    return pd.DataFrame({"T": marker(x, status, noise), "X": x, "D": status})


def compute_binormal_auc(distance):
    return special.ndtr(distance / np.sqrt(2))


def assert_near(table, truth):
    assert (abs(table["estimate"] - truth) < 3 * table["std_err"]).all()


MARKER_MODELS = {
    "lognormal": (lambda x, d, e: np.exp(x + d + e), np.ones(3)),
    "heteroscedastic": (lambda x, d, e: x + d + np.exp(0.6 * x) * e, np.exp(-0.6 * X)),
    "curved": (lambda x, d, e: 2 * x**2 + d * (1.5 - x**2) + e, 1.5 - X**2),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("marker_model", MARKER_MODELS)
def test_auto_curve_misspecified_location_is_corrected(model, marker_model):
    marker, distance = MARKER_MODELS[marker_model]
    model = model.from_formula("T ~ X * D", simulate_marker(marker))
    results, empirical = model.fit(), model.fit(curve="empirical")
    assert (results.curve, empirical.curve) == ("local", "empirical")
    assert_near(results.auc({"X": X}), compute_binormal_auc(distance))
    assert_near(results.roc({"X": X}, 0.1), special.ndtr(distance + special.ndtri(0.1)))
    assert_near(results.threshold({"X": X}, specificity=0.9), marker(X, 0, special.ndtri(0.9)))
    assert abs(empirical.auc({"X": X})["estimate"] - compute_binormal_auc(distance)).max() > 0.05
    pd.testing.assert_frame_equal(results.cov_params(), empirical.cov_params())
    assert "Locally corrected curves" in str(results.summary())


@pytest.mark.slow
@pytest.mark.parametrize("errors", [stats.norm, stats.t(3), stats.cauchy])
def test_auto_curve_correct_location_usually_selects_empirical(errors):
    def generate_marker(x, d, e):
        return 2 * x + d * (2 + x) + errors.ppf(special.ndtr(e))

    fits = [
        rf.CQR.from_formula("T ~ X * D", simulate_marker(generate_marker, (200, 200), s)).fit()
        for s in range(20)
    ]
    empirical_fits = [results for results in fits if results.curve == "empirical"]
    assert len(empirical_fits) > len(fits) / 2
    empirical = empirical_fits[0].model.fit(curve="empirical")
    actual, expected = empirical_fits[0].auc({"X": X}), empirical.auc({"X": X})
    assert_allclose(actual["estimate"], expected["estimate"])
    assert (actual["std_err"] > expected["std_err"]).all()


def test_threshold_nhanes_data_matches_local_quantiles(read_shared_csv):
    data = (
        read_shared_csv("nhanes_diabetes.csv")
        .dropna(subset="Diabetes")
        .eval("D = Diabetes == 'Yes'")
    )
    model = rf.CQR.from_formula("np.log(BMI) ~ (Age + Gender) * D", data, weights="WTMEC2YR")
    actual = model.fit().threshold({"Age": 50, "Gender": ["female", "male"]}, specificity=0.9)
    similar_age = (
        data[data["Age"].between(47, 53) & ~data["D"]].dropna(subset="BMI").groupby("Gender")
    )
    local_quantiles = [
        np.quantile(g["BMI"], 0.9, weights=g["WTMEC2YR"], method="inverted_cdf")
        for _, g in similar_age
    ]
    assert np.sign(np.diff(actual["estimate"])) == np.sign(np.diff(local_quantiles))
    assert_allclose(actual["estimate"], local_quantiles, atol=2)


def test_adjusted_auc_psa_data_matches_control_residuals(read_shared_csv):
    psa = read_shared_csv("caret_psa.csv")
    results = rf.LocationScale.from_formula("marker1 ~ age", psa, status="status").fit(
        curve="empirical"
    )
    controls = psa["status"] == 0
    line = np.polyfit(psa["age"][controls], psa["marker1"][controls], 1)
    resid = psa["marker1"] - np.polyval(line, psa["age"])
    pairs = stats.mannwhitneyu(resid[~controls], resid[controls]).statistic
    area = results.adjusted_auc()["estimate"].item()
    assert area == pytest.approx(pairs / controls.sum() / (~controls).sum())
    assert area == pytest.approx(0.820, abs=5e-4)


@pytest.mark.parametrize("curve", ["empirical", "flexible"])
def test_placement_values_ignore_case_markers(data, curve):
    shifted_cases = data.assign(T=data["T"] + 5 * data["D"] * data["X"])
    first, second = (
        rf.CQR.from_formula("T ~ X", d).fit(curve=curve) for d in (data, shifted_cases)
    )
    assert_allclose(first.placement_values(data), second.placement_values(data), atol=0.005)


@pytest.mark.parametrize("model", [*MODELS, rf.TransformationModel])
def test_auc_small_matched_sets_raises_with_hint(model):
    data = simulate_marker(lambda x, d, e: d + e, (40, 40)).assign(pair=np.arange(80) % 40)
    results = model.from_formula("T ~ C(pair)", data).fit()
    for call in (results.adjusted_auc, lambda: results.auc({"pair": 1})):
        with pytest.raises(ValueError, match="groups='pair'"):
            call()
    assert "No area is shown" in str(results.summary())


@pytest.mark.slow
def test_auto_limits_ceiling_in_small_class_is_detected():
    def generate_marker(x, d, e):
        return np.minimum(x + 4 * d + e, 4)

    fits = [
        rf.CQR.from_formula("T ~ X * D", simulate_marker(generate_marker, (950, 50), s)).fit()
        for s in range(20)
    ]
    assert all("Detection limit" in str(results.summary()) for results in fits[:3])
    assert sum(results.pvalues["X:D"] < 0.05 for results in fits) <= 4


@pytest.mark.parametrize("model", MODELS)
def test_threshold_probability_marker_stays_in_unit_interval(model):
    data = simulate_marker(lambda x, d, e: special.expit(2 * x + 1.5 * d + 1.5 * e), (150, 150))
    actual = (
        model.from_formula("T ~ X * D", data)
        .fit()
        .threshold({"X": [-1, 1]}, specificity=[0.1, 0.99])
    )
    assert actual[["estimate", "ci_lower", "ci_upper"]].stack().between(0, 1).all()


def test_threshold_extrapolated_cutoff_adds_note(results):
    assert (
        "beyond the observed values" in results.threshold({"X": 30}, specificity=0.9)["note"].item()
    )


@pytest.mark.parametrize("model", [*MODELS, rf.TransformationModel])
def test_auc_binary_noise_marker_is_half(model):
    results = model.from_formula("T ~ X * D", simulate_marker(lambda x, d, e: 1 * (e > 0))).fit()
    assert_allclose(results.auc({"X": X})["estimate"], 0.5, atol=0.05)


def test_adjusted_auc_level_without_controls_adds_note(eight_subjects):
    results = rf.CQR.from_formula("T ~ site", eight_subjects.assign(site=list("AABBABCC"))).fit()
    assert "site" in results.adjusted_auc()["note"].item()


@pytest.mark.slow
@pytest.mark.parametrize("model", [*MODELS, rf.TransformationModel])
def test_case_only_covariate_keeps_controls(model):
    data = simulate_marker(lambda x, d, e: x + e).assign(stage=np.arange(3000) % 3 + 1.0)
    data["T"] += data["D"] * data["stage"] / 2
    data["stage"] = data["stage"].where(data["D"] == 1)
    results, stages = model.from_formula("T ~ X + stage:D", data).fit(), np.array([1, 3])
    assert results.nobs == 3000
    assert "stage = 2" in str(results.summary())
    assert_near(results.auc({"X": 0, "stage": stages}), compute_binormal_auc(stages / 2))
    assert_near(results.adjusted_auc(at={"stage": stages}), compute_binormal_auc(stages / 2))
    assert_near(results.threshold({"X": 0}, specificity=0.9), special.ndtri(0.9))


@pytest.mark.slow
def test_youden_smoothed_cutoff_reduces_error_and_keeps_coverage():
    truth, by_curve = 2 * special.ndtr(0.5) - 1, {"auto": [], "empirical": []}
    for seed in range(40):
        model = rf.CQR.from_formula(
            "T ~ X * D", simulate_marker(lambda x, d, e: x + d + e, (150, 150), seed)
        )
        for curve, tables in by_curve.items():
            tables.append(model.fit(curve=curve).threshold({"X": 0}, criterion="youden"))
    smoothed, empirical = map(pd.concat, by_curve.values())
    assert ((smoothed["youden_lower"] < truth) & (truth < smoothed["youden_upper"])).sum() >= 35
    assert np.mean((smoothed["estimate"] - 0.5) ** 2) < 0.8 * np.mean(
        (empirical["estimate"] - 0.5) ** 2
    )
    assert_allclose(smoothed["youden"], smoothed["sensitivity"] + smoothed["specificity"] - 1)


def test_compare_models_ranks_by_crps_in_marker_units():
    data = simulate_marker(lambda x, d, e: np.exp(x + d + e / 2), (400, 400))
    formulas = {"none": "T ~ 1", "raw": "T ~ X * D", "log": "np.log(T) ~ X * D"}
    fits = {n: rf.CQR.from_formula(f, data).fit(curve="empirical") for n, f in formulas.items()}
    table = rf.compare_models(fits)
    assert table.index.tolist() == ["log", "raw", "none"]
    assert table.loc["raw", "spread_pvalue"] < 1e-6
    grid = np.linspace(*data["T"].quantile([0.01, 0.99]), 2000)
    truth = special.ndtr(2 * (np.log(grid) - (data["X"] + data["D"]).to_numpy()[:, None]))
    score = np.trapezoid((truth - (data[["T"]].to_numpy() <= grid)) ** 2, grid).mean()
    assert table.loc["log", "crps"] == pytest.approx(score, rel=0.02)
    with pytest.raises(ValueError, match="other rows"):
        rf.compare_models(fits | {"fewer": rf.CQR.from_formula("T ~ X", data[1:]).fit()})


@pytest.mark.parametrize(
    ("sizes", "shift"), [((6000, 6000), 1), ((12_000, 300), 1), ((5000, 5000), 5)]
)
def test_flexible_curve_binned_baseline_approximates_exact(sizes, shift, monkeypatch):
    rng, status = np.random.default_rng(0), np.repeat([0, 1], sizes)
    x = rng.uniform(0, 2, len(status))
    data = pd.DataFrame(
        {"T": np.exp(x + shift * status + rng.normal(size=len(x))), "X": x, "D": status}
    )

    def compute_tables():
        results, at = (
            rf.CQR.from_formula("T ~ X * D", data).fit(curve="flexible"),
            {"X": [0.2, 1.8]},
        )
        tables = results.auc(at), results.roc(at, [0.01, 0.2]), results.adjusted_auc()
        return pd.concat([*tables, results.threshold(at, specificity=[0.9, 0.999])])

    coarse = compute_tables()
    monkeypatch.setattr(
        "rocformula._core.models.cumulative_link.baseline.MAX_EXACT_CLASS_SIZE", 10**9
    )
    exact = compute_tables()
    assert not coarse.equals(exact)
    assert ((coarse["estimate"] - exact["estimate"]).abs() <= 0.3 * exact["std_err"] + 1e-6).all()
    np.testing.assert_allclose(coarse["std_err"], exact["std_err"], rtol=0.15, atol=1e-6)


def test_adjusted_roc_interpolated_errors_approximate_exact(monkeypatch):
    data = simulate_marker(lambda x, d, e: x + d + e, (8000, 8000))
    results, rates = (
        rf.CQR.from_formula("T ~ X * D", data).fit(),
        [0, 0.001, 0.05, 0.1, 0.3, 0.6, 1],
    )
    interpolated = results.adjusted_roc(rates)
    with monkeypatch.context() as patch:
        patch.setattr("rocformula._core.measures.adjusted._MAX_EXACT_CLASS_SIZE", np.inf)
        exact = results.adjusted_roc(rates)
    assert not interpolated.equals(exact)
    assert_allclose(interpolated["std_err"], exact["std_err"], rtol=0.08)
    assert_allclose(results.adjusted_roc(0.1)["std_err"], interpolated["std_err"][3])
