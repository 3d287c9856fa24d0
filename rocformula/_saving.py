"""Pickling, copying and saving of results, through plain and versioned state."""

import copy
import io
import os
import pickle
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any, ClassVar, Self, override

from rocformula._serialization.checksum import has_checksum, pack_state, unpack_state
from rocformula._serialization.files import replace_file
from rocformula._serialization.migrations import FORMAT_VERSION, migrate_state

type File = str | os.PathLike[str] | IO[bytes]

# The schema of each kind of result, which is imported when it is needed.
_SCHEMAS = {
    "roc": "rocformula._schemas.regression:REGRESSION",
    "stacked": "rocformula._schemas.stacked:STACKED",
    "marginal-effects": "rocformula._schemas.marginal_effects:MARGINAL_EFFECTS",
    "comparison": "rocformula._schemas.scores:COMPARISON",
    "accuracy": "rocformula._schemas.scores:ACCURACY",
    "marker-combination": "rocformula._schemas.scores:COMBINATION",
    "cross-validation": "rocformula._schemas.scores:CROSS_VALIDATION",
    "predictions": "rocformula._schemas.predictions:PREDICTIONS",
}


@cache
def _import_schema(name: str) -> Any:
    # pandas cannot be imported under -X lazy_imports=all, since it relies on its imports' order.
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("normal")
    try:
        return resolve_name(name)
    finally:
        sys.set_lazy_imports(mode)


@dataclass(frozen=True)
class _RestoreCall:
    """An object that is unpickled by calling `restore` with its fields."""

    version: int
    kind: str
    state: dict[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.version, self.kind, self.state)


class _ResultUnpickler(pickle.Unpickler):
    """Imports nothing for another program's pickle, and records why a valid one did not load."""

    restore_error: Exception | None = None
    _has_found_restore = False

    @override
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, restore.__name__):
            self._has_found_restore = True
            return self._call_restore
        if not self._has_found_restore:
            raise pickle.UnpicklingError(f"The pickle starts with {module}.{name}.")
        return super().find_class(module, name)

    def _call_restore(self, version: int, kind: str, state: dict[str, Any]) -> Saveable:
        try:
            return restore(version, kind, state)
        except (ValueError, ImportError, RuntimeError) as error:
            self.restore_error = error
            raise


class Saveable:
    """A mixin that adds `save`, `load`, pickling, deep copies and an HTML repr to a result.

    A file contains the ``__result_kind__`` and the state that its schema dumps. It does not
    reference the class, which can therefore be moved or renamed.
    """

    __result_kind__: ClassVar[str]

    def __saved_state__(self) -> Any:
        """Return the object that the schema of this `__result_kind__` dumps."""
        raise NotImplementedError

    def remove_data(self) -> None:
        """Drop the subject-level data, in place."""
        raise NotImplementedError

    def _build_preview(self) -> Any:
        """Return the summary for a notebook. Override it if `summary` is expensive."""
        return self.summary()  # type: ignore[attr-defined]

    def _repr_html_(self) -> str | None:
        try:
            return self._build_preview().as_html()
        except ValueError:  # too few subjects for a summary, so the notebook shows the repr
            return None

    def __reduce__(self) -> tuple[Any, ...]:
        state = _import_schema(_SCHEMAS[self.__result_kind__]).dump(self.__saved_state__())
        return restore, (FORMAT_VERSION, self.__result_kind__, state)

    def save(self, fname: File, remove_data: bool = False) -> None:
        """Save the result. If writing to a path fails, an existing file is unchanged.

        Parameters
        ----------
        fname : str, path-like or binary file
            The destination.
        remove_data : bool
            Whether to omit the subject-level data from the file. This object retains them.

        Examples
        --------
        >>> res.save("result.pickle")
        """
        result = self
        if remove_data:
            result = copy.deepcopy(self)
            result.remove_data()
        _, (version, kind, state) = result.__reduce__()
        content = pickle.dumps(_RestoreCall(version, kind, pack_state(version, kind, state)))
        if isinstance(fname, str | os.PathLike):
            replace_file(Path(fname).resolve(), content)
        else:
            fname.write(content)

    @classmethod
    def load(cls, fname: File) -> Self:
        """Load a saved result of this class.

        Parameters
        ----------
        fname : str, path-like or binary file
            A file written by `save`. It is a pickle, which can run code, so it must be trusted.

        Returns
        -------
        result
            An instance of this class.

        Examples
        --------
        >>> res.save("result.pickle")
        >>> res = type(res).load("result.pickle")
        """
        result = load(fname)
        if not isinstance(result, cls):
            raise TypeError(f"The file holds a {type(result).__name__}, not a {cls.__name__}.")
        return result


def load(fname: File) -> Any:
    """Load a saved result of any class.

    Parameters
    ----------
    fname : str, path-like or binary file
        A file written by a result's ``save`` method. It is a pickle, which can run code, so it
        must be trusted.

    Returns
    -------
    result
        An object of the class that was saved.

    Examples
    --------
    >>> import rocformula as rf
    >>> rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).save("result.pickle")
    >>> rf.load("result.pickle").hum
    0.75
    """
    content = Path(fname).read_bytes() if isinstance(fname, str | os.PathLike) else fname.read()
    name = fname if isinstance(fname, str | os.PathLike) else getattr(fname, "name", "The file")
    message = f"{name} is not a result saved by rocformula, or it is damaged."
    if not content.startswith(pickle.PROTO):
        raise ValueError(message)
    unpickler = _ResultUnpickler(io.BytesIO(content))
    try:
        result = unpickler.load()
    except Exception as error:  # invalid opcodes and lengths can raise any exception
        if error is unpickler.restore_error:
            raise
        raise ValueError(message) from error
    if not isinstance(result, Saveable):
        raise ValueError(message)
    return result


def restore(version: int, kind: str, state: dict[str, Any]) -> Saveable:
    """Rebuild a result. Saved files reference this function, so it must not be moved."""
    if has_checksum(state):
        state = unpack_state(version, kind, state)
    if version > FORMAT_VERSION or kind not in _SCHEMAS:
        raise ValueError(
            f"This {kind!r} result was saved in format {version} by a newer rocformula than this "
            f"one, which reads formats up to {FORMAT_VERSION}. Upgrade rocformula to load it."
        )
    return _import_schema(_SCHEMAS[kind]).load(migrate_state(version, kind, state))
