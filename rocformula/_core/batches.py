"""Batching, parallel execution with joblib, and progress bars."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

lazy from joblib import Parallel, delayed, wrap_non_picklable_objects
lazy from joblib.parallel import get_active_backend
lazy from tqdm import tqdm

_DELAY_SECONDS = 2


def split_batches(n_rows: int, batch_size: int) -> list[slice]:
    """Split ``n_rows`` rows into consecutive slices of at most ``max(batch_size, 1)`` rows."""
    batch_size = max(batch_size, 1)
    return [slice(start, min(start + batch_size, n_rows)) for start in range(0, n_rows, batch_size)]


def track_progress[Item](
    items: Iterable[Item], label: str, total: int | None = None
) -> Iterable[Item]:
    """Iterate over ``items``, showing a progress bar after `_DELAY_SECONDS` unless redirected."""
    if not _is_interactive(sys.stderr):
        return items
    return tqdm(items, label, total, delay=_DELAY_SECONDS, leave=False)


def _is_interactive(stream: Any) -> bool:
    """Return whether ``stream`` is a terminal or a notebook's output. A GUI process has None."""
    is_notebook = type(stream).__module__.startswith("ipykernel")
    return is_notebook or (hasattr(stream, "isatty") and stream.isatty())


@contextmanager
def _provide_standard_streams() -> Iterator[None]:
    """Replace a missing stdout or stderr with a buffer, since starting a worker flushes both."""
    with ExitStack() as stack:
        for stream, redirect in (sys.stdout, redirect_stdout), (sys.stderr, redirect_stderr):
            if stream is None:
                stack.enter_context(redirect(io.StringIO()))
        yield


@_provide_standard_streams()
def run_tasks[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    n_jobs: int | None,
    label: str,
    total: int | None = None,
) -> list[Result]:
    """Apply ``function`` to each task through joblib, with a delayed progress bar.

    A generator of about ``total`` tasks is consumed only as workers become free.
    """
    total = len(tasks) if isinstance(tasks, Sized) else total
    if get_active_backend()[0].supports_return_generator:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator")
        results = parallel(delayed(function)(task) for task in tasks)
        return list(track_progress(results, label, total))
    # The multiprocessing backend returns no result until the end, and cannot pickle a lambda.
    create_job = delayed(wrap_non_picklable_objects(function, keep_wrapper=False))
    return Parallel(n_jobs=n_jobs)(create_job(task) for task in track_progress(tasks, label, total))
