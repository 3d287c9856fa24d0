"""Coverage of the default 95% confidence intervals of ROC regressions, and the size of their tests.

`core` covers the slopes, AUC and ROC values; `all` covers every interval; `tests` gives the type I
error rates.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from scipy import special

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.roc_scenarios import NONLINEAR_SCENARIO, ROCScenario
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

X_VALUES = (-1.0, 0.0, 1.0)
AT = {"X": X_VALUES}
FPR_VALUES = (0.05, 0.2, 0.5)
BAND_FPR_VALUES = np.arange(101) / 100
BAND_X_VALUES = np.linspace(-1.5, 1.5, 13)
DETECTION_LIMIT = -0.34  # the 30th percentile of the marker

ERROR_SCENARIOS = [
    ROCScenario(f"{name}, {size} a group", n_controls=size, n_cases=size, error_distribution=name)
    for size in (200, 50)
    for name in ("normal", "t3", "Cauchy", "lognormal")
]
BOOTSTRAP_SCENARIO = ROCScenario(
    "bootstrap, 100 a group",
    n_controls=100,
    n_cases=100,
    fit_options={"cov_type": "bootstrap", "n_boot": 399},
)
IMBALANCED_SCENARIOS = [
    ROCScenario("300 controls, 40 cases", n_controls=300, n_cases=40),
    ROCScenario("40 controls, 300 cases", n_controls=40, n_cases=300),
]
ROUNDED_SCENARIO = ROCScenario("rounded to sd/4", rounding_step=0.25)
DESIGN_SCENARIOS = [
    ROCScenario("30% floored", detection_limit=DETECTION_LIMIT),
    ROCScenario(
        "70 subjects a group, 4 visits",
        n_controls=70,
        n_cases=70,
        n_visits=4,
        model_options={"groups": "id"},
    ),
    ROCScenario("sampling weights", is_weighted=True, model_options={"weights": "w"}),
]
LEAST_SQUARES_SCENARIO = ROCScenario("least squares", model_class=rf.LocationScale)
VARIANT_SCENARIOS = [
    ROCScenario("normal, 200 a group"),
    ROCScenario("normal, 50 a group", n_controls=50, n_cases=50),
    ROCScenario("t3, 100 a group", n_controls=100, n_cases=100, error_distribution="t3"),
    *IMBALANCED_SCENARIOS,
    ROUNDED_SCENARIO,
    ROCScenario("spread exp(x/2), scale=", log_scale_slope=0.5, model_options={"scale": "~ X"}),
    *DESIGN_SCENARIOS,
    NONLINEAR_SCENARIO,
    LEAST_SQUARES_SCENARIO,
    ROCScenario(
        "quasi-likelihood, binormal",
        model_class=rf.LocationScale,
        fit_options={"method": "ql", "curve": "binormal"},
    ),
    ROCScenario("lognormal, 200 a group", error_distribution="lognormal"),
]
NULL_SCENARIOS = [
    replace(scenario, interaction=0.0)
    for scenario in [
        *ERROR_SCENARIOS,
        *IMBALANCED_SCENARIOS,
        ROUNDED_SCENARIO,
        *DESIGN_SCENARIOS,
        LEAST_SQUARES_SCENARIO,
        ROCScenario("constant spread, scale=", model_options={"scale": "~ X"}),
    ]
]


@dataclass(frozen=True)
class Estimand:
    """A function that returns a table of intervals, and the true value of each row."""

    estimate: Callable[[rf.ROCResults], pd.DataFrame]
    true_values: ArrayLike
    is_sensitivity: bool = False


def get_slope_intervals(results: rf.ROCResults) -> pd.DataFrame:
    return results.conf_int().set_axis(["ci_lower", "ci_upper"], axis=1)[: results.df_model]


def build_core_estimands(scenario: ROCScenario) -> dict[str, Estimand]:
    estimands = {
        "slopes": Estimand(get_slope_intervals, scenario.true_slopes),
        "AUC": Estimand(
            lambda results: results.auc(AT), [scenario.compute_auc(x) for x in X_VALUES]
        ),
    }
    for fpr in FPR_VALUES:
        estimands[f"ROC({fpr})"] = Estimand(
            lambda results, fpr=fpr: results.roc(AT, fpr),
            np.array([scenario.compute_sensitivity(x, fpr) for x in X_VALUES]),
            is_sensitivity=True,
        )
    return estimands


def build_all_estimands(scenario: ROCScenario) -> dict[str, Estimand]:
    at_zero = {"X": 0.0}
    curve = scenario.compute_curve(0.0)
    youden_indices = (curve.tpr - curve.fpr).round(9)
    youden_cutoff = curve.cutoffs[youden_indices == youden_indices.max()].mean()
    tpr = float(scenario.compute_positive_rate(0.0, status=1, cutoff=0.6))
    fpr = float(scenario.compute_positive_rate(0.0, status=0, cutoff=0.6))
    x_nodes = special.ndtri((np.arange(40) + 0.5) / 40)
    # The cut-off of a rounded marker is the midpoint of two adjacent values.
    half_step = scenario.rounding_step / 2
    return build_core_estimands(scenario) | {
        "partial AUC": Estimand(
            lambda results: results.auc(AT, fpr_range=(0, 0.2)),
            [scenario.compute_auc(x, max_fpr=0.2) for x in X_VALUES],
        ),
        "specificity": Estimand(
            lambda results: results.specificity(at_zero, sensitivity=0.8),
            1 - np.interp(0.8, curve.tpr, curve.fpr),
        ),
        "cut-off": Estimand(
            lambda results: results.threshold(AT, specificity=0.9),
            [np.quantile(scenario.compute_quantiles(x, 0), 0.9) + half_step for x in X_VALUES],
        ),
        "Youden": Estimand(
            lambda results: results.threshold(at_zero, criterion="youden"),
            youden_cutoff - half_step,
        ),
        "fixed cut-off": Estimand(
            lambda results: results.evaluate(0.6, at_zero),
            [tpr, 1 - fpr, tpr / fpr, (1 - tpr) / (1 - fpr)],
        ),
        "adjusted ROC": Estimand(
            lambda results: results.adjusted_roc(FPR_VALUES),
            np.mean([scenario.compute_sensitivity(x, FPR_VALUES) for x in x_nodes], axis=0),
        ),
        "adjusted AUC": Estimand(
            lambda results: results.adjusted_auc(),
            np.mean([scenario.compute_auc(x) for x in x_nodes]),
        ),
        "AUC contrast": Estimand(
            lambda results: results.contrast({"X": 1}, {"X": -1}),
            scenario.compute_auc(1) - scenario.compute_auc(-1),
        ),
        "ROC contrast": Estimand(
            lambda results: results.contrast({"X": 1}, {"X": -1}, fpr=0.2),
            scenario.compute_sensitivity(1, 0.2) - scenario.compute_sensitivity(-1, 0.2),
        ),
        "ROC band": Estimand(
            lambda results: results.roc(at_zero, simultaneous=True),
            np.r_[0, scenario.compute_sensitivity(0.0, BAND_FPR_VALUES[1:])],
        ),
        "AUC band": Estimand(
            lambda results: results.auc({"X": BAND_X_VALUES}, simultaneous=True),
            [scenario.compute_auc(x) for x in BAND_X_VALUES],
        ),
    }


def evaluate_coverage(
    true_values: ArrayLike, table: pd.DataFrame, rounding_step: float
) -> np.ndarray:
    """Return one coverage indicator per interval, or a single one for a simultaneous band."""
    tolerance = 1e-9
    if "inequality" in table and "measure" not in table:
        # All cut-offs between two adjacent values of a rounded marker are equivalent.
        tolerance += rounding_step / 2
    if "band_lower" in table:
        return is_covered(true_values, table, "band", tolerance).all(keepdims=True)
    return is_covered(true_values, table, "ci", tolerance)


def format_coverage_range(rates: np.ndarray, estimand: Estimand) -> str:
    """Format the range of `rates`; the maximum excludes sensitivities within 0.02 of 0 or 1."""
    if len(rates) == 1:
        return format_percent(rates[0])
    min_rate = rates.min()
    if estimand.is_sensitivity:
        rates = rates[np.minimum(estimand.true_values, 1 - estimand.true_values) >= 0.02]
    return f"{format_percent(min_rate)}\N{EN DASH}{format_percent(rates.max(initial=min_rate))}"


def simulate_coverage(
    scenario: ROCScenario,
    n_replicates: int,
    build_estimands: Callable[[ROCScenario], dict[str, Estimand]],
) -> dict[str, str]:
    if "n_boot" in scenario.fit_options:
        n_replicates = max(n_replicates // 4, 1)
    estimands = build_estimands(scenario)
    rng = np.random.default_rng(20)
    covered = {name: [] for name in estimands}
    sensitivity_errors = []
    for _ in range(n_replicates):
        results = scenario.fit_model(scenario.draw_sample(rng))
        for name, estimand in estimands.items():
            table = estimand.estimate(results)
            covered[name].append(
                evaluate_coverage(estimand.true_values, table, scenario.rounding_step)
            )
            if estimand.is_sensitivity:
                sensitivity_errors.append(table["estimate"].to_numpy() - estimand.true_values)
    cells = {
        name: format_coverage_range(np.mean(covered[name], axis=0), estimand)
        for name, estimand in estimands.items()
    }
    biases = np.reshape(sensitivity_errors, (n_replicates, -1)).mean(axis=0)
    return cells | {"largest ROC bias": f"{np.abs(biases).max():.3f}"}


def simulate_rejection_rates(scenario: ROCScenario, n_replicates: int) -> dict[str, str]:
    rng = np.random.default_rng(21)
    at = {"X": 1}
    versus = {"X": -1}
    pvalues = []
    for _ in range(n_replicates):
        data = scenario.draw_sample(rng)
        results = scenario.fit_model(data)
        paired_results = scenario.fit_model(data, marker="U")
        independent_results = scenario.fit_model(scenario.draw_sample(rng))
        tests = {
            "paired AUC": results.compare(paired_results, at),
            "paired partial AUC": results.compare(paired_results, at, fpr_range=(0, 0.2)),
            "paired ROC(0.2)": results.compare(paired_results, at, fpr=0.2),
            "unpaired AUC": results.compare(independent_results, at, paired=False),
        }
        # With a detection limit the accuracy depends on X, so these hypotheses are not null.
        model_pvalues = dict(results.tests()["pvalue"])
        if np.isfinite(scenario.detection_limit):
            del model_pvalues["accuracy"]
        else:
            tests["AUC contrast"] = results.contrast(at, versus)
            tests["ROC(0.2) contrast"] = results.contrast(at, versus, fpr=0.2)
        pvalues.append(
            model_pvalues | {name: table["pvalue"].iloc[0] for name, table in tests.items()}
        )
    return (pd.DataFrame(pvalues) < 0.05).mean().map(format_percent).to_dict()


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("experiment", choices=["core", "all", "tests"])
    cli.add_replicates_option(parser, default=2_000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    match args.experiment:
        case "core":
            scenarios = [*ERROR_SCENARIOS, BOOTSTRAP_SCENARIO]
            simulate_row = partial(simulate_coverage, build_estimands=build_core_estimands)
        case "all":
            scenarios = VARIANT_SCENARIOS
            simulate_row = partial(simulate_coverage, build_estimands=build_all_estimands)
        case "tests":
            scenarios = NULL_SCENARIOS
            simulate_row = simulate_rejection_rates
    scenarios_by_name = {scenario.name: scenario for scenario in scenarios}
    names = cli.filter_names(scenarios_by_name, args.name_filter)
    rows = Parallel(n_jobs=-1)(
        delayed(simulate_row)(scenarios_by_name[name], args.n_replicates) for name in names
    )
    table = pd.DataFrame(rows, index=names).fillna("")
    print_table(["Scenario", *table.columns], table.itertuples())
    print(
        f"\nPercentages of {args.n_replicates:,} replicates; the Monte Carlo standard error is "
        f"{format_monte_carlo_error(args.n_replicates)}."
    )


if __name__ == "__main__":
    main()
