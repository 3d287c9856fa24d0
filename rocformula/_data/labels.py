"""Encoding of class labels and cluster IDs, tolerant of letter case, padding and dtype."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._core.typing import Floats
from rocformula._data import messages
from rocformula._data.columns import (
    CodedColumn,
    Level,
    as_level,
    check_placeholders,
    factorize,
    get_declared_levels,
    get_sort_key,
    parse_level,
    relabel,
    sample_levels,
)
from rocformula._data.limits import MAX_CLASSES, MAX_SEARCH_CLASSES, has_too_many_labels
from rocformula._data.validation import check_unused, is_search, validate_choice

BINARY_CLASS_NAMES = ("controls", "cases")
_MAX_ROWS_WITH_SINGLETONS = 50  # in a sample this small, a real class can have one subject


class ClassLabels(NamedTuple):
    """The name of the class column and each class's label, by class code. Controls come first."""

    name: str
    levels: tuple[Level, ...]

    @property
    def is_multiclass(self) -> bool:
        """Whether there are more than two classes."""
        return len(self.levels) > 2

    @property
    def titles(self) -> list[str]:
        """A short name for each class."""
        if not self.is_multiclass:
            return list(BINARY_CLASS_NAMES)
        return [
            level if isinstance(level, str) else f"{self.name} {level}" for level in self.levels
        ]

    @property
    def plurals(self) -> list[str]:
        """A plural noun for the subjects of each class."""
        if not self.is_multiclass:
            return list(BINARY_CLASS_NAMES)
        return [f"{title} subjects" for title in self.titles]

    @property
    def numeric_values(self) -> Floats:
        """Each class's value in a nonlinear mean: a numeric multiclass label, or else the code."""
        is_numeric = self.is_multiclass and not _has_strings(self.levels)
        return np.array(self.levels if is_numeric else range(len(self.levels)), dtype=float)

    def find_code(self, label: Any, error_prefix: str = "") -> int:
        """Return the class code of ``label``."""
        get_key = _select_key_function(self.levels)
        keys = list(map(get_key, self.levels))
        if not pd.api.types.is_scalar(label) or get_key(label) not in keys:
            raise ValueError(
                f"{error_prefix}{label!r} is not among the categories "
                f"{messages.format_values(self.levels, 12)}."
            )
        return keys.index(get_key(label))


class ClassOrder(NamedTuple):
    """A regression's ``order=`` and ``reference=``.

    With two classes the reference is the controls, so ``is_reversed`` if it was listed second.
    """

    levels: tuple[Level, ...] | None = None
    reference: int = 0
    is_reversed: bool = False

    @classmethod
    def from_keywords(cls, order: Any, reference: Any, positive: Any) -> ClassOrder:
        """Validate ``order=``, ``reference=`` and ``positive=`` together."""
        if order is None:
            check_unused("without order=; positive= names the cases", reference=reference)
            return cls()
        check_unused("together with order=", positive=positive)
        if is_search(order):
            raise ValueError("A regression cannot search for the order. List the grades in order=.")
        if len(levels := tuple(_validate_order(order))) < 2:
            raise ValueError(f"order= must list at least two grades, not {order!r}.")
        reference_code = read_reference(reference, ClassLabels("", levels), order)
        if len(levels) == 2 and reference_code == 1:
            return cls(levels[::-1], is_reversed=True)
        return cls(levels, reference_code)


def normalize_label(label: Any) -> Level:
    """Return ``label`` without differences of letter case, padding and dtype."""
    level = parse_level(as_level(label))
    return level.casefold() if isinstance(level, str) else level


