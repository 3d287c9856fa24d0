"""Detection of rows that are copies of one subject, or counts of several subjects."""

import numpy as np

from rocformula._core.typing import Floats, Ints

_MAX_COINCIDENTAL_PAIRS = 0.01


def _factorize_rows(*columns: np.ndarray) -> tuple[Ints, Ints]:
    """Return the first row of each distinct row, and each row's index among those."""
    # Adding 0.0 turns -0.0 into 0.0, which has other bytes.
    rows = np.ascontiguousarray(np.column_stack(columns) + 0.0)
    keys = rows.view(np.dtype((np.void, rows.strides[0])))[:, 0]
    _, first_rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    return first_rows, codes


def find_copies(markers: Floats, *codes: Ints) -> tuple[Ints, Ints] | None:
    """Return the row of each subject and the subject of each row; None if no row is a copy.

    Rows that are equal in ``markers`` and ``codes`` are copies, unless the markers are so coarse
    that different subjects would be equal.
    """
    first_rows, subject_codes = _factorize_rows(markers, *codes)
    if len(first_rows) == len(markers):
        return None
    n_pairs = len(first_rows) * (len(first_rows) - 1) / 2
    expected_pairs = n_pairs
    for marker in markers[first_rows].T:
        counts = np.unique(marker, return_counts=True)[1]
        expected_pairs *= (counts @ (counts - 1) / 2 + 1) / (n_pairs + 1)
    return (first_rows, subject_codes) if expected_pairs < _MAX_COINCIDENTAL_PAIRS else None


def is_frequency_table(markers: Floats, class_codes: Ints) -> bool:
    """Return whether most patterns of markers occur in several classes, and never twice in one."""
    _, pattern_codes = _factorize_rows(markers)
    is_shared = np.bincount(pattern_codes)[pattern_codes] > 1
    n_cells = len(_factorize_rows(pattern_codes, class_codes)[0])
    return n_cells == len(markers) and bool(is_shared.mean() > 0.5)
