"""Conversion of ``cv=``, ``n_folds=`` and ``n_repeats=`` to train-test splits."""

import hashlib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from rocformula._core.design.bootstrap import as_seed
from rocformula._core.design.folds import Split, split_stratified_folds
from rocformula._core.design.sample import Sample, take_rows
from rocformula._core.typing import Ints, Seed
from rocformula._data import messages
from rocformula._data.columns import CodedColumn, read_column
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec
from rocformula._data.labels import read_cluster_ids
from rocformula._data.tables import as_series, get_column, get_name
from rocformula._data.validation import check_unused, validate_count

MAX_REPEATS = 1_000
MAX_SPLITS = 10_000
_DEFAULT_FOLDS = 5
_MAX_DEFAULT_REPEATS = 5
_MAX_DEFAULT_TEST_ROWS = 5_000  # summed over the repeats


@dataclass(frozen=True)
class FoldOptions:
    """The keywords of a cross-validation, before validation."""

    cv: Any = None
    n_folds: int | None = None
    n_repeats: int | None = None
    rng: Seed | None = None


@dataclass(frozen=True)
class CVSplits:
    """Splits that are generated on first use, with a ``key`` for caching their results.

    The default stratified folds have an empty ``title``.
    """

    key: tuple[Any, ...]
    title: str
    generate: Callable[[], list[Split]] = field(repr=False)

    @cached_property
    def splits(self) -> list[Split]:
        """The splits, as indices into the complete rows."""
        return self.generate()


def read_splits(
    data: Dataset[DesignSpec], table: pd.DataFrame | None, options: FoldOptions
) -> CVSplits:
    """Validate ``options`` and return their splits. ``table`` is the user's, if it is available."""
    data.check_two_per_class("Cross-validation")
    if isinstance(options.cv, Integral):
        check_unused("beside a number in cv=", n_folds=options.n_folds)
        options = replace(options, cv=None, n_folds=int(options.cv))
    if options.cv is None:
        return _create_stratified_splits(data, options)
    check_unused(
        "beside cv=", n_folds=options.n_folds, n_repeats=options.n_repeats, rng=options.rng
    )
    data.check_has_rows("Cross-validation")
    title, splits = _read_custom_splits(data, table, options.cv)
    digest = hashlib.sha256()
    for split in splits:
        train_rows = split.get_train_rows(len(data.sample))
        _check_split(data, train_rows, split.test_rows, title)
        digest.update(np.r_[train_rows, -1, split.test_rows, -2].tobytes())
    return CVSplits((title, digest.hexdigest()), title, splits.copy)


