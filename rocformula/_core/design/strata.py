"""Strata of a survey, within which the units were sampled independently."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rocformula._core.typing import Floats, Ints


@dataclass(frozen=True, eq=False)
class Strata:
    """The stratum of each row, and the number of units that were sampled in each stratum.

    Attributes
    ----------
    name : str
        What a summary calls the strata.
    codes : ndarray, shape (n_rows,)
    sizes : ndarray, shape (n_strata,)
        It includes the units that have no row in a subset. Which units have rows there is random,
        so they contribute to the variance with an effect of 0.
    """

    name: str
    codes: Ints
    sizes: Ints

    def subset(self, rows: Ints) -> Self:
        """Return the strata of these rows, in this order."""
        return replace(self, codes=self.codes[rows])

    def count_units(self, unit_strata: Ints) -> Ints:
        """Return the number of units in each stratum, given the stratum of each unit."""
        return np.bincount(unit_strata, minlength=len(self.sizes))

    def compute_df(self, unit_strata: Ints) -> float:
        """Return the rank of the variance: units minus strata, if every unit has rows."""
        return max(float(np.minimum(self.count_units(unit_strata), self.sizes - 1).sum()), 1.0)

    @property
    def bessel_factors(self) -> Floats:
        """n / (n - 1) for each stratum of n units."""
        return self.sizes / np.maximum(self.sizes - 1, 1)

    def center_effects(self, effects: Floats, totals: Floats, unit_strata: Ints) -> Floats:
        """Return terms whose squares sum to the stratified variance of ``effects`` (k, units).

        ``totals`` (k, n_strata) are their sums by stratum. Where only m of n units have rows,
        subtracting 1 - √(1 - m/n) times their mean gives the sum of squares of all n.
        """
        counts = self.count_units(unit_strata)
        absent_proportions = np.maximum(1 - counts / np.maximum(self.sizes, 1), 0)
        centers = totals * ((1 - np.sqrt(absent_proportions)) / np.maximum(counts, 1))
        return (effects - centers[:, unit_strata]) * np.sqrt(self.bessel_factors)[unit_strata]
