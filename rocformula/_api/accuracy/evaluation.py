"""The accuracy that given cut-offs achieve."""

from typing import Any

import numpy as np
import pandas as pd

from rocformula._api.accuracy.curve_types import DIRECT
from rocformula._api.accuracy.fit import MarkerFit
from rocformula._api.accuracy.prevalence import compute_prior_correlations, read_prior_odds
from rocformula._api.accuracy.thresholds import describe_cutoffs, get_inequality
from rocformula._core.design.sample import DesignRows
from rocformula._core.inference.model import MarkerModel, get_conditionals
from rocformula._core.measures.rates import PositiveRates
from rocformula._core.measures.ratios import compute_cutoff_measures
from rocformula._core.ranks import compute_rounding_noise, find_tie_starts
from rocformula._core.typing import Floats
from rocformula._data.formula.response import Response
from rocformula._data.labels import code_labels
from rocformula._data.validation import validate_flag, validate_numbers
from rocformula._output.notes import NO_VARIATION, Note, Notes
from rocformula._output.tables import build_result_frame, check_result_size, concat_result_frames

_BEYOND_CONTROLS = Note(
    "beyond every control, where a direct model of the curve gives no sensitivity",
    voids_errors=True,
)


def evaluate_cutoffs(
    fit: MarkerFit, cutoff: Any, at: Any, prevalence: Any, inclusive: bool, alpha: float
) -> pd.DataFrame:
    """Tabulate the accuracy of fixed cut-offs."""
    fit.check_binary()
    fit.data.check_two_per_class("A standard error")
    inference = fit.cutoff_inference
    frame, rows = fit.read_grid(at)
    labels: np.ndarray = _read_cutoffs(cutoff, fit.response)
    if fit.response.levels and not np.issubdtype(np.asarray(cutoff).dtype, np.number):
        labels = np.atleast_1d(np.asarray(cutoff, dtype=object))
    odds = prevalence_note = None
    if prevalence is not None:
        odds, prevalence_note = read_prior_odds(fit, frame, prevalence, alpha)
    check_result_size(len(frame), 6 * len(labels))
    cutoffs = orient_cutoffs(fit, cutoff)
    inclusive = validate_flag(inclusive, "inclusive")
    rates = PositiveRates(rows, np.tile(cutoffs, (len(frame), 1)), inclusive)
    correlation = rates.compute_correlation(inference.model)
    measures = compute_cutoff_measures(
        rates.estimate(inference, alpha),
        correlation,
        odds,
        compute_prior_correlations(fit, rates, odds),
    )

    names = np.tile(np.array(list(measures), dtype=object), len(cutoffs))
    columns: dict[str, Any] = {
        "cutoff": np.repeat(labels, len(measures)),
        "inequality": get_inequality(fit, inclusive),
        "measure": names,
    }
    for name in vars(measures["sensitivity"]):
        stacked = np.stack([getattr(measure, name) for measure in measures.values()], axis=-1)
        columns[name] = stacked.reshape(len(frame), -1)
    if odds is not None and (isinstance(prevalence, str) or np.size(prevalence) > 1):
        columns["prevalence"] = odds.estimate / (1 + odds.estimate)
    if not fit.has_covariates and fit.sample.weights is None:
        cells = count_cells(fit, cutoffs, inclusive)
        columns |= {name: counts.repeat(len(measures)) for name, counts in cells.items()}
    notes = fit.collect_notes(frame, for_cutoffs=True)
    notes = notes.add(prevalence_note, np.isin(names, ("ppv", "npv")))
    notes = notes.add("undefined: no subject has this result", np.isnan(columns["estimate"]))
    if fit.curve_type is DIRECT:
        is_beyond = (measures["specificity"].estimate == 1).repeat(len(measures), axis=1)
        is_beyond &= names != "specificity"
        columns["estimate"] = np.where(is_beyond, np.nan, columns["estimate"])
        notes = Notes().add(_BEYOND_CONTROLS, is_beyond) | notes
    notes = notes.add(NO_VARIATION, columns["ci_upper"] < columns["ci_lower"] + 1e-12)
    return build_result_frame(frame, len(names), columns, notes)