def _create_stratified_splits(data: Dataset[DesignSpec], options: FoldOptions) -> CVSplits:
    max_folds = min(data.class_unit_counts)
    reason = f" (the smallest category's {'number of IDs' if data.groups_name else 'size'})"
    n_folds = min(_DEFAULT_FOLDS, max_folds) if options.n_folds is None else options.n_folds
    n_folds = validate_count(n_folds, "n_folds", 2, max_folds, reason)
    if (n_repeats := options.n_repeats) is None:
        n_repeats = min(max(_MAX_DEFAULT_TEST_ROWS // data.n_rows, 1), _MAX_DEFAULT_REPEATS)
    n_repeats = validate_count(n_repeats, "n_repeats", 1, MAX_REPEATS)
    seed = as_seed(options.rng)
    generate = partial(split_stratified_folds, data.sample, n_folds, n_repeats, seed)
    return CVSplits((n_folds, n_repeats, seed), "", generate)


def _read_custom_splits(
    data: Dataset[DesignSpec], table: pd.DataFrame | None, cv: Any
) -> tuple[str, list[Split]]:
    if isinstance(cv, str):
        if table is None:
            raise ValueError(
                f"cv={cv!r} names a column, but this result has no table: it was made from arrays, "
                "or copied or loaded. Pass the column itself."
            )
        return _split_by_site(data, get_column(table, cv, "It was given as cv=.").to_numpy(), cv)
    if hasattr(cv, "split") and not isinstance(cv, pd.Series | pd.DataFrame | type):
        splits = _run_splitter(cv, data.sample)
        return f"{len(splits):,} splits by {type(cv).__name__}", splits
    if not isinstance(cv, Iterable):
        raise TypeError(
            "cv= takes a scikit-learn splitter, a column of sites or its name, a list of (train, "
            f"test) positions, or a number of folds; not {cv!r}."
        )
    items = cv if hasattr(cv, "__len__") else list(islice(cv, MAX_SPLITS + 1))
    if isinstance(items, list | tuple) and items and isinstance(items[0], list | tuple):
        pairs = _validate_index_pairs(items, len(data.row_mask))
        return f"{len(pairs):,} given splits", _expand_pairs(pairs, data.table_rows)
    return _split_by_site(data, items, get_name(cv, "site"))


def _split_by_site(data: Dataset[DesignSpec], sites: Any, name: str) -> tuple[str, list[Split]]:
    values = as_series(sites, "cv=")
    if (
        isinstance(sites, pd.Series)
        and sites.index.is_unique
        and data.index.isin(sites.index).all()
    ):
        values = values.loc[data.index]
    elif len(values) == len(data.row_mask):
        values = values.iloc[data.table_rows]
    else:
        raise ValueError(
            f"cv= has {messages.format_row_count(len(values))}, but the data have "
            f"{len(data.row_mask):,}."
        )
    column = read_column(values, name, use="levels")
    column = column.compact() if isinstance(column, CodedColumn) else read_cluster_ids(values)
    if n_missing := np.count_nonzero(column.codes < 0):
        raise ValueError(
            f"{name!r} is missing in {messages.format_row_count(n_missing)}. Fill it in, or "
            "leave them out."
        )
    if not 2 <= len(column.levels) <= MAX_SPLITS:
        raise ValueError(
            f"cv= needs 2 to {MAX_SPLITS:,} sites, but {name!r} has {len(column.levels):,}."
        )
    splits = [Split(np.flatnonzero(column.codes == site)) for site in range(len(column.levels))]
    return f"{len(splits):,} values of {name} left out in turn", splits


def _run_splitter(splitter: Any, sample: Sample) -> list[Split]:
    """Split the rows; if that would split a cluster, split the clusters instead."""

    def split_rows(rows: Ints | slice) -> list[tuple[Ints, Ints]]:
        class_codes = sample.class_codes[rows]
        cluster_codes = take_rows(sample.design.cluster_codes, rows)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            try:
                splits = splitter.split(sample.values[rows], class_codes, cluster_codes)
                pairs = list(islice(splits, MAX_SPLITS + 1))
            except ValueError as error:
                error.add_note(
                    "A splitter's groups are the model's groups=. For sites, use cv='site'."
                )
                raise
        return _validate_index_pairs(pairs, len(class_codes))

    pairs = split_rows(slice(None))
    unit_codes = sample.design.unit_codes
    if not any(np.isin(unit_codes[test], unit_codes[train]).any() for train, test in pairs):
        return [Split(test, train) for train, test in pairs]
    # Each cluster is represented by a row of its highest class.
    order = np.argsort(-sample.class_codes, kind="stable")
    representatives = order[np.unique(unit_codes[order], return_index=True)[1]]
    return _expand_pairs(split_rows(representatives), unit_codes)


def _expand_pairs(pairs: list[tuple[Ints, Ints]], row_keys: Ints) -> list[Split]:
    """Convert (train, test) pairs of keys to splits of the rows that have those ``row_keys``."""
    return [
        Split(np.flatnonzero(np.isin(row_keys, test)), np.flatnonzero(np.isin(row_keys, train)))
        for train, test in pairs
    ]


def _validate_index_pairs(pairs: Any, n_rows: int) -> list[tuple[Ints, Ints]]:
    if not 1 <= len(pairs) <= MAX_SPLITS:
        raise ValueError(f"cv= must give from 1 to {MAX_SPLITS:,} splits.")
    indices = np.arange(n_rows)
    try:
        return [(indices[np.asarray(train)], indices[np.asarray(test)]) for train, test in pairs]
    except IndexError, ValueError:
        raise ValueError(
            "cv= must give (train, test) pairs of positions among "
            f"{messages.format_row_count(n_rows)}. For folds that are fixed beforehand, pass the "
            "column of their labels."
        ) from None


def _check_split(data: Dataset[DesignSpec], train_rows: Ints, test_rows: Ints, title: str) -> None:
    sample = data.sample
    if not len(test_rows):
        raise ValueError(f"One of the {title} holds out no complete row.")
    if np.isin(sample.design.unit_codes[test_rows], sample.design.unit_codes[train_rows]).any():
        unit_text = f"an ID of {data.groups_name!r}" if data.groups_name else "a row"
        raise ValueError(f"cv= puts {unit_text} both in a training part and in its held-out part.")
    counts = np.bincount(sample.class_codes[train_rows] + 1, minlength=sample.n_classes + 1)[1:]
    if absent := [level for level, count in zip(data.labels.levels, counts) if not count]:
        raise ValueError(
            f"With {title}, a training part has no subject of {messages.format_values(absent)} in "
            f"{data.labels.name!r}. Every category must occur in at least two parts."
        )
