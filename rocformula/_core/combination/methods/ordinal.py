"""Ridge-penalized proportional-odds regression, averaged over its penalties."""

from functools import reduce

import numpy as np
from scipy import special
lazy from scipy.linalg import blas, cholesky, lapack

from rocformula._core.batches import split_batches, track_progress
from rocformula._core.combination.markers import MIN_AXIS_STD
from rocformula._core.linalg import compute_leading_axes, get_cache_row_count, normalize_rows
from rocformula._core.typing import Floats, Ints

# Prior variances of the linear predictor, from almost no signal to almost perfect separation.
_PRIOR_VARIANCES = 4.0 ** np.arange(-3, 4)
_WHITENED_PRIOR_VARIANCE = 32.0
_MAX_NEWTON_STEPS = 50
# The squared Newton decrement of a step of a third of a standard error; the next is negligible.
_DECREMENT_TOLERANCE = 0.1
_MIN_PROBABILITY = 1e-10
# From this width, the products that cost O(np²) use single precision. They only steer Newton's
# steps and weight the penalties; the gradient, which determines the optimum, stays in double.
_SINGLE_PRECISION_WIDTH = 128


class _RowBatch:
    """The likelihood terms of a batch of rows that fits in the CPU cache."""

    def __init__(self, design: Floats, class_codes: Ints, n_cuts: int, weights: Floats) -> None:
        self._design = np.ascontiguousarray(design)
        self._dtype = np.float32 if design.shape[1] >= _SINGLE_PRECISION_WIDTH else np.float64
        self._product_design = self._design.astype(self._dtype, copy=False)
        self._weights = weights
        self._slopes = slice(design.shape[1])
        self._cuts = slice(design.shape[1], None)
        # One-hot selectors of each row's upper cut and lower cut.
        selectors = np.eye(n_cuts + 2)[1:-1]
        self._cut_selectors = np.array([selectors[:, class_codes + 1], selectors[:, class_codes]])
        is_unbounded = [class_codes == n_cuts, class_codes == 0]
        self._infinite_offsets = np.where(is_unbounded, [[np.inf], [-np.inf]], 0)

    def _compute_logits(self, params: Floats) -> Floats:
        return params[self._cuts] @ self._cut_selectors - self._design @ params[self._slopes]

    def _compute_probabilities(self, logits: Floats) -> tuple[Floats, Floats]:
        """Return the densities at the upper and lower logits, and the probability between them."""
        cumulative = special.expit(logits + self._infinite_offsets)
        probabilities = np.maximum(cumulative[0] - cumulative[1], _MIN_PROBABILITY)
        return cumulative * (1 - cumulative), probabilities

    def _sum_log_probabilities(self, logits: Floats) -> float:
        _, probabilities = self._compute_probabilities(logits)
        return float(np.log(probabilities) @ self._weights)

    def compute_log_likelihood(self, params: Floats) -> float:
        return self._sum_log_probabilities(self._compute_logits(params))

    def compute_derivatives(self, params: Floats) -> Floats:
        """Return the gradient in row 0, and the information's lower triangle in the other rows."""
        slopes, cuts = self._slopes, self._cuts
        densities, probabilities = self._compute_probabilities(self._compute_logits(params))
        cross_terms = densities[0] * densities[1] / probabilities**2 * self._weights
        upper_density, lower_density = densities * self._weights
        upper, lower = self._cut_selectors
        upper_terms, lower_terms = upper * upper_density, lower * lower_density
        cut_contrasts = upper - lower
        derivatives = np.zeros((len(params) + 1, len(params)))
        gradient, information = derivatives[0], derivatives[1:]
        gradient[slopes] = ((lower_density - upper_density) / probabilities) @ self._design
        gradient[cuts] = (upper_terms - lower_terms) @ (1 / probabilities)
        # NumPy halves the work for the product of a matrix with its own transpose.
        # The floor avoids subnormal products, which are slow.
        roots = np.sqrt(np.maximum(upper_density + lower_density, 1e-20)).astype(self._dtype)
        weighted = self._product_design * roots[:, None]
        information[slopes, slopes] = weighted.T @ weighted
        information[cuts, slopes] = -(upper_terms + lower_terms) @ self._design
        information[cuts, cuts] = upper_terms @ upper.T + lower_terms @ lower.T
        information[cuts, cuts] += (cut_contrasts * cross_terms) @ cut_contrasts.T
        return derivatives

    def approximate_leave_one_out(self, params: Floats, inverse_factor: Floats) -> float:
        """Return the log-likelihood after removing each row's influence on its own logits.

        ``inverse_factor`` is the inverse of the penalized information's lower Cholesky factor.
        """
        slopes, cuts = self._slopes, self._cuts
        logits = self._compute_logits(params)
        densities, probabilities = self._compute_probabilities(logits)
        densities *= self._weights
        # The factor is triangular, so a row's two logits differ only in its block for the cuts.
        multiply = blas.get_blas_funcs("trmm", dtype=self._dtype)
        slope_factor = inverse_factor[slopes, slopes]
        slope_block = multiply(1.0, slope_factor, self._product_design.T, lower=True)
        cut_block = inverse_factor[cuts, slopes] @ self._design.T
        slope_leverage = np.einsum("ji,ji->i", slope_block, slope_block)
        leverage = slope_leverage + np.einsum("ji,ji->i", cut_block, cut_block)
        residual_fraction = np.maximum(1 - leverage * densities.sum(axis=0), 0.05)
        logit_gradients = inverse_factor[cuts, cuts] @ self._cut_selectors - cut_block
        cut_scores = logit_gradients[0] * densities[0] - logit_gradients[1] * densities[1]
        cut_shifts = np.einsum("sji,ji->si", logit_gradients, cut_scores)
        shifts = slope_leverage * (densities[0] - densities[1]) + cut_shifts
        return self._sum_log_probabilities(logits - shifts / (probabilities * residual_fraction))


