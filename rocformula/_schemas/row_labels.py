"""Serialization of a pandas index as builtin values and NumPy arrays."""

import contextlib
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any, cast
from uuid import UUID

import numpy as np
import pandas as pd

from rocformula._data.columns import as_level

# A time zone's name, or a fixed offset in seconds and its name.
type ZoneState = str | tuple[float, str] | None

_BUILTIN_TYPES = (str, int, float, bool, bytes, type(None))


def dump_index(index: pd.Index) -> list[tuple[Any, Any, ZoneState]]:
    """Serialize the name, labels and time zone of each level of `index`."""
    # get_level_values would match an integer against the level names first.
    unnamed_index = index.set_names([None] * index.nlevels)
    state = []
    for level_index, name in enumerate(index.names):
        level = unnamed_index.get_level_values(level_index)
        zone = getattr(level, "tz", None)
        labels: Any
        if isinstance(level, pd.RangeIndex):
            labels = range(level.start, level.stop, level.step)
        elif zone or (isinstance(level.dtype, np.dtype) and level.dtype != object):
            # Copy, since a view would retain the labels of unused rows.
            labels = np.array(cast(pd.DatetimeIndex, level).tz_convert(None) if zone else level)
        else:
            labels = [
                label if type(label) is str else _dump_label(label) for label in level.tolist()
            ]
        state.append((_dump_label(name), labels, _dump_zone(zone)))
    return state


def load_index(state: list[tuple[Any, Any, ZoneState]]) -> pd.Index:
    """Deserialize the output of `dump_index`."""
    levels = []
    for name, labels, zone in state:
        if isinstance(labels, list):
            labels = [_load_label(label) if type(label) is tuple else label for label in labels]
        level = pd.Index(labels, name=_load_label(name), tupleize_cols=False)
        levels.append(_convert_from_utc(level, zone))
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _dump_label(label: Any) -> Any:
    """Return a builtin scalar unchanged, and any other label as a tagged tuple."""
    match label:
        case _ if type(label) in _BUILTIN_TYPES or isinstance(label, np.generic):
            return label
        case pd.api.typing.NAType() | pd.api.typing.NaTType():
            return ("NA" if label is pd.NA else "NaT",)
        case tuple():
            return "tuple", *map(_dump_label, label)
        case pd.Timestamp():
            return "timestamp", label.to_datetime64(), _dump_zone(label.tzinfo)
        case datetime():
            return "datetime", _dump_label(pd.Timestamp(label))
        case date() | time():
            return "date" if isinstance(label, date) else "time", label.isoformat()
        case pd.Timedelta():
            return "duration", label.to_timedelta64()
        case timedelta():
            return "timedelta", label.days, label.seconds, label.microseconds
        case pd.Period():
            return "period", label.ordinal, label.freqstr
        case pd.Interval():
            return "interval", _dump_label(label.left), _dump_label(label.right), label.closed
        case UUID() | Decimal():
            return "uuid" if isinstance(label, UUID) else "decimal", str(label)
    return as_level(label)


# The tags are part of the file format.
_LOADERS: dict[str, Callable[..., Any]] = {
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "tuple": lambda *items: tuple(map(_load_label, items)),
    "timestamp": lambda utc_time, zone: _convert_from_utc(pd.Timestamp(utc_time), zone),
    "datetime": lambda timestamp: _load_label(timestamp).to_pydatetime(),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "duration": pd.Timedelta,
    "timedelta": timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": lambda left, right, closed: pd.Interval(
        _load_label(left), _load_label(right), closed
    ),
    "uuid": UUID,
    "decimal": Decimal,
}


def _load_label(label: Any) -> Any:
    if type(label) is not tuple:
        return label
    tag, *fields = label
    return _LOADERS[tag](*fields)


def _dump_zone(zone: tzinfo | None) -> ZoneState:
    if zone is None:
        return None
    if zone is not UTC and (offset := zone.utcoffset(None)) is not None:
        return offset.total_seconds(), zone.tzname(None) or str(zone)
    match = re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.+)'\)", str(zone))
    return f"dateutil/{match[1]}" if match else str(zone)


def _convert_from_utc(timestamps: Any, zone: ZoneState) -> Any:
    """Convert UTC `timestamps` to `zone`; leave them in UTC if the system lacks that zone."""
    if not zone:
        return timestamps
    timestamps = timestamps.tz_localize("UTC")
    target_zone = zone if isinstance(zone, str) else timezone(timedelta(seconds=zone[0]), zone[1])
    with contextlib.suppress(KeyError, ValueError, OSError):
        if (converted := timestamps.tz_convert(target_zone)).tz is not None:
            return converted
    return timestamps
