"""The power that `solve_power` predicts, against the simulated power of the package's tests.

The `parametric` designs specify the accuracy; the `pilot` designs estimate it from a pilot sample.
"""

import math
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.panel_samples import make_class_codes
from benchmarks.common.tables import print_table

# Keyword arguments of `solve_power`; `power` is 0.8 unless they include `power` or `width`.
# The repr of a design seeds its simulation, so reordering the keys changes the results.
type Design = dict[str, Any]
type Results = rf.AccuracyResults | rf.ROCResults
type Analysis = Callable[[pd.DataFrame, str], Results]


@dataclass(frozen=True)
class PilotScenario:
    """A pilot-based design; two markers are compared if `design` has the key `paired`."""

    distribution: str
    analysis: str
    design: Design


PARAMETRIC_DESIGNS: list[Design] = [
    {"auc": 0.73, "ratio": 1.7, "power": 0.95},
    {"auc": 0.6},
    {"auc": 0.7, "ratio": 4},
    {"auc": 0.7, "ratio": 0.5, "power": 0.5},
    {"auc": 0.85, "power": 0.9},
    {"auc": 0.75, "ratio": 3, "sd_ratio": 2},
    {"auc": 0.8, "value": 0.7},
    {"auc": 0.95, "value": 0.85, "alternative": "larger"},
    {"auc": 0.9, "value": 0.75, "ratio": 3, "sd_ratio": 2, "power": 0.9},
    {"auc": 0.75, "value": 0.9, "alternative": "smaller"},
    {"auc": 0.85, "versus": 0.75, "correlation": 0.5},
    {"auc": 0.95, "versus": 0.85, "correlation": 0.8, "ratio": 2, "power": 0.9},
    {"auc": 0.9, "versus": 0.75, "paired": False},
    {"auc": 0.85, "versus": 0.85, "correlation": 0.7, "margin": -0.05, "alternative": "larger"},
    {"auc": 0.9, "versus": 0.88, "paired": False, "margin": -0.1, "alternative": "larger"},
    {"sensitivity": 0.8, "specificity": 0.9, "value": 0.6},
    {"sensitivity": 0.9, "specificity": 0.8, "value": 0.75, "alternative": "larger", "power": 0.9},
    {"sensitivity": 0.6, "specificity": 0.95, "value": 0.4, "ratio": 4, "sd_ratio": 1.5},
    {"hum": 0.35},
    {"hum": 0.25, "sd_ratio": 2, "ratio": 3, "power": 0.9},
    {"hum": 0.09, "n_categories": 4, "ratio": 2},
    {"hum": 0.65, "value": 0.5},
    {"hum": 0.65, "versus": 0.5, "correlation": 0.5},
    {"auc": 0.85, "width": 0.1},
    {"auc": 0.9, "width": 0.2, "ratio": 3},
    {"auc": 0.85, "versus": 0.8, "correlation": 0.6, "width": 0.1},
    {"sensitivity": 0.8, "specificity": 0.9, "width": 0.25},
    {"hum": 0.6, "width": 0.2},
]

AT = {"age": 70}
PILOT_SCENARIOS = [
    PilotScenario("exponential", "accuracy", {"value": 0.65}),
    PilotScenario("exponential", "accuracy", {"paired": True}),
    PilotScenario(
        "exponential", "accuracy", {"paired": False, "margin": -0.05, "alternative": "larger"}
    ),
    PilotScenario("half of the cases raised", "accuracy", {"ratio": 3}),
    PilotScenario("half of the cases raised", "accuracy", {"ratio": 3, "value": 0.6}),
    PilotScenario("70% at zero", "accuracy", {}),
    PilotScenario("five ratings", "accuracy", {"value": 0.65}),
    PilotScenario("five ratings", "accuracy", {"paired": True, "ratio": 2}),
    PilotScenario("three grades", "accuracy", {"value": 0.2}),
    PilotScenario("three grades", "accuracy", {"ratio": 2}),
    PilotScenario("clusters of five", "clustered", {}),
    PilotScenario("clusters of five", "clustered", {"value": 0.55}),
    PilotScenario("70% at zero", "weighted", {}),
    PilotScenario("rising with age", "adjusted score", {"value": 0.7}),
    PilotScenario("rising with age", "CQR", {"at": AT, "value": 0.7}),
    PilotScenario("rising with age", "CQR, default curves", {"at": AT, "value": 0.7}),
    PilotScenario("rising with age", "least squares", {"value": 0.7}),
    PilotScenario("rising with age", "least squares", {"at": AT, "specificity": 0.8, "value": 0.3}),
    PilotScenario("half of the cases raised", "no covariate", {"specificity": 0.9, "value": 0.35}),
    PilotScenario("exponential", "no covariate", {"specificity": 0.7, "value": 0.5, "ratio": 2}),
    PilotScenario("rising with age", "least squares", {"at": AT, "paired": True}),
    PilotScenario("rising with age", "least squares", {"at": AT, "width": 0.15}),
]
# Large enough that the pilot's sampling error is negligible relative to the formulas' error.
PILOT_CLASS_SIZE = 300_000


