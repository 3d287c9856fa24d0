"""Simulated samples of one marker with clusters, a covariate or partial verification."""

import warnings
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

N_CLUSTERS = 40
CORRECTIONS = ["spe", "ipw", "msi", "fi"]


def draw_subjects(
    rng: np.random.Generator,
    n_classes: int,
    error_distribution: Literal["normal", "lognormal"],
    class_size: int,
    clustering: Literal["crossed", "nested"] | None = None,
) -> pd.DataFrame:
    """Draw a marker that increases by 1 error SD per class, and an age that increases by 0.4 SD.

    With `clustering`, the cluster effect explains half of the latent variance.
    """
    class_codes = np.repeat(np.arange(n_classes), class_size)
    n_rows = len(class_codes)
    latent = rng.standard_normal(n_rows)
    frame = pd.DataFrame({"class_code": class_codes})
    if clustering == "crossed":
        frame["id"] = rng.integers(N_CLUSTERS, size=n_rows)
    elif clustering == "nested":
        n_per_class = N_CLUSTERS // n_classes
        frame["id"] = class_codes * n_per_class + rng.integers(n_per_class, size=n_rows)
    if clustering:
        latent = (latent + rng.standard_normal(N_CLUSTERS)[frame["id"]]) / np.sqrt(2)
    if error_distribution == "normal":
        errors = latent
    else:
        errors = np.exp(latent) / np.sqrt(np.e * (np.e - 1))
    age = 0.4 * class_codes + rng.standard_normal(n_rows)
    return frame.assign(marker=class_codes + errors, age=age)


def compute_propensity_scores(frame: pd.DataFrame, offset: float) -> pd.Series:
    """Return each row's probability of verification; `offset` is subtracted from the logit."""
    return special.expit(0.7 * frame["marker"] + 0.4 * frame["age"] - offset)


def mask_unverified(rng: np.random.Generator, frame: pd.DataFrame, offset: float) -> pd.DataFrame:
    """Set `class_code` to NaN in the rows that are not selected for verification."""
    is_verified = rng.random(len(frame)) < compute_propensity_scores(frame, offset)
    return frame.assign(class_code=frame["class_code"].where(is_verified))


def ignore_propensity_warning() -> None:
    """Suppress the warning about verification probabilities near zero, which is expected here."""
    warnings.filterwarnings("ignore", message=".*verification.*near zero")
