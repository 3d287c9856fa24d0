"""Estimates, variances and class sizes from a pilot study, for power calculations."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curves import tabulate_areas, tabulate_roc
from rocformula._api.comparison.differences import ComparisonRequest, compare_results
from rocformula._api.comparison.pairing import find_shared_rows
from rocformula._api.scores.fit import ScoreFit
from rocformula._api.studies.curves import ResultCurves, read_result_curves
from rocformula._core.inference.hypothesis_tests import ZERO_TOLERANCE
from rocformula._core.planning.measures import PlannedHUM, PlannedMeasure, PlannedSensitivity
from rocformula._core.planning.studies import (
    DifferenceStudy,
    IntervalStudy,
    MannWhitneyStudy,
    Study,
    TrendStudy,
    compute_null_variance,
    compute_pair_weights,
)
from rocformula._core.typing import Floats

_MAX_CORRELATION = 0.999


class Pilot(NamedTuple):
    """A pilot result. Its ``measure`` reproduces its variance at its ``estimate`` and ``sizes``."""

    curves: ResultCurves
    measure: Any
    estimate: float
    sizes: Floats


def read_pilots(pilot: Any, at: Any, specificity: float | None) -> list[Pilot]:
    """Read ``pilot=``, which is one result or a pair."""
    is_pair = isinstance(pilot, list | tuple)
    if is_pair and len(pilot) != 2:
        raise ValueError(f"pilot= takes one result or a pair, not {len(pilot)} in a list.")
    results = list(zip(("pilot[0]", "pilot[1]"), pilot)) if is_pair else [("pilot=", pilot)]
    if any(hasattr(result, "validate") or hasattr(result, "folds") for _, result in results):
        raise TypeError(
            "A study of a marker combination measures a score that is already fixed. As its pilot, "
            "pass validate(new_data), or accuracy() of the out-of-fold validate().scores."
        )
    all_curves = read_result_curves(results, at)
    if len({len(curves.fit.classes) for curves in all_curves}) > 1:
        raise ValueError("A pair of pilots must have the same categories.")
    if specificity is None:
        return list(map(_read_area_pilot, all_curves))
    return [_read_sensitivity_pilot(curves, 1 - specificity) for curves in all_curves]


def _read_area_pilot(curves: ResultCurves) -> Pilot:
    measure: PlannedMeasure = PlannedHUM(
        len(curves.fit.classes), cluster_sizes=_compute_mean_cluster_sizes(curves)
    )
    estimate, std_err = _read_estimate(tabulate_areas(curves.get_estimand(), 0.05))
    if len(sizes := _get_class_sizes(curves)) == 2:
        fpr, tpr = _get_vertices(curves)
        measure = measure.match_curve(fpr, tpr, sizes)
    return _create_pilot(curves, measure, estimate, std_err)


def _read_sensitivity_pilot(curves: ResultCurves, target_fpr: float) -> Pilot:
    if len(sizes := _get_class_sizes(curves)) > 2:
        raise ValueError(f"specificity= needs a pilot with two groups, not {len(sizes)}.")
    if sizes[0] * min(target_fpr, 1 - target_fpr) < 1 - 1e-9:
        raise ValueError(
            f"The pilot's {sizes[0]:,.0f} controls are too few for "
            f"specificity={1 - target_fpr:.4g}. State sensitivity= without a pilot."
        )
    fpr, tpr = _get_vertices(curves)
    measure = PlannedSensitivity(target_fpr).match_curve(fpr, tpr, sizes)
    estimate, std_err = _read_estimate(tabulate_roc(curves.get_estimand(), target_fpr, 0.05))
    return _create_pilot(curves, measure, estimate, std_err)


def _create_pilot(
    curves: ResultCurves, measure: PlannedMeasure, estimate: float, std_err: float
) -> Pilot:
    """Return the pilot, with the variance of ``measure`` scaled to match ``std_err``."""
    sizes = _get_class_sizes(curves)
    factor = std_err**2 / measure.compute_reported_variance(estimate, sizes)
    return Pilot(curves, measure.inflate_variance(factor), estimate, sizes)


def _get_class_sizes(curves: ResultCurves) -> Floats:
    return np.array(curves.fit.data.class_counts, dtype=float)[list(curves.fit.classes)]


def _compute_mean_cluster_sizes(curves: ResultCurves) -> Floats | None:
    """Return the rows per cluster, overall and then in each class."""
    data = curves.fit.data
    if data.cluster_counts is None:
        return None
    row_counts = np.array([sum(data.class_counts), *data.class_counts])
    return (row_counts / data.cluster_counts)[[0, *np.add(curves.fit.classes, 1)]]


def _get_vertices(curves: ResultCurves) -> tuple[Floats, Floats]:
    vertices = curves.list_vertices()[0]
    return vertices["fpr"].to_numpy(), vertices["estimate"].to_numpy()


def _read_estimate(table: pd.DataFrame) -> tuple[float, float]:
    """Return the estimate and the standard error in a table that must have one row."""
    if len(table) != 1:
        raise ValueError(f"at= has {len(table)} rows, and a study is planned for one.")
    estimate, std_err = table[["estimate", "std_err"]].iloc[0].tolist()
    if np.isnan(std_err):
        raise ValueError(f"The pilot has no standard error there: {table['note'].item()}.")
    if std_err <= ZERO_TOLERANCE or estimate * (1 - estimate) <= ZERO_TOLERANCE:
        raise ValueError(
            "The pilot shows no variation in this, as when it separates the groups completely, "
            "so it has no variance to plan with. State the values without a pilot."
        )
    return estimate, std_err


def create_interval_study(pilot: Pilot, value: float) -> Study:
    """Return a study that tests whether the confidence interval excludes ``value``."""
    measure = pilot.measure
    if isinstance(measure, PlannedSensitivity):
        fpr, tpr = _get_vertices(pilot.curves)
        measure = measure.match_curve(fpr, tpr, pilot.sizes, value)
    return IntervalStudy(measure, value)


def create_chance_study(pilot: Pilot) -> Study:
    """Return a study with the test against chance that the pilot's type of result reports."""
    curves, measure, estimate, sizes = pilot
    fit = curves.fit
    if not isinstance(fit, ScoreFit) or isinstance(measure, PlannedSensitivity):
        return create_interval_study(pilot, measure.chance)
    if fit.options.ties == "strict":
        raise ValueError(
            "The test against chance gives ties fair credit. Measure the pilot without "
            "ties='strict', or give value=."
        )
    pair_indices = np.triu_indices(len(sizes), 1)[::-1]
    weights = compute_pair_weights(sizes)
    aucs = np.full((len(sizes),) * 2, 0.5)
    aucs[pair_indices] = fit.pair_components.values
    study = MannWhitneyStudy(measure, measure.chance)
    if len(sizes) > 2:
        study = TrendStudy(
            replace(measure, inflation=1.0), measure.chance, pilot_estimates=(estimate, aucs)
        )
        pair_variances = [
            fit.pair_components.std_err**2,
            study.compute_pair_variances(estimate, sizes)[pair_indices],
        ]
        observed_variance, normal_variance = np.array(pair_variances) @ weights[pair_indices] ** 2
        factor = observed_variance / normal_variance
        study = replace(study, measure=study.measure.inflate_variance(factor))
    assert fit.trend_test is not None
    trend = np.sum(weights * aucs) - 0.5
    statistic = fit.trend_test.statistic[0]
    if np.sign(trend) * statistic < 1:  # near chance, the pilot's variance is the null variance
        return replace(study, null_inflation=float(np.mean(study.measure.inflation)))
    return replace(study, null_inflation=(trend / statistic) ** 2 / compute_null_variance(sizes))


