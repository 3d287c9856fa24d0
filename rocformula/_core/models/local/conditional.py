"""A base model's conditional distribution, with its ranks corrected."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, override

import numpy as np

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.distributions.normal import NORMAL_IQR
from rocformula._core.distributions.rank_grid import RankGrid
from rocformula._core.models.local.rank_map import RankMap
from rocformula._core.typing import Floats


@dataclass(eq=False)
class CorrectedConditional(Conditional):
    """The ``base`` at ``rows``, whose upper tail probabilities are mapped by ``tail_map``."""

    base: Any
    tail_map: RankMap
    position: int
    rows: DesignRows

    def __post_init__(self) -> None:
        self.detection_limits = self.base.detection_limits
        self.has_parametric_support = self.base.has_parametric_support

    def _map_tails(self, above: Floats, at_or_above: Floats) -> tuple[Floats, Floats]:
        mapped = self.tail_map.apply(above)
        return mapped, mapped if at_or_above is above else self.tail_map.apply(at_or_above)

    @override
    def compute_tolerance(self, points: Floats) -> Floats:
        return self.base.compute_tolerance(points)


class DiscreteConditional(CorrectedConditional):
    """A marker that keeps the base's atoms, which are the same at all covariate values."""

    is_discrete = True

    @cached_property
    def _tails(self) -> Floats:
        """The probability of reaching each atom, and then 0."""
        return self.tail_map.apply(self.base.compute_upper_tail(slice(None))).round(15)

    @cached_property
    @override
    def mass(self) -> Floats:
        return -np.diff(self._tails)

    @override
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        return self.base.get_atoms(columns)

    @override
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        return self._map_tails(*self.base.sf(points))

    @override
    def isf(self, probability: Floats) -> Floats:
        return self.base.isf(self.tail_map.invert(probability - PROPORTION_NOISE))

    @property
    @override
    def robust_std(self) -> Floats:
        return self.base.robust_std

    @override
    def find_next_above(self, points: Floats) -> Floats:
        return self.base.find_next_above(points)


@dataclass(eq=False)
class InterpolatedConditional(CorrectedConditional):
    """A marker that is continuous between its detection limits. Its atoms are quadrature nodes."""

    grid: RankGrid

    is_interpolated = True

    @cached_property
    def _interpolated(self) -> Any:
        return self.base.interpolated

    @property
    @override
    def mass(self) -> Floats:
        return self.grid.mass

    @cached_property
    def _node_tails(self) -> Floats:
        return self.rows.memoize(self.tail_map, lambda: self.tail_map.invert(self.grid.tails))

    @override
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        return self._interpolated.isf(self._node_tails[:, columns])

    @override
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        return self._map_tails(*self._interpolated.sf(points))

    @override
    def isf(self, probability: Floats) -> Floats:
        return self._interpolated.isf(self.tail_map.invert(probability))

    @cached_property
    @override
    def robust_std(self) -> Floats:
        iqr = np.diff(self.isf(np.array([0.75, 0.25])))
        return np.where(iqr > 0, iqr / NORMAL_IQR, self.base.robust_std)

    @override
    def find_next_above(self, points: Floats) -> Floats:
        lower, upper = self.detection_limits
        is_at_limit = (points <= lower) | (points >= upper)
        return np.where(is_at_limit, self.base.find_next_above(points), points)

    def shift_parameters(self, location: Floats | float, log_scale: Floats | float = 0.0) -> Self:
        """As in `LocationScaleConditional`."""
        return replace(self, base=self.base.shift_parameters(location, log_scale))

    def compute_parameter_gradients(self) -> Floats:
        """As in `LocationScaleConditional`."""
        return self.base.compute_parameter_gradients()

    @override
    def compute_support_gradient(self, points: Floats) -> Floats:
        return self.base.compute_support_gradient(points)

    @override
    def compute_sf_gradient(self, points: Floats, step: Floats, is_inclusive: bool) -> Floats:
        raised, lowered = (self.sf(points + shift)[is_inclusive] for shift in (-step, step))
        return self.compute_support_gradient(points) * ((raised - lowered) / (2 * step))[..., None]

    @override
    def perturb(self, direction: Floats) -> Callable[[Floats], Conditional]:
        shift_base = self.base.perturb(direction)
        return lambda multiple: replace(self, base=shift_base(multiple))
