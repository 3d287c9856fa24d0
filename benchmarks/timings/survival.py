"""CPU time and peak memory with a time-to-event outcome, and of an audit by subgroups.

The first table requires `Rscript` on the path, with riskRegression and survival.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.survival_samples import HORIZON, Cohort
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time, measure_peak_memory
from benchmarks.timings.roc_regression import run_r_script

COHORT = Cohort(censoring_slope=0.8)


def analyze_marker(frame: pd.DataFrame, **options: object) -> rf.AccuracyResults:
    return rf.accuracy("a", "event", data=frame, time="time", **{"horizon": HORIZON} | options)


def compare_with_r(n_rows: int) -> Iterator[list]:
    frame = COHORT.draw(np.random.default_rng(0), n_rows)
    columns = [frame["time"], frame["event"], frame["a"]]
    baselines = run_r_script("time_survival.R", columns, arguments=[HORIZON])
    analyze = partial(analyze_marker, frame, censoring="~ 1")
    results = analyze()
    calls = [
        ("auc", "`accuracy(...).auc()`, Kaplan-Meier", lambda: analyze().auc()),
        ("harrell", "Harrell's C of a result", lambda: results.get_concordance("harrell")),
        ("harrell", "Harrell's C, with `accuracy`", lambda: analyze().get_concordance("harrell")),
        ("uno", "Uno's C of a result", results.get_concordance),
        ("uno", "Uno's C, with `accuracy`", lambda: analyze().get_concordance()),
    ]
    for task, name, call in calls:
        baseline_seconds, estimate = baselines[task]
        seconds = measure_cpu_time(call, repeats=7)
        row = call().iloc[0]
        yield [
            name,
            format_seconds(seconds),
            format_seconds(baseline_seconds),
            f"{baseline_seconds / seconds:.1f}",
            f"{abs(row['estimate'] - estimate):.0e}",
        ]


def audit_subgroups(frame: pd.DataFrame) -> object:
    results = rf.accuracy("a", "event", data=frame, by="site")
    return results.auc(), results.evaluate(0), results.tests()


def time_calls() -> Iterator[list]:
    rng = np.random.default_rng(0)
    calls: dict[str, tuple[Callable[[pd.DataFrame], object], list[int]]] = {
        "AUC, Cox weights": (lambda frame: analyze_marker(frame).auc(), [300, 100_000, 1_000_000]),
        "AUC, Cox weights, from arrays": (
            lambda frame: rf.accuracy(
                *frame[["a", "event"]].to_numpy().T, time=frame["time"].to_numpy(), horizon=HORIZON
            ).auc(),
            [300, 100_000],
        ),
        "simultaneous AUCs at 5 horizons": (
            lambda frame: analyze_marker(frame, horizon=[0.1, 0.2, 0.3, 0.4, 0.5]).auc(
                simultaneous=True
            ),
            [300, 100_000],
        ),
        "20 subgroups: AUCs, 2 x 2 tables and the test": (audit_subgroups, [2_000, 200_000]),
    }
    for name, (call, sizes) in calls.items():
        for n_rows in sizes:
            frame = COHORT.draw(rng, n_rows).assign(site=rng.integers(0, 20, n_rows))
            seconds = measure_cpu_time(partial(call, frame), repeats=2 if n_rows > 100_000 else 5)
            megabytes = measure_peak_memory(partial(call, frame)) / 1e6
            yield [name, f"{n_rows:,}", format_seconds(seconds), f"{megabytes:,.0f}"]


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    header = ["100,000 rows", "rocformula", "R", "speed ratio", "difference"]
    print_table(header, compare_with_r(100_000))
    print()
    print_table(["call", "rows", "CPU time", "peak MB"], time_calls())


if __name__ == "__main__":
    main()
