"""Calibration plots and decision curves."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.figures import join_labels
from rocformula._api.accuracy.precision import read_pointwise_label
from rocformula._api.predictions.events import list_event_levels
from rocformula._api.predictions.fit import PredictionFit
from rocformula._api.predictions.tables import (
    tabulate_bins,
    tabulate_calibration_curve,
    tabulate_net_benefit,
)
from rocformula._core.typing import Floats
from rocformula._output.plotting import predictions as plots
from rocformula._output.plotting.style import LineProperties

_N_DEFAULT_THRESHOLDS = 100
_MAX_DEFAULT_THRESHOLD = 0.99
_THRESHOLD_QUANTILE = 0.99


def _split_rows(table: pd.DataFrame, n_parts: int) -> list[pd.DataFrame]:
    return [table.iloc[rows] for rows in np.split(np.arange(len(table)), n_parts)]


def plot_calibration(
    fit: PredictionFit,
    n_bins: int | None,
    interval: str | None,
    label: str | None,
    alpha: float,
    ax: Axes | None,
    properties: LineProperties,
) -> Axes:
    """Draw each class's smooth curve and its bins; of two classes, those of the cases."""
    band_label = read_pointwise_label(interval, alpha)
    bins = tabulate_bins(fit, n_bins, alpha)
    name, levels = fit.data.labels
    event_levels = list_event_levels(levels)
    curves = _split_rows(tabulate_calibration_curve(fit, None, alpha), len(event_levels))
    series = [
        plots.CalibrationSeries(
            join_labels(label, f"{name} = {level}" if fit.is_multiclass else None)
            or "Smooth curve",
            curve,
            bins[bins["category"] == level],
        )
        for level, curve in zip(event_levels, curves)
    ]
    is_out_of_fold = fit.prediction_options.origin == "cross-validated"
    xlabel = "Out-of-fold probability" if is_out_of_fold else "Predicted probability"
    risks = None if fit.is_multiclass else fit.probabilities[:, 1]
    return plots.plot_calibration(series, risks, band_label, xlabel, ax, properties)


def _select_thresholds(fit: PredictionFit, ax: Axes | None) -> Floats:
    """Span the thresholds at which the model treats a subject, so that a rare event is legible."""
    risks = fit.get_events("A decision curve").cumulative_events[0].risks
    drawn = ax.get_xlim()[1] if ax is not None and ax.lines else 0
    upper = max(1.2 * np.quantile(risks, _THRESHOLD_QUANTILE), drawn, 1e-3)
    return np.linspace(0, min(upper, _MAX_DEFAULT_THRESHOLD), _N_DEFAULT_THRESHOLDS)


def plot_decision_curve(
    fit: PredictionFit,
    thresholds: ArrayLike | None,
    interval: str | None,
    label: str | None,
    alpha: float,
    ax: Axes | None,
    properties: LineProperties,
) -> Axes:
    """Draw the net benefit of the probabilities, of treating all and of treating none."""
    band_label = read_pointwise_label(interval, alpha)
    values = _select_thresholds(fit, ax) if thresholds is None else thresholds
    name, levels = fit.data.labels
    tables = _split_rows(tabulate_net_benefit(fit, values, alpha), len(levels) - 1)
    labels = [label or fit.score_name]
    if fit.is_multiclass:
        relation = "\N{GREATER-THAN OR EQUAL TO}"
        labels = [join_labels(label, f"{name} {relation} {level}") for level in levels[1:]]
    curves = {name: table.sort_values("threshold") for name, table in zip(labels, tables)}
    return plots.plot_decision_curves(curves, band_label, ax, properties)
