"""The least-squares projection on a design and the class intercepts, and the df that it uses."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import Sample
from rocformula._core.linalg import RankError, find_dependent_gram_columns, invert_gram
from rocformula._core.sparse import (
    Matrix,
    build_indicators,
    center_on_class_medians,
    compress_if_sparse,
    compute_gram,
)
from rocformula._core.typing import Bools, Floats

_CELLS_PER_BATCH = 200_000
# Parameters that vary within clusters use at most this proportion of the clusters' df.
_MAX_WITHIN_CLUSTER_COST = 0.25


class Projection:
    """Weighted least squares on ``matrix`` (n, q), dense or sparse, and the class indicators.

    Attributes
    ----------
    origins : ndarray, shape (M, q)
        A central row of each class.
    design : matrix, shape (n, q + M)
        ``matrix`` minus its class's origin, then the indicators.
    """

    design: Matrix

    def __init__(self, sample: Sample, matrix: Matrix) -> None:
        self._sample = sample
        matrix = compress_if_sparse(matrix)
        codes = sample.class_codes
        if sparse.issparse(matrix):
            centered, self.origins = center_on_class_medians(matrix, codes)
            self.design = sparse.hstack(
                [centered, build_indicators(codes, sample.n_classes)], format="csr"
            )
        else:
            self.origins = sample.compute_class_means(matrix)
            centered = matrix.T - self.origins.T.take(codes, axis=1)
            self.design = np.vstack([centered, codes == np.arange(sample.n_classes)[:, None]]).T

    @cached_property
    def inverse_gram(self) -> Floats:
        """The inverse, or a generalized inverse, of the weighted Gram matrix of `design`."""
        return invert_gram(compute_gram(self.design, self._sample.weights))

    def compute_slopes(self, response: Floats) -> Floats:
        """Return the least-squares slopes, or raise `RankError` if they are not identified."""
        weights = 1 if self._sample.weights is None else self._sample.weights
        gram = compute_gram(self.design, self._sample.weights)
        if find_dependent_gram_columns(gram):
            raise RankError("The slopes are not identified. Remove redundant terms.")
        inverse = invert_gram(gram)
        coefficients = np.zeros(len(gram))
        for _ in range(3):  # iterative refinement recovers the digits of the normal equations
            coefficients += inverse @ (
                (response - self.design @ coefficients) * weights @ self.design
            )
        return coefficients[: self.origins.shape[1]]

    @cached_property
    def _unit_sums(self) -> Matrix:
        """The weighted sum of `design` over the rows of each unit."""
        design = self._sample.design
        if design.weights is None and design.cluster_codes is None:
            return self.design
        return build_indicators(design.unit_codes, design.n_units, design.weights).T @ self.design

    @cached_property
    def unit_weights(self) -> Floats:
        """The total weight of each unit."""
        design = self._sample.design
        return np.maximum(np.bincount(design.unit_codes, design.weights, design.n_units), 1e-300)

    @cached_property
    def row_leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        forms = self._compute_quadratic_forms(self.design)
        return forms if self._sample.weights is None else forms * self._sample.weights

    @cached_property
    def unit_leverage(self) -> Floats:
        """The proportion of a shift in all of a unit's rows that their fitted mean follows."""
        if self._sample.design.cluster_codes is None:
            return self.row_leverage
        return self._compute_quadratic_forms(self._unit_sums) / self.unit_weights

    @property
    def is_absorbed(self) -> Bools:
        """Whether each unit has a fixed effect, in any coding."""
        return self.unit_leverage > 1 - 1e-6

    def _compute_quadratic_forms(self, rows: Matrix) -> Floats:
        if not sparse.issparse(rows):
            return np.einsum("ij,ij->i", rows @ self.inverse_gram, rows)
        rows = rows.tocsr()
        counts = np.diff(rows.indptr)
        forms = np.zeros(len(counts))
        # Rows with equally many nonzeros form a dense block.
        for count in np.unique(counts[counts > 0]).tolist():
            row_indices = np.flatnonzero(counts == count)
            for batch in split_batches(len(row_indices), _CELLS_PER_BATCH // count**2):
                entries = rows.indptr[row_indices[batch], None] + np.arange(count)
                columns = rows.indices[entries]
                values = rows.data[entries]
                blocks = self.inverse_gram[columns[:, :, None], columns[:, None]]
                forms[row_indices[batch]] = np.einsum("ij,ijk,ik->i", values, blocks, values)
        return forms

    def iter_unit_effects(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield batches of units, with the effects of a shift in each on slopes and intercepts."""
        sums = self._unit_sums.tocsr() if sparse.issparse(self._unit_sums) else self._unit_sums
        for batch in split_batches(sums.shape[0], _CELLS_PER_BATCH // sums.shape[1]):
            effects = sums[batch] @ self.inverse_gram
            slopes, centers = np.split(effects, [self.origins.shape[1]], axis=1)
            yield batch, slopes, centers - slopes @ self.origins.T


def has_many_params_per_cluster(sample: Sample, n_params: int) -> bool:
    """Return whether subtracting all ``n_params`` from the clusters would misstate their df."""
    design = sample.design
    max_params = _MAX_WITHIN_CLUSTER_COST * design.n_units
    return design.cluster_codes is not None and n_params + sample.n_classes > max_params


def compute_residual_df(sample: Sample, matrix: Matrix, n_params: int) -> int:
    """Return the units minus the class intercepts and ``n_params``, whose gradient is ``matrix``.

    A cluster's own fixed effect costs nothing, since the other slopes do not depend on its mean.
    """
    n_units = sample.design.n_units
    df = n_units - n_params - sample.n_classes
    if has_many_params_per_cluster(sample, n_params):
        projection = Projection(sample, matrix)
        is_absorbed = projection.is_absorbed
        n_between_params = projection.unit_leverage[~is_absorbed].sum()
        min_df = (1 - _MAX_WITHIN_CLUSTER_COST) * (n_units - n_between_params)
        df = min(max(df + int(is_absorbed.sum()), round(min_df)), n_units - 1)
    return sample.design.get_residual_df(max(df, 1))
