"""Forward selection of markers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import special

from rocformula._core.combination.combination import CombinationOptions
from rocformula._core.combination.markers import GROSS_OUTLIER_FENCE, clip_outliers
from rocformula._core.combination.objective import Objective
from rocformula._core.design.folds import split_inner_folds
from rocformula._core.design.sample import Sample
from rocformula._core.rank_kernel.ranking import find_first_best
from rocformula._core.rank_kernel.statistics import RankStatistics
from rocformula._core.typing import Bools, Floats, Ints

MAX_AUTO_MARKERS = 30
# A correlation is halved where its square is this many times its sampling variance.
_CORRELATION_SHRINKAGE = 8.0
_VARIANCE_RIDGE = 0.05
_MIN_SHRINKAGE_FACTOR = 0.1
_MAX_STALLED_STEPS = 3
# A marker is not added if it would leave a class with fewer complete rows.
_MIN_COMPLETE_ROWS = 2
# A smaller subset is preferred if it is within this many standard errors of the best.
_STD_ERR_TOLERANCE = 0.5
_SEARCH_ANGLES = np.radians([15, -15, 35, -35, 55, -55])


class _SelectionStep(NamedTuple):
    """The added marker, a score of all markers selected so far, and the squared z of the gain."""

    marker_index: int
    coefficients: Floats
    z_squared: float


def select_markers(
    sample: Sample, is_missing: Bools, options: CombinationOptions
) -> tuple[Ints, Floats]:
    """Return the indices of standardized markers in selection order, and their shrinkage factors.

    The factors offset selection bias, which is largest for a marker that barely outperforms the
    best unselected one. Cells that are ``is_missing`` must hold their marker's median.
    """
    sample = replace(sample, values=clip_outliers(sample.values, [GROSS_OUTLIER_FENCE])[0])
    if isinstance(options.max_markers, int):
        n_selected = options.max_markers
    else:
        n_selected = _select_marker_count(sample, is_missing, options)
    steps = list(islice(_iter_selection_steps(sample, is_missing, options), n_selected + 1))
    steps = steps or [_SelectionStep(0, np.zeros(0), np.inf)]
    selected = np.array([step.marker_index for step in steps[:n_selected]])
    if len(steps) <= n_selected or options.area:
        return selected, np.ones(len(selected))
    z_squared = np.array([step.z_squared for step in steps])
    null_maximum = special.ndtri(0.5 / (sample.values.shape[1] - n_selected + 1)) ** 2
    bias = min(z_squared[-1], null_maximum)
    return selected, np.maximum(1 - bias / (z_squared[:-1] + 1e-12), _MIN_SHRINKAGE_FACTOR)


class _Candidates:
    """The markers that can still be added. ``is_observed`` is None if no value is missing."""

    def __init__(self, values: Floats, is_missing: Bools, objective: Objective) -> None:
        self.mask = np.ptp(values, axis=0) > 0
        self.is_observed = (~is_missing).astype(np.float64) if is_missing.any() else None
        self._complete_rows = np.eye(objective.n_classes)[objective.class_codes].T
        self._min_counts = np.minimum(objective.class_sizes, _MIN_COMPLETE_ROWS)[:, None]
        self._exclude_sparse_markers()

    def _exclude_sparse_markers(self) -> None:
        if self.is_observed is not None:
            self.mask &= (self._complete_rows @ self.is_observed >= self._min_counts).all(axis=0)

    def select(self, marker_index: int) -> None:
        """Remove a marker, and those that are missing in too many of its rows."""
        self.mask[marker_index] = False
        if self.is_observed is not None:
            self._complete_rows *= self.is_observed[:, marker_index]
        self._exclude_sparse_markers()


def _iter_selection_steps(
    sample: Sample, is_missing: Bools, options: CombinationOptions
) -> Iterator[_SelectionStep]:
    objective = options.build_objective(sample)
    candidates = _Candidates(sample.values, is_missing, objective)
    if options.area:
        return _iter_criterion_steps(sample.values, candidates, objective)
    return _iter_mahalanobis_steps(sample.values, candidates, objective, options.has_order_search)


def _iter_mahalanobis_steps(
    values: Floats, candidates: _Candidates, objective: Objective, is_unordered: bool
) -> Iterator[_SelectionStep]:
    """Add the marker that most increases the Mahalanobis distance along the class contrast.

    The contrast is the linear trend, or if ``is_unordered`` the one that maximizes the distance.
    Each moment uses the available values, and a marker's gain is weighted by their information.
    """
    class_codes = objective.class_codes
    n_classes = objective.n_classes
    n_markers = values.shape[1]
    effective_sizes = objective.effective_sizes
    class_proportions = effective_sizes / effective_sizes.sum()
    row_weights = objective.row_weights / objective.class_sizes[class_codes]
    class_averaging = (np.arange(n_classes)[:, None] == class_codes) * row_weights
    is_observed = candidates.is_observed
    if is_observed is None:
        observed_fractions = np.ones((n_classes, n_markers))
    else:
        observed_fractions = np.maximum(class_averaging @ is_observed, 1e-12)
        values = values * is_observed
    class_means = class_averaging @ values / observed_fractions
    row_weights = row_weights * class_proportions[class_codes]
    residuals = (values - class_means[class_codes]) * np.sqrt(row_weights)[:, None]
    if is_observed is not None:
        residuals *= is_observed
    within_variances = np.vecdot(residuals.T, residuals.T) / (
        class_proportions @ observed_fractions
    )
    within_stds = np.sqrt(within_variances + 1e-12)
    residuals /= within_stds

    contrasts = np.eye(n_classes) - class_proportions
    if is_unordered:
        contrasts *= np.sqrt(class_proportions)[:, None]
    else:
        contrasts = (class_proportions * (contrasts @ np.arange(n_classes)))[None]
    contrasts /= np.linalg.norm(contrasts / np.sqrt(effective_sizes), 2)
    effects = contrasts @ class_means / within_stds
    class_variances = (contrasts**2).sum(axis=0) / effective_sizes
    information = class_variances.sum() / (class_variances @ (1 / observed_fractions))

    is_candidate = candidates.mask
    selected = []
    # The selected markers' rows of a Cholesky factor of the within-class correlations.
    cholesky_rows = np.empty((0, n_markers))
    conditional_variances = np.ones(n_markers)
    whitened_effects = np.empty((0, len(effects)))
    distance = 0.0
    while is_candidate.any():
        pivots = np.sqrt(conditional_variances + _VARIANCE_RIDGE)
        new_effects = (effects / pivots).T
        distances, axes = np.linalg.eigh(
            whitened_effects.T @ whitened_effects + new_effects[:, None] * new_effects[:, :, None]
        )
        gains = (distances[:, -1] - distance) * information
        best = find_first_best(np.where(is_candidate, distance + gains, -1), 1e-9)
        selected.append(best)
        candidates.select(best)

        correlations, overlap = _correlate_markers(residuals, best, is_observed, row_weights)
        squares = correlations**2
        penalty = (
            _CORRELATION_SHRINKAGE * (row_weights @ row_weights) * (1 - squares) ** 2 / overlap
        )
        correlations *= squares / (squares + penalty)
        row = (correlations - cholesky_rows[:, best] @ cholesky_rows) / pivots[best]
        conditional_stds = np.sqrt(conditional_variances)
        row = row.clip(-conditional_stds, conditional_stds) * is_candidate
        row[best] = pivots[best]
        cholesky_rows = np.vstack([cholesky_rows, row])
        whitened_effects = np.vstack([whitened_effects, new_effects[best]])
        effects = effects - np.outer(new_effects[best], row)
        conditional_variances = np.maximum(conditional_variances - row**2, 0)

        direction = whitened_effects @ axes[best, :, -1]  # for a linear trend, the axis is [1]
        coefficients = np.zeros(n_markers)
        coefficients[selected] = (
            np.linalg.solve(cholesky_rows[:, selected], direction) / within_stds[selected]
        )
        yield _SelectionStep(best, coefficients, gains[best])
        distance = distances[best, -1]


def _correlate_markers(
    residuals: Floats, marker_index: int, is_observed: Floats | None, row_weights: Floats
) -> tuple[Floats, Floats | float]:
    """Return one marker's correlation with each, and the proportion of rows that have both."""
    marker = residuals[:, marker_index]
    if is_observed is None:
        return marker @ residuals, 1.0
    has_marker = is_observed[:, marker_index]
    variance_products = (marker**2 @ is_observed) * (has_marker @ residuals**2)
    overlap = (row_weights * has_marker) @ is_observed
    return marker @ residuals / np.sqrt(variance_products + 1e-24), np.maximum(overlap, 1e-12)


