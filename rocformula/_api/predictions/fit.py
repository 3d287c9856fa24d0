"""Predicted probabilities with their outcomes: a score, and the measures of each event."""

from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, override

import numpy as np
import pandas as pd

from rocformula._api.comparison.differences import ComparisonRequest
from rocformula._api.predictions.comparison import compare_metrics, compare_net_benefit
from rocformula._api.predictions.events import EventSet
from rocformula._api.scores.fit import ScoreFit, ScoreOptions
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.measures.risks.metrics import METRICS
from rocformula._core.typing import Floats, Ints
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._output.notes import Notes

#: Where the probabilities come from: any model, or a panel on held-out or on new rows.
type Origin = Literal["given", "cross-validated", "external"]


class PredictionOptions(NamedTuple):
    """How probabilities are validated.

    Attributes
    ----------
    prevalence : ndarray, shape (M,), or None
        Each class's stated proportion of the population.
    is_model_based : bool
        As in `RiskMetric`.
    """

    prevalence: Floats | None = None
    is_model_based: bool = False
    origin: Origin = "given"


class EventMetrics(NamedTuple):
    """One event's `METRICS`, its ICI and E90, and how many of its risks are exactly 0 or 1."""

    components: dict[str, VarianceComponents]
    calibration_errors: tuple[float, float]
    n_extreme_risks: int


def compute_expected_class(probabilities: Floats) -> Floats:
    """Return the score that ranks the subjects; for two classes, the cases' probability."""
    return probabilities @ np.arange(probabilities.shape[1], dtype=float)


class PredictionFit(ScoreFit):
    """A `ScoreFit` of `compute_expected_class`, and a `ProbabilityFit`.

    ``probabilities`` has a row for each subject of ``data``, and a column for each class.
    """

    PERSISTENT = (*ScoreFit.PERSISTENT, "event_metrics")

    def __init__(
        self,
        data: Dataset[DesignSpec],
        options: ScoreOptions,
        probabilities: Floats,
        prediction_options: PredictionOptions,
        **precomputed: Any,
    ) -> None:
        is_cross_validated = prediction_options.origin == "cross-validated"
        super().__init__(
            data, options, "cross-validated" if is_cross_validated else "", **precomputed
        )
        self.probabilities = probabilities
        self.prediction_options = prediction_options

    @property
    def score_fit(self) -> ScoreFit:
        """This fit, for the schema that saves a `ScoreFit`."""
        return self

    @cached_property
    def _events(self) -> EventSet:
        options = self.prediction_options
        return EventSet(self, self.probabilities, options.prevalence, options.is_model_based)

    def get_events(self, purpose: str) -> EventSet:
        """Return the events whose probabilities were predicted."""
        self.data.check_has_rows(purpose)
        self.data.check_two_per_class("A standard error")
        return self._events

    @cached_property
    def event_metrics(self) -> list[EventMetrics]:
        """The metrics of each of `EventSet.class_events`."""
        events = self._events
        model = self.curve_inference.model
        return [
            EventMetrics(
                {
                    name: events.get_metric(event, name).compute_components(model)
                    for name in METRICS
                },
                curve.compute_errors(),
                int(np.count_nonzero((event.risks == 0) | (event.risks == 1))),
            )
            for event, curve in zip(events.class_events, events.calibration_curves)
        ]

    def compare_predictions(
        self, other: PredictionFit, request: ComparisonRequest, notes: Notes
    ) -> pd.DataFrame:
        """As in `ProbabilityFit`."""
        sides = self.get_events("A comparison"), other.get_events("A comparison")
        compare = compare_metrics if request.thresholds is None else compare_net_benefit
        return compare(sides, request, notes)

    @override
    def select_subjects(self, indices: Ints) -> Self:
        if np.array_equal(indices, np.arange(len(self.data.sample))):
            return self
        data = self.data.subset(indices)
        return type(self)(data, self.options, self.probabilities[indices], self.prediction_options)

    @override
    def drop_rows(self) -> PredictionFit:
        return PredictionFit(
            self.data.drop_rows(),
            self.options,
            self.probabilities[:0].copy(),
            self.prediction_options,
            **self.get_persistent_values(),
        )
