"""Run time and peak memory of ROC regressions, against baselines from the same run.

The experiments `fits`, `transformation` and `baselines` require `Rscript` on the path, with
quantreg, rms and pROC. The data are unseeded.
"""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.tables import format_seconds, print_table
from benchmarks.common.timing import measure_peak_memory, measure_run_time

SCRIPT_DIRECTORY = Path(__file__).parent
RNG = np.random.default_rng()
SHAPES = {
    "small": {"n_rows": 300, "n_slopes": 2},
    "large": {"n_rows": 100_000, "n_slopes": 10},
    "tied": {"n_rows": 100_000, "n_slopes": 10, "is_rounded": True},
    "wide": {"n_rows": 5_000, "n_slopes": 100},
}
COMPARISON_COLUMNS = ["Time", "Peer", "Peer's time", "Times faster"]


@dataclass(frozen=True)
class Problem:
    formula: str
    data: pd.DataFrame

    @property
    def full_formula(self) -> str:
        """The formula with the main effect of the status, which CQR includes implicitly."""
        return f"{self.formula} + D"

    def create_model(self, **options: object) -> rf.CQR:
        return rf.CQR.from_formula(self.formula, self.data, **options)

    def replace_marker(self, marker: pd.Series) -> Problem:
        return replace(self, data=self.data.assign(T=marker))


class Timing(NamedTuple):
    seconds: float
    baseline_seconds: float

    @property
    def speedup(self) -> float:
        return self.baseline_seconds / self.seconds

    def format_cells(self, baseline_name: str) -> list[str]:
        """Return the cells of COMPARISON_COLUMNS."""
        return [
            format_seconds(self.seconds),
            baseline_name,
            format_seconds(self.baseline_seconds),
            f"{self.speedup:.3g}",
        ]


def draw_problem(n_rows: int, n_slopes: int, is_rounded: bool = False) -> Problem:
    """Draw a sample with t3 errors, in which every covariate interacts with the status."""
    n_covariates = n_slopes // 2
    names = [f"X{index}" for index in range(n_covariates)]
    covariates = 10 * RNG.normal(size=(n_rows, n_covariates))
    status = RNG.random(n_rows) < 0.4
    main_effects, interactions = RNG.uniform(-1, 1, (2, n_covariates)) / np.sqrt(n_covariates)
    location = covariates @ main_effects + status * (10 + covariates @ interactions)
    marker = location + 10 * RNG.standard_t(3, n_rows)
    data = pd.DataFrame(covariates, columns=names).assign(
        T=marker, U=marker + 10 * RNG.normal(size=n_rows)
    )
    data = (data.round() if is_rounded else data).assign(
        D=status.astype(int),
        w=RNG.uniform(0.5, 2, n_rows),
        id=2 * RNG.integers(n_rows // 8, size=n_rows) + status,
    )
    return Problem("T ~ " + " + ".join(f"{name} + {name}:D" for name in names), data)


def time_function(function: Callable[[], object]) -> float:
    """Return the minimum seconds; the first call, a warm-up, is outside the time limit."""
    first_seconds = measure_run_time(function, max_repeats=1)
    return min(first_seconds, measure_run_time(function, max_repeats=200, time_limit=1.5))


def time_fit(problem: Problem) -> float:
    return time_function(lambda: problem.create_model().fit())


def time_fit_with_std_errs(problem: Problem, **options: object) -> float:
    return time_function(lambda: problem.create_model(**options).fit().bse)


def run_r_script(
    script_name: str, columns: Sequence[np.ndarray], arguments: Sequence[object] = ()
) -> dict[str, list[float]]:
    """Run an R script on `columns`, and parse each output line as a name followed by numbers."""
    with tempfile.NamedTemporaryFile() as file:
        np.array(columns, dtype=float).tofile(file.name)
        command = ["Rscript", SCRIPT_DIRECTORY / script_name, file.name, len(columns[0])]
        command = list(map(str, [*command, *arguments]))
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: list(map(float, values)) for name, *values in map(str.split, output.splitlines())}


