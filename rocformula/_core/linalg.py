"""Scale-invariant linear algebra: whitening, principal axes and detection of dependent columns."""

from collections.abc import Iterable, Iterator

import numpy as np
lazy from scipy import linalg, sparse

from rocformula._core.batches import split_batches
from rocformula._core.sparse import (
    Matrix,
    build_indicators,
    center_on_class_medians,
    compress_if_sparse,
    compute_gram,
)
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_MIN_EIGENVALUE = 1e-13  # of a correlation matrix that counts as nonsingular
_MIN_PIVOT = 1e-10  # of a reliable Cholesky factorization, relative to the diagonal
_GRAM_RIDGE = 1e-12
_MIN_GRAM_PIVOT = 1e-9  # the ridge's effect on the pivot of a dependent column is smaller
_RANK_RTOL = 1e-7  # as in R's lm: the minimum ratio of a column's residual norm to its norm
_ROUNDING_ERROR = 16 * float(np.finfo(float).eps)
_MIN_SUBSAMPLE_SIZE = 500
_CELLS_IN_CACHE = 30_000


class RankError(SolverError):
    """The rows with positive weight do not identify the slopes."""


def compute_row_products(left: Floats, right: Floats) -> Floats:
    """Return the inner product of each row of ``left`` with the same row of ``right``."""
    return (left[:, None] @ right[:, :, None])[:, 0, 0]


def normalize_rows(vectors: Floats) -> Floats:
    """Scale ``vectors`` to unit norm along the last axis; zero vectors are unchanged."""
    norms = np.sqrt((vectors**2).sum(axis=-1, keepdims=True))
    return vectors / np.where(norms > 0, norms, 1)


