"""CPU time of the first fits of a new process, beyond that of importing statsmodels."""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rocformula
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table

BOOTSTRAP_OPTIONS = "cov_type='bootstrap', n_boot=100"
SCRIPT = """
import time
import statsmodels.formula.api
start = time.process_time()
import rocformula as rf
data = rf.datasets.load_heart().eval("D = num > 0")
model = rf.CQR.from_formula("thalach ~ age * D", data, direction="lower")
model.fit({options}).auc({{"age": 50}})
print(start, time.process_time() - start)
"""


def time_new_process(directory: Path, options: str) -> list[float]:
    """Return the seconds of statsmodels' import, and then of rocformula's import and one fit."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")}
    command = [sys.executable, "-c", SCRIPT.format(options=options)]
    output = subprocess.check_output(command, cwd=directory, env=environment, text=True)
    return list(map(float, output.split()))


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as name:
        # Like pip, this compiles the package to bytecode and leaves Numba's cache empty.
        directory = Path(name)
        source = Path(rocformula.__file__).parent
        shutil.copytree(
            source, directory / source.name, ignore=shutil.ignore_patterns("__pycache__")
        )
        compileall.compile_dir(directory, quiet=1)
        baseline, small = time_new_process(directory, "")
        _, large = time_new_process(directory, BOOTSTRAP_OPTIONS)
        _, cached = time_new_process(directory, BOOTSTRAP_OPTIONS)
    durations = {
        "import statsmodels.formula.api": baseline,
        "then the first fit after installing, 303 rows": small,
        "or a first bootstrap of 100 refits, which compiles the solver": large,
        "or that bootstrap in a later process": cached,
    }
    print_table(["Step", "CPU time"], ([step, format_seconds(t)] for step, t in durations.items()))


if __name__ == "__main__":
    main()
