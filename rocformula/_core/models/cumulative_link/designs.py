"""Each class's design for the location and the log scale: the formula's, or a flexible one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from rocformula._core.basis import Covariate, Term, describe_covariates
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.models.cumulative_link.newton import Prior
from rocformula._core.typing import Floats, Ints

# Prior standard deviations, on the latent scale.
_LINEAR_LOCATION_STD = 3.0
_SMOOTH_LOCATION_STDS = 0.3, 0.3, 0.2, 0.15
_FACTOR_LOCATION_STD = 1.0
_SMOOTH_SCALE_STDS = 0.25, 0.08
_FACTOR_SCALE_STD = 0.28
_SPLINE_SCALE_STD = 0.15
_SCALE_FORMULA_STD = 0.5

# A factor with more columns gets an estimated prior variance, like a random effect.
_MAX_FIXED_EFFECT_COLUMNS = 4
_MIN_ROWS_PER_SMOOTH_TERM = 10
_MAX_SMOOTH_TERMS = 30


@dataclass(frozen=True, eq=False)
class FormulaDesign:
    """Slopes that are common to all classes, and log-scale slopes for each class.

    Each class but the ``reference`` has a shift if ``has_shared_baseline``, and a log scale if
    ``has_class_scale``. ``nonzero_columns`` lists each class's columns that are not all zero.
    The coefficients are the slopes, the shifts, the log scales, and the log-scale slopes.
    """

    class_means: Floats
    nonzero_columns: list[Ints]
    n_scale_columns: int
    has_shared_baseline: bool
    has_class_scale: bool
    reference: int

    @classmethod
    def from_sample(
        cls, sample: Sample, has_shared_baseline: bool, has_class_scale: bool, reference: int
    ) -> FormulaDesign:
        """Center the sample's columns within each class."""
        class_means = sample.compute_class_means(sample.exog)
        nonzero_columns = [
            np.flatnonzero([column.take(rows).any() for column in sample.exog.T])
            for rows in sample.class_indices
        ]
        n_scale_columns = 0 if sample.scale_exog is None else sample.scale_exog.shape[1]
        return cls(
            class_means,
            nonzero_columns,
            n_scale_columns,
            has_shared_baseline,
            has_class_scale,
            reference,
        )

    @property
    def prior(self) -> Prior:
        """A flat prior."""
        n_classes, n_slopes = self.class_means.shape
        n_class_effects = (n_classes - 1) * (self.has_shared_baseline + self.has_class_scale)
        n_coefficients = n_slopes + n_class_effects + n_classes * self.n_scale_columns
        return Prior(np.zeros(n_coefficients), np.full(n_coefficients, -1))

    def build_matrices(self, class_index: int, rows: DesignRows) -> tuple[Floats, Floats, Ints]:
        """Return a class's location and log-scale designs, and their coefficients' indices."""
        n_classes, offset = self.class_means.shape
        columns = self.nonzero_columns[class_index]
        location = [rows.exog[class_index][:, columns] - self.class_means[class_index, columns]]
        scale = [np.empty((len(rows), 0))]
        indices = columns.tolist()
        for blocks, has_class_effect in (
            (location, self.has_shared_baseline),
            (scale, self.has_class_scale),
        ):
            if has_class_effect:
                if class_index != self.reference:
                    blocks.append(np.ones((len(rows), 1)))
                    indices.append(offset + class_index - (class_index > self.reference))
                offset += n_classes - 1
        if rows.scale_exog is not None:
            scale.append(rows.scale_exog)
            offset += class_index * self.n_scale_columns
            indices += range(offset, offset + self.n_scale_columns)
        return np.hstack(location), np.hstack(scale), np.array(indices, dtype=np.intp)

    @property
    def uncentering_matrix(self) -> Floats:
        """The matrix that maps the coefficients to those of the uncentered columns."""
        n_classes, n_slopes = self.class_means.shape
        matrix = np.eye(len(self.prior.block_codes))
        if self.has_shared_baseline:
            other_means = np.delete(self.class_means, self.reference, axis=0)
            shifts = slice(n_slopes, n_slopes + n_classes - 1)
            matrix[shifts, :n_slopes] = self.class_means[self.reference] - other_means
        return matrix


class _BasisBlock(NamedTuple):
    """Columns with prior standard deviations, which are rescaled by the data if ``is_adaptive``."""

    build_columns: Callable[[Floats], Floats]
    prior_stds: Sequence[float]
    is_adaptive: bool


class _ClassBlocks(NamedTuple):
    """A class's blocks for the location, for the log scale, and from any scale formula."""

    location: list[_BasisBlock]
    scale: list[_BasisBlock]
    scale_formula: list[_BasisBlock]


def _build_leading_smooth_columns(covariate: Covariate, n_columns: int, exog: Floats) -> Floats:
    return covariate.compute_polynomial_basis(exog)[:, :n_columns]