def read_status(
    values: pd.Series, name: str, positive: Any, order: tuple[Level, ...] | None = None
) -> tuple[CodedColumn, ClassLabels]:
    """Code a status column as 0 for a control and 1 for a case, or by its index in ``order``."""
    if order is not None:
        return code_labels(values, name, order, "order="), ClassLabels(name, order)
    column = _merge_spellings(_read_labels(values, name))
    levels = column.levels
    keys = list(map(normalize_label, levels))
    levels_text = messages.format_values(levels) or "none"
    if len(levels) != 2:
        replaced = "" if positive is None else " instead of positive="
        hint = (
            f"For grades of disease, list them in order={replaced}, "
            "from the healthiest to the most diseased. Otherwise recode the column, or keep the "
            "rows of two labels by filtering the data or with subset=."
        )
        if len(levels) < 2:
            hint = "Both cases and controls are needed."
        elif name in levels:
            hint = messages.REPEATED_HEADER_HINT
        raise ValueError(f"The status {name!r} must have two labels, but has {levels_text}. {hint}")
    if positive is None and set(keys) != {0, 1}:
        raise ValueError(
            f"The status {name!r} has the labels {levels_text}. "
            "Say which one means diseased with positive=."
        )
    case_key = 1 if positive is None else normalize_label(positive)
    if case_key not in keys:
        raise ValueError(
            f"positive={positive!r} is not among the labels of {name!r}: {levels_text}."
        )
    case_index = keys.index(case_key)
    labels = ClassLabels(name, (levels[1 - case_index], levels[case_index]))
    return (column if case_index else column.recode([1, 0], levels[::-1])), labels


def code_status(values: pd.Series, labels: ClassLabels) -> CodedColumn:
    """Code the status of new rows by the labels of the fit."""
    return code_labels(values, labels.name, labels.levels, "the fit")


def _read_ordered_classes(values: pd.Series, name: str, order: Any) -> CodedColumn:
    """Code the classes in ascending order, or in sorted order for ``order="search"``."""
    if order is not None and not is_search(order):
        return code_labels(values, name, _validate_order(order), "order=")
    column = _read_labels(values, name)
    if not column.ordered:
        column = _merge_spellings(column)
    n_classes = len(column.levels)
    if has_too_many_labels(n_classes, len(column), MAX_CLASSES):
        raise _create_class_limit_error(name, str(n_classes))
    if order is not None and n_classes > MAX_SEARCH_CLASSES:
        raise ValueError(
            f"order='search' handles at most {MAX_SEARCH_CLASSES} categories, but {name!r} has "
            f"{n_classes}. List them in order=, or merge some."
        )
    if order is None and not column.ordered and _has_strings(column.levels):
        raise ValueError(
            f"The categories of {name!r} have no order: "
            f"{messages.format_values(column.levels, 12)}. "
            "List them from the lowest score to the highest in order=, or use order='search'."
            + (" With two, positive= names the diseased one." if n_classes == 2 else "")
        )
    if order is not None and column.ordered is None:
        check_placeholders(column.levels, name)
        _check_no_singletons(column, name)
    return column


def read_classes(
    values: pd.Series, name: str, positive: Any, order: Any
) -> tuple[CodedColumn, tuple[str, ...]]:
    """Code two or more classes, with a note on any that are declared but have no subject."""
    if positive is not None:
        check_unused("together with positive=", order=order)
        return read_status(values, name, positive)[0], ()
    column = _read_ordered_classes(values, name, order)
    is_listed = order is not None and not is_search(order)
    if is_listed or not isinstance(values.dtype, pd.CategoricalDtype):
        return column, ()
    get_key = as_level if column.ordered else normalize_label
    used_keys = {"", *map(get_key, column.levels)}
    unused_levels = [
        level for level in get_declared_levels(values) if get_key(level) not in used_keys
    ]
    if not unused_levels:
        return column, ()
    return column, (
        f"Left out, for lack of subjects: {messages.format_values(unused_levels, 12)} of "
        f"{name!r}. The indices and their chance levels are those of the other "
        f"{len(column.levels)} categories.",
    )


def read_direction(direction: Any) -> int:
    """Return 1 if higher values of the marker mean disease, and -1 if lower ones do."""
    return 1 if validate_choice(direction, "direction", ("higher", "lower")) == "higher" else -1


def read_reference(reference: Any, labels: ClassLabels, order: Any = None) -> int:
    """Return the code of the reference class: by default the first, or 0 in an order of 0 and 1."""
    if reference is None and order is not None and {*map(normalize_label, labels.levels)} == {0, 1}:
        reference = 0
    if reference is not None:
        return labels.find_code(reference, "reference=")
    if is_search(order):
        raise ValueError(
            "With order='search', adjust= needs reference= to name the healthy category."
        )
    return 0


