"""Wall-clock time and peak memory of `accuracy` and `MarkerCombination`, on unseeded data."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.miscmodels.ordinal_model import OrderedModel

import rocformula as rf
from benchmarks.common import cli, datasets
from benchmarks.common.panel_samples import PanelSample
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_peak_memory, measure_wall_time

CRITERIA = ["pa", "pm", "hum"]
OTHER_METHODS = ["normal", "step-down", "step-up", "min-max", "equal", "best-marker", "global"]
# Maximum time of each method, as a multiple of the time of `roc_auc_score` for 10⁶ scores.
ALZHEIMER_METHODS = ("normal", "step-down", "regularized", "global")


@dataclass(frozen=True)
class PanelShape:
    n_rows: int
    n_markers: int
    is_rounded: bool = False
    n_classes: int = 4

    def draw_frame(self, rng: np.random.Generator) -> pd.DataFrame:
        class_codes = rng.integers(self.n_classes, size=self.n_rows)
        shifts = np.linspace(0.4, 0, self.n_markers) / np.sqrt(self.n_markers / 5)
        markers = rng.standard_normal((self.n_rows, self.n_markers)) + np.outer(class_codes, shifts)
        frame = pd.DataFrame(markers.round() if self.is_rounded else markers).add_prefix("m")
        return frame.assign(class_code=class_codes)


@dataclass(frozen=True)
class Operation:
    name: str
    function: Callable[[], object]
    baseline_name: str | None = None
    baseline_function: Callable[[], object] | None = None


SHAPES = {
    "small": PanelShape(n_rows=150, n_markers=5),
    "large": PanelShape(n_rows=100_000, n_markers=10),
    "tied": PanelShape(n_rows=10_000, n_markers=10, is_rounded=True),
    "wide": PanelShape(n_rows=300, n_markers=100),
}


def time_function(function: Callable[[], object], time_limit: float = 1.0) -> float:
    return measure_wall_time(function, max_repeats=50, time_limit=time_limit)


def compute_intervals(scores: np.ndarray, class_codes: np.ndarray, **options) -> pd.DataFrame:
    return rf.accuracy(scores, class_codes, **options).conf_int()


def fit_panel(frame: pd.DataFrame, order: str | None = None, **options) -> rf.CombinationResults:
    return PanelSample.from_frame(frame).create_model(order=order).fit(**options)


def fit_panel_from_formula(frame: pd.DataFrame) -> rf.CombinationResults:
    formula = "class_code ~ " + " + ".join(frame.columns.drop("class_code"))
    return rf.MarkerCombination.from_formula(formula, frame).fit()


def generate_task_rows(rng: np.random.Generator, data_directory: Path | None) -> Iterator[list]:
    """Time typical operations, in units of the time of `roc_auc_score`."""

    def draw_scores(n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        frame = PanelShape(n_rows=10**6, n_markers=1, n_classes=n_classes).draw_frame(rng)
        return frame["m0"].to_numpy(copy=True), frame["class_code"].to_numpy(copy=True)

    scores, class_codes = draw_scores(n_classes=2)
    unit_seconds = time_function(partial(roc_auc_score, class_codes, scores), time_limit=2)
    yield ["unit: `roc_auc_score`, 10⁶ scores", format_seconds(unit_seconds), 1, ""]

    def measure_row(name: str, function: Callable[[], object]) -> list:
        seconds = time_function(function)
        megabytes = measure_peak_memory(function) / 1e6
        return [name, format_seconds(seconds), seconds / unit_seconds, f"{megabytes:.1f}"]

    name = "`accuracy` with intervals, 10⁶ scores"
    yield measure_row(f"{name}, M = 2", partial(compute_intervals, scores, class_codes))
    scores, class_codes = draw_scores(n_classes=5)
    yield measure_row(f"{name}, M = 5", partial(compute_intervals, scores, class_codes))

    heart = datasets.load_heart()
    for criterion in CRITERIA:
        if data_directory:
            alzheimer = datasets.load_alzheimer(data_directory)
            for method in ALZHEIMER_METHODS:
                function = partial(fit_panel, alzheimer, method=method, criterion=criterion)
                yield measure_row(f"Alzheimer, {method}, {criterion}", function)
        function = partial(fit_panel, heart, order="search", method="global", criterion=criterion)
        yield measure_row(f"Heart, global over all orders, {criterion}", function)
        frame = SHAPES["large"].draw_frame(rng)
        for method in "step-down", "regularized":
            function = partial(fit_panel, frame, method=method, criterion=criterion)
            name = f"10⁵ rows, 10 markers, M = 4, {method}, {criterion}"
            yield measure_row(name, function)


def list_operations(frame: pd.DataFrame) -> list[Operation]:
    class_codes = frame["class_code"].to_numpy()
    markers = frame.drop(columns="class_code").to_numpy()
    scores = markers[:, 0].copy()
    is_case = class_codes >= 2
    first_accuracy = rf.accuracy(scores, class_codes)
    second_accuracy = rf.accuracy(markers[:, 1], class_codes)
    binary_accuracy = rf.accuracy(scores, is_case)
    three_class_accuracy = rf.accuracy(scores, np.minimum(class_codes, 2))
    model = rf.MarkerCombination(class_codes, markers)
    results = fit_panel(frame)

    def fit_ordered_model() -> object:
        return OrderedModel(class_codes, markers, distr="logit").fit(method="bfgs", disp=False)

    def save_and_load() -> rf.CombinationResults:
        buffer = io.BytesIO()
        results.save(buffer)
        return rf.CombinationResults.load(io.BytesIO(buffer.getvalue()))

    return [
        Operation(
            "accuracy, M = 2",
            partial(compute_intervals, scores, is_case),
            baseline_name="roc_auc_score",
            baseline_function=partial(roc_auc_score, is_case, scores),
        ),
        Operation(
            "roc_curves, M = 2",
            binary_accuracy.roc_curves,
            baseline_name="roc_curve",
            baseline_function=partial(roc_curve, is_case, scores),
        ),
        Operation("accuracy", partial(compute_intervals, scores, class_codes)),
        Operation(
            "accuracy, normal theory",
            partial(compute_intervals, scores, class_codes, method="normal"),
        ),
        Operation(
            "accuracy, order search",
            partial(compute_intervals, scores, class_codes, order="search"),
        ),
        Operation(
            "accuracy, summary and cut-offs", lambda: rf.accuracy(scores, class_codes).summary()
        ),
        Operation("compare, paired", partial(first_accuracy.compare, second_accuracy)),
        Operation(
            "default fit, arrays",
            lambda: rf.MarkerCombination(class_codes, markers).fit(),
            baseline_name="OrderedModel",
            baseline_function=fit_ordered_model,
        ),
        Operation(
            "default fit, formula",
            partial(fit_panel_from_formula, frame),
            baseline_name="OrderedModel",
            baseline_function=fit_ordered_model,
        ),
        *(
            Operation(f"fit, {method}", partial(fit_panel, frame, method=method))
            for method in OTHER_METHODS
        ),
        Operation(
            "fit, equal, order search", partial(fit_panel, frame, order="search", method="equal")
        ),
        Operation("predict", partial(results.predict, frame)),
        Operation("predict_category", partial(results.predict_category, frame)),
        Operation("validate, external", partial(results.validate, frame)),
        Operation("fit and conf_int, 4 replicates", lambda: fit_panel(frame).conf_int(n_boot=4)),
        Operation("fit and predict_proba", lambda: fit_panel(frame).predict_proba()),
        Operation("fit and summary, with its validation", lambda: fit_panel(frame).summary()),
        Operation(
            "compare_methods, 3 methods",
            partial(model.compare_methods, ["regularized", "normal", "step-down"], validate=False),
        ),
        Operation("plot_scores", lambda: results.plot_scores(ax=Figure().add_subplot())),
        Operation("plot_roc", lambda: results.plot_roc(ax=Figure().add_subplot())),
        Operation(
            "plot_surface",
            lambda: three_class_accuracy.plot_surface(ax=Figure().add_subplot(projection="3d")),
        ),
        Operation("save and load", save_and_load),
    ]


def measure_operation_rows(rng: np.random.Generator) -> list[list[str]]:
    """Time each operation on each of SHAPES, with its speedup over any baseline."""
    cells_by_label = defaultdict(list)
    for shape in SHAPES.values():
        for operation in list_operations(shape.draw_frame(rng)):
            seconds = time_function(operation.function, time_limit=0.3)
            label = operation.name
            cell = format_seconds(seconds)
            if operation.baseline_function:
                baseline_seconds = time_function(operation.baseline_function, time_limit=0.3)
                label += f" (times the speed of `{operation.baseline_name}`)"
                cell += f" ({baseline_seconds / seconds:.2g})"
            cells_by_label[label].append(cell)
    return [[label, *cells] for label, cells in cells_by_label.items()]


def generate_scaling_rows(rng: np.random.Generator) -> Iterator[list]:
    frames = [PanelShape(n_rows, n_markers=10).draw_frame(rng) for n_rows in (50_000, 500_000)]
    functions = {"accuracy": lambda frame: compute_intervals(frame["m0"], frame["class_code"])}
    for method in "regularized", "normal", "step-down", "min-max":
        functions[method] = partial(fit_panel, method=method)
    for name, function in functions.items():
        calls = [partial(function, frame) for frame in frames]
        small_seconds, large_seconds = (time_function(call, time_limit=2) for call in calls)
        small_bytes, large_bytes = map(measure_peak_memory, calls)
        yield [name, large_seconds / small_seconds, large_bytes / small_bytes]


def main() -> None:
    parser = cli.create_parser(__doc__)
    cli.add_data_directory_option(parser)
    args = parser.parse_args()
    rng = np.random.default_rng()
    print_table(
        ["Work", "time", "units", "peak MB"],
        generate_task_rows(rng, args.data_directory),
    )
    print()
    print_table(
        ["Input (M = 4)", "rows", "markers", "rounded to one SD"],
        (
            [name, shape.n_rows, shape.n_markers, "yes" if shape.is_rounded else "no"]
            for name, shape in SHAPES.items()
        ),
    )
    print()
    print_table(["Operation", *SHAPES], measure_operation_rows(rng))
    print()
    print_table(
        ["From 50,000 to 500,000 rows", "time ratio", "memory ratio"], generate_scaling_rows(rng)
    )


if __name__ == "__main__":
    main()
