"""Coverage and size under `strata=`, and after `pool_imputations`, at 100 subjects a class."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.imputation.mice import MICEData

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.tables import format_percent, print_table

N_STRATA = 20
N_IMPUTATIONS = 5
CUTOFF = 0.5
TRANSFORMS: dict[str, Callable] = {"normal": np.positive, "lognormal": np.exp}
# The units of a stratum, the rows of a unit, and the argument of groups=.
DESIGNS = {"2 units of 5 rows": (2, 5, "psu"), "10 rows": (10, 1, None)}
STRATUM_EFFECTS = np.linspace(-0.8, 0.8, N_STRATA)
STRATUM_WEIGHTS = 1.0 + np.arange(N_STRATA) % 3


def draw_survey(rng: np.random.Generator, n_units: int, unit_size: int) -> pd.DataFrame:
    """Draw ``n_units`` in each stratum. `y` and `z` are equally accurate, and `noise` is not."""
    unit = np.arange(N_STRATA * n_units).repeat(unit_size)
    stratum = unit // n_units
    effect = STRATUM_EFFECTS[stratum]
    status = (rng.random(len(unit)) < special.expit(effect)).astype(int)
    frame = pd.DataFrame({"stratum": stratum, "psu": unit % n_units, "D": status})
    for name in "y", "z", "noise":
        unit_effect = 0.4 * rng.standard_normal((unit[-1] + 1, 2))[unit, status]
        signal = 0 if name == "noise" else status * (1 + effect)
        frame[name] = signal + unit_effect + rng.standard_normal(len(unit))
    return frame.assign(w=STRATUM_WEIGHTS[stratum], x=rng.standard_normal(len(unit)))


def tabulate_measures(result: rf.AccuracyResults, cutoff: float) -> list[pd.DataFrame]:
    rates = result.evaluate(cutoff)
    return [result.auc(), result.roc(fpr=0.2), rates[:1], rates[2:3]]


def get_estimates(tables: list[pd.DataFrame]) -> list[float]:
    return [table["estimate"].item() for table in tables]


def simulate_surveys(n_replicates: int) -> Iterator[list]:
    for seed, (design_name, marker_name) in enumerate(product(DESIGNS, TRANSFORMS)):
        rng = np.random.default_rng(seed)
        n_units, unit_size, groups = DESIGNS[design_name]
        transform = TRANSFORMS[marker_name]
        cutoff = transform(CUTOFF)
        population = draw_survey(rng, 20_000, 1)
        result = rf.accuracy(transform(population["y"]), "D", data=population, weights="w")
        true_values = get_estimates(tabulate_measures(result, cutoff))
        design = {"weights": "w", "groups": groups, "strata": "stratum"}
        outcomes = []
        for _ in range(n_replicates):
            frame = draw_survey(rng, n_units, unit_size)
            frame[["y", "z", "noise"]] = transform(frame[["y", "z", "noise"]])
            y, z, noise = (
                rf.accuracy(name, "D", data=frame, **design) for name in ("y", "z", "noise")
            )
            regression = rf.CQR.from_formula("y ~ x * D", frame, **design).fit()
            tables = [*tabulate_measures(y, cutoff), regression.auc({"x": 0.5})]
            covered = [*map(is_covered, [*true_values, true_values[0]], tables)]
            pvalues = [noise.pvalue, rf.compare(y, z)["pvalue"].iloc[0], regression.pvalues["x"]]
            outcomes.append([*np.concatenate(covered), *np.less(pvalues, 0.05)])
        yield [design_name, marker_name, *map(format_percent, np.mean(outcomes, axis=0))]


def simulate_bootstrap(n_replicates: int) -> Iterator[list]:
    """The AUC depends on ranks alone, so this holds for a marker of any skewness."""
    rng = np.random.default_rng(0)
    true_auc = rf.accuracy("y", "D", data=draw_survey(rng, 20_000, 1), weights="w").hum
    for name, (n_units, unit_size, groups) in DESIGNS.items():
        options = {"weights": "w", "groups": groups, "strata": "stratum", "cov_type": "bootstrap"}
        frames = (draw_survey(rng, n_units, unit_size) for _ in range(n_replicates))
        results = (rf.accuracy("y", "D", data=f, n_boot=50, rng=rng, **options) for f in frames)
        coverage = np.mean([is_covered(true_auc, result.auc()) for result in results])
        yield [name, format_percent(coverage)]


def draw_cohort(rng: np.random.Generator, class_size: int) -> pd.DataFrame:
    """Draw two correlated markers of equal accuracy."""
    status = np.repeat([0.0, 1.0], class_size)
    shared, first, second = rng.standard_normal((3, len(status))) / np.sqrt(2)
    return pd.DataFrame({"D": status, "y": status + shared + first, "z": status + shared + second})


def simulate_imputations(n_replicates: int) -> Iterator[list]:
    for seed, (marker_name, transform) in enumerate(TRANSFORMS.items()):
        rng = np.random.default_rng(seed)
        cutoff = transform(CUTOFF)

        def analyze(latent: pd.DataFrame, transform=transform, cutoff=cutoff) -> list[pd.DataFrame]:
            y, z = (rf.accuracy(transform(latent[name]), latent["D"]) for name in "yz")
            difference = rf.compare(y, z, measure="hum")
            return [*tabulate_measures(y, cutoff), y.threshold(specificity=0.8), difference]

        true_values = get_estimates(analyze(draw_cohort(rng, 200_000)))[:-1]
        outcomes = []
        for _ in range(n_replicates):
            frame = draw_cohort(rng, 100)
            is_missing = rng.random(len(frame)) < special.expit(0.6 * frame["z"] - 1.2)
            imputer = MICEData(frame.assign(y=frame["y"].mask(is_missing)), k_pmm=5, rng=rng)
            by_imputation = [analyze(imputer.next_sample()) for _ in range(N_IMPUTATIONS)]
            *tables, difference = map(rf.pool_imputations, zip(*by_imputation))
            covered = np.concatenate([*map(is_covered, true_values, tables)])
            outcomes.append([*covered, difference["pvalue"].item() < 0.05])
        yield [marker_name, *map(format_percent, np.mean(outcomes, axis=0))]


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("table", choices=["strata", "bootstrap", "imputations"])
    cli.add_replicates_option(parser, default=1_000)
    args = parser.parse_args()
    measures = ["AUC", "ROC(0.2)", "sensitivity", "LR+"]
    samples = f"{args.n_replicates:,} samples, %"
    if args.table == "strata":
        tests = ["size: against chance", "size: `compare`", "size: slope"]
        header = [f"Each stratum; {samples}", "marker", *measures, "`CQR` AUC"]
        print_table([*header, *tests], simulate_surveys(args.n_replicates))
    elif args.table == "bootstrap":
        header = [f"Each stratum; {samples}", "AUC, by 50 bootstrap replicates"]
        print_table(header, simulate_bootstrap(args.n_replicates))
    else:
        header = [f"Marker; {samples}", *measures, "cut-off", "size: `compare`"]
        print_table(header, simulate_imputations(args.n_replicates))


if __name__ == "__main__":
    main()
