"""Coverage and type I error with a time-to-event outcome, of which 40% is censored."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.survival_samples import HORIZON, Cohort
from benchmarks.common.tables import format_percent, print_table

COHORTS = {
    "independent": Cohort(),
    "by marker": Cohort(censoring_slope=0.8),
    "by marker, skewed": Cohort(censoring_slope=0.8, is_skewed=True),
    "by marker, competing risk": Cohort(censoring_slope=0.8, competing_rate=0.5),
}
SIZES = (300, 1_000)
POPULATION_SIZE = 1_000_000
HORIZONS = [0.125, 0.25, HORIZON]
COVARIATE_VALUES = [-1.0, 0.0, 1.0]
OUTCOME = {"time": "time", "horizon": HORIZON, "positive": 1}


def analyze_marker(frame: pd.DataFrame, marker: str = "a", **options: object) -> rf.AccuracyResults:
    return rf.accuracy(marker, "event", data=frame, **OUTCOME | options)


def format_rates(rows: list) -> list[str]:
    return list(map(format_percent, np.mean(rows, axis=0)))


def simulate_pooled(cohort: Cohort, n_rows: int, n_replicates: int) -> list[str]:
    rng = np.random.default_rng(1)
    true_auc = rf.accuracy("a", "D", data=cohort.draw_uncensored(rng, POPULATION_SIZE)).hum
    errors, rows = [], []
    for _ in range(n_replicates):
        frame = cohort.draw(rng, n_rows)
        results = analyze_marker(frame)
        kaplan_meier = analyze_marker(frame, censoring="~ 1")
        errors.append([results.hum - true_auc, kaplan_meier.hum - true_auc])
        rows.append(
            [
                is_covered(true_auc, results.auc()).item(),
                is_covered(true_auc, kaplan_meier.auc()).item(),
                results.compare(analyze_marker(frame, "b"))["pvalue"].iloc[0] < 0.05,
            ]
        )
    return [*(f"{bias:+.3f}" for bias in np.mean(errors, axis=0)), *format_rates(rows)]


def simulate_measures(cohort: Cohort, n_rows: int, n_replicates: int) -> list[str]:
    rng = np.random.default_rng(2)
    population = cohort.draw_uncensored(rng, POPULATION_SIZE // 2)
    population.loc[0, "event"] = 0  # without a 0, the codes 1 and 2 would be ambiguous
    cutoff = population["a"].median()

    def tabulate_measures(results: rf.AccuracyResults) -> pd.DataFrame:
        rates = results.evaluate(cutoff, prevalence="~ 1").iloc[[0, 1, 4, 5]]
        tables = results.auc(fpr_range=(0, 0.2)), results.roc(fpr=0.2), rates
        return pd.concat([*tables, results.get_concordance()])

    true_values = tabulate_measures(analyze_marker(population, censoring="~ 1"))
    true_aucs = analyze_marker(population, horizon=HORIZONS, censoring="~ 1").hum
    rows = []
    for _ in range(n_replicates):
        results = analyze_marker(cohort.draw(rng, n_rows), horizon=HORIZONS)
        has_band = is_covered(true_aucs, results.auc(simultaneous=True), "band").all()
        table = tabulate_measures(results[HORIZON])
        rows.append([*is_covered(true_values["estimate"], table), has_band])
    return format_rates(rows)


def simulate_covariate_specific(cohort: Cohort, n_rows: int, n_replicates: int) -> list[str]:
    rng = np.random.default_rng(3)
    true_aucs = [
        rf.accuracy("a", "D", data=cohort.draw_uncensored(rng, POPULATION_SIZE, x)).hum
        for x in COVARIATE_VALUES
    ]
    rows = []
    for _ in range(n_replicates):
        frame = cohort.draw(rng, n_rows)
        model = rf.CQR.from_formula("a ~ x * event", frame, status="event", **OUTCOME)
        rows.append(is_covered(true_aucs, model.fit().auc({"x": COVARIATE_VALUES})))
    return format_rates(rows)


EXPERIMENTS: dict[str, tuple[Callable[[Cohort, int, int], list[str]], list[str]]] = {
    "pooled": (
        simulate_pooled,
        ["bias", "bias, Kaplan-Meier", "AUC, %", "AUC, Kaplan-Meier, %", "paired test rejects, %"],
    ),
    "measures": (
        simulate_measures,
        ["partial AUC", "ROC(0.2)", "sensitivity", "specificity", "PPV", "NPV", "Uno's C", "band"],
    ),
    "covariates": (simulate_covariate_specific, [f"AUC at x = {x:g}" for x in COVARIATE_VALUES]),
}


def iter_rows(experiment: str, names: list[str], n_replicates: int) -> Iterator[list]:
    simulate = EXPERIMENTS[experiment][0]
    for name, n_rows in product(names, SIZES):
        yield [name, f"{n_rows:,}", *simulate(COHORTS[name], n_rows, n_replicates)]


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    cli.add_replicates_option(parser, default=1_000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    header = [f"censoring ({args.n_replicates:,} samples)", "n", *EXPERIMENTS[args.experiment][1]]
    names = cli.filter_names(COHORTS, args.name_filter)
    print_table(header, iter_rows(args.experiment, names, args.n_replicates))


if __name__ == "__main__":
    main()
