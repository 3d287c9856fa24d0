"""The measures on a custom `MarkerModel` of exact normal distributions, against closed forms."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from rocformula._core.design.sample import DesignRows
from rocformula._core.distributions.conditional import Conditional
from rocformula._core.inference.comparison import compute_contrast
from rocformula._core.inference.engine import Inference
from rocformula._core.inference.influence import Influence
from rocformula._core.inference.model import PointError
from rocformula._core.measures.auc import AUC
from rocformula._core.measures.optimal_cutoffs import OptimalCutoff
from rocformula._core.measures.rates import Cutoff
from rocformula._core.measures.sensitivity import Sensitivity

from ..helpers import make_sample

AT = DesignRows([np.array([[1, -1.0], [1, 0.5]])] * 2)
SD, CLASS_SIZE = (1.0, 1.5), 4_000
NODES = np.linspace(-8, 8, 1601)
SLOPES = np.array([[0, 1.0], [1.2, 1.5]])
MEANS = [AT.exog[0] @ slopes for slopes in SLOPES]
# Least squares on a standard normal covariate, with known variances.
COVARIANCE = np.diag(np.repeat(SD, 2) ** 2 / CLASS_SIZE)


@dataclass
class NormalConditional(Conditional):
    center: np.ndarray
    sd: float
    design: np.ndarray

    is_continuous = has_parametric_support = True
    mass = stats.norm.pdf(NODES) / stats.norm.pdf(NODES).sum()
    robust_std = property(lambda self: np.full((1, 1), self.sd))

    def get_atoms(self, part=slice(None)):
        return self.center + self.sd * NODES[part]

    def sf(self, points):
        return (stats.norm.sf(points, self.center, self.sd),) * 2

    def isf(self, proportion):
        return stats.norm.isf(proportion, self.center, self.sd)

    def compute_support_gradient(self, points):
        return self.design[:, None]

    def perturb(self, direction):
        shift = np.vecdot(direction, self.design[:, None])
        return lambda z: replace(self, center=self.center + z * shift)

    def compute_log_density_slopes(self, points):
        negative_score = (points - self.center) / self.sd**2
        return (
            -negative_score,
            np.zeros((len(negative_score), len(NODES))),
            negative_score[..., None] * self.design[:, None],
        )


class NormalModel:
    """A model whose only sampling error is that of the four mean coefficients."""

    sample = make_sample(
        np.zeros(2 * CLASS_SIZE), np.repeat([0, 1], CLASS_SIZE), np.zeros((2 * CLASS_SIZE, 2))
    )
    sign, classes, regression_covariance = 1, (0, 1), COVARIANCE

    def split_by_subgroup(self, rows):
        return []

    def get_conditional(self, position, rows):
        design = np.kron(np.eye(2)[position], rows.exog[position])
        return NormalConditional(design @ SLOPES.reshape(4, 1), SD[position], design)

    def compute_gradient(self, statistic, markers, width, relative):
        def compute_perturbed(step):
            return statistic(*(marker.perturb(step[None, None])(1) for marker in markers))

        return np.stack(
            [
                (compute_perturbed(step) - compute_perturbed(-step)) / 2e-5
                for step in 1e-5 * np.eye(4)
            ],
            axis=-1,
        )

    def compute_influence(self, by_atom, gradient):
        gradient = gradient.reshape(-1, 4)
        zeros = dict.fromkeys(self.classes, np.zeros((len(gradient), CLASS_SIZE)))
        return Influence(self.sample, zeros, gradient, self)

    def compute_tail_error(self, terms, gradient):
        covariances, sizes = gradient @ COVARIANCE, [np.array(1e12)] * len(terms)
        zeros = [0 * term.level for term in terms]
        return PointError.from_covariances(
            np.vecdot(covariances, gradient), zeros, zeros, sizes, covariances
        )


INFERENCE = Inference(NormalModel())
DISTANCE, POOLED_SD = MEANS[1] - MEANS[0], np.hypot(*SD)
LEVERAGE = (AT.exog[0] ** 2).sum(axis=1) / CLASS_SIZE


def assert_estimate(actual, estimate, std_err):
    assert_allclose(actual.estimate[:, 0], estimate, atol=2e-4)
    assert_allclose(actual.std_err[:, 0], std_err, rtol=2e-3)
    assert_allclose((actual.ci_upper - actual.ci_lower)[:, 0], 3.92 * std_err, rtol=0.02)


def test_auc_custom_model_matches_closed_form():
    z = DISTANCE / POOLED_SD
    assert_estimate(
        AUC(AT).estimate(INFERENCE, 0.05), stats.norm.cdf(z), stats.norm.pdf(z) * LEVERAGE**0.5
    )
    parts = [AUC(AT, bounds).compute_value(INFERENCE.model) for bounds in ((0, 0.2), (0.2, 1))]
    assert_allclose(sum(parts)[:, 0], stats.norm.cdf(z))


def test_sensitivity_custom_model_matches_closed_form():
    z = (DISTANCE + stats.norm.ppf(0.1) * SD[0]) / SD[1]
    actual = Sensitivity(AT, np.array([0.1])).estimate(INFERENCE, 0.05)
    assert_estimate(
        actual, stats.norm.cdf(z), stats.norm.pdf(z) * POOLED_SD / SD[1] * LEVERAGE**0.5
    )


def test_cutoff_custom_model_matches_closed_form():
    actual = Cutoff(AT, np.array([0.1])).estimate(INFERENCE, 0.05)
    assert_estimate(actual, stats.norm.isf(0.1, MEANS[0], SD[0]), SD[0] * LEVERAGE**0.5)
    optimal = OptimalCutoff(AT, 1.0).estimate(INFERENCE, 0.05)
    densities = [stats.norm.pdf(optimal.estimate[:, 0], *moments) for moments in zip(MEANS, SD)]
    assert_allclose(*densities, rtol=1e-4)
    assert (optimal.ci_lower < optimal.estimate).all()


def test_contrast_custom_model_matches_closed_form():
    z = DISTANCE / POOLED_SD
    change = np.diff(stats.norm.pdf(z)[:, None] * AT.exog[0], axis=0)
    actual = compute_contrast(INFERENCE, AUC(AT[1:]), AUC(AT[:1]), 0.05, np.inf)
    assert_estimate(
        actual, np.diff(stats.norm.cdf(z)), np.linalg.norm(change, axis=1) / CLASS_SIZE**0.5
    )
