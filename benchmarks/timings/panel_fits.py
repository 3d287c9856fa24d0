"""CPU time of a default panel fit, relative to a linear fit and to an SVD of the markers."""

from collections.abc import Callable
from functools import partial

import numpy as np

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.panel_samples import make_class_codes
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time

# Rows, markers and timed repeats.
SHAPES = [(120, 5, 15), (600, 10, 10), (150, 150, 3), (90_000, 10, 3), (1_200, 700, 2)]
MIN_SVD_MARKERS = 500


def measure_row(rng: np.random.Generator, n_rows: int, n_markers: int, repeats: int) -> list[str]:
    """Time the fits in turn on lognormal markers, all of which the default transforms."""
    class_codes = make_class_codes([n_rows // 3] * 3)
    shifts = 0.5 * (np.arange(n_markers) < 10)
    markers = np.exp(rng.standard_normal((n_rows, n_markers)) + np.outer(class_codes, shifts))
    incomplete = np.where(rng.random(markers.shape) < 0.06, np.nan, markers)

    def fit_panel(values: np.ndarray, missing: str = "drop", **options) -> rf.CombinationResults:
        return rf.MarkerCombination(class_codes, values, missing=missing).fit(**options)

    functions: dict[str, Callable[[], object]] = {
        "default": partial(fit_panel, markers),
        "linear": partial(fit_panel, markers, transform=None),
        "imputed": partial(fit_panel, incomplete, "impute"),
        "selected": partial(fit_panel, incomplete, max_markers=3),
        "svd": partial(np.linalg.svd, markers, full_matrices=False),
    }
    rounds = [list(map(measure_cpu_time, functions.values())) for _ in range(repeats)]
    default, linear, imputed, selected, svd = np.min(rounds, axis=0)
    return [
        f"{n_rows:,} x {n_markers:,}",
        format_seconds(default),
        f"{default / linear:.2f}",
        f"{default / svd:.1f}" if n_markers >= MIN_SVD_MARKERS else "",
        format_seconds(imputed),
        format_seconds(selected),
    ]


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    rng = np.random.default_rng(0)
    header = [
        "Rows x lognormal markers",
        "default fit",
        "over transform=None",
        "over one thin SVD",
        "6% missing, imputed",
        "6% missing, max_markers=3",
    ]
    print_table(header, (measure_row(rng, *shape) for shape in SHAPES))


if __name__ == "__main__":
    main()
