"""The standard normal distribution, also restricted to an interval."""

import numpy as np
from scipy import special

from rocformula._core.typing import Floats

NORMAL_IQR = 1.349


def compute_normal_density(z: Floats) -> Floats:
    """Return the standard normal density."""
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def compute_probit_slope(z: Floats) -> Floats:
    """Return the derivative of the probit function, where its value is ``z``."""
    return np.sqrt(2 * np.pi) * np.exp(z**2 / 2)


def compute_normal_moments(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Return the mean of a standard normal, and of its square, between ``low`` and ``high``."""
    probability = special.ndtr(high) - special.ndtr(low)
    low_density, high_density = compute_normal_density(low), compute_normal_density(high)
    is_resolved = probability > 1e-9
    probability = np.maximum(probability, 1e-9)
    mean = (low_density - high_density) / probability
    square = 1 + (low * low_density - high * high_density) / probability
    midpoint = (low + high) / 2
    return np.where(is_resolved, mean, midpoint), np.where(is_resolved, square, midpoint**2)


def compute_interval_quantiles(low: Floats, high: Floats, fractions: Floats) -> Floats:
    """Return the quantiles of a standard normal between ``low`` and ``high``."""
    start = special.ndtr(low)
    return special.ndtri(start + fractions * (special.ndtr(high) - start)).clip(low, high)
