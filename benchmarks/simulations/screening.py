"""Type I error rate, false discovery rate and power of `screen`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.panel_samples import make_class_codes
from benchmarks.common.tables import format_class_sizes, format_percent, print_table

N_MARKERS = 10_000
N_INFORMATIVE_MARKERS = 200
# Each function maps standard normal latent values to observed values.
TRANSFORMS = {
    "normal": np.asarray,
    "lognormal": np.exp,
    "five ratings": partial(np.digitize, bins=[-1, 0, 1, 1.5]),
    "95% zeros": lambda latent: np.maximum(latent - 1.645, 0),
}


@dataclass(frozen=True)
class ScreeningScenario:
    class_sizes: Sequence[int]
    distribution: str = "normal"
    design: str = "none"

    def draw_null_sample(self, rng: np.random.Generator) -> tuple[np.ndarray, dict]:
        """Return uninformative latent markers, and the options of `screen` for this design."""
        class_codes = make_class_codes(self.class_sizes)
        n_rows = len(class_codes)
        latent = rng.standard_normal((n_rows, N_MARKERS))
        options = {"status": class_codes}
        if self.design.endswith("clusters"):
            cluster_ids = rng.integers(40, size=n_rows)
            if self.design == "nested clusters":
                cluster_ids = 20 * class_codes + cluster_ids % 20
            cluster_effects = rng.standard_normal((cluster_ids.max() + 1, N_MARKERS))
            latent = (latent + cluster_effects[cluster_ids]) / np.sqrt(2)
            options["groups"] = cluster_ids
        elif self.design == "weights":
            options["weights"] = rng.lognormal(0, 0.7, n_rows)
        elif self.design == "cases 1 SD older":
            age = class_codes + rng.standard_normal(n_rows)
            latent = latent + 0.7 * age[:, None]
            options["adjust"] = {"age": age}
        return latent, options


SCENARIOS = [
    *(
        ScreeningScenario(class_sizes, distribution)
        for class_sizes in ([50, 50], [100, 20])
        for distribution in ("normal", "five ratings", "95% zeros")
    ),
    ScreeningScenario([50] * 3),
    ScreeningScenario([100, 20, 20, 10], "five ratings"),
    *(
        ScreeningScenario(class_sizes, design=design)
        for design in ("weights", "crossed clusters", "nested clusters", "cases 1 SD older")
        for class_sizes in ([50, 50], [100, 20])
    ),
    ScreeningScenario([50, 50], "lognormal", design="cases 1 SD older"),
]


def simulate_error_rates(
    rng: np.random.Generator, scenario: ScreeningScenario, n_replicates: int
) -> list:
    """Screen null samples; every fifth sample is screened again with informative markers."""
    if scenario.design != "none":
        n_replicates = max(n_replicates // 2, 1)
    transform = TRANSFORMS[scenario.distribution]
    type_i_error_rates = []
    has_false_discovery = []
    false_discovery_proportions = []
    true_positive_rates = []
    for replicate in range(n_replicates):
        latent, options = scenario.draw_null_sample(rng)
        table = rf.screen(pd.DataFrame(transform(latent)), **options).dropna(subset="pvalue")
        type_i_error_rates.append((table["pvalue"] < 0.05).mean())
        has_false_discovery.append((table["qvalue"] < 0.05).any())
        if replicate % 5 == 0:
            shifts = 1.2 * (options["status"] / (len(scenario.class_sizes) - 1))
            latent[:, :N_INFORMATIVE_MARKERS] += shifts[:, None]
            table = rf.screen(pd.DataFrame(transform(latent)), **options)
            is_informative = table.query("qvalue < 0.05").index < N_INFORMATIVE_MARKERS
            n_discoveries = len(is_informative)
            false_discovery_proportions.append((~is_informative).sum() / max(n_discoveries, 1))
            true_positive_rates.append(is_informative.sum() / N_INFORMATIVE_MARKERS)
    return [
        format_class_sizes(scenario.class_sizes),
        scenario.distribution,
        scenario.design,
        n_replicates,
        format_percent(np.mean(type_i_error_rates)),
        format_percent(np.mean(has_false_discovery)),
        format_percent(np.mean(false_discovery_proportions)),
        format_percent(np.mean(true_positive_rates)),
    ]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=40)
    n_replicates = parser.parse_args().n_replicates
    rng = np.random.default_rng(0)
    header = [
        "Group sizes",
        "markers",
        "design",
        "screens",
        "null markers with p < 0.05, %",
        "null screens with any q < 0.05, %",
        f"false discovery rate with {N_INFORMATIVE_MARKERS} true markers, %",
        "of those found, %",
    ]
    rows = (simulate_error_rates(rng, scenario, n_replicates) for scenario in SCENARIOS)
    print_table(header, rows)


if __name__ == "__main__":
    main()