def code_labels(values: pd.Series, name: str, levels: Sequence[Level], source: str) -> CodedColumn:
    """Code ``values`` by their index in ``levels``, which errors attribute to ``source``."""
    column = _read_labels(values, name)
    get_key = _select_key_function(levels)
    codes = {get_key(level): code for code, level in enumerate(levels)} | {"": -1}
    if unknown := [level for level in column.levels if get_key(level) not in codes]:
        raise ValueError(
            f"{name!r} has labels that are not in {source}: {messages.format_values(unknown)}. "
            f"The known ones are {messages.format_values(levels, 12)}. Correct the others, or "
            "leave their rows out (subset= does so in a formula)."
        )
    return column.recode([codes[get_key(level)] for level in column.levels], levels)


def _select_key_function(levels: Sequence[Level]) -> Callable[[Any], Level]:
    """Return the key for matching labels. It ignores letter case unless that merges ``levels``."""
    return normalize_label if len(set(map(normalize_label, levels))) == len(levels) else as_level


def _has_strings(levels: Sequence[Level]) -> bool:
    return any(isinstance(level, str) for level in levels)


def read_cluster_ids(values: pd.Series) -> CodedColumn:
    """Code subject IDs in their sorted order, which is numeric if they are distinct numbers."""
    if values.dtype.kind in "biuf":
        codes, unique_ids = pd.factorize(values, sort=True)
        if values.dtype.kind == "f":
            _check_id_precision(unique_ids.to_numpy(), values.name)
        return CodedColumn(codes, tuple(unique_ids.tolist()))
    column = factorize(values)
    numbers = [parse_level(level) for level in column.levels]
    return relabel(column, numbers if len(set(numbers)) == len(numbers) else column.levels)


def _check_id_precision(ids: np.ndarray, name: Hashable) -> None:
    if (np.spacing(np.abs(ids[np.isfinite(ids)])) > 1).any():
        raise ValueError(
            f"The IDs in {'groups' if name is None else name!r} are too long for {ids.dtype}, "
            "which may have rounded different subjects to one ID. Read that column with "
            "dtype='Int64' or dtype=str."
        )


def _read_labels(values: pd.Series, name: Hashable) -> CodedColumn:
    if len(set(map(normalize_label, sample_levels(values)))) > MAX_CLASSES:
        raise _create_class_limit_error(name, f"over {MAX_CLASSES}")
    return factorize(values)


def _check_no_singletons(column: CodedColumn, name: Hashable) -> None:
    """Reject a label that occurs once: without ``order=``, a typo would become a class."""
    if len(column) <= _MAX_ROWS_WITH_SINGLETONS or not _has_strings(column.levels):
        return
    counts = column.count_levels()
    if singletons := [level for level, count in zip(column.levels, counts) if count == 1]:
        raise ValueError(
            f"Only one row of {name!r} has the label {messages.format_values(singletons)}. Correct "
            "it if it is a typing error; if it is a real category, make the column a Categorical."
        )


def _create_class_limit_error(name: Hashable, count: str) -> ValueError:
    return ValueError(
        f"{name!r} has {count} distinct values, too many for diagnostic categories (the limit is "
        f"{MAX_CLASSES}, and about two rows each). If it is the marker, the arguments are "
        "swapped; otherwise group its values, for instance with pandas.cut."
    )


def _merge_spellings(column: CodedColumn) -> CodedColumn:
    """Replace the spellings of each label by the most frequent, and sort the normalized labels."""
    if column.ordered is not None:
        column = relabel(column, [as_level(level) for level in column.levels])
    if not _has_strings(column.levels):
        return column
    spellings: dict[Level, Level] = {}
    for code in np.argsort(-column.count_levels(), kind="stable"):
        spellings.setdefault(normalize_label(column.levels[code]), parse_level(column.levels[code]))
    keys = sorted(spellings, key=get_sort_key)
    codes = {key: code for code, key in enumerate(keys)}
    new_codes = [codes[normalize_label(level)] for level in column.levels]
    return column.recode(new_codes, (spellings[key] for key in keys))


def _validate_order(order: Any) -> list[Level]:
    if not pd.api.types.is_list_like(order, allow_sets=False):
        raise ValueError(f"order= must be a list of the categories or 'search', not {order!r}.")
    levels = [as_level(level) for level in order]
    if len(set(levels)) < len(levels):
        raise ValueError(f"order= lists a category twice: {messages.format_values(levels, 12)}.")
    if len(levels) > MAX_CLASSES:
        raise _create_class_limit_error("order=", str(len(levels)))
    return levels
