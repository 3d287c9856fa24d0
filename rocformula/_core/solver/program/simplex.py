"""The compiled kernel: a long-step simplex method for a `LinearProgram`.

A `Basis` has one pair for each intercept and one for each slope. Only the slope pairs need a
matrix inverse, ``edges``.

A fit takes about a hundred pivots of one or two microseconds, far less than the overhead of NumPy
calls, so these loops are compiled. They are scalar and do not allocate, which keeps compilation
fast.
"""

import contextlib
import math

import numpy as np
from numba import config, njit

from rocformula._core.solver.program.pairs import UNSET
from rocformula._core.typing import Floats, Ints

OPTIMAL, UNBOUNDED, PAUSED = range(3)
_EDGE_RTOL = 1e-9  # a smaller component of an edge, relative to its norm, counts as zero
_ROUNDING_ERROR = 1e-15
_JIT_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_compile_helper = njit(no_cpython_wrapper=True, **_JIT_OPTIONS)
# Reassociation lets a sum vectorize.
_compile_reduction = njit(no_cpython_wrapper=True, fastmath={"reassoc"}, **_JIT_OPTIONS)


@njit(nogil=True, **_JIT_OPTIONS)
def pivot_to_optimum(
    x: Floats,
    row_indices: Ints,
    intercept_indices: Ints,
    offsets: Ints,
    weights: Floats,
    residuals: Floats,
    signs: Floats,
    intercept_gradient: Floats,
    slope_gradient: Floats,
    intercept_pairs: Ints,
    slope_pairs: Ints,
    edges: Floats,
    workspace: Floats,
    queue: Ints,
    max_pivots: int,
    tolerance: float,
    lexicographic_sign: float,
) -> int:
    """Pivot in place until no edge descends; return `OPTIMAL`, `UNBOUNDED` or `PAUSED`.

    Parameters
    ----------
    x, row_indices, intercept_indices, offsets : ndarray
        As in `Pairs`.
    weights, residuals : ndarray of shape (m,)
    signs : ndarray of shape (m,)
        The sign of each residual; 0 for a basic pair or a pair with zero weight.
    intercept_gradient, slope_gradient : ndarray
        The costs, minus the sums of ``weights`` and ``weights * x`` over pairs with sign 1.
    intercept_pairs, slope_pairs : ndarray
        As in `Basis`.
    edges : ndarray of shape (q, q)
        Row j is the direction of the slopes in which only slope pair j leaves the basis.
    workspace, queue : ndarray of shapes (4, m + q) and (m + 2,)
        Scratch buffers.
    max_pivots : int
        After this many pivots, return `PAUSED`. A call with the same arrays resumes.
    tolerance : float
        The rounding error of a dual value.
    lexicographic_sign : float
        Among tied optima, 1 selects the lexicographically largest slopes and -1 the smallest.
    """
    rates = workspace[0]  # the decrease of each residual per unit step
    breakpoints = workspace[1]  # the step at which each residual is zero
    increments = workspace[2]  # the increase of the directional derivative at each breakpoint
    tie_counts = workspace[3]  # the number of slope pairs at each intercept
    for intercept in range(len(intercept_pairs)):
        tie_counts[intercept] = 0.0
    for j in range(len(slope_pairs)):
        if slope_pairs[j] != UNSET:
            tie_counts[intercept_indices[slope_pairs[j]]] += 1
    for _ in range(max_pivots):
        # An intercept without slope pairs moves independently, which is cheap, so try that first.
        free_intercept, direction, descent_rate = _find_free_intercept(
            weights, intercept_gradient, intercept_pairs, tie_counts, tolerance
        )
        if free_intercept != UNSET:
            edge_index = UNSET
            leaving = intercept_pairs[free_intercept]
            rate_error = tolerance
            start = offsets[free_intercept]
            stop = offsets[free_intercept + 1]
            for i in range(start, stop):
                rates[i] = direction
        else:
            # Until the line search, ``breakpoints`` and ``increments`` serve as scratch buffers.
            edge_index, direction, descent_rate = _find_steepest_edge(
                x,
                row_indices,
                intercept_indices,
                weights,
                intercept_gradient,
                slope_gradient,
                intercept_pairs,
                slope_pairs,
                edges,
                tie_counts,
                breakpoints,
                increments,
                tolerance,
                lexicographic_sign,
            )
            if edge_index == UNSET:
                return OPTIMAL
            leaving = slope_pairs[edge_index]
            start = 0
            stop = len(residuals)
            edge = edges[edge_index]
            edge_norm = _compute_residual_rates(
                x, row_indices, offsets, intercept_pairs, edge, direction, breakpoints, rates
            )
            rate_error = tolerance * (1 + edge_norm)

        threshold = descent_rate - rate_error if descent_rate > 2 * rate_error else rate_error
        entering, n_crossed = _run_line_search(
            weights, residuals, signs, rates, breakpoints, increments, queue, start, stop, threshold
        )
        if entering == UNSET:
            return UNBOUNDED
        queue[n_crossed] = entering
        queue[n_crossed + 1] = leaving
        for i in range(n_crossed + 1 + (leaving != UNSET)):
            pair = queue[i]
            new_sign = -signs[pair] if i < n_crossed else (0.0 if i == n_crossed else -direction)
            weight_change = weights[pair] * (1.0 * (new_sign > 0) - (signs[pair] > 0))
            signs[pair] = new_sign
            intercept_gradient[intercept_indices[pair]] -= weight_change
            for j in range(len(slope_pairs)):
                slope_gradient[j] -= weight_change * x[j, row_indices[pair]]

        if free_intercept != UNSET:
            intercept_pairs[free_intercept] = entering
        else:
            if leaving != UNSET:
                tie_counts[intercept_indices[leaving]] -= 1
            tie_counts[intercept_indices[entering]] += 1
            slope_pairs[edge_index] = entering
            entering_row = row_indices[entering]
            reference_row = row_indices[intercept_pairs[intercept_indices[entering]]]
            edge_scale = direction / rates[entering]
            _update_edges(
                x, edges, edge_index, entering_row, reference_row, edge_scale, breakpoints
            )
    return PAUSED


