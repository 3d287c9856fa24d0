"""CPU time of each public call in the working tree, relative to a git revision.

Two worker processes, one per version, run each call in turn on the same seeded data. A ratio above
1 means that the working tree is slower. Calls that fail at the revision are skipped; a call that
fails in the working tree sets the exit status to 1.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.public_calls import (
    BOOTSTRAP_CALLS,
    DEFAULT_CALLS,
    Workload,
    expand_interfaces,
)
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
DEFAULT_REVISION = "d640791"
DEFAULT_ROW_COUNTS = [300, 30_000]
# After `--repeats` rounds, a call is repeated until it has used MIN_TOTAL_SECONDS in both workers
# together, or has run MAX_REPEATS times.
MIN_TOTAL_SECONDS = 0.3
MAX_REPEATS = 20
CALLS = {
    call_name: call
    for name, entry in (DEFAULT_CALLS | BOOTSTRAP_CALLS).items()
    for call_name, call in expand_interfaces(name, entry).items()
}


class CallError(Exception):
    """A timed call raised an exception in `worker`."""

    def __init__(self, worker: Worker, message: str) -> None:
        super().__init__(message)
        self.worker = worker


def serve_requests(package_root: Path) -> None:
    """Run in a worker: answer each JSON line on stdin with the call's CPU time or its error."""
    if Path(rf.__file__).resolve().parents[1] != package_root.resolve():
        raise RuntimeError(f"imported {rf.__file__}, which is not in package_root={package_root}")
    warnings.simplefilter("ignore")
    get_workload = cache(partial(Workload, seed=0))
    for line in sys.stdin:
        request = json.loads(line)
        function = partial(CALLS[request["name"]], get_workload(request["n_rows"]))
        try:
            with redirect_stdout(sys.stderr):
                response = {"seconds": measure_cpu_time(function)}
        except Exception as error:
            response = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(response), flush=True)


@dataclass(frozen=True)
class Worker:
    """A subprocess that has imported one version of rocformula."""

    label: str
    process: subprocess.Popen

    def time_call(self, name: str, n_rows: int) -> float:
        """Return the CPU seconds of one run of the call `name`, or raise CallError."""
        print(json.dumps({"name": name, "n_rows": n_rows}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            status = self.process.wait()
            raise SystemExit(f"worker for {self.label} exited with status {status} in {name!r}")
        response = json.loads(line)
        if "error" in response:
            raise CallError(self, response["error"])
        return response["seconds"]


@contextmanager
def start_worker(label: str, package_root: Path) -> Iterator[Worker]:
    """Start a worker with rocformula from `package_root` and benchmarks from the working tree."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(package_root), str(REPOSITORY_ROOT)]),
        "PYTHONHASHSEED": "0",
        "MPLBACKEND": "Agg",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    # -P keeps the current directory, and so the working tree's package, off the front of sys.path.
    command = [sys.executable, "-P", "-m", __spec__.name, "--worker", str(package_root)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
    ) as process:
        yield Worker(label, process)


def export_package(revision: str, output_directory: Path) -> None:
    command = ["git", "archive", "--format=tar", "--end-of-options", revision, "rocformula"]
    archive = subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True)
    if archive.returncode:
        raise SystemExit(f"cannot export revision {revision!r}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(output_directory)


@dataclass
class TimingComparison:
    """Times calls in two workers, and collects the ratios and errors."""

    baseline: Worker
    candidate: Worker
    min_repeats: int
    ratios: dict[str, float] = field(default_factory=dict)
    skip_reasons: dict[str, str] = field(default_factory=dict)
    failure_reasons: dict[str, str] = field(default_factory=dict)

    def time_interleaved(self, name: str, n_rows: int) -> tuple[float, float]:
        """Return the minimum CPU seconds of the baseline and of the candidate.

        The minimum excludes the first round's lazy imports, JIT compilation and cached fits.
        """
        workers = [self.baseline, self.candidate]
        durations = {worker: [] for worker in workers}
        for repeat in range(1, max(self.min_repeats, MAX_REPEATS) + 1):
            for worker in workers:
                durations[worker].append(worker.time_call(name, n_rows))
            workers.reverse()  # neither version always runs first
            total_seconds = repeat * sum(map(min, durations.values()))
            if repeat >= self.min_repeats and total_seconds >= MIN_TOTAL_SECONDS:
                break
        return min(durations[self.baseline]), min(durations[self.candidate])

    def measure_row(self, name: str, row_counts: list[int]) -> list[str]:
        row = [name]
        for n_rows in row_counts:
            label = f"{name}, {n_rows:,} rows"
            try:
                baseline_seconds, candidate_seconds = self.time_interleaved(name, n_rows)
            except CallError as error:
                if error.worker is self.baseline:
                    self.skip_reasons[label] = str(error)
                    row += ["skipped", "", ""]
                else:
                    self.failure_reasons[label] = str(error)
                    row += ["", "failed", ""]
                continue
            self.ratios[label] = candidate_seconds / baseline_seconds
            row += [
                format_seconds(baseline_seconds),
                format_seconds(candidate_seconds),
                f"{self.ratios[label]:.2f}",
            ]
        return row

    def print_summary(self) -> None:
        if self.ratios:
            geometric_mean = statistics.geometric_mean(self.ratios.values())
            max_label = max(self.ratios, key=self.ratios.get)
            print(
                f"\nRatio of CPU times, working tree over {self.baseline.label}: geometric mean "
                f"{geometric_mean:.2f}, maximum {self.ratios[max_label]:.2f} ({max_label})."
            )
        for heading, reasons in (
            (f"Skipped, because they fail at {self.baseline.label}", self.skip_reasons),
            ("Failed in the working tree", self.failure_reasons),
        ):
            if reasons:
                print(f"\n{heading}:\n")
                print("\n".join(f"- {label}: {reason}" for label, reason in reasons.items()))


def parse_arguments() -> argparse.Namespace:
    parser = cli.create_parser(__doc__)
    parser.add_argument(
        "revision", nargs="?", default=DEFAULT_REVISION, help="git revision (default: %(default)s)"
    )
    cli.add_filter_option(parser)
    parser.add_argument(
        "--rows",
        nargs="+",
        type=cli.parse_positive_int,
        default=DEFAULT_ROW_COUNTS,
        dest="row_counts",
        metavar="N",
        help="input sizes (default: %(default)s)",
    )
    parser.add_argument(
        "--repeats",
        type=cli.parse_positive_int,
        default=3,
        metavar="N",
        help="minimum number of runs of each call per version (default: %(default)s)",
    )
    parser.add_argument("--worker", type=Path, dest="package_root", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.repeats < 2:
        parser.error(f"--repeats must be at least 2 to exclude the warm-up, got {args.repeats}")
    return args


def main() -> None:
    args = parse_arguments()
    if args.package_root:
        serve_requests(args.package_root)
        return
    names = cli.filter_names(CALLS, args.name_filter)
    header = ["Call"]
    for n_rows in args.row_counts:
        header += [f"{n_rows:,} rows: {args.revision}", "working tree", "ratio"]
    with tempfile.TemporaryDirectory() as export_directory:
        export_package(args.revision, Path(export_directory))
        with (
            start_worker(args.revision, Path(export_directory)) as baseline,
            start_worker("the working tree", REPOSITORY_ROOT) as candidate,
        ):
            comparison = TimingComparison(baseline, candidate, min_repeats=args.repeats)
            print_table(header, (comparison.measure_row(name, args.row_counts) for name in names))
    comparison.print_summary()
    if comparison.failure_reasons:
        sys.exit(1)


if __name__ == "__main__":
    main()
