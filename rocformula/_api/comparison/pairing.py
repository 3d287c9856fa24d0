"""Finding the subjects that two analyses share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.typing import Bools, Ints
from rocformula._data.dataset import Dataset
from rocformula._data.formula.response import Response
from rocformula._data.subject_ids import hash_subject_ids

_DIFFERENT_GROUPS = "Paired fits need the same groups=."
_DIFFERENT_STRATA = "Paired fits need the same strata=."


def create_pairing_error(cause: str) -> ValueError:
    """Return the error for samples that cannot be of the same subjects."""
    return ValueError(f"{cause} If the subjects are different ones, pass paired=False.")


def find_shared_rows(
    first: Dataset[Any], second: Dataset[Any], by_row: bool = False
) -> tuple[Ints, Ints]:
    """Return the indices in each dataset of the subjects that both used; the first's ascend.

    With IDs on both sides these are all the rows of the shared subjects, whose clusters then come
    in one order. Otherwise, or with ``by_row``, the rows are matched by their labels, pair by pair.
    """
    if first.sample.outcome.needs_model != second.sample.outcome.needs_model:
        raise create_pairing_error(
            "A result with verification= or time= can be paired only with another."
        )
    if (first.sample.design.strata is None) != (second.sample.design.strata is None):
        raise create_pairing_error(_DIFFERENT_STRATA)
    if first.subject_ids is not None and second.subject_ids is not None and not by_row:
        second_ids = pd.Index(hash_subject_ids(second.subject_ids))
        matches = second_ids.get_indexer(pd.Index(hash_subject_ids(first.subject_ids)))
        return _match_clusters(first, second, matches)
    first_rows, second_rows = _match_copies(first, second)
    _check_shared_classes(first, first_rows)
    for name, (left, right) in _get_common_columns(first, second).items():
        if not np.array_equal(left[first_rows], right[second_rows]):
            raise create_pairing_error(f"Rows that would be paired differ in their {name}.")
    designs = first.sample.design, second.sample.design
    if any(design.cluster_codes is not None for design in designs):
        first_units = designs[0].subset(first_rows).unit_codes
        if not np.array_equal(first_units, designs[1].subset(second_rows).unit_codes):
            raise create_pairing_error(_DIFFERENT_GROUPS)
    if (first_strata := designs[0].strata) and (second_strata := designs[1].strata):
        first_codes = pd.factorize(first_strata.codes[first_rows])[0]
        if not np.array_equal(first_codes, pd.factorize(second_strata.codes[second_rows])[0]):
            raise create_pairing_error(_DIFFERENT_STRATA)
    _check_row_numbers(first, second)
    return first_rows, second_rows


def _check_row_numbers(first: Dataset[Any], second: Dataset[Any]) -> None:
    """Raise unless the tables agree on which subject each row number is."""
    if first.table_excerpt is None or second.table_excerpt is None:
        return
    if first.table_excerpt.equals(second.table_excerpt):
        return
    markers = set(_list_marker_columns(first)) & set(_list_marker_columns(second))
    agreement = first.table_excerpt.compare_rows(second.table_excerpt, markers)
    if agreement.is_confirmed:
        return
    row_counts = first.table_excerpt.row_count, second.table_excerpt.row_count
    if agreement.differences:
        name, label = next(iter(agreement.differences.items()))
        evidence = f"the tables differ in {name!r}, first at row {label}"
    elif None not in row_counts and row_counts[0] != row_counts[1]:
        evidence = "the tables have {:,} and {:,} rows".format(*row_counts)
    else:
        return
    raise create_pairing_error(
        f"The rows would be paired by their numbers, but {evidence}. Pass a column of subject IDs "
        "as groups= to both, or analyze both markers from one table without dropping its rows."
    )


def _list_marker_columns(data: Dataset[Any]) -> Sequence[str]:
    markers = data.markers
    return markers.factor.columns if isinstance(markers, Response) else markers.variables


def _match_clusters(first: Dataset[Any], second: Dataset[Any], matches: Ints) -> tuple[Ints, Ints]:
    """``matches`` holds each of the first's clusters in the second dataset, or -1."""
    shared = np.flatnonzero(matches >= 0), matches[matches >= 0]
    units = first.sample.design.unit_codes, second.sample.design.unit_codes
    first_sizes, second_sizes = (
        np.bincount(codes)[clusters] for codes, clusters in zip(units, shared)
    )
    # Sites and patients may both be numbered from 1.
    if first.groups_name != second.groups_name and not np.array_equal(first_sizes, second_sizes):
        raise create_pairing_error(
            f"{_DIFFERENT_GROUPS} If {first.groups_name!r} and {second.groups_name!r} hold the "
            "same IDs, give them one name."
        )
    first_rows, second_rows = (
        np.flatnonzero(np.isin(codes, clusters)) for codes, clusters in zip(units, shared)
    )
    _check_shared_classes(first, first_rows)
    _check_shared_classes(second, second_rows)
    for name, columns in _get_common_columns(first, second).items():
        left, right = map(_collapse_to_clusters, columns, units)
        if left is None or right is None:
            continue
        if (differs := left[shared[0]] != right[shared[1]]).any():
            raise create_pairing_error(
                f"Rows that would be paired differ in their {name}, for {differs.sum():,} of the "
                f"{len(differs):,} IDs in {first.groups_name!r} that both results have."
            )
    return first_rows, second_rows


