"""Upgrades of a saved state to the current format. Every default for an old file is set here."""

from rocformula._serialization import format_2, format_3
from rocformula._serialization.records import State, create_key_error

_MIGRATIONS = [format_2.migrate_state, format_3.migrate_state]

FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrate_state(version: int, kind: str, state: State) -> State:
    """Return a state that was saved in format ``version`` in the current format."""
    try:
        for migrate in _MIGRATIONS[version - 1 :]:
            state = migrate(kind, state)
    except KeyError as error:
        raise create_key_error("missing", error.args) from None
    return state
