"""Confidence intervals from an estimate and its standard error, or from replicates."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rocformula._core.typing import Floats


@dataclass(frozen=True)
class Estimate:
    """Estimates with their standard errors and confidence limits, all of one shape."""

    estimate: Floats
    std_err: Floats
    ci_lower: Floats
    ci_upper: Floats

    @classmethod
    def from_limits(
        cls, estimate: Floats, std_err: Floats, lower: Floats, upper: Floats
    ) -> Estimate:
        """Return the estimates, with each interval extended to contain its estimate."""
        return cls(estimate, std_err, np.minimum(lower, estimate), np.maximum(upper, estimate))

    def span_intervals(self, other: Estimate) -> Estimate:
        """Return these estimates, with the larger errors and the outer limits of the two."""
        lower = np.minimum(self.ci_lower, other.ci_lower)
        upper = np.maximum(self.ci_upper, other.ci_upper)
        return Estimate(self.estimate, np.maximum(self.std_err, other.std_err), lower, upper)

    def __getitem__(self, index: Any) -> Estimate:
        return Estimate(
            self.estimate[index], self.std_err[index], self.ci_lower[index], self.ci_upper[index]
        )

    @classmethod
    def stack(cls, batches: Sequence[Self], axis: int = 0) -> Self:
        """Concatenate each field of ``batches`` along ``axis``."""
        if len(batches) == 1:
            return batches[0]
        fields = zip(*(vars(batch).values() for batch in batches))
        return cls(*(np.concatenate(field, axis) for field in fields))


def check_alpha(alpha: float) -> None:
    """Raise ValueError unless ``alpha`` is a number strictly between 0 and 1."""
    if not isinstance(alpha, Real) or not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1 (0.05 for 95% intervals), not {alpha!r}.")


def compute_critical_value(
    alpha: float, df: Floats | float = np.inf, family_size: float = 1
) -> Floats:
    """Return the two-sided critical value of Student's t, with Bonferroni's correction."""
    check_alpha(alpha)
    return np.asarray(-special.stdtrit(df, alpha / 2 / family_size))


def fill_undefined_df(df: Floats) -> Floats:
    """Replace NaN, which marks too few subjects for an error, by a valid 1."""
    return np.nan_to_num(df, nan=1, posinf=np.inf)


def compute_welch_df(proportions: Floats, df: ArrayLike) -> Floats:
    """Return Welch's degrees of freedom, or infinity where the variance is zero.

    The last axis of ``proportions`` has each source's proportion of the variance.
    """
    inverse = np.divide(proportions**2, df).sum(axis=-1)
    return np.divide(1, inverse, out=np.full_like(inverse, np.inf), where=inverse > 0)


def compute_wald_interval(estimate: Floats, std_err: Floats, critical: ArrayLike) -> Estimate:
    """Return the symmetric interval, for an unbounded quantity or a difference."""
    margin = np.multiply(critical, std_err)
    return Estimate(estimate, std_err, estimate - margin, estimate + margin)


def compute_difference_margin(first: Floats, second: Floats, correlation: Floats) -> Floats:
    """Return the margin, or standard error, of a difference from those of its two terms."""
    return np.sqrt(np.maximum(first**2 + second**2 - 2 * correlation * first * second, 0))


def compute_wilson_limit(proportion: ArrayLike, size: ArrayLike, z: ArrayLike) -> Floats:
    """Return a limit of Wilson's score interval: the upper one if ``z`` is positive."""
    proportion = np.asarray(proportion)
    scaled_z = np.divide(z, np.sqrt(size))
    std = np.sqrt(np.maximum(proportion * (1 - proportion), 0) + scaled_z**2 / 4)
    return np.clip((proportion + scaled_z**2 / 2 + scaled_z * std) / (1 + scaled_z**2), 0, 1)


def compute_logit_interval(
    estimate: Floats,
    std_err: Floats,
    critical: ArrayLike,
    min_lower_margin: Floats,
    min_upper_margin: Floats,
) -> Estimate:
    """Return an interval inside [0, 1] that is symmetric on the logit scale.

    Near 0 and 1 the standard error vanishes, so the limits are also at least ``min_lower_margin``
    below the estimate and ``min_upper_margin`` above it.
    """
    margin = np.multiply(critical, std_err)
    lower = np.minimum(_compute_logit_limit(estimate, margin), estimate - min_lower_margin)
    upper = np.maximum(1 - _compute_logit_limit(1 - estimate, margin), estimate + min_upper_margin)
    return Estimate.from_limits(estimate, std_err, lower, upper)


def _compute_logit_limit(estimate: Floats, margin: Floats) -> Floats:
    """Return the lower limit, made monotone in ``estimate`` by clipping that at the argmax."""
    argmax = 0.5 - margin + np.hypot(0.5, margin)
    clipped = np.minimum(estimate, argmax).clip(1e-15, 1 - 1e-15)
    return special.expit(special.logit(clipped) - margin / (clipped * (1 - clipped)))


def compute_boundary_margin(proportion: Floats, size: ArrayLike, z: ArrayLike) -> Floats:
    """Return how far unsampled subjects could lower a ``proportion`` of pairs.

    It uses Wilson's upper limit for an event that none of ``size`` subjects has. For separated
    classes, the effective size is about 1.5 times as large, as in the Mann-Whitney variance.
    """
    size = np.asarray(size)
    z_squared = np.square(z)
    effective_size = _compute_separated_size(size)
    return np.minimum(
        proportion * z_squared / (size + z_squared), z_squared / (effective_size + z_squared)
    )


def invert_boundary_margin(proportion: Floats, size: ArrayLike, margin: Floats) -> Floats:
    """Return the z at which `compute_boundary_margin` is ``margin``, a part of ``proportion``."""
    size = np.asarray(size)
    odds = np.maximum(size / (proportion - margin), _compute_separated_size(size) / (1 - margin))
    return np.sqrt(margin * odds)


def _compute_separated_size(size: Floats) -> Floats:
    return np.maximum(3 * size**2 / (2 * size + 1), size)


def compute_percentile_interval(estimate: Floats, replicates: Floats, z: Floats) -> Estimate:
    """Return limits at the (B + 1)p-th order statistics of B bootstrap ``replicates``."""
    sorted_replicates = np.sort(replicates, axis=0)
    fractional_rank = np.broadcast_to(special.ndtr(-z) * (len(replicates) + 1) - 1, estimate.shape)
    rank = np.maximum(fractional_rank.round(), 0).astype(int)[None]
    lower, upper = (
        np.take_along_axis(sorted_replicates, index, axis=0)[0] for index in (rank, -1 - rank)
    )
    return Estimate.from_limits(estimate, replicates.std(axis=0, ddof=1), lower, upper)


def compute_rate_interval(
    estimate: Floats, std_err: Floats, default_size: ArrayLike, z: ArrayLike
) -> Estimate:
    """Return Wilson's intervals, for the sample size that the standard error implies."""
    has_variance = (estimate > 0) & (estimate < 1) & (std_err > 0)
    implied_size = estimate * (1 - estimate) / np.where(has_variance, std_err, 1) ** 2
    size = np.where(has_variance, implied_size, default_size)
    lower = compute_wilson_limit(estimate, size, np.negative(z))
    upper = compute_wilson_limit(estimate, size, z)
    return Estimate.from_limits(estimate, std_err, lower, upper)