def _collapse_to_clusters(values: np.ndarray, units: Ints) -> np.ndarray | None:
    """Return a column by cluster, or None if it varies within one, as age does between visits."""
    by_cluster = np.empty(units.max() + 1, values.dtype)
    by_cluster[units] = values
    return by_cluster if np.array_equal(by_cluster[units], values) else None


def _match_copies(first: Dataset[Any], second: Dataset[Any]) -> tuple[Ints, Ints]:
    """Match the rows of two tables, and then the subjects that each row counts."""
    if first.row_copies is None and second.row_copies is None:
        return _match_labels(first.index, first.row_mask, second.index, second.row_mask)
    first_copies, second_copies = (
        np.ones(len(data.index), int) if data.row_copies is None else data.row_copies
        for data in (first, second)
    )
    first_starts = first_copies.cumsum() - first_copies
    second_starts = second_copies.cumsum() - second_copies
    first_rows, second_rows = _match_labels(
        first.index[first_starts], first.row_mask, second.index[second_starts], second.row_mask
    )
    if not np.array_equal(counts := first_copies[first_rows], second_copies[second_rows]):
        raise create_pairing_error(
            "Rows that would be paired differ in their freq_weights=. Pairing needs one table that "
            "counts each combination of the two markers."
        )
    offsets = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    return (
        first_starts[first_rows].repeat(counts) + offsets,
        second_starts[second_rows].repeat(counts) + offsets,
    )


def _match_labels(
    first: pd.Index, first_mask: Bools, second: pd.Index, second_mask: Bools
) -> tuple[Ints, Ints]:
    if first.equals(second) and np.array_equal(first_mask, second_mask):
        return np.arange(len(first)), np.arange(len(first))
    if first.is_unique and second.is_unique:
        matches = second.get_indexer(first)
        return np.flatnonzero(matches >= 0), matches[matches >= 0]
    # Repeated labels identify nothing, but rows of one table still match by position.
    if len(first_mask) == len(second_mask):
        first_rows = np.flatnonzero(second_mask[first_mask])
        second_rows = np.flatnonzero(first_mask[second_mask])
        if first[first_rows].equals(second[second_rows]):
            return first_rows, second_rows
    raise create_pairing_error("The index has repeated labels, so rows cannot be paired.")


def _check_shared_classes(data: Dataset[Any], rows: Ints) -> None:
    sample = data.sample
    for code in range(sample.n_classes):
        units = sample.design.unit_codes[rows[sample.class_codes[rows] == code]]
        if not units.size or units.min() == units.max():
            raise create_pairing_error(
                "The results share too few subjects of some group to be paired."
            )


def _get_common_columns(
    first: Dataset[Any], second: Dataset[Any]
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the class, in the second's codes, and the covariates that both datasets have."""
    first_levels = first.labels.levels
    second_levels = second.labels.levels
    outcome = first.sample.outcome
    if set(first_levels) == set(second_levels):
        outcome = outcome.renumber(np.array(list(map(second_levels.index, first_levels))))
    columns = {"status": (outcome.class_codes, second.sample.class_codes)}
    case_only = (*first.case_only_variables, *second.case_only_variables)
    for name in first.variables if first.design.input_names is None else ():
        if name in second.variables and name not in case_only:
            columns[repr(name)] = (
                first.covariates[name].to_numpy(),
                second.covariates[name].to_numpy(),
            )
    return columns
