"""Type I error rates, at the 5% level, of the tests between markers and against an AUC of 0.5.

Each sample has 50 subjects per class, and lognormal markers with correlation 0.5 on the log scale.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

N_SUBJECTS = 100
TRUE_AUC = 0.75
NONINFERIORITY_MARGIN = 0.05


def draw_sample(
    rng: np.random.Generator, aucs: list[float], n_visits: int = 1, slope: float = 0
) -> pd.DataFrame:
    """Draw markers m0, m1, ... with the given covariate-specific AUCs."""
    subject_ids = np.arange(N_SUBJECTS).repeat(n_visits)
    status = subject_ids % 2
    x = rng.normal(size=N_SUBJECTS)[subject_ids]
    subject_effects = rng.normal(size=(len(aucs), N_SUBJECTS))[:, subject_ids]
    visit_errors = rng.normal(size=(len(aucs), len(subject_ids)))
    common_factor = rng.normal(size=N_SUBJECTS)[subject_ids]
    errors = common_factor / np.sqrt(2) + (subject_effects + visit_errors) / 2
    shifts = np.sqrt(2) * special.ndtri(aucs)
    markers = np.exp(slope * x + np.outer(shifts, status) + errors)
    return pd.DataFrame(markers.T).add_prefix("m").assign(D=status, X=x, id=subject_ids)


def estimate_accuracies(data: pd.DataFrame) -> dict[str, rf.AccuracyResults]:
    return {name: rf.accuracy(name, "D", data=data) for name in data.filter(regex="^m")}


def fit_regressions(data: pd.DataFrame, formula_rhs: str = "1", **options) -> list[rf.ROCResults]:
    return [
        rf.CQR.from_formula(f"np.log({name}) ~ {formula_rhs}", data, **options).fit()
        for name in data.filter(regex="^m")
    ]


def run_joint_tests(rng: np.random.Generator, n_markers: int) -> dict[str, float]:
    comparison = rf.compare(estimate_accuracies(draw_sample(rng, [TRUE_AUC] * n_markers)))
    pairs = comparison.pairs
    return {
        f"Joint test of {n_markers} markers": comparison.joint["pvalue"].item(),
        f"Any of their {len(pairs)} pairs, by Holm": pairs["pvalue_adjusted"].min(),
    }


def run_one_sided_tests(rng: np.random.Generator) -> dict[str, float]:
    data = draw_sample(rng, [TRUE_AUC, TRUE_AUC - NONINFERIORITY_MARGIN, TRUE_AUC])
    reference, inferior, equivalent = estimate_accuracies(data).values()
    superiority = rf.compare(reference, equivalent, alternative="larger")
    noninferiority = rf.compare(
        inferior, reference, alternative="larger", margin=-NONINFERIORITY_MARGIN
    )
    return {
        "One-sided": superiority.loc["hum", "pvalue"],
        f"Non-inferiority by {NONINFERIORITY_MARGIN}": noninferiority.loc["hum", "pvalue"],
    }


def run_cutoff_tests(rng: np.random.Generator, n_visits: int) -> dict[str, float]:
    data = draw_sample(rng, [TRUE_AUC] * 2, n_visits)
    first, second = fit_regressions(data, groups="id" if n_visits > 1 else None)
    table = rf.compare(first, second, cutoffs=(1.5, 1.5))
    suffix = f", {n_visits} visits" if n_visits > 1 else ""
    return dict(zip("At cut-offs: " + table["measure"] + suffix, table["pvalue"]))


def run_adjusted_tests(rng: np.random.Generator) -> dict[str, float]:
    data = draw_sample(rng, [TRUE_AUC, TRUE_AUC, 0.5], slope=1)
    first, second, uninformative = fit_regressions(data, "X * D")
    tables = uninformative.summary({"X": 0.5}).tables
    (formatted_pvalue,) = (table["p vs 0.5"].item() for table in tables if "p vs 0.5" in table)
    contrast = first.contrast({"X": 1}, {"X": -1}, alternative="larger")
    return {
        "Adjusted areas": rf.compare(first, second)["pvalue"].item(),
        "One-sided contrast": contrast["pvalue"].item(),
        "An AUC at a covariate value, against chance": float(formatted_pvalue.lstrip("<")),
    }


EXPERIMENTS = {
    "joint 3": partial(run_joint_tests, n_markers=3),
    "joint 6": partial(run_joint_tests, n_markers=6),
    "joint 12": partial(run_joint_tests, n_markers=12),
    "one-sided": run_one_sided_tests,
    "cut-offs": partial(run_cutoff_tests, n_visits=1),
    "clustered cut-offs": partial(run_cutoff_tests, n_visits=3),
    "adjusted": run_adjusted_tests,
}


def simulate_rejection_rates(
    run_tests: Callable[[np.random.Generator], dict[str, float]], n_replicates: int
) -> pd.Series:
    pvalues = pd.DataFrame(
        [run_tests(np.random.default_rng([41, replicate])) for replicate in range(n_replicates)]
    )
    return (pvalues < 0.05).mean()


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=2_000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    rates = Parallel(n_jobs=-1)(
        delayed(simulate_rejection_rates)(EXPERIMENTS[name], args.n_replicates)
        for name in cli.filter_names(EXPERIMENTS, args.name_filter)
    )
    print_table(["Test", "Rejected, %"], pd.concat(rates).map(format_percent).items())
    std_err = format_monte_carlo_error(args.n_replicates)
    print(f"\nPercentages of {args.n_replicates:,} samples; the Monte Carlo error is {std_err}.")


if __name__ == "__main__":
    main()
