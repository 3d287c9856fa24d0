"""The likelihood and its derivatives. The cuts' information is tridiagonal, so the cost is O(n).

In a shape, ``...`` is empty for one fit, or is an axis of independent fits such as resamples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from rocformula._core.models.cumulative_link.links import MAX_ABS_Z, Link
from rocformula._core.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class ClassRows:
    """One class's rows: their bounding cuts, and their location and log-scale designs.

    ``cut_indices`` (2, ..., n) index the lower and the upper cuts within ``span``. The designs have
    shape (..., columns, n), and ``columns`` index their coefficients among all coefficients.
    """

    span: slice
    cut_indices: Ints
    location_design: Floats
    scale_design: Floats
    columns: Ints
    weights: Floats

    @property
    def n_cuts(self) -> int:
        """The number of cuts in ``span``."""
        return self.span.stop - self.span.start

    def take_rows(self, rows: Ints) -> ClassRows:
        """From the rows of one fit, return a fit for each row of ``rows`` (fits, n)."""
        return ClassRows(
            span=self.span,
            cut_indices=self.cut_indices.take(rows, axis=1),
            location_design=self.location_design.take(rows, axis=1).swapaxes(0, 1),
            scale_design=self.scale_design.take(rows, axis=1).swapaxes(0, 1),
            columns=self.columns,
            weights=self.weights[rows],
        )

    def select_fits(self, is_selected: Bools) -> ClassRows:
        """Return some of several fits."""
        return replace(
            self,
            cut_indices=self.cut_indices[:, is_selected],
            location_design=self.location_design[is_selected],
            scale_design=self.scale_design[is_selected],
            weights=self.weights[is_selected],
        )

    @cached_property
    def _n_fits(self) -> int:
        return self.weights.size // self.weights.shape[-1]

    @cached_property
    def _flat_cut_indices(self) -> Ints:
        """`cut_indices` among the cuts of all the fits."""
        if self._n_fits == 1:
            return self.cut_indices
        return np.add(self.cut_indices, self.n_cuts * np.arange(self._n_fits)[:, None], order="C")

    def sum_by_cut(self, terms: Floats) -> Floats:
        """Sum ``terms`` (2 or 1, ..., n) for each row's lower and any upper cut, by cut."""
        indices = self._flat_cut_indices[: len(terms)].ravel()
        sums = np.bincount(indices, terms.ravel(), self._n_fits * self.n_cuts)
        return sums.reshape(*self.weights.shape[:-1], -1)

    def compute_predictors(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Return each row's location, and its log scale or a single 0."""
        n_location = self.location_design.shape[-2]
        slopes = coefficients[..., None, self.columns]
        location = (slopes[..., :n_location] @ self.location_design)[..., 0, :]
        if len(self.columns) == n_location:
            return location, np.zeros((*location.shape[:-1], 1))
        return location, (slopes[..., n_location:] @ self.scale_design)[..., 0, :]

    def evaluate_likelihood(
        self, link: Link, cuts: Floats, coefficients: Floats
    ) -> ClassLikelihood:
        """Evaluate the rows' log-likelihoods at these parameters."""
        location, log_scale = self.compute_predictors(coefficients)
        inverse_scale = np.exp(-log_scale.clip(-30, 30))
        z = cuts[..., self.span].take(self._flat_cut_indices)
        z -= location
        z *= inverse_scale
        z.clip(-MAX_ABS_Z, MAX_ABS_Z, out=z)
        # Using the smaller tail avoids cancellation.
        log_tails = link.compute_log_tail(z, np.where(z[0] + z[1] > 0, -1.0, 1.0))
        log_ratio = np.minimum(-np.abs(log_tails[1] - log_tails[0]), -1e-300)
        log_likelihood = log_tails.max(axis=0) + np.log(-np.expm1(log_ratio))
        return ClassLikelihood(self, link, z, inverse_scale, log_likelihood)


@dataclass(frozen=True)
class ClassLikelihood:
    """One class's log-likelihood by row, with the rows' standardized cuts ``z`` (2, ..., n)."""

    rows: ClassRows
    link: Link
    z: Floats
    inverse_scale: Floats
    log_likelihood: Floats

    def select_fits(self, is_selected: Bools) -> ClassLikelihood:
        """Return some of several fits."""
        return ClassLikelihood(
            self.rows.select_fits(is_selected),
            self.link,
            self.z.compress(is_selected, axis=1),
            self.inverse_scale[is_selected],
            self.log_likelihood[is_selected],
        )

    @cached_property
    def _z_gradients(self) -> Floats:
        """The log-likelihood's derivative in each z."""
        derivatives = np.exp(self.link.compute_log_density(self.z) - self.log_likelihood)
        derivatives[0] *= -1
        return derivatives

    @cached_property
    def cut_scores(self) -> Floats:
        """Each row's weighted score for its lower and its upper cut."""
        return self._z_gradients * (self.inverse_scale * self.rows.weights)

    @cached_property
    def score_matrix(self) -> sparse.csr_array:
        """`cut_scores` as a sparse matrix of rows by cuts."""
        cut_indices = self.rows.cut_indices
        row_starts = np.arange(0, cut_indices.size + 1, 2)
        return sparse.csr_array(
            (self.cut_scores.T.ravel(), cut_indices.T.ravel(), row_starts),
            shape=(cut_indices.shape[1], self.rows.n_cuts),
        )

    def compute_coefficient_scores(self) -> Floats:
        """Return each row's weighted score for its class's coefficients, shape (columns, n)."""
        rows = self.rows
        location_terms = self.cut_scores.sum(axis=0)
        scale_terms = (self._z_gradients * self.z).sum(axis=0) * rows.weights
        return -np.vstack([location_terms * rows.location_design, scale_terms * rows.scale_design])

    def accumulate_derivatives(self, total: Information, is_exact: Bools) -> None:
        """Add the rows' derivatives to ``total``; unless ``is_exact``, only the concave part."""
        rows = self.rows
        span = rows.span
        z = self.z
        gradients = self._z_gradients
        log_density_slopes = self.link.differentiate_log_density(z)
        shift_gradients = gradients.sum(axis=0)
        scaled_scores = self.cut_scores * self.inverse_scale
        curvatures = scaled_scores * (gradients - log_density_slopes)
        total.cut_gradient[..., span] += rows.sum_by_cut(self.cut_scores)
        total.diagonal[..., span] += rows.sum_by_cut(curvatures)
        total.off_diagonal[..., span] += rows.sum_by_cut(scaled_scores[:1] * gradients[1])

        def multiply_designs(left: Floats, terms: Floats, right: Floats) -> Floats:
            return left * terms[..., None, :] @ right.mT

        location, scale = rows.location_design, rows.scale_design
        location_terms = scaled_scores * (log_density_slopes - shift_gradients)
        gradient = np.matvec(location, rows.weights * self.inverse_scale * shift_gradients)
        hessian = multiply_designs(location, location_terms.sum(axis=0), location)
        blocks = [(location, location_terms)]
        if scale.size:
            scale_gradients = (gradients * z).sum(axis=0)
            scale_terms = log_density_slopes * z - (scale_gradients - is_exact[..., None])
            scale_terms *= self.cut_scores
            scale_curvatures = (scale_terms * z).sum(axis=0) / self.inverse_scale
            scale_hessian = multiply_designs(scale, scale_curvatures, scale)
            cross_hessian = multiply_designs(scale, scale_terms.sum(axis=0), location)
            gradient = np.block([gradient, np.matvec(scale, rows.weights * scale_gradients)])
            hessian = np.block([[hessian, cross_hessian.mT], [cross_hessian, scale_hessian]])
            blocks.append((scale, scale_terms))
        total.coefficient_gradient[..., rows.columns] -= gradient
        total.coefficient_block[..., rows.columns[:, None], rows.columns] -= hessian
        column_terms = (
            terms * column for design, terms in blocks for column in design.swapaxes(0, -2)
        )
        for index, terms in zip(rows.columns.tolist(), column_terms):
            total.cross_block[..., span, index] += rows.sum_by_cut(terms)


class Information:
    """The gradient and the negative Hessian of the log-likelihood, with the cuts profiled out.

    Unless ``is_exact`` (...), the Hessian is Gauss and Newton's approximation.

    Attributes
    ----------
    diagonal, off_diagonal : ndarray, shape (..., cuts) and (..., cuts - 1)
        The cuts' tridiagonal block of the information.
    cut_sensitivity : ndarray, shape (..., cuts, p)
        The negative derivative of the maximizing cuts in each coefficient.
    profile_gradient, profile_information : ndarray, shape (..., p) and (..., p, p)
        The gradient and the information of the coefficients' profile likelihood. They are NaN
        unless the cuts' information is positive definite.
    """

    def __init__(
        self,
        evaluations: Sequence[ClassLikelihood],
        n_cuts: int,
        n_coefficients: int,
        is_exact: Bools,
    ) -> None:
        shape = is_exact.shape
        self.cut_gradient = np.zeros((*shape, n_cuts))
        self.coefficient_gradient = np.zeros((*shape, n_coefficients))
        self.diagonal = np.zeros((*shape, n_cuts))
        self.off_diagonal = np.zeros((*shape, n_cuts))
        self.coefficient_block = np.zeros((*shape, n_coefficients, n_coefficients))
        self.cross_block = np.zeros((*shape, n_coefficients, n_cuts)).mT
        for evaluation in evaluations:
            evaluation.accumulate_derivatives(self, is_exact)
        self.off_diagonal = self.off_diagonal[..., :-1]
        # An infinite cut has zero information and zero gradient, so any pivot leaves it fixed.
        self.diagonal = np.where(self.diagonal > 1e-200, self.diagonal * (1 + 1e-15), 1.0)
        self._factors = {}
        for fit in np.ndindex(shape):
            pivots, multipliers, is_indefinite = lapack.dpttrf(
                self.diagonal[fit], self.off_diagonal[fit]
            )
            self._factors[fit] = pivots * np.nan if is_indefinite else pivots, multipliers
        self.cut_sensitivity = self.solve(self.cross_block)
        self.profile_gradient = self.coefficient_gradient - np.matvec(
            self.cut_sensitivity.mT, self.cut_gradient
        )
        self.profile_information = (
            self.coefficient_block - self.cross_block.mT @ self.cut_sensitivity
        )

    def solve(self, columns: Floats) -> Floats:
        """Solve the cuts' tridiagonal system for ``columns`` of shape (..., cuts, k)."""
        solution = columns.mT.copy().mT  # in Fortran order, LAPACK overwrites it
        for fit, factors in self._factors.items() if columns.size else ():
            lapack.dpttrs(*factors, solution[fit], overwrite_b=True)
        return solution

    @cached_property
    def cut_variances(self) -> Floats:
        """The variance of each cut of one fit, conditional on the coefficients."""
        pivots, _ = self._factors[()]
        reverse_pivots = lapack.dpttrf(self.diagonal[::-1], self.off_diagonal[::-1])[0][::-1]
        return 1 / np.maximum(pivots + reverse_pivots - self.diagonal, 1e-12)
