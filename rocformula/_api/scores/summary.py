"""The summary of a score's accuracy, and the blocks that a panel's shares with it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.fit import INDEX_TITLES
from rocformula._api.accuracy.indices import build_index_frame, get_index_names, get_index_title
from rocformula._api.accuracy.summary import (
    CUTOFF_OPTIMISM,
    build_cutoff_blocks,
    describe_classes,
    describe_design,
    describe_direction,
    format_counts,
    format_p_equals,
    format_probabilities,
    format_rule,
    list_data_notes,
)
from rocformula._api.scores.fit import ScoreFit
from rocformula._api.scores.mixins import compute_frechet_bounds, get_chance_levels
from rocformula._core.design.verification import PartlyVerifiedOutcome
from rocformula._core.rank_kernel.indices import N_OVERALL
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._output.blocks import KeyValues, Table
from rocformula._output.formatting import format_interval, format_numbers, format_probability
from rocformula._output.summary import Summary


def describe_sample(data: Dataset[DesignSpec], is_searched: bool, ties: str) -> dict[str, str]:
    """Return the classes, the tie rule if it is strict, and the design."""
    name, levels = data.labels
    if data.labels.is_multiclass:
        order = " < ".join(f"{level} (n={n:,})" for level, n in zip(levels, data.class_counts))
        description = {"Categories": name, "Order found" if is_searched else "Order": order}
        dropped = [f"{n:,} of {level}" for level, n in zip(levels, data.dropped_counts) if n]
        if data.n_dropped_unknown:
            dropped.append(f"{data.n_dropped_unknown:,} without a category")
        if dropped:
            description["Incomplete rows dropped"] = ", ".join(dropped)
    else:
        description = describe_classes(data, (0, 1))
    if ties == "strict":
        description["Ties"] = "strict (no credit)"
    return description | describe_design(data)


def describe_adjustment(data: Dataset[DesignSpec], reference: object) -> dict[str, str]:
    """Return the covariates of ``adjust=``, and the label of its reference class."""
    covariates = ", ".join(data.design.term_slices)
    return {"Adjusted for": f"{covariates}, against {data.labels.name} = {reference}"}


def build_index_table(cells: pd.DataFrame, fit: ScoreFit, title: str = "") -> Table:
    """Name formatted indices. Two classes get one row, and more get the chance levels."""
    if not fit.is_multiclass:
        return Table(cells.iloc[:1].set_axis(["AUC"]), title)
    chance = get_chance_levels(fit.data.labels.levels).map(format_probability)
    return Table(cells.assign(chance=chance).rename(index=get_index_title), title)


def format_score_ranges(fit: ScoreFit) -> list[str]:
    """Return the range of scores that the cut-offs assign to each class."""
    limits = format_numbers(fit.sign * fit.cutoffs)
    if fit.sign > 0:
        inner = (f"({low}, {high}]" for low, high in pairwise(limits))
        return [f"<= {limits[0]}", *inner, f"> {limits[-1]}"]
    inner = (f"[{low}, {high})" for high, low in pairwise(limits))
    return [f">= {limits[0]}", *inner, f"< {limits[-1]}"]


def build_classification_blocks(
    fit: ScoreFit, rule: ScoreFit | None, title: str, alpha: float
) -> list[Table]:
    """Return how ``fit`` classifies its subjects, beside the cut-offs of any ``rule``."""
    table = fit.classification_table
    if not fit.is_multiclass:
        if rule is not None:
            # A cut-off that was chosen on these scores lies between two of them.
            is_inclusive = rule.options.fixed_cutoffs is None and not rule.caveat
            title += f": positive if {format_rule(rule, rule.cutoffs[0], is_inclusive)}"
        return build_cutoff_blocks(title, fit.estimate_correct_rates(alpha), table, alpha)
    levels = fit.data.labels.levels
    columns: list[Any] = [format_counts(table), list(map(format_probability, fit.correct_rates))]
    names = [*map(str, levels), "correct"]
    if rule is not None:
        columns.insert(0, format_score_ranges(rule))
        names.insert(0, "score range")
    cells = pd.DataFrame(
        np.column_stack(columns), pd.Index(levels, name="true \\ predicted"), names
    )
    return [Table(cells, f"{title} (Youden index {format_probability(fit.youden_index)})")]


def summarize_score(fit: ScoreFit, alpha: float) -> Summary:
    """Return the summary of an `AccuracyResults`."""
    levels = fit.data.labels.levels
    intervals = build_index_frame(fit.estimate_indices(alpha), get_index_names(levels))
    blocks: list[Table | KeyValues] = [
        KeyValues(_describe_analysis(fit)),
        build_index_table(format_probabilities(intervals, alpha, "estimate"), fit),
    ]
    if fit.is_multiclass:
        low, high = np.triu_indices(len(levels), 1)
        names = [f"{levels[i]} < {levels[j]}" for i, j in zip(low, high)]
        pairs = build_index_frame(fit.estimate_pairs(alpha), names)[high - low > 1]
        blocks.append(Table(format_probabilities(pairs, alpha, "estimate"), "AUCs of other pairs"))
    title = "Cut-offs" if fit.is_multiclass else "Cut-off"
    if fit.options.fixed_cutoffs is not None:
        title += " fixed in the training data"
    else:
        title += " chosen on these data" if fit.is_multiclass else " by Youden's index"
    blocks += build_classification_blocks(fit, fit, title, alpha)
    notes = [*_list_explanations(fit), *list_data_notes(fit.data), *_list_warnings(fit, intervals)]
    return Summary(f"Accuracy {_format_title_suffix(fit)}", blocks, notes)


def _format_title_suffix(fit: ScoreFit) -> str:
    if n_training_rows := fit.options.n_training_rows:
        return f"{'on' if n_training_rows == fit.data.n_rows else 'partly on'} training rows"
    return f"of {fit.score_name}" if fit.options.fixed_cutoffs is None else "on an external cohort"


def _describe_analysis(fit: ScoreFit) -> dict[str, str]:
    data = fit.data
    options = fit.options
    description = describe_sample(data, options.search_criterion is not None, options.ties)
    if fit.sign < 0 or not fit.is_multiclass:
        description |= describe_direction(fit.sign, data.markers.names[0], len(fit.classes))
    if options.reference is not None:
        description |= describe_adjustment(data, data.labels.levels[options.reference])
    if options.is_normal:
        description["Estimates"] = "normal theory"
    if options.bootstrap is not None:
        description["Standard errors"] = f"bootstrap ({options.bootstrap.n_boot:,} resamples)"
    if (test := fit.trend_test) is not None and not np.isnan(test.pvalue[0]):
        name = "trend in ranks" if fit.is_multiclass else "Mann-Whitney"
        description["Against chance"] = (
            f"z = {test.statistic[0]:z.2f}, {format_p_equals(test.pvalue[0])} ({name}, two-sided)"
        )
    return description


def _list_explanations(fit: ScoreFit) -> Iterator[str]:
    data = fit.data
    options = fit.options
    if fit.is_multiclass:
        bounds = format_interval(*compute_frechet_bounds(fit), format_probability)
        yield f"The Fréchet bounds on the HUM, from P_A and P_M, are {bounds}."
    elif options.fixed_cutoffs is None:
        yield CUTOFF_OPTIMISM
    if options.search_criterion:
        criterion = INDEX_TITLES[options.search_criterion] if fit.is_multiclass else "the AUC"
        yield (
            f"The order maximizes {criterion}. Orders that these data leave plausible: "
            f"{fit.n_orders:,}. The intervals and the p-value allow for the choice; the estimates "
            "do not, and are optimistic."
        )
    if fit.has_tied_cutoffs:
        yield "Other cut-offs reach the same Youden index; the most specific are shown."
    if data.outcome_description:
        label = data.sample.outcome.unknown_label
        yield f"The table of counts estimates the numbers among all subjects, even the {label}."
    elif data.weights_name:
        yield f"The table of counts holds totals of {data.weights_name!r}."


def _list_warnings(fit: ScoreFit, intervals: pd.DataFrame) -> Iterator[str]:
    data = fit.data
    options = fit.options
    if options.n_training_rows:
        yield (
            f"{options.n_training_rows:,} of these {fit.data.n_rows:,} rows are training rows, "
            "with the same markers and category, so these values are optimistic. For the accuracy "
            "on new subjects, leave them out, or call validate() without data."
        )
    is_below_chance = (
        intervals["estimate"]["pa"] < 0.5 or (intervals["ci_upper"].iloc[N_OVERALL:] < 0.5).any()
    )
    if is_below_chance and options.fixed_cutoffs is None and not options.search_criterion:
        other = "lower" if fit.sign > 0 else "higher"
        if fit.is_multiclass:
            yield (
                f"Some AUCs are below chance. If {other} scores mean a later category, pass "
                f"direction=\"{other}\"; otherwise check order=, or use order='search'."
            )
        else:
            yield (
                f"The AUC is below chance. If {other} values mean disease, pass "
                f'direction="{other}"; also check that positive= or order= names the right cases.'
            )
    if fit.doubly_robust_hum is not None:
        index_name = "a HUM" if fit.is_multiclass else "an AUC"
        yield (
            "Imputation depends entirely on the model of the category, which a skewed marker can "
            f"violate. The doubly robust default gives {index_name} of "
            f"{format_probability(fit.doubly_robust_hum)}."
        )
    outcome = data.sample.outcome
    is_omitted = isinstance(outcome, PartlyVerifiedOutcome) and not outcome.has_marker
    if is_omitted and data.n_unknown and options.fixed_cutoffs is None:
        yield (
            f"verification= leaves out {data.markers.names[0]!r}, so verification is taken not to "
            "depend on it. The model of the category always includes the score."
        )
