"""A combination of markers that are measured against a reference class."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from rocformula._core.combination.combination import Combination, CombinationOptions
from rocformula._core.design.bootstrap import DEFAULT_SEED
from rocformula._core.design.outcome import Outcome
from rocformula._core.design.sample import Sample, take_rows
from rocformula._core.design.units import number_units
from rocformula._core.models.adjusted_scores import AdjustedScores
from rocformula._core.models.adjustment import Adjustment
from rocformula._core.preprocessing import winsorize_outliers
from rocformula._core.typing import Floats, Ints

# Each round refits twice, with the slopes moved either way by this much of their sampling error.
_N_ROUNDS, _STEP = 2, 0.5
_TIE_BREAKING_SLOPE = 1e-3
_MIN_REFERENCE_ROWS = 20


def fit_adjusted(
    sample: Sample,
    options: CombinationOptions,
    fit: Callable[[Sample, CombinationOptions], Combination],
) -> Combination:
    """Combine the z-scores, and subtract what their weights have learned of the covariates.

    The error in a marker's slopes leaves a trend in its z-score. Where the classes differ in age,
    a fit would accumulate those trends, and so gain from age after all.
    """
    rows = sample.class_indices[options.reference or 0]
    reference = sample.values[rows], sample.exog[rows], take_rows(sample.weights, rows)
    adjustment = Adjustment.fit_continuous(*reference)
    z = adjustment.apply(sample.values, sample.exog)
    options = replace(options, reference=None)
    combination = fit(replace(sample, values=z), options)

    size = None if combination.selected is None else len(combination.selected)
    options = replace(options, has_order_search=False, max_markers=size)
    ordered = sample.renumber_classes(combination.order)
    winsorized, trends = winsorize_outliers(z), np.zeros(len(sample))
    for signs in _draw_signs(sample, rows, z[rows]):
        perturbed = adjustment.perturb_location(*reference, _STEP * signs)
        shift = perturbed.apply(sample.values, sample.exog) - z
        for shifted in winsorized + shift, winsorized - shift:
            refit = fit(replace(ordered, values=shifted), options)
            changes = refit.compute_features(shifted) - refit.compute_features(winsorized)
            trends += np.nan_to_num(changes) @ refit.weights
    offset = np.linalg.lstsq(adjustment.build_design(sample.exog), trends, rcond=1e-8)[0]
    offset /= 2 * _N_ROUNDS * _STEP**2
    return replace(combination, adjustment=adjustment, covariate_offset=offset)


def _draw_signs(sample: Sample, rows: Ints, z: Floats) -> Floats:
    """Return a sign for each of these rows in each round, drawn by its unit's content."""
    content = np.nansum(np.abs(z), axis=1).round(6)[:, None]
    units = number_units(replace(sample.subset(rows), values=content, outcome=Outcome(0 * rows, 1)))
    bits = np.random.PCG64(DEFAULT_SEED).random_raw((_N_ROUNDS, units.max() + 1))
    return np.where(bits >> 63, 1.0, -1.0)[:, units]


def compute_evaluation_scores(
    combination: Combination, reference: int | None, training: Sample, sample: Sample
) -> Floats:
    """Return the scores of ``sample`` by which accuracy is measured.

    The covariates alone would rank subjects who have equal markers. Where those are many, each is
    instead spread over its range of ranks among the ``reference`` subjects: those of
    ``sample``, or if they are too few, of ``training``.
    """
    scores = combination.compute_scores(sample.values, sample.exog)
    if reference is None or combination.adjustment is None:
        return scores
    # The weights have learned the error in the training rows' slopes, so new rows are preferred.
    if len(sample.class_indices[reference]) >= _MIN_REFERENCE_ROWS:
        training = sample
    rows = training.class_indices[reference]
    rows = rows[combination.find_scorable_rows(training.values[rows])]
    if not (len(rows) and len(sample)):
        return scores
    exog_mean = combination.adjustment.exog_mean

    def score_markers(values: Floats) -> Floats:
        return combination.compute_scores(values, np.tile(exog_mean, (len(values), 1)))[:, None]

    values, exog = training.values[rows], training.exog[rows]
    adjustment = Adjustment.fit(score_markers(values), exog, take_rows(training.weights, rows))
    if not adjustment.is_tied.any():
        return scores
    unadjusted = replace(sample, values=score_markers(sample.values))
    z = AdjustedScores(unadjusted, reference, adjustment).sample.marker
    # With the reference subjects' quantiles, a cut-off keeps its specificity.
    reference_scores = combination.compute_scores(values, exog)
    quantiles = np.quantile(reference_scores, special.ndtr(z))
    return quantiles + _TIE_BREAKING_SLOPE * reference_scores.std() * z