def create_difference_study(
    first: Pilot, second: Pilot, paired: bool, at: Any
) -> tuple[DifferenceStudy, Floats]:
    """Return a study that has the standard error of the pilots' comparison, and its class sizes."""
    study = DifferenceStudy(first.measure, second.measure, second.estimate, None)
    if not paired:
        return study, first.sizes + second.sizes
    data = first.curves.fit.data.subjects
    shared_rows = find_shared_rows(data, second.curves.fit.data.subjects)[0]
    class_codes = data.sample.class_codes[shared_rows]
    sizes = np.bincount(class_codes[class_codes >= 0]).astype(float)[list(first.curves.fit.classes)]
    request = ComparisonRequest(alpha=0.05, index="hum")
    comparison = compare_results(first.curves.fit, second.curves.fit, at, request)
    if (std_err := comparison["std_err"].item()) <= ZERO_TOLERANCE:
        raise ValueError("The two pilots rank all subjects alike, so no study can tell them apart.")
    variances = [
        pilot.measure.compute_reported_variance(pilot.estimate, sizes) for pilot in (first, second)
    ]
    correlation = (sum(variances) - std_err**2) / 2 / np.sqrt(np.prod(variances))
    correlation = float(np.clip(correlation, -_MAX_CORRELATION, _MAX_CORRELATION))
    study = replace(study, correlation=correlation)
    factor = (std_err / study.compute_std_err(first.estimate, sizes)) ** 2
    study = replace(
        study,
        first=study.first.inflate_variance(factor),
        second=study.second.inflate_variance(factor),
    )
    return study, sizes
