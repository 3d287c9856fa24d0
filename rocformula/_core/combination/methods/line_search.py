"""Exact line search: the linear combination of two scores that maximizes the criterion.

The combinations are cos(a) V + sin(a) X, which is V + λX with the sign of V free. The criterion is
constant between *swaps*, the angles a at which two subjects of adjacent classes exchange ranks.
"""

import heapq
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import factorial
from typing import NamedTuple

import numpy as np

from rocformula._core.combination.markers import Markers
from rocformula._core.combination.objective import Objective
from rocformula._core.linalg import normalize_rows
from rocformula._core.rank_kernel.ranking import RELATIVE_TOLERANCE, find_first_best
from rocformula._core.ranks import find_tie_starts
from rocformula._core.typing import Bools, Floats, Ints

MAX_EXACT_PAIRS = 10**7
MAX_PAIRS_PER_SWEEP = 50_000
# Evaluating this many scores directly costs about as much as another round of pruning.
MAX_UNPRUNED_CELLS = 16_000
_MAX_EXACT_HUM_COST = 10**8
_MIN_ARC_WIDTH = 1e-9
# Two standardized scores with a higher absolute correlation differ by rounding noise only.
_MAX_CORRELATION = 1 - 1e-10
# Discrete markers give intervals whose widths differ by rounding only. The first is chosen.
_WIDTH_TOLERANCE = 1e-6
_N_HUM_PROBES = 32
_N_COARSE_ANGLES = 24
_GRID_SIZES = 121, 21, 21  # odd, so that each grid contains the best angle of the previous one
_TWO_PI = 2 * np.pi


def search_line(
    coefficients: Floats, direction: Floats, markers: Markers, objective: Objective
) -> Floats:
    """Return the best coefficients in the span of ``coefficients`` and ``direction``."""
    basis = np.array([coefficients, direction])
    weights = combine_two_scores(basis @ markers.values.T, objective, markers.noise)
    return normalize_rows(weights @ basis)


def combine_two_scores(scores: Floats, objective: Objective, noise: float) -> Floats:
    """Return the best weights for two scores of shape (2, n), on any scales."""
    centered = scores - scores.mean(axis=1, keepdims=True)
    stds = np.sqrt(np.einsum("ij,ij->i", centered, centered) / scores.shape[1])
    if stds.min() > noise:
        axes = centered / stds[:, None]
        if abs(axes[0] @ axes[1]) < _MAX_CORRELATION * axes.shape[1]:
            return find_best_direction(axes, objective, noise / stds.min()) / stds
    single_scores = np.array([[1.0, 0.0], [-1.0, 0.0], [0.0, 1.0], [0.0, -1.0]])
    return single_scores[find_first_best(objective(single_scores @ centered, noise))]


def find_best_direction(axes: Floats, objective: Objective, noise: float) -> Floats:
    """Return the unit vector that maximizes the criterion of ``direction @ axes``.

    The result is the midpoint of the best interval between swaps; ties go to the widest. Above
    the limits of exact search, it is the best interval in a bracket around a grid maximum. A
    partial area is not a sum over pairs, so it is maximized on successively finer grids.
    """
    plane = _Plane(axes, objective, noise)
    n_pairs = int(objective.pair_counts.sum())
    hum_cost = min(n_pairs, 10 * factorial(objective.n_classes)) * axes.shape[1]
    is_exact = (
        not objective.area
        and n_pairs <= MAX_EXACT_PAIRS
        and (objective.criterion != "hum" or hum_cost <= _MAX_EXACT_HUM_COST)
    )
    if objective.area:
        best = _search_nested_grids(plane)
    elif not is_exact:
        best = _search_bracket(plane)
    elif n_pairs > MAX_PAIRS_PER_SWEEP:
        best = _run_branch_and_bound(plane)
    else:
        best = _sweep_arc(plane, _FULL_CIRCLE, _NO_CANDIDATE)
    # The result must not be worse than the first score alone. The search can miss that angle if it
    # lies outside the bracket, or on an interval's boundary because the score has ties.
    if not is_exact or np.diff(np.sort(axes[0])).min() < 4 * noise + _MIN_ARC_WIDTH:
        first_value, best_value = plane.evaluate_angles(np.array([0, best.angle]))
        if first_value > best_value * (1 + RELATIVE_TOLERANCE):
            return np.array([1.0, 0.0])
    return np.array([np.cos(best.angle), np.sin(best.angle)])


