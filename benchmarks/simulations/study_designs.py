"""Coverage of `accuracy` with clusters, sampling weights, a confounder or partial verification."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import optimize

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.design_samples import (
    CORRECTIONS,
    compute_propensity_scores,
    draw_subjects,
    ignore_propensity_warning,
    mask_unverified,
)
from benchmarks.common.intervals import is_covered, summarize_index_coverage
from benchmarks.common.tables import format_percent, print_table

CLASS_SIZE = 60
POPULATION_CLASS_SIZE = 300_000


@dataclass(frozen=True)
class Design:
    name: str
    draw_sample: Callable[[], pd.DataFrame]
    accuracy_options: dict[str, str]


def generate_designs(
    rng: np.random.Generator, n_classes: int, error_distribution: str, population: pd.DataFrame
) -> Iterator[Design]:
    draw_sample = partial(draw_subjects, rng, n_classes, error_distribution, class_size=CLASS_SIZE)
    class_medians = population.groupby("class_code")["marker"].median().to_numpy()
    half_verified_offset = optimize.brentq(
        lambda offset: compute_propensity_scores(population, offset).mean() - 0.5, -20, 20
    )

    def draw_weighted() -> pd.DataFrame:
        frame = draw_sample(class_size=2 * CLASS_SIZE)
        probabilities = np.where(frame["marker"] > class_medians[frame["class_code"]], 0.8, 0.2)
        return frame.assign(weight=1 / probabilities)[rng.random(len(frame)) < probabilities]

    def draw_confounded() -> pd.DataFrame:
        frame = draw_sample()
        return frame.assign(marker=frame["marker"] + frame["age"])

    def draw_half_verified() -> pd.DataFrame:
        return mask_unverified(rng, draw_sample(), half_verified_offset)

    draw_crossed = partial(draw_sample, clustering="crossed")
    draw_nested = partial(draw_sample, clustering="nested")
    yield Design("40 clusters across grades", draw_crossed, {"groups": "id"})
    yield Design("40 clusters within grades", draw_nested, {"groups": "id"})
    yield Design("weights of 1 and 4, by the marker", draw_weighted, {"weights": "weight"})
    yield Design("adjusted for age", draw_confounded, {"adjust": "~ age"})
    for correction in CORRECTIONS:
        options = {"verification": "~ marker + age", "correction": correction}
        yield Design(f"half verified, {correction}", draw_half_verified, options)


def compute_intervals(frame: pd.DataFrame, **options: str) -> pd.DataFrame:
    return rf.accuracy("marker", "class_code", data=frame, **options).conf_int()


def simulate_coverage(n_replicates: int) -> Iterator[list]:
    rng = np.random.default_rng(0)
    for n_classes, error_distribution in product((3, 4), ("normal", "lognormal")):
        population = draw_subjects(rng, n_classes, error_distribution, POPULATION_CLASS_SIZE)
        true_values = compute_intervals(population)["estimate"]
        for design in generate_designs(rng, n_classes, error_distribution, population):
            tables = [
                compute_intervals(design.draw_sample(), **design.accuracy_options)
                for _ in range(n_replicates)
            ]
            coverage = np.mean([is_covered(true_values, table) for table in tables], axis=0)
            mean_hum = np.mean([table.loc["hum", "estimate"] for table in tables])
            yield [
                design.name,
                n_classes,
                error_distribution,
                f"{true_values['hum']:.3f}",
                f"{mean_hum - true_values['hum']:+.3f}",
                *map(format_percent, summarize_index_coverage(coverage)),
            ]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=1_000)
    n_replicates = parser.parse_args().n_replicates
    ignore_propensity_warning()
    title = f"95% intervals, {CLASS_SIZE} a grade, {n_replicates:,} samples"
    columns = ["grades", "errors", "true HUM", "bias", "HUM, %", "P_A, %", "P_M, %", "AUCs, %"]
    print_table([title, *columns], simulate_coverage(n_replicates))


if __name__ == "__main__":
    main()
