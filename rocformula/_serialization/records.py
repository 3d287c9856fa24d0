"""Schemas: explicit, strict mappings between objects and the plain values in a file."""

from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from rocformula._data.messages import format_values

type State = dict[str, Any]


class Schema(NamedTuple):
    """Converts a value to builtin values and NumPy arrays, and back."""

    dump: Callable[[Any], Any]
    load: Callable[[Any], Any]


IDENTITY = Schema(lambda value: value, lambda value: value)


class Field(NamedTuple):
    """The attribute behind a saved key. The last part of a dotted path is the keyword to load."""

    attribute: str
    schema: Schema = IDENTITY

    @property
    def keyword(self) -> str:
        """The keyword under which the loaded value is passed."""
        return self.attribute.rpartition(".")[2]


def define_record(
    build: Callable[..., Any],
    *identity_keys: str,
    omit: Collection[str] = (),
    **other_keys: Field | Schema,
) -> Schema:
    """Return the schema of an object that is saved as a dict and rebuilt by ``build(**keywords)``.

    Keys are part of the file format. A key names its attribute unless it has a `Field`, which a
    renamed attribute needs. A dataclass must have each of its fields saved or listed in ``omit``.
    None is saved as None under any schema.
    """
    by_key = {key: Field(key) for key in identity_keys}
    for key, spec in other_keys.items():
        by_key[key] = spec if isinstance(spec, Field) else Field(key, spec)
    if is_dataclass(build):
        keywords = {*omit, *(field.keyword for field in by_key.values())}
        if mismatch := keywords ^ {field.name for field in fields(build)}:
            raise TypeError(f"The schema of {build} does not match its fields: {sorted(mismatch)}.")

    def dump(item: Any) -> State:
        return {
            key: _convert(field.schema.dump, attrgetter(field.attribute)(item))
            for key, field in by_key.items()
        }

    def load(state: State) -> Any:
        check_keys(state, by_key)
        return build(
            **{
                field.keyword: _convert(field.schema.load, state[key])
                for key, field in by_key.items()
            }
        )

    return Schema(dump, load)


def _convert(function: Callable[[Any], Any], value: Any) -> Any:
    return None if value is None else function(value)


def check_keys(state: State, expected: Collection[str]) -> None:
    """Raise unless a saved dict has exactly the ``expected`` keys."""
    if unknown := sorted(state.keys() - set(expected)):
        raise create_key_error("unknown", unknown)
    if missing := sorted(set(expected) - state.keys()):
        raise create_key_error("missing", missing)


def create_key_error(problem: str, keys: Collection[str]) -> ValueError:
    """Return the error for a file whose keys do not match its format."""
    return ValueError(
        f"The saved result has {problem} keys: {format_values(keys)}. The file is damaged, or was "
        "written by an unreleased version of rocformula."
    )
