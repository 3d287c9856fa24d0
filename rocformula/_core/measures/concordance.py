"""Harrell's and Uno's concordance of a score with censored times, in O(n log n) time."""

from typing import Literal, NamedTuple

import numpy as np

from rocformula._core.design.sample import Sample
from rocformula._core.design.study_design import StudyDesign
from rocformula._core.design.survival import COMPETING_EVENT, EVENT, CensoredOutcome
from rocformula._core.ranks import compute_dense_ranks
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import TooFewSubjectsError

type ConcordanceMethod = Literal["uno", "harrell"]


class PairSums(NamedTuple):
    """Each row's total weight of its pairs as the first member and as the second, shape (2, n)."""

    concordant: Floats
    comparable: Floats


class Concordance(NamedTuple):
    """The estimate, each row's effect on it, and its sums for each kind of pair."""

    value: float
    effects: Floats
    sums: list[PairSums]

    def count_paired_units(self, design: StudyDesign) -> Ints:
        """Return how many units are the event of some pair, and how many the other member."""
        pair_weights = np.sum([part.comparable for part in self.sums], axis=0)
        return np.count_nonzero(design.sum_by_unit(pair_weights), axis=1)


def compute_concordance(
    sample: Sample, scores: Floats, method: ConcordanceMethod, tie_credit: float
) -> Concordance:
    """Estimate the concordance.

    A pair is an event with a subject who outlasts it, or who has already had a competing event.
    Uno's pairs have the event by the horizon, and are weighted by Kaplan-Meier censoring weights.
    """
    outcome = sample.outcome
    assert isinstance(outcome, CensoredOutcome)
    weights = sample.design.row_weights
    is_event = outcome.causes == EVENT
    censoring_weights: Floats = np.ones(len(sample))
    if method == "uno":
        is_event &= outcome.times <= outcome.horizon
        hazard = outcome.fit_kaplan_meier(weights)
        censoring_weights = np.exp(hazard.cumulative_hazard)
    ranks = compute_dense_ranks(scores)[0]
    # An event precedes any other end of follow-up at the same time.
    time_keys = 2 * compute_dense_ranks(outcome.times)[0] + ~is_event
    event_weights = weights * censoring_weights * is_event
    sums = [_sum_pairs(time_keys, ranks, event_weights * censoring_weights, weights, tie_credit)]
    if (is_competing := outcome.causes == COMPETING_EVENT).any():
        competing_weights = weights * censoring_weights * is_competing
        reversed_keys = time_keys.max() - time_keys
        sums.append(_sum_pairs(reversed_keys, ranks, event_weights, competing_weights, tie_credit))
    if not (total := sum(part.comparable[0].sum() for part in sums)) > 0:
        raise TooFewSubjectsError(
            f"method={method!r} has no comparable pair, since no time= exceeds that of an event."
        )
    value = float(sum(part.concordant[0].sum() for part in sums) / total)
    residuals = [(part.concordant - value * part.comparable) / total for part in sums]
    effects = np.sum(residuals, axis=(0, 1))
    if method == "uno":
        # A pair has two censoring weights: the event's twice, or its and the competing event's.
        gradient = 2 * residuals[0][0] + sum(residual.sum(axis=0) for residual in residuals[1:])
        effects += hazard.compute_row_effects(gradient[None])[0]
    return Concordance(value, effects, sums)


def _argsort_stable(keys: Ints) -> Ints:
    """Argsort non-negative ``keys`` by a plain sort, with the row index in their low bits."""
    n_bits = len(keys).bit_length()
    return np.sort(keys << n_bits | np.arange(len(keys))) & ((1 << n_bits) - 1)


def _sum_pairs(
    keys: Ints, ranks: Ints, first_weights: Floats, second_weights: Floats, tie_credit: float
) -> PairSums:
    """Sum over the pairs whose first key is smaller; they are concordant if its rank is larger."""
    by_rank = _argsort_stable(ranks)
    order = by_rank[_argsort_stable(keys[by_rank])]
    keys = keys[order]
    ranks = ranks[order]
    first = first_weights[order]
    second = second_weights[order]
    # Equal keys ascend in rank and equal ranks in key, so neither kind of tie is an inversion.
    by_rank = _argsort_stable(ranks)
    concordant = _sum_inversions(by_rank, first, second)
    comparable = _sum_across_blocks(np.zeros_like(keys), keys, first, second)
    if tie_credit and ranks.max() < len(ranks) - 1:
        tied = _sum_across_blocks(ranks[by_rank], keys[by_rank], first[by_rank], second[by_rank])
        concordant[:, by_rank] += tie_credit * tied
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    weights = np.array([first, second])
    return PairSums(
        *((part * weights).take(positions, axis=1) for part in (concordant, comparable))
    )


def _sum_across_blocks(groups: Ints, keys: Ints, first: Floats, second: Floats) -> Floats:
    """Within each sorted group, sum ``second`` over larger keys and ``first`` over smaller ones."""

    def find_bounds(is_start: np.ndarray) -> tuple[Ints, Ints]:
        edges = np.flatnonzero(np.concatenate([[True], is_start, [True]]))
        return edges[:-1].repeat(np.diff(edges)), edges[1:].repeat(np.diff(edges))

    is_group_start = groups[1:] != groups[:-1]
    group_starts, group_stops = find_bounds(is_group_start)
    block_starts, block_stops = find_bounds(is_group_start | (keys[1:] != keys[:-1]))
    first_totals = np.cumulative_sum(first, include_initial=True)
    second_totals = np.cumulative_sum(second, include_initial=True)
    return np.array(
        [
            second_totals[group_stops] - second_totals[block_stops],
            first_totals[block_starts] - first_totals[group_starts],
        ]
    )


def _sum_inversions(by_rank: Ints, first: Floats, second: Floats) -> Floats:
    """For each row, sum ``second`` over later, lower rows, and ``first`` over earlier, higher ones.

    ``by_rank`` lists the rows by ascending rank. Each pass splits every block of ranks into its
    lower and its upper half, keeping the row order, and counts the pairs between the halves.
    """
    n_rows = len(by_rank)
    n_levels = (n_rows - 1).bit_length()
    size = 1 << n_levels
    ranks = np.arange(size, dtype=np.int32)
    ranks[by_rank] = np.arange(n_rows)
    # The two weights and the two sums of a row are adjacent, so that one gather moves them all.
    state = np.zeros((size, 4))
    state[:n_rows, 0] = first
    state[:n_rows, 1] = second
    half = size // 2
    positions = np.arange(half)
    for level in reversed(range(n_levels)):
        is_upper = (ranks & (1 << level)) != 0
        lower = np.flatnonzero(~is_upper)
        upper = np.flatnonzero(is_upper)
        order = np.concatenate([lower, upper])
        ranks = ranks.take(order)
        state = state.take(order, axis=0)
        width = 1 << level
        lower_totals = np.cumulative_sum(state[:half, 1], include_initial=True)
        upper_totals = np.cumulative_sum(state[half:, 0], include_initial=True)
        state[half:, 2] += lower_totals[width::width].repeat(width) - lower_totals.take(
            upper - positions
        )
        state[:half, 3] += upper_totals.take(lower - positions) - upper_totals[:-1:width].repeat(
            width
        )
    rows = np.concatenate([by_rank, np.arange(n_rows, size)]).take(ranks)
    sums = np.empty((2, size))
    sums[:, rows] = state[:, 2:].T
    return sums[:, :n_rows]
