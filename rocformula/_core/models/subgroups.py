"""The empirical distributions of each subgroup, where the covariates are all factors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, override

import numpy as np

from rocformula._core.design.bootstrap import Bootstrap
from rocformula._core.design.outcome import Outcome
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.design.study_design import take_rows
from rocformula._core.distributions.conditional import (
    NO_GRADIENT,
    Conditional,
    compute_tail_indicator,
    compute_weight_below,
)
from rocformula._core.distributions.errors import PROPORTION_NOISE, EmpiricalDistribution
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.model import MarkerModel, OrientedModel, PointError, TailTerm
from rocformula._core.models.empirical import EmpiricalFit, EmpiricalModel
from rocformula._core.models.row_keys import compute_key_multipliers
from rocformula._core.typing import Floats, Ints


def _compute_row_keys(exog: Floats) -> Floats:
    """Return a number for each distinct row, by multiples of irrational numbers."""
    return np.vecdot(exog, compute_key_multipliers(exog.shape[1]))


@dataclass(frozen=True, eq=False)
class SubgroupFit:
    """For each class, the distinct rows of its design, which are its subgroups."""

    sample: Sample
    class_designs: Sequence[Floats]

    @classmethod
    def from_sample(cls, sample: Sample) -> Self:
        """Find the subgroups."""
        designs = (sample.exog[rows] for rows in sample.class_indices)
        return cls(sample, [x[np.unique(_compute_row_keys(x), True)[1]] for x in designs])

    @cached_property
    def class_ranks(self) -> list[int]:
        """The number of slopes that each class's rows identify."""
        return [int(np.linalg.matrix_rank(design - design[0])) for design in self.class_designs]

    def find_subgroups(self, class_code: int, exog: Floats) -> Ints:
        """Return the subgroup of each design row, or -1 if it has none."""
        design = self.class_designs[class_code]
        keys = _compute_row_keys(design)
        nearest = ((keys[1:] + keys[:-1]) / 2).searchsorted(_compute_row_keys(exog))
        is_match = np.isclose(design[nearest], exog, rtol=1e-9, atol=1e-12).all(axis=1)
        return np.where(is_match, nearest, -1)

    def compute_mixtures(self, class_code: int, exog: Floats) -> tuple[Floats, Ints]:
        """Return the distinct mixtures of subgroups that rows represent, and each row's index.

        A row between subgroups, such as 0.5 for an indicator, mixes them to have its mean.
        """
        _, first_rows, indices = np.unique(_compute_row_keys(exog), True, True)
        design = self.class_designs[class_code]
        subgroups = self.find_subgroups(class_code, exog[first_rows])
        mixtures = 1.0 * (subgroups[:, None] == np.arange(len(design)))
        if (is_mixed := subgroups < 0).any():
            center = design.mean(axis=0)
            offsets = (exog[first_rows[is_mixed]] - center) @ np.linalg.pinv(design - center)
            mixtures[is_mixed] = np.maximum(1 / len(design) + offsets, 0).round(12)
        return mixtures / mixtures.sum(axis=1, keepdims=True), indices

    @cached_property
    def class_offsets(self) -> Ints:
        """The code in `regrouped` of each class's first subgroup, and then their number."""
        return np.cumsum([0, *map(len, self.class_designs)])

    @cached_property
    def regrouped(self) -> Sample:
        """The sample in which each subgroup of each class is a class."""
        sample = self.sample
        codes = np.empty(len(sample), dtype=np.intp)
        for code, rows in enumerate(sample.class_indices):
            codes[rows] = self.class_offsets[code] + self.find_subgroups(code, sample.exog[rows])
        outcome = Outcome(codes, int(self.class_offsets[-1]))
        return replace(sample.drop_covariates(), outcome=outcome)

    def get_rows(self, class_code: int, subgroup: int) -> Ints:
        """Return a subgroup's rows. If a resample drew none, return those of its class."""
        rows = self.regrouped.class_indices[self.class_offsets[class_code] + subgroup]
        return rows if len(rows) else self.sample.class_indices[class_code]


