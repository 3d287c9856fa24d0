"""Intervals keep their coverage when one unit has most of the weight of its class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rocformula as rf

CLASS_SIZE = 40
TRUE_AUC = stats.norm.cdf(1 / np.sqrt(2))
AT = {"x": 0}


def simulate_weighted_data(seed, dominant_row):
    """Both markers have the AUC `TRUE_AUC` at every value of the covariate."""
    x, error, other = np.random.default_rng(seed).normal(size=(3, 2 * CLASS_SIZE))
    status, weights = np.repeat([0, 1], CLASS_SIZE), np.ones(2 * CLASS_SIZE)
    weights[dominant_row] = 1000
    columns = {"y": status + error, "z": status + other, "x": x, "D": status, "w": weights}
    return pd.DataFrame(columns)


def is_in_interval(table, truth):
    return table["ci_lower"].iloc[0] <= truth <= table["ci_upper"].iloc[0]


@pytest.mark.slow
@pytest.mark.parametrize("dominant_row", [0, -1], ids=["control", "case"])
def test_intervals_dominant_weight_keep_coverage(fit_cqr, dominant_row):
    is_covered = []
    for seed in range(60):
        data = simulate_weighted_data(seed, dominant_row)
        results, other = (fit_cqr(f"{marker} ~ 1", data, weights="w") for marker in "yz")
        estimates = [
            (results.auc(), TRUE_AUC),
            (results.roc(fpr=0.3), stats.norm.cdf(1 + stats.norm.ppf(0.3))),
            (results.threshold(specificity=0.7), stats.norm.ppf(0.7)),
            (results.threshold(sensitivity=0.7), 1 - stats.norm.ppf(0.7)),
            (rf.compare(results, other), 0),
        ]
        is_covered.append([is_in_interval(*pair) for pair in estimates])
    assert np.mean(is_covered, axis=0).min() >= 0.88


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (rf.CQR, {"curve": "empirical"}),
        (rf.CQR, {"curve": "flexible"}),
        (rf.CQR, {"curve": "empirical", "cov_type": "bootstrap", "n_boot": 20}),
        (rf.LocationScale, {"curve": "binormal"}),
        (rf.TransformationModel, {}),
    ],
)
def test_auc_dominant_weight_keeps_coverage_in_every_model(model, options):
    studies = (simulate_weighted_data(seed, -1) for seed in range(8))
    fits = (model.from_formula("y ~ x", data, weights="w").fit(**options) for data in studies)
    assert sum(is_in_interval(results.auc(AT), TRUE_AUC) for results in fits) >= 7


def test_auc_std_err_dominant_weight_uses_effective_size(fit_cqr):
    data = simulate_weighted_data(0, -1)
    cases, controls = data.query("D == 1"), data.query("D == 0")
    placements = (cases["y"].to_numpy()[:, None] > controls["y"].to_numpy()).mean(axis=1)
    effective_size = cases["w"].sum() ** 2 / (cases["w"] ** 2).sum()
    table = fit_cqr("y ~ 1", data, weights="w").auc()
    assert table["std_err"][0] == pytest.approx(placements.std() / np.sqrt(effective_size), rel=0.1)
    assert (
        f"40 cases weigh unevenly, and have an effective size of {effective_size:.1f}"
        in table.note[0]
    )


def test_auc_large_cluster_matches_dominant_weight(fit_cqr):
    data = simulate_weighted_data(0, -1).assign(id=range(2 * CLASS_SIZE))
    repeated = data.loc[data.index.repeat(data["w"].astype(int))].reset_index(drop=True)
    by_rows, by_weight = (
        fit_cqr("y ~ 1", repeated, groups="id"),
        fit_cqr("y ~ 1", data, weights="w"),
    )
    pd.testing.assert_frame_equal(by_rows.auc(), by_weight.auc())


def test_auc_equal_weights_matches_unweighted(fit_cqr, binary_data):
    unweighted, weighted = (
        fit_cqr("y ~ 1", binary_data),
        fit_cqr("y ~ 1", binary_data.assign(w=7.0), weights="w"),
    )
    assert_allclose(weighted.auc().iloc[0, :4].tolist(), unweighted.auc().iloc[0, :4].tolist())
    assert weighted.auc()["note"][0] == ""


@pytest.mark.parametrize("dominant_row", [0, -1], ids=["control", "case"])
def test_shared_baseline_dominant_weight_keeps_coverage(dominant_row):
    is_covered = []
    for seed in range(10):
        data = simulate_weighted_data(seed, dominant_row)
        model = rf.TransformationModel.from_formula("y ~ D", data, weights="w", baseline="shared")
        results = model.fit()
        point = is_in_interval(results.roc(fpr=0.3), stats.norm.cdf(1 + stats.norm.ppf(0.3)))
        is_covered.append(
            [point, is_in_interval(results.threshold(specificity=0.7), stats.norm.ppf(0.7))]
        )
    assert np.mean(is_covered, axis=0).min() >= 0.8


def test_tables_dominant_weight_note_effective_size(fit_cqr):
    results = fit_cqr("y ~ 1", simulate_weighted_data(0, -1), weights="w")
    cutoffs = (
        results.threshold(specificity=0.7),
        results.threshold(criterion="youden"),
        results.evaluate(0),
    )
    for table in results.roc(), results.adjusted_auc(), rf.compare(results, results), *cutoffs:
        assert table["note"].str.contains("effective size of 1.1").all()
