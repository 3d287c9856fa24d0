"""The mean function of a location-scale model, and its coefficients."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rocformula._core.typing import Floats, Ints

type MeanFunction = Callable[[Floats, Floats], Floats]


class LinearMean:
    """The mean ``exog @ slopes``."""

    def evaluate(self, slopes: Floats, exog: Floats) -> Floats:
        """Return the mean of each row."""
        return exog @ slopes

    def compute_gradient(self, slopes: Floats, exog: Floats) -> Floats:
        """Return the derivative of each row's mean, shape (n, q)."""
        return exog


@dataclass(frozen=True)
class NonlinearMean:
    """The mean ``function(slopes, exog)``, with the user's starting values.

    ``parts`` may give, for each parameter, a cheaper function with the same partial derivative.
    """

    function: MeanFunction
    start: Floats
    jacobian: MeanFunction | None = None
    parts: tuple[MeanFunction, ...] = ()

    def evaluate(self, slopes: Floats, exog: Floats) -> Floats:
        """Return the mean of each row, which is not finite where the function is undefined."""
        with np.errstate(all="ignore"):
            return np.asarray(self.function(slopes, exog), dtype=float)

    def compute_gradient(self, slopes: Floats, exog: Floats) -> Floats:
        """Return the derivative of each row's mean, shape (n, q)."""
        with np.errstate(all="ignore"):
            if self.jacobian is not None:
                return np.asarray(self.jacobian(slopes, exog), dtype=float)
            max_mean = np.abs(self.evaluate(slopes, exog)).max()
            gradient = np.empty((len(exog), len(slopes)), order="F")
            for index, column in enumerate(gradient.T):
                column[:] = self._differentiate(slopes, exog, index, max_mean)
            return gradient

    def _differentiate(self, slopes: Floats, exog: Floats, index: int, max_mean: float) -> Floats:
        """Return a central difference whose step changes the mean by about 1e-6 * ``max_mean``."""
        function = self.parts[index] if self.parts else self.evaluate
        step = np.zeros(len(slopes))
        step[index] = 1e-6 * (abs(slopes[index]) or abs(self.start[index]) or 1)
        for _ in range(4):
            change = function(slopes + step, exog) - function(slopes - step, exog)
            derivative = change / (2 * step[index])
            relative_change = np.abs(change).max() / max_mean if max_mean else 1e-6
            if 1e-8 < relative_change < 1e-4:
                break
            is_finite = np.isfinite(relative_change)
            step *= np.clip(1e-6 / relative_change, 1e-6, 1e6) if is_finite else 1e-6
        return derivative


type Mean = LinearMean | NonlinearMean


@dataclass(frozen=True)
class Coefficients:
    """The estimates of ``T = mean(slopes) + center + exp(z @ log_scale) * error``.

    Each array but ``slopes`` has one row per class. ``intercepts`` are the errors' quantiles,
    or their mean, plus ``centers``. Without a scale model the centers are zero and
    ``log_scale`` has no columns.
    """

    slopes: Floats
    intercepts: Floats
    centers: Floats
    log_scale: Floats

    @classmethod
    def from_location(cls, slopes: Floats, intercepts: Floats) -> Coefficients:
        """Return the coefficients of a model with constant scale."""
        return cls(slopes, intercepts, np.zeros(len(intercepts)), np.zeros((len(intercepts), 0)))

    def flatten(self) -> Floats:
        """Return the slopes, the intercepts, then any centers and log-scale slopes."""
        scale_model = [self.centers, self.log_scale.ravel()] if self.log_scale.size else []
        return np.concatenate([self.slopes, self.intercepts.ravel(), *scale_model])

    def unflatten(self, flat: Floats) -> Coefficients:
        """Return coefficients of this shape with the values in ``flat``."""
        n_slopes = len(self.slopes)
        scale_start = n_slopes + self.intercepts.size
        slopes = flat[:n_slopes]
        intercepts = flat[n_slopes:scale_start].reshape(self.intercepts.shape)
        if not self.log_scale.size:
            return self.from_location(slopes, intercepts)
        centers, log_scale = np.split(flat[scale_start:], [len(intercepts)])
        return Coefficients(slopes, intercepts, centers, log_scale.reshape(len(centers), -1))

    def compute_scale(self, scale_exog: Floats | None, class_codes: Ints | int) -> Floats:
        """Return the scale of each row; a single 1 without a scale model."""
        if scale_exog is None:
            return np.ones(1)
        return np.exp((scale_exog * self.log_scale[class_codes]).sum(axis=1))
