"""One sort of the scores, and the counts of ordered pairs and tuples that follow from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import factorial
from typing import Literal

import numpy as np

from rocformula._core.distributions.errors import project_to_cdf
from rocformula._core.ranks import compute_rounding_noise
from rocformula._core.typing import Bools, Floats, Ints

type Criterion = Literal["pa", "pm", "hum"]
type Ties = Literal["fair", "strict"]

CRITERIA: tuple[Criterion, ...] = ("pa", "pm", "hum")
TIES: tuple[Ties, ...] = ("fair", "strict")

# Criterion values within this relative distance differ only by the order of summation.
RELATIVE_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Link:
    """For each subject of the *current* class, by rank, how many of the *other* class precede it.

    Attributes
    ----------
    n_before : ndarray, shape (B, n_current)
        The number that strictly precede it.
    n_before_or_tied : ndarray, shape (B, n_current), or None
        The number that precede it or tie with it. None if no tie earns credit.
    other_size : int
    other_weights, current_weights : ndarray, shape (B, other_size) and (B, n_current), or None
        The sampling weights by rank, with mean 1 in each class.
    """

    n_before: Ints
    n_before_or_tied: Ints | None
    other_size: int
    other_weights: Floats | None = None
    current_weights: Floats | None = None

    def compute_proportion(
        self, stop: Ints, start: Ints | None = None, values: Floats | None = None
    ) -> Floats:
        """Return the proportion of the other class in ranks ``start:stop``, times ``values``."""
        size = self.other_size
        if self.other_weights is not None:
            values = self.other_weights if values is None else values * self.other_weights
        if values is None:
            return (stop if start is None else stop - start) / size
        cumulative = np.zeros((len(values), size + 1))
        values.cumsum(axis=1, out=cumulative[:, 1:])
        offsets = np.arange(0, cumulative.size, size + 1)[:, None]
        total = cumulative.take(stop + offsets)
        if start is not None:
            total -= cumulative.take(start + offsets)
        return total / size

    def compute_mean(self, values: Floats) -> Floats:
        """Average ``values`` over the current class, shape (B,)."""
        weighted = values if self.current_weights is None else values * self.current_weights
        return weighted.sum(axis=1) / values.shape[1]

    def compute_placements(self) -> Floats:
        """Return the proportion of the other class that precedes each subject."""
        if self.n_before_or_tied is None:
            return self.compute_proportion(self.n_before)
        if self.other_weights is None:
            return (self.n_before + self.n_before_or_tied) / (2 * self.other_size)
        return (
            self.compute_proportion(self.n_before) + self.compute_proportion(self.n_before_or_tied)
        ) / 2

    def compute_auc(self) -> Floats:
        """Return the proportion of pairs that are correctly ordered, shape (B,)."""
        if self.other_weights is not None:
            return self.compute_mean(self.compute_placements())
        n_pairs = self.n_before.sum(axis=1)
        if self.n_before_or_tied is not None:
            n_pairs = (n_pairs + self.n_before_or_tied.sum(axis=1)) / 2
        return n_pairs / (self.other_size * self.n_before.shape[1])


class Ranking:
    """The sorted order of B scores for the same subjects.

    Parameters
    ----------
    scores : ndarray, shape (B, n) or (n,)
    class_codes : ndarray, shape (n,)
    sizes : ndarray, shape (M,)
        The number of subjects in each class.
    ties : {"fair", "strict"}
    atol : float
        Scores within this distance, plus their rounding noise, are tied.
    weights : ndarray, shape (n,), optional
        Sampling weights, of which only the ratios within a class matter.
    """

    def __init__(
        self,
        scores: Floats,
        class_codes: Ints,
        sizes: Ints,
        ties: Ties,
        atol: float = 0.0,
        weights: Floats | None = None,
    ) -> None:
        self.sizes = sizes
        self.shape = scores.shape[:-1]  # (B,), or () for a single score
        self.has_fair_ties = ties == "fair"
        # The class code is packed into each score's low-order bits, which are rounding noise,
        # because `sort` is three times as fast as `argsort`.
        code_mask = (1 << (len(sizes) - 1).bit_length()) - 1
        keys = scores.reshape(-1, len(class_codes)).view(np.int64) & ~code_mask
        keys |= class_codes
        self._sorted_weights = None
        if weights is None:
            keys.view(np.float64).sort(axis=1)
        else:
            order = keys.view(np.float64).argsort(axis=1)
            keys = np.take_along_axis(keys, order, axis=1)
            class_means = np.bincount(class_codes, weights, len(sizes)) / sizes
            self._sorted_weights = (weights / class_means[class_codes]).take(order.ravel())
        self._n_scores, n_subjects = keys.shape
        self._sorted_codes = keys.astype(np.uint8).ravel() & code_mask
        keys &= ~code_mask
        self._sorted_scores = keys.view(np.float64).ravel()

        tie_limits = compute_rounding_noise(np.abs(self._sorted_scores[1:]))
        if code_mask > 7:  # the codes overwrote more bits than the rounding noise covers
            tie_limits *= (code_mask + 1) / 8
        if atol:
            tie_limits += atol
        tie_limits += self._sorted_scores[:-1]
        self._is_block_start = np.empty(keys.size + 1, dtype=bool)
        np.greater(self._sorted_scores[1:], tie_limits, out=self._is_block_start[1:-1])
        self._is_block_start[::n_subjects] = True
        self._cached_counts: tuple[int, Ints] | None = None

    @cached_property
    def _block_edges(self) -> Ints:
        """The start index of each block of tied scores, then the total length."""
        return self._is_block_start.nonzero()[0]

    @cached_property
    def _has_ties(self) -> bool:
        """Whether subjects of different classes tie."""
        codes = self._sorted_codes
        return not (self._is_block_start[1:-1] | (codes[1:] == codes[:-1])).all()

    @cached_property
    def _class_indices(self) -> list[Ints]:
        """By class and rank, each subject's sorted index or, if `_has_ties`, its block's index."""
        by_class = [(self._sorted_codes == k).nonzero()[0] for k in range(len(self.sizes))]
        if self._has_ties:
            blocks = self._is_block_start[:-1].astype(np.intp)
            blocks[0] = 0
            blocks.cumsum(out=blocks)
            by_class = [blocks.take(indices) for indices in by_class]
        return [indices.reshape(self._n_scores, -1) for indices in by_class]

    def _split_by_class(self, values: Floats) -> list[Floats]:
        """Split ``values`` in sorted order into an array (B, n_k) for each class."""
        return [
            values[self._sorted_codes == k].reshape(self._n_scores, -1)
            for k in range(len(self.sizes))
        ]

    @cached_property
    def _class_weights(self) -> list[Floats]:
        return [] if self._sorted_weights is None else self._split_by_class(self._sorted_weights)

    def _compute_cumulative_counts(self, class_code: int) -> Ints:
        """Count a class's subjects before each of `_class_indices`, cumulatively over scores."""
        cached = self._cached_counts
        if cached is not None and cached[0] == class_code:
            return cached[1]
        if cached is not None and self._has_ties and len(self.sizes) == 2:
            counts = np.subtract(self._block_edges, cached[1], out=cached[1])
        else:
            counts = np.empty(len(self._is_block_start), dtype=np.intp)
            counts[0] = 0
            counts[1:] = self._sorted_codes == class_code
            counts.cumsum(out=counts)
            if self._has_ties:
                counts = counts.take(self._block_edges)
        self._cached_counts = class_code, counts
        return counts

    def compute_link(self, other: int, current: int, *, is_descending: bool = False) -> Link:
        """Count the subjects of ``other`` below each of ``current``, or above if descending."""
        other_size = int(self.sizes[other])
        indices = self._class_indices[current]
        step = -1 if is_descending else 1
        if self._has_ties:
            cumulative = self._compute_cumulative_counts(other)
            counts = [cumulative.take(indices), cumulative[1:].take(indices)][::step]
            if not self.has_fair_ties:
                del counts[1]
        elif len(self.sizes) == 2:  # every subject outside one class is in the other
            counts = [indices - np.arange(indices.size).reshape(indices.shape)]
        else:
            counts = [self._compute_cumulative_counts(other).take(indices)]
        offsets = other_size * np.arange(self._n_scores)[:, None]  # counted in earlier scores
        for count in counts:
            if is_descending:
                np.subtract(offsets + other_size, count, out=count)
            else:
                count -= offsets
        weights = self._class_weights
        return Link(
            n_before=counts[0][:, ::step],
            n_before_or_tied=counts[1][:, ::step] if len(counts) > 1 else None,
            other_size=other_size,
            other_weights=weights[other][:, ::step] if weights else None,
            current_weights=weights[current][:, ::step] if weights else None,
        )

    def compute_links(self, order: Iterable[int]) -> list[Link]:
        """Return the link from each class of ``order`` to the next."""
        return [self.compute_link(other, current) for other, current in pairwise(order)]

    def compute_auc_table(self) -> Floats:
        """Return, for a single score, P(score in the row's class < score in the column's)."""
        codes = range(len(self.sizes))
        return np.array(
            [
                [self.compute_link(g, h).compute_auc()[0] if g != h else 0.5 for h in codes]
                for g in codes
            ]
        )

    def compute_rank_moments(self) -> tuple[Floats, Floats, Floats]:
        """Return the centered midranks' sums by class (M, B), of squares and of cubes (B,).

        Weights are ignored.
        """
        n_scores = self._n_scores
        n = len(self._sorted_codes) // n_scores
        centers = np.arange(n_scores) * n + n / 2
        by_class = self._class_indices[1:]
        if self._has_ties:
            doubled_midranks = self._block_edges[:-1] + self._block_edges[1:]
            sums = np.array([doubled_midranks.take(blocks).sum(axis=1) for blocks in by_class]) / 2
        else:
            sums = np.array([ranks.sum(axis=1) + ranks.shape[1] / 2 for ranks in by_class])
        sums -= np.outer(self.sizes[1:], centers)
        # A block of t ties subtracts (t³ - t) / 12 from the squares, and that times three times its
        # midrank from the cubes.
        is_tie_edge = self._is_block_start[:-1] != self._is_block_start[1:]
        firsts, lasts = is_tie_edge.nonzero()[0].reshape(-1, 2).T
        score_indices = firsts // n
        lengths = lasts - firsts + 1.0
        corrections = lengths * (lengths * lengths - 1) / 12
        midranks = firsts + lengths / 2 - centers[score_indices]
        cubes = -np.bincount(score_indices, 3 * midranks * corrections, n_scores)
        squares = n * (float(n) * n - 1) / 12 - np.bincount(score_indices, corrections, n_scores)
        return np.vstack([-sums.sum(axis=0), sums]), squares, cubes.astype(float)

    @property
    def tie_patterns(self) -> Bools:
        """Whether each sorted score starts a block of ties, shape (B, n)."""
        return self._is_block_start[:-1].reshape(self._n_scores, -1)

    def compute_pooled_midranks(self, class_proportions: Floats) -> list[Floats]:
        """Return by class and rank, shape (B, n_k), the proportion of subjects below, minus 1/2.

        The classes are mixed in ``class_proportions``, and a tie counts one half.
        """
        mass = (class_proportions / self.sizes).take(self._sorted_codes)
        if self._sorted_weights is not None:
            mass *= self._sorted_weights
        cumulative = mass.reshape(self._n_scores, -1).cumsum(axis=1).ravel()
        starts, stops = self._block_edges[:-1], self._block_edges[1:]
        midranks = ((cumulative - mass).take(starts) + cumulative.take(stops - 1) - 1) / 2
        return self._split_by_class(midranks.repeat(stops - starts))

    def compute_tie_blocks(self) -> tuple[Floats, Floats]:
        """Return a single score's distinct values (U,), and each class's mass at them (M, U).

        If negative weights make a class's CDF decrease, it is projected to a nondecreasing one.
        """
        is_start = self._is_block_start[:-1]
        values = self._sorted_scores[is_start]
        cells = np.cumsum(is_start) - 1 + len(values) * self._sorted_codes.astype(np.intp)
        counts = np.bincount(cells, self._sorted_weights, len(self.sizes) * len(values))
        masses = counts.reshape(len(self.sizes), -1) / self.sizes[:, None]
        if self._sorted_weights is not None:
            for mass in masses:
                if mass.min() < 0:
                    mass[:] = np.diff(project_to_cdf(np.cumulative_sum(mass, include_initial=True)))
        return values, masses


