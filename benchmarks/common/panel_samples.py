"""Simulated marker panels for ordered classes, including those of Chen (2017)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

import rocformula as rf

# Classes by markers: the means of the normal sample, and the skewness of the skew-t sample.
CHEN_PARAMETERS = np.array([[0.1] * 5, [0.8, 1.1, 1.4, 1.7, 2.0], [1.6, 2.2, 2.8, 3.4, 4.0]])
SKEW_T_DF = 5


@dataclass(frozen=True)
class PanelSample:
    """Class codes 0, 1, ... and a matrix with one column per marker."""

    class_codes: np.ndarray | pd.Series
    markers: np.ndarray | pd.DataFrame

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> PanelSample:
        """Split `frame` into its `class_code` column and the marker columns."""
        return cls(frame["class_code"], frame.drop(columns="class_code"))

    def create_model(self, **options) -> rf.MarkerCombination:
        return rf.MarkerCombination(self.class_codes, self.markers, **options)


def make_class_codes(class_sizes: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(class_sizes)), class_sizes)


def draw_independent_panel(
    rng: np.random.Generator, class_sizes: Sequence[int], shifts: Sequence[float]
) -> PanelSample:
    """Draw independent standard normal markers whose means increase by `shifts` per class."""
    class_codes = make_class_codes(class_sizes)
    errors = rng.standard_normal((len(class_codes), len(shifts)))
    return PanelSample(class_codes, errors + np.outer(class_codes, shifts))


def _draw_chen_errors(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    """Draw five standard normal columns with pairwise correlation 0.5."""
    common_factor = rng.standard_normal((n_rows, 1))
    return (common_factor + rng.standard_normal((n_rows, 5))) / np.sqrt(2)


def draw_chen_normal(rng: np.random.Generator, class_sizes: Sequence[int]) -> PanelSample:
    class_codes = make_class_codes(class_sizes)
    errors = _draw_chen_errors(rng, len(class_codes))
    return PanelSample(class_codes, CHEN_PARAMETERS[class_codes] + errors)


def draw_chen_skew_t(rng: np.random.Generator, class_sizes: Sequence[int]) -> PanelSample:
    class_codes = make_class_codes(class_sizes)
    n_rows = len(class_codes)
    errors = _draw_chen_errors(rng, n_rows)
    projections = (CHEN_PARAMETERS[class_codes] * errors).sum(axis=1)
    signs = np.where(rng.standard_normal(n_rows) < projections, 1, -1)
    scales = signs / np.sqrt(rng.chisquare(SKEW_T_DF, n_rows) / SKEW_T_DF)
    return PanelSample(class_codes, errors * scales[:, None])
