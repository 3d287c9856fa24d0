"""One result of every kind and design option, and the numbers that a saved copy must keep.

To add the archive of a new file format, run this module. Keep the older archives.
"""

import io
import json
import sys
import zipfile
from functools import partial

import numpy as np
import pandas as pd

import rocformula as rf

AT = pd.DataFrame({"X": [0.5, 1.5], "site": "north", "stage": 1.0})
BOOTSTRAP = {"cov_type": "bootstrap", "n_boot": 12, "rng": 3}
FOLDS = {"n_folds": 3, "n_repeats": 2}
DESIGNS = {
    "plain": {},
    "weights": {"weights": "w"},
    "freq_weights": {"freq_weights": "w"},
    "groups": {"groups": "id"},
    "mixed groups": {"groups": "family"},
    "weights and groups": {"weights": "w", "groups": "id"},
}


def simulate_study(row_count=120):
    rng = np.random.RandomState(1)  # its stream is frozen across NumPy releases
    rows = np.arange(row_count)
    status, grade, x = (rows % 5 < 2).astype(int), rows % 3, rng.uniform(0, 2, row_count)
    marker = x + status * (1 + x / 2) + rng.normal(size=row_count)
    a, b, c = np.outer([1, -0.6, 0], grade) + status + rng.normal(size=(3, row_count))
    verified = rng.rand(row_count) < 1 / (1 + np.exp(-0.3 - 0.4 * marker))
    columns = {
        "T": marker,
        "P": np.exp(marker / 2),
        "X": x,
        "D": status,
        "grade": grade,
        "a": a,
        "b": b,
        "c": c,
        "coarse": a.round(),
        "rating": pd.cut(marker, [-9, 0.5, 1.5, 2.5, 9], labels=list("wxyz")),
        "label": np.where(status, "sick", "well"),
        "partial_D": np.where(verified, status, np.nan),
        "partial_grade": np.where(verified, grade, np.nan),
        "w": rng.randint(1, 4, row_count),
        "site": rng.choice(["north", "south"], row_count),
        "stage": np.where(status, rng.uniform(0, 2, row_count), np.nan),
        "floor": np.where(rows % 2, 0.0, 0.4),
        "family": rows // 3,
        "id": rows // 5 * 2 + status,
    }
    return pd.DataFrame(columns, index=pd.Index(rows + 100, name="row"))


def fit_regression(model, formula, fit_options=None, **options):
    model = getattr(rf, model).from_formula(formula, simulate_study(), **options)
    return model.fit(**fit_options or {})


def fit_array_regression():
    data = simulate_study()
    return rf.CQR(data["T"], None, data["D"], weights=data["w"]).fit()


def fit_accuracy(score, category, **options):
    return rf.accuracy(score, category, data=simulate_study(), **options)


def fit_panel(formula, fit_options=None, **options):
    model = rf.MarkerCombination.from_formula(formula, simulate_study(), **options)
    return model.fit(**fit_options or {})


def fit_cached_panel():
    """Return a panel that holds validations, replicates and a risk model."""
    panel = fit_panel("grade ~ a + b + c")
    panel.summary(**FOLDS), panel.conf_int(n_boot=4), panel.predict_proba()
    return panel


def validate_panel(fit, **options):
    return fit().validate(**options)


def validate_cohort(fit):
    return fit().validate(simulate_study(90).assign(a=lambda data: data["a"] + 0.1))


def compare_markers(fit):
    return rf.compare({marker: fit(marker) for marker in ("T", "a", "b")})


fit_cqr = partial(fit_regression, "CQR")
fit_least_squares = partial(fit_regression, "LocationScale")
fit_transformation = partial(fit_regression, "TransformationModel")
EMPIRICAL, FLEXIBLE = {"curve": "empirical"}, {"curve": "flexible"}
GRADES = {"status": "grade", "order": [0, 1, 2]}
VERIFIED = {"status": "partial_D", "verification": "~ T + X"}

