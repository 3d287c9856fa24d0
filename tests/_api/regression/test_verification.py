"""Regression where verification by the reference test depends on the marker."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import rocformula as rf

AT, VERIFICATION = {"X": [0.5, 1.5]}, "~ T + X"


@pytest.fixture
def verified_data(simulate_data):
    data = simulate_data(160)
    data["V"] = 1 * (np.random.default_rng(1).random(160) < special.expit(0.8 * (data["T"] - 1.5)))
    return data.assign(D=data["D"].where(data["V"] == 1))


def test_verification_matches_inverse_probability_weights(config, verified_data):
    if config.fit_options.get("cov_type") == "iid":
        with pytest.raises(ValueError, match="cov_type='iid' does not combine with verification="):
            config.fit(verified_data, verification=VERIFICATION)
        return
    weights = verified_data["w"] if "weights" in config.options else np.ones(len(verified_data))
    binomial = smf.logit(
        "V" + VERIFICATION, verified_data.loc[verified_data.index.repeat(weights)]
    ).fit(disp=False)
    weighted = config.fit(
        verified_data.assign(inverse=weights / binomial.predict(verified_data)), weights="inverse"
    )
    results = config.fit(verified_data, verification=VERIFICATION)
    at = AT if results.df_model else None
    assert_allclose(results.auc(at)["estimate"], weighted.auc(at)["estimate"], atol=1e-4)
    if "n_boot" not in config.fit_options:  # 6 resamples are too few to compare errors
        assert_allclose(results.auc(at)["std_err"], weighted.auc(at)["std_err"], rtol=0.35)
    loaded = pickle.loads(pickle.dumps(results))
    pd.testing.assert_frame_equal(loaded.roc(at, 0.2), results.roc(at, 0.2))
    assert f"{verified_data['V'].sum()} of 160 rows" in loaded.summary().as_text()


@pytest.mark.slow
def test_verification_std_err_matches_jackknife(verified_data):
    def fit_binormal(data):
        model = rf.LocationScale.from_formula("T ~ X", data, verification=VERIFICATION)
        return model.fit(curve="binormal")

    def get_estimates(results):
        return [*results.params, results.auc({"X": 1})["estimate"].item()]

    jackknife = (
        np.std(
            [get_estimates(fit_binormal(verified_data.drop(row))) for row in verified_data.index],
            axis=0,
        )
        * 159**0.5
    )
    results = fit_binormal(verified_data)
    assert_allclose([*results.bse, *results.auc({"X": 1})["std_err"]], jackknife, rtol=0.15)


def test_verification_arrays_match_formula(verified_data):
    arrays = rf.CQR(
        verified_data["T"],
        verified_data[["X"]],
        verified_data["D"],
        verification=verified_data[["T", "X"]],
    ).fit()
    assert_allclose(
        arrays.bse, rf.CQR.from_formula("T ~ X", verified_data, verification=VERIFICATION).fit().bse
    )


def test_summary_dropped_unverified_rows_suggests_verification(verified_data):
    assert "verification= corrects" in " ".join(
        rf.CQR.from_formula("T ~ X", verified_data).fit().summary().notes
    )


def test_verification_near_zero_propensity_warns(verified_data):
    verified_data["D"] = verified_data["D"].where(verified_data["T"] > 1)
    with pytest.warns(RuntimeWarning, match="near zero"):
        model = rf.CQR.from_formula("T ~ X", verified_data, verification="~ I(T > 1)")
    assert "near zero" in " ".join(model.fit().summary().notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"verification": VERIFICATION, "correction": "spe"}, '"ipw" alone'),
        ({"correction": "ipw"}, "without verification="),
        ({"verification": "~ D"}, "may not use"),
    ],
)
def test_verification_invalid_options_raises(verified_data, options, message):
    with pytest.raises(ValueError, match=message):
        rf.CQR.from_formula("T ~ X", verified_data, **options)


def test_verification_all_rows_verified_adds_note(verified_data):
    results = rf.CQR.from_formula("T ~ X", verified_data.dropna(), verification=VERIFICATION).fit()
    assert "no verification bias to correct" in " ".join(results.summary().notes)
    expected = rf.CQR.from_formula("T ~ X", verified_data.dropna()).fit()
    assert_allclose(results.params, expected.params, atol=1e-6)


def test_verification_intercept_only_matches_accuracy(verified_data):
    actual = rf.CQR.from_formula("T ~ 1", verified_data, verification=VERIFICATION).fit().auc()
    expected = rf.accuracy(
        "T", "D", data=verified_data, verification=VERIFICATION, correction="ipw"
    )
    assert_allclose(actual["estimate"], expected.hum)
    assert_allclose(actual["std_err"], expected.bse["hum"], rtol=0.1)
