"""Choosing cut-offs, and showing them in the marker's units."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocformula._api.accuracy.fit import MarkerFit
from rocformula._api.accuracy.prevalence import read_prior_odds
from rocformula._core.design.sample import NO_LIMITS
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.intervals import Estimate
from rocformula._core.measures.optimal_cutoffs import (
    OptimalCutoff,
    OrderedCutoffs,
    compute_correct_rates,
)
from rocformula._core.measures.rates import Cutoff, PositiveRates
from rocformula._core.measures.ratios import compute_youden_index
from rocformula._core.typing import Floats
from rocformula._data.validation import check_unused, validate_choice, validate_rates
from rocformula._output.notes import NO_VARIATION, Notes
from rocformula._output.tables import build_result_frame, check_result_size


class CutoffRule(NamedTuple):
    """The keywords that choose a cut-off."""

    specificity: ArrayLike | None = None
    sensitivity: ArrayLike | None = None
    criterion: str | None = None
    cost_ratio: float | None = None
    prevalence: Any = None


def tabulate_thresholds(fit: MarkerFit, at: Any, rule: CutoffRule, alpha: float) -> pd.DataFrame:
    """Tabulate the cut-offs that follow a rule."""
    if sum(option is not None for option in rule[:3]) != 1:
        raise ValueError("Give exactly one of specificity=, sensitivity= and criterion=.")
    if rule.criterion != "cost":
        check_unused(
            'without criterion="cost"', cost_ratio=rule.cost_ratio, prevalence=rule.prevalence
        )
    fit.data.check_two_per_class("A standard error")
    if fit.is_multiclass and rule.criterion == "youden":
        return _tabulate_ordered_cutoffs(fit, at, alpha)
    fit.check_binary()
    inference = fit.cutoff_inference
    if rule.specificity is None:
        grid = fit.read_grid(at)
        search_rows = grid.at
        grid_notes = Notes()
    else:
        grid, search_rows, grid_notes = fit.read_control_grid(at)
    is_mirrored = rule.sensitivity is not None
    oriented = inference.mirror if is_mirrored else inference
    requested: dict[str, Any] = {}
    if rule.criterion is None:
        name = "sensitivity" if is_mirrored else "specificity"
        rates = requested["target"] = validate_rates(getattr(rule, name), name)
        if not rates.all():
            raise ValueError(f"{name}= must be above 0.")
        check_result_size(len(grid.frame), len(rates))
        estimate = Cutoff(search_rows, 1 - rates).estimate(oriented, alpha)
        tail = np.maximum(1 - rates, 1e-12)
        notes = fit.collect_notes(grid.frame, tail, int(is_mirrored), for_cutoffs=True)
    else:
        penalty: Floats | float = 1.0
        if validate_choice(rule.criterion, "criterion", ("youden", "cost")) == "cost":
            odds, note = read_prior_odds(fit, grid.frame, rule.prevalence, alpha)
            penalty = 1 / (odds.estimate * _validate_cost_ratio(rule.cost_ratio))
            grid_notes = grid_notes.add(note)
        optimum = OptimalCutoff(search_rows, penalty, fit.smooths_cutoffs)
        estimate = optimum.estimate(inference, alpha)
        batches = map(optimum.select_rows, inference.split_rows(optimum, is_dense=True))
        notes = fit.collect_notes(grid.frame, for_cutoffs=True).add(
            "other cut-offs tie with this one, which is the most specific",
            np.vstack([batch.has_ties(inference.model) for batch in batches]),
        )

    cutoffs, columns, cutoff_notes = _convert_cutoffs(fit, estimate, oriented.model.sign)
    achieved = PositiveRates(grid.at, inference.model.sign * cutoffs)
    fpr, tpr = np.hsplit(achieved.compute_value(inference.model), 2)
    columns |= {"sensitivity": tpr, "specificity": 1 - fpr}
    if rule.criterion == "youden":
        columns |= _estimate_youden_columns(inference, achieved, alpha)
    notes = notes | cutoff_notes | grid_notes
    return build_result_frame(grid.frame, cutoffs.shape[1], requested | columns, notes)


def _tabulate_ordered_cutoffs(fit: MarkerFit, at: Any, alpha: float) -> pd.DataFrame:
    inference = fit.cutoff_inference
    frame, rows = fit.read_grid(at)
    labels = pd.Index(fit.data.labels.levels).to_numpy()
    sign = inference.model.sign
    check_result_size(len(frame), count := len(labels) - 1)
    estimate = OrderedCutoffs(rows, count, fit.smooths_cutoffs).estimate(inference, alpha)
    cutoffs, cutoff_columns, cutoff_notes = _convert_cutoffs(fit, estimate, sign)
    correct = compute_correct_rates(inference.model, rows, sign * cutoffs)
    columns = {
        "earlier": labels[:-1],
        "later": labels[1:],
        **cutoff_columns,
        "correct_earlier": correct[:, :-1],
        "correct_later": correct[:, 1:],
        "youden": (correct.sum(axis=1, keepdims=True) - 1) / count,
    }
    notes = (fit.collect_notes(frame, for_cutoffs=True) | cutoff_notes).add(
        "one of these grades is best never predicted",
        np.minimum(correct[:, :-1], correct[:, 1:]) <= 0,
    )
    return build_result_frame(frame, count, columns, notes)


def _convert_cutoffs(
    fit: MarkerFit, oriented: Estimate, sign: int
) -> tuple[Floats, dict[str, Any], Notes]:
    """Return cut-offs on the modeled scale, their columns in the marker's units, and notes."""
    marker = fit.sample.marker
    cutoffs = sign * oriented.estimate
    is_unbounded = np.isinf(oriented.ci_lower) | np.isinf(oriented.ci_upper)
    notes = Notes().add("too few subjects to bound the cut-off on one side", is_unbounded)
    notes = notes.add(NO_VARIATION, oriented.ci_upper <= oriented.ci_lower + 1e-9 * np.ptp(marker))
    is_beyond = (cutoffs < marker.min()) | (cutoffs > marker.max())
    converted, cutoffs = _clip_to_bounds(fit, _to_marker_units(fit, oriented, sign), cutoffs)
    columns = {**vars(converted), **describe_cutoffs(fit, cutoffs)}
    return cutoffs, columns, notes.add("beyond the observed values", is_beyond)


