"""A model of equally spaced normal classes, which gives an AUC's or HUM's variance by its value."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rocformula._core.typing import Floats

_NODES = np.linspace(-6, 6, 401)
_NODE_WEIGHTS = special.softmax(-(_NODES**2) / 2)
_SPACINGS = np.linspace(-4.5, 4.5, 181)


class _LookupTable(NamedTuple):
    """For each spacing, the HUM's probit, and the placements' variances over HUM * (1 - HUM)."""

    spacings: Floats
    hum_probits: Floats
    variance_ratios: Floats


@dataclass(frozen=True)
class NormalScores:
    """Normal scores whose deviation grows by ``sd_ratio`` from the lowest class to the highest.

    The *spacing* is the probit of the AUC between adjacent classes.
    """

    n_classes: int
    sd_ratio: float

    def _compute_class_moments(self, spacing: float) -> tuple[Floats, Floats]:
        """Return the classes' means and standard deviations, each of shape (M, 1)."""
        stds = np.geomspace(1, self.sd_ratio, self.n_classes)
        means = np.append(0, spacing * np.hypot(stds[1:], stds[:-1]).cumsum())
        return means[:, None], stds[:, None]

    def _interpolate_spacing(self, hum: float) -> float:
        return np.interp(special.ndtri(hum), self._table.hum_probits, self._table.spacings)

    def _compute_placements(self, spacing: float) -> Floats:
        """Return P(correct order | one class's score is at a node), shape (M, nodes)."""
        means, stds = self._compute_class_moments(spacing)
        scores = means + stds * _NODES
        below = _compute_chain_probabilities(scores)
        above = _compute_chain_probabilities(-scores[::-1, ::-1])[::-1, ::-1]
        return below * above

    def compute_pairwise_moments(self, hum: float) -> tuple[Floats, Floats]:
        """Return the AUC of each class g over each class h, and the covariances of g's placements.

        The shapes are (g, h) and (g, h, h).
        """
        means, stds = self._compute_class_moments(self._interpolate_spacing(hum))
        placements = special.ndtr(((means + stds * _NODES)[:, None] - means) / stds)
        aucs = placements @ _NODE_WEIGHTS
        centered = placements - aucs[..., None]
        return aucs, centered * _NODE_WEIGHTS @ centered.mT

    @cached_property
    def _table(self) -> _LookupTable:
        placements = np.array([self._compute_placements(spacing) for spacing in _SPACINGS])
        means = placements @ _NODE_WEIGHTS
        variances = (placements - means[..., None]) ** 2 @ _NODE_WEIGHTS
        hums = means.mean(axis=1)
        is_positive = hums > 1e-10
        ratios = variances[is_positive] / (hums * (1 - hums))[is_positive, None]
        return _LookupTable(_SPACINGS[is_positive], special.ndtri(hums[is_positive]), ratios)

    def compute_placement_variances(self, hums: ArrayLike) -> Floats:
        """Return the variance of each class's placements, along a new last axis."""
        hums = np.asarray(hums)
        ratios = [
            np.interp(special.ndtri(hums), self._table.hum_probits, column)
            for column in self._table.variance_ratios.T
        ]
        return np.stack(ratios, axis=-1) * (hums * (1 - hums))[..., None]

    def compute_placement_correlations(
        self, first_hum: float, second_hum: float, correlation: float
    ) -> Floats:
        """Return, by class, the correlation of the placements of two correlated scores."""
        first, second = (
            self._compute_placements(self._interpolate_spacing(hum))
            for hum in (first_hum, second_hum)
        )
        first, second = (rows - (rows @ _NODE_WEIGHTS)[:, None] for rows in (first, second))
        noise, weights = np.polynomial.hermite_e.hermegauss(24)
        second_scores = correlation * _NODES[:, None] + np.sqrt(1 - correlation**2) * noise
        expected = np.array([np.interp(second_scores, _NODES, row) @ weights for row in second])
        covariance = first * expected @ _NODE_WEIGHTS / weights.sum()
        variance_product = (first**2 @ _NODE_WEIGHTS) * (second**2 @ _NODE_WEIGHTS)
        return covariance / np.sqrt(variance_product + 1e-300)


@lru_cache(32)
def get_normal_scores(n_classes: int, sd_ratio: float) -> NormalScores:
    """Return a cached model, so that its lookup table is built once."""
    return NormalScores(n_classes, sd_ratio)


def _compute_chain_probabilities(scores: Floats) -> Floats:
    """Return the probability that the earlier classes are in order and below each score."""
    probabilities = np.ones_like(scores)
    for k in range(1, len(scores)):
        mass = probabilities[k - 1] * _NODE_WEIGHTS
        probabilities[k] = np.interp(scores[k], scores[k - 1], mass.cumsum() - mass / 2)
    return probabilities
