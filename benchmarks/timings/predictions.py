"""CPU time of `validate_predictions`, beside R's rms::val.prob and Python's dcurves.

It requires `Rscript` on the path, with rms, and the package dcurves. Each time of ours includes
reading the table, and the intervals, which the baselines do not compute.
"""

from collections.abc import Iterator

import dcurves
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.special import expit

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_cpu_time
from benchmarks.timings.roc_regression import run_r_script

THRESHOLDS = np.arange(1, 100) / 100


def draw_sample(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    log_odds = 1.3 * rng.normal(size=n_rows) - 1
    outcome = (rng.logistic(size=n_rows) < log_odds).astype(int)
    return pd.DataFrame({"risk": expit(1.2 * log_odds), "D": outcome})


def generate_rows(n_rows: int) -> Iterator[list[str]]:
    frame = draw_sample(n_rows)

    def validate() -> rf.PredictionResults:
        return rf.validate_predictions("risk", "D", data=frame)

    def run_dcurves() -> pd.DataFrame:
        return dcurves.dca(frame, "D", ["risk"], THRESHOLDS)

    r_seconds, *r_metrics = run_r_script("time_val_prob.R", frame.to_numpy().T)["val.prob"]
    metrics = validate().get_metrics()["estimate"]
    assert_allclose(metrics[["calibration_slope", "ici"]], r_metrics, atol=1e-6)
    expected_benefit = run_dcurves().query("model == 'risk'")["net_benefit"]
    assert_allclose(validate().get_net_benefit()["estimate"], expected_benefit, atol=1e-9)
    baselines = {
        "get_metrics": ("rms::val.prob", r_seconds),
        "get_net_benefit": ("dcurves", measure_cpu_time(run_dcurves, 3)),
        "get_calibration_curve": None,
        "get_average_precision": None,
        "get_precision_recall": None,
    }
    for method, baseline in baselines.items():
        seconds = measure_cpu_time(lambda method=method: getattr(validate(), method)(), 5)
        comparison = ["", ""]
        if baseline:
            name, baseline_seconds = baseline
            comparison = [
                f"{name}: {format_seconds(baseline_seconds)}",
                f"{baseline_seconds / seconds:.1f}",
            ]
        yield [f"`{method}`", f"{n_rows:,}", format_seconds(seconds), *comparison]


def main() -> None:
    cli.create_parser(__doc__).parse_args()
    rows = [*generate_rows(300), *generate_rows(100_000)]
    print_table(["Method", "Rows", "CPU time", "Baseline", "Speedup"], rows)


if __name__ == "__main__":
    main()
