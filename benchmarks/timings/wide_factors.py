"""Run time and peak memory of CQR with a factor of many levels, against quantreg's sparse solver.

It requires `Rscript` on the path, with quantreg. The data are unseeded.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_peak_memory, measure_run_time
from benchmarks.timings.roc_regression import run_r_script

RNG = np.random.default_rng()
MAX_ARRAY_LEVELS = 1000
HEADER = [
    "Design",
    "`fit()`",
    "`rq.fit.sfn`",
    "Times faster",
    "By arrays",
    "With errors",
    "Peak memory",
]


@dataclass(frozen=True)
class Scenario:
    n_rows: int
    n_levels: int
    n_covariates: int = 1
    is_unbalanced: bool = False
    is_rounded: bool = False

    def draw_data(self) -> pd.DataFrame:
        """Draw t3 errors or, for a rounded marker, skewed ones. Every level has at least 5 rows."""
        sizes = RNG.lognormal(0, float(self.is_unbalanced), self.n_levels)
        site = RNG.choice(self.n_levels, self.n_rows, p=sizes / sizes.sum())
        site[: 5 * self.n_levels] = np.arange(5 * self.n_levels) % self.n_levels
        status = 1 * (RNG.random(self.n_rows) < 0.4)
        covariates = RNG.normal(size=(self.n_rows, self.n_covariates))
        location = covariates.mean(axis=1) + status + RNG.normal(size=self.n_levels)[site]
        marker = location + RNG.standard_t(3, self.n_rows)
        if self.is_rounded:
            marker = (5 * (location + RNG.gamma(2, size=self.n_rows))).round()
        frame = pd.DataFrame(covariates).add_prefix("X")
        return frame.assign(T=marker, D=status, site=site)

    def format_name(self) -> str:
        parts = [f"{self.n_rows:,} rows", f"{self.n_levels:,} levels"]
        if self.n_covariates > 1:
            parts.append(f"{self.n_covariates} covariates")
        if self.is_unbalanced:
            parts.append("unbalanced")
        if self.is_rounded:
            parts.append("rounded")
        return ", ".join(parts)


SCENARIOS = [
    Scenario(4_000, 200),
    Scenario(3_000, 180, is_unbalanced=True, is_rounded=True),
    Scenario(6_000, 190, n_covariates=8),
    Scenario(30_000, 200, n_covariates=3, is_unbalanced=True),
    Scenario(100_000, 2_000, n_covariates=2, is_unbalanced=True),
]


def measure_scenario(scenario: Scenario) -> list[str]:
    data = scenario.draw_data()
    covariates = data.filter(regex="^X")
    formula = "T ~ C(site) + " + " + ".join(covariates)

    def fit_formula() -> rf.ROCResults:
        return rf.CQR.from_formula(formula, data).fit()

    results = fit_formula()
    columns = [data["T"], data["D"], data["site"], *covariates.to_numpy().T]
    baseline_seconds, baseline_objective = run_r_script("time_quantreg_sparse.R", columns)["sfn"]
    assert results.objective <= baseline_objective * (1 + 1e-9)
    seconds = measure_run_time(fit_formula, time_limit=1.5)
    array_cell = ""
    if scenario.n_levels <= MAX_ARRAY_LEVELS:
        arrays = results.model.endog, results.model.exog, results.model.status
        array_cell = format_seconds(measure_run_time(lambda: rf.CQR(*arrays).fit(), time_limit=1.5))
    return [
        scenario.format_name(),
        format_seconds(seconds),
        format_seconds(baseline_seconds),
        f"{baseline_seconds / seconds:.3g}",
        array_cell,
        format_seconds(measure_run_time(lambda: fit_formula().bse, time_limit=1.5)),
        f"{measure_peak_memory(lambda: fit_formula().bse) / 1e6:.0f} MB",
    ]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_filter_option(parser)
    scenarios = {scenario.format_name(): scenario for scenario in SCENARIOS}
    names = cli.filter_names(scenarios, parser.parse_args().name_filter)
    print_table(HEADER, (measure_scenario(scenarios[name]) for name in names))


if __name__ == "__main__":
    main()
