"""The sandwich covariance of every estimator, from its stacked estimating equations.

Each equation sums, over rows, a column of the design times a weighted sum of the scores. The
*regression* parameters are the slopes and, with a scale model, each class's center and
log-scale slopes. The intercepts of all the scores follow them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import take_rows
from rocformula._core.models.location_scale.estimators import Estimator
from rocformula._core.models.location_scale.residuals import Residuals
from rocformula._core.models.location_scale.scale import SCALE_LEVELS
from rocformula._core.models.location_scale.scores import Scores
from rocformula._core.models.projection import has_many_params_per_cluster
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError


class Sandwich:
    """The covariance of a fit's parameters.

    With ``has_iid_errors`` it is Theorem 1 of Duan and Zhou. Otherwise the bread and the meat are
    empirical, and each row adds the iid version in proportion to its leverage.
    """

    def __init__(self, fit: Residuals, estimator: Estimator, has_iid_errors: bool) -> None:
        self._fit = fit
        self._estimator = estimator
        self._has_iid_errors = has_iid_errors
        self._n_classes = fit.sample.n_classes
        self._n_slopes = len(fit.coefficients.slopes)
        self._n_scale_slopes = fit.coefficients.log_scale.shape[1]
        self._n_regression_params = fit.n_regression_params

    @cached_property
    def _class_scores(self) -> list[Scores]:
        levels = SCALE_LEVELS if self._fit.has_scale_model else None
        return [
            self._estimator.compute_scores(self._fit, code, levels)
            for code in range(self._n_classes)
        ]

    @cached_property
    def _n_scores(self) -> int:
        """The number of scores, and hence of intercepts, in each class."""
        return len(self._class_scores[0].intercepts)

    @property
    def _n_params(self) -> int:
        return self._n_regression_params + self._n_classes * self._n_scores

    @property
    def _origins(self) -> Floats:
        """Each class's gradient at which the equations define its intercepts."""
        return self._fit.mean_gradient

    def _get_rank(self, class_code: int) -> int:
        """Return the number of slope columns in a class's batches."""
        return len(self._fit.class_axes[class_code])

    def _unwhiten(self, rows: Floats) -> Floats:
        """Convert rows for the batches' slope columns to rows for the slopes."""
        return self._fit.whitener.T @ rows

    def _get_intercept_indices(self, class_code: int) -> Ints:
        start = self._n_regression_params + class_code * self._n_scores
        return np.arange(start, start + self._n_scores)

    def _build_embedding(self, class_code: int) -> Floats:
        """Return the matrix that maps a class's columns and intercepts to all parameters."""
        axes = self._fit.class_axes[class_code]
        indices = self._get_intercept_indices(class_code).tolist()
        if self._n_scale_slopes:
            center = self._n_slopes + class_code
            start = self._n_slopes + self._n_classes + class_code * self._n_scale_slopes
            indices = [center, *range(start, start + self._n_scale_slopes), *indices]
        embedding = np.zeros((self._n_params, len(axes) + len(indices)))
        embedding[: self._n_slopes, : len(axes)] = axes.T
        embedding[indices, np.arange(len(axes), embedding.shape[1])] = 1
        return embedding

    def _build_column_blocks(self, class_code: int) -> list[ColumnBlock]:
        scores = self._class_scores[class_code]
        rank = self._get_rank(class_code)
        score_weights = self._estimator.compute_equation_weights(self._class_scores)[class_code]
        ones = np.ones(self._n_scores)
        if not self._fit.has_scale_model:
            # `compute_bread_and_meat` skips a product if the two weights are the same object.
            equation = ones if (score_weights == 1).all() else score_weights
            return [ColumnBlock(slice(0, rank), equation, ones)]
        slope_equation, center_equation, scale_equation = np.zeros((3, self._n_scores))
        slope_equation[: self._estimator.n_intercepts] = score_weights
        scale_equation[-len(SCALE_LEVELS) :] = np.sign(SCALE_LEVELS - 0.5)
        scale_columns = slice(rank + 1, rank + 1 + self._n_scale_slopes)
        return [
            ColumnBlock(slice(0, rank), slope_equation, ones),
            ColumnBlock(slice(rank, rank + 1), center_equation, ones),
            ColumnBlock(scale_columns, scale_equation, scores.intercepts),
        ]

    @cached_property
    def _absorbed_leverage(self) -> Floats | None:
        """The part of each row's leverage that is due to its cluster's own fixed effect.

        Fitting that effect does not shrink the cluster's terms in the other slopes' equations.
        """
        sample = self._fit.sample
        if not has_many_params_per_cluster(sample, self._n_regression_params):
            return None
        projection = self._fit.projection
        leverage = (projection.is_absorbed / projection.unit_weights)[sample.design.unit_codes]
        return leverage if sample.weights is None else leverage * sample.weights

    def _adjust_leverage(self, leverage: Floats, rows: Ints) -> Floats:
        """Return the proportion of each row's terms that comes from the iid model."""
        if self._has_iid_errors:
            return np.ones(len(rows))
        if self._absorbed_leverage is not None:
            leverage = leverage - self._absorbed_leverage[rows]
        return leverage.clip(0, 1)

    def _iter_batches(self, class_code: int) -> Iterator[RowBatch]:
        fit = self._fit
        sample = fit.sample
        class_rows = sample.class_indices[class_code]
        pattern_codes = self._class_scores[class_code].pattern_codes
        projection = fit.class_axes[class_code] @ fit.whitener
        rank = len(projection)
        n_columns = rank + 1 + self._n_scale_slopes if fit.has_scale_model else rank
        total_weight = (
            len(class_rows) if sample.weights is None else sample.weights[class_rows].sum()
        )
        # Each batch has a fixed cost that is quadratic in the number of scores.
        for batch in split_batches(len(class_rows), max(fit.batch_size, self._n_scores**2)):
            order = pattern_codes[batch].argsort(kind="stable")
            rows = class_rows[batch].take(order)
            weights = take_rows(sample.weights, rows)
            design = np.empty((n_columns, len(rows)))
            whitened = np.matmul(
                projection, fit.compute_centered_gradient(class_code, rows), out=design[:rank]
            )
            if sample.scale_exog is not None:
                design[rank] = 1 / fit.row_scale[rows]
                design[rank + 1 :] = sample.scale_exog[rows].T
            leverage = np.einsum("ij,ij->j", whitened, whitened) + 1 / total_weight
            leverage = self._adjust_leverage(
                leverage if weights is None else leverage * weights, rows
            )
            run_codes, starts, lengths = encode_runs(pattern_codes[batch].take(order))
            yield RowBatch(rows, run_codes, starts, lengths, design, weights, leverage)

    def _compute_class_factors(self, class_code: int) -> Floats:
        """Return a class's bread and meat, without the observed meat if the rows are dependent."""
        scores = self._class_scores[class_code]
        blocks = self._build_column_blocks(class_code)
        has_observed_meat = (
            not self._has_iid_errors and self._fit.sample.design.has_independent_rows
        )
        terms = (
            compute_bread_and_meat(batch, scores, blocks, has_observed_meat)
            for batch in self._iter_batches(class_code)
        )
        return reduce(np.add, terms)

    def _add_class_factors(self, factors: Floats, class_factors: Floats, class_code: int) -> None:
        embedding = self._build_embedding(class_code)
        factors += embedding @ class_factors @ embedding.T

    def _compute_unit_meat(self) -> Floats:
        """Return the observed meat of dependent rows."""
        sums = self._sum_equations_by_unit(np.eye(self._n_params))
        return sums @ sums.T

    @cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """The inverse bread, which maps summed equations to parameter errors, and the result."""
        fit = self._fit
        n_slopes = self._n_slopes
        class_codes = range(self._n_classes)
        bread, meat = factors = np.zeros((2, self._n_params, self._n_params))
        for code in class_codes:
            self._add_class_factors(factors, self._compute_class_factors(code), code)
        if not fit.sample.design.has_independent_rows:
            design = fit.sample.design
            factor = design.get_sandwich_factor(design.n_units, fit.degrees_of_freedom)
            meat += factor * self._compute_unit_meat()

        # An intercept without information is fixed, and so is the intercept that defines a center.
        (unused,) = (~bread.any(axis=1)).nonzero()
        bread[unused, unused] = 1
        if fit.has_scale_model:
            for code in class_codes:
                intercept = self._get_intercept_indices(code)[self._estimator.center_equation]
                bread[n_slopes + code] = 0
                bread[n_slopes + code, intercept] = 1
        inverse_bread = _invert_equilibrated(bread)
        inverse_bread[:n_slopes] = self._unwhiten(inverse_bread[:n_slopes])
        return inverse_bread, inverse_bread @ meat @ inverse_bread.T

    def _sum_equations_by_unit(self, combinations: Floats) -> Floats:
        """Return each unit's term in these linear combinations of the equations."""
        sample = self._fit.sample
        bins, n_bins = sample.design.influence_bins
        total = np.zeros((len(combinations), n_bins))
        for code, scores in enumerate(self._class_scores):
            values = scores.value * scores.active
            loadings = combinations @ self._build_embedding(code)
            nonzero_rows = np.flatnonzero(loadings.any(axis=1))
            loadings = loadings[nonzero_rows]
            # The intercepts' equations depend only on a row's pattern.
            pattern_terms = loadings[:, -len(values) :] @ values
            block_scores = [
                (block.columns, block.equation @ values)
                for block in self._build_column_blocks(code)
            ]
            for batch in self._iter_batches(code):
                terms = batch.repeat_by_run(pattern_terms.take(batch.pattern_codes, axis=1))
                for columns, score in block_scores:
                    terms += loadings[:, columns] @ (
                        batch.design[columns] * batch.repeat_by_run(score[batch.pattern_codes])
                    )
                if batch.weights is not None:
                    terms *= batch.weights
                batch_bins = bins[batch.row_indices]
                for row, term in zip(nonzero_rows, terms, strict=True):
                    np.add.at(total[row], batch_bins, term)
        return sample.design.propagate_influence(total)

    @cached_property
    def regression_covariance(self) -> Floats:
        """The regression parameters' covariance, with each center at its class's mean gradient."""
        n_params = self._n_regression_params
        if not n_params:
            return np.empty((0, 0))
        return self._factors[1][:n_params, :n_params]

    @cached_property
    def influence(self) -> Floats:
        """Each unit's effect on the regression parameters, shape (parameters, units)."""
        if not self._n_regression_params:
            return np.empty((0, self._fit.sample.design.n_sampling_units))
        inverse_bread, _ = self._factors
        return self._sum_equations_by_unit(inverse_bread[: self._n_regression_params])

    def compute_covariance(self) -> Floats:
        """Return the covariance of the coefficients, in the order of `Coefficients.flatten`."""
        covariance = self._convert_to_coefficients(
            self._convert_to_coefficients(self._factors[1]).T
        )
        return (covariance + covariance.T) / 2

    def _convert_to_coefficients(self, rows: Floats) -> Floats:
        """Convert a row for each parameter of the equations to one for each coefficient."""
        slopes = rows[: self._n_slopes]
        centers = -self._origins @ slopes
        scale_model = []
        if self._fit.has_scale_model:
            scale_start = self._n_slopes + self._n_classes
            centers += rows[self._n_slopes : scale_start]
            scale_model = [centers, rows[scale_start : self._n_regression_params]]
        n_intercepts = self._estimator.n_intercepts
        intercepts = [
            rows[self._get_intercept_indices(code)[:n_intercepts]] + centers[code]
            for code in range(self._n_classes)
        ]
        return np.vstack([slopes, *intercepts, *scale_model])


