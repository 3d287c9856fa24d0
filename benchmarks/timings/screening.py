"""CPU time and peak memory of `screen`, against SciPy's `mannwhitneyu` where that applies."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time, measure_peak_memory

N_MARKERS = 10_000
N_SUBJECTS = 500


def measure_row(name: str, markers: np.ndarray, **options) -> list[str]:
    """Time `screen`; without design `options`, interleave it with `mannwhitneyu`."""
    status = np.arange(N_SUBJECTS) % 2
    data = pd.DataFrame(markers).assign(D=status)
    run_screen = partial(rf.screen, data, markers=range(N_MARKERS), **options)
    memory_ratio = f"{measure_peak_memory(run_screen) / markers.nbytes:.2f}"
    if options:
        return [name, format_seconds(measure_cpu_time(run_screen)), "", "", memory_ratio]
    has_missing = np.isnan(markers).any()
    run_baseline = partial(
        stats.mannwhitneyu,
        markers[status == 1],
        markers[status == 0],
        nan_policy="omit" if has_missing else "propagate",
    )
    n_repeats = 1 if has_missing else 7
    durations = [
        [measure_cpu_time(run_screen), measure_cpu_time(run_baseline)] for _ in range(n_repeats)
    ]
    seconds, baseline_seconds = np.min(durations, axis=0)
    speedup = f"{baseline_seconds / seconds:.1f}"
    return [name, format_seconds(seconds), format_seconds(baseline_seconds), speedup, memory_ratio]


def generate_rows() -> Iterator[list[str]]:
    rng = np.random.default_rng(0)
    row_indices = np.arange(N_SUBJECTS)
    markers = rng.standard_normal((N_SUBJECTS, N_MARKERS))
    yield measure_row("continuous", markers)
    yield measure_row("rounded to 0.1", markers.round(1))
    yield measure_row("rounded to 0.0001", markers.round(4))
    yield measure_row("5% missing", np.where(rng.random(markers.shape) < 0.05, np.nan, markers))
    yield measure_row("three grades", markers, status=row_indices % 3)
    yield measure_row("weights", markers, weights=1 + rng.random(N_SUBJECTS))
    yield measure_row("clusters", markers, groups=row_indices // 5)
    yield measure_row("adjusted for age", markers, adjust={"age": rng.standard_normal(N_SUBJECTS)})


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    title = f"{N_MARKERS:,} markers by {N_SUBJECTS} subjects"
    print_table([title, "screen", "mannwhitneyu", "ratio", "memory / table"], generate_rows())


if __name__ == "__main__":
    main()
