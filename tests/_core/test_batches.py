import io
import sys

import pytest

from rocformula._core import batches


def test_run_tasks_multiprocessing_accepts_lambda(run_in_subprocess):
    script = """
import joblib
from rocformula._core.batches import run_tasks
with joblib.parallel_config(backend="multiprocessing"):
    print(run_tasks(lambda task: task**2, range(4), n_jobs=2, label="Squares"))
"""
    assert run_in_subprocess(script) == "[0, 1, 4, 9]"


@pytest.mark.slow
def test_run_tasks_without_stdio_starts_workers(run_in_subprocess):
    script = """
import sys
from rocformula._core.batches import run_tasks
console, sys.stdout, sys.stderr = sys.stdout, None, None
print(run_tasks(abs, [-1, -2], n_jobs=2, label="Sizes"), sys.stderr, file=console, flush=True)
"""
    assert run_in_subprocess(script) == "[1, 2] None"


class Terminal(io.StringIO):
    def isatty(self):
        return True


class NotebookOutput(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream_type", "has_bar"), [(io.StringIO, False), (Terminal, True), (NotebookOutput, True)]
)
def test_track_progress_shows_bar_unless_redirected(monkeypatch, stream_type, has_bar):
    monkeypatch.setattr(batches, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := stream_type())
    assert batches.run_tasks(abs, [-1, -2], n_jobs=None, label="Refits") == [1, 2]
    assert ("Refits" in stream.getvalue()) == has_bar
