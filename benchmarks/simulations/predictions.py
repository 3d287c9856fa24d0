"""Coverage of the 95% intervals of `validate_predictions`, and of average precision.

Each sample has 300 subjects. The true values come from each subject's true probability in a
population of a million, by formulas that do not use the package.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.special import expit, logit

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

SAMPLE_SIZE = 300
POPULATION_SIZE = 1_000_000
CLUSTER_SIZE = 5
METRICS = {
    "brier": "Brier",
    "scaled_brier": "Scaled Brier",
    "calibration_in_the_large": "In the large",
    "calibration_slope": "Slope",
    "observed_to_expected": "O/E",
}
# The quantiles of the risks at which the net benefit and the calibration curve are checked.
LEVELS = [0.2, 0.5, 0.9]


@dataclass(frozen=True)
class Scenario:
    """The true log odds are ``intercept + x + curvature * x**2``, with x in `draw_subjects`."""

    intercept: float = -1.0
    curvature: float = 0.0
    predict: Callable[[np.ndarray], np.ndarray] = lambda x: x - 1
    is_skewed: bool = False
    design: str = ""
    keywords: dict[str, Any] = field(default_factory=dict)

    def draw_subjects(self, rng: np.random.Generator, size: int) -> pd.DataFrame:
        """Draw two models' risks, and the true probability given everything that is drawn."""
        x = rng.gamma(2, 1, size) - 2 if self.is_skewed else 1.3 * rng.normal(size=size)
        cluster = np.arange(size) // CLUSTER_SIZE
        shift = rng.normal(size=size)[cluster] if self.design == "clusters" else 0
        return pd.DataFrame(
            {
                "x": x,
                "cluster": cluster,
                "probability": expit(self.intercept + x + self.curvature * x**2 + shift),
                "risk": expit(self.predict(x)),
                "rival": expit(self.predict(0.7 * x + 0.6 * rng.normal(size=size))),
            }
        )

    def draw_sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw the subjects of one study, with their outcomes."""
        is_selective = self.design in ("case-control", "weights")
        frame = self.draw_subjects(rng, SAMPLE_SIZE * (20 if is_selective else 1))
        uniform = rng.random(len(frame))
        frame["D"] = (uniform < frame["probability"]).astype(int)
        match self.design:
            case "case-control":
                return frame.groupby("D").head(SAMPLE_SIZE // 2)
            case "weights":
                frame["weight"] = 1 / expit(0.5 * frame["x"].clip(-2, 2) + frame["D"] - 0.5)
                return frame[rng.random(len(frame)) * frame["weight"] < 1].head(SAMPLE_SIZE)
            case "censoring":
                event_times = np.log1p(-uniform) / np.log1p(-frame["probability"])
                censoring_times = rng.exponential(2.5 * np.exp(-0.4 * frame["x"]))
                frame["time"] = np.minimum(event_times, censoring_times)
                frame["D"] = (event_times <= censoring_times).astype(int)
            case "verification":
                frame["D"] = frame["D"].where(rng.random(len(frame)) < expit(1 + 0.5 * frame["x"]))
        return frame

    @cached_property
    def population(self) -> pd.DataFrame:
        """The subjects that define the true values."""
        return self.draw_subjects(np.random.default_rng(0), POPULATION_SIZE)


SCENARIOS = {
    "Calibrated, prevalence 0.32": Scenario(),
    "Too extreme and too high": Scenario(predict=lambda x: 1.8 * x - 0.3),
    "Prevalence 0.10": Scenario(intercept=-2.8, predict=lambda x: x - 2.8),
    "Skewed predictor": Scenario(is_skewed=True, predict=lambda x: 0.8 * x - 1.2),
    "Curved log odds": Scenario(curvature=0.15),
    "Case-control, prevalence 0.05": Scenario(
        intercept=-3.7, predict=lambda x: 1.2 * x - 3.5, design="case-control"
    ),
    "60 clusters": Scenario(design="clusters", keywords={"groups": "cluster"}),
    "Sampling weights": Scenario(design="weights", keywords={"weights": "weight"}),
    "Censored, by the predictor": Scenario(
        design="censoring", keywords={"time": "time", "horizon": 1, "censoring": "~ x"}
    ),
    "70% verified": Scenario(design="verification", keywords={"verification": "~ x"}),
}


def compute_true_metrics(risk: np.ndarray, probability: np.ndarray) -> np.ndarray:
    brier = np.mean(probability * (1 - risk) ** 2 + (1 - probability) * risk**2)
    prevalence = probability.mean()
    logits = logit(risk)
    intercept = optimize.brentq(lambda a: expit(a + logits).mean() - prevalence, -9, 9, xtol=1e-6)
    design = np.array([np.ones_like(logits), logits])
    slope = optimize.fsolve(lambda b: design @ (expit(b @ design) - probability), [0, 0.5])[1]
    scaled = 1 - brier / (prevalence * (1 - prevalence))
    return np.array([brier, scaled, intercept, slope, prevalence / risk.mean()])


def compute_true_benefit(
    risk: np.ndarray, probability: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    return np.array([np.mean((risk >= t) * (probability - t) / (1 - t)) for t in thresholds])


def measure_coverage(scenario: Scenario, n_replicates: int) -> dict[str, np.ndarray]:
    """Return the coverage of each interval, for each kind of table."""
    population = scenario.population.sort_values("risk")
    risk, rival, probability = population[["risk", "rival", "probability"]].to_numpy().T
    points = np.quantile(risk, LEVELS)
    metrics, rival_metrics = (compute_true_metrics(r, probability) for r in (risk, rival))
    benefit, rival_benefit = (compute_true_benefit(r, probability, points) for r in (risk, rival))
    neighborhoods = (np.array(LEVELS) * len(risk)).astype(int)[:, None] + np.arange(-10_000, 10_000)
    precision = probability[::-1].cumsum() / np.arange(1, len(risk) + 1)
    true_values = {
        "metrics": metrics,
        "benefit": benefit,
        "curve": probability[neighborhoods].mean(axis=1),
        "average precision": np.average(precision, weights=probability[::-1]),
        "metric differences": metrics - rival_metrics,
        "benefit differences": benefit - rival_benefit,
    }
    keywords = dict(scenario.keywords)
    if scenario.design == "case-control":
        keywords["prevalence"] = probability.mean()

    rng = np.random.default_rng(1)
    coverage = dict.fromkeys(true_values, 0.0)
    for _ in range(n_replicates):
        sample = scenario.draw_sample(rng)
        result, other = (
            rf.validate_predictions(name, "D", data=sample, **keywords)
            for name in ("risk", "rival")
        )
        tables = {
            "metrics": result.get_metrics().loc[list(METRICS)],
            "benefit": result.get_net_benefit(points),
            "curve": result.get_calibration_curve(points),
            "average precision": result.get_average_precision(),
            "metric differences": result.compare(other).loc[list(METRICS)],
            "benefit differences": result.compare(other, thresholds=points),
        }
        for name, table in tables.items():
            coverage[name] += is_covered(true_values[name], table) / n_replicates
    return coverage


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=1000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    coverage = {
        name: measure_coverage(SCENARIOS[name], args.n_replicates)
        for name in cli.filter_names(SCENARIOS, args.name_filter)
    }

    def print_coverage(title: str, headings: list[str], *table_names: str) -> None:
        rows = (
            [name, *map(format_percent, np.concatenate([tables[key] for key in table_names]))]
            for name, tables in coverage.items()
        )
        print_table([title, *headings], rows)
        print()

    percentiles = [f"P{100 * level:.0f}" for level in LEVELS]
    benefits = [f"Net benefit, {name}" for name in percentiles]
    curves = [f"Curve, {name}" for name in percentiles]
    titles = list(METRICS.values())
    print_coverage("Coverage, %", [*titles, "Average precision"], "metrics", "average precision")
    print_coverage("Coverage, %", [*benefits, *curves], "benefit", "curve")
    print_coverage(
        "Paired differences, %", [*titles, *benefits], "metric differences", "benefit differences"
    )
    print(
        f"{args.n_replicates:,} samples of {SAMPLE_SIZE} subjects for each row; the Monte Carlo "
        f"error is {format_monte_carlo_error(args.n_replicates)} points. P20 is the 20th "
        "percentile of the predicted risks."
    )


if __name__ == "__main__":
    main()