def orient_cutoffs(fit: MarkerFit, cutoff: Any) -> Floats:
    """Return a user's cut-offs on the modeled scale, oriented so that cases lie above."""
    return fit.sign * fit.response.from_reported_units(_read_cutoffs(cutoff, fit.response))


def count_cells(fit: MarkerFit, cutoffs: Floats, inclusive: bool) -> dict[str, np.ndarray]:
    """Return the 2 x 2 table at oriented cut-offs: counts, or totals of the weights.

    Under repeated cross-validation they are means over the repeats.
    """
    sample = fit.sample
    tolerance = compute_rounding_noise(np.abs(cutoffs))
    points = cutoffs - tolerance if inclusive else cutoffs + tolerance
    positives = []
    negatives = []
    for code in fit.classes:
        rows = sample.class_indices[code]
        order = (marker := fit.sign * sample.marker[rows]).argsort()
        weights = np.ones(len(rows), int) if sample.weights is None else sample.weights[rows][order]
        totals = np.cumulative_sum(weights, include_initial=True)
        totals = totals / sample.design.n_repeats if sample.design.n_repeats > 1 else totals
        negatives.append(
            totals[marker[order].searchsorted(points, "left" if inclusive else "right")]
        )
        positives.append(totals[-1] - negatives[-1])
    return {"tp": positives[1], "fp": positives[0], "fn": negatives[1], "tn": negatives[0]}


def _read_cutoffs(cutoff: Any, response: Response) -> Floats:
    """Return numbers, which for an ordered Categorical may be given by its levels."""
    if response.levels is None or np.issubdtype(np.asarray(cutoff).dtype, np.number):
        return validate_numbers(cutoff, "cutoff")
    labels = pd.Series(np.atleast_1d(cutoff))
    return code_labels(labels, response.name, response.levels, "the marker").codes.astype(float)


def list_atoms(model: MarkerModel, at: DesignRows) -> Floats:
    """Return the marker's distinct oriented values at one row of covariates, descending."""
    markers = get_conditionals(model, at)
    atoms = np.sort(np.hstack([marker.get_atoms() for marker in markers])[0])
    tolerance = float(sum(marker.compute_tolerance(np.zeros(1)).max() for marker in markers))
    return atoms[find_tie_starts(atoms, tolerance)][::-1]


def _compute_midpoints(atoms: Floats) -> Floats:
    return (atoms[:-1] / 2 + atoms[1:] / 2)[None]


def describe_midpoints(fit: MarkerFit, atoms: Floats, columns: slice) -> dict[str, Any]:
    """Return table columns for some of the cut-offs above, between and below the ``atoms``."""
    cutoffs = fit.sign * np.c_[np.inf, _compute_midpoints(atoms), -np.inf][:, columns]
    return {"cutoff": fit.response.to_reported_units(cutoffs), **describe_cutoffs(fit, cutoffs)}


def tabulate_coordinates(fit: MarkerFit, at: Any) -> pd.DataFrame:
    """Tabulate every cut-off that classifies differently, with its sensitivity and specificity."""
    fit.check_binary()
    model = fit.cutoff_inference.model
    frame, rows = fit.read_grid(at)
    tables = []
    for row in range(len(frame)):
        atoms = list_atoms(model, rows[row : row + 1])
        check_result_size(len(frame), len(atoms))
        markers = get_conditionals(model, rows[row : row + 1])
        fpr, tpr = (np.c_[0, marker.sf(_compute_midpoints(atoms))[1], 1] for marker in markers)
        columns = {
            **describe_midpoints(fit, atoms, slice(None)),
            "sensitivity": tpr,
            "specificity": 1 - fpr,
        }
        values = frame[row : row + 1]
        notes = fit.flag_extrapolation(values)
        tables.append(build_result_frame(values, len(atoms) + 1, columns, notes))
    return concat_result_frames(tables)
