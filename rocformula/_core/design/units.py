"""Numbering of units by their content, so that resamples and folds ignore row order and IDs."""

import numpy as np
lazy from scipy import sparse

from rocformula._core.design.expansion import get_subject_rows, get_subjects
from rocformula._core.design.sample import Sample
from rocformula._core.preprocessing import compute_marker_order, winsorize_outliers
from rocformula._core.sparse import compute_row_keys
from rocformula._core.typing import Floats, Ints


def compute_canonical_order(*columns: np.ndarray) -> Ints:
    """Return an order of the rows that depends on their values and not on their positions."""
    order = columns[0].argsort()
    first = columns[0][order]
    # Only a tie in the first column needs the others, and sorting by them is slow.
    return order if (first[1:] > first[:-1]).all() else np.lexsort(columns[::-1])


def number_units(sample: Sample) -> Ints:
    """Return the unit of each row of `get_subjects`, numbered by the content of its rows."""
    design = get_subjects(sample).design
    columns = _list_content(sample)
    order = compute_canonical_order(*columns)
    if design.cluster_codes is None:
        return order.argsort()
    ranks = np.empty(len(order))
    ranks[order] = np.append(0, np.diff(np.array(columns)[:, order]).any(axis=0).cumsum())
    power_sums = design.sum_by_unit(ranks ** np.arange(4)[:, None])
    return compute_canonical_order(*power_sums).argsort()[design.cluster_codes]


def _list_content(sample: Sample) -> list[np.ndarray]:
    subjects = get_subjects(sample)
    outcome = subjects.outcome
    markers = subjects.values
    if markers.shape[1] > 1:
        # The unknown class is numbered last, so that every code is a valid index.
        codes = np.unique(outcome.class_codes % (outcome.n_classes + 1), return_inverse=True)[1]
        markers = markers[:, compute_marker_order(winsorize_outliers(markers), codes)]

    def scatter_to_subjects(values: np.ndarray | None) -> Floats | np.ndarray | None:
        if values is None or subjects is sample:
            return values
        scattered = np.zeros((len(subjects), *values.shape[1:]))
        scattered[get_subject_rows(sample)] = values
        return scattered

    exog = sample.exog
    arrays = [
        outcome.class_codes,
        markers,
        *(getattr(outcome, name) for name in outcome.row_fields[1:]),
        scatter_to_subjects(compute_row_keys(exog) if sparse.issparse(exog) else exog),
        subjects.weights,
        scatter_to_subjects(sample.scale_exog),
        scatter_to_subjects(sample.censoring),
    ]
    return [*np.atleast_2d(array.T) for array in arrays if array is not None]


def find_unit_classes(subjects: Sample, units: Ints) -> Ints:
    """Return the classes that each unit has rows in, as the bits of an integer."""
    class_bits = np.zeros(units.max() + 1, dtype=np.intp)
    for code, rows in enumerate(subjects.class_indices):
        class_bits[units[rows]] |= 1 << code
    return class_bits
