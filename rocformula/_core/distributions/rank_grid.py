"""A midpoint rule for integrals over a marker's ranks."""

from functools import cache
from typing import NamedTuple

import numpy as np

from rocformula._core.typing import Floats

#: An integrand that jumps, as at a large tie, needs this many times the nodes.
JUMP_FACTOR = 4


class RankGrid(NamedTuple):
    """The cells' increasing ``edges``, their ``mass``, and the upper ``tails`` at their centers."""

    edges: Floats
    mass: Floats
    tails: Floats


@cache
def build_rank_grid(n_nodes: int) -> RankGrid:
    """Return cells that are narrowest in the tails, where a quantile changes fastest."""
    edges = (1 - np.cos(np.linspace(0, np.pi, n_nodes + 1))) / 2
    return RankGrid(edges, np.diff(edges), 1 - (edges[1:] + edges[:-1]) / 2)
