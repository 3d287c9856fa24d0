"""Held-out HUM of the default marker combination, relative to each baseline method.

Requires `Rscript` on the path, to read datasets of R's recommended packages.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, lars_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.miscmodels.ordinal_model import OrderedModel

import rocformula as rf
from benchmarks.common import cli, datasets
from benchmarks.common.datasets import DatasetSchema
from benchmarks.common.panel_samples import (
    PanelSample,
    draw_chen_normal,
    draw_chen_skew_t,
    make_class_codes,
)
from benchmarks.common.tables import print_table

# benchmarks/README.md gives their sources.
EXTERNAL_SCHEMAS = {
    "ovarian_eoc": DatasetSchema("D.full", [1, 2, 3], ["CA125", "CA153", "Age"]),
    "mouse_neurons": DatasetSchema(
        "subclass_label", datasets.MOUSE_CLASS_ORDER, ["Slc17a7_cpm", "Lamp5_cpm", "age_days"]
    ),
    "asah": DatasetSchema("gos6", [5, 4, 3, 1], ["age", "wfns", "s100b", "ndka"]),
    "pima_te": DatasetSchema(
        "type", ["No", "Yes"], ["npreg", "glu", "bp", "skin", "bmi", "ped", "age"]
    ),
    "pancreas_wieand": DatasetSchema("status", [0, 1], ["ca199", "ca125"]),
}
# The default method was not tuned on these datasets.
HOLDOUT_SCHEMAS = {
    "survival::pbc": DatasetSchema(
        "stage",
        [1, 2, 3, 4],
        ["bili", "albumin", "copper", "alk.phos", "ast", "platelet", "protime", "age"],
    ),
    "survival::lung": DatasetSchema(
        "ph.ecog", [0, 1, 2], ["age", "pat.karno", "meal.cal", "wt.loss"]
    ),
    "survival::gbsg": DatasetSchema("grade", [1, 2, 3], ["age", "size", "nodes", "pgr", "er"]),
    "survival::rotterdam": DatasetSchema(
        "size", ["<=20", "20-50", ">50"], ["age", "grade", "nodes", "pgr", "er"]
    ),
    "MASS::biopsy": DatasetSchema(
        "class", ["benign", "malignant"], [f"V{k}" for k in range(1, 10)]
    ),
    "MASS::birthwt": DatasetSchema(
        "low", [0, 1], ["age", "lwt", "smoke", "ptl", "ht", "ui", "ftv"]
    ),
    "MASS::Melanoma": DatasetSchema("status", [2, 1], ["age", "thickness", "ulcer", "sex"]),
    "MASS::Boston": DatasetSchema(
        "medv", range(3), ["crim", "nox", "rm", "dis", "tax", "ptratio", "lstat"], True
    ),
    "datasets::airquality": DatasetSchema("Ozone", range(3), ["Solar.R", "Wind", "Temp"], True),
    "rpart::kyphosis": DatasetSchema("Kyphosis", ["absent", "present"], ["Age", "Number", "Start"]),
    "rpart::stagec": DatasetSchema("pgstat", [0, 1], ["age", "g2", "grade", "gleason"]),
}
DEFAULT_METHOD = "regularized"
BASELINE_METHODS = ["normal", "step-down", "equal"]
BASELINES = [
    "transform=None",
    *BASELINE_METHODS,
    "OrderedModel",
    "ridge multinomial",
    "random forest",
]


class Split(NamedTuple):
    train: PanelSample
    test: PanelSample


@dataclass(frozen=True)
class Task:
    name: str
    n_markers: int
    splits: Iterable[Split]


class Ratio(NamedTuple):
    estimate: float
    std_err: float


def load_development_datasets(data_directory: Path | None) -> dict[str, pd.DataFrame]:
    frames = {"heart": datasets.load_heart(), "hcv": datasets.load_hcv()}
    if data_directory:
        frames["alzheimer_al"] = datasets.load_alzheimer(data_directory)
        for name, schema in EXTERNAL_SCHEMAS.items():
            frames[name] = schema.encode_classes(pd.read_csv(data_directory / f"{name}.csv"))
    return frames


def load_holdout_datasets() -> dict[str, pd.DataFrame]:
    return {
        name.partition("::")[2]: schema.encode_classes(datasets.read_r_dataset(name))
        for name, schema in HOLDOUT_SCHEMAS.items()
    }


def count_splits(frame: pd.DataFrame, split_budget: int) -> int:
    """Divide `split_budget` by the smallest class size, which determines a test HUM's variance."""
    return split_budget // np.clip(frame["class_code"].value_counts().min(), 15, 60)


def draw_stratified_split(rng: np.random.Generator, frame: pd.DataFrame) -> Split:
    """Assign 25% of each class to the test set."""
    class_codes = frame["class_code"].to_numpy()
    markers = frame.drop(columns="class_code").to_numpy()
    is_test = np.zeros(len(frame), dtype=bool)
    for class_code in np.unique(class_codes):
        class_indices = np.flatnonzero(class_codes == class_code)
        is_test[rng.choice(class_indices, round(len(class_indices) / 4), replace=False)] = True
    return Split(
        train=PanelSample(class_codes[~is_test], markers[~is_test]),
        test=PanelSample(class_codes[is_test], markers[is_test]),
    )


