"""Variance and coverage of CQR's slopes.

`weights` compares optimal quantile weights with equal ones. `errors` checks the intervals under a
rounded marker, and under fixed effects for the clusters.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_percent, print_table

SEED = 20_270_110
SLOPES = pd.Series({"X": 1.0, "X:D": 0.5})
# Each function takes a generator and a size.
ERRORS: dict[str, Callable[..., np.ndarray]] = {
    "normal": lambda rng, n: rng.normal(size=n),
    "lognormal": lambda rng, n: rng.lognormal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "negated χ²₃": lambda rng, n: -rng.chisquare(3, n),
    "bimodal": lambda rng, n: rng.normal(4 * (rng.random(n) < 0.3)),
}
DEVELOPMENT_ERRORS = ("normal", "lognormal", "exponential")
# Each function takes the covariate and a standard normal error, and has the given slope in it.
ROUNDED_MARKERS: dict[str, tuple[Callable[..., np.ndarray], float]] = {
    "rounded to 1.4 SD, small slope": (lambda x, e: (0.2 * x + 0.7 * e).round(), 0.2),
    "rounded to 1 SD": (lambda x, e: (0.5 * x + e).round(), 0.5),
    "rounded to 0.5 SD, skewed": (lambda x, e: (0.3 * x + 3.3 * np.exp(e / 2)).round(), 0.3),
}


def draw_sample(rng: np.random.Generator, class_size: int, error_name: str) -> pd.DataFrame:
    status = np.repeat([0, 1], class_size)
    x = rng.uniform(0, 3, len(status))
    marker = x + status * (1 + x / 2) + ERRORS[error_name](rng, len(x))
    return pd.DataFrame({"T": marker, "X": x, "D": status})


def compare_with_truth(results: rf.ROCResults, truth: pd.Series) -> np.ndarray:
    """Return the slopes' errors, and whether their 95% intervals contain the truth."""
    lower, upper = results.conf_int().loc[truth.index].to_numpy().T
    return np.array([results.params[truth.index] - truth, (lower <= truth) & (truth <= upper)])


def generate_weight_rows(n_replicates: int) -> Iterator[list[object]]:
    for error_name in ERRORS:
        for class_size in (100, 200) if error_name in DEVELOPMENT_ERRORS else (100,):
            rng = np.random.default_rng([SEED, class_size])
            outcomes = np.empty((n_replicates, 2, 2, len(SLOPES)))
            for outcome in outcomes:
                model = rf.CQR.from_formula("T ~ X + X:D", draw_sample(rng, class_size, error_name))
                outcome[0] = compare_with_truth(model.fit(), SLOPES)
                outcome[1] = compare_with_truth(model.fit(quantile_weights="optimal"), SLOPES)
            equal_variances, optimal_variances = np.mean(outcomes[:, :, 0] ** 2, axis=0)
            ratios = ", ".join(map("{:.2f}".format, optimal_variances / equal_variances))
            coverages = outcomes[:, :, 1].mean(axis=(0, 2))
            yield [error_name, class_size, ratios, *map(format_percent, coverages)]


def generate_error_rows(n_replicates: int) -> Iterator[list[object]]:
    def summarize(name: str, slope: float, fit: Callable[..., rf.ROCResults]) -> list[object]:
        rng = np.random.default_rng(SEED)
        outcomes = []
        for _ in range(n_replicates):
            x, errors = rng.normal(size=(2, 800))
            frame = pd.DataFrame({"X": x, "D": np.arange(800) % 2, "id": np.arange(800) // 40})
            outcomes.append(compare_with_truth(fit(frame, errors), pd.Series({"X": slope})))
        bias, coverage = np.mean(outcomes, axis=(0, 2))
        return [name, slope, f"{slope + bias:z.2f}", format_percent(coverage)]

    for name, (compute_marker, slope) in ROUNDED_MARKERS.items():

        def fit_rounded(frame, errors, compute_marker=compute_marker):
            marker = compute_marker(frame["X"], errors) + frame["D"]
            return rf.CQR.from_formula("T ~ X", frame.assign(T=marker)).fit()

        yield summarize(name, slope, fit_rounded)

    def fit_clustered(frame, errors):
        marker = frame["X"] + frame["D"] + np.sin(frame["id"]) + errors * (1 + frame["id"] % 2)
        return rf.CQR.from_formula("T ~ X + C(id)", frame.assign(T=marker), groups="id").fit()

    yield summarize('`C(id)` with `groups="id"`, 20 clusters', 1.0, fit_clustered)


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("experiment", choices=["weights", "errors"])
    cli.add_replicates_option(parser, default=400)
    args = parser.parse_args()
    if args.experiment == "weights":
        header = ["Errors", "Per group", "Variance ratio", "Coverage, equal", "Coverage, optimal"]
        print_table(header, generate_weight_rows(args.n_replicates))
    else:
        header = ["Marker", "Slope", "Mean estimate", "Coverage"]
        print_table(header, generate_error_rows(args.n_replicates))


if __name__ == "__main__":
    main()
