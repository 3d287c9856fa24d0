import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax


@pytest.fixture
def simulate_risks():
    """Return a function that draws two miscalibrated models, their outcome and design columns."""

    def simulate(n_rows=200, seed=0):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(2, n_rows))
        event_times = rng.exponential(2.5 * np.exp(-x))
        censoring_times = rng.exponential(2.5, n_rows)
        return pd.DataFrame(
            {
                "x": x,
                "risk": expit(1.5 * x - 0.5),
                "rival": expit(0.5 * x + 0.5 * noise - 1),
                "D": (event_times <= 1).astype(int),
                "time": np.minimum(event_times, censoring_times),
                "event": (event_times <= censoring_times).astype(int),
                "weight": rng.uniform(1, 2, n_rows),
                "cluster": np.arange(n_rows) // 2,
                "stratum": np.arange(n_rows) // 2 % 4,
                "sex": np.arange(n_rows) % 2,
            }
        )

    return simulate


@pytest.fixture
def four_classes():
    """Probabilities with a column for each of four labels, and classes drawn from them."""
    rng = np.random.default_rng(0)
    labels = ["none", "mild", "moderate", "severe"]
    probabilities = softmax(np.outer(rng.normal(size=300), np.arange(4)), axis=1)
    codes = (probabilities.cumsum(axis=1) < rng.random((300, 1))).sum(axis=1)
    classes = pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True), name="stage")
    return pd.DataFrame(probabilities, columns=labels), classes