def _iter_criterion_steps(
    values: Floats, candidates: _Candidates, objective: Objective
) -> Iterator[_SelectionStep]:
    """Add the marker that most increases the criterion, at the best of a few angles."""
    is_candidate = candidates.mask
    coefficients = np.zeros(values.shape[1])
    while is_candidate.any():
        scores = values @ coefficients
        score_std = scores.std() + 1e-12
        angles = _SEARCH_ANGLES if coefficients.any() else _SEARCH_ANGLES[:2]
        directions = np.column_stack([np.cos(angles) / score_std, np.sin(angles)])
        criteria = [
            objective.evaluate_coefficients(directions, np.array([scores, marker]), 1e-9)
            for marker in values.T[is_candidate]
        ]
        candidate_index, angle_index = divmod(find_first_best(np.ravel(criteria)), len(angles))
        best = int(np.flatnonzero(is_candidate)[candidate_index])
        candidates.select(best)
        coefficients = coefficients * directions[angle_index, 0]
        coefficients[best] = directions[angle_index, 1]
        yield _SelectionStep(best, coefficients, np.inf)


def _select_marker_count(sample: Sample, is_missing: Bools, options: CombinationOptions) -> int:
    """Return the smallest count within `_STD_ERR_TOLERANCE` of the best in cross-validation."""
    splits = split_inner_folds(sample)
    train_rows = [split.get_train_rows(len(sample)) for split in splits]
    train_samples = [sample.subset(rows) for rows in train_rows]
    test_sample = sample.subset(np.concatenate([split.test_rows for split in splits]))
    objective = options.build_objective(test_sample)
    paths = (
        _iter_selection_steps(train_sample, is_missing[rows], options)
        for train_sample, rows in zip(train_samples, train_rows)
    )
    contributions: list[Floats] = []
    for steps in islice(zip(*paths), MAX_AUTO_MARKERS):
        scores, class_ranks = [], []
        for step, train_sample, split in zip(steps, train_samples, splits):
            train_scores = train_sample.values @ step.coefficients
            means = train_sample.compute_class_means(train_scores)
            ranks = means.argsort().argsort() if options.has_order_search else np.arange(len(means))
            test_scores = sample.values[split.test_rows] @ step.coefficients - means.mean()
            scores.append(test_scores / (train_scores.std() + 1e-12))
            class_ranks.append(ranks[sample.class_codes[split.test_rows]])
        contributions.append(
            _compute_row_contributions(
                np.concatenate(scores), np.concatenate(class_ranks), test_sample, objective
            )
        )
        best = find_first_best(np.sum(contributions, axis=1), 1e-9)
        if len(contributions) - 1 - best >= _MAX_STALLED_STEPS:
            break
    if not contributions:
        return 1
    n_repeats = len(test_sample) / len(sample)
    losses = contributions[best] - np.array(contributions)
    std_errs = losses.std(axis=1) * np.sqrt(n_repeats * len(test_sample))
    return 1 + int(np.argmax(losses.sum(axis=1) <= _STD_ERR_TOLERANCE * std_errs + 1e-9))


def _compute_row_contributions(
    scores: Floats, class_ranks: Ints, test_sample: Sample, objective: Objective
) -> Floats:
    """Return each row's term in the partial area, or else in corr(scores, class_ranks)."""
    n_rows = len(test_sample)
    if objective.area:
        statistics = RankStatistics(replace(test_sample, values=scores[:, None]), objective.ties)
        area, influence = objective.area.linearize(statistics)
        return area / n_rows + np.hstack([influence.by_class[k][0] for k in range(2)])
    weights = objective.row_weights / n_rows
    x, y = (values - weights @ values for values in (scores, class_ranks))
    x, y = (values / np.sqrt(weights @ values**2 + 1e-24) for values in (x, y))
    correlation = weights @ (x * y)
    return correlation / n_rows + weights * (x * y - correlation * (x**2 + y**2) / 2)
