"""The linear problem in the canonical form that every stage of the solver uses."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.linalg import RankError, compute_correlation_axes, normalize_rows
from rocformula._core.solver.arrays import multiply_blockwise, subsample_evenly
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

EPS = float(np.finfo(np.float64).eps)
_SCALE_SUBSAMPLE_SIZE = 1000
_MOMENT_BATCH_SIZE = 8192  # a weighted copy of this many rows fits in the cache
_MIN_RELIABLE_EIGENVALUE = 1e-10  # of the correlation matrix; rounding error is smaller
RANK_TOLERANCE = 1e-11  # for singular values of the standardized design


@dataclass(frozen=True)
class Problem:
    """A linear composite quantile regression, in the form::

        minimize  sum(intercept_weights * weights * max(y - slopes @ z - intercept, 0))
                  + slope_costs @ slopes + (intercept_weights * intercept_costs) @ intercepts

    There is one intercept for each class and quantile. The sum runs over the *pairs* of an
    intercept and a row of its class. Since ``rho(e) = max(e, 0) - (1 - tau) * e``, this is the
    composite check loss up to a constant. Rows are sorted by class. Rows and intercepts with zero
    weight are omitted.
    """

    marker: Floats  # uncentered, for computing exact vertices
    design: Floats
    input_rows: Ints  # (n,) indices into ``marker`` and ``design``
    class_offsets: Ints  # (M + 1,) the first row of each class, then n
    y: Floats  # (n,) the marker, centered within each class
    z: Floats  # (q, n) the transposed design, centered within each class
    weights: Floats | None
    center_magnitudes: Floats  # (1 + q,) the maximum absolute center of y and of each z
    marker_scale: float  # a robust scale of y
    class_means: Floats  # (M, q) the weighted means of z
    class_covariances: Floats  # (M, q, q) the weighted covariances of z
    gram: Floats  # (q, q) the weighted within-class scatter matrix of z
    column_scales: Floats  # (q,) powers of two near the columns' standard deviations
    intercept_classes: Ints  # (C,) the class of each intercept, ascending
    intercept_weights: Floats  # (C,) the positive weight of each intercept's check loss
    intercept_costs: Floats  # (C,)
    slope_costs: Floats  # (q,)
    total_weight: float  # of all pairs

    @cached_property
    def row_starts(self) -> Ints:
        """The first row of each intercept's class."""
        return self.class_offsets[self.intercept_classes]

    @cached_property
    def row_stops(self) -> Ints:
        """One past the last row of each intercept's class."""
        return self.class_offsets[self.intercept_classes + 1]

    @cached_property
    def row_counts(self) -> Ints:
        """The number of rows in each intercept's class."""
        return self.row_stops - self.row_starts

    @property
    def n_pairs(self) -> int:
        """The number of pairs of row and intercept."""
        return int(self.row_counts.sum())

    @cached_property
    def correlation_axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues of the correlation matrix of ``z``, and a whitening matrix for ``z``."""
        return compute_correlation_axes(self.gram)

    @cached_property
    def column_scatter(self) -> Floats:
        """The weighted within-class sum of squares of each column of ``design``."""
        return self.gram.diagonal()

    def replace_row_costs(self, row_costs: Floats) -> Self:
        """Return the problem whose slopes cost ``row_costs`` per unit of each row's fitted mean."""
        return replace(self, slope_costs=multiply_blockwise(self.z, row_costs))

    def split_ranks(self, quantile_ranks: Ints) -> tuple[Ints, Ints]:
        """Split the ranks after each of ``quantile_ranks`` and at class boundaries.

        Returns the segments' starts, as a column that broadcasts against intercepts, and lengths.
        """
        offsets = np.concatenate([self.class_offsets, quantile_ranks + 1])
        offsets.sort()
        return offsets[:-1, None], offsets[1:] - offsets[:-1]

    def get_weights(self, rows: Ints) -> Floats:
        """Return the weights of ``rows``, which are 1 in an unweighted problem."""
        return np.ones(rows.shape) if self.weights is None else self.weights[rows]

    def compute_residuals(self, slopes: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Return the residuals of ``rows``, up to a constant for each class."""
        fitted = slopes @ self.z[:, rows]
        return np.subtract(self.y[rows], fitted, out=fitted)

    def check_identified(self) -> None:
        """Raise `RankError` unless the rows identify the slopes."""
        if not self.is_identified():
            raise RankError(
                "The design is rank-deficient given the intercepts: a column is constant within "
                "each class, or is a linear combination of the others. Remove that column."
            )

    def is_identified(self) -> bool:
        """Return whether the design, with the intercepts, has full column rank."""
        if self.gram.diagonal().min() <= 0:
            return False
        eigenvalues, _ = self.correlation_axes
        if eigenvalues[0] > _MIN_RELIABLE_EIGENVALUE:
            return True
        # The Gram matrix squares the condition number, so borderline cases need the rows.
        return self.is_identified_by(np.arange(len(self.y)))

    def is_identified_by(self, rows: Ints) -> bool:
        """Return whether ``rows``, which must be ascending, identify the slopes."""
        split_indices = rows.searchsorted(self.class_offsets[1:-1])
        class_blocks = np.split(self.z.take(rows, axis=1), split_indices, axis=1)
        contrasts = np.hstack([block - block[:, :1] for block in class_blocks])
        rank = np.linalg.matrix_rank(normalize_rows(contrasts), tol=RANK_TOLERANCE)
        return bool(rank == len(self.z))


def build_problem(
    marker: Floats,
    design: Floats,
    class_codes: Ints,
    quantiles: Floats,
    weights: Floats | None,
    quantile_weights: Floats | None = None,
) -> Problem:
    """Sort the rows by class, center them, and compute the cost vectors."""
    class_indices = find_class_indices(class_codes, weights)
    n_classes = len(class_indices)
    input_rows = np.concatenate(class_indices)
    class_offsets = np.array([0, *accumulate(map(len, class_indices))])
    columns = np.empty((1 + design.shape[1], len(input_rows)))
    for source, destination in zip([marker, *design.T], columns):
        np.asarray(source, dtype=np.float64).take(input_rows, out=destination, mode="clip")
    centers = np.empty((n_classes, len(columns)))
    for center, (start, stop) in zip(centers, pairwise(class_offsets)):
        # Subtracting an observed value, unlike a mean, keeps integers and constants exact.
        block = columns[:, start:stop]
        subsample = np.sort(subsample_evenly(block.T, 31), axis=0)
        center[:] = subsample[len(subsample) // 2]
        block -= center[:, None]
    y = columns[0]
    z = columns[1:]
    if weights is not None:
        weights = weights[input_rows].astype(np.float64, copy=False)

    class_weights, means, covariances, gram, scales = describe_columns(z, weights, class_offsets)
    for name, values in ("design", gram), ("marker", y):
        if not np.isfinite(values).all():
            raise SolverError(
                f"The {name} has values that are not finite or that overflow. Remove those rows, "
                f"or rescale the {name}."
            )
    if quantile_weights is None:
        quantile_weights = np.ones((n_classes, len(quantiles)))
    intercept_classes, quantile_indices = quantile_weights.nonzero()
    return Problem(
        marker=marker,
        design=design,
        input_rows=input_rows,
        class_offsets=class_offsets,
        y=y,
        z=z,
        weights=weights,
        center_magnitudes=np.abs(centers).max(axis=0),
        marker_scale=estimate_marker_scale(y),
        class_means=means,
        class_covariances=covariances,
        gram=gram,
        column_scales=scales,
        intercept_classes=intercept_classes,
        intercept_weights=quantile_weights[intercept_classes, quantile_indices],
        intercept_costs=class_weights[intercept_classes] * (1 - quantiles[quantile_indices]),
        slope_costs=(quantile_weights * (1 - quantiles)).sum(axis=1) * class_weights @ means,
        total_weight=float(class_weights @ quantile_weights.sum(axis=1)),
    )


def find_class_indices(class_codes: Ints, weights: Floats | None) -> list[Ints]:
    """Return the indices of the rows with positive weight in each of at least two classes."""
    class_indices = []
    for class_code in range(max(int(class_codes.max()), 1) + 1):
        is_included = class_codes == class_code
        if weights is not None:
            is_included &= weights > 0
        rows = is_included.nonzero()[0]
        if not len(rows):
            raise RankError(
                f"The class at index {class_code} has no row with a positive weight. Give at "
                "least one row of each class a positive weight."
            )
        class_indices.append(rows)
    return class_indices


def estimate_marker_scale(y: Floats) -> float:
    """Return the median nonzero magnitude in a subsample of ``y``, or a positive fallback."""
    magnitudes = np.sort(np.abs(subsample_evenly(y, _SCALE_SUBSAMPLE_SIZE)))
    magnitudes = magnitudes[magnitudes > 0]
    if len(magnitudes):
        return float(magnitudes[len(magnitudes) // 2])
    return float(np.abs(y).max() or 1.0)


def describe_columns(
    z: Floats, weights: Floats | None, class_offsets: Ints
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return each class's weight, mean and covariance, then `Problem`'s gram and column scales."""
    n_classes = len(class_offsets) - 1
    n_slopes = len(z)
    class_weights = np.zeros(n_classes)
    sums = np.zeros((n_classes, n_slopes))
    cross_products = np.zeros((n_classes, n_slopes, n_slopes))
    for class_index, (start, stop) in enumerate(pairwise(class_offsets.tolist())):
        for batch in split_batches(stop - start, _MOMENT_BATCH_SIZE):
            rows = slice(start + batch.start, start + batch.stop)
            block = z[:, rows]
            if weights is None:
                class_weights[class_index] += block.shape[1]
                sums[class_index] += block.sum(axis=1)
            else:
                class_weights[class_index] += weights[rows].sum()
                sums[class_index] += multiply_blockwise(block, weights[rows])
                block = block * np.sqrt(weights[rows])
            cross_products[class_index] += block @ block.T
    means = sums / class_weights[:, None]
    second_moments = cross_products / class_weights[:, None, None]
    covariances = second_moments - means[:, :, None] * means[:, None]
    gram = (class_weights[:, None, None] * covariances).sum(axis=0)
    variances = gram.diagonal() / class_weights.sum()
    scales = np.exp2(np.rint(np.log2(variances + (variances <= 0)) / 2))
    return class_weights, means, covariances, gram, scales
