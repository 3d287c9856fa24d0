"""Calibration of a score to class probabilities, fitted to out-of-fold scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special
lazy from scipy import optimize

from rocformula._core.batches import run_tasks
from rocformula._core.combination.markers import GROSS_OUTLIER_FENCE, clip_outliers
from rocformula._core.combination.refitter import FoldPredictions, Refitter
from rocformula._core.design.folds import Split, split_inner_folds
from rocformula._core.typing import Floats

_KNOT_LEVELS = 0.2, 0.4, 0.6, 0.8
# Prior precisions of a slope, and of its change at a knot. The unit of the score is half the
# distance between the outer knots.
_SLOPE_PRECISION = 0.01
_SLOPE_CHANGE_PRECISION = 2.0


@dataclass(frozen=True)
class RiskModel:
    """The log likelihood ratio of each class to the one below, as a nondecreasing linear spline.

    Attributes
    ----------
    knots : ndarray, shape (K,)
    intercepts : ndarray, shape (M - 1,)
        The ratios at the first knot.
    slopes : ndarray, shape (K + 1, M - 1)
        Their slopes before, between and after the knots.
    prevalence : ndarray, shape (M,)
        Each class's proportion of the sample.
    """

    knots: Floats
    intercepts: Floats
    slopes: Floats
    prevalence: Floats

    def compute_probabilities(self, scores: Floats, prevalence: Floats | None = None) -> Floats:
        """Return the probability of each class, shape (n, M)."""
        log_prior = np.log(self.prevalence if prevalence is None else prevalence)
        log_ratios = self.intercepts + _build_spline_basis(scores, self.knots) @ self.slopes
        logits = np.cumulative_sum(log_ratios, axis=1, include_initial=True) + log_prior
        return special.softmax(logits, axis=1)


def _build_spline_basis(scores: Floats, knots: Floats) -> Floats:
    """Return the signed length of each segment that lies between the first knot and each score."""
    starts = np.r_[knots[0], knots]
    return scores[:, None].clip(np.r_[-np.inf, knots], np.r_[knots, np.inf]) - starts


def fit_risk_model(refitter: Refitter, folds: Sequence[FoldPredictions]) -> RiskModel:
    """Fit the model to held-out scores, which separate the classes as new subjects' would."""
    sample = refitter.sample
    held_out = refitter.pool_folds(folds)
    objective = refitter.options.build_objective(sample)
    row_weights = objective.likelihood_weights
    if row_weights is None:
        row_weights = objective.row_weights
    weights = np.concatenate([row_weights[fold.rows] for fold in folds])
    weights = weights * len(sample) / sum(len(fold.split_rows) for fold in folds)
    class_codes = np.concatenate([sample.class_codes[fold.rows] for fold in folds])
    log_sizes = np.log(np.maximum(np.bincount(class_codes, weights, sample.n_classes), 1e-3))
    offsets = np.vstack(
        [np.tile(log_sizes[fold.refit.combination.order], (len(fold.rows), 1)) for fold in folds]
    )
    scores = clip_outliers(held_out.values, [GROSS_OUTLIER_FENCE])[0][:, 0]
    knots = np.quantile(scores, _KNOT_LEVELS)
    scale = (knots[-1] - knots[0]) / 2
    scale = scale if scale > refitter.combination.noise else scores.std() or 1.0
    design = np.column_stack([np.ones(len(held_out)), _build_spline_basis(scores, knots) / scale])
    n_columns = design.shape[1]
    n_ratios = sample.n_classes - 1
    observed_cells = np.arange(len(held_out)), held_out.class_codes
    slope_changes = np.diff(np.eye(n_columns)[1:], axis=0)
    penalty = _SLOPE_CHANGE_PRECISION * slope_changes.T @ slope_changes
    penalty += _SLOPE_PRECISION * np.diag(np.arange(n_columns) > 0)

    def compute_loss(flat_params: Floats) -> tuple[float, Floats]:
        params = flat_params.reshape(n_columns, n_ratios)
        logits = design @ np.cumulative_sum(params, axis=1, include_initial=True) + offsets
        log_probabilities = special.log_softmax(logits, axis=1)
        errors = np.exp(log_probabilities)
        errors[observed_cells] -= 1
        gradient = ((design.T * weights) @ errors)[:, :0:-1].cumsum(axis=1)[:, ::-1]
        loss = np.vdot(params, penalty @ params) / 2 - weights @ log_probabilities[observed_cells]
        return loss / len(sample), (gradient + penalty @ params).ravel() / len(sample)

    bounds = [(None, None)] * n_ratios + [(0, None)] * (n_ratios * (n_columns - 1))
    options: Any = {"ftol": 1e-14, "gtol": 1e-8, "maxcor": 30}
    start = np.zeros(len(bounds))
    params = optimize.minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    ).x.reshape(n_columns, n_ratios)
    is_scorable = refitter.combination.find_scorable_rows(sample.values)
    scorable_weights = is_scorable if sample.weights is None else is_scorable * sample.weights
    totals = np.maximum(np.bincount(sample.class_codes, scorable_weights), 1e-300)
    totals = totals[refitter.combination.order]
    return RiskModel(knots, params[0], params[1:] / scale, totals / totals.sum())


def predict_held_out_probabilities(
    refitter: Refitter,
    splits: Sequence[Split],
    n_jobs: int | None,
    prevalence: Floats | None = None,
) -> Floats:
    """Return each row's class probabilities, shape (n, M), by nested cross-validation.

    Repeats are averaged, and a row that no split scores gets NaN. Like the columns, any
    ``prevalence`` is ordered by class code.
    """
    totals = np.zeros((len(refitter.sample), refitter.sample.n_classes))
    predict_split = partial(_predict_split_probabilities, refitter, prevalence)
    predictions = run_tasks(predict_split, splits, n_jobs=n_jobs, label="Calibrating")
    for split, probabilities in zip(splits, predictions):
        totals[split.test_rows] += np.nan_to_num(probabilities)
    test_counts = totals.sum(axis=1, keepdims=True)
    return totals / np.where(test_counts > 0, test_counts, np.nan)


def _predict_split_probabilities(
    refitter: Refitter, prevalence: Floats | None, split: Split
) -> Floats:
    sample = refitter.sample
    training = sample.subset(split.get_train_rows(len(sample)))
    inner = Refitter.fit(training, refitter.options).observed
    inner_folds = inner.predict_folds(split_inner_folds(inner.sample), n_jobs=1)
    risk_model = fit_risk_model(inner, inner_folds)
    scores = inner.combination.compute_scores(
        sample.values[split.test_rows], sample.exog[split.test_rows]
    )
    order = inner.combination.order
    prior = None if prevalence is None else prevalence[order]
    return risk_model.compute_probabilities(scores, prior)[:, np.argsort(order)]
