"""The checksum that `save` adds to a state. It detects damage, but not deliberate changes."""

import hashlib
import pickle

from rocformula._serialization.records import State

_KEYS = frozenset(["sha256", "pickled_state"])


def pack_state(version: int, kind: str, state: State) -> State:
    """Return ``state`` as bytes, with a digest that also covers ``version`` and ``kind``."""
    content = pickle.dumps(state)
    return {"sha256": _compute_digest(version, kind, content), "pickled_state": content}


def has_checksum(state: State) -> bool:
    """Return whether ``state`` is the output of `pack_state`, even if one key is damaged."""
    return not _KEYS.isdisjoint(state)


def unpack_state(version: int, kind: str, packed: State) -> State:
    """Verify the output of `pack_state` before any of it is unpickled, and return the state."""
    content = packed.get("pickled_state")
    if not isinstance(content, bytes) or packed.get("sha256") != _compute_digest(
        version, kind, content
    ):
        raise ValueError(
            "The saved result is damaged: its content does not match its checksum. Restore the "
            "file from a backup, or refit the model."
        )
    return pickle.loads(content)


def _compute_digest(version: int, kind: str, content: bytes) -> bytes:
    digest = hashlib.sha256(ascii((version, kind)).encode())
    digest.update(content)
    return digest.digest()
