"""Smooth functions of one class's covariates and of their interactions, more as the class grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rocformula._core.basis import Covariate, Term, describe_covariates
from rocformula._core.design.sample import DesignRows
from rocformula._core.models.row_keys import compute_key_multipliers
from rocformula._core.typing import Floats, Ints

# A wider term, such as a factor of sites, acts through the base model only.
MAX_TERM_WIDTH = 20
_FEATURES_PER_CUBE_ROOT = 2.5
_MAX_FEATURES = 160
# A product is slightly rougher than the frequencies of its factors would make it.
_INTERACTION_ROUGHNESS = 2.2
_EXTRAPOLATION_RANGE = 0.3
# Beyond this many rows, those with nearly equal covariates share their features.
_MAX_CELLS = 2048
_MIN_BINS = 12


class _Axis(NamedTuple):
    """A map of a numeric covariate's range onto [-1, 1], which sends its ``center`` to 0."""

    columns: list[int]
    loadings: Floats
    low: float
    high: float
    center: float

    @classmethod
    def from_rows(cls, columns: list[int], loadings: Floats, exog: Floats) -> Self:
        values = exog[:, columns] @ loadings
        low, high = values.min(), values.max()
        # The median reduces skewness, and the mean keeps the center off the ends.
        center = 0.9 * np.median(values) + 0.1 * values.mean()
        return cls(columns, loadings, low, high, (center - low) / (high - low))

    def compute_positions(self, exog: Floats) -> Floats:
        """Return each row's position. Beyond the range, it levels off without a corner."""
        rescaled = (exog[:, self.columns] @ self.loadings - self.low) / (self.high - self.low)
        inside = rescaled.clip(0, 1)
        upper, lower = inside * (1 - self.center), (1 - inside) * self.center
        positions = (upper - lower) / (upper + lower)
        (outside,) = (rescaled != inside).nonzero()
        if len(outside):
            slopes = 2 * self.center * (1 - self.center) / (upper + lower)[outside] ** 2
            excess = slopes * (rescaled - inside)[outside] / _EXTRAPOLATION_RANGE
            positions[outside] += _EXTRAPOLATION_RANGE * np.tanh(excess)
        return positions


class Cells(NamedTuple):
    """Groups of rows with nearly equal covariates, and the features of each group."""

    codes: Ints
    features: Floats


def join_design_columns(rows: DesignRows, class_code: int) -> Floats:
    """Return a class's design of the mean, followed by any of the scale."""
    exog = rows.exog[class_code]
    return exog if rows.scale_exog is None else np.hstack([exog, rows.scale_exog])


