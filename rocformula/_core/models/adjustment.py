"""Many markers at once, as z-scores against reference subjects with the same covariates."""

from dataclasses import dataclass, replace

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.distributions.normal import compute_normal_moments
from rocformula._core.models.reference.least_squares import LeastSquares
from rocformula._core.models.reference.location_scale import (
    LocationScale,
    apply_shifted_log,
    clip_outliers,
    compute_robust_residuals,
    compute_scales,
    fit_location_scale,
)
from rocformula._core.models.reference.steps import (
    compute_latent_intervals,
    find_tied_markers,
    fit_steps,
    linearize_latent_fit,
)
from rocformula._core.typing import Bools, Floats, Ints

_CELLS_PER_BATCH = 60_000


@dataclass(frozen=True)
class Adjustment:
    """For each of p markers, z = (h(marker) - location(x)) / scale(x).

    Attributes
    ----------
    exog_mean, exog_std : ndarray, shape (q,)
        The moments by which `build_design` standardizes the covariates.
    center, tail_distance, curvature : ndarray, shape (p,)
        h(y) is tail_distance * log(1 + curvature * u) / curvature, with u = (y - center) /
        tail_distance. It is linear below u = -1, which is the end of the marker's short tail. With
        a curvature of 0 it is y - center.
    location, log_scale : ndarray, shape (1 + q, p)
        The coefficients of `build_design`.
    noise : ndarray, shape (p,)
        A smaller residual is 0.
    loss_scale : ndarray, shape (p,)
        The scale of the log-cosh loss that the location minimizes, or 0 for least squares.
    steps : ndarray, shape (3, knots, p)
        For a marker that `is_tied`, h instead maps knots to intervals, and is linear between them.
        These are the knots, the lower limits and the upper limits; NaN for other markers.
    """

    exog_mean: Floats
    exog_std: Floats
    center: Floats
    tail_distance: Floats
    curvature: Floats
    location: Floats
    log_scale: Floats
    noise: Floats
    loss_scale: Floats
    steps: Floats

    @classmethod
    def fit(cls, values: Floats, exog: Floats, weights: Floats | None = None) -> Adjustment:
        """Fit each column of the reference subjects' ``values`` (n, p) where it is not NaN."""
        fit = cls.fit_continuous(values, exog, weights)
        design = fit.build_design(exog)
        variances = (design.T @ design @ fit.location * fit.location).sum(axis=0) / len(design)
        effects = np.sqrt(np.abs(variances - fit.location[0] ** 2)) / np.exp(fit.log_scale[0])
        (tied,) = find_tied_markers(values, effects).nonzero()
        if not len(tied):
            return fit
        batches = split_batches(len(tied), _CELLS_PER_BATCH // len(values))
        fits = (fit_steps(values[:, tied[batch]], design, weights) for batch in batches)
        tied_steps, fit.location[:, tied] = (np.concatenate(part, axis=-1) for part in zip(*fits))
        steps = np.full((*tied_steps.shape[:2], values.shape[1]), np.nan)
        steps[..., tied] = tied_steps
        for field in fit.center, fit.curvature, fit.log_scale, fit.noise, fit.loss_scale:
            field[..., tied] = 0
        return replace(fit, steps=steps)

    @classmethod
    def fit_continuous(cls, values: Floats, exog: Floats, weights: Floats | None) -> Adjustment:
        """As `fit`, but give no marker `steps`, so that each z-score has a formula."""
        exog_mean = exog.mean(axis=0)
        exog_std = np.where(np.ptp(exog, axis=0) > 0, exog.std(axis=0), 1)
        design = _build_design(exog, exog_mean, exog_std)
        batches = split_batches(values.shape[1], _CELLS_PER_BATCH // len(values))
        fits = [fit_location_scale(values[:, batch], design, weights) for batch in batches]
        fit = LocationScale(*(np.concatenate(field, axis=-1) for field in zip(*fits)))
        return cls(exog_mean, exog_std, *fit, steps=np.empty((3, 0, values.shape[1])))

    def __getitem__(self, markers: Ints | slice) -> Adjustment:
        by_marker = list(vars(self).values())[2:]
        return Adjustment(
            self.exog_mean, self.exog_std, *(field[..., markers] for field in by_marker)
        )

    @property
    def is_tied(self) -> Bools:
        """Whether each marker has `steps`."""
        return np.isfinite(self.steps[0]).any(axis=0)

    def build_design(self, exog: Floats) -> Floats:
        """Return an intercept and the standardized covariates, shape (n, 1 + q)."""
        return _build_design(exog, self.exog_mean, self.exog_std)

    def compute_scales(self, exog: Floats) -> Floats:
        """Return the scale of each marker at each row of covariates, shape (n, p) or (1, p)."""
        if not self.log_scale[1:].any():
            return np.exp(self.log_scale[:1])
        return compute_scales(self.build_design(exog), self.log_scale)

    def compute_tied_intervals(self, values: Floats, exog: Floats) -> Floats:
        """Return the limits of the z-scores of the markers that are tied, shape (2, n, those)."""
        is_tied = self.is_tied
        intervals = compute_latent_intervals(self.steps[..., is_tied], values[:, is_tied])
        return intervals - self.build_design(exog) @ self.location[:, is_tied]

    def compute_residuals(self, values: Floats, exog: Floats) -> Floats:
        """Return h(marker) - location(x), shape (n, p); for a tie, its mean."""
        residuals = apply_shifted_log(values - self.center, self.tail_distance, self.curvature)
        residuals -= self.build_design(exog) @ self.location
        residuals[np.abs(residuals) <= self.noise] = 0
        if (is_tied := self.is_tied).any():
            residuals[:, is_tied] = compute_normal_moments(
                *self.compute_tied_intervals(values, exog)
            )[0]
        return residuals

    def apply(self, values: Floats, exog: Floats) -> Floats:
        """Return the z-scores of any subjects, shape (n, p). NaN stays NaN."""
        return self.compute_residuals(values, exog) / self.compute_scales(exog)

    def compute_influence(
        self, values: Floats, exog: Floats, weights: Floats | None, reference: Ints, slopes: Floats
    ) -> Floats:
        """Return each ``reference`` row's effect on a statistic of each marker, through this fit.

        ``slopes`` (n, p) holds the statistic's derivative in each z-score, and 0 for a missing one.
        ``weights`` are those of the reference rows. The statistic must depend on ranks alone.
        The curvatures are taken as known.
        """
        design = self.build_design(exog)
        scales = np.broadcast_to(self.compute_scales(exog), values.shape)
        z = np.nan_to_num(self.compute_residuals(values, exog) / scales)
        reference_z, reference_scales = z[reference], scales[reference]
        fit = LeastSquares.from_values(values[reference], design[reference], weights)
        by_scale = fit.compute_leverage(-design.T @ (slopes * z)) * self.log_scale[1:].any(axis=0)
        size = fit.compute_mean(np.abs(reference_z)) + 1e-300
        # The scale is fitted to absolute residuals, which move with the location.
        by_location = fit.design.T @ (by_scale * np.sign(reference_z) / reference_scales / size)
        by_location += design.T @ (slopes / scales)
        residuals = self._bound_residuals(reference_z * reference_scales, fit)
        effects = by_scale * (np.abs(reference_z) / size - 1)
        effects -= fit.compute_leverage(by_location) * residuals
        if (is_tied := self.is_tied).any():
            intervals = self.compute_tied_intervals(values[reference], exog[reference])
            newton_fit, working = linearize_latent_fit(intervals, fit[is_tied])
            effects[:, is_tied] = -newton_fit.compute_leverage(by_location[:, is_tied]) * working
        return effects

    def _bound_residuals(self, residuals: Floats, fit: LeastSquares) -> Floats:
        """Replace the residuals of robust fits, in place, by their effects on the location."""
        if (is_robust := self.loss_scale > 0).any():
            residuals[:, is_robust] = compute_robust_residuals(
                residuals[:, is_robust], self.loss_scale[is_robust], fit[is_robust]
            )
        return residuals

    def perturb_location(
        self, values: Floats, exog: Floats, weights: Floats | None, multipliers: Floats
    ) -> Adjustment:
        """Move the locations as if each reference residual had been multiplied, and added again."""
        fit = LeastSquares.from_values(values, self.build_design(exog), weights)
        residuals = clip_outliers(self.compute_residuals(values, exog))[0]
        shifts = fit.solve(self._bound_residuals(residuals, fit) * multipliers[:, None])
        return replace(self, location=self.location + shifts)


def _build_design(exog: Floats, exog_mean: Floats, exog_std: Floats) -> Floats:
    return np.column_stack([np.ones(len(exog)), (exog - exog_mean) / exog_std])
