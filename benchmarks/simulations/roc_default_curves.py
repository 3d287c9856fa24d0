"""Error and coverage of the default ROC curves, for markers that may violate the location model.

`development` uses the distributions that the method was tuned on, and `holdout` uses others.
`nulls` counts false rejections. `rocnreg` compares with saved estimates of ROCnReg, whose data
`samples` prints. `nhanes` compares with age-stratified estimates.
"""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.marker_distributions import (
    DEVELOPMENT_DISTRIBUTIONS,
    HOLDOUT_DISTRIBUTIONS,
    MarkerDistribution,
)
from benchmarks.common.tables import format_percent, print_table

# The fraction of the replicates that each mean class size gets.
REPLICATE_FRACTIONS = {50: 1, 200: 1, 2_000: 0.4, 20_000: 0.16}
NULL_CLASS_SIZES = 50, 200
# The AUC of these distributions does not depend on age.
NULL_DISTRIBUTION_NAMES = "lognormal", "mild lognormal", "additive lognormal", "flat rating"
ROCNREG_ESTIMATES = Path(__file__).parents[1] / "agreement" / "rocnreg_estimates.csv"
ROCNREG_METHOD_LABELS = {"bnp": "Bayesian", "kernel": "kernel", "sp": "semiparametric"}
NHANES_MODELS = [
    ("BMI", "Age", {}),
    ("BPSysAve", "Age", {}),
    ("DirectChol", "Age", {"direction": "lower"}),
    ("TotChol", "Age", {"direction": "lower"}),
    ("np.log(BMI)", "(Age + Gender)", {"weights": "WTMEC2YR"}),
]


def compute_rmse(errors: ArrayLike) -> float:
    return np.sqrt(np.mean(np.square(errors)))


def fit_default(formula: str, data: pd.DataFrame) -> rf.ROCResults:
    return rf.CQR.from_formula(formula, data).fit()


def simulate_coverage(distribution: MarkerDistribution, n_replicates: int) -> list[str]:
    """Return, for each class size, the AUC's RMSE and the coverage of three kinds of intervals."""
    at, true_values = distribution.at, distribution.true_values
    cells = []
    for class_size, fraction in REPLICATE_FRACTIONS.items():
        errors, coverage = [], []
        for replicate in range(max(round(fraction * n_replicates), 1)):
            data = distribution.draw_sample(replicate, class_size)
            results = fit_default(distribution.formula, data)
            tables = {
                "auc": results.auc(at),
                "roc": results.roc(at, 0.1),
                "cutoff": results.threshold(at, specificity=0.9),
            }
            errors.append(tables["auc"]["estimate"] - true_values["auc"])
            coverage.append(
                [is_covered(true_values[key], tables[key], tolerance=1e-9) for key in tables]
            )
        percentages = (f"{100 * rate:.0f}" for rate in np.mean(coverage, axis=(0, 2)))
        cells += [f"{compute_rmse(errors):.4f}", " / ".join(percentages)]
    return cells


def simulate_nulls(distribution: MarkerDistribution, n_replicates: int) -> list[str]:
    """Return the rejection rates between two ages, and between two equally accurate markers."""
    at, formula = distribution.at, distribution.formula
    cells = []
    for class_size in NULL_CLASS_SIZES:
        pvalues = []
        for replicate in range(n_replicates):
            data = distribution.draw_sample(replicate, class_size)
            results = fit_default(formula, data)
            other = fit_default(formula, draw_correlated_marker(distribution, data, replicate))
            tables = results.contrast(at[-1:], at[:1]), results.compare(other, at[1:2])
            pvalues.append([table["pvalue"].item() for table in tables])
        cells += map(format_percent, np.less(pvalues, 0.05).mean(axis=0))
    return cells


def draw_correlated_marker(
    distribution: MarkerDistribution, data: pd.DataFrame, replicate: int
) -> pd.DataFrame:
    """Redraw the marker of half of the subjects."""
    rng = np.random.default_rng([replicate, 0, 1])
    redrawn = distribution.draw_marker(data, data["D"].to_numpy(), rng)
    return data.assign(T=np.where(rng.random(len(data)) < 0.5, redrawn, data["T"]))


def print_simulation(
    simulate: Callable[[MarkerDistribution, int], list[str]],
    distributions: Sequence[MarkerDistribution],
    header: Sequence[str],
    n_replicates: int,
) -> None:
    rows = Parallel(n_jobs=-1, return_as="generator")(
        delayed(simulate)(distribution, n_replicates) for distribution in distributions
    )
    print_table(["Distribution", *header], ([d.name, *row] for d, row in zip(distributions, rows)))


