"""Verification studies that miss cases, and imputation from a skewed marker."""

import numpy as np
import pandas as pd
import pytest

import rocformula as rf

pytestmark = pytest.mark.filterwarnings("ignore:.*near zero")


def simulate_screening(seed, hides_negative_cases):
    """The AUC is 0.75, and the sensitivity at the screen's cut-off of 1 is 0.48."""
    rng = np.random.default_rng(seed)
    status = rng.random(2_000) < 0.1
    y = rng.normal(size=2_000) + 0.954 * status
    is_verified = rng.random(2_000) < np.where(y > 1, 0.7, 0.03)
    if hides_negative_cases:
        is_verified &= (y > 1) | ~status
    observed = np.where(is_verified, status, np.nan)
    return pd.DataFrame({"y": y, "positive": y > 1, "D": observed, "x": rng.normal(size=2_000)})


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("correction", ["spe", "ipw", "msi", "fi"])
def test_no_verified_negative_case_interval_covers_true_auc(seed, correction):
    frame = simulate_screening(seed, hides_negative_cases=True)
    result = rf.accuracy("y", "D", data=frame, verification="~ positive", correction=correction)
    assert result.auc()["estimate"].item() > 0.9
    assert 0.5 < result.auc()["ci_lower"].item() < 0.75
    assert result.evaluate(1.0)["ci_lower"][0] < 0.6


def test_no_verified_negative_case_widens_every_entry_point():
    frame = simulate_screening(0, hides_negative_cases=True)
    options = {"verification": "~ positive"}
    regression = rf.CQR.from_formula("y ~ x", frame, **options).fit()
    panel = rf.MarkerCombination.from_formula("D ~ y + x", frame, **options).fit("normal")
    tables = [
        rf.screen(frame, "D", ["y"], **options),
        regression.auc({"x": 0}),
        regression.adjusted_auc(),
        panel.validate(n_repeats=1).auc(),
        rf.accuracy("y", "D", data=frame, cov_type="bootstrap", n_boot=10, **options).auc(),
    ]
    assert max(table["ci_lower"].item() for table in tables) < 0.75


@pytest.mark.parametrize("correction", ["msi", "fi"])
@pytest.mark.parametrize("log_std", [0.6, 1.2])
def test_imputation_from_skewed_marker_recovers_full_data_hum(correction, log_std):
    rng = np.random.default_rng(0)
    grade = np.arange(3_000) % 3
    y = 0.8 * grade + rng.lognormal(sigma=log_std, size=3_000)
    observed = np.where(rng.random(3_000) < np.where(y > 2, 0.7, 0.3), grade, np.nan)
    frame = pd.DataFrame({"y": y, "grade": observed, "high": y > 2})
    result = rf.accuracy("y", "grade", data=frame, verification="~ high", correction=correction)
    assert result.hum == pytest.approx(rf.accuracy(y, grade).hum, abs=0.03)
