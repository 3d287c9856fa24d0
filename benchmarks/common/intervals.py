"""Coverage of confidence intervals."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def is_covered(
    true_values: ArrayLike, table: pd.DataFrame, prefix: str = "ci", tolerance: float = 0.0
) -> np.ndarray:
    """Return whether each true value is between `{prefix}_lower` and `{prefix}_upper`."""
    true_values = np.asarray(true_values)
    lower = table[f"{prefix}_lower"].to_numpy()
    upper = table[f"{prefix}_upper"].to_numpy()
    return (lower <= true_values + tolerance) & (true_values - tolerance <= upper)


def summarize_index_coverage(coverage: np.ndarray) -> list[float]:
    """Reduce the coverage of each row of `conf_int()` to HUM, P_A, P_M and the mean over AUCs."""
    return [*coverage[:3], coverage[3:].mean()]