@dataclass(frozen=True)
class FeatureBasis:
    """Products of one function of each of several inputs.

    An input is a numeric covariate, with a function for each frequency, or the columns of a factor.

    Attributes
    ----------
    orders : ndarray, shape (features, inputs)
        The frequency or the column, counted from 1, that each input contributes; 0 for none.
    roughness : ndarray, shape (features,)
        A feature's overall frequency, by which its prior variance decreases.
    """

    covariates: list[Covariate]
    axes: list[_Axis]
    orders: Ints
    roughness: Floats

    @classmethod
    def from_rows(
        cls, exog: Floats, weights: Floats, terms: Sequence[Term], effective_size: float
    ) -> Self:
        """Choose the smoothest features that a class of this size supports."""
        narrow_terms = [term for term in terms if len(term.columns) <= 2 * MAX_TERM_WIDTH]
        covariates = [
            covariate
            for covariate in describe_covariates(exog, weights, narrow_terms)
            if covariate.projection.shape[1] <= MAX_TERM_WIDTH
        ]
        # A product of covariates adds nothing to the interactions of its factors.
        has_main_effects = any(covariate.kind in ("numeric", "spline") for covariate in covariates)
        axes = [
            _Axis.from_rows(covariate.columns, _get_axis_loadings(covariate), exog)
            for covariate in covariates
            if covariate.kind in ("numeric", "spline")
            or (covariate.kind == "product" and not has_main_effects)
        ]
        widths = [c.projection.shape[1] for c in covariates if c.kind == "factor"]
        n_inputs = len(axes) + len(widths)
        budget = _FEATURES_PER_CUBE_ROOT * effective_size ** (1 / 3) * np.sqrt(n_inputs)
        budget = int(min(budget, effective_size / 3, _MAX_FEATURES)) + sum(widths)
        frequencies = [np.arange(1.0, budget + 2)] * len(axes) + list(map(np.ones, widths))
        return cls(covariates, axes, *_select_products(frequencies, max(budget, n_inputs)))

    def compute_cells(self, exog: Floats) -> Cells:
        """Return the features of these rows."""
        factors = [c.compute_linear_basis(exog) for c in self.covariates if c.kind == "factor"]
        positions = [axis.compute_positions(exog) for axis in self.axes]
        codes = np.arange(len(exog))
        if len(exog) > _MAX_CELLS:
            codes, first_rows, counts = _group_rows(len(exog), positions, factors)
            positions = [np.bincount(codes, values) / counts for values in positions]
            factors = [columns[first_rows] for columns in factors]
        n_cells = codes.max(initial=-1) + 1
        tables = [*map(_compute_waves, positions, self.orders.max(axis=0, initial=0))]
        tables += [np.vstack([np.ones(n_cells), columns.T]) for columns in factors]
        features = np.ones((len(self.orders), n_cells))
        for table, orders in zip(tables, self.orders.T, strict=True):
            features[orders > 0] *= table[orders[orders > 0]]
        return Cells(codes, features.T)


def _get_axis_loadings(covariate: Covariate) -> Floats:
    """Return loadings that are monotone in the covariate: for B-splines, any increasing ones."""
    if covariate.kind == "numeric":
        return covariate.projection[:, 0]
    return np.arange(1.0, len(covariate.columns) + 1)


def _select_products(frequencies: Sequence[Floats], budget: int) -> tuple[Ints, Floats]:
    """Return the `orders` and the `roughness` of at most ``budget`` smoothest products."""
    orders = np.zeros((1, 0), dtype=np.intp)
    roughness = np.array([1 / _INTERACTION_ROUGHNESS])
    for values in frequencies:
        roughness = np.outer(roughness, np.append(1, _INTERACTION_ROUGHNESS * values)).ravel()
        n_choices = len(values) + 1
        # Ties are dropped together, so that the order of the inputs does not matter.
        threshold = np.append(np.sort(roughness), [np.inf] * (budget + 1))[budget + 1]
        (retained,) = (roughness < max(threshold - 1e-9, 1.001)).nonzero()
        orders = np.column_stack([orders[retained // n_choices], retained % n_choices])
        roughness = roughness[retained]
    return orders[1:], roughness[1:]


def _compute_waves(positions: Floats, max_order: int) -> Floats:
    """Return a constant, a line, a parabola and cosines, which are bounded unlike polynomials."""
    waves = np.empty((max(max_order, 2) + 1, len(positions)))
    waves[0] = 1
    waves[1] = 3**0.5 * positions
    waves[2] = 5**0.5 * (1.5 * positions**2 - 0.5)
    if max_order > 2:
        angles = np.arange(3, max_order + 1)[:, None] * ((positions + 1) * (np.pi / 2))
        waves[3:] = 2**0.5 * np.cos(angles)
    return waves


def _group_rows(
    n_rows: int, positions: Sequence[Floats], factors: Sequence[Floats]
) -> tuple[Ints, Ints, Ints]:
    """Return each row's cell, and each cell's first row and count."""
    half_count = max(int(_MAX_CELLS ** (1 / max(len(positions), 1)) / 2), _MIN_BINS // 2)
    bins = [np.rint(values * half_count) for values in positions]
    keys = np.zeros(n_rows)
    columns = [*bins, *(column for block in factors for column in block.T)]
    for values, multiplier in zip(columns, compute_key_multipliers(len(columns))):
        keys += values * multiplier
    _, first_rows, codes, counts = np.unique(keys, True, True, True, sorted=True)
    return codes, first_rows, counts
