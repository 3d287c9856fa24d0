"""Run benchmark suites, and write each script's tables to docs/results/.

Rows and tables that need --data-directory are omitted without that option.
"""

import argparse
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import cli

RESULTS_DIRECTORY = Path(__file__).parents[1] / "docs" / "results"
DATA_DIRECTORY = "--data-directory"


@dataclass(frozen=True)
class Job:
    """A module of a suite with its arguments, and the options to forward to it."""

    command: str
    required_options: Sequence[str] = ()
    optional_options: Sequence[str] = ()


# For each suite, the job that writes each file in RESULTS_DIRECTORY.
SUITES = {
    "agreement": {
        "agreement": Job("proc_quantreg", optional_options=[DATA_DIRECTORY]),
        "predictions_agreement": Job("predictions_glm predictions", [DATA_DIRECTORY]),
        "roc_glm_agreement": Job("predictions_glm glm", [DATA_DIRECTORY]),
        "survival_agreement": Job("survival", optional_options=[DATA_DIRECTORY]),
        "study_designs_agreement": Job("study_designs", required_options=[DATA_DIRECTORY]),
    },
    "simulations": {
        "roc_default_design": Job("roc_default_curves development"),
        "roc_default_fresh": Job("roc_default_curves holdout --replicates 100"),
        "roc_default_nulls": Job("roc_default_curves nulls --replicates 300"),
        "roc_default_rocnreg": Job("roc_default_curves rocnreg"),
        "roc_default_nhanes": Job("roc_default_curves nhanes", required_options=[DATA_DIRECTORY]),
        "roc_coverage_core": Job("roc_coverage core --replicates 400"),
        "roc_coverage_all": Job("roc_coverage all --replicates 200"),
        "roc_coverage_tests": Job("roc_coverage tests --replicates 200"),
        "roc_reproduction": Job("roc_reproduction --replicates 500"),
        "marginal_effects_coverage": Job("marginal_effects"),
        "cqr_weights": Job("cqr_slopes weights"),
        "cqr_errors": Job("cqr_slopes errors --replicates 200"),
        "graded_coverage": Job("ordinal_regression --replicates 200"),
        "comparison_sizes": Job("type_i_error --replicates 400"),
        "study_designs_coverage": Job("study_designs"),
        "predictions_coverage": Job("predictions --replicates 200"),
        "roc_glm_coverage": Job("roc_glm --replicates 300"),
        "survival_pooled": Job("survival pooled"),
        "survival_covariates": Job("survival covariates --replicates 160"),
        "survival_measures": Job("survival measures --replicates 400 --filter competing"),
        "subgroup_tests": Job("subgroups --filter normal"),
        "few_clusters": Job("few_clusters"),
        "survey_coverage": Job("surveys strata"),
        "survey_bootstrap": Job("surveys bootstrap"),
        "imputation_coverage": Job("surveys imputations"),
        "screening_errors": Job("screening"),
        "power_stated": Job("power parametric"),
        "power_pilots": Job("power pilot --replicates 1000"),
        "category_panels": Job("panel_inference --replicates 50"),
        "category_missing": Job("panel_missing"),
        "category_coverage": Job("multiclass_coverage"),
        "category_heldout": Job(
            "panel_holdout --split-budget 200 --replicates 8", optional_options=[DATA_DIRECTORY]
        ),
        "category_reproduction": Job("multiclass_reproduction", optional_options=[DATA_DIRECTORY]),
    },
    "timings": {
        "roc_speed_fits": Job("roc_regression fits", optional_options=[DATA_DIRECTORY]),
        "roc_speed_transformation": Job("roc_regression transformation"),
        "roc_speed_options": Job("roc_regression options"),
        "roc_speed_growth": Job("roc_regression scaling"),
        "roc_speed_peers": Job("roc_regression baselines"),
        "wide_factor_speed": Job("wide_factors"),
        "marginal_effects_speed": Job("marginal_effects"),
        "every_call": Job("every_call"),
        "graded_speed": Job("ordinal_regression", optional_options=[DATA_DIRECTORY]),
        "study_designs_speed": Job("study_designs"),
        "predictions_speed": Job("predictions"),
        "roc_glm_speed": Job("roc_glm"),
        "survival_speed": Job("survival"),
        "screening_speed": Job("screening"),
        "screening_cluster": Job("screening_cluster"),
        "startup": Job("startup"),
        "category_fit_speed": Job("panel_fits"),
        "category_speed": Job("multiclass", optional_options=[DATA_DIRECTORY]),
    },
}


def run_job(suite: str, result_name: str, args: argparse.Namespace) -> None:
    job = SUITES[suite][result_name]
    output_path = RESULTS_DIRECTORY / f"{result_name}.md"
    option_values = {DATA_DIRECTORY: args.data_directory}
    missing_options = [option for option in job.required_options if not option_values[option]]
    if missing_options:
        print(f"Skipping {output_path.name}: requires {' and '.join(missing_options)}.")
        return
    module, *arguments = job.command.split()
    for option in [*job.required_options, *job.optional_options]:
        if option_values[option]:
            arguments += [option, str(option_values[option])]
    command = [sys.executable, "-m", f"benchmarks.{suite}.{module}", *arguments]
    tables = subprocess.check_output(command, encoding="utf-8")
    output_path.write_text(tables.strip() + "\n", encoding="utf-8")
    print(tables)


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="default: all")
    cli.add_data_directory_option(parser)
    args = parser.parse_args()
    for suite in args.suites or SUITES:
        for result_name in SUITES[suite]:
            run_job(suite, result_name, args)


if __name__ == "__main__":
    main()
