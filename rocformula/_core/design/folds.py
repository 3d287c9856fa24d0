"""Cross-validation folds. They follow the rows' content, and never split a cluster."""

from typing import NamedTuple

import numpy as np

from rocformula._core.design.bootstrap import DEFAULT_SEED
from rocformula._core.design.sample import Sample
from rocformula._core.design.units import find_unit_classes, number_units
from rocformula._core.typing import Ints, Seed

INNER_FOLDS = 5


class Split(NamedTuple):
    """The rows to hold out, and those to train on if they are not all the rest."""

    test_rows: Ints
    train_rows: Ints | None = None

    def get_train_rows(self, n_rows: int) -> Ints:
        """Return the rows to train on, in a sample of ``n_rows``."""
        if self.train_rows is None:
            return np.delete(np.arange(n_rows), self.test_rows)
        return self.train_rows


def assign_folds(stratum_sizes: Ints, n_folds: int, rng: np.random.Generator) -> Ints:
    """Assign units that are sorted by stratum to folds, each stratum as evenly as possible."""
    folds = np.split(np.arange(stratum_sizes.sum()) % n_folds, np.cumsum(stratum_sizes)[:-1])
    return np.concatenate([rng.permutation(stratum_folds) for stratum_folds in folds])


def split_stratified_folds(sample: Sample, n_folds: int, n_repeats: int, rng: Seed) -> list[Split]:
    """Return repeated folds of complete units, stratified by class."""
    generator = np.random.default_rng(rng)
    units = number_units(sample)
    strata = find_unit_classes(sample, units)
    if (strata & (strata - 1)).any():
        # Clusters that span classes are sorted so that those of the rarest class are adjacent.
        by_rarity = np.argsort(sample.class_unit_counts, kind="stable")[::-1]
        strata = (strata[:, None] >> by_rarity & 1) @ (1 << np.arange(len(by_rarity)))
    positions = strata.argsort(kind="stable").argsort()[units]
    stratum_sizes = np.unique(strata, return_counts=True)[1]
    repeats = (assign_folds(stratum_sizes, n_folds, generator)[positions] for _ in range(n_repeats))
    return [Split(np.flatnonzero(folds == fold)) for folds in repeats for fold in range(n_folds)]


def split_inner_folds(sample: Sample) -> list[Split]:
    """Return the folds with which a fit tunes itself, however small a class is.

    A class that would be held out entirely stays in the training rows as well.
    """
    n_folds = min(INNER_FOLDS, sample.design.n_units)
    n_repeats = 2 if len(sample) <= 1_000 else 1
    splits = []
    for test_rows, _ in split_stratified_folds(sample, n_folds, n_repeats, DEFAULT_SEED):
        is_train = np.ones(len(sample), dtype=bool)
        is_train[test_rows] = False
        for rows in sample.class_indices:
            is_train[rows] |= not is_train[rows].any()
        splits.append(Split(test_rows, np.flatnonzero(is_train)))
    return splits
