"""`validate_predictions` and `ROCGLM` against values from R and scikit-learn."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np  # noqa: F401 - a formula uses it
import pandas as pd
from scipy.special import expit

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import print_table

# The logistic regression of diabetes in MASS's Pima.tr, which is validated on Pima.te.
PIMA_RISK = (
    "-9.97138818349 + 0.0312550793826 * glu + 0.0770302701977 * bmi + 1.71979415232 * ped"
    " + 0.0586029672756 * age"
)
PIMA_METRICS = {
    ("brier", "estimate"): ("riskRegression::Score", 0.141724884686),
    ("brier", "std_err"): ("riskRegression::Score", 0.011658721219),
    ("calibration_in_the_large", "estimate"): ("glm", -0.0598621631559),
    ("calibration_in_the_large", "std_err"): ("glm", 0.146661574445),
    ("calibration_slope", "estimate"): ("rms::val.prob", 0.950134824368),
    ("calibration_slope", "std_err"): ("glm", 0.11013356133),
    ("ici", "estimate"): ("rms::val.prob", 0.0228971459519),
    ("e90", "estimate"): ("rms::val.prob", 0.036561728396),
}
PIMA_NET_BENEFITS = {0.1: 0.276439089692, 0.2: 0.224397590361, 0.5: 0.120481927711}
PIMA_AVERAGE_PRECISION = 0.718734413107
# R's probit glm on the expanded rows, by data file, formula and covariates of the curve.
GLM_PARAMS = {
    ("pancreas_wieand", "ca199 ~ 1", "~ 1"): [1.19402696619, 0.47790354863],
    ("pancreas_wieand", "ca125 ~ 1", "~ 1"): [0.788970085122, 1.00231202433],
    ("caret_psa", "np.log(marker1) ~ age", "~ age + t"): [
        4.95746142962,
        0.858149223675,
        -0.0463897893227,
        0.18715758096,
    ],
}

type Row = tuple[str, str, float, float]


def generate_prediction_rows(data_directory: Path) -> Iterator[Row]:
    pima = pd.read_csv(data_directory / "pima_te.csv")
    risk = expit(pima.eval(PIMA_RISK))
    result = rf.validate_predictions(risk, pima["type"], positive="Yes", cov_type="iid")
    metrics = result.get_metrics()
    for (name, column), (source, expected) in PIMA_METRICS.items():
        yield f"`{name}`, {column}", source, expected, metrics.loc[name, column]
    for threshold, expected in PIMA_NET_BENEFITS.items():
        actual = result.get_net_benefit(threshold)["estimate"].item()
        yield f"Net benefit at {threshold}", "dcurves", expected, actual
    actual = result.get_average_precision()["estimate"].item()
    yield "Average precision", "scikit-learn", PIMA_AVERAGE_PRECISION, actual


def generate_glm_rows(data_directory: Path) -> Iterator[Row]:
    for (name, formula, roc), expected_params in GLM_PARAMS.items():
        frame = pd.read_csv(data_directory / f"{name}.csv")
        params = rf.ROCGLM.from_formula(formula, frame, roc=roc, status="status").fit().params
        for (term, actual), expected in zip(params.items(), expected_params, strict=True):
            yield f"`{formula}`, `{term}`", "glm", expected, actual


def main() -> None:
    generators = {"predictions": generate_prediction_rows, "glm": generate_glm_rows}
    parser = cli.create_parser(__doc__)
    parser.add_argument("table", choices=generators)
    cli.add_data_directory_option(parser, required=True)
    args = parser.parse_args()
    print_table(
        ["Quantity", "Source", "Its value", "Absolute difference"],
        (
            [name, source, f"{expected:.6f}", f"{abs(actual - expected):.0e}"]
            for name, source, expected, actual in generators[args.table](args.data_directory)
        ),
    )


if __name__ == "__main__":
    main()
