"""The sandwich covariance of a design that is mostly zero, such as that of a wide factor.

Whitening or mean-centering would fill the zeros, so the equations use the original columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import linalg as sparse_linalg

from rocformula._core.design.sample import take_rows
from rocformula._core.models.location_scale.sandwich import RowBatch, Sandwich, encode_runs
from rocformula._core.sparse import Matrix, build_indicators, compute_gram, convert_to_dense
from rocformula._core.typing import Floats, Ints

_MAX_DENSE_CELLS = 20_000_000


@dataclass(frozen=True)
class SparseRowBatch(RowBatch):
    """A batch whose ``design`` is a sparse array, all of whose columns form one block."""

    @override
    def multiply_scores(self, run_terms: Floats, columns: slice) -> Floats:
        weighted = self.repeat_by_run(run_terms) * self.leverage_weights[:, :, None]
        return np.array([terms @ self.design.T for terms in weighted.sum(axis=1)])

    @override
    def compute_grams(self, row_weights: Floats, left: slice, right: slice) -> Floats:
        return np.array([compute_gram(self.design.T, weights) for weights in row_weights])


class SparseSandwich(Sandwich):
    """A `Sandwich` for a fit without a scale model, whose `Residuals.projection` is sparse."""

    @property
    @override
    def _origins(self) -> Floats:
        return self._fit.projection.origins

    @override
    def _get_rank(self, class_code: int) -> int:
        return self._n_slopes

    @override
    def _unwhiten(self, rows: Floats) -> Floats:
        return rows

    @override
    def _add_class_factors(self, factors: Floats, class_factors: Floats, class_code: int) -> None:
        indices = self._get_class_param_indices(class_code)
        for total, term in zip(factors, class_factors, strict=True):
            total[np.ix_(indices, indices)] += term

    def _get_class_param_indices(self, class_code: int) -> Ints:
        return np.append(np.arange(self._n_slopes), self._get_intercept_indices(class_code))

    @override
    def _iter_batches(self, class_code: int) -> Iterator[RowBatch]:
        fit = self._fit
        pattern_codes = self._class_scores[class_code].pattern_codes
        order = pattern_codes.argsort(kind="stable")
        rows = fit.sample.class_indices[class_code][order]
        design = fit.projection.design[rows][:, : self._n_slopes].T
        weights = take_rows(fit.sample.weights, rows)
        leverage = self._adjust_leverage(fit.projection.row_leverage[rows], rows)
        yield SparseRowBatch(rows, *encode_runs(pattern_codes[order]), design, weights, leverage)

    @cached_property
    def _unit_sums(self) -> Matrix:
        """Each unit's terms in the equations, shape (parameters, units); sparse if possible."""
        design = self._fit.sample.design
        bins, n_bins = design.influence_bins
        sums = sparse.csr_array((self._n_params, n_bins))
        for code, scores in enumerate(self._class_scores):
            (batch,) = self._iter_batches(code)
            (block,) = self._build_column_blocks(code)
            values = batch.repeat_by_run(batch.select_patterns(scores.value * scores.active))
            terms = sparse.vstack([batch.design * (block.equation @ values), values])
            embedding = build_indicators(self._get_class_param_indices(code), self._n_params).T
            aggregation = build_indicators(bins[batch.row_indices], n_bins, batch.weights)
            sums += embedding @ terms @ aggregation
        probe = np.zeros((1, n_bins))
        if design.propagate_influence(probe) is probe:  # the bins are the independent units
            return sums
        return design.propagate_influence(sums.toarray())

    @override
    def _compute_unit_meat(self) -> Floats:
        return compute_gram(self._unit_sums.T)

    @cached_property
    @override
    def influence(self) -> Any:
        """As in `Sandwich`; a `LinearOperator` if the array would be large."""
        loadings = self._factors[0][: self._n_slopes]
        if self._n_slopes * self._unit_sums.shape[1] <= _MAX_DENSE_CELLS:
            return convert_to_dense(loadings @ self._unit_sums)
        left, right = map(sparse_linalg.aslinearoperator, (loadings, self._unit_sums))
        return left @ right
