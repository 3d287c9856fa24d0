"""A combination's coefficients and its adjustment, in the units of the user's columns."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocformula._api.combination.fit import CombinationFit
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.typing import Floats
from rocformula._output.formatting import format_number

_SCORE_TOLERANCE = 1e-7
_FALLBACK_RANGE = np.array([-3.0, 3.0])  # in standard deviations, where no range is known


class ScoreTerm(NamedTuple):
    """A summand of the score: its value at each of the ``knots``, and for a missing marker."""

    name: str
    column: int
    knots: Floats
    scores: Floats
    missing_score: float | None = None


def get_standardized_params(fit: CombinationFit) -> pd.Series:
    """Return the weights of the standardized markers, or of their largest and smallest."""
    names = ["max", "min"] if fit.options.method == "min-max" else fit.data.markers.names
    return pd.Series(fit.combination.weights, index=names, name="coef", copy=True)


def _list_marker_names(fit: CombinationFit) -> list[str]:
    names = fit.data.markers.names
    return names if fit.combination.adjustment is None else [f"z({name})" for name in names]


def compute_raw_params(fit: CombinationFit) -> pd.Series:
    """Return the intercept and the coefficients of the transformed markers and the covariates."""
    combination = fit.combination
    slopes = combination.weights / combination.scale
    names = ["Intercept", *_list_marker_names(fit)]
    terms = pd.Series([-slopes @ combination.center, *slopes], names)
    return _add_covariate_terms(fit, terms)


def _add_covariate_terms(fit: CombinationFit, terms: pd.Series) -> pd.Series:
    adjustment = fit.combination.adjustment
    offset = fit.combination.covariate_offset
    terms = terms.rename("raw coef")
    if adjustment is None or offset is None:
        return terms
    intercept, *slopes = _to_covariate_units(adjustment, -offset[:, None])[:, 0]
    terms.iloc[0] += intercept
    return pd.concat([terms, pd.Series(slopes, fit.data.design.names, name=terms.name)])


def compute_score_terms(fit: CombinationFit) -> tuple[float, list[ScoreTerm], list[ScoreTerm]]:
    """Return the intercept, and the term of each marker in use and of each covariate."""
    combination = fit.combination
    names = _list_marker_names(fit)
    ranges = fit.ranges
    marker_terms = []
    for position, j in enumerate(fit.used_markers):
        center, scale = combination.center[j], combination.scale[j]
        if combination.transform is not None:
            knots, values = combination.transform.get_distinct_knots(j)
        elif ranges is not None and combination.adjustment is None:
            knots = values = np.unique(ranges[:, position])
        else:
            knots = values = center + scale * _FALLBACK_RANGE
        scores = combination.weights[j] * (values - center) / scale
        missing_score = None
        if combination.fill_values is not None:
            missing_score = float(np.interp(combination.fill_values[j], knots, scores))
        marker_terms.append(ScoreTerm(names[j], j, knots, scores, missing_score))
    offsets = _add_covariate_terms(fit, pd.Series([0.0]))
    covariate_terms = []
    for j, (name, slope) in enumerate(offsets.iloc[1:].items()):
        knots = np.array([0.0, 1.0]) if ranges is None else ranges[:, len(marker_terms) + j]
        covariate_terms.append(ScoreTerm(str(name), j, knots, slope * knots))
    return offsets.iloc[0], marker_terms, covariate_terms


def round_knots(knots: Floats, values: Floats, tolerance: float) -> Floats:
    """Round each knot as far as changes the interpolated ``values`` by at most ``tolerance``."""
    if len(knots) < 2:
        return knots
    widths = np.diff(knots)
    steps = np.minimum(tolerance * widths / (np.abs(np.diff(values)) + 1e-300), widths / 100)
    steps = np.minimum(np.r_[steps, np.inf], np.r_[np.inf, steps])
    return np.array(
        [round(knot, -math.floor(math.log10(step))) for knot, step in zip(knots.tolist(), steps)]
    )


def _list_segments(
    marker: str, knots: Floats, values: Floats, tolerance: float
) -> tuple[float, list[tuple[str, float]]]:
    """Write a piecewise linear function as an intercept, and clipped markers with their slopes."""
    knots = round_knots(knots, values, tolerance) + 0.0
    slopes = np.diff(values) / np.diff(knots)
    names = [f"{marker}.clip({low:.15g}, {high:.15g})" for low, high in pairwise(knots)]
    return values[0] - slopes @ knots[:-1], list(zip(names, slopes))


def _format_sum(intercept: float | None, terms: Iterable[tuple[Any, float]], digits: int) -> str:
    summands = [] if intercept is None else [format_number(intercept, digits)]
    summands += [f"{format_number(value, digits)} * {name}" for name, value in terms]
    rest = (f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in summands[1:])
    return summands[0] + "".join(rest)


def _list_imputed_markers(fit: CombinationFit) -> list[str]:
    """Return the expression of each marker, with any imputation."""
    names = _list_marker_names(fit)
    if (fill_values := fit.combination.fill_values) is None:
        return names
    return [f"{name}.fillna({value:.15g})" for name, value in zip(names, fill_values)]


def _format_min_max_legend(fit: CombinationFit, digits: int) -> str:
    combination = fit.combination
    marker = "marker" if combination.adjustment is None else "adjusted marker"
    legend = f", where z = sign * ({marker} - center) / scale"
    markers = _list_imputed_markers(fit)
    if (transform := combination.transform) is not None:
        for j, scale in enumerate(combination.scale):
            segments = _list_segments(
                markers[j], *transform.get_distinct_knots(j), _SCORE_TOLERANCE * scale
            )
            markers[j] = _format_sum(*segments, digits)
    if markers == _list_marker_names(fit):
        return legend
    return f"{legend}, and the markers are {'; '.join(markers)}"


def format_equation(fit: CombinationFit) -> str:
    """Return the score as a formula in raw units."""
    combination = fit.combination
    # A marker far from zero cancels against the intercept, and needs that many more digits.
    distance = np.abs(combination.center / combination.scale)[fit.used_markers].max()
    digits = 6 + int(np.log10(distance + 1))
    markers = _list_imputed_markers(fit)
    intercept, *slopes = _add_covariate_terms(fit, pd.Series([0.0]))
    covariate_terms = list(zip(fit.data.design.names, slopes))
    if fit.options.method == "min-max":
        terms = [*zip(["max(z)", "min(z)"], combination.weights), *covariate_terms]
        legend = _format_min_max_legend(fit, digits)
        return f"score = {_format_sum(intercept or None, terms, digits)}{legend}"
    if combination.transform is None:
        intercept, *slopes = compute_raw_params(fit)
        terms = list(zip(markers, slopes))
    else:
        terms = []
        magnitude = 0.0
        for _, j, knots, scores, _ in compute_score_terms(fit)[1]:
            offset, segments = _list_segments(markers[j], knots, scores, _SCORE_TOLERANCE)
            intercept += offset
            terms += segments
            magnitude += np.abs([slope for _, slope in segments] * knots[1:]).sum()
        digits = max(digits, 7 + int(np.log10(magnitude + 1)))
    nonzero_terms = [(name, slope) for name, slope in [*terms, *covariate_terms] if slope]
    return f"score = {_format_sum(intercept, nonzero_terms, digits)}"


def _to_covariate_units(adjustment: Adjustment, coefficients: Floats) -> Floats:
    """Turn coefficients of the adjustment's design, shape (1 + q, p), into those of the user's."""
    slopes = coefficients[1:] / adjustment.exog_std[:, None]
    return np.vstack([coefficients[0] - adjustment.exog_mean @ slopes, slopes])


def tabulate_norms(
    adjustment: Adjustment, markers: list[str], covariates: list[str]
) -> pd.DataFrame:
    """Return each marker's transform, and the coefficients of its mean and of its log SD."""
    mean = _to_covariate_units(adjustment, adjustment.location)
    log_sd = _to_covariate_units(adjustment, adjustment.log_scale)
    transforms = ["x"] * len(markers)
    for j, curvature in enumerate(adjustment.curvature):
        if not curvature:
            mean[0, j] += adjustment.center[j]
            continue
        distance = adjustment.tail_distance[j] / curvature
        origin = adjustment.center[j] - distance
        size = abs(distance)
        text = format_number(abs(origin), 6 + int(np.log10(abs(origin) / size + 1)))
        shifted = f"x {'-' if origin > 0 else '+'} {text}"
        transforms[j] = f"log({shifted})" if distance > 0 else f"-log(-({shifted}))"
        mean[:, j] /= size
        mean[0, j] += np.sign(distance) * np.log(size)
        log_sd[0, j] -= np.log(size)
    terms = ["Intercept", *covariates]
    columns = {f"mean[{term}]": row for term, row in zip(terms, mean)}
    log_sd = log_sd if log_sd[1:].any() else log_sd[:1]
    columns |= {f"log_sd[{term}]": row for term, row in zip(terms, log_sd)}
    return pd.DataFrame({"transform": transforms, **columns}, index=markers)
