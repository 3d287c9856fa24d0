"""Two-class regression scenarios, with true ROC curves computed on a grid of quantiles."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

import rocformula as rf


class ContaminatedNormal(stats.rv_continuous):
    """The mixture 0.9 N(0, 1) + 0.1 N(0, 10²)."""

    def _pdf(self, x: np.ndarray) -> np.ndarray:
        return 0.9 * stats.norm.pdf(x) + 0.1 * stats.norm.pdf(x, scale=10)

    def _cdf(self, x: np.ndarray) -> np.ndarray:
        return 0.9 * special.ndtr(x) + 0.1 * special.ndtr(x / 10)

    def _ppf(self, probabilities: np.ndarray) -> np.ndarray:
        grid = np.linspace(-50, 50, 200_001)
        return np.interp(probabilities, self._cdf(grid), grid)

    def _stats(self) -> tuple[float, float, None, None]:
        return 0.0, 0.9 + 0.1 * 100, None, None


ERROR_DISTRIBUTIONS = {
    "normal": stats.norm(),
    "t3": stats.t(3),
    "Cauchy": stats.cauchy(),
    "lognormal": stats.lognorm(1),
    "contaminated": ContaminatedNormal(),
}
QUANTILE_LEVELS = (np.arange(100_000) + 0.5) / 100_000


@cache
def compute_error_quantiles(error_distribution: str) -> np.ndarray:
    return ERROR_DISTRIBUTIONS[error_distribution].ppf(QUANTILE_LEVELS)


class ROCCurve(NamedTuple):
    cutoffs: np.ndarray
    fpr: np.ndarray
    tpr: np.ndarray


@dataclass(frozen=True)
class ROCScenario:
    """T = X + D (1 + interaction X) + error, with X standard normal, and variants of that model."""

    name: str
    n_controls: int = 200
    n_cases: int = 200
    error_distribution: str = "normal"
    interaction: float = 0.5
    log_scale_slope: float = 0.0
    rounding_step: float = 0.0
    detection_limit: float = -np.inf
    n_visits: int = 1
    is_weighted: bool = False
    is_nonlinear: bool = False
    formula_rhs: str = "X + X:D"
    model_class: type = rf.CQR
    model_options: dict[str, Any] = field(default_factory=dict)
    fit_options: dict[str, Any] = field(default_factory=dict)

    @property
    def true_slopes(self) -> np.ndarray:
        return np.array([2, 0.5, self.interaction] if self.is_nonlinear else [1, self.interaction])

    def compute_marker(self, x: ArrayLike, status: ArrayLike, errors: np.ndarray) -> np.ndarray:
        trend = 2 * np.exp(x / 2) if self.is_nonlinear else x
        scale = np.exp(self.log_scale_slope * x)
        marker = trend + status * (1 + self.interaction * x) + scale * errors
        if self.rounding_step:
            marker = np.round(marker / self.rounding_step) * self.rounding_step
        return np.maximum(marker, self.detection_limit)

    def draw_sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw two equally accurate markers, T and U, with correlated errors."""
        n_subjects = self.n_controls + self.n_cases
        subject_ids = np.repeat(np.arange(n_subjects), self.n_visits)
        n_rows = len(subject_ids)
        status = subject_ids >= self.n_controls

        def draw_standard_normal() -> np.ndarray:
            """Draw values whose correlation between the visits of a subject is 0.5."""
            return (rng.normal(size=n_subjects)[subject_ids] + rng.normal(size=n_rows)) / np.sqrt(2)

        x = draw_standard_normal()
        t_latent = draw_standard_normal()
        weights = np.ones(n_rows)
        if self.is_weighted:
            # Positive errors have three times the sampling probability of negative errors.
            is_negative = rng.random(n_rows) < 0.25
            t_latent = np.where(is_negative, -1, 1) * np.abs(t_latent)
            weights = np.where(is_negative, 3.0, 1.0)
        u_latent = 0.6 * t_latent + 0.8 * draw_standard_normal()
        error_quantiles = compute_error_quantiles(self.error_distribution)
        markers = {}
        for name, latent in {"T": t_latent, "U": u_latent}.items():
            errors = np.interp(special.ndtr(latent), QUANTILE_LEVELS, error_quantiles)
            markers[name] = self.compute_marker(x, status, errors)
        return pd.DataFrame(markers).assign(X=x, D=status, id=subject_ids, w=weights)

    def fit_model(self, data: pd.DataFrame, marker: str = "T") -> rf.ROCResults:
        formula = f"{marker} ~ {self.formula_rhs}"
        model = self.model_class.from_formula(formula, data, **self.model_options)
        return model.fit(**self.fit_options)

    def compute_quantiles(self, x: float, status: int) -> np.ndarray:
        """Return the true quantiles of the marker at QUANTILE_LEVELS."""
        return self.compute_marker(x, status, compute_error_quantiles(self.error_distribution))

    def compute_positive_rate(self, x: float, status: int, cutoff: ArrayLike) -> np.ndarray:
        return 1 - self.compute_quantiles(x, status).searchsorted(cutoff) / len(QUANTILE_LEVELS)

    def compute_curve(self, x: float) -> ROCCurve:
        """Return the vertices of the true ROC curve, by increasing false positive rate."""
        support = np.union1d(self.compute_quantiles(x, 0), self.compute_quantiles(x, 1))
        cutoffs = np.append(support, np.inf)[::-1]
        return ROCCurve(
            cutoffs=cutoffs,
            fpr=self.compute_positive_rate(x, 0, cutoffs),
            tpr=self.compute_positive_rate(x, 1, cutoffs),
        )

    def compute_sensitivity(self, x: float, fpr: ArrayLike) -> np.ndarray:
        curve = self.compute_curve(x)
        return np.interp(fpr, curve.fpr, curve.tpr)

    def compute_auc(self, x: float, max_fpr: float = 1.0) -> float:
        return float(max_fpr * self.compute_sensitivity(x, max_fpr * QUANTILE_LEVELS).mean())


NONLINEAR_SCENARIO = ROCScenario(
    "nonlinear",
    is_nonlinear=True,
    formula_rhs="a * np.exp(b * X) + c * X * D",
    model_options={"start": {"a": 1, "b": 0.3, "c": 0}},
)
