"""Detection of a factor with many levels among the columns of a design."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import linalg as sparse_linalg

from rocformula._core.sparse import Matrix
from rocformula._core.typing import Floats, Ints


@dataclass(frozen=True)
class FactorColumns:
    """Columns that, with a constant, span exactly the indicators of G groups of rows, the *levels*.

    The columns of ``site * D`` form one factor, with a level for each site and class.
    """

    indices: Ints  # (G - 1,) of the design's columns
    level_codes: Ints  # (n,)
    coding: Matrix  # (G, G - 1) each level's row of those columns

    @property
    def n_levels(self) -> int:
        """The number of levels."""
        return len(self.indices) + 1

    def compute_slopes(self, level_effects: Floats) -> Floats:
        """Return the columns' slopes that reproduce ``level_effects``, up to a constant."""
        matrix = sparse.hstack([self.coding, np.ones((self.n_levels, 1))], format="csc")
        return sparse_linalg.spsolve(matrix, level_effects, permc_spec="NATURAL")[:-1]


def find_factor(design: Matrix) -> FactorColumns | None:
    """Return the widest factor of a CSR ``design``, with its interactions with other factors."""
    factor = None
    indices = np.arange(0)
    for run in sorted(_split_disjoint_runs(design), key=len, reverse=True):
        if factor is not None and len(run) < 2:
            break
        if candidate := _build_factor(design, np.sort(np.append(indices, run))):
            factor = candidate
            indices = factor.indices
    return factor


def _split_disjoint_runs(design: Matrix) -> list[Ints]:
    """Return the runs of consecutive contrast columns that never have a 1 in the same row."""
    design.sort_indices()
    is_contrast = np.ones(design.shape[1], dtype=bool)
    is_contrast[design.indices[np.abs(design.data) != 1]] = False
    is_one = design.data == 1
    rows = np.arange(design.shape[0]).repeat(np.diff(design.indptr))[is_one]
    columns = design.indices[is_one]
    is_same_row = rows[1:] == rows[:-1]
    last_overlaps = np.full(design.shape[1], -1)  # the last earlier column with a 1 in the same row
    np.maximum.at(last_overlaps, columns[1:][is_same_row], columns[:-1][is_same_row])
    runs: list[list[int]] = []
    for column in np.flatnonzero(is_contrast).tolist():
        if not runs or runs[-1][-1] < column - 1 or last_overlaps[column] >= runs[-1][0]:
            runs.append([])
        runs[-1].append(column)
    return list(map(np.array, runs))


def _build_factor(design: Matrix, indices: Ints) -> FactorColumns | None:
    """Return the factor of these columns, if they have one more distinct row than their number."""
    columns = design[:, indices]
    # Sums of random integers are exact, so equal rows have equal keys.
    multipliers = np.random.default_rng(0).integers(2**50, size=len(indices)).astype(float)
    _, first_rows, codes = np.unique(columns @ multipliers, return_index=True, return_inverse=True)
    if len(first_rows) != len(indices) + 1:
        return None
    return FactorColumns(indices, codes, columns[first_rows])
