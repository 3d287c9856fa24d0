"""``strata=`` in every entry point, against the textbook variance and R's survey package."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rocformula as rf

DESIGN = {"weights": "w", "groups": "psu", "strata": "stratum"}


@pytest.fixture(scope="module")
def survey():
    """Twelve strata of two to four units, numbered from 0 in each. The AUC differs by stratum."""
    rng = np.random.default_rng(0)
    unit_counts = np.tile([2, 3, 4], 4)
    stratum = np.arange(12).repeat(unit_counts * 12)
    psu = np.concatenate([np.arange(count).repeat(12) for count in unit_counts])
    status = rng.integers(2, size=len(psu))
    x, z, noise = rng.normal(size=(3, len(psu)))
    y = x + status * np.where(stratum % 2, 3, -1) + noise
    w = rng.uniform(1, 2, len(psu))
    return pd.DataFrame(
        {"stratum": stratum, "psu": psu, "D": status, "x": x, "y": y, "z": z + y, "w": w}
    )


def compute_auc_effects(frame, marker="y"):
    cases, controls = frame[frame["D"] == 1], frame[frame["D"] == 0]
    wins = (np.sign(cases[marker].to_numpy()[:, None] - controls[marker].to_numpy()) + 1) / 2
    case_weights, control_weights = (side["w"] / side["w"].sum() for side in (cases, controls))
    auc = case_weights @ wins @ control_weights
    case_effects = case_weights * (wins @ control_weights - auc)
    return auc, pd.concat([case_effects, control_weights * (case_weights @ wins - auc)])


def compute_stratified_std_err(frame, effects, units="psu"):
    """Rows of ``frame`` that ``effects`` lacks are outside the domain, and have the effect 0."""
    frame = frame.assign(effect=effects.reindex(frame.index, fill_value=0), row=frame.index)
    totals = frame.groupby(["stratum", units])["effect"].sum().groupby("stratum")
    return np.sqrt((totals.var() * totals.size()).sum())


@pytest.mark.parametrize("groups", ["psu", None])
@pytest.mark.parametrize("domain", ["w > 0", "x > -0.5 and (psu > 0 or stratum > 1)"])
def test_auc_std_err_matches_stratified_formula(survey, groups, domain):
    auc, effects = compute_auc_effects(survey.query(domain))
    expected = [auc, compute_stratified_std_err(survey, effects, groups or "row")]
    options = DESIGN | {"groups": groups, "subset": survey.eval(domain)}
    tables = [
        rf.accuracy("y", "D", data=survey, **options).auc(),
        rf.screen(survey, "D", ["y"], **options),
        rf.CQR.from_formula("y ~ 1", survey, **options).fit().auc(),
    ]
    for table in tables:
        assert_allclose(table[["estimate", "std_err"]].iloc[0], expected, rtol=0.003)


def test_intervals_and_tests_use_units_minus_strata(survey):
    first, second = (rf.accuracy(name, "D", data=survey, **DESIGN) for name in "yz")
    critical = stats.t.ppf(0.975, 36 - 12)
    auc = first.auc().iloc[0]
    logit_std_err = auc["std_err"] / (auc["estimate"] * (1 - auc["estimate"]))
    margin = special.logit(auc["ci_upper"]) - special.logit(auc["estimate"])
    assert margin == pytest.approx(critical * logit_std_err)

    difference = rf.compare(first, second).iloc[0]
    effects = compute_auc_effects(survey)[1] - compute_auc_effects(survey, "z")[1]
    assert difference["std_err"] == pytest.approx(compute_stratified_std_err(survey, effects))
    assert difference["pvalue"] == pytest.approx(2 * stats.t.sf(abs(difference["statistic"]), 24))
    for model in rf.CQR, rf.LocationScale, rf.TransformationModel:
        assert model.from_formula("y ~ x * D", survey, **DESIGN).fit().df_resid_inference == 24


@pytest.mark.parametrize("domain", ["w > 0", "psu > 0 or stratum > 5"])
@pytest.mark.slow
def test_bootstrap_std_err_matches_stratified_formula(survey, domain):
    expected = compute_stratified_std_err(survey, compute_auc_effects(survey.query(domain))[1])
    options = {"subset": survey.eval(domain), "cov_type": "bootstrap", "n_boot": 250}
    result = rf.accuracy("y", "D", data=survey, **DESIGN, **options)
    assert result.auc()["std_err"].item() == pytest.approx(expected, rel=0.12)


ANALYSES = {
    "verification": lambda data, **design: rf.accuracy(
        "y",
        "D",
        data=data.assign(D=data["D"].where(data.index % 8 > 0)),
        verification="~ x",
        **design,
    ).auc(),
    "adjust": lambda data, **design: rf.accuracy("y", "D", data=data, adjust="~ x", **design).auc(),
    "rates": lambda data, **design: rf.accuracy("y", "D", data=data, **design).evaluate(1.0),
    "panel": lambda data, **design: (
        rf.MarkerCombination.from_formula("D ~ y + x", data, **design)
        .fit("normal")
        .validate(n_repeats=1)
        .auc()
    ),
    "transformation": lambda data, **design: (
        rf.TransformationModel.from_formula("y ~ x", data, **design).fit().auc({"x": 0})
    ),
    "predictions": lambda data, **design: rf.validate_predictions(
        special.expit(data["y"]), "D", data=data, **design
    ).get_metrics(),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_strata_remove_between_stratum_variance(survey, name):
    stratified = ANALYSES[name](survey, **DESIGN).iloc[0]
    clustered = ANALYSES[name](survey, weights="w", groups=["stratum", "psu"]).iloc[0]
    assert stratified["estimate"] == pytest.approx(clustered["estimate"])
    assert 0.2 < stratified["std_err"] / clustered["std_err"] < 0.75


def test_nhanes_matches_r_survey(read_shared_csv):
    frame = read_shared_csv("nhanes_diabetes.csv").join(read_shared_csv("nhanes_design.csv"))
    options = {"positive": "Yes", "weights": "WTMEC2YR", "groups": "SDMVPSU", "strata": "SDMVSTRA"}
    auc = rf.accuracy("BMI", "Diabetes", data=frame, **options).auc()
    assert_allclose(auc[["estimate", "std_err"]].iloc[0], [0.6985287479, 0.01466891614], rtol=1e-4)
    model = rf.LocationScale.from_formula(
        "BMI ~ Age * Diabetes", frame, status="Diabetes", **options
    )
    std_errs = model.fit(curve="empirical").bse[["b0", "Age", "Age:Diabetes"]]
    assert_allclose(std_errs, [0.34768635494, 0.00718295285, 0.02541372001], rtol=0.01)


def test_single_unit_stratum_raises_with_working_advice(survey):
    frame = survey.replace({"stratum": {3: 103}})
    is_kept = frame.eval("stratum != 103 or psu == 0")
    with pytest.raises(ValueError, match="stratum 103 of 'stratum' has only one sampling unit"):
        rf.accuracy("y", "D", data=frame[is_kept], **DESIGN)
    assert rf.accuracy("y", "D", data=frame, subset=is_kept, **DESIGN).auc()["std_err"].item() > 0


def test_strata_accept_arrays_text_and_any_row_order(survey):
    expected = rf.accuracy("y", "D", data=survey, **DESIGN).auc()
    frame = survey.sample(frac=1, random_state=0)
    arrays = {"weights": frame["w"], "groups": frame["psu"].tolist()}
    for strata in "s" + frame["stratum"].astype(str), [frame["stratum"] % 2, frame["stratum"] // 2]:
        actual = rf.accuracy(frame["y"], frame["D"], strata=strata, **arrays).auc()
        pd.testing.assert_frame_equal(actual, expected)


def test_freq_weights_match_repeated_rows(survey):
    frame = survey.assign(n=survey.index % 3)
    repeated = frame.loc[frame.index.repeat(frame["n"])]
    pd.testing.assert_frame_equal(
        rf.accuracy("y", "D", data=frame, strata="stratum", freq_weights="n").auc(),
        rf.accuracy("y", "D", data=repeated, strata="stratum").auc(),
    )


def test_design_columns_are_not_markers(survey):
    assert set(rf.screen(survey, "D", **DESIGN).index) == {"x", "y", "z"}
    assert set(rf.screen(survey, "D", groups=["stratum", "psu"]).index) == {"w", "x", "y", "z"}


def test_external_cohort_reuses_design_columns(survey):
    for design in DESIGN, {"groups": ["stratum", "psu"]}:
        panel = rf.MarkerCombination.from_formula("D ~ y + x", survey, **design).fit("normal")
        cohort = survey.assign(y=survey["z"])
        expected = rf.accuracy(panel.predict(cohort), "D", data=cohort, **design).auc()
        assert_allclose(panel.validate(cohort).auc()["std_err"], expected["std_err"])


def test_save_preserves_strata(survey):
    result = rf.accuracy("y", "D", data=survey, **DESIGN)
    for remove_data in False, True:
        result.save(file := io.BytesIO(), remove_data=remove_data)
        loaded = rf.load(io.BytesIO(file.getvalue()))
        pd.testing.assert_frame_equal(loaded.conf_int(), result.conf_int())
        assert "12, by stratum" in str(loaded.summary())
        if not remove_data:
            pd.testing.assert_frame_equal(loaded.evaluate(1.0), result.evaluate(1.0))


def test_options_that_would_ignore_strata_raise(survey):
    with pytest.raises(ValueError, match="would ignore strata="):
        rf.CQR.from_formula("y ~ x", survey, strata="stratum").fit(cov_type="iid")
    first = rf.accuracy("y", "D", data=survey, strata="stratum")
    for strata in None, "psu":
        with pytest.raises(ValueError, match="same strata="):
            rf.compare(first, rf.accuracy("z", "D", data=survey, strata=strata))