def _invert_equilibrated(matrix: Floats) -> Floats:
    """Invert a matrix after scaling its rows and columns, which can have very different units."""
    column_scales = 1 / np.maximum(np.abs(matrix).max(axis=0), 1e-300)
    row_scales = 1 / np.abs(matrix * column_scales).max(axis=1)
    try:
        inverse = np.linalg.inv(row_scales[:, None] * matrix * column_scales)
    except np.linalg.LinAlgError:
        raise SolverError(
            "Too many rows are tied or at a detection limit to give every parameter a standard "
            "error. Remove scale=, or use fewer terms."
        ) from None
    return column_scales[:, None] * inverse * row_scales


class ColumnBlock(NamedTuple):
    """A range of design columns, with two weights for each score.

    ``equation`` weights the scores in the columns' estimating equations, and ``effect`` scales
    the derivative of each score's argument in the columns' parameters.
    """

    columns: slice
    equation: Floats
    effect: Floats


@dataclass(frozen=True)
class RowBatch:
    """Rows sorted into runs that share a score pattern.

    `pattern_codes`, ``starts`` and ``lengths`` have an entry for each run. ``design`` has shape
    (p, rows).
    """

    row_indices: Ints
    pattern_codes: Ints
    starts: Ints
    lengths: Ints
    design: Floats
    weights: Floats | None
    leverage: Floats

    def select_patterns(self, table: Floats) -> Floats:
        """Return each run's column of a table by pattern; a single column applies to all."""
        return table if table.shape[1] == 1 else table.take(self.pattern_codes, axis=1)

    def repeat_by_run(self, run_values: Floats) -> Floats:
        """Repeat each run's entry, along the last axis, for each of its rows."""
        return run_values if self._has_unit_runs else run_values.repeat(self.lengths, axis=-1)

    def sum_by_run(self, terms: Floats) -> Floats:
        """Sum the rows of each run, along the last axis."""
        return terms if self._has_unit_runs else np.add.reduceat(terms, self.starts, axis=-1)

    @cached_property
    def leverage_weights(self) -> Floats:
        """The rows' weights, by (bread, meat) and by (``leverage``, ``1 - leverage``)."""
        weights = np.array([[self.leverage, 1 - self.leverage]])
        if self.weights is None:
            return weights
        return weights * np.array([self.weights, self.weights**2])[:, None]

    @cached_property
    def _run_sums(self) -> Floats:
        return self.sum_by_run(self.leverage_weights[:, :, None] * self.design)

    def multiply_scores(self, run_terms: Floats, columns: slice) -> Floats:
        """Sum ``run_terms`` (2, 2, K, runs) times `leverage_weights` times columns of the design.

        The result has shape (2, K, columns).
        """
        return (run_terms @ self._run_sums[:, :, columns].swapaxes(2, 3)).sum(axis=1)

    def compute_grams(self, row_weights: Floats, left: slice, right: slice) -> Floats:
        """Return the cross-products of two ranges of columns under each row of ``row_weights``."""
        return self.design[left] * row_weights[:, None] @ self.design[right].T

    @property
    def _has_unit_runs(self) -> bool:
        return len(self.pattern_codes) == len(self.row_indices)


