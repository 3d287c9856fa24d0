"""The distribution of a marker given covariates: the interface that accuracy measures use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import NO_LIMITS
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Floats

_CELLS_IN_CACHE = 32_000
_MIN_ATOMS_PER_BATCH = 1000
_MIN_TIE_WIDTH = 1e-7
#: The empty gradient, for a model whose support depends on no parameter.
NO_GRADIENT = np.zeros((1, 1, 0))


class Conditional(ABC):
    """One class's marker at m rows of covariates, oriented so that larger values mean disease.

    It has mass at K increasing atoms. Estimation error can affect the masses, and p parameters that
    shift the atoms. Arguments and results have a row for each row of covariates, or one for all.
    """

    #: The marker is censored outside this interval.
    detection_limits: tuple[float, float] = NO_LIMITS
    #: Whether the atoms are only quadrature nodes.
    is_continuous: bool = False
    #: Whether the atoms' values depend on the covariates.
    has_parametric_support: bool = False
    #: Whether the support is exactly the atoms, so that quantiles jump between them.
    is_discrete: bool = False
    #: Whether the atoms are quadrature nodes of a distribution that interpolates observed values.
    is_interpolated: bool = False

    @property
    @abstractmethod
    def mass(self) -> Floats:
        """The probability of each atom, shape (m, K) or (K,)."""

    @abstractmethod
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        """Return the values of a slice of the atoms, shape (m, K) or (1, K)."""

    @abstractmethod
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        """Return P(marker > point) and P(marker >= point), within `compute_tolerance`."""

    @abstractmethod
    def isf(self, probability: Floats) -> Floats:
        """Return inf{c : P(marker > c) < probability}."""

    @property
    @abstractmethod
    def robust_std(self) -> Floats:
        """A robust standard deviation, shape (m, 1) or (1, 1)."""

    @property
    def smoothed(self) -> Conditional:
        """A continuous version, for derivatives."""
        return self

    @property
    def interpolated(self) -> Any:
        """A version whose `sf` and `isf` are continuous between the detection limits."""
        return self.smoothed

    def apply_limits(
        self, points: Floats, above: Floats, at_or_above: Floats
    ) -> tuple[Floats, Floats]:
        """Turn `sf` of the uncensored marker into that of the marker as measured."""
        if self.detection_limits == NO_LIMITS:
            return above, at_or_above
        lower, upper = self.detection_limits
        noise = self.compute_tolerance(points)
        lower_distance, upper_distance = points - lower, upper - points
        return (
            np.where(lower_distance < -noise, 1, above * (upper_distance > noise)),
            np.where(lower_distance <= noise, 1, at_or_above * (upper_distance >= -noise)),
        )

    def compute_tolerance(self, points: Floats) -> Floats:
        """Return the distance within which a marker value ties with each point."""
        return compute_rounding_noise(np.abs(points))

    def find_next_above(self, points: Floats) -> Floats:
        """Return the smallest value in the support above each point, or infinity."""
        return points

    def compute_measured_proportion(self, points: Floats) -> Floats | float:
        """Return the proportion of the class's rows that would be uncensored at each point."""
        return 1.0

    def compute_support_gradient(self, points: Floats) -> Floats:
        """Return the gradient in the parameters of an atom at each point, shape (m, T, p)."""
        return NO_GRADIENT

    def compute_sf_gradient(self, points: Floats, step: Floats, is_inclusive: bool) -> Floats:
        """Return the gradient of ``sf(points)[is_inclusive]``, by a central difference ``step``."""
        return NO_GRADIENT

    def perturb(self, direction: Floats) -> Callable[[Floats], Conditional]:
        """Return the map from a multiple of a parameter ``direction`` (m, T, p) to the marker."""
        return lambda _: self

    def compute_log_density_slopes(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the log density's derivatives in the point, the masses and the parameters.

        It is required only if the marker `is_continuous`.
        """
        raise NotImplementedError

    def compute_mean(self, by_atom: Floats) -> Floats:
        """Return the expectation of a function of the atoms, shape (m, 1)."""
        return np.vecdot(by_atom, self.mass)[:, None]

    def map_atoms(self, function: Callable[[Floats], Sequence[Any]]) -> Sequence[Any]:
        """Return the arrays of ``function(get_atoms())``, computed in cache-sized batches."""
        n_atoms = self.mass.shape[-1]
        if n_atoms <= _MIN_ATOMS_PER_BATCH:
            return function(self.get_atoms())
        batch_size = _CELLS_IN_CACHE // len(self.get_atoms(slice(1)))
        if n_atoms <= batch_size:
            return function(self.get_atoms())
        batches = split_batches(n_atoms, max(batch_size, _MIN_ATOMS_PER_BATCH))
        results = (function(self.get_atoms(columns)) for columns in batches)
        return [np.hstack(arrays) for arrays in zip(*results, strict=True)]

    def compute_placements(self, other: Conditional) -> tuple[Floats, Floats, Floats]:
        """Return `sf` at the atoms of ``other``, then P(other > atom) at this marker's atoms.

        In the last array, a tie counts one half.
        """
        above, at_or_above = other.map_atoms(self.sf)
        other_above, other_at_or_above = self.map_atoms(other.sf)
        return above, at_or_above, (other_above + other_at_or_above) / 2


def compute_rank_bounds(above: Floats, at_or_above: Floats) -> Floats:
    """Return the ranks (2, n) that n subjects span, from their `Conditional.sf`.

    Each spans one more subject than it ties with, which keeps its normal score finite.
    """
    n_subjects = len(above)
    return ((1 - np.array([at_or_above, above])) * n_subjects + [[1e-3], [0.999]]) / (
        n_subjects + 1
    )


def compute_tail_indicator(mass: Floats, probability: Floats) -> Floats:
    """Return each atom's fraction within the upper tail of ``probability``, shape (..., T, K)."""
    above = (np.cumsum(mass[..., ::-1], axis=-1)[..., ::-1] - mass)[..., None, :]
    return np.clip((probability[..., None] - above) / np.maximum(mass, 1e-300)[..., None, :], 0, 1)


def compute_weight_below(low: Floats, high: Floats, weights: Floats, levels: Floats) -> Floats:
    """Return the total weight below each level; each weight is uniform from ``low`` to ``high``."""
    # A narrower tie is rounding error, and its density would cancel catastrophically.
    is_tied = high > low + _MIN_TIE_WIDTH
    densities = weights[is_tied] / (high - low)[is_tied]
    knots = np.concatenate([low[~is_tied] + PROPORTION_NOISE, low[is_tied], high[is_tied]])
    intercept_changes = np.concatenate(
        [weights[~is_tied], -densities * low[is_tied], densities * high[is_tied]]
    )
    slope_changes = np.concatenate([np.zeros((~is_tied).sum()), densities, -densities])
    order = knots.argsort()
    n_below = knots[order].searchsorted(levels)
    intercept, slope = (
        np.append(0, changes[order].cumsum())[n_below]
        for changes in (intercept_changes, slope_changes)
    )
    return intercept + slope * levels
