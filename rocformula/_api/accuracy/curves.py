"""Points of curves, and areas under them, as tidy tables."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.accuracy.fit import CurveEstimand
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.inference.comparison import Comparable, Estimand
from rocformula._core.inference.engine import Inference, Measure
from rocformula._core.measures.class_pair import FULL_RANGE
from rocformula._core.typing import Floats
from rocformula._data.validation import validate_flag, validate_range, validate_rates
from rocformula._output.notes import Notes
from rocformula._output.tables import build_result_frame, check_result_size


class AreaRange(NamedTuple):
    """The part of a curve whose area is meant: between two values of "fpr" or of "tpr"."""

    rate: str = "fpr"
    bounds: tuple[float, float] | None = None

    @classmethod
    def from_keywords(cls, fpr_range: Any, tpr_range: Any) -> Self:
        """Validate ``fpr_range=`` and ``tpr_range=``."""
        if tpr_range is None:
            return cls("fpr", None if fpr_range is None else validate_range(fpr_range, "fpr_range"))
        if fpr_range is not None:
            raise ValueError("Give fpr_range= or tpr_range=, not both.")
        return cls("tpr", validate_range(tpr_range, "tpr_range"))

    @property
    def is_mirrored(self) -> bool:
        """Whether the area is taken with the controls and the cases swapped."""
        return self.rate == "tpr"

    @property
    def error_rates(self) -> tuple[float, float]:
        """The range of false positive rates, after any swap of the controls and the cases."""
        low, high = self.bounds or FULL_RANGE
        return (1 - high, 1 - low) if self.is_mirrored else (low, high)

    def get_columns(self) -> dict[str, float]:
        """Return the columns that show a partial range."""
        if self.bounds is None:
            return {}
        return {f"{self.rate}_low": self.bounds[0], f"{self.rate}_high": self.bounds[1]}


FULL_AREA = AreaRange()


def select_area(estimand: CurveEstimand, area_range: AreaRange = FULL_AREA) -> Estimand:
    """Return the measure of an area, with the inference in its orientation."""
    if area_range.error_rates == FULL_RANGE:
        return Estimand(estimand.inference, estimand.full_area)
    estimand.fit.data.check_has_rows("A partial area")
    inference = estimand.inference.mirror if area_range.is_mirrored else estimand.inference
    return Estimand(inference, estimand.area_type(estimand.grid.at, area_range.error_rates))


def select_points(estimand: CurveEstimand, fpr: Floats, strict: bool | None = None) -> Comparable:
    """Return the measure of the sensitivities at these false positive rates.

    A measure gives the lower end of a vertical segment. Unless ``strict``, the rates are therefore
    raised by rounding noise, as those of a cut-off are.
    """
    estimand.fit.data.check_has_rows("A ROC curve")
    if not (estimand.fit.has_strict_curves if strict is None else validate_flag(strict, "strict")):
        fpr = np.where(fpr > 0, np.minimum(fpr + 2 * PROPORTION_NOISE, 1), 0)
    return estimand.point_type(estimand.grid.at, fpr)


def compute_areas(estimand: CurveEstimand) -> Floats:
    """Return the full area for each row of the grid, without an interval."""
    areas = estimand.full_area.compute_value(estimand.inference.model)[:, 0]
    return np.broadcast_to(areas, len(estimand.grid.frame))


def collect_notes(estimand: CurveEstimand, tail: Floats | None = None, position: int = 0) -> Notes:
    """Return the notes on each row, and on each ``tail`` probability of one class."""
    notes = estimand.fit.collect_notes(estimand.grid.frame, tail, position) | estimand.notes
    return notes.add("latent", estimand.is_latent)


def _collect_point_notes(estimand: CurveEstimand, tail: Floats, position: int) -> Notes:
    """No sample supports the very first point of a step curve."""
    if not estimand.inference.model.get_conditional(0, estimand.grid.at[:1]).is_continuous:
        return collect_notes(estimand, np.maximum(tail, 1e-12), position)
    notes = collect_notes(estimand, tail, position)
    return notes.add("a smooth curve starts at exactly 0", tail == 0)


def estimate_columns(
    estimand: CurveEstimand,
    inference: Inference,
    measure: Measure,
    alpha: float,
    simultaneous: bool = False,
) -> dict[str, Any]:
    """Return the columns of any measure's estimates, with those of a ``simultaneous`` band."""
    estimand.fit.data.check_two_per_class("A standard error")
    if not validate_flag(simultaneous, "simultaneous"):
        return dict(vars(measure.estimate(inference, alpha)))
    pointwise, band = measure.estimate_band(inference, alpha)
    return vars(pointwise) | {
        "band_lower": np.minimum(band.ci_lower, pointwise.ci_lower),
        "band_upper": np.maximum(band.ci_upper, pointwise.ci_upper),
    }