@cache
def solve_class_means(hum: float, n_classes: int, sd_ratio: float) -> np.ndarray:
    """Return the means of normal classes with equal adjacent AUCs and the given `hum`."""
    contrasts = np.diff(np.diag(np.geomspace(1, sd_ratio, n_classes)), axis=0)
    distribution = stats.multivariate_normal(cov=contrasts @ contrasts.T, seed=0)
    contrast_sds = np.linalg.norm(contrasts, axis=1)
    probit = optimize.brentq(lambda z: distribution.cdf(z * contrast_sds) - hum, -3, 8, xtol=1e-6)
    return np.append(0, probit * contrast_sds.cumsum())


def draw_parametric_sample(
    design: Design, class_sizes: list[int], rng: np.random.Generator
) -> pd.DataFrame:
    """Draw lognormal markers `a` and `b` with the accuracies that `design` specifies."""
    class_codes = make_class_codes(class_sizes)
    n_classes = len(class_sizes)
    sd_ratio = design.get("sd_ratio", 1)
    correlation = design.get("correlation", 0)
    errors = rng.normal(size=(2, len(class_codes)))
    errors[1] = correlation * errors[0] + math.sqrt(1 - correlation**2) * errors[1]

    def compute_means(accuracy: float) -> np.ndarray:
        if "hum" in design:
            return solve_class_means(accuracy, n_classes, sd_ratio)[class_codes]
        probit = special.ndtri(accuracy)
        if "auc" in design:
            return class_codes * probit * math.hypot(1, sd_ratio)
        return class_codes * (special.ndtri(design["specificity"]) + sd_ratio * probit)

    accuracy = next(design[name] for name in ("auc", "hum", "sensitivity") if name in design)
    scales = np.geomspace(1, sd_ratio, n_classes)[class_codes]
    return pd.DataFrame(
        {
            "a": np.exp(compute_means(accuracy) + scales * errors[0]),
            "b": np.exp(compute_means(design.get("versus", accuracy)) + scales * errors[1]),
            "D": class_codes,
        }
    )


