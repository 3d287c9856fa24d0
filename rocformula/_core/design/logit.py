"""Multinomial logistic regression, with the influence function of its coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rocformula._core.linalg import compute_varying_axes
from rocformula._core.typing import Floats, Ints

# This is negligible in a regular fit, and gives separated outcomes a unique finite optimum.
_RIDGE = 1e-8
_MAX_STEPS = 200
_MAX_STEP_HALVINGS = 40


@dataclass(frozen=True, eq=False)
class Logit:
    """A maximum-likelihood fit, with an intercept, of L outcomes against outcome 0.

    Attributes
    ----------
    center, axes : ndarray, shape (q,) and (r, q)
        They whiten the covariates, and omit any that are redundant.
    coefficients : ndarray, shape (L - 1, 1 + r)
    design : ndarray, shape (1 + r, n)
        The intercept and the whitened covariates of the fit.
    weighted_indicators : ndarray, shape (L, n)
        The indicators of each row's outcome, times its weight.
    """

    center: Floats
    axes: Floats
    coefficients: Floats
    design: Floats
    weighted_indicators: Floats

    @classmethod
    def fit(cls, exog: Floats, outcome: Ints, n_levels: int, weights: Floats | None = None) -> Self:
        """Fit by Newton's method, ignoring the rows whose ``outcome`` is -1."""
        weights = (outcome >= 0) * (np.ones(len(exog)) if weights is None else weights)
        weights *= np.count_nonzero(weights) / weights.sum()
        origin = exog[weights.argmax()]  # so that a constant column becomes exactly 0
        center = origin + weights @ (exog - origin) / weights.sum()
        centered = (exog - center).T
        axes = compute_varying_axes(centered * weights @ centered.T / weights.sum(), 1e-12)
        design = np.vstack([np.ones(len(exog)), axes @ centered])
        indicators = (outcome == np.arange(n_levels)[:, None]) * weights
        is_used = weights > 0
        coefficients = _maximize_likelihood(design[:, is_used], indicators[:, is_used])
        return cls(center, axes, coefficients, design, indicators)

    def _build_design(self, exog: Floats | None) -> Floats:
        if exog is None:
            return self.design
        return np.vstack([np.ones(len(exog)), self.axes @ (exog - self.center).T])

    def compute_probabilities(self, exog: Floats | None = None) -> Floats:
        """Return each outcome's probability, shape (L, m); by default at the rows of the fit."""
        return np.exp(_compute_log_probabilities(self.coefficients, self._build_design(exog)))

    @property
    def log_likelihood(self) -> float:
        """The log likelihood, with the weights scaled to a mean of 1."""
        log_probabilities = _compute_log_probabilities(self.coefficients, self.design)
        return float(np.vdot(self.weighted_indicators, log_probabilities))

    def compute_log_odds(self, exog: Floats) -> tuple[Floats, Floats]:
        """Return the log odds against outcome 0, (L - 1, m), and the design rows, (m, 1 + r)."""
        design = self._build_design(exog)
        return self.coefficients @ design, design.T

    def compute_gradient(self, probability_gradient: Floats, exog: Floats | None = None) -> Floats:
        """Convert k gradients (L, k, m) in the probabilities to gradients in the coefficients."""
        probabilities = self.compute_probabilities(exog)[:, None]
        mean_gradient = (probabilities * probability_gradient).sum(axis=0)
        logit_gradient = probabilities[1:] * (probability_gradient[1:] - mean_gradient)
        return np.hstack(list(logit_gradient @ self._build_design(exog).T))

    @cached_property
    def influence(self) -> Floats:
        """Each row's effect on the flattened coefficients, shape ((L - 1)(1 + r), n)."""
        probabilities = self.compute_probabilities()
        weights = self.weighted_indicators.sum(axis=0)
        residuals = (self.weighted_indicators - weights * probabilities)[1:]
        scores = (residuals[:, None] * self.design).reshape(-1, len(weights))
        return np.linalg.solve(_compute_information(self.design, probabilities, weights), scores)


def _compute_log_probabilities(coefficients: Floats, design: Floats) -> Floats:
    logits = np.zeros((1 + len(coefficients), design.shape[1]))
    np.matmul(coefficients, design, out=logits[1:])
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _compute_information(design: Floats, probabilities: Floats, weights: Floats) -> Floats:
    block_size, n_rows = design.shape
    scaled = (probabilities[1:, None] * design).reshape(-1, n_rows)
    weighted = scaled * weights
    information = _RIDGE * np.eye(len(scaled)) - weighted @ scaled.T
    for start in range(0, len(scaled), block_size):
        block = slice(start, start + block_size)
        information[block, block] += weighted[block] @ design.T
    return information


def _maximize_likelihood(design: Floats, weighted_indicators: Floats) -> Floats:
    weights = weighted_indicators.sum(axis=0)

    def evaluate_objective(coefficients: Floats) -> tuple[float, Floats]:
        log_probabilities = _compute_log_probabilities(coefficients, design)
        log_likelihood = np.vdot(weighted_indicators, log_probabilities)
        penalty = _RIDGE / 2 * np.sum(coefficients**2)
        return float(log_likelihood - penalty), np.exp(log_probabilities)

    coefficients = np.zeros((len(weighted_indicators) - 1, len(design)))
    objective, probabilities = evaluate_objective(coefficients)
    for _ in range(_MAX_STEPS):
        residuals = (weighted_indicators - weights * probabilities)[1:]
        score = residuals @ design.T - _RIDGE * coefficients
        information = _compute_information(design, probabilities, weights)
        step = np.linalg.solve(information, score.ravel()).reshape(score.shape)
        if np.vdot(step, score) < 1e-12 * (1 + abs(objective)):
            return coefficients + step
        for _ in range(_MAX_STEP_HALVINGS):
            trial_objective, probabilities = evaluate_objective(coefficients + step)
            if trial_objective >= objective:
                break
            step /= 2
        coefficients = coefficients + step
        objective = trial_objective
    return coefficients