REGRESSIONS = {
    **{
        name: partial(fit_cqr, "T ~ X * D", EMPIRICAL, **design) for name, design in DESIGNS.items()
    },
    "no covariate": partial(fit_cqr, "T ~ 1"),
    "arrays": fit_array_regression,
    "default curves": partial(fit_cqr, "P ~ X * D"),
    "flexible": partial(fit_cqr, "T ~ X * D", FLEXIBLE, weights="w"),
    "flexible bootstrap": partial(fit_cqr, "T ~ X * D", FLEXIBLE | BOOTSTRAP),
    "labels": partial(fit_cqr, "T ~ X * label", EMPIRICAL, status="label", positive="sick"),
    "lower": partial(fit_cqr, "T ~ X * D", EMPIRICAL | {"cov_type": "iid"}, direction="lower"),
    "subset": partial(fit_cqr, "T ~ X * D", EMPIRICAL, subset=np.arange(120) % 7 > 0),
    "transforms": partial(fit_cqr, "np.log(P) ~ (center(X) + site) * D", EMPIRICAL),
    "standardize": partial(fit_cqr, "T ~ standardize(X) * D", EMPIRICAL, quantiles=[0.25, 0.5]),
    "b-spline": partial(fit_cqr, "T ~ bs(X, df=3, lower_bound=0, upper_bound=2) * D", EMPIRICAL),
    "cubic spline": partial(fit_cqr, "T ~ cr(X, df=3, constraints='center') * D", EMPIRICAL),
    "cyclic spline": partial(fit_cqr, "T ~ cc(X, df=3) + X:D", EMPIRICAL),
    "tensor spline": partial(fit_cqr, "T ~ te(cr(X, df=3), constraints='center') + X:D", EMPIRICAL),
    "case covariate": partial(fit_cqr, "T ~ X + stage:D", EMPIRICAL),
    "scale": partial(fit_cqr, "T ~ X * D", EMPIRICAL, scale="~ X"),
    "limits": partial(fit_cqr, "T ~ X * D", EMPIRICAL, limits=(0, 4)),
    "nonlinear": partial(fit_cqr, "T ~ p * np.exp(X / 2) + q * X * D", start={"p": 1, "q": 0.5}),
    "bootstrap": partial(fit_cqr, "T ~ X * D", EMPIRICAL | BOOTSTRAP, groups="id"),
    "mixed groups bootstrap": partial(fit_cqr, "T ~ X * D", EMPIRICAL | BOOTSTRAP, groups="family"),
    "verification": partial(fit_cqr, "T ~ X * partial_D", EMPIRICAL, **VERIFIED),
    "verification and groups": partial(fit_cqr, "T ~ 1", groups="family", weights="w", **VERIFIED),
    "grades": partial(fit_cqr, "a ~ X * grade", EMPIRICAL, reference=1, **GRADES),
    "pair": lambda: fit_cqr("a ~ X * grade", EMPIRICAL, **GRADES).pair(2, 0),
    "normal tests": partial(fit_least_squares, "T ~ X * D", EMPIRICAL | {"use_t": False}),
    "binormal": partial(fit_least_squares, "T ~ X * D", {"method": "ql", "curve": "binormal"}),
    "transformation": partial(fit_transformation, "T ~ X * D", link="logit", groups="id"),
    "transformation bootstrap": partial(fit_transformation, "T ~ X * D", BOOTSTRAP),
    "latent": partial(fit_transformation, "rating ~ X + D", baseline="shared", scale="~ D"),
    "row limits": partial(fit_transformation, "T ~ X * D", limits=("floor", None)),
}
ACCURACIES = {
    **{
        f"{name}, {category}": partial(fit_accuracy, "a", category, **design)
        for name, design in DESIGNS.items()
        for category in ("D", "grade")
    },
    **{
        f"{correction}, {category}": partial(
            fit_accuracy, "a", category, verification="~ T + a", correction=correction
        )
        for correction in ("spe", "ipw", "msi", "fi")
        for category in ("partial_D", "partial_grade")
    },
    "verification without the marker": partial(
        fit_accuracy, "a", "partial_D", verification="~ T", groups="family"
    ),
    "strict ties": partial(fit_accuracy, "coarse", "grade", ties="strict"),
    "ordinal marker": partial(fit_accuracy, "rating", "label", order=["well", "sick"]),
    "normal theory": partial(fit_accuracy, "a", "grade", method="normal"),
    "searched order": partial(fit_accuracy, "b", "grade", order="search", criterion="pa"),
    "adjust": partial(fit_accuracy, "P", "D", adjust="~ X + site"),
    "adjust and reference": partial(fit_accuracy, "a", "grade", adjust="~ X", reference=1),
    "bootstrap": partial(fit_accuracy, "a", "grade", groups="family", **BOOTSTRAP),
    "verification bootstrap": partial(
        fit_accuracy, "a", "partial_D", verification="~ T + a", **BOOTSTRAP
    ),
}
PANELS = {
    **{name: partial(fit_panel, "grade ~ a + b + c", **design) for name, design in DESIGNS.items()},
    "two classes": partial(fit_panel, "D ~ a + np.log(P)"),
    "selection": partial(fit_panel, "grade ~ a + b + c + T", {"max_markers": 2}),
    "min-max": partial(fit_panel, "grade ~ a + b + c", {"method": "min-max"}, ties="strict"),
    "searched order": partial(fit_panel, "grade ~ a + b", {"method": "normal"}, order="search"),
    "partial area": partial(fit_panel, "D ~ a + T", {"fpr_range": (0, 0.3)}),
    "adjust": partial(fit_panel, "D ~ a + P", adjust="~ X + site"),
}
CASES = {
    **{f"regression/{name}": fit for name, fit in REGRESSIONS.items()},
    **{f"accuracy/{name}": fit for name, fit in ACCURACIES.items()},
    "accuracy/external cohort": partial(validate_cohort, PANELS["plain"]),
    "accuracy/external cohort with adjust": partial(validate_cohort, PANELS["adjust"]),
    **{f"panel/{name}": fit for name, fit in PANELS.items()},
    "panel/cached": fit_cached_panel,
    **{f"validation/{name}": partial(validate_panel, fit, **FOLDS) for name, fit in PANELS.items()},
    "validation/sites": partial(validate_panel, PANELS["plain"], cv="site"),
    "comparison/accuracies": partial(compare_markers, lambda name: fit_accuracy(name, "grade")),
    "comparison/regressions": partial(compare_markers, lambda name: fit_cqr(f"{name} ~ 1")),
}


