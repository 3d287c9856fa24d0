"""`accuracy` where only some subjects had the reference test."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import rocformula as rf

CORRECTIONS = ["spe", "ipw", "msi", "fi"]


def simulate_verified_data(n_classes=3, size=40, seed=0):
    rng, truth = np.random.default_rng(seed), np.repeat(np.arange(n_classes), size)
    a, b, age = rng.normal(size=(3, len(truth))) + np.outer([0.9, 0.6, 0.3], truth)
    verified = rng.random(len(truth)) < special.expit(0.4 + 0.8 * (a - a.mean()) + 0.3 * age)
    grade = np.where(verified, truth, np.nan)
    return pd.DataFrame({"a": a, "b": b, "age": age, "truth": truth, "grade": grade})


def fit_accuracy(frame, marker="a", verification="~ a + age", **options):
    return rf.accuracy(marker, "grade", data=frame, verification=verification, **options)


def compute_reference_weights(frame, correction):
    exog, is_verified = (
        sm.add_constant(frame[["a", "age"]].to_numpy()),
        frame["grade"].notna().to_numpy(),
    )
    propensity = sm.Logit(is_verified, exog).fit(disp=0).predict()[:, None]
    rho = (
        sm.MNLogit(frame["truth"].to_numpy()[is_verified], exog[is_verified])
        .fit(disp=0)
        .predict(exog)
    )
    v, y = is_verified[:, None], pd.get_dummies(frame["truth"]).to_numpy(float)
    return {
        "fi": rho,
        "msi": v * y + ~v * rho,
        "ipw": v * y / propensity,
        "spe": v * y / propensity - (v / propensity - 1) * rho,
    }[correction]


@pytest.mark.parametrize(
    ("correction", "vus"),
    [("fi", 0.514975), ("msi", 0.518255), ("ipw", 0.549975), ("spe", 0.558073), (None, 0.558073)],
)
def test_verification_ovarian_data_matches_bcrocsurface(read_shared_csv, correction, vus):
    options = {"verification": "~ CA125 + CA153 + Age", "correction": correction}
    result = rf.accuracy("CA125", "D", data=read_shared_csv("ovarian_eoc.csv"), **options)
    assert result.hum == pytest.approx(vus, abs=2e-6)


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_pairwise_aucs_match_statsmodels_weights(correction):
    frame = simulate_verified_data(4).round(1)
    weights, a = compute_reference_weights(frame, correction), frame["a"].to_numpy()
    distinct = 1 - np.eye(len(a))
    credits = weights.T @ (distinct * (np.sign(a - a[:, None]) + 1) / 2) @ weights
    expected = (credits / (weights.T @ distinct @ weights))[np.triu_indices(4, 1)]
    assert_allclose(
        fit_accuracy(frame, correction=correction).pairwise_aucs()["estimate"], expected, 1e-6
    )


@pytest.mark.slow
@pytest.mark.parametrize("correction", CORRECTIONS)
def test_bse_matches_jackknife(correction):
    frame = simulate_verified_data(size=50).assign(
        id=np.arange(150) % 50, w=1 + np.arange(150) % 3 / 2
    )
    options = {"correction": correction, "weights": "w", "groups": "id"}
    refits = (fit_accuracy(frame[frame["id"] != unit], **options) for unit in range(50))
    jackknife = np.sqrt(49 * np.var([(refit.hum, refit.pa) for refit in refits], axis=0))
    assert_allclose(fit_accuracy(frame, **options).bse[:2], jackknife, rtol=0.12)


def test_verification_large_sample_recovers_full_cohort():
    frame = simulate_verified_data(2, 20_000)
    full, naive, result = (
        rf.accuracy(frame["a"], frame["truth"]),
        fit_accuracy(frame, verification=None),
        fit_accuracy(frame),
    )
    assert result.nobs == 40_000
    assert abs(result.hum - full.hum) < 0.004 < abs(naive.hum - full.hum) / 3
    assert (
        abs(result.cutoffs - full.cutoffs).item() < 0.15 < abs(naive.cutoffs - full.cutoffs).item()
    )
    assert_allclose(result.classification_table().sum(axis=1), 20_000, rtol=0.02)
    assert "verification= corrects" in " ".join(str(naive.summary()).split())


def test_roc_curves_negative_weights_stay_monotone():
    frame = simulate_verified_data()
    assert compute_reference_weights(frame, "spe").min() < -0.3
    result = fit_accuracy(frame)
    for (_, curve), auc in zip(result.roc_curves().groupby("pair"), result.aucs):
        corners = curve[["fpr", "tpr"]].to_numpy()
        assert (np.diff(corners, axis=0) >= 0).all()
        assert_allclose(corners[[0, -1]], [[0, 0], [1, 1]])
        assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(auc, abs=0.02)
    assert (result.classification_table().to_numpy() >= 0).all()
    assert "(unverified)" in result.plot_scores().get_xticklabels()[-1].get_text()


@pytest.mark.parametrize("correction", ["spe", "ipw", "msi"])
def test_verification_all_rows_verified_matches_uncorrected(correction):
    frame = simulate_verified_data().assign(grade=lambda rows: rows["truth"])
    result, expected = (
        fit_accuracy(frame, correction=correction),
        fit_accuracy(frame, verification=None),
    )
    assert_allclose(result.aucs, expected.aucs, atol=1e-7)
    assert_allclose(result.bse, expected.bse, rtol=0.02)
    assert result.statistic == pytest.approx(expected.statistic, rel=0.05)


def test_ipw_stratified_verification_matches_known_weights():
    frame = simulate_verified_data(2, 100)
    is_verified = (frame["a"] > 0.5) | (frame.index % 4 == 0)
    frame["grade"] = frame["truth"].where(is_verified)
    proportion = is_verified.groupby(frame["a"] > 0.5).transform("mean")
    result = fit_accuracy(frame, verification="~ I(a > 0.5)", correction="ipw")
    assert_allclose(result.verification_chances, proportion, atol=1e-6)
    assert result.hum == pytest.approx(
        fit_accuracy(frame, verification=None, weights=1 / proportion).hum
    )


def test_verification_near_zero_propensity_warns():
    frame = simulate_verified_data().assign(
        grade=lambda rows: rows["truth"].where(rows["a"] > -0.3)
    )
    with pytest.warns(RuntimeWarning, match="near zero"):
        result = fit_accuracy(frame)
    assert "near zero" in str(result.summary())
    assert "near zero" not in str(fit_accuracy(simulate_verified_data()).summary())


def test_verification_ignores_row_order_units_and_labels():
    frame = simulate_verified_data()
    other = frame.assign(
        a=1e6 + 1e3 * frame["a"], grade=frame["grade"].map({0: "z", 1: "y", 2: "x"})
    )
    searched = fit_accuracy(other[::-1], order="search")
    assert searched.order == ["z", "y", "x"]
    assert_allclose(searched.bse, fit_accuracy(frame).bse, rtol=1e-6)


def test_imputation_formula_without_marker_adds_marker():
    frame = simulate_verified_data()
    without_marker = fit_accuracy(frame, verification="~ age", correction="fi")
    assert without_marker.hum == pytest.approx(fit_accuracy(frame, correction="fi").hum)
    assert "leaves out 'a'" in str(without_marker.summary())


@pytest.mark.slow
def test_compare_and_bootstrap_account_for_fitted_models():
    frame = simulate_verified_data(size=60)

    def fit_both_markers(rows):
        return [fit_accuracy(rows, marker, "~ a + b + age") for marker in "ab"]

    refits = (fit_both_markers(frame[frame.index % 45 != unit]) for unit in range(45))
    jackknife = np.sqrt(44 * np.var([a.hum - b.hum for a, b in refits]))
    assert rf.compare(*fit_both_markers(frame)).loc["hum", "std_err"] == pytest.approx(
        jackknife, rel=0.2
    )
    assert_allclose(
        fit_accuracy(frame, cov_type="bootstrap", n_boot=150).bse,
        fit_accuracy(frame).bse,
        rtol=0.25,
    )
    with pytest.raises(ValueError, match="paired only with another"):
        fit_accuracy(frame).compare(fit_accuracy(frame, verification=None))


@pytest.mark.parametrize("remove_data", [False, True])
def test_save_round_trip_preserves_summary(remove_data):
    result = fit_accuracy(simulate_verified_data(), correction="msi")
    summary = str(result.summary())
    if remove_data:
        result.remove_data()
    assert str(pickle.loads(pickle.dumps(result)).summary()) == summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"verification": None, "correction": "ipw"}, "no effect without verification="),
        ({"correction": "dr"}, "correction= must be"),
        ({"verification": "V ~ a"}, "no left side"),
        ({"verification": "~ a + grade"}, "may not use 'grade'"),
        ({"verification": True}, "takes a formula"),
    ],
)
def test_verification_invalid_keywords_raises(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_accuracy(simulate_verified_data(), **options)