def draw_equicorrelated_panel(
    rng: np.random.Generator,
    class_sizes: Sequence[int],
    shifts: Sequence[float],
    correlation: float,
) -> PanelSample:
    class_codes = make_class_codes(class_sizes)
    common_factor = np.sqrt(correlation) * rng.standard_normal((len(class_codes), 1))
    errors = np.sqrt(1 - correlation) * rng.standard_normal((len(class_codes), len(shifts)))
    return PanelSample(class_codes, common_factor + errors + np.outer(class_codes, shifts))


def draw_lognormal_panel(rng: np.random.Generator, class_sizes: Sequence[int]) -> PanelSample:
    sample = draw_equicorrelated_panel(rng, class_sizes, np.linspace(0, 1, 6), correlation=0.4)
    return PanelSample(sample.class_codes, np.exp(sample.markers))


SAMPLERS = {
    "normal (Chen's)": draw_chen_normal,
    "normal, independent": partial(
        draw_equicorrelated_panel, shifts=[1, 0.6, 0.3, 0.3, 0], correlation=0
    ),
    "normal, correlation 0.8": partial(
        draw_equicorrelated_panel, shifts=[0.8, 0.4, 0, 0, 0], correlation=0.8
    ),
    "skew t (Chen's)": draw_chen_skew_t,
    "lognormal": draw_lognormal_panel,
    "50 markers, 10 useful": partial(
        draw_equicorrelated_panel, shifts=[0.6] * 10 + [0] * 40, correlation=0.3
    ),
    "50 markers, 2 useful": partial(
        draw_equicorrelated_panel, shifts=[1.5, 0.7] + [0] * 48, correlation=0
    ),
}


def fit_ordered_logit(train: PanelSample) -> np.ndarray:
    """Return the coefficients of OrderedModel, which is fitted to a full-rank basis."""
    centered = train.markers - train.markers.mean(axis=0)
    scale = train.markers.std(axis=0)
    _, singular_values, right_vectors = np.linalg.svd(centered / scale, full_matrices=False)
    basis = right_vectors[singular_values > 1e-6 * singular_values[0]].T / scale[:, None]
    with warnings.catch_warnings(action="ignore"):
        model = OrderedModel(train.class_codes, centered @ basis, distr="logit")
        results = model.fit(method="bfgs", disp=False, skip_hessian=True)
    return basis @ results.params[: basis.shape[1]]


def transform_markers(results: rf.CombinationResults, markers: np.ndarray) -> np.ndarray:
    """Return each marker's transform up to scale: the score as that marker alone varies."""
    n_rows, n_markers = markers.shape
    rows = np.where(np.eye(n_markers, dtype=bool)[:, None], markers, markers[0])
    scores = results.predict(rows.reshape(-1, n_markers)).to_numpy()
    return scores.reshape(n_markers, n_rows).T


def predict_ridge_multinomial(split: Split) -> np.ndarray:
    """Return the test probabilities of a class-balanced multinomial logit on the transforms."""
    train, test = split
    results = train.create_model().fit("equal", transform="auto")
    transformed = transform_markers(results, np.vstack([train.markers, test.markers]))
    train_markers, test_markers = np.split(transformed, [len(train.markers)])
    classifier = LogisticRegression(alpha=10, solver="newton-cholesky", class_weight="balanced")
    pipeline = make_pipeline(StandardScaler(), classifier).fit(train_markers, train.class_codes)
    return pipeline.predict_proba(test_markers)


def predict_random_forest(split: Split) -> np.ndarray:
    """Return the test probabilities of a class-balanced forest of 100 trees."""
    train, test = split
    forest = RandomForestClassifier(min_samples_leaf=3, class_weight="balanced", random_state=0)
    return forest.fit(train.markers, train.class_codes).predict_proba(test.markers)


def fit_lasso(train: PanelSample, max_markers: int) -> np.ndarray:
    """Return the last coefficients on the lasso path before it exceeds `max_markers` nonzeros."""
    scale = train.markers.std(axis=0)
    standardized = (train.markers - train.markers.mean(axis=0)) / scale
    response = train.class_codes - train.class_codes.mean()
    with warnings.catch_warnings(action="ignore"):
        _, _, coefficient_path = lars_path(standardized, response, method="lasso")
    exceeds_limit = np.append(np.count_nonzero(coefficient_path, axis=0) > max_markers, True)
    return coefficient_path[:, exceeds_limit.argmax() - 1] / scale


