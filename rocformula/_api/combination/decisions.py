"""The validation of a combination's probabilities, and its cut-offs' intervals and gray zones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from numbers import Integral, Real

import numpy as np
import pandas as pd

from rocformula._api.combination.fit import CombinationFit
from rocformula._api.combination.splits import FoldOptions
from rocformula._api.predictions.fit import PredictionFit, PredictionOptions, compute_expected_class
from rocformula._api.predictions.results import PredictionResults
from rocformula._api.scores.fit import ScoreFit, ScoreOptions
from rocformula._core.combination.cutoffs import bootstrap_cutoffs, find_gray_zone
from rocformula._core.combination.risk_model import (
    predict_held_out_probabilities,
)
from rocformula._core.design.bootstrap import BootstrapOptions
from rocformula._core.design.folds import INNER_FOLDS
from rocformula._core.inference.intervals import (
    Estimate,
    compute_critical_value,
    compute_percentile_interval,
)
from rocformula._core.typing import Floats
from rocformula._data.dataset import Dataset
from rocformula._data.formula.design import DesignSpec


def validate_probabilities(
    fit: CombinationFit,
    cohort: ScoreFit | None,
    prior: Floats | None,
    folds: FoldOptions,
    n_jobs: int | None,
) -> PredictionResults:
    """Validate the class probabilities on a scored ``cohort``, or by nested cross-validation."""
    labels = fit.apparent.data.labels
    if cohort is None:
        data, probabilities = _predict_out_of_fold(fit, prior, folds, n_jobs)
    else:
        data = cohort.data
        probabilities = fit.get_risk_model().compute_probabilities(data.sample.marker, prior)
    score_name = "expected category" if labels.is_multiclass else "risk"
    data = data.with_score(compute_expected_class(probabilities), score_name)
    options = ScoreOptions(
        fit.options.ties, n_training_rows=cohort.options.n_training_rows if cohort else 0
    )
    prediction_options = PredictionOptions(
        prior, origin="external" if cohort else "cross-validated"
    )
    return PredictionResults(PredictionFit(data, options, probabilities, prediction_options))


def _predict_out_of_fold(
    fit: CombinationFit, prior: Floats | None, folds: FoldOptions, n_jobs: int | None
) -> tuple[Dataset[DesignSpec], Floats]:
    """Return the rows that some split holds out, and their probabilities in the fit's order."""
    refitter = fit.get_refitter("Validating the probabilities")
    if folds.cv is None or isinstance(folds.cv, Integral):
        # A mean over repeats would be an ensemble, which is more accurate than the panel.
        folds = replace(folds, n_repeats=1)
    order = fit.combination.order
    probabilities = predict_held_out_probabilities(
        refitter,
        fit.read_splits(folds).splits,
        n_jobs,
        None if prior is None else prior[order.argsort()],
    )
    rows = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    data = fit.get_refit_data().with_score(probabilities[:, 0]).renumber_classes(order)
    return data.filter_rows(rows), probabilities[rows][:, order]


def tabulate_percentiles(
    estimates: pd.Series, replicates: Sequence[Floats], alpha: float
) -> pd.DataFrame:
    """Return the largest standard error and the widest percentile limits of the ``replicates``."""
    z = compute_critical_value(alpha)
    intervals = (
        compute_percentile_interval(estimates.to_numpy(), values, z) for values in replicates
    )
    return pd.DataFrame(vars(reduce(Estimate.span_intervals, intervals)), index=estimates.index)


def bootstrap_all_cutoffs(fit: CombinationFit, options: BootstrapOptions) -> list[Floats]:
    """Return the resampled cut-offs of the apparent scores, and those of out-of-fold ones."""
    fit.data.check_two_per_class("An interval for a cut-off")
    fit.data.check_has_rows("An interval for a cut-off")
    inner_folds = fit.inner_folds
    samples = fit.apparent.source, inner_folds.refitter.pool_folds(inner_folds.folds[:INNER_FOLDS])
    return [bootstrap_cutoffs(sample, fit.options.ties, options) for sample in samples]


def tabulate_gray_zones(
    fit: CombinationFit, boundaries: pd.Index, sensitivity: float, specificity: float
) -> pd.DataFrame:
    """Return the rule-out and rule-in cut-offs at each boundary between classes."""
    for name, target in ("sensitivity", sensitivity), ("specificity", specificity):
        if not isinstance(target, Real) or not 0 < target <= 1:
            raise ValueError(
                f"{name}= must be above 0 and at most 1 (0.9 for 90%), not {target!r}."
            )
    fit.data.check_has_rows("A gray zone")
    held_out = fit.inner_folds.refitter.pool_folds(fit.inner_folds.folds)
    sizes = fit.apparent.source.unit_weights.sizes
    zones = [
        find_gray_zone(held_out, sizes, boundary, sensitivity, specificity)
        for boundary in range(len(boundaries))
    ]
    return pd.DataFrame(zones, index=boundaries)
