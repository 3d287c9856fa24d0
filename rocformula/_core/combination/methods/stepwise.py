"""Combinations built from single markers and exact line searches."""

import numpy as np

from rocformula._core.batches import split_batches, track_progress
from rocformula._core.combination.markers import Markers
from rocformula._core.combination.methods.line_search import search_line
from rocformula._core.combination.objective import Objective
from rocformula._core.rank_kernel.ranking import find_first_best
from rocformula._core.typing import Floats

_CELLS_PER_BATCH = 15_000


def _evaluate_markers(markers: Markers, objective: Objective) -> tuple[Floats, Floats]:
    """Return each marker's better sign (0 if it is constant), and its criterion with that sign."""
    columns = markers.values.T
    batch_values = [
        objective(np.vstack([columns[batch], -columns[batch]]), markers.noise)
        for batch in split_batches(len(columns), _CELLS_PER_BATCH // columns.shape[1])
    ]
    positive, negative = np.hstack([values.reshape(2, -1) for values in batch_values])
    signs = np.where(negative > positive * (1 + 1e-12), -1.0, 1.0) * columns.any(axis=1)
    return signs, np.where(signs == 0, -1, np.maximum(positive, negative))


def fit_equal_weights(markers: Markers, objective: Objective) -> Floats:
    """Weight the markers equally, each signed to increase with the class."""
    signs, _ = _evaluate_markers(markers, objective)
    return signs


def fit_best_marker(markers: Markers, objective: Objective) -> Floats:
    """Select the single marker with the largest criterion."""
    signs, values = _evaluate_markers(markers, objective)
    return np.where(np.arange(len(signs)) == find_first_best(values), signs, 0)


def fit_stepwise(markers: Markers, objective: Objective, *, is_best_first: bool) -> Floats:
    """Add the markers one at a time, sorted by their univariate criterion."""
    signs, values = _evaluate_markers(markers, objective)
    keys = values.astype(np.float32)  # so that the order of summation does not break ties
    sequence = [j for j in np.argsort(-keys if is_best_first else keys, kind="stable") if signs[j]]
    axes = np.diag(signs)
    coefficients = axes[sequence[0]]
    for j in track_progress(sequence[1:], "Line searches"):
        coefficients = search_line(coefficients, axes[j], markers, objective)
    return coefficients
