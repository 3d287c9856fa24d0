"""The binary regression of each case's test result on its covariates and the false positive rate.

The linear predictor of case i at rate k is a sum of a term in i and a term in k, so no design
matrix of cases times rates is built.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rocformula._core.batches import split_batches
from rocformula._core.models.cumulative_link.links import Link
from rocformula._core.newton import maximize_concave
from rocformula._core.typing import Floats

_CELLS_IN_CACHE = 20_000
_WARM_START_SIZE = 2_000
_MAX_ABS_PREDICTOR = 30.0


class CellDerivatives(NamedTuple):
    """Derivatives of the log-likelihood of each (rate, case) in its linear predictor.

    ``rate_slope`` is the score's expected derivative in the link of the false positive rate, over
    the coefficient of that link.
    """

    score: Floats
    curvature: Floats
    rate_slope: Floats


@dataclass(frozen=True, eq=False)
class BinaryRegression:
    """The parameters are the coefficient of ``rate_scores``, then those of the ``design``.

    Attributes
    ----------
    rate_scores : ndarray, shape (K,)
        The link of each false positive rate.
    design : ndarray, shape (1 + q, n)
        An intercept and the standardized covariates of the cases.
    responses : ndarray, shape (K, n)
        The fraction of each case that is positive at each rate.
    weights : ndarray, shape (n,)
    """

    link: Link
    rate_scores: Floats
    design: Floats
    responses: Floats
    weights: Floats

    def split_cases(self) -> list[slice]:
        """Return batches of cases whose cells fit in the processor's cache."""
        return split_batches(len(self.weights), _CELLS_IN_CACHE // len(self.rate_scores))

    def differentiate_cells(self, params: Floats, cases: slice) -> CellDerivatives:
        """Return the weighted derivatives, each of shape (K, cases). The link is symmetric."""
        link = self.link
        predictor = params[1:] @ self.design[:, cases] + params[0] * self.rate_scores[:, None]
        magnitude = np.minimum(np.abs(predictor), _MAX_ABS_PREDICTOR)
        sign = np.copysign(1.0, predictor)
        density = np.exp(link.compute_log_density(magnitude))
        rare_probability = link.compute_tail(magnitude, -1)
        rare_hazard = density / rare_probability
        common_hazard = density / (1 - rare_probability)
        weights = self.weights[cases]
        common_responses = sign * (self.responses[:, cases] - 0.5) + 0.5
        common_terms = common_responses * common_hazard
        rare_terms = (1 - common_responses) * rare_hazard
        score = common_terms - rare_terms
        curvature = common_terms * common_hazard + rare_terms * rare_hazard
        curvature -= score * link.differentiate_log_density(magnitude)
        return CellDerivatives(
            sign * score * weights, curvature * weights, rare_hazard * common_hazard * weights
        )

    def sum_scores(self, cells: Floats, cases: slice) -> Floats:
        """Return each case's sum over the rates of ``cells`` times the regressors, (p, cases)."""
        return np.vstack([self.rate_scores @ cells, self.design[:, cases] * cells.sum(axis=0)])

    def sum_information(self, curvature: Floats, cases: slice) -> Floats:
        """Return the observed information of a batch of cases."""
        design = self.design[:, cases]
        information = np.empty((1 + len(design),) * 2)
        information[:, 1:] = self.sum_scores(curvature, cases) @ design.T
        information[1:, 0] = information[0, 1:]
        information[0, 0] = self.rate_scores**2 @ curvature.sum(axis=1)
        return information

    def _differentiate(self, params: Floats) -> tuple[Floats, Floats]:
        score = np.zeros(len(params))
        information = np.zeros((len(params), len(params)))
        for cases in self.split_cases():
            cells = self.differentiate_cells(params, cases)
            score += self.sum_scores(cells.score, cases).sum(axis=1)
            information += self.sum_information(cells.curvature, cases)
        return score, information

    def fit(self) -> Floats | None:
        """Return the estimates, or None if they are not finite."""
        start = None
        if (stride := len(self.weights) // _WARM_START_SIZE) > 2:
            subsample = replace(
                self,
                design=self.design[:, ::stride],
                responses=self.responses[:, ::stride],
                weights=self.weights[::stride],
            )
            start = subsample.fit()
        if start is None:
            start = np.eye(1, 1 + len(self.design))[0]
        return maximize_concave(self._differentiate, start)
