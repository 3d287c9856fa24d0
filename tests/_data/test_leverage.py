"""An isolated covariate value is rejected at every entry point; a skewed covariate is not."""

import numpy as np
import pandas as pd
import pytest

import rocformula as rf
from rocformula._data.formula.factors import Factor
from rocformula._data.leverage import check_leverage


def simulate_data(n_rows=200):
    """Return null markers that depend on `x`, whose mean differs between the classes."""
    rng, status = np.random.default_rng(0), np.arange(n_rows) % 2
    x = rng.normal(size=n_rows) + status
    y, other = 2 * x + rng.normal(size=(2, n_rows))
    data = pd.DataFrame({"y": y, "other": other, "x": x, "D": status})
    data["verified"] = data["D"].where(rng.random(n_rows) < 0.7)
    data["days"] = rng.exponential(size=n_rows)
    return data.rename(index="p{}".format)


def is_rejected(values):
    try:
        check_leverage([Factor("x", ("x",))], {"x": 1.0 * values}, pd.RangeIndex(len(values)))
    except ValueError:
        return True
    return False


def define_formula_model(model, formula, **fixed):
    return lambda data, **options: model.from_formula(formula, data, **fixed, **options)


def define_accuracy(status, **fixed):
    return lambda data, **options: rf.accuracy("y", status, data=data, **fixed, **options)


ENTRY_POINTS = {
    "cqr": define_formula_model(rf.CQR, "y ~ x * D"),
    "location_scale": define_formula_model(rf.LocationScale, "y ~ center(x)"),
    "transformation": define_formula_model(rf.TransformationModel, "y ~ x"),
    "spline": define_formula_model(rf.CQR, "y ~ cr(x, df=3)"),
    "glm": define_formula_model(rf.ROCGLM, "y ~ 1", roc="~ x"),
    "scale": define_formula_model(rf.CQR, "y ~ 1", scale="~ x"),
    "nonlinear": define_formula_model(rf.CQR, "y ~ a * x", start={"a": 1}),
    "panel": define_formula_model(rf.MarkerCombination, "D ~ y + other", adjust="~ x"),
    "accuracy": define_accuracy("D", adjust="~ x"),
    "verification": define_accuracy("verified", verification="~ y + x"),
    "censoring": define_accuracy("D", time="days", horizon=1, censoring="~ x"),
    "screen": lambda data, **options: rf.screen(data, "D", ["y"], adjust="~ x", **options),
    "cqr_arrays": lambda data, **options: rf.CQR(data["y"], data[["x"]], data["D"], **options),
    "panel_arrays": lambda data, **options: rf.MarkerCombination(
        data["D"], data[["y", "other"]], adjust=data[["x"]], **options
    ),
}


@pytest.mark.parametrize("create", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_entry_point_missing_code_raises_and_advice_works(create):
    data = simulate_data()
    data.loc["p4", "x"] = 99
    with pytest.raises(ValueError, match="'x' is 99 in row 'p4'.*NaN.*check_leverage=False"):
        create(data)
    create(data, check_leverage=False)
    create(data.replace(99, np.nan))


def test_readme_example_with_missing_code_raises():
    heart = rf.datasets.load_heart().eval("D = num > 0")
    heart.loc[0, "age"] = 999
    with pytest.raises(ValueError, match="'age' is 999 in row 0. The other rows range from 29 to"):
        rf.CQR.from_formula("thalach ~ age * D", heart, direction="lower")
    assert rf.CQR.from_formula("thalach ~ age", heart, check_leverage=False).fit().nobs == 303


@pytest.mark.parametrize("formula", ["y ~ I(x > 0)", "y ~ np.tanh(x)", "y ~ other"])
def test_extreme_value_outside_design_is_accepted(formula):
    data = simulate_data()
    data.loc["p4", "x"] = 99
    assert len(rf.CQR.from_formula(formula, data).endog) == 200


def test_extreme_value_in_dropped_row_is_accepted():
    data = simulate_data()
    data.loc["p4", ["x", "y"]] = 99, np.nan
    assert len(rf.CQR.from_formula("y ~ x", data).endog) == 199


@pytest.mark.parametrize("n_rows", [40, 300, 20_000])
@pytest.mark.parametrize(
    "codes", [[999], [-99], [9999999], [5500], [999] * 12, [888, 999, 9999], [-999, 999]], ids=str
)
def test_check_leverage_rejects_codes_among_ages(n_rows, codes):
    ages = np.random.default_rng(n_rows).normal(55, 9, n_rows).round()
    ages[: len(codes)] = codes
    assert is_rejected(ages)


@pytest.mark.parametrize("scale", [1e-9, -1, 1e9])
def test_check_leverage_uncoded_value_ignores_units(scale):
    values = np.random.default_rng(0).normal(size=200)
    assert not is_rejected(scale * values)
    values[0] = 60
    assert is_rejected(scale * values)


def test_check_leverage_rejects_code_in_indicator():
    indicator = np.arange(200) % 2
    indicator[:3] = 9
    assert is_rejected(indicator)


SKEWED_COVARIATES = {
    "income": lambda rng, n: rng.lognormal(10.5, 1, n).round(),
    "crp": lambda rng, n: rng.lognormal(0.7, 1.4, n).round(1),
    "viral_load": lambda rng, n: 10 ** rng.normal(4, 1, n),
    "wealth": lambda rng, n: 1 + rng.pareto(1.5, n),
    "pack_years": lambda rng, n: rng.gamma(1.2, 20, n) * (rng.random(n) < 0.25),
    "admissions": lambda rng, n: rng.negative_binomial(0.5, 0.3, n),
    "dose": lambda rng, n: rng.choice([0, 1, 10, 100], n),
    "rare_indicator": lambda rng, n: np.arange(n) == 0,
}


@pytest.mark.parametrize("draw", SKEWED_COVARIATES.values(), ids=SKEWED_COVARIATES)
def test_check_leverage_accepts_skewed_covariates(draw):
    rng = np.random.default_rng(1)
    assert sum(is_rejected(draw(rng, n)) for n in (60, 300, 3000) for _ in range(50)) <= 1


@pytest.mark.parametrize("name", ["load_heart", "load_hcv", "load_breast_cancer"])
def test_check_leverage_accepts_shipped_columns(name):
    data = getattr(rf.datasets, name)().select_dtypes("number")
    assert not [key for key, column in data.items() if is_rejected(column.dropna().to_numpy())]


def test_marker_in_verification_is_rejected_only_for_code():
    data = simulate_data()
    data.loc["p4", "y"] = 640.5
    assert rf.accuracy("y", "verified", data=data, verification="~ y").nobs == 200
    data.loc["p4", "y"] = 9999
    with pytest.raises(ValueError, match="'y' is 9999"):
        rf.accuracy("y", "verified", data=data, verification="~ y")
