"""The HUM against bcROCsurface, and standard errors against the jackknife and R's survey."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.datasets import MOUSE_CLASS_ORDER
from benchmarks.common.design_samples import ignore_propensity_warning
from benchmarks.common.tables import print_table

# bcROCsurface's volume under the ROC surface for CA125 in its EOC dataset, by correction.
BCROCSURFACE_HUMS = {"fi": 0.514975, "msi": 0.518255, "ipw": 0.549975, "spe": 0.558073}
# From R's survey package: the stratified jackknife for the AUC, and svyglm for the coefficients.
SURVEY_STD_ERRS = {"AUC": 0.014669, "b0": 0.347686, "Age": 0.007183, "Age:Diabetes": 0.025414}


def compute_jackknife_std_err(
    estimate_accuracy: Callable[[pd.DataFrame], rf.AccuracyResults],
    frame: pd.DataFrame,
    cluster_ids: pd.Series | pd.Index,
) -> float:
    """Return the leave-one-cluster-out standard error of the HUM."""
    hums = [
        estimate_accuracy(frame[cluster_ids != cluster_id]).hum
        for cluster_id in np.unique(cluster_ids)
    ]
    return np.sqrt(np.var(hums) * (len(hums) - 1))


def estimate_ovarian_accuracy(frame: pd.DataFrame, correction: str) -> rf.AccuracyResults:
    return rf.accuracy(
        "CA125", "D", data=frame, verification="~ CA125 + CA153 + Age", correction=correction
    )


def estimate_mouse_accuracy(frame: pd.DataFrame, groups: str | None = None) -> rf.AccuracyResults:
    return rf.accuracy("Lamp5_cpm", "subclass_label", MOUSE_CLASS_ORDER, data=frame, groups=groups)


def generate_rows(data_directory: Path) -> Iterator[list[str]]:
    ovarian = pd.read_csv(data_directory / "ovarian_eoc.csv")
    for correction, expected_hum in BCROCSURFACE_HUMS.items():
        estimate_accuracy = partial(estimate_ovarian_accuracy, correction=correction)
        results = estimate_accuracy(ovarian)
        jackknife_std_err = compute_jackknife_std_err(estimate_accuracy, ovarian, ovarian.index)
        yield [
            f"Ovarian CA125, {correction}",
            f"{results.hum:.6f}",
            f"{expected_hum:.6f}",
            f"{results.bse['hum']:.4f}",
            f"{jackknife_std_err:.4f}",
        ]
    mice = pd.read_csv(data_directory / "mouse_neurons.csv")
    for groups in None, "genotype_id":
        results = estimate_mouse_accuracy(mice, groups)
        cluster_ids = mice[groups] if groups else mice.index
        jackknife_std_err = compute_jackknife_std_err(estimate_mouse_accuracy, mice, cluster_ids)
        yield [
            f"Mouse Lamp5, by {groups or 'neuron'}",
            f"{results.hum:.6f}",
            "",
            f"{results.bse['hum']:.4f}",
            f"{jackknife_std_err:.4f}",
        ]


def generate_survey_rows(data_directory: Path) -> Iterator[list[str]]:
    tables = [pd.read_csv(data_directory / f"nhanes_{name}.csv") for name in ("diabetes", "design")]
    frame = pd.concat(tables, axis=1)
    design = {"positive": "Yes", "weights": "WTMEC2YR", "groups": "SDMVPSU", "strata": "SDMVSTRA"}
    model = rf.LocationScale.from_formula(
        "BMI ~ Age * Diabetes", frame, status="Diabetes", **design
    )
    std_errs = model.fit(curve="empirical").bse
    std_errs["AUC"] = rf.accuracy("BMI", "Diabetes", data=frame, **design).bse["hum"]
    for name, expected in SURVEY_STD_ERRS.items():
        yield [f"`{name}`", f"{std_errs[name]:.6f}", f"{expected:.6f}"]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser, required=True)
    args = parser.parse_args()
    ignore_propensity_warning()
    header = ["Data", "HUM", "bcROCsurface", "standard error", "jackknife"]
    print_table(header, generate_rows(args.data_directory))
    print()
    header = ["NHANES BMI by diabetes, 62 units in 29 strata", "standard error", "R's survey"]
    print_table(header, generate_survey_rows(args.data_directory))


if __name__ == "__main__":
    main()
