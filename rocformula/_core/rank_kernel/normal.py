"""HUM, P_A, P_M and AUCs of normally distributed scores."""

import numpy as np
from scipy import special

from rocformula._core.distributions.normal import compute_normal_density
from rocformula._core.inference.influence import compute_class_variance
from rocformula._core.rank_kernel.indices import Indices
from rocformula._core.typing import Floats

_HUM_NODES = np.linspace(-8, 8, 4001)


def compute_normal_hum(means: Floats, stds: Floats, nodes: Floats) -> tuple[float, Floats, Floats]:
    """Return the HUM of normal scores, and its gradients in ``means`` and in ``stds``.

    The M-fold integral is a cumulative sum over cells, once ascending and once descending.
    """
    edges = np.sort((means[:, None] + stds[:, None] * nodes).ravel())
    z = (edges - means[:, None]) / stds[:, None]
    cumulative = special.ndtr(z)
    cumulative[:, 0], cumulative[:, -1] = 0, 1
    mass = np.diff(cumulative)
    below, above = np.ones_like(mass), np.ones_like(mass)
    for k in range(1, len(means)):
        increments = below[k - 1] * mass[k - 1]
        below[k] = np.cumsum(increments) - increments / 2
        increments = (above[-k] * mass[-k])[::-1]
        above[-k - 1] = (np.cumsum(increments) - increments / 2)[::-1]
    slopes = np.diff(below * above) * compute_normal_density(z[:, 1:-1]) / stds[:, None]
    return float(below[-1] @ mass[-1]), slopes.sum(axis=1), (slopes * z[:, 1:-1]).sum(axis=1)


def compute_normal_indices(class_scores: list[Floats], class_weights: list[Floats]) -> Indices:
    """Estimate the indices from each class's mean and variance, with delta-method influence.

    ``class_weights`` sum to 1 in each class.
    """
    scale = max(np.ptp(scores) for scores in class_scores)
    class_scores = [(scores - class_scores[0][0]) / scale for scores in class_scores]
    means = np.array(list(map(np.dot, class_scores, class_weights)))
    class_resid = [scores - mean for scores, mean in zip(class_scores, means)]
    variances = np.array([resid**2 @ weights for resid, weights in zip(class_resid, class_weights)])
    stds = np.sqrt(variances / [1 - weights @ weights for weights in class_weights])
    hum, mean_gradient, std_gradient = compute_normal_hum(means, stds, _HUM_NODES)
    pair_stds = np.hypot(stds[:, None], stds)
    probits = (means - means[:, None]) / pair_stds
    auc_variances = np.zeros_like(probits)
    hum_effects, moment_effects, auc_gradients = [], [], []
    for k, resid in enumerate(class_resid):
        effects = np.array([resid, (resid**2 - variances[k]) / (2 * stds[k])]) / len(resid)
        # Row g is the gradient of P(class g < class k) in the mean and the deviation of class k.
        slope = compute_normal_density(probits[:, k]) / pair_stds[:, k]
        gradient = np.column_stack([slope, -slope * probits[:, k] * stds[k] / pair_stds[:, k]])
        # A 2 × 2 square root of the effects' Gram matrix replaces the n subjects.
        eigenvalues, axes = np.linalg.eigh(effects @ effects.T)
        reduced_effects = gradient @ axes * np.sqrt(eigenvalues.clip(0))
        auc_variances[:, k] = compute_class_variance(reduced_effects, len(resid))
        hum_effects.append([mean_gradient[k], std_gradient[k]] @ effects)
        moment_effects.append(effects)
        auc_gradients.append(gradient)

    def compute_pair_effects(other: int, current: int) -> Floats:
        return np.sign(current - other) * auc_gradients[current][other] @ moment_effects[current]

    auc_table = special.ndtr(probits)
    return Indices(
        np.array(min(hum, 1.0)), auc_table, auc_variances, hum_effects, compute_pair_effects
    )
