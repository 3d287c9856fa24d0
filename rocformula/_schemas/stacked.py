"""The schema of results by horizon or by subgroup."""

from typing import Any

import pandas as pd

from rocformula._api.stacking.results import StackedResults
from rocformula._api.stacking.stack import Failure, Key, Stack
from rocformula._serialization.records import Schema, State, check_keys


def _dump_key(key: Key) -> Key:
    return tuple(item.to_timedelta64() if isinstance(item, pd.Timedelta) else item for item in key)


def _load_key(key: Key) -> Key:
    return tuple(pd.Index([item]).item() for item in key)


def _dump_stacked(state: State) -> State:
    # Each member is a saved result in its own right, with its own format version.
    stack = state["stack"]
    members = stack.members.values()
    return {
        "key_names": stack.key_names,
        "keys": list(map(_dump_key, stack.members)),
        "members": [item.message if isinstance(item, Failure) else item for item in members],
        "overall": state["overall"],
        "notes": state["notes"],
    }


def _load_stacked(state: State) -> StackedResults:
    check_keys(state, ["key_names", "keys", "members", "overall", "notes"])
    members: dict[Key, Any] = {
        _load_key(key): Failure(item) if isinstance(item, str) else item
        for key, item in zip(state["keys"], state["members"], strict=True)
    }
    return StackedResults(Stack(state["key_names"], members), state["overall"], state["notes"])


STACKED = Schema(_dump_stacked, _load_stacked)