if not config.DISABLE_JIT:  # otherwise the kernel is a plain function
    with contextlib.suppress(RuntimeError):  # Numba found no writable cache directory
        pivot_to_optimum.enable_caching()


@_compile_helper
def _find_free_intercept(
    weights: Floats,
    intercept_gradient: Floats,
    intercept_pairs: Ints,
    tie_counts: Floats,
    tolerance: float,
) -> tuple[int, float, float]:
    """Return a nonoptimal intercept without slope pairs, its direction and the descent rate."""
    for intercept in range(len(intercept_pairs)):
        pair = intercept_pairs[intercept]
        weight = 0.0 if pair == UNSET else weights[pair]
        dual = intercept_gradient[intercept]
        direction, descent_rate = (1.0, -dual) if dual < 0 else (-1.0, dual - weight)
        if tie_counts[intercept] == 0 and (descent_rate > tolerance or pair == UNSET):
            return intercept, direction, descent_rate
    return UNSET, 0.0, 0.0


@_compile_helper
def _find_steepest_edge(
    x: Floats,
    row_indices: Ints,
    intercept_indices: Ints,
    weights: Floats,
    intercept_gradient: Floats,
    slope_gradient: Floats,
    intercept_pairs: Ints,
    slope_pairs: Ints,
    edges: Floats,
    tie_counts: Floats,
    reduced_gradient: Floats,
    intercept_edge: Floats,
    tolerance: float,
    lexicographic_sign: float,
) -> tuple[int, float, float]:
    """Return the index of the leaving slope pair, the direction on its edge and the descent rate.

    If the best leaving pair is an intercept pair, it is first swapped with one of its slope pairs.
    ``reduced_gradient`` and ``intercept_edge`` are scratch buffers.
    """
    n_slopes = len(slope_pairs)
    for j in range(n_slopes):
        total = slope_gradient[j]
        for intercept in range(len(intercept_pairs)):
            total -= intercept_gradient[intercept] * x[j, row_indices[intercept_pairs[intercept]]]
        reduced_gradient[j] = total
    max_steepness = 0.0
    best_index = UNSET
    direction = 0.0
    descent_rate = 0.0
    for index in range(n_slopes + len(intercept_pairs)):
        if index < n_slopes:
            pair = slope_pairs[index]
            dual = 0.0
            edge = edges[index]
        elif tie_counts[index - n_slopes]:
            intercept = index - n_slopes
            pair = intercept_pairs[intercept]
            dual = intercept_gradient[intercept]
            edge = intercept_edge
            _compute_intercept_edge(edges, slope_pairs, intercept_indices, intercept, edge)
        else:
            continue
        dual += _compute_dot_product(edge, reduced_gradient, n_slopes)
        weight = 0.0 if pair == UNSET else weights[pair]
        steepness = _compute_steepness(edge, n_slopes, dual, weight, tolerance, lexicographic_sign)
        if abs(steepness) > max_steepness:
            max_steepness = abs(steepness)
            best_index = index
            direction, descent_rate = (1.0, -dual) if steepness > 0 else (-1.0, dual - weight)
    if best_index >= n_slopes:
        intercept = best_index - n_slopes
        best_index = _compute_intercept_edge(
            edges, slope_pairs, intercept_indices, intercept, intercept_edge
        )
        leaving = intercept_pairs[intercept]
        intercept_pairs[intercept] = slope_pairs[best_index]
        slope_pairs[best_index] = leaving
        for j in range(n_slopes):
            edges[best_index, j] = intercept_edge[j]
    return best_index, direction, descent_rate