@dataclass(eq=False)
class SubgroupConditional(Conditional):
    """Row i has the weights ``mixtures[indices[i]]`` on the ``distributions`` of ``subgroups``."""

    position: int
    subgroups: Ints
    distributions: Sequence[EmpiricalDistribution]
    mixtures: Floats
    indices: Ints

    is_discrete = True

    def iter_components(self) -> Iterator[tuple[int, EmpiricalDistribution, Ints, Floats]]:
        """Yield each subgroup and its distribution, with the rows that use it and their weights."""
        for subgroup, distribution, weights in zip(
            self.subgroups, self.distributions, self.mixtures.T, strict=True
        ):
            (rows,) = (weights > 0)[self.indices].nonzero()
            yield subgroup, distribution, rows, weights[self.indices[rows], None]

    @cached_property
    def values(self) -> Floats:
        """The values of all the subgroups."""
        return np.unique(np.concatenate([part.values for part in self.distributions]))

    @cached_property
    def _mixture_mass(self) -> Floats:
        mass = np.zeros((len(self.mixtures), len(self.values)))
        for part, weights in zip(self.distributions, self.mixtures.T):
            mass[:, self.values.searchsorted(part.values)] += np.outer(weights, part.mass)
        return mass

    @cached_property
    @override
    def mass(self) -> Floats:
        return self._mixture_mass[self.indices]

    @override
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        return self.values[None, columns]

    @override
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        points = np.broadcast_to(points, (len(self.indices), points.shape[-1]))
        tails = np.zeros((2, *points.shape))
        for _, distribution, rows, weights in self.iter_components():
            noise = self.compute_tolerance(np.nan_to_num(points[rows]))
            tails[:, rows] += weights * distribution.sf(points[rows], noise)
        return tails[0], tails[1]

    @override
    def isf(self, probability: Floats) -> Floats:
        levels = np.broadcast_to(1 - probability, (len(self.indices), probability.shape[-1]))
        atoms = np.empty(levels.shape, dtype=np.intp)
        for index, mass in enumerate(self._mixture_mass):
            is_used = self.indices == index
            quantile_indices = mass.cumsum().searchsorted(levels[is_used] + PROPORTION_NOISE)
            atoms[is_used] = np.minimum(quantile_indices, mass.nonzero()[0][-1])
        return self.values[atoms]

    @cached_property
    @override
    def robust_std(self) -> Floats:
        return (self.mixtures @ [part.robust_std for part in self.distributions])[
            self.indices, None
        ]

    @override
    def find_next_above(self, points: Floats) -> Floats:
        above = self.sf(points)[0]
        return np.where(above > PROPORTION_NOISE, self.isf(above), np.inf)


