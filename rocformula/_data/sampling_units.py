"""From ``groups=`` and ``strata=`` to the clusters and the strata of a `StudyDesign`."""

from collections.abc import Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._core.design.strata import Strata
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.typing import Floats, Ints
from rocformula._data import messages
from rocformula._data.columns import CodedColumn, read_numbers
from rocformula._data.labels import read_cluster_ids
from rocformula._data.tables import RowSelection, as_columns, get_column, get_name

_NAME_SEPARATOR = " × "
_MAX_ID_COLUMNS = 20
_MIN_CLUSTERS = 6


def find_id_columns(name: str | None, frame: pd.DataFrame) -> str | list[str] | None:
    """Return the argument that selects the columns of a design called ``name``, if all exist."""
    if name is None or name in frame.columns:
        return name
    names = name.split(_NAME_SEPARATOR)
    return names if set(names) <= set(frame.columns) else None


def _is_name_list(argument: Any, frame: pd.DataFrame | None) -> bool:
    """Return whether a list holds column names, as opposed to an ID for each row."""
    if not isinstance(argument, list | tuple) or not 0 < len(argument) <= _MAX_ID_COLUMNS:
        return False
    if frame is None or not all(isinstance(name, str) for name in argument):
        return False
    return len(argument) != len(frame) or set(argument) <= set(frame.columns)


def _is_array_list(argument: Any) -> bool:
    """Return whether a list holds a few columns, as opposed to a tuple for each row."""
    if not isinstance(argument, list | tuple) or not 0 < len(argument) <= _MAX_ID_COLUMNS:
        return False
    return all(np.ndim(values) == 1 and len(values) > len(argument) for values in argument)


def _list_id_columns(argument: Any, keyword: str, frame: pd.DataFrame | None) -> dict[str, Any]:
    """Return the columns, by name, whose combinations identify a cluster or a stratum."""
    if argument is None:
        return {}
    is_single_name = not (pd.api.types.is_list_like(argument) or hasattr(argument, "to_pandas"))
    if frame is not None and (is_single_name or _is_name_list(argument, frame)):
        names = [argument] if is_single_name else argument
        return {
            str(name): get_column(frame, name, f"It was given as {keyword}=.") for name in names
        }
    if isinstance(argument, str):
        raise messages.create_missing_table_error(keyword, argument)
    if _is_array_list(argument):
        names = [get_name(values, keyword) for values in argument]
        if len(set(names)) < len(names):
            names = [f"{keyword}{j + 1}" for j in range(len(names))]
        return dict(zip(names, argument, strict=True))
    if hasattr(argument, "columns") and 1 < argument.shape[1] <= _MAX_ID_COLUMNS:
        return as_columns(argument, keyword, keyword)
    return {get_name(argument, keyword): argument}


def _cross_ids(first: CodedColumn, second: CodedColumn) -> CodedColumn:
    """Return a level for each combination that occurs; missing where either ID is."""
    is_complete = (first.codes >= 0) & (second.codes >= 0)
    pairs = first.codes[is_complete] * len(second.levels) + second.codes[is_complete]
    codes = np.full(len(first), -1)
    codes[is_complete], distinct_pairs = pd.factorize(pairs, sort=True)
    level_indices = (divmod(pair, len(second.levels)) for pair in distinct_pairs.tolist())
    levels = (f"{first.levels[i]!r}, {second.levels[j]!r}" for i, j in level_indices)
    return CodedColumn(codes, tuple(levels))


class SamplingUnits(NamedTuple):
    """A design, with the name and the IDs of any clusters, and notes on them."""

    design: StudyDesign
    groups_name: str | None
    subject_ids: tuple[Any, ...] | None
    notes: tuple[str, ...]


