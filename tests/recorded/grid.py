"""A wide grid of models and methods, whose numbers a refactoring must preserve.

Run this file to record them again, after a change that the changelog explains.
"""

import gzip
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import rocformula as rf

RECORD_PATH = Path(__file__).parents[1] / "data" / "recorded_numbers.json.gz"
NONLINEAR_MEAN = "~ p * X * np.exp(q * X) + r * X * D"
START = {"start": {"p": 1, "q": 0.1, "r": 0.5}}
BOOTSTRAP = {"cov_type": "bootstrap", "n_boot": 15}
BINORMAL = {"method": "ql", "curve": "binormal"}

# The model, its right side and options, the options of its fit, and the marker's rounding.
REGRESSIONS = {
    "pooled": ("CQR", "~ 1", {}, {}, 9),
    "pooled, tied": ("CQR", "~ 1", {"direction": "lower"}, {}, 0),
    "shared slope": ("CQR", "~ X", {"quantiles": 5}, {}, 9),
    "linear": ("CQR", "~ X * D", {}, {}, 9),
    "lower": ("CQR", "~ X * D", {"direction": "lower"}, {"cov_type": "iid"}, 9),
    "tied": ("CQR", "~ X * D", {}, {}, 1),
    "spline and factor": ("CQR", "~ (cr(X, df=3) + site) * D", {}, {}, 9),
    "scale": ("CQR", "~ X * D", {"scale": "~ X"}, {}, 9),
    "floor": ("CQR", "~ X * D", {"limits": (0.5, None)}, {}, 9),
    "two limits": ("CQR", "~ X * D", {"limits": (0, 4), "direction": "lower"}, {}, 9),
    "weights": ("CQR", "~ X * D", {"weights": "w"}, {}, 9),
    "clusters": ("CQR", "~ X * D", {"groups": "id"}, {}, 9),
    "mixed clusters": ("CQR", "~ X * D", {"groups": "family"}, {}, 9),
    "everything": (
        "CQR",
        "~ X * D",
        {"scale": "~ X", "groups": "id", "weights": "w", "limits": (0, None)},
        {},
        9,
    ),
    "nonlinear": ("CQR", NONLINEAR_MEAN, START, {}, 9),
    "bootstrap": ("CQR", "~ X * D", {}, BOOTSTRAP, 9),
    "scale bootstrap": ("CQR", "~ X * D", {"scale": "~ X", "groups": "id"}, BOOTSTRAP, 9),
    "least squares": ("LocationScale", "~ X * D", {"weights": "w"}, {}, 9),
    "nonlinear least squares": ("LocationScale", NONLINEAR_MEAN, START, {}, 9),
    "binormal": ("LocationScale", "~ X * D", {}, BINORMAL, 9),
    "binormal scale": ("LocationScale", "~ X * D", {"scale": "~ X"}, BINORMAL, 9),
}
SCORES = {
    "two categories": ("a", "D", {}),
    "three categories": ("a", "grade", {}),
    "strict ties": ("coarse", "grade", {"ties": "strict"}),
    "fair ties": ("coarse", "grade", {}),
    "normal theory": ("a", "grade", {"method": "normal"}),
    "searched order": ("b", "grade", {"order": "search"}),
}
METHODS = ("regularized", "normal", "step-down", "step-up", "min-max", "equal", "best-marker")
COMBINATIONS = {
    **{f"{m} by {c}": (m, c, None) for m in METHODS for c in ("pa", "hum")},
    "searched by pm": ("step-down", "pm", "search"),
}
NAMES = [*REGRESSIONS, *SCORES, *COMBINATIONS]


