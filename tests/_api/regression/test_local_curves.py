"""A value reported at a covariate value belongs to that value, under any study design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import rocformula as rf

X = np.array([-1.0, 1.0])


def simulate_marker(marker, n=1000, seed=0, n_classes=2):
    rng, status = np.random.default_rng(seed), np.repeat(range(n_classes), n)
    x, z, noise = rng.normal(size=(3, len(status)))
    return pd.DataFrame({"y": marker(x, z, status, noise), "x": x, "z": z, "s": z > 0, "D": status})


def compute_heteroscedastic(x, z, d, e):
    return x + d + e * np.exp(x / 2)


def compute_binormal_auc(distance):
    return special.ndtr(distance / np.sqrt(2))


def assert_near(table, truth, max_std_err=0.04):
    assert (abs(table["estimate"] - truth) < 3 * table["std_err"]).all()
    assert (table["std_err"] < max_std_err).all()


@pytest.fixture(scope="module")
def results():
    return rf.CQR.from_formula("y ~ x", simulate_marker(compute_heteroscedastic)).fit()


def test_auc_without_status_term_is_covariate_specific(results):
    assert_near(results.auc({"x": X}), compute_binormal_auc(np.exp(-X / 2)))
    assert results.contrast({"x": -1}, {"x": 1})["pvalue"].item() < 1e-4


def test_cutoff_rates_are_equal_in_threshold_evaluate_and_roc(results):
    threshold = results.threshold({"x": 1}, specificity=0.9).squeeze()
    rates = results.evaluate(threshold["estimate"], {"x": 1}).set_index("measure")["estimate"]
    point = results.roc({"x": 1}, 0.1)
    assert_allclose([rates["sensitivity"], *point["estimate"]], threshold["sensitivity"])
    assert rates["specificity"] == pytest.approx(0.9)
    assert_near(point, special.ndtr(np.exp(-0.5) + special.ndtri(0.1)), 0.05)


def test_auc_equals_area_under_points(results):
    points = results.roc({"x": 0.5}, np.linspace(0, 1, 2001))
    assert points["estimate"].is_monotonic_increasing
    area = np.trapezoid(points["estimate"], points["fpr"])
    assert results.auc({"x": 0.5})["estimate"].item() == pytest.approx(area, abs=1e-4)


def test_auc_binary_marker_matches_closed_form():
    data = simulate_marker(lambda x, z, d, e: 1 * (x + d + e > 1), 2000)
    x = np.array([-1.5, 0])
    truth = (1 + special.ndtr(x) - special.ndtr(x - 1)) / 2
    assert_near(rf.CQR.from_formula("y ~ x", data).fit().auc({"x": x}), truth, 0.02)


def test_auc_symmetric_spread_matches_closed_form():
    data = simulate_marker(lambda x, z, d, e: d + e * (0.5 + 0.7 * x**2), 500, seed=3)
    assert_near(rf.CQR.from_formula("y ~ x * D", data).fit().auc({"x": 0}), 0.921)


def test_curves_spread_that_reverses_by_level_match_closed_form():
    data = simulate_marker(lambda x, z, d, e: x + d + e * np.exp(x * np.sign(z) / 2))
    results, at = rf.CQR.from_formula("y ~ x * s * D", data).fit(), {"x": 1, "s": [False, True]}
    assert_near(results.auc(at), compute_binormal_auc(np.exp(-X / 2)), 0.05)
    cutoffs = results.threshold(at, specificity=0.9)
    assert_near(cutoffs, 1 + special.ndtri(0.9) * np.exp(X / 2), 0.5)


def test_auc_interaction_left_out_of_formula_matches_closed_form():
    data = simulate_marker(lambda x, z, d, e: d * (1 + x * z / 2) + e, 3000)
    actual = rf.CQR.from_formula("y ~ (x + z) * D", data).fit().auc({"x": X, "z": 1})
    assert_near(actual, compute_binormal_auc(1 + X / 2))


@pytest.mark.parametrize("seed", [17, 21])
@pytest.mark.parametrize("link", [np.positive, lambda y: np.exp(y / 120)])
def test_auc_dominant_covariate_matches_closed_form(seed, link):
    data = simulate_marker(lambda x, z, d, e: link(40 * x + d + e), 100, seed)
    assert_near(rf.CQR.from_formula("y ~ x * D", data).fit().auc({"x": 1}), 0.760, 0.12)


def test_hum_three_classes_matches_simulation():
    data = simulate_marker(compute_heteroscedastic, n_classes=3)
    noise = np.random.default_rng(1).normal(size=(3, 100_000))
    markers = (compute_heteroscedastic(x, 0, np.arange(3)[:, None], noise) for x in X)
    truth = [(np.diff(marker, axis=0) > 0).all(axis=0).mean() for marker in markers]
    assert_near(rf.CQR.from_formula("y ~ x", data, order=[0, 1, 2]).fit().hum({"x": X}), truth)


def test_auc_detection_limit_matches_simulation():
    def measure(*arguments):
        return np.maximum(compute_heteroscedastic(*arguments), -0.5)

    noise = np.random.default_rng(1).normal(size=(2, 100_000))
    differences = (measure(x, 0, 1, noise[1]) - measure(x, 0, 0, noise[0]) for x in X)
    truth = [(1 + np.sign(difference).mean()) / 2 for difference in differences]
    results = rf.CQR.from_formula("y ~ x * D", simulate_marker(measure)).fit()
    assert_near(results.auc({"x": X}), truth)


def test_auc_informative_weights_match_population():
    data = simulate_marker(compute_heteroscedastic, 2000)
    data["w"] = np.where(data["y"] > 1, 1.0, 3.0)
    sampled = data[data["z"] < special.ndtri(1 / data["w"])]
    results = rf.CQR.from_formula("y ~ x * D", sampled, weights="w").fit()
    assert_near(results.auc({"x": X}), compute_binormal_auc(np.exp(-X / 2)))


def test_auc_copies_within_clusters_add_no_precision():
    data = simulate_marker(compute_heteroscedastic, 300).assign(id=range(600))
    single = rf.CQR.from_formula("y ~ x * D", data).fit().auc({"x": X})
    copies = rf.CQR.from_formula("y ~ x * D", pd.concat([data] * 5), groups="id").fit()
    assert_allclose(copies.auc({"x": X})["estimate"], single["estimate"], atol=0.015)
    assert_allclose(copies.auc({"x": X})["std_err"], single["std_err"], rtol=0.3)


def test_auc_bootstrap_interval_contains_analytic_one(results):
    analytic = results.auc({"x": X})
    resampled = results.model.fit(cov_type="bootstrap", n_boot=20).auc({"x": X})
    assert_allclose(resampled["estimate"], analytic["estimate"])
    assert (resampled["ci_lower"] <= analytic["ci_lower"]).all()
    assert (resampled["ci_upper"] >= analytic["ci_upper"]).all()


def test_threshold_continuous_marker_is_continuous_in_covariate(read_shared_csv):
    data = read_shared_csv("diabetes_cairo.csv")
    results = rf.CQR.from_formula("marker ~ age * status", data, status="status").fit()
    coarse, fine = (
        results.threshold({"age": np.linspace(72, 80, n)}, specificity=0.9)["estimate"].diff()
        for n in (21, 401)
    )
    assert coarse.abs().min() > 0
    assert fine.abs().max() < coarse.abs().max() / 4


def test_auc_has_no_corner_at_end_of_range(results):
    end = results.model.exog.max()
    slopes = np.diff(results.auc({"x": end + np.array([-0.05, 0, 0.05])})["estimate"])
    assert slopes[1] == pytest.approx(slopes[0], rel=0.3, abs=2e-4)


def test_roc_ties_across_covariate_values_is_monotone():
    rng, status = np.random.default_rng(9), np.repeat([0, 1], 50)
    x = rng.integers(0, 3, 100)
    data = pd.DataFrame({"y": (2 * x + 3 * status + rng.normal(size=100)).round(), "x": x})
    results = rf.CQR.from_formula("y ~ x", data.assign(D=status)).fit()
    for table in results.roc({"x": 1}), results.adjusted_roc():
        assert table["estimate"].is_monotonic_increasing
        assert table["estimate"][50] > 0.95