@_compile_helper
def _compute_intercept_edge(
    edges: Floats, slope_pairs: Ints, intercept_indices: Ints, intercept: int, out: Floats
) -> int:
    """Write to ``out`` the edge on which the pair of ``intercept`` leaves the basis.

    Returns the index of one of that intercept's slope pairs.
    """
    last_index = UNSET
    for j in range(len(slope_pairs)):
        out[j] = 0.0
    for index in range(len(slope_pairs)):
        if slope_pairs[index] != UNSET and intercept_indices[slope_pairs[index]] == intercept:
            last_index = index
            for j in range(len(slope_pairs)):
                out[j] -= edges[index, j]
    return last_index


@_compile_helper
def _compute_steepness(
    edge: Floats,
    n_slopes: int,
    dual: float,
    weight: float,
    tolerance: float,
    lexicographic_sign: float,
) -> float:
    """Return the descent rate per unit length of ``edge``, signed by the direction of descent.

    An edge of constant loss gets a tiny steepness if it leads toward the lexicographic extreme.
    """
    norm = math.sqrt(_compute_dot_product(edge, edge, n_slopes))
    direction, descent_rate = (1.0, -dual) if dual + dual < weight else (-1.0, dual - weight)
    if descent_rate > tolerance * (1 + norm):
        return direction * descent_rate / norm
    if descent_rate > -tolerance * (1 + norm):
        for j in range(n_slopes):
            if abs(edge[j]) > _EDGE_RTOL * norm:
                preferred_direction = 1.0 if edge[j] * lexicographic_sign > 0 else -1.0
                # An unset slope pair has zero weight, and must be replaced in either direction.
                is_allowed = preferred_direction == direction or weight == 0
                return preferred_direction * tolerance * _EDGE_RTOL * is_allowed
    return 0.0