def compare_with_rocnreg(distributions: list[MarkerDistribution]) -> None:
    """Print the RMSE relative to each ROCnReg method, on the samples that ROCnReg was run on."""
    all_estimates = pd.read_csv(ROCNREG_ESTIMATES)
    log_ratios = []
    for distribution in distributions:
        baseline = all_estimates[all_estimates["scenario"] == distribution.name]
        if baseline.empty:
            continue
        at = distribution.at
        true_values = distribution.true_values
        baseline = baseline.join(true_values.set_axis(at["X"]), on="X", suffixes=("", "_true"))
        fits = [
            fit_default(distribution.formula, distribution.draw_sample(replicate))
            for replicate in baseline["replicate"].unique()
        ]
        errors = {
            "auc": [results.auc(at)["estimate"] - true_values["auc"] for results in fits],
            "roc": [results.roc(at, 0.1)["estimate"] - true_values["roc"] for results in fits],
        }
        ratios = {}
        for quantity in errors:
            baseline_errors = baseline[quantity] - baseline[f"{quantity}_true"]
            baseline_rmses = baseline_errors.groupby(baseline["method"]).agg(compute_rmse)
            ratios[quantity] = compute_rmse(errors[quantity]) / baseline_rmses
        log_ratios.append(np.log(pd.DataFrame(ratios)))
    geometric_means = np.exp(sum(log_ratios) / len(log_ratios))
    rows = geometric_means.rename(ROCNREG_METHOD_LABELS).round(2).itertuples()
    print_table(["ROCnReg's method", "AUC", "ROC(0.1)"], rows)


def print_rocnreg_samples(distributions: list[MarkerDistribution]) -> None:
    by_name = {distribution.name: distribution for distribution in distributions}
    keys = pd.read_csv(ROCNREG_ESTIMATES)[["scenario", "replicate"]].drop_duplicates()
    samples = (
        by_name[name].draw_sample(replicate).assign(scenario=name, replicate=replicate)
        for name, replicate in keys.itertuples(index=False)
    )
    print(pd.concat(samples).to_csv(index=False), end="")


def estimate_auc_and_cutoff(results: rf.ROCResults, at: dict | None = None) -> pd.DataFrame:
    tables = [results.auc(at), results.threshold(at, specificity=0.9)]
    return pd.concat(tables, ignore_index=True)


def compare_with_stratified_estimates(data_directory: Path) -> None:
    """Print the maximum |z| against estimates from the NHANES subjects within 3 years of age."""
    data = pd.read_csv(data_directory / "nhanes_diabetes.csv").dropna(subset="Diabetes")
    data["D"] = data["Diabetes"] == "Yes"
    rows = []
    for marker, terms, options in NHANES_MODELS:
        formula = f"{marker} ~ {terms} * D"
        model = rf.CQR.from_formula(formula, data, **options)
        results = model.fit()
        baseline = model.fit(curve="empirical")
        genders = ["female", "male"] if "Gender" in terms else [None]
        z_scores = []
        for age, gender in product(range(30, 76, 5), genders):
            at = {"Age": age}
            stratum = data[data["Age"].between(age - 3, age + 3)]
            if gender:
                at["Gender"] = gender
                stratum = stratum[stratum["Gender"] == gender]
            stratum_results = rf.CQR.from_formula(f"{marker} ~ 1", stratum, **options).fit()
            expected = estimate_auc_and_cutoff(stratum_results)
            z_scores.append(
                [
                    (estimate_auc_and_cutoff(fit, at)["estimate"] - expected["estimate"])
                    / expected["std_err"]
                    for fit in (results, baseline)
                ]
            )
        max_z_scores, baseline_max_z_scores = np.abs(z_scores).max(axis=0)
        cells = map("{:.1f} ({:.1f})".format, max_z_scores, baseline_max_z_scores)
        label = f"`{formula}`, weighted" if "weights" in options else f"`{formula}`"
        rows.append([label, results.curve, *cells])
    print_table(["Model", "Curves", "AUC", "Cut-off"], rows)


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument(
        "experiment", choices=["development", "holdout", "nulls", "rocnreg", "samples", "nhanes"]
    )
    cli.add_data_directory_option(parser)
    cli.add_replicates_option(parser, default=150)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    n_replicates = args.n_replicates
    match args.experiment:
        case "development" | "holdout":
            is_holdout = args.experiment == "holdout"
            distributions = HOLDOUT_DISTRIBUTIONS if is_holdout else DEVELOPMENT_DISTRIBUTIONS
            distributions = [d for d in distributions if args.name_filter in d.name]
            labels = product(REPLICATE_FRACTIONS, ["RMSE", "coverage"])
            header = [f"{size:,}: {label}" for size, label in labels]
            print_simulation(simulate_coverage, distributions, header, n_replicates)
            counts = (
                f"{round(fraction * n_replicates):,} at {size:,}"
                for size, fraction in REPLICATE_FRACTIONS.items()
            )
            print(f"\nSamples of each distribution: {', '.join(counts)}.")
        case "nulls":
            distributions = DEVELOPMENT_DISTRIBUTIONS + HOLDOUT_DISTRIBUTIONS
            distributions = [d for d in distributions if d.name in NULL_DISTRIBUTION_NAMES]
            labels = product(NULL_CLASS_SIZES, ["contrast", "compare"])
            header = [f"{size:,}: `{label}`" for size, label in labels]
            print_simulation(simulate_nulls, distributions, header, n_replicates)
            print(f"\n{n_replicates:,} samples of each distribution and size.")
        case "rocnreg":
            compare_with_rocnreg(DEVELOPMENT_DISTRIBUTIONS)
        case "samples":
            print_rocnreg_samples(DEVELOPMENT_DISTRIBUTIONS)
        case "nhanes":
            if not args.data_directory:
                parser.error("experiment 'nhanes' requires --data-directory")
            compare_with_stratified_estimates(args.data_directory)


if __name__ == "__main__":
    main()
