"""Selection, added value, probabilities, cut-offs and study designs for marker panels."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import rocformula as rf
from benchmarks.common import cli
from benchmarks.common.intervals import is_covered
from benchmarks.common.panel_samples import PanelSample, draw_independent_panel
from benchmarks.common.tables import (
    format_class_sizes,
    format_percent,
    format_seconds,
    print_table,
)

TEST_CLASS_SIZE = 3_000  # subjects per class for measuring the true accuracy of a fitted score


def draw_panel(
    rng: np.random.Generator,
    class_sizes: Sequence[int],
    shifts: Sequence[float],
    is_lognormal: bool = False,
) -> PanelSample:
    sample = draw_independent_panel(rng, class_sizes, shifts)
    return PanelSample(sample.class_codes, np.exp(sample.markers)) if is_lognormal else sample


def select_markers(sample: PanelSample, columns: slice | np.ndarray) -> PanelSample:
    return PanelSample(sample.class_codes, sample.markers[:, columns])


def format_mean_and_std_err(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f} ± {stats.sem(values):.3f}"


def simulate_selection_bias(rng: np.random.Generator, n_replicates: int = 100) -> None:
    """Compare apparent and cross-validated accuracy when no marker is informative."""
    n_markers = 100

    def simulate_row(class_size: int, method: str, max_markers: int | str | None) -> list:
        records = []
        for _ in range(n_replicates):
            sample = draw_panel(rng, [class_size] * 3, np.zeros(n_markers))
            results = sample.create_model().fit(method, max_markers=max_markers)
            validation = results.validate(n_repeats=1)
            preselected = select_markers(sample, results.params.to_numpy() != 0)
            n_rows = len(sample.class_codes)
            records.append(
                {
                    "apparent": results.hum,
                    "preselected": preselected.create_model().fit(method).validate(n_repeats=1).hum,
                    "validated": validation.hum,
                    "apparent_correct": np.trace(results.classification_table()) / n_rows,
                    "validated_correct": np.trace(validation.classification_table()) / n_rows,
                }
            )
        table = pd.DataFrame(records)
        return [
            f"{class_size} a category, {n_markers} markers",
            method,
            max_markers,
            f"{table['apparent'].mean():.3f}",
            f"{table['preselected'].mean():.3f}",
            format_mean_and_std_err(table["validated"]),
            format_percent(table["apparent_correct"].mean()),
            format_percent(table["validated_correct"].mean()),
        ]

    header = [
        f"Pure noise, {n_replicates} samples; chance is 0.167",
        "method",
        "max_markers",
        "apparent HUM",
        "selected, then validated",
        "validated HUM",
        "apparent correct, %",
        "validated correct, %",
    ]
    rows = [
        simulate_row(class_size=30, method="regularized", max_markers=3),
        simulate_row(class_size=30, method="regularized", max_markers="auto"),
        simulate_row(class_size=30, method="step-down", max_markers=3),
        simulate_row(class_size=12, method="regularized", max_markers=None),
    ]
    print_table(header, rows)


def simulate_support_recovery(rng: np.random.Generator, n_replicates: int = 100) -> None:
    """Measure how often selection finds the 3 informative markers among 200."""

    def simulate_row(method: str, max_markers: int | str) -> list:
        records = []
        for _ in range(n_replicates):
            shifts = rng.permutation([0.8] * 3 + [0] * 197)
            sample = draw_panel(rng, [100] * 3, shifts)
            start = time.process_time()
            results = sample.create_model().fit(method, max_markers=max_markers)
            seconds = time.process_time() - start
            is_selected = results.params.to_numpy() != 0
            records.append(
                {
                    "is_superset": is_selected[shifts > 0].all(),
                    "is_exact": (is_selected == (shifts > 0)).all(),
                    "n_selected": is_selected.sum(),
                    "seconds": seconds,
                }
            )
        means = pd.DataFrame(records).mean()
        return [
            method,
            max_markers,
            format_percent(means["is_superset"]),
            format_percent(means["is_exact"]),
            f"{means['n_selected']:.1f}",
            format_seconds(means["seconds"]),
        ]

    title = f"3 of 200 markers rise 0.8 SD a grade; 100 a category, {n_replicates} samples"
    columns = ["max_markers", "all three found, %", "and no other, %", "mean size", "CPU time"]
    rows = [
        simulate_row("regularized", max_markers=3),
        simulate_row("regularized", max_markers="auto"),
        simulate_row("step-down", max_markers=3),
        simulate_row("step-up", max_markers=3),
    ]
    print_table([title, *columns], rows)


def simulate_added_value(rng: np.random.Generator, n_replicates: int = 150) -> None:
    """Measure the size and power of the test that compares two panels."""

    def simulate_row(
        name: str,
        class_sizes: Sequence[int],
        baseline_shifts: Sequence[float],
        added_shifts: Sequence[float],
        is_lognormal: bool = False,
        is_nested: bool = True,
    ) -> list:
        n_baseline = len(baseline_shifts)
        candidate_columns = slice(0 if is_nested else n_baseline, None)
        differences = []
        for _ in range(n_replicates):
            sample = draw_panel(rng, class_sizes, [*baseline_shifts, *added_shifts], is_lognormal)
            candidate = select_markers(sample, candidate_columns).create_model().fit()
            baseline = select_markers(sample, slice(n_baseline)).create_model().fit()
            differences.append(candidate.compare(baseline, n_repeats=2).loc["hum"])
        table = pd.DataFrame(differences)
        return [
            name,
            format_class_sizes(class_sizes),
            f"{table['estimate'].mean():+.3f}",
            format_percent((table["pvalue"] < 0.05).mean()),
            format_percent((table["ci_upper"] < 0).mean()),
        ]

    title = f"Markers added; 2 x 5 folds, {n_replicates} samples"
    columns = ["sizes", "mean added HUM", "test rejects at 5%, %", "interval wholly below 0, %"]
    equal_shifts = [0.5, 0.3, 0]
    rows = [
        simulate_row("2 noise to 2 good", [50] * 3, [0.8, 0.5], [0] * 2),
        simulate_row("20 noise to 2 good", [50] * 3, [0.8, 0.5], [0] * 20),
        simulate_row("5 noise to 1 noise", [30] * 3, [0], [0] * 5),
        simulate_row(
            "3 noise to 2 good, lognormal", [120, 30], [1, 0.6], [0] * 3, is_lognormal=True
        ),
        simulate_row("1 good (0.8 SD) to 2 good", [50] * 3, [0.8, 0.5], [0.8]),
        simulate_row(
            "none: two panels, equally good", [40] * 3, equal_shifts, equal_shifts, is_nested=False
        ),
    ]
    print_table([title, *columns], rows)


def simulate_decisions(rng: np.random.Generator, n_replicates: int = 100) -> None:
    """Evaluate predicted probabilities, grey zones and cut-off intervals on a test sample."""

    def simulate_row(
        name: str, class_sizes: Sequence[int], shifts: Sequence[float], is_lognormal: bool = False
    ) -> list:
        test_sizes = np.multiply(class_sizes, 3 * TEST_CLASS_SIZE // sum(class_sizes))
        rates = []
        for _ in range(n_replicates):
            results = draw_panel(rng, class_sizes, shifts, is_lognormal).create_model().fit()
            test = draw_panel(rng, test_sizes, shifts, is_lognormal)
            scores = results.predict(test.markers)
            probabilities = results.predict_proba(test.markers).to_numpy()
            is_last_class = test.class_codes == test.class_codes.max()
            grey_zone = results.grey_zone().iloc[-1]
            true_cutoffs = rf.accuracy(scores, test.class_codes).cutoffs.to_numpy()
            rates.append(
                [
                    probabilities.max(axis=1).mean(),
                    np.mean(probabilities.argmax(axis=1) == test.class_codes),
                    (scores[is_last_class] > grey_zone["rule_out"]).mean(),
                    (scores[~is_last_class] <= grey_zone["rule_in"]).mean(),
                    is_covered(true_cutoffs, results.cutoff_intervals(n_boot=200)).mean(),
                ]
            )
        return [name, format_class_sizes(class_sizes), *map(format_percent, np.mean(rates, axis=0))]

    header = [
        f"On new subjects, {n_replicates} samples",
        "sizes",
        "likeliest class: claimed, %",
        "right, %",
        "rule-out sensitivity (90), %",
        "rule-in specificity (90), %",
        "cut-off's 95% interval covers, %",
    ]
    rows = [
        simulate_row("3 good markers", [60] * 3, [0.8, 0.6, 0.4]),
        simulate_row("3 good, lognormal", [150, 50], [1.2, 0.8, 0.6], is_lognormal=True),
        simulate_row("4 good among 40", [40] * 3, [0.7] * 4 + [0] * 36),
        simulate_row("50 noise markers", [20] * 3, [0] * 50),
    ]
    print_table(header, rows)


def simulate_study_designs(rng: np.random.Generator, n_replicates: int = 200) -> None:
    """Measure the coverage of cross-validated intervals with and without the design options."""
    shifts = np.array([0.8, 0.5, 0.3, 0])

    def draw_clustered(is_crossed: bool) -> tuple[PanelSample, dict]:
        cluster_ids = np.repeat(np.arange(40), rng.integers(2, 9, 40))
        n_rows = len(cluster_ids)
        class_codes = rng.integers(3, size=n_rows) if is_crossed else cluster_ids % 3
        errors = rng.standard_normal((40, 4))[cluster_ids] + rng.standard_normal((n_rows, 4))
        markers = errors / np.sqrt(2) + np.outer(class_codes, shifts)
        return PanelSample(class_codes, markers), {"groups": cluster_ids}

    def draw_oversampled() -> tuple[PanelSample, dict]:
        cohort = draw_panel(rng, [120] * 3, shifts)
        probabilities = np.where(cohort.markers[:, 0] > 0.8, 0.75, 0.25)
        is_sampled = rng.random(len(probabilities)) < probabilities
        sample = PanelSample(cohort.class_codes[is_sampled], cohort.markers[is_sampled])
        return sample, {"weights": 1 / probabilities[is_sampled]}

    def simulate_row(name: str, draw_sample: Callable[[], tuple[PanelSample, dict]]) -> list:
        hums = []
        covered = []
        for _ in range(n_replicates):
            sample, design_options = draw_sample()
            test = draw_panel(rng, [TEST_CLASS_SIZE] * 3, shifts)
            results = sample.create_model(**design_options).fit()
            naive_results = sample.create_model().fit()
            true_hum = results.validate(test.markers, test.class_codes).hum
            intervals = pd.concat(
                fit.validate(n_repeats=1).conf_int().loc[["hum"]]
                for fit in (results, naive_results)
            )
            hums.append([intervals["estimate"].iloc[0], true_hum])
            covered.append(is_covered(true_hum, intervals))
        return [
            name,
            *(f"{hum:.3f}" for hum in np.mean(hums, axis=0)),
            *map(format_percent, np.mean(covered, axis=0)),
        ]

    columns = ["validated HUM", "true HUM", "95% interval covers, %", "design ignored, %"]
    rows = [
        simulate_row("40 clusters, each of one grade", partial(draw_clustered, is_crossed=False)),
        simulate_row("40 clusters across grades", partial(draw_clustered, is_crossed=True)),
        simulate_row("high values oversampled threefold", draw_oversampled),
    ]
    print_table([f"{n_replicates} samples", *columns], rows)


def simulate_covariate_adjustment(rng: np.random.Generator, n_replicates: int = 100) -> None:
    """Compare `adjust=` with no adjustment and with least-squares residuals, under confounding."""
    age_effects = {
        "linear": lambda age, errors: age + errors,
        "lognormal": lambda age, errors: np.exp(0.5 * age + 0.5 * errors),
        "spread grows": lambda age, errors: age + np.exp(0.3 * age) * errors,
    }

    def draw_confounded(name: str, class_size: int, shift: float) -> tuple[PanelSample, np.ndarray]:
        sample = draw_panel(rng, [class_size] * 3, [shift] * 2 + [0] * 3)
        age = (0.7 * sample.class_codes + rng.standard_normal(3 * class_size))[:, None]
        return PanelSample(sample.class_codes, age_effects[name](age, sample.markers)), age

    def simulate_row(name: str, shift: float) -> list:
        hums = []
        for _ in range(n_replicates):
            train, train_age = draw_confounded(name, 60, shift)
            test, test_age = draw_confounded(name, TEST_CLASS_SIZE // 3, shift)
            is_reference = train.class_codes == 0
            slopes = np.polyfit(train_age[is_reference, 0], train.markers[is_reference], 1)[0]
            residuals = PanelSample(train.class_codes, train.markers - train_age * slopes)
            predictions = [
                train.create_model().fit().predict(test.markers),
                residuals.create_model().fit().predict(test.markers - test_age * slopes),
                train.create_model(adjust=train_age).fit().predict(np.c_[test.markers, test_age]),
            ]
            hums.append([rf.accuracy(scores, test.class_codes).hum for scores in predictions])
        oracle = draw_panel(rng, [100 * TEST_CLASS_SIZE] * 3, [np.sqrt(2) * shift])
        oracle_hum = rf.accuracy(oracle.markers, oracle.class_codes).hum
        return [name, shift, *map(format_mean_and_std_err, np.transpose(hums)), f"{oracle_hum:.3f}"]

    title = f"HUM on new subjects; 5 markers follow age, 60 a category, {n_replicates} samples"
    columns = ["shift of 2", "unadjusted", "least-squares residuals", "adjust=", "truth, age known"]
    rows = [simulate_row(name, shift=0) for name in age_effects]
    rows += [simulate_row(name, shift=0.8) for name in ("linear", "lognormal")]
    print_table([title, *columns], rows)


def simulate_partial_auc(rng: np.random.Generator, n_replicates: int = 150) -> None:
    """Compare panels that maximize the AUC and the partial AUC for FPR 0 to 0.1."""

    def draw_sample(class_size: int) -> PanelSample:
        """Draw three markers; the second is shifted by 3.5 SD in a third of the cases only."""
        sample = draw_panel(rng, [class_size] * 2, [1.0, 0, 0])
        sample.markers[:, 1] += 3.5 * sample.class_codes * (rng.random(2 * class_size) < 1 / 3)
        sample.markers[:, 0] *= 1.5 - 0.5 * sample.class_codes
        return sample

    def compute_partial_auc(results: rf.CombinationResults, test: PanelSample) -> float:
        scores = results.predict(test.markers).to_numpy()
        controls = np.sort(scores[test.class_codes == 0])
        fpr = 1 - np.searchsorted(controls, scores[test.class_codes == 1]) / len(controls)
        return np.maximum(0.1 - fpr, 0).mean()

    def simulate_row(method: str) -> list:
        partial_aucs = []
        covered = []
        for _ in range(n_replicates):
            model = draw_sample(100).create_model()
            test = draw_sample(3 * TEST_CLASS_SIZE)
            baseline_value = compute_partial_auc(model.fit(method), test)
            results = model.fit(method, fpr_range=(0, 0.1))
            true_value = compute_partial_auc(results, test)
            interval = results.validate(n_repeats=1).conf_int().loc[["pauc"]]
            partial_aucs.append([baseline_value, true_value, interval["estimate"].item()])
            covered.append(is_covered(true_value, interval))
        cells = (f"{value:.4f}" for value in np.mean(partial_aucs, axis=0))
        return [method, *cells, format_percent(np.mean(covered))]

    title = f"True area for FPR 0 to 0.1; 100 a category, {n_replicates} samples"
    columns = ["fitted to the AUC", "fitted to the area", "validated", "95% interval covers, %"]
    print_table([title, *columns], map(simulate_row, ["regularized", "normal", "step-down"]))


# The index of an experiment is part of its seed, so append new experiments at the end.
EXPERIMENTS = {
    "selection-bias": simulate_selection_bias,
    "support-recovery": simulate_support_recovery,
    "added-value": simulate_added_value,
    "decisions": simulate_decisions,
    "study-designs": simulate_study_designs,
    "covariate-adjustment": simulate_covariate_adjustment,
    "partial-auc": simulate_partial_auc,
}


def main() -> None:
    parser = cli.create_parser(__doc__)
    parser.add_argument("experiments", nargs="*", choices=EXPERIMENTS, help="default: all")
    parser.add_argument(
        "--replicates",
        type=cli.parse_positive_int,
        dest="n_replicates",
        metavar="N",
        help="number of simulated samples per scenario (default: 100 to 200, by experiment)",
    )
    args = parser.parse_args()
    options = {"n_replicates": args.n_replicates} if args.n_replicates else {}
    for name in args.experiments or EXPERIMENTS:
        rng = np.random.default_rng([16, list(EXPERIMENTS).index(name)])
        EXPERIMENTS[name](rng, **options)
        print()


if __name__ == "__main__":
    main()