@_compile_helper
def _compute_residual_rates(
    x: Floats,
    row_indices: Ints,
    offsets: Ints,
    intercept_pairs: Ints,
    edge: Floats,
    direction: float,
    row_rates: Floats,
    out: Floats,
) -> float:
    """Write to ``out`` each residual's rate of decrease along ``edge``; return the edge's norm.

    ``row_rates`` is a scratch buffer.
    """
    n_slopes, n_rows = x.shape
    norm = math.sqrt(_compute_dot_product(edge, edge, n_slopes))
    for i in range(n_rows):
        row_rates[i] = 0.0
    for j in range(n_slopes):
        component = direction * edge[j]
        if abs(component) > _ROUNDING_ERROR * norm:  # edges are sparse for indicator columns
            for i in range(n_rows):
                row_rates[i] += component * x[j, i]
    for intercept in range(len(intercept_pairs)):
        reference_rate = row_rates[row_indices[intercept_pairs[intercept]]]
        for i in range(np.uintp(offsets[intercept]), np.uintp(offsets[intercept + 1])):
            out[i] = row_rates[np.uintp(row_indices[i])] - reference_rate
    return norm


@_compile_helper
def _run_line_search(
    weights: Floats,
    residuals: Floats,
    signs: Floats,
    rates: Floats,
    breakpoints: Floats,
    increments: Floats,
    queue: Ints,
    start: int,
    stop: int,
    threshold: float,
) -> tuple[int, int]:
    """Step to the breakpoint at which the directional derivative has increased by ``threshold``.

    Returns the entering pair, and the number of pairs that changed sign before it; those are
    written to the front of ``queue``.
    """
    unsigned_start = np.uintp(start)  # unsigned indices let the loops vectorize
    unsigned_stop = np.uintp(stop)
    for i in range(unsigned_start, unsigned_stop):
        increments[i] = weights[i] * signs[i] * rates[i]
        breakpoints[i] = residuals[i] / rates[i]
    n_queued = start - start  # a literal 0 would compile the next call twice
    for i in range(unsigned_start, unsigned_stop):
        queue[n_queued] = i
        n_queued += increments[i] > 0
    entering = _select_entering_pair(breakpoints, increments, queue, n_queued, threshold)
    step = breakpoints[entering]
    n_crossed = 0
    for i in range(unsigned_start, unsigned_stop):
        residuals[i] -= step * rates[i]
        queue[n_crossed] = i
        n_crossed += (breakpoints[i] < step) & (increments[i] > 0)
    return entering, n_crossed


@_compile_helper
def _select_entering_pair(
    breakpoints: Floats, increments: Floats, queue: Ints, n_queued: int, threshold: float
) -> int:
    """Quickselect the queued pair at whose breakpoint ``increments`` first sum to ``threshold``."""
    entering = UNSET
    while n_queued > 0:
        pivot = queue[n_queued >> 1]
        if breakpoints[queue[n_queued >> 2]] < breakpoints[pivot]:
            pivot = queue[n_queued >> 2]
        pivot_value = breakpoints[pivot]
        partial_sum = 0.0
        for i in range(n_queued):
            partial_sum += increments[queue[i]] * (breakpoints[queue[i]] <= pivot_value)
        search_direction = 1.0
        if partial_sum >= threshold:
            entering = pivot
            search_direction = -1.0
        else:
            threshold -= partial_sum
        n_remaining = 0
        for i in range(n_queued):
            pair = queue[i]
            queue[n_remaining] = pair
            n_remaining += search_direction * (breakpoints[pair] - pivot_value) > 0
        n_queued = n_remaining
    return entering


@_compile_helper
def _update_edges(
    x: Floats,
    edges: Floats,
    edge_index: int,
    entering_row: int,
    reference_row: int,
    edge_scale: float,
    contrast: Floats,
) -> None:
    """Update the basis inverse for a new slope pair at ``edge_index``; ``contrast`` is scratch."""
    n_slopes = len(edges)
    for j in range(n_slopes):
        contrast[j] = x[j, entering_row] - x[j, reference_row]
        edges[edge_index, j] *= edge_scale
    for index in range(n_slopes):
        multiplier = _compute_dot_product(edges[index], contrast, n_slopes)
        if index != edge_index and multiplier != 0:
            for j in range(n_slopes):
                edges[index, j] -= multiplier * edges[edge_index, j]


@_compile_reduction
def _compute_dot_product(left: Floats, right: Floats, length: int) -> float:
    """Return ``left[:length] @ right[:length]``."""
    total = 0.0
    for j in range(length):
        total += left[j] * right[j]
    return total
