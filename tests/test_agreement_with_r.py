"""Agreement with the output of pROC and quantreg, which the scripts in tests/data/r/ saved.

`benchmarks.agreement.proc_quantreg` tabulates the same comparison for the manual.
"""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rocformula as rf

R_OUTPUT_DIRECTORY = Path(__file__).parent / "data" / "r"
BUNDLED_LOADERS = {
    "breast_cancer": rf.datasets.load_breast_cancer,
    "heart": rf.datasets.load_heart,
    "hcv": rf.datasets.load_hcv,
}
CASE_PREDICATES = {
    "breast_cancer": lambda data: data["Classification"] == 2,
    "heart": lambda data: data["num"] > 0,
    "hcv": lambda data: ~data["Category"].str.contains("Donor"),
    "asah": lambda data: data["outcome"] == "Poor",
    "pancreas_wieand": lambda data: data["status"] == 1,
}


def compute_quantreg_quantities(data, marker, covariates, quantiles):
    """Compute the quantities of quantreg.R with rocformula."""
    formula = f"{marker} ~ ({covariates}) * D"
    results = rf.CQR.from_formula(formula, data, quantiles=quantiles, limits=None).fit()
    return {"objective": results.objective, **results.params}


def compute_proc_quantities(data, marker, other, direction):
    """Compute the quantities of proc.R; `other` names the second marker of the DeLong tests."""

    def fit_marker(frame, column):
        return rf.CQR.from_formula(f"{column} ~ 1", frame, direction=direction).fit()

    results = fit_marker(data, marker)
    auc = results.auc().squeeze()
    partial_aucs = {
        "specificity": results.auc(fpr_range=(0, 0.2)).squeeze(),
        "sensitivity": results.auc(tpr_range=(0.8, 1)).squeeze(),
    }
    operating_points = {
        "youden": results.threshold(criterion="youden").squeeze(),
        "cost": results.threshold(criterion="cost", cost_ratio=3, prevalence=0.1).squeeze(),
        "cutoff": results.evaluate(data[marker].median()).set_index("measure")["estimate"],
    }
    quantities = {
        "auc": auc["estimate"],
        "variance": auc["std_err"] ** 2,
        "sensitivity_at_specificity": results.roc(fpr=0.23)["estimate"].item(),
        "specificity_at_sensitivity": results.specificity(sensitivity=0.77)["estimate"].item(),
        "youden_cutoff": operating_points["youden"]["estimate"],
    }
    for rate, partial_auc in partial_aucs.items():
        quantities[f"partial_by_{rate}"] = partial_auc["estimate"]
        quantities[f"standardized_by_{rate}"] = partial_auc["standardized"]
        for criterion, operating_point in operating_points.items():
            quantities[f"{criterion}_{rate}"] = operating_point[rate]
    if other:
        comparisons = {
            "paired": rf.compare(results, fit_marker(data, other)),
            "unpaired": rf.compare(
                fit_marker(data[::2], marker), fit_marker(data[1::2], other), paired=False
            ),
        }
        for pairing, comparison in comparisons.items():
            quantities |= comparison.squeeze().add_prefix(f"{pairing}_").to_dict()
    return quantities


QUANTITY_FUNCTIONS = {"proc": compute_proc_quantities, "quantreg": compute_quantreg_quantities}


def read_r_output(package):
    return pd.read_csv(R_OUTPUT_DIRECTORY / f"{package}.csv", comment="#", na_filter=False)


def list_r_runs():
    """List the (package, dataset name) pairs that have saved output."""
    return [
        (package, dataset_name)
        for package in QUANTITY_FUNCTIONS
        for dataset_name in read_r_output(package)["data"].unique()
    ]


def compare_with_r(package, dataset_name, read_external_csv):
    """Return R's `expected` and rocformula's `actual` value of each quantity for one dataset."""
    if dataset_name in BUNDLED_LOADERS:
        data = BUNDLED_LOADERS[dataset_name]()
    else:
        data = read_external_csv(f"{dataset_name}.csv")
    data["D"] = CASE_PREDICATES[dataset_name](data)
    r_output = read_r_output(package).rename(columns={"value": "expected"})
    parameter_names = r_output.columns.drop(["data", "quantity", "expected"]).tolist()
    tables = []
    for values, rows in r_output[r_output["data"] == dataset_name].groupby(parameter_names):
        quantities = QUANTITY_FUNCTIONS[package](data, **dict(zip(parameter_names, values)))
        tables.append(rows.assign(actual=rows["quantity"].map(quantities).astype(float)))
    return pd.concat(tables)[["marker", "quantity", "expected", "actual"]]


@pytest.mark.parametrize(("package", "dataset_name"), list_r_runs())
def test_cqr_on_public_dataset_matches_r_output(package, dataset_name, read_shared_csv):
    table = compare_with_r(package, dataset_name, read_shared_csv)
    assert_allclose(table["actual"], table["expected"], rtol=1e-9, atol=1e-12, err_msg=str(table))
