"""Coverage of the confidence intervals for ordered classes, including cross-validated ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations, product

import numpy as np
from scipy import stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered, summarize_index_coverage
from benchmarks.common.panel_samples import draw_independent_panel, make_class_codes
from benchmarks.common.tables import format_percent, print_table

INDEX_NAMES = ["hum", "pa", "pm"]
POPULATION_CLASS_SIZE = 400_000


@dataclass(frozen=True)
class ScoreScenario:
    class_sizes: Sequence[int]
    class_shifts: Sequence[float]
    error_distribution: str = "normal"
    rounding_step: float | None = None
    method: str = "empirical"

    def simulate_accuracy(self, rng: np.random.Generator, **options) -> rf.AccuracyResults:
        """Draw one sample and pass it to `accuracy` with `options`."""
        class_codes = make_class_codes(self.class_sizes)
        if self.error_distribution == "exponential":
            errors = rng.standard_exponential(len(class_codes))
        else:
            errors = rng.standard_normal(len(class_codes))
        if self.error_distribution == "heteroscedastic":
            errors *= 1 + class_codes
        scores = np.asarray(self.class_shifts)[class_codes] + errors
        if self.rounding_step is not None:
            scores = np.round(scores / self.rounding_step)
        return rf.accuracy(scores, class_codes, method=self.method, **options)

    def simulate_population(self, rng: np.random.Generator) -> rf.AccuracyResults:
        class_sizes = [POPULATION_CLASS_SIZE] * len(self.class_sizes)
        return replace(self, class_sizes=class_sizes, method="empirical").simulate_accuracy(rng)


FIXED_ORDER_SCENARIOS = {
    "2 categories": ScoreScenario([50] * 2, [0, 1]),
    "3 categories": ScoreScenario([50] * 3, [0, 1, 2]),
    "3, no signal": ScoreScenario([50] * 3, [0, 0, 0]),
    "3, strong": ScoreScenario([50] * 3, [0, 2, 4]),
    "3, uneven steps": ScoreScenario([50] * 3, [0, 0.4, 2]),
    "5 categories": ScoreScenario([50] * 5, [0, 0.7, 1.4, 2.1, 2.8]),
    "3, skewed": ScoreScenario([50] * 3, [0, 0.7, 1.4], "exponential"),
    "3, unequal spread": ScoreScenario([50] * 3, [0, 1.5, 4], "heteroscedastic"),
    "3, rounded to one SD": ScoreScenario([50] * 3, [0, 1, 2], rounding_step=1.0),
    "3, sizes 200/50/20": ScoreScenario([200, 50, 20], [0, 1, 2]),
    "5, sizes 164/55/36/35/13": ScoreScenario([164, 55, 36, 35, 13], [0, 0.6, 1.2, 1.5, 1.8]),
    "3, normal theory": ScoreScenario([50] * 3, [0, 1, 2], method="normal"),
}


def simulate_fixed_order(rng: np.random.Generator, n_replicates: int) -> Iterator[list]:
    for name, scenario in FIXED_ORDER_SCENARIOS.items():
        true_values = scenario.simulate_population(rng).conf_int()["estimate"].to_numpy()
        covered = [
            is_covered(true_values, scenario.simulate_accuracy(rng).conf_int())
            for _ in range(n_replicates)
        ]
        coverage = summarize_index_coverage(np.mean(covered, axis=0))
        yield [name, f"{true_values[0]:.3f}", *map(format_percent, coverage), n_replicates]


def simulate_order_search(rng: np.random.Generator, n_replicates: int) -> Iterator[list]:
    for n_classes, shift in [*product([3], [0, 0.2, 1]), *product([5], [0, 0.2, 0.8])]:
        class_shifts = shift * np.arange(n_classes)
        scenario = ScoreScenario([50] * n_classes, class_shifts)
        pairwise_aucs = stats.norm.cdf(np.subtract.outer(class_shifts, class_shifts).T / np.sqrt(2))
        adjacent_aucs = [
            [pairwise_aucs[pair] for pair in pairwise(order)]
            for order in permutations(range(n_classes))
        ]
        true_values = {
            "hum": scenario.simulate_population(rng).hum,
            "pa": np.mean(adjacent_aucs, axis=1).max(),
            "pm": np.min(adjacent_aucs, axis=1).max(),
        }
        cells = []
        for criterion, true_value in true_values.items():
            covered = []
            for _ in range(n_replicates):
                results = scenario.simulate_accuracy(rng, order="search", criterion=criterion)
                covered.append(is_covered(true_value, results.conf_int().loc[[criterion]]))
            cells.append(format_percent(np.mean(covered)))
        yield [f"{n_classes} categories, {shift} SD apart", *cells, n_replicates]


def simulate_null_difference(rng: np.random.Generator, n_replicates: int) -> Iterator[list]:
    class_codes = make_class_codes([50] * 3)
    for name, correlation in {"paired": 0.6, "independent": 0}.items():
        covered = []
        for _ in range(n_replicates):
            common_factor = np.sqrt(correlation) * rng.standard_normal(len(class_codes))
            errors = np.sqrt(1 - correlation) * rng.standard_normal((2, len(class_codes)))
            first, second = (
                rf.accuracy(scores, class_codes) for scores in class_codes + common_factor + errors
            )
            covered.append(is_covered(0, first.compare(second, paired=name == "paired")))
        coverage = summarize_index_coverage(np.mean(covered, axis=0))
        yield [name, *map(format_percent, coverage), n_replicates]


def simulate_cross_validation(rng: np.random.Generator, n_replicates: int) -> Iterator[list]:
    def simulate_row(method: str, shift: float, order: str | None = None) -> list:
        shifts = [shift] * 4 + [0] * 10
        hums = []
        covered = []
        for _ in range(n_replicates):
            train = draw_independent_panel(rng, [44, 43, 21], shifts)
            test = draw_independent_panel(rng, [5_000] * 3, shifts)
            results = train.create_model(order=order).fit(method)
            external = results.validate(test.markers, test.class_codes)
            cross_validation = results.validate()
            true_values = [external.hum, external.pa, external.pm]
            hums.append([results.hum, cross_validation.hum, external.hum])
            covered.append(is_covered(true_values, cross_validation.conf_int().loc[INDEX_NAMES]))
        return [
            f"{method}, order searched" if order else method,
            shift,
            *(f"{hum:.3f}" for hum in np.mean(hums, axis=0)),
            *map(format_percent, np.mean(covered, axis=0)),
            n_replicates,
        ]

    yield simulate_row("regularized", shift=0)
    yield simulate_row("step-down", shift=0)
    yield simulate_row("equal", shift=0, order="search")
    yield simulate_row("regularized", shift=0.25)
    yield simulate_row("regularized", shift=0.7)


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=2_000)
    n_replicates = parser.parse_args().n_replicates
    rng = np.random.default_rng(20)
    index_columns = ["HUM, %", "P_A, %", "P_M, %"]
    print_table(
        ["95% intervals, 50 per category", "true HUM", *index_columns, "AUCs, %", "replicates"],
        simulate_fixed_order(rng, n_replicates),
    )
    print()
    print_table(
        ["After an order search, 50 per category", *index_columns, "replicates"],
        simulate_order_search(rng, max(n_replicates // 2, 1)),
    )
    print()
    print_table(
        ["Difference of two equally good scores", *index_columns, "AUCs, %", "replicates"],
        simulate_null_difference(rng, n_replicates),
    )
    print()
    title = "validate(), 14 markers, sizes 44/43/21"
    hum_columns = ["apparent HUM", "validated HUM", "true HUM"]
    print_table(
        [title, "shift of 4", *hum_columns, *index_columns, "replicates"],
        simulate_cross_validation(np.random.default_rng(21), max(n_replicates // 4, 1)),
    )


if __name__ == "__main__":
    main()
