"""The regression of any score of one class's subjects on their covariates, under any design."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rocformula._core.basis import Term
from rocformula._core.design.sample import DesignRows, Sample
from rocformula._core.design.study_design import sum_by_code
from rocformula._core.linalg import compute_varying_axes
from rocformula._core.models.local.features import FeatureBasis, join_design_columns
from rocformula._core.models.local.smoother import Smoother, Trend
from rocformula._core.typing import Floats

# A base model's slopes remove at most this much of a linear trend in the ranks.
_MAX_ABSORPTION = 0.9
_N_DESIGN_EFFECT_FEATURES = 4
_PRIOR_DF = 5


class TrendFitter:
    """The features of one class's subjects. They are centered, so no trend has a constant."""

    def __init__(self, sample: Sample, class_code: int, terms: Sequence[Term]) -> None:
        self._sample = sample
        self._class_code = class_code
        self.weights = sample.compute_normalized_weights(class_code)
        self.size = sample.compute_effective_size(class_code)
        self.design_rows = sample.get_class_design_rows(class_code)
        exog = join_design_columns(self.design_rows, class_code)
        scale_terms = [Term([j], "numeric") for j in range(sample.exog.shape[1], exog.shape[1])]
        self.basis = FeatureBasis.from_rows(exog, self.weights, [*terms, *scale_terms], self.size)
        self._cells = self.basis.compute_cells(exog)
        cell_weights = np.bincount(self._cells.codes, self.weights)
        self._center = cell_weights @ self._cells.features
        self._features = self._cells.features - self._center
        self._cell_weights = cell_weights
        self._gram = self._features.T * (self.size * cell_weights) @ self._features
        self._whitener = compute_varying_axes(self._gram, 1e-9)

    @property
    def n_features(self) -> int:
        """The number of features; 0 if no covariate varies in the class."""
        return len(self._center)

    def compute_features(self, rows: DesignRows) -> tuple[Floats, np.ndarray]:
        """Return the features of each cell of ``rows``, and each row's cell."""

        def compute() -> tuple[Floats, np.ndarray]:
            cells = self.basis.compute_cells(join_design_columns(rows, self._class_code))
            return cells.features - self._center, cells.codes

        return rows.memoize(self, compute)

    def predict(self, coefficients: Floats) -> Floats:
        """Return a trend's value for each subject."""
        return (self._features @ coefficients)[self._cells.codes]

    def _create_smoother(self, absorbed: Floats) -> Smoother:
        is_used = self.basis.orders > 0
        subsets = [np.ones(self.n_features, dtype=bool)]
        if is_used.shape[1] > 1:
            subsets += [s for s in is_used.T & (is_used.sum(axis=1) == 1) if s.any()]
        output_map = np.eye(self.n_features) - self._whitener.T @ (self._whitener @ absorbed)
        return Smoother(self._gram - absorbed, self.basis.roughness, subsets, self.size, output_map)

    @cached_property
    def smoother(self) -> Smoother:
        """The smoother of a score that no model has been fitted to."""
        return self._create_smoother(np.zeros_like(self._gram))

    def create_location_smoother(self, directions: Floats, is_separate: bool) -> Smoother:
        """Return the smoother of a score whose trends a base model has removed in ``directions``.

        Those (r, subjects) are orthonormal over all the classes, so a slope that classes share
        removes only part of each one's trend, unless the base is fitted ``is_separate``.
        """
        sample = self._sample
        rows = sample.class_indices[self._class_code]
        total_weight = len(rows) if sample.weights is None else sample.weights[rows].sum()
        sums = sum_by_code(directions * self.weights, self._cells.codes, len(self._features))
        if is_separate:
            sums = compute_varying_axes(sums / self._cell_weights @ sums.T, 1e-9) @ sums
        loadings = sums @ self._features
        scale = _MAX_ABSORPTION * self.size * (1 if is_separate else total_weight)
        return self._create_smoother(scale * loadings.T @ loadings)

    def fit(
        self,
        scores: Floats,
        smoothers: Sequence[Smoother],
        trend_probabilities: Sequence[float],
        is_null_dispersion: bool = False,
    ) -> list[Trend]:
        """Fit each row of ``scores``.

        With ``is_null_dispersion``, the error variance is that without a trend, as in a score test.
        """
        weighted = scores * self.weights
        means = weighted.sum(axis=1)
        totals = np.maximum(np.vecdot(weighted, scores) - means**2, 1e-12) * self.size
        sums = sum_by_code(weighted, self._cells.codes, len(self._features))
        products = self.size * sums @ self._features
        dispersions = totals / max(self.size - 1, 1)
        if not is_null_dispersion:
            residual = np.maximum(totals - ((products @ self._whitener.T) ** 2).sum(axis=1), 0)
            df = max(self.size - 1 - len(self._whitener), 0)
            dispersions = (residual + _PRIOR_DF * dispersions) / (df + _PRIOR_DF)
        dispersions = dispersions * self._compute_design_effects(scores - means[:, None])
        return list(map(Smoother.fit, smoothers, products, dispersions, trend_probabilities))

    def _compute_design_effects(self, scores: Floats) -> Floats | float:
        """Return how much clusters inflate the variance of each score's smoothest trends."""
        design = self._sample.design
        if design.has_independent_rows:
            return 1.0
        smoothest = self.basis.roughness.argsort()[:_N_DESIGN_EFFECT_FEATURES][-1]
        subset = self.basis.roughness <= self.basis.roughness[smoothest] + 1e-9
        axes = compute_varying_axes(self._gram[np.ix_(subset, subset)] / self.size, 1e-9)
        columns = (axes @ self._features[:, subset].T)[:, self._cells.codes]
        rows = self._sample.class_indices[self._class_code]
        ratios = []
        for score in scores:
            effects = columns * (
                self.weights * (score - columns @ (self.weights * score) @ columns)
            )
            clustered = (design.aggregate_influence(effects, rows) ** 2).sum()
            ratios.append(clustered / max((effects**2).sum(), 1e-300))
        return np.maximum(ratios, 1)