def get_cache_row_count(matrix: Floats) -> int:
    """Return the number of rows of a tall ``matrix`` to process per cache-sized batch."""
    return max(_CELLS_IN_CACHE // matrix.shape[1], 10 * matrix.shape[1])


def compute_correlation_axes(gram: Floats) -> tuple[Floats, Floats]:
    """Return the ascending eigenvalues of the correlation matrix, and a whitening matrix."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    norms[norms == 0] = np.inf
    eigenvalues, axes = np.linalg.eigh(gram / norms / norms[:, None])
    return eigenvalues, axes.T / norms / np.sqrt(np.maximum(eigenvalues, _MIN_EIGENVALUE))[:, None]


def compute_varying_axes(gram: Floats, tolerance: float) -> Floats:
    """Return W such that ``W @ gram @ W.T`` is the identity.

    Axes whose eigenvalue in the correlation matrix is at most ``tolerance`` are omitted.
    """
    eigenvalues, axes = compute_correlation_axes(gram)
    return axes[eigenvalues > tolerance]


def invert_gram(gram: Floats) -> Floats:
    """Return the inverse of a Gram matrix or, if it is singular, a generalized inverse."""
    factor, error_code = linalg.lapack.dpotrf(gram)
    if error_code or (factor.diagonal() ** 2 <= _MIN_PIVOT * gram.diagonal()).any():
        axes = compute_varying_axes(gram, 10 * _MIN_EIGENVALUE)
        return axes.T @ axes
    upper = linalg.lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = np.add(upper, upper.T, order="C")
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


def compute_whitener(gram: Floats) -> Floats:
    """Return a square whitening matrix for the Gram matrix of a mean function's Jacobian."""
    if np.isfinite(gram).all():
        axes = compute_varying_axes(gram, _MIN_EIGENVALUE)
        if len(axes) == len(gram):
            return axes
        defect = f"has rank {len(axes)} for {len(gram)} parameters"
    else:
        defect = "is not finite"
    raise SolverError(
        f"The slopes are not identified: the Jacobian of the mean {defect}. Remove redundant "
        "parameters or, for a nonlinear mean, pass other values in start=."
    )


def compute_principal_axes(centered: Floats) -> tuple[Floats, Floats]:
    """Return the descending standard deviations along the principal axes, and the axes as rows."""
    batches = split_batches(len(centered), get_cache_row_count(centered))
    r_factors = _stack_r_factors(centered[rows] for rows in batches)
    _, singular_values, axes = np.linalg.svd(r_factors, full_matrices=False)
    return singular_values / np.sqrt(len(centered) - 1), axes


def compute_leading_axes(centered: Floats) -> tuple[Floats, Floats]:
    """Approximate `compute_principal_axes` in a quarter of the time, from the Gram matrix.

    Standard deviations below 1e-7 times the largest are inaccurate.
    """
    if len(centered) <= centered.shape[1]:
        return compute_principal_axes(centered)
    eigenvalues, axes = np.linalg.eigh(centered.T @ centered)
    return np.sqrt(eigenvalues[::-1].clip(0) / (len(centered) - 1)), axes.T[::-1]


def _stack_r_factors(blocks: Iterable[Floats]) -> Floats:
    """Stack the R factors of ``blocks``: a short matrix with the Gram matrix of all their rows."""
    return np.vstack([np.linalg.qr(block, mode="r") for block in blocks])


def find_dependent_columns(matrix: Floats, atol: float, rtol: float = 0.0) -> dict[int, list[int]]:
    """Map each column that depends linearly on earlier columns to the indices of those columns.

    A column is dependent if its residual norm is at most ``atol``, or ``rtol`` times its norm.
    """
    norms = np.linalg.norm(matrix, axis=0)
    basis = np.empty((min(matrix.shape), len(matrix)))
    independent: list[int] = []
    dependencies: dict[int, list[int]] = {}
    for j, column in enumerate(matrix.T):
        current_basis = basis[: len(independent)]
        residual = column - current_basis @ column @ current_basis
        residual -= current_basis @ residual @ current_basis
        if (residual_norm := np.linalg.norm(residual)) > max(rtol * norms[j], atol):
            basis[len(independent)] = residual / residual_norm
            independent.append(j)
        else:
            dependencies[j] = []
    if nonzero_dependent := [j for j in dependencies if norms[j] > atol]:
        regressors = matrix[:, independent] / norms[independent]
        coefficients = np.linalg.lstsq(regressors, matrix[:, nonzero_dependent])[0]
        for j, magnitudes in zip(nonzero_dependent, np.abs(coefficients.T)):
            dependencies[j] = [
                k
                for k, magnitude in zip(independent, magnitudes)
                if k < j and magnitude > 1e-5 * norms[j]
            ]
    return dependencies


def find_dependent_gram_columns(gram: Floats) -> dict[int, list[int]]:
    """Apply `find_dependent_columns` to a matrix that is known only by its ``gram`` matrix."""
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    correlations = gram / norms / norms[:, None]
    # The ridge lets the factorization continue past a dependent column.
    correlations.flat[:: len(gram) + 1] += _GRAM_RIDGE
    is_dependent = linalg.cholesky(correlations).diagonal() ** 2 < _MIN_GRAM_PIVOT
    if not is_dependent.any():
        return {}
    independent = np.flatnonzero(~is_dependent)
    products = correlations[independent]
    coefficients = np.linalg.solve(products[:, independent], products[:, is_dependent])
    return {
        j: independent[(independent < j) & (np.abs(column) > 1e-5)].tolist()
        for j, column in zip(np.flatnonzero(is_dependent).tolist(), coefficients.T)
    }


def _find_redundant_sparse_columns(matrix: Matrix, class_codes: Ints) -> dict[int, list[int]]:
    codes = np.unique(class_codes, return_inverse=True)[1]
    centered, medians = center_on_class_medians(matrix, codes)
    n_classes = len(medians)
    gram = compute_gram(sparse.hstack([build_indicators(codes, n_classes), centered], format="csr"))
    return {
        j - n_classes: [k - n_classes for k in dependencies if k >= n_classes]
        for j, dependencies in find_dependent_gram_columns(gram).items()
    }


def find_redundant_columns(matrix: Matrix, class_codes: Ints) -> dict[int, list[int]]:
    """Apply `find_dependent_columns` to ``matrix`` after centering it within each class.

    A column that is constant within each class maps to an empty list.
    """
    if sparse.issparse(compressed := compress_if_sparse(matrix)):
        redundant = _find_redundant_sparse_columns(compressed, class_codes)
        if not redundant or sparse.issparse(matrix):  # the dense test is more precise
            return redundant
    n_rows, n_columns = matrix.shape
    # Full rank in a subsample implies full rank, and is nearly always conclusive.
    step = max(1, n_rows // max(_MIN_SUBSAMPLE_SIZE, 10 * n_columns))
    if not n_columns or _is_well_conditioned(matrix[::step], class_codes[::step]):
        return {}
    magnitudes = np.array([max(-column.min(), column.max()) or 1.0 for column in matrix.T])

    def generate_centered_blocks() -> Iterator[Floats]:
        for class_code in np.unique(class_codes):
            rows = np.flatnonzero(class_codes == class_code)
            origin = matrix[rows[0]]
            means = np.array(
                [(column[rows] - offset).mean() for column, offset in zip(matrix.T, origin)]
            )
            for batch in split_batches(len(rows), 20_000):
                yield (matrix[rows[batch]] - origin - means) / magnitudes

    return find_dependent_columns(
        _stack_r_factors(generate_centered_blocks()),
        atol=_ROUNDING_ERROR * np.sqrt(n_rows),
        rtol=_RANK_RTOL,
    )


def _is_well_conditioned(matrix: Floats, class_codes: Ints) -> bool:
    """Return whether ``matrix``, with an intercept for each class, is far from rank-deficient."""
    shifted = (matrix - matrix[0]).T
    magnitudes = np.abs(shifted).max(axis=1)
    if (magnitudes <= 1e-11 * np.abs(matrix[0])).any():
        return False
    indicators = class_codes == np.bincount(class_codes).nonzero()[0][:, None]
    columns = np.vstack([indicators, shifted / magnitudes[:, None]])
    gram = columns @ columns.T
    try:
        pivots = np.linalg.cholesky(gram).diagonal()
    except np.linalg.LinAlgError:
        return False
    return bool((pivots**2 > 1e-7 * gram.diagonal()).all())
