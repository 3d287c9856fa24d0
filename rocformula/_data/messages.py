"""Formatting for error messages, and diagnosis of a missing column."""

import difflib
import keyword
import re
import unicodedata
from collections.abc import Hashable, Iterable
from itertools import islice

import numpy as np
import pandas as pd

QUOTED_TEXT = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
REPEATED_HEADER_HINT = "The header is repeated among the data: drop those rows."
_SEPARATORS = (";", "\t", "|", ",")
_MAX_REPR_LENGTH = 60


def format_values(values: Iterable[object], max_count: int = 6) -> str:
    """Join the reprs of the first `max_count` values."""
    head = list(islice(values, max_count + 1))
    reprs = [_format_value(value) for value in head[:max_count]]
    if len(head) > max_count:
        reprs.append("...")
    return ", ".join(reprs)


def _format_value(value: object) -> str:
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= _MAX_REPR_LENGTH else text[: _MAX_REPR_LENGTH - 3] + "..."


def format_row_count(count: int | np.integer) -> str:
    """Format `count` as "1 row" or "2 rows"."""
    return "1 row" if count == 1 else f"{count:,} rows"


def quote_column_name(name: Hashable) -> str:
    """Return the formula code that references the column `name`."""
    if isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name):
        # Python normalizes identifiers: the micro sign, for example, becomes a Greek mu.
        return name if unicodedata.is_normalized("NFKC", name) else f"Q({name!r})"
    return f"Q({name!r})"


def get_quoting_hint(formula: str, names: Iterable[Hashable]) -> str:
    """Return a hint if `formula` has an unquoted column name that is not an identifier."""
    unquoted = re.sub(QUOTED_TEXT, "", formula)
    for name in sorted((name for name in names if isinstance(name, str)), key=len, reverse=True):
        stripped = name.strip()
        needs_quotes = quote_column_name(stripped) != stripped and re.search(r"[^\W\d]", name)
        if needs_quotes and re.search(rf"(?<!\w){re.escape(stripped)}(?!\w)", unquoted):
            return f"In a formula, write the column {name!r} as {quote_column_name(name)}."
    return ""


def create_missing_column_error(name: Hashable, frame: pd.DataFrame, hint: str = "") -> ValueError:
    """Create the error for a column that is not in `frame`, with the most probable cause."""
    cause = _diagnose_table_layout(str(name), frame) or _suggest_similar_name(str(name), frame)
    sentences = [f"There is no column {name!r}.", cause, hint]
    if not cause and len(frame.columns):
        sentences.append(f"The columns are {format_values(frame.columns, 15)}.")
    return ValueError(" ".join(filter(None, sentences)))


def create_missing_table_error(keyword: str, name: str) -> TypeError:
    """Create the error for a column `name` in ``keyword=``, in a call that has no table."""
    return TypeError(
        f"{keyword}={name!r} names a column, so pass its table as data=, or use from_formula."
    )


def _diagnose_table_layout(name: str, frame: pd.DataFrame) -> str:
    """Return a hint if `name` is in the index, in an unsplit header or in a data row."""
    if name in frame.index.names:
        return "It is in the index: call reset_index() first."
    for column in frame.columns[:1000]:
        if isinstance(column, tuple) and name in column:
            return (
                "The table has several header rows: keep one with "
                f"data.columns = [name[{column.index(name)}] or name[0] for name in data.columns]."
            )
    for header in map(str, frame.columns[:3]):
        for separator in _SEPARATORS:
            if separator in header and name in _split_fields(header):
                return (
                    f"The header {format_values([header])} was not split into columns: "
                    f"read the file with pandas.read_csv(..., sep={separator!r})."
                )
    for row_number, (label, *cells) in enumerate(frame.iloc[:20, :200].itertuples(name=None), 1):
        if not all(isinstance(cell, str) or pd.isna(cell) is True for cell in cells):
            continue
        cells += label if isinstance(label, tuple) else [label]
        if any(isinstance(cell, str) and name in _split_fields(cell) for cell in cells):
            return (
                f"That name is in data row {row_number}, so other lines precede the header: "
                f"read the file with pandas.read_csv(..., header={row_number})."
            )
    return ""


def _split_fields(line: str) -> list[str]:
    return [field.strip(" \"'") for field in re.split(f"[{''.join(_SEPARATORS)}]", line)]


def _suggest_similar_name(name: str, frame: pd.DataFrame) -> str:
    columns = {str(column).strip().casefold(): column for column in frame.columns}
    matches = difflib.get_close_matches(name.strip().casefold(), columns, n=1, cutoff=0.75)
    if not matches:
        return ""
    closest = columns[matches[0]]
    if isinstance(closest, str) and closest != closest.strip():
        return f"The name {closest!r} is padded: use data.rename(columns=str.strip)."
    return f"Did you mean {closest!r}?"
