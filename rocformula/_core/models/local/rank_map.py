"""An increasing map of ranks onto ranks for each row of covariates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from rocformula._core.models.local.legendre import integrate_legendre
from rocformula._core.typing import Floats, Ints

_N_SEGMENTS = 64
_NODES = np.linspace(0, 1, _N_SEGMENTS + 1)
_MIN_SLOPE = 1e-3


@dataclass(frozen=True, eq=False)
class RankMap:
    """A ``shift`` and a ``scale`` (m, 1) of the normal scores, and then a piecewise linear map.

    Row i has the values ``table[cell_codes[i]]`` at evenly spaced ranks.
    """

    shift: Floats
    scale: Floats
    table: Floats
    cell_codes: Ints

    @classmethod
    def from_coefficients(cls, shift: Floats, scale: Floats, legendre: Floats, codes: Ints) -> Self:
        """Build the maps from each cell's coefficients; ``legendre`` are those of the density."""
        table = (_NODES + legendre @ integrate_legendre(_NODES, legendre.shape[1])).clip(0, 1)
        envelopes = np.maximum.accumulate(table, axis=1)
        envelopes += np.minimum.accumulate(table[:, ::-1], axis=1)[:, ::-1]
        table = (1 - _MIN_SLOPE) * envelopes / 2 + _MIN_SLOPE * _NODES
        table[:, [0, -1]] = 0, 1
        return cls(shift[codes, None], scale[codes, None], table, codes[:, None])

    def reflect(self) -> RankMap:
        """Return the map of one minus the rank."""
        return RankMap(-self.shift, self.scale, 1 - self.table[:, ::-1], self.cell_codes)

    def apply(self, ranks: Floats) -> Floats:
        """Map ranks of shape (m, T) or (1, T)."""
        z = (special.ndtri(ranks.clip(0, 1)) - self.shift) / self.scale
        positions = _N_SEGMENTS * special.ndtr(z)
        segments = positions.astype(np.intp).clip(0, _N_SEGMENTS - 1)
        start, stop = self._get_segment_ends(segments)
        return start + (positions - segments) * (stop - start)

    def _get_segment_ends(self, segments: Ints) -> tuple[Floats, Floats]:
        indices = self.cell_codes * len(_NODES) + segments
        return self.table.take(indices), self.table.take(indices + 1)

    def invert(self, ranks: Floats) -> Floats:
        """Return the ranks that `apply` maps to these."""
        ranks = np.clip(ranks, 0, 1)
        # Offsetting each cell by twice its index allows one search for all rows.
        offsets = 2 * np.arange(len(self.table))[:, None]
        node_indices = np.tile(np.arange(len(_NODES), dtype=float), len(self.table))
        positions = np.interp(
            ranks + 2 * self.cell_codes, (self.table + offsets).ravel(), node_indices
        )
        segments = positions.astype(np.intp).clip(0, _N_SEGMENTS - 1)
        start, stop = self._get_segment_ends(segments)
        fractions = (ranks - start) / (stop - start)
        z = special.ndtri((segments + fractions.clip(0, 1)) / _N_SEGMENTS)
        return special.ndtr(self.shift + self.scale * z)
