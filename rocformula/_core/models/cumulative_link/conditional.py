"""The conditional distribution of a cumulative link model: fixed atoms, with varying mass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, override

import numpy as np

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.distributions.errors import PROPORTION_NOISE
from rocformula._core.models.cumulative_link.links import MAX_ABS_Z, Link
from rocformula._core.typing import Floats, Ints


@dataclass(eq=False)
class LinkConditional(Conditional):
    """One class's marker times ``sign``, with increasing ``values``.

    ``cuts`` are the K + 1 values of h around them, and `cut_indices` their indices among all cuts.
    ``design`` is the result of `FormulaDesign.build_matrices`.
    """

    link: Link
    sign: int
    values: Floats
    cuts: Floats
    cut_indices: Ints
    location: Floats
    inverse_scale: Floats
    design: tuple[Floats, Floats, Ints]
    detection_limits: tuple[float, float]
    rows: DesignRows | None = None

    is_discrete = True

    def standardize_cuts(self, cut_indices: Ints | slice) -> Floats:
        """Return the latent error at these cuts."""
        return ((self.cuts[cut_indices] - self.location) * self.inverse_scale).clip(
            -MAX_ABS_Z, MAX_ABS_Z
        )

    def compute_upper_tail(self, cut_indices: Ints | slice) -> Floats:
        """Return the probability of exceeding these cuts."""
        return self.link.compute_tail(self.standardize_cuts(cut_indices), -self.sign)

    @cached_property
    def cut_tails(self) -> Floats:
        """The probability of exceeding each cut, shape (m, K + 1)."""
        return self.compute_upper_tail(slice(None))

    @cached_property
    @override
    def mass(self) -> Floats:
        return self.cut_tails[:, :-1] - self.cut_tails[:, 1:]

    @override
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        return self.values[None, columns]

    @override
    def map_atoms(self, function: Callable[[Floats], Sequence[Any]]) -> Sequence[Any]:
        return function(self.get_atoms())

    @override
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        noise = self.compute_tolerance(np.where(np.isfinite(points), points, 0))
        right = self.values.searchsorted(points + noise, "right")
        left = self.values.searchsorted(points - noise)
        if len(points) == 1 and 4 * points.size > len(self.values):
            tails = self.cut_tails
            return tails.take(right[0], axis=1), tails.take(left[0], axis=1)
        above = self.compute_upper_tail(right)
        return above, above if (right == left).all() else self.compute_upper_tail(left)

    def find_quantile_cut(self, probability: Floats) -> Ints:
        """Return the first cut whose upper tail has at most this ``probability``."""
        z = self.link.compute_quantile(np.clip(probability, 0, 1), -self.sign)
        latent = z / self.inverse_scale + self.location
        return (self.sign * self.cuts).searchsorted(self.sign * latent)

    @override
    def isf(self, probability: Floats) -> Floats:
        cut_indices = self.find_quantile_cut(probability - PROPORTION_NOISE)
        return self.values.take(cut_indices - 1, mode="clip")

    @property
    @override
    def robust_std(self) -> Floats:
        quartile_index = len(self.values) // 4
        return np.full(
            (1, 1), self.values[-1 - quartile_index] - self.values[quartile_index] or 1.0
        )

    @override
    def find_next_above(self, points: Floats) -> Floats:
        indices = self.values.searchsorted(points + self.compute_tolerance(points), "right")
        return np.append(self.values, np.inf)[indices]

    @property
    @override
    def interpolated(self) -> InterpolatedSteps:
        return InterpolatedSteps(self)

    def differentiate_upper_tail(self, cut_indices: Ints | slice) -> tuple[Floats, Floats]:
        """Return the upper tail probability's derivatives in the cut and in the log scale."""
        z = self.standardize_cuts(cut_indices)
        density = self.sign * np.exp(self.link.compute_log_density(z))
        return -density * self.inverse_scale, density * z


class InterpolatedSteps:
    """A marker whose atoms are each spread halfway to their neighbors, except at a limit."""

    def __init__(self, marker: LinkConditional) -> None:
        self._marker = marker
        values = marker.values
        padded = np.pad(values, 1, "reflect", reflect_type="odd")
        self._edges = (padded[:-1] + padded[1:]) / 2
        if len(values) == 1:
            self._edges += 2 * marker.compute_tolerance(np.abs(values) + 1) * [-1, 1]
        lower, upper = marker.detection_limits
        if values[-1] >= upper:
            self._edges[-2] = upper
        if values[0] <= lower:
            self._edges[1] = lower

    def _get_cell_tails(self, cells: Ints) -> tuple[Floats, Floats]:
        marker = self._marker
        if 2 * cells.shape[-1] < len(marker.cuts):
            return marker.compute_upper_tail(cells), marker.compute_upper_tail(cells + 1)
        tails = marker.cut_tails
        indices = cells + np.arange(0, tails.size, tails.shape[1])[:, None]
        return tails.take(indices), tails.take(indices + 1)

    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        """As in `Conditional`."""
        edges = self._edges
        cells = edges[1:-1].searchsorted(points)
        start, stop = self._get_cell_tails(cells)
        widths = np.maximum(edges[cells + 1] - edges[cells], 1e-300)
        above = start + (stop - start) * (points - edges[cells]).clip(0, widths) / widths
        return self._marker.apply_limits(points, above, above)

    def isf(self, probability: Floats) -> Floats:
        """As in `Conditional`."""
        edges = self._edges
        cells = (self._marker.find_quantile_cut(probability) - 1).clip(0, len(edges) - 2)
        start, stop = self._get_cell_tails(cells)
        fractions = ((start - probability) / np.maximum(start - stop, 1e-300)).clip(0, 1)
        values = edges[cells] + fractions * (edges[cells + 1] - edges[cells])
        return values.clip(*self._marker.detection_limits)
