"""The options for combining markers, and the fitted combination."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rocformula._core.combination.objective import Objective
from rocformula._core.combination.partial_area import PartialArea
from rocformula._core.combination.transform import MarkerTransform
from rocformula._core.design.sample import Sample
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.rank_kernel.ranking import Criterion, Ties
from rocformula._core.ranks import merge_ties
from rocformula._core.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class CombinationOptions:
    """Everything that determines a fit, apart from the data.

    With a ``reference``, the markers are adjusted to that class at the same covariates. Without
    ``has_imputation``, only a selection accepts markers that are NaN.
    """

    method: str
    criterion: Criterion
    ties: Ties
    has_order_search: bool
    standardize: bool = True
    seed: int = 0
    max_markers: int | Literal["auto"] | None = None
    area: PartialArea | None = None
    reference: int | None = None
    has_transform: bool = False
    has_imputation: bool = False

    def build_objective(self, sample: Sample, order: Ints | None = None) -> Objective:
        """Return the criterion for this order of the classes, by default that of their codes."""
        order = np.arange(sample.n_classes) if order is None else order
        return Objective.from_classes(
            sample.class_codes, order, self.criterion, self.ties, sample.weights, self.area
        )


@dataclass(frozen=True)
class Combination:
    """A score: weights on the standardized markers, or on their maximum and minimum.

    Attributes
    ----------
    center, scale : ndarray, shape (p,)
    weights : ndarray, shape (p,), or (2,) for min-max
    signs : ndarray, shape (p,), or None
        For min-max, the sign of each marker; 0 excludes it.
    order : ndarray, shape (M,)
        The classes from the lowest score to the highest.
    noise : float
        Scores within this distance are tied.
    selected : ndarray, shape (k,), or None
        After a selection, the markers in selection order. The others have no weight.
    adjustment : Adjustment or None
        It converts the markers to z-scores, before they are standardized.
    covariate_offset : ndarray, shape (1 + q,), or None
        The term subtracted from the score, as coefficients of the adjustment's design.
    fill_values : ndarray, shape (p,), or None
        They replace the missing values of the adjusted markers.
    transform : MarkerTransform or None
        It is applied after that, and before `center` and `scale`.
    """

    center: Floats
    scale: Floats
    weights: Floats
    signs: Floats | None
    order: Ints
    noise: float
    selected: Ints | None = None
    adjustment: Adjustment | None = None
    covariate_offset: Floats | None = None
    fill_values: Floats | None = None
    transform: MarkerTransform | None = None

    def find_scorable_rows(self, markers: Floats) -> Bools:
        """Return which rows have every value that the score needs."""
        if self.fill_values is not None:
            return np.ones(len(markers), dtype=bool)
        used = markers if self.selected is None else markers[:, self.selected]
        return ~np.isnan(used).any(axis=1)

    def _standardize(self, markers: Floats, columns: Ints | slice) -> Floats:
        values = markers[:, columns]
        if self.fill_values is not None:
            values = np.where(np.isnan(values), self.fill_values[columns], values)
        if self.transform is not None:
            values = self.transform[columns].apply(values)
        values = values - self.center[columns]
        values /= self.scale[columns]
        return values

    def compute_features(self, markers: Floats) -> Floats:
        """Return the columns (n, len(weights)) that `weights` multiply, for adjusted markers."""
        if self.selected is None:
            values = self._standardize(markers, slice(None))
        else:
            values = np.zeros(markers.shape)
            values[:, self.selected] = self._standardize(markers, self.selected)
        if self.signs is None:
            return values
        signed = (values * self.signs)[:, self.signs != 0]
        return np.column_stack([signed.max(axis=1), signed.min(axis=1)])

    def adjust_markers(self, raw_values: Floats, exog: Floats) -> Floats:
        """Return the markers that are combined."""
        return raw_values if self.adjustment is None else self.adjustment.apply(raw_values, exog)

    def compute_raw_scores(self, raw_values: Floats, exog: Floats) -> Floats:
        """Return the scores without merging near-ties."""
        scores = self.compute_features(self.adjust_markers(raw_values, exog)) @ self.weights
        if self.adjustment is not None and self.covariate_offset is not None:
            scores -= self.adjustment.build_design(exog) @ self.covariate_offset
        return scores

    def compute_scores(self, raw_values: Floats, exog: Floats) -> Floats:
        """Return the scores, with those that differ by rounding alone made equal; NaN if none."""
        scores = self.compute_raw_scores(raw_values, exog)
        has_score = ~np.isnan(scores)
        scores[has_score] = merge_ties(scores[has_score], self.noise)
        return scores

    def score_sample(self, sample: Sample) -> Sample:
        """Return the scorable rows with the score as their marker, and classes in `order`."""
        if not (is_scorable := self.find_scorable_rows(sample.values)).all():
            sample = sample.subset(np.flatnonzero(is_scorable))
        scores = self.compute_scores(sample.values, sample.exog)
        return replace(sample.renumber_classes(self.order), values=scores[:, None])

    def reorder_markers(self, order: Ints) -> Combination:
        """Return the same unadjusted score for markers that are listed in another order."""
        selected = None if self.selected is None else np.argsort(order)[self.selected]
        reordered = replace(
            self,
            center=self.center[order],
            scale=self.scale[order],
            selected=selected,
            fill_values=None if self.fill_values is None else self.fill_values[order],
            transform=None if self.transform is None else self.transform[order],
        )
        if self.signs is None:
            return replace(reordered, weights=self.weights[order])
        return replace(reordered, signs=self.signs[order])

    def reverse_order(self) -> Combination:
        """Return the same fit with the score and the order both reversed."""
        offset = None if self.covariate_offset is None else -self.covariate_offset
        reordered = replace(self, order=self.order[::-1], covariate_offset=offset)
        if self.signs is None:
            return replace(reordered, weights=0 - self.weights)
        return replace(reordered, weights=self.weights[::-1], signs=0 - self.signs)
