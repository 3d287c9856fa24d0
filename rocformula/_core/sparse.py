"""Operations on a design matrix that may be a dense array or a SciPy sparse array."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from rocformula._core.typing import Floats, Ints

#: A dense array, or a sparse array for a design with a factor of many levels.
type Matrix = Any

_MIN_SPARSE_COLUMNS = 40
_MAX_SPARSE_DENSITY = 0.15
_SUBSAMPLE_SIZE = 31


def convert_to_dense(matrix: Matrix) -> Floats:
    """Return ``matrix`` as a dense array of doubles, without a copy if it is one."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix.astype(np.float64, copy=False)


def compress_if_sparse(matrix: Matrix) -> Matrix:
    """Return a CSR array if ``matrix`` is wide and mostly zero, and otherwise ``matrix`` itself."""
    if sparse.issparse(matrix) or matrix.shape[1] < _MIN_SPARSE_COLUMNS:
        return matrix
    is_nonzero = matrix.T != 0
    if np.count_nonzero(is_nonzero) > _MAX_SPARSE_DENSITY * matrix.size:
        return matrix
    columns, rows = np.divmod(np.flatnonzero(is_nonzero), len(matrix))
    return sparse.csr_array((matrix[rows, columns], (rows, columns)), matrix.shape, dtype=float)


def build_indicators(codes: Ints, n_codes: int, weights: Floats | None = None) -> Matrix:
    """Return the sparse (n, ``n_codes``) matrix with each row's weight, or 1, at its code."""
    values = np.ones(len(codes)) if weights is None else weights
    indices = codes.astype(np.intp, copy=False)
    return sparse.csr_array((values, indices, np.arange(len(codes) + 1)), (len(codes), n_codes))


def center_on_class_medians(matrix: Matrix, class_codes: Ints) -> tuple[Matrix, Floats]:
    """Subtract from a CSR array each class's medians in a subsample; also return those.

    Unlike means, medians keep integers exact and sparse columns sparse.
    """
    medians = np.zeros((int(class_codes.max()) + 1, matrix.shape[1]))
    for code in np.unique(class_codes):
        rows = np.flatnonzero(class_codes == code)
        subsample = matrix[rows[:: -(-len(rows) // _SUBSAMPLE_SIZE)]].toarray()
        medians[code] = np.sort(subsample, axis=0)[len(subsample) // 2]
    return matrix - build_indicators(class_codes, len(medians)) @ sparse.csr_array(medians), medians


def compute_gram(matrix: Matrix, weights: Floats | None = None) -> Floats:
    """Return the dense matrix ``matrix.T @ diag(weights) @ matrix``."""
    weighted = matrix if weights is None else matrix * weights[:, None]
    return convert_to_dense(matrix.T @ weighted)


def check_dense(matrix: Matrix, feature: str) -> None:
    """Raise if ``matrix`` is sparse, since ``feature`` needs a dense design."""
    if sparse.issparse(matrix):
        raise ValueError(
            f"{feature} does not support a design of {matrix.shape[0]:,} rows and "
            f"{matrix.shape[1]:,} columns. Merge the levels of its widest factor to 200 or fewer, "
            "or use CQR or LocationScale with their default curves and no scale=."
        )


def compute_row_keys(matrix: Matrix) -> Floats:
    """Return a random projection of the rows, for sorting them by content in any units."""
    ranges = convert_to_dense(matrix.max(axis=0)) - convert_to_dense(matrix.min(axis=0))
    direction = np.random.default_rng(0).normal(size=len(ranges))
    return matrix @ (direction / np.where(ranges > 0, ranges, 1))
