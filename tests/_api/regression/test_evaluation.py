"""Counts, predictive values and comparisons at fixed cut-offs."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.stats.contingency_tables import mcnemar

import rocformula as rf

AT = {"X": [0.2, 1.0, 1.8]}


def fit_empirical(formula, data, **options):
    return rf.CQR.from_formula(formula, data, **options).fit(curve="empirical")


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, 300)
    status = 1 * (rng.random(300) < special.expit(2 * x - 3))
    first = x + 1.5 * status + rng.normal(size=300)
    second = np.exp(first / 2 + rng.normal(size=300)).round(1)
    return pd.DataFrame({"T": first, "U": second, "X": x, "D": status, "id": np.arange(300) // 3})


@pytest.mark.parametrize("inclusive", [True, False])
@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_evaluate_counts_match_crosstab(cohort, direction, inclusive):
    results = fit_empirical("np.log(U + 1) ~ 1", cohort, direction=direction)
    table = results.evaluate([1.2, 3.0], inclusive=inclusive).drop_duplicates("cutoff")
    for row in table.itertuples():
        cells = pd.crosstab(cohort["D"], cohort.eval(f"U {row.inequality} {row.cutoff}"))
        assert [row.tn, row.fp, row.fn, row.tp] == cells.to_numpy().ravel().tolist()
        assert_allclose(row.estimate, row.tp / (row.tp + row.fn))


def test_evaluate_with_covariates_or_weights_omits_counts(cohort):
    assert "tp" not in fit_empirical("T ~ X", cohort).evaluate(1, AT)
    assert "tp" not in fit_empirical("T ~ 1", cohort, weights=cohort["X"]).evaluate(1)


def test_prevalence_array_applies_per_row(cohort):
    results, prevalences = fit_empirical("T ~ X * D", cohort), [0.05, 0.2, 0.6]
    columns = ["estimate", "std_err", "ci_lower", "ci_upper"]
    for method in (
        lambda at, prevalence: results.evaluate(2, at, prevalence=prevalence),
        lambda at, prevalence: results.threshold(at, criterion="cost", prevalence=prevalence),
    ):
        by_row = pd.concat(
            [method({"X": x}, prevalence) for x, prevalence in zip(AT["X"], prevalences)]
        )
        assert_allclose(method(AT, prevalences)[columns], by_row[columns])
        assert not by_row["note"].str.contains("prevalence").any()
        assert method(AT, 0.2)["note"].str.contains("one prevalence").any()
        with pytest.raises(ValueError, match="2 values"):
            method(AT, prevalences[:2])


def test_prevalence_formula_matches_logistic_regression(cohort):
    results, logit = (
        fit_empirical("T ~ X * D", cohort),
        smf.logit("D ~ X", cohort).fit(disp=False, cov_type="HC0"),
    )
    predicted = logit.get_prediction(pd.DataFrame(AT), which="linear")
    prevalences = special.expit(predicted.predicted)
    actual, fixed = (
        results.evaluate(2, AT, prevalence=prevalence).query("measure == 'ppv'")
        for prevalence in ("~ X", prevalences)
    )
    assert_allclose(
        actual[["estimate", "prevalence"]], fixed[["estimate", "prevalence"]], rtol=1e-6
    )
    prevalence_std_err = fixed["estimate"] * (1 - fixed["estimate"]) * predicted.se
    assert_allclose(actual["std_err"], np.hypot(fixed["std_err"], prevalence_std_err), rtol=1e-4)
    assert (actual["ci_lower"] < fixed["ci_lower"]).all()
    with pytest.raises(ValueError, match="only the model's covariates"):
        results.evaluate(2, AT, prevalence="~ U")


def test_ppv_nhanes_data_increases_with_age(read_shared_csv):
    data = read_shared_csv("nhanes_diabetes.csv")
    model = rf.CQR.from_formula("BMI ~ Age * Diabetes", data, status="Diabetes", positive="Yes")
    table = model.fit().evaluate(30, {"Age": [30, 70]}, prevalence="~ Age")
    young, old = table.query("measure == 'ppv'")["estimate"]
    assert young < 0.1 < 0.3 < old


def test_compare_cutoffs_matches_paired_t_test(cohort):
    table = rf.compare(
        fit_empirical("T ~ 1", cohort), fit_empirical("U ~ 1", cohort), cutoffs=(2, 2.5)
    )
    for row, status in zip(table.itertuples(), (1, 0)):
        class_rows = cohort[cohort["D"] == status]
        first, second = (
            1 * ((class_rows["T"] >= 2) == status),
            1 * ((class_rows["U"] >= 2.5) == status),
        )
        assert_allclose([row.first, row.second], [first.mean(), second.mean()])
        assert_allclose(row.pvalue, stats.ttest_rel(first, second).pvalue)
        classical = mcnemar(pd.crosstab(first, second), exact=False, correction=False)
        assert_allclose(row.pvalue, classical.pvalue, atol=0.01)
        assert (row.ci_lower * row.ci_upper > 0) == (row.pvalue < 0.05)


def test_compare_cutoffs_duplicated_rows_preserve_std_err(cohort):
    repeated = cohort.assign(id=cohort.index).loc[cohort.index.repeat(3)]
    single_copy, triplicated = (
        rf.compare(
            fit_empirical("T ~ 1", data, **options),
            fit_empirical("U ~ 1", data, **options),
            cutoffs=(2, 2.5),
        )
        for data, options in ((cohort, {}), (repeated, {"groups": "id"}))
    )
    assert_allclose(single_copy["std_err"], triplicated["std_err"])
    assert_allclose(single_copy["pvalue"], triplicated["pvalue"], atol=1e-6)


def test_compare_cutoffs_any_model_matches_evaluate(config, data):
    first, second = config.fit(data), config.fit(data.assign(T=data["T"] + np.sin(data.index)))
    at = {"X": 1} if first.df_model else None
    evaluations = [results.evaluate(1.5, at)[:2] for results in (first, second)]
    table = rf.compare(first, second, at, cutoffs=(1.5, 1.5), paired=False)
    assert_allclose(
        table["estimate"], evaluations[0]["estimate"] - evaluations[1]["estimate"], atol=1e-9
    )
    assert_allclose(
        table["std_err"], np.hypot(evaluations[0]["std_err"], evaluations[1]["std_err"]), rtol=0.25
    )


def test_compare_cutoffs_identical_decisions_has_positive_width(cohort):
    first, second = (
        fit_empirical("T ~ 1", cohort),
        fit_empirical("T ~ 1", cohort.assign(T=np.sign(cohort["T"] - 2))),
    )
    table = rf.compare(first, second, cutoffs=(2, 0))
    assert (table["estimate"] == 0).all()
    assert (table["ci_upper"] > 0.01).all()