def draw_pilot_sample(
    distribution: str, class_sizes: list[int], rng: np.random.Generator
) -> pd.DataFrame:
    """Draw a marker `a` and a less accurate, correlated marker `b`; neither is binormal."""
    class_codes = make_class_codes(class_sizes)
    n_rows = len(class_codes)
    within_class_ids = np.concatenate([np.arange(size) // 5 for size in class_sizes])
    cluster_ids = class_codes * n_rows + within_class_ids
    common_factor = rng.normal(size=n_rows)
    age = rng.uniform(40, 80, n_rows)
    if distribution == "clusters of five":
        common_factor = common_factor[np.searchsorted(cluster_ids, cluster_ids)]
    latent = 0.8 * common_factor + 0.6 * rng.normal(size=(2, n_rows))
    exponential = -special.log_ndtr(-latent)
    effect = class_codes * np.array([[1], [0.6]])
    markers = {
        "exponential": lambda: exponential * (1 + 2 * effect),
        "half of the cases raised": lambda: latent + 2.5 * effect * rng.integers(2, size=n_rows),
        "70% at zero": lambda: np.maximum(latent + 0.6 * effect - 0.52, 0),
        "five ratings": lambda: np.digitize(latent + 1.1 * effect, [-0.3, 0.5, 1, 1.6]),
        "three grades": lambda: exponential + 0.15 * effect * class_codes,
        "clusters of five": lambda: exponential + 0.4 * effect,
        "rising with age": lambda: exponential + age / 20 + effect * age / 70,
    }[distribution]()
    frame = pd.DataFrame({"a": markers[0], "b": markers[1], "D": class_codes, "age": age})
    return frame.assign(id=cluster_ids, w=rng.choice([1, 3], n_rows))


def estimate_accuracy(data: pd.DataFrame, marker: str, **options) -> rf.AccuracyResults:
    return rf.accuracy(marker, "D", data=data, **options)


def fit_regression(
    data: pd.DataFrame,
    marker: str,
    model_class: type,
    formula_rhs: str = "age * D",
    curve: str = "empirical",
) -> rf.ROCResults:
    return model_class.from_formula(f"{marker} ~ {formula_rhs}", data).fit(curve=curve)


ANALYSES: dict[str, Analysis] = {
    "accuracy": lambda data, marker: rf.accuracy(data[marker], data["D"]),
    "clustered": partial(estimate_accuracy, groups="id"),
    "adjusted score": partial(estimate_accuracy, adjust="~ age"),
    "weighted": partial(estimate_accuracy, weights="w"),
    "CQR": partial(fit_regression, model_class=rf.CQR),
    "CQR, default curves": partial(fit_regression, model_class=rf.CQR, curve="auto"),
    "least squares": partial(fit_regression, model_class=rf.LocationScale),
    "no covariate": partial(fit_regression, model_class=rf.LocationScale, formula_rhs="D"),
}


def run_replicate(
    design: Design, draw_sample: Callable[[], pd.DataFrame], analyze: Analysis
) -> float:
    """Return the interval width if `design` has `width`, otherwise whether its test rejects."""
    data = draw_sample()
    results = analyze(data, "a")
    at = design.get("at")
    alternative = design.get("alternative", "two-sided")
    alpha = 0.05 if alternative == "two-sided" else 0.1
    if "versus" in design or "paired" in design:
        test_options = {
            name: design[name] for name in ("paired", "alternative", "margin") if name in design
        }
        other_data = data if design.get("paired", True) else draw_sample()
        table = rf.compare(results, analyze(other_data, "b"), at, **test_options)
        if "width" not in design:
            return table["pvalue"].iloc[0] < 0.05
    elif not design.keys() & {"value", "width"}:
        return results.pvalue < 0.05
    elif "specificity" in design:
        table = results.roc(at, 1 - design["specificity"], alpha=alpha)
    elif isinstance(results, rf.AccuracyResults):
        table = results.conf_int(alpha)
    else:
        table = results.auc(at, alpha=alpha) if at else results.adjusted_auc(alpha=alpha)
    lower = table["ci_lower"].iloc[0]
    upper = table["ci_upper"].iloc[0]
    if "width" in design:
        return upper - lower
    return (lower > design["value"] and alternative != "smaller") or (
        upper < design["value"] and alternative != "larger"
    )


def format_design(design: Design) -> str:
    keywords = ", ".join(f"{name}={value!r}" for name, value in design.items())
    return f"`{keywords}`" if keywords else "against chance"


def simulate_design(
    design: Design,
    n_classes: int,
    draw_sample: Callable[[list[int], np.random.Generator], pd.DataFrame],
    analyze: Analysis,
    n_replicates: int,
    **pilot_options: Any,
) -> list:
    """Solve for the sample size, round it up, and simulate the power or width at that size."""
    defaults = {} if "width" in design else {"power": 0.8}
    n_cases = math.ceil(rf.solve_power(**defaults | design, **pilot_options))
    n_controls = round(n_cases * design.get("ratio", 1))
    class_sizes = [n_controls] + [n_cases] * (n_classes - 1)
    if "width" in design:
        predicted = design["width"]
        n_replicates = max(n_replicates // 10, 1)
    else:
        rounded_design = design | {"n_cases": n_cases, "power": None, "ratio": n_controls / n_cases}
        predicted = rf.solve_power(**rounded_design, **pilot_options)
    rng = np.random.default_rng(zlib.crc32(repr(design).encode()))
    draw_replicate = partial(draw_sample, class_sizes, rng)
    observed = np.mean(
        [run_replicate(design, draw_replicate, analyze) for _ in range(n_replicates)]
    )
    return [
        format_design(design),
        n_cases,
        f"{predicted:.3f}",
        f"{observed:.3f}",
        f"{observed - predicted:+z.3f}",
        n_replicates,
    ]


def generate_parametric_rows(n_replicates: int, name_filter: str) -> Iterator[list]:
    designs = {format_design(design): design for design in PARAMETRIC_DESIGNS}
    for name in cli.filter_names(designs, name_filter):
        design = designs[name]
        n_classes = design.get("n_categories", 3 if "hum" in design else 2)
        analyze = ANALYSES["no covariate" if "specificity" in design else "accuracy"]
        draw_sample = partial(draw_parametric_sample, design)
        yield simulate_design(design, n_classes, draw_sample, analyze, n_replicates)


def generate_pilot_rows(n_replicates: int, name_filter: str) -> Iterator[list]:
    scenarios = {
        f"{scenario.distribution}, {scenario.analysis}, {format_design(scenario.design)}": scenario
        for scenario in PILOT_SCENARIOS
    }
    for name in cli.filter_names(scenarios, name_filter):
        scenario = scenarios[name]
        n_classes = 3 if scenario.distribution == "three grades" else 2
        analyze = ANALYSES[scenario.analysis]
        draw_sample = partial(draw_pilot_sample, scenario.distribution)
        data = draw_sample([PILOT_CLASS_SIZE] * n_classes, np.random.default_rng(0))
        pilot = analyze(data, "a")
        if "paired" in scenario.design:
            pilot = (pilot, analyze(data, "b"))
        cells = simulate_design(
            scenario.design, n_classes, draw_sample, analyze, n_replicates, pilot=pilot
        )
        yield [scenario.distribution, scenario.analysis, *cells]


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("experiment", choices=["parametric", "pilot"])
    cli.add_replicates_option(parser, default=2_000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    columns = ["design", "cases", "promised", "reached", "difference", "replicates"]
    if args.experiment == "parametric":
        print_table(columns, generate_parametric_rows(args.n_replicates, args.name_filter))
    else:
        rows = generate_pilot_rows(args.n_replicates, args.name_filter)
        print_table(["marker", "analysis", *columns], rows)


if __name__ == "__main__":
    main()
