"""The summaries of a fitted combination and of its validation."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.fit import INDEX_TITLES
from rocformula._api.accuracy.indices import OVERALL_INDICES, build_index_frame, get_index_names
from rocformula._api.accuracy.summary import format_probabilities, list_data_notes
from rocformula._api.combination.coefficients import (
    compute_raw_params,
    format_equation,
    get_standardized_params,
)
from rocformula._api.combination.fit import CombinationFit
from rocformula._api.combination.ranges import describe_extreme_values
from rocformula._api.combination.validated_fit import ValidatedFit
from rocformula._api.scores.fit import ScoreFit
from rocformula._api.scores.summary import (
    build_classification_blocks,
    build_index_table,
    describe_adjustment,
    describe_sample,
)
from rocformula._core.combination.combination import CombinationOptions
from rocformula._core.combination.partial_area import PartialArea
from rocformula._data import messages
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._output.blocks import KeyValues, Table
from rocformula._output.formatting import format_number, format_probability
from rocformula._output.summary import Summary

BASELINES = frozendict({"best-marker": "best marker", "equal": "equal weights"})
_MAX_COEFFICIENT_ROWS = 10
_MAX_EXTRA_MARKERS = 5
_RAW_DIGITS = 6


def describe_area(area: PartialArea) -> str:
    """Return the name of a partial area."""
    return f"partial AUC, {area.rate.upper()} {area.low:g} to {area.high:g}"


def tabulate_validated_indices(fit: ValidatedFit, alpha: float) -> pd.DataFrame:
    """Return the indices with their intervals, and any partial area that is the criterion."""
    table = build_index_frame(fit.estimate_indices(alpha), get_index_names(fit.data.labels.levels))
    if fit.criterion_area:
        table = pd.concat([table, build_index_frame(fit.estimate_criterion_area(alpha), ["pauc"])])
    return table.loc[list(OVERALL_INDICES)] if fit.has_fold_orders else table


def summarize_validation(fit: ValidatedFit, alpha: float) -> Summary:
    """Return the summary of a `CrossValidation`."""
    record = fit.record
    description = _describe_fit(fit.data, record.options, record.reference)
    description["Validation"] = _describe_splits(fit)
    cells = format_probabilities(tabulate_validated_indices(fit, alpha), alpha, "validated")
    blocks = [KeyValues(description), _build_accuracy_table(cells, fit, record.options.area, "")]
    if fit.fold_table is not None:
        blocks += build_classification_blocks(fit, None, "Validated classification", alpha)
    if record.selection_frequency is not None:
        frequency = record.sort_selection_frequency()
        top_markers = frequency[frequency > 0].iloc[: round(frequency.sum()) + _MAX_EXTRA_MARKERS]
        title = f"Markers most often chosen, of {len(frequency):,}"
        blocks.append(Table(top_markers.map("{:.0%}".format).to_frame("folds"), title))
    return Summary("Cross-validated accuracy", blocks, list_data_notes(fit.data))


def summarize_combination(
    fit: CombinationFit, validations: Mapping[str, ValidatedFit], omission: str, alpha: float
) -> Summary:
    """Return the summary, from the validations of the fit (under "") and of the `BASELINES`.

    ``omission`` says why any of them is absent.
    """
    apparent = fit.apparent
    area = fit.options.area
    description = _describe_fit(
        replace(apparent.data, design=fit.data.design), fit.options, fit.reference
    )
    values = pd.Series(
        apparent.index_components.values, get_index_names(apparent.data.labels.levels)
    )
    if area:
        values["pauc"] = fit.apparent_area
    notes = [
        "Apparent values are optimistic: they describe the subjects that the score was fitted to."
    ]
    if validated := validations.get(""):
        description["Validation"] = _describe_splits(validated)
        table = tabulate_validated_indices(validated, alpha)
        cells = format_probabilities(table, alpha, "validated").drop(columns="std err")
        for method, heading in BASELINES.items():
            if method in validations:
                estimates = tabulate_validated_indices(validations[method], alpha)["estimate"]
                cells[heading] = estimates.map(format_probability).to_numpy()
        cells["apparent"] = values.map(format_probability)
        title = "Validated accuracy, expected on new subjects"
    else:
        cells = values.map(format_probability).to_frame("apparent")
        title = "Apparent accuracy, on the training data"
    blocks = [KeyValues(description), _build_accuracy_table(cells, apparent, area, title)]
    if validated and validated.fold_table is not None:
        blocks += build_classification_blocks(
            validated, apparent, "Validated classification", alpha
        )
    else:
        blocks += build_classification_blocks(apparent, apparent, "Apparent classification", alpha)
    blocks += _build_score_blocks(fit, validated)

    if omission:
        notes.append(
            f"{'Not all baselines are' if validated else 'The fit is not'} validated. {omission}"
        )
    else:
        notes.append(
            f"Each fold chose its own cut-offs and baselines; the best marker on all the data is "
            f"{fit.best_marker}."
        )
    if fit.options.max_markers and not fit.options.has_imputation and fit.has_missing_markers:
        notes.append(
            "Markers were selected on their available values. Each fold is validated on the rows "
            "that its panel can score, and the baselines impute medians."
        )
    if fit.data.has_rows and fit.ranges is not None:
        markers = fit.data.sample.values[:, fit.used_markers]
        ranges = fit.ranges[:, : markers.shape[1]]
        notes += filter(
            None, [describe_extreme_values(markers, ranges, len(markers), fit.used_design.names)]
        )
    if fit.reference is not None:
        notes.append("The attribute norms gives each marker's z-score.")
    if fit.redundant:
        consequence = ", so other coefficients give the same score"
        notes.append(
            "These markers are constant or linear combinations of earlier ones"
            f"{'' if fit.options.has_transform else consequence}: "
            f"{messages.format_values(fit.redundant)}."
        )
    return Summary("Marker combination", blocks, [*notes, *list_data_notes(fit.data)])


def _describe_fit(
    data: Dataset[DesignSpec], options: CombinationOptions, reference: Any
) -> dict[str, str]:
    description = describe_sample(data, options.has_order_search, options.ties)
    criterion = INDEX_TITLES[options.criterion] if data.labels.is_multiclass else "AUC"
    criterion = describe_area(options.area) if options.area else criterion
    scaling = "" if options.standardize else " on raw markers"
    description["Method"] = f"{options.method}{scaling}, criterion {criterion}"
    if options.has_transform:
        description["Transform"] = "monotone and bounded, for each marker"
    if options.has_imputation:
        description["Missing markers"] = "imputed by the training median"
    if options.max_markers == "auto":
        description["Selection"] = "forward, as many markers as cross-validate best"
    elif options.max_markers:
        description["Selection"] = f"forward, at most {options.max_markers}"
    return description | ({} if reference is None else describe_adjustment(data, reference))


def _describe_splits(fit: ValidatedFit) -> str:
    record = fit.record
    text = record.title or (
        f"{record.n_repeats} x {record.n_folds}-fold stratified cross-validation of the whole fit"
    )
    if fit.data.groups_name:
        text += f", keeping each {fit.data.groups_name} whole"
    return f"{text}; folds ranked together" if record.is_pooled else text


def _build_accuracy_table(
    cells: pd.DataFrame, fit: ScoreFit, area: PartialArea | None, title: str
) -> Table | KeyValues:
    """Return formatted indices, with any partial area in the last row."""
    frame = build_index_table(cells, fit).frame
    if "apparent" in frame and "validated" in frame:  # the table is wide enough without it
        frame = frame.drop(columns="chance", errors="ignore")
    if area:
        frame = pd.concat([frame, cells.loc[["pauc"]].set_axis([describe_area(area)])])
    return Table(frame, title)


def _build_score_blocks(
    fit: CombinationFit, validated: ValidatedFit | None
) -> list[Table | KeyValues]:
    """Return the coefficients in use; of a long panel, the largest."""
    if fit.options.method == "min-max":
        return [KeyValues({"Equation": format_equation(fit)})]
    standardized = get_standardized_params(fit)
    raw = compute_raw_params(fit)
    used = standardized.reset_index(drop=True).iloc[fit.used_markers]
    displayed = used.abs().nlargest(_MAX_COEFFICIENT_ROWS).index.sort_values()
    heading = "raw units" if fit.reference is None else "per z"
    cells = standardized.iloc[displayed].map("{:z.3f}".format).to_frame("standardized")
    combination = fit.combination
    if combination.transform is None:
        cells[heading] = [format_number(value, _RAW_DIGITS) for value in raw.iloc[displayed + 1]]
    else:
        cells["transform"] = np.where(
            combination.transform.is_linear[displayed], "linear", "curved"
        )
    if combination.fill_values is not None:
        cells["if missing"] = [
            f"{value:.{_RAW_DIGITS}g}" for value in combination.fill_values[displayed]
        ]
    if validated and (frequency := validated.record.selection_frequency):
        cells["chosen in"] = [f"{frequency[name]:.0%} of folds" for name in cells.index]
    if len(displayed) < len(used):
        title = (
            f"Largest {len(displayed)} of {len(used):,} coefficients; equation() gives the score"
        )
        return [Table(cells, title)]
    if combination.transform is not None:
        return [Table(cells, "Coefficients; equation() and get_points_table() give the score")]
    others = pd.concat([raw.iloc[1 + len(standardized) :], raw.iloc[:1]])
    others_cells = others.map(partial(format_number, digits=_RAW_DIGITS)).to_frame(heading)
    return [Table(pd.concat([cells, others_cells]).fillna(""), "Coefficients of the score")]
