"""The metrics, the calibration and the net benefit of predicted probabilities, as tables."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.predictions.events import (
    CALIBRATION_ERRORS,
    METRIC_NAMES,
    build_event_frame,
    list_event_levels,
    read_thresholds,
)
from rocformula._api.predictions.fit import EventMetrics, PredictionFit
from rocformula._core.inference.intervals import Estimate, compute_critical_value
from rocformula._core.measures.risks.calibration import bin_risks
from rocformula._core.measures.risks.metrics import RECALIBRATIONS, compute_metric_interval
from rocformula._core.measures.risks.net_benefit import compute_treat_all_benefit
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.validation import validate_count, validate_rates
from rocformula._output.notes import Notes
from rocformula._output.tables import build_result_frame, check_result_size

_MIN_DEFAULT_BINS = 3
_MAX_DEFAULT_BINS = 10
_MAX_BINS = 100
_SUBJECTS_PER_BIN = 25
_N_CURVE_POINTS = 51
_UNDEFINED_REASONS = frozendict(
    {
        "calibration_in_the_large": "the risks between 0 and 1 have one outcome, or are extreme",
        "calibration_slope": "the risks between 0 and 1 are constant, or separate the outcomes",
        "observed_to_expected": "every risk is 0",
    }
)


def _estimate_metric(metrics: EventMetrics, name: str, z: Floats) -> tuple[list[float], str]:
    """Return the cells of one row, and its note."""
    if name in CALIBRATION_ERRORS:
        return [metrics.calibration_errors[CALIBRATION_ERRORS.index(name)], *[np.nan] * 3], ""
    interval = compute_metric_interval(name, metrics.components[name], z)
    notes = []
    if np.isnan(interval.estimate).item():
        notes.append(f"undefined: {_UNDEFINED_REASONS[name]}")
    if name in RECALIBRATIONS and metrics.n_extreme_risks:
        row_count = messages.format_row_count(metrics.n_extreme_risks)
        notes.append(f"excludes {row_count} with a risk of 0 or 1")
    return [array.item() for array in vars(interval).values()], "; ".join(notes)


def tabulate_metrics(fit: PredictionFit, alpha: float) -> pd.DataFrame:
    """Tabulate the AUC or the HUM, then each event's metrics."""
    z = compute_critical_value(alpha)
    ranking = vars(fit.estimate_indices(alpha)[0])
    names = ["hum" if fit.is_multiclass else "auc"]
    categories = [None]
    cells = [list(ranking.values())]
    notes = [""]
    for level, metrics in zip(list_event_levels(fit.data.labels.levels), fit.event_metrics):
        for name in METRIC_NAMES:
            row, note = _estimate_metric(metrics, name, z)
            names.append(name)
            categories.append(level)
            cells.append(row)
            notes.append(note)
    labels = {"category": np.array(categories, dtype=object)} if fit.is_multiclass else {}
    return pd.DataFrame(labels | dict(zip(ranking, np.array(cells).T)) | {"note": notes}, names)


def tabulate_net_benefit(
    fit: PredictionFit, thresholds: ArrayLike | None, alpha: float
) -> pd.DataFrame:
    """Tabulate the net benefit; by default at the thresholds 0.01, 0.02, ..., 0.99."""
    events = fit.get_events("The net benefit")
    values = np.arange(1, 100) / 100 if thresholds is None else read_thresholds(thresholds)
    frame = build_event_frame(events.levels, is_cumulative=True)
    check_result_size(len(frame), len(values))
    estimates = []
    treat_all = []
    for event in events.cumulative_events:
        estimates.append(events.get_net_benefit(event, values).estimate(fit.curve_inference, alpha))
        treat_all.append(compute_treat_all_benefit(events.get_risks(event).event_rate, values))
    columns = {
        "threshold": values,
        **vars(Estimate.stack(estimates)),
        "treat_all": np.array(treat_all),
    }
    return build_result_frame(frame, len(values), columns, fit.flag_dominant_units())


def tabulate_bins(fit: PredictionFit, n_bins: int | None, alpha: float) -> pd.DataFrame:
    """Tabulate the observed proportions in bins of each class's probability."""
    events = fit.get_events("Calibration")
    z = compute_critical_value(alpha)
    n_subjects = len(fit.data.sample)
    if n_bins is None:
        n_bins = min(max(n_subjects // _SUBJECTS_PER_BIN, _MIN_DEFAULT_BINS), _MAX_DEFAULT_BINS)
    n_bins = validate_count(n_bins, "n_bins", 1, min(n_subjects, _MAX_BINS))
    tables = []
    for level, event in zip(list_event_levels(events.levels), events.class_events):
        bins = bin_risks(events.get_risks(event), n_bins, z)
        columns = {"category": level, "n": bins.sizes, "predicted": bins.predicted}
        tables.append(pd.DataFrame(columns | vars(bins.observed)))
    return pd.concat(tables, ignore_index=True)


def tabulate_calibration_curve(
    fit: PredictionFit, predicted: ArrayLike | None, alpha: float
) -> pd.DataFrame:
    """Tabulate the smooth curve; by default evenly over the range of each event's risks."""
    events = fit.get_events("A calibration curve")
    z = compute_critical_value(alpha)
    frame = build_event_frame(events.levels)
    curves = events.calibration_curves
    lowest, highest = np.array([curve.smoother.points[[0, -1]] for curve in curves]).T
    if predicted is None:
        points = np.linspace(lowest, highest, _N_CURVE_POINTS, axis=1)
    else:
        points = np.tile(validate_rates(predicted, "predicted"), (len(curves), 1))
        check_result_size(*points.shape)
    estimates = Estimate.stack([curve.estimate(row, z)[None] for curve, row in zip(curves, points)])
    is_outside = (points < lowest[:, None] - 1e-12) | (points > highest[:, None] + 1e-12)
    columns = {name: np.where(is_outside, np.nan, cells) for name, cells in vars(estimates).items()}
    notes = Notes().add("outside the range of the predictions", is_outside)
    notes |= fit.flag_dominant_units()
    return build_result_frame(frame, points.shape[1], {"predicted": points} | columns, notes)
