"""CPU time of `accuracy` with clusters, weights, a covariate or partial verification."""

import numpy as np

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.design_samples import (
    CORRECTIONS,
    draw_subjects,
    ignore_propensity_warning,
    mask_unverified,
)
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time

ROW_COUNTS = {"1,000 rows": 1_000, "10⁴": 10_000, "10⁵": 100_000, "10⁶": 1_000_000}
BCROCSURFACE_SECONDS = 38  # measured separately, at 1,000 rows
DESIGN_OPTIONS = {
    "no design": {},
    "clusters and weights": {"groups": "id", "weights": "weight"},
    "adjusted for age": {"adjust": "~ age"},
    **{name: {"verification": "~ marker + age", "correction": name} for name in CORRECTIONS},
}


def time_accuracy(rng: np.random.Generator, n_rows: int, options: dict[str, str]) -> float:
    frame = draw_subjects(rng, n_classes=3, error_distribution="normal", class_size=n_rows // 3)
    frame["id"] = rng.integers(n_rows // 5, size=len(frame))
    frame["weight"] = 1 + rng.random(len(frame))
    if "verification" in options:
        frame = mask_unverified(rng, frame, offset=0.85)
    return measure_cpu_time(
        lambda: rf.accuracy("marker", "class_code", data=frame, **options).conf_int(),
        repeats=1 + 20_000 // n_rows,
    )


def measure_row(rng: np.random.Generator, name: str) -> list[str]:
    durations = [time_accuracy(rng, n_rows, DESIGN_OPTIONS[name]) for n_rows in ROW_COUNTS.values()]
    speedup = f"{BCROCSURFACE_SECONDS / durations[0]:,.0f}" if name in CORRECTIONS else ""
    return [name, *map(format_seconds, durations), speedup]


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    ignore_propensity_warning()
    rng = np.random.default_rng(0)
    speedup_column = f"bcROCsurface's quoted {BCROCSURFACE_SECONDS} s over ours"
    print_table(
        ["Three grades, with intervals", *ROW_COUNTS, speedup_column],
        (measure_row(rng, name) for name in DESIGN_OPTIONS),
    )


if __name__ == "__main__":
    main()