def simulate_data(n=150):
    rng = np.random.RandomState(0)  # its stream never changes
    status, x, grade = (np.arange(n) % 5 < 2).astype(int), rng.uniform(0, 2, n), np.arange(n) % 3
    marker = x + status * (1 + x / 2) + rng.normal(size=n)
    a, b, c = np.outer([1, -0.6, 0], grade) + status + rng.normal(size=(3, n))
    return pd.DataFrame(
        {"T": marker, "U": marker + rng.normal(size=n), "X": x, "D": status, "grade": grade}
        | {"a": a, "b": b, "c": c, "coarse": a.round(), "w": rng.randint(1, 4, n)}
        | {"site": rng.choice(["north", "south"], n), "family": np.arange(n) // 3}
        | {"id": np.arange(n) // 5 * 2 + status}
    )


def fit_case(name, is_second_marker=False):
    """Fit the named case, to the first or the second marker of the same subjects."""
    data = simulate_data()
    if name in SCORES:
        score, category, options = SCORES[name]
        return rf.accuracy(data["c" if is_second_marker else score], data[category], **options)
    if name in COMBINATIONS:
        method, criterion, order = COMBINATIONS[name]
        model = rf.MarkerCombination.from_formula("grade ~ a + b + c", data, order=order)
        return model.fit(method, criterion, transform=None)
    model, right_side, options, fit_options, decimals = REGRESSIONS[name]
    data = data.round({"T": decimals, "U": decimals})
    fit_options = {"curve": "empirical"} | fit_options
    formula = f"{'U' if is_second_marker else 'T'} {right_side}"
    return getattr(rf, model).from_formula(formula, data, **options).fit(**fit_options)


@cache
def fit_second_marker(name):
    return fit_case(name, is_second_marker=True)


def get_regression_tables(results, second_results):
    at = pd.DataFrame({"X": [0.5, 1.5], "site": "north"})
    rates = [0.05, 0.25, 0.5]
    tables = {
        "params": results.params,
        "objective": [results.objective],
        "cov_params": results.cov_params(),
        "conf_int": results.conf_int(),
        "tests": results.tests(),
        "predict": results.predict(simulate_data()[:4]),
        "resid": results.resid[:10],
        "placement_values": results.placement_values()[:10],
        "roc": results.roc(at, rates, simultaneous=True),
        "specificity": results.specificity(at, sensitivity=0.8),
        "auc": results.auc(at, simultaneous=True),
        "auc by fpr": results.auc(at, fpr_range=(0.1, 0.3)),
        "auc by tpr": results.auc(at, tpr_range=(0.7, 1)),
        "adjusted_roc": results.adjusted_roc(rates),
        "adjusted_auc": results.adjusted_auc(),
        "adjusted_auc by fpr": results.adjusted_auc(fpr_range=(0, 0.2)),
        "pooled_roc": results.pooled_roc(rates),
        "pooled_auc": results.pooled_auc(),
        "threshold by specificity": results.threshold(at, specificity=[0.8, 0.95]),
        "threshold by sensitivity": results.threshold(at, sensitivity=0.8),
        "threshold by youden": results.threshold(at, criterion="youden"),
        "threshold by cost": results.threshold(at, criterion="cost", cost_ratio=3, prevalence=0.2),
        "evaluate": results.evaluate([1, 2], at, prevalence=0.2),
    }
    for measure, options in {
        "auc": {},
        "roc": {"fpr": 0.2},
        "part": {"fpr_range": (0, 0.3)},
    }.items():
        tables[f"contrast {measure}"] = results.contrast(at, at[:1].assign(X=1), **options)
        for paired in True, False:
            table = results.compare(second_results, at, paired=paired, **options)
            tables[f"compare {measure}, paired={paired}"] = table
    return tables


def get_tables(name, results):
    if name in REGRESSIONS:
        return get_regression_tables(results, fit_second_marker(name))
    tables = {
        "indices": [results.hum, results.pa, results.pm, results.youden],
        "cutoffs": results.cutoffs,
        "classification_table": results.classification_table(),
        "roc_curves": results.roc_curves()[::10],
    }
    if name in COMBINATIONS:
        return tables | {
            "params": results.params,
            "bootstrap": results.conf_int(n_boot=4),
            "validate": results.validate(n_folds=3, n_repeats=1).conf_int(),
            "external": results.validate(simulate_data(90)).conf_int(),
        }
    return tables | {
        "conf_int": results.conf_int(),
        "pairwise_aucs": results.pairwise_aucs(),
        **{
            f"compare, paired={p}": results.compare(fit_second_marker(name), paired=p)
            for p in (True, False)
        },
    }


def get_numbers(name, results):
    """Return each numeric column of each table of a result."""
    return {
        f"{title}: {column}": [float(f"{value:.12g}") for value in values]
        for title, table in get_tables(name, results).items()
        for column, values in pd.DataFrame(table).select_dtypes("number").items()
    }


if __name__ == "__main__":
    record = {name: get_numbers(name, fit_case(name)) for name in NAMES}
    RECORD_PATH.write_bytes(gzip.compress(json.dumps(record).encode(), mtime=0))
