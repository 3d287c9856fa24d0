"""Undoing the rounding of a marker, to measure its effect on a composite quantile regression.

Rounding attracts the slopes to values at which many residuals tie, such as 0. The estimate is then
neither centered on the true slope nor normal. Spreading each tie uniformly over its rounding
interval removes the attraction.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from rocformula._core.design.sample import Sample
from rocformula._core.models.location_scale.residuals import Residuals
from rocformula._core.ranks import compute_low_discrepancy_sequence, find_tie_starts
from rocformula._core.sparse import compute_row_keys
from rocformula._core.typing import Floats, Ints

_SUBSAMPLE_SIZE = 2000
_MIN_RELATIVE_BIAS = 1.5  # the resolution, in standard errors of a mean, that can shift a slope
_MAX_SPACING_RATIO = 2  # a value's interval extends at most this much further on one side


def dequantize_marker(fit: Residuals) -> Sample | None:
    """Return the sample dequantized, or None if rounding is too fine to bias ``fit``."""
    sample = fit.sample
    marker = sample.marker
    subsample = marker[:: 1 + len(marker) // _SUBSAMPLE_SIZE]
    if not fit.n_regression_params or len(np.unique(subsample)) == len(subsample):
        return None
    sorted_marker = np.sort(marker)
    starts = find_tie_starts(sorted_marker)
    values = sorted_marker[starts]
    counts = np.diff(starts, append=len(marker))
    is_dequantized = (counts > 1) & ~np.isin(values, sample.detection_limits)
    if len(values) == 1 or not is_dequantized.any():
        return None
    spacings = np.pad(np.diff(values), 1, mode="edge")
    lower_margins = (
        np.minimum(spacings[:-1], _MAX_SPACING_RATIO * spacings[1:]) / 2 * is_dequantized
    )
    upper_margins = (
        np.minimum(spacings[1:], _MAX_SPACING_RATIO * spacings[:-1]) / 2 * is_dequantized
    )
    widths = lower_margins + upper_margins
    if _bound_relative_bias(fit, widths.repeat(counts)) < _MIN_RELATIVE_BIAS:
        return None
    value_indices = values.searchsorted(marker, side="right") - 1
    # A canonical orientation makes the result equivariant to negating the marker.
    if value_indices.mean() > (len(values) - 1) / 2:
        positions = _generate_uniform_positions(sample, value_indices)
    else:
        positions = 1 - _generate_uniform_positions(sample, -value_indices)
    dequantized = marker - lower_margins[value_indices] + positions * widths[value_indices]
    return replace(sample, values=dequantized[:, None])


def _generate_uniform_positions(sample: Sample, value_indices: Ints) -> Floats:
    """Return a low-discrepancy sequence in [0, 1), assigned by content and not by row order."""
    keys = [sample.design.cluster_codes, sample.weights]
    for exog in sample.scale_exog, sample.exog:
        if exog is not None:
            # Unlike a projection, sorting by each column does not depend on their origins.
            keys += [compute_row_keys(exog)] if sparse.issparse(exog) else list(exog.T)
    keys += [value_indices, sample.class_codes]
    positions = np.empty(len(sample))
    order = np.lexsort([key for key in keys if key is not None])
    positions[order] = compute_low_discrepancy_sequence(np.arange(len(sample)))
    return positions


def _bound_relative_bias(fit: Residuals, row_widths: Floats) -> float:
    """Return about the largest bias from rounding, in standard errors, among the classes.

    It vanishes if the covariates scatter the fitted values evenly over the rounding interval.
    """
    low, resolution, high = np.quantile(row_widths, [0.25, 0.5, 0.75])
    if not resolution:
        return 0.0
    biases = []
    for code, rows in enumerate(fit.sample.class_indices):
        concentration = 1.0
        if high - low < 0.01 * resolution:
            phases = (2 * np.pi / resolution * fit.row_location[rows] % (2 * np.pi)).astype("f4")
            concentration = np.hypot(np.cos(phases).mean(), np.sin(phases).mean())
        scale = fit.get_residual_distribution(code).robust_std * fit.row_scale.mean()
        biases.append(concentration * resolution / max(scale, 1e-100) * np.sqrt(len(fit.sample)))
    return max(biases)
