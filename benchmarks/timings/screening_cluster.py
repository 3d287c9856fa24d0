"""Wall-clock time of `screen`, in one process and on a local Dask cluster of two workers."""

import time

import joblib
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table

N_SUBJECTS = 100
SCREENS = [(1_000_000, {}), (40_000, {"adjust": "~ age"})]


def time_screen(data: pd.DataFrame, **options: object) -> tuple[pd.DataFrame, float]:
    start = time.perf_counter()
    table = rf.screen(data, np.arange(N_SUBJECTS) % 2, **options)
    return table, time.perf_counter() - start


def measure_row(n_markers: int, options: dict[str, str]) -> list[object]:
    values = np.random.default_rng(0).standard_normal((n_markers, N_SUBJECTS), np.float32)
    data = pd.DataFrame(values.T, copy=False).rename(columns={0: "age"})
    expected, serial_seconds = time_screen(data, **options)
    with joblib.parallel_config(backend="dask"):
        time_screen(data.iloc[:, :5000], n_jobs=-1, **options)  # the workers import rocformula
        actual, cluster_seconds = time_screen(data, n_jobs=-1, **options)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    name = ", ".join([f"{n_markers:,} markers", *(f"`{keyword}=`" for keyword in options)])
    seconds = serial_seconds, cluster_seconds
    return [name, *map(format_seconds, seconds), serial_seconds / cluster_seconds]


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster),
    ):
        header = [f"{N_SUBJECTS} subjects", "One process", "Two Dask workers", "Times faster"]
        print_table(header, (measure_row(*screen) for screen in SCREENS))


if __name__ == "__main__":
    main()
