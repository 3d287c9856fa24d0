"""Measures at many covariate values, at a cost that does not grow with the sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.design.sample import NO_LIMITS, DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.distributions.rank_grid import JUMP_FACTOR, RankGrid, build_rank_grid
from rocformula._core.inference.engine import Measure
from rocformula._core.inference.model import MarkerModel, get_conditionals
from rocformula._core.typing import Floats

_N_NODES = 64
_MAX_LIMIT = 1e200  # replaces an infinite one
_MAX_EXACT_CELLS = 100_000
_MAX_EXACT_ROWS = 8
_CELLS_PER_BATCH = 250_000


class _QuantileConditional(Conditional):
    """A marker whose atoms are a fixed number of its quantiles. `sf` and `isf` stay exact.

    Each detection limit is an atom of its own, since an integrand jumps there.
    """

    def __init__(self, marker: Conditional, grid: RankGrid) -> None:
        self._marker = marker
        self._grid = grid
        self.is_continuous = marker.is_continuous

    @cached_property
    def _atoms_and_mass(self) -> tuple[Floats, Floats]:
        marker, grid = self._marker, self._grid
        if marker.detection_limits == NO_LIMITS:
            return marker.isf(grid.tails), grid.mass
        limits = np.clip([marker.detection_limits], -_MAX_LIMIT, _MAX_LIMIT)
        above, at_or_above = marker.sf(limits)
        above_lower, at_upper = above[:, :1], at_or_above[:, 1:]
        atoms = marker.isf(at_upper + (above_lower - at_upper) * grid.tails)
        lower, upper = np.broadcast_to(limits, above.shape).T
        mass = np.hstack([1 - above_lower, (above_lower - at_upper) * grid.mass, at_upper])
        return np.column_stack([lower, atoms, upper]), mass

    @property
    @override
    def mass(self) -> Floats:
        return self._atoms_and_mass[1]

    @override
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        return self._atoms_and_mass[0][:, columns]

    @override
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        return self._marker.sf(points)

    @override
    def isf(self, probability: Floats) -> Floats:
        return self._marker.isf(probability)

    @property
    @override
    def robust_std(self) -> Floats:
        return self._marker.robust_std


@dataclass(frozen=True)
class _QuantileModel:
    """The part of a `MarkerModel` that `Measure.compute_value` needs."""

    model: MarkerModel
    grid: RankGrid

    @property
    def classes(self) -> tuple[int, ...]:
        return self.model.classes

    def select_pair(self, first: int, second: int) -> _QuantileModel:
        return _QuantileModel(self.model.select_pair(first, second), self.grid)

    def get_conditional(self, position: int, rows: DesignRows) -> Conditional:
        return _QuantileConditional(self.model.get_conditional(position, rows), self.grid)


def compute_many_values(measure: Measure, model: MarkerModel) -> Floats:
    """Return ``measure.compute_value(model)``, by quadrature where the exact sums are too long."""
    n_rows = len(measure.at)
    if n_rows * measure.n_columns * len(model.sample) <= _CELLS_PER_BATCH:
        return measure.compute_value(model)
    markers = get_conditionals(model, measure.at[:1])
    n_atoms = max(marker.mass.shape[-1] for marker in markers)
    evaluated: Any = model
    grid = build_rank_grid(_N_NODES * (JUMP_FACTOR if markers[0].is_discrete else 1))
    if n_atoms >= 2 * len(grid.mass) and n_rows > max(_MAX_EXACT_CELLS // n_atoms, _MAX_EXACT_ROWS):
        evaluated = _QuantileModel(model, grid)
        n_atoms = len(grid.mass)
    batches = split_batches(n_rows, _CELLS_PER_BATCH // (n_atoms * measure.n_columns))
    return np.concatenate([measure.select_rows(rows).compute_value(evaluated) for rows in batches])
