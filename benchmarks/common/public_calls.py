"""The public calls that `timings.every_call` and `timings.against_release` measure.

`against_release` also imports this module with older revisions of rocformula, which may lack some
public names. Therefore no attribute of `rf` is accessed at import time.
"""

import copy
import io
import pickle
from collections.abc import Callable
from functools import cached_property
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import rocformula as rf

CLASS_ORDER = [0, 1, 2]
FOLLOW_UP = {"time": "time", "horizon": 1.5}


class Workload:
    """Lognormal markers whose location and accuracy depend on covariates, with cached fits.

    `data` has the markers T and U, the three-class status G, its binary version D, its partially
    verified version V, the covariates X0, X1, ..., cluster ids, strata and weights, a predicted
    risk of D, and a follow-up time with its event indicator E.
    """

    def __init__(
        self, n_rows: int, n_covariates: int = 2, n_markers: int = 8, seed: int | None = None
    ) -> None:
        rng = np.random.default_rng(seed)
        covariate_names = [f"X{index}" for index in range(n_covariates)]
        covariates = rng.uniform(-1, 1, (n_rows, n_covariates))
        class_codes = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
        is_case = class_codes > 0
        class_effects = class_codes * (0.6 + covariates[:, 0] / 4)
        location = covariates.sum(axis=1) / np.sqrt(n_covariates) + class_effects
        latent = location[:, None] * rng.random(n_markers) + rng.normal(size=(n_rows, n_markers))
        self.markers = pd.DataFrame(np.exp(latent / 2)).add_prefix("m")
        self.panel_data = self.markers.assign(G=class_codes)

        self.data = pd.DataFrame(covariates, columns=covariate_names).assign(
            T=np.exp((location + rng.normal(size=n_rows)) / 2),
            U=np.exp((location + rng.normal(size=n_rows)) / 2),
            G=class_codes,
            D=is_case.astype(int),
            id=np.arange(n_rows) // 4,
            w=rng.uniform(0.5, 2, n_rows),
        )
        propensity_scores = self.data["T"] / (1 + self.data["T"])
        self.data["V"] = self.data["G"].where(rng.random(n_rows) < propensity_scores)

        event_times = rng.exponential(2 / self.data["T"])
        censoring_times = rng.exponential(4 * np.exp(covariates[:, 0] / 2))
        self.data = self.data.assign(
            stratum=self.data["id"] % 5,
            risk=propensity_scores,
            time=np.minimum(event_times, censoring_times),
            E=(event_times < censoring_times).astype(int),
        )

        self.covariate_terms = " + ".join(covariate_names)
        self.at = self.data[covariate_names][:50]
        self.exog = np.hstack([covariates, covariates * is_case[:, None]])
        # The design rows of controls and of cases: `at` for a model that was built from arrays.
        self.array_at = (np.hstack([self.at, 0 * self.at]), np.hstack([self.at, self.at]))

    def create_formula_model(
        self, class_name: str = "CQR", marker: str = "T", status: str = "D", **options
    ) -> Any:
        formula = f"{marker} ~ ({self.covariate_terms}) * {status}"
        return getattr(rf, class_name).from_formula(formula, self.data, status=status, **options)

    def create_array_model(self, class_name: str = "CQR") -> Any:
        model_class = getattr(rf, class_name)
        return model_class(self.data["T"].to_numpy(), self.exog, self.data["D"].to_numpy())

    def create_panel_model(self) -> rf.MarkerCombination:
        return rf.MarkerCombination(self.data["G"], self.markers)

    def estimate_accuracy(
        self, marker: str = "T", status: str = "G", **options
    ) -> rf.AccuracyResults:
        return rf.accuracy(marker, status, data=self.data, **options)

    def validate_risks(self) -> rf.PredictionResults:
        return rf.validate_predictions("risk", "D", data=self.data)

    @cached_property
    def results(self) -> rf.ROCResults:
        return fit_with_curves(self.create_formula_model(), self.at[:1])

    @cached_property
    def array_results(self) -> rf.ROCResults:
        return fit_with_curves(self.create_array_model(), tuple(rows[:1] for rows in self.array_at))

    @cached_property
    def second_marker_results(self) -> rf.ROCResults:
        return fit_with_curves(self.create_formula_model(marker="U"), self.at[:1])

    @cached_property
    def ordinal_results(self) -> rf.ROCResults:
        model = self.create_formula_model(status="G", order=CLASS_ORDER)
        return fit_with_curves(model, self.at[:1])

    @cached_property
    def panel_results(self) -> rf.CombinationResults:
        return self.create_panel_model().fit()


type Call = Callable[[Workload], object]