@dataclass(frozen=True)
class SubgroupModel(OrientedModel[SubgroupFit]):
    """A `CovariateModel`. Intervals within one subgroup are those of its `EmpiricalModel`."""

    @cached_property
    def _distributions(self) -> dict[tuple[int, int], EmpiricalDistribution]:
        return {}

    def _get_distribution(self, class_code: int, subgroup: int) -> EmpiricalDistribution:
        if (key := (class_code, subgroup)) not in self._distributions:
            rows = self.fit.get_rows(*key)
            values = self.sign * self.sample.marker[rows]
            weights = take_rows(self.sample.weights, rows)
            self._distributions[key] = EmpiricalDistribution(values, weights, 0.0)
        return self._distributions[key]

    def get_conditional(self, position: int, rows: DesignRows) -> SubgroupConditional:
        code = self.classes[position]
        mixtures, indices = self.fit.compute_mixtures(code, rows.exog[code])
        (subgroups,) = mixtures.any(axis=0).nonzero()
        distributions = [self._get_distribution(code, subgroup) for subgroup in subgroups.tolist()]
        mixtures = mixtures[:, subgroups]
        return SubgroupConditional(position, subgroups, distributions, mixtures, indices)

    @override
    def split_by_subgroup(self, rows: DesignRows) -> list[tuple[Ints, MarkerModel]]:
        fit = self.fit
        subgroups = np.array([fit.find_subgroups(code, rows.exog[code]) for code in self.classes]).T
        if (subgroups < 0).any():
            return []
        codes = subgroups + fit.class_offsets[list(self.classes)]
        distinct, indices = np.unique(codes, axis=0, return_inverse=True)
        empirical = EmpiricalFit(fit.regrouped)
        return [
            (np.flatnonzero(indices == index), EmpiricalModel(empirical, self.sign, tuple(classes)))
            for index, classes in enumerate(distinct.tolist())
        ]

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Any],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        return NO_GRADIENT

    def _compute_class_effects(
        self,
        marker: SubgroupConditional,
        n_estimates: int,
        compute_slopes: Callable[[EmpiricalDistribution, Ints, Floats], Floats],
    ) -> dict[int, Floats]:
        """Return the rows' effects, from each subgroup's derivatives (k, atoms) in its masses."""
        fit, sample = self.fit, self.sample
        code = self.classes[marker.position]
        class_rows = sample.class_indices[code]
        effects = np.zeros((n_estimates, len(class_rows)))
        get_bessel_factor = sample.design.get_bessel_factor
        for subgroup, distribution, rows, weights in marker.iter_components():
            # `Influence` applies Bessel's correction for the class; replace it by the subgroup's.
            count = fit.regrouped.class_unit_counts[fit.class_offsets[code] + subgroup]
            ratio = get_bessel_factor(count) / get_bessel_factor(sample.class_unit_counts[code])
            slopes = np.sqrt(ratio) * compute_slopes(distribution, rows, weights)
            columns = class_rows.searchsorted(fit.get_rows(code, subgroup))
            effects[:, columns] = distribution.compute_influence(slopes)
        return {code: effects}

    def compute_influence(
        self, mass_gradients: Sequence[tuple[Any, Floats]], gradient: Floats
    ) -> Influence:
        by_class: dict[int, Floats] = {}
        for marker, slopes in mass_gradients:
            by_class |= self._compute_atom_effects(marker, slopes)
        return Influence(self.sample, by_class)

    def _compute_atom_effects(self, marker: Any, slopes: Floats) -> dict[int, Floats]:
        slopes = slopes.reshape(len(slopes), -1, slopes.shape[-1])

        def select_slopes(part: EmpiricalDistribution, rows: Ints, weights: Floats) -> Floats:
            selected = np.zeros((*slopes.shape[:2], len(part.values)))
            atoms = marker.values.searchsorted(part.values)
            selected[rows] = weights[..., None] * slopes[rows][..., atoms]
            return selected.reshape(-1, len(atoms))

        return self._compute_class_effects(marker, slopes[..., 0].size, select_slopes)

    def compute_placement_influence(
        self, marker: Any, low: Floats, high: Floats, weights: Floats, gradient: Floats
    ) -> Influence:
        def compute_slopes(part: EmpiricalDistribution, rows: Ints, mixing: Floats) -> Floats:
            levels = 1 - part.cumulative[1:] + part.mass / 2
            row_weights = weights[rows] * mixing[:, 0]
            return -compute_weight_below(low[rows], high[rows], row_weights, levels)[None]

        return Influence(self.sample, self._compute_class_effects(marker, 1, compute_slopes))

    def compute_quantile_influence(self, marker: Any, levels: Floats, weights: Floats) -> Influence:
        def compute_slopes(part: EmpiricalDistribution, rows: Ints, mixing: Floats) -> Floats:
            return weights[:, rows] @ mixing * compute_tail_indicator(part.mass, levels[1])

        effects = self._compute_class_effects(marker, len(weights), compute_slopes)
        return Influence(self.sample, effects)

    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        all_sizes = self.fit.regrouped.unit_weights.sizes
        sizes = []
        for term in terms:
            marker: Any = term.marker
            codes = self.fit.class_offsets[self.classes[marker.position]] + marker.subgroups
            sizes.append(1 / (marker.mixtures**2 @ (1 / all_sizes[codes]))[marker.indices, None])
        loadings = [term.slope * np.sqrt(term.variance) for term in terms]
        covariances = [loading / size for loading, size in zip(loadings, sizes)]
        return PointError.from_covariances(np.zeros((1, 1)), loadings, covariances, sizes)

    def compute_tail_size(self, position: int, level: Floats) -> Floats:
        return np.full(level.shape, self.sample.unit_weights.sizes[self.classes[position]])

    def refit_replicates(self, bootstrap: Bootstrap) -> Floats:
        return np.empty((bootstrap.options.n_boot, 0))

    def build_replicate(self, sample: Sample, coefficients: Floats) -> Self:
        return replace(self, fit=replace(self.fit, sample=sample))
