"""Maximum difference from the saved output of pROC and quantreg, by quantity. R is not required."""

import pandas as pd

from benchmarks.common import cli
from benchmarks.common.tables import print_table
from tests.test_agreement_with_r import BUNDLED_LOADERS, compare_with_r, list_r_runs

PACKAGE_LABELS = {"proc": "pROC 1.19.1", "quantreg": "quantreg 6.1"}
# A quantity gets the label of the first regular expression that it matches.
QUANTITY_LABELS = {
    "auc": "AUC",
    "variance": "DeLong variance",
    "paired_": "Paired DeLong test: statistic, p-value, lower limit",
    "unpaired_": "Unpaired DeLong test: statistic, p-value",
    "partial_": "Partial AUC, by specificity and by sensitivity",
    "standardized_": "Standardised partial AUC, likewise",
    "sensitivity_at|specificity_at": "Sensitivity at a specificity, and the reverse",
    "youden_": "Youden cut-off, with its sensitivity and specificity",
    "cost_": "Sensitivity and specificity of the least-cost cut-off",
    "cutoff_": "Sensitivity and specificity of a given cut-off",
    "objective": "Minimised sum of check losses",
    "": "Slopes",
}


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser)
    data_directory = parser.parse_args().data_directory

    def read_external_csv(file_name: str) -> pd.DataFrame:
        return pd.read_csv(data_directory / file_name)

    table = pd.concat(
        compare_with_r(package, name, read_external_csv).assign(package=package, dataset=name)
        for package, name in list_r_runs()
        if name in BUNDLED_LOADERS or data_directory
    )
    dataset_names = ", ".join(f"`{name}`" for name in table["dataset"].unique())
    absolute_differences = (table["actual"] - table["expected"]).abs()
    table["difference"] = absolute_differences / table["expected"].abs().clip(1)
    rows = []
    for pattern, label in QUANTITY_LABELS.items():
        is_match = table["quantity"].str.match(pattern)
        matches = table[is_match]
        table = table[~is_match]
        max_difference = matches["difference"].max(skipna=False)
        package_label = PACKAGE_LABELS[matches["package"].iloc[0]]
        rows.append([label, package_label, len(matches), f"{max_difference:.0e}"])
    print_table(["Quantity", "Reference", "Values", "Largest difference"], rows)
    print(
        f"\nData: {dataset_names}. A difference is relative where R's value exceeds 1, and "
        "otherwise absolute. quantreg solves the stacked design. The R scripts are in "
        "`tests/data/r/`."
    )


if __name__ == "__main__":
    main()
