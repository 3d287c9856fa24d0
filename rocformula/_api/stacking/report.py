"""The summary and the figures of a stack of fits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from rocformula._api.accuracy.curves import tabulate_areas
from rocformula._api.accuracy.evaluation import count_cells, evaluate_cutoffs, orient_cutoffs
from rocformula._api.accuracy.figures import format_covariate, join_labels, label_rows
from rocformula._api.accuracy.fit import MarkerFit
from rocformula._api.accuracy.summary import (
    describe_design,
    describe_direction,
    format_counts,
    format_p_equals,
    format_probabilities,
    format_rule,
    list_data_notes,
)
from rocformula._api.stacking.joint_inference import tabulate_equality_tests
from rocformula._api.stacking.stack import HORIZON, Failure, Key, Stack, concatenate_tables
from rocformula._output.blocks import Block, KeyValues, Table
from rocformula._output.formatting import (
    format_interval,
    format_interval_title,
    format_probability,
)
from rocformula._output.plotting import curves, forest
from rocformula._output.plotting.horizons import plot_over_time
from rocformula._output.summary import Summary
from rocformula._output.tables import INTERVAL_COLUMNS

_SECONDS_PER_DAY = 86_400


def tabulate_overall_area(fit: MarkerFit, alpha: float) -> pd.DataFrame:
    """Return the AUC or the HUM, averaged over any covariates."""
    return tabulate_areas(fit.get_averaged_estimand(), alpha)


def get_area_name(fit: MarkerFit, is_averaged: bool = True) -> str:
    """Return what a heading calls the fit's area."""
    name = fit.area_name.replace("AUC", "HUM") if fit.is_multiclass else fit.area_name
    return f"adjusted {name}" if is_averaged and fit.has_covariates else name