def iter_chains(links: Sequence[Link]) -> Iterator[list[Floats]]:
    """Yield, for each class after the first, the probability that a chain leads to each subject.

    A *chain* has one random subject from every earlier class. Item r of a yielded list is the
    probability that the chain is correctly ordered and that exactly its last r members tie with
    the subject.
    """
    first = links[0]
    runs = [first.compute_proportion(first.n_before)]
    if first.n_before_or_tied is not None:
        runs.append(first.compute_proportion(first.n_before_or_tied, first.n_before))
    yield runs
    for link in links[1:]:
        extended = [link.compute_proportion(link.n_before, values=sum_tie_credit(runs))]
        if link.n_before_or_tied is not None:
            for run in _trim_empty_runs(runs):
                extended.append(link.compute_proportion(link.n_before_or_tied, link.n_before, run))
        runs = extended
        yield runs


def _trim_empty_runs(runs: list[Floats]) -> list[Floats]:
    n_runs = len(runs)
    while n_runs > 1 and not runs[n_runs - 1].any():
        n_runs -= 1
    return runs[:n_runs]


def sum_tie_credit(runs: Sequence[Floats], n_extra_ties: int = 0) -> Floats:
    """Sum the chains' probabilities, with weight 1 / r! for a run of r tied classes."""
    total = runs[0] / float(factorial(1 + n_extra_ties)) if n_extra_ties else runs[0]
    for run_length, run in enumerate(runs[1:], start=2 + n_extra_ties):
        total = total + run / float(factorial(run_length))
    return total


def find_first_best(values: Floats, tolerance: float = RELATIVE_TOLERANCE) -> int:
    """Return the index of the first value within a relative ``tolerance`` of the maximum."""
    best = values.max()
    return int(np.argmax(values >= best - tolerance * abs(best)))