class UnitReader:
    """Reads ``groups=`` and ``strata=``, each of which may have several columns."""

    def __init__(
        self, groups: Any, strata: Any, freq_weights: Any, frame: pd.DataFrame | None
    ) -> None:
        self._groups = _list_id_columns(groups, "groups", frame)
        self._strata = _list_id_columns(strata, "strata", frame)
        self._freq_weights = freq_weights

    @property
    def arrays(self) -> list[Any]:
        """The columns as they were given."""
        return [*self._groups.values(), *self._strata.values()]

    @property
    def column_names(self) -> list[Hashable]:
        """Their labels in the user's table."""
        return [getattr(values, "name", None) for values in self.arrays]

    def read_columns(self, rows: RowSelection) -> list[tuple[str, CodedColumn]]:
        """Return each column's name and its IDs in the selected ``rows``."""
        return [
            *_read_ids(self._groups, "groups", rows).items(),
            *_read_ids(self._strata, "strata", rows).items(),
        ]

    def build_units(
        self,
        id_columns: list[CodedColumn],
        weights: Floats | None,
        rows: RowSelection,
        table_index: pd.Index,
    ) -> SamplingUnits:
        """Return the design of the complete ``rows``, given their part of `read_columns`."""
        clusters = strata = None
        if self._strata:
            strata, clusters = self._read_survey(rows, RowSelection(table_index))
        elif self._groups:
            clusters = reduce(_cross_ids, id_columns).compact()
        codes = None if clusters is None else clusters.codes
        design = StudyDesign(len(rows.index), weights, codes, strata=strata)
        if clusters is None:
            return SamplingUnits(design, None, None, ())
        name = _NAME_SEPARATOR.join(self._groups)
        return SamplingUnits(design, name, clusters.levels, _describe_cluster_count(design, name))

    def _read_survey(
        self, rows: RowSelection, all_rows: RowSelection
    ) -> tuple[Strata, CodedColumn | None]:
        """Count each stratum's units in the entire table, of which ``rows`` are a domain."""
        name = _NAME_SEPARATOR.join(self._strata)
        strata = reduce(_cross_ids, _read_ids(self._strata, "strata", all_rows).values())
        copies = np.ones(len(strata))
        if self._freq_weights is not None:
            counts = all_rows.align(self._freq_weights, "freq_weights")
            copies = np.nan_to_num(read_numbers(counts, "freq_weights")).round().clip(0)
        is_sampled = (strata.codes >= 0) & (copies > 0)
        clusters = None
        if self._groups:
            clusters = reduce(
                _cross_ids, _read_ids(self._groups, "groups", all_rows).values(), strata
            )
            is_sampled &= clusters.codes >= 0
            first_rows = np.unique(clusters.codes[is_sampled], return_index=True)[1]
            sizes = np.bincount(strata.codes[is_sampled][first_rows], None, len(strata.levels))
        else:
            sizes = np.bincount(strata.codes[is_sampled], copies[is_sampled], len(strata.levels))
        table_rows = rows.take(pd.Series(np.arange(len(strata)))).to_numpy()
        used = strata[table_rows]
        sizes = sizes.astype(np.intp)[used.count_levels() > 0]
        used = used.compact()
        self._check_two_units(used, sizes, name)
        clusters = None if clusters is None else clusters[table_rows].compact()
        return Strata(name, used.codes, sizes), clusters

    def _check_two_units(self, strata: CodedColumn, sizes: Ints, name: str) -> None:
        if singles := [level for level, size in zip(strata.levels, sizes) if size < 2]:
            unit = f"ID of {_NAME_SEPARATOR.join(self._groups)!r}" if self._groups else "row"
            raise ValueError(
                f"The stratum {messages.format_values(singles)} of {name!r} has only one sampling "
                f"unit (one {unit}), so its variance cannot be estimated. Merge it with a similar "
                "stratum, keeping their units distinct. If you filtered the table, pass the "
                "entire table and select the rows with subset=."
            )


def _read_ids(columns: Mapping[str, Any], keyword: str, rows: RowSelection) -> dict[str, Any]:
    return {name: read_cluster_ids(rows.align(values, keyword)) for name, values in columns.items()}


def _describe_cluster_count(design: StudyDesign, name: str) -> tuple[str, ...]:
    if design.strata or design.n_units >= _MIN_CLUSTERS:
        return ()
    return (
        f"{name!r} has only {design.n_units} clusters, which limit the degrees of freedom to "
        f"{design.n_units - 1}. If its IDs restart in each stratum or site, name that column in "
        "strata=, or list both in groups=.",
    )
