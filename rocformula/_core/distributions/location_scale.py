"""A marker whose covariates shift and scale one error distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, override

import numpy as np

from rocformula._core.design.sample import NO_LIMITS, DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Bools, Floats, Ints


class ErrorLimits(NamedTuple):
    """For each row of a class, its normalized weight and its detection limits as errors."""

    weights: Floats
    lower: Floats
    upper: Floats


@dataclass(eq=False)
class LocationScaleConditional(Conditional):
    """One class's marker as measured: ``location + scale * error``, clipped to the limits.

    ``position`` is the class's position in the model's ``classes``, and ``noise`` is the rounding
    noise in a residual. `compute_parameter_gradients` returns the gradients of the location and
    of any log scale, shape (1 or 2, m, p). ``rows`` is for a model that wraps this one.
    """

    position: int
    errors: Any
    location: Floats
    scale: Floats
    noise: Floats
    compute_parameter_gradients: Callable[[], Floats]
    detection_limits: tuple[float, float] = NO_LIMITS
    get_error_limits: Callable[[], ErrorLimits] | None = None
    is_continuous: bool = False
    has_parametric_support: bool = False
    rows: DesignRows | None = None

    @property
    @override
    def mass(self) -> Floats:
        return self.errors.mass

    def _to_marker(self, errors: Floats) -> Floats:
        marker = self.location + self.scale * errors
        if self.detection_limits == NO_LIMITS:
            return marker
        lower, upper = self.detection_limits
        return np.clip(marker, lower, upper)

    def _to_errors(self, points: Floats) -> Floats:
        return (points - self.location) / self.scale

    @override
    def get_atoms(self, columns: slice = slice(None)) -> Floats:
        return self._to_marker(self.errors.values[columns])

    @override
    def sf(self, points: Floats) -> tuple[Floats, Floats]:
        noise = self.compute_tolerance(points)
        return self.apply_limits(
            points, *self.errors.sf(self._to_errors(points), noise / self.scale)
        )

    @override
    def isf(self, probability: Floats) -> Floats:
        return self._to_marker(self.errors.isf(probability))

    @property
    @override
    def robust_std(self) -> Floats:
        return self.scale * self.errors.robust_std

    @property
    @override
    def smoothed(self) -> Self:
        return replace(self, errors=self.errors.smoothed)

    @override
    def compute_tolerance(self, points: Floats) -> Floats:
        return self.noise + compute_rounding_noise(np.abs(points))

    @override
    def find_next_above(self, points: Floats) -> Floats:
        errors = self._to_errors(points + self.compute_tolerance(points))
        return self.location + self.scale * self.errors.find_next_above(errors)

    @override
    def compute_measured_proportion(self, points: Floats) -> Floats | float:
        if self.get_error_limits is None:
            return 1.0
        limits = self.get_error_limits()
        errors = self._to_errors(points)
        return (((limits.lower < errors) & (errors < limits.upper)) @ limits.weights)[:, None]

    def shift_parameters(self, location: Floats | float, log_scale: Floats | float = 0.0) -> Self:
        """Return the marker with these amounts added to its location and its log scale."""
        return replace(
            self, location=self.location + location, scale=self.scale * np.exp(log_scale)
        )

    @override
    def compute_support_gradient(self, points: Floats) -> Floats:
        gradients = self.compute_parameter_gradients()[:, :, None]
        if len(gradients) == 1:
            return gradients[0]
        return gradients[0] + (points - self.location)[..., None] * gradients[1]

    @override
    def compute_sf_gradient(self, points: Floats, step: Floats, is_inclusive: bool) -> Floats:
        raised, lowered = (
            self.smoothed.shift_parameters(shift).sf(points)[is_inclusive]
            for shift in (step, -step)
        )
        return self.compute_support_gradient(points) * ((raised - lowered) / (2 * step))[..., None]

    @override
    def perturb(self, direction: Floats) -> Callable[[Floats], Conditional]:
        shifts = (direction @ self.compute_parameter_gradients().transpose(1, 2, 0)).transpose(
            2, 0, 1
        )

        def apply_shifts(multiple: Floats) -> Conditional:
            scaled = multiple * shifts
            return self.shift_parameters(scaled[0], scaled[1] if len(scaled) > 1 else 0.0)

        return apply_shifts

    @override
    def compute_log_density_slopes(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        scores, mass_gradient = self.errors.compute_log_density_slopes(self._to_errors(points))
        location_scores = scores / self.scale
        log_scale_gradient = self.compute_parameter_gradients()[1:].sum(axis=0)[:, None]
        support_gradient = self.compute_support_gradient(points)
        gradient = location_scores[..., None] * support_gradient - log_scale_gradient
        return -location_scores, mass_gradient, gradient

    @override
    def compute_placements(self, other: Conditional) -> tuple[Floats, Floats, Floats]:
        if self.is_continuous or self.detection_limits != NO_LIMITS:
            return super().compute_placements(other)

        def locate_points(points: Floats) -> tuple[Ints, Bools]:
            noise = self.compute_tolerance(points) / self.scale
            return self.errors.sorted_values.locate_points(self._to_errors(points), noise)

        # One search gives the ranks in both directions.
        n_below, is_tied = other.map_atoms(locate_points)
        n_atoms = len(self.mass)
        other_above = _sum_mass_above(n_below, other.mass, n_atoms)
        if is_tied.any():
            other_above += _sum_mass_above(n_below + is_tied, other.mass, n_atoms)
            other_above /= 2
        above, at_or_above = self.errors.compute_sf_by_rank(n_below, is_tied)
        return above, at_or_above, other_above


def _sum_mass_above(ranks: Ints, mass: Floats, n_atoms: int) -> Floats:
    """Return, for each row and each j below ``n_atoms``, the mass whose rank exceeds j."""
    totals = np.empty((len(ranks), n_atoms))
    for row_ranks, row_totals in zip(ranks, totals, strict=True):
        np.bincount(row_ranks, mass, n_atoms + 1)[:0:-1].cumsum(out=row_totals[::-1])
    return totals


def differentiate_by_location_scale(
    statistic: Callable[..., Floats],
    markers: Sequence[LocationScaleConditional],
    location_step: Floats | float,
    log_scale_step: float,
) -> Floats:
    """Return a rank statistic's gradient in the parameters, by central differences."""
    smoothed = [marker.smoothed for marker in markers]
    gradients = np.array([marker.compute_parameter_gradients() for marker in markers]).transpose(
        2, 1, 0, 3
    )

    def compute_slope(index: int, location: Floats | float, log_scale: float) -> Floats:
        def evaluate_shifted(sign: int) -> Floats:
            shifted = smoothed[index].shift_parameters(sign * location, sign * log_scale)
            return statistic(*smoothed[:index], shifted, *smoothed[index + 1 :])

        return (evaluate_shifted(1) - evaluate_shifted(-1)) / (2 * (location + log_scale))

    n_markers = len(markers)
    # Without limits, a common shift changes no rank, so the slopes in the locations sum to 0.
    if n_markers > 1 and markers[0].detection_limits == NO_LIMITS:
        slopes = [compute_slope(index, location_step, 0) for index in range(n_markers - 1)]
        slopes.append(-np.sum(slopes, axis=0))
    else:
        slopes = [compute_slope(index, location_step, 0) for index in range(n_markers)]
    if gradients.shape[1] > 1:
        slopes += [compute_slope(index, 0, log_scale_step) for index in range(n_markers)]
    return np.stack(slopes, axis=-1) @ gradients.reshape(len(gradients), len(slopes), -1)