def fit_censored(entry_point, *arguments, **options):
    data = simulate_study().eval("days = 1 + (3 - T) ** 2 + w").eval("event = 1 * (c < 1)")
    return entry_point(*arguments, data=data, time="days", **options)


def validate_risks(**options):
    data = simulate_study().eval("risk = 1 / (1 + exp(1.5 - T))")
    return rf.validate_predictions("risk", "D", data=data, **options)


FORMAT_2_NAMES = list(CASES)
CASES |= {
    "regression/subgroups": partial(fit_cqr, "T ~ site * D"),
    "regression/checked": partial(fit_cqr, "T ~ X * D"),
    "regression/quantile weights": partial(fit_cqr, "P ~ X * D", {"quantile_weights": "optimal"}),
    "regression/strata": partial(fit_cqr, "T ~ X * D", EMPIRICAL, strata="site"),
    "regression/time": lambda: fit_censored(
        rf.CQR.from_formula, "T ~ X * event", status="event", horizon=6
    ).fit(),
    "accuracy/tied adjustment": partial(fit_accuracy, "coarse", "D", adjust="~ X"),
    "accuracy/time": partial(fit_censored, rf.accuracy, "T", "event", horizon=6),
    "panel/imputed": partial(fit_panel, "grade ~ a + b + stage", missing="impute"),
    "direct/probit": partial(fit_regression, "ROCGLM", "T ~ X", roc="~ X"),
    "effects/auc": lambda: fit_cqr("T ~ X * D").get_margeff(),
    "predictions/plain": validate_risks,
    "stacked/subgroups": partial(fit_accuracy, "T", "D", by="site"),
    "stacked/horizons": partial(fit_censored, rf.accuracy, "T", "event", horizon=[5, 7]),
}


def get_regression_tables(results, has_data):
    tables = {
        "params": results.params,
        "conf_int": results.conf_int(),
        "cov_params": results.cov_params(),
    }
    if not has_data:
        return tables
    at = AT if results.df_model else None
    tables |= {"resid": results.resid[:5], "hum": results.hum(at)}
    tables["youden"] = results.threshold(at, criterion="youden")
    if results.model.status.max() == 1:
        tables["roc"] = results.roc(at, 0.21)
        tables["threshold"] = results.threshold(at, specificity=0.85)
        tables["adjusted_auc"] = results.adjusted_auc()
    return tables


def get_score_tables(results, has_data):
    tables = {
        "indices": [results.hum, results.pa, results.pm, results.youden, results.nobs],
        "classification_table": results.classification_table(),
    }
    if has_data:
        tables["roc_curves"] = results.roc_curves()[::10]
    return tables


def get_accuracy_tables(results, has_data):
    return get_score_tables(results, has_data) | {
        "cutoffs": results.cutoffs,
        "conf_int": results.conf_int(),
        "pairwise_aucs": results.pairwise_aucs(),
        "test": [results.statistic, results.pvalue],
    }


def get_panel_tables(results, has_data):
    new_rows = simulate_study(4)
    return get_score_tables(results, has_data) | {
        "cutoffs": results.cutoffs,
        "params": results.params,
        "predict": results.predict(new_rows),
        "predict_proba": results.predict_proba(new_rows),
    }


def get_validation_tables(results, has_data):
    tables = get_score_tables(results, has_data) | {
        "conf_int": results.conf_int(),
        "folds": results.folds,
    }
    return tables | ({"scores": results.scores[:5]} if has_data else {})


TABLE_GETTERS = {
    "direct": lambda results, has_data: {"conf_int": results.conf_int()},
    "effects": lambda results, has_data: {"effects": results.summary_frame()},
    "predictions": lambda results, has_data: {"metrics": results.get_metrics()},
    "stacked": lambda results, has_data: {"auc": results.auc()},
    "regression": get_regression_tables,
    "accuracy": get_accuracy_tables,
    "panel": get_panel_tables,
    "validation": get_validation_tables,
    "comparison": lambda results, has_data: {"joint": results.joint, "pairs": results.pairs},
}


def get_numbers(name, results, has_data):
    """Return each numeric column of each table of a result."""
    tables = TABLE_GETTERS[name.partition("/")[0]](results, has_data)
    return {
        f"{title}: {column}": [float(f"{value:.10g}") for value in values]
        for title, table in tables.items()
        for column, values in pd.DataFrame(table).select_dtypes("number").items()
    }


def write_archive(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        for name, fit in CASES.items():
            for suffix, has_data in ("", True), (", no data", False):
                fit().save(file := io.BytesIO(), remove_data=not has_data)
                archive.writestr(f"{name}{suffix}.pickle", file.getvalue())
                loaded = rf.load(io.BytesIO(file.getvalue()))
                numbers = get_numbers(name, loaded, has_data)
                archive.writestr(f"{name}{suffix}.json", json.dumps(numbers))


if __name__ == "__main__":
    write_archive(sys.argv[1])