@dataclass(frozen=True)
class _Arc:
    """A range of angles: the full circle, or less than half of it."""

    start: float
    width: float

    @property
    def midpoint(self) -> float:
        return self.start + self.width / 2

    def split(self, n_arcs: int) -> list[_Arc]:
        """Split the arc into ``n_arcs`` equal arcs."""
        return [
            _Arc(self.start + i * self.width / n_arcs, self.width / n_arcs) for i in range(n_arcs)
        ]


# Discrete markers swap at round angles, which an arbitrary start keeps off the arcs' endpoints.
_FULL_CIRCLE = _Arc(-0.7390851332, _TWO_PI)


class _Candidate(NamedTuple):
    """The criterion value on an interval of angles, with its width and midpoint."""

    value: float
    width: float
    angle: float

    def is_better_than(self, other: _Candidate) -> bool:
        if abs(self.value - other.value) > RELATIVE_TOLERANCE * abs(other.value):
            return self.value > other.value
        return self.width * (1 - _WIDTH_TOLERANCE) > other.width


_NO_CANDIDATE = _Candidate(-1.0, 0.0, 0.0)


@dataclass(frozen=True)
class _Swaps:
    """The swaps within an arc, by increasing angle. All arrays have shape (E,).

    Attributes
    ----------
    angles, tolerances : ndarray
        Each swap's angle, and a bound on its rounding error.
    link_indices : ndarray
        The lower of the two classes involved.
    gains : ndarray
        The signed change in the number of concordant pairs.
    """

    angles: Floats
    tolerances: Floats
    link_indices: Ints
    gains: Floats


class _WeightedPoints(NamedTuple):
    """A class's distinct points (2, u), and the total weight of the subjects at each."""

    coordinates: Floats
    weights: Floats


class _RankRanges(NamedTuple):
    """The lowest and highest rank of each point."""

    low: Ints
    high: Ints