def fit_with_curves(model: Any, at: Any) -> rf.ROCResults:
    """Fit `model` and trigger the lazy curve selection, so that later timings exclude it."""
    results = model.fit()
    results.hum(at)
    return results


def render_figure(axes: Any) -> None:
    figure = np.ravel(axes)[0].figure
    figure.savefig(io.BytesIO())
    plt.close(figure)


def run_full_analysis(workload: Workload) -> None:
    results = workload.create_formula_model().fit()
    str(results.summary())
    results.auc(workload.at)
    render_figure(results.plot_auc("X0"))


def make_fit_calls(class_name: str, attribute: str) -> dict[str, Call]:
    """Return calls that fit a model through each interface and read `attribute` of the results."""
    return {
        "formula": lambda workload: getattr(
            workload.create_formula_model(class_name).fit(), attribute
        ),
        "arrays": lambda workload: getattr(
            workload.create_array_model(class_name).fit(), attribute
        ),
    }


def make_results_calls(function: Callable[[rf.ROCResults, Any], object]) -> dict[str, Call]:
    """Return calls of `function(results, at)` on the cached fit of each interface."""
    return {
        "formula": lambda workload: function(workload.results, workload.at),
        "arrays": lambda workload: function(workload.array_results, workload.array_at),
    }


# Calls with default settings. A dict has one call per interface.
DEFAULT_CALLS: dict[str, Call | dict[str, Call]] = {
    "Whole analysis": run_full_analysis,
    "CQR, with errors": make_fit_calls("CQR", "bse"),
    "LocationScale": make_fit_calls("LocationScale", "bse"),
    "TransformationModel": make_fit_calls("TransformationModel", "bse"),
    "CQR and its choice of curves": make_fit_calls("CQR", "curve"),
    "CQR, optimal quantile weights": lambda workload: (
        workload.create_formula_model().fit(quantile_weights="optimal").bse
    ),
    "CQR and the areas of subgroups": lambda workload: (
        rf.CQR.from_formula("T ~ C(stratum) * D", workload.data).fit().auc({"stratum": [0, 1, 2]})
    ),
    "ROCGLM": lambda workload: (
        rf.ROCGLM.from_formula(f"T ~ {workload.covariate_terms}", workload.data, roc="~ X0")
        .fit()
        .bse
    ),
    "roc": make_results_calls(lambda results, at: results.roc(at)),
    "auc": make_results_calls(lambda results, at: results.auc(at)),
    "auc, partial": make_results_calls(lambda results, at: results.auc(at, fpr_range=(0, 0.2))),
    "auc, simultaneous": make_results_calls(lambda results, at: results.auc(at, simultaneous=True)),
    "specificity": make_results_calls(lambda results, at: results.specificity(at, sensitivity=0.9)),
    "threshold, by specificity": make_results_calls(
        lambda results, at: results.threshold(at, specificity=0.9)
    ),
    "threshold, Youden": make_results_calls(
        lambda results, at: results.threshold(at, criterion="youden")
    ),
    "evaluate": make_results_calls(lambda results, at: results.evaluate(1.5, at, prevalence=0.1)),
    "evaluate, fitted prevalence": lambda workload: workload.results.evaluate(
        1.5, workload.at, prevalence="~ X0"
    ),
    "contrast": lambda workload: workload.results.contrast(workload.at, workload.at[:1]),
    "compare, at covariates": lambda workload: rf.compare(
        workload.results, workload.second_marker_results, workload.at
    ),
    "compare, adjusted": lambda workload: rf.compare(
        workload.results, workload.second_marker_results
    ),
    "auc, averaged": lambda workload: workload.results.auc(average=True),
    "get_margeff": lambda workload: workload.results.get_margeff(),
    "adjusted_roc": lambda workload: workload.results.adjusted_roc(),
    "adjusted_auc": lambda workload: workload.results.adjusted_auc(),
    "pooled_auc": lambda workload: workload.results.pooled_auc(),
    "placement_values": lambda workload: workload.results.placement_values(),
    "predict": lambda workload: workload.results.predict(),
    "summary": lambda workload: str(workload.results.summary()),
    "diagnostics": lambda workload: str(workload.results.diagnostics()),
    "plot_roc": lambda workload: render_figure(workload.results.plot_roc(workload.at[:2])),
    "plot_auc": lambda workload: render_figure(workload.results.plot_auc("X0")),
    "plot_threshold": lambda workload: render_figure(
        workload.results.plot_threshold("X0", specificity=0.9)
    ),
    "plot_quantiles": lambda workload: render_figure(workload.results.plot_quantiles("X0")),
    "plot_diagnostics": lambda workload: render_figure(workload.results.plot_diagnostics()),
    "save and load": lambda workload: pickle.loads(pickle.dumps(workload.results)),
    "compare_models, two folds": lambda workload: rf.compare_models(
        {"raw": workload.results}, n_folds=2
    ),
    "hum": lambda workload: workload.ordinal_results.hum(workload.at),
    "pm": lambda workload: workload.ordinal_results.pm(workload.at),
    "adjusted_hum": lambda workload: workload.ordinal_results.adjusted_hum(),
    "threshold, three grades": lambda workload: workload.ordinal_results.threshold(
        workload.at, criterion="youden"
    ),
    "accuracy and its summary": {
        "formula": lambda workload: str(workload.estimate_accuracy().summary()),
        "arrays": lambda workload: str(
            rf.accuracy(workload.data["T"].to_numpy(), workload.data["G"].to_numpy()).summary()
        ),
    },
    "accuracy, clusters and weights": lambda workload: workload.estimate_accuracy(
        groups="id", weights="w"
    ).conf_int(),
    "accuracy, adjust=": lambda workload: workload.estimate_accuracy(
        adjust=f"~ {workload.covariate_terms}"
    ).conf_int(),
    "accuracy, verification=": lambda workload: workload.estimate_accuracy(
        status="V", verification="~ T + X0"
    ).conf_int(),
    "accuracy, strata=": lambda workload: workload.estimate_accuracy(
        groups="id", strata="stratum", weights="w"
    ).conf_int(),
    "accuracy, by=": lambda workload: str(
        workload.estimate_accuracy(status="D", by="stratum").summary()
    ),
    "accuracy, time=": lambda workload: workload.estimate_accuracy(status="E", **FOLLOW_UP).auc(),
    "accuracy, censoring=": lambda workload: workload.estimate_accuracy(
        status="E", censoring="~ X0", **FOLLOW_UP
    ).auc(),
    "get_concordance": lambda workload: workload.estimate_accuracy(
        status="E", **FOLLOW_UP
    ).get_concordance(),
    "get_average_precision": lambda workload: workload.estimate_accuracy(
        status="D"
    ).get_average_precision(),
    "validate_predictions and its summary": lambda workload: str(
        workload.validate_risks().summary()
    ),
    "get_calibration_curve": lambda workload: workload.validate_risks().get_calibration_curve(),
    "get_net_benefit": lambda workload: workload.validate_risks().get_net_benefit(),
    "compare, two accuracies": lambda workload: rf.compare(
        workload.estimate_accuracy(), workload.estimate_accuracy("U")
    ),
    "compare, eight accuracies": lambda workload: rf.compare(
        {
            name: rf.accuracy(name, "G", data=workload.panel_data)
            for name in workload.markers.columns[:8]
        }
    ),
    "screen": lambda workload: rf.screen(workload.panel_data, "G"),
    "solve_power, from a pilot": lambda workload: rf.solve_power(
        pilot=workload.estimate_accuracy(status="D"), width=0.05
    ),
    "MarkerCombination": {
        "formula": lambda workload: rf.MarkerCombination.from_formula(
            "G ~ " + " + ".join(workload.markers.columns), workload.panel_data
        ).fit(),
        "arrays": lambda workload: workload.create_panel_model().fit(),
    },
    "MarkerCombination, max_markers=3": lambda workload: workload.create_panel_model().fit(
        max_markers=3
    ),
    "MarkerCombination, imputed": lambda workload: rf.MarkerCombination(
        workload.data["G"], workload.markers.mask(workload.markers > 3), missing="impute"
    ).fit(),
    "get_points_table": lambda workload: workload.panel_results.get_points_table(),
    # Results cache their validation, so each call gets a copy.
    "validate, two folds": lambda workload: copy.deepcopy(workload.panel_results).validate(
        n_folds=2, n_repeats=1
    ),
}

# Calls with few replicates, which keep the run short; their time is linear in `n_boot`.
BOOTSTRAP_CALLS: dict[str, Call | dict[str, Call]] = {
    "bootstrap, accuracy": lambda workload: workload.estimate_accuracy(
        cov_type="bootstrap", n_boot=50
    ).conf_int(),
    "bootstrap, CQR": lambda workload: (
        workload.create_formula_model()
        .fit(cov_type="bootstrap", n_boot=10, curve="empirical")
        .auc(workload.at[:1])
    ),
    "bootstrap, MarkerCombination": lambda workload: copy.deepcopy(workload.panel_results).conf_int(
        n_boot=2
    ),
}


def expand_interfaces(name: str, entry: Call | dict[str, Call]) -> dict[str, Call]:
    """Return the calls of `entry`, keyed by `name` and, if there are several, their interface."""
    if not isinstance(entry, dict):
        return {name: entry}
    return {f"{name} ({interface})": call for interface, call in entry.items()}
