"""Standardized linear and polynomial bases for the terms of a design within one class."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from rocformula._core.linalg import compute_varying_axes, find_redundant_columns
from rocformula._core.ranks import compute_rounding_noise, sort_with_order
from rocformula._core.typing import Floats

type TermKind = Literal["numeric", "factor", "spline", "product"]

_POLYNOMIAL_DEGREE = 4
# These give the Legendre polynomials unit variance under the uniform distribution on (-1, 1).
_LEGENDRE_SCALES = np.sqrt(2 * np.arange(1, _POLYNOMIAL_DEGREE + 1) + 1)


class Term(NamedTuple):
    """The design columns of one covariate, or one product of covariates, over all classes."""

    columns: list[int]
    kind: TermKind


@dataclass(frozen=True)
class Covariate:
    """A term, standardized within one class.

    ``percentiles`` holds the standardized 1st, 50th and 99th percentiles of a numeric term.
    """

    columns: list[int]
    kind: TermKind
    center: Floats
    projection: Floats
    percentiles: Floats | None = None

    def compute_linear_basis(self, exog: Floats) -> Floats:
        """Return centered columns: level indicators for a factor, whitened columns otherwise."""
        return (exog[:, self.columns] - self.center) @ self.projection

    def compute_polynomial_basis(self, exog: Floats) -> Floats:
        """Return Legendre polynomials of a numeric covariate, after mapping it to [-1, 1].

        The map sends the median to 0, which reduces skewness. It is constant beyond the outer
        percentiles, so the polynomials are bounded.
        """
        assert self.percentiles is not None
        low, median, high = self.percentiles
        rescaled = ((self.compute_linear_basis(exog)[:, 0] - low) / (high - low)).clip(0, 1)
        rescaled_median = np.clip((median - low) / (high - low), 0.1, 0.9)
        upper_weight = rescaled * (1 - rescaled_median)
        lower_weight = (1 - rescaled) * rescaled_median
        mapped = (upper_weight - lower_weight) / (upper_weight + lower_weight)
        return legendre.legvander(mapped, _POLYNOMIAL_DEGREE)[:, 1:] * _LEGENDRE_SCALES


def describe_covariates(
    exog: Floats, normalized_weights: Floats, terms: Iterable[Term]
) -> list[Covariate]:
    """Standardize each term that varies in ``exog`` and is not collinear with earlier terms."""
    covariates = [
        covariate
        for term in terms
        if (covariate := _standardize_term(exog[:, term.columns], normalized_weights, term))
    ]
    checked_indices = [
        index
        for index, covariate in enumerate(covariates)
        if covariate.projection.shape[1] == 1 or covariate.kind == "factor"
    ]
    if len(checked_indices) < 2:
        return covariates
    columns = np.column_stack(
        [covariates[index].compute_linear_basis(exog)[:, 0] for index in checked_indices]
    )
    class_codes = np.zeros(len(exog), dtype=np.intp)
    redundant_indices = {checked_indices[j] for j in find_redundant_columns(columns, class_codes)}
    return [
        covariate
        for index, covariate in enumerate(covariates)
        if index not in redundant_indices or covariate.projection.shape[1] > 2
    ]


def _standardize_term(values: Floats, normalized_weights: Floats, term: Term) -> Covariate | None:
    """Return the standardization of a term's columns, or None if ``values`` is constant."""
    is_varying = np.ptp(values, axis=0) > compute_rounding_noise(np.abs(values[0]))
    if not is_varying.any():
        return None
    columns = np.compress(is_varying, term.columns).tolist()
    values = values[:, is_varying]
    center = values[0] + normalized_weights @ (values - values[0])
    centered = values - center
    axes = compute_varying_axes(centered.T * normalized_weights @ centered, 1e-10).T
    if term.kind in ("spline", "product"):
        return Covariate(columns, term.kind, center, axes)
    level_keys = centered @ (axes @ np.sqrt(np.arange(2, 2 + axes.shape[1])))
    if term.kind == "factor" or np.isin(level_keys, [level_keys.min(), level_keys.max()]).all():
        # Indicators make the result invariant to the formula's reference level.
        level_rows = centered[np.unique(level_keys.round(9), return_index=True)[1]]
        design = np.column_stack([level_rows @ axes, np.ones(len(level_rows))])
        return Covariate(columns, "factor", center, axes @ np.linalg.pinv(design)[:-1])
    axes *= np.sign(axes[0, 0])
    order, sorted_values = sort_with_order((centered @ axes)[:, 0])
    probabilities = normalized_weights[order].cumsum() - normalized_weights[order] / 2
    percentiles = np.interp([0.01, 0.5, 0.99], probabilities, sorted_values)
    if percentiles[0] == percentiles[2]:
        percentiles[[0, 2]] = sorted_values[[0, -1]]
    return Covariate(columns, "numeric", center, axes, percentiles)