def _build_linear_block(covariate: Covariate, prior_std: float, is_adaptive: bool) -> _BasisBlock:
    return _BasisBlock(
        covariate.compute_linear_basis, [prior_std] * covariate.projection.shape[1], is_adaptive
    )


def _build_covariate_blocks(
    covariate: Covariate, is_smooth: bool
) -> tuple[list[_BasisBlock], list[_BasisBlock]]:
    """Return a covariate's blocks for the location, and for the log scale."""
    if covariate.kind == "factor" and covariate.projection.shape[1] > _MAX_FIXED_EFFECT_COLUMNS:
        location = [_build_linear_block(covariate, _FACTOR_LOCATION_STD, is_adaptive=True)]
    else:
        location = [_build_linear_block(covariate, _LINEAR_LOCATION_STD, is_adaptive=False)]
    if not is_smooth or covariate.kind == "product":
        return location, []
    if covariate.kind == "numeric":
        location.append(
            _BasisBlock(covariate.compute_polynomial_basis, _SMOOTH_LOCATION_STDS, is_adaptive=True)
        )
        build_columns = partial(_build_leading_smooth_columns, covariate, len(_SMOOTH_SCALE_STDS))
        return location, [_BasisBlock(build_columns, _SMOOTH_SCALE_STDS, is_adaptive=True)]
    prior_std = _FACTOR_SCALE_STD if covariate.kind == "factor" else _SPLINE_SCALE_STD
    return location, [_build_linear_block(covariate, prior_std, is_adaptive=True)]


def _build_class_blocks(
    sample: Sample, class_index: int, terms: Sequence[Term], is_smooth: bool
) -> _ClassBlocks:
    rows = sample.get_class_design_rows(class_index)
    weights = sample.compute_normalized_weights(class_index)
    covariates = describe_covariates(rows.exog[class_index], weights, terms)
    is_smooth &= len(covariates) <= min(len(rows) / _MIN_ROWS_PER_SMOOTH_TERM, _MAX_SMOOTH_TERMS)
    blocks = _ClassBlocks([], [], [])
    for covariate in covariates:
        location, scale = _build_covariate_blocks(covariate, is_smooth)
        blocks.location.extend(location)
        blocks.scale.extend(scale)
    if rows.scale_exog is not None:
        scale_term = Term(list(range(rows.scale_exog.shape[1])), "spline")
        blocks.scale_formula.extend(
            _build_linear_block(covariate, _SCALE_FORMULA_STD, is_adaptive=False)
            for covariate in describe_covariates(rows.scale_exog, weights, [scale_term])
        )
    return blocks


def _flatten_blocks(class_blocks: Sequence[_ClassBlocks]) -> list[_BasisBlock]:
    """Return the blocks in the order of their coefficients."""
    return [*chain.from_iterable(blocks) for blocks in class_blocks]


@dataclass(frozen=True, eq=False)
class FlexibleDesign:
    """A separate additive location and log scale for each class, smooth in each term."""

    class_blocks: list[_ClassBlocks]

    @classmethod
    def from_sample(cls, sample: Sample, terms: Sequence[Term], is_smooth: bool) -> FlexibleDesign:
        """Build each class's basis from its covariate values; a linear one unless ``is_smooth``."""
        return cls(
            [_build_class_blocks(sample, k, terms, is_smooth) for k in range(sample.n_classes)]
        )

    @cached_property
    def prior(self) -> Prior:
        """The prior before the adaptive blocks are rescaled."""
        blocks = _flatten_blocks(self.class_blocks)
        block_codes = [
            j if block.is_adaptive else -1
            for j, block in enumerate(blocks)
            for _ in block.prior_stds
        ]
        prior_stds = np.array([*block.prior_stds for block in blocks], dtype=float)
        return Prior(prior_stds**-2, np.array(block_codes, dtype=np.intp))

    def build_matrices(self, class_index: int, rows: DesignRows) -> tuple[Floats, Floats, Ints]:
        """Return a class's location and log-scale designs, and their coefficients' indices."""
        blocks = self.class_blocks[class_index]
        exog = rows.exog[class_index]
        empty = np.empty((len(rows), 0))
        location = np.hstack([empty, *(block.build_columns(exog) for block in blocks.location)])
        scale_columns = [block.build_columns(exog) for block in blocks.scale]
        for block in blocks.scale_formula:
            scale_columns.append(block.build_columns(np.asarray(rows.scale_exog)))
        scale = np.hstack([empty, *scale_columns])
        earlier_blocks = _flatten_blocks(self.class_blocks[:class_index])
        offset = sum(len(block.prior_stds) for block in earlier_blocks)
        return location, scale, offset + np.arange(location.shape[1] + scale.shape[1])


type LinkDesign = FormulaDesign | FlexibleDesign
