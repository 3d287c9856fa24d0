"""Measurement of run time and peak memory."""

import time
import timeit
import tracemalloc
from collections.abc import Callable


def measure_wall_time(
    function: Callable[[], object], max_repeats: int = 5, time_limit: float = 10.0
) -> float:
    """Return the minimum wall-clock seconds over up to `max_repeats` calls.

    No further call starts after `time_limit` seconds.
    """
    deadline = time.perf_counter() + time_limit
    durations = []
    for _ in range(max_repeats):
        durations.append(timeit.timeit(function, number=1))
        if time.perf_counter() > deadline:
            break
    return min(durations)


def measure_run_time(
    function: Callable[[], object], max_repeats: int = 5, time_limit: float = 10.0
) -> float:
    """As `measure_wall_time`, but with CPU time where that is less, as in the R scripts.

    The lesser of the two is inflated by neither other processes nor BLAS threads.
    """
    durations: list[float] = []
    while len(durations) < max_repeats and sum(durations) <= time_limit:
        cpu_start = time.process_time()
        wall_seconds = timeit.timeit(function, number=1)
        durations.append(min(wall_seconds, time.process_time() - cpu_start))
    return min(durations)


def measure_cpu_time(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the minimum CPU seconds of this process over `repeats` calls."""
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_peak_memory(function: Callable[[], object]) -> int:
    """Return the peak number of bytes that Python and NumPy allocate during one call."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
