"""The `MarkerModel` that adds corrections, or their uncertainty, to a base model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.distributions.rank_grid import JUMP_FACTOR, RankGrid, build_rank_grid
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.model import CovariateModel, PointError, TailTerm
from rocformula._core.models.local.conditional import (
    CorrectedConditional,
    DiscreteConditional,
    InterpolatedConditional,
)
from rocformula._core.models.local.discrepancy import ClassCorrection
from rocformula._core.models.local.splines import SplineDesign
from rocformula._core.typing import Floats

# An integral over a marker's ranks uses at most this many of its atoms.
_MAX_QUADRATURE_ATOMS = 600
_NODES_PER_SQRT_SIZE, _MIN_NODES, _MAX_NODES = 3, 128, 512


class _RowErrors(NamedTuple):
    """A correction at some rows: each cell's features, each row's cell, and the row's scale."""

    correction: ClassCorrection
    features: Floats
    cell_codes: np.ndarray
    scale: Floats | float


@dataclass(frozen=True)
class LocalModel:
    """A `CovariateModel`. ``corrections`` has one for each class code.

    If ``is_corrected`` is false, the estimates are the base's and only the errors differ.
    A base with a design of ``splines`` has a ``source`` sample with the formula's design.
    """

    base: CovariateModel
    corrections: Sequence[ClassCorrection] = ()
    is_corrected: bool = False
    is_discrete: bool = False
    splines: SplineDesign | None = None
    source: Sample | None = None

    has_model_error = True

    @property
    def sample(self) -> Sample:
        return self.source or self.base.sample

    @property
    def sign(self) -> int:
        return self.base.sign

    @property
    def classes(self) -> tuple[int, ...]:
        return self.base.classes

    @cached_property
    def mirror(self) -> Self:
        return replace(self, base=self.base.mirror)

    def orient(self, sign: int) -> Self:
        """Return the model of ``sign`` times the marker."""
        base: Any = self.base
        return replace(self, base=replace(base, sign=sign))

    def split_by_subgroup(self, rows: DesignRows) -> list[Any]:
        return []

    def select_pair(self, first: int, second: int) -> Self:
        return replace(self, base=self.base.select_pair(first, second))

    def get_conditional(self, position: int, rows: DesignRows) -> Any:
        code = self.classes[position]
        base_rows = self.splines.transform_rows(rows, code) if self.splines else rows
        base: Any = self.base.get_conditional(position, base_rows)
        if not self.is_corrected:
            return replace(base, rows=rows)
        correction, sign = self.corrections[code], self.sign
        tail_map = rows.memoize((correction, sign), lambda: correction.compute_tail_map(rows, sign))
        if self.is_discrete:
            return DiscreteConditional(base, tail_map, position, rows)
        return InterpolatedConditional(base, tail_map, position, rows, self._rank_grid)

    @property
    def _rank_grid(self) -> RankGrid:
        """A quadrature whose error stays a small fraction of the standard error."""
        n_nodes = _NODES_PER_SQRT_SIZE * math.sqrt(sum(c.fitter.size for c in self.corrections))
        n_nodes = min(max(2 ** round(math.log2(n_nodes)), _MIN_NODES), _MAX_NODES)
        return build_rank_grid(n_nodes * (JUMP_FACTOR if self.sample.is_censored else 1))

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Any],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        return self.base.compute_gradient(statistic, markers, get_step, relative_step)

    def _get_row_errors(self, marker: Any) -> _RowErrors:
        correction = self.corrections[self.classes[marker.position]]
        scale = marker.tail_map.scale if self.is_corrected else 1.0
        features, cell_codes = correction.fitter.compute_features(marker.rows)
        return _RowErrors(correction, features, cell_codes, scale)

    def _compute_tail_slopes(self, errors: _RowErrors, tails: Floats) -> Floats:
        """Return the derivatives of upper tail probabilities in each trend, (trends, m, T)."""
        tails = np.atleast_2d(tails).clip(0, 1)
        ranks = 1 - tails if self.sign > 0 else tails
        return -self.sign * errors.correction.compute_slopes(ranks, errors.scale)

    def _add_effects(self, influence: Influence, gradients: Mapping[int, Floats]) -> Influence:
        """Add the corrections' error, from gradients (trends, k, p) by class code."""
        n_estimates = next(iter(gradients.values())).shape[1]
        blocks = []
        for code, correction in enumerate(self.corrections):
            gradient = gradients.get(code)
            if gradient is None:
                blocks.append(np.zeros((n_estimates, correction.biases.size + 1)))
            else:
                blocks += [*(gradient @ correction.error_roots)]
                blocks.append(np.matvec(gradient, correction.biases).sum(axis=0)[:, None])
        return replace(influence, model_effects=np.hstack(blocks))

    def compute_influence(
        self, mass_gradients: Sequence[tuple[Any, Floats]], gradient: Floats
    ) -> Influence:
        base_gradients = [_to_base_gradient(*pair) for pair in mass_gradients]
        gradients = {}
        for marker, slopes in mass_gradients:
            errors = self._get_row_errors(marker)
            n_atoms = slopes.shape[-1]
            atoms = np.linspace(0, n_atoms - 1, min(n_atoms, _MAX_QUADRATURE_ATOMS)).astype(np.intp)
            steps = np.diff(slopes.reshape(len(slopes), -1, n_atoms)[..., atoms])
            tails = 1 - marker.mass.cumsum(axis=-1)[..., (atoms[:-1] + atoms[1:]) // 2]
            loadings = np.matvec(steps, self._compute_tail_slopes(errors, tails))
            by_row = loadings[..., None] * errors.features[errors.cell_codes, None]
            code = self.classes[marker.position]
            gradients[code] = by_row.reshape(len(by_row), -1, by_row.shape[-1])
        return self._add_effects(self.base.compute_influence(base_gradients, gradient), gradients)

    def _add_tail_sum_effects(
        self, influence: Influence, marker: Any, tails: Floats, weights: Floats
    ) -> Influence:
        """Add the error of T sums over rows of ``weights`` (T, m) times ``tails`` (m or 1, T)."""
        errors = self._get_row_errors(marker)
        slopes = self._compute_tail_slopes(errors, tails).mT * weights
        n_cells = len(errors.features)
        sums = [[np.bincount(errors.cell_codes, row, n_cells) for row in part] for part in slopes]
        return self._add_effects(influence, {self.classes[marker.position]: sums @ errors.features})

    def compute_placement_influence(
        self, marker: Any, low: Floats, high: Floats, weights: Floats, gradient: Floats
    ) -> Influence:
        influence = self.base.compute_placement_influence(
            _get_base(marker), low, high, weights, gradient
        )
        tails = (low + high)[:, None] / 2
        return self._add_tail_sum_effects(influence, marker, tails, weights[None])

    def compute_quantile_influence(self, marker: Any, levels: Floats, weights: Floats) -> Influence:
        influence = self.base.compute_quantile_influence(_get_base(marker), levels, weights)
        return self._add_tail_sum_effects(influence, marker, levels[1], weights)

    def _compute_relative_variance(self, term: TailTerm) -> Floats:
        """Return the variance that the correction adds to a tail, over that of one subject."""
        errors = self._get_row_errors(term.marker)
        correction = errors.correction
        level = np.clip(term.level, 1e-6, 1 - 1e-6)
        slopes = self._compute_tail_slopes(errors, level)
        variances = ((errors.features @ correction.error_roots) ** 2).sum(axis=-1)
        biases = correction.biases @ errors.features.T
        variance = (slopes**2 * variances[:, errors.cell_codes, None]).sum(axis=0)
        variance += (slopes * biases[:, errors.cell_codes, None]).sum(axis=0) ** 2
        return variance / (level * (1 - level))

    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        base_terms = [term._replace(marker=_get_base(term.marker)) for term in terms]
        error = self.base.compute_tail_error(base_terms, gradient)
        variance = error.std_err**2
        sizes, covariances = [], []
        for term, size, shift in zip(terms, error.sizes, error.tail_shifts, strict=True):
            added = self._compute_relative_variance(term)
            loading = term.slope * np.sqrt(term.variance)
            variance = variance + loading**2 * added
            sizes.append(1 / (1 / size + added))
            covariances.append(shift * error.std_err / np.sqrt(size) + loading * added)
        parameter_covariances = error.parameter_shift * error.std_err[..., None]
        no_loadings = [np.zeros(1)] * len(terms)
        return PointError.from_covariances(
            variance, no_loadings, covariances, sizes, parameter_covariances
        )

    def compute_tail_size(self, position: int, level: Floats) -> Floats:
        return self.base.compute_tail_size(position, level)

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        """Refit the base only. The analytic intervals, which bound these, cover the corrections."""
        return self.base.refit_replicates(bootstrap)

    def build_replicate(self, sample: Sample, coefficients: Floats) -> Self:
        base_sample = self.splines.transform_sample(sample) if self.splines else sample
        return replace(
            self, base=self.base.build_replicate(base_sample, coefficients), source=sample
        )


def _get_base(marker: Any) -> Any:
    return marker.base if isinstance(marker, CorrectedConditional) else marker


def _to_base_gradient(marker: Any, slopes: Floats) -> tuple[Any, Floats]:
    """Give each of the base's atoms the slope of the quadrature node at the same rank."""
    if not isinstance(marker, InterpolatedConditional):
        return _get_base(marker), slopes
    mass = marker.base.mass
    nodes = marker.grid.edges[1:-1].searchsorted(mass.cumsum(axis=-1) - mass / 2)
    if nodes.ndim == 1:
        return marker.base, slopes.take(nodes, axis=-1)
    nodes = nodes.reshape(len(nodes), *[1] * (slopes.ndim - 2), -1)
    return marker.base, np.take_along_axis(slopes, nodes, axis=-1)
