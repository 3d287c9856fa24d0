"""Regression scenarios with ordered classes, with true HUMs computed by quadrature."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

import rocformula as rf

X_VALUES = np.array([-1.0, 0.0, 1.0])
QUANTILE_LEVELS = (np.arange(4000) + 0.5) / 4000


@dataclass(frozen=True)
class OrdinalScenario:
    """T = X + D (1 + X / 4) + error in class D; `is_exponentiated` replaces T by exp(T / 2)."""

    n_classes: int
    error_distribution: str = "normal"
    is_exponentiated: bool = False
    n_clusters: int = 0
    is_partially_verified: bool = False
    class_size: int = 60
    model_class: type = rf.CQR

    @property
    def name(self) -> str:
        labels = [f"{self.n_classes} grades"]
        labels.append("lognormal marker" if self.is_exponentiated else self.error_distribution)
        if self.n_clusters:
            labels.append(f"{self.n_clusters} clusters")
        if self.is_partially_verified:
            labels.append("half verified")
        if self.model_class is not rf.CQR:
            labels.append(self.model_class.__name__)
        return ", ".join(labels)

    def draw_sample(self, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a sample; clusters span the classes and explain half of the latent variance."""
        class_size = 2 * self.class_size if self.is_partially_verified else self.class_size
        class_codes = np.repeat(np.arange(self.n_classes), class_size)
        n_rows = len(class_codes)
        x = rng.normal(size=n_rows)
        latent = rng.normal(size=n_rows)
        cluster_ids = np.arange(n_rows)
        if self.n_clusters:
            cluster_ids = rng.integers(self.n_clusters, size=n_rows)
            cluster_effects = rng.normal(size=(self.n_clusters, self.n_classes))[:, 0]
            interaction_effects = rng.normal(size=(self.n_clusters, self.n_classes))
            latent = (
                np.sqrt(0.5) * latent
                + np.sqrt(0.3) * cluster_effects[cluster_ids]
                + np.sqrt(0.2) * interaction_effects[cluster_ids, class_codes]
            )
        errors = latent if self.error_distribution == "normal" else np.exp(latent)
        marker = x + class_codes * (1 + x / 4) + errors
        data = pd.DataFrame({"T": marker, "X": x, "D": class_codes, "id": cluster_ids})
        if self.is_partially_verified:
            standardized_marker = (marker - np.median(marker)) / stats.iqr(marker)
            propensity_scores = special.expit(1.5 * standardized_marker - x / 3)
            data["D"] = data["D"].where(rng.random(n_rows) < propensity_scores)
        return data.assign(T=np.exp(marker / 2)) if self.is_exponentiated else data

    def fit_model(self, data: pd.DataFrame) -> rf.ROCResults:
        options = {"order": list(range(self.n_classes))}
        if self.n_clusters:
            options["groups"] = "id"
        if self.is_partially_verified:
            options["verification"] = "~ T + X"
        return self.model_class.from_formula("T ~ X * D", data, **options).fit()

    def compute_hum(self, x: float, n_classes: int) -> float:
        """Return the true HUM of `n_classes` consecutive classes at X = `x`."""
        distribution = stats.norm() if self.error_distribution == "normal" else stats.lognorm(1)
        errors = distribution.ppf(QUANTILE_LEVELS)
        ranks_in_previous_class = np.searchsorted(errors, errors + 1 + x / 4)
        probabilities = np.ones(len(errors))
        for _ in range(n_classes - 1):
            cumulative = np.append(0, probabilities.cumsum() / len(errors))
            probabilities = cumulative[ranks_in_previous_class]
        return probabilities.mean()
