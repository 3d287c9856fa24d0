"""Refits of a cumulative link model to many bootstrap resamples at once.

A resample lacks some steps of the baseline. Its cuts keep the original shape: those that remain
come first in each span, and the rest are infinite.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from rocformula._core.models.cumulative_link.fit import (
    CumulativeLinkFit,
    build_class_rows,
    compute_marginal_cuts,
    compute_weight_factor,
)
from rocformula._core.models.cumulative_link.likelihood import ClassRows
from rocformula._core.models.cumulative_link.newton import LinkParameters, maximize_likelihoods
from rocformula._core.typing import Floats, Ints
from rocformula.exceptions import SolverError

_CELLS_IN_CACHE = 200_000


class LinkRefitter:
    """Fits resamples with the design and the priors of ``fit``."""

    def __init__(self, fit: CumulativeLinkFit) -> None:
        self._fit = replace(fit)  # so that cached arrays are not sent to the workers
        self._class_rows = build_class_rows(fit.sample, fit.design, fit.baseline)
        self._marginal_cuts = compute_marginal_cuts(self._class_rows, fit.link)
        self.batch_size = _CELLS_IN_CACHE // (len(fit.sample) * (len(fit.params.precision) + 2))

    def refit(self, counts: Floats, _: Ints) -> Floats:
        """Return the coefficients and then the cuts for each row of ``counts``; NaN on failure."""
        fit = self._fit
        weights = np.zeros((len(counts), len(fit.sample)))
        for row, replicate_counts in zip(weights, counts, strict=True):
            with suppress(SolverError):
                row[:] = fit.sample.design.compute_replicate_weights(replicate_counts)
        class_weights = [
            weights[:, rows] * compute_weight_factor(fit.sample, fit.design, code)
            for code, rows in enumerate(fit.sample.class_indices)
        ]
        is_valid = np.all([part.any(axis=1) for part in class_weights], axis=0)
        values = np.full((len(counts), len(fit.params.precision) + fit.baseline.size), np.nan)
        if is_valid.any():
            values[is_valid] = self._fit_weights([part[is_valid] for part in class_weights])
        return values

    def _fit_weights(self, class_weights: Sequence[Floats]) -> Floats:
        class_rows = list(map(_select_drawn_rows, self._class_rows, class_weights))
        positions = _number_remaining_cuts(class_rows)
        class_rows = [_renumber_cuts(rows, positions) for rows in class_rows]
        params = self._fit.params
        coefficients = np.tile(params.coefficients, (len(positions), 1))
        start = LinkParameters(
            self._compute_start_cuts(class_rows, positions), coefficients, params.precision
        )
        maximum = maximize_likelihoods(class_rows, self._fit.link, start)
        return np.hstack([maximum.coefficients, np.take_along_axis(maximum.cuts, positions, 1)])

    def _compute_start_cuts(self, class_rows: Sequence[ClassRows], positions: Ints) -> Floats:
        """Map each resample's marginal cuts as the original's map to its fitted ones."""
        cuts = compute_marginal_cuts(class_rows, self._fit.link)
        for span in {rows.span for rows in class_rows}:
            interior = slice(span.start + 1, span.stop - 1)
            if len(marginal := self._marginal_cuts[interior]):
                offsets = self._fit.params.cuts[interior] - marginal
                cuts[:, interior] += np.interp(cuts[:, interior], marginal, offsets)
            is_unused = np.arange(span.start, span.stop) >= positions[:, span.stop - 1, None]
            cuts[:, span][is_unused] = np.inf
        return cuts


def _select_drawn_rows(rows: ClassRows, weights: Floats) -> ClassRows:
    """Return each resample's rows, padded to one length by uninformative ones of weight 0."""
    is_omitted = weights == 0
    indices = is_omitted.argsort(axis=1, kind="stable")[:, : (~is_omitted).sum(axis=1).max()]
    drawn = replace(rows.take_rows(indices), weights=np.take_along_axis(weights, indices, axis=1))
    drawn.cut_indices[:, drawn.weights == 0] = [[0], [rows.n_cuts - 1]]
    return drawn


def _number_remaining_cuts(class_rows: Sequence[ClassRows]) -> Ints:
    """Return the index (resamples, cuts) that each cut has once the empty steps are removed."""
    fits = np.arange(len(class_rows[0].weights))
    positions = np.empty((len(fits), class_rows[-1].span.stop), dtype=np.intp)
    for span in {rows.span for rows in class_rows}:
        lower, upper = np.dstack([rows.cut_indices for rows in class_rows if rows.span == span])
        has_mass = np.zeros((len(fits), span.stop - span.start - 1), dtype=bool)
        is_exact = upper - lower == 1
        has_mass[is_exact.nonzero()[0], lower[is_exact]] = True
        # A censored row that is beyond all the others needs a step too.
        has_mass[fits, upper.min(axis=1) - 1] = has_mass[fits, lower.max(axis=1)] = True
        positions[:, span] = span.start + np.cumulative_sum(has_mass, axis=1, include_initial=True)
    return positions


def _renumber_cuts(rows: ClassRows, positions: Ints) -> ClassRows:
    indices = np.take_along_axis(positions[None, :, rows.span], rows.cut_indices, axis=2)
    return replace(rows, cut_indices=indices - rows.span.start)