def describe_cutoffs(fit: MarkerFit, cutoffs: Floats) -> dict[str, Any]:
    """Return the ``inequality`` of modeled cut-offs, and any first positive ``level``."""
    columns: dict[str, Any] = {"inequality": get_inequality(fit, inclusive=True)}
    if levels := fit.response.levels:
        nearest = np.ceil(cutoffs) if fit.sign > 0 else np.floor(cutoffs)
        columns["level"] = np.array([None, *levels, None])[
            nearest.clip(-1, len(levels)).astype(int) + 1
        ]
    return columns


def get_inequality(fit: MarkerFit, inclusive: bool) -> str:
    """Return how a positive marker compares with its cut-off, in the marker's units."""
    strict = ">" if fit.response.reported_sign == fit.sign else "<"
    return f"{strict}=" if inclusive else strict


def _to_marker_units(fit: MarkerFit, oriented: Estimate, sign: int) -> Estimate:
    response = fit.response
    estimate, std_err, lower, upper = vars(oriented).values()
    step = std_err / 1000
    values: Floats = sign * np.array([estimate, lower, upper, estimate - step, estimate + step])
    if response.is_transformed and response.is_invertible:
        values = response.to_marker_units(values)
        std_err = 500 * np.abs(values[4] - values[3])
    return Estimate(values[0], std_err, values[1:3].min(axis=0), values[1:3].max(axis=0))


def _clip_to_bounds(
    fit: MarkerFit, converted: Estimate, cutoffs: Floats
) -> tuple[Estimate, Floats]:
    """Clip cut-offs to `cutoff_bounds`, except one that just excludes every subject."""
    if (bounds := fit.cutoff_bounds) == NO_LIMITS:
        return converted, cutoffs
    estimate, lower, upper = (
        values.clip(*bounds)
        for values in (converted.estimate, converted.ci_lower, converted.ci_upper)
    )
    modeled = cutoffs.copy()
    if (is_clipped := estimate != converted.estimate).any():
        modeled[is_clipped] = fit.response.from_marker_units(estimate[is_clipped])
    is_unchanged = is_clipped & np.isin(modeled, fit.sample.marker)
    estimate = np.where(is_unchanged, converted.estimate, estimate)
    clipped = Estimate.from_limits(estimate, converted.std_err, lower, upper)
    return clipped, np.where(is_unchanged, cutoffs, modeled)


def _estimate_youden_columns(
    inference: Inference, achieved: PositiveRates, alpha: float
) -> dict[str, Floats]:
    model = inference.model
    sizes = np.array(list(map(model.sample.compute_effective_size, model.classes)))
    rates = achieved.estimate(inference, alpha)
    index = compute_youden_index(rates, achieved.compute_correlation(model), sizes)
    return {
        "youden": index.estimate,
        "youden_lower": index.ci_lower,
        "youden_upper": index.ci_upper,
    }


def _validate_cost_ratio(cost_ratio: Any) -> float:
    ratio = 1.0 if cost_ratio is None else cost_ratio
    if not isinstance(ratio, Real) or not 0 < float(ratio) < np.inf:
        raise ValueError(f"cost_ratio= must be a positive number, not {cost_ratio!r}.")
    return float(ratio)