def time_quantreg(model: rf.CQR, n_solves: int = 1, methods: Sequence[str] = ("fnb",)) -> float:
    """Return the seconds of the fastest of `methods`, after checking the objective of `model`."""
    columns = [model.endog, model.status, *model.exog.T]
    output = run_r_script("time_quantreg.R", columns, arguments=[n_solves, *methods])
    seconds, baseline_objective = min(output.values())
    objective = model.fit().objective
    assert objective <= baseline_objective * (1 + 1e-9), f"{objective=}, {baseline_objective=}"
    return seconds


def generate_fit_rows(data_directory: Path | None) -> Iterator[list[str]]:
    """Time `from_formula(...).fit().bse` with nine quantiles."""
    small = draw_problem(n_rows=300, n_slopes=2)
    timing = Timing(
        time_fit_with_std_errs(small),
        time_function(lambda: smf.quantreg(small.full_formula, small.data).fit()),
    )
    yield ["n = 300, 2 slopes", *timing.format_cells("smf.quantreg, one quantile")]
    yield from measure_median_rows(n_rows=10_000, n_slopes=4, n_samples=7)
    yield from measure_median_rows(n_rows=100_000, n_slopes=10, n_samples=3)
    large = draw_problem(n_rows=1_000_000, n_slopes=10)
    timing = Timing(
        time_fit_with_std_errs(large),
        time_function(lambda: smf.ols(large.full_formula, large.data).fit().bse),
    )
    yield ["n = 1,000,000, 10 slopes", *timing.format_cells("smf.ols")]
    yield from generate_wide_fit_rows()
    if data_directory:
        yield from generate_bootstrap_rows(data_directory)


