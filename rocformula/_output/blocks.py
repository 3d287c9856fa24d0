"""The two block types of a summary: a table and a list of key-value pairs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

type Cells = list[list[str]]  # in row-major order
type Block = Table | KeyValues


def to_single_line(value: object) -> str:
    """Convert `value` to a string, replacing line breaks and control characters by spaces."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", str(value))


def compute_column_widths(cells: Cells) -> list[int]:
    """Return the length of the longest cell in each column."""
    return [max(map(len, column)) for column in zip(*cells)]


@dataclass(frozen=True)
class Table:
    """A DataFrame of strings with an optional title.

    If `index` is true, the first column shows the index, with its name as the header.
    """

    frame: pd.DataFrame
    title: str = ""
    index: bool = True

    def to_cells(self) -> Cells:
        """Return the header row followed by the data rows."""
        header = [self.frame.index.name or "", *self.frame.columns]
        values = self.frame.to_numpy(dtype=object)
        rows = [header, *([label, *row] for label, row in zip(self.frame.index, values))]
        start = 0 if self.index else 1
        return [[to_single_line(cell) for cell in row[start:]] for row in rows]

    def split_columns(self, max_width: int, spacing: int) -> list[Cells]:
        """Split into subtables that fit `max_width` characters; each repeats the first column."""
        cells = self.to_cells()
        widths = compute_column_widths(cells)
        subtables = [[0]]
        for j in range(1, len(widths)):
            used_width = sum(widths[k] + spacing for k in subtables[-1])
            if len(subtables[-1]) > 1 and used_width + widths[j] > max_width:
                subtables.append([0])
            subtables[-1].append(j)
        return [[[row[j] for j in indices] for row in cells] for indices in subtables]


class KeyValues:
    """Key-value pairs, given as a mapping or an iterable, with an optional title."""

    def __init__(
        self, items: Mapping[str, object] | Iterable[tuple[str, object]], title: str = ""
    ) -> None:
        self.items = list(items.items() if isinstance(items, Mapping) else items)
        self.title = title

    @property
    def frame(self) -> pd.DataFrame:
        """The values as one column, indexed by key."""
        cells = self.to_cells()
        return pd.DataFrame({"value": [row[1] for row in cells]}, index=[row[0] for row in cells])

    def to_cells(self) -> Cells:
        """Return one row for each key and its value."""
        return [[to_single_line(key), to_single_line(value)] for key, value in self.items]
