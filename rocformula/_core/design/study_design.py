"""How the rows of a study were sampled, and what that does to the variance of an estimate."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast, override

import numpy as np

from rocformula._core.design.strata import Strata
from rocformula._core.typing import Floats, Ints

ALL_ROWS = slice(None)


def take_rows[Array: np.ndarray](values: Array | None, rows: Ints | slice) -> Array | None:
    """Select rows of an array that may be None."""
    return None if values is None else cast(Array, values[rows])


def sum_by_code(terms: Floats, codes: Ints, n_codes: int) -> Floats:
    """Sum the columns of ``terms`` (k, rows) that have equal ``codes``, shape (k, n_codes)."""
    sums = [np.bincount(codes, term, n_codes) for term in terms]
    return np.reshape(sums, (len(terms), n_codes))


@dataclass(frozen=True, eq=False)
class StudyDesign:
    """Sampling weights, clusters and strata. A *unit* is a cluster, or else a row.

    Every analytic variance in the package is a sum of squares of `aggregate_influence`. A subclass
    that overrides `propagate_influence` therefore changes all of them.

    Attributes
    ----------
    weights : ndarray, shape (n_rows,), or None
    cluster_codes : ndarray, shape (n_rows,), or None
        The cluster of each row, numbered from 0.
    strata : Strata or None
        Each unit is in one stratum.
    """

    n_rows: int
    weights: Floats | None = None
    cluster_codes: Ints | None = None
    strata: Strata | None = field(default=None, kw_only=True)

    @property
    def has_independent_rows(self) -> bool:
        """Whether each row's influence is independent of the others', and needs no aggregation."""
        return self.cluster_codes is None and self.strata is None

    @property
    def has_estimated_weights(self) -> bool:
        """Whether the weights come from a model that was fitted to the same study."""
        return False

    @property
    def row_weights(self) -> Floats:
        """The `weights`, or ones for an unweighted sample."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def is_iid(self) -> bool:
        """Whether the rows are independent and equally weighted."""
        return self.weights is None and self.has_independent_rows

    @cached_property
    def unit_codes(self) -> Ints:
        """The unit of each row."""
        return np.arange(self.n_rows) if self.cluster_codes is None else self.cluster_codes

    @cached_property
    def n_units(self) -> int:
        """The number of units that have rows."""
        if self.cluster_codes is None:
            return self.n_rows
        return int(self.cluster_codes.max(initial=-1)) + 1

    @property
    def sampling_unit_codes(self) -> Ints:
        """For each row, its unit's column in the result of `aggregate_influence`."""
        return self.unit_codes

    @property
    def n_sampling_units(self) -> int:
        """The number of columns in the result of `aggregate_influence`."""
        return self.n_units

    @property
    def sampling_design(self) -> StudyDesign:
        """The design by which the subjects were drawn, before any class weights were estimated."""
        return self

    @cached_property
    def unit_strata(self) -> Ints:
        """The stratum of each unit; 0 if there are no strata."""
        unit_strata = np.zeros(self.n_units, dtype=np.intp)
        if self.strata:
            unit_strata[self.unit_codes] = self.strata.codes
        return unit_strata

    @property
    def max_df(self) -> float:
        """The cap on degrees of freedom: a cluster that spans classes is still one unit."""
        if strata := self.sampling_design.strata:
            return strata.compute_df(self.sampling_design.unit_strata)
        return np.inf if self.has_independent_rows else self.n_sampling_units - 1.0

    @property
    def n_repeats(self) -> float:
        """How many rows each measurement has become."""
        return 1

    @property
    def unobserved_proportions(self) -> Floats | float:
        """The proportion of each class's weight that one unobserved, heavy subject would have."""
        return 0.0

    @property
    def unobserved_variance(self) -> Floats | float:
        """The variance that three such subjects add to each class mean, if a subject's is 1."""
        return 3 * (self.unobserved_proportions / (1 + self.unobserved_proportions)) ** 2

    def select_observed(self, rows: Ints) -> Ints:
        """Return those of ``rows`` whose class was observed, not imputed."""
        return rows

    def sum_by_unit(self, terms: Floats, rows: Ints | slice = ALL_ROWS) -> Floats:
        """Sum the ``terms`` (k, rows) within each cluster; without clusters, return them."""
        if self.cluster_codes is None:
            return terms
        return sum_by_code(terms, self.cluster_codes[rows], self.n_units)

    @property
    def influence_bins(self) -> tuple[Ints, int]:
        """The codes by which row effects are summed for `propagate_influence`, and their count."""
        return self.unit_codes, self.n_units

    def propagate_influence(self, sums: Floats) -> Floats:
        """Turn effects that are summed by `influence_bins` into those of independent units."""
        if self.strata is None:
            return sums
        totals = sum_by_code(sums, self.unit_strata, len(self.strata.sizes))
        return self.strata.center_effects(sums, totals, self.unit_strata)

    def aggregate_influence(self, effects: Floats, rows: Ints | slice = ALL_ROWS) -> Floats:
        """Turn the ``effects`` (k, rows) on k estimates into effects of independent units."""
        if self.has_independent_rows and rows is ALL_ROWS:
            return effects
        codes, n_bins = self.influence_bins
        return self.propagate_influence(sum_by_code(effects, codes[rows], n_bins))

    def compute_covariance(self, effects: Floats) -> Floats:
        """Return the covariance of k estimates from each row's centered ``effects`` (k, n_rows)."""
        unit_effects = self.aggregate_influence(effects)
        return unit_effects @ unit_effects.T

    def get_bessel_factor(self, class_unit_count: int) -> float:
        """Return the small-sample factor for the variance that one class contributes."""
        return self.get_sandwich_factor(class_unit_count, class_unit_count - 1)

    def get_sandwich_factor(self, n_units: int, df: float) -> float:
        """Return ``n_units / df``, or 1 if `propagate_influence` applies each stratum's factor."""
        return 1.0 if self.sampling_design.strata else n_units / max(df, 1)

    def get_residual_df(self, unstratified_df: int) -> int:
        """Return a regression's degrees of freedom: units minus strata, if there are strata."""
        return int(self.max_df) if self.sampling_design.strata else unstratified_df

    def subset(self, rows: Ints) -> StudyDesign:
        """Return the design of these rows, in this order, with the weights taken as known."""
        cluster_codes = self.cluster_codes
        if cluster_codes is not None:
            cluster_codes = np.unique(cluster_codes[rows], return_inverse=True)[1]
        strata = self.strata and self.strata.subset(rows)
        return StudyDesign(len(rows), take_rows(self.weights, rows), cluster_codes, strata=strata)

    def resample(self, counts: Floats) -> tuple[Ints, StudyDesign]:
        """Return the rows that a bootstrap drew ``counts`` times, and their design."""
        rows = counts.nonzero()[0]
        return rows, StudyDesign(len(rows), self.compute_replicate_weights(counts)[rows])

    def compute_replicate_weights(self, counts: Floats) -> Floats:
        """Return each row's weight under bootstrap ``counts``, shape (..., n_rows)."""
        return counts if self.draw_weights is None else counts * self.draw_weights

    @cached_property
    def draw_weights(self) -> Floats | None:
        """Each row's weight per bootstrap draw. A stratum of n units has only n - 1 draws."""
        if self.strata is None:
            return self.weights
        factors = self.strata.bessel_factors[self.strata.codes]
        return factors if self.weights is None else factors * self.weights


@dataclass(frozen=True, eq=False)
class RepeatedDesign(StudyDesign):
    """The held-out rows of a repeated cross-validation, clustered by subject.

    ``variance_factor`` adds the variance that comes from refitting the score. ``max_subject_df`` is
    the `max_df` of the subjects' own design.
    """

    repeat_count: float = 1
    variance_factor: float = 1.0
    max_subject_df: float = np.inf

    @property
    @override
    def max_df(self) -> float:
        return self.max_subject_df

    @property
    @override
    def n_repeats(self) -> float:
        return self.repeat_count

    @override
    def propagate_influence(self, sums: Floats) -> Floats:
        return super().propagate_influence(sums) * np.sqrt(self.variance_factor)

    @override
    def subset(self, rows: Ints) -> Self:
        design = super().subset(rows)
        return replace(
            self,
            n_rows=len(rows),
            weights=design.weights,
            cluster_codes=design.cluster_codes,
            strata=design.strata,
        )
