"""CPU time of ROCGLM with its standard errors, beside R's glm on the expanded rows alone.

It requires `Rscript` on the path. Half the subjects are cases, and each has a row for each of the
ten false positive rates. R's time excludes the controls' fit, the expansion and valid errors.
"""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import ndtri

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time
from benchmarks.timings.roc_regression import run_r_script

RATES = np.arange(1, 11) / 11


def draw_sample(n_rows: int) -> pd.DataFrame:
    age, t, noise = np.random.default_rng(0).normal(size=(3, n_rows))
    status = np.arange(n_rows) % 2
    marker = age + status * (1 + 0.3 * age + 0.2 * t) + noise
    return pd.DataFrame({"T": marker, "age": age, "t": t, "D": status})


def expand_cases(frame: pd.DataFrame) -> list[np.ndarray]:
    """Return the response and the regressors of the binary regression."""
    controls, cases = (rows for _, rows in frame.groupby("D"))
    slope = np.polyfit(controls["age"], controls["T"], 1)[0]
    residuals = np.sort(controls["T"] - slope * controls["age"])
    placements = 1 - residuals.searchsorted(cases["T"] - slope * cases["age"]) / len(controls)
    rates = np.tile(RATES, len(cases))
    covariates = cases[["age", "t"]].to_numpy().repeat(len(RATES), axis=0)
    return [placements.repeat(len(RATES)) <= rates, ndtri(rates), *covariates.T]


def measure_row(n_rows: int) -> list[str]:
    frame = draw_sample(n_rows)

    def fit_formula() -> rf.ROCGLMResults:
        return rf.ROCGLM.from_formula("T ~ age", frame, roc="~ age + t").fit()

    def fit_arrays() -> rf.ROCGLMResults:
        return rf.ROCGLM(frame["T"], frame[["age"]], frame["D"], roc=frame[["age", "t"]]).fit()

    r_seconds, *r_params = run_r_script("time_glm.R", expand_cases(frame))["glm"]
    assert_allclose(fit_formula().params, r_params, atol=1e-5)
    durations = [
        measure_cpu_time(lambda fit=fit: fit().bse, 5) for fit in (fit_formula, fit_arrays)
    ]
    speedup = f"{r_seconds / durations[0]:.1f}"
    return [f"{n_rows:,}", *map(format_seconds, [*durations, r_seconds]), speedup]


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    print_table(
        ["Subjects", "From a formula", "From arrays", "R's glm", "Speedup"],
        map(measure_row, [300, 10_000, 100_000]),
    )


if __name__ == "__main__":
    main()
