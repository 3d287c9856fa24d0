"""Conversion of one column of any dtype to float64 numbers or to coded levels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from rocformula._core.typing import Bools, Floats, Ints
from rocformula._data.limits import MAX_LEVELS, MAX_SPARSE_LEVELS, create_level_limit_error
from rocformula._data.messages import (
    REPEATED_HEADER_HINT,
    format_row_count,
    format_values,
    quote_column_name,
)
from rocformula._data.tables import MAX_EXACT_INTEGER

type Level = str | int | float | bool
# How a formula uses a column:
#   "numbers"          in arithmetic
#   "either"           in a way that does not determine the type
#   "levels"           in C()
#   "numbered levels"  in C(), with a level given as a number
#   "text"             in a comparison with a string
type ColumnUse = Literal["numbers", "either", "levels", "numbered levels", "text"]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?inf", re.ASCII)
_LOCALIZED_NUMBER = re.compile(r"[-+−]?\d[\d.,'’ ]*[,'’ ]\d+(\.\d+)?([eE][-+]?\d+)?|−[\d.]+")
# The numbers that each option of pandas.read_csv can parse.
_NUMBER_FORMATS = {
    "decimal=','": r"[-+]?\d+,\d+([eE][-+]?\d+)?",
    "thousands=','": r"[-+]?[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?",
    "thousands=' '": r"[-+]?\d{1,3}( \d{3})+(\.\d+)?",
    'thousands="\'"': r"[-+]?\d{1,3}('\d{3})+(\.\d+)?",
    "decimal=',', thousands='.'": r"[-+]?(\d{1,3}(\.\d{3})+|\d+),\d+",
    "decimal=',', thousands=' '": r"[-+]?(\d{1,3}( \d{3})+|\d+)(,\d+)?",
}
_NUMBER_WITH_AFFIX = re.compile(r"[<>≤≥=~$€£'(]* ?[-+−]?[\d.,]*\d( ?[%*)€]| [^\d\s]\S*)?")
_ZERO_PADDED_INTEGER = re.compile(r"0\d+", re.ASCII)
_N_SAMPLE_ROWS = 4_000
_ZERO_WIDTH_CHARACTERS = dict.fromkeys(map(ord, "\0\u200b\u200e\u200f\ufeff"))
_MISSING_PLACEHOLDERS = {"?", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"}
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class CodedColumn:
    """A categorical column: `codes` index `levels`, and -1 marks a missing value."""

    codes: Ints
    levels: tuple[Level, ...]
    ordered: bool | None = None  # None unless the column was a pandas Categorical

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> CodedColumn:
        return replace(self, codes=self.codes[rows])

    def count_levels(self) -> Ints:
        """Return the number of rows at each level."""
        valid_codes = self.codes[self.codes >= 0] if self.codes.min(initial=0) < 0 else self.codes
        return np.bincount(valid_codes, minlength=len(self.levels))

    def recode(self, new_codes: Sequence[int] | Ints, levels: Iterable[Level]) -> CodedColumn:
        """Map level i to ``levels[new_codes[i]]``."""
        lookup = np.append(np.asarray(new_codes, dtype=np.intp), -1)
        return CodedColumn(lookup[self.codes], tuple(levels), self.ordered)

    def compact(self) -> CodedColumn:
        """Remove the levels that no row has."""
        is_used = self.count_levels() > 0
        if is_used.all():
            return self
        return self.recode(is_used.cumsum() - 1, compress(self.levels, is_used))

    def to_series(self) -> pd.Series:
        """Convert a column without missing values to a Series of labels."""
        if self.ordered is not None:
            dtype = pd.CategoricalDtype(list(self.levels), self.ordered)
            return pd.Series(pd.Categorical.from_codes(self.codes, dtype=dtype))
        return pd.Series(pd.Series(self.levels).array.take(self.codes))


type Column = Floats | CodedColumn


def as_level(value: Any) -> Level:
    """Normalize a cell to a builtin value: strip whitespace, and convert 2.0 to 2."""
    if isinstance(value, str):
        if not (value.isascii() and value.isprintable()):
            value = unicodedata.normalize("NFC", value).translate(_ZERO_WIDTH_CHARACTERS)
        return " ".join(value.split())
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real | Decimal):
        number = float(str(value)) if isinstance(value, np.float32) else float(value)
        return int(number) if number.is_integer() else number
    return as_level(value.decode() if isinstance(value, bytes) else str(value))


def parse_level(level: Level) -> Level:
    """Parse a string as a number or a boolean; return any other level unchanged."""
    if not isinstance(level, str):
        return level
    if _NUMBER.fullmatch(level):
        return int(level) if level.isdigit() else as_level(float(level))
    return _BOOLEANS.get(level.casefold(), level)


def get_sort_key(level: Level) -> tuple[bool, Level]:
    """Return a key that sorts numbers before strings."""
    return isinstance(level, str), level


def factorize(values: pd.Series) -> CodedColumn:
    """Encode the labels that occur, sorted unless Categorical. A blank string is missing."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = values.array.codes.astype(np.intp)
        return CodedColumn(codes, get_declared_levels(values), dtype.ordered).compact()
    if isinstance(dtype, np.dtype) and dtype.kind in "biu" and len(values):
        return _factorize_integers(values.to_numpy())
    try:
        codes, uniques = pd.factorize(values)
    except TypeError:
        raise TypeError(f"Each cell of {values.name!r} must hold one value, not a list.") from None
    return relabel(CodedColumn(codes, ()), [as_level(value) for value in np.asarray(uniques)])


