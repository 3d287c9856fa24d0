"""Reading of predicted probabilities, and of each class's proportion of a population."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.columns import Level, get_sort_key, read_numbers
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.labels import ClassLabels, code_labels
from rocformula._data.scores import read_marker_arrays
from rocformula._data.study import StudyKeywords, StudyReader, get_argument_values
from rocformula._data.tables import as_columns, get_column, get_name, has_names, to_pandas
from rocformula._data.validation import is_search, validate_numbers, validate_prevalence

# Probabilities that are quoted to two decimals need not sum to exactly 1.
_ROUNDING_ERROR = 0.005
_BOUND_TOLERANCE = 1e-9


def read_probabilities(
    predictions: Any,
    category: Any,
    keywords: StudyKeywords,
    frame: pd.DataFrame | None,
    namespace: Mapping[str, Any],
) -> tuple[Dataset[DesignSpec], Floats]:
    """Return the complete rows, and each class's probability in them, shape (n, M).

    The dataset's markers are those probabilities, or of two classes only the cases'.
    """
    if is_search(keywords.order):
        raise ValueError("order='search' is not defined for probabilities. List the categories.")
    if keywords.horizon is not None and isinstance(predictions, Mapping):
        predictions = _select_horizon(predictions, keywords.horizon)
    inputs, has_column_names = _get_inputs(predictions, frame)
    category = get_argument_values(category, "category", frame)
    reader = StudyReader(keywords, frame, namespace, [("category", category), *inputs.items()])
    if len(inputs) > 1:
        levels = reader.read_classes(category, get_name(category, "category"))[0].levels
        inputs = _order_inputs(inputs, levels, has_column_names)
    columns = [
        _read_probability_column(reader.rows.align(values, "predictions"), name)
        for name, values in inputs.items()
    ]
    if len(inputs) > 1:
        _check_row_sums(np.sum(columns, axis=0), list(inputs))
    if len(inputs) == 2:
        inputs = dict([inputs.popitem()])
    data = read_marker_arrays(category, inputs, reader)
    values = data.sample.values.clip(0, 1)
    if len(inputs) > 1:
        return data, values / values.sum(axis=1, keepdims=True)
    if data.labels.is_multiclass:
        raise _create_column_count_error(1, data.labels.levels)
    return data, np.hstack([1 - values, values])


def _select_horizon(predictions: Mapping[Any, Any], horizon: Any) -> Any:
    if horizon not in predictions:
        raise ValueError(
            f"predictions= has the horizons {messages.format_values(predictions)}, but not "
            f"horizon={horizon!r}. Give it one entry for each horizon."
        )
    return predictions[horizon]


def _get_inputs(predictions: Any, frame: pd.DataFrame | None) -> tuple[dict[str, Any], bool]:
    """Return the columns by name, and whether the user named them."""
    is_name_list = isinstance(predictions, list | tuple | pd.Index) and all(
        isinstance(name, str) for name in predictions
    )
    if frame is not None and is_name_list and 0 < len(predictions) < len(frame):
        hint = "It was given in predictions=."
        return {name: get_column(frame, name, hint) for name in predictions}, True
    values = to_pandas(get_argument_values(predictions, "predictions", frame))
    is_table = isinstance(values, pd.DataFrame)
    inputs = as_columns(values, "The predictions", prefix="risk")
    if not inputs:
        raise ValueError("predictions= has no columns.")
    if list(inputs) == ["risk1"] and get_name(values, "") != "risk1" and not is_table:
        inputs = {"risk": inputs["risk1"]}
    return inputs, isinstance(values, Mapping) or (is_table and has_names(values))


def _order_inputs(
    inputs: dict[str, Any], levels: Sequence[Level], has_column_names: bool
) -> dict[str, Any]:
    """Return the columns in the order of the classes."""
    if len(inputs) != len(levels):
        raise _create_column_count_error(len(inputs), levels)
    # True is the label 1, and a column of labels with a missing value is read as floats.
    aliases = {"False": "0", "True": "1"}
    keys = {aliases.get(name, name).removesuffix(".0"): name for name in inputs}
    labels = [aliases.get(str(level), str(level)).removesuffix(".0") for level in levels]
    if set(keys) == set(labels):
        return {f"P({level})": inputs[keys[label]] for level, label in zip(levels, labels)}
    if not has_column_names and list(levels) != sorted(levels, key=get_sort_key):
        raise ValueError(
            "The columns of predictions= have no labels, so they could be in the order "
            f"{messages.format_values(levels)}, or sorted as in scikit-learn. Label them, as in "
            "pd.DataFrame(predictions, columns=model.classes_)."
        )
    return inputs


def _create_column_count_error(n_columns: int, levels: Sequence[Level]) -> ValueError:
    return ValueError(
        f"predictions= has {n_columns} column{'s' if n_columns > 1 else ''} for the {len(levels)} "
        f"categories {messages.format_values(levels)}. Pass one column for each, or merge the "
        "categories into cases and controls and pass the probability of a case."
    )


def _read_probability_column(values: pd.Series, name: str) -> Floats:
    probabilities = read_numbers(values, name)
    lowest = np.fmin.reduce(probabilities, initial=np.inf)
    highest = np.fmax.reduce(probabilities, initial=-np.inf)
    if lowest >= -_BOUND_TOLERANCE and highest <= 1 + _BOUND_TOLERANCE:
        return probabilities
    hint = "If they are percentages, divide them by 100."
    if lowest < 0:
        hint = "If they are log odds, apply scipy.special.expit."
    raise ValueError(
        f"The predictions {name!r} run from {lowest:.4g} to {highest:.4g}, but probabilities lie "
        f"between 0 and 1. {hint} For a score that is not a probability, use accuracy()."
    )


def _check_row_sums(sums: Floats, names: Sequence[str]) -> None:
    if (invalid := sums[np.abs(sums - 1) > _ROUNDING_ERROR * len(names) + 1e-9]).size:
        raise ValueError(
            f"The predictions {messages.format_values(names)} must add up to 1, but in "
            f"{messages.format_row_count(len(invalid))} they do not; one sum is {invalid[0]:.4g}. "
            "To compare several models, validate each one and pass the results to compare()."
        )


def read_class_prevalence(prevalence: Any, labels: ClassLabels) -> Floats:
    """Return one proportion for each class, in their order."""
    n_classes = len(labels.levels)
    if isinstance(prevalence, Real) and n_classes == 2:
        proportion = validate_prevalence(prevalence)
        return np.array([1 - proportion, proportion])
    codes = np.arange(n_classes)
    if isinstance(prevalence, Mapping | pd.Series):
        prevalence = pd.Series(prevalence)
        keys = prevalence.index.to_series()
        codes = code_labels(keys, "prevalence=", labels.levels, "the fit").codes
    proportions = validate_numbers(prevalence, "prevalence")
    is_normalized = abs(proportions.sum() - 1) <= _ROUNDING_ERROR * len(proportions) + 1e-9
    if not (
        len(proportions) == len(set(codes)) == n_classes and is_normalized and proportions.min() > 0
    ):
        raise ValueError(
            "prevalence= takes a proportion above 0 for each of "
            f"{messages.format_values(labels.levels, 12)}, adding up to 1, not "
            f"{messages.format_values(proportions, 12)}."
        )
    return proportions[codes.argsort()] / proportions.sum()
