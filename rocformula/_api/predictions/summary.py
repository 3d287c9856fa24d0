"""The summary of a validation of predicted probabilities."""

from collections.abc import Iterator

import pandas as pd

from rocformula._api.accuracy.summary import format_probabilities, list_data_notes
from rocformula._api.predictions.events import METRIC_NAMES, list_event_levels
from rocformula._api.predictions.fit import PredictionFit
from rocformula._api.predictions.tables import tabulate_metrics
from rocformula._api.scores.summary import describe_sample
from rocformula._output.blocks import KeyValues, Table
from rocformula._output.summary import Summary

# The title of each metric, and its value for perfect predictions.
_METRIC_TITLES = frozendict(
    {
        "auc": ("AUC", "1"),
        "hum": ("HUM", "1"),
        "brier": ("Brier score", "0"),
        "scaled_brier": ("Scaled Brier score", "1"),
        "calibration_in_the_large": ("Calibration-in-the-large", "0"),
        "calibration_slope": ("Calibration slope", "1"),
        "ici": ("ICI", "0"),
        "e90": ("E90", "0"),
        "observed_to_expected": ("Observed / expected", "1"),
    }
)
# The usual minimum for an external validation.
_MIN_EVENTS = 100


def _build_metric_table(metrics: pd.DataFrame, alpha: float, title: str) -> Table:
    cells = format_probabilities(metrics, alpha, "estimate").replace("nan", "undefined")
    titles, ideals = zip(*(_METRIC_TITLES[name] for name in metrics.index))
    return Table(cells.assign(ideal=ideals).set_axis(list(titles)), title)


def summarize_predictions(fit: PredictionFit, alpha: float) -> Summary:
    """Return the summary of a `PredictionResults`."""
    metrics = tabulate_metrics(fit, alpha)
    name, levels = fit.data.labels
    description = describe_sample(fit.data, False, fit.options.ties)
    options = fit.prediction_options
    if options.prevalence is not None:
        proportions = options.prevalence if fit.is_multiclass else options.prevalence[1:]
        description["Stated prevalence"] = ", ".join(map("{:.4g}".format, proportions))
    if options.is_model_based:
        description["Errors of calibration"] = "maximum likelihood"
    blocks: list[Table | KeyValues] = [KeyValues(description)]
    if fit.is_multiclass:
        blocks.append(_build_metric_table(metrics[:1], alpha, "Ranking by the expected category"))
        for event_index, level in enumerate(list_event_levels(levels)):
            rows = metrics[1 + event_index * len(METRIC_NAMES) :][: len(METRIC_NAMES)]
            blocks.append(_build_metric_table(rows, alpha, f"{name} = {level} against the others"))
    else:
        blocks.append(_build_metric_table(metrics, alpha, ""))
    title = {
        "given": "predicted probabilities" if fit.is_multiclass else fit.score_name,
        "cross-validated": "out-of-fold probabilities",
        "external": "probabilities on an external cohort",
    }[options.origin]
    notes = [*_list_explanations(fit, metrics), *list_data_notes(fit.data)]
    return Summary(f"Validation of {title}", blocks, [*notes, *_list_warnings(fit, metrics)])


def _list_explanations(fit: PredictionFit, metrics: pd.DataFrame) -> Iterator[str]:
    yield (
        "Calibration-in-the-large is negative if the risks are too high, and the slope is below 1 "
        "if they are too extreme. The ICI and E90 are the mean and the 90th percentile of their "
        "distance from the lowess curve; noise alone makes both positive."
    )
    if fit.prediction_options.origin == "given":
        yield "The probabilities are taken as fixed: they must not be fitted to these subjects."
    for name, note in dict.fromkeys(metrics["note"].items()):
        if note:
            yield f"{_METRIC_TITLES[str(name)][0]}: {note}."


def _list_warnings(fit: PredictionFit, metrics: pd.DataFrame) -> Iterator[str]:
    data = fit.data
    if n_training_rows := fit.options.n_training_rows:
        yield (
            f"{n_training_rows:,} of these rows are training rows, with the same markers and "
            "category, so these values are optimistic. Leave them out."
        )
    if (count := min(data.class_unit_counts)) < _MIN_EVENTS:
        yield (
            f"The smallest category has {count:,} subjects. Calibration is imprecise with fewer "
            f"than {_MIN_EVENTS} in each."
        )
    if fit.prediction_options.origin == "given" and metrics["ci_upper"].get("auc", 1) < 0.5:
        yield (
            "The AUC is below chance. If these are probabilities of survival or of the other "
            "category, pass 1 minus them; also check that positive= names the right cases."
        )
