"""Differences between two sets of predicted probabilities."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import pandas as pd

from rocformula._api.comparison.differences import ComparisonRequest
from rocformula._api.predictions.events import (
    CALIBRATION_ERRORS,
    METRIC_NAMES,
    EventSet,
    build_event_frame,
    list_event_levels,
    read_thresholds,
)
from rocformula._core.inference.comparison import Comparable, ComparedEstimates, Estimand
from rocformula._core.inference.hypothesis_tests import DifferenceTest
from rocformula._data.validation import validate_choice
from rocformula._output.notes import Notes
from rocformula._output.tables import (
    COMPARED_COLUMNS,
    build_result_frame,
    check_result_size,
)

_TEST_COLUMNS = [field.name for field in fields(DifferenceTest)]
_COLUMNS = [*COMPARED_COLUMNS, *_TEST_COLUMNS]


def _list_cells(compared: ComparedEstimates) -> list[float]:
    arrays = compared.first, compared.second, *vars(compared.difference).values()
    return [array.item() for array in arrays]


def _compare_measures(
    sides: Sequence[EventSet], measures: Sequence[Comparable], request: ComparisonRequest
) -> list[float]:
    estimands = (
        Estimand(side.fit.curve_inference, measure) for side, measure in zip(sides, measures)
    )
    return _list_cells(request.compare(*estimands))


def _compare_metric(
    sides: Sequence[EventSet], event_index: int, name: str, request: ComparisonRequest
) -> list[float]:
    if name in CALIBRATION_ERRORS:
        first, second = (
            side.calibration_curves[event_index].compute_errors()[CALIBRATION_ERRORS.index(name)]
            for side in sides
        )
        cells = [first, second, first - second]
    else:
        measures = [side.get_metric(side.class_events[event_index], name) for side in sides]
        cells = _compare_measures(sides, measures, request)
        if np.isnan(cells[2]):
            cells = cells[:2]
    return cells + [np.nan] * (len(_COLUMNS) - len(cells))


def compare_metrics(
    sides: Sequence[EventSet], request: ComparisonRequest, notes: Notes
) -> pd.DataFrame:
    """Tabulate the difference in each row of ``get_metrics``, or in the one that is requested."""
    sides[0].check_comparable(sides[1])
    levels = sides[0].levels
    rank_name = "hum" if len(levels) > 2 else "auc"
    names: Sequence[str] = [rank_name, *METRIC_NAMES]
    if request.index is not None:
        names = [validate_choice(request.index, "measure", names)]
    rows = []
    if rank_name in names:
        estimands = (request.select_estimand(side.fit.get_estimand(None)) for side in sides)
        rows.append([rank_name, None, *_list_cells(request.compare(*estimands))])
    for event_index, level in enumerate(list_event_levels(levels)):
        rows += [
            [name, level, *_compare_metric(sides, event_index, name, request)]
            for name in names
            if name != rank_name
        ]
    row_names, categories, *columns = zip(*rows)
    table = pd.DataFrame(dict(zip(_COLUMNS, columns)), list(row_names))
    if len(levels) > 2:
        table.insert(0, "category", np.array(categories, dtype=object))
    notes = notes.add(request.describe_hypothesis())
    notes = notes.add("undefined; see get_metrics()", table["estimate"].isna())
    return table.assign(note=np.broadcast_to(notes.format_cells()[0], len(table)))


def compare_net_benefit(
    sides: Sequence[EventSet], request: ComparisonRequest, notes: Notes
) -> pd.DataFrame:
    """Tabulate the difference in net benefit at each threshold."""
    sides[0].check_comparable(sides[1])
    assert request.thresholds is not None
    thresholds = read_thresholds(request.thresholds)
    frame = build_event_frame(sides[0].levels, is_cumulative=True)
    check_result_size(len(frame), len(thresholds))
    cells = np.empty((len(_COLUMNS), len(frame), len(thresholds)))
    # The continuity correction depends on the threshold, so each is compared separately.
    for event_index, column in np.ndindex(cells.shape[1:]):
        measures = [
            side.get_net_benefit(side.cumulative_events[event_index], thresholds[[column]])
            for side in sides
        ]
        cells[:, event_index, column] = _compare_measures(sides, measures, request)
    columns = {"threshold": thresholds, **dict(zip(_COLUMNS, cells))}
    notes = request.flag_difference(notes, DifferenceTest(*cells[2:]))
    return build_result_frame(frame, len(thresholds), columns, notes)