@dataclass(frozen=True)
class _Plane:
    """Two scores of similar scale, shape (2, n). Differences of at most ``noise`` are ties."""

    axes: Floats
    objective: Objective
    noise: float

    def evaluate_angles(self, angles: Floats) -> Floats:
        """Return the criterion at each angle."""
        return self.objective.evaluate_coefficients(_to_directions(angles), self.axes, self.noise)

    def evaluate_angle(self, angle: float) -> float:
        """Return the criterion at one angle."""
        return float(self.evaluate_angles(np.array([angle]))[0])

    def compute_aucs(self, angle: float) -> Floats:
        """Return the adjacent AUCs at one angle."""
        scores = _to_directions(np.array([angle])) @ self.axes
        links = self.objective.compute_links(scores, self.noise)
        return np.concatenate([link.compute_auc() for link in links])

    @cached_property
    def _class_points(self) -> list[_WeightedPoints]:
        class_points = []
        for rows in self.objective.class_indices:
            points, inverse = np.unique(self.axes[:, rows].T @ [1, 1j], return_inverse=True)
            weights = np.bincount(inverse, self.objective.row_weights[rows])
            class_points.append(_WeightedPoints(np.array([points.real, points.imag]), weights))
        return class_points

    def _compute_rank_ranges(self, arc: _Arc) -> list[_RankRanges]:
        """Return, by class, each point's range of ranks over the two endpoints of ``arc``.

        Two points with disjoint ranges do not swap within the arc.
        """
        coordinates = [points.coordinates for points in self._class_points]
        endpoints = np.array([arc.start, arc.start + arc.width])
        endpoint_scores = _to_directions(endpoints) @ np.hstack(coordinates)
        min_ranks, max_ranks = np.empty((2, *endpoint_scores.shape), dtype=np.intp)
        for endpoint, scores in enumerate(endpoint_scores):
            order = np.argsort(scores)
            starts = find_tie_starts(scores[order], self.noise)
            lengths = np.diff(starts, append=len(scores))
            min_ranks[endpoint, order] = np.repeat(starts, lengths)
            max_ranks[endpoint, order] = np.repeat(starts + lengths - 1, lengths)
        class_starts = np.cumsum([points.shape[1] for points in coordinates[:-1]])
        lows = np.split(min_ranks.min(axis=0), class_starts)
        highs = np.split(max_ranks.max(axis=0), class_starts)
        return list(map(_RankRanges, lows, highs))

    def compute_auc_bounds(self, arc: _Arc) -> tuple[Floats, int]:
        """Return upper bounds on the adjacent AUCs in ``arc``, and on its number of swaps."""
        ranges = self._compute_rank_ranges(arc)
        upper_bounds = np.empty(len(ranges) - 1)
        max_swaps = 0
        for k, (lower, upper) in enumerate(pairwise(ranges)):
            n_ranks = 1 + max(lower.high.max(), upper.high.max())
            possibly_below = np.cumsum(np.bincount(lower.low, minlength=n_ranks))[upper.high]
            always_below = np.cumsum(np.bincount(lower.high + 1, minlength=n_ranks))[upper.low]
            max_swaps += int(possibly_below.sum() - always_below.sum())
            weight_below = np.cumsum(np.bincount(lower.low, self._class_points[k].weights, n_ranks))
            upper_bounds[k] = weight_below[upper.high] @ self._class_points[k + 1].weights
        return upper_bounds / self.objective.pair_counts, max_swaps

    def _compute_pair_differences(self, arc: _Arc) -> list[Floats]:
        """Return, by link, both score differences and the weight of each pair that may swap."""
        link_tables = []
        if arc.width == _TWO_PI:
            subjects = np.vstack([self.axes, self.objective.row_weights])
            classes = (subjects.take(rows, axis=1) for rows in self.objective.class_indices)
            for below, above in pairwise(classes):
                table = np.empty((3, below.shape[1], above.shape[1]))
                np.subtract(above[:2, None], below[:2, :, None], out=table[:2])
                np.outer(below[2], above[2], out=table[2])
                link_tables.append(table.reshape(3, -1))
            return link_tables
        ranges = self._compute_rank_ranges(arc)
        for k, (lower, upper) in enumerate(pairwise(self._class_points)):
            i, j = _find_overlapping_ranges(ranges[k], ranges[k + 1])
            differences = upper.coordinates.take(j, axis=1) - lower.coordinates.take(i, axis=1)
            link_tables.append(np.vstack([differences, lower.weights[i] * upper.weights[j]]))
        return link_tables

    def find_swaps(self, arc: _Arc) -> _Swaps:
        """Return every swap within ``arc``."""
        link_tables = self._compute_pair_differences(arc)
        link_indices = np.arange(len(link_tables)).repeat([table.shape[1] for table in link_tables])
        dx, dy, weights = np.concatenate(link_tables, axis=1)
        distances = np.sqrt(dx * dx + dy * dy)
        # A pair is concordant on the half circle centered on the direction of its difference.
        phases = (np.arctan2(dy, dx) - (np.pi / 2 + arc.start)) / np.pi
        half_turns = np.floor(phases)
        offsets = (phases - half_turns) * np.pi
        pairs = ((offsets < arc.width) & (distances > 2 * self.noise)).nonzero()[0]
        pairs = pairs[offsets[pairs].argsort()]
        angles = arc.start + offsets[pairs]
        tolerances = 2 * self.noise / distances[pairs] + 1e-14
        link_indices = link_indices[pairs]
        gains = weights[pairs] * (1 - 2 * (half_turns[pairs].astype(np.intp) & 1))
        if arc.width < _TWO_PI:
            return _Swaps(angles, tolerances, link_indices, gains)
        return _Swaps(
            np.concatenate([angles, angles + np.pi]),
            np.concatenate([tolerances, tolerances]),
            np.concatenate([link_indices, link_indices]),
            np.concatenate([gains, -gains]),
        )


