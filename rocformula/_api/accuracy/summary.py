"""The blocks that the summaries of all results share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.fit import MarkerFit
from rocformula._api.accuracy.thresholds import get_inequality
from rocformula._core.inference.intervals import Estimate
from rocformula._core.typing import Floats
from rocformula._data.dataset import Dataset
from rocformula._data.outcomes import describe_dropped_unknown
from rocformula._output.blocks import Table
from rocformula._output.formatting import (
    format_interval,
    format_interval_title,
    format_number,
    format_probability,
    format_pvalue,
)

CUTOFF_OPTIMISM = (
    "The cut-off was chosen on these data, so its rates are optimistic for new subjects."
)


def describe_classes(data: Dataset[Any], classes: Sequence[int]) -> dict[str, str]:
    """Return each class's label with its numbers of rows."""
    name, levels = data.labels
    lines = [
        f"{name} = {level} ({used:,} used, {dropped:,} dropped)"
        for level, used, dropped in zip(levels, data.class_counts, data.dropped_counts)
    ]
    description = {}
    if data.labels.is_multiclass:
        description = {f"Grade {number}": line for number, line in enumerate(lines, 1)}
    if len(classes) == 2:
        description |= {"Cases": lines[classes[1]], "Controls": lines[classes[0]]}
    if data.n_dropped_unknown:
        description["Unknown status"] = f"{data.n_dropped_unknown:,} dropped"
    return description


def describe_direction(sign: int, marker_name: str, n_classes: int) -> dict[str, str]:
    """Return which values of the marker mean disease."""
    meaning = "disease" if n_classes == 2 else "a later grade"
    return {"Direction": f"{'higher' if sign > 0 else 'lower'} {marker_name} means {meaning}"}


def describe_design(data: Dataset[Any]) -> dict[str, str]:
    """Return the clusters, the weights and the model of the outcome, where there are any."""
    description = {}
    if data.cluster_counts is not None:
        description["Subjects"] = f"{data.cluster_counts[0]:,}, by {data.groups_name}"
    if strata := data.sample.design.strata:
        description["Strata"] = f"{len(strata.sizes):,}, by {strata.name}"
    if data.row_copies is not None:
        description["Frequency weights"] = f"{len(data.row_copies):,} rows of counts"
    if data.weights_name:
        description["Sampling weights"] = data.weights_name
    return description | data.outcome_description


def list_data_notes(data: Dataset[Any]) -> list[str]:
    """Return the notes on the data, and on rows that were dropped for a missing class."""
    if data.n_dropped_unknown and not data.outcome_description:
        return [*data.notes, describe_dropped_unknown(data.n_dropped_unknown, data.labels.name)]
    return list(data.notes)


def format_p_equals(pvalue: float) -> str:
    """Format a p-value as ``p = 0.030`` or ``p <0.001``."""
    text = format_pvalue(pvalue)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def format_probabilities(table: pd.DataFrame, alpha: float, heading: str) -> pd.DataFrame:
    """Format a tidy table of probabilities. A row with no interval shows only its estimate."""
    columns = (table[name].to_numpy() for name in ("estimate", "std_err", "ci_lower", "ci_upper"))
    rows = [
        [format_probability(estimate), "", ""]
        if np.isnan(lower)
        else [
            format_probability(estimate),
            format_probability(std_err),
            format_interval(lower, upper, format_probability),
        ]
        for estimate, std_err, lower, upper in zip(*columns)
    ]
    return pd.DataFrame(rows, table.index, [heading, "std err", format_interval_title(alpha)])


def format_counts(table: np.ndarray) -> np.ndarray:
    """Format counts, or totals of weights with enough decimals for the smallest class."""
    decimals = 0
    if not np.allclose(table, table.round()):
        decimals = max(2 - int(np.log10(table.sum(axis=1).min())), 0) or int(table.sum() < 2_000)
    return np.array([[f"{cell:,.{decimals}f}" for cell in row] for row in table])


def format_rule(fit: MarkerFit, cutoff: float, inclusive: bool) -> str:
    """Return when a subject is positive, given an oriented ``cutoff`` on the modeled scale."""
    response = fit.response
    if levels := response.levels:
        positive = [str(level) for code, level in enumerate(levels) if fit.sign * code > cutoff]
        return f"{response.name} is {' or '.join(positive) or 'none of its levels'}"
    value = response.to_reported_units(np.array([fit.sign * cutoff]))
    marker = format_number(value.item(), 6)
    marker = marker.rstrip("0").rstrip(".") if "." in marker and "e" not in marker else marker
    return f"{response.reported_name} {get_inequality(fit, inclusive)} {marker}"


def build_cutoff_blocks(
    title: str, correct_rates: Estimate, table: Floats | np.ndarray, alpha: float
) -> list[Table]:
    """Return a cut-off's sensitivity and specificity, then its 2 x 2 table.

    ``correct_rates`` and the rows of ``table`` are for the controls and then the cases.
    """
    rates = pd.DataFrame(vars(correct_rates[::-1]), index=["Sensitivity", "Specificity"])
    cells = pd.DataFrame(
        format_counts(table)[::-1, ::-1].T,
        ["Test positive", "Test negative"],
        ["cases", "controls"],
    )
    return [Table(format_probabilities(rates, alpha, "estimate"), title), Table(cells)]
