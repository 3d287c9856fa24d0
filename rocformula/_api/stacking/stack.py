"""Values that are indexed by horizon or by subgroup, and how they are joined into one."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rocformula._api.accuracy.figures import format_covariate, join_labels
from rocformula._output.tables import COMPARED_COLUMNS

type Key = tuple[Any, ...]

HORIZON = "horizon"


@dataclass(frozen=True)
class Failure:
    """Why one member of a stack has no value."""

    message: str


@dataclass(frozen=True)
class Stack[Value]:
    """A value or a `Failure` for each key, which has an entry for each of ``key_names``."""

    key_names: tuple[str, ...]
    members: Mapping[Key, Value | Failure]

    @classmethod
    def evaluate(
        cls, key_names: tuple[str, ...], keys: Iterable[Key], function: Callable[[Key], Value]
    ) -> Stack[Value]:
        """Call ``function`` for each key. If it fails for all of them, raise the first error."""
        members: dict[Key, Value | Failure] = {}
        errors = []
        for key in keys:
            try:
                members[key] = function(key)
            except ValueError as error:
                members[key] = Failure(str(error))
                errors.append(error)
        if len(errors) == len(members):
            raise errors[0]
        return cls(key_names, members)

    @property
    def values(self) -> dict[Key, Value]:
        """The members that have not failed."""
        return {key: item for key, item in self.members.items() if not isinstance(item, Failure)}

    @property
    def first_value(self) -> Value:
        """The first of `values`."""
        return next(iter(self.values.values()))

    def map[Result](self, function: Callable[[Key, Value], Result]) -> Stack[Result]:
        """Apply ``function`` to each of `values`; the failures stay."""
        values = self.values
        results = Stack.evaluate(self.key_names, values, lambda key: function(key, values[key]))
        members: dict[Key, Any] = {**self.members, **results.members}
        return Stack(self.key_names, members)

    @property
    def index(self) -> pd.Index:
        """The keys, as a pandas index."""
        index = pd.MultiIndex.from_tuples(self.members, names=self.key_names)
        return index if len(self.key_names) > 1 else index.get_level_values(0)

    @property
    def subgroup_names(self) -> tuple[str, ...]:
        """The `key_names` of ``by=``. They precede any horizon."""
        return self.key_names[:-1] if self.key_names[-1] == HORIZON else self.key_names

    def format_key(self, key: Key) -> str:
        """Return text such as "sex = F, horizon = 365"."""
        pairs = zip(self.key_names, key)
        return join_labels(*(f"{name} = {format_covariate(value)}" for name, value in pairs))


def concatenate_tables(stack: Stack[pd.DataFrame]) -> pd.DataFrame:
    """Return the tables one below the other, after a column for each key name.

    A failure has NaN for its results, and the reason in ``note``.
    """
    template = stack.first_value
    tables = [
        _build_blank_table(template, item.message) if isinstance(item, Failure) else item
        for item in stack.members.values()
    ]
    has_row_labels = not all(isinstance(table.index, pd.RangeIndex) for table in tables)
    stacked = pd.concat(tables, ignore_index=not has_row_labels)
    stacked = stacked[list(dict.fromkeys([*template.columns, *stacked.columns]))]
    if "note" in stacked:
        stacked["note"] = stacked["note"].fillna("")
    keys = stack.index.repeat(list(map(len, tables)))
    for position, name in enumerate(stack.key_names):
        column = f"by_{name}" if name in template else name
        padding = [""] * (stacked.columns.nlevels - 1)
        stacked.insert(
            position,
            (column, *padding) if padding else column,
            keys.get_level_values(position).array,
        )
    stacked.attrs = dict(template.attrs)
    if len({str(table.attrs.get("note")) for table in stack.values.values()}) > 1:
        with suppress(KeyError):  # the note is of one member only
            del stacked.attrs["note"]
    return stacked


def _build_blank_table(template: pd.DataFrame, note: str) -> pd.DataFrame:
    """Return the columns of ``template`` that say what was requested, beside the ``note``."""
    if "estimate" not in template:
        return pd.DataFrame({"note": [note]})
    names = template.columns[: template.columns.get_loc("estimate")]
    return template[names.drop(list(COMPARED_COLUMNS), errors="ignore")].assign(note=note)


def join_values(stack: Stack[Any]) -> Any:
    """Join tables by rows, Series as columns, and scalars as a Series; others as a dict."""
    template = stack.first_value
    if isinstance(template, pd.DataFrame):
        return concatenate_tables(stack)
    values = [stack.values.get(key) for key in stack.members]
    if isinstance(template, pd.Series):
        blank = pd.Series(index=template.index)
        columns = [blank if series is None else series for series in values]
        return pd.concat(columns, axis=1).set_axis(stack.index, axis=1)
    if pd.api.types.is_scalar(template):
        return pd.Series(values, stack.index)
    return dict(zip(stack.index, values))
