"""The events that predicted class probabilities define, and the labels of their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.scores.fit import ScoreFit
from rocformula._core.design.sample import DesignRows
from rocformula._core.measures.risks.calibration import CalibrationCurve
from rocformula._core.measures.risks.metrics import RiskMetric
from rocformula._core.measures.risks.net_benefit import NetBenefit
from rocformula._core.measures.risks.sample import Event, RiskSample
from rocformula._core.typing import Floats
from rocformula._data.validation import validate_rates

#: The rows of ``get_metrics`` for each event, in order.
METRIC_NAMES = (
    "brier",
    "scaled_brier",
    "calibration_in_the_large",
    "calibration_slope",
    "ici",
    "e90",
    "observed_to_expected",
)
#: Those that have no standard error, in the order of `CalibrationCurve.compute_errors`.
CALIBRATION_ERRORS = ("ici", "e90")


def read_thresholds(thresholds: ArrayLike) -> Floats:
    """Validate the threshold probabilities of a decision curve."""
    values = validate_rates(thresholds, "thresholds")
    if values.max() == 1:
        raise ValueError(
            "thresholds= must be below 1, at which a false positive has an infinite weight. "
            "Use 0.99 at most."
        )
    return values


def list_event_levels(levels: Sequence[Any]) -> list[Any]:
    """Return the classes that have metrics: the cases of two classes, or else all."""
    return list(levels if len(levels) > 2 else levels[1:])


def build_event_frame(levels: Sequence[Any], is_cumulative: bool = False) -> pd.DataFrame:
    """Return a row for each event, with a column that labels it if there are several."""
    if len(levels) == 2:
        return pd.DataFrame(index=range(1))
    return pd.DataFrame({"at_least": levels[1:]} if is_cumulative else {"category": levels})


@dataclass(frozen=True, eq=False)
class EventSet:
    """The probabilities (subjects, M) behind the score of a ``fit``."""

    fit: ScoreFit
    probabilities: Floats
    prevalence: Floats | None
    is_model_based: bool

    @property
    def levels(self) -> Sequence[Any]:
        """The label of each class."""
        return self.fit.data.labels.levels

    def _create_event(self, start: int, stop: int) -> Event:
        risks = self.probabilities[:, start:stop].sum(axis=1).clip(max=1)
        return Event(risks, range(start, stop), self.prevalence)

    @cached_property
    def class_events(self) -> list[Event]:
        """Each of `list_event_levels` against all the other classes."""
        return [self._create_event(code, code + 1) for code in list_event_levels(self.fit.classes)]

    @cached_property
    def cumulative_events(self) -> list[Event]:
        """Each class and the later ones against the earlier ones, as a decision divides them."""
        return [self._create_event(code, len(self.levels)) for code in self.fit.classes[1:]]

    @cached_property
    def calibration_curves(self) -> list[CalibrationCurve]:
        """The curve of each of `class_events`."""
        return [CalibrationCurve(self.get_risks(event)) for event in self.class_events]

    def get_risks(self, event: Event) -> RiskSample:
        """Return an event in the rows of the fit."""
        return RiskSample(self.fit.sample, event)

    def get_metric(self, event: Event, name: str) -> RiskMetric:
        """Return the measure of one of `METRICS`."""
        at = DesignRows.create_empty(len(self.levels))
        return RiskMetric(at, event, name, self.is_model_based)

    def get_net_benefit(self, event: Event, thresholds: Floats) -> NetBenefit:
        """Return the measure of the net benefit at these thresholds."""
        return NetBenefit(DesignRows.create_empty(len(self.levels)), event, thresholds)

    def check_comparable(self, other: EventSet) -> None:
        """Raise unless both predict the same events in the same population."""
        if set(self.levels) == set(other.levels) and self.levels != other.levels:
            raise ValueError(
                f"The results order their categories differently: {list(self.levels)} and "
                f"{list(other.levels)}. Give both the same positive= or order=."
            )
        first, second = (
            None if side.prevalence is None else np.round(side.prevalence, 9).tolist()
            for side in (self, other)
        )
        if first != second:
            raise ValueError(
                f"The results state different class proportions, {first} and {second}. Give both "
                "the same prevalence=."
            )