def _factorize_integers(values: np.ndarray) -> CodedColumn:
    minimum, maximum = int(values.min()), int(values.max())
    if max(-minimum, maximum) > 1000:
        codes, uniques = pd.factorize(values, sort=True)
        return CodedColumn(codes, tuple(uniques.tolist()))
    codes = np.subtract(values, minimum, dtype=np.intp, casting="unsafe")
    levels = tuple(np.arange(minimum, maximum + 1).astype(values.dtype).tolist())
    column = CodedColumn(codes, levels)
    return column.compact() if maximum - minimum > 1 else column


def sample_levels(values: pd.Series) -> tuple[Level, ...]:
    """Return the levels in a subsample of a long column, to detect IDs without a full pass."""
    step = len(values) // _N_SAMPLE_ROWS
    return factorize(values.iloc[::step]).levels if step > 5 else ()


def relabel(column: CodedColumn, labels: Sequence[Level]) -> CodedColumn:
    """Rename level i to ``labels[i]``, merging equal labels and sorting them."""
    levels = sorted(set(labels) - {""}, key=get_sort_key)
    code_by_level = {level: code for code, level in enumerate(levels)}
    return column.recode([code_by_level.get(label, -1) for label in labels], levels)


def read_numbers(values: pd.Series, name: Hashable) -> Floats:
    """Read a numeric column, with NaN for missing values. The result may share memory."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    column = read_column(values, name, require_numeric=True)
    assert not isinstance(column, CodedColumn)
    return column


def read_marker(values: pd.Series, name: Hashable) -> Floats:
    """Read like `read_numbers`, but code an ordered Categorical 0, 1, 2... in declared order."""
    if get_ordinal_levels(values, name) is None:
        return read_numbers(values, name)
    codes = values.array.codes
    return np.where(codes < 0, np.nan, codes.astype(float))


def get_ordinal_levels(values: pd.Series, name: Hashable) -> tuple[Level, ...] | None:
    """Return the declared levels of a marker that is coded by rank, and otherwise None.

    Levels that are increasing numbers are not coded by rank, which preserves the marker's units.
    """
    if not (isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered):
        return None
    levels = get_declared_levels(values)
    parsed_levels = [parse_level(as_level(level)) for level in levels]
    numbers = [level for level in parsed_levels if not isinstance(level, str)]
    if len(numbers) == len(levels):
        return None if numbers == sorted(set(numbers)) else levels
    # Stata's value labels mix numbers with strings, where a string denotes a missing-value code.
    if len(numbers) > MAX_SPARSE_LEVELS or not all(isinstance(level, str) for level in levels):
        return None
    return levels


def get_declared_levels(values: pd.Series) -> tuple[Level, ...]:
    """Return the levels of a Categorical, including unused ones."""
    assert isinstance(values.dtype, pd.CategoricalDtype)
    categories = values.dtype.categories
    return tuple(level if isinstance(level, str) else as_level(level) for level in categories)


def read_column(
    values: pd.Series, name: Hashable, *, require_numeric: bool = False, use: ColumnUse = "numbers"
) -> Column:
    """Read a column as numbers, even if they are stored as strings, or else as levels.

    A mixture of numeric and other strings is rejected, unless `use` is as levels or as text.
    """
    dtype = values.dtype
    as_levels = use not in ("numbers", "either")
    if dtype.kind in "fiu" or (require_numeric and dtype.kind == "b"):
        floats = _to_floats(values)
        return factorize(values) if as_levels and _exceeds_exact_integers(floats) else floats
    if isinstance(dtype, pd.CategoricalDtype):
        column = factorize(values)
        if not as_levels:
            _check_numeric_level_count(column, name)
        return column
    if dtype.kind in "mMc":
        raise TypeError(
            f"Column {name!r} has dtype {dtype}. Convert it to real numbers first; for dates, "
            "use the days or years since a reference date."
        )
    _check_string_level_count(values, name, require_numeric)
    column = factorize(values)
    parsed_levels = [parse_level(level) for level in column.levels]
    if use == "text":
        parsed_levels = list(column.levels)
    is_boolean = bool(parsed_levels) and all(isinstance(level, bool) for level in parsed_levels)
    if is_boolean and not require_numeric:
        return relabel(column, parsed_levels)
    strings = [level for level in parsed_levels if isinstance(level, str)]
    if not strings:
        floats = np.array([*parsed_levels, np.nan], dtype=float)
        if use in ("either", "levels") and _are_zero_padded_ids(column.levels):
            if not as_levels:
                _check_numeric_level_count(column, name)
            return column
        # Levels such as "1.1" and "1.10" must not be merged by the conversion.
        if not (as_levels and len(set(floats[:-1])) < len(parsed_levels)):
            return floats[column.codes]
    if require_numeric or (not as_levels and _is_probably_numeric(strings, len(parsed_levels))):
        raise _create_non_numeric_error(name, strings, require_numeric)
    _check_case_duplicates(strings, name)
    if not as_levels:
        check_placeholders(strings, name)
    return column


def _exceeds_exact_integers(floats: Floats) -> bool:
    return bool((np.isfinite(floats) & (np.abs(floats) >= MAX_EXACT_INTEGER)).any())


def _are_zero_padded_ids(levels: Sequence[Level]) -> bool:
    """Return whether `levels` are digit strings such as "05", which are IDs, not measurements."""
    strings = [level for level in levels if isinstance(level, str) and level.isdigit()]
    return len(strings) == len(levels) and any(map(_ZERO_PADDED_INTEGER.fullmatch, strings))


def _check_numeric_level_count(column: CodedColumn, name: Hashable) -> None:
    strings = [level for level in column.levels if isinstance(parse_level(as_level(level)), str)]
    n_numeric = len(column.levels) - len(strings)
    if n_numeric > MAX_SPARSE_LEVELS:
        first_step = f"set {format_values(strings)} to NaN and " if strings else ""
        raise ValueError(
            f"Column {name!r} holds labels, but {n_numeric:,} of them are numbers, so it could be "
            f"a factor or a measurement. For a factor, write C({quote_column_name(name)}). For a "
            f"measurement, {first_step}convert it with .astype(float)."
        )


def _to_floats(values: pd.Series) -> Floats:
    if isinstance(values.dtype, np.dtype):
        floats = values.to_numpy().astype(float, copy=False)
    else:
        floats = values.to_numpy(dtype=float, na_value=np.nan)
    return _round_float32(floats) if is_float32(values.dtype) else floats


def is_float32(dtype: Any) -> bool:
    """Return whether a NumPy or extension `dtype` is a single-precision float."""
    return dtype.kind == "f" and getattr(dtype, "itemsize", 8) == 4


def _round_float32(floats: Floats) -> Floats:
    """Remove the float32 error of short decimals such as 0.1, which would break residual ties."""
    max_magnitude = np.abs(floats).max(where=np.isfinite(floats), initial=0.0)
    if not max_magnitude:
        return floats
    for n_digits in (6, 7):
        rounded = floats.round(n_digits - 1 - int(np.floor(np.log10(max_magnitude))))
        if np.array_equal(rounded.astype(np.float32), floats, equal_nan=True):
            return rounded
    return floats


def _check_string_level_count(values: pd.Series, name: Hashable, require_numeric: bool) -> None:
    levels = sample_levels(values)
    strings = [level for level in map(parse_level, levels) if isinstance(level, str)]
    if len(strings) > MAX_LEVELS:
        if require_numeric or _is_probably_numeric(strings, len(levels)):
            raise _create_non_numeric_error(name, strings, require_numeric)
        raise create_level_limit_error(name, f"over {MAX_LEVELS}", len(values))


def _is_probably_numeric(strings: list[str], n_levels: int) -> bool:
    """Return whether a column with `n_levels`, of which `strings` failed to parse, is numeric."""
    return (
        len(strings) < n_levels
        or any(map(_LOCALIZED_NUMBER.fullmatch, strings))
        or sum(_NUMBER_WITH_AFFIX.fullmatch(text) is not None for text in strings) > 0.75 * n_levels
    )


def _create_non_numeric_error(
    name: Hashable, strings: list[str], require_numeric: bool
) -> ValueError:
    if name in strings:
        hint = REPEATED_HEADER_HINT
    elif format_hint := _diagnose_number_format(strings):
        hint = format_hint
    elif any(re.match(r"[<>≤≥]=? ?[\d.]", text) for text in strings):
        hint = "Replace a value beyond a detection limit by the limit itself."
    else:
        hint = "Correct them, or if they mean 'missing' read the file with na_values=[...]."
        if require_numeric:
            hint += " An ordinal marker can be an ordered Categorical."
    if not require_numeric:
        hint += f" If the values are levels of a factor, write C({quote_column_name(name)})."
    return ValueError(
        f"Column {name!r} has values that are not numbers: {format_values(strings)}. {hint}"
    )


def _diagnose_number_format(strings: list[str]) -> str:
    """Return how to read `strings` if their separators are valid in some locale, or else ""."""
    localized = [text for text in strings if _LOCALIZED_NUMBER.fullmatch(text)]
    if not localized:
        return ""
    if any("−" in text for text in localized):
        return "Replace the typographic minus sign with .str.replace('−', '-')."
    options = [
        option
        for option, pattern in _NUMBER_FORMATS.items()
        if all(re.fullmatch(pattern, text) for text in localized)
    ]
    if not options:
        return ""
    is_ambiguous = options[:2] == list(_NUMBER_FORMATS)[:2]
    hint = f"Read the file with {' or '.join(options[: 1 + is_ambiguous])}"
    if options[0] == "decimal=','":  # that option fails if other cells have decimal points
        hint += "; a decimal comma can also be converted with .str.replace(',', '.')"
    return f"{hint}."


def _check_case_duplicates(strings: list[str], name: Hashable) -> None:
    variants_by_key: dict[str, list[str]] = {}
    for text in strings:
        variants_by_key.setdefault(text.casefold(), []).append(text)
    for variants in variants_by_key.values():
        if len(variants) > 1:
            raise ValueError(
                f"Column {name!r} has levels that differ only in case: {format_values(variants)}. "
                "If they are one level, use .str.lower(); if they are different, make the column "
                "a Categorical with .astype('category')."
            )


def check_placeholders(levels: Iterable[Level], name: Hashable) -> None:
    """Reject a level such as ``?``, which usually denotes a missing value."""
    placeholders = [level for level in levels if str(level).casefold() in _MISSING_PLACEHOLDERS]
    if placeholders:
        raise ValueError(
            f"Column {name!r} has the label {format_values(placeholders)}. If that means "
            "'missing', read the file with na_values=[...]; if it is a real level, make it a "
            "Categorical."
        )


def match_levels(column: CodedColumn, levels: Sequence[Level], name: Hashable) -> CodedColumn:
    """Recode new rows of a factor to the fitted `levels`."""
    code_by_level = {parse_level(as_level(level)): code for code, level in enumerate(levels)}
    code_by_level |= {level: code for code, level in enumerate(levels)}
    new_codes = [
        code_by_level.get(level, code_by_level.get(parse_level(as_level(level)), -1))
        for level in column.levels
    ]
    if unknown := [level for level, code in zip(column.levels, new_codes) if code < 0]:
        raise ValueError(
            f"{name!r} has the level {format_values(unknown)}, which the model does not have. "
            f"Its levels, over all classes, are {format_values(levels, 12)}."
        )
    return column.recode(new_codes, levels)


def find_missing_rows(column: Column, name: Hashable) -> Bools | None:
    """Return the mask of missing values, or None if there are none. Reject infinite values."""
    if isinstance(column, CodedColumn):
        return column.codes < 0 if column.codes.min(initial=0) < 0 else None
    if np.isfinite(column).all():
        return None
    if n_infinite := np.count_nonzero(np.isinf(column)):
        raise ValueError(
            f"Column {name!r} is infinite in {format_row_count(n_infinite)}. "
            "Correct those values, or set them to NaN to drop the rows."
        )
    return np.isnan(column)


def find_incomplete_rows(columns: Iterable[tuple[Hashable, Column]], missing: str) -> Bools | None:
    """Return the mask of rows to drop under the policy `missing`, or None if there are none."""
    if missing not in ("drop", "raise"):
        raise ValueError(f"missing= must be 'drop' or 'raise', not {missing!r}.")
    masks = {
        name: mask
        for name, column in columns
        if (mask := find_missing_rows(column, name)) is not None
    }
    if not masks:
        return None
    is_incomplete = np.logical_or.reduce(list(masks.values()))
    if missing == "drop" and not is_incomplete.all():
        return is_incomplete
    counts = format_missing_counts(masks)
    if is_incomplete.all():
        raise ValueError(
            f"No row is complete. Values are missing for {counts}. Use fewer of those columns, or "
            "fill them in."
        )
    raise ValueError(f"Values are missing for {counts}. Fill them in, or use missing='drop'.")


def format_missing_counts(masks: Mapping[Any, Bools], max_columns: int = 5) -> str:
    """List the columns with the most missing values, and count the other columns."""
    counts = Counter({name: np.count_nonzero(mask) for name, mask in masks.items()})
    text = ", ".join(
        f"{format_values([name])} in {format_row_count(count)}"
        for name, count in counts.most_common(max_columns)
    )
    n_others = len(counts) - max_columns
    return f"{text}, and {n_others:,} more" if n_others > 0 else text


def select_rows(columns: Mapping[Any, Column], mask: Bools) -> dict[Any, Column]:
    """Select the rows in `mask` from every column, and remove unused levels."""
    return {
        name: column[mask].compact() if isinstance(column, CodedColumn) else column[mask]
        for name, column in columns.items()
    }