class OrdinalLikelihood:
    """The model P(class <= k) = expit(cut_k - x'b), with the parameters (b, cuts)."""

    def __init__(self, design: Floats, class_codes: Ints, weights: Floats | None = None) -> None:
        weights = np.ones(len(class_codes)) if weights is None else weights
        n_cuts = int(class_codes.max())
        self.n_slopes = design.shape[1]
        self._batches = [
            _RowBatch(design[rows], class_codes[rows], n_cuts, weights[rows])
            for rows in split_batches(len(design), get_cache_row_count(design))
        ]
        cumulative_proportions = np.cumsum(np.bincount(class_codes, weights))[:-1] / weights.sum()
        self.start = np.r_[np.zeros(self.n_slopes), special.logit(cumulative_proportions)]

    def compute_log_likelihood(self, params: Floats) -> float:
        """Return the unpenalized log-likelihood."""
        return sum(batch.compute_log_likelihood(params) for batch in self._batches)

    def fit(self, params: Floats, ridge: Floats | float) -> tuple[Floats, float]:
        """Fit from ``params``; return the estimate and a one-step leave-one-out log-likelihood."""
        penalty = np.zeros(len(params))
        penalty[: self.n_slopes] = ridge

        def compute_objective(point: Floats) -> float:
            return self.compute_log_likelihood(point) - float(penalty @ point**2) / 2

        for _ in range(_MAX_NEWTON_STEPS):
            totals = reduce(np.add, (batch.compute_derivatives(params) for batch in self._batches))
            gradient = totals[0] - penalty * params
            information = totals[1:]
            information.flat[:: len(params) + 1] += penalty + 1e-9
            factor = cholesky(information.T, overwrite_a=True, check_finite=False)
            step = lapack.dpotrs(factor, gradient)[0]
            decrement = step @ gradient
            if decrement > 1:
                current_objective = compute_objective(params)
                while compute_objective(params + step) < current_objective:
                    step /= 2
            params = params + step
            if decrement < _DECREMENT_TOLERANCE:
                break
        inverse_factor = lapack.dtrtri(factor)[0].T
        terms = (batch.approximate_leave_one_out(params, inverse_factor) for batch in self._batches)
        return params, sum(terms)


def compute_trend_contrast(class_codes: Ints, weights: Floats | None) -> Floats:
    """Return the vector whose product with a standardized marker is corr(marker, class_codes)."""
    n_rows = len(class_codes)
    proportions = np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()
    trend = class_codes - proportions @ class_codes
    return proportions * trend / np.sqrt(proportions @ trend**2)


def fit_averaged_ridge(design: Floats, class_codes: Ints, weights: Floats | None = None) -> Floats:
    """Return slopes for centered columns, shrunk toward the columns' univariate trends.

    Half of the prior variance lies along the vector of trends, and half is isotropic.
    """
    correlations = compute_trend_contrast(class_codes, weights) @ design
    trends = normalize_rows(correlations) * np.sqrt(design.shape[1])
    augmented = np.column_stack([design, design @ trends])
    slopes = _average_over_penalties(augmented, class_codes, weights)
    return slopes[:-1] + slopes[-1] * trends


def _average_over_penalties(design: Floats, class_codes: Ints, weights: Floats | None) -> Floats:
    """Return the mean direction of ridge fits over a decreasing sequence of penalties.

    Each direction is weighted by the square root of its leave-one-out likelihood, which has less
    variance in small samples than selecting the best one.
    """
    # A ridge estimate lies in the row space, which has fewer dimensions than a wide design.
    axis_stds, axes = compute_leading_axes(design)
    in_span = axis_stds > MIN_AXIS_STD
    axes = axes[in_span]
    variances = axis_stds[in_span] ** 2
    ridges = [variances.sum() / prior_variance for prior_variance in _PRIOR_VARIANCES]
    # Even a small ridge removes a contrast of nearly equal markers, so one fit penalizes the
    # whitened coefficients instead.
    ridges.append(variances * len(variances) / _WHITENED_PRIOR_VARIANCE)
    likelihood = OrdinalLikelihood(design @ axes.T, class_codes, weights)
    params = likelihood.start
    directions, log_likelihoods = [], []
    for ridge in track_progress(ridges, "Penalties"):
        params, log_likelihood = likelihood.fit(params, ridge)
        slopes = params[: likelihood.n_slopes]
        directions.append(slopes / (np.sqrt(variances @ slopes**2) + 1e-9))
        log_likelihoods.append(log_likelihood)
    return special.softmax(np.array(log_likelihoods) / 2) @ np.array(directions) @ axes
