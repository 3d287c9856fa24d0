"""How one class's subjects depart from a base model, as a function of their covariates.

If the base model holds, each subject's rank in its own fitted distribution is uniform whatever its
covariates. So any trend in a function of that rank is evidence against the model, and corrects it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import compute_rank_bounds
from rocformula._core.distributions.normal import compute_normal_density, compute_normal_moments
from rocformula._core.inference.model import MarkerModel
from rocformula._core.models.local.legendre import compute_legendre_scores, integrate_legendre
from rocformula._core.models.local.rank_map import RankMap
from rocformula._core.models.local.smoother import Smoother, Trend
from rocformula._core.models.local.trends import TrendFitter
from rocformula._core.typing import Floats

# The prior probability of a trend in the location or the scale. Degree k + 1 has 1 / k of it.
_TREND_PROBABILITY = 0.6
# The same for every degree, once the base is known to need a correction.
_RESIDUAL_TREND_PROBABILITY = 0.5
_N_SCALE_ITERATIONS = 3
_MAX_SQUARED_RESIDUAL = 12
_MAX_LOG_SCALE = 3


@dataclass(frozen=True, eq=False)
class ClassCorrection:
    """A correction of one class's fitted ranks, and its error, which is independent of the base's.

    Attributes
    ----------
    mixing : ndarray, shape (K, K)
        It turns the first K ``trends`` into the coefficients of Legendre polynomials.
    constants : ndarray, shape (K + 2,), or None
        The intercepts of those coefficients, of the shift and of the log scale, whose trends are
        the last two. None if the ranks are left as they are, and only the error applies.
    """

    fitter: TrendFitter
    trends: Sequence[Trend]
    mixing: Floats
    constants: Floats | None = None

    def compute_tail_map(self, rows: DesignRows, sign: int) -> RankMap:
        """Return the map that corrects the base's upper tails of ``sign`` times the marker."""
        assert self.constants is not None
        features, codes = self.fitter.compute_features(rows)
        values = features @ np.transpose([trend.coefficients for trend in self.trends])
        values[:, :-2] = values[:, :-2] @ self.mixing.T
        values += self.constants
        scale = np.exp(values[:, -1].clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE))
        rank_map = RankMap.from_coefficients(values[:, -2], scale, values[:, :-2], codes)
        return rank_map.reflect() if sign > 0 else rank_map

    def compute_slopes(self, ranks: Floats, scale: Floats | float) -> Floats:
        """Return the derivatives of these cumulative probabilities in each trend, a first axis."""
        slopes = np.tensordot(self.mixing.T, integrate_legendre(ranks, len(self.mixing)), 1)
        if self.constants is None:
            return slopes
        z = special.ndtri(ranks.clip(1e-12, 1 - 1e-12))
        density = compute_normal_density(z)
        by_shift, by_log_scale = np.broadcast_arrays(-density / scale, -density * z)
        slopes = np.broadcast_to(slopes.T, (*by_shift.T.shape, len(slopes))).T
        return np.concatenate([slopes, [by_shift, by_log_scale]])

    @cached_property
    def error_roots(self) -> Floats:
        """The square root of each trend's covariance, shape (trends, p, p)."""
        covariances = [trend.error_factor @ trend.error_factor.T for trend in self.trends]
        variances, axes = np.linalg.eigh(covariances)
        return axes * np.sqrt(np.maximum(variances, 0))[:, None]

    @cached_property
    def biases(self) -> Floats:
        """One standard deviation of the bias, which all the trends have together, (trends, p)."""
        return np.array([trend.bias for trend in self.trends])


class ClassDiscrepancy:
    """The ranks of one class's subjects under a ``base`` model whose sign is 1."""

    def __init__(
        self, base: MarkerModel, class_code: int, fitter: TrendFitter, location_smoother: Smoother
    ) -> None:
        self._fitter = fitter
        self._location_smoother = location_smoother
        sample = base.sample
        marker = base.get_conditional(class_code, fitter.design_rows)
        points = sample.marker[sample.class_indices[class_code], None]
        self._low, self._high = compute_rank_bounds(*(tail[:, 0] for tail in marker.sf(points)))
        self._n_degrees = int(2 + fitter.size**0.2)

    def _fit_legendre_scores(
        self, low: Floats, high: Floats, is_base: bool
    ) -> tuple[list[Trend], Floats, Floats]:
        """Return the trends of the whitened scores, the matrix that restores them, their means."""
        fitter = self._fitter
        scores = compute_legendre_scores(low, high, self._n_degrees)
        means = scores @ fitter.weights
        scores -= means[:, None]
        covariance = scores * fitter.weights @ scores.T
        mixing = np.linalg.cholesky(covariance + 1e-3 * np.eye(len(scores)))
        smoothers = [fitter.smoother] * len(scores)
        probabilities = [_RESIDUAL_TREND_PROBABILITY] * len(scores)
        if is_base:
            smoothers[0] = self._location_smoother
            probabilities = [_TREND_PROBABILITY / max(k, 1) for k in range(len(scores))]
        trends = fitter.fit(np.linalg.inv(mixing) @ scores, smoothers, probabilities, is_base)
        return trends, mixing, means

    @cached_property
    def _base_trends(self) -> tuple[list[Trend], Floats, Floats]:
        return self._fit_legendre_scores(self._low, self._high, is_base=True)

    @property
    def log_evidence(self) -> float:
        """The log Bayes factor of some trend against none."""
        return sum(trend.log_evidence for trend in self._base_trends[0])

    def compute_uncertainty(self, probability: float) -> ClassCorrection:
        """Return the error of keeping the base model, which is wrong with this ``probability``."""
        trends, mixing, _ = self._base_trends
        errors = [
            trend._replace(
                bias=0 * trend.bias,
                error_factor=np.sqrt(probability)
                * np.column_stack([trend.error_factor, trend.coefficients]),
            )
            for trend in trends
        ]
        return ClassCorrection(self._fitter, errors, mixing)

    def compute_correction(self) -> ClassCorrection:
        """Correct the location and the scale of the normal scores, and then what remains."""
        fitter = self._fitter
        low, high = special.ndtri(self._low), special.ndtri(self._high)
        z, squares = compute_normal_moments(low, high)
        (shift,) = fitter.fit(z[None], [self._location_smoother], [_TREND_PROBABILITY])
        mean_shift = fitter.weights @ z
        shifts = mean_shift + fitter.predict(shift.coefficients)
        squares += shifts * (shifts - 2 * z)
        log_scales = np.full(len(z), np.log(fitter.weights @ squares) / 2)
        for _ in range(_N_SCALE_ITERATIONS):
            standardized = np.minimum(squares * np.exp(-2 * log_scales), _MAX_SQUARED_RESIDUAL)
            working = log_scales + (standardized - 1) / 2
            (log_scale,) = fitter.fit(working[None], [fitter.smoother], [_TREND_PROBABILITY])
            mean_log_scale = fitter.weights @ working
            log_scales = mean_log_scale + fitter.predict(log_scale.coefficients)
            log_scales = log_scales.clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
        low, high = special.ndtr((np.array([low, high]) - shifts) * np.exp(-log_scales))
        trends, mixing, means = self._fit_legendre_scores(low, high, is_base=False)
        constants = np.append(means, [mean_shift, mean_log_scale])
        return ClassCorrection(fitter, [*trends, shift, log_scale], mixing, constants)
