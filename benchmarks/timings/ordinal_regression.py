"""Wall-clock time of ROC regressions with three or four classes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.datasets import MOUSE_CLASS_ORDER
from benchmarks.common.ordinal_scenarios import X_VALUES, OrdinalScenario
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_wall_time

CLUSROC_SECONDS = 2.5  # measured separately, on the mouse dataset
ROW_COUNTS = {"10⁴": 10_000, "10⁵": 100_000, "10⁶": 1_000_000}


def estimate_mouse_hums(mice: pd.DataFrame, curve: str) -> pd.DataFrame:
    model = rf.CQR.from_formula(
        "Lamp5_cpm ~ age_days * subclass_label",
        mice,
        status="subclass_label",
        order=MOUSE_CLASS_ORDER,
        groups="genotype_id",
    )
    return model.fit(curve=curve).hum({"age_days": [54, 60, 66]})


def generate_mouse_rows(data_directory: Path) -> Iterator[list[str]]:
    mice = pd.read_csv(data_directory / "mouse_neurons.csv")
    for curve in "empirical", "auto":
        seconds = measure_wall_time(partial(estimate_mouse_hums, mice, curve), max_repeats=20)
        yield [
            f'Mouse data, curve="{curve}": fit and three HUMs',
            format_seconds(seconds),
            f"{CLUSROC_SECONDS / seconds:.0f} times ClusROC's quoted speed",
        ]


def generate_rows(data_directory: Path | None) -> Iterator[list[str]]:
    if data_directory:
        yield from generate_mouse_rows(data_directory)

    max_rows = ROW_COUNTS["10⁶"]
    binary_scenario = OrdinalScenario(n_classes=2, class_size=max_rows // 2)
    binary_data = binary_scenario.draw_sample(np.random.default_rng(0))
    scenario = OrdinalScenario(n_classes=4, class_size=max_rows // 4)
    data = scenario.draw_sample(np.random.default_rng(0))
    binary_seconds = measure_wall_time(
        partial(binary_scenario.fit_model, binary_data), max_repeats=3
    )
    seconds = measure_wall_time(partial(scenario.fit_model, data), max_repeats=3)
    ratio = f"{seconds / binary_seconds:.2f} of two groups' time"
    yield ["10⁶ rows in four grades: fit", format_seconds(seconds), ratio]

    previous_seconds = None
    for label, n_rows in ROW_COUNTS.items():
        results = scenario.fit_model(data.sample(n_rows, random_state=0))
        seconds = measure_wall_time(partial(results.hum, {"X": X_VALUES}), max_repeats=3)
        ratio = f"{seconds / previous_seconds:.1f} of the row above" if previous_seconds else ""
        yield [f"{label} rows in four grades: three HUMs", format_seconds(seconds), ratio]
        previous_seconds = seconds


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser)
    print_table(["Task", "Time", "Ratio"], generate_rows(parser.parse_args().data_directory))


if __name__ == "__main__":
    main()
