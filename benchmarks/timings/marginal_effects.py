"""CPU time of three marginal effects, beside that of the fit and of the whole summary."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time


def time_calls(n_rows: int) -> list[float]:
    rng = np.random.default_rng(0)
    x, z, errors = rng.normal(size=(3, n_rows))
    status = np.arange(n_rows) % 2
    is_female = rng.random(n_rows) < 0.4
    marker = x + status * (1 + 0.5 * x - 0.3 * z + 0.4 * is_female) + errors
    data = pd.DataFrame({"T": marker, "x": x, "z": z, "female": is_female, "D": status})
    model = rf.CQR.from_formula("T ~ (x + z + female) * D", data)
    fits = []

    def fit_curves() -> None:
        fits.append(model.fit())
        fits[0].auc(data[:1])

    calls = fit_curves, lambda: fits[0].get_margeff(), lambda: fits[0].summary()
    return list(map(measure_cpu_time, calls))


def iter_rows(sizes: list[int]) -> Iterator[list[str]]:
    time_calls(1000)  # imports and compiles
    for n_rows in sizes:
        yield [f"{n_rows:,}", *map(format_seconds, time_calls(n_rows))]


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument(
        "--rows", type=cli.parse_positive_int, nargs="+", default=[300, 30_000, 1_000_000]
    )
    header = ["Rows", "Fit and first AUC", "`get_margeff()`", "`summary()`, effects included"]
    print_table(header, iter_rows(parser.parse_args().rows))


if __name__ == "__main__":
    main()
