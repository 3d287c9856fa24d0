"""The IDs of ``groups=``. Results are paired by digests, so saved files contain no raw IDs."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from rocformula._core.typing import Ints
from rocformula._data.columns import Level, as_level

type Digests = NDArray[np.uint64]
type SubjectIds = tuple[Level, ...] | Digests  # hashed lazily


def hash_subject_ids(ids: SubjectIds, indices: Ints | None = None) -> Digests:
    """Return a platform-independent digest of each ID at ``indices``, by default of all."""
    if isinstance(ids, np.ndarray):
        return ids if indices is None else ids[indices]
    selected_ids = ids if indices is None else (ids[index] for index in indices)
    digests = (
        blake2b(ascii(as_level(subject_id)).encode(), digest_size=8).digest()
        for subject_id in selected_ids
    )
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)
