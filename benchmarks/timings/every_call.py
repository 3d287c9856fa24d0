"""Run time and peak memory of each public call with default settings, on lognormal markers."""

from functools import partial

import matplotlib.pyplot as plt

from benchmarks.common import cli
from benchmarks.common.public_calls import (
    DEFAULT_CALLS,
    Call,
    Workload,
    expand_interfaces,
    run_full_analysis,
)
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_peak_memory, measure_run_time

SHAPES = {
    "small": {"n_rows": 300},
    "medium": {"n_rows": 10_000},
    "tenfold": {"n_rows": 100_000},
    "large": {"n_rows": 1_000_000},
    "wide": {"n_rows": 10_000, "n_covariates": 20, "n_markers": 80},
}
MEMORY_SHAPES = "medium", "tenfold"
TIME_LIMIT = 0.3  # seconds


def time_call(call: Call, workload: Workload) -> float:
    """Time `call`, and repeat it if it is fast or its first run included a cached fit."""
    function = partial(call, workload)
    attribute_count = len(vars(workload))
    seconds = measure_run_time(function, max_repeats=1)
    has_filled_cache = len(vars(workload)) > attribute_count
    if seconds > TIME_LIMIT and not has_filled_cache:
        return seconds
    return measure_run_time(function, max_repeats=3, time_limit=TIME_LIMIT)


def measure_row(name: str, workloads: dict[str, Workload]) -> list[str]:
    """Time each interface. The largest shape and the memory are measured for the first only."""
    calls = list(expand_interfaces(name, DEFAULT_CALLS[name]).values())
    cells = [
        " / ".join(
            format_seconds(time_call(call, workload))
            for call in calls[: 1 if shape == "large" else None]
        )
        for shape, workload in workloads.items()
    ]
    peaks = (
        measure_peak_memory(partial(calls[0], workloads[shape]))
        for shape in MEMORY_SHAPES
        if shape in workloads
    )
    return [name, *cells, " / ".join(f"{peak / 1e6:.0f}" for peak in peaks)]


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    cli.add_filter_option(parser)
    args = parser.parse_args()
    names = cli.filter_names(DEFAULT_CALLS, args.name_filter)
    plt.switch_backend("Agg")
    run_full_analysis(Workload(**SHAPES["small"]))  # warm-up: lazy imports and JIT compilation
    workloads = {shape: Workload(**SHAPES[shape]) for shape in args.shapes}
    header = ["Call"]
    for shape in args.shapes:
        label = f"{SHAPES[shape]['n_rows']:,} rows"
        header.append(f"{label}, wide" if shape == "wide" else label)
    print_table([*header, "Peak MB"], (measure_row(name, workloads) for name in names))


if __name__ == "__main__":
    main()
