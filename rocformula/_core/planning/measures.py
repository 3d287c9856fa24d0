"""The variance and the confidence interval of a planned estimate, given the class sizes."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rocformula._core.inference.curve_intervals import (
    compute_binomial_level,
    compute_curve_interval,
    compute_level_window,
)
from rocformula._core.inference.influence import VarianceComponents
from rocformula._core.inference.intervals import Estimate
from rocformula._core.planning.normal_scores import NormalScores, get_normal_scores
from rocformula._core.typing import Floats


@dataclass(frozen=True, kw_only=True)
class PlannedMeasure(ABC):
    """A probability under normal scores, or under any increasing function of them.

    ``inflation`` multiplies each class's variance component, to match a pilot study.
    ``cluster_sizes`` are the mean numbers of rows per cluster: overall, then for each class.
    """

    sd_ratio: float = 1.0
    inflation: Any = 1.0
    cluster_sizes: Floats | None = None

    @property
    @abstractmethod
    def chance(self) -> float:
        """The chance level: the value for an uninformative marker."""

    @abstractmethod
    def compute_class_variances(self, values: ArrayLike, sizes: Floats) -> Floats:
        """Return each class's variance component, along a new last axis, at the true ``values``."""

    @abstractmethod
    def compute_interval(self, values: Floats, sizes: Floats, tail_probability: float) -> Estimate:
        """Return the confidence intervals of typical samples whose estimates are ``values``."""

    @abstractmethod
    def match_curve(self, fpr: Floats, tpr: Floats, sizes: Floats) -> Self:
        """Return the measure with the variances of a ROC curve observed at class ``sizes``."""

    def compute_second_order_variance(self, values: ArrayLike, sizes: Floats) -> Floats:
        """Return the second-order variance term, which DeLong's estimate counts twice."""
        return np.zeros_like(values, dtype=float)

    def compute_variance(self, value: float, sizes: Floats) -> float:
        """Return the variance of the estimate."""
        first_order = self.compute_class_variances(value, sizes).sum()
        return float(first_order + self.compute_second_order_variance(value, sizes))

    def compute_reported_variance(self, value: float, sizes: Floats) -> float:
        """Return the square of the standard error that a typical sample reports."""
        second_order = float(self.compute_second_order_variance(value, sizes))
        return self.compute_variance(value, sizes) + second_order

    def compute_max_df(self, sizes: Floats) -> float:
        """Return the number of clusters minus 1, or infinity without clusters."""
        if self.cluster_sizes is None:
            return np.inf
        return max(sizes.sum() / self.cluster_sizes[0] - 1, 1)

    def inflate_variance(self, factor: Any) -> Self:
        """Return the measure with its variances multiplied by ``factor``."""
        return replace(self, inflation=self.inflation * factor)


@dataclass(frozen=True)
class PlannedHUM(PlannedMeasure):
    """The HUM, which for two classes is the AUC."""

    n_classes: int

    @property
    def score_model(self) -> NormalScores:
        """The model of the classes' scores."""
        return get_normal_scores(self.n_classes, self.sd_ratio)

    @property
    @override
    def chance(self) -> float:
        return 1 / math.factorial(self.n_classes)

    @override
    def compute_class_variances(self, values: ArrayLike, sizes: Floats) -> Floats:
        return self.score_model.compute_placement_variances(values) * self.inflation / sizes

    @override
    def compute_second_order_variance(self, values: ArrayLike, sizes: Floats) -> Floats:
        """Attribute all higher-order variance to adjacent pairs, which is exact for two classes."""
        values = np.asarray(values)
        first_order = self.score_model.compute_placement_variances(values).sum(axis=-1)
        higher_order = values * (1 - values) - first_order
        return higher_order * np.mean(self.inflation) * np.mean(1 / (sizes[1:] * sizes[:-1]))

    @override
    def compute_interval(self, values: Floats, sizes: Floats, tail_probability: float) -> Estimate:
        variances = self.compute_class_variances(values, sizes)
        variances += 2 * self.compute_second_order_variance(values, sizes)[:, None] / self.n_classes
        n_clusters = sizes if self.cluster_sizes is None else sizes / self.cluster_sizes[1:]
        components = VarianceComponents(values, variances, n_clusters, self.compute_max_df(sizes))
        return components.compute_interval(
            tail_probability, n_clusters.min(), is_rare=self.n_classes > 2
        )

    @override
    def match_curve(self, fpr: Floats, tpr: Floats, sizes: Floats) -> Self:
        mid_tpr, mid_fpr = (tpr[1:] + tpr[:-1]) / 2, (fpr[1:] + fpr[:-1]) / 2
        auc = mid_tpr @ np.diff(fpr)
        observed = [(mid_tpr - auc) ** 2 @ np.diff(fpr), (1 - mid_fpr - auc) ** 2 @ np.diff(tpr)]
        return self.inflate_variance(observed / self.score_model.compute_placement_variances(auc))


@dataclass(frozen=True)
class PlannedSensitivity(PlannedMeasure):
    """The sensitivity of an empirical ROC curve at one false positive rate."""

    fpr: float

    @property
    @override
    def chance(self) -> float:
        return self.fpr

    @override
    def compute_class_variances(self, values: ArrayLike, sizes: Floats) -> Floats:
        values = np.asarray(values)
        fpr = self.fpr
        slope = np.exp((special.ndtri(fpr) ** 2 - special.ndtri(values) ** 2) / 2) / self.sd_ratio
        unit_variances = np.stack([slope**2 * fpr * (1 - fpr), values * (1 - values)], axis=-1)
        return unit_variances * self.inflation / sizes

    @override
    def compute_interval(self, values: Floats, sizes: Floats, tail_probability: float) -> Estimate:
        variances = self.compute_class_variances(values, sizes)
        std_err = np.sqrt(variances.sum(axis=1))
        control_loading, case_loading = np.sqrt(variances.T) / std_err
        effective_sizes = sizes / self.inflation
        fpr = np.array(self.fpr)

        def compute_shifted_tpr(z: Floats) -> Floats:
            level = compute_binomial_level(fpr, effective_sizes[0], z * control_loading)
            shift = (special.ndtri(level) - special.ndtri(fpr)) / self.sd_ratio
            return special.ndtr(special.ndtri(values) + shift)

        z = np.asarray(-special.ndtri(tail_probability))
        return compute_curve_interval(
            values, std_err, fpr, compute_shifted_tpr, effective_sizes, case_loading, 1.0, z
        )

    @override
    def match_curve(
        self, fpr: Floats, tpr: Floats, sizes: Floats, null: float | None = None
    ) -> Self:
        """Match a binormal curve to the observed slope in a window around ``self.fpr``.

        A test against ``null`` depends on the curve as far as that sensitivity, so the window is
        extended to it.
        """
        window = np.array(compute_level_window(np.array(self.fpr), sizes[0]))
        if null is not None:
            window = np.sort(np.append(window, np.interp(null, tpr, fpr)))[[0, -1]]
        window = _clip_proportions(window, sizes[0])
        window_tpr = _clip_proportions(np.interp(window, fpr, tpr), sizes[1])
        run, rise = np.diff(special.ndtri([window, window_tpr]))[:, 0]
        return replace(self, sd_ratio=float(np.clip(run / max(rise, 1e-9), 0.1, 10)))


def _clip_proportions(proportions: Floats, size: float) -> Floats:
    """Keep proportions half a subject away from 0 and 1, so that their probits are finite."""
    return proportions.clip(0.5 / size, 1 - 0.5 / size)
