"""The latent marker of a shared baseline. Its curves are smooth, and binormal under a probit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, override

import numpy as np
from scipy import special

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.errors import ErrorDistribution
from rocformula._core.distributions.location_scale import (
    LocationScaleConditional,
    differentiate_by_location_scale,
)
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.model import OrientedModel, PointError, TailTerm
from rocformula._core.models.cumulative_link.links import Link
from rocformula._core.models.cumulative_link.model import CumulativeLinkModel
from rocformula._core.typing import Floats

_NORMAL_NODES = np.linspace(-7.5, 7.5, 801)
_DIFFERENCE_STEP = 1e-4
_EXACT_TAIL_SIZE = 1e12  # large enough that a tail has no binomial error


class LinkErrors(ErrorDistribution):
    """The link's distribution, times ``sign``."""

    robust_std = 1.0

    def __init__(self, link: Link, sign: int) -> None:
        self._link = link
        self._sign = sign
        side = np.where(_NORMAL_NODES < 0, sign, -sign)
        self.values = sign * link.compute_quantile(special.ndtr(-np.abs(_NORMAL_NODES)), side)
        self.mass = special.softmax(-(_NORMAL_NODES**2) / 2)

    @property
    def smoothed(self) -> Self:
        return self

    @override
    def sf(self, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
        above = self._link.compute_tail(self._sign * points, -self._sign)
        return above, above

    @override
    def isf(self, probability: Floats) -> Floats:
        clipped = np.clip(probability, 1e-20, 1 - 1e-16)
        return self._sign * self._link.compute_quantile(clipped, -self._sign)


@dataclass(frozen=True)
class ParametricModel(OrientedModel[Any]):
    """The delta method for conditionals of `LinkErrors`. ``fit`` is a `ParameterError`."""

    def compute_gradient(
        self,
        statistic: Callable[..., Floats],
        markers: Sequence[Any],
        get_step: Callable[[], Floats],
        relative_step: float,
    ) -> Floats:
        """As in `MarkerModel`."""
        return differentiate_by_location_scale(
            statistic, markers, _DIFFERENCE_STEP, _DIFFERENCE_STEP
        )

    def compute_influence(
        self, mass_gradients: Sequence[tuple[Any, Floats]], gradient: Floats
    ) -> Influence:
        """As in `MarkerModel`."""
        gradient = gradient.reshape(-1, gradient.shape[-1])
        zero_effects = {
            code: np.zeros((len(gradient), len(self.sample.class_indices[code])))
            for code in self.classes
        }
        return Influence(self.sample, zero_effects, gradient, self.fit)

    def compute_tail_error(self, terms: Sequence[TailTerm], gradient: Floats) -> PointError:
        """As in `MarkerModel`."""
        covariance = self.fit.regression_covariance
        unit_weights = self.sample.unit_weights
        if unit_weights.has_dominant_units:
            leverage_terms = unit_weights.compute_leverage_terms(self.fit.influence)
            covariance = covariance + leverage_terms @ leverage_terms.T
        parameter_covariances = gradient @ covariance
        zeros = [np.zeros(1)] * len(terms)
        return PointError.from_covariances(
            parameter_variance=np.vecdot(parameter_covariances, gradient),
            loadings=zeros,
            tail_covariances=zeros,
            sizes=[np.full(1, _EXACT_TAIL_SIZE)] * len(terms),
            parameter_covariances=parameter_covariances,
        )


@dataclass(frozen=True)
class LatentModel(ParametricModel, CumulativeLinkModel):
    """A `MarkerModel` of the continuous h(marker), whose only error is the coefficients'."""

    @cached_property
    def _errors(self) -> LinkErrors:
        return LinkErrors(self.fit.link, self.sign)

    @override
    def get_conditional(self, position: int, rows: DesignRows) -> LocationScaleConditional:
        marker = super().get_conditional(position, rows)
        zeros, ones = np.zeros((len(rows), 1)), np.ones((len(rows), 1))

        def compute_gradients() -> Floats:
            location_gradient = self._compute_coefficient_gradient(marker, -self.sign * ones, zeros)
            log_scale_gradient = self._compute_coefficient_gradient(marker, zeros, ones)
            return np.array([location_gradient[:, 0], log_scale_gradient[:, 0]])

        location = self.sign * marker.location
        scale = 1 / marker.inverse_scale
        return LocationScaleConditional(
            position, self._errors, location, scale, zeros, compute_gradients, is_continuous=True
        )
