"""Every model with every pair of its options fits, or raises an error that names both.

Where it fits, its results are invariant to row order, units, ``n_jobs``, and saving and loading.
"""

import io
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import rocformula as rf

INTERVAL_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]
UNIT, COVARIATE_UNIT = 1024.0, 1 / 64


def simulate_data():
    rng, size = np.random.default_rng(3), 108
    grade, x = np.arange(size) % 3, rng.uniform(0, 2, size)
    level = x / 2 + 0.7 * grade
    data = pd.DataFrame({n: np.exp((level + rng.normal(size=size)) / 3) for n in ("T", "U", "W")})
    data = data.assign(X=x, G=grade, id=np.arange(size) // 4, w=rng.uniform(0.5, 2, size))
    data["n"], data["included"] = rng.integers(1, 3, size), rng.random(size) < 0.9
    data["lod"] = data["T"].quantile(0.1) * rng.choice([0.9, 1.1], size)
    data["verified"] = rng.random(size) < special.expit(1 + np.log(data["T"]))
    return data.assign(t=rng.exponential(size=size) * np.where(grade > 0, 1, 3))


DATA = simulate_data()


def make_option(*, at_fit=False, **keywords):
    return {("fit" if at_fit else "model", name): value for name, value in keywords.items()}


BOOTSTRAP = {"cov_type": "bootstrap", "n_boot": 5}
DESIGNS = {
    "order": make_option(order=[0, 1, 2]),
    "groups": make_option(groups="id"),
    "weights": make_option(weights="w"),
    "freq_weights": make_option(freq_weights="n"),
    "time": make_option(time="t", horizon=1),
}
ANY_REGRESSION = DESIGNS | {
    "reference": make_option(order=[0, 1, 2], reference=2),
    "direction": make_option(direction="lower"),
    "subset": make_option(subset=lambda data, unit: data["included"]),
    "scale": make_option(scale="~ X"),
    "limits": make_option(limits=lambda data, unit: (unit * DATA["T"].quantile(0.15), None)),
    "verification": make_option(verification="~ T + X"),
    "bootstrap": make_option(at_fit=True, **BOOTSTRAP),
    "iid": make_option(at_fit=True, cov_type="iid"),
}
LOCATION = ANY_REGRESSION | {
    "start": make_option(
        start=lambda data, unit: {"a": np.arcsinh(unit / 2 / data["X"].max()), "b": 0.0}
    ),
    "flexible": make_option(at_fit=True, curve="flexible"),
    "empirical": make_option(at_fit=True, curve="empirical"),
}
# limits= requires CQR. The others are applied by code that CQR and LocationScale have in common.
CQR_ONLY = {"limits", "subset", "freq_weights", "reference"}
SCORES = DESIGNS | {
    "subset": ANY_REGRESSION["subset"],
    "strict": make_option(ties="strict"),
    "adjust": make_option(adjust="~ X"),
    "reference": make_option(order=[0, 1, 2], adjust="~ X", reference=2),
}
ANY_ORDER = SCORES | {"search": make_option(order="search")}


def make_regression_fitter(model_class):
    def fit_model(data, model, fit_options):
        formula = "T ~ np.sinh(a) * X + b * X * D" if "start" in model else "T ~ X * D"
        return model_class.from_formula(formula, data, **model).fit(**fit_options)

    return fit_model


def get_regression_tables(results, unit, covariate_unit):
    at, pair = {"X": covariate_unit * np.array([0.5, 1.5])}, results.pair(0, 1)
    cutoffs = pair.threshold(at, specificity=0.8)[INTERVAL_COLUMNS] / unit
    return [results.hum(at), results.adjusted_hum(), pair.roc(at, 0.2), cutoffs]


def fit_panel(data, model, fit_options):
    jobs = {"n_jobs": fit_options.pop("n_jobs", None)}
    results = rf.MarkerCombination.from_formula("D ~ T + U + W", data, **model).fit(**fit_options)
    results.validate(n_folds=2, n_repeats=1, **jobs)
    return results


def get_panel_tables(results, *_):
    return [results.validate(n_folds=2, n_repeats=1).conf_int()]


class Model(NamedTuple):
    options: dict
    fit: Callable
    tables: Callable


MODELS = {
    "CQR": Model(
        LOCATION | {"quantiles": make_option(quantiles=[0.25, 0.6])},
        make_regression_fitter(rf.CQR),
        get_regression_tables,
    ),
    "LocationScale": Model(
        {name: LOCATION[name] for name in LOCATION if name not in CQR_ONLY}
        | {
            "ql": make_option(at_fit=True, method="ql"),
            "binormal": make_option(at_fit=True, curve="binormal"),
        },
        make_regression_fitter(rf.LocationScale),
        get_regression_tables,
    ),
    "TransformationModel": Model(
        ANY_REGRESSION
        | {
            "link": make_option(link="cloglog"),
            "baseline": make_option(baseline="shared"),
            "limits by row": make_option(limits=("lod", None)),
        },
        make_regression_fitter(rf.TransformationModel),
        get_regression_tables,
    ),
    "accuracy": Model(
        ANY_ORDER
        | {
            "normal": make_option(method="normal"),
            "direction": ANY_REGRESSION["direction"],
            "verification": make_option(verification="~ T + X"),
            "ipw": make_option(verification="~ T + X", correction="ipw"),
            "bootstrap": make_option(at_fit=True, **BOOTSTRAP),
        },
        lambda data, model, fit_options: rf.accuracy("T", "D", data=data, **model, **fit_options),
        lambda results, *_: [results.conf_int(), results.pairwise_aucs()],
    ),
    "MarkerCombination": Model(
        ANY_ORDER
        | {
            name: make_option(at_fit=True, method=name)
            for name in ("normal", "step-down", "min-max")
        }
        | {
            "verification": ANY_REGRESSION["verification"],
            "criterion": make_option(at_fit=True, criterion="hum"),
            "max_markers": make_option(at_fit=True, max_markers=2),
            "fpr_range": make_option(at_fit=True, criterion="pauc", fpr_range=(0, 0.3)),
        },
        fit_panel,
        get_panel_tables,
    ),
    "screen": Model(
        SCORES
        | {
            "method": make_option(method="holm"),
            "verification": ANY_REGRESSION["verification"],
            "direction": ANY_REGRESSION["direction"],
        },
        lambda data, model, fit_options: rf.screen(data, "D", ["T", "U", "W"], **model),
        lambda table, *_: [table.sort_index()],
    ),
}


def generate_option_pairs():
    """Yield each pair of options, except those that set one keyword to different values."""
    for name, model in MODELS.items():
        for (first, first_option), (second, second_option) in combinations(
            model.options.items(), 2
        ):
            if all(
                first_option[key] == second_option[key]
                for key in first_option.keys() & second_option.keys()
            ):
                # The default run has each option once, paired with groups=.
                marks = () if "groups" in (first, second) else pytest.mark.slow
                yield pytest.param(
                    model, first_option, second_option, marks=marks, id=f"{name}: {first}, {second}"
                )


def fit_model(model, options, data, unit=1.0, **extra):
    status = data["G"] if ("model", "order") in options else data["G"].clip(upper=1)
    verified = data["verified"] | (("model", "verification") not in options)
    data, keywords = data.assign(D=status.where(verified)), {"model": {}, "fit": extra}
    for (step, name), value in options.items():
        keywords[step][name] = value(data, unit) if callable(value) else value
    return model.fit(data, keywords["model"], keywords["fit"])


def get_estimates(model, results, unit=1.0, covariate_unit=1.0):
    return pd.concat(model.tables(results, unit, covariate_unit))[INTERVAL_COLUMNS].to_numpy(float)


def is_named_in(error_message, options):
    return any(
        f"{name}=" in error_message or repr(value) in error_message
        for (_, name), value in options.items()
    )


@pytest.mark.parametrize(("model", "first_option", "second_option"), list(generate_option_pairs()))
def test_option_pair_is_invariant_or_raises_naming_both(model, first_option, second_option):
    options, error_message = first_option | second_option, None
    try:
        results = fit_model(model, options, DATA)
    except ValueError as error:
        error_message = str(error)
    if error_message:
        assert all(
            is_named_in(error_message, option) for option in (first_option, second_option)
        ), error_message
        return
    expected = get_estimates(model, results)
    assert np.isfinite(expected[:, :2]).all()
    assert (expected[:, 2] <= expected[:, 0] + 1e-12).all()
    assert (expected[:, 0] <= expected[:, 3] + 1e-12).all()

    transformed = DATA.sample(frac=1, random_state=0)
    transformed[["T", "U", "W", "lod"]] *= UNIT
    transformed["X"] *= COVARIATE_UNIT
    resamples = ("fit", "n_boot") in options or model.fit is fit_panel
    with joblib.parallel_config(backend="threading"):
        refitted = fit_model(
            model, options, transformed, UNIT, **{"n_jobs": 2} if resamples else {}
        )
        if not isinstance(refitted, pd.DataFrame):
            refitted.save(file := io.BytesIO())
            refitted = rf.load(io.BytesIO(file.getvalue()))
        actual = get_estimates(model, refitted, UNIT, COVARIATE_UNIT)
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)