def tabulate_roc(
    estimand: CurveEstimand,
    fpr: ArrayLike | None,
    alpha: float,
    simultaneous: bool = False,
    strict: bool | None = None,
) -> pd.DataFrame:
    """Tabulate the sensitivities; by default at the rates 0, 0.01, ..., 1."""
    frame = estimand.grid.frame
    rates = np.arange(101) / 100 if fpr is None else validate_rates(fpr, "fpr")
    check_result_size(len(frame), len(rates))
    measure = select_points(estimand, rates, strict)
    columns = estimate_columns(estimand, estimand.inference, measure, alpha, simultaneous)
    notes = _collect_point_notes(estimand, rates, 0)
    return build_result_frame(frame, len(rates), {"fpr": rates} | columns, notes)


def tabulate_specificity(
    estimand: CurveEstimand, sensitivity: ArrayLike, alpha: float, strict: bool | None = None
) -> pd.DataFrame:
    """Tabulate the specificities."""
    frame = estimand.grid.frame
    rates = validate_rates(sensitivity, "sensitivity")
    check_result_size(len(frame), len(rates))
    measure = select_points(estimand, 1 - rates, strict)
    columns = estimate_columns(estimand, estimand.inference.mirror, measure, alpha)
    notes = _collect_point_notes(estimand, 1 - rates, 1)
    return build_result_frame(frame, len(rates), {"sensitivity": rates} | columns, notes)


def tabulate_areas(
    estimand: CurveEstimand,
    alpha: float,
    area_range: AreaRange = FULL_AREA,
    simultaneous: bool = False,
) -> pd.DataFrame:
    """Tabulate the areas; partial ones also as McClish standardized them."""
    inference, measure = select_area(estimand, area_range)
    columns = estimate_columns(estimand, inference, measure, alpha, simultaneous)
    low, high = area_range.error_rates
    if (low, high) != FULL_RANGE:
        chance = (high**2 - low**2) / 2
        for suffix, source in {"": "estimate", "_lower": "ci_lower", "_upper": "ci_upper"}.items():
            gain = (columns[source] - chance) / (high - low - chance)
            columns[f"standardized{suffix}"] = (1 + gain) / 2
    notes = collect_notes(estimand, np.array([high]), position=int(area_range.is_mirrored))
    return build_result_frame(estimand.grid.frame, 1, area_range.get_columns() | columns, notes)


def tabulate_vertices(estimand: CurveEstimand) -> list[pd.DataFrame]:
    """Tabulate the corners of each row's curve, as ``fpr`` and ``estimate``."""
    estimand.fit.data.check_has_rows("A ROC curve")
    (frame, at) = estimand.grid
    model = estimand.inference.model
    compute_vertices = estimand.point_type.compute_vertices
    if estimand.point_type.is_averaged:
        paths = [compute_vertices(model, at)] * len(frame)
    else:
        paths = [compute_vertices(model, at[row : row + 1]) for row in range(len(frame))]
    return [pd.DataFrame({"fpr": fpr, "estimate": sensitivity}) for fpr, sensitivity in paths]
