"""The delta method for models that have one error distribution for each class."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from rocformula._core.distributions.conditional import NO_GRADIENT, compute_tail_indicator
from rocformula._core.distributions.errors import FittedDistribution, NormalDistribution
from rocformula._core.inference.influence import Influence, ParameterError
from rocformula._core.inference.model import HasSample, OrientedModel, PointError, TailTerm
from rocformula._core.typing import Floats, Ints

# The tail probabilities at which design effects and correlations are measured.
_LEVELS = special.expit(np.linspace(-4.5, 4.5, 31))
_LEVEL_EDGES = (_LEVELS[1:] + _LEVELS[:-1]) / 2


@dataclass(frozen=True)
class ResidualModel[Fit: HasSample](OrientedModel[Fit], ABC):
    """The part of a `MarkerModel` that is Theorem 2 of Duan and Zhou, under any study design."""

    @property
    @abstractmethod
    def error_distributions(self) -> list[FittedDistribution]:
        """The distribution of ``sign`` times the errors, for each of `classes`."""

    @property
    @abstractmethod
    def has_independent_errors(self) -> bool:
        """Whether the rows, the distributions and the parameters have independent errors."""

    @property
    def parameter_error(self) -> ParameterError | None:
        """The error of the parameters that shift the distributions, if there are any."""
        return None

    def compute_influence(
        self, mass_gradients: Sequence[tuple[Any, Floats]], gradient: Floats
    ) -> Influence:
        """As in `MarkerModel`."""
        by_position = {marker.position: slopes for marker, slopes in mass_gradients}
        return self._linearize(by_position, gradient)

    def _linearize(self, by_position: Mapping[int, Floats], gradient: Floats) -> Influence:
        by_class = {}
        for position, slopes in by_position.items():
            effects = self.error_distributions[position].compute_influence(
                slopes.reshape(-1, slopes.shape[-1])
            )
            by_class[self.classes[position]] = effects
        return Influence(
            self.sample,
            by_class,
            gradient.reshape(len(effects), gradient.shape[-1]),
            self.parameter_error,
            is_correlated_with_params=not self.has_independent_errors,
        )

    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        """As in `MarkerModel`."""
        covariance = self._tail_covariance
        params = slice(len(self.classes) * len(_LEVELS), None)
        indices = [_find_level_index(position, term.level) for position, term in enumerate(terms)]
        loadings = [term.slope * np.sqrt(term.variance) for term in terms]
        parameter_covariances = gradient @ covariance[params, params]
        tail_covariances = []
        for index, loading in zip(indices, loadings, strict=True):
            tail_covariance = sum(
                covariance[index, other] * other_loading
                for other, other_loading in zip(indices, loadings)
            )
            if not self.has_independent_errors:
                tail_covariance = tail_covariance + (covariance[index, params] * gradient).sum(
                    axis=-1
                )
                parameter_covariances = (
                    parameter_covariances + loading[..., None] * covariance[index, params]
                )
            tail_covariances.append(tail_covariance)
        variance = np.einsum("...i,...i->...", parameter_covariances, gradient)
        sizes = [1 / covariance.diagonal()[index] for index in indices]
        return PointError.from_covariances(
            variance, loadings, tail_covariances, sizes, parameter_covariances
        )

    def compute_tail_size(self, position: int, level: Floats) -> Floats:
        """As in `MarkerModel`."""
        return 1 / self._tail_covariance.diagonal()[_find_level_index(position, level)]

    @cached_property
    def _tail_covariance(self) -> Floats:
        """The covariance of each class's standardized tail probabilities, then the parameters."""
        unit_weights = self.sample.unit_weights
        classes = list(self.classes)
        parameters = self.parameter_error
        sizes = unit_weights.sizes[classes].repeat(len(_LEVELS))
        n_tails = len(sizes)
        regression_covariance = parameters.regression_covariance if parameters else np.empty((0, 0))
        covariance = np.zeros((n_tails + len(regression_covariance),) * 2)
        if not self.has_independent_errors:
            tails = map(self._compute_tail_effects, range(len(classes)))
            effects = np.vstack([*tails])
            covariance[:n_tails, :n_tails] = effects @ effects.T
            if parameters:
                covariance[n_tails:, :n_tails] = parameters.influence @ effects.T
                covariance[:n_tails, n_tails:] = covariance[n_tails:, :n_tails].T
        covariance[n_tails:, n_tails:] = regression_covariance
        indices = np.arange(n_tails)
        missed_variance = unit_weights.missed_rate_variance[classes]
        covariance[indices, indices] += missed_variance.repeat(len(_LEVELS))
        unmeasured = np.flatnonzero(covariance.diagonal()[:n_tails] * sizes < 1e-6)
        covariance[unmeasured, unmeasured] = 1 / sizes[unmeasured]
        return covariance

    def _compute_tail_effects(self, position: int) -> Floats:
        """Return each unit's effect on the tail probabilities, standardized per subject."""
        errors = self.error_distributions[position]
        # A tail with few subjects is too small for estimating a design effect.
        min_level = min(10 / self.sample.unit_weights.sizes[self.classes[position]], 0.5)
        if isinstance(errors, NormalDistribution):
            min_level = 0
        levels = np.clip(_LEVELS, min_level, 1 - min_level)
        indicator = compute_tail_indicator(errors.mass, levels)
        subject_std = np.sqrt((indicator - levels[:, None]) ** 2 @ errors.mass)
        indicator /= np.maximum(subject_std, 1e-9)[:, None]
        return self._linearize({position: indicator}, NO_GRADIENT).total_effects


def _find_level_index(position: int, level: Floats) -> Ints:
    return position * len(_LEVELS) + _LEVEL_EDGES.searchsorted(level)
