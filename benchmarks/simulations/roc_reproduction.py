"""Reproduction of Duan and Zhou's efficiency comparison of CQR with least squares.

All estimators are fitted to the same samples.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.roc_scenarios import ERROR_DISTRIBUTIONS, NONLINEAR_SCENARIO, ROCScenario
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

ESTIMATORS = {
    "CQR": {"model_class": rf.CQR},
    "LS": {"model_class": rf.LocationScale, "fit_options": {"method": "ls"}},
    "QL": {"model_class": rf.LocationScale, "fit_options": {"method": "ql"}},
}
X_VALUE = 1.0
FPR = 0.2
ESTIMAND_TITLES = {"slope": "The slope of X:D", "roc": f"ROC({FPR}) at X = {X_VALUE:g}"}
ESTIMATE_COLUMNS = ["estimate", "std_err", "ci_lower", "ci_upper"]


def compute_estimates(scenario: ROCScenario, data: pd.DataFrame) -> dict[str, list[float]]:
    """Return the ESTIMATE_COLUMNS of each estimand, or NaNs if the fit fails."""
    try:
        results = scenario.fit_model(data)
    except ValueError:
        return {estimand: [np.nan] * len(ESTIMATE_COLUMNS) for estimand in ESTIMAND_TITLES}
    index = results.df_model - 1
    lower, upper = results.conf_int().iloc[index]
    return {
        "slope": [results.params.iloc[index], results.bse.iloc[index], lower, upper],
        "roc": results.roc({"X": X_VALUE}, FPR).loc[0, ESTIMATE_COLUMNS].tolist(),
    }


def simulate_estimates(scenario: ROCScenario, n_replicates: int) -> pd.DataFrame:
    """Return one row per replicate, estimator and estimand."""
    rng = np.random.default_rng(30)
    rows = []
    for _ in range(n_replicates):
        data = scenario.draw_sample(rng)
        for estimator, options in ESTIMATORS.items():
            estimates = compute_estimates(replace(scenario, **options), data)
            rows += [[estimator, estimand, *values] for estimand, values in estimates.items()]
    return pd.DataFrame(rows, columns=["estimator", "estimand", *ESTIMATE_COLUMNS])


def summarize_estimates(
    scenario: ROCScenario, estimates: pd.DataFrame, estimand: str
) -> Iterator[list[object]]:
    if estimand == "slope":
        true_value = scenario.interaction
    else:
        true_value = float(scenario.compute_sensitivity(X_VALUE, FPR))
    by_estimator = estimates[estimates["estimand"] == estimand].groupby("estimator", sort=False)
    variances = by_estimator["estimate"].var(ddof=0)
    for estimator, replicates in by_estimator:
        converged = replicates.dropna(subset="estimate")
        variance = variances[estimator]
        bias = converged["estimate"].mean() - true_value
        row = [
            scenario.name,
            scenario.error_distribution,
            estimator,
            f"{bias:z.3f} ({np.sqrt(variance / len(converged)):.3f})",
            f"{np.sqrt(variance):.3f}",
            f"{converged['std_err'].mean(skipna=False):.3f}",
            format_percent(is_covered(true_value, converged).mean()),
            f"{variances['LS'] / variance:.3g}",
        ]
        if estimand == "slope":
            distribution = ERROR_DISTRIBUTIONS[scenario.error_distribution]
            row.append(f"{rf.relative_efficiency(distribution):.3g}" if estimator == "CQR" else "")
        yield [*row, len(replicates) - len(converged)]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=1_000)
    n_replicates = parser.parse_args().n_replicates
    scenarios = [
        replace(scenario, error_distribution=name)
        for scenario in (ROCScenario("linear"), NONLINEAR_SCENARIO)
        for name in ERROR_DISTRIBUTIONS
    ]
    tables = Parallel(n_jobs=-1)(
        delayed(simulate_estimates)(scenario, n_replicates) for scenario in scenarios
    )
    for estimand, title in ESTIMAND_TITLES.items():
        header = ["Mean", "Errors", "Estimator", "Bias (MC error)", "SD", "Mean SE", "Coverage"]
        header += ["Efficiency", "Theory"] if estimand == "slope" else ["Efficiency"]
        rows = (
            row
            for scenario, estimates in zip(scenarios, tables)
            for row in summarize_estimates(scenario, estimates, estimand)
        )
        print(f"**{title}**\n")
        print_table([*header, "Failed fits"], rows)
        print()
    print(
        f"{n_replicates:,} replicates. The Monte Carlo standard error is "
        f"{format_monte_carlo_error(n_replicates)} points for a coverage, and about "
        f"{100 / np.sqrt(2 * n_replicates):.0f}% of a standard deviation."
    )


if __name__ == "__main__":
    main()
