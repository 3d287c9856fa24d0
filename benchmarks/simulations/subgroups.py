"""Type I error of the tests of equality across subgroups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_percent, print_table

# The numbers of controls and of cases in each subgroup, the AUC, and the marker's transformation.
SCENARIOS = {
    "2 of 100 + 100, normal": ([(100, 100)] * 2, 0.75, np.positive),
    "4 of 100 + 100, lognormal": ([(100, 100)] * 4, 0.85, np.exp),
    "4 of 30 + 15 to 400 + 100": ([(30, 15), (60, 30), (200, 40), (400, 100)], 0.8, np.exp),
}


def simulate_rates(names: list[str], n_replicates: int) -> Iterator[list]:
    rng = np.random.default_rng(0)
    for name in names:
        sizes, auc, transform = SCENARIOS[name]
        status = np.concatenate([np.repeat([0, 1], pair) for pair in sizes])
        subgroups = np.repeat(np.arange(len(sizes)), np.sum(sizes, axis=1))
        shift = np.sqrt(2) * special.ndtri(auc)
        rows = []
        for _ in range(n_replicates):
            marker = pd.Series(transform(rng.normal(shift * status)))
            results = rf.accuracy(marker, status, by=subgroups)
            pvalues = results.tests(cutoff=transform(shift / 2))["pvalue"]
            rows.append(pvalues < 0.05)
        yield [name, *map(format_percent, np.mean(rows, axis=0))]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_replicates_option(parser, default=1_000)
    cli.add_filter_option(parser)
    args = parser.parse_args()
    tests = [f"{measure} test rejects, %" for measure in ("AUC", "sensitivity", "specificity")]
    header = [f"subgroups ({args.n_replicates:,} samples)", *tests]
    names = cli.filter_names(SCENARIOS, args.name_filter)
    print_table(header, simulate_rates(names, args.n_replicates))


if __name__ == "__main__":
    main()