def _to_directions(angles: Floats) -> Floats:
    return np.array([np.cos(angles), np.sin(angles)]).T


def _find_overlapping_ranges(first: _RankRanges, second: _RankRanges) -> tuple[Ints, Ints]:
    """Return the indices in ``first`` and ``second`` of all intersecting closed ranges."""
    first_outer, second_inner = _find_contained_points(first.low, first.high, second.low)
    second_outer, first_inner = _find_contained_points(second.low + 1, second.high, first.low)
    return np.concatenate([first_outer, first_inner]), np.concatenate([second_inner, second_outer])


def _find_contained_points(low: Ints, high: Ints, points: Ints) -> tuple[Ints, Ints]:
    """Return all index pairs (i, j) for which ``low[i] <= points[j] <= high[i]``."""
    point_order, range_order = np.argsort(points), np.argsort(low)
    starts = np.searchsorted(points[point_order], low[range_order])
    counts = np.searchsorted(points[point_order], high[range_order], side="right") - starts
    return np.repeat(range_order, counts), point_order[_concatenate_ranges(starts, counts)]


def _concatenate_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate ``range(start, start + length)`` over all starts and lengths."""
    offsets = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return np.arange(len(offsets)) + offsets


def _run_branch_and_bound(plane: _Plane) -> _Candidate:
    """Bisect the arc with the highest upper bound until it is small enough to sweep."""
    queue: list[tuple[float, float, int, _Arc]] = []

    def enqueue_arcs(arcs: list[_Arc]) -> None:
        for arc in arcs:
            auc_bounds, max_swaps = plane.compute_auc_bounds(arc)
            if plane.objective.criterion == "hum":
                # A pair that becomes concordant adds no more to the HUM than to its AUC.
                max_gain = (auc_bounds - plane.compute_aucs(arc.midpoint)).sum()
                bound = min(float(auc_bounds.prod()), plane.evaluate_angle(arc.midpoint) + max_gain)
            else:
                bound = float(plane.objective.combine_aucs(auc_bounds))
            heapq.heappush(queue, (-float(bound), arc.start, max_swaps, arc))

    enqueue_arcs(_FULL_CIRCLE.split(8))
    best = _NO_CANDIDATE
    while queue and -queue[0][0] > best.value * (1 + RELATIVE_TOLERANCE):
        _, _, max_swaps, arc = heapq.heappop(queue)
        if max_swaps <= MAX_PAIRS_PER_SWEEP:
            best = _sweep_arc(plane, arc, best)
        elif arc.width > max(_MIN_ARC_WIDTH, plane.noise):
            enqueue_arcs(arc.split(2))
        else:
            candidate = _Candidate(plane.evaluate_angle(arc.midpoint), 0.0, arc.midpoint)
            best = candidate if candidate.is_better_than(best) else best
    return best


def _search_bracket(plane: _Plane) -> _Candidate:
    """Narrow a bracket around the best angle of a grid, and sweep the final bracket."""
    objective = plane.objective
    n_rows = plane.axes.shape[1]
    if objective.criterion == "hum":
        swap_budget = 50 + 10**6 // n_rows
    else:
        swap_budget = MAX_PAIRS_PER_SWEEP + 2 * n_rows
    angles_per_side = max(1, 100_000 // n_rows)
    offsets = np.r_[-angles_per_side:0, 1 : angles_per_side + 1]
    spacing = _TWO_PI / (_N_COARSE_ANGLES * angles_per_side)
    angles = np.linspace(0, _TWO_PI, _N_COARSE_ANGLES * angles_per_side, endpoint=False)
    best = _NO_CANDIDATE
    while spacing > _MIN_ARC_WIDTH:
        values = plane.evaluate_angles(angles)
        if values.max() > best.value:
            best = _Candidate(values.max(), 0.0, angles[values.argmax()])
        arc = _Arc(best.angle - spacing, 2 * spacing)
        if objective.pair_counts.sum() * spacing <= swap_budget:
            _, max_swaps = plane.compute_auc_bounds(arc)
            if max_swaps <= 20 * swap_budget:
                return _sweep_arc(plane, arc, best)
        spacing /= angles_per_side + 1
        angles = best.angle + spacing * offsets
    return best


def _search_nested_grids(plane: _Plane) -> _Candidate:
    """Search a grid on the full circle, then finer grids around the best angle."""
    arc = _FULL_CIRCLE
    for n_angles in _GRID_SIZES:
        angles = np.linspace(arc.start, arc.start + arc.width, n_angles)
        values = plane.evaluate_angles(angles)
        maximizers = np.flatnonzero(values >= values.max() * (1 - RELATIVE_TOLERANCE))
        spacing = arc.width / (n_angles - 1)
        arc = _Arc(angles[maximizers[len(maximizers) // 2]] - spacing, 2 * spacing)
    return _Candidate(values.max(), 0.0, arc.midpoint)


def _sweep_arc(plane: _Plane, arc: _Arc, incumbent: _Candidate) -> _Candidate:
    """Return the best of ``incumbent`` and every distinct ranking within ``arc``."""
    objective = plane.objective
    swaps = plane.find_swaps(arc)
    lower, upper = _compute_intervals(swaps, arc)
    widths = upper - lower
    is_valid = widths > 0
    if not is_valid.any():
        return incumbent
    angles = lower + widths / 2
    running_totals = _accumulate_swaps(swaps, objective)
    aucs = running_totals[:-1] if objective.criterion == "hum" else running_totals
    if arc.width == _TWO_PI and objective.ties == "fair":
        aucs += (1 - aucs[:, [len(angles) // 2]]) / 2  # AUCs at opposite angles sum to 1
    else:
        anchor = widths.argmax()
        anchor_aucs = plane.compute_aucs(angles[anchor])
        anchor_values = anchor_aucs.mean() if objective.criterion == "pa" else anchor_aucs
        aucs += (anchor_values - aucs[:, anchor])[:, None]
    if objective.ties == "fair" and objective.criterion != "pa" and not is_valid.all():
        # Where several swaps coincide, the tied ranking can exceed both neighboring intervals.
        # It is stored at the index of the first empty interval between those swaps.
        before, after = _find_empty_run_neighbors(is_valid)
        tied = before + 1
        angles[tied] = _average_swap_angles(swaps, before, after)
        widths[tied] = 0
        running_totals[:, tied] = (running_totals[:, before] + running_totals[:, after]) / 2
        is_valid[tied] = True

    if objective.criterion == "hum":
        values = _evaluate_hum_with_pruning(
            plane, angles, running_totals, is_valid, incumbent.value
        )
    else:
        values = np.where(is_valid, aucs.min(axis=0), -1)
    max_value = values.max()
    maximizers = np.flatnonzero(values >= max_value - RELATIVE_TOLERANCE * abs(max_value))
    widest = maximizers[find_first_best(widths[maximizers], _WIDTH_TOLERANCE)]
    candidate = _Candidate(max_value, widths[widest], angles[widest])
    return candidate if candidate.is_better_than(incumbent) else incumbent


def _compute_intervals(swaps: _Swaps, arc: _Arc) -> tuple[Floats, Floats]:
    """Return the endpoints of the interval after 0, 1, 2... swaps, outside all their tolerances.

    An interval is empty unless its lower endpoint is below its upper one.
    """
    lower, upper = np.empty((2, len(swaps.angles) + 1))
    lower[1:] = swaps.angles + swaps.tolerances
    upper[:-1] = swaps.angles - swaps.tolerances
    if arc.width == _TWO_PI and len(swaps.angles):
        lower[0], upper[-1] = lower[-1] - _TWO_PI, upper[0] + _TWO_PI
    else:
        lower[0], upper[-1] = arc.start, arc.start + arc.width
    return np.maximum.accumulate(lower), np.minimum.accumulate(upper[::-1])[::-1]


def _find_empty_run_neighbors(is_nonempty: Bools) -> tuple[Ints, Ints]:
    """Return the indices of the nonempty intervals before and after each run of empty ones."""
    changes = np.flatnonzero(is_nonempty[1:] != is_nonempty[:-1])[int(not is_nonempty[0]) :]
    return changes[:-1:2], changes[1::2] + 1


def _average_swap_angles(swaps: _Swaps, starts: Ints, stops: Ints) -> Floats:
    """Return the precision-weighted mean angle of each run of swaps."""
    indices = _concatenate_ranges(starts, stops - starts)
    runs = np.repeat(np.arange(len(starts)), stops - starts)
    precisions = swaps.tolerances[indices] ** -2
    return np.bincount(runs, precisions * swaps.angles[indices]) / np.bincount(runs, precisions)


def _accumulate_swaps(swaps: _Swaps, objective: Objective) -> Floats:
    """Return cumulative AUC changes: one row for P_A, and otherwise a row for each link.

    For the HUM, an extra last row accumulates the absolute changes.
    """
    n_links = len(objective.pair_counts)
    n_intervals = len(swaps.gains) + 1
    n_totals = {"pa": 1, "pm": n_links, "hum": n_links + 1}[objective.criterion]
    changes = swaps.gains * (1 / objective.pair_counts)[swaps.link_indices]
    increments = np.zeros((n_totals, n_intervals))
    if objective.criterion == "pa":
        increments[0, 1:] = changes / n_links
    else:
        increments.ravel()[swaps.link_indices * n_intervals + np.arange(1, n_intervals)] = changes
    if objective.criterion == "hum":
        increments[-1, 1:] = np.abs(changes)
    return increments.cumsum(axis=1, out=increments)


def _evaluate_hum_with_pruning(
    plane: _Plane, angles: Floats, running_totals: Floats, is_valid: Bools, lower_bound: float
) -> Floats:
    """Return the HUM at the valid angles, or -1 where it is below the maximum or ``lower_bound``.

    The HUM is at least Fréchet's bound. It is at most the product of the AUCs, since a subject who
    exceeds the previous class is less likely to be exceeded by the next. Between two angles it
    increases by no more than the sum of the AUCs' increases.
    """
    aucs = running_totals[:-1]
    total_variation = running_totals[-1]
    auc_sums = aucs.sum(axis=0)
    upper_bounds = aucs.prod(axis=0)
    lower_bound = max(lower_bound, auc_sums[is_valid].max() - (len(aucs) - 1))
    active = np.flatnonzero(is_valid & (upper_bounds >= lower_bound - RELATIVE_TOLERANCE))
    upper_bounds = upper_bounds[active]
    values = np.full(len(angles), -1.0)
    while len(active) > max(_N_HUM_PROBES, MAX_UNPRUNED_CELLS // plane.axes.shape[1]):
        probes = np.arange(0, len(active), 1 + len(active) // _N_HUM_PROBES)
        probe_values = plane.evaluate_angles(angles[active[probes]])
        values[active[probes]] = probe_values
        lower_bound = max(lower_bound, probe_values.max())
        gains = (total_variation[active] + auc_sums[active]) / 2
        losses = gains - auc_sums[active]
        run_lengths = np.append(probes[1:], len(active)) - probes
        left_bounds = np.repeat(probe_values - gains[probes], run_lengths) + gains
        next_probe_terms = np.append((probe_values + losses[probes])[1:], np.inf)
        right_bounds = np.repeat(next_probe_terms, run_lengths) - losses
        upper_bounds = np.minimum(upper_bounds, np.minimum(left_bounds, right_bounds))
        upper_bounds[probes] = -1
        unpruned = np.flatnonzero(upper_bounds >= lower_bound - RELATIVE_TOLERANCE)
        active = active[unpruned]
        upper_bounds = upper_bounds[unpruned]
    if len(active):
        values[active] = plane.evaluate_angles(angles[active])
    return values
