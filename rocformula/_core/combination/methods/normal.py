"""The combination that maximizes the criterion for multivariate normal markers."""

import numpy as np
from scipy import special
lazy from scipy import optimize

from rocformula._core.batches import split_batches
from rocformula._core.combination.markers import Markers
from rocformula._core.combination.methods.stepwise import fit_best_marker
from rocformula._core.combination.objective import Objective
from rocformula._core.combination.partial_area import PartialArea
from rocformula._core.distributions.normal import compute_normal_density
from rocformula._core.linalg import get_cache_row_count, normalize_rows
from rocformula._core.rank_kernel.normal import compute_normal_hum
from rocformula._core.typing import Floats

_HUM_NODES = np.linspace(-5, 5, 81)
_AREA_QUADRATURE = np.polynomial.legendre.leggauss(24)
# Keeps each class's covariance positive definite when there are more markers than subjects.
_COVARIANCE_RIDGE = 1e-8
_MAX_STARTS = 2


class _NormalCriterion:
    """Smooth terms whose minimum is the criterion, on a scale that does not saturate near 1."""

    def __init__(self, markers: Markers, objective: Objective) -> None:
        n_classes = objective.n_classes
        sums = np.zeros((n_classes, markers.rank))
        products = np.zeros((n_classes, markers.rank, markers.rank))
        for rows in split_batches(len(markers.values), get_cache_row_count(markers.values)):
            whitened = markers.values[rows] @ markers.whitener
            for k in range(n_classes):
                in_class = objective.class_codes[rows] == k
                values = whitened.compress(in_class, axis=0)
                weights = objective.row_weights[rows][in_class]
                weighted = values.T if objective.weights is None else values.T * weights
                sums[k] += weights @ values
                products[k] += weighted @ values
        self.means = sums / objective.class_sizes[:, None]
        products -= sums[:, :, None] * self.means[:, None]
        self.covariances = products / np.maximum(objective.class_sizes - 1, 1)[:, None, None]
        self.covariances += _COVARIANCE_RIDGE * np.eye(markers.rank)
        self._criterion = objective.criterion if n_classes > 2 else "pm"
        self._area = objective.area
        # The HUM is computed by quadrature, whose error limits the useful tolerance.
        self.tolerance = 1e-5 if self._criterion == "hum" else 1e-10
        self._cache: tuple[bytes, tuple[Floats, Floats]] | None = None

    def __call__(self, direction: Floats) -> tuple[Floats, Floats]:
        """Return the terms (K,) and their gradients (K, rank)."""
        if self._cache is None or self._cache[0] != direction.tobytes():
            self._cache = direction.tobytes(), self._compute_terms(direction)
        return self._cache[1]

    def compute_minimum(self, direction: Floats) -> float:
        """Return the smallest term."""
        return float(self(direction)[0].min())

    def _compute_terms(self, direction: Floats) -> tuple[Floats, Floats]:
        means = self.means @ direction
        score_covariances = self.covariances @ direction
        variances = score_covariances @ direction
        if self._area:
            stds = np.sqrt(variances)
            log_area, mean_gradient, std_gradient = _compute_log_area(means, stds, self._area)
            gradient = mean_gradient @ self.means + (std_gradient / stds) @ score_covariances
            return np.array([log_area]), gradient[None]
        if self._criterion == "hum":
            stds = np.sqrt(variances)
            hum, mean_gradient, std_gradient = compute_normal_hum(means, stds, _HUM_NODES)
            gradient = mean_gradient @ self.means + (std_gradient / stds) @ score_covariances
            gradient -= direction * (gradient @ direction) / (direction @ direction)
            probit = special.ndtri(np.clip([float(hum)], 1e-200, 1 - 1e-12))
            return probit, gradient[None] / compute_normal_density(probit)
        difference_stds = np.sqrt(variances[:-1] + variances[1:])
        z = np.diff(means) / difference_stds
        pair_covariances = score_covariances[:-1] + score_covariances[1:]
        gradients = np.diff(self.means, axis=0) - (z / difference_stds)[:, None] * pair_covariances
        gradients /= difference_stds[:, None]
        if self._criterion == "pm":
            return z, gradients
        log_error = np.logaddexp.reduce(special.log_ndtr(-z))
        weights = np.exp(-(z**2) / 2 - log_error) / np.sqrt(2 * np.pi)
        return np.array([-log_error]), (weights @ gradients)[None]


def _compute_log_area(
    means: Floats, stds: Floats, area: PartialArea
) -> tuple[float, Floats, Floats]:
    """Return the log of a binormal partial area, and its gradients in ``means`` and ``stds``."""
    nodes, weights = _AREA_QUADRATURE
    cutoffs = special.ndtri(area.error_rates[0] + area.width * (nodes + 1) / 2)
    bounded, other = area.bounded_class, 1 - area.bounded_class
    probits = (means[1] - means[0] + stds[bounded] * cutoffs) / stds[other]
    log_area = special.logsumexp(special.log_ndtr(probits), b=weights / 2)
    slopes = weights / 2 * np.exp(-(probits**2) / 2 - log_area) / np.sqrt(2 * np.pi) / stds[other]
    std_gradient = np.empty(2)
    std_gradient[bounded] = slopes @ cutoffs
    std_gradient[other] = -slopes @ probits
    return log_area, slopes.sum() * np.array([-1, 1]), std_gradient


def fit_normal(markers: Markers, objective: Objective) -> Floats:
    """Maximize the criterion for normal markers with a covariance matrix for each class."""
    criterion = _NormalCriterion(markers, objective)
    mean_differences = np.diff(criterion.means, axis=0)
    trend = (np.arange(objective.n_classes) - len(mean_differences) / 2) @ criterion.means
    # Fisher's discriminants for the linear trend and for each adjacent pair; 0 for equal means.
    contrasts = np.vstack([trend, mean_differences])
    discriminants = np.linalg.solve(criterion.covariances.sum(axis=0), contrasts.T).T
    directions = [normalize_rows(row) for row in discriminants if np.abs(row).max() > 1e-12]
    if not directions:
        return fit_best_marker(markers, objective)
    if markers.rank == 1:
        directions = [directions[0], -directions[0]]
    elif objective.n_classes > 2 or objective.area:
        directions = sorted(directions, key=criterion.compute_minimum, reverse=True)[:_MAX_STARTS]
        directions += [_solve_maximin(criterion, start) for start in directions]
    return markers.whitener @ max(directions, key=criterion.compute_minimum)


def _solve_maximin(criterion: _NormalCriterion, start: Floats) -> Floats:
    """Maximize t over (direction, t), subject to every term of ``criterion`` being at least t."""

    def compute_slacks(point: Floats) -> Floats:
        return criterion(point[:-1])[0] - point[-1]

    def compute_slack_jacobian(point: Floats) -> Floats:
        gradients = criterion(point[:-1])[1]
        return np.column_stack([gradients, np.full(len(gradients), -1.0)])

    loss_gradient = np.r_[np.zeros(len(start)), -1.0]

    def compute_loss(point: Floats) -> float:
        return -point[-1]

    def get_loss_gradient(point: Floats) -> Floats:
        return loss_gradient

    direction = optimize.minimize(
        compute_loss,
        np.r_[start, criterion.compute_minimum(start)],
        jac=get_loss_gradient,
        method="SLSQP",
        constraints={"type": "ineq", "fun": compute_slacks, "jac": compute_slack_jacobian},
        options={"ftol": criterion.tolerance, "maxiter": 100},
    ).x[:-1]
    return normalize_rows(direction) if np.isfinite(direction).all() and direction.any() else start
