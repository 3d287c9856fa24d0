"""Coverage of the 95% confidence intervals of ROC regressions with three or four classes."""

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.ordinal_scenarios import X_VALUES, OrdinalScenario
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

AT = {"X": X_VALUES}
ESTIMATORS = {
    "HUM": lambda results: results.hum(AT),
    "P_A": lambda results: results.pa(AT),
    "P_M": lambda results: results.pm(AT),
    "adjusted HUM": lambda results: results.adjusted_hum(),
    "contrast": lambda results: results.contrast({"X": 1}, {"X": -1}),
    "AUC of a pair": lambda results: results.pair(1, 2).auc(AT),
}
SCENARIOS = [
    OrdinalScenario(3),
    OrdinalScenario(3, "lognormal"),
    OrdinalScenario(4),
    OrdinalScenario(4, "lognormal"),
    OrdinalScenario(3, is_exponentiated=True),
    OrdinalScenario(4, is_exponentiated=True),
    OrdinalScenario(3, n_clusters=40),
    OrdinalScenario(4, "lognormal", n_clusters=40),
    OrdinalScenario(3, is_partially_verified=True),
    OrdinalScenario(4, "lognormal", is_partially_verified=True),
    OrdinalScenario(3, is_exponentiated=True, model_class=rf.TransformationModel),
    OrdinalScenario(3, model_class=rf.LocationScale),
]


def compute_true_values(scenario: OrdinalScenario) -> dict[str, np.ndarray]:
    hums = np.array([scenario.compute_hum(x, scenario.n_classes) for x in X_VALUES])
    aucs = np.array([scenario.compute_hum(x, n_classes=2) for x in X_VALUES])
    nodes = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    return {
        "HUM": hums,
        "P_A": aucs,
        "P_M": aucs,
        "adjusted HUM": np.mean([scenario.compute_hum(x, scenario.n_classes) for x in nodes]),
        "contrast": hums[-1] - hums[0],
        "AUC of a pair": aucs,
    }


def format_range(rates: np.ndarray) -> str:
    lower = format_percent(rates.min())
    upper = format_percent(rates.max())
    return lower if lower == upper else f"{lower}\N{EN DASH}{upper}"


def simulate_coverage(scenario: OrdinalScenario, n_replicates: int) -> list[str]:
    true_values = compute_true_values(scenario)
    covered = {name: [] for name in ESTIMATORS}
    for replicate in range(n_replicates):
        results = scenario.fit_model(scenario.draw_sample(np.random.default_rng([31, replicate])))
        for name, estimate_measure in ESTIMATORS.items():
            covered[name].append(is_covered(true_values[name], estimate_measure(results)))
    cells = (format_range(np.mean(indicators, axis=0)) for indicators in covered.values())
    return [scenario.name, *cells]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=500)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    scenarios = {scenario.name: scenario for scenario in SCENARIOS}
    rows = Parallel(n_jobs=-1)(
        delayed(simulate_coverage)(scenarios[name], args.n_replicates)
        for name in cli.filter_names(scenarios, args.name_filter)
    )
    print_table(["Study", *ESTIMATORS], rows)
    std_err = format_monte_carlo_error(args.n_replicates)
    print(f"\nPercentages of {args.n_replicates:,} samples; the Monte Carlo error is {std_err}.")


if __name__ == "__main__":
    main()