def list_panel_sizes(n_markers: int) -> list[int]:
    return sorted({2, min(max(n_markers // 2, 2), 10)})


def compute_test_hums(split: Split) -> dict[str, float]:
    """Return the test HUM of each method, and of both selection methods at each panel size."""
    train, test = split
    model = train.create_model()
    scores = {
        method: model.fit(method).predict(test.markers)
        for method in [DEFAULT_METHOD, *BASELINE_METHODS]
    }
    scores["OrderedModel"] = test.markers @ fit_ordered_logit(train)
    scores["transform=None"] = model.fit(transform=None).predict(test.markers)
    ranks = np.unique(test.class_codes)
    scores["ridge multinomial"] = predict_ridge_multinomial(split) @ ranks
    scores["random forest"] = predict_random_forest(split) @ ranks
    for panel_size in list_panel_sizes(test.markers.shape[1]):
        results = model.fit(max_markers=panel_size)
        scores[f"max_markers {panel_size}"] = results.predict(test.markers)
        scores[f"lasso {panel_size}"] = test.markers @ fit_lasso(train, panel_size)
    return {name: rf.accuracy(values, test.class_codes).hum for name, values in scores.items()}


def compute_ratio(hums: pd.Series, baseline_hums: pd.Series) -> Ratio:
    """Return the ratio of the mean HUMs, with its delta-method Monte Carlo standard error."""
    estimate = hums.mean() / baseline_hums.mean()
    residuals = hums - estimate * baseline_hums
    return Ratio(estimate, residuals.std(ddof=1) / np.sqrt(len(hums)) / baseline_hums.mean())


def summarize_ratios(name: str, ratios: dict[str, Ratio]) -> list[str]:
    """Return a row with the geometric means over groups of tasks, and the minimum."""
    estimates, std_errs = np.transpose(list(ratios.values()))
    cells = [name]
    for prefixes in ("design", "unseen"), "unseen", "simulated":
        in_group = np.array([task_name.startswith(prefixes) for task_name in ratios])
        geometric_mean = np.exp(np.log(estimates[in_group]).mean())
        relative_error = np.linalg.norm((std_errs / estimates)[in_group]) / in_group.sum()
        cells.append(f"{geometric_mean:.3f} ± {geometric_mean * relative_error:.3f}")
    min_index = estimates.argmin()
    return [
        *cells,
        f"{np.count_nonzero(estimates >= 1)} of {len(estimates)}",
        f"{estimates[min_index]:.3f} ± {std_errs[min_index]:.3f}, {list(ratios)[min_index]}",
    ]


def generate_tasks(
    rng: np.random.Generator, data_directory: Path | None, split_budget: int, n_replicates: int
) -> Iterator[Task]:
    frames_by_group = {
        "design": load_development_datasets(data_directory),
        "unseen": load_holdout_datasets(),
    }
    for group, frames in frames_by_group.items():
        for name, frame in frames.items():
            n_splits = count_splits(frame, split_budget)
            splits = (draw_stratified_split(rng, frame) for _ in range(n_splits))
            yield Task(f"{group}: {name}", frame.shape[1] - 1, splits)
    for name, draw_sample in SAMPLERS.items():
        splits = [
            Split(train=draw_sample(rng, [40] * 3), test=draw_sample(rng, [1_000] * 3))
            for _ in range(n_replicates)
        ]
        yield Task(f"simulated: {name}", splits[0].train.markers.shape[1], splits)


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser)
    cli.add_replicates_option(parser, default=20)
    parser.add_argument(
        "--split-budget",
        type=cli.parse_positive_int,
        default=720,
        help="number of splits of a real dataset times its smallest class size",
    )
    args = parser.parse_args()
    rng = np.random.default_rng(7)
    warnings.filterwarnings("ignore", ".*far outside its training range")

    hums_by_task = {}
    selection_ratios = {}
    selection_rows = []
    for task in generate_tasks(rng, args.data_directory, args.split_budget, args.n_replicates):
        hums = pd.DataFrame([compute_test_hums(split) for split in task.splits])
        hums_by_task[task.name] = hums[[DEFAULT_METHOD, *BASELINES]]
        for panel_size in list_panel_sizes(task.n_markers):
            name = f"{task.name}, {panel_size} of {task.n_markers}"
            selection_hums = hums[f"max_markers {panel_size}"]
            lasso_hums = hums[f"lasso {panel_size}"]
            ratio = compute_ratio(selection_hums, lasso_hums)
            selection_ratios[name] = ratio
            values = [selection_hums.mean(), lasso_hums.mean(), ratio.estimate, ratio.std_err]
            selection_rows.append([name, *(f"{value:.3f}" for value in values)])

    summary_rows = []
    for baseline in BASELINES:
        ratios = {
            name: compute_ratio(hums[DEFAULT_METHOD], hums[baseline])
            for name, hums in hums_by_task.items()
        }
        summary_rows.append(summarize_ratios(baseline, ratios))
    summary_rows.append(
        summarize_ratios("lasso, against max_markers= at the same size", selection_ratios)
    )
    columns = ["public sets", "unseen sets", "simulations", "tasks at 1 or more", "worst task"]
    print_table(["The default's held-out HUM over that of", *columns], summary_rows)
    print()
    print_table(
        ["HUM on held-out quarters, or on new subjects", DEFAULT_METHOD, *BASELINES, "replicates"],
        (
            [name, *(f"{hum:.3f}" for hum in hums.mean()), len(hums)]
            for name, hums in hums_by_task.items()
        ),
    )
    print()
    header = ["With selection", "max_markers=", "lasso", "ratio", "Monte Carlo error"]
    print_table(header, selection_rows)


if __name__ == "__main__":
    main()
