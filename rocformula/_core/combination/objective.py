"""The empirical criterion that a combination maximizes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.combination.partial_area import PartialArea
from rocformula._core.rank_kernel.ranking import (
    RELATIVE_TOLERANCE,
    Criterion,
    Link,
    Ranking,
    Ties,
    iter_chains,
    sum_tie_credit,
)
from rocformula._core.typing import Floats, Ints

_CELLS_PER_BATCH = 30_000


def _normalize_class_weights(class_codes: Ints, weights: Floats | None) -> Floats | None:
    """Rescale sampling weights to mean 1 in each class; return None if they are then all 1."""
    if weights is None:
        return None
    class_means = np.bincount(class_codes, weights) / np.bincount(class_codes)
    normalized = weights / class_means[class_codes]
    return normalized if np.ptp(normalized) > RELATIVE_TOLERANCE else None


@dataclass(frozen=True)
class Objective:
    """An empirical criterion that rewards scores that increase with ``class_codes``.

    ``weights`` have mean 1 in each class. If ``area`` is given, it replaces ``criterion``. In the
    methods, scores that differ by at most ``noise`` are tied.
    """

    class_codes: Ints
    class_sizes: Ints
    criterion: Criterion
    ties: Ties
    weights: Floats | None = None
    area: PartialArea | None = None

    @classmethod
    def from_classes(
        cls,
        class_codes: Ints,
        order: Ints,
        criterion: Criterion,
        ties: Ties,
        weights: Floats | None = None,
        area: PartialArea | None = None,
    ) -> Objective:
        """Build the objective for ``order``, which lists the classes by increasing score."""
        return cls(
            class_codes=np.argsort(order)[class_codes],
            class_sizes=np.bincount(class_codes)[order],
            criterion=criterion,
            ties=ties,
            weights=_normalize_class_weights(class_codes, weights),
            area=area,
        )

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.class_sizes)

    @cached_property
    def class_indices(self) -> list[Ints]:
        """The row indices of each class."""
        return [np.flatnonzero(self.class_codes == k) for k in range(self.n_classes)]

    @cached_property
    def pair_counts(self) -> Ints:
        """The number of subject pairs between each class and the next."""
        return self.class_sizes[:-1] * self.class_sizes[1:]

    @cached_property
    def row_weights(self) -> Floats:
        """The `weights`, or ones for an unweighted sample."""
        return np.ones(len(self.class_codes)) if self.weights is None else self.weights

    @cached_property
    def effective_sizes(self) -> Floats:
        """Kish's effective sample size of each class."""
        return self.class_sizes**2 / np.bincount(self.class_codes, self.row_weights**2)

    @cached_property
    def likelihood_weights(self) -> Floats | None:
        """Row weights for a likelihood, which sum to each class's effective size."""
        if self.weights is None:
            return None
        return self.weights * (self.effective_sizes / self.class_sizes)[self.class_codes]

    def rank_scores(self, scores: Floats, noise: float) -> Ranking:
        """Rank each row of ``scores``, shape (B, n)."""
        return Ranking(scores, self.class_codes, self.class_sizes, self.ties, noise, self.weights)

    def compute_links(self, scores: Floats, noise: float) -> list[Link]:
        """Return the links between adjacent classes for ``scores`` of shape (B, n)."""
        return self.rank_scores(scores, noise).compute_links(range(self.n_classes))

    def combine_aucs(self, aucs: Floats) -> Floats:
        """Return P_M if it is the criterion, else P_A, from adjacent AUCs of shape (M - 1, B)."""
        return aucs.min(axis=0) if self.criterion == "pm" else aucs.mean(axis=0)

    def __call__(self, scores: Floats, noise: float) -> Floats:
        """Return the criterion for each row of ``scores``, shape (B,)."""
        if self.area:
            return self.area(self.rank_scores(scores, noise))
        links = self.compute_links(scores, noise)
        if self.criterion != "hum":
            return self.combine_aucs(np.array([link.compute_auc() for link in links]))
        *_, full_chains = iter_chains(links)
        return links[-1].compute_mean(sum_tie_credit(full_chains))

    def evaluate_coefficients(self, coefficients: Floats, columns: Floats, noise: float) -> Floats:
        """Return the criterion for each row of ``coefficients @ columns``, in batches."""
        batches = split_batches(len(coefficients), _CELLS_PER_BATCH // columns.shape[1])
        return np.concatenate([self(coefficients[batch] @ columns, noise) for batch in batches])