def encode_runs(sorted_codes: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the value, the start and the length of each run of equal codes."""
    is_edge = np.ones(len(sorted_codes) + 1, dtype=bool)
    np.not_equal(sorted_codes[1:], sorted_codes[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    starts = edges[:-1]
    return sorted_codes[starts].astype(np.intp), starts, edges[1:] - starts


def compute_bread_and_meat(
    batch: RowBatch, scores: Scores, blocks: Sequence[ColumnBlock], has_observed_meat: bool
) -> Floats:
    """Return both sums, with a row and a column for each design column, then each intercept.

    A row's bread is ``leverage`` times the iid model's, plus ``1 - leverage`` times the observed
    one. Its meat is ``leverage`` times the model's, plus the observed one if
    ``has_observed_meat``. The first two axes of the intermediate arrays are (bread, meat) and
    (``leverage``, ``1 - leverage``).
    """
    active = batch.select_patterns(scores.active)
    values = batch.select_patterns(scores.value) * (active * has_observed_meat)
    slopes = np.empty((2, *values.shape))
    slopes[0] = scores.mean_slope[:, None] * active
    slopes[1] = batch.select_patterns(scores.slope) * active
    weights = batch.leverage_weights

    n_columns = batch.design.shape[0]
    n_params = n_columns + len(values)
    intercepts = slice(n_columns, None)
    total = np.zeros((2, n_params, n_params))
    for columns, equation, effect in blocks:
        score_terms = np.empty((2, *slopes.shape))
        score_terms[0] = slopes * equation[:, None]
        score_terms[1] = values * (equation @ values)
        score_terms[1, 0] += active * ((scores.covariance * equation) @ active)
        total[:, intercepts, columns] = batch.multiply_scores(score_terms, columns)
        total[:, columns, intercepts] = total[:, intercepts, columns].swapaxes(1, 2)
        if effect is not equation:
            score_terms[0] = slopes * effect[:, None]
            total[0, intercepts, columns] = batch.multiply_scores(score_terms, columns)[0]
        for other in blocks:
            row_terms = batch.repeat_by_run(other.equation @ score_terms)
            row_terms *= weights
            row_weights = row_terms[:, 0] + row_terms[:, 1]
            total[:, other.columns, columns] = batch.compute_grams(
                row_weights, other.columns, columns
            )

    run_weights = batch.sum_by_run(weights)
    bread_weights = run_weights[0]
    model_weights, remaining_weights = run_weights[-1]
    diagonal = np.arange(n_columns, n_params)
    total[0, diagonal, diagonal] = (slopes @ bread_weights[..., None]).sum(axis=(0, 2))
    total[1, intercepts, intercepts] = (values * (model_weights + remaining_weights)) @ values.T
    model_weights = model_weights if active.shape[1] > 1 else model_weights.sum()
    total[1, intercepts, intercepts] += scores.covariance * ((active * model_weights) @ active.T)
    return total
