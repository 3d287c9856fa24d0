"""Weighted least squares of many markers on one design, each with different missing rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rocformula._core.typing import Bools, Floats

_RIDGE = 1e-10


@dataclass(frozen=True)
class LeastSquares:
    """One design, with a column of ``weights`` for each marker, or one for all."""

    design: Floats
    weights: Floats
    inverse_gram: Floats

    @classmethod
    def from_values(cls, values: Floats, design: Floats, weights: Floats | None) -> Self:
        """Give each marker weights that sum to 1 over the rows where it is not NaN."""
        columns = np.ones((len(design), 1)) if weights is None else weights[:, None]
        if (is_missing := np.isnan(values)).any():
            columns = columns * ~is_missing
        return cls.from_weights(design, columns / np.maximum(columns.sum(axis=0), 1e-300))

    @classmethod
    def from_weights(cls, design: Floats, weights: Floats, ridge: Floats | float = _RIDGE) -> Self:
        """The ``ridge`` gives a slope of 0 to whatever the rows leave undetermined."""
        gram = np.array([weights.T @ (design * column[:, None]) for column in design.T])
        penalty = np.multiply.outer(ridge, np.eye(design.shape[1]))
        return cls(design, weights, np.linalg.inv(gram.swapaxes(0, 1) + penalty))

    def __getitem__(self, markers: Bools) -> LeastSquares:
        if len(self.inverse_gram) == 1:
            return self
        return LeastSquares(self.design, self.weights[:, markers], self.inverse_gram[markers])

    @property
    def effective_size(self) -> Floats:
        """Kish's number of subjects."""
        return 1 / np.maximum((self.weights**2).sum(axis=0), 1e-9)

    def compute_mean(self, values: Floats) -> Floats:
        """Return the weighted mean of each column."""
        return np.einsum("ij,ij->j", values, self.weights)

    def solve(self, values: Floats) -> Floats:
        """Return each column's coefficients, shape (1 + q, p)."""
        return np.matvec(self.inverse_gram, (values * self.weights).T @ self.design).T

    def compute_residuals(self, values: Floats) -> Floats:
        """Return each column's residuals."""
        return values - self.design @ self.solve(values)

    def compute_leverage(self, gradient: Floats) -> Floats:
        """Return the derivative, in each row's value, of the coefficients times ``gradient``."""
        return self.design @ np.matvec(self.inverse_gram, gradient.T).T * self.weights

    def compute_glejser_statistic(self, residuals: Floats) -> Floats:
        """Return the chi-squared statistic of Glejser's test for heteroscedasticity."""
        sizes = np.abs(residuals)
        sizes -= self.compute_mean(sizes)
        explained = self.compute_mean((self.design @ self.solve(sizes)) ** 2)
        return self.effective_size * explained / (self.compute_mean(sizes**2) + 1e-300)
