"""Coverage of ROCGLM's 95% intervals, and the size of its 5% test, at 100 subjects a group.

The true curve is G(a + b G^-1(f) + 0.3 x + 0.3 stage), and that of the null covariate z is flat.
The controls' marker is 0.8 x plus an error of the scenario's distribution.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.tables import format_monte_carlo_error, format_percent, print_table

GROUP_SIZE = 100
CONTROL_SLOPE = 0.8
# The coefficients of the intercept, the rate, x and the stage, for the probit link.
TRUE_PARAMS = np.array([0.8, 0.85, 0.3, 0.3])
AT = {"x": 0.5, "z": 0, "stage": 1}
FPR = 0.2


@dataclass(frozen=True)
class Scenario:
    errors: Any = stats.norm
    link: str = "probit"
    design: str = ""
    keywords: dict[str, Any] = field(default_factory=dict)

    @property
    def distribution(self) -> Any:
        """G."""
        return stats.norm if self.link == "probit" else stats.logistic

    @property
    def params(self) -> np.ndarray:
        """The true coefficients."""
        return TRUE_PARAMS * (1 if self.link == "probit" else [1.7, 1, 1.7, 1.7])

    def compute_curve(self, fpr: np.ndarray | float) -> np.ndarray:
        """Return the true sensitivity at `AT`."""
        a, b, *slopes = self.params
        intercept = a + np.dot(slopes, [AT["x"], AT["stage"]])
        return self.distribution.cdf(intercept + b * self.distribution.ppf(fpr))

    def draw_sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw each placement value by inverting the curve, and the marker from that."""
        n_visits = 3 if self.design == "clusters" else 1
        subject = np.arange(2 * GROUP_SIZE).repeat(n_visits)
        status = subject % 2
        x, z, noise = rng.normal(size=(3, len(subject)))
        stage = rng.integers(2, size=2 * GROUP_SIZE)[subject]
        noise = (noise + rng.normal(size=2 * GROUP_SIZE)[subject]) / np.sqrt(2)
        a, b, *slopes = self.params
        latent = self.distribution.ppf(stats.norm.cdf(noise))
        latent = np.where(status, (latent - a - np.dot(slopes, [x, stage])) / b, latent)
        return pd.DataFrame(
            {
                "T": CONTROL_SLOPE * x + self.errors.isf(self.distribution.cdf(latent)),
                "D": status,
                "x": x,
                "z": z,
                "stage": np.where(status, stage, np.nan),
                "subject": subject,
                "weight": rng.uniform(1, 4, len(subject)),
            }
        )


SCENARIOS = {
    "Normal": Scenario(),
    "Lognormal": Scenario(stats.lognorm(0.7)),
    "Gamma(2), logit link": Scenario(stats.gamma(2), link="logit"),
    "Normal, 3 visits each": Scenario(design="clusters", keywords={"groups": "subject"}),
    "Normal, weights from 1 to 4": Scenario(keywords={"weights": "weight"}),
}


def measure_rates(scenario: Scenario, n_replicates: int) -> np.ndarray:
    """Return the coverage of each interval, then the rejection rate of the null covariate."""
    rng = np.random.default_rng(0)
    true_auc = scenario.compute_curve((np.arange(100_000) + 0.5) / 100_000).mean()
    true_sensitivity = scenario.compute_curve(FPR)
    true_cutoff = CONTROL_SLOPE * AT["x"] + scenario.errors.isf(FPR)
    outcomes = []
    for _ in range(n_replicates):
        model = rf.ROCGLM.from_formula(
            "T ~ x",
            scenario.draw_sample(rng),
            roc="~ x + stage + z",
            link=scenario.link,
            **scenario.keywords,
        )
        result = model.fit()
        limits = result.conf_int().set_axis(["ci_lower", "ci_upper"], axis=1)
        covered = [
            is_covered(scenario.params, limits[:4]),
            is_covered(true_auc, result.auc(AT)),
            is_covered(true_sensitivity, result.roc(AT, fpr=FPR)),
            is_covered(true_cutoff, result.threshold(AT, specificity=1 - FPR)),
            is_covered(true_cutoff, result.threshold(AT, sensitivity=true_sensitivity)),
            is_covered([true_sensitivity, 1 - FPR], result.evaluate(true_cutoff, AT)[:2]),
            [result.pvalues["z"] < 0.05],
        ]
        outcomes.append(np.concatenate(covered))
    return np.mean(outcomes, axis=0)


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=1000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    rates = {
        name: list(map(format_percent, measure_rates(SCENARIOS[name], args.n_replicates)))
        for name in cli.filter_names(SCENARIOS, args.name_filter)
    }
    print_table(
        ["Coverage, %", "a", "b", "Slope of x", "Slope of stage", "AUC", "ROC(0.2)", "Test size"],
        ([name, *row[:6], row[-1]] for name, row in rates.items()),
    )
    print()
    cutoff_headings = ["Cut-off by specificity", "Cut-off by sensitivity"]
    print_table(
        ["Coverage, %", *cutoff_headings, "Its sensitivity", "Its specificity"],
        ([name, *row[6:-1]] for name, row in rates.items()),
    )
    print(
        f"\n{args.n_replicates:,} samples for each row; the Monte Carlo error is "
        f"{format_monte_carlo_error(args.n_replicates)} points."
    )


if __name__ == "__main__":
    main()
