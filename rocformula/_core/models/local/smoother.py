"""Bayesian regression on features, averaged over whether a trend exists and how rough it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from rocformula._core.typing import Bools, Floats

# A feature's prior variance is its roughness to minus one of these powers: with kinks, or smooth.
_DECAY_EXPONENTS = 3.5, 8.0
# The prior signal-to-noise ratios start at the first and quadruple, each time less probable.
_MIN_SIGNAL, _SIGNAL_PROBABILITY_RATIO = 2.0, 0.6
# The bias is estimated by a fit whose prior variances are this many times as large.
_ROUGH_FIT_FACTOR = 32


class _Spectrum(NamedTuple):
    """Priors, each in the coordinates that make it independent, and the regression's errors too.

    ``analysis`` maps the features' products with a response to standard normal statistics. Unit
    prior variance gives those the ``signal``, and ``synthesis`` maps back to coefficients.
    ``slices`` has each prior's coordinates, and ``membership`` their indicators.
    """

    signal: Floats
    analysis: Floats
    synthesis: Floats
    membership: Floats
    slices: list[slice]
    probabilities: Floats


class Trend(NamedTuple):
    """The posterior of a response's coefficients.

    ``bias`` is the change under a rougher fit, and ``error_factor`` times its transpose is the
    covariance. ``log_evidence`` is the log Bayes factor of the prior against no trend.
    """

    log_evidence: float
    coefficients: Floats
    bias: Floats
    error_factor: Floats


@dataclass(frozen=True)
class Smoother:
    """The features' ``information`` matrix, and the subsets of them that a trend may lie in.

    Coefficients are multiplied by ``output_map``.
    """

    information: Floats
    roughness: Floats
    subsets: Sequence[Bools]
    effective_size: float
    output_map: Floats

    @cached_property
    def _spectrum(self) -> _Spectrum:
        signals, roots, probabilities = [], [], []
        n_others = len(self.subsets) - 1
        for index, subset in enumerate(self.subsets):
            # The first subset is as probable as all the others together.
            probability = 1 / (2 * n_others if index else min(n_others + 1, 2))
            for exponent in _DECAY_EXPONENTS:
                root = np.diag(self.roughness ** (-exponent / 2))[:, subset]
                signal, axes = np.linalg.eigh(root.T @ self.information @ root)
                unit = signal.max(initial=1e-12)
                signals.append(np.maximum(signal / unit, 1e-14))
                roots.append(root @ axes / np.sqrt(unit))
                probabilities.append(probability / len(_DECAY_EXPONENTS))
        signal, root = np.concatenate(signals), np.hstack(roots)
        sizes = list(map(len, signals))
        return _Spectrum(
            signal,
            (root / np.sqrt(signal)).T,
            self.output_map @ root,
            np.eye(len(sizes)).repeat(sizes, axis=1),
            list(starmap(slice, pairwise(accumulate(sizes, initial=0)))),
            np.array(probabilities),
        )

    @cached_property
    def _prior_scales(self) -> tuple[Floats, Floats]:
        """The grid of prior variances as a column, and the log of their probabilities."""
        steps = np.arange(int(np.log2(max(self.effective_size, 1)) / 2) + 4)
        probabilities = _SIGNAL_PROBABILITY_RATIO**steps
        return _MIN_SIGNAL * 4.0 ** steps[:, None], np.log(probabilities / probabilities.sum())

    def fit(self, products: Floats, dispersion: float, trend_probability: float) -> Trend:
        """Fit a response, from its ``products`` with the features and its error variance.

        The covariance is the mean of the posterior's and the sampling one, since `Trend.bias`
        accounts for part of their difference.
        """
        signal, analysis, synthesis, membership, slices, probabilities = self._spectrum
        scales, log_prior = self._prior_scales
        z = analysis @ products / np.sqrt(dispersion)
        variance = scales / (1 + scales * signal)
        shrinkage = variance * signal
        log_likelihoods = membership @ (shrinkage * z**2 - np.log1p(scales * signal)).T / 2
        log_weights = (
            log_likelihoods + log_prior + np.log(trend_probability * probabilities)[:, None]
        )
        log_null = np.log1p(-trend_probability)
        log_evidence = np.logaddexp.reduce(np.append(log_weights, log_null))
        weights = np.exp(log_weights - log_evidence)
        coordinate_weights = weights.T @ membership
        scaled = z * np.sqrt(signal * dispersion)
        means = np.vstack(
            [variance[:, part] * scaled[part] @ synthesis[:, part].T for part in slices]
        )
        mean = weights.ravel() @ means
        deviations = np.vstack([means, np.zeros_like(mean)]) - mean
        between = deviations.T * np.sqrt(np.append(weights, np.exp(log_null - log_evidence)))
        within = (coordinate_weights * variance * (1 + shrinkage)).sum(axis=0) / 2
        rough_variance = 1 / (1 / (_ROUGH_FIT_FACTOR * scales) + signal)
        bias = synthesis @ (scaled * (coordinate_weights * rough_variance).sum(axis=0)) - mean
        error_factor = np.hstack([between, synthesis * np.sqrt(dispersion * within)])
        return Trend(float(log_evidence), mean, bias, error_factor)
