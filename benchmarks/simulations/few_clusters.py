"""The size of `screen`'s test, and the coverage of its AUC intervals, with few clusters."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.tables import format_percent, print_table

N_ROWS = 300
STATUS = np.arange(N_ROWS) % 2
SCENARIOS = [
    *(("mixed", count) for count in (2, 3, 5, 10)),
    *(("uneven", count) for count in (5, 20)),
    *(("one class each", count) for count in (4, 10)),
]


def assign_sites(rng: np.random.Generator, layout: str, n_sites: int) -> np.ndarray:
    if layout == "uneven":
        proportions = 0.6 ** np.arange(n_sites) + 0.02
        return rng.choice(n_sites, N_ROWS, p=proportions / proportions.sum())
    if layout == "mixed":
        return rng.integers(n_sites, size=N_ROWS)
    return 2 * rng.integers(n_sites // 2, size=N_ROWS) + STATUS


def simulate_noise(n_markers: int) -> Iterator[list]:
    rng = np.random.default_rng(1)
    for layout, n_sites in SCENARIOS:
        sites = assign_sites(rng, layout, n_sites)
        row = [f"{n_sites}, {layout}"]
        for correlation in 0, 0.3:
            site_effects = rng.standard_normal((n_sites, 2, n_markers))[sites, STATUS]
            noise = rng.standard_normal((N_ROWS, n_markers))
            markers = np.sqrt(correlation) * site_effects + np.sqrt(1 - correlation) * noise
            table = rf.screen(pd.DataFrame(markers), STATUS, groups=sites)
            size = (table["pvalue"] < 0.05).mean()
            coverage = is_covered(0.5, table).mean()
            row += [format_percent(size), format_percent(coverage), (table["qvalue"] < 0.05).sum()]
        yield row


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=2_000)
    n_markers = parser.parse_args().n_replicates
    columns = ["size, %", "coverage, %", "q < 0.05"]
    title = f"Sites of {N_ROWS} rows in all; {n_markers:,} noise markers"
    header = [title, *columns, *(f"ICC 0.3: {column}" for column in columns)]
    print_table(header, simulate_noise(n_markers))


if __name__ == "__main__":
    main()
