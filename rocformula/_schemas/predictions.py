"""The schema of a validation of predicted probabilities."""

from typing import Any

from rocformula._api.predictions.fit import EventMetrics, PredictionFit, PredictionOptions
from rocformula._api.predictions.results import PredictionResults
from rocformula._api.scores.fit import ScoreFit
from rocformula._core.typing import Floats
from rocformula._schemas.design import VARIANCE_COMPONENTS
from rocformula._schemas.scores import ACCURACY
from rocformula._serialization.records import Field, Schema, define_record

_EVENT_METRICS = define_record(
    EventMetrics,
    "calibration_errors",
    "n_extreme_risks",
    components=Schema(
        lambda by_name: {name: VARIANCE_COMPONENTS.dump(item) for name, item in by_name.items()},
        lambda by_name: {name: VARIANCE_COMPONENTS.load(item) for name, item in by_name.items()},
    ),
)


def _load_predictions(
    score_fit: ScoreFit,
    probabilities: Floats,
    prediction_options: PredictionOptions,
    **precomputed: Any,
) -> PredictionResults:
    precomputed |= score_fit.get_persistent_values()
    fit = PredictionFit(
        score_fit.data, score_fit.options, probabilities, prediction_options, **precomputed
    )
    return PredictionResults(fit)


PREDICTIONS = define_record(
    _load_predictions,
    "probabilities",
    prediction_options=define_record(PredictionOptions, "prevalence", "is_model_based", "origin"),
    event_metrics=Schema(
        lambda items: list(map(_EVENT_METRICS.dump, items)),
        lambda states: list(map(_EVENT_METRICS.load, states)),
    ),
    accuracy=Field(
        "score_fit", Schema(ACCURACY.dump, lambda state: ACCURACY.load(state).__saved_state__())
    ),
)