def measure_median_rows(n_rows: int, n_slopes: int, n_samples: int) -> Iterator[list[str]]:
    """Yield the timings with the median speedup; quantreg's iteration count varies by sample."""
    variants = {"`fit()`": time_fit, "with standard errors": time_fit_with_std_errs}
    timings = {variant: [] for variant in variants}
    for _ in range(n_samples):
        problem = draw_problem(n_rows, n_slopes)
        baseline_seconds = time_quantreg(problem.create_model(), methods=["fnb", "sfn"])
        for variant, time_variant in variants.items():
            timings[variant].append(Timing(time_variant(problem), baseline_seconds))
    for variant, samples in timings.items():
        samples.sort(key=lambda timing: timing.speedup)
        name = (
            f"n = {n_rows:,}, {n_slopes} slopes, {variant}; median of {n_samples}, "
            f"from {samples[0].speedup:.0f} to {samples[-1].speedup:.0f} times"
        )
        yield [name, *samples[n_samples // 2].format_cells("R quantreg")]


def generate_wide_fit_rows() -> Iterator[list[str]]:
    """Compare with one quantreg method per design; the sparse method fails on dense designs."""
    problem = draw_problem(n_rows=4_000, n_slopes=400)
    model = problem.create_model()
    baseline_seconds = time_quantreg(model, methods=["fnb"])
    endog = model.endog
    exog = model.exog
    status = model.status
    for interface, seconds in (
        ("`fit()` by arrays", time_function(lambda: rf.CQR(endog, exog, status).fit())),
        ("`fit()` by formula", time_fit(problem)),
        ("with standard errors", time_fit_with_std_errs(problem)),
    ):
        cells = Timing(seconds, baseline_seconds).format_cells("R quantreg, dense")
        yield [f"n = 4,000, 400 slopes, {interface}", *cells]

    data = problem.data
    names = data.filter(regex="^X").columns
    additive = Problem("T ~ " + " + ".join(names), data)
    skewed = additive.replace_marker(np.exp(data["T"].clip(upper=200) / 20).round())
    binary_columns = {name: (data[name] > 5).astype(int) for name in names}
    binary = replace(additive, data=data.assign(**binary_columns))
    for name, variant in (
        ("200 slopes, a skewed and rounded marker", skewed),
        ("200 binary columns", binary),
    ):
        timing = Timing(time_fit(variant), time_quantreg(variant.create_model(), methods=["fnb"]))
        yield [f"n = 4,000, {name}, `fit()`", *timing.format_cells("R quantreg, dense")]


def time_fit_with_aucs(model: rf.CQR, at: dict[str, np.ndarray], **options: object) -> float:
    return time_function(lambda: model.fit(**options).auc(at))


def generate_bootstrap_rows(data_directory: Path) -> Iterator[list[str]]:
    data = pd.read_csv(data_directory / "diabetes_cairo.csv")
    model = rf.CQR.from_formula("marker ~ age + age:status", data, status="status")
    at = {"age": np.linspace(25, 75, 50)}
    baseline_seconds = time_quantreg(model, n_solves=1000, methods=["fnb"])
    for curve in "empirical", "flexible", "auto":
        seconds = time_fit_with_aucs(model, at, cov_type="bootstrap", curve=curve)
        cells = Timing(seconds, baseline_seconds).format_cells("1,000 rq.fit.fnb, no AUC")
        yield [f'n = 286, 1,000 refits and 50 AUCs, `curve="{curve}"`', *cells]


def fit_transformation_model(
    formula: str, data: pd.DataFrame, baseline: str = "separate"
) -> rf.ROCResults:
    results = rf.TransformationModel.from_formula(formula, data, baseline=baseline).fit()
    results.cov_params()
    return results


def generate_orm_rows(n_rows: int, n_slopes: int) -> Iterator[list[str]]:
    problem = draw_problem(n_rows, n_slopes)
    data = problem.data
    columns = [data["T"], data["D"], *data.filter(regex="^X").to_numpy().T]
    for baseline, (orm_seconds, orm_llf) in run_r_script("time_orm.R", columns).items():
        fit_model = partial(fit_transformation_model, problem.full_formula, data, baseline)
        llf = fit_model().llf
        assert abs(llf - orm_llf) < 0.05, f"{llf=}, {orm_llf=}"
        cells = Timing(time_function(fit_model), orm_seconds).format_cells("rms::orm.fit")
        yield [f"n = {n_rows:,}, {n_slopes} slopes, {baseline}", *cells]


def generate_transformation_rows() -> Iterator[list[str]]:
    """Time TransformationModel with its covariance, and the first AUCs of the default curves."""
    yield from generate_orm_rows(n_rows=1_000, n_slopes=2)
    yield from generate_orm_rows(n_rows=100_000, n_slopes=2)
    yield from generate_orm_rows(n_rows=100_000, n_slopes=10)

    problems = [draw_problem(n_rows, n_slopes=10) for n_rows in (100_000, 1_000_000)]
    functions = [
        partial(fit_transformation_model, problem.formula, problem.data) for problem in problems
    ]
    peaks = " and ".join(f"{measure_peak_memory(function) / 1e6:.0f} MB" for function in functions)
    small_seconds, large_seconds = map(time_function, functions)
    ratio = large_seconds / small_seconds
    name = f"n = 1,000,000, 10 slopes: {ratio:.0f} times n = 100,000; peaks of {peaks}"
    yield [name, format_seconds(large_seconds), "", "", ""]

    for n_rows in 300, 100_000:
        problem = draw_problem(n_rows, n_slopes=2)
        model = problem.replace_marker(np.exp(problem.data["T"] / 20).clip(0, 1e3)).create_model()
        seconds = time_fit_with_aucs(model, {"X0": np.linspace(-20, 20, 50)})
        name = f"n = {n_rows:,}, CQR's fit and 50 AUCs from {model.fit().curve} curves"
        yield [name, format_seconds(seconds), "", "", ""]


def generate_option_rows() -> Iterator[list[object]]:
    """Time each option, relative to the default fit with 10 slopes."""
    for n_rows in 100_000, 1_000_000:
        default_seconds = time_fit_with_std_errs(draw_problem(n_rows, n_slopes=10))
        seconds = time_fit_with_std_errs(draw_problem(n_rows, n_slopes=10, is_rounded=True))
        name = f"n = {n_rows:,}, rounded to integers"
        yield [name, format_seconds(seconds), seconds / default_seconds]

    problem = draw_problem(n_rows=100_000, n_slopes=10)
    default_seconds = time_fit_with_std_errs(problem)
    marker = problem.data["T"]
    censored = problem.replace_marker(marker.clip(marker.quantile(0.3)))
    indices = range(1, 5)
    linear_terms = " + ".join(f"b{i} * X{i} + c{i} * X{i} * D" for i in indices)
    nonlinear = Problem(
        f"T ~ a * np.exp(r * X0) + {linear_terms}",
        problem.data.assign(T=marker + 10 * np.exp(problem.data["X0"] / 20)),
    )
    start = {"a": 5, "r": 0.03} | {f"{prefix}{i}": 0 for i in indices for prefix in "bc"}
    for name, seconds in (
        ("weights", time_fit_with_std_errs(problem, weights="w")),
        ("clusters", time_fit_with_std_errs(problem, groups="id")),
        ("scale", time_fit_with_std_errs(problem, scale="~ X0")),
        ("30% floored", time_fit_with_std_errs(censored)),
        ("nonlinear", time_fit_with_std_errs(nonlinear, start=start)),
    ):
        yield [f"n = 100,000, {name}", format_seconds(seconds), seconds / default_seconds]


def fit_empirical(problem: Problem) -> rf.ROCResults:
    results = problem.create_model().fit(curve="empirical")
    results.cov_params()
    return results


def generate_scaling_rows() -> Iterator[list[object]]:
    """Time a fit with 10 slopes and one AUC, for 10⁴ to 10⁷ rows."""
    previous_fit_seconds = None
    previous_auc_seconds = None
    for n_rows in 10**4, 10**5, 10**6, 10**7:
        problem = draw_problem(n_rows, n_slopes=10)
        fit_model = partial(fit_empirical, problem)
        results = fit_model()
        fit_seconds = time_function(fit_model)
        auc_seconds = time_function(partial(results.auc, problem.data[:1]))
        yield [
            f"{n_rows:,}",
            format_seconds(fit_seconds),
            fit_seconds / previous_fit_seconds if previous_fit_seconds else "",
            measure_peak_memory(fit_model) / results.model.exog.nbytes,
            format_seconds(auc_seconds),
            auc_seconds / previous_auc_seconds if previous_auc_seconds else "",
        ]
        previous_fit_seconds = fit_seconds
        previous_auc_seconds = auc_seconds


def generate_baseline_rows() -> Iterator[list[str]]:
    """Time the tasks that another package also performs, from the raw data to the result."""
    for shape_name, shape in SHAPES.items():
        problem = draw_problem(**shape)
        yield from generate_statsmodels_rows(shape_name, problem)
        if shape_name != "wide":
            yield from generate_pooled_rows(shape_name, problem.data)


def generate_statsmodels_rows(shape_name: str, problem: Problem) -> Iterator[list[str]]:
    data = problem.data
    model = problem.create_model()
    endog = model.endog
    exog = model.exog
    status = data["D"].to_numpy()

    def measure_row(
        task: str, model_class: type, baseline_name: str, run_baseline: Callable, **options: object
    ) -> list[str]:
        formula_seconds = time_function(
            lambda: model_class.from_formula(problem.formula, data, **options).fit().bse
        )
        array_seconds = time_function(lambda: model_class(endog, exog, status, **options).fit().bse)
        cells = Timing(formula_seconds, time_function(run_baseline)).format_cells(baseline_name)
        return [f"{shape_name}: {task}", *cells, format_seconds(array_seconds)]

    yield measure_row(
        "median fit",
        rf.CQR,
        baseline_name="smf.quantreg",
        run_baseline=lambda: smf.quantreg(problem.full_formula, data).fit().bse,
        quantiles=1,
    )
    yield measure_row(
        "least squares",
        rf.LocationScale,
        baseline_name="smf.ols, HC1",
        run_baseline=lambda: smf.ols(problem.full_formula, data).fit(cov_type="HC1").bse,
    )


@dataclass(frozen=True)
class PooledTask:
    """A task without covariates; `run` receives a function that fits a marker by name."""

    name: str
    baseline_name: str
    run: Callable[[Callable[[str], rf.ROCResults]], object]


PARTIAL_AUC_TASK = PooledTask(
    "partial AUC with interval",
    "pROC auc, no interval",
    lambda fit_marker: fit_marker("T").auc(fpr_range=(0, 0.2)),
)
YOUDEN_TASK = PooledTask(
    "Youden cut-off with interval",
    "pROC coords, no interval",
    lambda fit_marker: fit_marker("T").threshold(criterion="youden"),
)
# The keys are the task names that time_proc.R prints.
POOLED_TASKS = {
    "auc": PooledTask("AUC with interval", "pROC ci.auc", lambda fit_marker: fit_marker("T").auc()),
    "partial": PARTIAL_AUC_TASK,
    "youden": YOUDEN_TASK,
    "compare": PooledTask(
        "paired test",
        "pROC roc.test",
        lambda fit_marker: rf.compare(fit_marker("T"), fit_marker("U")),
    ),
    "roc": PooledTask(
        "curve with intervals", "pROC ci.se", lambda fit_marker: fit_marker("T").roc()
    ),
    "partial_ci": replace(PARTIAL_AUC_TASK, baseline_name="pROC ci.auc"),
    "youden_ci": replace(YOUDEN_TASK, baseline_name="pROC ci.coords"),
}


def generate_pooled_rows(shape_name: str, data: pd.DataFrame) -> Iterator[list[str]]:
    columns = {name: data[name].to_numpy() for name in ("D", "T", "U")}

    def fit_from_formula(marker: str) -> rf.ROCResults:
        return rf.CQR.from_formula(f"{marker} ~ 1", data).fit()

    def fit_from_arrays(marker: str) -> rf.ROCResults:
        return rf.CQR(columns[marker], None, columns["D"]).fit()

    for key, (proc_seconds,) in run_r_script("time_proc.R", list(columns.values())).items():
        task = POOLED_TASKS[key]
        formula_seconds = time_function(partial(task.run, fit_from_formula))
        array_seconds = time_function(partial(task.run, fit_from_arrays))
        baselines = {task.baseline_name: proc_seconds}
        if key == "auc":
            run_sklearn = partial(roc_auc_score, columns["D"], columns["T"])
            baselines["scikit-learn, no interval"] = time_function(run_sklearn)
        for baseline_name, baseline_seconds in baselines.items():
            cells = Timing(formula_seconds, baseline_seconds).format_cells(baseline_name)
            yield [f"{shape_name}: {task.name}", *cells, format_seconds(array_seconds)]


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument(
        "experiment",
        choices=["fits", "transformation", "options", "scaling", "baselines"],
    )
    cli.add_data_directory_option(parser)
    args = parser.parse_args()
    match args.experiment:
        case "fits":
            rows = generate_fit_rows(args.data_directory)
            print_table(["Fit", *COMPARISON_COLUMNS], rows)
        case "transformation":
            print_table(["Job", *COMPARISON_COLUMNS], generate_transformation_rows())
        case "options":
            print_table(["Fit", "Time", "Times the plain fit"], generate_option_rows())
        case "scaling":
            header = ["Rows", "Fit", "Growth", "Peak memory over the design", "One AUC", "Growth"]
            print_table(header, generate_scaling_rows())
        case "baselines":
            print_table(["Job", *COMPARISON_COLUMNS, "By arrays"], generate_baseline_rows())


if __name__ == "__main__":
    main()
