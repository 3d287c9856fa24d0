"""Time-dependent AUCs against riskRegression::Score, and concordances against R's survival."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import print_table

# R's estimate and standard error for marker A, and then for B - A.
SCORE_VALUES = {
    ("heart failure", "Kaplan-Meier"): [
        (0.691531445262, 0.0385906602045),
        (-0.0623260250515, 0.0533917059823),
    ],
    ("heart failure", "Cox"): [
        (0.702875007122, 0.0386873139511),
        (-0.0730314923989, 0.0531234545261),
    ],
    ("heart failure, ties broken", "Cox"): [
        (0.7031798823701, 0.0375844802986),
        (-0.0734679396935, 0.0526461091830),
    ],
    ("MGUS", "Kaplan-Meier"): [
        (0.649658477843, 0.0335651014657),
        (-0.113726459231, 0.0416157442229),
    ],
    ("MGUS", "Cox"): [(0.653949142174, 0.0336241382733), (-0.119214322197, 0.0415760029465)],
}
CONCORDANCES = {
    "harrell": (0.66673869202, 0.0286359305898),
    "uno": (0.671696489625, 0.0284620531821),
}


def load_cohorts(data_directory: Path | None) -> dict[str, tuple[pd.DataFrame, float]]:
    """Return each cohort, with the markers A and B, and its horizon."""
    heart = rf.datasets.load_heart_failure().eval(
        "A = serum_creatinine \n B = -ejection_fraction \n event = DEATH_EVENT"
    )
    untied = heart.assign(time=heart["time"] - heart.index / 1000)
    cohorts = {"heart failure": (heart, 180.0), "heart failure, ties broken": (untied, 180.0)}
    if data_directory:
        mgus = pd.read_csv(data_directory / "mgus2.csv").dropna(subset=["mspike", "hgb"])
        cohorts["MGUS"] = mgus.eval("A = mspike \n B = -hgb \n time = etime"), 120.0
    return cohorts


def format_row(name: str, table: pd.DataFrame, expected: tuple[float, float]) -> list[str]:
    estimate, std_err = table[["estimate", "std_err"]].iloc[0]
    difference = f"{abs(estimate - expected[0]):.0e}"
    return [name, f"{estimate:.6f}", difference, f"{std_err:.6f}", f"{std_err / expected[1]:.4f}"]


def generate_rows(data_directory: Path | None) -> Iterator[list[str]]:
    cohorts = load_cohorts(data_directory)
    for (name, model), (expected_auc, expected_difference) in SCORE_VALUES.items():
        if name not in cohorts:
            continue
        frame, horizon = cohorts[name]
        censoring = "~ A + age" if model == "Cox" else "~ 1"
        options = {"time": "time", "horizon": horizon, "positive": 1, "censoring": censoring}
        first, second = (rf.accuracy(marker, "event", data=frame, **options) for marker in "AB")
        yield format_row(f"{name}, {model}: AUC", first.auc(), expected_auc)
        yield format_row(f"{name}, {model}: difference", second.compare(first), expected_difference)
    frame, horizon = cohorts["heart failure"]
    results = rf.accuracy("A", "event", data=frame, time="time", horizon=horizon)
    for method, expected in CONCORDANCES.items():
        table = results.get_concordance(method)
        yield format_row(f"heart failure: {method.title()}'s C", table, expected)


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser)
    header = ["quantity", "estimate", "distance from R's", "std err", "ratio to R's"]
    print_table(header, generate_rows(parser.parse_args().data_directory))


if __name__ == "__main__":
    main()
