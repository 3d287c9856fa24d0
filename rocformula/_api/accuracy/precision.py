"""Precision-recall curves and average precision of any fit with two classes."""

from typing import Any, cast

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.evaluation import describe_midpoints, list_atoms
from rocformula._api.accuracy.figures import check_complete, join_labels, label_rows, read_shading
from rocformula._api.accuracy.fit import Grid, MarkerFit
from rocformula._api.accuracy.prevalence import compute_prior_correlations, read_prior_odds
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.intervals import Estimate
from rocformula._core.measures.precision import AveragePrecision
from rocformula._core.measures.rates import PositiveRates
from rocformula._core.measures.ratios import compute_cutoff_measures
from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.validation import validate_choice
from rocformula._output.notes import Note, Notes
from rocformula._output.plotting.predictions import PrecisionSeries, plot_precision_recall
from rocformula._output.plotting.style import LineProperties
from rocformula._output.tables import build_result_frame, check_result_size, concat_result_frames

_N_CORRELATION_POINTS = 15


def read_pointwise_label(interval: str | None, alpha: float) -> str | None:
    """Read ``interval=`` for a curve that has no simultaneous band, as its legend label."""
    if interval is not None:
        validate_choice(interval, "interval", ["pointwise"])
    shading = read_shading(interval, alpha)
    return shading.label if shading else None


class PrecisionEstimand:
    """A fit at some covariate values, with the odds of disease there."""

    def __init__(self, fit: MarkerFit, at: Any, prevalence: Any, alpha: float) -> None:
        fit.check_binary()
        fit.data.check_two_per_class("A standard error")
        self.fit = fit
        self.inference = fit.cutoff_inference
        self.grid: Grid = fit.read_grid(at)
        self.alpha = alpha
        if prevalence is None:
            names = [name for name in fit.get_covariate_frame() if name in self.grid.frame]
            prevalence = "~ " + (" + ".join(map(messages.quote_column_name, names)) or "1")
        self.prior_odds: Estimate
        self.prevalence_note: Note | None
        self.prior_odds, self.prevalence_note = read_prior_odds(
            fit, self.grid.frame, prevalence, alpha
        )
        self.prevalence = self.prior_odds.estimate / (1 + self.prior_odds.estimate)
        self.is_fitted = isinstance(prevalence, str)

    @property
    def area(self) -> AveragePrecision:
        """The measure of the average precision."""
        effects = cast(Any, self.prior_odds).get_unit_effects() if self.is_fitted else None
        return AveragePrecision(self.grid.at, self.prior_odds, effects)

    def _interpolate_prior_correlation(self, row: int, atoms: Floats) -> Floats | float:
        """Return the positive likelihood ratio's correlation with the odds, at each cut-off.

        It costs a pass over the subjects, so it is computed at a few cut-offs.
        """
        indices = np.unique(np.linspace(0, len(atoms) - 1, _N_CORRELATION_POINTS).astype(int))
        rates = PositiveRates(self.grid.at[np.full(len(self.grid.at), row)], atoms[None, indices])
        correlations = compute_prior_correlations(self.fit, rates, self.prior_odds)[0]
        if isinstance(correlations, float):
            return correlations
        return np.interp(np.arange(len(atoms)), indices, correlations[row])

    def _collect_notes(self, frame: pd.DataFrame) -> Notes:
        return self.fit.collect_notes(frame, for_cutoffs=True).add(self.prevalence_note)

    def tabulate_area(self) -> pd.DataFrame:
        """Tabulate the average precision of each row."""
        columns = vars(self.area.estimate(self.inference, self.alpha))
        columns = columns | {"prevalence": self.prevalence}
        return build_result_frame(self.grid.frame, 1, columns, self._collect_notes(self.grid.frame))

    def tabulate_curve(self, row: int) -> pd.DataFrame:
        """Tabulate one row's recall and precision at every cut-off at which some are positive."""
        rows = slice(row, row + 1)
        frame = self.grid.frame[rows]
        model = self.inference.model
        atoms = list_atoms(model, self.grid.at[rows])
        check_result_size(len(self.grid.frame), len(atoms))
        rates = PositiveRates(self.grid.at[rows], atoms[None])
        # Replicates of every cut-off would need memory of the order of n_boot times n.
        estimates = rates.estimate(Inference(model), self.alpha)
        correlation = rates.compute_correlation(model)
        prior_correlations = self._interpolate_prior_correlation(row, atoms), 0.0
        measures = compute_cutoff_measures(
            estimates, correlation, self.prior_odds[rows], prior_correlations
        )
        intervals = dict(vars(measures["ppv"]))
        columns = {
            **describe_midpoints(self.fit, atoms, slice(1, None)),
            "recall": measures["sensitivity"].estimate,
            "precision": intervals.pop("estimate"),
            **intervals,
        }
        table = build_result_frame(frame, len(atoms), columns, self._collect_notes(frame))
        return table[table["precision"].notna() | table["recall"].isna()]

    def tabulate_curves(self) -> pd.DataFrame:
        """Tabulate the curve of every row."""
        tables = map(self.tabulate_curve, range(len(self.grid.frame)))
        return concat_result_frames(list(tables))

    def plot_curves(
        self, interval: str | None, label: str | None, ax: Axes | None, properties: LineProperties
    ) -> Axes:
        """Draw each row's curve, with its average precision in the legend."""
        band_label = read_pointwise_label(interval, self.alpha)
        check_complete(self.grid.frame)
        row_labels = label_rows(self.grid.frame)
        areas = self.area.compute_value(self.inference.model)[:, 0]
        area_name = "cross-validated AP" if self.fit.is_cross_validated else "AP"
        series = []
        for row, (row_label, area) in enumerate(zip(row_labels, np.resize(areas, len(row_labels)))):
            name = join_labels(label, row_label)
            text = f"{name} ({area_name} {area:.2f})" if name else f"{area_name} {area:.2f}"
            series.append(PrecisionSeries(text, self.tabulate_curve(row), self.prevalence[row, 0]))
        return plot_precision_recall(series, band_label, ax, properties)