def _format_estimate(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "not estimated"
    return f"{format_probability(estimate)} {format_interval(lower, upper, format_probability)}"


def _format_keys(fits: Stack[MarkerFit]) -> pd.Index:
    labels = [join_labels(*map(format_covariate, key)) for key in fits.members]
    return pd.Index(labels, name=join_labels(*fits.key_names))


def _count_subjects(fits: Stack[MarkerFit]) -> dict[str, list[str]]:
    """Return a column of formatted counts for each class, and for any unknown one."""
    data = fits.first_value.data
    names = list(data.labels.titles)
    if data.subjects.sample.outcome.needs_model:
        names.append(data.subjects.sample.outcome.unknown_label)
    counts = {
        key: [f"{n:,}" for n in (*fit.data.class_counts, fit.data.subjects.n_unknown)]
        for key, fit in fits.values.items()
    }
    return {
        name: [counts[key][position] if key in counts else "" for key in fits.members]
        for position, name in enumerate(names)
    }


def summarize_stack(
    fits: Stack[MarkerFit], cutoff: Any, notes: Iterable[str], alpha: float
) -> Summary:
    """Return each member's counts and area, its rates at any ``cutoff``, and the tests."""
    first = fits.first_value
    tables = fits.map(lambda _, fit: tabulate_overall_area(fit, alpha))
    areas = format_probabilities(concatenate_tables(tables), alpha, get_area_name(first))
    cells = pd.concat([pd.DataFrame(_count_subjects(fits)), areas.replace("nan", "")], axis=1)
    blocks: list[Block] = [
        KeyValues(_describe_shared(fits)),
        Table(cells.set_axis(_format_keys(fits))),
    ]
    if cutoff is not None:
        blocks.append(_build_cutoff_table(fits, cutoff, alpha))
    if first.data.has_rows and len(fits.values) > 1:
        blocks.append(_build_test_block(fits, cutoff))
    member_notes: dict[str, list[Key]] = {}
    for key, table in tables.members.items():
        texts = (
            [table.message]
            if isinstance(table, Failure)
            else list_data_notes(fits.values[key].data)
        )
        for text in texts:
            member_notes.setdefault(text, []).append(key)
    all_notes = [
        text
        if len(keys) > 1 and keys == list(fits.values)
        else f"{'; '.join(map(fits.format_key, keys))}: {text}"
        for text, keys in member_notes.items()
    ]
    title = f"Accuracy of {first.response.name} by {' and '.join(fits.key_names)}"
    return Summary(title, blocks, [*notes, *all_notes])


def _describe_shared(fits: Stack[MarkerFit]) -> dict[str, str]:
    """Return the classes, the direction, and the lines on the design that all members share."""
    first = fits.first_value
    name, levels = first.data.labels
    description = {"Cases": f"{name} = {levels[first.classes[-1]]}"}
    if first.is_multiclass:
        description = {"Order": f"{name}: {' < '.join(map(str, levels))}"}
    elif keywords := first.data.subjects.sample.outcome.cohort_keywords:
        description = {
            "Cases": f"{name} = {keywords['positive']} by the horizon",
            "Follow-up": keywords["time"],
        }
    description |= describe_direction(first.sign, first.response.name, len(first.classes))
    designs = [describe_design(fit.data) for fit in fits.values.values()]
    shared = {
        label: text
        for label, text in designs[0].items()
        if label not in description and all(design.get(label) == text for design in designs)
    }
    return description | shared


def _build_cutoff_table(fits: Stack[MarkerFit], cutoff: Any, alpha: float) -> Table:
    first = fits.first_value
    oriented = orient_cutoffs(first, cutoff)

    def format_row(_: Key, fit: MarkerFit) -> list[str]:
        rates = evaluate_cutoffs(fit, cutoff, None, None, True, alpha)[INTERVAL_COLUMNS]
        counts = count_cells(fit, oriented, True)
        table = np.reshape([counts[name] for name in ("tp", "fn", "fp", "tn")], (2, 2))
        return [
            *format_counts(table).flat,
            *(_format_estimate(*row) for row in rates.to_numpy()[:2]),
        ]

    rows = fits.map(format_row).values
    cells = pd.DataFrame(
        [rows.get(key, [""] * 6) for key in fits.members],
        _format_keys(fits),
        ["tp", "fn", "fp", "tn", "sensitivity", "specificity"],
    )
    rule = format_rule(first, oriented.item(), True)
    return Table(cells, f"Positive if {rule}, with {format_interval_title(alpha)}")


def _build_test_block(fits: Stack[MarkerFit], cutoff: Any) -> KeyValues:
    lines = {}
    for row in tabulate_equality_tests(fits, None, cutoff, True).dropna().to_dict("records"):
        measure = row["measure"].upper() if len(row["measure"]) == 3 else row["measure"].title()
        label = f"{measure} at {format_covariate(row[HORIZON])}" if HORIZON in row else measure
        statistic = f"Wald statistic {row['statistic']:.2f} on {row['df']:.0f} df"
        lines[label] = f"{statistic}, {format_p_equals(row['pvalue'])}"
    return KeyValues(
        lines, f"Tests of equality across {' and '.join(fits.subgroup_names or [HORIZON])}"
    )


def plot_forest(
    fits: Stack[MarkerFit], overall: MarkerFit | None, alpha: float, ax: Axes | None
) -> Axes:
    """Draw each member's area, above that of any ``overall`` fit."""
    table = concatenate_tables(fits.map(lambda _, fit: tabulate_overall_area(fit, alpha)))
    values = table[INTERVAL_COLUMNS].to_numpy()
    labels = list(map(fits.format_key, fits.members))
    columns = {name.capitalize(): cells for name, cells in _count_subjects(fits).items()}
    if overall is not None:
        values = np.vstack([values, tabulate_overall_area(overall, alpha)[INTERVAL_COLUMNS]])
        labels.append("All")
        totals = _count_subjects(Stack((), {(): overall}))
        columns = {name.capitalize(): columns[name.capitalize()] + totals[name] for name in totals}
    name = get_area_name(fits.first_value)
    columns[f"Estimate [{format_interval_title(alpha)}]"] = [
        _format_estimate(*row) for row in values
    ]
    chance = None if fits.first_value.is_multiclass else 0.5
    return forest.plot_intervals(labels, values.T, columns, chance, name[0].upper() + name[1:], ax)


def plot_areas(
    fits: Stack[MarkerFit],
    table: pd.DataFrame,
    band: curves.IntervalBand | None,
    label: str | None,
    ax: Axes | None,
    style: dict[str, Any],
) -> Axes:
    """Draw a ``table`` of areas against the horizon, with a line for each subgroup and `at` row."""
    first = fits.first_value
    xlabel = f"Horizon ({first.data.subjects.sample.outcome.cohort_keywords['time']})"
    times = table[HORIZON]
    if times.dtype.kind == "m":
        xlabel = "Horizon (days)"
        times = times.dt.total_seconds() / _SECONDS_PER_DAY
    series_keys = table.iloc[:, : table.columns.get_loc("estimate")].drop(columns=HORIZON)
    series_codes = (
        series_keys.assign(_=0).groupby([*series_keys, "_"], sort=False, dropna=False).ngroup()
    )
    labels = label_rows(series_keys.loc[~series_codes.duplicated().to_numpy()])
    series = [
        curves.CurveData(join_labels(label, row_label), table.assign(x=times)[series_codes == code])
        for code, row_label in enumerate(labels)
    ]
    name = get_area_name(first, is_averaged=False)
    return plot_over_time(series, xlabel, name[0].upper() + name[1:], band, ax, style)
