"""Detection of training rows in an external validation cohort."""

import numpy as np
import pandas as pd
from scipy import special

from rocformula._api.combination.fit import CombinationFit
from rocformula._api.scores.fit import ScoreFit
from rocformula._core.typing import Ints
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec

_MATCH_ALPHA = 1e-3  # the significance level of the test that matching rows are not coincidental


def count_training_rows(
    fit: CombinationFit, cohort: Dataset[DesignSpec], external: ScoreFit
) -> int:
    """Return how many rows of the ``cohort``, scored in ``external``, duplicate training rows."""
    if fit.data.has_rows:
        training = fit.data.with_values(fit.data.sample.values[:, fit.used_markers])
        return _count_duplicate_rows(training, cohort)
    # Without the training rows, only aggregate statistics can be compared.
    apparent = fit.apparent
    is_same = np.array_equal(
        external.classification_table, apparent.classification_table
    ) and np.array_equal(
        external.index_components.class_variances, apparent.index_components.class_variances
    )
    return len(cohort.sample) if is_same else 0


def _count_duplicate_rows(training: Dataset[DesignSpec], cohort: Dataset[DesignSpec]) -> int:
    """Return how many cohort rows duplicate training rows, or 0 if that may be coincidental.

    Different subjects can have equal discrete markers, and different tables equal row labels.
    """
    row_codes = _factorize_rows(training, cohort)
    training_codes, cohort_codes = np.split(row_codes, [len(training.sample)])
    if np.array_equal(np.sort(training_codes), np.sort(cohort_codes)):
        return len(cohort_codes)
    training_counts = np.bincount(training_codes, minlength=row_codes.max() + 1)
    # A new subject matches a training row about as often as training rows match each other.
    match_rate = (np.count_nonzero(training_counts[training_codes] > 1) + 1) / len(training_codes)
    n_matches = np.count_nonzero(training_counts[cohort_codes])
    if _is_significant(n_matches, len(cohort_codes), match_rate):
        cohort_counts = np.bincount(cohort_codes, minlength=len(training_counts))
        return int(np.minimum(training_counts, cohort_counts).sum())
    if not training.index.is_unique or training.index.nlevels != cohort.index.nlevels:
        return 0
    training_rows = training.index.get_indexer(cohort.index)
    cohort_codes = cohort_codes[training_rows >= 0]
    training_rows = training_rows[training_rows >= 0]
    # The probability of a match if the row with the same label were a random one of its class.
    class_sizes = np.array(training.class_counts)[training.sample.class_codes[training_rows]]
    n_duplicates = training_counts[training_codes[training_rows]] - 1
    probabilities = n_duplicates / class_sizes + 1 / class_sizes**2
    n_matches = np.count_nonzero(training_codes[training_rows] == cohort_codes)
    if n_matches and _is_significant(n_matches, len(cohort_codes), probabilities.mean()):
        return int(n_matches)
    return 0


def _factorize_rows(*datasets: Dataset[DesignSpec]) -> Ints:
    """Return a code for each row that is equal for rows with the same class and markers."""
    # Adding 0.0 turns -0.0 into 0.0, which has a different hash.
    rows = np.vstack(
        [np.column_stack([data.sample.class_codes, data.sample.values + 0.0]) for data in datasets]
    )
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(rows), index=False))[0]


def _is_significant(
    n_matches: int | np.integer, n_rows: int, probability: float | np.floating
) -> bool:
    """Return whether a one-sided binomial test rejects this ``probability`` of a match."""
    if not n_matches:
        return False
    return bool(special.bdtrc(n_matches - 1, n_rows, min(float(probability), 1)) < _MATCH_ALPHA)
